"""The JSON records of a study folder. A new field needs a default, so that old folders open."""

from collections.abc import Container, Sequence
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from seedwise import labels
from seedwise.data.pairs import Stress, unit_of
from seedwise.metrics import METRICS
from seedwise.metrics.metric import Metric
from seedwise.spec.architectures import ARCHITECTURES, Architecture
from seedwise.spec.base import MetricName
from seedwise.spec.data import CHOOSING_SPLITS
from seedwise.spec.prompts import ClassNamePrompt, Prompt
from seedwise.store.outside import HASH

# These become file names, so a folder from someone else cannot point outside itself.
Hash = Annotated[str, Field(pattern=f"^{HASH}$")]

# main: ordinary seeds, the only runs that enter intervals; trial: one seed of a search trial;
# varied: a run with crossed seeds; stage: a first stage of intermediate training;
# bias: one fold of the bias model that the named model is trained against.
Role = Literal["main", "trial", "varied", "stage", "bias"]
PREPARING: tuple[Role, ...] = ("stage", "bias")  # they serve other runs, and have no scores
# In the identity of a run that asks an endpoint or a chat model: how its answers are read.
SCORING = {"scoring": 2}
LOW_ANSWER_MASS = 0.01  # below this, the model was about to write something other than an answer
Origin = Literal["trained", "imported", "checkpoint", "prompted"]


class _Record(BaseModel):
    # Fields from a later release of the same format survive a rewrite by this one.
    model_config = ConfigDict(extra="allow")


class Streams(_Record):
    """The seeds of a run's three random streams."""

    head: int
    order: int
    dropout: int


class Factor(_Record):
    """What some of a model's runs have in common, so that they are not independent."""

    name: str  # such as "prompt" or "pretraining"
    level: str  # this run's
    crossed: bool  # whether a seed means the same at every level; if not, the runs are nested


class Entry(_Record):
    """A name for a run. Runs themselves hold no names, so one run can have several entries."""

    model: str
    train: str | None  # the training set's name; None with no shots, or where none is named
    seed: int | None  # None for a fixed model, no shots, an import without one, a varied run
    run: Hash
    recipe: Hash
    origin: Origin = "trained"
    role: Role = "main"
    current: bool = True  # False once the model's recipe or training data has been edited
    cell: str = ""  # the condition: equal for the runs that differ only in their seeds
    streams: Streams | None = None
    trial: int | None = None  # counts from 0, in the order of drawing
    searched: dict[str, Any] = {}  # the searched keys' values: this trial's, or the winner's
    held_out: Hash | None = None  # fingerprint of the training set's own held-out split
    validation: Hash | None = None  # fingerprint of the training set's validation split
    chosen: bool = False  # whether early stopping or a search chose on `validation`
    expected: list[Hash] = []  # the sets that the study file asks this run to be scored on
    steps: int | None = None  # planned training steps
    untrained_classes: list[str] = []  # classes of which no stage of training had a row
    train_file: Hash | None = None  # a hash of the file that an import named as its training set
    fixed: bool = False  # an import of one artefact, which has no seed to vary
    tensors: Hash | None = None  # a hash of a checkpoint's weights, if it is one of several seeds
    factor: Factor | None = None
    windows: bool = False  # it reads a long premise in windows
    twin_of: str | None = None  # the `cell` whose weights it reads under another `long`
    train_rows: int | None = None  # the size of its sample, where the model sets its own
    sampled_from: Hash | None = None  # with `train_rows`: the fingerprint of all the rows
    has_remedy: bool = False  # its recipe has one of `REMEDIES`
    derived_from: str | None = None  # the source model of a windowed variant or an ONNX export

    @property
    def prompt(self) -> int | None:
        """Its prompt's place in the model's list, from 0."""
        return int(self.factor.level) if self.origin == "prompted" and self.factor else None

    @property
    def sized_model(self) -> str:
        return self.model if self.train_rows is None else f"{self.model}@{self.train_rows}"

    @property
    def names(self) -> tuple[str, str | None, int | None]:
        """What tells its condition from the study's other current ones."""
        return self.model, self.train, self.train_rows

    @property
    def name(self) -> str:
        """For people: "tiny on sick, seed 3"."""
        parts = [self.model + (f" on {self.train}" if self.train else "")]
        parts += [] if self.train_rows is None else [f"{self.train_rows:,} rows"]
        parts += [] if self.prompt is None else [f"prompt {self.prompt}"]
        return ", ".join(parts if self.seed is None else [*parts, f"seed {self.seed}"])


class SetInfo(_Record):
    """An evaluated set. Its rows are in `sets/<snapshot>.parquet`."""

    on: str  # name:split
    fingerprint: Hash
    snapshot: Hash
    labels: list[str]
    rows: int
    labelled: int
    official_rows: int | None = None
    group: str | None = None
    citation: str | None = None
    notes: list[str] = []
    listed: bool = True  # False for a validation split that is stored only for choosing
    current: bool = True  # False once other rows have been stored under the same name
    has_text: bool = True  # False from `folder pack --no-text`: see `textless`
    single: bool = False  # it has `text` in place of `premise` and `hypothesis`
    has_votes: bool = False
    stress: Stress | None = None
    tags: dict[str, str] = {}  # the separator of each column of tags

    @property
    def name(self) -> str:
        return self.on.rpartition(":")[0]

    @property
    def split(self) -> str:
        return self.on.rpartition(":")[2]

    @property
    def unit(self) -> str:
        return unit_of(self.single)

    @property
    def source_on(self) -> str:
        """The name of the set that it is a stress test of, or else its own."""
        name, _, split = self.on.rpartition(":")
        return f"{name.rpartition('+')[0]}:{split}" if self.stress else self.on


class TrainingInfo(_Record):
    """What is known of a training set. Of its rows, only hashes are stored."""

    fingerprint: Hash
    rows: int  # labelled rows trained on
    official_rows: int | None = None
    balance: dict[str, int] = {}
    duplicates: int = 0  # rows that repeat an earlier pair
    overlap: dict[str, int] = {}  # by an evaluated set's fingerprint: its pairs seen in training
    citation: str | None = None
    notes: list[str] = []
    single: bool = False


class Arm(_Record):
    model: str
    train: str
    seeds: list[int]  # all that it may get, in the order of training

    @property
    def names(self) -> tuple[str, str | None]:
        return self.model, self.train


class PlannedComparison(_Record):
    """One comparison that a ladder is to settle."""

    a: Arm
    b: Arm
    on: str
    fingerprint: Hash


class SequentialDesign(_Record):
    """What a study's `[settle]` fixed before its seeds were trained."""

    rows: list[PlannedComparison] = Field(min_length=1)
    metric: str  # a `Metric.key`
    margin: float
    seen: list[Hash] = []  # runs that were scored already, and so could have swayed these terms

    @property
    def terms(self) -> object:
        return self.rows, self.metric, self.margin

    @property
    def models(self) -> set[str]:
        return {self.rows[0].a.model, self.rows[0].b.model}

    @property
    def most(self) -> int:
        return len(self.rows[0].a.seeds)

    @property
    def title(self) -> str:
        """As a sentence starts."""
        a, b = self.rows[0].a, self.rows[0].b
        if a.model == b.model:
            return f"The comparison of {a.model}@{a.train} with {b.model}@{b.train}"
        return f"The comparison of {a.model} with {b.model}"


class Catalog(_Record):
    """`study.json`: the format's version, and the names of the folder's runs and sets."""

    format: int
    title: str = ""
    metric: MetricName = "accuracy"
    positive: str | None = None  # the class that `metric` is of
    entries: list[Entry] = []
    sets: list[SetInfo] = []
    training: dict[str, TrainingInfo] = {}
    ladders: list[SequentialDesign] = []

    @property
    def chosen_metric(self) -> Metric:
        return METRICS[self.metric].of_class(self.positive)

    def validation_splits(self, entry: Entry, scored: Container[str]) -> list[SetInfo]:
        """The splits that could choose among a model's runs. More than one is ambiguous.

        A model from elsewhere has none of its own. Its training set's comes first, and then that
        of any set. `scored` has the fingerprints of the sets that the runs have predictions on.
        """
        if entry.validation or entry.origin == "trained":
            own = [info for info in self.sets if info.fingerprint == entry.validation]
            return sorted(own, key=lambda info: info.name != entry.train)[:1]
        usable = [i for i in self.sets if i.current and i.labelled and i.fingerprint in scored]
        by_set: dict[str | None, SetInfo] = {}
        for split in CHOOSING_SPLITS:
            for info in (info for info in usable if info.split == split and not info.stress):
                by_set.setdefault(info.name, info)
        return [by_set[entry.train]] if entry.train in by_set else list(by_set.values())

    def follow_sources(self) -> None:
        """NAME-windows is current while NAME has those weights, or the two would be compared."""
        current = {(e.model, e.train, e.cell) for e in self.entries if e.current}
        for twin in (entry for entry in self.entries if entry.twin_of):
            twin.current = (twin.model.rpartition("-")[0], twin.train, twin.twin_of) in current
        # A stress test of an earlier edition is one too, whatever else shares its name.
        editions = {(info.on, info.fingerprint): info.current for info in self.sets}
        for info in self.sets:
            if info.stress and not editions.get((info.source_on, info.stress.source), True):
                info.current = False

    @property
    def kinds(self) -> set[bool]:
        """Its sets' values of `single`."""
        return {info.single for info in self.sets} | {i.single for i in self.training.values()}

    @property
    def least_format(self) -> int:
        """2 if a release that reads only format 1 would misread it."""
        is_new = self.metric not in ("accuracy", "macro_f1")
        is_new |= not all(info.has_text for info in self.sets)
        is_new |= any(entry.factor or entry.windows for entry in self.entries)
        is_new |= any(entry.train_rows or entry.has_remedy for entry in self.entries)
        is_new |= any(entry.role == "bias" for entry in self.entries)
        is_new |= True in self.kinds
        is_new |= any(e.tensors for e in self.entries) or any(info.stress for info in self.sets)
        return 2 if is_new or self.ladders else 1


class Machine(_Record):
    """Where and how a run was trained or a set was scored."""

    hardware: str  # the GPU's or the processor's name
    device: str  # cpu, cuda or mps
    path: str  # packed-cpu, cuda-graphs, eager, shared-prefix, onnxruntime or plain
    precision: str
    threads: int
    triton: bool | None = None  # on a GPU, whether the optimiser was the Triton kernel
    reason: str | None = None  # on a GPU or for a language model, why it was this path


class Example(_Record):
    """A single text is the premise, beside an empty hypothesis."""

    premise: str
    hypothesis: str
    label: str


class Prompting(_Record):
    """How one run asks its questions."""

    forms: list[Prompt | ClassNamePrompt]  # one prompt, in a form for each list of classes
    examples: list[Example] = []
    chat: bool

    def form_for(self, classes: Sequence[str]) -> Prompt:
        """The form with exactly these classes, or else the first that can score them."""
        exact = (form for form in self.forms if set(form.answers) == set(classes))
        whole = (form for form in self.forms if not form.unanswered(classes))
        merging = (form for form in self.forms if form.can_score(classes))
        return next(chain(exact, whole, merging), self.forms[0])


class Export(_Record):
    """How an ONNX file was made. Times are for one row at a time on the CPU."""

    source: str  # the run, for people
    precision: str
    temperature: float | None = None  # that its last layer was divided by
    milliseconds: float = 0.0
    source_milliseconds: float = 0.0  # in transformers
    threads: int = 0


class RunRecord(_Record):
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
    examples: int | None = None  # training rows
    truncated: int | None = None  # training pairs cut to the length limit
    steps: int | None = None  # steps taken
    kept_step: int | None = None  # the step whose weights were kept
    seconds: float | None = None  # training, with its validation
    finished: str | None = None  # ISO 8601, UTC
    weights: dict[str, str] = {}  # CRC-32 of each file in `weights/`
    prompting: Prompting | None = None
    export: Export | None = None  # if `weights/` holds an ONNX file

    @property
    def architecture(self) -> Architecture | None:
        """None for an imported run, and for a kind that only a later release knows."""
        return ARCHITECTURES.get(str(self.settings.get("architecture")))

    @property
    def has_earlier_scoring(self) -> bool:
        """Whether an earlier release scored this prompted run by a rule that has been corrected."""
        is_affected = self.prompting and (self.prompting.chat or self.settings.get("endpoint"))
        return bool(is_affected) and not SCORING.keys() <= self.identity.get("settings", {}).keys()

    def reads(self, single: bool) -> bool:
        """Whether it takes single texts, or pairs. Only its labels say so of a checkpoint."""
        if self.prompting:
            return self.prompting.forms[0].is_single == single
        if "data" in self.identity:
            return bool(self.identity["data"].get("single")) == single
        is_for_pairs = labels.is_nli(self.labels) or self.settings.get("long") == "windows"
        return not (single and is_for_pairs)


class ReplyToken(_Record):
    text: str
    logprob: float
    alternatives: list[tuple[str, float]] = []  # the likeliest tokens at this position


class Reply(_Record):
    """One line of `runs/<run>/replies.jsonl`."""

    request: str  # a hash of the filled prompt
    text: str
    is_cut: bool = False  # it reached `max_tokens`
    is_filtered: bool = False  # the provider's content filter blocked the request or the reply
    tokens: list[ReplyToken] = []  # only the tokens of the stated answer are stored
    tokens_start: int = 0  # the position in `text` at which `tokens` start
    dropped_fields: list[str] = []  # request fields that the endpoint refused, such as temperature
    served_as: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_first_tokens(cls, stored: Any) -> Any:
        """Earlier releases stored the likeliest first tokens. The likeliest was the one written."""
        if not isinstance(stored, dict) or "first_tokens" not in stored:
            return stored
        reply = dict(stored)
        likeliest, text = reply.pop("first_tokens"), str(reply.get("text"))
        for token, logprob in sorted(likeliest, key=lambda each: -each[1])[:1]:
            if token.strip() and text.lstrip().startswith(token.strip()):
                reply["tokens"] = [{"text": token, "logprob": logprob, "alternatives": likeliest}]
                reply["tokens_start"] = text.index(token.strip()) - token.index(token.strip())
        return reply


class EndpointUsage(_Record):
    """What came of asking an endpoint for one set."""

    unanswered: int  # rows whose reply stated no answer. They count as wrong
    from_text: int  # answered rows that have no probabilities
    unlisted: int  # rows where some answer was not among the likeliest tokens
    prompt_tokens: int | None  # as the endpoint counted them
    completion_tokens: int | None
    served_as: list[str]  # what its replies called the model
    cut: int = 0  # of the unanswered rows, those whose reply reached `max_tokens`
    filtered: int = 0  # of the unanswered rows, those that a content filter blocked
    dropped_fields: list[str] = []  # request fields that the endpoint refused


class AnswerMass(_Record):
    """The total probability that a local language model gave a prompt's answers, over one set."""

    median: float
    low_rows: int  # rows where the total was under `LOW_ANSWER_MASS`


class Blanks(_Record):
    """An imported file's empty cells, and the answer that they count as."""

    rows: int
    label: str


class EvaluationFacts(_Record):
    """Stored inside a prediction file."""

    labels: list[str]  # the classes that the model could answer
    truncated: int | None = None  # pairs cut to the length limit
    windowed: int | None = None  # pairs whose premise was read in several windows
    unknown_words: float | None = None  # share of the texts' tokens that were the unknown token
    machine: Machine | None = None
    seconds: float | None = None
    source: str | None = None  # the imported file's name
    asked: EndpointUsage | None = None
    answer_mass: AnswerMass | None = None
    blanks: Blanks | None = None


class Progress(_Record):
    """`runs/<run>/progress.json`, while a worker has the run."""

    doing: str  # "training", or "scoring <set>"
    step: int
    steps: int
    seconds_per_step: float | None = None
    loss: float | None = None
    machine: Machine | None = None


class Failure(_Record):
    """`runs/<run>/failure.json`. The next `run` tries again."""

    message: str
    traceback: str = ""
