"""Every message that suggests a flag is followed, on the command line, to the right result.

A case's cure is either the name of a flag, whose value is then copied from the message, or the
flag with the value that only the user can know. The message must name the flag in either case.
"""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.advice import advised_words
from support.data import MISREAD, NE, C, E, N, answers, made_up, names, refusal, stored, write
from support.importing import INPUTS, imported

import seedwise
from seedwise.labels import THREE_WAY
from seedwise.store.folder import Folder

SET = made_up(120)
WORDS = answers(SET["label"], 0)
NUMBERS = np.array([THREE_WAY.index(word) for word in WORDS])
SCORES = np.eye(3)[NUMBERS] * 0.7 + 0.1
GOLD_NUMBERS = SET["label"].map(THREE_WAY.index)
MERGED = [E if word == E else NE for word in WORDS]
OWN = {E: "yes", N: "maybe", C: "no"}
ORDER, WRONG_ORDER = f"--labels {E},{N},{C}", f"--labels {C},{N},{E}"


@pytest.fixture(autouse=True)
def _in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SET.to_csv("set.csv", index=False)
    SET[:60].assign(id=SET["id"][:60] + "x").to_csv("other.csv", index=False)


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def changed(items, value, row=7):
    return [value if at == row else item for at, item in enumerate(items)]


def command(content, flags="", on="set.csv"):
    file = content if isinstance(content, Path) else write(Path("answers.txt"), content)
    return ["out", file, "--model", "m", "--on", on, *shlex.split(flags)]


def followed(arguments, remedy, message=None):
    """The import's records after the cure. A repeated flag's last value counts."""
    message = message or refusal(imported, *arguments)
    flags = shlex.split(remedy)
    assert all(flag in message for flag in flags if flag.startswith("--")), message
    is_copied = len(flags) == 1 and remedy != "--replace"
    return imported(*arguments, *(advised_words(message, remedy, -1) if is_copied else flags))


def answered():
    return names(stored("out")[-1][1])


# The file, its flags, the cure, and the answers that must then be stored.
REFUSED = {
    "numbers": (csv(prediction=2 - NUMBERS), "", "--labels", WORDS),
    "numbers from 1": (csv(prediction=NUMBERS + 1), "", "--labels", WORDS),
    "numbers from 1 beside scores": (
        csv(prediction=NUMBERS + 1, probs=SCORES.tolist()), "", "--labels", WORDS,
    ),
    "LABEL_0": ("\n".join(f"LABEL_{n}" for n in NUMBERS), "", "--labels", WORDS),
    "nameless scores": (json.dumps(SCORES[:, ::-1].tolist()), "", "--labels", WORDS),
    "too few labels": (json.dumps(SCORES.tolist()), f"--labels {E},{NE}", ORDER, WORDS),
    "one label": (csv(prediction=NUMBERS), f"--labels {E}", ORDER, WORDS),
    "a mistyped label": (csv(prediction=NUMBERS), f"--labels {E},{N},contradicton", ORDER, WORDS),
    "a label twice": (csv(prediction=NUMBERS), f"--labels {E},{N},{N}", ORDER, WORDS),
    "a fourth number": (
        csv(prediction=changed(NUMBERS, 3)), ORDER, f"--labels 0={E},1={N},2={C},3={N}",
        changed(WORDS, N),
    ),
    "labels against the gold column": (
        csv(label=GOLD_NUMBERS, prediction=NUMBERS), WRONG_ORDER, "--labels", WORDS,
    ),
    "labels against the answers": (
        csv(prediction=WORDS, probs=SCORES.tolist()), WRONG_ORDER, "--labels", WORDS,
    ),
    "named scores against the answers": (
        csv(**{"pred label": WORDS}, **dict(zip([N, C, E], SCORES.T, strict=True))), "", "--column",
        WORDS,
    ),
    "a score against the answers": (
        csv(prediction=MERGED, score=SCORES[:, 0]), f"--positive {NE}", "--positive", MERGED,
    ),
    "the model's own words": (
        "\n".join(map(OWN.get, WORDS)), "", f"--labels yes={E},maybe={N},no={C}", WORDS,
    ),
    "a typo": (
        csv(prediction=changed(WORDS, "entailmnet")), "", f"--labels entailmnet={E}",
        changed(WORDS, E),
    ),
    "a stray number": (csv(prediction=changed(WORDS, 2)), "", f"--labels 2={C}", changed(WORDS, C)),
    "an empty answer": (
        csv(id=SET["id"], prediction=changed(WORDS, "")), "", f"--blank {C}", changed(WORDS, C),
    ),
    "a row of NaN": (
        json.dumps(changed(SCORES.tolist(), [np.nan] * 3)), ORDER, f"--blank {C}",
        changed(WORDS, C),
    ),
    "a part of a row of scores": (
        json.dumps(changed(SCORES.tolist(), [0.1, None, 0.1])), ORDER, "--blank",
        changed(WORDS, None),
    ),
    "a blank that the scores lack": (
        csv(id=SET["id"], score=changed(SCORES[:, 0], None)), f"--positive {E} --blank {N}",
        f"--blank {NE}", changed(MERGED, NE),
    ),
    "a blank that is no label": (
        csv(id=SET["id"], pred=changed(WORDS, "")), "--blank zero", f"--blank {N}",
        changed(WORDS, N),
    ),
    "a lone score": (csv(score=SCORES[:, 0]), "", f"--positive {E}", MERGED),
    "several columns": (csv(bert=WORDS[::-1], roberta=WORDS), "", "--column roberta", WORDS),
    "the set itself": (SET.to_csv(index=False), "", "--column label", list(SET["label"])),
    "the annotators' shares": (
        csv(label_probs=(np.eye(3)[GOLD_NUMBERS] * 0.7 + 0.1).tolist(), guess=WORDS), ORDER,
        "--column guess", WORDS,
    ),
    "an object": (
        json.dumps([{"prediction": {"label": word, "score": 0.9}} for word in WORDS]), "",
        "--column prediction.label", WORDS,
    ),
    "a pipeline's score as one class's": (
        json.dumps([{"label": word, "score": 0.9} for word in WORDS]),
        f"--positive {E} --column score", "--column", WORDS,
    ),
    "a further score that is no class's": (
        csv(**{f"logit_{n}": s - 1 for n, s in zip(THREE_WAY, SCORES.T, strict=True)}, logit_max=9),
        "", "--column", WORDS,
    ),
    "too many seeds": (csv(prediction=WORDS), "--seeds 1,2,3", "--seeds 1", WORDS),
    "another set's ids": (csv(id=SET["id"], pred=WORDS), "--on other.csv", "--on set.csv", WORDS),
    "another set's length": (csv(pred=WORDS), "--on other.csv", "--on set.csv", WORDS),
    "several models' rows": (
        csv(model=["a"] * 120 + ["b"] * 120, seed=1, pred=WORDS[::-1] + WORDS), "", "--model b",
        WORDS,
    ),
    "several training sets' rows": (
        csv(train=["a"] * 120 + ["b"] * 120, seed=1, pred=WORDS[::-1] + WORDS), "", "--train b",
        WORDS,
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusals_flag_gives_the_right_answers(case):
    content, flags, remedy, expected = REFUSED[case]
    followed(command(content, flags), remedy)
    assert answered() == expected


SMS, NLI, PARAPHRASES = INPUTS / "sms.csv", MISREAD / "nli.csv", MISREAD / "para.csv"
PAIR_ORDER = "--labels different,same"


@pytest.mark.parametrize(
    ("file", "on", "flags", "remedy", "accuracies"),
    [
        ("A1-gold-and-label-n.csv", NLI, ORDER, "--column model_output", [0.5]),
        ("A2-gold-and-letters.csv", NLI, ORDER, "--column tiny_1,tiny_2", [0.5, 5 / 6]),
        ("A3-gold-and-score.csv", PARAPHRASES, PAIR_ORDER, "--column score", [0.5]),
        ("H1-answer-against-scores.csv", NLI, ORDER, "--column", [0.5]),
        ("L2-one-score.txt", PARAPHRASES, "", "--positive same", [0.5]),
        ("N4-text-columns-s1-s2.tsv", NLI, ORDER, "--column esim", [0.5]),
    ],
)
def test_a_doubtful_files_flag_gives_its_true_accuracy(file, on, flags, remedy, accuracies):
    result = followed(command(MISREAD / file, flags, on), remedy)
    assert [run["accuracy"] for run in result] == pytest.approx(accuracies)


@pytest.mark.parametrize("remedy", ["--set-labels", "--labels"])
@pytest.mark.parametrize("form", ["answers", "p_{}", "{}", "{} logit"])
def test_a_class_that_the_set_lacks_is_kept_and_counts_as_wrong(remedy, form):
    content = INPUTS / "P-other-class.csv"
    predicted = pd.read_csv(content)["prediction"]
    if form != "answers":
        scores = pd.get_dummies(predicted) * 0.7 + (-0.5 if "logit" in form else 0.1)
        content = scores.rename(columns=form.format).to_csv(index=False)
    message = refusal(imported, *command(content, on=SMS))
    assert "--set-labels ham,spam,fraud" in message and "fraud=ham" not in message
    (run,) = followed(command(content, on=SMS), remedy, message)
    assert run["accuracy"] == pytest.approx(10 / 12) and answered() == list(predicted)
    assert seedwise.open("out").scores()["mean"].item() == pytest.approx(10 / 12)


def test_a_set_that_the_study_holds_is_not_changed_for_one_models_further_class():
    imported(*command("ham\n" * 12, "--model first", SMS))
    arguments = command(INPUTS / "P-other-class.csv", on="sms")
    assert "--set-labels" not in refusal(imported, *arguments)
    followed(arguments, "--labels")
    assert seedwise.open("out").scores()["mean"].tolist() == pytest.approx([0.5, 10 / 12])


AWKWARD = [
    ["card arrival", "it's lost", "refund?"],
    ["sports, other", "a&b", "$5"],
    ["<=50k", ">50k", "unknown income"],
    ["1", "2", "3"],
]


@pytest.mark.parametrize("classes", AWKWARD, ids=range(len(AWKWARD)))
def test_a_suggested_order_survives_the_shell_and_the_flags_own_syntax(classes):
    made_up(120, classes).to_csv("set.csv", index=False)
    predicted = answers(made_up(120, classes)["label"], 0, classes)
    flags = "--set-labels 1,2,3" if classes[0] == "1" else ""
    followed(
        command(json.dumps([2 - classes.index(name) for name in predicted]), flags), "--labels"
    )
    assert answered() == predicted


def test_a_model_with_fewer_scores_than_the_set_has_classes_is_offered_as_many_labels():
    pairs = made_up(120, list("abc"))
    pairs.to_csv("set.csv", index=False)
    predicted = pairs["label"].mask(pairs["label"] == "a", pd.Series(["b", "c"] * 60)).tolist()
    followed(
        command(json.dumps([[0.9, 0.1] if x == "c" else [0.2, 0.8] for x in predicted])), "--labels"
    )
    assert answered() == predicted


def test_one_score_among_three_classes_needs_both_its_classes_named():
    made_up(120, list("abc")).to_csv("set.csv", index=False)
    followed(command(csv(score=[0.2, 0.7] * 60), "--positive a"), "--labels a,c")
    assert answered() == ["c", "a"] * 60


def test_labels_that_the_set_spells_otherwise_can_be_matched_by_renaming_the_sets():
    arguments = command("1\n0\n" * 6, "--labels fine,junk", SMS)
    (run,) = followed(arguments, "--label-map ham=fine,spam=junk")
    assert run["accuracy"] == 1


def test_numbers_that_could_be_classes_or_positions_are_read_as_the_user_then_says():
    predicted = pd.read_csv(INPUTS / "B-answers.csv").clip(upper=4)
    arguments = command(
        predicted.to_csv(index=False), "--set-labels 1,2,3,4,5", INPUTS / "B-stars.csv"
    )
    message = refusal(imported, *arguments, "--labels", "1,2,3,4,5")
    assert "leave out --labels" in message
    imported(*arguments)
    assert answered() == [str(star) for star in predicted["prediction"]]
    imported(*arguments, *advised_words(message, "--labels", -1), "--replace")
    assert answered() == [str(star + 1) for star in predicted["prediction"]]


SWAPPED = [{E: C, C: E}.get(word, word) for word in WORDS]
WARNED = {
    "numbers": (csv(prediction=NUMBERS), WRONG_ORDER, "--labels", WORDS),
    "numbers from 1": (csv(pred=NUMBERS + 1), f"--labels 1={C},2={N},3={E}", "--labels", WORDS),
    "names": (csv(prediction=SWAPPED), "", "--labels", WORDS),
    "names and needless labels": (csv(prediction=SWAPPED), ORDER, "--labels", WORDS),
    "own words": (
        csv(pred=map(OWN.get, WORDS)), f"--labels yes={C},maybe={N},no={E}", "--labels", WORDS,
    ),
    "letters": (csv(pred=[word[0] for word in SWAPPED]), "", "--labels", WORDS),
    "named scores": (csv(**dict(zip([C, N, E], SCORES.T, strict=True))), "", "--labels", WORDS),
    "one score": (csv(score=SCORES[:, 0]), f"--positive {NE}", "--positive", MERGED),
    "one score and labels": (csv(score=SCORES[:, 0]), f"--labels {E},{NE}", "--positive", MERGED),
    "names and a needless positive": (csv(pred=SWAPPED), f"--positive {E}", "--labels", WORDS),
    "two columns of answers": (csv(prediction=WORDS[::-1], pred=WORDS), "", "--column", WORDS),
}  # fmt: skip


@pytest.mark.parametrize("case", WARNED)
def test_a_warnings_flag_replaces_the_run_with_the_right_answers(case, caplog):
    content, flags, remedy, expected = WARNED[case]
    imported(*command(content, flags))
    assert answered() != expected and "--replace" in caplog.text
    followed(command(content, f"{flags} --replace"), remedy, caplog.text)
    assert [names(predictions) for _, predictions in stored("out")] == [expected]


def test_scores_that_were_left_out_are_kept_once_labels_names_them(caplog):
    arguments = command(csv(prediction=WORDS, probs=SCORES.tolist()))
    imported(*arguments)
    followed(arguments, f"{ORDER} --replace", caplog.text)
    np.testing.assert_allclose(stored("out")[0][1].probabilities, SCORES, atol=1e-6)


@pytest.mark.parametrize(
    ("first", "second", "remedy", "runs"),
    [
        ("--seeds 1", "--seeds 1", "--replace", 1),
        ("--seeds 1", "--seeds 1", "--seeds 2", 2),
        ("--seeds 1", "--seeds 1", "--model other", 2),
        ("--fixed", "--fixed", "--replace", 1),
        ("--fixed", "--seeds 1", "--model other", 2),
        ("--seeds 1 --train a/t.csv", "--seeds 2 --train b/t.csv", "--train", 2),
        ("--seeds 1 --train a/t.csv", "--seeds 2 --train b/t.csv", "--train b", 2),
    ],
)
def test_a_clash_with_earlier_runs_is_settled_as_the_refusal_says(first, second, remedy, runs):
    write(Path("a/t.csv"), SET[:9].to_csv())
    write(Path("b/t.csv"), SET[9:].to_csv())
    imported(*command(csv(prediction=answers(SET["label"], 1)), first))
    followed(command(csv(prediction=WORDS), second), remedy)
    assert answered() == WORDS and len(stored("out")) == runs


def test_a_name_that_trained_runs_have_gives_way_to_another_model():
    imported(*command(csv(prediction=WORDS)))
    with Folder("out").editing() as catalog:
        catalog.runs[0].condition = catalog.runs[0].condition.replace(origin="trained")
    (run,) = followed(command(csv(prediction=WORDS)), "--model other")
    assert (run["model"], run["status"]) == ("other", "added")


def test_two_files_with_one_seed_in_their_names_take_the_seeds_given():
    files = [write(Path(f"{name}_seed1.txt"), "\n".join(WORDS)) for name in "xy"]
    result = followed(["out", *files, "--model", "m", "--on", "set.csv"], "--seeds 1,2")
    assert [run["seed"] for run in result] == [1, 2]


@pytest.mark.parametrize(
    ("flags", "remedy", "models"),
    [
        ("", "--column a", ["a"]),
        ("", "--model m --column a", ["m"]),
        ("--column b,c", f"--positive {E}", ["b", "c"]),
    ],
)
def test_columns_become_models_as_the_refusal_says(flags, remedy, models):
    file = write(Path("t.csv"), csv(a=MERGED, b=SCORES[:, 0], c=SCORES[:, 0] * 0.9))
    result = followed(["out", file, "--on", "set.csv", *shlex.split(flags)], remedy)
    assert [run["model"] for run in result] == models and answered() == MERGED
