"""The record of recipes, data, versions, hardware and time."""

import json
from collections import Counter

import pandas as pd

from seedwise.render import numbers
from seedwise.report.blocks import Block, Column, Columns, ReportTable, Section
from seedwise.report.context import Context
from seedwise.report.sections.methods_conditions import row_span, scored_records, span
from seedwise.results.fields import COUNT, MODEL, TEXT, TRAIN, Field
from seedwise.results.find_caveats import set_notes
from seedwise.results.run_states import PURPOSES, current_run_states
from seedwise.results.table import Record, Table, grouped
from seedwise.spec.network_recipes import OVERRIDDEN, REMEDIES, TransformerRecipe
from seedwise.store import shareable
from seedwise.wording import duration, listing, ranges

_MAX_SIDE_BY_SIDE = 4
_MAX_LABELS = 12  # the counts of more labels would fill a page
_HASH_LENGTH = 8


def section(study: Context) -> Section | None:
    tables = [
        _recipes_table(study),
        _data_table(study),
        _runs_table(study),
        _versions_table(study),
        _display_names_table(study),
    ]
    blocks: list[Block] = [table for table in tables if len(table.table.frame)]
    return Section("record", "Record", blocks) if blocks else None


def _is_changed(key: str, settings: Record) -> bool:
    """Return whether a setting differs from its default."""
    return settings.get(key) not in (None, TransformerRecipe.model_fields[key].default)


def _recipes_table(study: Context) -> ReportTable:
    rows = []
    for group in study.groups:
        if not (records := study.records(group)):
            continue
        condition, settings = group.condition, records[0].settings
        unused = {key for key, winner in OVERRIDDEN.items() if settings.get(winner) is not None}
        if records[0].reads(single=True) and condition.origin == "trained":
            unused |= {"hypothesis_only", "truncate", "long"}
        unused |= {
            key for key in (*REMEDIES, "dynamics", "batch_groups") if not _is_changed(key, settings)
        }
        unused |= {"debias"} if "bias" in unused else set()
        used = {k: v for k, v in settings.items() if k not in unused and v not in (None, [], {})}
        used |= {
            k: json.dumps(v, ensure_ascii=False) for k, v in used.items() if isinstance(v, dict)
        }
        row = {"model": condition.model, "train": condition.train, "origin": condition.origin}
        checkpoint = records[0].source if group.fixed and condition.origin != "trained" else None
        row |= {"rows": row_span(scored_records(study, group)) or None, "checkpoint": checkpoint}
        if not condition.is_imported:  # an import's hashes are only of its name
            row |= {"recipe": condition.recipe, "condition": condition.hash[:_HASH_LENGTH] or None}
        rows.append(row | {k: listing(v) if isinstance(v, list) else v for k, v in used.items()})
    table = Table(pd.DataFrame(rows, dtype=object))
    frame, rows = table.frame, table.records()
    keys = [str(key) for key in frame.columns if frame[key].notna().any()]
    caption = "Recipes."
    if "rows" in keys:
        caption += " Rows are those that each run was trained on."
    if "recipe" in keys:
        caption += " The recipe's hash covers the settings."
    if "condition" in keys:
        caption += " The condition's hash covers the settings and the training rows."
    if len(rows) <= _MAX_SIDE_BY_SIDE:
        columns = [Field("key", "Setting", TEXT)]
        for number, row in enumerate(rows):
            name = study.row_name(row)
            taken = name in ("note", *(column.heading for column in columns))
            columns.append(Field(str(number), f"{name} ({number + 1})" if taken else name, TEXT))
        lines = [
            {"key": key, **{str(number): row[key] for number, row in enumerate(rows)}}
            for key in keys
            if key != "model"
        ]
        return ReportTable("recipes", caption, table, columns, lines)
    same = [key for key in keys[1:] if frame[key].nunique(dropna=False) == 1]
    if same:
        caption += (
            " The same in all recipes: "
            + ", ".join(f"{k} = {numbers.plain(rows[0][k])}" for k in same)
            + "."
        )
    columns = [Field(key, key, TEXT) for key in keys if key not in same]
    return ReportTable("recipes", caption, table, columns)


def _data_table(study: Context) -> ReportTable:
    rows, view = [], study.view
    used = {run.condition.train for run in study.runs if run.condition.origin == "trained"}
    training = {name: info for name, info in study.catalog.training.items() if name in used}
    for name, known in training.items():
        row = {"set": name, "use": "training", "rows": known.rows, "labelled": known.rows}
        row |= {
            "labels": _label_counts(known.balance),
            "duplicates": known.duplicates,
            "seen": None,
        }
        notes = tuple(set_notes(study.catalog, name, known))
        rows.append(row | {"fingerprint": known.fingerprint, "note": notes})
    for on, info in study.sets.items():
        notes = tuple(set_notes(study.catalog, info.name, info))
        counts = Counter(view.gold(info).tolist())
        seen = {name: known.overlap.get(info.fingerprint) for name, known in training.items()}
        row = {"set": on, "use": "evaluation", "rows": info.rows, "labelled": info.judged}
        row["labels"] = _label_counts({label: counts[n] for n, label in enumerate(info.labels)})
        if info.out_of_scope_rows:
            row["labels"] = (
                f"{info.out_of_scope_rows:,} out of scope; {row['labels'] or 'no class'}"
            )
        row["duplicates"] = None
        row["seen"] = ", ".join(f"{n:,} in {name}" for name, n in seen.items() if n) or None
        rows.append(row | {"fingerprint": info.fingerprint, "note": notes})
    columns: Columns = [
        Field("set", "Set", TEXT),
        Field("use", "Use", TEXT),
        Field("rows", "Rows", COUNT),
        Field("labelled", "Labelled", COUNT),
        Field("labels", "Labels", TEXT),
        Field("duplicates", f"Repeated {study.unit}s", COUNT),
        Field("seen", "Seen in training", TEXT),
        Field("fingerprint", "Fingerprint", TEXT),
    ]
    caption = "Data. The fingerprint identifies the rows."
    if any(c.train_rows or c.has_seed_samples or c.folds for c in study.catalog.conditions):
        caption += " The table of recipes says how many training rows each model took."
    return ReportTable.from_rows("data", caption, rows, columns)


def _label_counts(counts: dict[str, int]) -> str | None:
    if len(counts) > _MAX_LABELS:
        return f"{len(counts):,} classes, with {span(counts.values())} rows each"
    return ", ".join(f"{label} {number:,}" for label, number in counts.items()) or None


def _runs_table(study: Context) -> ReportTable:
    rows = []
    listed = zip(study.runs, current_run_states(study.view).records(), strict=True)
    by_purpose = grouped(listed, lambda pair: (pair[1]["model"], pair[1]["train"], pair[1]["role"]))
    for (model, train, role), pairs in by_purpose.items():
        runs, statuses = zip(*pairs, strict=True)
        states = Counter(row["state"] for row in statuses)
        seconds = [row["seconds"] for row in statuses if row["seconds"] is not None]
        machines = (
            f"{machine.hardware}, {machine.precision}, {machine.path}"
            for run in runs
            for machine in study.view.machines(run)
        )
        rows.append(
            {"model": model, "train": train, "purpose": PURPOSES[role]}
            | {"runs": ", ".join(f"{number} {state}" for state, number in states.items())}
            | {"seeds": ranges(run.seed for run in runs if run.seed is not None) or None}
            | {"truncated": max((row["truncated"] or 0 for row in statuses), default=0) or None}
            | {"hardware": "; ".join(dict.fromkeys(machines)) or None}
            | {"seconds": sum(seconds) if seconds else None}
        )
    columns: Columns = [
        MODEL,
        TRAIN,
        Field("purpose", "Purpose", TEXT),
        Field("runs", "Runs", TEXT),
        Field("seeds", "Seeds", TEXT),
        Field("truncated", f"Training {study.unit}s truncated", COUNT),
        Field("hardware", "Hardware", TEXT),
        Column(
            "Training time", lambda r: duration(r["seconds"]) if r["seconds"] else numbers.UNDEFINED
        ),
    ]
    caption = "Runs."
    if any(row["seconds"] for row in rows):
        caption += " Time is summed over runs, which may have shared a machine."
    return ReportTable.from_rows("runs", caption, rows, columns)


def _display_names_table(study: Context) -> ReportTable:
    changed = study.renaming.changed
    rows = [
        {"shown": new, "kind": kind, "stored": shareable.name(old)}
        for (kind, old), new in changed.items()
    ]
    columns: Columns = [
        Field("shown", "Shown as", TEXT),
        Field("kind", "Kind", TEXT),
        Field("stored", "In the study", TEXT),
    ]
    caption = "Display names, and the names that commands take."
    return ReportTable.from_rows("names", caption, rows, columns, folded=True)


def _versions_table(study: Context) -> ReportTable:
    by_software: dict[str, dict[str, None]] = {}
    for record in filter(None, map(study.view.record, study.runs)):
        for name, version in record.versions.items():
            by_software.setdefault(name, {})[version] = None
    rows = [
        {"software": name, "version": ", ".join(versions)} for name, versions in by_software.items()
    ]
    columns: Columns = [Field("software", "Software", TEXT), Field("version", "Version", TEXT)]
    return ReportTable.from_rows("versions", "Software that made the runs.", rows, columns)
