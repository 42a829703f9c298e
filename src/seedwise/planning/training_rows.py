"""The rows that a recipe trains on, and what its loss needs to know of them."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise import labels
from seedwise.data.pairs import PairSet, kind_of, other_columns
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.spec.recipe import Recipe
from seedwise.training.targets import EITHER, Targets
from seedwise.wording import listing


def labelled(pairs: PairSet) -> PairSet:
    known = pairs.rows["label"].notna()
    return pairs if known.all() else pairs.with_rows(pairs.rows[known])


def can_be_scored(trained: PairSet, pairs: PairSet) -> bool:
    """Whether a model that is trained on the one set can answer the other, as in `evaluate`."""
    is_alike = trained.is_single == pairs.is_single
    return is_alike and labels.is_same_task(trained.labels, pairs.labels)


def untrained_classes(stages: Sequence[PairSet]) -> list[str]:
    """The classes that the last stage's model is scored on, but that no stage has a row of."""
    seen = {label for rows in stages for label in rows.rows["label"].dropna().unique()}
    if not labels.is_nli(classes := stages[-1].labels):
        return [name for name in classes if name not in seen]
    # A row of non-entailment counts for the two classes in it, and theirs count for it.
    classes = (*labels.THREE_WAY, labels.NON_ENTAILMENT)
    return [
        name
        for name in classes
        if not any(labels.counts_as(name, row) or labels.counts_as(row, name) for row in seen)
    ]


def joined(train: PairSet, extras: Sequence[PairSet], recipe: Recipe) -> PairSet:
    """The training rows and any further ones. Its `labels` are the classes that the model gets."""
    classes = train.labels
    is_three_way = labels.is_nli(classes) and labels.NEUTRAL in classes
    if is_three_way:
        classes = labels.THREE_WAY
    if not extras and classes == train.labels:
        return train
    for extra in extras:
        if extra.is_single != train.is_single:
            raise DataError(
                f"{extra.on} has {kind_of(extra.is_single)}, but {train.on} has "
                f"{kind_of(train.is_single)}. Leave it out."
            )
        if labels.scoring(classes, extra.labels) is None:
            raise DataError(
                f"{extra.on} has the labels {listing(extra.labels)}, but {train.on} has "
                f"{listing(classes)}. Match them with `label_map` in a [data] table."
            )
    rows = pd.concat([pairs.rows for pairs in (train, *extras)], ignore_index=True)
    if classes == labels.TWO_WAY:
        rows["label"] = rows["label"].map(labels.merged)
    elif is_three_way and recipe.non_entailment == "drop":
        rows = rows[rows["label"] != labels.NON_ENTAILMENT]
    elif is_three_way and recipe.non_entailment != "either":
        rows["label"] = rows["label"].replace(labels.NON_ENTAILMENT, recipe.non_entailment)
    return replace(train.with_rows(rows), labels=classes)


def targets_of(pairs: PairSet, recipe: Recipe) -> Targets:
    classes = classes_of(pairs)
    if recipe.loss is not None and (classes == EITHER).any():
        raise SpecError(
            f"Training on {pairs.on} mixes non-entailment rows with three-way ones, and your own "
            'loss gets one class a row. Set non_entailment to "neutral", "contradiction" or "drop".'
        )
    weights = np.ones(len(classes), np.float32)
    if recipe.class_weights == "balanced":
        _, kind, counts = np.unique(classes, return_inverse=True, return_counts=True)
        weights *= (len(classes) / (len(counts) * counts))[kind]
    if recipe.row_weights is not None:
        weights *= _row_weights(pairs, recipe.row_weights)
    columns = {}
    for name in other_columns(pairs.rows) if recipe.loss is not None else []:
        numbers, wrong = _numbers(pairs.rows[name])
        if not wrong.any() and not np.isnan(numbers).all():
            columns[name] = numbers
    return Targets(classes, weights, columns)


def classes_of(pairs: PairSet) -> np.ndarray:
    """Positions in the set's labels; EITHER for a label that is not among them."""
    found = pd.Index(pairs.labels).get_indexer(pairs.rows["label"]).astype(np.int64)
    return np.where(found < 0, EITHER, found)


def numbers_fingerprint(targets: Targets) -> str | None:
    """A hash of the per-row numbers that the loss sees; None where it sees none."""
    if not targets.columns and (targets.weights == 1).all():
        return None
    digest = hashlib.sha256(targets.weights.astype("<f4").tobytes())
    for name, column in sorted(targets.columns.items()):
        digest.update(name.encode() + np.nan_to_num(column, nan=np.inf).astype("<f4").tobytes())
    return digest.hexdigest()[:16]


def _row_weights(pairs: PairSet, column: str) -> np.ndarray:
    further = other_columns(pairs.rows)
    name = next((c for c in further if c.lower() in (column.lower(), f"by_{column.lower()}")), None)
    if name is None:
        cure = suggestion(column, further) or f" Its further columns are: {listing(further)}."
        raise SpecError(f'row_weights: {pairs.on} has no column "{column}".{cure}')
    numbers, wrong = _numbers(pairs.rows[name])
    wrong |= (numbers < 0) | np.isinf(numbers)
    if wrong.any():
        row = pairs.rows.iloc[int(wrong.argmax())]
        raise DataError(
            f'{pairs.on}, {pairs.unit} {row["id"]}: the weight "{row[name]}" in column {name} '
            "is not a number of 0 or more. Correct it."
        )
    return np.nan_to_num(numbers, nan=1.0)  # a row without a weight counts as usual


def _numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A column as numbers, NaN where it is empty, and which of its values are not numbers."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float32, na_value=np.nan)
    is_empty = column.isna() | column.astype(str).str.strip().str.lower().isin(["", "nan"])
    return numbers, np.isnan(numbers) & ~is_empty.to_numpy(bool)
