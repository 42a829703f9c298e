"""From the label column's text to class names, without guessing what numbers mean."""

import difflib
import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seedwise.data.formats import limits
from seedwise.data.formats.text_table import TEXT, TextTable, excerpt
from seedwise.errors import DataError, suggestion
from seedwise.labels import (
    CONTRADICTION,
    ENTAILMENT,
    NEUTRAL,
    NON_ENTAILMENT,
    THREE_WAY,
    TWO_WAY,
    class_name,
    is_nli,
    nli_name,
)
from seedwise.spec.data import DataSpec
from seedwise.wording import listing

log = logging.getLogger(__name__)

NO_LABEL = frozenset(["", "-", "-1", "–", "—", "?", "n/a", "#n/a", "na", "nan", "null"])
_NO_NLI_LABEL = frozenset(["none", "hidden"])  # other tasks may have such a class
LETTERS = dict(zip("enc", THREE_WAY, strict=True))  # ANLI
POLARITIES = {"positive": ENTAILMENT, "negative": CONTRADICTION}  # DNLI
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


@dataclass(frozen=True)
class KnownLabels:
    """What a built-in set says about its own labels."""

    classes: tuple[str, ...]
    spellings: Mapping[str, str]


def label_key(text: str) -> str:
    """One spelling for a label's variants in letter case and spacing; 1.0 is 1."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    text = text.removesuffix(".") or text
    return nli_name(text) or re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def in_order(classes: Iterable[str]) -> tuple[str, ...]:
    """NLI classes in full and in their usual order; any others as given."""
    classes = tuple(dict.fromkeys(classes))
    if not is_nli(classes):
        return classes
    if NON_ENTAILMENT not in classes:
        return THREE_WAY
    return TWO_WAY if set(classes) <= set(TWO_WAY) else (*THREE_WAY, NON_ENTAILMENT)


class Labeller:
    """Looks at all of a set's label columns, so that its splits get the same classes."""

    def __init__(
        self,
        columns: Sequence[tuple[TextTable, str]],
        spec: DataSpec,
        known: KnownLabels | None = None,
        usual_texts: bool = True,
        is_single: bool = False,
    ) -> None:
        self._columns, self._is_single = columns, is_single
        self._source = columns[0][0].source if columns else ""
        renamed = {label_key(k): class_name(v) for k, v in (spec.label_map or {}).items()}
        self._renamed = {**(known.spellings if known else {}), **renamed}
        self._declared = [self._rename(class_name(name)) for name in spec.labels or []]
        self._given = {
            label_key(name): self._rename(class_name(name)) for name in spec.labels or []
        }
        self._fixed = known.classes if known else in_order(n for n in self._declared if n != "-")
        # A built-in set that is mapped to other names is no longer held to its own.
        if known and not set(renamed.values()) <= {*known.classes, "-"}:
            self._fixed = in_order(renamed.get(name, name) for name in known.classes)
        counts: Counter[str] = Counter()
        marks: Counter[str] = Counter()  # what stands for no label, unless the user has said so
        for table, column in columns:
            values, positions = table.distinct(column)
            if len(values) > limits.CLASSES:
                raise DataError(
                    f'{table.source}: column "{column}" has {len(values):,} different values, too '
                    "many for classes. Name the right column with `label` or --label-column."
                )
            for row, count in enumerate(np.bincount(positions)):
                if (name := self._name(table, column, values[row])) is not None:
                    counts[name] += int(count)
                elif (key := label_key(values[row])) and key not in {*self._renamed, *self._given}:
                    marks[key] += int(count)
        self._check_minus_one(marks)
        self._late = {} if self._fixed else self._dialect(counts, usual_texts)
        self.classes = self._fixed or self._discovered(counts, is_mapped=is_nli(renamed.values()))
        self._check_marks(counts, marks)

    def names(self, table: TextTable, column: str) -> pa.Array:
        """The column as class names, missing where a pair has no label."""
        values, positions = table.distinct(column)
        by_key = {label_key(name): name for name in self.classes}
        names: list[str | None] = []
        for number, value in enumerate(values):
            name = self._name(table, column, value)
            key = None if name is None else label_key(self._late.get(name, name))
            if key in _NO_NLI_LABEL and is_nli(self.classes):
                key = None
            if key is not None and key not in by_key:
                raise DataError(
                    f"{table.place(int((positions == number).argmax()))}: unknown label "
                    f"{excerpt(value)}. This set has {listing(self.classes)}."
                    f"{suggestion(value, self.classes)} Correct it, map it with `label_map` "
                    "(--label-map), or list all classes with `labels` (--set-labels)."
                )
            names.append(None if key is None else by_key[key])
        return pa.array(names, TEXT).take(positions)

    def class_of(self, word: str) -> str | None:
        """The class that a word or number in the label column would stand for."""
        cell = TextTable("", {"": pa.chunked_array([[word]], TEXT)}, np.zeros(1, np.int64), "")
        with suppress(DataError):
            label: str | None = self.names(cell, "")[0].as_py()
            return label
        return None

    def _rename(self, name: str) -> str:
        return self._renamed.get(label_key(name), name)

    def _name(self, table: TextTable, column: str, value: str) -> str | None:
        key = label_key(value)
        numbered = self._declared or [
            self._rename(label_key(name)) for name in table.class_names.get(column, [])
        ]
        if key in self._given:
            name = self._given[key]
        elif key.isdecimal() and self._declared and not any(map(str.isdecimal, self._given)):
            name = numbered[int(key)] if int(key) < len(numbered) else key
        elif key in self._renamed:
            name = self._renamed[key]
        elif key in NO_LABEL:
            return None
        elif key.isdecimal() and int(key) < len(numbered) and not self._declared:
            name = numbered[int(key)]
        elif _NUMBER.fullmatch(key) and not self._declared and _mostly_numbers(table, column):
            raise _unexplained(table, column, self._is_single)
        else:
            name = key
        return None if name in ("", "-") else name

    def _dialect(self, counts: Mapping[str, int], usual_texts: bool) -> Mapping[str, str]:
        """Spellings that mean NLI classes only when they come together."""
        found = set(counts) - _NO_NLI_LABEL
        strays = sum(counts[name] for name in found - {*LETTERS, *THREE_WAY})
        if "e" in found and len(found & set(LETTERS)) > 1 and 5 * strays < sum(counts.values()):
            return LETTERS
        polar = {*POLARITIES, NEUTRAL}
        if usual_texts and polar <= found and all(_is_rare(n, counts) for n in found - polar):
            log.warning(
                "%s: positive and negative were read as entailment and contradiction, as in "
                "Dialogue NLI. To keep them, list them with `labels` (--set-labels).",
                self._source,
            )
            return POLARITIES
        if found == {ENTAILMENT, NEUTRAL}:
            spelled = {v.lower() for table, name in self._columns for v in table.distinct(name)[0]}
            if "entails" in spelled:
                log.info("%s: neutral was read as non-entailment, as in SciTail.", self._source)
                return {NEUTRAL: NON_ENTAILMENT}
            if sum(counts.values()) >= 50:
                log.warning(
                    "%s has no contradiction. If its neutral means any pair that is not entailed, "
                    "map it: --label-map neutral=non-entailment, or `label_map` in its table.",
                    self._source,
                )
        return {}

    def _discovered(self, counts: Mapping[str, int], is_mapped: bool) -> tuple[str, ...]:
        """The classes that the rows show. A slip of the pen is left out, and so is refused."""
        named: Counter[str] = Counter()
        for name, count in counts.items():
            named[self._late.get(name, name)] += count
        nli = [name for name in named if is_nli([name])]
        others = [name for name in named if name not in nli and name not in _NO_NLI_LABEL]
        if nli and not others:
            return in_order(nli)
        if is_mapped or set(nli) - {NEUTRAL}:
            if is_mapped or any(_is_rare(n, named) or _slip(n, THREE_WAY) for n in others):
                return in_order(nli or THREE_WAY)
            log.warning(
                "%s has %s besides NLI's labels, so NLI models cannot be scored on it unless "
                "`label_map` (--label-map) renames them.",
                self._source,
                listing(map(excerpt, others)),
            )
        kept = [
            name
            for name, count in named.items()
            if count > 3 or not _slip(name, [n for n in named if named[n] >= 2 * count])
        ]
        if once := [name for name in kept if named[name] == 1 and named.total() >= 20 * len(kept)]:
            log.warning("%s: only one row has %s. Is it a class?", self._source, excerpt(once[0]))
        return tuple(sorted({label_key(name): name for name in kept}.values()))

    def _check_minus_one(self, marks: Mapping[str, int]) -> None:
        """-1 means no label, unless the numbers leave room for it to be one of the classes."""
        if "-1" not in marks or any(map(str.isdecimal, self._given)):
            return
        keys = {label_key(v) for table, column in self._columns for v in table.distinct(column)[0]}
        numbers, last = {int(key) for key in keys if key.isdecimal()}, len(self._declared) - 1
        if (
            not numbers
            or {0, last} <= numbers
            or (len(numbers) != last and max(numbers) != last - 1)
        ):
            return
        named = zip([-1, *sorted(numbers)], self._declared, strict=False)
        raise DataError(
            f'{self._source}: -1 in column "{self._columns[0][1]}" may be a class or mean no '
            "label. Name each number in place of listing the labels, with `label_map` or, for "
            f"example, --label-map={','.join(f'{number}={name}' for number, name in named)}. "
            "Map -1 to - for no label."
        )

    def _check_marks(self, counts: Mapping[str, int], marks: Counter[str]) -> None:
        """A word that usually means no label is a class where the others leave a gap for it."""
        found = {self._late.get(name, name) for name in counts}
        doubtful = None
        if not is_nli(self.classes):
            every = {**counts, **marks}
            common = [mark for mark in marks if mark != "-1" and not _is_rare(mark, every)]
            doubtful = common[0] if common and len(self.classes) == 1 else None
        elif "none" in found and found - _NO_NLI_LABEL and not found & {NEUTRAL, NON_ENTAILMENT}:
            doubtful = "none"
        if doubtful is None:
            return
        table, value = next(
            (table, value)
            for table, column in self._columns
            for value in table.distinct(column)[0]
            if label_key(value) == doubtful
        )
        meant = "NAME"
        if is_nli(self.classes):
            meant = NEUTRAL if CONTRADICTION in found else NON_ENTAILMENT
        raise DataError(
            f"{table.source}: {excerpt(value)} may be a class or mean no label, since the other "
            f"rows have only {listing(sorted(found - {doubtful}))}. Say which with `label_map`, or "
            f"with --label-map={value}={meant} or --label-map={value}=-."
        )


def _is_rare(name: str, counts: Mapping[str, int]) -> bool:
    return counts[name] <= max(1, sum(counts.values()) // 20)


def _slip(name: str, names: Collection[str]) -> bool:
    """Whether `name` looks mistyped, and not like "irrelevant" or "level2"."""
    return any(
        abs(len(name) - len(near)) <= 1
        and min(len(name), len(near)) > 4
        and not (name.endswith(near) or near.endswith(name))
        and not re.search(r"\d|[\s_-].$", name)
        for near in difflib.get_close_matches(name, names, cutoff=0.85)
    )


def _mostly_numbers(table: TextTable, column: str) -> bool:
    values, positions = table.distinct(column)
    keys = [label_key(value) for value in values]
    counts = np.bincount(positions)
    words = [key not in NO_LABEL and not _NUMBER.fullmatch(key) for key in keys]
    numbers = [key not in NO_LABEL and not word for key, word in zip(keys, words, strict=True)]
    return bool(counts[numbers].sum() > counts[words].sum() or not any(map(nli_name, keys)))


def _unexplained(table: TextTable, column: str, is_single: bool) -> DataError:
    keys = {label_key(value) for value in table.distinct(column)[0]}
    numbers = sorted(filter(_NUMBER.fullmatch, keys), key=lambda n: float(n.replace(",", ".")))
    if "2" in numbers:  # beside 0, 1 and 2 it means no label
        numbers = [number for number in numbers if number != "-1"]
    names: Sequence[str] = TWO_WAY if len(numbers) == 2 else THREE_WAY
    if is_single or len(numbers) > 3:
        polar = {2: ["negative", "positive"], 3: ["negative", "neutral", "positive"]}
        names = polar.get(len(numbers)) or [f"class{number}" for number in numbers[:8]]
    if numbers[0] == "0":
        how = (
            f"Say what they mean, from 0 up: for example --set-labels {','.join(names)}, or "
            f"labels = {json.dumps(names)} in the set's [data] table."
        )
    else:
        pairs = ",".join(f"{n}={name}" for n, name in zip(numbers, names, strict=False))
        how = f"Say what they mean: for example --label-map {pairs}, or `label_map` in its table."
    return DataError(
        f'{table.source}: column "{column}" holds the numbers {listing(numbers, most=8)}, and data '
        f"sets disagree on their meaning. {how}"
    )
