"""The study file's schema."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from seedwise import labels
from seedwise.errors import SpecError
from seedwise.keys import ConditionKey
from seedwise.metrics import METRICS
from seedwise.metrics.metric import Metric
from seedwise.spec.base import MetricName, TomlTable
from seedwise.spec.data import DataSpec
from seedwise.spec.nested_keys import with_later_keys
from seedwise.spec.network_recipes import OVERLAP
from seedwise.spec.recipe import Recipe, complete, kind_of
from seedwise.spec.search import SearchSpec


def _parse_seeds(value: object) -> object:
    if isinstance(value, range):
        value = list(value)
    elif type(value) is int:
        value = list(range(min(value, 100_001)))
    if not isinstance(value, list) or not 0 < len(value) <= 100_000:
        raise ValueError("give a count from 1 to 100,000, such as 5, or a list such as [1, 2, 3]")
    if any(type(seed) is not int or not 0 <= seed < 2**32 for seed in value):
        raise ValueError("seeds are whole numbers from 0 to 4,294,967,295")
    if len(set(value)) < len(value):
        raise ValueError("a seed is listed twice, and would count twice. Remove one")
    return value


def _parse_sizes(value: object) -> object:
    sizes: list[Any] = value if isinstance(value, list) else [value]
    if not sizes or any(type(size) is not int or size < 1 for size in sizes):
        raise ValueError("give a number of rows, or a list such as [500, 2000, 8000]")
    return sorted(set(sizes))


Sizes = Annotated[list[int], BeforeValidator(_parse_sizes)]
Seeds = Annotated[list[int], BeforeValidator(_parse_seeds)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Settings(TomlTable):
    """Recipe keys as a user gave them, which the reader checks against `Recipe`."""

    model_config = TomlTable.model_config | {"extra": "allow"}

    search: SearchSpec | None = None
    """A hyperparameter search on validation rows. The winner is then trained with the study's
    seeds."""

    @property
    def given(self) -> dict[str, Any]:
        """The recipe keys that the user wrote in this table."""
        return dict(self.model_extra or {})


class ModelSpec(Settings):
    train: Names | None = None
    """This model's training sets, instead of the study's."""
    seeds: Seeds | None = None
    """This model's seeds, instead of the study's."""
    train_rows: Sizes | None = None
    """Train once for each of these numbers of rows. Larger samples contain the smaller ones."""
    per_set: dict[str, Settings] = {}
    """Keys or a `search` for one training set only, as in `[models.NAME.per_set.rte]`."""

    def given_for(
        self, train: str | None, searched: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """The keys that hold on one training set, with a search's values."""
        given = self.given
        for later in (self.per_set.get(train or "", Settings()).given, searched or {}):
            # The more specific table wins, also where it states the same thing by the other key.
            for key, rival in (("epochs", "steps"), ("warmup", "warmup_steps")):
                if key in later:
                    given.pop(rival, None)
            given = with_later_keys(given, later)
        if train and given.get("after") == train:  # this is the first stage itself
            del given["after"]
        return given

    def recipe(self, train: str | None, searched: dict[str, Any] | None = None) -> Recipe:
        return complete(self.given_for(train, searched))

    @property
    def kind(self) -> type[Recipe]:
        """The class of the model's recipe, unless `per_set` or a search names another."""
        return kind_of(self.given)

    @property
    def kinds(self) -> list[type[Recipe]]:
        """The classes of all the model's recipes, on any training set and in any trial."""
        tables = (self.given_for(t, v) for t in (None, *self.per_set) for v in self.trials_for(t))
        return list(dict.fromkeys(map(kind_of, tables)))

    def is_first_stage(self, train: str) -> bool:
        """Whether any of the model's tables names this training set as `after`."""
        return any(table.given.get("after") == train for table in (self, *self.per_set.values()))

    @property
    def bias_models(self) -> set[str]:
        named = (table.given.get("bias") for table in (self, *self.per_set.values()))
        return {name for name in named if isinstance(name, str) and name != OVERLAP}

    def trials_for(self, train: str | None) -> list[dict[str, Any]]:
        """The values of each trial on this set. Without a search, there is one with no values."""
        search = self.search_for(train)
        return search.draws() if search else [{}]

    def search_for(self, train: str | None) -> SearchSpec | None:
        return self.per_set.get(train or "", Settings()).search or self.search


class VarySpec(TomlTable):
    head: int = Field(default=1, gt=0)
    """The number of seeds for the newly initialised weights."""
    order: int = Field(default=1, gt=0)
    """The number of seeds for the data order."""
    dropout: int = Field(default=1, gt=0)
    """The number of seeds for dropout."""
    sample: int = Field(default=1, gt=0)
    """The number of seeds for the `train_rows` sample and the `folds`."""

    @property
    def runs(self) -> int:
        return self.head * self.order * self.dropout * self.sample


class SettleSpec(TomlTable):
    compare: list[str]
    """The two models, each as `MODEL` or `MODEL@TRAIN`."""
    on: Names = []
    """The sets that need a verdict. Default: all labelled sets of both models, except stress
    tests."""
    margin: float = Field(default=0.0, ge=0)
    """A difference too small to matter, such as 0.01. If the whole interval is within it, the
    verdict is `equivalent`."""

    @field_validator("compare")
    @classmethod
    def _require_two_models(cls, names: list[str]) -> list[str]:
        if len(names) != 2:
            raise ValueError('name two models, as in compare = ["new", "old"]')
        return names

    @property
    def models(self) -> list[str]:
        return [ConditionKey.parse(name).model for name in self.compare]


class ComputeSpec(TomlTable):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """`auto` uses all visible NVIDIA GPUs, or else Apple's GPU, or else the CPU."""
    engine: Literal["auto", "plain"] = "auto"
    """`plain` trains with transformers' own modules and torch's optimisers."""
    threads: int | None = Field(default=None, gt=0)
    """CPU threads for each run. Default: OMP_NUM_THREADS, or else 1, and up to 8 for large
    models."""
    side_by_side: int | None = Field(default=None, gt=0)
    """The most runs at once on one GPU, or on the CPU. Default: as many as fit and save time."""
    checkpoint_minutes: float = Field(default=10.0, ge=0)
    """Minutes between a run's checkpoints."""
    deterministic: bool = True
    """Use only deterministic GPU kernels."""

    @classmethod
    def from_flags(cls, device: str, engine: str) -> "ComputeSpec":
        try:
            return cls.model_validate({"device": device, "engine": engine})
        except ValueError:
            raise SpecError(
                "--device is auto, cpu, cuda or mps, and --engine auto or plain."
            ) from None


class SlurmSpec(TomlTable):
    options: dict[str, str | int | bool] = {}
    """Any sbatch options, such as `{ partition = "gpu", gres = "gpu:1", time = "4:00:00" }`."""
    setup: list[str] = []
    """Shell lines that each job runs first, such as `module load cuda`."""
    runs_per_job: int = Field(default=1, gt=0)
    """Runs in each task of the job array. On a GPU they train side by side."""
    parallel: int = Field(default=256, gt=0)
    """The most tasks of the array that run at once."""
    warning_seconds: int = Field(default=120, gt=0)
    """A job saves a checkpoint and requeues this long before its time limit."""
    requeues: int = Field(default=20, ge=0)
    """The most times that a job is requeued at its time limit."""

    @field_validator("options")
    @classmethod
    def _normalize_sbatch_options(cls, given: dict[str, Any]) -> dict[str, Any]:
        options = {key.lstrip("-").replace("_", "-"): value for key, value in given.items()}
        if len(options) < len(given):
            raise ValueError("an option is given twice, in two spellings. Remove one")
        reserved = {"array": "`parallel` and `runs_per_job`", "signal": "`warning_seconds`"}
        for key, value in options.items():
            if len(key) < 2 or not (key.isascii() and key.replace("-", "").isalnum()):
                raise ValueError(f'"{key}" is not a long option of sbatch, such as partition')
            if key in reserved:
                raise ValueError(f"seedwise sets `{key}` itself. Use {reserved[key]}")
            if key in ("wrap", "wait", "parsable", "quiet", "test-only"):
                raise ValueError(f"`{key}` would stop seedwise from tracking its jobs. Remove it")
            if not str(value).isprintable():
                raise ValueError(f"`{key}` must be one line. Shell lines go in `setup`")
            if key == "cpus-per-task" and not (str(value).isdecimal() and int(value)):
                raise ValueError(f"`{key}` must be a whole number, 1 or more")
        return options


class RaySpec(TomlTable):
    address: str = "auto"
    """The address of a running cluster. `auto` uses RAY_ADDRESS or this machine's cluster."""
    gpus: float | None = Field(default=None, ge=0, le=1)
    """GPUs for each task: 0, 1 or a share such as 0.5. Default: 1 if the cluster has any."""
    runs_per_job: int = Field(default=1, gt=0)
    """Runs in each task. On a GPU they train side by side."""
    retries: int = Field(default=3, ge=0)
    """Retries of a task whose worker or node died."""

    @field_validator("address")
    @classmethod
    def _require_cluster_address(cls, address: str) -> str:
        if address != "auto" and ":" not in address:  # for "local", Ray would start a new one
            raise ValueError('give "auto", or the head node\'s address as "HOST:PORT"')
        return address


class StudySpec(TomlTable):
    title: str = ""
    """The report's heading. Default: the study file's name."""
    seeds: Seeds = [0, 1, 2, 3, 4]
    """A count (5 means seeds 0 to 4) or a list. With `[settle]`, this is the maximum."""
    train: Names = []
    """The training sets. Every model is trained on each."""
    evaluate: Names = []
    """Sets to score every run on, besides its training set's held-out split."""
    track: Names = []
    """Sets to score at each validation too, only for the learning curves."""
    stress: Names = []
    """Stress tests: edits of each held-out split (`overlap`, `negation`, `length`, `typos`), or of
    one set, as `SET+EDIT`."""
    metric: MetricName = "accuracy"
    """The metric for early stopping, search, `export`, the tables and the report."""
    positive: str | None = None
    """The positive class: required for `f1`, and optional for `auc`."""
    keep_weights: Literal["all", "best", "none"] = "all"
    """Which runs keep their weights. `best` is the best seed on validation. Scoring another set
    later needs the weights."""
    train_rows: int | None = Field(default=None, gt=0)
    """Train on a sample of this many rows of each set."""
    sample_seed: int | None = Field(default=None, ge=0, lt=2**32)
    """Draw one `train_rows` sample with this seed, for all runs. By default, each seed draws its
    own."""
    evaluate_rows: int | None = Field(default=None, gt=0)
    """Validate and score on a fixed sample of this many rows of each set."""
    models: dict[str, ModelSpec] = Field(min_length=1)
    """A table for each model, under a name of your choice."""
    data: dict[str, DataSpec] = {}
    """A table for each of your own data sets, or for settings of a built-in set."""
    vary: VarySpec | None = None
    """Adds a run for every combination of these seeds, for `seedwise variance`."""
    settle: SettleSpec | None = None
    """Adds seeds only until one comparison is decided (sequential testing)."""
    compute: ComputeSpec = ComputeSpec()
    """How runs use the machine. Changing these keys retrains nothing."""
    slurm: SlurmSpec = SlurmSpec()
    """Settings for `run --executor slurm`."""
    ray: RaySpec = RaySpec()
    """Settings for `run --executor ray`."""

    @field_validator("metric", mode="before")
    @classmethod
    def _normalize_metric_name(cls, value: object) -> object:
        return value.lower().replace("-", "_") if isinstance(value, str) else value

    @field_validator("positive")
    @classmethod
    def _normalize_label(cls, label: str | None) -> str | None:
        return label and (labels.nli_name(label) or label)

    @property
    def chosen_metric(self) -> Metric:
        return METRICS[self.metric].for_class(self.positive)

    @property
    def held_out_edits(self) -> list[str]:
        """The entries of `stress` that name no set, and so edit each held-out split."""
        return [entry for entry in dict.fromkeys(self.stress) if "+" not in entry]

    @property
    def evaluated(self) -> list[str]:
        """The sets to score every run on: `evaluate`, and the edited sets that `stress` names."""
        return [*self.evaluate, *(e for e in self.stress if e not in self.held_out_edits)]

    def train_of(self, model: str) -> list[str]:
        model_trains = self.models[model].train
        return list(dict.fromkeys(self.train if model_trains is None else model_trains))

    def is_fitted_to_nothing(self, model: str) -> bool:
        """Whether the model has no training set and may do without. A bias model has folds."""
        is_bias = any(model in other.bias_models for other in self.models.values())
        return self.models[model].kind.may_lack_training_set and not (
            self.train_of(model) or is_bias
        )

    def seeds_of(self, model: str, most: int | None = None) -> list[int]:
        """The model's seeds. `most` is the number that `[settle]` wants by now.

        That limit does not hold for a model that has its own `seeds` and is not being compared.
        """
        model_seeds = self.models[model].seeds
        if model_seeds and not (self.settle and model in self.settle.models):
            return model_seeds
        return (model_seeds or self.seeds)[:most]
