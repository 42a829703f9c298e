"""The sections on confidence and thresholds, on probabilities whose true temperature is known."""

import json

import numpy as np
import pytest
from scipy import special
from support.sections import follow, next_step, percent, section_of, text_of, watch_lines
from support.studies import Maker, only, pair_set

from seedwise.data.pairs import OUT_OF_SCOPE
from seedwise.errors import SpecError
from seedwise.labels import THREE_WAY
from seedwise.report.sections import confidence, examples, thresholds

pytestmark = pytest.mark.long


def drawn(rows, seed, sharpness, signal):
    """Gold labels, and two runs' probabilities whose true temperature is `sharpness`."""
    random = np.random.default_rng(seed)
    logits = signal * random.normal(size=(rows, 3))
    gold = (logits + random.gumbel(size=logits.shape)).argmax(1)
    noisy = logits + 0.05 * random.normal(size=(2, rows, 3))
    return gold, special.softmax(sharpness * noisy, axis=2)


def add(path, model="m", sharpness=1.0, rows=None, change=lambda p: p, positive=None):
    maker, sets = Maker(path), {}
    for seed, (split, size) in enumerate((rows or {"validation": 2000, "test": 2000}).items()):
        gold, probabilities = drawn(size, seed, sharpness, signal=3)
        sets[pair_set(f"s:{split}", gold)] = change(probabilities)
    held_out = next(pairs for pairs in sets if pairs.split == "test").fingerprint
    for pairs, probabilities in sets.items():
        scored = {pairs: probabilities.argmax(2)}
        maker.runs(model, scored, probabilities=probabilities, train="s", held_out=held_out)
    with maker.folder.editing() as catalog:
        catalog.positive = positive
    return maker.study


def hard(probabilities):
    return np.eye(3)[probabilities.argmax(2)]


@pytest.mark.parametrize(
    ("sharpness", "rows", "verdict", "temperature", "words"),
    [
        (3, None, "overconfident", "better", "is overconfident"),
        (0.4, None, "underconfident", "better", "is underconfident"),
        (1, None, "calibrated", "inconclusive", "close to calibrated"),
        (1, {"validation": 60, "test": 60}, "inconclusive", "inconclusive", "unclear whether"),
    ],
)
def test_the_report_and_the_command_reach_the_true_verdict(
    tmp_path, sharpness, rows, verdict, temperature, words
):
    frame = add(tmp_path, sharpness=sharpness, rows=rows).calibration(on="s:test")
    row, section = only(frame), section_of(confidence, tmp_path)
    assert (row["verdict"], row["temperature_verdict"]) == (verdict, temperature)
    assert words in text_of(section) and words in " ".join(frame.attrs["notes"])
    for name in ("confidence", "accuracy", "ece", "ece_floor", "ece_scaled"):
        assert percent(row[name]) in text_of(section), name
    assert next_step(section).startswith("Calibrate") == (temperature == "better")


def test_a_temperature_from_unlike_rows_is_said_to_do_harm(tmp_path):
    add(tmp_path, rows={"test": 1000})
    gold, probabilities = drawn(1000, 5, 5, signal=3)
    scored = {pair_set("s:validation", gold): probabilities.argmax(2)}
    Maker(tmp_path).runs("m", scored, probabilities=probabilities, train="s")
    section = section_of(confidence, tmp_path)
    assert "does harm" in text_of(section) and "Calibrate" not in next_step(section)


def test_without_validation_rows_folds_judge_a_temperature_and_the_advice_works(tmp_path):
    add(tmp_path, sharpness=3, rows={"test": 1000})
    section = section_of(confidence, tmp_path, names={"m": "My model", "s": "Set"})
    assert "folds of Set" in text_of(section) and "helps" in text_of(section)
    records = json.loads(follow(section, tmp_path, "--format", "json"))
    assert [record["temperature"] for record in records] == pytest.approx([3, 3], abs=0.4)
    (note,) = (note.text for note in section.blocks[-1].notes if "--choose-on" in note.text)
    assert "`seedwise calibration DIR --choose-on folds`" in note


def test_a_collapsed_model_gets_no_verdict_although_it_is_calibrated(tmp_path):
    study = add(tmp_path, change=lambda p: np.broadcast_to([0.34, 0.33, 0.33], p.shape))
    assert study.calibration()["verdict"].isna().all()
    assert "calibrated" not in text_of(section_of(confidence, tmp_path))
    assert section_of(thresholds, tmp_path) is None


def test_the_best_of_eleven_models_is_drawn_and_the_worst_is_named(tmp_path, monkeypatch):
    for number in range(11):
        spoiled = 10 * (10 - number)

        def spoil(p, spoiled=spoiled):
            return np.concatenate([np.roll(p[:, :spoiled], 1, axis=2), p[:, spoiled:]], axis=1)

        add(tmp_path, f"m{number}", rows={"test": 400}, change=spoil)
    panels = watch_lines(monkeypatch)
    section = section_of(confidence, tmp_path)
    assert all(
        {line.tip for line in lines} == {f"m{n}" for n in range(1, 11)} for lines in panels.values()
    )
    assert ": m0." in section.blocks[1].caption and " m10 " in text_of(section)


def test_a_detector_of_zeros_and_ones_is_a_point_for_the_positive_class(tmp_path, monkeypatch):
    add(
        tmp_path,
        "soft",
        rows={"test": 500},
        change=lambda p: p * [1, 1, 4] / (p @ [1, 1, 4])[..., None],
    )
    study = add(tmp_path, "hard", rows={"test": 500}, change=hard, positive="neutral")
    panels = watch_lines(monkeypatch)
    text = text_of(section_of(confidence, tmp_path))
    soft, point = panels["s:test, neutral", "Precision (%)"]
    row = only(study.classes(model="hard").query("label == 'neutral'"))
    assert [*point.x, *point.y] == pytest.approx([100 * row["recall"], 100 * row["precision"]])
    assert len(soft.x) > 1 and [len(line.x) for line in panels["s:test", "Errors (%)"]] == [50, 1]
    assert "hard, gives only probabilities of 0 and 1" in text and "On s:test" in text


def test_thresholds_are_those_of_the_command_and_say_what_a_higher_goal_takes(tmp_path):
    study = add(tmp_path, rows={"validation": 700, "test": 1000})
    section = section_of(thresholds, tmp_path)
    for least in (0.9, 0.95):
        row = only(study.threshold(on="s:test", accuracy=least))
        assert f"For {least:.0%} accuracy, m answers {percent(row['coverage'])}" in text_of(section)
    with pytest.raises(SpecError, match="no threshold") as refusal:
        study.threshold(on="s:test", accuracy=0.99)
    reason = str(refusal.value).partition(" since ")[2].splitlines()[0]
    assert f"For 99% accuracy, m has no threshold, since {reason}" in text_of(section)
    records = json.loads(follow(section, tmp_path, "--format", "json"))
    assert [(record["required"], record["seed"]) for record in records] == [(0.95, 0), (0.95, 1)]


def test_a_positive_class_gets_its_precision_at_a_required_recall(tmp_path):
    study = add(tmp_path, positive=THREE_WAY[2])
    section = section_of(thresholds, tmp_path)
    row = only(study.threshold(on="s:test", recall=0.9))
    assert f"90% recall of contradiction, m has {percent(row['precision'])}" in text_of(section)
    assert "--positive contradiction --recall 0.9" in next_step(section)


def test_too_few_validation_rows_lead_to_more_labels_and_to_no_command(tmp_path):
    add(tmp_path, rows={"validation": 40, "test": 500})
    section = section_of(thresholds, tmp_path)
    assert text_of(section).count("has no threshold") == 1
    assert next_step(section).startswith("Label more rows if you need 90% accuracy")
    assert "`" not in next_step(section)


def test_a_model_above_the_usual_goal_is_not_told_to_label_rows_for_the_highest(tmp_path):
    maker = Maker(tmp_path)
    for seed, (split, rows) in enumerate([("validation", 150), ("test", 1000)]):
        gold, probabilities = drawn(rows, seed, 1, signal=20)
        scored = {pair_set(f"s:{split}", gold): probabilities.argmax(2)}
        maker.runs("m", scored, probabilities=probabilities)
    section = section_of(thresholds, tmp_path)
    assert text_of(section).startswith("For 99% accuracy, m has no threshold")
    assert next_step(section) == ""


def test_a_threshold_says_how_many_rows_out_of_scope_get_through(tmp_path):
    maker, is_outside = Maker(tmp_path), np.arange(1500) < 100
    for seed, split in enumerate(("validation", "test")):
        gold, probabilities = drawn(1500, seed, 1, signal=3)
        probabilities[:, is_outside] = drawn(100, 9, 1, signal=1)[1]
        pairs = pair_set(f"s:{split}", np.where(is_outside, -1, gold), **{OUT_OF_SCOPE: is_outside})
        maker.runs("m", {pairs: probabilities.argmax(2)}, probabilities=probabilities)
    with maker.folder.editing() as catalog:
        for info in catalog.sets:
            info.out_of_scope, info.out_of_scope_rows = "other", 100
    share = only(maker.study.threshold(on="s:test", accuracy=0.9))["out_of_scope_answered"]
    assert 0 < share < 1
    assert f"lets through {percent(share)}" in text_of(section_of(thresholds, tmp_path))
    assert (
        "not listed (100 of s:validation and 100 of s:test)"
        in section_of(examples, tmp_path).blocks[1]
    )


def test_a_precision_that_flagging_every_row_has_too_is_not_advised(tmp_path):
    def blind_to_neutral(p):
        others = p[..., [0, 2]] / p[..., [0, 2]].sum(2, keepdims=True)
        guess = np.random.default_rng(0).random(p.shape[:2]) / 10
        return np.insert(others * (1 - guess[..., None]), 1, guess, axis=2)

    add(tmp_path, change=blind_to_neutral, positive="neutral")
    section = section_of(thresholds, tmp_path)
    assert "may be due to chance" in text_of(section) and "--recall" not in next_step(section)
