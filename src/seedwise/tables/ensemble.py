"""The score of all seeds together: by vote, and by mean probability."""

from dataclasses import replace

import numpy as np

from seedwise.analysis import agreement
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results import fields, find_caveats
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import SCORE, Field
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table
from seedwise.results.view import Result

FIELDS = [
    *fields.RESULT,
    fields.METRIC.shown_if(True),
    fields.SEEDS,
    fields.EXAMPLES,
    fields.MEAN,
    fields.MIN.hidden,
    fields.MAX.hidden,
    Field(
        "vote",
        "Vote",
        SCORE,
        "The score of the runs' commonest answer. The earliest seed breaks ties",
    ),
    Field(
        "mean_probability", "Mean probability", SCORE, "The score of the runs' mean probabilities"
    ),
]


def ensemble(query: Query) -> Table:
    """Score all seeds as one ensemble, by vote and by mean probability."""
    metric, table = query.metric, TableBuilder(query, FIELDS)
    for keys, part, caveats in table.parts():
        record: Record = {}
        notes: Notes = [*caveats, *find_caveats.why_no_value(part, metric)]
        if not part.empty:
            scores = part.run_scores(metric)
            record = {
                "mean": part.mean(metric),
                "min": float(scores.min()),
                "max": float(scores.max()),
            }
            if metric.needs_probabilities:
                notes.append(f"A vote has no probabilities, and so no {metric.title}.")
            else:
                vote = agreement.plurality(part.predicted, len(part.classes))
                answers = replace(part.labels_only(metric), predicted=vote[None])
                record["vote"] = float(metric.run_scores(answers)[0])
            if (mean := _mean_probabilities(part)) is None:
                notes.append("No mean_probability without every run's probabilities.")
            else:
                record["mean_probability"] = _score_probabilities(part, metric, *mean)
        table.add_result(part, record, keys, notes)
    table.note("vote: the seeds' commonest answer. mean_probability: their likeliest on average.")
    table.note_direction()
    return table.build(show=["max" if metric.higher_is_better else "min"])


def _score_probabilities(part: Result, metric: Metric, mean: Floats, labels: list[str]) -> float:
    """Score mean probabilities. The top class is picked before two-way scoring merges any."""
    codes, mean = np.array(part.class_codes(labels)), mean[part.rows]
    merged = part.merged(mean, labels) if metric.needs_probabilities else mean
    predicted = codes[np.nan_to_num(mean).argmax(1)]
    answers = replace(
        part.labels_only(metric), predicted=predicted[None], probabilities=merged[None]
    )
    return float(metric.run_scores(answers)[0])


def _mean_probabilities(result: Result) -> tuple[Floats, list[str]] | None:
    """Return the runs' mean probabilities as [rows of the set, labels], and those labels."""
    view = result.view

    def load() -> tuple[Floats, list[str]] | None:
        total, labels = np.zeros(1), result.facts[0].labels
        for run in result.runs:
            stored = view.predictions(run, result.info, probabilities=True)
            if stored.probabilities is None or set(stored.facts.labels) != set(labels):
                return None
            total = total + stored.probabilities[:, [stored.facts.labels.index(n) for n in labels]]
        is_complete = np.isfinite(total[view.gold(result.info) >= 0]).all()
        return (total / result.seeds, labels) if is_complete else None

    return view.memoize(("mean probabilities", result.info.snapshot, *sorted(result.run_ids)), load)
