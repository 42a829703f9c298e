"""What the loss needs to know of a recipe's training rows: classes, weights and groups."""

import hashlib

import numpy as np
import pandas as pd

from seedwise.data import samples, sentence_groups
from seedwise.data.pairs import PairSet, other_columns
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.planning.training_rows import class_codes
from seedwise.spec.network_recipes import NetworkRecipe
from seedwise.training.targets import EITHER, Targets
from seedwise.wording import listing


def make_targets(pairs: PairSet, recipe: NetworkRecipe, loss_takes_groups: bool = False) -> Targets:
    classes = class_codes(pairs)
    if recipe.loss is not None and (classes == EITHER).any():
        raise SpecError(
            f"Training on {pairs.on} mixes non-entailment rows with three-way ones, and your own "
            'loss gets one class per row. Set non_entailment to "neutral", "contradiction" or '
            '"drop".'
        )
    weights = np.ones(len(classes), np.float32)
    if recipe.class_weights == "balanced":
        _, class_index, counts = np.unique(classes, return_inverse=True, return_counts=True)
        weights *= (len(classes) / (len(counts) * counts))[class_index]
    if recipe.row_weights is not None:
        weights *= _row_weights(pairs, recipe.row_weights)
    columns = {}
    for name in other_columns(pairs.rows) if recipe.loss is not None else []:
        numbers, is_invalid = _parse_numbers(pairs.rows[name])
        if not is_invalid.any() and not np.isnan(numbers).all():
            columns[name] = numbers
    if not (recipe.batch_groups or loss_takes_groups):
        return Targets(classes, weights, columns)
    if pairs.group is None:
        key = "batch_groups" if recipe.batch_groups else "loss"
        raise SpecError(
            f"`{key}` needs the rows' groups, and {pairs.on} has none. Name their column as "
            f"`group` in the set's [data] table, or move `{key}` to the `per_set` table of a set "
            "that has groups."
        )
    return Targets(classes, weights, columns, _group_numbers(pairs, bool(recipe.extra_train)))


def _group_numbers(pairs: PairSet, has_extra_rows: bool) -> np.ndarray:
    numbers = samples.group_numbers(pairs)
    if has_extra_rows and pairs.group == sentence_groups.COLUMN:
        # Each built-in set numbers its groups from 0, so equal numbers also need a shared text.
        linked = samples.group_numbers(sentence_groups.group_by_sentence(pairs))
        numbers = pd.factorize(numbers * len(numbers) + linked)[0]
    return numbers.astype(np.int64)


def numbers_fingerprint(targets: Targets) -> str | None:
    """A hash of the per-row numbers that training uses; None where it uses none."""
    if not targets.columns and (targets.weights == 1).all() and targets.groups is None:
        return None
    digest = hashlib.sha256(targets.weights.astype("<f4").tobytes())
    for name, column in sorted(targets.columns.items()):
        digest.update(name.encode() + np.nan_to_num(column, nan=np.inf).astype("<f4").tobytes())
    if targets.groups is not None:
        digest.update(targets.groups.astype("<i8").tobytes())
    return digest.hexdigest()[:16]


def _row_weights(pairs: PairSet, column: str) -> np.ndarray:
    further = other_columns(pairs.rows)
    name = next((c for c in further if c.lower() in (column.lower(), f"by_{column.lower()}")), None)
    if name is None:
        cure = (
            suggestion(column, further)
            or f" The columns besides the texts and the label are: {listing(further)}."
        )
        raise SpecError(f'row_weights: {pairs.on} has no column "{column}".{cure}')
    numbers, is_invalid = _parse_numbers(pairs.rows[name])
    is_invalid |= (numbers < 0) | np.isinf(numbers)
    if is_invalid.any():
        row = pairs.rows.iloc[int(is_invalid.argmax())]
        raise DataError(
            f'{pairs.on}, {pairs.unit} {row["id"]}: the weight "{row[name]}" in column {name} '
            "is not a number of 0 or more. Correct it."
        )
    return np.nan_to_num(numbers, nan=1.0)  # a row without a weight counts as usual


def _parse_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A column as numbers, NaN where it is empty, and which of its values are not numbers."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float32, na_value=np.nan)
    is_empty = column.isna() | column.astype(str).str.strip().str.lower().isin(["", "nan"])
    return numbers, np.isnan(numbers) & ~is_empty.to_numpy(bool)
