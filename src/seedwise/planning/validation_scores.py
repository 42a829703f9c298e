"""Choices between stored runs. They read validation predictions and nothing else."""

import math

import numpy as np

from seedwise.data.pairs import PairSet
from seedwise.data.samples import sampled
from seedwise.errors import SpecError
from seedwise.metrics.metric import Metric
from seedwise.planning.training_rows import classes_of, labelled
from seedwise.store.catalog import Catalog, Run
from seedwise.store.folder import Folder
from seedwise.store.run_folder import RunFolder
from seedwise.wording import listing


def require_scorable(metric: Metric, train: PairSet, validation: PairSet, rows: int | None) -> None:
    """Raises if no run could get a value on the rows that choices are made on."""
    gold = classes_of(sampled(labelled(validation), rows))
    even = np.full((len(gold), len(train.labels)), 1 / len(train.labels))
    value = metric.of_outputs(np.zeros_like(gold), even, train.labels, gold, validation.labels)
    if len(gold) and math.isnan(value):
        raise SpecError(
            f"early stopping and search choose by {metric.title}, but the {len(gold):,} rows of "
            f"{validation.on} lack a class that it needs. Give more rows, or another `metric`."
        )


def validation_score(run: RunFolder, validation: PairSet, metric: Metric) -> float | None:
    """NaN for a run that diverged, and None for one that has not been scored yet."""
    if validation.fingerprint not in run.evaluated():
        record = run.record()
        return math.nan if record and record.state == "diverged" else None
    stored = run.predictions(validation.fingerprint, metric.needs_probabilities)
    gold = classes_of(validation)
    known = gold >= 0
    found = None if stored.probabilities is None else stored.probabilities[known]
    return metric.of_outputs(
        stored.codes[known], found, stored.facts.labels, gold[known], validation.labels
    )


def ranked(folder: Folder, catalog: Catalog, entries: list[Run]) -> list[tuple[Run, float]]:
    """A condition's runs that have a validation score, best first; ties go to the earlier.

    The `validation` of each returned entry names the split that ranked it.
    """
    scored = set.intersection(*(folder.run(entry.id).evaluated() for entry in entries))
    splits = catalog.validation_splits(entries[0].condition, scored)
    if len(splits) > 1:
        raise SpecError(
            f"{entries[0].condition.model} has predictions on several validation splits: "
            f"{listing(info.on for info in splits)}. Name the seed with --seed. `seedwise scores "
            "--per-seed` lists each seed's scores."
        )
    if not splits:
        return []
    (info,) = splits
    condition = entries[0].condition.replace(validation=info.fingerprint)
    entries = [entry.model_copy(update={"condition": condition}) for entry in entries]
    validation, metric = folder.pairs(info), catalog.chosen_metric
    scores = [(e, validation_score(folder.run(e.id), validation, metric)) for e in entries]
    known = [(entry, value) for entry, value in scores if value is not None and value == value]
    return sorted(known, key=lambda pair: -metric.sign * pair[1])
