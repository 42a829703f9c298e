"""Can a model's confidence be trusted, and does a temperature help?"""

import math
from dataclasses import replace

import numpy as np

from seedwise.analysis import intervals, stability, votes
from seedwise.analysis.operating_point import Tuning
from seedwise.analysis.temperature import UnfitError
from seedwise.data.pairs import vote_column
from seedwise.metrics import ACCURACY, BRIER, ECE, LOG_LOSS
from seedwise.metrics.metric import Answers
from seedwise.results import find_caveats, slices
from seedwise.results.builder import NAMES, TableBuilder, names, shown_factors, shown_runs
from seedwise.results.caveats import Caveat
from seedwise.results.choosing import Judged
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.tuned_parts import run_fields, run_names, sources_of, tuned_parts
from seedwise.results.view import Result
from seedwise.wording import count, listing

_METRICS = (ECE, BRIER, LOG_LOSS)
_HARD = "Its probabilities are all 0 or 1, so it states no confidence, and log loss is clipped."
_NUMBERS = (
    "accuracy confidence ece ece_floor ece_ci_low ece_ci_high brier log_loss temperature "
    "temperature_sd ece_scaled brier_scaled log_loss_scaled jsd tvd"
)


def calibration(query: Query, choose_on: str | None = None, per_seed: bool = False) -> Table:
    runs = run_fields(query, per_seed)
    table = TableBuilder(query, f"{NAMES} {runs} examples {_NUMBERS} chosen_on cluster")
    for keys, part, found, notes in tuned_parts(table, Tuning(True), choose_on, per_seed):
        record = names(part) | run_names(part, per_seed) | dict.fromkeys(_NUMBERS.split(), math.nan)
        record |= {"examples": part.examples}
        record |= {"cluster": slices.cluster_column(query.view, part.info, query.cluster)}
        if not part.empty and not ECE.missing_input(answers := part.answers(ECE)):
            record |= _as_it_is(part, answers, query) | _against_votes(part, answers, notes)
            is_hard = np.isin(answers.known_probabilities, (0, 1)).all()
            notes += [_HARD] if is_hard else find_caveats.of_value(part, LOG_LOSS)
            if isinstance(found, UnfitError):
                notes.append(f"No temperature, since {found}.")
            else:
                record |= _scaled(part, answers, found)
        else:
            notes += find_caveats.no_value(part, ECE)
        table.add(record, keys, notes)
    has_votes = any(not math.isnan(record["tvd"]) for record in table.records)
    _explain(table, has_votes)
    fitted = ["ece_scaled", "chosen_on"][: len(sources_of(table))]
    built = table.build(
        f"model on {shown_runs(table)} ece ece_floor brier log_loss temperature "
        f"{' '.join(fitted)} {'jsd tvd' if has_votes else ''}",
        if_any=f"train {shown_factors(query.view)}",
    )
    return replace(built, spare=["brier", "chosen_on"])


def _as_it_is(part: Result, answers: Answers, query: Query) -> Record:
    estimate = intervals.estimate(ECE, answers, slices.clusters(part, query.cluster), part.factors)
    low, high = intervals.interval(estimate)
    return {
        **{
            metric.name: part.mean_of(metric.run_scores(answers))
            for metric in (ACCURACY, *_METRICS)
        },
        "confidence": part.mean_of(answers.probability_of(answers.predicted).mean(1)),
        "ece_floor": estimate.floor,
        "ece_ci_low": low,
        "ece_ci_high": high,
    }


def _scaled(part: Result, answers: Answers, found: Judged) -> Record:
    merged = [part.merged(run.probabilities, run.labels) for run in found.outputs]
    answers = replace(answers, probabilities=np.array(merged))
    temperatures = np.array([rule.temperature for rule in found.rules])
    return {
        **{
            f"{metric.name}_scaled": part.mean_of(metric.run_scores(answers)) for metric in _METRICS
        },
        "temperature": part.mean_of(temperatures),
        "temperature_sd": stability.sd(temperatures),
        "chosen_on": found.chosen_on,
    }


def _against_votes(part: Result, answers: Answers, notes: list[Caveat | str]) -> Record:
    info = part.info
    if not info.has_votes:
        return {}
    rows = part.view.rows(info).iloc[part.rows]
    counts = rows[[vote_column(label) for label in info.labels]].fillna(0).to_numpy(np.float64)
    counts = part.merged(counts, info.labels)
    has_votes = counts.any(1)
    if lacking := int((~has_votes).sum()):
        notes.append(f"jsd and tvd leave out {count(lacking, info.unit)} without votes.")
    if not has_votes.any():
        return {}
    people = counts[has_votes] / counts[has_votes].sum(1, keepdims=True)
    model = answers.known_probabilities[:, has_votes]
    return {
        "jsd": part.mean_of(votes.jensen_shannon(model, people).mean(1)),
        "tvd": part.mean_of(votes.total_variation(model, people).mean(1)),
    }


def _explain(table: TableBuilder, has_votes: bool) -> None:
    if not table.records:
        return
    table.note(
        "ece is the gap between confidence and accuracy, and ece_floor what a calibrated run would "
        "show on as many rows. Lower is better throughout."
    )
    if sources := sources_of(table):
        table.note(
            f"Each run's temperature is fitted on {listing(sources, 'or')}. Above 1, the run is "
            "overconfident. ece_scaled is the error with it applied."
        )
    if has_votes:
        table.note("jsd and tvd are distances to the human votes, without the temperature.")
