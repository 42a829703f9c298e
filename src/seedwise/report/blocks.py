"""What a report is made of, whether it becomes a page, files for a paper or a notebook's cell."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple, Self

import pandas as pd

from seedwise.render import formats, numbers
from seedwise.render.numbers import PERCENT, Scale
from seedwise.report import table_parts
from seedwise.report.figures import Figure
from seedwise.results.caveats import Caveat, gravest_first, merged
from seedwise.results.table import Record, Table

_MOST_OPEN_ROWS = 24
_MOST_PRINTED_ROWS = 60  # of a table that repeats a figure. Any other is printed whole


class Column(NamedTuple):
    """A heading, and how a record gives its cell. The constructors take a field's name."""

    heading: str
    cell: Callable[[Record], str]
    numeric: bool = True
    link: Callable[[Record], str | None] | None = None  # the address that a cell leads to

    @classmethod
    def text(cls, heading: str, name: str) -> Self:
        return cls(heading, lambda row: numbers.plain(row[name]), numeric=False)

    @classmethod
    def whole(cls, heading: str, name: str) -> Self:
        return cls(heading, lambda row: numbers.plain(row[name]))

    @classmethod
    def percent(cls, heading: str, name: str) -> Self:
        return cls.score(heading, name, PERCENT)

    @classmethod
    def score(cls, heading: str, name: str, scale: Scale, signed: bool = False) -> Self:
        return cls(heading, lambda row: scale.cell(row[name], signed))

    @classmethod
    def decimal(cls, heading: str, name: str) -> Self:
        return cls(heading, lambda row: numbers.decimal(row[name]))

    @classmethod
    def interval(
        cls,
        heading: str = "95% interval",
        prefix: str = "",
        signed: bool = False,
        scale: Scale = PERCENT,
    ) -> Self:
        low, high = f"{prefix}ci_low", f"{prefix}ci_high"
        return cls(heading, lambda row: scale.span(row[low], row[high], signed))

    @classmethod
    def range(cls, scale: Scale = PERCENT) -> Self:
        return cls("Range", lambda r: scale.span(r["min"], r["max"] if r["seeds"] > 1 else None))


def mean_and_sd(scale: Scale = PERCENT) -> list[Column]:
    return [Column.score("Mean", "mean", scale), Column.score("SD", "sd", scale)]


@dataclass
class ReportTable:
    name: str  # of its files, and its anchor in the page
    caption: str
    table: Table  # every field, unrounded: this is the CSV file
    columns: Sequence[Column]  # what people see; a column with nothing to say is dropped
    rows: Sequence[Record] | None = None  # for the columns, if not the table's own
    folded: bool = False  # a figure says the same, so the page shows it on request
    paged: bool = True  # False for a table that is only exported
    central: bool = False  # the page shows more rows of it before folding it

    @cached_property
    def records(self) -> Sequence[Record]:
        return self.table.records() if self.rows is None else self.rows

    @property
    def notes(self) -> Counter[Caveat]:
        """With the number of rows that have each."""
        return Counter(note for row in self.records for note in row.get("note") or ())

    def shown(self) -> Table:
        """As text, for `formats` to lay out."""
        rows = self.records
        cells = {column.heading: [column.cell(row) for row in rows] for column in self.columns}
        cells = {name: each for name, each in cells.items() if set(each) - {numbers.UNDEFINED}}
        notes = [tuple(row.get("note") or ()) for row in rows]
        frame = pd.DataFrame(cells | {"note": pd.Series(notes, dtype=object)}, dtype=object)
        numeric = [column.heading for column in self.columns if column.numeric]
        caveats, best = self.table.caveats, self.table.best
        return Table(frame, caveats, list(cells), noted=True, numeric=numeric, best=best)

    def laid_out(self, said: Mapping[Caveat, str]) -> Record:
        """For the page, which has `said` elsewhere and explanations in its captions."""
        table = replace(self.shown(), caveats=[])
        columns, under = formats.layout(table, said)
        names, size = [column.name for column in columns], len(table.frame)
        links = {
            names.index(c.heading): c.link for c in self.columns if c.link and c.heading in names
        }
        cited = {said[note]: rows == size for note, rows in self.notes.items() if note in said}
        is_printed = not self.folded or size <= _MOST_PRINTED_ROWS
        return {
            "headings": ["Note" if column.name == "note" else column.name for column in columns],
            "numeric": [column.name in table.numeric for column in columns],
            "rows": list(zip(*(column.cells for column in columns), strict=True)),
            "under": under,
            "links": [{place: link(row) for place, link in links.items()} for row in self.records],
            "note_column": names.index("note") if "note" in names else None,
            # Each mark, and whether it is for every row and so stands in none.
            "cited": {
                mark: cited[mark] for mark in sorted(cited, key=lambda m: (m[0], int(m[1:])))
            },
            "key_count": table_parts.keys(columns),
            "parts": table_parts.printed(columns),
            "folded": self.folded or size > _MOST_OPEN_ROWS * (4 if self.central else 1),
            "is_printed": is_printed,
        }


@dataclass
class Special:
    """A block with a template of its own in `assets`."""

    template: str
    values: Record


Block = str | Figure | ReportTable | Special


class Finding(NamedTuple):
    lead: str  # the question that it answers, in a few words
    sentences: Sequence[str]
    examples: Mapping[str, str | None] = MappingProxyType({})  # by sentence, from `links.examples`

    @classmethod
    def linked(cls, lead: str, sentences: Mapping[str, str | None]) -> Self:
        return cls(lead, list(sentences), sentences)


@dataclass
class Section:
    name: str
    title: str
    blocks: list[Block]
    findings: list[Finding] = field(default_factory=list)


@dataclass
class Report:
    title: str
    scope: str
    found: list[Caveat]  # the study's warnings and cautions
    overview: Figure | None
    sections: list[Section]

    @cached_property
    def caveats(self) -> list[Caveat]:
        return merged(self.found)

    @cached_property
    def marks(self) -> dict[Caveat, str]:
        """What a table's rows have in place of a caveat that stands at the top."""
        by_fact = {caveat.fact: f"C{number}" for number, caveat in enumerate(self.caveats, 1)}
        every = [*self.found, *self.caveats, *(replace(c, subject=None) for c in self.found)]
        return {caveat: by_fact[caveat.fact] for caveat in every}

    @cached_property
    def notes(self) -> list[Caveat]:
        """What would otherwise stand under several tables. The page gives it once, at its end."""
        tables = Counter(note for table in self.tables if table.paged for note in table.notes)
        return gravest_first(
            n for n, number in tables.items() if number > 1 and n not in self.marks
        )

    @property
    def blocks(self) -> list[Block]:
        first = [self.overview] if self.overview else []
        return [*first, *(block for section in self.sections for block in section.blocks)]

    @property
    def figures(self) -> list[Figure]:
        return [block for block in self.blocks if isinstance(block, Figure)]

    @property
    def tables(self) -> list[ReportTable]:
        return [block for block in self.blocks if isinstance(block, ReportTable)]
