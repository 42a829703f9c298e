"""The tuned path for language models, against transformers' own loss and against the harness."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from support.language_models import (
    ANSWERS,
    KINDS,
    loaded,
    plain_scores,
    prompting_of,
    summed_scores,
    tiny_language_model,
    tuned_scores,
)
from support.models import FLAN, SMOL, generated

import seedwise
from seedwise.errors import ModelError
from seedwise.models.hub import checkpoints
from seedwise.models.prompted.language_model import LanguageModel
from seedwise.training import prompting

EXAMPLES = [("A cat sleeps.", "It rests.", "entailment"), ("It rains.", "It is dry.", "neutral")]
SHOWN = "Given: A cat sleeps.\nThen: It rests.\nSo: Follows\n\n"
SHOWN += "Given: It rains.\nThen: It is dry.\nSo: Open\n\n"
SPACED = [f" {answer}" for answer in ANSWERS.values()]


def some_pairs(count=7):
    rows = generated()["test"].head(count)
    return list(zip(rows["premise"], rows["hypothesis"], strict=True))


def texts(pairs, before=SHOWN):
    return [f"{before}Given: {premise}\nThen: {hypothesis}\nSo:" for premise, hypothesis in pairs]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return tiny_language_model(tmp_path_factory.mktemp("llama"))


@pytest.mark.parametrize("kind", KINDS)
def test_answers_of_several_tokens_score_as_with_no_cache(kind, tmp_path, monkeypatch):
    monkeypatch.setitem(prompting._MAX_PADDING, "cpu", 1)
    folder, pairs = tiny_language_model(tmp_path, kind), some_pairs()
    expected = plain_scores(folder, texts(pairs), SPACED)
    actual, engine = tuned_scores(folder, prompting_of(examples=EXAMPLES), pairs)
    assert np.ptp(expected, axis=0).min() > 0.01  # or the pairs would not matter
    assert actual == pytest.approx(expected, abs=1e-4)
    assert engine.path == ("plain" if kind == "mamba" else "shared-prefix")
    actual, engine = tuned_scores(folder, prompting_of(examples=EXAMPLES), pairs, engine="plain")
    assert (actual, engine.path) == (pytest.approx(expected, abs=1e-4), "plain")


@pytest.mark.parametrize("count", [1, 5])
def test_no_shots_and_a_lone_pair_score_alike(llama, count):
    pairs = some_pairs(count)
    actual, _ = tuned_scores(llama, prompting_of(), pairs)
    assert actual == pytest.approx(plain_scores(llama, texts(pairs, ""), SPACED), abs=1e-4)


def test_a_chat_has_a_turn_for_each_side_and_sums_each_answers_spellings(llama):
    pairs = some_pairs(3)
    shown = "<turn>user\nGiven: A cat sleeps.\nThen: It rests.\nSo:</s>\n"
    shown += "<turn>assistant\nFollows</s>\n<turn>user\n"
    chats = [f"{text}</s>\n<turn>assistant\n" for text in texts(pairs, shown)]
    actual, _ = tuned_scores(llama, prompting_of(examples=EXAMPLES[:1], chat=True), pairs)
    assert actual == pytest.approx(summed_scores(llama, chats, ANSWERS.values()), abs=1e-4)


def test_shared_tokens_are_computed_once_and_logits_only_where_they_are_read(llama, monkeypatch):
    calls, called = [], LanguageModel._call_model

    def counted(self, inputs, *more):
        outputs = called(self, inputs, *more)
        calls.append((inputs["input_ids"].shape, outputs.logits.shape[:2].numel()))
        return outputs

    monkeypatch.setattr(LanguageModel, "_call_model", counted)
    monkeypatch.setattr(LanguageModel, "try_tuned_path", lambda *_: None)
    letters = dict(zip(ANSWERS, "abc", strict=True))
    given = prompting_of("{premise} {hypothesis}\n", letters, EXAMPLES * 10)
    tuned_scores(llama, given, some_pairs(40))
    (((_, shared), _), *batches) = calls
    assert shared > 200 and all(length < 60 for (_, length), _ in batches)
    assert sum(rows for (rows, _), _ in batches) == sum(logits for _, logits in batches) == 40
    assert len(batches) < 10


def test_a_cache_that_gives_other_results_is_not_used(llama, monkeypatch):
    monkeypatch.setattr(LanguageModel, "_cache_arguments", lambda *_: {})
    pairs = some_pairs(2)
    actual, engine = tuned_scores(llama, prompting_of(examples=EXAMPLES), pairs)
    assert (engine.path, engine.reason) == ("plain", "this model's cache changes the results")
    assert actual == pytest.approx(plain_scores(llama, texts(pairs), SPACED), abs=1e-4)


def test_batches_shrink_when_memory_runs_out(llama, monkeypatch):
    pairs, score_batch = some_pairs(12), LanguageModel.score_batch
    expected, _ = tuned_scores(llama, prompting_of(), pairs)

    def cramped(self, stems, answers, prefix):
        if len(stems) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return score_batch(self, stems, answers, prefix)

    monkeypatch.setattr(LanguageModel, "score_batch", cramped)
    monkeypatch.setitem(prompting._MAX_PADDING, "cpu", 1)
    assert tuned_scores(llama, prompting_of(), pairs)[0] == pytest.approx(expected, abs=1e-4)


def test_missing_weights_are_refused_and_never_drawn(tmp_path):
    from safetensors.torch import load_file, save_file

    file = tiny_language_model(tmp_path) / "model.safetensors"
    save_file({k: v.clone() for k, v in load_file(file).items() if k != "lm_head.weight"}, file)
    with pytest.raises(ModelError, match=r"lacks the weights lm_head\.weight"):
        tuned_scores(tmp_path, prompting_of(), some_pairs(1))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_half_precision_stays_near_float32(device, tmp_path):
    for kind in ("llama", "t5"):
        folder, pairs = tiny_language_model(tmp_path / kind, kind), some_pairs()
        given = prompting_of(examples=EXAMPLES)
        actual, engine = tuned_scores(folder, given, pairs, device=device, precision="bf16")
        assert (engine.path, engine.precision) == ("shared-prefix", "bf16")
        assert actual == pytest.approx(plain_scores(folder, texts(pairs), SPACED), rel=0.01)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("lm_eval"), reason="needs the harness: `make harness`")
@pytest.mark.parametrize(("name", "shots"), [(SMOL, 0), (SMOL, 4), (FLAN, 0), (FLAN, 2)])
def test_log_likelihoods_on_rte_equal_the_harnesss(name, shots, local_sets):
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    folder, columns = checkpoints.find(name, None, Path()).folder, ["premise", "hypothesis"]
    pairs = [*map(tuple, seedwise.data_show("rte")[columns].to_numpy())][: 24 if shots else None]
    examples = seedwise.data_show("rte:train")[[*columns, "label"]].head(shots).to_numpy()
    text = "{premise}\nQuestion: {hypothesis} True or False?\nAnswer:"
    answers = {"entailment": "True", "non-entailment": "False"}
    actual, _ = tuned_scores(folder, prompting_of(text, answers, examples), pairs)

    shown = "".join(
        f"{text.format(premise=p, hypothesis=h)} {answers[label]}\n\n" for p, h, label in examples
    )
    requests = [
        Instance("loglikelihood", {}, (shown + text.format(premise=p, hypothesis=h), f" {a}"), 0)
        for p, h in pairs
        for a in answers.values()
    ]
    model = loaded(folder)
    model.config.tie_word_embeddings = False  # or the harness overwrites Flan-T5's output layer
    harness = HFLM(model, tokenizer=str(folder), batch_size=4, max_length=2048)
    expected = [score for score, _ in harness.loglikelihood(requests, disable_tqdm=True)]
    print(f"{name}, {shots} shots: {np.abs(actual.ravel() - expected).max():.1e}")
    assert actual.ravel() == pytest.approx(expected, abs=1e-3)
