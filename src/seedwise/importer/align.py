"""Matches each row of a file to a row of the set, and checks its id, texts and gold label."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from seedwise.data.formats.text_table import TEXT, column_key, excerpt
from seedwise.data.pairs import PairSet
from seedwise.errors import DataError
from seedwise.importer.columns import AnswerBlock
from seedwise.importer.extra_rows import drop_extra_rows
from seedwise.importer.ids import (
    Rows,
    counts_rows,
    equal_numbers,
    holds_numbers,
    numbers_in,
    read_ids,
)
from seedwise.importer.labels import LabelDecoder
from seedwise.labels import NON_ENTAILMENT, is_nli, merged


@dataclass(frozen=True)
class Alignment:
    """The row of the set that each row of a prediction file answers."""

    block: AnswerBlock  # without rows for examples that the set lacks
    rows: Rows  # for each row of the block, the set's row
    by: str  # id, row or order
    is_checked: bool  # whether ids, texts or gold labels confirmed the match
    gold_numbers: dict[int, str]  # what the numbers in the file's gold column stand for


class Aligner:
    """Matches the rows of prediction files to the rows of one set."""

    def __init__(self, pairs: PairSet, decoder: LabelDecoder) -> None:
        self.pairs = pairs
        self._decoder = decoder
        self.gold = pd.Categorical(pairs.rows["label"], pairs.labels).codes.astype(np.intp)
        self._labelled = np.flatnonzero(pairs.is_judged)  # out-of-scope rows need answers too
        self._ids = pd.Index(pa.array(pairs.rows["id"]).cast(TEXT).to_pylist(), dtype=object)
        self._valid_lengths = (len(self._ids), len(self._labelled))  # of a file for this set
        self._has_real_ids = not equal_numbers(self._ids, np.arange(len(self._ids)))

    def align(self, block: AnswerBlock) -> Alignment:
        """Match rows by id if the set's ids are unique, or else by row number, or by order."""
        block = drop_extra_rows(block, self.pairs, self._ids)
        table = block.table
        may_be_ids = [name for name in (block.id, block.index) if name]
        ids = {name: read_ids(table, name, self._ids) for name in may_be_ids}
        matching = (name for name in ids if self._holds_set_ids(block, name, ids[name]))
        id_column = next(matching, None)
        # Some tools number the rows and call that an id.
        may_count = [block.index, None if id_column == block.id else block.id]
        numeric = (name for name in may_count if name and holds_numbers(table, name))
        row_column = block.row or next(numeric, None)

        joins: dict[str, Callable[[], Rows]] = {}
        if id_column and self._ids.is_unique:
            joins["id"] = lambda: self._match_by_id(block, ids[id_column])
        if (
            row_column
            and not (joins and id_column == block.id)
            and (row_column != id_column or counts_rows(table, row_column))
        ):
            joins["row"] = lambda: self._match_by_row(block, row_column)
        joins = joins or {"order": lambda: self._match_in_order(block)}

        alignments: list[Alignment] = []
        problems: list[DataError] = []
        for by, join in joins.items():
            ids_to_check = None if by == "row" and row_column == id_column else id_column
            try:
                alignments.append(
                    self._verify_match(block, join(), by, ids.get(ids_to_check or ""))
                )
            except DataError as problem:
                problems.append(problem)
        if not alignments:
            if row_column and not id_column and self._is_leftover_index(block, row_column):
                with suppress(DataError):
                    return self._verify_match(block, self._match_in_order(block), "order", None)
            raise problems[0]
        if not np.array_equal(alignments[0].rows, alignments[-1].rows):
            raise DataError(
                f'{table.source}: column "{id_column}" could hold the ids of {self.pairs.on} or '
                "its row numbers, and the two readings differ. Rename the column to `id` or `row`."
            )
        return alignments[0]

    def _is_leftover_index(self, block: AnswerBlock, column: str) -> bool:
        """Return whether a column is a pandas index that is left from shuffling or splitting."""
        if not column_key(column).startswith("unnamed"):
            return False
        exceeds_set = numbers_in(block.table, column).max() >= len(self._ids)
        return bool(block.texts or block.gold or exceeds_set)

    def _holds_set_ids(self, block: AnswerBlock, column: str, ids: pd.Index) -> bool:
        """Return whether a column holds the set's ids, rather than row numbers."""
        if not self._has_real_ids:
            return False
        is_known = ids.isin(self._ids)
        most_are_known = bool(is_known.mean() > 0.9)
        if counts_rows(block.table, column):
            return bool(is_known.all()) or (column == block.id and most_are_known)
        return column == block.id or not holds_numbers(block.table, column) or most_are_known

    def _match_by_id(self, block: AnswerBlock, ids: pd.Index) -> Rows:
        rows = self._ids.get_indexer(ids)
        if (rows < 0).any():
            row = int((rows < 0).argmax())
            raise DataError(
                f"{block.table.place(row)}: {self.pairs.on} has no {self.pairs.unit} with the id "
                f'"{ids[row]}". The set\'s ids look like "{self._ids[0]}". Check that --on names '
                "the set that was predicted."
            )
        return self._check_coverage(block, rows)

    def _match_by_row(self, block: AnswerBlock, column: str) -> Rows:
        numbers = numbers_in(block.table, column)
        if (numbers < 0).any():
            place = block.table.place(int((numbers < 0).argmax()))
            raise DataError(f"{place}: {column} should be a row number.")
        if counts_rows(block.table, column):
            if len(numbers) in self._valid_lengths:
                return self._match_in_order(block)[numbers - numbers.min()]
            if len(numbers) > len(self._ids):
                return self._match_in_order(block)  # raises, since the file is too long
        if (is_too_large := numbers >= len(self._ids)).any():
            row = int(is_too_large.argmax())
            raise DataError(
                f"{block.table.place(row)}: {column} is {numbers[row]:,}, but "
                f"{self._describe_set_size()}. Check that --on names the set that was predicted."
            )
        if numbers.max() < len(self._labelled):
            numbers = self._labelled[numbers]  # the file numbers only the labelled rows
        return self._check_coverage(block, numbers)

    def _match_in_order(self, block: AnswerBlock) -> Rows:
        count = len(block.table)
        if count == len(self._ids):
            return np.arange(count)
        if count == len(self._labelled):
            return self._labelled
        kind = "short" if count < len(self._ids) else "long"
        hint = ""
        if not block.table.has_header and count - 1 in self._valid_lengths:
            hint = ' If its first line is a header, call the column "prediction".'
        raise DataError(
            f"{block.table.source} is too {kind}: it has {count:,} rows, but "
            f"{self._describe_set_size()}. The file must answer every labelled row of the set "
            f"named by --on. A file with extra rows needs an id column.{hint}"
        )

    def _describe_set_size(self) -> str:
        rows, labelled = len(self._ids), len(self._labelled)
        with_labels = f", {labelled:,} of them with a label" if labelled < rows else ""
        if out_of_scope := self.pairs.out_of_scope_rows:
            with_labels += f" (including {out_of_scope:,} out of scope, which need answers too)"
        return f"{self.pairs.on} has {rows:,} {self.pairs.unit}s{with_labels}"

    def _check_coverage(self, block: AnswerBlock, rows: Rows) -> Rows:
        """Refuse a row that is answered twice, or a labelled row that is not answered."""
        counts = np.bincount(rows, minlength=len(self._ids))
        if counts.max() > 1:
            first, second = np.flatnonzero(rows == counts.argmax())[:2]
            raise DataError(
                f'{block.table.place(second)}: the {self.pairs.unit} "{self._ids[rows[second]]}" '
                f"was already answered in {block.table.unit} {block.table.places[first]}. Keep one "
                "answer for each row."
            )
        if len(missing := self._labelled[counts[self._labelled] == 0]):
            raise DataError(
                f"{block.table.source} is too short: it has {len(rows):,} rows, but "
                f'{self._describe_set_size()}. The first one missing is "{self._ids[missing[0]]}". '
                "The file must answer every labelled row."
            )
        return rows

    def _verify_match(
        self, block: AnswerBlock, rows: Rows, by: str, ids: pd.Index | None
    ) -> Alignment:
        """Check the match against the file's ids, texts and gold labels, where it has them."""
        is_checked = ids is not None or bool(block.texts or block.gold)
        if ids is not None and (differs := np.asarray(ids != self._ids[rows])).any():
            row = int(differs.argmax())
            raise self._mismatch_error(block, row, rows, "id", ids[row], self._ids[rows[row]])
        if block.texts:
            self._check_texts(block, rows)
        gold_numbers = self._check_gold(block, rows) if block.gold else {}
        return Alignment(block, rows, by, is_checked, gold_numbers)

    def _mismatch_error(
        self, block: AnswerBlock, row: int, rows: Rows, what: str, actual: str, expected: str
    ) -> DataError:
        return DataError(
            f"{block.table.place(row)}: the {what} is {excerpt(actual, 80)}, but row {rows[row]:,} "
            f"of {self.pairs.on} has {excerpt(expected, 80)}. The file is misaligned, or is for "
            "another set. Check the order of its rows, and --on."
        )

    def _check_texts(self, block: AnswerBlock, rows: Rows) -> None:
        in_file = [block.table.columns[name] for name in block.texts.values()]
        in_set = [pa.array(self.pairs.rows[role]).cast(TEXT).take(rows) for role in block.texts]
        space = pa.scalar(" ", TEXT)
        actual = pc.binary_join_element_wise(*in_file, space)
        expected = pc.binary_join_element_wise(*in_set, space)
        unequal = np.flatnonzero(pc.not_equal(actual, expected).to_numpy())
        # Letters and digits only: tools differ in quoting, spacing and letter case.
        differs = pc.not_equal(
            _alphanumeric(actual.take(unequal)), _alphanumeric(expected.take(unequal))
        )
        for row in map(int, unequal[np.asarray(differs, dtype=bool)]):
            text, wanted = actual[row].as_py(), expected[row].as_py()
            if not _differs_only_in_encoding(text, wanted):
                raise self._mismatch_error(
                    block, row, rows, "text", *_trim_common_start(text, wanted)
                )

    def _check_gold(self, block: AnswerBlock, rows: Rows) -> dict[int, str]:
        """Check the file's gold labels against the set's, and return what its numbers mean."""
        assert block.gold is not None
        if not self.pairs.labelled:
            return {}
        values, positions = block.table.distinct(block.gold)
        labels, gold = self.pairs.labels, self.gold[rows]
        meanings = self._decoder.gold_meanings(block.table.source, values)
        numbered = {i: number for i, number in enumerate(meanings) if isinstance(number, int)}
        two_way = NON_ENTAILMENT in {*labels, *meanings}
        two_way |= is_nli(labels) and len(numbered) == 2 < len(np.unique(gold[gold >= 0]))
        compared = [merged(label) if two_way else label for label in labels]
        agrees = np.ones((len(values), len(labels) + 1), dtype=bool)  # the last is "no label"
        numbers = {}
        for value, meaning in enumerate(meanings):
            if value in numbered:  # any numbering is accepted, if it is consistent
                seen = gold[(positions == value) & (gold >= 0)]
                if not len(seen):
                    continue
                meaning = numbers[numbered[value]] = compared[np.bincount(seen).argmax()]
            if isinstance(meaning, str):
                name = merged(meaning) if two_way else meaning
                agrees[value, :-1] = [name == label for label in compared]
        if (differs := ~agrees[positions, gold]).any():
            row = int(differs.argmax())
            actual, expected = values[positions[row]], labels[gold[row]]
            error = self._mismatch_error(block, row, rows, "gold label", actual, expected)
            if list(block.table.columns) == ["label", "score"]:
                error.args = (
                    f'{error} If it is a pipeline\'s output, where "label" is the prediction and '
                    '"score" belongs to that label, give --column label.',
                )
            raise error
        return numbers


def _alphanumeric(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\pL\pN]+", "")


def _differs_only_in_encoding(text: str, wanted: str) -> bool:
    ascii_only = [re.sub(r"[^a-z0-9]", "", version.lower()) for version in (text, wanted)]
    return ascii_only[0] == ascii_only[1] and len(ascii_only[1]) * 2 > len(wanted)


def _trim_common_start(text: str, wanted: str) -> tuple[str, str]:
    """Cut a long common start from two texts, so that an excerpt shows their difference."""
    shared = next((i for i, (a, b) in enumerate(zip(text, wanted, strict=False)) if a != b), 0)
    if shared < 60:
        return text, wanted
    return f"...{text[shared - 30 :]}", f"...{wanted[shared - 30 :]}"
