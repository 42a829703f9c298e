"""Training rows by how they were learnt."""

import numpy as np
import pandas as pd

from seedwise.analysis.data_map import REGIONS, DataMap, build_data_map
from seedwise.data.pairs import PAIR, SINGLE, core_columns
from seedwise.errors import SpecError, StoreError
from seedwise.labels import counts_as
from seedwise.results import find_caveats, select
from seedwise.results.builder import group_names, with_sizes
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Group, StudyView
from seedwise.store import training_text
from seedwise.store.catalog import Run
from seedwise.tables.predictions import joined
from seedwise.wording import count, listing

_FIELDS = (
    "model recipe train row id {} label seeds confidence variability correctness suggested region"
)
SUSPECT = "Suspect is not wrong: many such rows are only hard. Read them before you relabel."


def mapped(view: StudyView, group: Group) -> list[Run]:
    """Its finished runs that kept their dynamics."""
    records = (
        (entry, view.record(entry))
        for entry in group.runs
        if not entry.condition.is_windowed_variant
    )
    return [e for e, r in records if r and r.state == "done" and r.settings.get("dynamics")]


def datamap(query: Query, region: str | None = None, top: int | None = None) -> Table:
    """`top` counts within each model and training set."""
    view = query.view
    if not (groups := [group for group in select.groups(query) if mapped(view, group)]):
        raise SpecError(
            "No finished run here kept its training rows' probabilities. Set dynamics = true in "
            "the model's table, and run the study again, which trains that model anew."
        )
    return of_groups(view, groups, region, top)


def of_groups(
    view: StudyView, groups: list[Group], region: str | None = None, top: int | None = None
) -> Table:
    pieces = []
    caveats: list[Caveat | str] = []
    for group in groups:
        entries = mapped(view, group)
        rows, classes, found = _map_of(view, entries)
        order, sizes = found.order(region), pd.Series(found.regions).value_counts()
        tally = listing(f"{sizes.get(name, 0):,} {name}" for name in REGIONS)
        first = f" Showing {top:,}." if top is not None and top < len(order) else ""
        caveats += [f"{group.name}, over {count(len(entries), 'seed')}: {tally} rows.{first}"]
        caveats += _caveats(view, group, entries, found)
        columns = {
            **group_names(view, group),
            **{name: rows[name] for name in core_columns(rows)},
            "seeds": len(entries),
            **{name: getattr(found, name) for name in ("confidence", "variability", "correctness")},
            "suggested": pd.Series(np.array(classes)[found.likeliest]).where(found.answers > 0),
            "region": found.regions,
        }
        pieces.append(pd.DataFrame(columns).iloc[order[:top]])
    texts = [name for name in (*PAIR, *SINGLE) if any(name in piece for piece in pieces)]
    frame = joined(pieces, with_sizes(view, _FIELDS.format(" ".join(texts))))
    hidden = {"recipe", "row", "seeds", "correctness", "region"}
    shown = [name for name in frame if name not in hidden]
    return Table(frame, [SUSPECT, *caveats] if region in (None, "suspect") else caveats, shown)


def _map_of(view: StudyView, entries: list[Run]) -> tuple[pd.DataFrame, list[str], DataMap]:
    record = view.record(entries[0])
    assert record is not None
    rows = training_text.rows(view.folder, record.identity["data"]["train"])
    if rows is None:
        raise StoreError(
            f"{view.folder.path} lacks the text of {entries[0].condition.train}, which a data map needs. "
            "Unless it is a pack without text, run the study again, which retrains nothing."
        )
    codes, gold = rows["label"].factorize()
    right = np.array([[counts_as(each, own) for each in record.labels] for own in gold])[codes]
    runs = (view.folder.run(entry.id).dynamics(record.labels, len(rows)) for entry in entries)
    return rows, record.labels, build_data_map(runs, right)


def _caveats(view: StudyView, group: Group, entries: list[Run], found: DataMap) -> list[Caveat]:
    texts = []
    if weak := find_caveats.health(view, group).below_majority & {e.id for e in entries}:
        texts.append(
            f"{count(len(weak), 'run')} did not beat the majority baseline, so the map may show "
            "little but the rarer classes."
        )
    if more := len(group.runs) - len(entries):
        texts.append(f"The map leaves out {count(more, 'run')}, diverged or not finished.")
    if unseen := int((found.answers == 0).sum()):
        texts.append(f"Training ended before it reached {count(unseen, 'row')}.")
    if found.answers.max() <= len(entries):
        texts.append("With one epoch, the map also shows how early each row came. Train longer.")
    return [Kind.OTHER_CAUTION.about(group.name, text=text) for text in texts]
