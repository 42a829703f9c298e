"""Goes through the results that a query selects, and collects a table's records and caveats."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from seedwise.data.further_columns import RESERVED
from seedwise.data.pairs import CORE_COLUMNS
from seedwise.errors import SpecError, suggestion
from seedwise.results import find_caveats, prompt_checks, select, slices
from seedwise.results.axes import fields_for_study, result_axes
from seedwise.results.caveats import WARNING, Caveat, Kind, gravest_first, legend, warning
from seedwise.results.fields import METRIC, NOTE, POSITIVE, Field, names_of, set_column
from seedwise.results.repeated_sets import repeated_sets
from seedwise.results.select import Query
from seedwise.results.table import Notes, Record, Table, series
from seedwise.results.view import Result, on_name
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing

# These caveats stand under a table, and not in its records.
_TABLE_CAVEATS = {
    Kind.IN_PROGRESS,
    Kind.ONE_ANSWER,
    Kind.ONE_REPLY,
    Kind.UNKNOWN_TOKENS,
    Kind.MAY_BE_RENAMED,
    Kind.MIXED_HARDWARE,
    Kind.MIXED_PATHS,
    Kind.SET_NOTE,
    Kind.CROSS_VALIDATED,
    Kind.ONE_MODEL,
    Kind.FOLDS_UNKNOWN,
    Kind.NESTED,
    Kind.CROSSED,
    Kind.PROMPTS,
    Kind.PROMPTS_AND_DRAWS,
}


class TableBuilder:
    """Collects the records of a table with the given fields.

    The builder adds three things to those: the query's `by` columns after `on`, `positive` after
    `metric` if the metric is of one class, and `note` at the end.
    """

    def __init__(self, query: Query, fields: Sequence[Field]) -> None:
        self.query, self.view, self.by = query, query.view, list(dict.fromkeys(query.by))
        self.records: list[Record] = []
        self.caveats: Notes = []
        self._caveats_by_result: dict[object, list[Caveat]] = {}
        self.fields = [*fields_for_study(self.view, fields), NOTE]
        if query.metric.positive is not None and METRIC.name in names_of(self.fields):
            place = names_of(self.fields).index(METRIC.name)
            visibility = self.fields[place].visibility
            self.fields.insert(place + 1, replace(POSITIVE, visibility=visibility))
        names = names_of(self.fields)
        taken = [*names, *(set(RESERVED) - set(CORE_COLUMNS))]
        self.by_names = {column: free_name(column, taken, self.by) for column in self.by}
        place = names.index("on") + 1 if "on" in names else 0
        self.fields[place:place] = map(set_column, self.by_names.values())
        self._defaults: Record = {
            f.name: math.nan if f.kind.is_float else None for f in self.fields
        }
        self._defaults |= {"metric": query.metric.name, "positive": query.metric.positive}

    def selected(self) -> list[select.Scored]:
        """Return the query's groups and sets, without the sets that lack a `by` column."""
        scored = select.scored(self.query)
        usable = self.usable_snapshots([info for _, info in scored])
        self.note(*find_caveats.check_searches(self.query))
        repeats = {} if self.query.on else repeated_sets(self.view)
        shown = {info.fingerprint for _, info in scored}
        hidden = (i for i in self.view.catalog.sets if i.snapshot in repeats)
        self.note(*(repeats[info.snapshot] for info in hidden if info.fingerprint in shown))
        if not scored:
            self.note(
                warning(
                    "No run has predictions that match the selection. `seedwise status` lists the "
                    "runs."
                )
            )
        return [(group, info) for group, info in scored if info.snapshot in usable]

    def parts(self) -> Iterator[tuple[slices.Keys, Result, list[Caveat]]]:
        """Yield each slice of each selected result: its `by` values, its part and its caveats."""
        for group, info in self.selected():
            whole = self.view.result(group, info)
            notes = self.collect_caveats(whole)
            for keys, part in slices.parts(whole, self.by):
                yield keys, part, [*find_caveats.why_empty(part), *notes]

    def usable_snapshots(self, infos: Sequence[SetInfo]) -> set[str]:
        """Return the snapshots of the sets that have all `by` columns, and note the others."""
        view, cluster = self.view, self.query.cluster
        sets = [*{info.snapshot: info for info in infos}.values()]
        usable = {info.snapshot for info in sets}
        for column in self.by:
            if lacking := self._sets_lacking(column, sets):
                usable -= {info.snapshot for info in lacking}
                names = listing(map(on_name, lacking))
                self.note(f'These sets have no column "{column}", and are left out: {names}.')
        is_clustered = cluster not in (None, "", slices.UNCLUSTERED, *self.by)
        if is_clustered and (lacking := self._sets_lacking(str(cluster), sets)):
            names = listing(map(on_name, lacking))
            self.note(f'These sets have no column "{cluster}" to cluster on: {names}.')
        for column in self.by:
            if any(slices.has_tags(view, info, column) for info in sets):
                self.note(f"A row counts under each of its tags in {column}, so slices overlap.")
        if slices.PROMPT in self.by:
            both = [slices.PROMPT, slices.WORDING]
            if hiding := [
                i for i in sets if slices.first_run_column(view, i, both) == slices.WORDING
            ]:
                self.note(
                    f"In {listing(map(on_name, hiding))}, `prompt` is a column of the set. For the "
                    "models' prompts, use --by wording."
                )
        columns = (view.group_column(info, self.query.metric) for info in sets)
        if group_columns := dict.fromkeys(filter(None, columns)):
            names = listing(group_columns, "or")
            text = f"Rows with the same {names} are a group. A group is right if all its rows are."
            self.note(legend(text))
        if sets and not usable:
            raise SpecError(
                f"No set has all of the columns {listing(self.by)}. Give --by fewer columns."
            )
        return usable

    def _sets_lacking(self, column: str, sets: Sequence[SetInfo]) -> list[SetInfo]:
        """Return the sets without a column. Raise if all lack it, or if the user named the sets."""
        lacking = [info for info in sets if not slices.has_column(self.view, info, column, self.by)]
        if lacking and (self.query.on or len(lacking) == len(sets)):
            known = dict.fromkeys(c for info in lacking for c in slices.columns(self.view, info))
            known.pop(column, None)
            raise SpecError(
                f'There is no column "{column}" in {listing(map(on_name, lacking))}.'
                f"{suggestion(column, known)} The columns are {listing(known, most=40)}."
            )
        return lacking

    def collect_caveats(
        self, result: Result, named: bool = False, data: bool = True
    ) -> list[Caveat]:
        """Note an unsliced result's caveats under the table, and return those for its records.

        `named` keeps the model's name in them, for a record that rests on several results.
        `data` includes the caveats about the set's rows.
        """
        similarities = prompt_checks.check_similarities(self.view, result.group.runs[0])
        caveats = [
            *self._missing_probabilities(result),
            *self._divided_groups(result),
            *find_caveats.check_sampled_groups(result, self.query.metric),
            *(similarities if self.query.metric.needs_probabilities else ()),
            *find_caveats.check_runs(result),
            *(find_caveats.check_data(result) if data else ()),
        ]
        if data and result.info.out_of_scope_rows:
            self.note(describe_out_of_scope(self.view.unstressed(result.info)))
        self.note(*(c for c in caveats if c.severity is WARNING or c.kind in _TABLE_CAVEATS))
        return [
            caveat if named or caveat.severity is WARNING else replace(caveat, subject=None)
            for caveat in caveats
            if caveat.kind not in _TABLE_CAVEATS
        ]

    def _divided_groups(self, result: Result) -> list[Caveat]:
        """Return a caveat if the slices divide groups that the metric scores as a whole."""
        metric = self.query.metric
        if not slices.divides_groups(result, self.by, metric):
            return []
        return [Kind.DIVIDED_GROUPS.about(on=on_name(result.info), metric=metric.title)]

    def _missing_probabilities(self, result: Result) -> list[Caveat]:
        """Return a caveat if the metric lacks probabilities. Raise if the user named it."""
        caveats = find_caveats.check_probabilities(result, self.query.metric)
        if not caveats or not self.query.metric_is_named:
            return caveats
        number = dict(caveats[0].values)["number"]
        which_runs = "" if number == result.seeds else f" for {number} of its runs"
        advice = "Import the probabilities, or"
        if result.endpoint_usage:
            advice = "Some replies had no answer or no log-probabilities, so"
        elif result.group.condition.origin == "trained":
            advice = "Return probabilities from your function, or"
        raise SpecError(
            f"{self.query.metric.name} needs probabilities, and {result.group.name} has none "
            f"on {result.info.on}{which_runs}. {advice} leave that model out."
        )

    def collect_caveats_of_whole(self, part: Result, named: bool = True) -> list[Caveat]:
        """Call `collect_caveats`, once, for the unsliced result that `part` was cut from."""
        key = part.group, part.info.snapshot, part.scoring, named
        if key not in self._caveats_by_result:
            whole = self.view.result(part.group, part.info, part.scoring == "two-way")
            self._caveats_by_result[key] = self.collect_caveats(whole, named)
        return self._caveats_by_result[key]

    def add(
        self,
        record: Mapping[str, Any],
        keys: Mapping[str, Any] | None = None,
        notes: Iterable[Caveat | str] = (),
    ) -> None:
        """Add a record, with its slice's `by` values. A field that it lacks is undefined."""
        by_values = {self.by_names[column]: value for column, value in (keys or {}).items()}
        note = tuple(gravest_first(notes))
        self.records.append({**self._defaults, **record, **by_values, "note": note})

    def add_result(
        self,
        part: Result,
        values: Mapping[str, Any],
        keys: Mapping[str, Any] | None = None,
        notes: Iterable[Caveat | str] = (),
    ) -> None:
        """Add a record, and fill in its model, set, sizes and cluster from the result `part`."""
        cluster = slices.cluster_column(self.view, part.info, self.query.cluster)
        sample = {"seeds": part.seeds, "examples": part.examples, "cluster": cluster}
        self.add({**result_axes(part), **sample, **values}, keys, notes)

    def note(self, *caveats: Caveat | str) -> None:
        """Add caveats about the whole table."""
        self.caveats += caveats

    def note_warnings(self, caveats: Iterable[Caveat]) -> None:
        self.note(*(caveat for caveat in caveats if caveat.severity is WARNING))

    def note_clusters(self, templates: bool = True) -> None:
        """Note what the intervals are clustered on, and on which sets if not on all.

        `templates` is false for a table that needs no reminder about HANS's templates.
        """
        all_sets = {record["on"] for record in self.records}
        for column in dict.fromkeys(r["cluster"] for r in self.records if r["cluster"]):
            sets = dict.fromkeys(r["on"] for r in self.records if r["cluster"] == column)
            rows = "Rows" if len(sets) == len(all_sets) else f"In {listing(sets)}, rows"
            self.note(
                f"{rows} that share a value of {column} count as one cluster in the intervals."
            )
        unclustered = {record["on"] for record in self.records if not record["cluster"]}
        for info in self.view.catalog.sets if templates and not self.query.cluster else ():
            if on_name(info) in unclustered and slices.is_hans(self.view, info):
                self.note(Kind.BY_ROW.about(on=on_name(info)))

    def note_direction(self) -> None:
        """Note that a lower score is better, if that holds for the metric."""
        if self.records and not self.query.metric.higher_is_better:
            self.note(f"A lower {self.query.metric.title} is better.")

    def build(self, show: Collection[str] = (), hide: Collection[str] = ()) -> Table:
        """Return the table. `show` and `hide` override the visibility of the fields so named."""
        names = names_of(self.fields)
        frame = pd.DataFrame({n: series([record[n] for record in self.records]) for n in names})
        overrides = dict.fromkeys([*show, *self._distinguishing_fields(frame)], True)
        overrides |= dict.fromkeys(hide, False)
        fields = [f.shown_if(overrides[f.name]) if f.name in overrides else f for f in self.fields]
        return Table.from_fields(frame, fields, self.caveats, noted=True)

    def _distinguishing_fields(self, frame: pd.DataFrame) -> Iterator[str]:
        """Yield the hidden fields without which a reader could confuse records."""
        if "model" in frame and "recipe" in frame:
            key = [name for name in ("model", "train", "train_rows") if name in frame]
            if len(frame[[*key, "recipe"]].drop_duplicates()) > len(frame[key].drop_duplicates()):
                yield "recipe"
        if "scoring" in frame and (frame["scoring"] == "two-way").any():
            yield "scoring"
        unnumbered = (r["seed"] is None and r.get("prompt") is None for r in self.records)
        if "seed" in frame and any(unnumbered):
            yield "run"


def describe_out_of_scope(info: SetInfo) -> str:
    rows = count(info.out_of_scope_rows, f"out-of-scope {info.unit}")
    return f'{on_name(info)} has {rows} ("{info.out_of_scope}"), which ordinary scores leave out.'


def free_name(name: str, taken: Collection[str], other_columns: Collection[str] = ()) -> str:
    """Return the name of a user's column, with the prefix `by_` if a field has that name."""
    free = name
    while free in taken or (free != name and free in other_columns):
        free = f"by_{free}"
    return free
