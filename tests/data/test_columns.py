"""A column has a role only if it was named or is the one clear candidate, and a read says which."""

import json
import logging

import pandas as pd
import pytest
from support.advice import advised, following, labels_of, options_of
from support.data import MISREAD, NE, C, E, N, made_up, read, refusal, write, write_csv

from seedwise.data import tags
from seedwise.data.checks import balance
from seedwise.data.library import Library, load_source
from seedwise.spec.data import DataSpec

NLI = read(MISREAD / "nli.csv")
TEXTS = [pair[:2] for pair in NLI]
NESTED = {"premise": "example.premise", "hypothesis": "example.hypothesis"}
MTURK = {"premise": "Input.premise", "hypothesis": "Input.hypothesis", "label": "Answer.label"}
MRPC = {"premise": "4", "hypothesis": "5", "label": "1", "labels": ["different", "same"]}
STANCES = ["against", "unclear", "for", "offtopic"]


def sample(code):
    (path,) = MISREAD.glob(f"{code}-*")
    return path


@pytest.mark.parametrize(
    ("code", "options", "labels"),
    [
        ("B1", {"label_map": {"None": NE}}, {E: 2, NE: 4}),
        ("C1", {}, {E: 2, N: 2, C: 1}),
        ("C2", {"label": "labels.binary-label", "labels": ["no", "yes"]}, {"no": 4, "yes": 2}),
        ("D1", {"label": "gold"}, {E: 2, N: 2, C: 2}),
        ("D1", {"label": "label"}, {E: 6, N: 0, C: 0}),
        ("F1", {"premise": "t", "hypothesis": "h", "label": "entailment"}, {E: 2, N: 2, C: 2}),
        ("F2", MRPC, {"different": 3, "same": 3}),
        ("I1", {}, {E: 2, N: 2, C: 2}),
        ("I2", MTURK, {E: 2, N: 2, C: 2}),
        ("J1", NESTED | {"label": "majority_label"}, {E: 2, N: 2, C: 2}),
        ("X1", {}, {E: 2, N: 2, C: 2}),
    ],
)
def test_a_file_in_a_public_sets_shape_gives_its_six_pairs(code, options, labels):
    pairs = load_source(sample(code), options)
    assert [*zip(pairs.rows["premise"], pairs.rows["hypothesis"], strict=True)] == TEXTS
    assert balance(pairs) == labels
    if labels == {E: 2, N: 2, C: 2}:
        assert read(sample(code), **options) == NLI


@pytest.mark.parametrize(
    ("code", "options", "causes"),
    [
        ("B1", {}, ['"None" may be a class', "--label-map None=non-entailment"]),
        ("C2", {}, ["labels.label", "labels.binary-label", "--label-column"]),
        ("D1", {}, ['"label" and "gold" differ on 4 of 6 rows', "--label-column"]),
        ("D2", {}, ['"answer" says reject or ignore for 4 of 6', "--where answer=accept"]),
        ("E1", {"labels": STANCES}, ["-1 in column", "may be a class"]),
        ("F1", {}, ['t ("The ferry left at dawn."), h ("A boat departed.") and entailment']),
        ("G1", {}, ['line 26: unknown label "xx"']),
        ("I2", {}, ['Input.premise ("The ferry', "--premise-column"]),
        ("J1", {}, ['example.premise ("The ferry', "example.hypothesis", "majority_label"]),
        ("J1", NESTED | {"premise": "example.premis"}, ['Did you mean "example.premise"']),
        ("N1", {}, ['source ("The ferry', 'summary ("A boat departed.") and rating ("ok")']),
        ("N2", {}, ["is XML"]),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause_and_cure(code, options, causes):
    message = refusal(read, sample(code), **options)
    assert [cause for cause in causes if cause not in message] == []


@pytest.mark.parametrize(
    ("code", "options", "flag", "occurrence", "labels"),
    [
        ("B1", {}, "--label-map", 0, {E: 2, NE: 4}),
        ("B1", {}, "--label-map", 1, {E: 2, N: 0, C: 0}),
        ("D2", {}, "--where", 0, {E: 2, N: 0, C: 0}),
        ("E1", {"labels": STANCES}, "--label-map", 0, None),
        ("G1", {}, "--label-map", 0, {E: 8, N: 8, C: 8}),
    ],
)
def test_the_flag_in_such_a_refusal_works_as_printed(code, options, flag, occurrence, labels):
    pairs = following(flag, sample(code), options, occurrence=occurrence)
    if labels is None:
        assert labels_of(pairs) == [STANCES[n + 1] for n in pd.read_csv(sample(code))["label"]]
    else:
        assert balance(pairs) == labels


@pytest.mark.parametrize(
    ("code", "steps"),
    [
        ("D1", [{"label": "gold"}]),
        ("F1", [{"premise": "t", "hypothesis": "h"}, {"label": "entailment"}]),
        ("I2", [{key: MTURK[key] for key in NESTED}, {"label": "Answer.label"}]),
        ("J1", [NESTED, {"label": "majority_label"}]),
        ("N1", [{"premise": "source", "hypothesis": "summary"}, {"label": "rating"}]),
    ],
)
def test_each_refusal_names_the_flags_and_columns_that_lead_to_the_pairs(code, steps):
    options = {}
    for step in steps:
        message = refusal(load_source, sample(code), options)
        for role, column in step.items():
            assert f"--{role}-column" in message and column in message
            options |= options_of(f"--{role}-column", column)
    pairs = load_source(sample(code), options)
    assert list(pairs.rows["hypothesis"]) == [second for _, second in TEXTS][: len(pairs.rows)]
    assert pairs.labelled == len(pairs.rows) > 1


def test_a_field_of_an_object_can_be_the_label():
    assert "labels.binary-label" in refusal(load_source, sample("C2"))
    pairs = following("--set-labels", sample("C2"), {"label": "labels.binary-label"})
    assert balance(pairs) == {E: 4, NE: 2}


def test_the_advised_condition_keeps_earlier_ones_and_every_accepted_row():
    frame = made_up(6).assign(status=["accepted", "approved", "rejected"] * 2, part=[*"aaabbb"])
    options = {"where": {"part": "a"}}
    options |= advised(load_source(frame, options).notes[0].text, "--where")
    assert list(load_source(frame, options).rows["id"]) == ["p0", "p1"]


@pytest.mark.parametrize(("cell", "given"), [("a|b", ""), ("a, b", ""), (["a", "b"], ";")])
def test_the_advice_on_tags_has_the_files_own_separator(cell, given):
    frame = made_up(3).assign(**{"my topics": [cell] * 3})
    pairs = following("--tags", frame, {"tags": {"my topics": given}})
    assert tags.cell_tags(pairs.rows["my topics"][0], pairs.tags["my topics"]) == ["a", "b"]


def test_a_list_of_sentences_is_one_text_and_any_other_list_is_refused(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    given = [json.loads(line) for line in sample("C3").read_text().splitlines()]
    joined = [" ".join(record["evidence"]) for record in given]
    assert [pair[0] for pair in read(sample("C3"))] == joined and "joined by spaces" in caplog.text
    for save in (pd.DataFrame.to_csv, pd.DataFrame.to_parquet):
        save(pd.DataFrame(given), tmp_path / "saved", index=False)
        assert read(tmp_path / "saved") == read(sample("C3"))
    given[3]["evidence"] = [["page", 4]]
    message = refusal(read, given)
    assert 'item 4: "evidence" holds' in message and "evidence.0" not in message


def test_text_that_only_starts_with_a_bracket_stays_as_it_is(tmp_path):
    rows = [("[1] A note.", "[]", E), ("['a', 'b']", "[laughs]", N)]
    assert read(write_csv(tmp_path / "a.csv", rows)) == rows


def test_a_struct_in_parquet_reads_like_an_object_in_json(tmp_path):
    pd.read_json(sample("J1"), lines=True).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet", label="majority_label", **NESTED) == NLI


def test_rows_are_chosen_by_a_column_and_the_read_says_what_it_used_and_dropped(caplog):
    caplog.set_level(logging.INFO)
    assert read(sample("D2"), where={"answer": "accept"}) == [NLI[0], NLI[3]]
    (line,) = caplog.messages
    assert line.startswith("Read 2 pairs from ") and line.endswith(
        'premise = "premise", hypothesis = "hypothesis", label = "label". '
        'Left out: 4 rows whose "answer" is not accept.'
    )
    assert "That column has" in refusal(read, sample("D2"), where={"answer": "yes"})


def test_a_rival_label_that_the_release_rightly_passed_over_draws_only_a_warning(caplog):
    frame = made_up(30).rename(columns={"label": "gold_label"}).assign(label=E)
    pairs = load_source(frame)
    assert list(pairs.rows["label"]) == list(frame["gold_label"])
    differing = f'"gold_label" and "label" differ on {(frame["gold_label"] != E).sum()} of 30 rows'
    assert differing in caplog.text and differing in pairs.notes[0].text
    assert not load_source(frame, {"label": "gold_label"}).notes


@pytest.mark.parametrize("name", ["new_label", "corrected_label", "human_label", "expert_label"])
def test_a_second_label_that_may_be_the_better_one_draws_a_warning(name):
    assert (
        f'"label" and "{name}" differ' in load_source(made_up(30).assign(**{name: E})).notes[0].text
    )


def test_the_same_labels_as_numbers_or_two_way_are_no_rival(caplog):
    frame = made_up(30).rename(columns={"label": "gold_label"})
    numbers = frame["gold_label"].map({E: 2, N: 0, C: 1})
    load_source(frame.assign(label=numbers, gold=frame["gold_label"].replace([N, C], NE)))
    assert caplog.text == ""


def test_glues_snli_reads_in_any_letter_case(tmp_path):
    header, rows = sample("I1").read_text().split("\n", 1)
    (tmp_path / "snli.tsv").write_text(f"{header.upper()}\n{rows}")
    assert read(tmp_path / "snli.tsv") == NLI


def test_rs_row_names_are_no_column(tmp_path):
    rows = [(str(number), *pair) for number, pair in enumerate(NLI, 1)]
    assert read(write_csv(tmp_path / "r.csv", rows, quoting=1)) == NLI


def test_one_nan_leaves_a_column_numeric():
    weights = load_source(sample("Q2")).rows["weight"]
    assert weights.dtype == float and weights.fillna(-1).tolist() == [1.5, -1, 0.5]


@pytest.mark.parametrize("files", [["part-1.csv", "part-2.jsonl"], "part-*"])
def test_several_files_are_one_split(files, tmp_path):
    frame = made_up(20).drop(columns="id")
    frame[:12].to_csv(tmp_path / "part-1.csv", index=False)
    second = frame[12:].rename(columns={"premise": "sentence1", "hypothesis": "sentence2"})
    second.to_json(tmp_path / "part-2.jsonl", orient="records", lines=True)
    pairs = Library({"own": DataSpec(test=files)}, tmp_path).load("own")
    assert pairs.fingerprint == load_source(frame).fingerprint
    assert list(pairs.rows["id"]) == [str(row) for row in range(20)]


def test_a_fault_in_one_of_several_files_names_that_file(tmp_path):
    write_csv(tmp_path / "a.csv", NLI * 5)
    write(tmp_path / "b.csv", "premise,hypothesis,label\nx,y,entailmnet\n")
    for files, cause in [(["a.csv", "b.csv"], "b.csv, line 2"), (["a.csv"] * 2, "listed twice")]:
        assert cause in refusal(Library({"own": DataSpec(test=files)}, tmp_path).load, "own")


CHAOS = NESTED | {"label": "majority_label"}
TWO_WAY = {"label_map": {N: NE}}
MIN = {"premise": "9", "hypothesis": "10", "label": "12"} | TWO_WAY
FAITH = {"premise": "source", "hypothesis": "summary", "label": "worst-label"}


@pytest.mark.parametrize(
    ("file", "options", "rows", "labels"),
    [
        ("chaosnli/chaosNLI_snli.jsonl.gz", CHAOS, 1514, {E: 421, N: 813, C: 280}),
        ("chaosnli/chaosNLI_mnli_m.jsonl.gz", CHAOS, 1599, {E: 741, N: 583, C: 275}),
        ("med/MED.tsv.gz", TWO_WAY, 5382, {E: 2705, NE: 2677}),
        ("min2020/inv_trsf_medium.tsv.gz", MIN, 405, {E: 0, NE: 405}),
        ("min2020/comb_trsf_large.tsv.gz", MIN, 1215, {E: 421, NE: 794}),
        ("faithbench/FaithBench.csv.gz", FAITH, 800, None),
        ("faithbench/with_detectors.csv.gz", {}, 750, {E: 239, NE: 511}),
    ],
)
def test_a_public_file_has_its_published_counts(file, options, rows, labels, real_data):
    pairs = load_source(real_data / file, options)
    if labels is None:
        labels = pd.read_csv(real_data / file)["worst-label"].str.lower().value_counts().to_dict()
    assert (len(pairs.rows), pairs.labelled, balance(pairs)) == (rows, rows, labels)
