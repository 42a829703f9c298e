"""The score to expect from the best of n seeds."""

import numpy as np

from seedwise.analysis.best_of import expected_best
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results import fields, find_caveats
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import COUNT, SCORE, Field
from seedwise.results.select import Query
from seedwise.results.table import Notes, Table
from seedwise.results.view import Result
from seedwise.store.set_info import SetInfo

FIELDS = [
    *fields.RESULT,
    fields.METRIC.shown_if(True),
    Field("n", "Seeds", COUNT, "The number of seeds to choose among"),
    Field(
        "expected_best", "Expected best", SCORE, "The expected best score of `n` seeds on this set"
    ),
    Field(
        "expected_chosen",
        "Expected, chosen",
        SCORE,
        "The expected score of the seed that is best on validation",
    ).if_any,
]


def best_of(query: Query) -> Table:
    """Return the score to expect from the best of n seeds, for each n."""
    metric, table = query.metric, TableBuilder(query, FIELDS)
    for _, result, caveats in table.parts():
        no_value = find_caveats.why_no_value(result, metric)
        notes: Notes = [*no_value, *caveats]
        if result.empty or no_value:
            table.add_result(result, {}, notes=notes)
            continue
        scores, split = result.run_scores(metric), _validation_split(result)
        validation = _validation_scores(result, split, metric) if split else None
        best, chosen = expected_best(scores, metric.sign * scores), np.full(len(scores), np.nan)
        if split is None or validation is None:
            notes.append(
                "expected_chosen is undefined: it needs validation predictions from every run."
            )
        else:
            chosen = expected_best(scores, metric.sign * validation)
            if split.fingerprint == result.info.fingerprint:
                notes.append("This is the validation split, so expected_chosen is optimistic too.")
            elif result.group.condition.validation is None:
                notes.append(f"For expected_chosen, the run is chosen on {split.on}.")
        for n, (top, picked) in enumerate(zip(best.tolist(), chosen.tolist(), strict=True), 1):
            values = {"n": n, "expected_best": top, "expected_chosen": picked}
            table.add_result(result, values, notes=notes)
    table.note(
        "expected_best: the best score of n runs on this set, which is optimistic. "
        "expected_chosen: the score of the run that is best of n on validation."
    )
    return table.build()


def _validation_split(result: Result) -> SetInfo | None:
    """Return the runs' validation split; of several, the one from the result's set."""
    scored = set.intersection(*map(result.view.evaluated, result.runs))
    splits = result.view.catalog.validation_splits(result.group.condition, scored)
    return next((i for i in splits if len(splits) == 1 or i.name == result.info.name), None)


def _validation_scores(result: Result, split: SetInfo, metric: Metric) -> Floats | None:
    scored = result.view.result(result.group, split).take_runs(result.run_ids)
    if scored.empty or scored.run_ids != result.run_ids:
        return None
    scores = scored.run_scores(metric)
    return None if np.isnan(scores).any() else scores
