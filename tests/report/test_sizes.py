"""The section on training size gives `compare`'s verdict on each model's last step."""

import numpy as np
import pytest
from support.sections import next_step, section_of, text_of
from support.studies import Maker, answers, only, pair_set

from seedwise.report.sections import sizes
from seedwise.store.set_info import TrainingInfo


def sized(path, rows=600, labelled=400, seed_sd=0.0, **models):
    """Each model maps its sizes to accuracies. An accuracy of None gives one answer to all rows."""
    gold, maker = np.arange(rows) % 3, Maker(path)
    own, random = pair_set("own:test", gold), np.random.default_rng(0)
    ease = random.random(rows)  # shared, so that the sizes differ only where they must
    for model, curve in models.items():
        for size, accuracy in curve.items():
            levels = (accuracy or 0) + seed_sd * np.array([[-1], [0], [1]])
            given = answers(gold, ease < levels, 3) * (accuracy is not None)
            facts = {"train": "own", "held_out": own.fingerprint, "train_rows": size}
            maker.runs(model, {own: given}, recipe=f"{size:08x}", **facts)
    with maker.folder.editing() as catalog:
        catalog.training["own"] = TrainingInfo(fingerprint="0" * 16, rows=labelled)
    return maker.study


def test_each_model_gets_the_verdict_and_interval_of_compare(tmp_path):
    curves = {
        "flat": {100: 0.5, 200: 0.7, 400: 0.7},
        "falling": {200: 0.8, 400: 0.6},
        "rising": {100: 0.5, 200: 0.8, 400: 0.9},
    }
    study = sized(tmp_path, **curves)
    section = section_of(sizes, tmp_path)
    endings = {"rising": "would probably help", "flat": "add little", "falling": "is worse"}
    for sentence, (model, ending) in zip(
        section.findings[0].sentences, endings.items(), strict=True
    ):
        row = only(study.compare(f"{model}@400", f"{model}@200"))
        numbers = [f"{100 * row[name]:+z.1f}".replace("-", "−") for name in ("ci_low", "ci_high")]
        assert f"For {model} " in sentence and " to ".join(numbers) in sentence
        assert ending in sentence and "from 200 to 400" in sentence
    assert section.blocks[-1].table.frame["verdict"].tolist() == ["better", "inconclusive", "worse"]
    assert next_step(section).startswith("Label more rows")


@pytest.mark.parametrize(
    ("options", "curve", "text", "advice"),
    [
        ({"labelled": 5000}, {200: 0.7, 400: 0.9}, "probably help", "put 5000 into"),
        ({"rows": 6000, "seed_sd": 0.04}, {200: 0.7, 400: 0.73}, "unclear whether", "Add seeds"),
        ({"rows": 40}, {200: 0.7, 400: 0.75}, "unclear whether", "Score on more rows"),
        (
            {},
            {390: 0.7, 400: 0.7},
            "unclear whether",
            "put 200 into",
        ),  # too small a step to be flat
        ({}, {200: None, 400: 0.9}, "failed to learn from 200 rows", ""),
        ({}, {200: 0.9, 400: None}, "failed to learn", ""),
    ],
)
def test_more_labels_are_advised_only_where_they_are_shown_to_help(
    tmp_path, options, curve, text, advice
):
    sized(tmp_path, **options, a=curve)
    section = section_of(sizes, tmp_path)
    assert text in text_of(section) and "add little" not in text_of(section)
    assert advice in next_step(section) and bool(advice) == bool(next_step(section))
    assert not next_step(section).startswith("Label more")
