"""Scores as files have them: a list in a column, a column for each class, or one number a pair."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data.columns import first_of
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TEXT, TextTable, column_key, excerpt
from seedwise.data.further_columns import NO_NUMBER, number_texts
from seedwise.data.label_column import label_key
from seedwise.errors import DataError
from seedwise.importer.probabilities import (
    ScoreScale,
    adds_up,
    filled_rows,
    range_of,
    summing_scale,
)

LIST_NAMES = ("probabilities", "probs", "logits", "scores")
SAYS_SCORES = re.compile(r"prob|logit|score|pred|output|softmax|conf", re.IGNORECASE)
_WORD = r"(?:p|probs?|proba|probability|logits?|scores?)"
_OF_A_CLASS = re.compile(
    rf"(?:pred(?:icted)?[\s_.-])?{_WORD}[\s_.-]+(.+)|(.+?)[\s_.-]+{_WORD}|{_WORD}\((.+)\)"
)
_NUMBERED = re.compile(r"(.*?[^\W\d_])[\W_]*(\d{1,4})[\])]?")
_NO_POSITION = re.compile(r"-\d+(\.\d+)?|\d+\.\d*[1-9]")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# With the wrapping that torch and NumPy print.
_LIST = re.compile(r"(?:tensor\(|array\()?[\[(]+([^\[\]]*)[\])]+?(?:,[^\[\]]*)?\)?", re.DOTALL)


@dataclass(frozen=True)
class Scores:
    columns: Sequence[str]
    values: NDArray[np.float64]  # [rows, classes], or [rows, 1]; NaN where a cell is empty
    names: list[str] | None = None  # None if only their order tells the classes apart

    @property
    def is_single(self) -> bool:
        """Whether a row has one score: the probability of one of two classes."""
        return bool(self.values.shape[1] == 1)

    def take(self, rows: NDArray[np.intp]) -> "Scores":
        return replace(self, values=self.values[rows])

    def best(self) -> NDArray[np.intp]:
        """Each row's highest score; -1 where one is missing."""
        is_blank = np.isnan(self.values).any(axis=1)
        return np.where(is_blank, -1, np.nan_to_num(self.values).argmax(axis=1))


def has_fractions(table: TextTable, column: str) -> bool:
    pattern = r"^[-+]?(\d*[.,]\d*[1-9]|[\d.,]+[eE]-\d*[1-9])[\deE+-]*$|^[\d.,]+\s*%$"
    # numpy.savetxt writes the number 2 as 2.000000000000000000e+00, which is no fraction.
    return bool(pc.match_substring_regex(table.columns[column], pattern).to_numpy().mean() > 0.02)


def are_scores(table: TextTable, columns: Sequence[str]) -> bool:
    """Whether these columns hold fractions or whole percentages, and so no numbers of classes."""
    if any(has_fractions(table, name) for name in columns):
        return True
    with suppress(DataError):
        return summing_scale(of_columns(table, columns).values) is ScoreScale.PERCENTAGES
    return False


def is_percentage(table: TextTable, column: str) -> bool:
    with suppress(DataError):
        return range_of(of_columns(table, [column]).values) == 100
    return False


def first_filled(table: TextTable, column: str, start: int = 0) -> str:
    cells = table.columns[column][start:]
    return next((text for cell in cells if (text := cell.as_py())), "")


def is_usual(column: str) -> bool:
    """Whether the name is one that only a model's scores have."""
    return column_key(column) in LIST_NAMES or bool(
        re.fullmatch(rf"{_WORD}[\W_]*\d+", column, re.I)
    )


def has_lists(table: TextTable, column: str) -> bool:
    with suppress(ValueError, KeyError, TypeError):
        return len(_listed(first_filled(table, column))) > 1
    return False


def are_of_one_run(table: TextTable, columns: Sequence[str]) -> bool:
    """Whether nameless columns are a score for each class, or one-hot answers."""
    if len(columns) < 2:
        return False
    if are_scores(table, columns):
        return True
    if any({*map(label_key, table.distinct(name)[0])} - {"0", "1", ""} for name in columns):
        return False
    filled = filled_rows(of_columns(table, columns).values)
    return len(filled) >= 20 and bool((filled.sum(axis=1) == 1).all())


def of_columns(table: TextTable, columns: Sequence[str], names: list[str] | None = None) -> Scores:
    return Scores(columns, np.stack([_numbers(table, name) for name in columns], axis=1), names)


def of_numbered(
    table: TextTable, columns: Sequence[str], is_class: Callable[[str], bool]
) -> Scores:
    """Columns that are headed by bare numbers, in the order of those numbers."""
    ordered = sorted(columns, key=int)
    # pandas heads nameless columns 0, 1, 2, which says nothing about classes of those names.
    is_default = list(columns) == [str(number) for number in range(len(columns))]
    is_named = table.has_header and not is_default and all(map(is_class, columns))
    return of_columns(table, ordered, ordered if is_named else None)


def _numbers(table: TextTable, column: str) -> NDArray[np.float64]:
    is_percent = pc.ends_with(table.columns[column], "%").to_numpy()
    texts = number_texts(pc.replace_substring_regex(table.columns[column], r"[\s\pZ]*%$", ""))
    try:
        filled = pc.if_else(pc.equal(texts, ""), pa.scalar("nan", TEXT), texts)
        return filled.cast(pa.float64()).to_numpy() / np.where(is_percent, 100, 1)
    except pa.ArrowInvalid:
        fine = pc.match_substring_regex(texts, f"^({_NUMBER})?$", ignore_case=True)
        row = int(fine.to_numpy().argmin())
        raise DataError(
            f"{table.place(row)}: {excerpt(texts[row].as_py(), 40)} stands among scores, but is "
            "not a number."
        ) from None


def of_lists(table: TextTable, column: str) -> Scores:
    rows: dict[int, list[float]] = {}
    names: list[str] | None = None
    width = 0
    for row, text in enumerate(table.values(column)):
        if re.match(NO_NUMBER, text):
            continue
        try:
            found = _listed(text)
            if isinstance(found, dict):
                names = names or list(found)
                found = [found[name] for name in names] if len(found) == len(names) else []
            rows[row], width = found, width or len(found)
            if len(found) != width or width < 2:
                raise ValueError
        except (ValueError, KeyError, TypeError):
            raise DataError(
                f'{table.place(row)}: "{column}" should hold a number for each class.'
            ) from None
    values = np.full((len(table), width), np.nan)
    values[list(rows)] = list(rows.values())
    return Scores([column], values, names)


def _listed(text: str) -> list[float] | dict[str, float]:
    """[0.1, 0.9], [0.1 0.9], {"yes": 0.1, "no": 0.9}, or a pipeline's labels with scores."""
    if "{" not in text and (inside := _LIST.fullmatch(text)):
        numbers = inside[1].rstrip(")").replace(",", " ").split()
        return [np.nan if number in ("null", "None") else float(number) for number in numbers]
    value = nested.parsed(text)
    if isinstance(value, dict):
        return {str(name): float(score) for name, score in value.items()}
    return {str(each["label"]): float(each["score"]) for each in value}


def candidates(
    table: TextTable, free: Sequence[str], is_class: Callable[[str], bool]
) -> Iterator[Scores]:
    """Each column, or family of columns, that may give a score for each class."""
    usual = first_of(table, LIST_NAMES)
    if usual and first_filled(table, usual).startswith(("[", "{")):
        yield of_lists(table, usual)
    # In a table of several models, one that lacks a class has an empty column for it.
    free = [name for name in free if table.has_header and table.distinct(name)[0] != [""]]
    named = by_class(free, is_class)
    if len(named) > 1:
        named |= _further_classes(table, named, free)
        yield of_columns(table, list(named.values()), list(named))
    numbered = [name for name in free if name.isdecimal() and name not in named.values()]
    if len(numbered) > 1 and are_scores(table, numbered):
        with suppress(DataError):
            if not could_be_runs(found := of_numbered(table, numbered, is_class)):
                yield found
    for stem, family in _families([name for name in free if name not in named.values()]).items():
        if re.fullmatch(_WORD, stem):
            yield of_columns(table, family)
        elif are_scores(table, family):
            with suppress(DataError):
                if not could_be_runs(found := of_columns(table, family)):
                    yield found
    for name in free:
        if name != usual and has_lists(table, name):
            with suppress(DataError):  # it holds something else
                yield of_lists(table, name)


def by_class(columns: Sequence[str], is_class: Callable[[str], bool]) -> dict[str, str]:
    """The columns that are named after a class, by that class."""
    found: dict[str, str] = {}
    # A bare 0 may be a position, but beside a class such as -1 or 0.5 it is a class too.
    are_classes = any(_NO_POSITION.fullmatch(n) and is_class(label_key(n)) for n in columns)
    for name in (name for name in columns if are_classes or not name.isdecimal()):
        match = _OF_A_CLASS.fullmatch(name.lower())
        # Our own files have `p_` and then the label, which may start with a minus.
        spellings = [name.removeprefix("p_"), *filter(None, match.groups() if match else ())]
        if key := next(filter(is_class, map(label_key, spellings)), None):
            first = found.setdefault(key, name)
            if first != name and first.lower() == name.lower():
                raise DataError(
                    f'The columns "{first}" and "{name}" differ only in letter case. Head '
                    "the scores 0, 1, 2 and so on, and give the classes' order with --labels."
                )
    return found


def _further_classes(
    table: TextTable, named: dict[str, str], free: Sequence[str]
) -> dict[str, str]:
    """Columns like p_fraud beside p_ham and p_spam, for classes that the set lacks.

    To leave them out would give the model answers that it did not give.
    """
    key, column = next(iter(named.items()))
    before, _, after = label_key(column).rpartition(key)
    sibling = re.compile(f"{re.escape(before)}(.+){re.escape(after)}")
    found = {}
    for name in (name for name in free if name not in named.values()):
        if (match := sibling.fullmatch(label_key(name))) and match[1] not in named:
            with suppress(DataError):
                _numbers(table, name)
                found[match[1]] = name
    if key.isdecimal():
        return {number: name for number, name in found.items() if number.isdecimal()}
    known = filled_rows(of_columns(table, list(named.values())).values)
    if not found or adds_up(known).all() or adds_up(known, 100).all():
        return {}
    if before or after:
        return found
    # Under bare names, only the sum tells a class's score from another number.
    found = {key: name for key, name in found.items() if has_fractions(table, name)}
    every = of_columns(table, [*named.values(), *found.values()])
    return found if summing_scale(every.values) else {}


def _families(columns: Sequence[str]) -> dict[str, list[str]]:
    """Columns that differ only in a last number, such as logit_0 and logit_1, in its order."""
    found: dict[str, dict[int, str]] = {}
    for name in columns:
        if match := _NUMBERED.fullmatch(name.lower()):
            found.setdefault(match[1], {})[int(match[2])] = name
    return {
        stem: [family[number] for number in sorted(family)]
        for stem, family in found.items()
        if len(family) > 1 and not re.search(r"(^|[\W_])(seed|run|s|fold|epoch)$", stem)
    }


def could_be_runs(scores: Scores) -> bool:
    """Whether each column could as well be one run's probability of the same class."""
    return range_of(scores.values) is not None and summing_scale(scores.values) is None


def is_confidence(table: TextTable, column: str, classes: int) -> bool:
    """Whether one score a row is that of the row's own answer, as a pipeline's `score` is.

    The top class's probability is never below an equal share, whereas a fixed class's often is.
    """
    try:
        values = of_columns(table, [column]).values
    except DataError:
        return False
    total = range_of(values)
    return total is not None and not (values < total / max(classes, 2)).any()
