import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from rich.cells import cell_len
from support import terminal

from seedwise.render.terminal import as_terminal
from seedwise.results.caveats import Kind, remark, warning
from seedwise.results.fields import MODEL, interval
from seedwise.results.table import Table


def test_a_terminal_gets_markup_as_text_and_no_escape_codes():
    text = as_terminal(Table(pd.DataFrame({"t": ["[red]a[/red]", "\x1b[2Jb\u202e"]})))
    assert text.split()[2:] == ["[red]a[/red]", "\\x1b[2Jb\\u202e"]


def test_a_narrow_terminal_moves_constants_up_and_wraps_sentences_but_cuts_nothing():
    frame = pd.DataFrame(
        {
            "model": "a-long-name-for-a-model",
            "text": ["many words " * 12, "few"],
            "mean": [0.5, 1 / 3],
        }
    )
    lines = as_terminal(Table(frame), 50).splitlines()
    assert lines[0] == "model: a-long-name-for-a-model"
    assert max(map(len, lines)) <= 50
    assert "".join(lines).count("words") == 12
    assert lines[-1].endswith("0.3333")


def test_a_wide_table_comes_in_parts_that_repeat_its_keys():
    frame = pd.DataFrame({"model": ["a", "b"], **{f"set-{n}:test": [0.5, 0.25] for n in range(12)}})
    text = as_terminal(Table(frame, fields=[replace(MODEL, is_key=True)]), 80)
    assert max(map(len, text.splitlines())) <= 80
    assert (text.count("model"), text.count("0.2500")) == (2, 12)


def test_a_long_name_that_rows_share_stands_over_them_and_the_numbers_stay_on_one_line():
    names = {"model": np.repeat(["x" * 60, "y" * 60], 2), "on": ["a", "b"] * 2}
    frame = pd.DataFrame(names | {f"score_{n}": np.arange(4) / 8 for n in range(8)})
    lines = as_terminal(Table(frame)).splitlines()
    assert lines[0].split() == list(frame)[1:]
    assert [lines[2], lines[6]] == [f"model: {'x' * 60}", f"model: {'y' * 60}"]
    assert lines[8].split() == ["b", *["0.3750"] * 8]


def test_parts_repeat_whatever_tells_the_rows_apart_and_keep_an_interval_with_its_value():
    names = {"model": ["a", "b", "a"], "train_rows": [500, 500, 2000]}
    ends = [f"drop_number_{n}{end}" for n in range(5) for end in ("", "_ci_low", "_ci_high")]
    frame = pd.DataFrame(names | {end: [0.1, 0.2, 0.3] for end in ends})
    intervals = [end for n in range(5) for end in interval("", of=f"drop_number_{n}")]
    text = as_terminal(Table(frame, fields=intervals))
    heads = [part.splitlines()[0] for part in text.split("\n\n")]
    assert len(heads) == 3
    assert all(
        re.fullmatch(r"model +train_rows( +drop_number_\d +95% interval)+", h) for h in heads
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_table_fits_and_loses_no_character(seed):
    random, columns = np.random.default_rng(seed), {}
    rows, width = int(random.integers(1, 9)), int(random.choice([40, 80, 100]))
    for place in range(random.integers(1, 14)):
        size, kind = int(random.choice([3, 12, 45, 130])), random.integers(4)
        word = ["q" * size, "猫" * size, "a word " * size][min(kind, 2)]
        texts = [f"{word}{random.integers(3)}" for _ in range(rows)]
        columns[f"field_number_{place}"] = random.normal(size=rows) if kind == 3 else texts
    table = Table(pd.DataFrame(columns))
    text, unlimited = as_terminal(table, width), as_terminal(table, 10_000)
    assert max(map(cell_len, text.splitlines())) <= width
    assert set(columns) <= set(re.findall(r"field_number_\d+", text))
    numbers = [Counter(re.findall(r"-?\d\.\d{4}", each)) for each in (text, unlimited)]
    assert numbers[0] == numbers[1]
    distinct = "".join(c for cells in columns.values() if type(cells) is list for c in set(cells))
    assert all(text.count(letter) >= distinct.count(letter) for letter in "q猫w")


def test_a_sentence_in_the_last_column_keeps_its_last_letters():
    frame = pd.DataFrame({name: [f"{name} abcdefgh " * 9, "x"] for name in "pqrst"})
    frame.insert(0, "row", [0, 1])
    assert as_terminal(Table(frame)).count("abcdefgh") == 45


def diverged(model, seed):
    return Kind.DIVERGED.about(model, number=1, runs="9 runs", which=f": seed {seed}")


@pytest.fixture
def crowded():
    own = [(diverged(f"m{n}", n), remark(f"Remark {n}.")) for n in range(5)]
    seen = Kind.SEEN_IN_TRAINING.about(train="a", pairs="9 of the 90 pairs", on="a:test")
    frame = pd.DataFrame(
        {"model": [f"m{n}" for n in range(6)], "metric": "mcc", "note": [*own, ()]}
    )
    whole = [Kind.ONE_RUN.about("m5"), Kind.LEGEND.about(legend="In percent."), seen]
    whole.append(Kind.NO_WINNER.about("m0"))
    return Table(frame, whole, shown=["model"], noted=True)


def test_five_lines_have_each_kind_of_warning_and_say_what_they_leave_out(crowded):
    assert as_terminal(crowded).splitlines() == [
        "In percent.",
        "metric: mcc",
        "model  note",
        "-----  ----",
        "m0     1,+",
        "m1     2,+",
        "m2     +",
        "m3     +",
        "m4     +",
        "m5",
        "",
        "Warning: Training on a included 9 of the 90 pairs of a:test, so scores may be too high.",
        f"(1) Warning: {diverged('m0', 0).text}",
        f"(2) Warning: {diverged('m1', 1).text}",
        "Warning: m0: the search has no winner yet. See `seedwise trials`.",
        "(+) 9 more notes, with 3 warnings (diverged). --all-notes shows all.",
    ]


def test_all_notes_are_there_on_request_and_a_narrow_terminal_gets_the_same_ones(crowded):
    lines = terminal.notes(as_terminal(crowded, all_notes=True))
    assert len(lines) == 15 and "(10) Remark 4." in lines
    wide, narrow = (" ".join(terminal.notes(as_terminal(crowded, w))) for w in (200, 60))
    assert wide == narrow


def test_no_remark_takes_the_room_that_a_warning_was_too_long_for():
    notes = [warning("First " * 30), warning("Second " * 40), "A remark."]
    lines = terminal.notes(as_terminal(Table(pd.DataFrame({"x": [1]}), notes)))
    assert lines[2:] == ["2 more notes, with 1 warning. --all-notes shows all."]


def test_a_warning_that_is_too_long_by_itself_is_begun():
    text = as_terminal(Table(pd.DataFrame({"x": [1]}), [warning("Word " * 200)]))
    terminal.check(text)
    assert text.endswith("Word ...\n--all-notes shows these notes in full.\n")


def test_a_long_table_says_that_it_is_cut_however_many_notes_it_has():
    text = as_terminal(Table(pd.DataFrame({"x": range(3000)}), [f"Note {n}." for n in range(9)]))
    terminal.check(text)
    assert "The first 40 of 3,000 rows" in text
