"""What must hold of any table in a terminal."""

import re
from itertools import pairwise

from rich.cells import cell_len


def notes(text):
    """The lines under the table. A row has gaps between its cells, and a sentence has none."""
    *table, last = text.rstrip("\n").split("\n\n")
    return [] if not table or "  " in last else last.splitlines()


def headings(text):
    """What stands over each rule."""
    lines, found = text.splitlines(), set()
    for above, line in pairwise(lines):
        if re.fullmatch(r"-+(  -+)*", line):
            found |= {above[slice(*rule.span())].strip() for rule in re.finditer("-+", line)}
    return found


def check(text, unlimited=None):
    """`unlimited` is the same table where room is no concern."""
    assert max(map(cell_len, text.splitlines())) <= 100, text
    assert len(notes(text)) <= 5, text
    assert unlimited is None or headings(text) <= headings(unlimited), text
    marks = set(re.findall(r"^\((\d+|\+)\) ", "\n".join(notes(text)), re.M))
    parts = [part for part in re.split(r"\n(?=.*\n-+[- ]*\n)", "\n" + text) if "  note\n" in part]
    for part in parts:
        lines = part.splitlines()[: -len(notes(text)) or None]
        cells = {line[len(lines[0]) - 4 :].strip() for line in lines[2:] if "  " in line}
        assert {m for cell in cells for m in cell.split(",") if re.fullmatch(r"\d+|\+", m)} <= marks
