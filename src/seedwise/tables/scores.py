"""Scores over seeds: the summary, and the score of each run."""

from seedwise.data.builtin import BUILT_IN
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.calibration_error import ECE
from seedwise.metrics.macro_f1 import MACRO_F1
from seedwise.results import fields, find_caveats, prompt_checks, published_scores, select, slices
from seedwise.results.axes import run_axes
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import FLAG, SCORE, SHARE, TEXT, Field
from seedwise.results.health import run_health
from seedwise.results.score_summary import SCORE_FIELDS, note_intervals, summarise_score
from seedwise.results.select import Query
from seedwise.results.table import Table

_FLOOR = fields.ECE_FLOOR.meaning_here(
    "With `--metric ece`: the ECE of a perfectly calibrated run on this many rows"
)
_ANSWER_MASS = Field(
    "answer_mass",
    "Probability on the answers, %",
    SHARE,
    "With `--by prompt`: a local model's total probability for the allowed answers (median over "
    "rows)",
).if_any
FIELDS = [
    *fields.RESULT,
    *SCORE_FIELDS,
    _FLOOR,
    _ANSWER_MASS,
    fields.PUBLISHED.if_any,
    Field("published_source", "Source", TEXT, "Where that accuracy was published").hidden,
]
_CHOSEN_METRIC = Field("<metric>", "Score", SCORE, "The chosen metric, if not accuracy or macro-F1")
PER_SEED_FIELDS = [
    *fields.RESULT,
    *fields.ONE_RUN,
    fields.HARDWARE,
    fields.EXAMPLES,
    fields.ACCURACY,
    fields.MACRO_F1,
    _CHOSEN_METRIC,
    Field(
        "collapsed",
        "Collapsed",
        FLAG,
        "Whether the run predicts almost only one class on its held-out split",
    ).if_any,
]


def scores(query: Query) -> Table:
    """Return each result's score over seeds, with its interval."""
    is_ece, is_plain_accuracy = query.metric is ECE, query.metric is ACCURACY and not query.by
    is_by_prompt = set(query.by) in ({slices.PROMPT}, {slices.WORDING})
    is_by_prompt &= any(g.is_prompted and not g.is_zero_shot for g in select.groups(query))
    applies = {_FLOOR: is_ece, _ANSWER_MASS: is_by_prompt}
    table = TableBuilder(query, [field for field in FIELDS if applies.get(field, True)])
    for keys, part, caveats in table.parts():
        record, notes = summarise_score(part, query)
        if is_by_prompt:
            record["answer_mass"] = prompt_checks.answer_mass(part)
        if is_plain_accuracy and (published := published_scores.measured_score(part)):
            record |= {"published": published.accuracy, "published_source": published.source}
            table.note(published_scores.explanation())
            notes += published.notes
        if not query.by and (builtin := BUILT_IN.get(part.info.name)) and builtin.hint:
            table.note(builtin.hint)
        table.add_result(part, record, keys, [*notes, *caveats])
    note_intervals(table)
    if is_by_prompt and any(record["answer_mass"] > 0 for record in table.records):
        table.note(
            "answer_mass: a local model's total probability for the allowed answers (median over "
            "rows)."
        )
    if is_ece:
        table.note(
            "ece_floor is the ECE of a perfectly calibrated run on this many rows; the interval "
            "allows for it. To compare models, the Brier score and log loss are more sensitive."
        )
    is_shown = {"examples": query.by, "macro_f1": is_plain_accuracy, "majority": not is_ece}
    return table.build(show=[name for name in is_shown if is_shown[name]])


def run_scores(query: Query) -> Table:
    metrics = {metric.name: metric for metric in (ACCURACY, MACRO_F1, query.metric)}
    declared = PER_SEED_FIELDS.copy()
    place = declared.index(_CHOSEN_METRIC)
    declared[place : place + 1] = map(_CHOSEN_METRIC.named, list(metrics)[2:])
    table = TableBuilder(query, declared)
    for keys, part, notes in table.parts():
        health = run_health(query.view, part.group)
        notes = [*find_caveats.why_no_value(part, query.metric), *notes]
        by_metric = {name: part.run_scores(metric) for name, metric in metrics.items()}
        for place, run in enumerate(part.runs):
            values = {
                **run_axes(run),
                "hardware": query.view.hardware(run),
                **{name: float(column[place]) for name, column in by_metric.items()},
                "collapsed": run.id in health.collapsed if run.id in health.judged else None,
            }
            table.add_result(part, values, keys, notes)
    if query.metric.positive is not None:
        table.note(f"{query.metric.name} is {query.metric.title}.")
    return table.build()
