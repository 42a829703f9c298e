"""Chooses the rows that one run trains on: its seed's sample, without the fold that it scores."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from seedwise.data import checks, folds
from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError
from seedwise.planning import training_rows
from seedwise.planning.conditions import ConditionRequest
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.spec.recipe import TrainedRecipe

_STRAY_SHARE = 0.01  # so many shared texts get only the tables' warning of overlap


@dataclass(frozen=True)
class Draw:
    """What decides a run's training rows, besides the study file."""

    seed: int = 0  # of the sample and of the folds
    fold: int | None = None  # the fold to leave out
    is_sampled: bool = True  # False for all the rows that any seed could draw


@dataclass(frozen=True, eq=False)
class RunRows:
    train: PairSet  # from the training set
    extras: list[PairSet]  # from each `extra_train`
    joined: PairSet  # both together. Its labels are the model's classes
    early_stopping: PairSet | None  # set aside under cross-validation without a validation split


def fold_numbers(resolver: Resolver, ref: str, seed: int) -> NDArray[np.intp]:
    """Return the fold of each labelled training row. All models get the same folds for a seed."""
    pairs, number = resolver.labelled_rows(ref), resolver.splits(ref).folds
    assert number is not None
    with resolver.error_context(f"data.{pairs.name}.folds"):
        return resolver.memoize(
            ("folds", ref, seed), lambda: folds.fold_numbers(pairs, number, seed)
        )


def scored_fold_numbers(resolver: Resolver, ref: str, seed: int) -> NDArray[np.intp]:
    """Return the fold of each row that cross-validation predicts, including out-of-scope rows."""
    splits = resolver.splits(ref)
    assert splits.held_out is not None and splits.folds is not None
    labelled_folds = fold_numbers(resolver, ref, seed)
    return folds.with_out_of_scope(splits.held_out, labelled_folds, splits.folds, seed)


def check_other_training_sets(resolver: Resolver, condition: TrainedCondition) -> None:
    """Guard a cross-validated set against the model's earlier stages and its `extra_train`.

    Each fold drops the extra rows that it must not see, but all folds share the earlier stages.
    """
    scored, model = resolver.labelled_rows(str(condition.request.train)), condition.model
    earlier = [(stage.unsampled or stage).rows for stage in condition.stages[:-1]]
    for rows in earlier:
        has_texts = checks.overlap(rows, scored) > _STRAY_SHARE * len(scored.rows)
        if has_texts or folds.shares_group(rows, scored).any():
            shared = f"{rows.unit}s" if has_texts else f"values of {scored.group}"
            with resolver.error_context(f"models.{model}.after"):
                raise SpecError(
                    f"{rows.name} shares {shared} with {scored.name}, so the first stage would "
                    f"train on rows that the folds hold out. Take those rows out of {rows.name}, "
                    "or list it under `extra_train`, where each fold drops such rows."
                )
    extras = [resolver.extra_rows(extra) for extra in condition.recipe.extra_train]
    for key, others in (("after", earlier), ("extra_train", extras)):
        for rows in others:
            if scored.group and not (rows.citation or folds.matching_group_column(rows, scored)):
                with resolver.error_context(f"models.{model}.{key}"):
                    raise SpecError(
                        f'{rows.name} has no column "{scored.group}", so any of its rows that were '
                        f"made from rows of {scored.name} would leak into the folds. Add that "
                        "column, and leave it empty in rows that come from elsewhere."
                    )


def rows_for(resolver: Resolver, request: ConditionRequest, draw: Draw) -> RunRows:
    """Return a run's rows. Models that get the same rows share one object."""
    ref, recipe = request.train, request.recipe
    assert isinstance(recipe, TrainedRecipe) and ref is not None
    splits, limit = resolver.splits(ref), resolver.spec.train_rows if draw.is_sampled else None
    size = request.train_rows or limit if draw.is_sampled else None
    lacks_validation = recipe.uses_validation and splits.validation is None
    stops_early = bool(splits.folds) and lacks_validation and not request.is_trial

    def choose() -> RunRows:
        available, held_out, early_stopping = resolver.memoize(
            ("available", ref, draw.seed, draw.fold, stops_early),
            lambda: _set_aside(resolver, ref, draw, stops_early),
        )
        train = resolver.sample(available, size, draw.seed)
        with resolver.error_context(f"models.{request.model}.extra_train"):
            extras = [
                resolver.sample(resolver.extra_rows(extra), limit, draw.seed)
                for extra in recipe.extra_train
            ]
            usable = extras
            for part in filter(None, (held_out, early_stopping)):
                usable = [folds.without_linked_rows(extra, part) for extra in usable]
            joined = training_rows.joined(train, usable, recipe)
        return RunRows(train, extras, joined, early_stopping)

    key = ("rows", ref, size, draw, stops_early, recipe.extra_train, recipe.non_entailment)
    return resolver.memoize(key, choose)


def _set_aside(
    resolver: Resolver, ref: str, draw: Draw, stops_early: bool
) -> tuple[PairSet, PairSet | None, PairSet | None]:
    """Return the rows that may be trained on, the fold to score, and rows for early stopping."""
    available, held_out, early_stopping = resolver.labelled_rows(ref), None, None
    if draw.fold is not None:
        available, held_out = _divide(
            available, fold_numbers(resolver, ref, draw.seed) == draw.fold
        )
    if stops_early:
        with resolver.error_context(f"data.{available.name}.folds"):
            is_chosen = folds.early_stopping_rows(available, draw.seed)
        available, early_stopping = _divide(available, is_chosen)
        early_stopping = replace(early_stopping, split="early-stopping")
    return available, held_out, early_stopping


def _divide(pairs: PairSet, is_chosen: NDArray[np.bool_]) -> tuple[PairSet, PairSet]:
    """Return the other rows and the chosen rows."""
    return pairs.with_rows(pairs.rows[~is_chosen]), pairs.with_rows(pairs.rows[is_chosen])
