"""Splits a prediction file into blocks of rows, and finds the columns that identify each row."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from seedwise.data import columns
from seedwise.data.columns import LABEL_NAMES, SINGLE_TEXT_NAMES, find, find_first_column
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TextTable
from seedwise.data.label_column import label_key
from seedwise.errors import DataError
from seedwise.importer import answers
from seedwise.importer.answers import AnswerColumns
from seedwise.importer.labels import LabelDecoder
from seedwise.importer.scores import has_fractions
from seedwise.wording import count, listing, printable, split_names

GOLD_NAMES = (*LABEL_NAMES, "ytrue", "target")
ID_NAMES = ("pairid", "id", "uid", "guid", "exampleid")
ROW_NAMES = ("row", "docid")
INDEX_NAMES = ("index", "idx", "unnamed1", "unnamed0")  # an id in some files, a position in others


@dataclass(frozen=True)
class AnswerBlock:
    """Rows that cover the set once, with the answers of one run or of several."""

    table: TextTable
    runs: list[AnswerColumns]
    row: str | None = None
    id: str | None = None
    index: str | None = None
    texts: dict[str, str] = field(default_factory=dict)  # the set's column -> the file's
    gold: str | None = None
    train: str | None = None  # the training set, if the file names it

    def take(self, rows: NDArray[np.intp], reason: str) -> "AnswerBlock":
        """Keep only these rows, in this order. `reason` says why the others are dropped."""
        note = f"{count(len(self.table) - len(rows), 'row')} {reason}"
        table = replace(self.table.take(rows), dropped=(*self.table.dropped, note))
        runs = [replace(run, scores=run.scores and run.scores.take(rows)) for run in self.runs]
        return replace(self, table=table, runs=runs)

    @property
    def key_columns(self) -> dict[str, str]:
        """The columns by which rows are matched or checked, keyed by role."""
        roles = {"id": self.id, "row": self.row, "index": self.index}
        roles |= {**self.texts, "gold label": self.gold}
        return {role: name for role, name in roles.items() if name}

    @property
    def unused(self) -> list[str]:
        """The columns that hold neither answers nor anything to match rows by."""
        used = {*self.key_columns.values(), *(name for run in self.runs for name in run.names)}
        return [name for name in self.table.columns if name not in used]

    def describe_reading(self) -> str:
        """Say which columns were used for what, and what was left out."""
        table = self.table
        labels = [run.column for run in self.runs if run.column]
        scored = [name for run in self.runs if run.scores for name in run.scores.columns]
        used = {"predictions": labels, "scores": scored}
        used |= {role: [name] for role, name in self.key_columns.items()}
        text = f"{columns.describe_roles(table, used)}."
        if self.unused:
            text += f" Columns that are not needed: {listing(map(printable, self.unused), most=6)}."
        return text + columns.describe_dropped_rows(table)


def split_into_blocks(
    table: TextTable,
    decoder: LabelDecoder,
    on: str,
    model: str | None,
    train: str | None,
    named: Sequence[str],
) -> list[AnswerBlock]:
    """Split a table by its `seed` and `run` columns. A table with neither is one block."""
    named = [
        part
        for name in named
        for part in ([name] if columns.match_column(table, name) else split_names(name))
    ]
    table = _flatten_nested_cells(table, named)
    seed, run = find(table, "seed"), find(table, "run")
    if not seed and not run:
        return [_make_block(table, decoder, named)]
    # Several runs, one below the other, as `seedwise predictions` writes them.
    table = _keep_one_value(table, "on", on, "--on must name one of them")
    table = _keep_one_value(table, "model", model, "--model must name one of them")
    table = _keep_one_value(table, "train", train, "choose one with --train")
    table = _keep_one_value(table, "recipe", None, "keep only one of them in the file")
    trained_on = table.cell("train", 0) if "train" in table.columns else None
    names = [name for name in (seed, run) if name]
    codes = np.stack([table.distinct(name)[1] for name in names])
    groups = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    blocks = []
    for number in range(groups.max() + 1):
        part = table.where(groups == number)
        value = label_key(part.cell(names[0], 0))
        if seed and value and not value.isdecimal():
            raise DataError(f'{part.place(0)}: the seed "{value}" is not a whole number.')
        block = _make_block(part, decoder, named)
        seed_number = int(value) if value.isdecimal() and len(value) <= 10 else None
        run_name = f"{names[0]} {value}" if value else None
        runs = [replace(answer, seed=seed_number, part=run_name) for answer in block.runs]
        blocks.append(replace(block, runs=runs, train=trained_on or None))
    return blocks


def _keep_one_value(table: TextTable, column: str, wanted: str | None, advice: str) -> TextTable:
    """Keep the rows with `wanted` if `column` has several values. Raise if no row has it."""
    if column not in table.columns:
        return table
    values, positions = table.distinct(column)
    if len(values) == 1:
        return table
    if wanted not in values:
        raise DataError(f'{table.source} has rows with "{column}" {listing(values)}: {advice}.')
    return table.without(positions != values.index(wanted), f'with another "{column}"')


def _make_block(table: TextTable, decoder: LabelDecoder, named: Sequence[str]) -> AnswerBlock:
    """Work out the role of each column of a table that covers the set once."""
    block = AnswerBlock(
        table,
        [],
        row=find_first_column(table, ROW_NAMES),
        id=find_first_column(table, ID_NAMES),
        index=find_first_column(table, INDEX_NAMES),
        texts=_text_columns(table, decoder.is_single),
    )
    if not table.has_header and _starts_with_ids(table):
        block = replace(block, index="1")
    gold_names = [name for key in GOLD_NAMES if (name := find(table, key))]
    taken = {block.row, block.id, block.index, *block.texts.values(), *gold_names}
    if named:
        runs = answers.select_named(table, named, decoder)
    else:
        others = [name for name in table.columns if name not in taken]
        runs = answers.detect(table, others, gold_names, decoder)
    used = {name for run in runs for name in run.names}
    # Annotators' votes, or an object with the answer in it, cannot be checked as gold labels.
    unused = (name for name in gold_names if name not in used)
    plain = (name for name in unused if not table.cell(name, 0).startswith(("[", "{")))
    return replace(block, runs=runs, gold=next(plain, None))


def _flatten_nested_cells(table: TextTable, named: Sequence[str]) -> TextTable:
    """Give each named nested field a column, and unwrap lists that have a single item."""
    table = columns.with_named_fields(table, named)
    for name, column in table.columns.items():
        if (first := column[0].as_py()).startswith("[") and nested.only_item(first) != first:
            table = nested.with_values(table, name, [*map(nested.only_item, table.values(name))])
    return table


def _text_columns(table: TextTable, is_single: bool) -> dict[str, str]:
    if is_single:
        return {"text": name} if (name := find_first_column(table, SINGLE_TEXT_NAMES)) else {}
    if pair := next(columns.find_text_pairs(table), None):
        return {"premise": pair[0], "hypothesis": pair[1]}
    return {role: name for role in ("premise", "hypothesis") if (name := find(table, role))}


def _starts_with_ids(table: TextTable) -> bool:
    """Return whether the first column of a table without a header looks like ids."""
    if len(table.columns) < 2 or len(table) < 4 or has_fractions(table, "1"):
        return False
    return len(table.distinct("1")[0]) > max(3, len(table) * 0.9)
