"""A search's trials, scored on the validation split as the search scored them."""

import math
from typing import Any

import numpy as np

from seedwise.analysis import agreement, best_of, stability
from seedwise.results import fields, find_caveats, select
from seedwise.results.axes import condition_axes, fields_for_study
from seedwise.results.builder import TableBuilder, free_name
from seedwise.results.fields import COUNT, FLAG, SCORE, SETTING, Field
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, grouped
from seedwise.results.view import Group, Missing, StudyView, on_name
from seedwise.wording import count

_SEARCH = [
    fields.MODEL,
    fields.TRAIN.shown_if(True),
    fields.TRAIN_ROWS,
    fields.ON.meaning_here("The validation split"),
]
_LEADING = [*_SEARCH, fields.METRIC, fields.TRIAL]
_SETTING = Field("<key>", "Setting", SETTING, "The trial's value of each searched key")
_OUTCOME = [
    fields.SEEDS,
    fields.MEAN,
    fields.SD.if_any,
    *fields.hidden(*fields.MISSING_RUNS),
    Field("winner", "Winner", FLAG, "Whether the search chose this trial"),
]
FIELDS = [*_LEADING, _SETTING, *_OUTCOME]
EXPECTED_BEST_FIELDS = [
    *_SEARCH,
    fields.METRIC.shown_if(True),
    Field("trials", "Trials", COUNT, "The number of trials to choose among"),
    Field(
        "expected_best",
        "Expected best",
        SCORE,
        "The best validation score to expect from that many trials",
    ),
]
_NO_SEARCH = "No search trials. To run a search, give a model a `search` table in the study file."

Search = list[tuple[Group, Record]]  # its trials, in order of drawing


def _trials_by_search(query: Query) -> list[Search]:
    in_any_search = [(g, _trial_record(query.view, g)) for g in select.groups(query, "trial")]
    searches = grouped(in_any_search, lambda trial: trial[0].condition.key).values()
    return [sorted(search, key=lambda trial: trial[1]["trial"]) for search in searches]


def _trial_record(view: StudyView, group: Group) -> Record:
    condition, metric = group.condition, view.metric
    info = view.with_fingerprint(condition.validation, condition.train)
    scores = view.result(group, info).run_scores(metric) if info else np.empty(0)
    missing = view.missing(group, info) if info else Missing(frozenset(), (), 0)
    return {
        **condition_axes(view, condition),
        "on": on_name(info) if info else None,
        "metric": metric.name,
        "trial": condition.trial,
        "seeds": len(scores),
        "mean": agreement.defined_mean(scores),
        "sd": stability.sd(scores),
        "diverged": len(missing.diverged),
        "failed": len(missing.failures),
        "pending": len(group.runs) - len(scores) - len(missing.diverged) - len(missing.failures),
        "winner": condition.trial in view.winning_trials(group),
    }


def _missing_run_notes(record: Record) -> list[str]:
    fates = {
        "diverged": "diverged, so this trial cannot win",
        "failed": "failed",
        "pending": "still to come",
    }
    return [f"{count(record[name], 'run')} {fate}." for name, fate in fates.items() if record[name]]


def _note_search_state(table: TableBuilder, searches: list[Search]) -> None:
    if not searches:
        table.note(_NO_SEARCH)
    if any(record["pending"] for search in searches for _, record in search):
        table.note(*find_caveats.check_progress(table.view))


def trials(query: Query) -> Table:
    """List each search trial with its settings and its validation score."""
    searches = _trials_by_search(query)
    taken = fields.names_of([*fields_for_study(query.view, FIELDS), fields.NOTE])
    keys = (key for search in searches for group, _ in search for key in group.condition.searched)
    columns = {key: free_name(key, taken) for key in keys}
    settings = [Field(name, name, SETTING) for name in columns.values()]
    table = TableBuilder(query, [*_LEADING, *settings, *_OUTCOME])
    for group, record in (trial for search in searches for trial in search):
        values = {
            columns[key]: _list_as_text(value) for key, value in group.condition.searched.items()
        }
        table.add({**record, **values}, notes=_missing_run_notes(record))
    _note_search_state(table, searches)
    if searches:
        table.note(
            "These are validation scores. The winner's score is optimistic; `scores` has its "
            "held-out results."
        )
    return table.build()


def _list_as_text(value: Any) -> Any:
    return ", ".join(map(str, value)) if isinstance(value, list) else value


def expected_best(query: Query) -> Table:
    """Return the best validation score to expect from n of the trials, for each n."""
    searches = _trials_by_search(query)
    table = TableBuilder(query, EXPECTED_BEST_FIELDS)
    for search in searches:
        records = [record for _, record in search]
        means = [record["mean"] for record in records if not _missing_run_notes(record)]
        means = [mean for mean in means if not math.isnan(mean)]
        notes = []
        if left_out := len(records) - len(means):
            notes.append(f"Leaves out {count(left_out, 'trial')} that diverged or did not finish.")
        if not means:
            table.add(records[0], notes=notes)
            continue
        expected = best_of.expected_best(np.array(means), query.view.metric.sign * np.array(means))
        for n, best in enumerate(expected.tolist(), 1):
            table.add({**records[0], "trials": n, "expected_best": best}, notes=notes)
    _note_search_state(table, searches)
    return table.build()
