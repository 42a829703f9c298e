"""The state of each run, read from the study folder alone."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from seedwise.results import fields, select
from seedwise.results.axes import condition_axes, fields_for_study, run_axes
from seedwise.results.fields import COUNT, FLAG, NUMBER, TEXT, Field
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import StudyView
from seedwise.store.catalog import Run
from seedwise.store.files import DamagedFileError

STATES = ["done", "running", "waiting", "interrupted", "failed", "diverged"]
UNFINISHED = ["running", "waiting", "interrupted"]
PURPOSES = {  # by role
    "main": "seeds",
    "trial": "search",
    "varied": "crossed seeds",
    "stage": "first stage",
    "bias": "bias model",
    "fold": "folds",
}
RUN_STATE_FIELDS = [
    *fields.shown(*fields.CONDITION),
    Field(
        "role",
        "Role",
        TEXT,
        "`main` (an ordinary seed), `trial` (search), `varied` (crossed seeds), `stage` (first "
        "stage), `bias` (bias model) or `fold` (cross-validation)",
    ),
    *fields.shown(fields.TRIAL, fields.PROMPT, fields.SEED, fields.RUN),
    Field("state", "State", TEXT, f"One of {', '.join(f'`{state}`' for state in STATES)}"),
    Field("step", "Step", COUNT, "The training steps taken"),
    Field("steps", "Steps", COUNT, "The training steps planned"),
    Field("seconds", "Seconds", NUMBER, "The time that training took"),
    Field("seconds_left", "Seconds left", NUMBER, "The estimated training time left"),
    Field("path", "Path", TEXT, "The code path that ran the model, such as `packed-cpu`"),
    Field("precision", "Precision", TEXT, "The floating-point precision").hidden,
    fields.HARDWARE,
    Field("truncated", "Rows cut", COUNT, "The number of truncated training rows").hidden,
    Field("c", "C", NUMBER, "The `inverse_regularization` of a logistic regression").if_any,
    Field("message", "Message", TEXT, "What the run is doing, or why it failed"),
    Field(
        "triton", "Triton", FLAG, "On a GPU: whether training used seedwise's Triton kernels"
    ).hidden,
    Field("reason", "Reason", TEXT, "Why the run took that path").hidden,
]


def current_run_states(view: StudyView) -> Table:
    """Return the states of all current runs, memoized."""
    return view.memoize("run states", lambda: read_run_states(Query(view)))


def read_run_states(query: Query) -> Table:
    runs = select.runs(query)
    records = [_read_state(query.view, run) for run in runs]
    _add_seconds_left(runs, records)
    declared = fields_for_study(query.view, RUN_STATE_FIELDS)
    if all(run.prompt is None for run in runs):
        declared = [field for field in declared if field.name != fields.PROMPT.name]
    counts = {field.name: "Int64" for field in declared if field.kind is COUNT}
    frame = pd.DataFrame(records, columns=fields.names_of(declared)).astype(counts)
    return Table.from_fields(frame, declared, [])


def _read_state(view: StudyView, run: Run) -> Record:
    """Return a run's fields, with `is_trained` and `seconds_per_step` where they are known."""
    condition, folder = run.condition, view.folder.run(run.id)
    values = {**condition_axes(view, condition), **run_axes(run)}
    values |= {"role": condition.role, "trial": condition.trial, "steps": condition.steps}
    try:
        record = folder.record()
    except DamagedFileError as error:
        return values | {"state": "failed", "message": str(error)}
    machine = record.machines[-1] if record and record.machines else None
    if record is not None:
        values |= {"step": record.steps, "seconds": record.seconds, "truncated": record.truncated}
        values["c"] = record.regularization and record.regularization.c
        pace = (record.seconds or 0) / (record.steps or 1)
        values |= {"is_trained": True, "seconds_per_step": pace}
    if record and (record.state == "diverged" or set(run.expected) <= folder.evaluated()):
        values["state"] = record.state
    elif progress := folder.progress():
        values |= {"state": "running", "message": progress.doing}
        if record is None:
            values |= {"step": progress.step, "seconds_per_step": progress.seconds_per_step}
        machine = progress.machine
    elif failure := folder.failure():
        values |= {"state": "failed", "message": failure.message}
    else:
        has_begun = any(p.exists() for p in (folder.checkpoint, folder.scored, folder.replies))
        values["state"] = "interrupted" if has_begun else "waiting"
    return values if machine is None else values | machine.model_dump()


def _add_seconds_left(runs: Sequence[Run], records: Sequence[Record]) -> None:
    """Estimate each unfinished run's time from its speed, or else from its condition's mean."""
    paces: dict[str, list[float]] = defaultdict(list)
    for run, record in zip(runs, records, strict=True):
        if pace := record.get("seconds_per_step"):
            paces[run.condition.hash].append(pace)
    mean_paces = {condition: sum(known) / len(known) for condition, known in paces.items()}
    for run, record in zip(runs, records, strict=True):
        if record["state"] in UNFINISHED:
            pace = record.get("seconds_per_step") or mean_paces.get(run.condition.hash)
            left = 0 if record.get("is_trained") else (record["steps"] or 0) - record.get("step", 0)
            record["seconds_left"] = left * pace if pace else None
