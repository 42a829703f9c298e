"""The score to expect from the best of n seeds."""

import math

import numpy as np

from seedwise.analysis.best_of import expected_best
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.tables import find_caveats
from seedwise.tables.builder import NAMES, TableBuilder, names
from seedwise.tables.select import Query
from seedwise.tables.table import Table
from seedwise.tables.view import Result


def best_of(query: Query) -> Table:
    metric, sign = query.metric, query.metric.sign
    table = TableBuilder(query, f"{NAMES} metric n expected_best expected_chosen")
    for _, result, notes in table.parts():
        start, own = {**names(result), "metric": metric.name}, []
        notes = [*find_caveats.no_value(result, metric), *notes]
        if result.empty or find_caveats.no_value(result, metric):
            table.add(start | {"expected_best": math.nan}, notes=notes)
            continue
        runs, validation = result.run_scores(metric), _validation_scores(result, metric)
        best, chosen = expected_best(runs, sign * runs), np.full(len(runs), np.nan)
        if validation is None:
            own.append("No expected_chosen without every run's validation predictions.")
        else:
            chosen = expected_best(runs, sign * validation)
            if result.group.first.validation == result.info.fingerprint:
                own.append("This is the validation split, so expected_chosen flatters too.")
        for n, (top, picked) in enumerate(zip(best.tolist(), chosen.tolist(), strict=True), 1):
            values = {"n": n, "expected_best": top, "expected_chosen": picked}
            table.add(start | values, notes=[*notes, *own])
    table.note(
        "expected_best: the best score of n seeds on this very set, which flatters. "
        "expected_chosen: the score of whichever of n is best on validation."
    )
    return table.build("model on metric positive n expected_best", if_any="train expected_chosen")


def _validation_scores(result: Result, metric: Metric) -> Floats | None:
    view, entry = result.view, result.group.first
    info = view.with_fingerprint(entry.validation, entry.train)
    scored = view.result(result.group, info).of_runs(result.runs) if info else None
    if scored is None or scored.empty or scored.runs != result.runs:
        return None
    scores = scored.run_scores(metric)
    return None if np.isnan(scores).any() else scores
