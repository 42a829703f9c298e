"""From the label column's text to class names, without guessing what numbers mean."""

import difflib
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from seedwise.data import label_numbers, unsupported_targets
from seedwise.data.advice import flag, label_map_flag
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
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff]"
    # Joiners spell Persian words and emoji, but do nothing at a word's edge or in English.
    "|(?<![^\x00-\x7f])[\u200c\u200d]+|[\u200c\u200d]+(?![^\x00-\x7f])"
)


@dataclass(frozen=True)
class KnownLabels:
    """What a built-in set says about its own labels."""

    classes: tuple[str, ...]
    spellings: Mapping[str, str]


def label_key(text: str) -> str:
    """One spelling for variants in letter case, spacing and invisible characters; 1.0 is 1."""
    text = " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).lower().split())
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
        self._columns, self._spec, self._is_single = columns, spec, is_single
        self._source = columns[0][0].source if columns else ""
        self._is_built_in = known is not None
        stored = [name for table, column in columns for name in table.class_names.get(column, [])]
        self._exact = _look_alikes(stored, spec.labels or [], (spec.label_map or {}).values())
        renamed = {self._key(k): class_name(v) for k, v in (spec.label_map or {}).items()}
        self._mapped = frozenset(renamed)
        self._renamed = {**(known.spellings if known else {}), **renamed}
        self._declared = [self._rename(class_name(name)) for name in spec.labels or []]
        self._given = {
            self._key(name): self._rename(class_name(name)) for name in spec.labels or []
        }
        self._by_position = bool(self._declared) and not any(map(str.isdecimal, self._given))
        # The names in a Hugging Face ClassLabel are classes, however they are spelled.
        self._stored = set() if known else {self._rename(self._key(n)) for n in stored}
        self._dash_is_class = "-" in self._stored - {*renamed.values()} and not is_nli(
            self._stored - {"-"}
        )
        self._fixed = known.classes if known else in_order(n for n in self._declared if n != "-")
        # A built-in set that is mapped to other names is no longer held to its own.
        if known and not set(renamed.values()) <= {*known.classes, "-"}:
            self._fixed = in_order(renamed.get(name, name) for name in known.classes)
        counts: Counter[str] = Counter()
        marks: Counter[str] = Counter()  # what stands for no label, unless the user has said so
        for table, column in columns:
            values, positions = table.distinct(column)
            rows_by_value = dict(zip(values, np.bincount(positions).tolist(), strict=True))
            self._check_values(table, column, rows_by_value)
            for value, count in rows_by_value.items():
                if (name := self._name(table, column, value)) is not None:
                    counts[name] += count
                elif (key := self._key(value)) and key not in {*self._renamed, *self._given}:
                    marks[key] += count
        self._counts = counts
        if columns and known is None:
            settled = {*self._declared, *renamed.values(), *self._stored, *THREE_WAY} & {*counts}
            unsupported_targets.refuse_joined(self._source, columns[0][1], counts, settled)
        self._check_minus_one(marks)
        self._late = {} if self._fixed else self._dialect(counts, usual_texts)
        self.classes = self._fixed or self._discovered(counts, is_mapped=is_nli(renamed.values()))
        self._check_marks(counts, marks)
        for table, column in columns if spec.labels or spec.label_map else ():
            label_numbers.check_order(table, column, spec, self.class_of)

    def names(self, table: TextTable, column: str) -> pa.Array:
        """The column as class names, missing where a pair has no label."""
        values, positions = table.distinct(column)
        by_key = {self._key(name): name for name in self.classes}
        names: list[str | None] = []
        for number, value in enumerate(values):
            key = self._class_key(self._name(table, column, value))
            if key is not None and key not in by_key:
                raise DataError(
                    f"{table.place(int((positions == number).argmax()))}: unknown label "
                    f"{excerpt(value)}. This set has {listing(self.classes)}."
                    f"{suggestion(value, self.classes)} {self._cure_for_unknown(key)}"
                )
            names.append(None if key is None else by_key[key])
        return pa.array(names, TEXT).take(positions)

    def advice_on(self, marks: Iterable[str]) -> str:
        """A sentence, with a leading space, if a mark for no label could be a class's name."""
        words = [
            mark
            for mark in marks
            if any(map(str.isalpha, mark)) and self._key(mark) not in self._renamed
        ]
        if not words or is_nli(self.classes) or self._stored:
            return ""
        named = [*(self._spec.labels or self._spelled_classes()), words[0]]
        cure = flag("--set-labels", named)
        if not self._spec.labels and any(map(str.isdecimal, self._mapped)):
            cure = label_map_flag(self._spec, {words[0]: words[0]})
        return f" If {excerpt(words[0])} is a class, give {cure}."

    def class_of(self, word: str) -> str | None:
        """The class that a word or number in the label column would stand for."""
        cell = TextTable("", {"": pa.chunked_array([[word]], TEXT)}, np.zeros(1, np.int64), "")
        with suppress(DataError):
            label: str | None = self.names(cell, "")[0].as_py()
            return label
        return None

    def _rename(self, name: str) -> str:
        return self._renamed.get(self._key(name), name)

    def _key(self, text: str) -> str:
        return text.strip() if text.strip() in self._exact else label_key(text)

    def _class_key(self, name: str | None) -> str | None:
        key = None if name is None else self._key(self._late.get(name, name))
        return None if key in _NO_NLI_LABEL and is_nli(self.classes) else key

    def _spelled_classes(self) -> list[str]:
        """The classes as the first file to have each spells it."""
        spelled: dict[str, str] = {}
        for table, column in self._columns:
            for value in table.distinct(column)[0]:
                spelled.setdefault(self._key(value), value)
        return [spelled.get(name, name) for name in self.classes]

    def _check_values(self, table: TextTable, column: str, rows: Mapping[str, int]) -> None:
        unsettled: Counter[str] = Counter()
        for value, count in islice(rows.items(), limits.CLASSES):
            if (key := self._key(value)) not in NO_LABEL:
                unsettled[key] += count
        if not unsettled.keys() <= {*self._given, *self._renamed}:
            unsupported_targets.refuse_continuous(table, column, unsettled)
        if len(rows) > limits.CLASSES:
            unsupported_targets.refuse_too_many(table, column, unsettled, len(rows))

    def _cure_for_unknown(self, key: str) -> str:
        """Flags that settle every unknown label of the set at once, and not only the first."""
        known = {None, *map(self._key, self.classes)}
        unknown = [name for name in self._counts if self._class_key(name) not in known]
        if key not in map(self._class_key, unknown):  # it is not from the label column
            return "Correct it."
        if self._by_position and any(map(str.isdecimal, unknown)):
            size, cure = len(self._declared), "Give a name for each number from 0 up."
            values = (v for table, column in self._columns for v in table.distinct(column)[0])
            if unknown == [str(size)] and "0" not in map(label_key, values):
                from_one = {str(number): name for number, name in enumerate(self._declared, 1)}
                cure = f"If this file counts from 1, give {label_map_flag(self._spec, from_one)}."
            return f"--set-labels, or `labels`, names the numbers 0 to {size - 1}. {cure}"
        spelled = [*(name for name in self._counts if name not in unknown), *self.classes]
        meant = {}
        for name in unknown:
            if _slip(name, spelled):
                meant[name] = difflib.get_close_matches(name, spelled, 1)[0]
            elif _is_rare(name, self._counts):
                meant[name] = "-"
        if len(meant) == len(unknown):
            cure = (
                f"Correct it, or map it with `label_map`, as in {label_map_flag(self._spec, meant)}"
            )
            cure += ", where - means no label." if "-" in meant.values() else "."
        else:  # only the user knows what a common label means
            cure = (
                f"Map {listing(map(excerpt, unknown))} to classes with `label_map` (--label-map)."
            )
        if self._is_built_in or any(map(str.isdecimal, self._mapped)):
            return cure
        every = {self._key(name): name for name in [*self._counts, *(self._spec.labels or [])]}
        names = dict.fromkeys([*(self._spec.labels or []), *every.values()])
        return f"{cure} If it is a class, list all with `labels`: {flag('--set-labels', names)}."

    def _name(self, table: TextTable, column: str, value: str) -> str | None:
        key = self._key(value)
        stored = table.class_names.get(column, [])
        own = self._key(stored[int(key)]) if key.isdecimal() and int(key) < len(stored) else None
        if own is not None and key not in self._renamed and not self._by_position:
            if own == "-" and self._dash_is_class:
                return own
            name = self._given.get(own) or (key if key in self._given else self._rename(own))
        elif key in self._given:
            name = self._given[key]
        elif key.isdecimal() and self._by_position and key not in self._mapped:
            name = self._declared[int(key)] if int(key) < len(self._declared) else key
        elif key in self._renamed:
            name = self._renamed[key]
        elif key in NO_LABEL:
            return None
        elif _NUMBER.fullmatch(key) and not self._declared and _mostly_numbers(table, column):
            raise self._unexplained(table, column)
        else:
            name = key
        return None if name in ("", "-") else name

    def _unexplained(self, table: TextTable, column: str) -> DataError:
        values, positions = table.distinct(column)
        rows = dict(zip(values, np.bincount(positions).tolist(), strict=True))
        unsupported_targets.refuse_joined(table.source, column, rows, ())
        sources = [(table, column), *self._columns]
        keys = {label_key(value) for each, name in sources for value in each.distinct(name)[0]}
        numbers = filter(_NUMBER.fullmatch, keys - self._mapped)
        return label_numbers.unexplained(table, column, numbers, self._spec, self._is_single)

    def _dialect(self, counts: Mapping[str, int], usual_texts: bool) -> Mapping[str, str]:
        """Spellings that mean NLI classes only when they come together."""
        found = set(counts) - (_NO_NLI_LABEL - self._stored)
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
        no_label = _NO_NLI_LABEL - self._stored
        others = [name for name in named if name not in nli and name not in no_label]
        if nli and not others:
            return in_order(nli)
        if is_mapped or set(nli) - {NEUTRAL}:
            strays = [name for name in others if name not in self._stored]
            if any(is_mapped or _is_rare(name, named) or _slip(name, THREE_WAY) for name in strays):
                return in_order(nli or THREE_WAY)
            log.warning(
                "%s has %s besides NLI's labels, so it is not read as an NLI set. If these "
                "stand for NLI's labels, rename them with `label_map` (--label-map).",
                self._source,
                listing(map(excerpt, others)),
            )
        kept = [
            name
            for name, count in named.items()
            if count > 3
            or name in self._stored
            or not _slip(name, [n for n in named if named[n] >= 2 * count])
        ]
        once = [name for name in kept if named[name] == 1 and name not in self._stored]
        if once and named.total() >= 20 * len(kept):
            log.warning("%s: only one row has %s. Is it a class?", self._source, excerpt(once[0]))
        return tuple(sorted({self._key(name): name for name in kept}.values()))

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
        named = zip(map(str, [-1, *sorted(numbers)]), self._declared, strict=False)
        raise DataError(
            f'{self._source}: -1 in column "{self._columns[0][1]}" may be a class or mean no '
            "label. If it is a class, name each number with `label_map`, or for example with "
            f"{label_map_flag(self._spec, dict(named))}. If it is none, give "
            f"{label_map_flag(self._spec, {'-1': '-'})}."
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
            if doubtful in (self._key(value), self._name(table, column, value))
        )
        meant = "minus" if value == "-" else value
        if is_nli(self.classes):
            meant = NEUTRAL if CONTRADICTION in found else NON_ENTAILMENT
        as_class, as_none = (label_map_flag(self._spec, {value: name}) for name in (meant, "-"))
        raise DataError(
            f"{table.source}: {excerpt(value)} may be a class or mean no label, since the other "
            f"rows have only {listing(sorted(found - {doubtful}))}. Say which with `label_map`, or "
            f"with {as_class} for a class, or {as_none} for no label."
        )


def _look_alikes(*lists: Iterable[str]) -> frozenset[str]:
    """Names that one list of classes keeps apart though they have one key, as `IT` and `it`."""
    found: set[str] = set()
    for names in lists:
        distinct = {name.strip() for name in names if not nli_name(name)}
        times = Counter(map(label_key, distinct))
        found |= {name for name in distinct if times[label_key(name)] > 1}
    return frozenset(found)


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
