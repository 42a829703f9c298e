"""The score of all seeds together, and whether that is better than a single seed's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seedwise.analysis import ensembles, intervals
from seedwise.analysis.ensembles import MIN_DRAWS, Combiner
from seedwise.analysis.intervals import Difference, Estimate
from seedwise.metrics.metric import Answers
from seedwise.results import comparisons, fields, find_caveats, slices, verdicts
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Caveat, Kind, caution, legend, remark
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.fields import SCORE, TEXT, Field
from seedwise.results.score_summary import interval_sources
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table
from seedwise.results.view import Result
from seedwise.wording import count

VOTE, MEAN_PROBABILITY = "vote", "mean_probability"
FIELDS = [
    *fields.RESULT,
    fields.METRIC.shown_if(True),
    fields.SEEDS,
    fields.EXAMPLES,
    fields.MEAN,
    fields.MIN.hidden.spare,
    fields.MAX.hidden.spare,
    Field(
        VOTE,
        "Vote",
        SCORE,
        "The score of the runs' majority vote. The earliest seed breaks ties",
    ),
    Field(MEAN_PROBABILITY, "Mean probability", SCORE, "The score of the runs' mean probabilities"),
    Field(
        "combined_by",
        "Combined by",
        TEXT,
        "The ensemble that the verdict is on: `mean_probability` if possible, or else `vote`",
    ).hidden,
    Field("ensemble", "Ensemble", SCORE, "The score of that ensemble").hidden,
    *fields.hidden(
        *fields.interval(
            "The 95% interval of `ensemble`, for the same number of new seeds", of="ensemble"
        )
    ),
    fields.A_MINUS_B.meaning_here("`ensemble` minus `mean`"),
    *fields.DIFFERENCE_INTERVAL,
    fields.P_UNADJUSTED,
    fields.P_ADJUSTED.spare,
    fields.VERDICT.meaning_here(
        "Whether the ensemble is `better` or `worse` than the average run, or else `inconclusive`"
    ),
    fields.CLUSTER,
    fields.SUMMARY,
]
_TIE = 1e-6  # a stored probability this close to the top one may be a tie


@dataclass(frozen=True, eq=False)
class _EnsembleSide(Side):
    """The side of a result's runs together."""

    estimate: Estimate = field(kw_only=True)

    @cached_property
    def estimates(self) -> list[Estimate]:
        return [self.estimate]


@dataclass(eq=False, kw_only=True)
class _EnsembleComparison(Comparison):
    """An ensemble minus the mean of its runs."""

    combined_by: str

    @cached_property
    def by_template(self) -> Difference | None:
        query, result = self.a.query, self.a.first
        if self.keys or not slices.is_hans(query.view, result.info):
            return None
        query = replace(query, cluster="template")
        combiner = _combiners(result, result.answers(query.metric))[self.combined_by]
        return _compare(query, result, {}, self.combined_by, combiner).difference


def ensemble(query: Query) -> Table:
    """Score all seeds as one ensemble, and test it against the mean single run."""
    table, compared = TableBuilder(query, FIELDS), []
    rows = [(keys, part, *_score(query, keys, part, notes)) for keys, part, notes in table.parts()]
    comparisons.assign_verdicts([comparison for *_, comparison in rows if comparison])
    for keys, part, record, notes, comparison in rows:
        if comparison:
            values, caveats = _judge(comparison)
            record, notes = record | values, [*notes, *caveats]
            compared.append(comparison)
            if not keys or len(rows) <= verdicts.MAX_SENTENCES:
                table.note_warnings(caveats)
        table.add_result(part, {"verdict": "inconclusive"} | record, keys, notes)
    _note_verdicts(table, compared)
    is_mixed = len({comparison.combined_by for comparison in compared}) > 1
    best = "max" if query.metric.higher_is_better else "min"
    return table.build(show=[best, *(["combined_by"] if is_mixed else [])])


def _score(
    query: Query, keys: slices.Keys, part: Result, caveats: Sequence[Caveat]
) -> tuple[Record, Notes, _EnsembleComparison | None]:
    """Score a result's runs alone and together, and compare the two if an ensemble has a score."""
    metric = query.metric
    notes: Notes = [*caveats, *find_caveats.why_no_value(part, metric)]
    if part.empty:
        return {}, notes, None
    runs = part.answers(metric)
    scores, combiners = metric.run_scores(runs), _combiners(part, runs)
    record: Record = {
        "mean": part.mean_over_runs(scores),
        "min": float(scores.min()),
        "max": float(scores.max()),
    }
    for name, combiner in combiners.items():
        record[name] = float(metric.run_scores(combiner.with_all_runs())[0])
    if VOTE not in combiners:
        notes.append(f"A vote has no probabilities, and so no {metric.title}.")
    if MEAN_PROBABILITY not in combiners:
        notes.append("mean_probability is undefined: it needs probabilities from every run.")
    elif VOTE in combiners and not _answers_follow_probabilities(part):
        # Mean probabilities would change the rule for answering too, and not only add runs.
        notes.append("The verdict is on the vote, as some answers are not the likeliest class.")
        del combiners[MEAN_PROBABILITY]
    judged = MEAN_PROBABILITY if MEAN_PROBABILITY in combiners else VOTE
    if judged not in combiners or math.isnan(record[judged]):
        return record, notes, None
    return record, notes, _compare(query, part, keys, judged, combiners[judged])


def _combiners(part: Result, runs: Answers) -> dict[str, Combiner]:
    """Return the ways to combine a result's runs that the metric and the stored files allow."""
    combiners: dict[str, Combiner] = {}
    if runs.probabilities is None:
        combiners[VOTE] = ensembles.Vote(runs)
    if _has_probabilities(part):
        combiners[MEAN_PROBABILITY] = ensembles.MeanProbability(runs, *_probabilities(part))
    return combiners


def _has_probabilities(result: Result) -> bool:
    """Return whether all runs have probabilities of the same labels, on every labelled row."""
    view, info = result.view, result.info

    def check() -> bool:
        stored = [view.probabilities(result.group, info.snapshot)[run.id] for run in result.runs]
        return all(
            run.probabilities is not None
            and set(run.facts.labels) == set(stored[0].facts.labels)
            and np.isfinite(run.probabilities[view.gold(info) >= 0]).all()
            for run in stored
        )

    return view.memoize(("has probabilities", info.snapshot, *sorted(result.run_ids)), check)


def _probabilities(part: Result) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """Return the runs' probabilities as [seeds, examples, labels], and each label's class."""
    stored, labels = part.view.probabilities(part.group, part.info.snapshot), part.facts[0].labels
    by_run = []
    for run in (stored[run.id] for run in part.runs):
        assert run.probabilities is not None
        by_run.append(run.probabilities[part.rows][:, list(map(run.facts.labels.index, labels))])
    return np.array(by_run), np.array(part.class_codes(labels))


def _answers_follow_probabilities(part: Result) -> bool:
    """Return whether each answer is a likeliest label. An import may have used a threshold."""
    probabilities, classes = _probabilities(part)
    is_top = probabilities >= probabilities.max(2, keepdims=True) - _TIE
    return bool((is_top & (classes == part.predicted[..., None])).any(2).all())


def _compare(
    query: Query, part: Result, keys: slices.Keys, combined_by: str, combiner: Combiner
) -> _EnsembleComparison:
    metric, single = query.metric, Side(query, [part])
    clusters = slices.clusters(part, query.cluster)
    score = ensembles.score_ensemble(metric, combiner, single.estimates[0], clusters, part.factors)
    together = _EnsembleSide(query, [part], estimate=score.estimate)
    return _EnsembleComparison(
        together, single, score.gain, metric.sign, keys, combined_by=combined_by
    )


def _judge(comparison: _EnsembleComparison) -> tuple[Record, list[Caveat]]:
    """Return the fields of a comparison that has its verdict, and the caveats on that verdict."""
    part, metric = comparison.a.first, comparison.a.query.metric
    model = part.group.model if part.group.condition.current else part.group.name
    how = "vote" if comparison.combined_by == VOTE else "ensemble"
    names = f"the {how} of {count(part.seeds, 'run')} of {model}", "the average single run"
    conclusion = verdicts.describe(comparison, names=names)
    low, high = intervals.interval(comparison.a.estimates[0])
    record = comparison.values() | {
        "combined_by": comparison.combined_by,
        "ensemble": comparison.a.value,
        "ensemble_ci_low": low,
        "ensemble_ci_high": high,
        "summary": conclusion.sentence,
    }
    # Unanswered rows are no flaw of this comparison: other runs answer them, which is a real gain.
    caveats = [caveat for caveat in conclusion.caveats if caveat.kind is not Kind.UNANSWERED_GAP]
    caveats += [*find_caveats.metric_remarks(part, metric), *_check_training_rows(part)]
    if math.isnan(comparison.difference.low):
        caveats.append(_why_no_interval(comparison))
    return record, caveats


def _check_training_rows(part: Result) -> list[Caveat]:
    """Say that the runs together were trained on more rows than one run, if they were."""
    if part.seeds < 2 or not (part.folds or part.group.condition.has_seed_samples):
        return []
    own = (
        "a different training sample"
        if part.group.condition.has_seed_samples
        else "different folds"
    )
    return [
        caution(
            f"Each seed has {own}, so the ensemble has seen more rows than a single run. Part of "
            "a gain may come from those rows."
        )
    ]


def _why_no_interval(comparison: _EnsembleComparison) -> Caveat:
    part, metric = comparison.a.first, comparison.a.query.metric
    if part.draws >= MIN_DRAWS:
        return find_caveats.why_no_interval(part, metric, comparison.b.estimates[0])
    if not part.factors:
        return remark(f"No interval for an ensemble of fewer than {MIN_DRAWS} runs.")
    factor = next(run.factor.name for run in part.runs if run.factor)
    seeds = ", and as many seeds if it has more than one" if len(part.factors) > 1 else ""
    return remark(f"No interval: an ensemble needs at least {MIN_DRAWS} levels of {factor}{seeds}.")


def _note_verdicts(table: TableBuilder, compared: Sequence[_EnsembleComparison]) -> None:
    """Add the verdicts as sentences, or a count of them if there are many, and the legend."""
    tested = [record for record in table.records if not math.isnan(record["ci_low"])]
    outcomes = [record["verdict"] for record in tested]
    if len(tested) > verdicts.MAX_SENTENCES:
        words = ("better", "worse", "inconclusive")
        tally = ", ".join(f"{word} in {outcomes.count(word):,}" for word in words)
        table.note(f"Of {len(tested):,} rows with an interval, the ensemble is {tally}.")
    else:
        table.note(*(record["summary"] for record in tested))
    if "inconclusive" in outcomes:
        table.note(verdicts.NOT_EQUAL)
    judged = {comparison.combined_by for comparison in compared}
    which = judged.pop() if len(judged) == 1 else "the ensemble"
    text = (
        "vote: the runs' majority vote. mean_probability: the class with the highest mean "
        "probability."
    )
    if compared:
        text += f" difference: {which} minus mean"
        sources = interval_sources(table.query)
        text += f", with a paired 95% interval over {sources}." if tested else "."
    table.note(legend(text))
    if len(tested) > 1:
        table.note(verdicts.HOLM)
    table.note_direction()
    table.note_clusters()
