"""Says which values were chosen for unset keys, and which stored runs those values replace."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from seedwise.planning.plan import every_condition
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import Sampling, TrainedCondition
from seedwise.store.catalog import Run
from seedwise.wording import listing

Place = tuple[str, int | None]  # a training set, and any `train_rows`
_MAX_PLACES = 12


def describe_chosen_values(conditions: Sequence[TrainedCondition]) -> list[str]:
    """Write one line for each model that leaves keys unset, whatever its sets and sizes."""
    by_model: dict[str, dict[str, dict[Place, set[Any]]]] = {}
    places_by_model: dict[str, set[Place]] = {}
    for condition in conditions:
        place = condition.train.name, condition.train_rows
        for trained in _with_bias_model(condition):
            name = condition.model + ("" if trained is condition else "'s bias model")
            places_by_model.setdefault(name, set()).add(place)
            for key, value in trained.chosen_values.items():
                # Without early stopping, `validate_every` affects only the learning curves.
                if key != "validate_every" or trained.recipe.uses_validation:
                    by_key = by_model.setdefault(name, {})
                    by_key.setdefault(key, {}).setdefault(place, set()).add(value)
    lines = []
    for model, by_key in by_model.items():
        places = places_by_model[model]
        keys = (f"{key} = {_describe_values(values, places)}" for key, values in by_key.items())
        lines.append(f"Defaults chosen for {model}: {'; '.join(keys)}.")
    return lines


def _describe_values(values: dict[Place, set[Any]], all_places: set[Place]) -> str:
    """Write one key's values, as in "50 (100 rows) and 20 (1,000 to 3,000 rows)"."""
    texts = {place: _describe_range(values[place]) for place in values}
    if len(set(texts.values())) == 1 and texts.keys() == all_places:
        return next(iter(texts.values()))
    places = sorted(texts, key=lambda place: (place[0], place[1] or 0))
    has_several_sets = len({train for train, _ in all_places}) > 1
    parts = []
    for (train, text), alike in groupby(places, lambda place: (place[0], texts[place])):
        sizes = [size for _, size in alike if size]
        where = [train] if has_several_sets or not sizes else []
        if sizes:
            ends = dict.fromkeys(f"{size:,}" for size in (sizes[0], sizes[-1]))
            where.append(f"{' to '.join(ends)} rows")
        parts.append(f"{text} ({', '.join(where)})")
    return listing(parts, most=_MAX_PLACES)


def _describe_range(values: set[Any]) -> str:
    """Write a value, or the range of the values that a search's trials get."""
    ends = (_as_toml(min(values)), _as_toml(max(values)))
    return ends[0] if len(values) == 1 else f"{ends[0]} to {ends[1]}, depending on the trial"


def _as_toml(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:g}"


def warn_of_replaced_runs(resolver: Resolver, pending: Sequence[TrainedCondition]) -> Iterator[str]:
    """Name the keys that keep a model's stored runs current, if only chosen values replace them."""
    stored = [run for run in resolver.folder.catalog_or_empty().runs if run.condition.current]
    trains_by_model: dict[str, dict[str | None, None]] = {}
    for condition in pending if stored else ():
        trains_by_model.setdefault(condition.model, {})[condition.request.train] = None
    for model, trains in trains_by_model.items():
        planned = every_condition(resolver, [(model, train) for train in trains])
        changed = {
            _with_fixed_defaults(condition).facts.hash: condition
            for condition in planned
            if isinstance(condition, TrainedCondition)
            and _keys_that_undo(condition)
            and not condition.sampling.folds
        }
        runs = (run for run in stored if run.condition.model == model)
        replaced = [
            changed[run.condition.hash]
            for run in runs
            if run.condition.hash in changed and _is_started(resolver, run)
        ]
        if replaced:
            needs_one_sample = any(condition.facts.has_seed_samples for condition in replaced)
            yield _replacement_warning(model, list(changed.values()), needs_one_sample)


def _replacement_warning(
    model: str, conditions: Sequence[TrainedCondition], needs_one_sample: bool
) -> str:
    by_table: dict[str, dict[str, Any]] = {}
    for condition in conditions:
        for table, key, value in _keys_that_undo(condition):
            by_table.setdefault(table, {})[key] = value
    steps = [
        f"{listing(f'{key} = {_as_toml(value)}' for key, value in keys.items())} "
        f"in [models.{table}]"
        for table, keys in by_table.items()
    ]
    steps += ["sample_seed = 0 at the top of the study file"] if needs_one_sample else []
    return (
        f"The defaults now depend on the model and on the training set, so {model} will get new "
        "runs. The stored runs stay, and `seedwise scores --old` lists them. To keep using the "
        f"stored runs instead, put {', and '.join(steps)}."
    )


def _keys_that_undo(condition: TrainedCondition) -> list[tuple[str, str, Any]]:
    """List each model, key and fixed default where a stage or a bias model got another value."""
    return [
        (trained.request.model, key, fixed)
        for stage in condition.stages
        for trained in _with_bias_model(stage)
        for key, value in trained.chosen_values.items()
        if (fixed := trained.recipe.default_of(key)) not in (None, value)
    ]


def _with_fixed_defaults(condition: TrainedCondition) -> TrainedCondition:
    """Return a copy with the hashes that a release without chosen values gave this condition."""
    bias = [_with_fixed_defaults(fold) for fold in condition.bias_folds]
    return replace(
        condition,
        settings=condition.given_settings,
        data=condition.data | ({"bias": [fold.facts.hash for fold in bias]} if bias else {}),
        parent=condition.parent and _with_fixed_defaults(condition.parent),
        sampling=Sampling(),
        unsampled=None,
    )


def _with_bias_model(condition: TrainedCondition) -> list[TrainedCondition]:
    return [condition, *condition.bias_folds[:1]]


def _is_started(resolver: Resolver, run: Run) -> bool:
    stored = resolver.folder.run(run.id)
    return stored.record() is not None or stored.progress() is not None
