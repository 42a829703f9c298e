"""Turns the label column's cells into class names, without guessing what numbers mean."""

import difflib
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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

# Marks: cells that usually mean that the row has no label.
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
    """A built-in set's classes, and the other spellings of them in its files."""

    classes: tuple[str, ...]
    spellings: Mapping[str, str]


def label_key(text: str) -> str:
    """Normalise a label's letter case, spacing and invisible characters. 1.0 becomes 1."""
    text = " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).lower().split())
    text = text.removesuffix(".") or text
    return nli_name(text) or re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def in_order(classes: Iterable[str]) -> tuple[str, ...]:
    """Put NLI classes in their usual order, adding any missing. Other classes keep their order."""
    classes = tuple(dict.fromkeys(classes))
    if not is_nli(classes):
        return classes
    if NON_ENTAILMENT not in classes:
        return THREE_WAY
    return TWO_WAY if set(classes) <= set(TWO_WAY) else (*THREE_WAY, NON_ENTAILMENT)


class Labeller:
    """Finds a set's classes in all of its label columns, so that all splits share the classes.

    `has_usual_texts` says that the text columns are named as in NLI sets.
    """

    def __init__(
        self,
        columns: Sequence[tuple[TextTable, str]],
        spec: DataSpec,
        known: KnownLabels | None,
        has_usual_texts: bool,
        is_single: bool,
    ) -> None:
        self._columns, self._spec, self._is_single = columns, spec, is_single
        self._source = columns[0][0].source if columns else ""
        self._is_built_in = known is not None
        self._read_options(known)
        # The out-of-scope label, if a row has it. A near spelling is then a typo, as for a class.
        self._valid_non_classes = [str(self.out_of_scope)] if self.has_out_of_scope(columns) else []
        counts, marks = self._count_labels()
        self._counts = counts
        if columns and known is None:
            settled = {*self._declared, *self._user_map.values(), *self._stored, *THREE_WAY}
            unsupported_targets.refuse_joined(
                self._source, columns[0][1], counts, settled & {*counts}
            )
        self._check_minus_one(marks)
        self.classes = self._given_classes(known)
        self._nli_spellings: Mapping[str, str] = {}
        if not self.classes:
            self._nli_spellings = self._detect_nli_spellings(counts, has_usual_texts)
            self.classes = self._classes_in_rows(counts)
        if any(map(self._is_out_of_scope, self.classes)):
            raise DataError(
                f"{self._source}: {self.out_of_scope} is one of NLI's classes, so it cannot be out "
                "of scope. Rename it with `label_map`, and give the new name as `out_of_scope`."
            )
        self._check_marks(counts, marks)
        if spec.labels or spec.label_map:
            for table, column in columns:
                label_numbers.check_order(table, column, spec, self.class_of)

    @classmethod
    def without_rows(cls, spec: DataSpec) -> "Labeller":
        """Return a labeller that knows only the options, and so checks no file's classes."""
        return cls([], spec, None, has_usual_texts=False, is_single=False)

    def _read_options(self, known: KnownLabels | None) -> None:
        """Gather what `labels`, `label_map` and the files' ClassLabel names say about labels."""
        labels, label_map = self._spec.labels or [], self._spec.label_map or {}
        stored = [n for table, column in self._columns for n in table.class_names.get(column, [])]
        # Labels are compared by key (see `label_key`), except for these look-alikes.
        self._exact_names = _find_look_alikes(stored, labels, label_map.values())
        self._user_map = {self._key(old): class_name(new) for old, new in label_map.items()}
        named = self._spec.out_of_scope_label
        self.out_of_scope = None if named is None else self._key(named)
        self._label_map = {**(known.spellings if known else {}), **self._user_map}
        self._declared = [self._apply_label_map(class_name(name)) for name in labels]
        self._class_by_key = dict(zip(map(self._key, labels), self._declared, strict=True))
        # Whether the number N in a cell means the declared class at position N.
        self._by_position = bool(labels) and not any(map(str.isdecimal, self._class_by_key))
        # The names in a Hugging Face ClassLabel are classes, however they are spelled.
        self._stored = (
            set() if known else {self._apply_label_map(self._key(name)) for name in stored}
        )
        has_dash = "-" in self._stored and "-" not in self._user_map.values()
        self._dash_is_class = has_dash and not is_nli(self._stored - {"-"})

    def _given_classes(self, known: KnownLabels | None) -> tuple[str, ...]:
        """Return the declared or published classes, or none if they must be found in the rows."""
        if known is None:
            return in_order(name for name in self._in_scope(self._declared) if name != "-")
        if set(self._in_scope(self._user_map.values())) <= {*known.classes, "-"}:
            mapped_out = {old for old, new in self._user_map.items() if self._is_out_of_scope(new)}
            return in_order(self._in_scope(n for n in known.classes if n not in mapped_out))
        return in_order(self._in_scope(self._user_map.get(name, name) for name in known.classes))

    def _is_out_of_scope(self, name: str | None) -> bool:
        return name is not None and self._key(name) == self.out_of_scope

    def _in_scope(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self._is_out_of_scope(name)]

    def has_out_of_scope(self, columns: Iterable[tuple[TextTable, str]]) -> bool:
        """Return whether any row of these label columns is out of scope."""
        marks = (self.out_of_scope_marks(*column) for column in columns)
        return self.out_of_scope is not None and any(map(np.any, marks))

    def out_of_scope_marks(self, table: TextTable, column: str) -> NDArray[np.bool_]:
        """Return whether each row's label is the one that `out_of_scope` names."""
        values, positions = table.distinct(column)
        marks = np.zeros(len(values), dtype=bool)
        for number, value in enumerate(values):
            with suppress(DataError):  # a number that nothing explains is another label
                marks[number] = self._is_out_of_scope(self._read_cell(table, column, value))
        return marks[positions]

    def names(self, table: TextTable, column: str) -> pa.Array:
        """Return the column as class names. A row with no label, or out of scope, gets null."""
        values, positions = table.distinct(column)
        by_key = {self._key(name): name for name in self.classes}
        names: list[str | None] = []
        for value in values:
            key = self._class_key(self._read_cell(table, column, value))
            if key is not None and key not in by_key:
                raise DataError(
                    f"{table.place(table.first_row(column, value))}: unknown label "
                    f"{excerpt(value)}. This set has {listing(self.classes)}."
                    f"{suggestion(value, [*self.classes, *self._valid_non_classes])} "
                    f"{self._advice_on_unknown(key)}"
                )
            names.append(None if key is None else by_key[key])
        return pa.array(names, TEXT).take(positions)

    def advice_on(self, marks: Iterable[str]) -> str:
        """Return a sentence to append if one of these no-label marks could be a class's name."""
        words = [
            mark
            for mark in marks
            if any(map(str.isalpha, mark)) and self._key(mark) not in self._label_map
        ]
        if not words or is_nli(self.classes) or self._stored:
            return ""
        named = [*(self._spec.labels or self._classes_as_written()), words[0]]
        option = flag("--set-labels", named)
        if not self._spec.labels and any(map(str.isdecimal, self._user_map)):
            option = label_map_flag(self._spec, {words[0]: words[0]})
        return f" If {excerpt(words[0])} is a class, give {option}."

    def class_of(self, word: str) -> str | None:
        """Return the class that a word or number would stand for in the label column."""
        cell = TextTable("", {"": pa.chunked_array([[word]], TEXT)}, np.zeros(1, np.int64), "")
        with suppress(DataError):
            label: str | None = self.names(cell, "")[0].as_py()
            return label
        return None

    @cached_property
    def _distinct_cells(self) -> list[str]:
        """The distinct cells of each label column, as they are written."""
        return [value for table, column in self._columns for value in table.distinct(column)[0]]

    def _count_labels(self) -> tuple[Counter[str], Counter[str]]:
        """Count the rows of each class, and of each no-label mark that the user has not named."""
        counts, marks = Counter[str](), Counter[str]()
        named = {*self._label_map, *self._class_by_key}
        for table, column in self._columns:
            rows_by_value = table.value_counts(column)
            self._refuse_unsupported_target(table, column, rows_by_value)
            for value, count in rows_by_value.items():
                if self._is_out_of_scope(name := self._read_cell(table, column, value)):
                    continue
                if name is not None:
                    counts[name] += count
                elif (key := self._key(value)) and key not in named:
                    marks[key] += count
        return counts, marks

    def _apply_label_map(self, name: str) -> str:
        return self._label_map.get(self._key(name), name)

    def _key(self, text: str) -> str:
        """Return a text's `label_key`, or its exact spelling if another class has the same key."""
        return text.strip() if text.strip() in self._exact_names else label_key(text)

    def _class_key(self, name: str | None) -> str | None:
        """Return the key of a name's class after NLI spellings are mapped, or None for no label."""
        if name is None or self._is_out_of_scope(name):
            return None
        key = self._key(self._nli_spellings.get(name, name))
        return None if key in _NO_NLI_LABEL and is_nli(self.classes) else key

    def _classes_as_written(self) -> list[str]:
        """Return each class as it is first written in the files."""
        spelled = {self._key(value): value for value in reversed(self._distinct_cells)}
        return [spelled.get(name, name) for name in self.classes]

    def _refuse_unsupported_target(
        self, table: TextTable, column: str, rows: Mapping[str, int]
    ) -> None:
        counts: Counter[str] = Counter()
        for value, count in islice(rows.items(), limits.CLASSES):
            if (key := self._key(value)) not in NO_LABEL:
                counts[key] += count
        if not counts.keys() <= {*self._class_by_key, *self._label_map}:
            unsupported_targets.refuse_continuous(table, column, counts)
        if len(rows) > limits.CLASSES:
            unsupported_targets.refuse_too_many(table, column, counts, len(rows))

    def _advice_on_unknown(self, key: str) -> str:
        """Suggest flags that deal with all of the set's unknown labels, and not only this one."""
        known = {None, *map(self._key, self.classes)}
        unknown = [name for name in self._counts if self._class_key(name) not in known]
        if key not in map(self._class_key, unknown):  # it is not from the label column
            return "Correct it."
        if self._by_position and any(map(str.isdecimal, unknown)):
            size, advice = len(self._declared), "Give a name for each number from 0 up."
            if unknown == [str(size)] and "0" not in map(label_key, self._distinct_cells):
                from_one = {str(number): name for number, name in enumerate(self._declared, 1)}
                advice = f"If this file counts from 1, give {label_map_flag(self._spec, from_one)}."
            return f"--set-labels, or `labels`, names only the numbers 0 to {size - 1}. {advice}"
        spelled = [*(name for name in self._counts if name not in unknown), *self.classes]
        spelled += self._valid_non_classes
        corrections = {}
        for name in unknown:
            if _is_typo(name, spelled):
                corrections[name] = difflib.get_close_matches(name, spelled, 1)[0]
            elif _is_rare(name, self._counts):
                corrections[name] = "-"
        if len(corrections) == len(unknown):
            example = label_map_flag(self._spec, corrections)
            advice = f"Correct it, or map it with `label_map`, as in {example}"
            advice += ", where - means no label." if "-" in corrections.values() else "."
        else:  # only the user knows what a common label means
            advice = (
                f"Map {listing(map(excerpt, unknown))} to classes with `label_map` (--label-map)."
            )
        if self._is_built_in or any(map(str.isdecimal, self._user_map)):
            return advice
        all_names = {self._key(name): name for name in [*self._counts, *(self._spec.labels or [])]}
        names = dict.fromkeys([*(self._spec.labels or []), *all_names.values()])
        return (
            f"{advice} If the label is a class, list all classes with `labels`: "
            f"{flag('--set-labels', names)}."
        )

    def _read_cell(self, table: TextTable, column: str, value: str) -> str | None:
        """Return a cell's class name, or None. The user's options come before the file's names."""
        key = self._key(value)
        stored = table.class_names.get(column, [])
        has_name = key.isdecimal() and int(key) < len(stored)
        stored_key = self._key(stored[int(key)]) if has_name else None
        if stored_key is not None and key not in self._label_map and not self._by_position:
            if stored_key == "-" and self._dash_is_class:
                return stored_key
            otherwise = key if key in self._class_by_key else self._apply_label_map(stored_key)
            name = self._class_by_key.get(stored_key) or otherwise
        elif key in self._class_by_key:
            name = self._class_by_key[key]
        elif key.isdecimal() and self._by_position and key not in self._user_map:
            name = self._declared[int(key)] if int(key) < len(self._declared) else key
        elif key in self._label_map:
            name = self._label_map[key]
        elif key == self.out_of_scope:
            name = key
        elif key in NO_LABEL:
            return None
        elif _NUMBER.fullmatch(key) and not self._declared and _has_numeric_labels(table, column):
            raise self._unexplained_numbers_error(table, column)
        else:
            name = key
        return None if name in ("", "-") else name

    def _unexplained_numbers_error(self, table: TextTable, column: str) -> DataError:
        rows = table.value_counts(column)
        unsupported_targets.refuse_joined(table.source, column, rows, ())
        keys = set(map(label_key, [*rows, *self._distinct_cells]))
        numbers = filter(_NUMBER.fullmatch, keys - self._user_map.keys())
        return label_numbers.unexplained_error(table, column, numbers, self._spec, self._is_single)

    def _detect_nli_spellings(
        self, counts: Mapping[str, int], has_usual_texts: bool
    ) -> Mapping[str, str]:
        """Map spellings that mean NLI classes only when they occur together, such as e, n and c."""
        present = set(counts) - (_NO_NLI_LABEL - self._stored)
        strays = sum(counts[name] for name in present - {*LETTERS, *THREE_WAY})
        if "e" in present and len(present & set(LETTERS)) > 1 and 5 * strays < sum(counts.values()):
            return LETTERS
        polar = {*POLARITIES, NEUTRAL}
        is_polar = polar <= present and all(_is_rare(name, counts) for name in present - polar)
        if has_usual_texts and is_polar:
            log.warning(
                "%s: positive and negative were read as entailment and contradiction, as in "
                "Dialogue NLI. To keep the original names, list the classes with `labels` "
                "(--set-labels).",
                self._source,
            )
            return POLARITIES
        if present == {ENTAILMENT, NEUTRAL}:
            if "entails" in map(str.lower, self._distinct_cells):
                log.info("%s: neutral was read as non-entailment, as in SciTail.", self._source)
                return {NEUTRAL: NON_ENTAILMENT}
            if sum(counts.values()) >= 50:
                log.warning(
                    "%s has no contradiction. If neutral here means any pair that is not "
                    "entailed, give --label-map neutral=non-entailment, or `label_map` in the "
                    "set's [data] table.",
                    self._source,
                )
        return {}

    def _classes_in_rows(self, counts: Mapping[str, int]) -> tuple[str, ...]:
        """Return the classes in the rows. A likely typo is left out, so `names` refuses it."""
        is_mapped = is_nli(self._user_map.values())
        totals: Counter[str] = Counter()
        for name, count in counts.items():
            totals[self._nli_spellings.get(name, name)] += count
        nli = [name for name in totals if is_nli([name])]
        no_label = _NO_NLI_LABEL - self._stored
        others = [name for name in totals if name not in nli and name not in no_label]
        if nli and not others:
            return in_order(nli)
        if is_mapped or set(nli) - {NEUTRAL}:
            strays = [name for name in others if name not in self._stored]
            if any(is_mapped or _is_rare(n, totals) or _is_typo(n, THREE_WAY) for n in strays):
                return in_order(nli or THREE_WAY)
            log.warning(
                "%s has %s besides NLI's labels, so it is not read as an NLI set. If these "
                "stand for NLI's labels, rename them with `label_map` (--label-map).",
                self._source,
                listing(map(excerpt, others)),
            )
        kept = [
            name
            for name, count in totals.items()
            if count > 3
            or name in self._stored
            or not _is_typo(
                name, [*(n for n in totals if totals[n] >= 2 * count), *self._valid_non_classes]
            )
        ]
        single_row_classes = [
            name for name in kept if totals[name] == 1 and name not in self._stored
        ]
        if single_row_classes and totals.total() >= 20 * len(kept):
            log.warning(
                "%s: only one row has %s as its label. If that is a mistake, correct the row.",
                self._source,
                excerpt(single_row_classes[0]),
            )
        return tuple(sorted({self._key(name): name for name in kept}.values()))

    def _check_minus_one(self, marks: Mapping[str, int]) -> None:
        """Raise if -1, which usually means no label, could be one of the declared classes."""
        if "-1" not in marks or any(map(str.isdecimal, self._class_by_key)):
            return
        numbers = {int(key) for key in map(label_key, self._distinct_cells) if key.isdecimal()}
        last = len(self._declared) - 1
        could_be_class = len(numbers) == last or max(numbers, default=0) == last - 1
        if not numbers or {0, last} <= numbers or not could_be_class:
            return
        named = zip(map(str, [-1, *sorted(numbers)]), self._declared, strict=False)
        raise DataError(
            f'{self._source}: -1 in column "{self._columns[0][1]}" may be a class or mean no '
            "label. If it is a class, name each number with `label_map`, or for example with "
            f"{label_map_flag(self._spec, dict(named))}. If it means no label, give "
            f"{label_map_flag(self._spec, {'-1': '-'})}."
        )

    def _check_marks(self, counts: Mapping[str, int], marks: Counter[str]) -> None:
        """Raise if a word that usually means no label could be a class that the set lacks."""
        present = {self._nli_spellings.get(name, name) for name in counts}
        has_neutral = bool(present & {NEUTRAL, NON_ENTAILMENT})
        doubtful = None
        if not is_nli(self.classes):
            totals = {**counts, **marks}
            common = [mark for mark in marks if mark != "-1" and not _is_rare(mark, totals)]
            doubtful = common[0] if common and len(self.classes) == 1 else None
        elif "none" in present and present - _NO_NLI_LABEL and not has_neutral:
            doubtful = "none"
        if doubtful is None:
            return
        table, value = next(
            (table, value)
            for table, column in self._columns
            for value in table.distinct(column)[0]
            if doubtful in (self._key(value), self._read_cell(table, column, value))
        )
        meant = "minus" if value == "-" else value
        if is_nli(self.classes):
            meant = NEUTRAL if CONTRADICTION in present else NON_ENTAILMENT
        as_class, as_none = (label_map_flag(self._spec, {value: name}) for name in (meant, "-"))
        raise DataError(
            f"{table.source}: {excerpt(value)} may be a class or mean no label, since the other "
            f"rows have only {listing(sorted(present - {doubtful}))}. Say which with `label_map`, "
            f"or with {as_class} for a class, or {as_none} for no label."
        )


def missing_label_error(where: str, spec: DataSpec, labels: Sequence[str]) -> DataError:
    """Return the error for an `out_of_scope` that no row has. `labels` are those that rows have."""
    label = str(spec.out_of_scope)
    present = f"The labels are {listing(labels, most=20)}." if labels else "No row has a label."
    return DataError(
        f"{where}: no row has the label {excerpt(label)}.{suggestion(label, labels)} {present} "
        "Correct `out_of_scope` (--out-of-scope), or leave it out."
    )


def _find_look_alikes(*lists: Iterable[str]) -> frozenset[str]:
    """Return the names that share a key with another name in the same list, as `IT` and `it` do."""
    look_alikes: set[str] = set()
    for names in lists:
        distinct = {name.strip() for name in names if not nli_name(name)}
        times = Counter(map(label_key, distinct))
        look_alikes |= {name for name in distinct if times[label_key(name)] > 1}
    return frozenset(look_alikes)


def _is_rare(name: str, counts: Mapping[str, int]) -> bool:
    return counts[name] <= max(1, sum(counts.values()) // 20)


def _is_typo(name: str, names: Collection[str]) -> bool:
    """Return whether `name` looks like a typo for one of `names`. An added prefix is no typo."""
    return any(
        abs(len(name) - len(near)) <= 1
        and min(len(name), len(near)) > 4
        and not (name.endswith(near) or near.endswith(name))
        and not re.search(r"\d|[\s_-].$", name)  # "level2" is no typo for "level1"
        for near in difflib.get_close_matches(name, names, cutoff=0.85)
    )


def _has_numeric_labels(table: TextTable, column: str) -> bool:
    """Return whether most labels are numbers, or none is the name of an NLI class."""
    keys = [(label_key(value), rows) for value, rows in table.value_counts(column).items()]
    labelled = sum(rows for key, rows in keys if key not in NO_LABEL)
    numbered = sum(rows for key, rows in keys if key not in NO_LABEL and _NUMBER.fullmatch(key))
    return 2 * numbered > labelled or not any(nli_name(key) for key, _ in keys)
