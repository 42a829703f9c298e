"""Where each run stands, read from the study folder alone."""

from collections import defaultdict
from typing import Any

import pandas as pd

from seedwise.results import select
from seedwise.results.caveats import Kind
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import StudyView
from seedwise.store.catalog import Run
from seedwise.store.files import DamagedFileError
from seedwise.store.run_folder import RunFolder
from seedwise.wording import duration

STATES = ["done", "running", "waiting", "interrupted", "failed", "diverged"]
OPEN = ["running", "waiting", "interrupted"]
PURPOSES = {"main": "seeds", "trial": "search", "varied": "crossed seeds"}
PURPOSES |= {"stage": "first stage", "bias": "bias model"}
_COLUMNS = [
    *["model", "recipe", "train", "role", "trial", "seed", "run", "state", "step", "steps"],
    *["seconds", "seconds_left", "path", "precision", "hardware", "truncated", "message"],
    *["triton", "reason"],
]
_DETAILS = ("precision", "hardware", "truncated", "triton", "reason")
_WHOLE_NUMBERS = dict.fromkeys(["trial", "seed", "step", "steps", "truncated"], "Int64")


def of_current_runs(view: StudyView) -> Table:
    return view.memoize("status", lambda: status(Query(view)))


def status(query: Query) -> Table:
    folder, entries = query.view.folder, select.entries(query)
    records = [_record(entry, folder.run(entry.id)) for entry in entries]
    paces: dict[str, list[float]] = defaultdict(list)
    for entry, record in zip(entries, records, strict=True):
        if pace := record.get("pace"):
            paces[entry.condition.hash].append(pace)
    means = {cell: sum(known) / len(known) for cell, known in paces.items()}
    for entry, record in zip(entries, records, strict=True):
        if record["state"] in OPEN:
            pace = record.get("pace") or means.get(entry.condition.hash)
            left = (
                0 if record.get("trained") else (entry.condition.steps or 0) - record.get("step", 0)
            )
            record["seconds_left"] = left * pace if pace else None
    frame = pd.DataFrame(records, columns=_COLUMNS).astype(_WHOLE_NUMBERS)
    if any(entry.condition.origin == "prompted" for entry in entries):
        prompts = pd.array([entry.prompt for entry in entries], dtype="Int64")
        frame.insert(_COLUMNS.index("seed"), "prompt", prompts)
    if query.view.has_sizes:
        sizes = pd.array([entry.condition.train_rows for entry in entries], dtype="Int64")
        frame.insert(_COLUMNS.index("role"), "train_rows", sizes)
    return Table(frame, [*_notes(frame)], [name for name in frame if name not in _DETAILS])


def _record(entry: Run, run: RunFolder) -> dict[str, Any]:
    found: dict[str, Any] = {
        name: getattr(entry.condition, name) for name in (*_COLUMNS[:5], "steps")
    }
    found |= {"seed": entry.seed, "run": entry.id}
    try:
        record = run.record()
    except DamagedFileError as error:
        return found | {"state": "failed", "message": str(error)}
    machine = record.machines[-1] if record and record.machines else None
    if record is not None:
        found |= {"step": record.steps, "seconds": record.seconds, "truncated": record.truncated}
        found |= {"trained": True, "pace": (record.seconds or 0) / (record.steps or 1)}
    if record and (record.state == "diverged" or set(entry.expected) <= run.evaluated()):
        found["state"] = record.state
    elif progress := run.progress():
        found |= {"state": "running", "message": progress.doing}
        if record is None:
            found |= {"step": progress.step, "pace": progress.seconds_per_step}
        machine = progress.machine
    elif failure := run.failure():
        found |= {"state": "failed", "message": failure.message}
    else:
        is_begun = any(path.exists() for path in (run.checkpoint, run.scored, run.replies))
        found["state"] = "interrupted" if is_begun else "waiting"
    if machine is not None:
        found |= machine.model_dump(include={"path", "precision", "hardware", "triton", "reason"})
    return found


def _notes(frame: pd.DataFrame) -> list[str]:
    runs = frame.drop_duplicates("run")
    counts = runs["state"].value_counts()
    notes = [", ".join(f"{counts[state]:,} {state}" for state in STATES if state in counts) + "."]
    open_runs = runs[runs["state"].isin(OPEN)]
    if running := counts.get("running", 0):
        if open_runs["seconds_left"].notna().any():
            left = duration(open_runs["seconds_left"].sum() / running)
            bound = "About" if open_runs["seconds_left"].notna().all() else "At least"
            notes.append(f"{bound} {left} of training left, at {running} at a time.")
    elif len(open_runs):
        notes.append(
            "No worker is active. Unless jobs are queued on a cluster, run the study again."
        )
    for (path, reason), own in runs.groupby(["path", "reason"], sort=False):
        notes.append(f"{len(own):,} on {path}, since {reason}.")
    roles = frame.groupby(["model", "train"])["role"].agg(set)
    notes += [
        f"{model} on {train}: the study's own seeds start when `run` finds the search finished."
        for (model, train), found in roles.items()
        if found == {"trial"}
    ]
    return notes if len(frame) else ["The folder has no runs."]


def summarised(runs: Table) -> Table:
    """One row for each model and training set; running and failed runs become notes."""
    frame = runs.frame
    keys = [name for name in ("model", "train", "train_rows", "role") if name in frame]
    counts = pd.get_dummies(frame["state"], dtype=int)
    counts = counts[[state for state in STATES if state in counts]]
    grouped = pd.concat([frame[keys], counts], axis=1).groupby(keys, dropna=False, sort=False)
    summary = grouped.sum().reset_index()
    notes = list(runs.caveats)
    for row in frame[frame["state"] == "running"].head(20).itertuples():
        step = f", step {row.step:,} of {row.steps:,}" if row.message == "training" else ""
        notes.append(f"{_name(row)}: {row.message}{step}.")
    failed = frame[frame["state"] == "failed"]
    for message, rows in list(failed.groupby("message", sort=False))[:20]:
        others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        text = f"{_name(next(rows.itertuples()))}{others} failed: {message}"
        notes.append(Kind.OTHER_CAUTION.about(text=text))
    return Table(summary, notes)


def _name(row: Any) -> str:
    train = "" if pd.isna(row.train) else f" on {row.train}"
    train += "" if pd.isna(size := getattr(row, "train_rows", None)) else f", {size:,} rows"
    if not pd.isna(prompt := getattr(row, "prompt", None)):
        return f"{row.model}{train}, prompt {prompt}" + (
            "" if pd.isna(row.seed) else f", seed {row.seed}"
        )
    return f"{row.model}{train}, " + (f"run {row.run}" if pd.isna(row.seed) else f"seed {row.seed}")
