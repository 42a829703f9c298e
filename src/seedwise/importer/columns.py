"""A prediction file's blocks of rows, and the columns that tie each row to the set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from seedwise.data import columns
from seedwise.data.columns import LABEL_NAMES, SINGLE_TEXT_NAMES, TEXT_NAMES, find, first_of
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
    train: str | None = None  # where the file itself says

    def take(self, rows: NDArray[np.intp], reason: str) -> "AnswerBlock":
        """Only these rows, in this order. `reason` says why the others go."""
        said = f"{count(len(self.table) - len(rows), 'row')} {reason}"
        table = replace(self.table.take(rows), dropped=(*self.table.dropped, said))
        runs = [replace(run, scores=run.scores and run.scores.take(rows)) for run in self.runs]
        return replace(self, table=table, runs=runs)

    @property
    def ties(self) -> dict[str, str]:
        """The columns that rows are matched or checked by, by their roles."""
        roles = {
            "id": self.id,
            "row": self.row,
            "index": self.index,
            **self.texts,
            "gold label": self.gold,
        }
        return {role: name for role, name in roles.items() if name}

    @property
    def unused(self) -> list[str]:
        used = {*self.ties.values(), *(name for run in self.runs for name in run.names)}
        return [name for name in self.table.columns if name not in used]

    def reading(self) -> str:
        """Which columns were used, and what was left out."""
        table = self.table
        labels = [run.column for run in self.runs if run.column]
        scored = [name for run in self.runs if run.scores for name in run.scores.columns]
        used = {
            role: names for role, names in [("predictions", labels), ("scores", scored)] if names
        }
        said = columns.in_roles(table, used | {role: [name] for role, name in self.ties.items()})
        unused = (
            f" Not used: {listing(map(printable, self.unused), most=6)}." if self.unused else ""
        )
        return f"{said}.{unused}{columns.left_out(table)}"


def blocks_of(
    table: TextTable,
    decoder: LabelDecoder,
    on: str,
    model: str | None,
    train: str | None,
    named: Sequence[str],
) -> list[AnswerBlock]:
    named = [
        part
        for name in named
        for part in ([name] if columns.named(table, name) else split_names(name))
    ]
    table = _plain(table, named)
    seed = find(table, "seed")
    run = seed and find(table, "run")
    if not seed and (run := find(table, "run")) is None:
        return [_block(table, decoder, named)]
    # Several runs, one below the other, as `seedwise predictions` writes them.
    for key, wanted, flag in (("on", on, "on"), ("model", model, "model")):
        table = _only(table, key, wanted, f"--{flag} must name one of them")
    table = _only(table, "train", train, "choose one with --train")
    table = _only(table, "recipe", None, "export one of them")
    trained_on = table.columns["train"][0].as_py() if "train" in table.columns else None
    names = [name for name in (seed, run) if name]
    codes = np.stack([table.distinct(name)[1] for name in names])
    groups = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    blocks = []
    for number in range(groups.max() + 1):
        part = table.where(groups == number)
        value = label_key(part.columns[names[0]][0].as_py())
        if seed and value and not value.isdecimal():
            raise DataError(f'{part.place(0)}: the seed "{value}" is not a whole number.')
        block = _block(part, decoder, named)
        own = int(value) if value.isdecimal() and len(value) <= 10 else None
        called = f"{names[0]} {value}" if value else None
        runs = [replace(each, seed=own, part=called) for each in block.runs]
        blocks.append(replace(block, runs=runs, train=trained_on or None))
    return blocks


def _only(table: TextTable, column: str, wanted: str | None, cure: str) -> TextTable:
    if column not in table.columns:
        return table
    values, positions = table.distinct(column)
    if len(values) == 1:
        return table
    if wanted not in values:
        raise DataError(f'{table.source} has rows with "{column}" {listing(values)}: {cure}.')
    return table.without(positions != values.index(wanted), f'with another "{column}"')


def _block(table: TextTable, decoder: LabelDecoder, named: Sequence[str]) -> AnswerBlock:
    block = AnswerBlock(
        table,
        [],
        row=first_of(table, ROW_NAMES),
        id=first_of(table, ID_NAMES),
        index=first_of(table, INDEX_NAMES),
        texts=_text_columns(table, decoder.is_single),
    )
    if not table.has_header and _starts_with_ids(table):
        block = replace(block, index="1")
    golds = [name for key in GOLD_NAMES if (name := find(table, key))]
    taken = {block.row, block.id, block.index, *block.texts.values(), *golds}
    if named:
        runs = answers.named(table, named, decoder)
    else:
        runs = answers.found(table, [n for n in table.columns if n not in taken], golds, decoder)
    used = {name for run in runs for name in run.names}
    # Annotators' votes, or an object with the answer in it, are no gold label to check.
    plain = (name for name in golds if not table.columns[name][0].as_py().startswith(("[", "{")))
    return replace(block, runs=runs, gold=next((name for name in plain if name not in used), None))


def _plain(table: TextTable, named: Sequence[str]) -> TextTable:
    """With the nested fields that were named, and lists of one answer as that answer."""
    table = columns.with_named_fields(table, named)
    for name, column in table.columns.items():
        if (first := column[0].as_py()).startswith("[") and nested.only_item(first) != first:
            table = nested.with_values(table, name, [*map(nested.only_item, table.values(name))])
    return table


def _text_columns(table: TextTable, is_single: bool) -> dict[str, str]:
    if is_single:
        return {"text": name} if (name := first_of(table, SINGLE_TEXT_NAMES)) else {}
    for premise, hypothesis in TEXT_NAMES:
        first, second = find(table, premise), find(table, hypothesis)
        if first and second:
            return {"premise": first, "hypothesis": second}
    return {role: name for role in ("premise", "hypothesis") if (name := find(table, role))}


def _starts_with_ids(table: TextTable) -> bool:
    if len(table.columns) < 2 or len(table) < 4 or has_fractions(table, "1"):
        return False
    return len(table.distinct("1")[0]) > max(3, len(table) * 0.9)
