"""Turns raw tables into a `StudySpec`, or into a message that names each wrong key."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from seedwise.errors import SpecError, suggestion, unknown
from seedwise.spec.data import DataSpec
from seedwise.spec.prompts import Prompt
from seedwise.spec.recipe import OVERLAP, Recipe, complete, keys_of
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
    """`cut` may name models that flags have taken out of the study."""
    try:
        study = StudySpec.model_validate(dict(raw))
    except ValidationError as error:
        problems = _explained(error, ())
    else:
        problems = [problem for name in study.models for problem in _model_problems(study, name)]
        problems += [*_metric_problems(study), *_settle_problems(study, cut)]
    if problems:
        raise SpecError("\n".join(f"{where}, {p}" for p in list(dict.fromkeys(problems))[:10]))
    return study


def name_problem(model: str) -> str | None:
    """MODEL@TRAIN needs the @."""
    if not model.strip() or "@" in model:
        return "a model's name cannot be empty or hold @. Rename it."
    return None


def _metric_problems(study: StudySpec) -> list[str]:
    takes = study.chosen_metric.takes_positive
    if takes == "always" and study.positive is None:
        return [f'metric: {study.metric} is of one class. Name it, as in positive = "entailment".']
    if takes == "never" and study.positive is not None:
        return [f"positive: {study.metric} is not of one class. Remove it, or change `metric`."]
    return []


def _settle_problems(study: StudySpec, cut: Collection[str]) -> list[str]:
    if (settle := study.settle) is None:
        return []
    if absent := [name for name in settle.models if name not in (*study.models, *cut)]:
        return [f"settle.compare: {unknown('model', absent[0], list(study.models))}"]
    if prompted := [n for n in settle.models if n in study.models and study.models[n].is_prompted]:
        return [
            f"settle.compare: {prompted[0]} is prompted, and more seeds do not settle what "
            "its wording does. Remove [settle], and use `seedwise compare`."
        ]
    if sized := [n for n in settle.models if n in study.models and study.models[n].train_rows]:
        return [
            f"settle.compare: {sized[0]} has `train_rows`, and a ladder is not for a curve over "
            "sizes. Put one size at the top of the file, or remove [settle]."
        ]
    counts = {len(study.seeds_of(name)) for name in settle.models if name in study.models}
    if len(counts) > 1:
        return [f"settle: {listing(settle.models)} need the same number of `seeds`."]
    if counts == {1}:
        return ["settle: one seed settles nothing. Give `seeds` as the most to train, such as 30."]
    least, most = study.chosen_metric.bounds
    if settle.margin >= most - least:
        return [
            f"settle.margin: {settle.margin:g} is as much as {study.metric} can differ by. "
            "One point is 0.01."
        ]
    return []


def _model_problems(study: StudySpec, name: str) -> list[str]:
    model, place = study.models[name], f"models.{name}"
    if problem := name_problem(name):
        return [f"{place}: {problem}"]
    trains = study.train_of(name)
    if model.is_prompted and (problems := _prompted_problems(study, name)):
        return problems
    if model.is_prompted and not trains:
        return []
    if not trains and any(name in other.bias_models for other in study.models.values()):
        return []  # it is checked as their bias model
    if not trains:
        return [f'{place}: nothing to train on. Put a line like train = ["sick"] at the top.']
    problems = _recipe_problems(model.given, (place,), whole=not model.per_set)
    for train, table in model.per_set.items():
        if not model.is_prompted and table.given.get("architecture") == "prompted":
            return [f"{place}.per_set.{train}: a prompted model needs a [models] table of its own."]
        problems += _recipe_problems(table.given, (place, "per_set", train), whole=False)
    if problems:
        return problems
    reached = set()
    for train in trains:
        chain: list[str] = []
        stage: str | None = train
        while stage is not None:
            if stage in chain:
                return [f"{place}: `after` goes in a circle ({' after '.join([*chain, stage])})."]
            chain.append(stage)
            if problems := _stage_problems(model, place, stage) or _bias_problems(
                study, name, stage
            ):
                return problems
            stage = model.recipe(stage).after
        reached.update(chain)
    return [
        f'{place}.per_set.{train}: this model is not trained on "{train}".'
        + (suggestion(train, reached) or " Add it to `train`, or remove the table.")
        for train in model.per_set
        if train not in reached
    ]


def _bias_problems(study: StudySpec, name: str, train: str) -> list[str]:
    place, bias = f"models.{name}.bias", study.models[name].recipe(train).bias
    if bias == OVERLAP and OVERLAP in study.models:
        return [f'{place}: "{OVERLAP}" is both built in and a model here. Rename the model.']
    if bias is None or bias == OVERLAP:
        return []
    if bias not in study.models:
        return [f"{place}: {unknown('bias model', bias, [*study.models, OVERLAP])}"]
    model = study.models[bias]
    if problems := _recipe_problems(model.given_for(train), ("models", bias)):
        return problems
    obstacles = {
        "is prompted": model.is_prompted,
        "has a `search`": model.search_for(train),
        "has several `train_rows`": len(model.train_rows or ()) > 1,
        **{f"has `{k}`": getattr(model.recipe(train), k) for k in ("bias", "after", "extra_train")},
    }
    return [
        f"{place}: a bias model is one recipe, trained on folds of {name}'s own rows, but {bias} "
        f"{why}. Name a plainer model."
        for why, applies in obstacles.items()
        if applies
    ]


def _prompted_problems(study: StudySpec, name: str) -> list[str]:
    model, place = study.models[name], f"models.{name}"
    tables = (model, *model.per_set.values())
    if model.train_rows:
        return [f"{place}.train_rows: a prompted model is not trained. Its size is `shots`."]
    if any(table.search for table in tables):
        return [
            f"{place}.search: a prompted model is not searched. List every wording in `prompts`, "
            "or give each choice a model."
        ]
    if any(table.given.get("architecture", "prompted") != "prompted" for table in tables):
        return [f"{place}.per_set: a model that is not prompted needs a [models] table of its own."]
    if problems := _recipe_problems(model.given, (place,)):
        return problems
    shots = [table.given.get("shots", model.given.get("shots", 0)) for table in tables]
    if model.per_set and 0 in shots:
        return [f"{place}.per_set: with no shots a model has no training set. Set `shots`."]
    if not study.train_of(name) and shots[0]:
        return [f'{place}: shots are drawn from a training set. Add a line like train = ["rte"].']
    if not study.train_of(name) and not study.evaluate:
        return [f'{place}: nothing to score it on. Put a line like evaluate = ["rte"] at the top.']
    return []


def _stage_problems(model: ModelSpec, place: str, train: str) -> list[str]:
    inner = (place, "per_set", train) if train in model.per_set else (place,)
    problems = _recipe_problems(model.given_for(train), inner)
    search = model.search_for(train)
    if search and not problems:
        for key in {"after", "bias"} & set(search.space):
            return [f"{place}.search: `{key}` cannot be searched. Give each choice a model."]
        for values in search.draws():
            problems += _recipe_problems(model.given_for(train, values), (*inner, "search.space"))
    return problems


def _recipe_problems(given: dict[str, Any], place: Sequence[str], whole: bool = True) -> list[str]:
    """With `whole` false, other tables may yet supply what is missing."""
    try:
        recipe = complete(given)
    except ValidationError as error:
        keyed = any(problem["loc"] for problem in error.errors())
        return _explained(error, place) if whole or keyed else []
    kind = f'architecture "{recipe.architecture}"'
    if recipe.kind.is_prompted:
        kind += " with an `endpoint`" if recipe.endpoint else " with `pretrained`"
    if whole and "debias" in given and recipe.bias is None and recipe.kind.trains:
        return [
            f'{".".join(place)}: `debias` needs a `bias`: a model of the study, or "{OVERLAP}".'
        ]
    return [
        f"{'.'.join(place)}: `{key}` does not apply to {kind}. Remove it."
        for key in given
        if whole and key not in keys_of(recipe.architecture, recipe.endpoint)
    ]


def _explained(error: ValidationError, prefix: Sequence[str]) -> list[str]:
    problems: dict[str, str] = {}
    # A value that fits no branch of a union is reported once, by the branch that got furthest.
    for problem in sorted(error.errors(), key=lambda found: -len(found["loc"])):
        branch = re.compile(r"(str|int|float|bool|callable|list\[.*|function-.*|Range)")
        keys = [str(k) for k in problem["loc"] if isinstance(k, str) and not branch.fullmatch(k)]
        place = ".".join([*prefix, *keys])
        if any(known.startswith(f"{place}.") for known in problems):
            continue
        if problem["type"] == "extra_forbidden":
            text = _unknown_key(keys, in_recipe=bool(prefix))
        elif problem["type"] == "missing":
            text = "this is missing. Add it; `seedwise init` writes an example."
        elif problem["type"] == "value_error":
            text = f"{problem['ctx']['error']}."
        else:
            wanted = re.sub(r"^Input should|^\w+ should", "it should", problem["msg"])
            wanted = re.sub(r"dictionary( or instance of \w+)?", "table", wanted)
            text = f"{problem['input']!r:.60} will not do; {wanted}."
        problems.setdefault(place, text)
    return [f"{place}: {text}" for place, text in problems.items()]


def _unknown_key(keys: list[str], in_recipe: bool) -> str:
    key = keys[-1]
    if in_recipe and "prompts" in keys[:-1]:
        return f"unknown key. A prompt has {listing(Prompt.model_fields)}."
    if in_recipe:
        known = [*Recipe.model_fields, *ModelSpec.model_fields]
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
    if key in Recipe.model_fields and not in_recipe:
        table = "[models.NAME.search.space]" if "search" in keys else "[models.NAME]"
        return f"this key belongs in a {table} table."
    return "unknown key." + (suggestion(key, known) or f" The keys are {listing(known, most=40)}.")
