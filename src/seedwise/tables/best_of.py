"""The score to expect from the best of n seeds."""

import math

import numpy as np

from seedwise.analysis.best_of import expected_best
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results import find_caveats
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Result
from seedwise.store.set_info import SetInfo


def best_of(query: Query) -> Table:
    metric, sign = query.metric, query.metric.sign
    table = TableBuilder(query, f"{NAMES} metric n expected_best expected_chosen")
    for _, result, notes in table.parts():
        start, own = {**names(result), "metric": metric.name}, []
        notes = [*find_caveats.no_value(result, metric), *notes]
        if result.empty or find_caveats.no_value(result, metric):
            table.add(start | {"expected_best": math.nan}, notes=notes)
            continue
        runs, split = result.run_scores(metric), _validation_split(result)
        validation = _validation_scores(result, split, metric) if split else None
        best, chosen = expected_best(runs, sign * runs), np.full(len(runs), np.nan)
        if split is None or validation is None:
            own.append("No expected_chosen without every run's validation predictions.")
        else:
            chosen = expected_best(runs, sign * validation)
            if split.fingerprint == result.info.fingerprint:
                own.append("This is the validation split, so expected_chosen flatters too.")
            elif result.group.condition.validation is None:
                own.append(f"expected_chosen chooses on {split.on}.")
        for n, (top, picked) in enumerate(zip(best.tolist(), chosen.tolist(), strict=True), 1):
            values = {"n": n, "expected_best": top, "expected_chosen": picked}
            table.add(start | values, notes=[*notes, *own])
    table.note(
        "expected_best: the best score of n seeds on this very set, which flatters. "
        "expected_chosen: the score of whichever of n is best on validation."
    )
    return table.build("model on metric positive n expected_best", if_any="train expected_chosen")


def _validation_split(result: Result) -> SetInfo | None:
    """Where several could choose, the one that belongs to the result's set."""
    scored = set.intersection(*map(result.view.evaluated, result.runs))
    splits = result.view.catalog.validation_splits(result.group.condition, scored)
    return next((i for i in splits if len(splits) == 1 or i.name == result.info.name), None)


def _validation_scores(result: Result, split: SetInfo, metric: Metric) -> Floats | None:
    scored = result.view.result(result.group, split).of_runs(result.run_ids)
    if scored.empty or scored.run_ids != result.run_ids:
        return None
    scores = scored.run_scores(metric)
    return None if np.isnan(scores).any() else scores
