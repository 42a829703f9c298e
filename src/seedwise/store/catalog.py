"""`study.json`: a folder's conditions, their runs, and the names of their models."""

from collections.abc import Callable, Container
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from seedwise.keys import ConditionKey
from seedwise.metrics import METRICS
from seedwise.metrics.metric import Metric
from seedwise.spec.base import MetricName
from seedwise.spec.data import CHOOSING_SPLITS
from seedwise.spec.endpoint import Price
from seedwise.store.base import Hash, ModelName, StoredRecord
from seedwise.store.designs import SequentialDesign
from seedwise.store.migrate import FORMAT
from seedwise.store.set_info import SetInfo, TrainingInfo

# main: ordinary seeds, the only runs that enter intervals; trial: one seed of a search trial;
# varied: a run with crossed seeds; stage: a first stage of intermediate training;
# bias: one fold of the bias model that the named model is trained against;
# fold: one fold of cross-validation, whose predictions are joined in an ordinary or varied run.
Role = Literal["main", "trial", "varied", "stage", "bias", "fold"]
PREPARING: tuple[Role, ...] = ("stage", "bias", "fold")  # they serve other runs, with no scores
Origin = Literal["trained", "imported", "checkpoint", "prompted", "zero-shot"]


class Streams(StoredRecord):
    """The seeds of a run's random streams."""

    head: int
    order: int
    dropout: int
    sample: int | None = None  # only where [vary] crosses it. A run's id has the rows instead


class Factor(StoredRecord):
    """What some of a condition's runs have in common, so that they are not independent."""

    name: str  # such as "prompt" or "pretraining"
    level: str  # this run's value
    crossed: bool  # whether a seed means the same at every level; if not, the runs are nested


class Derivation(StoredRecord):
    """How a model was made from another one without training."""

    kind: Literal["long", "onnx"]  # the same weights under another `long`, or an exported file
    model: ModelName
    condition: str | None = None  # the source's `Condition.hash`; unknown for an old export
    seed: int | None = None  # the exported seed


class Condition(StoredRecord):
    """One model on one training set at one size: all that its runs share."""

    model_config = ConfigDict(frozen=True)

    model: ModelName
    train: str | None  # the training set's name; None with no shots, or where none is named
    train_rows: int | None = None  # the size of the sample, where the model sets one
    recipe: Hash
    # With `train_rows` and unset keys: like `recipe`, but without the values chosen for this size.
    given_recipe: Hash | None = None
    # Of the recipe and the data, so it is equal for the same experiment under another name. For an
    # import, `recipe` and `hash` only hash the name that the model was first imported under.
    hash: str = ""
    origin: Origin = "trained"
    role: Role = "main"
    current: bool = True  # False once the model's recipe or training data has been edited
    derived_from: Derivation | None = None
    trial: int | None = None  # counts from 0, in the order of drawing
    searched: dict[str, Any] = {}  # the searched keys' values: this trial's, or the winner's
    held_out: Hash | None = None  # fingerprint of the training set's held-out split
    validation: Hash | None = None  # fingerprint of the training set's validation split
    sampled_from: Hash | None = None  # with `train_rows`: the fingerprint of all the rows
    has_seed_samples: bool = False  # whether each seed draws its own training sample
    has_group_samples: bool = False  # whether the training sample is drawn in whole groups
    folds: int | None = None  # if `held_out` is scored by cross-validation
    has_one_model: bool = False  # with `folds`: whether all seeds fit the same model to all rows
    train_file: Hash | None = None  # a hash of the file that an import named as its training set
    chosen: bool = False  # whether early stopping or a search chose on `validation`
    steps: int | None = None  # planned training steps
    untrained_classes: list[str] = []  # classes of which no stage of training had a row
    fixed: bool = False  # no seed to vary: an import of one artefact, or a deterministic fit
    windows: bool = False  # whether a long premise is read in windows
    has_remedy: bool = False  # whether the recipe has one of `REMEDIES`
    price: Price | None = None  # of an endpoint, as the study file last gave it

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def key(self) -> ConditionKey:
        """The name of this condition, which no other current main condition has."""
        return ConditionKey(self.model, self.train, self.train_rows)

    @property
    def identity(self) -> tuple[object, ...]:
        """A value that no other condition in the catalog has."""
        trial = self.trial if self.role == "trial" else None
        return self.key, self.recipe, self.hash, self.role, self.current, trial

    @property
    def data_hash(self) -> str:
        """A short hash of the recipe and the data. It tells apart two trainings of one recipe."""
        return self.hash[: len(self.recipe)] or self.recipe

    @property
    def sized_model(self) -> str:
        """The model's name with its `train_rows`, if it has any."""
        return str(ConditionKey(self.model, train_rows=self.train_rows))

    @property
    def is_planned(self) -> bool:
        """Whether a study file asks for this condition."""
        return self.origin == "trained" or self.has_prompts

    @property
    def has_prompts(self) -> bool:
        """Whether the runs differ in their wording: prompts, or a zero-shot model's templates."""
        return self.origin in ("prompted", "zero-shot")

    @property
    def prompt_noun(self) -> str:
        """The word that sentences use for one wording of a model that `has_prompts`."""
        return "template" if self.origin == "zero-shot" else "prompt"

    @property
    def is_imported(self) -> bool:
        return self.origin == "imported"

    @property
    def source_model(self) -> str | None:
        return self.derived_from.model if self.derived_from else None

    @property
    def is_windowed_variant(self) -> bool:
        return self.derived_from is not None and self.derived_from.kind == "long"

    @property
    def name(self) -> str:
        """The name in messages, as in "tiny on sick, 500 rows"."""
        name = self.model + (f" on {self.train}" if self.train else "")
        return name if self.train_rows is None else f"{name}, {self.train_rows:,} rows"

    @property
    def source_run_name(self) -> str:
        """For an export, the run that it was made from, as in "tiny on sick, seed 3"."""
        source = self.derived_from
        assert source is not None
        name = self.replace(model=source.model).name
        return name if source.seed is None else f"{name}, seed {source.seed}"


class Run(StoredRecord):
    """One run of a condition. Two conditions can list the same id, and then share its files."""

    id: Hash = Field(validation_alias="run", serialization_alias="run")
    condition: Condition
    seed: int | None  # None for a fixed model, no shots, an import without one, a varied run
    streams: Streams | None = None
    # Runs of two models are paired if they have the same seed, and one of these two hashes.
    sample: Hash | None = None  # of the seed's own training sample
    fold_assignment: Hash | None = None  # of how the seed deals the rows into folds
    fold: int | None = None  # in the role `fold`: the fold that the run scores, from 0
    untrained_classes: list[str] = []  # the classes that the seed's own sample has no row of
    factor: Factor | None = None
    tensors: Hash | None = None  # a hash of a checkpoint's weights, if it is one of several seeds
    expected: list[Hash] = []  # the sets that the study file asks this run to be scored on

    @model_validator(mode="after")
    def _require_prompt_number(self) -> Self:
        if self.condition.has_prompts and self.factor and not self.factor.level.isdecimal():
            raise ValueError("a prompted run's level must be the number of its prompt")
        return self

    def set_current(self, current: bool) -> None:
        self.condition = self.condition.replace(current=current)

    @property
    def slot(self) -> tuple[object, ...]:
        """A key that is equal for two listings of one run in one role. A catalog keeps only one."""
        condition = self.condition
        trial = condition.trial if condition.role == "trial" else None
        # Seed 0 draws the sample that `sample_seed = 0` fixes, and so belongs to two conditions.
        samples = condition.has_seed_samples and condition.key
        return condition.model, condition.train, condition.role, self.id, trial, samples

    @property
    def level(self) -> str | None:
        """The run's value of its factor, such as its prompt's number."""
        return self.factor.level if self.factor else None

    @property
    def is_seedless(self) -> bool:
        """Whether an imported run has no seed, level or `fixed`: only its answers identify it."""
        return self.seed is None and self.factor is None and not self.condition.fixed

    @property
    def import_key(self) -> object:
        """A key that is equal for one imported run in two folders, where its ids may differ."""
        return self.condition.key, self.id if self.is_seedless else (self.seed, self.level)

    @property
    def prompt(self) -> int | None:
        """The position of the run's prompt or template in the model's list, from 0."""
        return int(self.factor.level) if self.condition.has_prompts and self.factor else None

    @property
    def factor_noun(self) -> str:
        """The word that sentences use for the run's factor, or "" if it has none."""
        if self.condition.has_prompts:
            return self.condition.prompt_noun
        return self.factor.name if self.factor else ""

    @property
    def name(self) -> str:
        """The name in messages, as in "tiny on sick, seed 3"."""
        parts = [self.condition.name]
        parts += [] if self.prompt is None else [f"{self.factor_noun} {self.prompt}"]
        parts += [] if self.seed is None else [f"seed {self.seed}"]
        return ", ".join(parts if self.fold is None else [*parts, f"fold {self.fold}"])


class Catalog(StoredRecord):
    title: str = ""
    metric: MetricName = "accuracy"
    positive: str | None = None  # the class that `metric` is of
    runs: list[Run] = Field(default=[], validation_alias="entries", serialization_alias="entries")
    sets: list[SetInfo] = []
    training: dict[str, TrainingInfo] = {}
    designs: list[SequentialDesign] = Field(
        default=[], validation_alias="ladders", serialization_alias="ladders"
    )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Read the current format, in which runs and models are referred to by id."""
        fields = dict(stored)
        del fields["format"]
        names = dict(fields.pop("names"))
        conditions = {
            key: Condition.model_validate(condition, context=names)
            for key, condition in fields.pop("conditions").items()
        }
        fields["entries"] = [
            run | {"condition": conditions[run["condition"]]} for run in fields["entries"]
        ]
        return cls.model_validate(fields, context=names)

    def to_json(self) -> dict[str, Any]:
        model_ids: dict[str, str] = {}
        condition_ids, conditions = {}, {}
        for number, condition in enumerate(self.conditions):
            condition_ids[condition.identity] = f"c{number}"
            conditions[f"c{number}"] = condition.model_dump(mode="json", context=model_ids)
        fields = self.model_dump(
            mode="json",
            by_alias=True,
            context=model_ids,
            exclude={"runs": {"__all__": {"condition"}}},
        )
        for run, stored in zip(self.runs, fields["entries"], strict=True):
            stored["condition"] = condition_ids[run.condition.identity]
        names = {model_id: name for name, model_id in model_ids.items()}
        return {"format": FORMAT, "names": names, "conditions": conditions, **fields}

    def with_model_names(self, new_name: Callable[[str], str]) -> Self:
        """Return a copy in which every reference to a model has that model's new name."""
        stored = self.to_json()
        stored["names"] = {model_id: new_name(name) for model_id, name in stored["names"].items()}
        return self.from_json(stored)

    @property
    def conditions(self) -> list[Condition]:
        """The distinct conditions, in the order of their first runs.

        If the runs of one condition disagree on a field, the run that was added last is right.
        """
        return list({run.condition.identity: run.condition for run in self.runs}.values())

    @property
    def chosen_metric(self) -> Metric:
        return METRICS[self.metric].for_class(self.positive)

    @property
    def kinds(self) -> set[bool]:
        """The values of `single` among the evaluated sets and the training sets."""
        return {info.single for info in self.sets} | {i.single for i in self.training.values()}

    def validation_splits(self, condition: Condition, scored: Container[str]) -> list[SetInfo]:
        """Return the splits that could choose among a condition's runs. Several are ambiguous.

        An import or a checkpoint has no split recorded. Its training set's split comes first, and
        then that of any set. `scored` has the fingerprints of the sets that have predictions.
        """
        if condition.validation or condition.origin == "trained":
            recorded = [info for info in self.sets if info.fingerprint == condition.validation]
            return sorted(recorded, key=lambda info: info.name != condition.train)[:1]
        usable = [i for i in self.sets if i.current and i.labelled and i.fingerprint in scored]
        by_set: dict[str | None, SetInfo] = {}
        for split in CHOOSING_SPLITS:
            for info in (info for info in usable if info.split == split and not info.stress):
                by_set.setdefault(info.name, info)
        return [by_set[condition.train]] if condition.train in by_set else list(by_set.values())

    def follow_sources(self) -> None:
        """Make each windowed variant and each stress test current only while its source is.

        Otherwise a table would compare a variant with weights that it does not have.
        """
        current = {(c.model, c.train, c.hash) for c in self.conditions if c.current}
        for run in self.runs:
            if (source := run.condition.derived_from) and source.kind == "long":
                run.set_current((source.model, run.condition.train, source.condition) in current)
        is_current = {(info.on, info.fingerprint): info.current for info in self.sets}
        for info in self.sets:
            if info.stress and not is_current.get((info.source_on, info.stress.source), True):
                info.current = False
