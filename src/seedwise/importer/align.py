"""Which row of the set each row of a file answers, checked against all that the file carries."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data.formats.text_table import TEXT, column_key, excerpt
from seedwise.data.pairs import PairSet
from seedwise.errors import DataError
from seedwise.importer.columns import AnswerBlock
from seedwise.importer.extra_rows import narrowed
from seedwise.importer.ids import Rows, SetIds, counts_rows, is_numbers, numbers_in
from seedwise.importer.labels import LabelDecoder
from seedwise.labels import NON_ENTAILMENT, is_nli, merged


@dataclass(frozen=True)
class Alignment:
    block: AnswerBlock  # without any rows for other pairs
    rows: Rows  # for each row of the block, the set's row
    by: str  # id, row or order
    is_checked: bool  # whether ids, texts or gold labels bore it out
    gold_numbers: dict[int, str]  # what the numbers in the file's gold column stand for


class Aligner:
    def __init__(self, pairs: PairSet, decoder: LabelDecoder) -> None:
        self.pairs = pairs
        self._decoder = decoder
        self.gold = pd.Categorical(pairs.rows["label"], pairs.labels).codes.astype(np.intp)
        self._labelled = np.flatnonzero(self.gold >= 0)
        self._set_ids = SetIds(pairs)
        self._ids = self._set_ids.index

    def align(self, block: AnswerBlock) -> Alignment:
        """By id where ids are unique, or else by row number, or else by order."""
        block = narrowed(block, self.pairs, self._set_ids)
        joins: list[tuple[str, Callable[[], Rows]]] = []
        keys = {n: self._set_ids.spelled(block.table, n) for n in (block.id, block.index) if n}
        ids = next(
            (name for name, ids in keys.items() if self._are_its_ids(block, name, ids)), None
        )
        if ids and self._ids.is_unique:
            joins.append(("id", lambda: self._by_id(block, keys[ids])))
        # Some tools number the rows and call that an id.
        maybe_rows = [block.index, None if ids == block.id else block.id]
        counter = block.row or next(
            (n for n in maybe_rows if n and is_numbers(block.table, n)), None
        )
        if (
            counter
            and not (joins and ids == block.id)
            and (counter != ids or counts_rows(block.table, ids))
        ):
            joins.append(("row", lambda: self._by_row(block, counter)))
        found: list[Alignment] = []
        problems: list[DataError] = []
        for by, join in joins or [("order", lambda: self._in_order(block))]:
            try:
                checked = None if by == "row" and counter == ids else keys.get(ids or "")
                found.append(self._checked(block, join(), by, checked))
            except DataError as problem:
                problems.append(problem)
        if not found and counter and not ids and self._kept_its_index(block, counter):
            with suppress(DataError):
                return self._checked(block, self._in_order(block), "order", None)
        if not found:
            raise problems[0]
        if not np.array_equal(found[0].rows, found[-1].rows):
            raise DataError(
                f'{block.table.source}: column "{ids}" could hold the ids of {self.pairs.on} or '
                "count its rows, and the two differ. Rename it `id` or `row`."
            )
        return found[0]

    def _kept_its_index(self, block: AnswerBlock, counter: str) -> bool:
        """Whether a pandas index is left from shuffling or splitting, and so counts no rows."""
        if not column_key(counter).startswith("unnamed"):
            return False
        return bool(block.texts or block.gold) or numbers_in(block.table, counter).max() >= len(
            self._ids
        )

    @cached_property
    def _has_own_ids(self) -> bool:
        return not self._set_ids.are(np.arange(len(self._ids)))

    def _are_its_ids(self, block: AnswerBlock, column: str, ids: pd.Index) -> bool:
        """Whether a column must be matched to the set's ids, rather than count rows."""
        if not self._has_own_ids:
            return False
        known = ids.isin(self._ids)
        if counts_rows(block.table, column):
            return bool(known.all() or (column == block.id and known.mean() > 0.9))
        return column == block.id or not is_numbers(block.table, column) or bool(known.mean() > 0.9)

    def _by_id(self, block: AnswerBlock, ids: pd.Index) -> Rows:
        rows = self._ids.get_indexer(ids)
        for at in _first(rows < 0):
            raise DataError(
                f"{block.table.place(at)}: {self.pairs.on} has no {self.pairs.unit} with the id "
                f'"{ids[at]}"; its ids are like "{self._ids[0]}". Is --on the set that was '
                "predicted?"
            )
        return self._covering(block, rows)

    def _by_row(self, block: AnswerBlock, column: str) -> Rows:
        numbers = numbers_in(block.table, column)
        for at in _first(numbers < 0):
            raise DataError(f"{block.table.place(at)}: {column} should be a row's number.")
        if counts_rows(block.table, column) and len(numbers) in (
            len(self._ids),
            len(self._labelled),
        ):
            return self._in_order(block)[numbers - numbers.min()]
        if counts_rows(block.table, column) and len(numbers) > len(self._ids):
            return self._in_order(block)
        for at in _first(numbers >= len(self._ids)):
            raise DataError(
                f"{block.table.place(at)}: {column} is {numbers[at]:,}, but {self._size()}. "
                "Is --on the set that was predicted?"
            )
        if numbers.max() < len(self._labelled):
            numbers = self._labelled[numbers]  # it counts labelled rows only, and some are missing
        return self._covering(block, numbers)

    def _in_order(self, block: AnswerBlock) -> Rows:
        count = len(block.table)
        if count == len(self._ids):
            return np.arange(count)
        if count == len(self._labelled):
            return self._labelled
        kind = "short" if count < len(self._ids) else "long"
        one_over = not block.table.has_header and count - 1 in (len(self._ids), len(self._labelled))
        raise DataError(
            f"{block.table.source} is too {kind}: it has {count:,} rows, but {self._size()}. "
            "It must answer every labelled row of the set named by --on; further rows need ids."
            + (' If its first line is a header, call the column "prediction".' if one_over else "")
        )

    def _size(self) -> str:
        rows, labelled = len(self._ids), len(self._labelled)
        some = f", {labelled:,} of them with a label" if labelled < rows else ""
        return f"{self.pairs.on} has {rows:,} {self.pairs.unit}s{some}"

    def _covering(self, block: AnswerBlock, rows: Rows) -> Rows:
        counts = np.bincount(rows, minlength=len(self._ids))
        if counts.max() > 1:
            first, second = np.flatnonzero(rows == counts.argmax())[:2]
            raise DataError(
                f'{block.table.place(second)}: the {self.pairs.unit} "{self._ids[rows[second]]}" '
                f"was already answered in {block.table.unit} {block.table.places[first]}."
            )
        if len(missing := self._labelled[counts[self._labelled] == 0]):
            raise DataError(
                f"{block.table.source} is too short: it has {len(rows):,} rows, but "
                f'{self._size()}. The first one missing is "{self._ids[missing[0]]}".'
            )
        return rows

    def _checked(self, block: AnswerBlock, rows: Rows, by: str, ids: pd.Index | None) -> Alignment:
        is_checked = ids is not None or bool(block.texts or block.gold)
        if ids is not None:
            for at in _first(np.asarray(ids != self._ids[rows])):
                raise self._misaligned(block, at, rows, "id", ids[at], self._ids[rows[at]])
        if block.texts:
            self._check_texts(block, rows)
        return Alignment(
            block, rows, by, is_checked, self._check_gold(block, rows) if block.gold else {}
        )

    def _misaligned(
        self, block: AnswerBlock, at: int, rows: Rows, what: str, found: str, expected: str
    ) -> DataError:
        return DataError(
            f"{block.table.place(at)}: the {what} is {excerpt(found, 80)}, but row {rows[at]:,} of "
            f"{self.pairs.on} has {excerpt(expected, 80)}. The file is misaligned, or is for "
            "another set."
        )

    def _check_texts(self, block: AnswerBlock, rows: Rows) -> None:
        theirs = [block.table.columns[name] for name in block.texts.values()]
        ours = [pa.array(self.pairs.rows[role]).cast(TEXT).take(rows) for role in block.texts]
        space = pa.scalar(" ", TEXT)
        found, expected = (pc.binary_join_element_wise(*texts, space) for texts in (theirs, ours))
        unequal = np.flatnonzero(pc.not_equal(found, expected).to_numpy())
        # Letters and digits only: tools differ in quoting, spacing and letter case.
        differs = pc.not_equal(_letters(found.take(unequal)), _letters(expected.take(unequal)))
        for at in map(int, unequal[np.asarray(differs, dtype=bool)]):
            text, wanted = found[at].as_py(), expected[at].as_py()
            if not _same_but_for_encoding(text, wanted):
                raise self._misaligned(block, at, rows, "text", *_from_difference(text, wanted))

    def _check_gold(self, block: AnswerBlock, rows: Rows) -> dict[int, str]:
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
        fits = np.ones((len(values), len(labels) + 1), dtype=bool)  # the last is "no label"
        numbers = {}
        for value, meaning in enumerate(meanings):
            if value in numbered:  # the file's own numbering, which must at least be consistent
                seen = gold[(positions == value) & (gold >= 0)]
                if not len(seen):
                    continue
                meaning = numbers[numbered[value]] = compared[np.bincount(seen).argmax()]
            if isinstance(meaning, str):
                fits[value, :-1] = [
                    (merged(meaning) if two_way else meaning) == n for n in compared
                ]
        for at in _first(~fits[positions, gold]):
            found, expected = values[positions[at]], labels[gold[at]]
            error = self._misaligned(block, at, rows, "gold label", found, expected)
            if list(block.table.columns) == ["label", "score"]:
                error.args = (
                    f'{error} If it is a pipeline\'s output, where "label" is the prediction and '
                    '"score" belongs to that label, give --column label.',
                )
            raise error
        return numbers


def _first(wrong: NDArray[np.bool_]) -> Iterator[int]:
    return iter(map(int, np.flatnonzero(wrong)[:1]))


def _letters(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\pL\pN]+", "")


def _same_but_for_encoding(text: str, wanted: str) -> bool:
    plain = [re.sub(r"[^a-z0-9]", "", each.lower()) for each in (text, wanted)]
    return plain[0] == plain[1] and len(plain[1]) * 2 > len(wanted)


def _from_difference(text: str, wanted: str) -> tuple[str, str]:
    same = next((i for i, (a, b) in enumerate(zip(text, wanted, strict=False)) if a != b), 0)
    return (text, wanted) if same < 60 else (f"...{text[same - 30 :]}", f"...{wanted[same - 30 :]}")
