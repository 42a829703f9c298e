"""What planning hands to a backend: conditions, their runs, and what each run still needs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from seedwise.data.pairs import PairSet
from seedwise.jobs.job import Job
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.spec.recipe import Recipe
from seedwise.store.catalog import Condition, Role, Run, Streams
from seedwise.store.records import RunRecord


@dataclass(frozen=True)
class ConditionRequest:
    """One model of the study on one training set, before anything is loaded."""

    model: str
    recipe: Recipe
    train: str | None  # as the study file spells it. None for a model that needs no training set
    train_rows: int | None = None
    parent: "PlannedCondition | None" = None  # the first stage
    is_trial: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class PlannedCondition(ABC):
    """One recipe on one training set, with everything that it names found and checked."""

    model: str
    recipe: Recipe
    settings: dict[str, Any]  # the model's part of each run's identity
    train: PairSet | None
    held_out: PairSet | None = None
    validation: PairSet | None = None
    evaluate: Sequence[PairSet] = ()  # the study's sets that this model can answer
    checkpoint: Checkpoint | None = None
    parent: "PlannedCondition | None" = None  # the first stage
    bias: "Sequence[PlannedCondition]" = ()  # the bias model, once for each fold of the rows
    is_first_stage: bool = False  # of any training in the study file, planned now or not

    @property
    @abstractmethod
    def classes(self) -> Sequence[str]:
        """The labels that the model answers with."""

    @property
    @abstractmethod
    def is_single(self) -> bool:
        """Whether the model reads single texts, and not pairs."""

    @property
    @abstractmethod
    def facts(self) -> Condition:
        """The condition as the catalog stores it, in the role `main`."""

    @abstractmethod
    def runs(self, facts: Condition, seed: int | None, streams: Streams) -> list[Run]:
        """The runs of one seed, with their ids. Changing an id would redo every stored study."""

    @abstractmethod
    def record(self, run: Run) -> RunRecord:
        """The run's record, as far as it is known before any work."""

    @property
    def reported_sets(self) -> list[PairSet]:
        """The sets whose scores the tables show: the held-out split and `evaluate`."""
        return [pairs for pairs in (self.held_out, *self.evaluate) if pairs]

    def sets_for(self, role: Role) -> list[PairSet]:
        """The distinct sets that a run in this role is scored on."""
        sets = [] if role in ("trial", "stage") else self.reported_sets
        sets += [self.validation] if self.validation and role != "bias" else []
        return list({pairs.fingerprint: pairs for pairs in sets}.values())


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """A run with the sets to score it on, and the runs that must finish before it."""

    condition: PlannedCondition
    run: Run
    sets: list[PairSet]
    parent: "PlannedRun | None" = None
    bias: "Sequence[PlannedRun]" = ()

    @property
    def name(self) -> str:
        """The run's name for people, with its trial, crossed seeds or fold."""
        run, facts, streams = self.run, self.run.condition, self.run.streams
        if streams is None:
            return run.name
        seeds = f"head {streams.head}, order {streams.order}, dropout {streams.dropout}"
        trial = f"trial {facts.trial}, " if facts.role == "trial" else ""
        fold = f", bias model for {self.sets[0].split}" if facts.role == "bias" else ""
        return f"{facts.name}, {trial}{seeds if run.seed is None else f'seed {run.seed}'}{fold}"


@dataclass
class Need:
    """What one run lacks, summed over all the conditions that list it."""

    planned: PlannedRun
    trains: bool
    sets: dict[str, PairSet] = field(default_factory=dict)  # by fingerprint
    keeps_weights: bool = False

    @property
    def condition(self) -> PlannedCondition:
        return self.planned.condition

    def job(self, **prepared: Any) -> Job:
        """The job that meets this need, given the fields that a backend has prepared."""
        return Job(
            run=self.planned.run.id,
            name=self.planned.name,
            record=self.condition.record(self.planned.run),
            trains=self.trains,
            keep_weights=self.keeps_weights,
            **prepared,
        )


@dataclass(frozen=True)
class Scoring:
    """A finished run that is to be scored on more sets, with no study file at hand."""

    run: Run
    record: RunRecord
    sets: Sequence[PairSet]

    def job(self, **prepared: Any) -> Job:
        return Job(run=self.run.id, name=self.run.name, record=self.record, **prepared)
