"""Rows are matched rightly or the file is refused, and a refusal changes nothing."""

import json

import numpy as np
import pandas as pd
import pytest
from support.data import NE, C, E, N, answers, contents, made_up, names, refusal, stored, write

from seedwise.api.import_predictions import import_predictions
from seedwise.labels import THREE_WAY, TWO_WAY

SET = made_up(400)
WORDS = answers(SET["label"], 0)
FULL = SET.assign(prediction=WORDS)
GAPS = SET.assign(label=SET["label"].where(SET.index % 9 != 4))


def csv_of(*columns, frame=FULL):
    return frame[[*columns, "prediction"]].to_csv(index=False)


def with_cell(column, value, row=7):
    return FULL.assign(**{column: FULL[column].where(FULL.index != row, value)})


def bring(tmp_path, content, on=SET, **keywords):
    path = write(tmp_path / "answers.txt", content)
    import_predictions(tmp_path / "study", path, model="m", on=on, **keywords)
    return stored(tmp_path / "study")[-1][1]


SWAPPED = FULL.iloc[[1, 0, *range(2, 400)]]
NUMBERED = FULL.assign(
    index=range(400), **{c: FULL[c].map(THREE_WAY.index) for c in ("label", "prediction")}
)
ORDER = {"labels": THREE_WAY}
SCORES = "0.5\t0.25\t0.25\n"
BAD = {
    "short": ("\n".join(WORDS[:-1]), {}, "too short: it has 399 rows, but data:all has 400"),
    "long": ("\n".join([*WORDS, E]), {}, "too long"),
    "a missing id": (csv_of("id", frame=FULL.drop(7)), {}, 'first one missing is "p7"'),
    "a repeated id": (csv_of("id", frame=with_cell("id", "p2")), {}, "line 9: the pair"),
    "a strange id": (csv_of("id", frame=with_cell("id", "q")), {}, "line 9: data:all has no pair"),
    "a missing index": (csv_of("index", frame=NUMBERED.drop(7)), ORDER, 'missing is "p7"'),
    "texts out of order": (csv_of("premise", frame=SWAPPED), {}, "line 2: the text is"),
    "another text": (
        csv_of("id", "hypothesis", frame=with_cell("hypothesis", "No.")),
        {},
        "line 9",
    ),
    "gold out of order": (csv_of("label", frame=SWAPPED), {}, "line 2: the gold label"),
    "gold numbers out of order": (csv_of("label", frame=NUMBERED[::-1]), ORDER, "the gold label"),
    "labels against gold": (
        csv_of("label", frame=NUMBERED),
        {"labels": [C, N, E]},
        "0 is entailment",
    ),
    "shifted": ("\n".join([*WORDS[1:], E]), {}, "moved by 1 row"),
    "a typo": (
        csv_of(frame=with_cell("prediction", "entailmnet")),
        {},
        "line 9: unknown prediction",
    ),
    "a stray number": (
        csv_of(frame=with_cell("prediction", "2")),
        {},
        "line 9: unknown prediction",
    ),
    "an empty answer": (
        csv_of("id", frame=with_cell("prediction", "")),
        {},
        "line 9: no prediction",
    ),
    "cut mid-line": (csv_of("id")[:-4], {}, "line 401"),
    "JSON cut after a row": ("[\n" + "[0.5, 0.25, 0.25],\n" * 399 + "[1, 0, 0]", ORDER, "JSON"),
    "cut JSON": (json.dumps(WORDS)[:-5], {}, "not valid JSON"),
    "a fourth class": ("0\n" * 399 + "3\n", ORDER, "line 400"),
    "counted from 1": ("1\n2\n3\n3\n" * 100, {}, "--labels 1="),
    "a lone score": ("0.25\n0.5\n" * 200, {}, "a score for each class"),
    "NaN": (SCORES * 399 + "nan\tnan\tnan\n", ORDER, "line 400: no prediction"),
    "a damaged score": (SCORES * 399 + "0.5\t0.25\t0.\n", ORDER, "line 400"),
    "too few labels": (SCORES * 400, {"labels": TWO_WAY}, "3 scores"),
    "a mistyped label": (SCORES * 400, {"labels": [E, N, "contradicton"]}, f'mean "{C}"'),
    "a label twice": (SCORES * 400, {"labels": [E, N, N]}, "neutral twice"),
    "the set itself": (SET.to_csv(index=False), {}, "gold labels of data:all"),
    "too many seeds": (csv_of(), {"seeds": [1, 2, 3]}, "--seeds gives 3"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_file_is_refused_with_the_reason_and_nothing_is_written(tmp_path, fault):
    content, keywords, cause = BAD[fault]
    study, good = tmp_path / "study", write(tmp_path / "good.csv", csv_of("id"))
    files = [good, write(tmp_path / "bad.txt", content)]
    assert cause in refusal(import_predictions, study, files, model="m", on=SET, **keywords)
    assert not study.exists()
    import_predictions(study, good, model="other", on=SET)
    before = contents(study)
    assert cause in refusal(import_predictions, study, files, model="m", on=SET, **keywords)
    assert contents(study) == before


@pytest.mark.parametrize("own_ids", [True, False])
@pytest.mark.parametrize("key", [None, "id", "index", "row"])
def test_a_file_may_answer_or_leave_out_the_unlabelled_pairs(tmp_path, key, own_ids):
    on = GAPS if own_ids else GAPS.drop(columns="id")
    whole = FULL.assign(index=range(400), row=range(400), id=SET["id"] if own_ids else range(400))
    dropped = whole[GAPS["label"].notna()].assign(index=lambda rows: range(len(rows)))
    columns = [key] if key else []
    assert names(bring(tmp_path / "a", csv_of(*columns, frame=whole), on)) == WORDS
    expected = [word if i % 9 != 4 else None for i, word in enumerate(WORDS)]
    assert names(bring(tmp_path / "b", csv_of(*columns, frame=dropped), on)) == expected


def test_a_file_cut_to_the_labelled_count_by_chance_is_noticed(tmp_path):
    content = "\n".join(WORDS[: GAPS["label"].count()])
    assert "include the unlabelled pairs" in refusal(bring, tmp_path, content, GAPS)


def test_ids_that_repeat_are_checked_but_joined_by_order(tmp_path):
    repeats = with_cell("id", "p6")
    assert names(bring(tmp_path, csv_of("id", frame=repeats), repeats)) == WORDS
    assert "line 2: the id" in refusal(bring, tmp_path, csv_of("id", frame=repeats[::-1]), repeats)


def test_numeric_ids_are_not_mistaken_for_row_numbers_or_the_reverse(tmp_path):
    sparse = FULL.assign(id=np.arange(400)[::-1] * 2 + 1, index=range(400))
    on = sparse.drop(columns="index")
    assert names(bring(tmp_path / "a", csv_of("id", frame=sparse[::-1]), on)) == WORDS
    assert names(bring(tmp_path / "b", csv_of("index", frame=sparse[::-1]), on)) == WORDS
    both = sparse.assign(id=range(399, -1, -1))
    assert "Rename the column" in refusal(
        bring, tmp_path, csv_of("index", frame=both), both.drop(columns="index")
    )


def test_texts_may_differ_in_case_spacing_and_encoding(tmp_path):
    on = SET.assign(premise="Zoë's " + SET["premise"])
    frame = FULL.assign(premise="zoÃ« 's " + SET["premise"].str.replace(".", " ."))
    assert names(bring(tmp_path, csv_of("premise", "hypothesis", frame=frame), on)) == WORDS


def test_a_fitting_order_draws_no_warning_and_a_wrong_one_names_the_better(tmp_path, caplog):
    content = csv_of(frame=NUMBERED)
    bring(tmp_path / "a", content, labels=THREE_WAY)
    assert not caplog.records
    wrong = bring(tmp_path / "b", content, labels=[C, N, E])
    assert f"with --labels {E},{N},{C}" in caplog.text
    assert names(wrong) == [{E: C, C: E}.get(word, word) for word in WORDS]


def test_names_that_run_glue_swapped_are_noticed_and_the_advice_mends_them(tmp_path, caplog):
    content = "\n".join({E: C, C: E}.get(word, word) for word in WORDS)
    bring(tmp_path, content)
    advice = caplog.text.partition("--labels ")[2].partition(". ")[0]
    swaps = dict(pair.split("=") for pair in advice.split(","))
    assert names(bring(tmp_path, content, labels=swaps, replace=True)) == WORDS
    assert len(stored(tmp_path / "study")) == 1


def test_shuffled_rows_with_nothing_to_check_them_by_draw_a_warning(tmp_path, caplog):
    bring(tmp_path, "\n".join(WORDS[::-1]))
    assert "rows are in the set's order" in caplog.text


def test_gold_numbers_may_follow_the_data_while_predictions_follow_the_model(tmp_path, caplog):
    frame = NUMBERED.assign(prediction=2 - NUMBERED["prediction"])
    assert names(bring(tmp_path, csv_of("label", frame=frame), labels=[C, N, E])) == WORDS
    assert "another order than its predictions" in caplog.text


@pytest.mark.parametrize(
    ("predicted", "keywords", "classes"),
    [
        ([E, C], {}, THREE_WAY),
        ([E, N], {}, THREE_WAY),
        ([E, "not_entailment"], {}, TWO_WAY),
        ([E, E], {}, TWO_WAY),
        ([1, 1], {"labels": [C, E, N]}, THREE_WAY),
        ([0, 1], {"labels": [E, N]}, TWO_WAY),
    ],
)
def test_a_model_keeps_the_classes_that_it_could_have_answered(
    tmp_path, predicted, keywords, classes
):
    predictions = bring(tmp_path, json.dumps(predicted * 5), made_up(10, TWO_WAY), **keywords)
    assert tuple(predictions.facts.labels) == classes


def test_three_way_scores_choose_before_they_are_merged(tmp_path):
    on = pd.DataFrame({"premise": ["a", "b"], "hypothesis": "c", "label": [E, NE]})
    path = write(tmp_path / "a.tsv", "0.4\t0.3\t0.3\n0.1\t0.2\t0.7\n")
    frame = import_predictions(tmp_path / "study", path, model="m", on=on, labels=THREE_WAY)
    assert names(stored(tmp_path / "study")[0][1]) == [E, C]
    assert frame["accuracy"].tolist() == [1]


def test_a_set_with_hidden_labels_takes_predictions_and_gives_no_accuracy(tmp_path, monkeypatch):
    SET.drop(columns="label").to_csv(tmp_path / "test.csv", index=False)
    write(tmp_path / "data.toml", '[data.rte]\ntest = "test.csv"')
    monkeypatch.setenv("SEEDWISE_DATA", str(tmp_path))
    path = write(tmp_path / "predict_results_rte.txt", csv_of("index", frame=FULL.reset_index()))
    frame = import_predictions(tmp_path / "study", path, model="m", on="rte:test")
    assert frame["accuracy"].isna().all() and names(stored(tmp_path / "study")[0][1]) == WORDS
