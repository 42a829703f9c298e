"""From a study to the runs that it asks for. Planning writes nothing."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from seedwise.data.pairs import PairSet
from seedwise.planning.conditions import PlannedCondition, Resolver
from seedwise.planning.prompted import PromptedCondition, PromptedRun
from seedwise.planning.validation_scores import validation_score
from seedwise.spec.search import SearchSpec
from seedwise.store.catalog import Condition, Role, Run, Streams
from seedwise.store.folder import Folder, short_hash

FIRST_TRIAL_SEED = 10_000


@dataclass(frozen=True, eq=False)
class PlannedRun:
    condition: PlannedCondition
    entry: Run
    streams: Streams
    sets: list[PairSet]
    parent: "PlannedRun | None"
    bias: "tuple[PlannedRun, ...]" = ()

    @property
    def name(self) -> str:
        entry, streams = self.entry, self.streams
        which = f"seed {entry.seed}"
        if entry.seed is None:
            which = f"head {streams.head}, order {streams.order}, dropout {streams.dropout}"
        trial = f"trial {entry.condition.trial}, " if entry.condition.role == "trial" else ""
        size = f"{entry.condition.train_rows:,} rows, " if entry.condition.train_rows else ""
        fold = f", bias model for {self.sets[0].split}" if entry.condition.role == "bias" else ""
        return f"{entry.condition.model} on {entry.condition.train}, {size}{trial}{which}{fold}"


@dataclass
class Plan:
    runs: list[PlannedRun] = field(default_factory=list)  # each after those that it needs
    # Models and training sets whose runs cannot be named until a search has ended, and why.
    undecided: dict[tuple[str, str], str] = field(default_factory=dict)
    prompted: list[PromptedRun] = field(default_factory=list)

    @property
    def every(self) -> list[PlannedRun | PromptedRun]:
        return [*self.runs, *self.prompted]


@dataclass(frozen=True)
class _Decided:
    condition: PlannedCondition
    searched: dict[str, Any]
    trial: int | None


class Planner:
    def __init__(
        self,
        resolver: Resolver,
        folder: Folder,
        seeds: int | None = None,
        prompted: Sequence[PromptedCondition] = (),
    ) -> None:
        """`seeds` is as many as `[settle]` wants by now."""
        self._seeds, self._prompted = seeds, prompted
        self._resolver, self._folder, self._spec = resolver, folder, resolver.study.spec
        self._decided: dict[tuple[str, str, int | None], _Decided | None] = {}
        self._runs: dict[tuple[object, ...], PlannedRun] = {}
        self._undecided: dict[tuple[str, str], str] = {}

    def plan(self, pairs: list[tuple[str, str]] | None = None) -> Plan:
        """The runs of these (model, training set) pairs, or of all."""
        for model, train, size in _sized(
            self._resolver, wanted(self._resolver) if pairs is None else pairs
        ):
            if (decided := self._decide(model, train, size)) is None:
                continue
            for seed in self._spec.seeds_of(model, self._seeds):
                self._add(decided, "main", _streams(seed), seed)
            if vary := self._spec.vary:
                levels = (range(count) for count in (vary.head, vary.order, vary.dropout))
                for head, order, dropout in itertools.product(*levels):
                    crossed = Streams(head=head, order=order, dropout=dropout)
                    self._add(decided, "varied", crossed, None)
        named = {
            (r.entry.condition.model, r.entry.id)
            for r in self._runs.values()
            if r.entry.condition.role != "stage"
        }
        runs = [
            run
            for run in self._runs.values()
            if run.entry.condition.role != "stage"
            or (run.entry.condition.model, run.entry.id) not in named
        ]
        runs.sort(key=lambda run: len(run.condition.stages()))
        prompted = [
            run
            for condition in self._prompted
            for run in condition.runs(self._spec.seeds_of(condition.model, self._seeds))
        ]
        return Plan(runs, self._undecided, prompted)

    def _decide(self, model: str, train: str, size: int | None = None) -> _Decided | None:
        """The model's recipe on this set; None while it waits for a search."""
        if (model, train, size) not in self._decided:
            self._decided[model, train, size] = self._settle(model, train, size)
        return self._decided[model, train, size]

    def _settle(self, model: str, train: str, size: int | None) -> _Decided | None:
        table, parent = self._spec.models[model], None
        if after := table.recipe(train).after:
            if (first := self._decide(model, after)) is None:
                self._undecided[model, train] = f"it waits for the search on {after}"
                return None
            parent = first.condition
        search = table.search_for(train)
        condition = partial(self._resolver.condition, model, train, parent=parent, size=size)
        if search is None:
            return _Decided(condition(), {}, None)
        scores = self._trial_scores(model, search, condition)
        usable = {trial: score for trial, score in enumerate(scores or []) if score == score}
        if not usable:
            self._undecided[model, train] = (
                "every trial diverged; lower the learning rates, or under fp16 set "
                'precision = "float32"'
                if scores
                else "its search has trials that are not done"
            )
            return None
        sign = self._spec.chosen_metric.sign
        trial = max(usable, key=lambda number: (sign * usable[number], -number))
        values = search.draws()[trial]
        return _Decided(condition(values), values, trial)

    def _trial_scores(
        self, model: str, search: SearchSpec, condition: Callable[..., PlannedCondition]
    ) -> list[float] | None:
        """Each trial's mean on validation, NaN where a seed diverged; None until all are in."""
        own = set(self._spec.seeds_of(model))
        fresh = (seed for seed in itertools.count(FIRST_TRIAL_SEED) if seed not in own)
        seeds, trials = list(itertools.islice(fresh, search.seeds)), []
        for number, values in enumerate(search.draws()):
            trial = _Decided(condition(values, is_trial=True), values, number)
            trials.append([self._add(trial, "trial", _streams(seed), seed) for seed in seeds])
        means = []
        for runs in trials:
            total = 0.0
            for run in runs:
                stored = self._folder.run(run.entry.id)
                score = validation_score(stored, run.sets[0], self._spec.chosen_metric)
                if score is None:
                    return None
                total += score
            means.append(total / len(runs))
        return means

    def _add(self, decided: _Decided, role: Role, streams: Streams, seed: int | None) -> PlannedRun:
        condition, parent = decided.condition, None
        if condition.parent is not None:
            first = next(d for d in self._decided.values() if d and d.condition is condition.parent)
            parent = self._add(first, "stage", streams, seed)
        folds = [self._add(_Decided(f, {}, None), "bias", streams, seed) for f in condition.bias]
        sets = [*condition.evaluate] if role == "bias" else [condition.validation]
        if role in ("main", "varied"):
            sets = [condition.held_out, *condition.evaluate, condition.validation]
        distinct = list({pairs.fingerprint: pairs for pairs in sets if pairs}.values())
        listed = Condition(
            model=condition.model,
            train=condition.train.name,
            recipe=condition.recipe_hash,
            role=role,
            hash=condition.hash,
            trial=decided.trial,
            searched=decided.searched,
            held_out=condition.held_out.fingerprint if condition.held_out else None,
            validation=condition.validation.fingerprint if condition.validation else None,
            chosen=condition.recipe.chooses or decided.trial is not None,
            steps=condition.steps,
            untrained_classes=condition.untrained_classes,
            windows=condition.recipe.has_windows,
            train_rows=condition.train_rows,
            has_remedy=condition.recipe.has_remedy,
            sampled_from=condition.whole.fingerprint if condition.train_rows else None,
        )
        entry = Run(
            id=short_hash(condition.identity(streams)),
            condition=listed,
            seed=seed,
            streams=streams,
            expected=[pairs.fingerprint for pairs in distinct],
        )
        planned = PlannedRun(condition, entry, streams, distinct, parent, tuple(folds))
        return self._runs.setdefault(entry.slot, planned)


def wanted(resolver: Resolver) -> list[tuple[str, str]]:
    """What is to be trained, as (model, training set)."""
    spec = resolver.study.spec
    trained = [name for name, model in spec.models.items() if not model.is_prompted]
    return [(model, train) for model in trained for train in spec.train_of(model)]


def _sized(resolver: Resolver, pairs: list[tuple[str, str]]) -> list[tuple[str, str, int | None]]:
    return [(*pair, size) for pair in pairs for size in resolver.sizes(*pair)]


def stages_of(resolver: Resolver, model: str, train: str) -> list[str]:
    """The sets that the model is trained on in turn, ending with `train`."""
    after = resolver.study.spec.models[model].recipe(train).after
    return [*(stages_of(resolver, model, after) if after else []), train]


def every_condition(resolver: Resolver, pairs: list[tuple[str, str]]) -> Iterator[PlannedCondition]:
    """Every recipe that these pairs may come to train, so that faults show before any training."""
    for model, train, size in _sized(resolver, pairs):
        parent = None
        for stage in stages_of(resolver, model, train):
            own = size if stage == train else None  # a first stage has all its rows
            search = resolver.study.spec.models[model].search_for(stage)
            draws = search.draws() if search else [{}]
            conditions = [
                resolver.condition(model, stage, v, parent, search is not None, own) for v in draws
            ]
            yield from conditions
            parent = conditions[0]


def _streams(seed: int) -> Streams:
    return Streams(head=seed, order=seed, dropout=seed)
