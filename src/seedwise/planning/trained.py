"""What the backends of all trained models share: a condition's rows, folds and bias model."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from seedwise.data import samples
from seedwise.data.pairs import PairSet
from seedwise.errors import SpecError
from seedwise.planning import bias_folds, row_warnings, run_rows, training_rows
from seedwise.planning.backend import Backend, backend_for
from seedwise.planning.conditions import ConditionRequest, Need, PlannedCondition
from seedwise.planning.resolver import Resolver
from seedwise.planning.run_rows import Draw
from seedwise.planning.trained_condition import Sampling, TrainedCondition
from seedwise.planning.validation_scores import require_scorable
from seedwise.spec.recipe import TrainedRecipe, complete
from seedwise.store.folder import short_hash
from seedwise.wording import listing


class TrainedBackend(Backend):
    def with_defaults(
        self, resolver: Resolver, model: str, recipe: TrainedRecipe, rows: int, classes: int
    ) -> TrainedRecipe:
        """Fill in the unset keys whose values depend on the model and on the size of the task."""
        return recipe

    def resolve(self, resolver: Resolver, condition: TrainedCondition) -> TrainedCondition:
        """Complete a condition whose rows are loaded with what only this kind of model needs."""
        return condition

    def condition(self, resolver: Resolver, request: ConditionRequest) -> PlannedCondition:
        condition = self._on_rows(resolver, request, Draw())
        if not (condition.sampling.has_seed_samples or condition.sampling.folds):
            return condition
        if condition.sampling.folds:
            run_rows.check_other_training_sets(resolver, condition)
        # An edit of any row may change some seed's run, so the condition's hash covers all rows.
        unsampled = self._on_rows(resolver, request, Draw(is_sampled=False))
        groups = samples.group_numbers(resolver.labelled_rows(str(request.train)))
        unsampled.data["groups"] = short_hash(groups.tolist()) if unsampled.train.group else None
        return replace(condition, unsampled=unsampled)

    def for_seed(
        self, resolver: Resolver, condition: PlannedCondition, seed: int
    ) -> PlannedCondition:
        assert isinstance(condition, TrainedCondition)
        if not condition.has_seed_rows:
            return condition

        def draw_rows() -> TrainedCondition:
            request = condition.request
            if first := request.parent:
                first = backend_for(first.recipe).for_seed(resolver, first, seed)
            request = replace(request, parent=first)
            drawn = self._on_rows(resolver, request, Draw(seed))
            if drawn.sampling.folds and not request.is_trial:
                return self._with_folds(resolver, drawn, seed)
            return drawn

        return resolver.memoize(("for seed", id(condition), seed), draw_rows)

    def _with_folds(
        self, resolver: Resolver, condition: TrainedCondition, seed: int
    ) -> TrainedCondition:
        """Add the condition of each fold, which is scored on its part of the joined sets."""
        ref, held_out = str(condition.request.train), condition.held_out
        assert condition.sampling.folds is not None and held_out is not None
        fold_of_row = run_rows.fold_numbers(resolver, ref, seed)
        assignment = short_hash([resolver.labelled_rows(ref).fingerprint, fold_of_row.tolist()])
        fold_of_row = run_rows.scored_fold_numbers(resolver, ref, seed)
        if held_out.whole:  # `evaluate_rows` scores only some of the rows
            fold_of_row = fold_of_row[
                samples.positions_in_source(held_out.whole, len(held_out.rows))
            ]
        folds, fold_data = [], []
        for fold in range(condition.sampling.folds):
            parts = [
                replace(
                    pairs.with_rows(pairs.rows[fold_of_row == fold]),
                    split=f"fold-{fold}",
                    is_cross_validated=False,
                )
                for pairs in condition.joined_sets
            ]
            without_fold = self._on_rows(resolver, condition.request, Draw(seed, fold), parts)
            fold_data.append(without_fold.data)
            if len(parts[0].rows):
                folds.append(without_fold)
        return replace(
            condition,
            data=condition.data | {"folds": short_hash([assignment, fold_data])},
            fold_assignment=assignment,
            folds=folds,
            fold_of_row=fold_of_row.tolist(),
        )

    def _on_rows(
        self,
        resolver: Resolver,
        request: ConditionRequest,
        draw: Draw,
        fold_parts: Sequence[PairSet] = (),
    ) -> TrainedCondition:
        """Make the condition on one draw of rows. A fold's is scored only on `fold_parts`."""
        model, ref, size = request.model, request.train, request.train_rows
        assert isinstance(request.recipe, TrainedRecipe) and ref is not None
        assert isinstance(request.parent, TrainedCondition | None)
        splits, rows = resolver.splits(ref), run_rows.rows_for(resolver, request, draw)
        nominal_rows = _nominal_rows(resolver, request)
        with resolver.error_context(f"models.{model}"):
            recipe = self.with_defaults(
                resolver, model, request.recipe, nominal_rows, len(rows.joined.labels)
            )
        validation = splits.validation and resolver.evaluated(splits.validation)
        base = _base_condition(
            resolver, request, recipe, rows.joined, rows.early_stopping or validation
        )
        if splits.folds and splits.held_out and splits.held_out.out_of_scope_rows:
            # A fold keeps no weights, so it must train again to answer other out-of-scope rows.
            base.data["out_of_scope"] = splits.held_out.fingerprint
        if rows.extras:
            base.settings["extra_train"] = [extra.fingerprint for extra in rows.extras]
        bias: list[TrainedCondition] = []
        if name := recipe.bias_model:
            bias = resolver.memoize(
                ("bias", id(rows), name),
                lambda: _bias_fold_conditions(resolver, name, base, draw, nominal_rows),
            )
            base.settings["bias"] = [bias[0].settings, resolver.spec.models[name].train_rows]
            base.data["bias"] = [fold.facts.hash for fold in bias]
        is_subset = draw.is_sampled and not splits.folds
        condition = replace(
            base,
            train=rows.train,
            whole=resolver.training_rows(ref, seed=draw.seed)
            if is_subset
            else resolver.labelled_rows(ref),
            nominal_rows=nominal_rows,
            train_rows=size,
            has_inner_validation=rows.early_stopping is not None,
            parent=request.parent,
            sampling=_sampling(resolver, request),
            is_first_stage=size is None and resolver.spec.models[model].is_first_stage(ref),
            bias=[replace(fold, model=model, train_rows=size) for fold in bias],
        )
        if draw.fold is None:
            condition = _with_scored_sets(resolver, condition)
        else:
            condition = replace(
                condition, evaluate=fold_parts, fold=draw.fold, is_first_stage=False
            )
        with resolver.error_context(f"models.{model}"):
            return self.resolve(resolver, condition)

    def warnings(
        self, resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool
    ) -> list[str]:
        trained = [c for c in conditions if isinstance(c, TrainedCondition)]
        return row_warnings.warnings_about_rows(resolver, trained)

    def before_jobs(
        self, resolver: Resolver, needs: Sequence[Need], say: Callable[[str], None]
    ) -> None:
        """Say what each search chose, and which models are fitted only once for all seeds."""
        for need in needs:
            facts = need.planned.run.condition
            if not need.trains or facts.role != "main":
                continue
            if facts.searched:
                chosen = (f"{key} = {json.dumps(value)}" for key, value in facts.searched.items())
                say(f"The search for {facts.name} chose {listing(chosen)}.")
            if facts.fixed or need.planned.same_model:
                once = "is fitted once"
                if facts.folds:
                    once = "is fitted to each seed's folds, but to all rows only once"
                say(f"{facts.name} {once}, since every seed would give the same model.")


def _nominal_rows(resolver: Resolver, request: ConditionRequest) -> int:
    """Count the rows that are asked for, before groups, folds or early stopping cut any."""
    assert isinstance(request.recipe, TrainedRecipe)
    limit = resolver.spec.train_rows
    sizes = [(resolver.labelled_rows(str(request.train)), request.train_rows or limit)]
    sizes += [(resolver.extra_rows(extra), limit) for extra in request.recipe.extra_train]
    return sum(min(len(pairs.rows), size or len(pairs.rows)) for pairs, size in sizes)


def _sampling(resolver: Resolver, request: ConditionRequest) -> Sampling:
    spec, recipe, ref = resolver.spec, request.recipe, str(request.train)
    assert isinstance(recipe, TrainedRecipe)
    train, folds = resolver.labelled_rows(ref), resolver.splits(ref).folds
    sets = [train, *map(resolver.extra_rows, recipe.extra_train)]
    is_sampled = _nominal_rows(resolver, request) < sum(len(pairs.rows) for pairs in sets)
    has_group_samples = is_sampled and train.group is not None
    is_sampled |= bool(recipe.bias_model and spec.models[recipe.bias_model].train_rows)
    keys: dict[str, int | None] = {"folds": folds} if folds else {}
    if (is_sampled or request.train_rows) and spec.sample_seed != 0:  # released hashes assume 0
        keys["sample_seed"] = spec.sample_seed
    return Sampling(is_sampled and spec.sample_seed is None, has_group_samples, folds, keys)


def _with_scored_sets(resolver: Resolver, condition: TrainedCondition) -> TrainedCondition:
    """Add the sets that the model is scored on, and those that are tracked during training."""
    splits = resolver.splits(str(condition.request.train))
    held_out = splits.held_out and resolver.evaluated(splits.held_out)
    test = [resolver.evaluated(splits.test)] if splits.test else []
    trained_on = {stage.train.name for stage in condition.stages}
    trained_on |= {resolver.extra_rows(extra).name for extra in condition.recipe.extra_train}

    def is_training_data(pairs: PairSet) -> bool:
        return pairs.is_cross_validated and pairs.source_name in trained_on

    def answerable(key: str) -> list[PairSet]:
        return [p for p in resolver.listed(key) if training_rows.can_be_scored(condition.rows, p)]

    evaluate = []
    for pairs in answerable("evaluate"):
        has_folds = splits.folds and pairs.source_name == condition.train.name
        if has_folds or not is_training_data(pairs):
            evaluate.append(pairs)
        elif not pairs.stress:
            resolver.warn_once(
                f"{condition.model} on {condition.train.name} is not scored on {pairs.on}, since "
                "the model trains on those rows."
            )
    return replace(
        condition,
        held_out=held_out,
        evaluate=[*test, *evaluate, *resolver.stress_tests(held_out)],
        tracked=[p for p in answerable("track") if p.labelled and not is_training_data(p)],
    )


def _base_condition(
    resolver: Resolver,
    request: ConditionRequest,
    recipe: TrainedRecipe,
    rows: PairSet,
    validation: PairSet | None,
) -> TrainedCondition:
    """Make a recipe's condition on these rows, without held-out or evaluated sets."""
    spec, settings = resolver.spec, recipe.differences()
    data: dict[str, Any] = {"train": rows.fingerprint, "labels": list(rows.labels)}
    data |= {"single": True} if rows.is_single else {}
    if recipe.uses_validation and spec.metric != "accuracy":
        settings["metric"] = spec.chosen_metric.key
    if recipe.uses_validation or request.is_trial:
        if validation is None:
            with resolver.error_context(f"models.{request.model}"):
                raise SpecError(
                    f"early stopping and search need validation data, and {rows.name} has none. "
                    f"Give [data.{rows.name}] a `validation` file, or `holdout = 0.1`."
                )
        sample_size = settings.get("validation_rows")
        # Which rows a sample has depends on the groups, which the fingerprint does not cover.
        # A trial keeps no weights, so it must train again to answer other out-of-scope rows.
        chooser = validation if request.is_trial else training_rows.in_scope(validation)
        chooser = samples.sampled(chooser, sample_size) if chooser.group else chooser
        data["validation"] = chooser.fingerprint
        if recipe.uses_validation and spec.chosen_metric.needs_groups:
            data["validation_groups"] = short_hash(samples.group_numbers(chooser).tolist())
        with resolver.error_context("metric"):
            resolver.memoize(
                ("scorable", rows.labels, validation.fingerprint, sample_size),
                lambda: require_scorable(spec.chosen_metric, rows, validation, sample_size),
            )
    return TrainedCondition(
        request=request,
        model=request.model,
        recipe=recipe,
        settings=settings,
        train=rows,
        rows=rows,
        whole=rows,
        nominal_rows=len(rows.rows),
        data=data,
        validation=validation,
    )


def _bias_fold_conditions(
    resolver: Resolver, model: str, debiased: TrainedCondition, draw: Draw, nominal_rows: int
) -> list[TrainedCondition]:
    """The bias model once for each fold: trained on the other folds, and scored on that fold."""
    table, rows, train = resolver.spec.models[model], debiased.rows, debiased.request.train
    recipe = complete({k: v for k, v in table.given_for(train).items() if k != "dynamics"})
    backend, request = backend_for(recipe), ConditionRequest(model, recipe, train)
    assert isinstance(recipe, TrainedRecipe) and isinstance(backend, TrainedBackend)
    with resolver.error_context(f"models.{debiased.model}"):
        folds = bias_folds.fold_numbers(rows)
    size = table.train_rows[0] if table.train_rows and draw.is_sampled else None
    seed = draw.seed if resolver.spec.sample_seed is None else resolver.spec.sample_seed
    nominal_rows = min([nominal_rows - nominal_rows // bias_folds.FOLDS, *(table.train_rows or ())])
    with resolver.error_context(f"models.{model}"):
        recipe = backend.with_defaults(resolver, model, recipe, nominal_rows, len(rows.labels))
    conditions = []
    for fold in range(bias_folds.FOLDS):
        others = samples.sampled(rows.with_rows(rows.rows[folds != fold]), size, seed)
        scored = replace(rows.with_rows(rows.rows[folds == fold]), split=f"fold-{fold}")
        validation = debiased.validation if recipe.uses_validation else None
        condition = _base_condition(resolver, request, recipe, others, validation)
        condition = replace(condition, evaluate=[scored], nominal_rows=nominal_rows)
        with resolver.error_context(f"models.{model}"):
            conditions.append(backend.resolve(resolver, condition))
    return conditions
