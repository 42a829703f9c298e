"""What a worker is told. It is plain JSON, and every path in it is whole."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from seedwise.errors import StoreError
from seedwise.models.encoders.families import CHECKED_APART
from seedwise.spec.recipe import Recipe
from seedwise.spec.study import ComputeSpec
from seedwise.store.catalog import Streams
from seedwise.store.folder import Folder
from seedwise.store.records import Failure, RunRecord

REPORT_SECONDS = 0.5  # between two reports of a job's progress


class PreparedSet(BaseModel):
    on: str
    fingerprint: str
    labels: list[str]
    encoded: Path  # for a prompted model, the texts themselves
    gold: Path | None = None  # only for sets that are scored during training


class LossFile(BaseModel):
    path: Path
    function: str
    fingerprint: str


class TrainingSetup(BaseModel):
    """How to train the run, if it turns out not to be trained yet."""

    identity: dict[str, Any]
    streams: Streams
    encoded: Path
    targets: Path
    validation: PreparedSet | None
    tracked: list[PreparedSet]
    metric: str  # its key
    loss_file: LossFile | None = None
    loss_callable: str | None = None  # its fingerprint; the function stays in the caller's process
    bias: Path | None = None  # each row's probabilities by `overlap`; for a bias model, its fold
    bias_sets: list[str] = []  # the fingerprint of each fold's rows


class Job(BaseModel):
    """Brings one run up to date. Doing it twice does no more than doing it once."""

    run: str
    name: str  # for people: "tiny on sick, seed 3"
    recipe: Recipe
    labels: list[str]
    tokenizer_folder: Path
    start: Path | None = None  # the pretrained checkpoint
    setup: TrainingSetup | None = None
    parent: "Job | None" = None  # the first stage, whose weights take the place of `start`
    bias: "list[Job]" = []  # the bias model's run for each fold
    prompted: RunRecord | None = None  # a prompted run's record, to commit with its first set
    published: bool = False  # score `start` itself, with its outputs in the order of `labels`
    evaluate: list[PreparedSet] = []
    onnx: str | None = None  # the precision of `start`, if that is an exported file
    plain: bool = False  # it was trained on the plain path, and is scored there too
    model_type: str | None = None  # a transformer's, from its configuration
    keep_weights: bool = True
    steps: int = 0  # for a prompted run, rows
    is_small: bool = True  # whether more than one thread would be wasted on it
    memory: int = 0  # a rough need, in bytes

    def under(self, compute: ComputeSpec) -> ComputeSpec:
        return compute.model_copy(update={"engine": "plain"}) if self.plain else compute

    def device(self, offered: str) -> str:
        return "cpu" if self.onnx else offered

    @property
    def checked_as(self) -> str:
        """The architecture, or the family of transformers, whose self-check decides its path."""
        is_apart = self.model_type in CHECKED_APART
        return str(self.model_type) if is_apart else self.recipe.architecture

    @property
    def earlier(self) -> "list[Job]":
        """Those that must end before it can train."""
        return [*([self.parent] if self.parent else []), *self.bias]

    @property
    def needs_caller(self) -> bool:
        """Whether it uses a function that exists only in the process that planned it."""
        own = self.setup is not None and self.setup.loss_callable is not None
        return own or any(job.needs_caller for job in self.earlier)


class Outcome(BaseModel):
    run: str
    # busy: another process has the run. interrupted: it was checkpointed and can go on.
    state: Literal["done", "diverged", "failed", "busy", "interrupted", "out-of-memory"]
    message: str = ""  # why it failed; or, if memory ran out, what other programs hold of the GPU
    notes: list[str] = []


def architectures_of(jobs: Iterable[Job]) -> list[str]:
    return sorted({job.checked_as for job in jobs})


def out_of_memory(job: Job, crowding: str) -> str:
    """`crowding` is an out-of-memory outcome's message."""
    if crowding:
        return f"It ran out of memory on the GPU, where {crowding}. Run it again when they end."
    cure = "halve batch_size and double gradient_accumulation"
    if job.prompted:
        cure = 'a smaller model, fewer shots or precision = "bf16"'
    return f"It ran out of memory with no other run beside it. Use a larger machine, or {cure}."


def record_failure(folder: Folder, job: Job, message: str, traceback: str = "") -> Outcome:
    with suppress(StoreError):  # on a full disk the outcome is the only place left for it
        folder.run(job.run).set_failure(Failure(message=message, traceback=traceback))
    return Outcome(run=job.run, state="failed", message=message)
