"""Can a model's confidence be trusted, and does a temperature help?"""

import math
from dataclasses import replace

import numpy as np

from seedwise.analysis import intervals, paired, stability, votes
from seedwise.analysis.operating_point import Tuning
from seedwise.analysis.temperature import UnfitError
from seedwise.data.pairs import vote_column
from seedwise.metrics import ACCURACY, BRIER, ECE, LOG_LOSS
from seedwise.metrics.metric import Answers
from seedwise.results import calibration_verdicts, fields, find_caveats, prompt_checks, slices
from seedwise.results.axes import run_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.choosing import Tuned
from seedwise.results.fields import NUMBER, SHARE, TEXT, Field
from seedwise.results.health_caveats import describe_failure
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table
from seedwise.results.tuned_parts import tuned_parts, tuning_sources
from seedwise.results.verdicts import FRACTIONS, MAX_SENTENCES
from seedwise.results.view import Result
from seedwise.wording import count, listing

_METRICS = (ECE, BRIER, LOG_LOSS)
_ALL_0_OR_1 = (
    "The model's probabilities are all 0 or 1, so they show no confidence, and log loss is clipped."
)
_ECE = Field("ece", "Error", SHARE, "The expected calibration error (ECE)")
_BRIER = Field("brier", "Brier", NUMBER, "The Brier score").spare
_LOG_LOSS = Field("log_loss", "Log loss", NUMBER, "The log loss")
_SCALED = "The same measures after temperature scaling"
_MEASURES = [
    fields.EXAMPLES,
    fields.ACCURACY.hidden,
    Field("confidence", "Confidence", SHARE, "The mean probability of the predicted class").hidden,
    _ECE,
    fields.ECE_FLOOR,
    *fields.hidden(*fields.interval("The 95% interval of `ece`", SHARE, of="ece")),
    Field(
        "verdict",
        "Confidence is",
        TEXT,
        "`calibrated`, `overconfident`, `underconfident`, `miscalibrated` (in both directions) or "
        "`inconclusive`",
    ).hidden,
    _BRIER,
    _LOG_LOSS,
    fields.TEMPERATURE,
    fields.sd_of(fields.TEMPERATURE),
    Field("ece_scaled", "Error, scaled", SHARE, _SCALED).hidden,
    Field("brier_scaled", "Brier, scaled", NUMBER, _SCALED).hidden,
    Field("log_loss_scaled", "Log loss, scaled", NUMBER, _SCALED).hidden,
    Field(
        "temperature_verdict",
        "Scaled is",
        TEXT,
        "The effect of the temperature on held-out rows: `better`, `worse` or `inconclusive`",
    ).hidden,
    Field(
        "jsd",
        "JSD",
        NUMBER,
        "The Jensen–Shannon distance (natural logarithms) between the unscaled probabilities and "
        "the human votes",
    ).hidden,
    Field("tvd", "TVD", NUMBER, "The total variation distance to the human votes").hidden,
    fields.CHOSEN_ON.spare,
    fields.CLUSTER,
]
FIELDS = [*fields.RESULT, fields.SEEDS, *_MEASURES]
PER_SEED_FIELDS = [*fields.RESULT, *fields.ONE_RUN, *_MEASURES]


def calibration(query: Query, choose_on: str | None = None, per_seed: bool = False) -> Table:
    """Return each result's calibration measures, before and after temperature scaling."""
    table = TableBuilder(query, PER_SEED_FIELDS if per_seed else FIELDS)
    conclusions = []
    for keys, part, tuned, notes in tuned_parts(table, Tuning(True), choose_on, per_seed):
        record = run_axes(part.runs[0]) if per_seed else {}
        if not part.empty and not ECE.missing_input(answers := part.answers(ECE)):
            record |= _raw_scores(part, answers, query) | _distances_to_votes(part, answers, notes)
            is_hard = np.isin(answers.known_probabilities, (0, 1)).all()
            notes += [_ALL_0_OR_1] if is_hard else find_caveats.metric_remarks(part, LOG_LOSS)
            if isinstance(tuned, UnfitError):
                notes.append(f"No temperature, since {tuned}.")
            else:
                record |= _scaled_scores(part, answers, tuned, query)
            # Among the rows of one gold label, even a calibrated model's confidence is off.
            if is_hard or _is_uninformative(part) or "label" in query.by:
                record["temperature_verdict"] = None
            else:
                record["verdict"] = calibration_verdicts.judge_confidence(record)
        else:
            notes += find_caveats.why_no_value(part, ECE)
        notes += prompt_checks.check_similarities(part.view, part.group.runs[0])
        table.add_result(part, record, keys, notes)
        if record.get("verdict"):
            sentences = calibration_verdicts.describe_calibration(
                table.records[-1], part.group.name, FRACTIONS.score
            )
            conclusions.append(" ".join(sentences))
    is_brief = not (query.by or per_seed) and len(conclusions) <= MAX_SENTENCES
    table.note(*(conclusions if is_brief else ()))
    return _build_with_legend(table, ["verdict"] if conclusions and not is_brief else [])


def _is_uninformative(part: Result) -> bool:
    """Return whether the model reads no text or failed to learn. It may still be calibrated."""
    return part.view.is_baseline(part.group) or bool(describe_failure(part.view, part.group))


def _mean_scores(part: Result, answers: Answers, suffix: str = "") -> Record:
    return {m.name + suffix: part.mean_over_runs(m.run_scores(answers)) for m in _METRICS}


def _raw_scores(part: Result, answers: Answers, query: Query) -> Record:
    """Return the calibration measures before any temperature is applied."""
    clusters = slices.clusters(part, query.cluster)
    estimate = intervals.estimate(ECE, answers, clusters, part.factors, part.is_cross_validated)
    low, high = intervals.interval(estimate)
    return {
        **_mean_scores(part, answers),
        "accuracy": part.mean(ACCURACY),
        "confidence": part.mean_over_runs(answers.probability_of(answers.predicted).mean(1)),
        "ece_floor": estimate.floor,
        "ece_ci_low": low,
        "ece_ci_high": high,
    }


def _scaled_scores(part: Result, answers: Answers, tuned: Tuned, query: Query) -> Record:
    """Return the temperature, the metrics after it is applied, and whether it helps."""
    merged = [part.merged(run.probabilities, run.labels) for run in tuned.outputs]
    scaled = replace(answers, probabilities=np.array(merged))
    temperatures = np.array([rule.temperature for rule in tuned.rules])
    clusters, by_folds = slices.clusters(part, query.cluster), part.is_cross_validated
    estimates = paired.estimates(LOG_LOSS, scaled, answers, clusters, part.factors, (by_folds,) * 2)
    scores = _mean_scores(part, scaled, "_scaled")
    ece_change = scores["ece_scaled"] - part.mean_over_runs(ECE.run_scores(answers))
    return {
        **scores,
        "temperature": part.mean_over_runs(temperatures),
        "temperature_sd": stability.sd(temperatures),
        "temperature_verdict": calibration_verdicts.judge_temperature(
            intervals.difference(*estimates), ece_change
        ),
        "chosen_on": tuned.chosen_on,
    }


def _distances_to_votes(part: Result, answers: Answers, notes: Notes) -> Record:
    """Return `jsd` and `tvd`, and add to `notes` if some rows have no votes."""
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
    vote_shares = counts[has_votes] / counts[has_votes].sum(1, keepdims=True)
    model = answers.known_probabilities[:, has_votes]
    return {
        "jsd": part.mean_over_runs(votes.jensen_shannon(model, vote_shares).mean(1)),
        "tvd": part.mean_over_runs(votes.total_variation(model, vote_shares).mean(1)),
    }


def _build_with_legend(table: TableBuilder, show: list[str]) -> Table:
    if table.records:
        table.note(
            "ece is the expected calibration error: the gap between confidence and accuracy. "
            "ece_floor is the error that a calibrated run would show by chance. Lower is better."
        )
    if sources := tuning_sources(table):
        show += ["ece_scaled", "chosen_on"] if len(sources) > 1 else ["ece_scaled"]
        table.note(
            f"Each run's temperature is fitted on {listing(sources, 'or')}. A temperature above 1 "
            "means that the run is overconfident. ece_scaled is the error after scaling."
        )
    if any(not math.isnan(record["tvd"]) for record in table.records):
        show += ["jsd", "tvd"]
        table.note("jsd and tvd are distances to the human votes, before temperature scaling.")
    return table.build(show)
