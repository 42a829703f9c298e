"""A search's trials, scored on the validation split as the search scored them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from seedwise.analysis import agreement, best_of, stability
from seedwise.results import find_caveats, select
from seedwise.results.builder import TableBuilder, free_name, group_names
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Group, Missing, StudyView, on_name
from seedwise.wording import count

_FIELDS = "seeds mean sd diverged failed pending winner"
_NO_SEARCH = "No search trials. A model's `search` table in the study file asks for them."

Search = list[tuple[Group, Record]]


def _searches(query: Query) -> Iterator[Search]:
    """The trials of each model and training set, in order of drawing, with their records."""
    found: dict[object, Search] = {}
    for group in select.groups(query, "trial"):
        found.setdefault(group.condition.key, []).append((group, _record(query.view, group)))
    return (sorted(search, key=lambda trial: trial[1]["trial"]) for search in found.values())


def _record(view: StudyView, group: Group) -> Record:
    entry, metric = group.runs[0], view.metric
    info = view.with_fingerprint(entry.condition.validation, entry.condition.train)
    scores = view.result(group, info).run_scores(metric) if info else np.empty(0)
    missing = view.missing(group, info) if info else Missing(0, (), 0)
    return {
        **group_names(view, group),
        "on": on_name(info) if info else None,
        "metric": metric.name,
        "trial": entry.condition.trial,
        "seeds": len(scores),
        "mean": agreement.defined_mean(scores),
        "sd": stability.sd(scores),
        "diverged": missing.diverged,
        "failed": len(missing.failures),
        "pending": len(group.runs) - len(scores) - missing.diverged - len(missing.failures),
        "winner": entry.condition.trial in view.winning_trials(group),
    }


def _unfinished(record: Record) -> list[str]:
    fates = {"diverged": "diverged, so this trial cannot win", "failed": "failed"}
    fates["pending"] = "still to come"
    return [f"{count(record[name], 'run')} {fate}." for name, fate in fates.items() if record[name]]


def _caveats(table: TableBuilder, searches: list[Search]) -> None:
    if not searches:
        table.note(_NO_SEARCH)
    if any(record["pending"] for search in searches for _, record in search):
        table.note(*find_caveats.in_progress(table.view))


def trials(query: Query) -> Table:
    searches = list(_searches(query))
    own = f"model train on metric trial {_FIELDS} note".split()
    keys = (key for search in searches for group, _ in search for key in group.condition.searched)
    columns = {key: free_name(key, own) for key in keys}
    settings = " ".join(columns.values())
    table = TableBuilder(query, f"model train on metric trial {settings} {_FIELDS}")
    for group, record in (trial for search in searches for trial in search):
        values = {columns[key]: _flat(value) for key, value in group.condition.searched.items()}
        table.add({**record, **values}, notes=_unfinished(record))
    _caveats(table, searches)
    if searches:
        table.note("Validation scores. The winner's is optimistic; `scores` has its fresh seeds.")
    built = table.build(f"model train on trial {settings} seeds mean winner", if_any="sd")
    return replace(built, verbatim=list(columns.values()))


def _flat(value: Any) -> Any:
    return ", ".join(map(str, value)) if isinstance(value, list) else value


def expected_best(query: Query) -> Table:
    """The best validation score to expect from n of the trials, for each n."""
    searches = list(_searches(query))
    table = TableBuilder(query, "model train on metric trials expected_best")
    for search in searches:
        records = [record for _, record in search]
        means = [record["mean"] for record in records if not _unfinished(record)]
        means = [mean for mean in means if not math.isnan(mean)]
        notes = []
        if left_out := len(records) - len(means):
            notes.append(f"Leaves out {count(left_out, 'trial')} that diverged or did not finish.")
        if not means:
            table.add({**records[0], "expected_best": math.nan}, notes=notes)
            continue
        expected = best_of.expected_best(np.array(means), query.view.metric.sign * np.array(means))
        for n, best in enumerate(expected.tolist(), 1):
            table.add({**records[0], "trials": n, "expected_best": best}, notes=notes)
    _caveats(table, searches)
    return table.build("model train on metric trials expected_best")
