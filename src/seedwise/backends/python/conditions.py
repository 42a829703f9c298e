"""The conditions of a `python` model, with a training set and without one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from seedwise import labels
from seedwise.backends.python.columns import hash_columns, require_known_columns
from seedwise.data.pairs import PairSet, other_columns
from seedwise.errors import SpecError
from seedwise.jobs.user_code import FunctionFile
from seedwise.planning.conditions import ConditionRequest, PlannedCondition
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.planning.training_rows import can_be_scored, in_scope
from seedwise.spec.python_recipe import PythonRecipe
from seedwise.store.catalog import Condition, Run, Streams
from seedwise.store.folder import short_hash
from seedwise.store.records import RunRecord


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedPythonCondition(TrainedCondition):
    recipe: PythonRecipe
    file: FunctionFile | None  # None for a callable
    given_validation: PairSet | None  # what `fit` gets as `validation`

    @cached_property
    def facts(self) -> Condition:
        """Mark scores on the validation rows, since `fit` may choose on them or learn them."""
        return super().facts.replace(chosen=self.given_validation is not None)


@dataclass(frozen=True, eq=False, kw_only=True)
class UntrainedPythonCondition(PlannedCondition):
    """A function that gets None for `train`. Its classes are those of the evaluated sets."""

    recipe: PythonRecipe
    file: FunctionFile | None

    @cached_property
    def classes(self) -> Sequence[str]:
        names = list(dict.fromkeys(name for pairs in self.evaluate for name in pairs.labels))
        if not labels.is_nli(names):
            return names
        return labels.THREE_WAY if set(names) - set(labels.TWO_WAY) else labels.TWO_WAY

    @property
    def is_single(self) -> bool:
        return self.evaluate[0].is_single

    @property
    def _data(self) -> dict[str, Any]:
        return {"labels": list(self.classes)} | ({"single": True} if self.is_single else {})

    @cached_property
    def facts(self) -> Condition:
        recipe = short_hash(self.settings, length=8)
        return Condition(
            model=self.model, train=None, recipe=recipe, hash=short_hash([recipe, self._data])
        )

    def _identity(self, seed: int | None) -> dict[str, Any]:
        return {"settings": self.settings, "data": self._data, "seed": seed}

    def runs(self, facts: Condition, seed: int | None, streams: Streams) -> list[Run]:
        run_id = short_hash(self._identity(seed))
        return [Run(id=run_id, condition=facts, seed=seed, streams=streams)]

    def record(self, run: Run) -> RunRecord:
        settings, identity = self.recipe.settings(), self._identity(run.seed)
        return RunRecord(labels=list(self.classes), settings=settings, identity=identity)


PythonCondition = TrainedPythonCondition | UntrainedPythonCondition


def resolve_trained(resolver: Resolver, trained: TrainedCondition) -> TrainedPythonCondition:
    """Add the function's hash, and those of the validation rows and the further columns."""
    recipe, rows = trained.recipe, trained.rows
    assert isinstance(recipe, PythonRecipe)
    if not rows.rows["label"].isin(rows.labels).all():
        raise SpecError(
            f"Training on {rows.on} mixes non-entailment rows with three-way ones, and your `fit` "
            'gets one class per row. Set non_entailment to "neutral", "contradiction" or "drop".'
        )
    held_out = resolver.splits(str(trained.request.train)).held_out
    sets = [rows, *filter(None, [held_out]), *resolver.listed("evaluate")]
    with resolver.error_context(f"models.{trained.model}.columns"):
        require_known_columns(recipe.columns or (), sets)
    file, hashes = _find_function(resolver, trained.model, recipe)
    validation = None if reported_validation(resolver, trained) else trained.validation
    data, seen = dict(trained.data), validation and in_scope(validation)
    for name, pairs in (("train", rows), ("validation", seen)):
        if pairs and (digest := hash_columns(resolver, pairs, other_columns(pairs.rows))):
            data[f"{name}_columns"] = digest
    if seen:
        data["given_validation"] = seen.fingerprint
    values = {field.name: getattr(trained, field.name) for field in fields(trained)}
    values |= {"settings": trained.settings | hashes, "data": data}
    return TrainedPythonCondition(**values, file=file, given_validation=validation)


def reported_validation(resolver: Resolver, condition: TrainedCondition) -> PairSet | None:
    """Return the validation split if the training set's scores are reported on it, as RTE's are."""
    splits = resolver.splits(str(condition.request.train))
    reported = {pairs.fingerprint for pairs in (splits.held_out, splits.test) if pairs}
    is_reported = splits.validation and splits.validation.fingerprint in reported
    return splits.validation if is_reported else None


def resolve_untrained(resolver: Resolver, request: ConditionRequest) -> UntrainedPythonCondition:
    """Make a condition that is scored wherever the study's trained models are."""
    model, recipe = request.model, request.recipe
    assert isinstance(recipe, PythonRecipe)
    splits = [resolver.splits(ref) for ref in resolver.spec.train]
    held_out = [resolver.evaluated(data.held_out) for data in splits if data.held_out]
    tests = [resolver.evaluated(data.test) for data in splits if data.test]
    stressed = [pairs for plain in held_out for pairs in resolver.stress_tests(plain)]
    sets = list(
        {p.on: p for p in (*held_out, *tests, *resolver.listed("evaluate"), *stressed)}.values()
    )
    with resolver.error_context(f"models.{model}"):
        if not (with_classes := [pairs for pairs in sets if pairs.labels]):
            raise SpecError(
                'nothing to train on or to score. Put a line like train = ["sick"] at the top of '
                'the study file, or evaluate = ["rte"] if your function needs no training.'
            )
    sets = [pairs for pairs in sets if can_be_scored(with_classes[0], pairs)]
    with resolver.error_context(f"models.{model}.columns"):
        require_known_columns(recipe.columns or (), sets)
    file, hashes = _find_function(resolver, model, recipe)
    return UntrainedPythonCondition(
        model=model,
        recipe=recipe,
        settings=recipe.differences() | hashes,
        train=None,
        evaluate=sets,
        file=file,
    )


def _find_function(
    resolver: Resolver, model: str, recipe: PythonRecipe
) -> tuple[FunctionFile | None, dict[str, str]]:
    """Return the function's file, and the hashes that stand for `fit` and `params` in an id."""
    assert recipe.fit is not None
    with resolver.error_context(f"models.{model}.fit"):
        file, fingerprint = resolver.user_function(recipe.fit, with_modules=True)
    # Hashed, since they may hold paths, and an identity is shared as it is.
    return file, {"fit": fingerprint, "params": short_hash(recipe.params)}
