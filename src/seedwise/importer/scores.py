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
from seedwise.data.further_columns import number_texts
from seedwise.data.label_column import label_key
from seedwise.errors import DataError

LIST_NAMES = ("probabilities", "probs", "logits", "scores")
SAYS_SCORES = re.compile(r"prob|logit|score|pred|output|softmax|conf", re.IGNORECASE)
_WORD = r"(?:p|probs?|proba|probability|logits?|scores?)"
_OF_A_CLASS = re.compile(
    rf"(?:pred(?:icted)?[\s_.-])?{_WORD}[\s_.-]+(.+)|(.+?)[\s_.-]+{_WORD}|{_WORD}\((.+)\)"
)
_NUMBERED = re.compile(r"(.*?[^\W\d_])[\W_]*(\d{1,4})[\])]?")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# With the wrapping that torch and NumPy print.
_LIST = re.compile(r"(?:tensor\(|array\()?[\[(]+([^\[\]]*)[\])]+?(?:,[^\[\]]*)?\)?", re.DOTALL)
_SUM_TOLERANCE = 0.021  # three probabilities, rounded to two places


@dataclass(frozen=True)
class Scores:
    columns: Sequence[str]
    values: NDArray[np.float64]  # [rows, classes], or [rows, 1]; NaN where a cell is empty
    names: list[str] | None = None  # None if only their order tells the classes apart

    def take(self, rows: NDArray[np.intp]) -> "Scores":
        return replace(self, values=self.values[rows])

    def best(self) -> NDArray[np.intp]:
        """Each row's highest score; -1 where one is missing."""
        is_blank = np.isnan(self.values).any(axis=1)
        return np.where(is_blank, -1, np.nan_to_num(self.values).argmax(axis=1))


def has_fractions(table: TextTable, column: str) -> bool:
    pattern = r"^[-+]?(\d*[.,]\d*[1-9]|[\d.,]+[eE]-\d*[1-9])[\deE+-]*$"
    # numpy.savetxt writes the number 2 as 2.000000000000000000e+00, which is no fraction.
    return bool(pc.match_substring_regex(table.columns[column], pattern).to_numpy().mean() > 0.02)


def is_usual(column: str) -> bool:
    """Whether the name is one that only a model's scores have."""
    return column_key(column) in LIST_NAMES or bool(
        re.fullmatch(rf"{_WORD}[\W_]*\d+", column, re.I)
    )


def has_lists(table: TextTable, column: str) -> bool:
    first = next(filter(None, table.columns[column][:20].to_pylist()), "")
    with suppress(ValueError, KeyError, TypeError):
        return len(_listed(first)) > 1
    return False


def are_of_one_run(table: TextTable, columns: Sequence[str]) -> bool:
    """Whether nameless columns are a score for each class, or one-hot answers."""
    if len(columns) < 2:
        return False
    if any(has_fractions(table, name) for name in columns):
        return True
    if any(not set(map(label_key, table.distinct(name)[0])) <= {"0", "1"} for name in columns):
        return False
    return len(table) >= 20 and bool((of_columns(table, columns).values.sum(axis=1) == 1).all())


def of_columns(table: TextTable, columns: Sequence[str], names: list[str] | None = None) -> Scores:
    return Scores(columns, np.stack([_numbers(table, name) for name in columns], axis=1), names)


def _numbers(table: TextTable, column: str) -> NDArray[np.float64]:
    texts = number_texts(table.columns[column])
    try:
        filled = pc.if_else(pc.equal(texts, ""), pa.scalar("nan", TEXT), texts)
        return filled.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        fine = pc.match_substring_regex(texts, f"^({_NUMBER})?$", ignore_case=True)
        row = int(fine.to_numpy().argmin())
        raise DataError(
            f"{table.place(row)}: {excerpt(texts[row].as_py(), 40)} stands among scores, but is "
            "not a number."
        ) from None


def of_lists(table: TextTable, column: str) -> Scores:
    rows: list[list[float]] = []
    names: list[str] | None = None
    for row, text in enumerate(table.values(column)):
        try:
            found = _listed(text)
            if isinstance(found, dict):
                names = names or list(found)
                found = [found[name] for name in names] if len(found) == len(names) else []
            rows.append(found)
            if len(found) != len(rows[0]) or len(found) < 2:
                raise ValueError
        except (ValueError, KeyError, TypeError):
            raise DataError(
                f'{table.place(row)}: "{column}" should hold a number for each class.'
            ) from None
    return Scores([column], np.array(rows), names)


def _listed(text: str) -> list[float] | dict[str, float]:
    """[0.1, 0.9], [0.1 0.9], {"yes": 0.1, "no": 0.9}, or a pipeline's labels with scores."""
    if "{" not in text and (inside := _LIST.fullmatch(text)):
        return [float(number) for number in inside[1].rstrip(")").replace(",", " ").split()]
    value = nested.parsed(text)
    if isinstance(value, dict):
        return {str(name): float(score) for name, score in value.items()}
    return {str(each["label"]): float(each["score"]) for each in value}


def candidates(
    table: TextTable, free: Sequence[str], is_class: Callable[[str], bool]
) -> Iterator[Scores]:
    """Each column, or family of columns, that may give a score for each class."""
    usual = first_of(table, LIST_NAMES)
    if usual and table.columns[usual][0].as_py().startswith(("[", "{")):
        yield of_lists(table, usual)
    # In a table of several models, one that lacks a class has an empty column for it.
    free = [name for name in free if table.has_header and table.distinct(name)[0] != [""]]
    named = by_class(free, is_class)
    if len(named) > 1:
        yield of_columns(table, list(named.values()), list(named))
    for stem, family in _families([name for name in free if name not in named.values()]).items():
        if re.fullmatch(_WORD, stem):
            yield of_columns(table, family)
        elif any(has_fractions(table, name) for name in family):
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
    for name in (name for name in columns if not name.isdecimal()):
        match = _OF_A_CLASS.fullmatch(name.lower())
        # Our own files have `p_` and then the label, which may start with a minus.
        spellings = [name.removeprefix("p_"), *filter(None, match.groups() if match else ())]
        if key := next(filter(is_class, map(label_key, spellings)), None):
            found.setdefault(key, name)
    return found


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
    filled = scores.values[~np.isnan(scores.values).any(axis=1)]
    adds_up = np.abs(filled.sum(axis=1) - 1) <= _SUM_TOLERANCE
    return bool(((filled >= 0) & (filled <= 1)).all() and adds_up.sum() <= 0.8 * len(filled))


def probabilities(table: TextTable, scores: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Probabilities as they are, logits through a softmax, and None for independent scores."""
    if (broken := np.isposinf(scores).any(axis=1) | np.isneginf(scores).all(axis=1)).any():
        raise DataError(f"{table.place(int(broken.argmax()))}: a score is infinite.")
    filled = ~np.isnan(scores).any(axis=1)
    in_range = ((scores >= 0) & (scores <= 1)).all(axis=1)
    adds_up = in_range & (np.abs(scores.sum(axis=1) - 1) <= _SUM_TOLERANCE)
    if adds_up.sum() > 0.8 * filled.sum():
        if (broken := filled & ~adds_up).any():
            place = table.place(int(broken.argmax()))
            raise DataError(
                f"{place}: these are not probabilities that add up to 1, as the rest are."
            )
        return scores
    if (in_range | ~filled).all() or np.allclose(scores[filled].sum(axis=1), 100, atol=2):
        return None
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
