import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from support import latex

from seedwise.render import formats
from seedwise.render.terminal import as_terminal
from seedwise.results.caveats import remark, warning
from seedwise.results.fields import FORMATTED, Field
from seedwise.results.table import Table

TEXTS = [
    "[bold]x[/bold] <b>y</b> *z* _w_ `v` &amp; [a](b)",
    "a|b \\| c\\",
    "50% & $5 #1 {x} ~y^2 \\input{z}",
    '"quoted", and; more',
    "[1] naïve 猫 🙂 ± Ж « ð",
    "n/a",
]


def test_json_is_unrounded_and_has_null_for_whatever_is_undefined():
    frame = pd.DataFrame(
        {"x": [1 / 3, np.nan, np.inf], "n": pd.array([1, None, 2]), "t": ["a", None, "\x1b"]}
    )
    assert json.loads("".join(formats.as_json(Table(frame))), parse_constant=pytest.fail) == [
        {"x": 1 / 3, "n": 1, "t": "a"},
        {"x": None, "n": None, "t": None},
        {"x": None, "n": 2, "t": "\x1b"},
    ]


@pytest.mark.parametrize("rows", [0, 40_001])
def test_json_and_csv_are_whole_at_any_length(rows):
    frame = pd.DataFrame({"n": range(rows), "t": "x"})
    assert len(json.loads("".join(formats.as_json(Table(frame))))) == rows
    assert pd.read_csv(io.StringIO("".join(formats.as_csv(Table(frame))))).n.tolist() == list(
        range(rows)
    )


def test_csv_keeps_text_and_numbers_but_lets_no_formula_run():
    kept, formulas = (
        [*TEXTS, "two\nlines\r", "-1", "-"],
        ["=1+1", "@SUM(A1)", "-2+3", " +A1", "\tx"],
    )
    frame = pd.DataFrame({"=name": kept + formulas, "x": -0.5})
    header, *rows = csv.reader(io.StringIO("".join(formats.as_csv(Table(frame))), newline=""))
    assert header == ["'=name", "x"]
    assert rows == [[text, "-0.5"] for text in [*kept, *(f"'{text}" for text in formulas)]]


def test_csv_quotes_a_semicolon_or_a_tab_after_which_a_formula_could_start():
    frame = pd.DataFrame({"text": ["a;=1+1", "a\t=1+1", "plain"]})
    assert "".join(formats.as_csv(Table(frame))) == 'text\n"a;=1+1"\n"a\t=1+1"\nplain\n'


def test_markdown_renders_as_the_users_own_text():
    text = formats.as_markdown(Table(pd.DataFrame({"ci_low": TEXTS})))
    cells = [t.children for t in MarkdownIt().enable("table").parse(text) if t.type == "inline"]
    assert {part.type for cell in cells for part in cell} == {"text"}
    assert ["".join(part.content for part in cell) for cell in cells] == ["ci_low", *TEXTS]


@latex.needed
def test_latex_compiles_whatever_the_text(tmp_path):
    every = "".join(map(chr, [*range(0x180), *range(0x2010, 0x2030)]))
    frame = pd.DataFrame({"a_b": [*TEXTS, every, "86.5 ± 0.4 ↑ † *"], "x": -0.25})
    body = formats.as_latex(Table(frame, ["A line\n\\undefined"]))
    latex.compiled(tmp_path, body)
    assert "$-$0.2500" in body


def test_notes_become_footnotes_and_warnings_travel_with_a_pasted_table():
    everyone, one = remark("For all."), remark("As in Liu et al. 2019. For one.")
    frame = pd.DataFrame({"x": [1, 2], "hidden": 0, "note": [(everyone, one), (everyone,)]})
    table = Table(frame, [warning("In progress.")], shown=["x"], noted=True)
    under = ["Warning: In progress.", "(1) As in Liu et al. 2019. For one.", "For all."]
    assert as_terminal(table).splitlines()[2:] == ["1  1", "2", "", *under]
    assert "In progress." in formats.as_markdown(table)
    assert "% In progress." in formats.as_latex(table)


@latex.needed
@pytest.mark.parametrize(
    "cells",
    [
        ["100.0 ± 0.4 ↑ †", "9.5 ± 12.3", "50.0 ↓", "-3.2 ± 1.0 * †", "7.7 ± 0.1 ↑ *"],
        ["-1.20 to -0.30", "-0.10 to 10.40", "12.00 to 3.00", "−4.00 to +1.00"],
    ],
)
def test_latex_sets_each_decimal_point_under_the_one_above(cells, tmp_path):
    table = Table(pd.DataFrame({"x": cells}), fields=[Field("x", "x", FORMATTED)], best={"x": [0]})
    head, body = formats.as_latex(table).split(r"\midrule")
    spot = r"\\pdfsavepos\\write-1{AT \\the\\pdflastxpos}"
    rows = [
        re.sub(r"\\phantom\{.*?\}", lambda m: m[0].replace(".", ","), r) for r in body.split("\n")
    ]
    places = []
    for point in (r"^[^.%]*\.\d+", r"^[^.%]*\.[^.]*\.\d+"):  # where each number ends
        probed = "\n".join(re.sub(point, rf"\g<0>{spot}", row) for row in rows)
        log = latex.compiled(tmp_path, head + r"\midrule" + probed)
        places.append([int(at) / 65536 for at in re.findall(r"AT (\d+)", log)])
    assert len(places[0]) == len(cells) and len(places[1]) >= len(cells) - 1
    assert max(map(np.ptp, places)) < 0.01  # of a printer's point
