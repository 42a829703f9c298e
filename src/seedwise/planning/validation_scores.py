"""Choices between stored runs. They read validation predictions and nothing else."""

import math
from collections.abc import Sequence

import numpy as np

from seedwise.data.pairs import PairSet
from seedwise.data.samples import group_numbers, sampled
from seedwise.errors import SpecError
from seedwise.metrics.metric import Metric
from seedwise.planning.training_rows import class_codes, labelled
from seedwise.store.catalog import Catalog, Run
from seedwise.store.folder import Folder
from seedwise.store.run_folder import RunFolder
from seedwise.store.set_info import SetInfo
from seedwise.wording import listing


def require_groups(metric: Metric, sets: Sequence[PairSet], action: str) -> None:
    """Raise if the metric needs groups and no set has any. `action` says what uses the metric."""
    if metric.needs_groups and sets and all(pairs.group is None for pairs in sets):
        names = listing(dict.fromkeys(pairs.on for pairs in sets), "or", most=6)
        raise SpecError(
            f"{action} by {metric.title}, but there are no groups of rows in {names}. Name the "
            'column of groups with group = "COLUMN" in the set\'s [data] table, or choose another '
            "`metric`."
        )


def require_scorable(metric: Metric, train: PairSet, validation: PairSet, rows: int | None) -> None:
    """Raise if the validation rows lack groups or a class that the metric needs."""
    require_groups(metric, [validation], "early stopping and search choose")
    sample = sampled(labelled(validation), rows)
    gold = class_codes(sample)
    uniform = np.full((len(gold), len(train.labels)), 1 / len(train.labels))
    value = metric.score_outputs(
        np.zeros_like(gold), uniform, train.labels, gold, validation.labels, group_numbers(sample)
    )
    if len(gold) and math.isnan(value):
        raise SpecError(
            f"early stopping and search choose by {metric.title}, but the {len(gold):,} rows of "
            f"{validation.on} lack a class that this metric needs. Give more validation rows, or "
            "choose another `metric`."
        )


def validation_score(run: RunFolder, validation: PairSet, metric: Metric) -> float | None:
    """The run's stored score. NaN if the run diverged, and None if it is not scored yet."""
    if validation.fingerprint not in run.evaluated():
        record = run.record()
        return math.nan if record and record.state == "diverged" else None
    stored = run.predictions(validation.fingerprint, metric.needs_probabilities)
    gold = class_codes(validation)
    known = gold >= 0
    probabilities = None if stored.probabilities is None else stored.probabilities[known]
    groups = group_numbers(validation)[known] if validation.group else None
    return metric.score_outputs(
        stored.codes[known],
        probabilities,
        stored.facts.labels,
        gold[known],
        validation.labels,
        groups,
    )


def rank_on_validation(
    folder: Folder, catalog: Catalog, runs: Sequence[Run]
) -> tuple[list[tuple[Run, float]], SetInfo | None]:
    """A condition's runs with their validation scores, best first, and the split that gave them.

    Runs without a score are left out. Ties go to the earlier run.
    """
    scored = set.intersection(*(folder.run(run.id).evaluated() for run in runs))
    splits = catalog.validation_splits(runs[0].condition, scored)
    if len(splits) > 1:
        raise SpecError(
            f"{runs[0].condition.model} has predictions on several validation splits: "
            f"{listing(info.on for info in splits)}. Name the seed with --seed. `seedwise scores "
            "--per-seed` lists each seed's scores."
        )
    if not splits:
        return [], None
    validation, metric = folder.pairs(splits[0]), catalog.chosen_metric
    scores = [(run, validation_score(folder.run(run.id), validation, metric)) for run in runs]
    known = [(run, score) for run, score in scores if score is not None and not math.isnan(score)]
    return sorted(known, key=lambda pair: -metric.sign * pair[1]), splits[0]
