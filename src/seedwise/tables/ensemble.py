"""The score of all seeds together: by vote, and by mean probability."""

import math
from dataclasses import replace

import numpy as np

from seedwise.analysis import agreement
from seedwise.metrics.counts import Floats
from seedwise.metrics.metric import Metric
from seedwise.results import find_caveats
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.caveats import Caveat
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Result


def ensemble(query: Query) -> Table:
    metric = query.metric
    table = TableBuilder(query, f"{NAMES} metric seeds examples mean min max vote mean_probability")
    for keys, part, notes in table.parts():
        record = {
            **names(part),
            "metric": metric.name,
            "seeds": part.seeds,
            "examples": part.examples,
        }
        record |= dict.fromkeys(["mean", "min", "max", "vote", "mean_probability"], math.nan)
        own: list[Caveat | str] = [*find_caveats.no_value(part, metric)]
        if not part.empty:
            runs = part.run_scores(metric)
            record |= {
                "mean": part.mean(metric),
                "min": float(runs.min()),
                "max": float(runs.max()),
            }
            if metric.needs_probabilities:
                own.append(f"A vote has no probabilities, and so no {metric.title}.")
            else:
                vote = agreement.plurality(part.predicted, len(part.classes))
                answers = replace(part.labels_only(metric), predicted=vote[None])
                record["vote"] = float(metric.run_scores(answers)[0])
            if (mean := _mean_probabilities(part)) is None:
                own.append("No mean_probability without every run's probabilities.")
            else:
                record["mean_probability"] = _of_mean(part, metric, *mean)
        table.add(record, keys, [*notes, *own])
    table.note("vote: the seeds' commonest answer. mean_probability: their likeliest on average.")
    table.note_direction()
    best = "max" if metric.higher_is_better else "min"
    return table.build(f"model on metric positive seeds mean {best} vote mean_probability")


def _of_mean(part: Result, metric: Metric, mean: Floats, order: list[str]) -> float:
    """The likeliest class is chosen first, and merged afterwards."""
    codes, mean = np.array(part.codes_of(order)), mean[part.rows]
    merged = part.merged(mean, order) if metric.needs_probabilities else mean
    predicted = codes[np.nan_to_num(mean).argmax(1)]
    answers = replace(
        part.labels_only(metric), predicted=predicted[None], probabilities=merged[None]
    )
    return float(metric.run_scores(answers)[0])


def _mean_probabilities(result: Result) -> tuple[Floats, list[str]] | None:
    """[rows of the set, the model's labels], and those labels."""
    view = result.view

    def load() -> tuple[Floats, list[str]] | None:
        total, order = np.zeros(1), view.predictions(result.runs[0], result.info).facts.labels
        for entry in result.runs:
            stored = view.predictions(entry, result.info, probabilities=True)
            if stored.probabilities is None or set(stored.facts.labels) != set(order):
                return None
            total = total + stored.probabilities[:, [stored.facts.labels.index(n) for n in order]]
        is_whole = np.isfinite(total[view.gold(result.info) >= 0]).all()
        return (total / result.seeds, order) if is_whole else None

    return view.memoize(("mean probabilities", result.info.snapshot, *sorted(result.run_ids)), load)
