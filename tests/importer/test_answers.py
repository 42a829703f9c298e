"""Which columns hold the answers. The gold labels never do."""

import gzip
import json
import logging

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from support.cli import seedwise as command
from support.data import MISREAD, NE, E, answers, made_up, names, refusal, stored, write
from support.marks import long_except

import seedwise
from seedwise import SeedwiseError
from seedwise.labels import THREE_WAY

NLI = {"on": MISREAD / "nli.csv", "labels": THREE_WAY}
PARAPHRASES = {"on": MISREAD / "para.csv", "labels": ["different", "same"]}
SET = made_up(60)
WORDS = answers(SET["label"], 0)
CODES = np.array([THREE_WAY.index(word) for word in WORDS])
LOGITS = np.eye(3)[CODES] * 4 + np.random.default_rng(0).random((60, 3)) - 2
PROBABILITIES = softmax(LOGITS, axis=1)


@pytest.fixture
def bring(tmp_path):
    def run(source, on=SET, model="m", **keywords):
        if isinstance(source, str):
            (source,) = MISREAD.glob(f"{source}-*")
        return seedwise.import_predictions(tmp_path / "s", source, model=model, on=on, **keywords)

    run.stored = lambda: stored(tmp_path / "s")[0][1]
    return run


@pytest.mark.parametrize(
    ("code", "keywords", "accuracies", "has_probabilities"),
    [
        ("A1", NLI | {"columns": "model_output"}, [0.5], False),
        ("A2", NLI | {"columns": "tiny_1,tiny_2"}, [0.5, 5 / 6], False),
        ("A3", {"on": PARAPHRASES["on"], "positive": "same"}, [0.5], True),
        ("A4", PARAPHRASES, [0.5], True),
        ("A5", NLI, [0.5], True),
        ("H1", NLI | {"columns": "prediction"}, [0.5], False),
        ("K1", PARAPHRASES | {"labels": {"no": "different", "yes": "same"}}, [0.5], True),
        ("L1", NLI | {"columns": "label_probs"}, [0.5], True),
        ("L2", PARAPHRASES, [0.5], True),
        ("L2", {"on": PARAPHRASES["on"], "positive": "same"}, [0.5], True),
        ("Q1", {"on": MISREAD / "Q2-nan-in-numbers.csv"}, [2 / 3], False),
        ("X2", NLI, [0.5], True),
    ],
)
def test_another_tools_file_gives_its_true_accuracy(
    bring, code, keywords, accuracies, has_probabilities
):
    assert list(bring(code, **keywords)["accuracy"]) == pytest.approx(accuracies)
    assert (bring.stored().probabilities is not None) == has_probabilities


@pytest.mark.parametrize(
    ("code", "keywords", "causes"),
    [
        ("A1", NLI, ['model_output ("LABEL_0")', "--column"]),
        ("A2", NLI, ['tiny_1 ("e") and tiny_2 ("c")', "--column"]),
        ("A3", PARAPHRASES, ['gold labels of para:all in "label"', 'score ("0.1")', "--column"]),
        ("H1", NLI, ["contradict its scores on 6 of 6", "order contradiction,entailment,neutral"]),
        ("L2", {"on": PARAPHRASES["on"]}, ["one score for each pair", "--positive"]),
        ("N4", NLI, ["s1 and s2 hold sentences", "esim", "--column"]),
    ],
)
def test_a_doubtful_file_is_refused_and_nothing_is_stored(bring, code, keywords, causes, tmp_path):
    message = refusal(bring, code, **keywords)
    assert [cause for cause in causes if cause not in message] == []
    assert not (tmp_path / "s").exists()


def test_a_submission_for_a_set_without_labels_is_a_run_with_no_accuracy(bring):
    result = bring("M1", on=MISREAD / "unlabelled.csv", labels=THREE_WAY)
    assert len(result) == 1 and result["accuracy"].isna().all()
    given = pd.read_csv(MISREAD / "M1-submission.csv")["prediction"]
    assert names(bring.stored()) == [THREE_WAY[number] for number in given]


@pytest.mark.parametrize("names", [["label_probs"], [f"p_{name}" for name in THREE_WAY]])
def test_annotators_shares_beside_a_models_answers_are_not_its_scores(bring, names):
    shares = pd.get_dummies(SET["label"])[list(THREE_WAY)].to_numpy() * 0.7 + 0.1
    columns = dict(zip(names, shares.T if names[1:] else [shares.tolist()], strict=True))
    frame = pd.DataFrame(columns | {"guess": WORDS})
    assert "has the gold labels" in refusal(bring, frame, labels=THREE_WAY)
    # Without the rival they are a perfect model's, which the release read too.
    assert bring(frame[names], labels=THREE_WAY)["accuracy"][0] == 1


def test_a_prediction_that_is_an_object_is_refused_with_its_fields(bring):
    frame = pd.DataFrame({"prediction": [{"label": word, "score": 0.9} for word in WORDS]})
    message = refusal(bring, frame)
    assert "prediction.label (" in message and "--column" in message
    bring(frame, columns="prediction.label")
    assert names(bring.stored()) == list(WORDS)


def spelled(labels, random):
    numbers = np.array([THREE_WAY.index(label) for label in labels])
    forms = [labels, [x.upper() for x in labels], [x[0] for x in labels], numbers]
    return [*forms, [f"LABEL_{number}" for number in numbers]][random.integers(5)]


def random_file(random, gold, predicted):
    """The gold labels, and up to five columns that public files have beside them."""
    codes, truth = (np.eye(3)[[THREE_WAY.index(x) for x in column]] for column in (predicted, gold))
    scores = softmax(codes * 3 + random.random(codes.shape), axis=1)
    votes = (truth * 60 + random.integers(0, 20, truth.shape)).astype(int)
    shares = votes / votes.sum(1, keepdims=True)

    def one(*names):
        return str(random.choice(names))

    def family(values, *patterns):
        pattern = one(*patterns)
        return {pattern.format(n=n, name=name): values[:, n] for n, name in enumerate(THREE_WAY)}

    choices = [
        {one("prediction", "pred", "y_pred", "predicted_label"): spelled(predicted, random)},
        {
            one("model_output", "bert", "answer", "guess", "tiny_1", "out"): spelled(
                predicted, random
            )
        },
        {one("score", "confidence", "loss"): scores.max(1)},
        {one("logits", "probs", "label_probs", "outputs", "x"): scores.tolist()},
        family(scores, "p_{name}", "prob_{n}", "pred_proba_{n}", "{name}", "out{n}"),
        {one("label_count", "votes"): votes.tolist()},
        {one("label_dist", "soft_label", "gold_probs", "human_probs"): shares.tolist()},
        {one("annotator_labels", "old_labels"): [[label] * 3 for label in gold]},
        {one("label1", "old_label", "true", "y", "truth"): spelled(gold, random)},
        family(truth.astype(int), "is_{name}", "{name}"),
        {"correct": np.equal(predicted, gold)},
        {"id": SET["id"][: len(gold)]},
        {name: SET[name][: len(gold)] for name in ("premise", "hypothesis")},
        {"genre": random.choice(["fiction", "travel"], len(gold))},
    ]
    name = one("label", "gold_label", "gold", "labels", "y_true", "target", "true_label", "class")
    columns = {name: spelled(gold, random)}
    for number in random.permutation(len(choices))[: random.integers(6)]:
        columns |= choices[number]
    frame = pd.DataFrame(columns)
    return frame[random.permutation(frame.columns)]


@pytest.mark.parametrize("seed", long_except([0], range(4)))
def test_whatever_stands_beside_the_gold_column_it_is_never_stored_as_predictions(seed, tmp_path):
    random, imported = np.random.default_rng(seed), 0
    for trial in range(60):
        pairs = SET[: random.choice([9, 60])]
        gold = list(pairs["label"])
        predicted = answers(gold, trial, right=0.5)
        predicted[0] = next(label for label in THREE_WAY if label != gold[0])
        frame, path = random_file(random, gold, predicted), tmp_path / "answers"
        [
            lambda f=frame, p=path: f.to_csv(p, index=False),
            lambda f=frame, p=path: f.to_csv(p, index=False, header=False, sep="\t"),
            lambda f=frame, p=path: f.to_json(p, orient="records", lines=True),
            lambda f=frame, p=path: f.to_parquet(p),
        ][form := random.integers(4)]()
        if form == 1 and len(frame.columns) - ("id" in frame) == 1:
            continue  # a bare list of answers, which may all be right
        out = tmp_path / str(trial)
        try:
            seedwise.import_predictions(out, path, model="m", on=pairs, labels=THREE_WAY)
        except SeedwiseError:
            continue
        imported += 1
        assert gold not in [names(run) for _, run in stored(out)], (form, frame.head(3))
        assert form == 1 or names(stored(out)[0][1]) == predicted, (form, frame.head(3))
    assert imported >= 10, "refusing everything is no answer"


RANKED = np.argsort(-PROBABILITIES)
LAYOUTS = {
    "a list in a column of any name": ({"head": PROBABILITIES.tolist()}, {"columns": "head"}),
    "a list as NumPy prints it": ({"model_outputs": map(str, LOGITS)}, {}),
    "a nested list": ({"out": [{"p": list(p)} for p in PROBABILITIES]}, {"columns": "out.p"}),
    "numbered columns": ({f"pred_{n}": PROBABILITIES[:, n] for n in (2, 0, 1)}, {}),
    "columns named in order": (dict(zip("xyz", LOGITS.T, strict=True)), {"columns": "x,y,z"}),
    "the zero-shot pipeline's": (
        {
            "sequence": SET["premise"],
            "labels": np.array(THREE_WAY)[RANKED].tolist(),
            "scores": np.take_along_axis(PROBABILITIES, RANKED, 1).tolist(),
        },
        {"labels": None},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_scores_as_users_have_them_become_probabilities(bring, layout):
    columns, keywords = LAYOUTS[layout]
    bring(pd.DataFrame(columns), **{"labels": THREE_WAY} | keywords)
    assert names(bring.stored()) == WORDS
    np.testing.assert_allclose(bring.stored().probabilities, PROBABILITIES, atol=1e-6)


def test_one_score_is_the_probability_of_the_positive_class(bring):
    score = PROBABILITIES[:, 0]
    bring(pd.DataFrame({"support": score}), positive=E)
    assert names(bring.stored()) == list(np.where(score >= 0.5, E, NE))
    np.testing.assert_allclose(bring.stored().probabilities, np.c_[score, 1 - score], atol=1e-6)
    assert "is not a probability" in refusal(bring, pd.DataFrame({"x": LOGITS[:, 0]}), positive=E)


def test_an_import_says_which_columns_it_used_and_which_not(bring, caplog):
    caplog.set_level(logging.INFO)
    bring(SET.assign(pred=WORDS, genre="travel").drop(columns=["premise", "hypothesis"]))
    assert caplog.messages[-1] == (
        'Read input 1: predictions = "pred", id = "id", gold label = "label". '
        "Columns that are not needed: genre."
    )


def test_rows_for_other_pairs_are_left_out_where_ids_say_which(bring, caplog):
    caplog.set_level(logging.INFO)
    frame, part = pd.DataFrame({"id": SET["id"], "prediction": WORDS}), SET[10:50:2]
    bring(frame.sample(frac=1, random_state=0), on=part)
    assert names(bring.stored()) == WORDS[10:50:2] and "Left out: 40 rows" in caplog.text
    assert 'first one missing is "p12"' in refusal(bring, frame.drop(index=12), on=part)
    assert "too long" in refusal(bring, frame[["prediction"]], on=part)


def test_row_numbers_are_not_taken_for_the_ids_of_a_shorter_set(bring):
    frame = pd.DataFrame({"id": range(60), "prediction": WORDS})
    assert "too long" in refusal(bring, frame, on=SET.drop(columns="id")[20:])


def test_labels_that_start_with_a_sign_come_back_from_our_own_csv(bring, tmp_path):
    pairs = made_up(30, labels=("+pos", "-neg"))
    scores = np.random.default_rng(0).dirichlet([1, 1], 30)
    bring(scores, on=pairs, labels=["+pos", "-neg"], seeds=[1])
    text = command("predictions", tmp_path / "s", "--format", "csv").stdout
    assert "'+pos" in text
    path = write(tmp_path / "again.csv", text)
    seedwise.import_predictions(tmp_path / "t", path, model="m", on=pairs)
    ((_, again),) = stored(tmp_path / "t")
    assert names(again) == names(bring.stored())
    np.testing.assert_allclose(again.probabilities, scores, atol=1e-6)


def test_a_model_that_is_only_biased_is_not_told_to_turn_its_labels_round(bring, caplog):
    pairs = made_up(600, labels=(E, NE, NE, NE))
    predicted = np.where((pairs["label"] == E) | (np.arange(600) % 10 > 0), E, NE)
    assert (
        bring(pd.DataFrame({"id": pairs["id"], "pred": predicted}), on=pairs)["accuracy"][0] < 0.4
    )
    assert caplog.text == ""
    turned = pairs["label"].map({E: NE, NE: E})
    bring(pd.DataFrame({"id": pairs["id"], "pred": turned}), on=pairs, model="turned")
    assert "would score 100.0%" in caplog.text and "can really score that low" in caplog.text


def test_faithbenchs_detectors_get_their_accuracy_and_no_advice_to_invert(bring, real_data, caplog):
    path = real_data / "faithbench" / "with_detectors.csv.gz"
    frame = pd.read_csv(path)
    for detector in frame.columns[6:14].drop("true_nli"):
        result = bring(
            frame[["id", "label", detector]], on=path, model=detector, columns=detector, positive=E
        )
        right = (frame[detector] >= 0.5) == (frame["label"] == E)
        assert result["accuracy"][0] == pytest.approx(right.mean())
    assert "would score" not in caplog.text
    blanks = refusal(bring, path, on=path, columns="true_nli", positive=E)
    assert "no prediction" in blanks


def test_a_harness_log_of_2023_is_known_for_what_it_is(bring, real_data, caplog):
    caplog.set_level(logging.INFO)
    path = real_data / "predictions" / "lm-eval" / "qnli.first-16.jsonl.gz"
    samples = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    docs = [sample["doc"] for sample in sorted(samples, key=lambda sample: sample["doc_id"])]
    result = bring(path, on=docs, options={"labels": [E, NE]})
    assert result["accuracy"][0] == np.mean([sample["acc"] for sample in samples])
    assert "as an lm-evaluation-harness log" in caplog.text
    message = refusal(bring, path, on=made_up(40, labels=(E, NE)), model="other")
    assert "It was read as an lm-evaluation-harness log" in message
