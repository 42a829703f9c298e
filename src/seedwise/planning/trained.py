"""What all models that are fitted to a training set share: their rows, and their runs' ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from seedwise import labels
from seedwise.data.pairs import PairSet
from seedwise.data.samples import sampled
from seedwise.errors import SpecError
from seedwise.planning import bias_folds, training_rows
from seedwise.planning.backend import Backend, backend_for
from seedwise.planning.conditions import ConditionRequest, PlannedCondition
from seedwise.planning.resolver import Resolver
from seedwise.planning.validation_scores import require_scorable
from seedwise.spec.recipe import TrainedRecipe, complete
from seedwise.store.catalog import Condition, Run, Streams
from seedwise.store.folder import short_hash
from seedwise.store.records import RunRecord
from seedwise.wording import listing


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedCondition(PlannedCondition):
    recipe: TrainedRecipe
    train: PairSet  # the training split's labelled rows, or a sample of them
    parent: "TrainedCondition | None" = None
    rows: PairSet  # `train` and any `extra_train`. Its labels are the model's classes
    whole: PairSet  # what `train` is a sample of, if the model has `train_rows`
    data: dict[str, Any]  # the data's part of each run's identity
    train_rows: int | None = None
    tracked: Sequence[PairSet] = ()  # sets that are scored during training, for the curves

    @property
    def classes(self) -> Sequence[str]:
        return self.rows.labels

    @property
    def is_single(self) -> bool:
        return self.rows.is_single

    @property
    def stages(self) -> list["TrainedCondition"]:
        """The trainings that the model goes through, ending with this one."""
        return [*(self.parent.stages if self.parent else []), self]

    @cached_property
    def facts(self) -> Condition:
        parent = self.parent
        after = parent and [parent.facts.recipe, parent.data]
        return Condition(
            model=self.model,
            train=self.train.name,
            train_rows=self.train_rows,
            recipe=short_hash([self.settings, after], length=8),
            hash=short_hash([self.settings, self.data, parent and parent.facts.hash]),
            held_out=self.held_out.fingerprint if self.held_out else None,
            validation=self.validation.fingerprint if self.validation else None,
            sampled_from=self.whole.fingerprint if self.train_rows else None,
            chosen=self.recipe.uses_validation,
            steps=self.recipe.step_count(len(self.rows.rows)),
            untrained_classes=training_rows.untrained_classes([s.rows for s in self.stages]),
            windows=self.recipe.has_windows,
            has_remedy=self.recipe.has_remedy,
        )

    def identity(self, streams: Streams) -> dict[str, Any]:
        """Return the data that is hashed to give a run's id."""
        identity = {"settings": self.settings, "data": self.data, "streams": streams.model_dump()}
        if self.parent is None:
            return identity
        return {**identity, "parent": short_hash(self.parent.identity(streams))}

    def runs(self, facts: Condition, seed: int | None, streams: Streams) -> list[Run]:
        run_id = short_hash(self.identity(streams))
        return [Run(id=run_id, condition=facts, seed=seed, streams=streams)]

    def record(self, run: Run) -> RunRecord:
        assert run.streams is not None
        settings = self.recipe.settings()
        return RunRecord(
            labels=list(self.classes),
            settings=settings,
            source=settings.get("pretrained"),
            identity=self.identity(run.streams),
            examples=len(self.rows.rows),
        )


class TrainedBackend(Backend):
    def resolve(self, resolver: Resolver, condition: TrainedCondition) -> TrainedCondition:
        """Complete a condition whose rows are loaded with what only this kind of model needs."""
        return condition

    def condition(self, resolver: Resolver, request: ConditionRequest) -> TrainedCondition:
        model, recipe, ref, size = request.model, request.recipe, request.train, request.train_rows
        assert isinstance(recipe, TrainedRecipe) and ref is not None
        assert isinstance(request.parent, TrainedCondition | None)
        splits, train = resolver.splits(ref), resolver.training_rows(ref, size)
        validation = splits.validation and resolver.evaluated(splits.validation)
        held_out = splits.held_out and resolver.evaluated(splits.held_out)
        with resolver.error_context(f"models.{model}.extra_train"):
            extras = [resolver.extra_rows(extra) for extra in recipe.extra_train]
            key = ("rows", ref, size, recipe.extra_train, recipe.non_entailment)
            rows = resolver.memoize(key, lambda: training_rows.joined(train, extras, recipe))
        base = _base_condition(resolver, model, recipe, rows, validation, request.is_trial)
        if extras:
            base.settings["extra_train"] = [extra.fingerprint for extra in extras]
        folds: list[TrainedCondition] = []
        if bias := recipe.bias_model:
            folds = resolver.memoize(
                (*key, bias), lambda: _bias_fold_conditions(resolver, bias, ref, base)
            )
            base.settings["bias"] = [folds[0].settings, resolver.spec.models[bias].train_rows]
            base.data["bias"] = [fold.facts.hash for fold in folds]

        def answerable(key: str) -> list[PairSet]:
            return [p for p in resolver.listed(key) if training_rows.can_be_scored(rows, p)]

        condition = replace(
            base,
            train=train,
            whole=resolver.training_rows(ref),
            train_rows=size,
            held_out=held_out,
            evaluate=[*answerable("evaluate"), *resolver.stress_tests(held_out)],
            tracked=[pairs for pairs in answerable("track") if pairs.labelled],
            parent=request.parent,
            is_first_stage=size is None and resolver.spec.models[model].is_first_stage(ref),
            bias=[replace(fold, model=model, train_rows=size) for fold in folds],
        )
        with resolver.error_context(f"models.{model}"):
            return self.resolve(resolver, condition)

    def warnings(
        self, resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool
    ) -> list[str]:
        """Warn of evaluated rows whose class has no training row, as after a small `train_rows`."""
        conditions_by_warning: dict[str, dict[str, None]] = {}
        for condition in conditions:
            for pairs in (pairs for pairs in condition.reported_sets if not pairs.stress):
                missing = labels.missing_from(condition.classes, pairs.labels)
                gold = pairs.rows["label"]
                unlearnable = gold[gold.isin([*condition.facts.untrained_classes, *missing])]
                if len(unlearnable):
                    sentence = (
                        f"{len(unlearnable):,} of {pairs.labelled:,} rows of {pairs.on} have a "
                        f"class with no training row: {listing(sorted(set(unlearnable)), most=8)}."
                    )
                    conditions_by_warning.setdefault(sentence, {})[str(condition.facts.key)] = None
        advice = "Add training rows of each class, or raise any `train_rows`."
        return [
            f"{listing(keys, most=6)}: {text} {advice}"
            for text, keys in conditions_by_warning.items()
        ]


def _base_condition(
    resolver: Resolver,
    model: str,
    recipe: TrainedRecipe,
    rows: PairSet,
    validation: PairSet | None,
    is_trial: bool = False,
) -> TrainedCondition:
    """Make a recipe's condition on these rows, without held-out or evaluated sets."""
    spec, settings = resolver.spec, recipe.differences()
    data: dict[str, Any] = {"train": rows.fingerprint, "labels": list(rows.labels)}
    data |= {"single": True} if rows.is_single else {}
    if recipe.uses_validation and spec.metric != "accuracy":
        settings["metric"] = spec.chosen_metric.key
    if recipe.uses_validation or is_trial:
        if validation is None:
            with resolver.error_context(f"models.{model}"):
                raise SpecError(
                    f"early stopping and search choose on validation data, and {rows.name} has "
                    f"none. Give [data.{rows.name}] a `validation` file, or `holdout = 0.1`."
                )
        data["validation"] = validation.fingerprint
        sample_size = settings.get("validation_rows")
        with resolver.error_context("metric"):
            resolver.memoize(
                ("scorable", rows.labels, validation.fingerprint, sample_size),
                lambda: require_scorable(spec.chosen_metric, rows, validation, sample_size),
            )
    return TrainedCondition(
        model=model,
        recipe=recipe,
        settings=settings,
        train=rows,
        rows=rows,
        whole=rows,
        data=data,
        validation=validation,
    )


def _bias_fold_conditions(
    resolver: Resolver, model: str, train: str, debiased: TrainedCondition
) -> list[TrainedCondition]:
    """The bias model once for each fold: trained on the other folds, and scored on that fold."""
    table, rows, conditions = resolver.spec.models[model], debiased.rows, []
    recipe = complete({k: v for k, v in table.given_for(train).items() if k != "dynamics"})
    backend = backend_for(recipe)
    assert isinstance(recipe, TrainedRecipe) and isinstance(backend, TrainedBackend)
    with resolver.error_context(f"models.{debiased.model}"):
        folds = bias_folds.fold_numbers(rows)
    for fold in range(bias_folds.FOLDS):
        others = rows.with_rows(rows.rows[folds != fold])
        others = sampled(others, table.train_rows[0] if table.train_rows else None)
        scored = replace(rows.with_rows(rows.rows[folds == fold]), split=f"fold-{fold}")
        validation = debiased.validation if recipe.uses_validation else None
        condition = _base_condition(resolver, model, recipe, others, validation)
        with resolver.error_context(f"models.{model}"):
            conditions.append(backend.resolve(resolver, replace(condition, evaluate=[scored])))
    return conditions
