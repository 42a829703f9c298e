"""The confusion matrix of many classes."""

import re

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix
from support.cli import seedwise
from support.costs import measured, ordinary
from support.studies import Maker, answers, pair_set


def many_classes(path, classes, rows, seeds):
    """Class 7 is mostly taken for class 3."""
    labels, gold = [f"c{n}" for n in range(classes)], np.arange(rows) % classes
    said = answers(gold, 0.7, seeds, classes)
    said[:, (gold == 7) & (np.arange(rows) > classes)] = 3
    return (
        Maker(path).runs("m", {pair_set("own:test", gold, labels): said}, labels=labels),
        gold,
        said,
    )


@pytest.mark.parametrize("classes", [10, 40])
def test_the_cells_are_scikit_learns(classes, tmp_path):
    make, gold, said = many_classes(tmp_path, classes, 400, 4)
    plain = np.array([confusion_matrix(gold, run) for run in said])
    frame = make.study.confusion()
    cells = tuple(frame[name].str[1:].astype(int) for name in ("label", "prediction"))
    assert len(frame) == (100 if classes == 10 else np.count_nonzero(plain.sum(0)))
    np.testing.assert_allclose(frame["count"], plain.mean(0)[cells])
    np.testing.assert_allclose(frame["count_sd"], plain.std(0, ddof=1)[cells])
    np.testing.assert_allclose(frame["share"], plain.mean(0)[cells] * classes / 400)
    in_any_run = [np.sum((gold == g) & (said == a).any(0)) for g, a in zip(*cells, strict=True)]
    assert frame["in_any_run"].tolist() == in_any_run


def test_the_commonest_confusions_come_first(tmp_path):
    make = many_classes(tmp_path, 150, 1500, 3)[0]
    frame = make.study.confusion()
    confused = (frame["label"] != frame["prediction"]).to_numpy()
    assert confused[: confused.sum()].all() and frame["count"][confused].is_monotonic_decreasing
    assert list(frame.loc[0, ["label", "prediction"]]) == ["c7", "c3"]
    assert make.study.confusion(top=5).equals(frame[:5])
    shown = seedwise("confusion", tmp_path).stdout
    assert len(re.findall(r"c\d+ +c\d+", shown)) == 10 and "--top" in shown
    assert f"most often mistakes c7 for c3 ({frame['count'][0]:.2g})" in shown
    assert len(re.findall(r"c\d+ +c\d+", seedwise("confusion", tmp_path, "--top", 30).stdout)) == 30


def test_a_small_matrix_is_whole_and_its_note_is_about_models_that_learned(tmp_path):
    gold, labels = np.arange(300) % 3, ["a", "b", "c"]
    said = np.tile(gold, (2, 1))
    said[:, 0:27:3], said[0, 1:16:3] = 1, 2  # a for b 9 times in each run, b for c 5 times in one
    said[:, 30], said[:, 32] = 2, 0
    own = pair_set("own:test", gold, labels)
    facts = {"labels": labels, "train": "own", "held_out": own.fingerprint}
    maker = Maker(tmp_path).runs("stuck", {own: 0 * said}, **facts).runs("m", {own: said}, **facts)
    (note,) = (note for note in maker.study.confusion().attrs["notes"] if "often" in note)
    assert note.startswith("m@own on own:test")
    assert "a for b (9), b for c (2.5) and a for c (1)" in note
    assert "1 more confusion is as common" in note
    assert len(re.findall(r" [abc] +[abc] ", seedwise("confusion", tmp_path).stdout)) == 18


@pytest.mark.long
def test_a_thousand_classes_take_under_10_seconds_and_1_gb(tmp_path):
    many_classes(tmp_path, 1000, 20_000, 10)
    for format in ("table", "json"):
        seconds, megabytes = measured("confusion", tmp_path, "--format", format)
        assert ordinary(seconds) < 10 and megabytes < 1000
