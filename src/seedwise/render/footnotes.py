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
    rows: frozenset[int] = frozenset()  # the positions to mark; none if it holds for all

    def line(self, mark: str, text: str | None = None) -> str:
        text = printable(self.caveat.text if text is None else text)
        return f"({mark}) {text}" if self.rows else text


def of_rows(table: Table) -> list[tuple[Caveat, ...]]:
    return list(table.frame["note"]) if table.noted else [()] * len(table.frame)


def footnotes(table: Table, said: Container[Caveat] = ()) -> list[Footnote]:
    """One for each fact, the gravest first, but for those that the reader is told elsewhere."""
    own, rows = of_rows(table), dict[object, set[int]]()
    for place, caveats in enumerate(own):
        for caveat in (caveat for caveat in caveats if caveat not in said):
            rows.setdefault(caveat.sentence, set()).add(place)
    marked = {fact: frozenset(places) for fact, places in rows.items() if len(places) < len(own)}
    of_records = sorted(chain(*own), key=lambda caveat: caveat.sentence not in marked)
    every = merged(caveat for caveat in [*of_records, *table.caveats] if caveat not in said)
    return [Footnote(caveat, marked.get(caveat.sentence, frozenset())) for caveat in every]


def numbered(notes: Sequence[Footnote]) -> dict[Footnote, str]:
    marked = [note for note in notes if note.rows]
    return dict.fromkeys(notes, "") | {note: str(n) for n, note in enumerate(marked, 1)}


def marks(numbers: Mapping[Footnote, str], rows: int) -> list[list[str]]:
    """Each row's marks, without repeats."""
    found: list[dict[str, None]] = [{} for _ in range(rows)]
    for note, mark in numbers.items():
        for place in note.rows:
            found[place][mark] = None
    return [list(own) for own in found]
