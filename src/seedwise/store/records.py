"""The JSON records in a run's folder."""

from typing import Any, Literal

from pydantic import model_validator

from seedwise import labels
from seedwise.spec.architectures import ARCHITECTURES
from seedwise.spec.recipe import Recipe, kind_of
from seedwise.store import migrate
from seedwise.store.base import StoredRecord
from seedwise.store.catalog import Origin
from seedwise.store.prompt_records import SCORING, AnswerMass, EndpointUsage, Prompting
from seedwise.store.template_records import Templating
from seedwise.store.timings import TimeSpent, Timing


class Machine(StoredRecord):
    """Where and how a run was trained or a set was scored."""

    hardware: str  # the GPU's or the processor's name
    device: str  # cpu, cuda or mps
    path: str  # packed-cpu, cuda-graphs, eager, shared-prefix, onnxruntime or plain
    precision: str
    threads: int
    triton: bool | None = None  # on a GPU, whether training used our Triton kernels
    reason: str | None = None  # on a GPU or for a language model, why this path was chosen

    def timing(self, seconds: float, rows: int = 0, is_shared: bool = False) -> Timing:
        """Return the timing of work that took so long on this machine."""
        hardware = {"hardware": self.hardware, "device": self.device, "threads": self.threads}
        return Timing(
            parts=[TimeSpent(seconds=seconds, is_shared=is_shared, **hardware)], rows=rows
        )


class Export(StoredRecord):
    """How an ONNX file was made. Times are for one row at a time on the CPU."""

    precision: str
    temperature: float | None = None  # the last layer was divided by this
    milliseconds: float = 0.0
    source_milliseconds: float = 0.0  # in transformers
    threads: int = 0
    # How many seeds the exported run was chosen from. None in an earlier release's export.
    seeds_tried: int | None = None


class Regularization(StoredRecord):
    """The inverse regularisation strength with which a logistic regression was fitted."""

    c: float
    held_out_rows: int = 0  # the training rows that chose it. 0 if it was given, or too few


class EmbeddingFacts(StoredRecord):
    """What it took to embed some rows' distinct texts, even if they then came from the cache."""

    seconds: float  # in addition to the run's `seconds`, and part of its `training_time`
    machines: list[Machine] = []


class RunRecord(StoredRecord):
    """`runs/<run>/run.json`. Writing it commits the run."""

    origin: Origin = "trained"
    state: Literal["done", "diverged"] = "done"
    labels: list[str] = []  # the model's classes, in the order of its outputs
    settings: dict[str, Any] = {}  # the recipe, with every default filled in
    source: str | None = None  # the checkpoint's name, or the imported file's
    identity: dict[str, Any] = {}  # what the run's id is the hash of
    machines: list[Machine] = []  # more than one if the run was resumed elsewhere
    versions: dict[str, str] = {}
    parameters: int | None = None
    embedding_parameters: int | None = None  # the word table's part of `parameters`
    width: int | None = None  # a fine-tuned transformer's hidden size
    examples: int | None = None  # training rows
    truncated: int | None = None  # training pairs cut to the length limit
    steps: int | None = None  # steps taken
    kept_step: int | None = None  # the step whose weights were kept
    seconds: float | None = None  # from the start of this run's training to its end
    # What it takes to make the model again, with its first stage and its bias model.
    training_time: Timing | None = None
    finished: str | None = None  # ISO 8601, UTC
    weights: dict[str, str] = {}  # CRC-32 of each file in `weights/`
    prompting: Prompting | None = None
    templating: Templating | None = None  # of a zero-shot run
    export: Export | None = None  # if `weights/` holds an ONNX file
    regularization: Regularization | None = None
    embedding: EmbeddingFacts | None = None  # of the training rows

    _migrate = model_validator(mode="before")(migrate.run_record)

    @property
    def architecture(self) -> type[Recipe] | None:
        """The recipe's class. None for an import, and for a kind from a later release."""
        is_known = self.settings.get("architecture") in ARCHITECTURES
        return kind_of(self.settings) if is_known else None

    @property
    def request_settings(self) -> dict[str, Any]:
        """The part of a prompted run's identity that decides what an endpoint is sent."""
        return {k: v for k, v in self.identity.get("settings", {}).items() if k not in SCORING}

    @property
    def has_earlier_scoring(self) -> bool:
        """Whether an earlier release scored this prompted run by a rule that has been corrected."""
        is_affected = self.prompting and (self.prompting.chat or self.settings.get("endpoint"))
        return bool(is_affected) and not SCORING.keys() <= self.identity.get("settings", {}).keys()

    def reads(self, single: bool) -> bool:
        """Whether the model reads single texts if `single`, or else pairs.

        For a checkpoint, only its labels show this.
        """
        if self.prompting:
            return self.prompting.forms[0].is_single == single
        if self.templating:
            return single
        if "data" in self.identity:
            return bool(self.identity["data"].get("single")) == single
        is_for_pairs = labels.is_nli(self.labels) or self.settings.get("long") == "windows"
        return not (single and is_for_pairs)


class Blanks(StoredRecord):
    """An imported file's empty cells, and the answer that they count as."""

    rows: int
    label: str


class EvaluationFacts(StoredRecord):
    """How one set was scored. This is stored in the prediction file's metadata."""

    labels: list[str]  # the classes that the model could answer
    truncated: int | None = None  # pairs cut to the length limit
    windowed: int | None = None  # pairs whose premise was read in several windows
    unknown_words: float | None = None  # share of the texts' tokens that were the unknown token
    machine: Machine | None = None
    timing: Timing | None = None  # from the texts to their probabilities
    model_bytes: int | None = None  # of all the files that the model needs to predict
    source: str | None = None  # the imported file's name
    asked: EndpointUsage | None = None
    answer_mass: AnswerMass | None = None
    blanks: Blanks | None = None
    columns: list[str] | None = None  # the further columns that a user's function got
    columns_hash: str | None = None  # of their names and values
    folds: int | None = None  # if the predictions were joined from cross-validation's folds


class Progress(StoredRecord):
    """`runs/<run>/progress.json`, while a worker has the run."""

    doing: str  # "training", or "scoring <set>"
    step: int
    steps: int
    seconds_per_step: float | None = None
    loss: float | None = None
    machine: Machine | None = None


class Failure(StoredRecord):
    """`runs/<run>/failure.json`. The next `run` tries again."""

    message: str
    traceback: str = ""
