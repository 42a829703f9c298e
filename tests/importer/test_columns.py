"""Every tool's way of writing the same answers imports as those answers."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from support.data import NE, C, E, N, answers, made_up, names, refusal, stored, write

from seedwise.api.import_predictions import import_predictions
from seedwise.labels import THREE_WAY, TWO_WAY

SET = made_up(60)
ORDER = [C, E, N]
RUNS = [answers(SET["label"], seed) for seed in range(4)]
WORDS = RUNS[0]
NUMBERS = np.array([[ORDER.index(word) for word in run] for run in RUNS])  # [runs, rows]
LOGITS = np.eye(3)[NUMBERS] * 4 + np.random.default_rng(0).random((4, 60, 3)) - 2
PROBABILITIES = softmax(LOGITS, axis=-1)
BY_ID = pd.DataFrame({"id": SET["id"], "prediction": WORDS})
SEEDS = pd.DataFrame(NUMBERS.T, columns=["seed_11", "seed_2", "seed_30", "seed_4"])


@pytest.fixture
def imported(tmp_path):
    def run(content, name="predictions.txt", on=SET, **keywords):
        path = tmp_path / name
        if callable(content):
            content(path)
        else:
            write(path, content)
        import_predictions(tmp_path / "study", path, model="m", on=on, **keywords)
        return stored(tmp_path / "study")

    return run


def shuffled(frame):
    return frame.sample(frac=1, random_state=1)


def saved(array, save=np.save):
    def write_array(path):
        with path.open("wb") as file:
            save(file, array)

    return write_array


IN_WORDS = {
    "HANS, out of order": shuffled(BY_ID).to_csv(index=False, header=["pairID", "gold_label"]),
    "run_glue": pd.Series(WORDS, name="prediction").to_csv(sep="\t", index_label="index"),
    "rows counted from 1": shuffled(BY_ID.assign(id=range(1, 61))).to_csv(index=False),
    "a word on each line": "\r\n".join(WORDS).upper(),
    "under the model's name": "my-model\n" + "\n".join(WORDS),
    "ids with no header": shuffled(BY_ID).to_csv(index=False, header=False),
    "ids and spaces": shuffled(BY_ID).to_csv(index=False, header=False, sep=" "),
    "a JSON list": json.dumps(WORDS),
    "a JSON map from ids": json.dumps(dict(shuffled(BY_ID).to_numpy().tolist())),
    "a pipeline's output": json.dumps([{"label": word.upper(), "score": 0.9} for word in WORDS]),
    "beside texts and gold": SET.assign(pred=WORDS).drop(columns="id").to_csv(sep=";"),
    "label beside gold_label": pd.DataFrame({"gold_label": SET.label, "label": WORDS}).to_csv(),
    "a workbook": lambda path: BY_ID.to_excel(path, engine="openpyxl"),
    "Parquet": BY_ID.to_parquet,
    "NumPy strings": saved(np.array(WORDS)),
}


@pytest.mark.parametrize("layout", IN_WORDS)
def test_words_need_no_flags(imported, layout):
    ((entry, predictions),) = imported(IN_WORDS[layout], "answers.xlsx")
    assert names(predictions) == WORDS
    assert (entry.seed, entry.condition.origin, predictions.probabilities) == (
        None,
        "imported",
        None,
    )


IN_NUMBERS = {
    "a JSON list": json.dumps(NUMBERS[0].tolist()),
    "a wrapped JSON list": json.dumps({"model": "x", "predictions": NUMBERS[0].tolist()}),
    "npy": saved(NUMBERS[0]),
    "npz": saved(NUMBERS[0].astype(np.float32), np.savez_compressed),
    "savetxt": saved(NUMBERS[0], np.savetxt),
    "a nameless series": pd.Series(NUMBERS[0]).to_csv(),
    "LABEL_0": "\n".join(f"LABEL_{number}" for number in NUMBERS[0]),
    "one-hot": saved(np.eye(3, dtype=int)[NUMBERS[0]]),
}
SCORES = {
    "Google BERT": pd.DataFrame(PROBABILITIES[0]).to_csv(sep="\t", header=False, index=False),
    "decimal commas": pd.DataFrame(PROBABILITIES[0]).to_csv(sep=";", decimal=",", index=False),
    "logits as npy": saved(LOGITS[0]),
    "log-probabilities by savetxt": saved(np.log(PROBABILITIES[0]), np.savetxt),
    "JSON lists": json.dumps(LOGITS[0].tolist()),
    "numbered columns": pd.DataFrame(LOGITS[0]).add_prefix("logit_").iloc[:, ::-1].to_csv(),
    "a list in a column": BY_ID[["id"]].assign(logits=LOGITS[0].tolist()).to_json(orient="records"),
}


@pytest.mark.parametrize("layout", [*IN_NUMBERS, *SCORES])
def test_numbers_are_refused_with_the_best_order_and_read_once_it_is_given(imported, layout):
    content = (IN_NUMBERS | SCORES)[layout]
    accuracy = (SET["label"] == WORDS).mean()
    assert f"--labels {C},{E},{N} ({accuracy:.1%}" in refusal(imported, content)
    ((_, predictions),) = imported(content, labels=ORDER)
    assert names(predictions) == WORDS
    if layout in SCORES:
        assert predictions.facts.labels == list(THREE_WAY)
        assert np.allclose(predictions.probabilities, PROBABILITIES[0][:, [1, 2, 0]], atol=1e-6)


@pytest.mark.parametrize("form", ["{}", "p_{}", "{} probability"])
def test_scores_under_their_classes_names_need_no_flags(imported, form):
    frame = pd.DataFrame(PROBABILITIES[0], columns=[form.format(name) for name in ORDER])
    ((_, predictions),) = imported(frame.to_csv(index=False))
    assert names(predictions) == WORDS
    assert np.allclose(predictions.probabilities[:, 0], PROBABILITIES[0][:, 1])


def test_each_seed_column_is_a_run_with_that_seed(imported):
    gold = SET["label"].map(ORDER.index)
    result = imported(shuffled(SEEDS.assign(id=SET["id"], label=gold)).to_csv(), labels=ORDER)
    assert {e.seed: names(p) for e, p in result} == dict(zip([11, 2, 30, 4], RUNS, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        *(pd.DataFrame(RUNS).T.to_csv(sep=s, header=False, index=False) for s in ",\t "),
        SEEDS.to_csv(sep=" ", header=False, index=False),
        pd.DataFrame(NUMBERS.T).to_csv(index=False),
        saved(NUMBERS),
        saved(NUMBERS.T),
        saved(LOGITS),
    ],
    ids=range(8),
)
def test_columns_without_names_are_runs_without_seeds(imported, content):
    result = imported(content, labels=ORDER)
    assert [(entry.seed, names(p)) for entry, p in result] == [(None, run) for run in RUNS]


@pytest.mark.parametrize(("header", "seeds"), [([0, 1, 2], [None] * 3), ([1, 2, 42], [1, 2, 42])])
def test_a_header_of_bare_numbers_is_told_from_answers_that_equal_it(imported, header, seeds):
    frame = pd.DataFrame(NUMBERS[:3].T, columns=header)
    frame.iloc[5] = [0, 1, 2]
    result = imported(frame.to_csv(index=False), labels=ORDER)
    assert [entry.seed for entry, _ in result] == seeds
    assert [names(p) for _, p in result] == [[ORDER[n] for n in frame[name]] for name in header]


def test_columns_of_unknown_purpose_must_be_chosen(imported):
    content = pd.DataFrame({"id": SET["id"], "bert": RUNS[0], "roberta": RUNS[1]}).to_csv()
    assert "--column" in refusal(imported, content)
    assert names(imported(content, columns=["roberta"])[0][1]) == RUNS[1]


def samples(pairs, choices, meanings, predicted, target, arguments=True):
    for row in shuffled(pairs).itertuples():
        scores = [[str(-0.5 if m == predicted[row.Index] else -2.5), "False"] for m in meanings]
        sample = {
            "doc_id": row.Index,
            "doc": {"premise": row.premise, "hypothesis": row.hypothesis, "idx": row.Index},
            "target": target(meanings.index(row.label)),
            "filtered_resps": scores,
            "resps": [[score] for score in scores],
        }
        if arguments:
            requests = [{"arg_0": "Answer:", "arg_1": f" {choice}"} for choice in choices]
            numbered = [*enumerate(requests)][:: -1 if row.Index % 2 else 1]  # keys have no order
            sample["arguments"] = {f"gen_args_{i}": r for i, r in numbered}
        yield json.dumps(sample) + "\n"


@pytest.mark.parametrize("arguments", [True, False])
@pytest.mark.parametrize(
    ("task", "choices", "meanings"),
    [
        ("mnli", ["True", "Neither", "False"], THREE_WAY),
        ("anli_r1", ["True", "Neither", "False"], THREE_WAY),
        ("rte", ["True", "False"], TWO_WAY),
        ("qnli", ["yes", "no"], TWO_WAY),
        ("wnli", ["False", "True"], (NE, E)),
    ],
)
def test_harness_samples_give_the_likeliest_choice(imported, task, choices, meanings, arguments):
    pairs = made_up(60, meanings)
    predicted = answers(pairs["label"], 0, meanings)
    target = choices.__getitem__ if "anli" in task else str
    content = "".join(samples(pairs, choices, meanings, predicted, target, arguments))
    ((_, predictions),) = imported(content, f"samples_{task}_2025-01-02T03-04-05.jsonl", on=pairs)
    assert names(predictions) == predicted
    assert np.allclose(predictions.probabilities.sum(axis=1), 1)


def test_harness_choices_of_unknown_meaning_need_labels(imported):
    content = "".join(samples(SET, "ABC", ORDER, WORDS, str))
    assert f"--labels {C},{E},{N}" in refusal(imported, content)
    assert names(imported(content, labels=ORDER)[0][1]) == WORDS


def test_runs_one_below_the_other_are_told_apart_by_seed_and_model(imported):
    parts = [
        BY_ID.assign(model=model, train="mnli", seed=seed, prediction=run, label=SET["label"])
        for model, seed, run in zip("mmxx", [5, 3, 5, 3], RUNS, strict=True)
    ]
    result = imported(pd.concat(parts).to_csv(index=False))
    assert [(e.condition.train, e.seed, names(p)) for e, p in result] == [
        ("mnli", 5, RUNS[0]),
        ("mnli", 3, RUNS[1]),
    ]


def test_bare_separators_in_text_are_read_rightly_because_the_text_is_checked(imported):
    pairs = SET.assign(premise='"Wait; ' + SET["premise"], hypothesis=SET["hypothesis"] + "; so")
    rows = zip(pairs["premise"], pairs["hypothesis"], WORDS, pairs["label"], strict=True)
    lines = ["premise;hypothesis;prediction;label"]
    lines += [(";" if i % 7 else ",").join(row) for i, row in enumerate(rows)]
    assert names(imported("\n".join(lines), on=pairs)[0][1]) == WORDS
    lines[9] = lines[9].rpartition(";")[0]
    assert "line 10" in refusal(imported, "\n".join(lines), on=pairs)


def test_a_models_own_words_can_be_mapped(imported):
    synonyms = {E: "yes", N: "maybe", C: "no"}
    content = "\n".join(synonyms[word] for word in WORDS)
    assert "--labels WORD=" in refusal(imported, content)
    assert names(imported(content, labels={v: k for k, v in synonyms.items()})[0][1]) == WORDS


def test_a_sets_label_map_also_applies_to_predictions(imported):
    synonyms = {E: "supports", N: "not enough info", C: "refutes"}
    options = {"label_map": {v: k for k, v in synonyms.items()}}
    pairs = SET.assign(label=SET["label"].map(synonyms))
    result = imported("\n".join(synonyms[word] for word in WORDS), on=pairs, options=options)
    assert names(result[0][1]) == WORDS


@pytest.mark.parametrize("count", [2, 9])
def test_any_label_set_gets_its_best_order(imported, count):
    classes = [f"topic {letter}" for letter in "ihgfedcba"[:count]]
    pairs = made_up(200, classes)
    predicted = answers(pairs["label"], 0, classes)
    content = json.dumps([classes.index(name) for name in predicted])
    assert f"--labels '{','.join(classes)}' (" in refusal(imported, content, on=pairs)
    assert "Use the set's names" in refusal(imported, content, on=pairs, labels=[E, C])
    assert names(imported(content, on=pairs, labels=classes)[0][1]) == predicted


def test_arrays_and_frames_import_from_memory(tmp_path):
    import_predictions(tmp_path, [LOGITS[1], BY_ID], model="m", on=SET, labels=ORDER, seeds=[1, 0])
    assert {e.seed: names(p) for e, p in stored(tmp_path)} == {1: RUNS[1], 0: RUNS[0]}


def test_pickled_arrays_are_never_loaded(imported):
    assert "pickled" in refusal(imported, saved(np.array(WORDS, dtype=object)))
