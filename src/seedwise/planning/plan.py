"""From a study to the runs that it asks for. Planning writes nothing."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from seedwise.planning.backend import backend_for
from seedwise.planning.conditions import ConditionRequest, PlannedCondition, PlannedRun
from seedwise.planning.resolver import Resolver
from seedwise.planning.validation_scores import validation_score
from seedwise.spec.recipe import Feature
from seedwise.spec.search import SearchSpec
from seedwise.spec.study import StudySpec
from seedwise.store.catalog import Condition, Role, Streams

FIRST_TRIAL_SEED = 10_000
Pairing = tuple[str, str | None]  # a model, and a training set as the study file spells it


@dataclass
class Plan:
    runs: list[PlannedRun] = field(default_factory=list)  # each after those that it needs
    # The pairings whose runs cannot be named until a search has ended, each with the reason.
    undecided: dict[Pairing, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Choice:
    """A condition, and the trial of a search that it stands for, if any."""

    condition: PlannedCondition
    searched: dict[str, Any] = field(default_factory=dict)
    trial: int | None = None


class Planner:
    """Makes a study's `Plan`, and chooses each search's winner from the stored trials."""

    def __init__(self, resolver: Resolver, seeds: int | None = None) -> None:
        """`seeds` is the number that `[settle]` wants by now."""
        self._resolver, self._spec, self._seeds = resolver, resolver.spec, seeds
        self._choices: dict[tuple[str, str | None, int | None], _Choice | None] = {}
        self._runs: dict[tuple[object, ...], PlannedRun] = {}
        self._undecided: dict[Pairing, str] = {}
        self._first_seeds: dict[PlannedCondition, PlannedRun] = {}

    def plan(self, pairings: Sequence[Pairing] | None = None) -> Plan:
        """The runs of these pairings, or of all that the study has."""
        for model, train in every_pairing(self._spec) if pairings is None else pairings:
            for size in self._resolver.sizes(model, train):
                if choice := self._memoized_choice(model, train, size):
                    self._add_seeds(choice)
        # A first stage needs no listing of its own if the same run is an ordinary one too.
        runs = list(self._runs.values())
        stages = [planned for planned in runs if planned.run.condition.role == "stage"]
        ordinary = {(p.condition.model, p.run.id) for p in set(runs) - set(stages)}
        repeated = {p for p in stages if (p.condition.model, p.run.id) in ordinary}
        return Plan(
            sorted((p for p in runs if p not in repeated), key=_earlier_stage_count),
            self._undecided,
        )

    def _add_seeds(self, choice: _Choice) -> None:
        model, facts, vary = choice.condition.model, choice.condition.facts, self._spec.vary
        for seed in self._spec.seeds_of(model, self._seeds):
            self._add_runs(choice, "main", seed, _streams_for(seed))
        if vary and (refusal := choice.condition.recipe.refusal(Feature.VARY, model)):
            self._resolver.warn_once(f"{refusal} The model gets only its ordinary runs.")
        elif vary:
            if vary.sample > 1 and not (facts.has_seed_samples or facts.folds):
                self._resolver.warn_once(
                    f"[vary] `sample` changes nothing for {facts.name}, which uses all its rows. "
                    "Set `train_rows` or `folds`, or remove `sample`."
                )
            levels = (range(count) for count in (vary.head, vary.order, vary.dropout))
            samples = range(vary.sample) if vary.sample > 1 else [None]
            for (head, order, dropout), sample in itertools.product(
                itertools.product(*levels), samples
            ):
                streams = Streams(head=head, order=order, dropout=dropout, sample=sample)
                self._add_runs(choice, "varied", None, streams)

    def _memoized_choice(
        self, model: str, train: str | None, size: int | None = None
    ) -> _Choice | None:
        """Return the model's condition on this set, or None until a search has a winner."""
        if (model, train, size) not in self._choices:
            self._choices[model, train, size] = self._choose(model, train, size)
        return self._choices[model, train, size]

    def _choose(self, model: str, train: str | None, size: int | None) -> _Choice | None:
        table, parent = self._spec.models[model], None
        if first_stage := table.recipe(train).first_stage:
            if (first := self._memoized_choice(model, first_stage)) is None:
                self._undecided[model, train] = f"the search on {first_stage} must finish first"
                return None
            parent = first.condition
        make_condition = partial(condition_for, self._resolver, model, train, size, parent)
        if (search := table.search_for(train)) is None:
            return _Choice(make_condition())
        if (scores := self._trial_scores(model, search, make_condition)) is None:
            self._undecided[model, train] = "its search has trials that are not done"
            return None
        if not (usable := [trial for trial, score in enumerate(scores) if not math.isnan(score)]):
            self._undecided[model, train] = (
                "every trial diverged; lower the learning rates, or under fp16 set "
                'precision = "float32"'
            )
            return None
        best = max(usable, key=lambda trial: self._spec.chosen_metric.sign * scores[trial])
        values = search.draws()[best]
        return _Choice(make_condition(values), values, best)

    def _trial_scores(
        self, model: str, search: SearchSpec, make_condition: Callable[..., PlannedCondition]
    ) -> list[float] | None:
        """Plan a search's trials, and return each one's mean on validation once all are done.

        The mean is NaN where a seed diverged.
        """
        study_seeds = set(self._spec.seeds_of(model))
        unused = (seed for seed in itertools.count(FIRST_TRIAL_SEED) if seed not in study_seeds)
        seeds, trials = list(itertools.islice(unused, search.seeds)), []
        for number, values in enumerate(search.draws()):
            trial = _Choice(make_condition(values, is_trial=True), values, number)
            trials.append([self._add_runs(trial, "trial", s, _streams_for(s))[0] for s in seeds])
        means = []
        for runs in trials:
            total = 0.0
            for planned in runs:
                stored = self._resolver.folder.run(planned.run.id)
                score = validation_score(stored, planned.sets[0], self._spec.chosen_metric)
                if score is None:
                    return None
                total += score
            means.append(total / len(runs))
        return means

    def _add_runs(
        self, choice: _Choice, role: Role, seed: int | None, streams: Streams
    ) -> list[PlannedRun]:
        """Plan one seed's runs of a condition, after its first stage, bias model and folds."""
        shared, parent = choice.condition, None
        if shared.parent is not None:
            first = next(c for c in self._choices.values() if c and c.condition is shared.parent)
            (parent,) = self._add_runs(first, "stage", seed, streams)
        rows_seed = (streams.sample or 0) if seed is None else seed
        condition = backend_for(shared.recipe).for_seed(self._resolver, shared, rows_seed)
        facts = shared.facts.replace(
            role=role,
            trial=choice.trial,
            searched=choice.searched,
            chosen=shared.facts.chosen or choice.trial is not None,
        )

        def add(condition: PlannedCondition, facts: Condition, **needed: Any) -> list[PlannedRun]:
            bias = [self._add_runs(_Choice(c), "bias", seed, streams)[0] for c in condition.bias]
            sets, added = condition.sets_for(facts.role), []
            for run in condition.runs(facts, seed, streams):
                planned = PlannedRun(condition, run, sets, parent, bias, **needed)
                run.expected = [pairs.fingerprint for pairs in (*planned.joined_sets, *sets)]
                added.append(self._runs.setdefault(run.slot, planned))
            return added

        if not condition.folds or role == "stage":
            return add(condition, facts)
        fold_facts = facts.replace(role="fold", held_out=None, steps=condition.folds[0].facts.steps)
        folds = [add(fold, fold_facts)[0] for fold in condition.folds]
        added = add(condition, facts, folds=folds, same_model=self._first_seeds.get(shared))
        if facts.has_one_model:
            self._first_seeds.setdefault(shared, added[0])
        return added


def _streams_for(seed: int) -> Streams:
    """An ordinary run uses its seed for every random stream."""
    return Streams(head=seed, order=seed, dropout=seed)


def _earlier_stage_count(planned: PlannedRun) -> int:
    return 1 + _earlier_stage_count(planned.parent) if planned.parent else 0


def condition_for(
    resolver: Resolver,
    model: str,
    train: str | None,
    size: int | None = None,
    parent: PlannedCondition | None = None,
    searched: dict[str, Any] | None = None,
    is_trial: bool = False,
) -> PlannedCondition:
    """Have the model's backend resolve one condition, and memoize the result."""

    def resolve() -> PlannedCondition:
        recipe = resolver.spec.models[model].recipe(train, searched)
        request = ConditionRequest(model, recipe, train, size, parent, is_trial)
        return backend_for(recipe).condition(resolver, request)

    key = ("condition", model, train, size, id(parent), searched or None, is_trial)
    return resolver.memoize(key, resolve)


def every_pairing(spec: StudySpec) -> list[Pairing]:
    """List each model with each of its training sets, or with None if it needs none."""
    return [
        (name, train)
        for name, model in spec.models.items()
        for train in (
            spec.train_of(name)
            if model.kind.needs_training_set(model.given) and not spec.is_fitted_to_nothing(name)
            else [None]
        )
    ]


def stages_of(spec: StudySpec, model: str, train: str) -> list[str]:
    """The sets that the model is trained on in turn, ending with `train`."""
    first_stage = spec.models[model].recipe(train).first_stage
    return [*(stages_of(spec, model, first_stage) if first_stage else []), train]


def every_condition(resolver: Resolver, pairings: Sequence[Pairing]) -> Iterator[PlannedCondition]:
    """Every condition that the pairings may come to have, so that faults show before any work."""
    for model, train in pairings:
        for size in resolver.sizes(model, train):
            parent = None
            for stage in stages_of(resolver.spec, model, train) if train else [None]:
                stage_size = size if stage == train else None  # a first stage has all its rows
                table = resolver.spec.models[model]
                is_trial = table.search_for(stage) is not None
                conditions = [
                    condition_for(resolver, model, stage, stage_size, parent, values, is_trial)
                    for values in table.trials_for(stage)
                ]
                yield from conditions
                parent = conditions[0]
