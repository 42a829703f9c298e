"""Reads scores: a list in one column, a column for each class, or one number for each row."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data.columns import find_first_column
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TEXT, TextTable, column_key, excerpt
from seedwise.data.further_columns import NO_NUMBER, number_texts
from seedwise.data.label_column import label_key
from seedwise.errors import DataError
from seedwise.importer.probabilities import (
    ScoreScale,
    adds_up,
    complete_rows,
    summing_scale,
    upper_limit,
)

LIST_NAMES = ("probabilities", "probs", "logits", "scores")
SCORE_WORDS = re.compile(r"prob|logit|score|pred|output|softmax|conf", re.IGNORECASE)
_SCORE_WORD = r"(?:p|probs?|proba|probability|logits?|scores?)"
_CLASS_SCORE_NAME = re.compile(
    rf"(?:pred(?:icted)?[\s_.-])?{_SCORE_WORD}[\s_.-]+(.+)|(.+?)[\s_.-]+{_SCORE_WORD}|{_SCORE_WORD}\((.+)\)"
)
_NUMBERED = re.compile(r"(.*?[^\W\d_])[\W_]*(\d{1,4})[\])]?")
_NOT_A_POSITION = re.compile(r"-\d+(\.\d+)?|\d+\.\d*[1-9]")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# A list of numbers, also inside the tensor(...) or array(...) that torch and NumPy print.
_LIST = re.compile(r"(?:tensor\(|array\()?[\[(]+([^\[\]]*)[\])]+?(?:,[^\[\]]*)?\)?", re.DOTALL)


@dataclass(frozen=True)
class Scores:
    """One run's scores, and the columns that they were read from."""

    columns: Sequence[str]
    values: NDArray[np.float64]  # [rows, classes], or [rows, 1]; NaN where a cell is empty
    names: list[str] | None = None  # None if only their order tells the classes apart

    @property
    def is_single(self) -> bool:
        """Whether a row has one score: the probability of one of two classes."""
        return bool(self.values.shape[1] == 1)

    def take(self, rows: NDArray[np.intp]) -> "Scores":
        return replace(self, values=self.values[rows])

    def top_classes(self) -> NDArray[np.intp]:
        """Return the position of each row's highest score, or -1 if a score is missing."""
        is_blank = np.isnan(self.values).any(axis=1)
        return np.where(is_blank, -1, np.nan_to_num(self.values).argmax(axis=1))


def has_fractions(table: TextTable, column: str) -> bool:
    """Return whether more than 2% of a column's cells are fractions or percentages."""
    pattern = r"^[-+]?(\d*[.,]\d*[1-9]|[\d.,]+[eE]-\d*[1-9])[\deE+-]*$|^[\d.,]+\s*%$"
    # numpy.savetxt writes the number 2 as 2.000000000000000000e+00, which is not a fraction.
    return bool(table.matches(column, pattern).mean() > 0.02)


def are_scores(table: TextTable, columns: Sequence[str]) -> bool:
    """Return whether these columns hold fractions or percentages, and so no class numbers."""
    if any(has_fractions(table, name) for name in columns):
        return True
    with suppress(DataError):
        return summing_scale(read_columns(table, columns).values) is ScoreScale.PERCENTAGES
    return False


def is_percentage(table: TextTable, column: str) -> bool:
    """Return whether a column's numbers look like percentages, from 0 to 100."""
    with suppress(DataError):
        return upper_limit(read_columns(table, [column]).values) == 100
    return False


def first_filled(table: TextTable, column: str, start: int = 0) -> str:
    """Return the column's first non-empty cell from row `start` on, or "" if there is none."""
    cells = table.columns[column][start:]
    return next((text for cell in cells if (text := cell.as_py())), "")


def is_score_name(column: str) -> bool:
    """Return whether a column's name can only mean a model's scores, as logits or prob_2 do."""
    is_numbered = re.fullmatch(rf"{_SCORE_WORD}[\W_]*\d+", column, re.I)
    return column_key(column) in LIST_NAMES or bool(is_numbered)


def has_lists(table: TextTable, column: str) -> bool:
    """Return whether a column's first filled cell is a list or mapping of several scores."""
    with suppress(ValueError, KeyError, TypeError):
        return len(_parse_list(first_filled(table, column))) > 1
    return False


def are_of_one_run(table: TextTable, columns: Sequence[str]) -> bool:
    """Return whether nameless columns are a score for each class, or one-hot answers."""
    if len(columns) < 2:
        return False
    if are_scores(table, columns):
        return True
    if any({*map(label_key, table.distinct(name)[0])} - {"0", "1", ""} for name in columns):
        return False
    filled = complete_rows(read_columns(table, columns).values)
    return len(filled) >= 20 and bool((filled.sum(axis=1) == 1).all())


def read_columns(
    table: TextTable, columns: Sequence[str], names: list[str] | None = None
) -> Scores:
    """Parse columns of numbers as one run's scores. `names` are their classes, if known."""
    values = np.stack([_parse_numbers(table, name) for name in columns], axis=1)
    return Scores(columns, values, names)


def read_numbered_columns(
    table: TextTable, columns: Sequence[str], is_class: Callable[[str], bool]
) -> Scores:
    """Read columns that are headed by plain numbers, in numerical order."""
    ordered = sorted(columns, key=int)
    # pandas heads nameless columns 0, 1, 2, which says nothing about classes of those names.
    is_default = list(columns) == [str(number) for number in range(len(columns))]
    is_named = table.has_header and not is_default and all(map(is_class, columns))
    return read_columns(table, ordered, ordered if is_named else None)


def _parse_numbers(table: TextTable, column: str) -> NDArray[np.float64]:
    is_percent = pc.ends_with(table.columns[column], "%").to_numpy()
    texts = number_texts(pc.replace_substring_regex(table.columns[column], r"[\s\pZ]*%$", ""))
    try:
        filled = pc.if_else(pc.equal(texts, ""), pa.scalar("nan", TEXT), texts)
        return filled.cast(pa.float64()).to_numpy() / np.where(is_percent, 100, 1)
    except pa.ArrowInvalid:
        is_valid = pc.match_substring_regex(texts, f"^({_NUMBER})?$", ignore_case=True)
        row = int(is_valid.to_numpy().argmin())
        raise DataError(
            f"{table.place(row)}: {excerpt(texts[row].as_py(), 40)} is in a column of scores, but "
            "is not a number. Correct it."
        ) from None


def read_lists(table: TextTable, column: str) -> Scores:
    """Read a column that holds a list or mapping of scores in each cell."""
    rows: dict[int, list[float]] = {}
    names: list[str] | None = None
    width = 0
    for row, text in enumerate(table.values(column)):
        if re.match(NO_NUMBER, text):
            continue
        try:
            row_scores = _parse_list(text)
            if isinstance(row_scores, dict):
                names = names or list(row_scores)
                has_all = len(row_scores) == len(names)
                row_scores = [row_scores[name] for name in names] if has_all else []
            rows[row], width = row_scores, width or len(row_scores)
            if len(row_scores) != width or width < 2:
                raise ValueError
        except (ValueError, KeyError, TypeError):
            raise DataError(
                f'{table.place(row)}: "{column}" should hold a number for each class.'
            ) from None
    values = np.full((len(table), width), np.nan)
    values[list(rows)] = list(rows.values())
    return Scores([column], values, names)


def _parse_list(text: str) -> list[float] | dict[str, float]:
    """Parse [0.1, 0.9], [0.1 0.9], {"yes": 0.1, "no": 0.9}, or a pipeline's labels and scores."""
    if "{" not in text and (inside := _LIST.fullmatch(text)):
        numbers = inside[1].rstrip(")").replace(",", " ").split()
        return [np.nan if number in ("null", "None") else float(number) for number in numbers]
    value = nested.parse_cell(text)
    if isinstance(value, dict):
        return {str(name): float(score) for name, score in value.items()}
    return {str(entry["label"]): float(entry["score"]) for entry in value}


def find_candidates(
    table: TextTable, free_columns: Sequence[str], is_class: Callable[[str], bool]
) -> Iterator[Scores]:
    """Yield each column, or family of columns, that may give a score for each class."""
    usual = find_first_column(table, LIST_NAMES)
    if usual and first_filled(table, usual).startswith(("[", "{")):
        yield read_lists(table, usual)
    # In a table of several models, one that lacks a class has an empty column for it.
    filled = [name for name in free_columns if table.has_header and table.distinct(name)[0] != [""]]
    named = columns_by_class(filled, is_class)
    if len(named) > 1:
        named |= _extra_class_columns(table, named, filled)
        yield read_columns(table, list(named.values()), list(named))
    remaining = [name for name in filled if name not in named.values()]
    numbered = [name for name in remaining if name.isdecimal()]
    if len(numbered) > 1 and are_scores(table, numbered):
        with suppress(DataError):
            if not could_be_runs(scores := read_numbered_columns(table, numbered, is_class)):
                yield scores
    for stem, family in _numbered_families(remaining).items():
        if re.fullmatch(_SCORE_WORD, stem):
            yield read_columns(table, family)
        elif are_scores(table, family):
            with suppress(DataError):
                if not could_be_runs(scores := read_columns(table, family)):
                    yield scores
    for name in filled:
        if name != usual and has_lists(table, name):
            with suppress(DataError):  # the lists are not scores
                yield read_lists(table, name)


def columns_by_class(columns: Sequence[str], is_class: Callable[[str], bool]) -> dict[str, str]:
    """Map each class to the column that is named after it, such as p_spam."""
    column_by_class: dict[str, str] = {}
    # A bare 0 may be a position, but beside a class such as -1 or 0.5 it is a class too.
    are_classes = any(_NOT_A_POSITION.fullmatch(n) and is_class(label_key(n)) for n in columns)
    for name in (name for name in columns if are_classes or not name.isdecimal()):
        match = _CLASS_SCORE_NAME.fullmatch(name.lower())
        # seedwise's files have `p_` and then the label, which may start with a minus.
        spellings = [name.removeprefix("p_"), *filter(None, match.groups() if match else ())]
        if key := next(filter(is_class, map(label_key, spellings)), None):
            first = column_by_class.setdefault(key, name)
            if first != name and first.lower() == name.lower():
                raise DataError(
                    f'The columns "{first}" and "{name}" differ only in letter case. Rename the '
                    "score columns to 0, 1, 2 and so on, and give the classes' order with --labels."
                )
    return column_by_class


def _extra_class_columns(
    table: TextTable, named: dict[str, str], free_columns: Sequence[str]
) -> dict[str, str]:
    """Find score columns for classes that the set lacks, such as p_fraud beside p_spam.

    Without them, the model would be credited with answers that it did not give.
    """
    key, column = next(iter(named.items()))
    before, _, after = label_key(column).rpartition(key)
    sibling = re.compile(f"{re.escape(before)}(.+){re.escape(after)}")
    extra = {}
    for name in (name for name in free_columns if name not in named.values()):
        if (match := sibling.fullmatch(label_key(name))) and match[1] not in named:
            with suppress(DataError):
                _parse_numbers(table, name)
                extra[match[1]] = name
    if key.isdecimal():
        return {number: name for number, name in extra.items() if number.isdecimal()}
    known = complete_rows(read_columns(table, list(named.values())).values)
    if not extra or adds_up(known).all() or adds_up(known, 100).all():
        return {}
    if before or after:
        return extra
    # Under bare names, only the sum tells a class's score from another number.
    extra = {key: name for key, name in extra.items() if has_fractions(table, name)}
    all_scores = read_columns(table, [*named.values(), *extra.values()])
    return extra if summing_scale(all_scores.values) else {}


def _numbered_families(columns: Sequence[str]) -> dict[str, list[str]]:
    """Group columns whose names differ only in a last number, such as logit_0 and logit_1."""
    families: dict[str, dict[int, str]] = {}
    for name in columns:
        if match := _NUMBERED.fullmatch(name.lower()):
            families.setdefault(match[1], {})[int(match[2])] = name
    return {
        stem: [family[number] for number in sorted(family)]
        for stem, family in families.items()
        if len(family) > 1 and not re.search(r"(^|[\W_])(seed|run|s|fold|epoch)$", stem)
    }


def could_be_runs(scores: Scores) -> bool:
    """Return whether each column could as well be one run's probability of the same class."""
    return upper_limit(scores.values) is not None and summing_scale(scores.values) is None


def is_confidence(table: TextTable, column: str, classes: int) -> bool:
    """Return whether a column holds each answer's probability, like a pipeline's `score`.

    The top class's probability is never below 1 / classes, whereas a fixed class's often is.
    """
    try:
        values = read_columns(table, [column]).values
    except DataError:
        return False
    total = upper_limit(values)
    return total is not None and not (values < total / max(classes, 2)).any()
