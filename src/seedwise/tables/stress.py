"""What edits that keep the meaning cost. Each run is compared with itself, row by row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from seedwise.data.stress import STRESSES, describe_edit
from seedwise.errors import SpecError
from seedwise.results import comparisons, fields, find_caveats, select, slices
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import Caveat, Kind, caution, remark, warning
from seedwise.results.comparisons import Side
from seedwise.results.fields import SCORE, SHARE, TEXT, Field
from seedwise.results.score_summary import drop_values, interval_sources
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Group, Result, StudyView
from seedwise.store.set_info import SetInfo
from seedwise.wording import capital, count, listing

STRESS = Field("stress", "Stress test", TEXT, "The name of the edit")
FIELDS = [
    *fields.RESULT,
    STRESS,
    fields.METRIC,
    fields.SEEDS.hidden,
    fields.EXAMPLES,
    Field("base", "Plain", SCORE, "The score on the original rows"),
    Field("mean", "Edited", SCORE, "The score on the edited rows", is_answer=True),
    Field(
        "drop",
        "Drop",
        SCORE,
        "How much worse `mean` is than `base`",
    ),
    *fields.interval("The unadjusted 95% interval of `drop`", of="drop"),
    Field(
        "flipped",
        "Answers changed (%)",
        SHARE,
        "The share of answers on labelled rows that change, after any two-way merging",
    ),
    fields.CLUSTER,
]
_HOW_TO_ADD = "`seedwise evaluate DIR --on SET --stress NAME,NAME`, or `stress` in the study file"
_MIN_TRUNCATED_TO_WARN = 0.01  # share of rows. Fewer move a drop by less than a point


@dataclass(frozen=True)
class StressTest:
    """One group of runs, with a set and the edited copy of that set."""

    group: Group
    source: SetInfo
    edited: SetInfo
    name: str

    def results(self, view: StudyView) -> list[Result]:
        """Return the runs' results on the plain set and on the edited one."""
        return view.comparable_results((self.group, self.source), (self.group, self.edited))


def select_stress_tests(query: Query) -> list[StressTest]:
    """Return the query's tests. `on` names a set for all of its tests, or SET+NAME for one."""
    view = query.view
    named = [info for name in query.on for info in select.set_versions(view, name)]
    tests: dict[object, StressTest] = {}
    for group in select.groups(query):
        evaluated = (info for info in view.catalog.sets if view.has_or_expects(group, info))
        for info in sorted(
            evaluated, key=lambda info: (view.unstressed(info).current, info.current)
        ):
            source = view.unstressed(info)
            is_wanted = not named or info in named or source in named
            if info.stress and source is not info and is_wanted:
                test = StressTest(group, source, info, info.stress.name)
                # Of several versions, the last is the current one, or else the latest.
                tests[group, source.on, test.name] = test
    sets, groups = [info.on for info in view.catalog.sets], select.groups(query)
    return sorted(tests.values(), key=lambda t: (groups.index(t.group), sets.index(t.source.on)))


def require_stress_tests(query: Query) -> list[StressTest]:
    """Return the query's tests, or raise if there is none."""
    if tests := select_stress_tests(query):
        return tests
    where = " on the selected sets" if query.on else ""
    raise SpecError(f"No run has a stress test{where}. Add one with {_HOW_TO_ADD}.")


def with_same_runs_and_rows(plain: Result, edited: Result) -> tuple[Result, Result]:
    """Keep what both sides have. An import may have left some edited rows without a label."""
    _, in_plain, in_edited = np.intersect1d(plain.rows, edited.rows, return_indices=True)
    runs = plain.run_ids & edited.run_ids
    return (
        plain.take_runs(runs).take_examples(in_plain),
        edited.take_runs(runs).take_examples(in_edited),
    )


def describe_edits(tests: list[StressTest]) -> str:
    is_single = all(test.source.single for test in tests)
    return "; ".join(dict.fromkeys(describe_edit(test.name, is_single) for test in tests)) + "."


def stress(query: Query) -> Table:
    """Return the drop in score under each stress test, with its paired interval."""
    table, tests = TableBuilder(query, FIELDS), require_stress_tests(query)
    usable = table.usable_snapshots([test.source for test in tests])
    for test in (test for test in tests if test.source.snapshot in usable):
        plain, edited = test.results(query.view)
        notes = [
            *table.collect_caveats_of_whole(plain, named=False),
            *collect_edit_caveats(table, test, edited),
        ]
        runs = plain.run_ids & edited.run_ids
        if plain.seeds and edited.seeds and plain.run_ids != edited.run_ids:
            notes.append(_unshared_runs_note(len(runs)))
        # Slices and clusters are those of the plain texts, so that both sides have the same rows.
        for keys, part in slices.parts(plain.take_runs(runs), table.by):
            kept, kept_edited = with_same_runs_and_rows(part, edited)
            record, reasons = _measure_drop(query, kept, kept_edited)
            table.add_result(kept, {**record, "stress": test.name}, keys, [*reasons, *notes])
    _note_legend(table, tests)
    return table.build(show=["examples"] if query.by else [])


def _unshared_runs_note(shared: int) -> Caveat:
    if shared:
        return remark(
            f"This result uses only the {count(shared, 'run')} with both versions of the set."
        )
    return remark("No run has both versions of the set. Import both with --seeds, or with --fixed.")


def _measure_drop(query: Query, plain: Result, edited: Result) -> tuple[Record, list[Caveat]]:
    """Compare a part of the plain set with the same rows of the edited set."""
    if plain.empty:
        return {}, find_caveats.why_empty(plain)
    metric = query.metric
    sides = Side(query, [plain]), Side(query, [replace(edited, clustered_as=plain)])
    (before,), (after,) = (side.estimates for side in sides)
    difference = comparisons.difference(*sides, are_same_runs=True)
    record = drop_values("drop", difference, metric)
    flips = np.not_equal(plain.answer_names, edited.answer_names).mean(1)
    record |= {"base": before.value, "mean": after.value, "flipped": plain.mean_over_runs(flips)}
    notes = [*find_caveats.check_single_run(plain), *find_caveats.metric_remarks(plain, metric)]
    if math.isnan(difference.low):
        result, estimate = (edited, after) if before.has_interval else (plain, before)
        notes.append(find_caveats.why_no_interval(result, metric, estimate))
    return record, notes


def collect_edit_caveats(table: TableBuilder, test: StressTest, edited: Result) -> list[Caveat]:
    """Note the edited side's caveats under the table, and return those for its records."""
    caveats = table.collect_caveats(edited, data=False)
    notes = (note for note in test.edited.notes if note not in test.source.notes)
    table.note(*(Kind.SET_NOTE.about(note=note.text) for note in notes))
    on_drop = list(_drop_caveats(test, edited))
    table.note_warnings(on_drop)
    return [*caveats, *on_drop]


def _drop_caveats(test: StressTest, edited: Result) -> Iterator[Caveat]:
    """Yield the reasons why a drop may not be what the edit costs."""
    view, edit, info = edited.view, STRESSES.get(test.name), test.edited
    record = view.record(edited.runs[0]) if edited.runs else None
    if not test.source.current:
        text = (
            f"The rows of {test.source.on} have changed since this stress test. To test the "
            "current rows, evaluate with --stress."
        )
        yield warning(text)
    if record and record.settings.get("hypothesis_only") and edit and edit.side == "premise":
        yield remark(f"{test.group.name} does not read the premise, which {test.name} edits.")
        return
    if cut := max((facts.truncated or 0 for facts in edited.facts), default=0):
        text = (
            f"The length limit of {test.group.condition.model} truncated {cut:,} of the "
            f"{count(info.rows, info.unit)} of {info.on}. Truncation may remove the edit or other "
            "words, so the edit may not be the only cause of the drop. Raise max_length."
        )
        yield warning(text) if cut >= _MIN_TRUNCATED_TO_WARN * info.rows else caution(text)


def _note_legend(table: TableBuilder, tests: list[StressTest]) -> None:
    query = table.query
    table.note(
        f"{capital(query.metric.title)} before (base) and after the edit (mean). drop: how much "
        f"worse the edit makes it, with a paired 95% interval over {interval_sources(query)}. "
        "flipped: the share of answers that change."
    )
    table.note(describe_edits(tests))
    table.note_clusters()
    tested, sets = {test.group for test in tests}, {test.source.snapshot for test in tests}
    others = (g for g, info in select.scored(replace(query, on=())) if info.snapshot in sets)
    if lacking := dict.fromkeys(group.name for group in others if group not in tested):
        table.note(f"No stress test yet: {listing(lacking)}.")
