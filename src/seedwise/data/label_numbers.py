"""Labels that are numbers: what the file says they mean, and what to advise where it does not."""

import json
import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from seedwise.data.advice import flag, label_map_flag
from seedwise.data.formats import limits
from seedwise.data.formats.text_table import TextTable, column_key, excerpt
from seedwise.data.unsupported_targets import CONTINUOUS
from seedwise.errors import DataError
from seedwise.labels import THREE_WAY, TWO_WAY
from seedwise.spec.data import DataSpec
from seedwise.wording import listing

_NUMBER = re.compile(r"(-?\d+)([.,]0+)?")
_MAY_NAME_CLASSES = re.compile(r"^(?!.*pred).*(label|class|categ|intent|sentiment|topic|emotion)")
_POLARITIES = {2: ("negative", "positive"), 3: ("negative", "neutral", "positive")}


def _find_name_column(table: TextTable, column: str) -> tuple[str, dict[str, str]] | None:
    """Find a column, such as `label_text`, that names each number. Return it and the names."""
    values, positions = table.distinct(column)
    numbers = {i: match[1] for i, value in enumerate(values) if (match := _NUMBER.fullmatch(value))}
    numbers = dict(sorted(numbers.items(), key=lambda item: int(item[1])))
    if len(numbers) < 2:
        return None
    for other in table.columns:
        if other == column or not _MAY_NAME_CLASSES.match(column_key(other)):
            continue
        words, word_positions = table.distinct(other)
        if len(words) > limits.CLASSES or any(map(_NUMBER.fullmatch, words)):
            continue
        together = np.zeros((len(values), len(words)), dtype=np.int64)
        np.add.at(together, (positions, word_positions), 1)
        together[:, [not word for word in words]] = 0
        named = [i for i in numbers if together[i].any()]
        names = {numbers[i]: words[together[i].argmax()] for i in named}
        is_one_to_one = len(set(names.values())) == len(names) > 1
        if is_one_to_one and together[named].max(axis=1).sum() >= 0.9 * together[named].sum():
            return other, names
    return None


def check_order(
    table: TextTable, column: str, spec: DataSpec, class_of: Callable[[str], str | None]
) -> None:
    """Refuse `labels` or `label_map` if it contradicts the file's own names for its numbers."""
    is_mapped = any(map(_NUMBER.fullmatch, spec.label_map or ()))
    if column in table.class_names and not is_mapped:
        other, names = None, {str(n): name for n, name in enumerate(table.class_names[column])}
    elif name_column := _find_name_column(table, column):
        other, names = name_column
    else:
        return
    classes = {number: class_of(number) for number in names}
    abbreviated = _match_abbreviations(names, set(filter(None, classes.values())))
    for number, name in names.items():
        given = classes[number]
        in_file = None if name.isdecimal() else class_of(name) or abbreviated.get(number)
        if given is None or in_file is None or given == in_file:
            continue
        where = f'column "{other}"' if other else "the file's ClassLabel"
        advice = [f"{flag('--label-column', other)} to read the names"] if other else []
        if _count_up_from_zero(names) and len(names) >= len(spec.labels or ()) and not is_mapped:
            advice.insert(0, f"{flag('--set-labels', names.values())} for the file's own order")
        raise DataError(
            f'{table.source}: {number} in column "{column}" would be read as {given}, but {where} '
            f"calls it {excerpt(name)}. Give {', or '.join(advice) or 'no --set-labels'}."
        )


def _match_abbreviations(names: Mapping[str, str], classes: set[str]) -> dict[str, str]:
    """Map numbers to classes if names and classes pair up, as `neg` and `negative` do."""
    matches = [
        (number, label)
        for number, name in names.items()
        for label in classes
        if name.lower().startswith(label.lower()) or label.lower().startswith(name.lower())
    ]
    numbers, matched = {number for number, _ in matches}, {label for _, label in matches}
    return dict(matches) if len(matches) == len(numbers) == len(matched) == len(names) else {}


def _count_up_from_zero(numbers: Iterable[str]) -> bool:
    return all(number == str(position) for position, number in enumerate(numbers))


def unexplained_error(
    table: TextTable, column: str, in_set: Iterable[str], spec: DataSpec, is_single: bool
) -> DataError:
    """Return the error for numeric labels with no meaning given. `in_set` has all the numbers."""
    numbers = sorted(in_set, key=lambda number: float(number.replace(",", ".")))
    if numbers[:1] == ["-1"] and {"0", "2"} <= {*numbers}:  # beside 0, 1 and 2 it means no label
        del numbers[0]
    start = f'{table.source}: column "{column}" holds the numbers {listing(numbers, most=8)}'
    if name_column := _find_name_column(table, column):
        other, named = name_column
        order = ""
        if [*named] == numbers and _count_up_from_zero(named):
            order = f", or give their order with {flag('--set-labels', named.values())}"
        return DataError(
            f'{start}, and column "{other}" has their names. Read that column with '
            f"{flag('--label-column', other)} (`label` in the set's [data] table){order}."
        )
    has_gaps = not all(str(int(n) + 1) in numbers for n in numbers[:-1] if n.isdecimal())
    if has_gaps and len(numbers) > max(20, len(table) / 2):
        return DataError(
            f"{start}, which look like amounts or scores, and {CONTINUOUS}. Turn them into classes "
            "in the file, such as low and high. If each number is a class, list them in `labels`."
        )
    examples = _POLARITIES if is_single else {2: TWO_WAY, 3: THREE_WAY}
    names = examples.get(len(numbers))
    is_mapped = any(map(_NUMBER.fullmatch, spec.label_map or ()))
    if names and _count_up_from_zero(numbers) and not is_mapped:
        advice = (
            f"Say what they mean, from 0 up: for example {flag('--set-labels', names)}, or "
            f"labels = {json.dumps(names)} in the set's [data] table."
        )
    elif names or is_mapped or len(numbers) == 1:
        meanings = {number: f"class{number}" for number in numbers}
        meanings |= dict(zip(numbers, names, strict=True)) if names and not is_mapped else {}
        advice = (
            f"Say what they mean: for example {label_map_flag(spec, meanings)}, or `label_map` in "
            "the set's [data] table."
        )
    else:
        advice = (
            f"To keep the numbers as the classes' names, give {flag('--set-labels', numbers)}, or "
            "`labels` in the set's [data] table."
        )
        if _count_up_from_zero(numbers):
            advice += " To name the classes, list their names instead."
    if len(numbers) > 10:
        advice += f" If the numbers are amounts or scores: {CONTINUOUS}."
    return DataError(f"{start}, and data sets disagree on what such numbers mean. {advice}")
