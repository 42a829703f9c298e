"""The rows that a recipe trains on, and the classes that it gets from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise import labels
from seedwise.data.pairs import PairSet, kind_of
from seedwise.errors import DataError
from seedwise.spec.recipe import TrainedRecipe
from seedwise.training.targets import EITHER
from seedwise.wording import listing


def labelled(pairs: PairSet) -> PairSet:
    """Return the set without its unlabelled and out-of-scope rows."""
    known = pairs.rows["label"].notna()
    return pairs if known.all() else pairs.with_rows(pairs.rows[known])


def in_scope(pairs: PairSet) -> PairSet:
    """Return the set without its out-of-scope rows."""
    return pairs.with_rows(pairs.rows[~pairs.is_out_of_scope]) if pairs.out_of_scope_rows else pairs


def can_be_scored(trained: PairSet, pairs: PairSet) -> bool:
    """Whether a model that is trained on `trained` can be scored on `pairs`."""
    is_alike = trained.is_single == pairs.is_single
    return is_alike and labels.is_same_task(trained.labels, pairs.labels)


def untrained_classes(stages: Sequence[PairSet]) -> list[str]:
    """The classes that the last stage's model is scored on, but that no stage has a row of."""
    seen = {label for rows in stages for label in rows.rows["label"].dropna().unique()}
    if not labels.is_nli(classes := stages[-1].labels):
        return [name for name in classes if name not in seen]
    # A non-entailment row counts for neutral and for contradiction, and the reverse.
    classes = (*labels.THREE_WAY, labels.NON_ENTAILMENT)
    return [
        name
        for name in classes
        if not any(labels.counts_as(name, row) or labels.counts_as(row, name) for row in seen)
    ]


def joined(train: PairSet, extras: Sequence[PairSet], recipe: TrainedRecipe) -> PairSet:
    """Join the training rows and the `extras`. The result's `labels` are the model's classes."""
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
                f"{kind_of(train.is_single)}. Remove {extra.on} from `extra_train`."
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


def class_codes(pairs: PairSet) -> np.ndarray:
    """Each row's position in the set's labels; EITHER for a label that is not among them."""
    codes = pd.Index(pairs.labels).get_indexer(pairs.rows["label"]).astype(np.int64)
    return np.where(codes < 0, EITHER, codes)
