import shutil

import pytest
from support.models import SMALL_BERT, tiny_checkpoint
from support.networks import Bench, pair_set
from transformers import AutoTokenizer

from seedwise.errors import ModelError
from seedwise.models.hub import checkpoints


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return str(tiny_checkpoint(tmp_path_factory.mktemp("bert")))


def test_albert_marks_the_hypothesis_here_and_in_its_saved_tokenizer(tmp_path):
    bench = Bench(
        tmp_path, pair_set([("A cat.", "A dog.")]), {"pretrained": "albert/albert-base-v2"}
    )
    assert bench.data.segments.tolist() == [0] * 5 + [1] * 4
    saved = AutoTokenizer.from_pretrained(bench.tokenizer_folder)
    assert saved("A cat.", "A dog.")["token_type_ids"] == [0] * 5 + [1] * 4


def test_a_model_with_one_segment_row_never_gets_segment_one(bert, tmp_path):
    start = tiny_checkpoint(tmp_path / "start", "roberta")
    for name in ("tokenizer.json", "tokenizer_config.json"):  # a tokenizer that does mark it
        shutil.copy(f"{bert}/{name}", start)
    assert not Bench(tmp_path, pair_set(3), {"pretrained": str(start)}).data.segments.any()


@pytest.mark.parametrize(
    ("side", "kept"), [("longest", {4, 5}), ("premise", {3}), ("hypothesis", {8})]
)
def test_the_stated_side_is_cut_and_cut_pairs_are_counted(bert, side, kept, tmp_path):
    pairs = [("poet " * 8, "cook " * 6), ("poet", "cook"), ("poet " * 30, "cook " * 30)]
    settings = {"pretrained": bert, "max_length": 12, "truncate": side}
    data = Bench(tmp_path, pair_set(pairs), settings).data
    assert data.lengths.tolist() == [12, 5, 12]
    assert data.truncated == 2
    assert (data.segments[:12] == 0).sum() - 2 in kept


def test_a_tokenizer_without_a_limit_of_its_own_is_still_cut(tmp_path):
    bench = Bench(tmp_path, pair_set([("word " * 900, "word")]), {"pretrained": SMALL_BERT})
    assert bench.data.lengths.tolist() == [128]
    assert AutoTokenizer.from_pretrained(bench.tokenizer_folder).model_max_length == 128


def test_a_limit_that_leaves_no_room_is_refused(bert, tmp_path):
    with pytest.raises(ModelError, match="no room for both sentences"):
        Bench(tmp_path, pair_set(3), {"pretrained": bert, "max_length": 4})


def test_roberta_takes_two_fewer_tokens_than_it_has_positions(tmp_path):
    checkpoint = checkpoints.find("FacebookAI/roberta-base", None, tmp_path)
    checkpoint.require_max_length(512)
    with pytest.raises(ModelError, match="takes at most 512 tokens"):
        checkpoint.require_max_length(514)


def test_a_hypothesis_only_model_reads_no_premise(bert, tmp_path):
    pairs = pair_set([("the poet left", "the cook"), ("nobody", "the cook")])
    data = Bench(tmp_path, pairs, {"pretrained": bert, "hypothesis_only": True}).data
    assert data.ids[:5].tolist() == data.ids[5:].tolist()


def test_a_checkpoint_that_needs_its_own_code_is_refused(bert, tmp_path):
    shutil.copytree(bert, tmp_path / "custom")
    (tmp_path / "custom/config.json").write_text(
        '{"model_type": "homemade", "auto_map": {"AutoConfig": "code.Config"}}'
    )
    (tmp_path / "custom/code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="needs to run its own code"):
        Bench(tmp_path, pair_set(3), {"pretrained": str(tmp_path / "custom")})
    assert not (tmp_path / "ran").exists()


def test_a_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    hub = checkpoints.find(SMALL_BERT, None, tmp_path)
    for name in ("copy", "edited"):
        shutil.copytree(hub.folder, tmp_path / name)
    (tmp_path / "edited/tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert checkpoints.find("copy", None, tmp_path).fingerprint == hub.fingerprint
    assert checkpoints.find("edited", None, tmp_path).fingerprint != hub.fingerprint


def test_a_model_that_would_classify_from_padding_is_refused(bert, tmp_path):
    shutil.copytree(bert, tmp_path / "xlnet")
    (tmp_path / "xlnet/config.json").write_text('{"model_type": "xlnet"}')
    with pytest.raises(ModelError, match="end of a padded row"):
        Bench(tmp_path, pair_set(3), {"pretrained": str(tmp_path / "xlnet")})
