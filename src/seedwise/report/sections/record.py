"""The record of recipes, data, versions, hardware and time."""

import json
from collections import Counter

import pandas as pd

from seedwise.render import numbers
from seedwise.report.blocks import Block, Column, ReportTable, Section
from seedwise.report.context import Context, grouped
from seedwise.results.find_caveats import set_notes
from seedwise.results.table import Record, Table
from seedwise.results.view import set_name
from seedwise.spec.recipe import OVERRIDDEN, REMEDIES, Recipe
from seedwise.store import shareable
from seedwise.store.catalog import Run
from seedwise.tables import status
from seedwise.wording import duration, listing, ranges

_MOST_SIDE_BY_SIDE = 4


def section(study: Context) -> Section | None:
    tables = [_recipes(study), _data(study), _runs(study), _versions(study), _names(study)]
    blocks: list[Block] = [table for table in tables if len(table.table.frame)]
    return Section("record", "Record", blocks) if blocks else None


def _table(rows: list[Record], noted: bool = False) -> Table:
    """Whole numbers stay whole beside a missing value."""
    return Table(pd.DataFrame(rows, dtype=object), noted=noted)


def _is_set(key: str, settings: Record) -> bool:
    return settings.get(key) not in (None, Recipe.model_fields[key].default)


def _recipes(study: Context) -> ReportTable:
    rows = []
    for group in study.groups:
        if not (records := study.records(group)):
            continue
        entry, settings = group.runs[0], records[0].settings
        unused = {key for key, winner in OVERRIDDEN.items() if settings.get(winner) is not None}
        if records[0].reads(single=True) and entry.condition.origin == "trained":
            unused |= {"hypothesis_only", "truncate", "long"}
        unused |= {key for key in (*REMEDIES, "dynamics") if not _is_set(key, settings)}
        unused |= {"debias"} if "bias" in unused else set()
        used = {k: v for k, v in settings.items() if k not in unused and v not in (None, [])}
        used |= {k: json.dumps(v, ensure_ascii=False) for k, v in used.items() if k == "request"}
        row = {
            "model": entry.condition.model,
            "train": entry.condition.train,
            "origin": entry.condition.origin,
        }
        row |= {
            "checkpoint": records[0].source if group.fixed else None,
            "recipe": entry.condition.recipe,
        }
        rows.append(row | {k: listing(v) if isinstance(v, list) else v for k, v in used.items()})
    table = _table(rows)
    frame, rows = table.frame, table.records()
    keys = [str(key) for key in frame.columns if frame[key].notna().any()]
    caption = "Recipes. The hash changes with any setting that can change a model."
    if len(rows) <= _MOST_SIDE_BY_SIDE:
        columns = [Column.text("Setting", "key")]
        for number, row in enumerate(rows):
            name = study.name(row)
            taken = name in ("note", *(column.heading for column in columns))
            columns.append(Column.text(f"{name} ({number + 1})" if taken else name, str(number)))
        lines = [
            {"key": key, **{str(number): row[key] for number, row in enumerate(rows)}}
            for key in keys
            if key != "model"
        ]
        return ReportTable("recipes", caption, table, columns, lines)
    same = [key for key in keys[1:] if frame[key].nunique(dropna=False) == 1]
    if same:
        caption += " In all: " + ", ".join(f"{k} = {numbers.plain(rows[0][k])}" for k in same) + "."
    columns = [Column.text(key, key) for key in keys if key not in same]
    return ReportTable("recipes", caption, table, columns)


def _data(study: Context) -> ReportTable:
    rows, view = [], study.view
    used = {entry.condition.train for entry in study.runs if entry.condition.origin == "trained"}
    training = {name: info for name, info in study.catalog.training.items() if name in used}
    for name, known in training.items():
        row = {"set": name, "use": "training", "rows": known.rows, "labelled": known.rows}
        row |= {"labels": _balance(known.balance), "duplicates": known.duplicates, "seen": None}
        rows.append(
            row
            | {
                "fingerprint": known.fingerprint,
                "note": tuple(set_notes(study.catalog, name, known)),
            }
        )
    for on, info in study.sets.items():
        notes = tuple(set_notes(study.catalog, set_name(info), info))
        counts = Counter(view.gold(info).tolist())
        seen = {name: known.overlap.get(info.fingerprint) for name, known in training.items()}
        row = {"set": on, "use": "evaluation", "rows": info.rows, "labelled": info.labelled}
        row["labels"] = _balance({label: counts[n] for n, label in enumerate(info.labels)})
        row["duplicates"] = None
        row["seen"] = ", ".join(f"{n:,} in {name}" for name, n in seen.items() if n) or None
        rows.append(row | {"fingerprint": info.fingerprint, "note": notes})
    columns = [
        Column.text("Set", "set"),
        Column.text("Use", "use"),
        Column.whole("Rows", "rows"),
        Column.whole("Labelled", "labelled"),
        Column.text("Labels", "labels"),
        Column.whole(f"Repeated {study.unit}s", "duplicates"),
        Column.text("Seen in training", "seen"),
        Column.text("Fingerprint", "fingerprint"),
    ]
    return ReportTable(
        "data", "Data. The fingerprint identifies the rows.", _table(rows, True), columns
    )


def _balance(counts: dict[str, int]) -> str | None:
    return ", ".join(f"{label} {number:,}" for label, number in counts.items()) or None


def _runs(study: Context) -> ReportTable:
    rows = []
    of_entry = zip(study.runs, status.of_current_runs(study.view).records(), strict=True)
    runs = [{**row, "entry": entry} for entry, row in of_entry]
    for (model, train, role), own in grouped(
        runs, lambda r: (r["model"], r["train"], r["role"])
    ).items():
        entries: list[Run] = [row["entry"] for row in own]
        states = Counter(row["state"] for row in own)
        seconds = [row["seconds"] for row in own if row["seconds"] is not None]
        machines = (
            f"{machine.hardware}, {machine.precision}, {machine.path}"
            for record in filter(None, map(study.view.record, entries))
            for machine in record.machines
        )
        rows.append(
            {"model": model, "train": train, "purpose": status.PURPOSES[role]}
            | {"runs": ", ".join(f"{number} {state}" for state, number in states.items())}
            | {"seeds": ranges(e.seed for e in entries if e.seed is not None) or None}
            | {"truncated": max((row["truncated"] or 0 for row in own), default=0) or None}
            | {"hardware": "; ".join(dict.fromkeys(machines)) or None}
            | {"seconds": sum(seconds) if seconds else None}
        )
    columns = [
        Column.text("Model", "model"),
        Column.text("Trained on", "train"),
        Column.text("Purpose", "purpose"),
        Column.text("Runs", "runs"),
        Column.text("Seeds", "seeds"),
        Column.whole(f"Training {study.unit}s cut", "truncated"),
        Column.text("Hardware", "hardware"),
        Column(
            "Training time", lambda r: duration(r["seconds"]) if r["seconds"] else numbers.UNDEFINED
        ),
    ]
    caption = "Runs." + (
        " Time is summed over runs, which may have shared a machine."
        if any(row["seconds"] for row in rows)
        else ""
    )
    return ReportTable("runs", caption, _table(rows), columns)


def _names(study: Context) -> ReportTable:
    changed = study.renaming.changed
    rows = [
        {"shown": new, "kind": kind, "stored": shareable.name(old)}
        for (kind, old), new in changed.items()
    ]
    columns = [
        Column.text("Shown as", "shown"),
        Column.text("Kind", "kind"),
        Column.text("In the study", "stored"),
    ]
    caption = "Display names, and the names that commands take."
    return ReportTable("names", caption, _table(rows), columns, folded=True)


def _versions(study: Context) -> ReportTable:
    found: dict[str, dict[str, None]] = {}
    for record in filter(None, map(study.view.record, study.runs)):
        for name, version in record.versions.items():
            found.setdefault(name, {})[version] = None
    rows = [{"software": name, "version": ", ".join(each)} for name, each in found.items()]
    columns = [Column.text("Software", "software"), Column.text("Version", "version")]
    return ReportTable("versions", "Software that made the runs.", _table(rows), columns)
