"""Goes through the results that a query selects, and collects a table's records and caveats."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from seedwise.data.further_columns import RESERVED
from seedwise.data.pairs import CORE_COLUMNS
from seedwise.errors import SpecError, suggestion
from seedwise.results import find_caveats, select, slices
from seedwise.results.caveats import WARNING, Caveat, Kind, gravest_first, warning
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, series
from seedwise.results.view import Group, Result, StudyView, on_name
from seedwise.store.catalog import Run
from seedwise.store.set_info import SetInfo
from seedwise.wording import listing

NAMES = "model recipe train on scoring"
# These stand under a table, and not in its records.
_OF_THE_WHOLE = {
    Kind.IN_PROGRESS,
    Kind.ONE_ANSWER,
    Kind.ONE_REPLY,
    Kind.UNKNOWN_TOKENS,
    Kind.MAY_BE_RENAMED,
    Kind.MIXED_HARDWARE,
    Kind.MIXED_PATHS,
    Kind.SET_NOTE,
    Kind.NESTED,
    Kind.CROSSED,
    Kind.PROMPTS,
    Kind.PROMPTS_AND_DRAWS,
}


def names(result: Result) -> Record:
    """The fields in `NAMES`."""
    own = {"on": on_name(result.info), "scoring": result.scoring}
    return group_names(result.view, result.group) | own


def group_names(view: StudyView, group: Group) -> Record:
    fields = with_sizes(view, "model recipe train").split()
    return {name: getattr(group.condition, name) for name in fields}


def with_sizes(view: StudyView, fields: str) -> str:
    """In a study with several sizes, `train_rows` follows `train`, and likewise for A and B."""
    return re.sub(r"\btrain(_[ab])?\b", r"\g<0> train_rows\1", fields) if view.has_sizes else fields


def factor_names(view: StudyView) -> str:
    """Only a study that needs these fields has them, since a set's column may be named alike."""
    entries = view.catalog.runs
    if any(entry.condition.origin == "prompted" for entry in entries):
        return "factor level prompt"
    return "factor level" if any(entry.factor for entry in entries) else ""


def shown_factors(view: StudyView) -> str:
    """Of `factor_names`. For a prompted run, `prompt` says all that the other two do."""
    is_needed = any(entry.factor and entry.prompt is None for entry in view.catalog.runs)
    return factor_names(view).removeprefix("" if is_needed else "factor level")


def factor_fields(entry: Run) -> Record:
    """With the seed, these tell apart runs that are nested or crossed."""
    if entry.factor is None:
        return {}
    fields: Record = {"factor": entry.factor.name, "level": entry.factor.level}
    return fields if entry.prompt is None else fields | {"prompt": entry.prompt}


class TableBuilder:
    """`fields` are the table's own, separated by spaces. The query's `by` columns follow `on`.

    Every record also gets `note`: its caveats, and why any of its values is undefined.
    """

    def __init__(self, query: Query, fields: str) -> None:
        self.query, self.view, self.by = query, query.view, list(dict.fromkeys(query.by))
        self.records: list[Record] = []
        self.caveats: list[Caveat | str] = []
        self._of_wholes: dict[object, list[Caveat]] = {}
        own = [*with_sizes(self.view, fields).split(), "note"]
        if query.metric.positive is not None and "metric" in own:
            own.insert(own.index("metric") + 1, "positive")
        taken = [*own, *(set(RESERVED) - set(CORE_COLUMNS))]
        self.renamed = {name: free_name(name, taken, self.by) for name in self.by}
        place = own.index("on") + 1 if "on" in own else 0
        self._fields = [*own[:place], *self.renamed.values(), *own[place:]]

    def selected(self) -> list[select.Scored]:
        """The query's groups and sets, less the sets that lack one of its columns."""
        found = select.scored(self.query)
        kept = self.usable([info for _, info in found])
        self.note(*find_caveats.open_searches(self.query))
        if not found:
            self.note(warning("No run has predictions that fit. `seedwise status` lists the runs."))
        return [(group, info) for group, info in found if info.snapshot in kept]

    def parts(self) -> Iterator[tuple[slices.Keys, Result, list[Caveat]]]:
        """Every selected result, cut by the query's columns, with the caveats for its records."""
        for group, info in self.selected():
            whole = self.view.result(group, info)
            notes = self.caveats_of(whole)
            for keys, part in slices.parts(whole, self.by):
                yield keys, part, [*find_caveats.undefined(part), *notes]

    def usable(self, infos: Sequence[SetInfo]) -> set[str]:
        """The snapshots that have the `by` columns.

        A column that no set has, or that a set named by the user lacks, is an error.
        """
        view, cluster = self.view, self.query.cluster
        distinct = {info.snapshot: info for info in infos}
        kept = set(distinct)
        for name in [*self.by, *([cluster] if cluster and cluster != slices.UNCLUSTERED else [])]:
            lacking = [i for i in distinct.values() if not slices.has(view, i, name, self.by)]
            sets = listing(map(on_name, lacking))
            if lacking and (self.query.on or len(lacking) == len(distinct)):
                known = dict.fromkeys(c for i in lacking for c in slices.columns(view, i))
                known.pop(name, None)
                raise SpecError(
                    f'There is no column "{name}" in {sets}.{suggestion(name, known)} '
                    f"The columns are {listing(known, most=40)}."
                )
            if lacking and name in self.by:
                kept -= {info.snapshot for info in lacking}
                self.note(f'Left out for want of a column "{name}": {sets}.')
            elif lacking:
                self.note(f'Not clustered on "{name}", for want of that column: {sets}.')
        for name in self.by:
            if any(slices.has_tags(view, info, name) for info in distinct.values()):
                self.note(f"A row counts under each of its tags in {name}, so slices overlap.")
        asked = distinct.values() if slices.PROMPT in self.by else ()
        both = [slices.PROMPT, slices.WORDING]
        if hidden := [i for i in asked if slices.cuts_runs(view, i, both) == slices.WORDING]:
            self.note(
                f"In {listing(map(on_name, hidden))}, `prompt` is the set's own column. For the "
                "models' prompts, use --by wording."
            )
        if distinct and not kept:
            raise SpecError(f"No one set has all of the columns {listing(self.by)}. Use fewer.")
        return kept

    def caveats_of(self, result: Result, named: bool = False, data: bool = True) -> list[Caveat]:
        """Takes on a whole result's caveats, and returns those that belong in its records.

        `named` is for records that rest on more than one result.
        """
        own, lacking = [], find_caveats.no_probabilities(result, self.query.metric)
        if lacking and self.query.metric_is_named:
            number = dict(lacking[0].values)["number"]
            some = "" if number == result.seeds else f" for {number} of its runs"
            cure = (
                "Some replies had no answer or no log-probabilities, so"
                if result.asked
                else "Import them, or"
            )
            raise SpecError(
                f"{self.query.metric.name} needs probabilities, and {result.group.name} has none "
                f"on {result.info.on}{some}. {cure} leave that model out."
            )
        for caveat in [
            *lacking,
            *find_caveats.of_runs(result),
            *(find_caveats.of_data(result) if data else ()),
        ]:
            if caveat.severity is WARNING or caveat.kind in _OF_THE_WHOLE:
                self.note(caveat)
            elif not named:
                caveat = replace(caveat, subject=None)
            if caveat.kind not in _OF_THE_WHOLE:
                own.append(caveat)
        return own

    def caveats_of_whole(self, part: Result, named: bool = True) -> list[Caveat]:
        """`caveats_of` the result that this is a part of."""
        key = part.group, part.info.snapshot, part.scoring, named
        if key not in self._of_wholes:
            whole = self.view.result(part.group, part.info, part.scoring == "two-way")
            self._of_wholes[key] = self.caveats_of(whole, named)
        return self._of_wholes[key]

    def add(
        self,
        record: Mapping[str, Any],
        keys: Mapping[str, Any] | None = None,
        notes: Iterable[Caveat | str] = (),
    ) -> None:
        sliced = {self.renamed[name]: value for name, value in (keys or {}).items()}
        record = {"positive": self.query.metric.positive, **record, **sliced}
        self.records.append({**record, "note": tuple(gravest_first(notes))})

    def note(self, *caveats: Caveat | str) -> None:
        self.caveats += caveats

    def note_clusters(self, templates: bool = True) -> None:
        """Say what the intervals are clustered on, and where if not everywhere.

        `templates` is false for a table that gives HANS's intervals by template too.
        """
        every = {record["on"] for record in self.records}
        for name in dict.fromkeys(r["cluster"] for r in self.records if r["cluster"]):
            sets = dict.fromkeys(r["on"] for r in self.records if r["cluster"] == name)
            rows = "Rows" if len(sets) == len(every) else f"In {listing(sets)}, rows"
            self.note(f"{rows} that share a value of {name} count as one draw.")
        by_row = {record["on"] for record in self.records if not record["cluster"]}
        for info in self.view.catalog.sets if templates and not self.query.cluster else ():
            if on_name(info) in by_row and slices.is_hans(self.view, info):
                self.note(Kind.BY_ROW.about(on=on_name(info)))

    def note_direction(self) -> None:
        if self.records and not self.query.metric.higher_is_better:
            self.note(f"A lower {self.query.metric.title} is better.")

    def build(self, shown: str, if_any: str = "train") -> Table:
        """People see `shown`, the `by` columns, and those of `if_any` that say something."""
        values = {name: [record.get(name) for record in self.records] for name in self._fields}
        frame = pd.DataFrame({name: series(column) for name, column in values.items()})
        wanted = {*shown.split(), *self.renamed.values()}
        sizes = "train_rows train_rows_a train_rows_b"
        optional = (name for name in f"{if_any} {sizes}".split() if name in values)
        wanted |= {name for name in optional if frame[name].dropna().astype(bool).any()}
        if "model" in values and "recipe" in values:
            names = [name for name in ("model", "train", "train_rows") if name in values]
            if len(frame[[*names, "recipe"]].drop_duplicates()) > len(
                frame[names].drop_duplicates()
            ):
                wanted.add("recipe")
        if "two-way" in values.get("scoring", ()):
            wanted.add("scoring")
        visible = [name for name in self._fields if name in wanted]
        return Table(frame, self.caveats, visible, noted=True, verbatim=[*self.renamed.values()])


def shown_runs(table: TableBuilder) -> str:
    """The fields that tell its records' runs apart: `run` only where seed and prompt do not."""
    nameless = (r.get("seed", 0) is None and "prompt" not in r for r in table.records)
    return "seed seeds run" if any(nameless) else "seed seeds"


def free_name(name: str, fields: Sequence[str], others: Sequence[str] = ()) -> str:
    """A user's column keeps its name unless a field has it."""
    free = name
    while free in fields or (free != name and free in others):
        free = f"by_{free}"
    return free
