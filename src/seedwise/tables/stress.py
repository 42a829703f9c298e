"""What edits that keep the meaning cost. Each run is set against itself, row by row."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seedwise.analysis import paired
from seedwise.analysis.intervals import Estimate
from seedwise.data.stress import STRESSES, described
from seedwise.errors import SpecError
from seedwise.results import comparisons, find_caveats, select, slices
from seedwise.results.builder import NAMES, TableBuilder, names
from seedwise.results.caveats import Caveat, Kind, remark, warning
from seedwise.results.comparisons import Side
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Group, Result
from seedwise.store.set_info import SetInfo
from seedwise.tables import scores
from seedwise.wording import capital, count, listing

_VALUES = "base mean drop drop_ci_low drop_ci_high flipped"
_FIELDS = f"{NAMES} stress metric seeds examples {_VALUES} cluster"
_HOW = "`seedwise evaluate DIR --on SET --stress NAME,NAME`, or `stress` in the study file"
_MANY_CUT = 0.01  # of a set's rows. Fewer can move a drop by less than a point


@dataclass(frozen=True)
class StressTest:
    """One group on an edit of one set."""

    group: Group
    source: SetInfo
    edited: SetInfo
    name: str


@dataclass(frozen=True, eq=False)
class _PairedSide(Side):
    estimate: Estimate | None = None

    @cached_property
    def estimates(self) -> list[Estimate]:
        return [self.estimate] if self.estimate else []


def stress(query: Query) -> Table:
    table, found = TableBuilder(query, _FIELDS), selected(query)
    if not found:
        where = " on the selected sets" if query.on else ""
        raise SpecError(f"No run has a stress test{where}. Add one with {_HOW}.")
    kept = table.usable([test.source for test in found])
    for test in (test for test in found if test.source.snapshot in kept):
        plain, edited = query.view.alike((test.group, test.source), (test.group, test.edited))
        notes = [*table.caveats_of_whole(plain, named=False), *_of_edit(table, test, edited)]
        runs = plain.run_ids & edited.run_ids
        if plain.seeds and edited.seeds and plain.run_ids != edited.run_ids:
            notes.append(_of_unshared_runs(len(runs)))
        # Slices and clusters are those of the plain texts, so that both sides have the same rows.
        for keys, part in slices.parts(plain.of_runs(runs), table.by):
            record, reasons = _record(query, part, edited)
            table.add({**record, "stress": test.name}, keys, [*reasons, *notes])
    _explain(table, found)
    return table.build(f"model on stress {_VALUES} {'examples' if query.by else ''}")


def selected(query: Query) -> list[StressTest]:
    """`on` names a set for all its stress tests, or SET+NAME for one."""
    view = query.view
    named = [info for name in query.on for info in select.editions(view, name)]
    found: dict[object, StressTest] = {}
    for group in select.groups(query):
        own = (info for info in view.catalog.sets if view.concerns(group, info))
        for info in sorted(own, key=lambda info: (view.unstressed(info).current, info.current)):
            source = view.unstressed(info)
            is_wanted = not named or info in named or source in named
            if info.stress and source is not info and is_wanted:
                test = StressTest(group, source, info, info.stress.name)
                # Of several editions, the last is the current one, or else the latest.
                found[group, source.on, test.name] = test
    sets, groups = [info.on for info in view.catalog.sets], select.groups(query)
    return sorted(found.values(), key=lambda t: (groups.index(t.group), sets.index(t.source.on)))


def _of_unshared_runs(shared: int) -> Caveat:
    if shared:
        return remark(f"This is over the {count(shared, 'run')} with both versions of the set.")
    return remark("No run has both versions of the set. Import both with --seeds, or with --fixed.")


def _record(query: Query, plain: Result, whole: Result) -> tuple[Record, list[Caveat]]:
    """`whole` is on the edited set, where an import may have taken some rows' labels away."""
    metric = query.metric
    plain = plain.of_examples(np.flatnonzero(np.isin(plain.rows, whole.rows)))
    edited = whole.of_runs(plain.run_ids).of_examples(np.searchsorted(whole.rows, plain.rows))
    record = {
        **names(plain),
        **dict.fromkeys(_VALUES.split(), math.nan),
        "metric": metric.name,
        "seeds": plain.seeds,
        "examples": plain.examples,
        "cluster": slices.cluster_column(query.view, plain.info, query.cluster),
    }
    if plain.empty:
        return record, find_caveats.undefined(plain)
    clusters = slices.clusters(plain, query.cluster)
    answers = plain.answers(metric), edited.answers(metric)
    before, after = paired.estimates(metric, *answers, clusters, plain.factors)
    found = comparisons.difference(
        _PairedSide(query, [plain], estimate=before), _PairedSide(query, [edited], estimate=after)
    )
    ends = (found.value, found.low, found.high)
    if not metric.higher_is_better:
        ends = (0.0 - found.value, 0.0 - found.high, 0.0 - found.low)
    record |= zip(("drop", "drop_ci_low", "drop_ci_high"), ends, strict=True)
    flips = np.not_equal(plain.answer_names, edited.answer_names).mean(1)
    record |= {"base": before.value, "mean": after.value, "flipped": plain.mean_of(flips)}
    notes = [*find_caveats.one_run(plain), *find_caveats.of_value(plain, metric)]
    if math.isnan(found.low):
        result, estimate = (edited, after) if before.has_interval else (plain, before)
        notes.append(find_caveats.no_interval(result, metric, estimate))
    return record, notes


def _of_edit(table: TableBuilder, test: StressTest, edited: Result) -> list[Caveat]:
    """Takes on what must be known of the edited side, and returns what belongs in its records."""
    own = table.caveats_of(edited, data=False)
    notes = (note for note in test.edited.notes if note not in test.source.notes)
    table.note(*(Kind.SET_NOTE.about(note=note) for note in notes))
    for caveat in _limits(test, edited):
        own.append(caveat)
        if caveat.kind is Kind.OTHER_WARNING:
            table.note(caveat)
    return own


def _limits(test: StressTest, edited: Result) -> Iterator[Caveat]:
    """Why a drop may not be what the edit costs."""
    view, edit, info = edited.view, STRESSES.get(test.name), test.edited
    record = view.record(edited.runs[0]) if edited.runs else None
    if not test.source.current:
        text = f"{test.source.on} has other rows by now. To test those, evaluate with --stress."
        yield warning(text)
    if record and record.settings.get("hypothesis_only") and edit and edit.side == "premise":
        yield remark(f"{test.group.name} does not read the premise, which {test.name} edits.")
        return
    stored = (view.predictions(entry, info).facts for entry in edited.runs)
    if cut := max((facts.truncated or 0 for facts in stored), default=0):
        text = (
            f"The length limit of {test.group.condition.model} cut {cut:,} of the "
            f"{count(info.rows, info.unit)} of {info.on}. There the edit may be lost or push out "
            "other words, so the drop is not the edit's alone. Raise max_length."
        )
        yield warning(text) if cut >= _MANY_CUT * info.rows else Kind.OTHER_CAUTION.about(text=text)


def edits(tests: list[StressTest]) -> str:
    """What each does, as one sentence."""
    is_single = all(test.source.single for test in tests)
    return "; ".join(dict.fromkeys(described(test.name, is_single) for test in tests)) + "."


def _explain(table: TableBuilder, found: list[StressTest]) -> None:
    query = table.query
    table.note(
        f"{capital(query.metric.title)} before (base) and after the edit (mean). drop: how much "
        f"worse it is, with a paired 95% interval over {scores.sources(query)}. flipped: the "
        "share of answers that change."
    )
    table.note(edits(found))
    table.note_clusters()
    tested, sets = {test.group for test in found}, {test.source.snapshot for test in found}
    others = (g for g, info in select.scored(replace(query, on=())) if info.snapshot in sets)
    if lacking := dict.fromkeys(group.name for group in others if group not in tested):
        table.note(f"No stress test yet: {listing(lacking)}.")
