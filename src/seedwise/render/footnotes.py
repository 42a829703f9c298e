"""A table's caveats as the sentences under it, and the marks that point to them."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from seedwise.results.caveats import Caveat, merged
from seedwise.results.table import Table
from seedwise.wording import printable


@dataclass(frozen=True)
class Footnote:
    caveat: Caveat
    rows: frozenset[int] = frozenset()  # the rows to mark; empty if the caveat is about all rows

    def line(self, mark: str, text: str | None = None) -> str:
        """Return the sentence, or `text` in its place, after the mark if some rows are marked."""
        text = printable(self.caveat.text if text is None else text)
        return f"({mark}) {text}" if self.rows else text


def row_caveats(table: Table) -> list[tuple[Caveat, ...]]:
    return list(table.frame["note"]) if table.noted else [()] * len(table.frame)


def footnotes(table: Table, elsewhere: Container[Caveat] = ()) -> list[Footnote]:
    """Return a footnote for each fact that is not stated `elsewhere`, the most severe first."""
    by_row, rows = row_caveats(table), dict[object, set[int]]()
    for place, caveats in enumerate(by_row):
        for caveat in (caveat for caveat in caveats if caveat not in elsewhere):
            rows.setdefault(caveat.sentence, set()).add(place)
    marked = {fact: frozenset(places) for fact, places in rows.items() if len(places) < len(by_row)}
    in_records = sorted(chain(*by_row), key=lambda caveat: caveat.sentence not in marked)
    caveats_once = merged(
        caveat for caveat in [*in_records, *table.caveats] if caveat not in elsewhere
    )
    return [Footnote(caveat, marked.get(caveat.sentence, frozenset())) for caveat in caveats_once]


def numbered(notes: Sequence[Footnote]) -> dict[Footnote, str]:
    """Return each footnote's number. A footnote about all rows has none."""
    marked = [note for note in notes if note.rows]
    return dict.fromkeys(notes, "") | {note: str(n) for n, note in enumerate(marked, 1)}


def marks(numbers: Mapping[Footnote, str], rows: int) -> list[list[str]]:
    """Return the footnote marks of each row, without repeats."""
    by_row: list[dict[str, None]] = [{} for _ in range(rows)]
    for note, mark in numbers.items():
        for place in note.rows:
            by_row[place][mark] = None
    return [list(row_marks) for row_marks in by_row]
