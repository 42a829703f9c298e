"""Turns raw tables into a `StudySpec`, or into a message that names each wrong key."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from seedwise.errors import SpecError, suggestion, unknown
from seedwise.spec.data import DataSpec
from seedwise.spec.network_recipes import OVERLAP, NetworkRecipe
from seedwise.spec.prompted_recipes import PromptedRecipe
from seedwise.spec.prompts import Prompt
from seedwise.spec.recipe import Feature, Recipe, complete, every_key, kind_of
from seedwise.spec.search import Range, SearchSpec
from seedwise.spec.study import (
    ComputeSpec,
    ModelSpec,
    RaySpec,
    SettleSpec,
    SlurmSpec,
    StudySpec,
    VarySpec,
)
from seedwise.wording import listing

_TABLES: dict[str, type[BaseModel]] = {
    "data": DataSpec,
    "vary": VarySpec,
    "settle": SettleSpec,
    "compute": ComputeSpec,
    "slurm": SlurmSpec,
    "ray": RaySpec,
    "models": SearchSpec,  # the only table under a model that pydantic itself closes
}
# What other tools call our keys, where the spelling is too far off to be suggested.
_FOREIGN_NAMES = {
    "C": "inverse_regularization",
    "c": "inverse_regularization",
    "class_weight": "class_weights",
    "lr": "learning_rate",
    "num_train_epochs": "epochs",
    "max_steps": "steps",
    "per_device_train_batch_size": "batch_size",
    "model": "pretrained",
    "model_name_or_path": "pretrained",
    "early_stopping": "patience",
    "eval_steps": "validate_every",
    "eval": "evaluate",
    "test": "evaluate",
    "num_fewshot": "shots",
    "base_url": "endpoint",
    "api_key": "api_key_env",
}


def checked(raw: Mapping[str, Any], where: str, cut: Collection[str] = ()) -> StudySpec:
    """The validated study. `cut` names the models that flags have taken out of it."""
    try:
        study = StudySpec.model_validate(dict(raw))
    except ValidationError as error:
        problems = _error_messages(error.errors(), ())
    else:
        problems = [problem for name in study.models for problem in _model_problems(study, name)]
        problems += [*_metric_problems(study), *_settle_problems(study, cut)]
        problems += _sample_problems(study)
    if problems:
        raise SpecError("\n".join(f"{where}, {p}" for p in list(dict.fromkeys(problems))[:10]))
    return study


def name_problem(model: str) -> str | None:
    """Why a model cannot have this name, if so. MODEL@TRAIN needs the @."""
    if not model.strip() or "@" in model:
        return "a model's name cannot be empty or contain @. Rename it."
    return None


def _metric_problems(study: StudySpec) -> list[str]:
    takes = study.chosen_metric.takes_positive
    if takes == "always" and study.positive is None:
        return [f'metric: {study.metric} needs a positive class, as in positive = "entailment".']
    if takes == "never" and study.positive is not None:
        return [
            f"positive: {study.metric} has no positive class. Remove the key, or change `metric`."
        ]
    return []


def _sample_problems(study: StudySpec) -> list[str]:
    if study.sample_seed is not None and study.vary and study.vary.sample > 1:
        return ["vary.sample: `sample_seed` fixes the sample, so it cannot vary. Remove one."]
    return []


def _settle_problems(study: StudySpec, cut: Collection[str]) -> list[str]:
    if (settle := study.settle) is None:
        return []
    if absent := [name for name in settle.models if name not in (*study.models, *cut)]:
        return [f"settle.compare: {unknown('model', absent[0], list(study.models))}"]
    for name in (name for name in settle.models if name in study.models):
        if refusal := study.models[name].kind.refusal(Feature.SETTLE, name):
            return [f"settle.compare: {refusal}"]
    if sized := [n for n in settle.models if n in study.models and study.models[n].train_rows]:
        return [
            f"settle.compare: {sized[0]} has `train_rows`, and [settle] cannot compare several "
            "sizes. Put one size at the top of the file, or remove [settle]."
        ]
    least, most = study.chosen_metric.bounds
    if settle.margin >= most - least:
        return [
            f"settle.margin: {settle.margin:g} covers the whole range of {study.metric}. Give a "
            "fraction: one percentage point is 0.01."
        ]
    return []


def _model_problems(study: StudySpec, name: str) -> list[str]:
    model, place = study.models[name], f"models.{name}"
    if problem := name_problem(name):
        return [f"{place}: {problem}"]
    if problems := _unsupported_keys(name, model):
        return problems
    trains = study.train_of(name)
    if not trains and any(name in other.bias_models for other in study.models.values()):
        return []  # it is checked as their bias model
    if study.is_fitted_to_nothing(name):
        keys = ("train_rows", "search", "per_set", "extra_train")
        return _recipe_problems(model.given, (place,)) or [
            f'{place}.{key}: this needs a training set. Add one, as in train = ["sick"].'
            for key in keys
            if getattr(model, key, None)
        ]
    if not trains and model.kind.is_trained:
        return [f'{place}: nothing to train on. Put a line like train = ["sick"] at the top.']
    is_complete = not (model.per_set and model.kind.is_trained)
    problems = _recipe_problems(model.given, (place,)) if is_complete else []
    problems += _key_problems(model.kind, model.given, (place,))
    for train, table in model.per_set.items():
        kind = kind_of(model.given_for(train))
        problems += _key_problems(kind, table.given, (place, "per_set", train))
    if problems := problems or _untrained_problems(study, name):
        return problems
    reached = set()
    for train in trains:
        chain: list[str] = []
        stage: str | None = train
        while stage is not None:
            if stage in chain:
                cycle = " after ".join([*chain, stage])
                return [f"{place}: `after` forms a cycle ({cycle}). Remove one `after`."]
            chain.append(stage)
            problems = _stage_problems(model, place, stage) or _bias_problems(study, name, stage)
            if problems:
                return problems
            stage = model.recipe(stage).first_stage
        reached.update(chain)
    return [
        f'{place}.per_set.{train}: this model is not trained on "{train}".'
        + (suggestion(train, reached) or " Add it to `train`, or remove the table.")
        for train in model.per_set
        if train not in reached
    ]


def _unsupported_keys(name: str, model: ModelSpec) -> list[str]:
    """List the uses of `train_rows`, `search` and `per_set` that the kind of model refuses."""
    place, problems = f"models.{name}", []
    has_search = any(table.search for table in (model, *model.per_set.values()))
    for kind in model.kinds:
        if kind.is_trained != model.kind.is_trained:
            return [f"{place}: {kind.description} needs a separate [models.NAME] table."]
        if model.train_rows and (refusal := kind.refusal(Feature.SIZES, name)):
            problems.append(f"{place}.train_rows: {refusal}")
        if has_search and (refusal := kind.refusal(Feature.SEARCH, name)):
            problems.append(f"{place}.search: {refusal}")
    return problems


def _untrained_problems(study: StudySpec, name: str) -> list[str]:
    """What a model that is not trained may lack: a set to draw examples from, or one to score."""
    model, place = study.models[name], f"models.{name}"
    if model.kind.is_trained:
        return []
    needs_set = [model.kind.needs_training_set(model.given_for(t)) for t in (None, *model.per_set)]
    if model.per_set and not all(needs_set):
        return [f"{place}.per_set: without `shots`, this model has no training set. Set `shots`."]
    if not study.train_of(name) and needs_set[0]:
        return [f'{place}: shots are drawn from a training set. Add a line like train = ["rte"].']
    if not study.train_of(name) and not study.evaluated:
        return [f'{place}: nothing to score it on. Put a line like evaluate = ["rte"] at the top.']
    return []


def _bias_problems(study: StudySpec, name: str, train: str) -> list[str]:
    recipe = study.models[name].recipe(train)
    place, bias = f"models.{name}.bias", recipe.bias if isinstance(recipe, NetworkRecipe) else None
    if bias == OVERLAP and OVERLAP in study.models:
        return [f'{place}: "{OVERLAP}" is both built in and a model here. Rename the model.']
    if bias is None or bias == OVERLAP:
        return []
    if bias not in study.models:
        return [f"{place}: {unknown('bias model', bias, [*study.models, OVERLAP])}"]
    model = study.models[bias]
    given = model.given_for(train)
    if problems := _recipe_problems(given, ("models", bias)):
        return problems
    if refusal := kind_of(given).refusal(Feature.BIAS_MODEL, bias):
        return [f"{place}: {refusal}"]
    obstacles = {
        "a `search`": model.search_for(train),
        "several `train_rows`": len(model.train_rows or ()) > 1,
        **{f"`{key}`": given.get(key) for key in ("bias", "after", "extra_train")},
    }
    return [
        f"{place}: {bias} has {obstacle}, so it cannot be a bias model, which is one recipe "
        f"trained on folds of {name}'s rows. Name a model without that key."
        for obstacle, applies in obstacles.items()
        if applies
    ]


def _stage_problems(model: ModelSpec, place: str, train: str) -> list[str]:
    """The problems of the model's recipe on one training set, and of each trial of its search."""
    inner = (place, "per_set", train) if train in model.per_set else (place,)
    problems = _recipe_problems(model.given_for(train), inner)
    search = model.search_for(train)
    if search and not problems:
        for key in {"after", "bias"} & set(search.space):
            return [f"{place}.search: `{key}` cannot be searched. Define a model for each value."]
        for values in search.draws():
            problems += _recipe_problems(model.given_for(train, values), (*inner, "search.space"))
    return problems


def _key_problems(kind: type[Recipe], given: Mapping[str, Any], place: Sequence[str]) -> list[str]:
    """List wrong values and unknown keys in a partial table. Missing keys are allowed."""
    try:
        kind.model_validate({k: v for k, v in given.items() if not _is_misplaced(kind, k)})
    except ValidationError as error:
        return _error_messages(
            [e for e in error.errors() if e["loc"] and e["loc"][0] in given], place
        )
    return []


def _is_misplaced(kind: type[Recipe], key: str) -> bool:
    """Whether only other kinds of model have this key."""
    return key not in kind.model_fields and key in every_key()


def _recipe_problems(given: Mapping[str, Any], place: Sequence[str]) -> list[str]:
    where, kind = ".".join(place), kind_of(given)
    misplaced = [key for key in given if _is_misplaced(kind, key)]
    try:
        recipe = complete({key: value for key, value in given.items() if key not in misplaced})
    except ValidationError as error:
        return _error_messages(error.errors(), place)
    if "debias" in given and "debias" not in misplaced and not given.get("bias"):
        return [f'{where}: `debias` needs a `bias`: a model of the study, or "{OVERLAP}".']
    what = f'architecture "{recipe.architecture}"'
    if isinstance(recipe, PromptedRecipe):
        what += " with an `endpoint`" if recipe.is_remote else " with `pretrained`"
    return [f"{where}: `{key}` does not apply to {what}. Remove it." for key in misplaced]


def _error_messages(errors: Sequence[ErrorDetails], prefix: Sequence[str]) -> list[str]:
    """pydantic's errors as messages, one for each key."""
    problems: dict[str, str] = {}
    # A value that fits no branch of a union is reported once, by the branch that got furthest.
    for problem in sorted(errors, key=lambda error: -len(error["loc"])):
        branch = re.compile(r"(str|int|float|bool|callable|list\[.*|function-.*|Range)")
        keys = [str(k) for k in problem["loc"] if isinstance(k, str) and not branch.fullmatch(k)]
        place = ".".join([*prefix, *keys])
        if any(known.startswith(f"{place}.") for known in problems):
            continue
        if problem["type"] == "extra_forbidden":
            text = _unknown_key_message(keys, in_recipe=bool(prefix))
        elif problem["type"] == "missing":
            text = "this is missing. Add it; `seedwise init` writes an example."
        elif problem["type"] == "value_error":
            text = f"{problem['ctx']['error']}."
        else:
            wanted = re.sub(r"^Input should|^\w+ should", "it should", problem["msg"])
            wanted = re.sub(r"dictionary( or instance of \w+)?", "table", wanted)
            text = f"{problem['input']!r:.60} is not valid; {wanted}."
        problems.setdefault(place, text)
    return [f"{place}: {text}" for place, text in problems.items()]


def _unknown_key_message(keys: list[str], in_recipe: bool) -> str:
    key = keys[-1]
    if in_recipe and "prompts" in keys[:-1]:
        return f"unknown key. A prompt has {listing(Prompt.model_fields)}."
    if in_recipe:
        known = [*every_key(), *ModelSpec.model_fields]
    elif len(keys) == 1:
        known = list(StudySpec.model_fields)
    else:
        known = list((Range if "space" in keys[:-1] else _TABLES[keys[0]]).model_fields)
    if _FOREIGN_NAMES.get(key) in known:
        return f'unknown key. Did you mean "{_FOREIGN_NAMES[key]}"?'
    if key == "train_rows" and in_recipe:
        return "this key belongs in the [models.NAME] table itself."
    if key in StudySpec.model_fields and key not in known:
        return "this key belongs at the top of the file, above the first [table]."
    if key in every_key() and not in_recipe:
        table = "[models.NAME.search.space]" if "search" in keys else "[models.NAME]"
        return f"this key belongs in a {table} table."
    return "unknown key." + (suggestion(key, known) or f" The keys are {listing(known, most=40)}.")
