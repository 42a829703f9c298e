"""What a reader can check in a printed table: bold type, marks, and drops that add up."""

import re

import numpy as np
import pytest
from support.report import GOLD, hans_like, own_set
from support.studies import Maker, answers

from seedwise import Study
from seedwise.api.commands import table_of
from seedwise.render import formats
from seedwise.render.terminal import as_terminal
from seedwise.tables.paper_table import paper_table


def right_on(rows, seeds=2):
    return np.tile(np.where(np.arange(len(GOLD)) < rows, GOLD, (GOLD + 1) % 3), (seeds, 1))


def bold(table):
    """By row, the same in LaTeX and in Markdown."""
    latex = formats.as_latex(table).split(r"\midrule")[1].splitlines()[1:][: len(table.frame)]
    markdown = formats.as_markdown(table).splitlines()[2:][: len(table.frame)]
    found = [re.findall(r"textbf\{(.*?)\}", row) for row in latex]
    assert found == [re.findall(r"\*\*(.*?)\*\*", row) for row in markdown]
    return found


def test_the_best_of_each_column_is_bold_with_its_ties_and_in_the_metrics_direction(tmp_path):
    one, two, maker = own_set("one:test"), own_set("two:test"), Maker(tmp_path)
    for model, rows in {"a": (540, 300), "b": (540, 360), "c": (480, 330)}.items():
        for pairs, given in zip((one, two), map(right_on, rows), strict=True):
            maker.runs(model, {pairs: given}, probabilities=np.eye(3)[given], expected=[])
    table = table_of(Study.table)(maker.study)
    assert bold(table) == [["90.0"], ["90.0", "60.0"], []]
    assert "does not imply significance" in formats.as_latex(table)
    assert "Bold" not in as_terminal(table) + " ".join(table.notes)
    brier = table_of(Study.table)(maker.study, metric="brier")
    assert bold(brier) == [["0.200"], ["0.200", "0.800"], []]
    assert "Bold" not in formats.as_latex(table_of(Study.table)(maker.study, model="a"))


def test_rows_on_different_sets_do_not_compete(tmp_path):
    one, two, maker = own_set("one:test"), own_set("two:test"), Maker(tmp_path)
    for model, rows in {"a": (540, 300), "b": (480, 360)}.items():
        maker.runs(model, {one: right_on(rows[0]), two: right_on(rows[1])}, train="own")
    assert bold(table_of(Study.table)(maker.study, across="train")) == [["90.0"], [], [], ["60.0"]]


def test_without_a_baseline_the_marks_are_those_of_a_ranking(tmp_path):
    maker = Maker(tmp_path)
    for seed, (model, accuracy) in enumerate({"poor": 0.6, "good": 0.9, "near": 0.895}.items()):
        maker.runs(model, {own_set(): answers(GOLD, accuracy, 4, seed=seed)})
    table = paper_table(maker.study._query(None, None, None), against_best=True)
    assert ["↓" in cell for cell in table.frame["own:test"]] == [True, False, False]
    assert maker.study.rank().query("not may_be_best")["model"].tolist() == ["poor"]


@pytest.mark.parametrize("lacking", [0, 1])
def test_a_printed_drop_is_the_difference_of_the_two_numbers_before_it(lacking, tmp_path):
    own, (hans, gold), maker = own_set(), hans_like(), Maker(tmp_path)
    facts = {"train": "own", "held_out": own.fingerprint, "expected": []}
    maker.runs("a", {own: answers(GOLD, 0.8, 4)[lacking:]}, seeds=range(lacking, 4), **facts)
    maker.runs("a", {hans: answers(gold, 0.6, 4, 2)}, **facts)
    text = as_terminal(table_of(Study.transfer)(maker.study, on="hans"), 200)
    row = next(line for line in text.splitlines() if "two-way  " in line)
    *_, source, mean, drop, _, _ = map(float, re.findall(r"-?\d\.\d{4}", row))
    assert source - mean == pytest.approx(drop, abs=1.01e-4)
    assert source > maker.study.scores(on="own")["mean"].item() + 0.03  # as it is two-way
