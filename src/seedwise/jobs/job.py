"""What a worker is told to do. A job is plain JSON, and every path in it is absolute."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from seedwise.errors import StoreError
from seedwise.spec.recipe import Recipe, recipe_of
from seedwise.store.folder import Folder
from seedwise.store.records import Failure, RunRecord


class PreparedSet(BaseModel):
    """A set to evaluate on, already converted to the form that the backend reads."""

    on: str
    fingerprint: str
    labels: list[str]
    path: Path  # the rows in the form that the backend reads: token ids, or texts


class JoinedSet(BaseModel):
    """A set whose predictions are joined from the folds of cross-validation."""

    fingerprint: str
    parts: list[str]  # the fingerprint of each fold's rows, in the order of `Job.folds`
    folds: int  # more than the parts, if `evaluate_rows` leaves a fold with no row to score


class Job(BaseModel):
    """The work that brings one run up to date. Repeating a finished job changes nothing."""

    run: str
    name: str  # for people, as in "tiny on sick, seed 3"
    record: RunRecord  # the stored record, or as much of a new one as planning knows
    inputs: dict[str, Any] = {}  # what the backend has prepared, in a form that its runner reads
    trains: bool = False  # whether the inputs hold what training needs
    evaluate: list[PreparedSet] = []
    parent: "Job | None" = None  # the first stage, whose weights the training starts from
    bias: "list[Job]" = []  # the bias model's run for each fold
    folds: "list[Job]" = []  # the runs of cross-validation
    joined: list[JoinedSet] = []
    fold_of_row: list[int] = []  # for each row of the joined sets
    same_model: "Job | None" = None  # another seed's run, which fits the same weights
    keep_weights: bool = True
    steps: int = 0  # the work, for progress bars: optimiser steps, or rows to prompt
    is_small: bool = True  # whether more than one thread would be wasted on the job
    memory: int = 0  # an estimate of the bytes that the job needs
    self_check: str | None = None  # the architecture or family whose GPU check decides the path
    wants_gpu: bool = False  # whether the user's code uses torch, and so gets a card to itself
    has_callable: bool = False  # whether it uses a function that only the planning process has

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_of(self.record.settings)

    @property
    def prerequisites(self) -> "list[Job]":
        """The jobs that must end before this one can start."""
        return [*filter(None, (self.parent, self.same_model)), *self.bias, *self.folds]

    @property
    def needs_caller(self) -> bool:
        """Whether the job must run in the calling process, which alone has its callable."""
        return self.has_callable or any(job.needs_caller for job in self.prerequisites)


class Outcome(BaseModel):
    run: str
    # busy: another process has locked the run. interrupted: it was checkpointed and can resume.
    state: Literal["done", "diverged", "failed", "busy", "interrupted", "out-of-memory"]
    message: str = ""  # why it failed; or, if memory ran out, what other programs hold of the GPU
    notes: list[str] = []


def self_checks_for(jobs: Iterable[Job]) -> list[str] | None:
    """Return the self-checks that a GPU must pass for these jobs, or None if none needs torch."""
    with_torch = [job for job in jobs if job.recipe.needs_torch or job.wants_gpu]
    return sorted({job.self_check for job in with_torch if job.self_check}) if with_torch else None


def torch_job_count(recipes: Iterable[Recipe]) -> int:
    """Count the jobs with these recipes that will load torch. Jobs that share it count as one."""
    shares = [recipe.shares_torch_work for recipe in recipes if recipe.needs_torch]
    return shares.count(False) + any(shares)


def out_of_memory_message(job: Job, crowding: str) -> str:
    """Explain a lack of memory. `crowding` says what other programs hold of the GPU, if much."""
    if crowding:
        return (
            f"The model ran out of memory on the GPU, where {crowding}. Try again when those "
            "programs have ended."
        )
    advice = job.recipe.memory_advice
    return (
        "The model ran out of memory, although no other run shared the device. Use a larger "
        f"machine, or {advice}."
    )


def record_failure(folder: Folder, job: Job, message: str, traceback: str = "") -> Outcome:
    with suppress(StoreError):  # on a full disk the outcome is the only place left for the message
        folder.run(job.run).set_failure(Failure(message=message, traceback=traceback))
    return Outcome(run=job.run, state="failed", message=message)
