"""Where each run stands, and how much of the study is left."""

from dataclasses import replace
from typing import Any

import pandas as pd

from seedwise.results.caveats import caution
from seedwise.results.run_states import STATES, UNFINISHED, read_run_states
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.wording import duration


def status(query: Query) -> Table:
    """Return each run's state, with notes on the study's progress."""
    table = read_run_states(query)
    return replace(table, caveats=[*_progress_notes(table.frame)])


def _progress_notes(frame: pd.DataFrame) -> list[str]:
    runs = frame.drop_duplicates("run")
    counts = runs["state"].value_counts()
    notes = [", ".join(f"{counts[state]:,} {state}" for state in STATES if state in counts) + "."]
    unfinished = runs[runs["state"].isin(UNFINISHED)]
    if running := counts.get("running", 0):
        if unfinished["seconds_left"].notna().any():
            left = duration(unfinished["seconds_left"].sum() / running)
            bound = "About" if unfinished["seconds_left"].notna().all() else "At least"
            notes.append(f"{bound} {left} of training left, at {running} at a time.")
    elif len(unfinished):
        notes.append(
            "No worker is active. Unless jobs are queued on a cluster, run the study again."
        )
    for (path, reason), on_path in runs.groupby(["path", "reason"], sort=False):
        notes.append(f"{len(on_path):,} on {path}, since {reason}.")
    roles = frame.groupby(["model", "train"])["role"].agg(set)
    notes += [
        f"{model} on {train}: the ordinary seeds start when the search has finished and `run` "
        "continues."
        for (model, train), roles_here in roles.items()
        if roles_here == {"trial"}
    ]
    return notes if len(frame) else ["The folder has no runs."]


def summarise_states(runs: Table) -> Table:
    """Count each model's runs by state. Running and failed runs also get a note."""
    frame = runs.frame
    keys = [name for name in ("model", "train", "train_rows", "role") if name in frame]
    counts = pd.get_dummies(frame["state"], dtype=int)
    counts = counts[[state for state in STATES if state in counts]]
    grouped = pd.concat([frame[keys], counts], axis=1).groupby(keys, dropna=False, sort=False)
    summary = grouped.sum().reset_index()
    notes = list(runs.caveats)
    for row in frame[frame["state"] == "running"].head(20).itertuples():
        has_steps = row.message == "training" and pd.notna(row.steps) and row.steps > 0
        step = f", step {row.step:,} of {row.steps:,}" if has_steps else ""
        notes.append(f"{_run_name(row)}: {row.message}{step}.")
    failed = frame[frame["state"] == "failed"]
    for message, rows in list(failed.groupby("message", sort=False))[:20]:
        others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        text = f"{_run_name(next(rows.itertuples()))}{others} failed: {message}"
        notes.append(caution(text))
    return Table(summary, notes)


def _run_name(row: Any) -> str:
    train = "" if pd.isna(row.train) else f" on {row.train}"
    train += "" if pd.isna(size := getattr(row, "train_rows", None)) else f", {size:,} rows"
    seed = [] if pd.isna(row.seed) else [f"seed {row.seed}"]
    prompt = [] if pd.isna(getattr(row, "prompt", None)) else [f"prompt {row.prompt}"]
    return ", ".join([f"{row.model}{train}", *([*prompt, *seed] or [f"run {row.run}"])])
