"""Warns before training of rows that cannot support a result, and of samples that have changed."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from seedwise import labels
from seedwise.data.pairs import PairSet
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.store.catalog import Run
from seedwise.wording import count, listing

_FEW_TEST_ROWS = 200  # a 95% interval is then up to 7 points either way


def warnings_about_rows(resolver: Resolver, conditions: Sequence[TrainedCondition]) -> list[str]:
    return [
        *_replaced_samples(resolver, conditions),
        *dict.fromkeys(_small_test_splits(resolver, conditions)),
        *dict.fromkeys(_classes_out_of_scope(conditions)),
        *_untrained_classes(conditions),
    ]


def _classes_out_of_scope(conditions: Sequence[TrainedCondition]) -> Iterator[str]:
    """Warn of an evaluated set that has the training set's out-of-scope label as a class."""
    for condition in conditions:
        label, train = condition.train.out_of_scope, condition.train.name
        for pairs in (p for p in condition.reported_sets if label in p.labels and not p.stress):
            yield (
                f"{label} is out of scope in {train}, but a class of {pairs.on}, where its rows "
                f'count as errors. Add out_of_scope = "{label}" to [data.{pairs.name}].'
            )


def _replaced_samples(resolver: Resolver, conditions: Sequence[TrainedCondition]) -> Iterator[str]:
    """Say which stored runs lose their place because they all had one sample, drawn row by row."""
    stored = [
        run
        for run in resolver.folder.catalog_or_empty().runs
        if run.condition.current and run.condition.role == "main"
    ]
    by_seed, by_group = dict[str, None](), dict[str, None]()
    for condition in conditions:
        new = condition.facts
        for run in (run for run in stored if run.condition.key == new.key):
            old = run.condition
            gains_seeds = new.has_seed_samples and not old.has_seed_samples
            gains_groups = new.has_group_samples and not old.has_group_samples
            if (gains_seeds or gains_groups) and _is_fixed_sample(resolver, run, condition):
                (by_group if gains_groups else by_seed)[new.model] = None
    kept = "The stored runs stay, and `seedwise scores --old` lists them."
    if by_seed:
        yield (
            f"Each seed now draws its own training sample, so {listing(by_seed, most=6)} will get "
            f"new runs. {kept} To keep one sample for all seeds, put sample_seed = 0 at the top of "
            "the study file."
        )
    if by_group:
        yield (
            f"Training samples now hold whole groups, so {listing(by_group, most=6)} will get new "
            f"runs. {kept}"
        )


def _is_fixed_sample(resolver: Resolver, run: Run, condition: TrainedCondition) -> bool:
    """Whether a finished run had as many rows as the condition asks for, from sample 0."""
    record = resolver.folder.run(run.id).record()
    if record is None or record.examples != condition.nominal_rows:
        return False
    if condition.train.group or condition.recipe.extra_train:  # the rows cannot be drawn again
        return True
    sample = resolver.training_rows(str(condition.request.train), condition.train_rows)
    return bool(record.identity["data"]["train"] == sample.fingerprint)


def _small_test_splits(resolver: Resolver, conditions: Sequence[TrainedCondition]) -> Iterator[str]:
    reported = (c for c in conditions if c.request.train in resolver.spec.train_of(c.model))
    for ref in dict.fromkeys(str(condition.request.train) for condition in reported):
        named, splits = resolver.library.find(ref)[0], resolver.splits(ref)
        test = splits.held_out
        if named.spec.file is None or named.builtin or splits.folds or test is None:
            continue
        if test.labelled >= min(_FEW_TEST_ROWS, splits.train.labelled):
            continue
        advice = f"put folds = 5 in [data.{named.name}]"
        if "shares" in named.spec.model_fields_set:
            advice += ", in place of `shares`"
        if named.name not in resolver.spec.data:
            advice = (
                "add a [data.NAME] table with this `file` and folds = 5, and put NAME in `train`"
            )
        yield (
            f"{test.on} has only {count(test.labelled, 'labelled row')}, too few to tell similar "
            f"models apart: a score can be off by {min(50, 98 / math.sqrt(test.labelled)):.0f} "
            f"points. To score many more rows by cross-validation, {advice}."
        )


def _untrained_classes(conditions: Sequence[TrainedCondition]) -> Iterator[str]:
    """Warn of evaluated rows whose class has no training row, as after a small `train_rows`."""
    by_result: dict[tuple[str, str], list[tuple[TrainedCondition, PairSet]]] = {}
    for condition in conditions:
        for pairs in (pairs for pairs in condition.reported_sets if not pairs.stress):
            by_result.setdefault((str(condition.facts.key), pairs.on), []).append(
                (condition, pairs)
            )
    keys_by_sentence: dict[str, dict[str, None]] = {}
    for (key, on), seeds in by_result.items():
        (condition, pairs), gold = seeds[0], max((_unlearnable(*seed) for seed in seeds), key=len)
        if len(gold):
            rows = f"{len(gold):,} of {pairs.labelled:,} rows of {on}"
            text = (
                f"{rows} have a class with no training row: {listing(sorted(set(gold)), most=8)}."
            )
            if condition.has_seed_rows and len({len(_unlearnable(*seed)) for seed in seeds}) > 1:
                text = f"depending on the seed, up to {rows} have a class with no training row."
            keys_by_sentence.setdefault(text, {})[key] = None
    advice = "Add training rows of each class, or raise `train_rows` if it is set."
    for text, keys in keys_by_sentence.items():
        yield f"{listing(keys, most=6)}: {text} {advice}"


def _unlearnable(condition: TrainedCondition, pairs: PairSet) -> pd.Series:
    """Return the labels of the set's rows whose class the model that scores them never sees."""
    if condition.folds and pairs in condition.joined_sets:
        folds = (fold for fold in condition.folds if isinstance(fold, TrainedCondition))
        return pd.concat([_unlearnable(fold, fold.evaluate[0]) for fold in folds])
    gold, missing = pairs.rows["label"], labels.missing_from(condition.classes, pairs.labels)
    missing = [label for label in missing if label != condition.train.out_of_scope]
    return gold[gold.isin([*condition.untrained_classes, *missing])]
