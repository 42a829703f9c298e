"""A class that training lacks, and text that a model cannot read, are warned of everywhere."""

import numpy as np
import pandas as pd
import pytest
from support.data import MISREAD, NE, C, E, N, made_up
from support.small_studies import DAM, bert, run, study

import seedwise

TRAIN = pd.DataFrame({"text": [f"Message {n}" for n in range(8)], "label": ["spam", "ham"] * 4})
TEST = pd.DataFrame({"text": list("abcd"), "label": ["spam", "ham", "fraud", "fraud"]})
MAJORITY = {"architecture": "majority"}
CHINESE = pd.DataFrame({"text": ["这个水壶非常好用", "完全是浪费钱"], "label": ["good", "bad"]})


def on_data(data, models, **keys):
    return {"seeds": 1, "train": ["d"], "data": {"d": data}, "models": models} | keys


def warned(frame):
    notes = frame["note"].dropna() if "note" in frame else []
    return " ".join([*frame.attrs["warnings"], *notes])


def test_a_class_with_no_training_row_is_named_before_the_run_and_with_its_results(
    tmp_path, caplog
):
    spec = on_data({"train": TRAIN, "test": TEST}, {"m": MAJORITY})
    texts = [warned(seedwise.dry_run(spec, tmp_path))]
    caplog.clear()
    run(spec, tmp_path)
    texts += [caplog.text, warned(seedwise.open(tmp_path).scores())]
    for text in texts:
        assert "2 of 4 rows of d:test have a class with no training row" in text
        assert "fraud" in text


def test_an_evaluated_set_with_one_more_class_is_scored_as_evaluate_scores_it(tmp_path):
    models = {"m": MAJORITY, "dam": DAM}
    spec = on_data({"train": TRAIN}, models, evaluate=["e"], track=["e"])
    spec["data"]["e"] = {"test": TEST}
    assert "2 of 4 rows of e:test have a class" in warned(seedwise.dry_run(spec, tmp_path))
    results = run(spec, tmp_path)
    scores = results.scores(on="e", model="m")
    assert list(scores["mean"]) == [0.25] and "has no output for fraud" in warned(scores)
    assert list(results.evaluate("e", model="m", progress=False)["mean"]) == [0.25]

    spec["data"]["e"] = {"test": TEST.replace({"spam": "junk"})}  # one shared class is too few
    with pytest.raises(seedwise.SeedwiseError, match="label_map"):
        seedwise.dry_run(spec, tmp_path)
    spec["data"]["e"]["label_map"] = {"junk": "spam"}
    assert list(run(spec, tmp_path).scores(on="e", model="m")["mean"]) == [0.25]


def test_only_the_size_whose_sample_lost_a_class_is_warned_of(tmp_path):
    train = pd.concat([TEST[2:3].assign(text="z"), TRAIN])
    spec = on_data({"train": train, "test": TEST}, {"m": MAJORITY | {"train_rows": [4, 9]}})
    spec["sample_seed"] = 0
    for text in (warned(seedwise.dry_run(spec, tmp_path)), warned(run(spec, tmp_path).scores())):
        (sentence,) = {part for part in text.split(". ") if "no training row" in part}
        assert "m@d@4" in sentence and "@9" not in sentence and "fraud" in sentence


def test_a_class_that_only_some_seeds_samples_lack_is_warned_of(tmp_path):
    train = pd.concat([TEST[2:3].assign(text="z"), TRAIN])
    spec = on_data({"train": train, "test": TEST}, {"m": MAJORITY | {"train_rows": 4}})
    spec["seeds"] = 8
    assert "depending on the seed, up to 2 of 4 rows" in warned(seedwise.dry_run(spec, tmp_path))
    lacking = sum(0 not in np.random.RandomState(seed).permutation(9)[:4] for seed in range(8))
    assert f"average, {lacking / 16:.1%} of the rows" in run(spec, tmp_path).scores()["note"][0]


def test_a_class_from_further_training_rows_is_no_untrained_one(tmp_path):
    extra = TEST[2:].assign(text=["y", "z"])
    spec = on_data({"train": TRAIN, "test": TEST}, {"m": MAJORITY | {"extra_train": ["e"]}})
    spec["data"]["e"] = {"train": extra}
    assert "no training row" not in warned(seedwise.dry_run(spec, tmp_path))


@pytest.mark.parametrize(
    ("trained", "tested", "is_warned"),
    [((E, N), (E, N, C), True), ((E, C), (E, NE), False), ((E, NE), (E, N, C), False)],
)
def test_nli_classes_count_as_they_are_scored(tmp_path, trained, tested, is_warned):
    spec = on_data({"train": made_up(30, trained)}, {"m": MAJORITY}, evaluate=["e"])
    spec["data"]["e"] = {"test": made_up(30, tested)}
    assert ("no training row" in warned(seedwise.dry_run(spec, tmp_path))) == is_warned


@pytest.mark.parametrize("model", ["dam", "bert"])
def test_a_dry_run_gives_the_share_of_unknown_tokens_in_evaluated_texts(tmp_path, tiny_bert, model):
    thai = {"thai": {"test": pd.read_csv(MISREAD / "O1-thai.csv")}}
    models = {model: DAM if model == "dam" else bert(tiny_bert)}
    text = warned(seedwise.dry_run(study(models, evaluate=["thai"], data=thai), tmp_path))
    assert f"{model}: 100% of the tokens in thai:test" in text and "pairs:" not in text


@pytest.mark.long
def test_a_prompted_models_unknown_tokens_are_warned_of_and_stored(tmp_path, caplog):
    import transformers
    from support.language_models import tiny_language_model
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder = tiny_language_model(tmp_path / "model", template=None)
    words = ["<pad>", "<s>", "</s>", "<unk>", "\u2581", "\u2581good", "\u2581bad", "\u2581Is"]
    pieces = Tokenizer(models.Unigram([(word, -1.0) for word in words], unk_id=3))
    pieces.pre_tokenizer = pre_tokenizers.Metaspace()
    special = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    transformers.PreTrainedTokenizerFast(tokenizer_object=pieces, **special).save_pretrained(folder)
    prompt = {"text": "{text} Is", "answers": {"good": "good", "bad": "bad"}}
    model = {"architecture": "prompted", "pretrained": str(folder), "prompts": [prompt]}
    spec = {"evaluate": ["zh"], "data": {"zh": {"test": CHINESE}}, "models": {"lm": model}}
    texts = [warned(seedwise.dry_run(spec, tmp_path / "out"))]
    caplog.clear()
    results = run(spec, tmp_path / "out")
    for text in [*texts, caplog.text, warned(results.scores())]:
        assert "100% of the tokens in zh:test" in text
