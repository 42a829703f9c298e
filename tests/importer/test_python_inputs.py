"""What people bring from notebooks: lists, pipelines, pandas indexes, and sets of one name."""

import json
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.data import answers, contents, made_up, names, refusal, stored, write

import seedwise
from seedwise import import_predictions
from seedwise.labels import THREE_WAY

SET = made_up(150).drop(columns="id")
SAID = answers(SET["label"], 0)
NUMBERS = np.array([THREE_WAY.index(label) for label in SAID])
SCORES = np.eye(3)[NUMBERS] * 0.7 + 0.1
Output = namedtuple("Output", "predictions label_ids metrics")


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def imported(files, on=SET, **keywords):
    import_predictions("study", files, model="m", on=on, **keywords)
    ((_, predictions),) = stored("study")
    return predictions


def test_an_encoder_decoders_predictions_are_one_run():
    """BART's and T5's hold the encoder's states after the logits, and perhaps a cache."""
    states = np.zeros((len(SET), 7, 3))
    for number, rest in enumerate([(states,), ((states, states), states)]):
        for given in (Output((SCORES, *rest), None, {}), (SCORES, *rest)):
            runs = import_predictions(f"study-{number}", given, model="m", on=SET, labels=THREE_WAY)
            assert list(runs["accuracy"]) == [np.mean(SET["label"] == SAID)]
    two = import_predictions("two", (SCORES, SCORES[::-1]), model="m", on=SET, labels=THREE_WAY)
    assert len(two) == 2


def top_k(labels, k=3):
    return [
        [{"label": labels[n], "score": row[n]} for n in np.argsort(-row)[:k].tolist()]
        for row in SCORES
    ]


@pytest.mark.parametrize(
    "given",
    [
        SAID,
        [label.upper() for label in SAID],
        [{"label": label, "score": 0.9} for label in SAID],
        top_k(THREE_WAY, 1),
        top_k(THREE_WAY, 2),
        SCORES.tolist(),
        list(SCORES),
        Output(SCORES, None, {}),
    ],
)
def test_a_list_with_an_item_for_each_pair_is_one_run(given):
    assert names(imported(given, labels=THREE_WAY)) == SAID


def test_as_many_files_as_pairs_are_still_files():
    paths = [str(write(Path(f"seed{n}.txt"), "\n".join(SAID[n : n + 4]))) for n in range(4)]
    result = import_predictions("study", paths, model="m", on=SET[:4])
    assert result["seed"].tolist() == [0, 1, 2, 3]


def test_a_list_of_whole_runs_is_several():
    runs = [answers(SET["label"], seed) for seed in range(3)]
    import_predictions("study", runs, model="m", on=SET, seeds=range(3))
    assert [names(predictions) for _, predictions in stored("study")] == runs


@pytest.mark.parametrize(
    "labels",
    [
        np.array(THREE_WAY),
        dict(enumerate(THREE_WAY)),
        {"NEUTRAL": 1, "CONTRADICTION": 2, "ENTAILMENT": 0},
    ],
)
def test_labels_may_be_an_array_or_a_checkpoints_mapping(labels):
    assert names(imported(NUMBERS, labels=labels, seeds=3)) == SAID
    assert stored("study")[0][0].seed == 3


def test_a_dictionarys_keys_are_not_taken_for_predictions():
    assert "dictionary" in refusal(imported, dict(enumerate(SAID)), labels=THREE_WAY)


@pytest.mark.parametrize("numbered", [False, True])
def test_a_pipelines_scores_are_matched_by_name_though_it_sorts_them(numbered):
    labels = [f"LABEL_{n}" for n in range(3)] if numbered else THREE_WAY
    path = write(Path("out.json"), json.dumps(top_k(labels)))
    if numbered:
        assert "--labels entailment,neutral,contradiction" in refusal(imported, path)
    result = imported(path, labels=THREE_WAY if numbered else None)
    assert names(result) == SAID
    assert result.probabilities == pytest.approx(SCORES)


@pytest.mark.parametrize(
    ("index", "kept"),
    [
        (np.random.default_rng(0).permutation(150), ["premise", "hypothesis"]),
        (np.random.default_rng(0).permutation(150), ["label"]),
        (np.random.default_rng(0).permutation(750)[:150], []),
    ],
)
def test_an_index_left_from_shuffling_or_splitting_the_set_is_passed_over(index, kept):
    SET[kept].assign(prediction=SAID).set_axis(index).to_csv("out.csv")
    assert names(imported("out.csv")) == SAID


def test_an_index_that_scrambles_unchecked_answers_is_refused():
    index = np.random.default_rng(0).permutation(150)
    pd.DataFrame({"prediction": SAID}, index).to_csv("out.csv")
    assert "ignoring its row numbers" in refusal(imported, "out.csv")


def other_sets():
    return [made_up(150, seed=n).assign(premise=SET["premise"] + f" {n}") for n in range(3)]


def test_files_of_one_name_are_all_shown_and_each_path_finds_its_own():
    paths, expected = [Path(f"{name}/test.csv") for name in ("a/x", "b/x", "c/x")], []
    for path, frame, right in zip(paths, other_sets(), (0.9, 0.7, 0.5), strict=True):
        write(path, frame.to_csv(index=False))
        predicted = answers(frame["label"], 0, right=right)
        expected.append(np.mean(frame["label"] == predicted))
        for status in ("added", "unchanged"):
            result = import_predictions("study", predicted, model="m", on=path, seeds=[1])
            assert result["status"].tolist() == [status]
    study = seedwise.open("study")
    assert study.scores()["on"].tolist() == ["test:all", "x-test:all", "c-x-test:all"]
    assert [study.scores(on=path)["mean"].item() for path in paths] == pytest.approx(expected)
    paths[1].unlink()
    assert "test:all or x-test:all" in refusal(study.scores, on=paths[1])


def test_a_second_frame_does_not_hide_the_first_but_an_edited_one_does():
    first, second, _ = other_sets()
    for frame in (first, second, first[:140]):
        import_predictions("study", answers(frame["label"], 0), model="m", on=frame, seeds=[1])
    result = seedwise.open("study").scores()
    assert dict(result[["on", "examples"]].to_numpy()) == {"data:all": 140, "data-2:all": 150}


def test_runs_from_two_training_files_of_one_name_are_never_pooled():
    def bring(seed, train):
        predicted = answers(SET["label"], seed)
        import_predictions("study", predicted, model="m", on=SET, train=train, seeds=[seed])

    for name, number in (("a", 0), ("copy", 0), ("b", 1)):
        write(Path(name, "train.csv"), other_sets()[number].to_csv())
    bring(1, "a/train.csv")
    bring(2, Path("copy/train.csv"))
    before = contents(Path("study"))
    assert "another training file" in refusal(bring, 3, "b/train.csv")
    assert contents(Path("study")) == before
    bring(3, "b")
    result = seedwise.open("study").scores()
    assert dict(result[["train", "seeds"]].to_numpy()) == {"train": 2, "b": 1}
