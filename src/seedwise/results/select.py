"""Finds the runs and sets that a command's flags name. Every command resolves names here."""

import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from seedwise import labels
from seedwise.data import checks
from seedwise.data.builtin import BUILT_IN
from seedwise.data.formats.archives import plain_name
from seedwise.data.sets import WHOLE
from seedwise.data.stress import STRESSES
from seedwise.errors import DataError, SpecError, unknown
from seedwise.keys import ConditionKey, SetKey, normalized_name
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.group_accuracy import HOW_TO_GROUP
from seedwise.metrics.metric import Metric
from seedwise.results.repeated_sets import repeated_sets
from seedwise.results.short_names import shortest_name
from seedwise.results.view import Group, StudyView, on_name
from seedwise.store.catalog import Condition, Role, Run
from seedwise.store.set_info import SetInfo
from seedwise.wording import listing

logger = logging.getLogger(__name__)
Scored = tuple[Group, SetInfo]
_SCORED_ROLES: tuple[Role, ...] = ("main", "trial", "varied")


@dataclass(frozen=True)
class Query:
    """The flags that table commands share. An empty `on`, `model` or `train` selects everything."""

    view: StudyView
    on: Sequence[str] = ()
    model: Sequence[str] = ()
    train: Sequence[str] = ()
    old: bool = False  # also earlier recipes, and earlier versions of sets
    by: Sequence[str] = ()
    metric: Metric = ACCURACY
    cluster: str | None = None
    metric_is_named: bool = False  # if the user named it, a run that cannot give it is an error
    stressed: bool = False  # also stress tests that `on` does not name


def parse_condition(conditions: Sequence[Condition], name: str) -> ConditionKey:
    """Parse a model's name in any spelling. The key has the training set's stored name."""
    key = ConditionKey.parse(name, map(_full_key, conditions))
    if not matching(conditions, key):  # messages say "bert on sick, 500 rows"
        key = next((condition.key for condition in conditions if condition.name == name), key)
    trains = [condition.train for condition in conditions if condition.train]
    return replace(key, train=key.train and (find_training_set(key.train, trains) or key.train))


def matching(conditions: Sequence[Condition], key: ConditionKey) -> list[Condition]:
    """Return the conditions, current or not, that have every part of `key`."""
    return [
        condition
        for condition in conditions
        if key.selects(_full_key(condition)) or key.selects(_key_with_data(condition))
    ]


def _full_key(condition: Condition) -> ConditionKey:
    return replace(condition.key, recipe=condition.recipe)


def _key_with_data(condition: Condition) -> ConditionKey:
    return replace(condition.key, recipe=condition.data_hash)


def _named_conditions(
    conditions: Sequence[Condition], key: ConditionKey, old: bool
) -> list[Condition]:
    """Return the `matching` conditions, or raise. An earlier recipe needs its hash, or `old`."""
    matches = matching(conditions, key)
    visible = [condition for condition in conditions if condition.current or old or key.recipe]
    if named := matching(visible, key):
        return named
    if matches:
        earlier = listing(dict.fromkeys(str(_full_key(c)) for c in matches), "or", most=6)
        raise SpecError(
            f'"{key}" is no longer in the study. `scores --old` lists it. Give {earlier}.'
        )
    same_model = matching(visible, ConditionKey(key.model)) if key.model else visible
    if not same_model or not str(key):
        raise unknown("model", key.model, [condition.model for condition in visible])
    if key.recipe and all(key.recipe not in (c.recipe, c.data_hash) for c in same_model):
        raise unknown("recipe", key.recipe, [condition.recipe for condition in same_model])
    if key.train:
        training_name(key.train, [condition.train for condition in conditions if condition.train])
    choices = dict.fromkeys(str(_full_key(c) if key.recipe else c.key) for c in same_model)
    data = [key.train] if key.train else []
    data += [f"{key.train_rows:,} rows"] if key.train_rows else []
    raise SpecError(
        f'"{ConditionKey(key.model, recipe=key.recipe)}" was not trained on {", ".join(data)}. '
        f"The study has {listing(choices)}."
    )


def _require_unambiguous_recipe(conditions: Sequence[Condition], recipe: str) -> None:
    """Refuse an ambiguous recipe. Its hash covers neither the model's name nor the data."""
    ordinary = [condition for condition in conditions if condition.role == "main"]
    keys = dict.fromkeys(ConditionKey(condition.model, recipe=recipe) for condition in ordinary)
    if len(keys) > 1:
        choices = listing(map(str, keys), "or")
        raise SpecError(f"Several models have the recipe {recipe}. Give {choices}.")
    if len({condition.key for condition in ordinary}) < len(ordinary):
        names = (str(c.key if c.current else _key_with_data(c)) for c in ordinary)
        raise SpecError(
            f"The recipe {recipe} was trained on several versions of one training set. Give "
            f"{listing(names, 'or', most=6)}. A name without a hash is the current version."
        )


def runs(query: Query, roles: Collection[Role] = get_args(Role)) -> list[Run]:
    """Return the selected runs of these roles. A name that matches none of them is an error.

    `query.train` applies to each model whose name does not give a training set.
    """
    catalog = query.view.catalog
    conditions = [condition for condition in catalog.conditions if condition.role in roles]
    selected = [condition for condition in conditions if condition.current or query.old]
    keys = [parse_condition(conditions, name) for name in query.model]
    named = {key: _named_conditions(conditions, key, query.old) for key in keys}
    known = [c.train for group in (selected, *named.values()) for c in group if c.train]
    trains = {training_name(name, known) for name in query.train}
    identities = set()
    for key, matches in (named or {ConditionKey(""): selected}).items():
        kept = [c for c in matches if key.train or not trains or c.train in trains]
        if key.recipe and not query.old:
            _require_unambiguous_recipe(kept, key.recipe)
        identities |= {condition.identity for condition in kept}
    return [run for run in catalog.runs if run.condition.identity in identities]


def groups(query: Query, role: Role = "main") -> list[Group]:
    """Return the selected groups, by model in the study's order."""
    selected = runs(query, _SCORED_ROLES)
    conditions = [c for c in query.view.catalog.conditions if c.role in _SCORED_ROLES]
    models = [c.model for c in sorted(conditions, key=lambda c: not (c.current or query.old))]
    identities = {run.condition.identity for run in selected}

    def sort_key(group: Group) -> tuple[int, bool, int]:
        condition = group.condition
        return models.index(condition.model), not condition.current, condition.train_rows or 0

    kept = (group for group in query.view.groups(role) if group.condition.identity in identities)
    return sorted(kept, key=sort_key)


def named_groups(view: StudyView, name: str, trains: Sequence[str] = ()) -> list[Group]:
    """Return the groups that a name means, or raise. `trains` keeps only those training sets."""
    candidates = groups(Query(view, model=[name], old=True))
    has_training_set = any(group.condition.train for group in candidates)
    if named := groups(Query(view, model=[name], train=trains if has_training_set else ())):
        return named
    if not (candidates := groups(Query(view, model=[name]))):
        raise SpecError(f'"{name}" has no ordinary seeds yet, only search trials or crossed runs.')
    raise SpecError(
        f'"{name}" was not trained on {listing(trains, "or")}. '
        f"The study has {listing(group.name for group in candidates)}."
    )


def one_condition(query: Query, seed: int | None) -> list[Run]:
    """Return the ordinary runs, or the one with `seed`. Raise for several conditions."""
    selected = runs(query, ["main"])
    conditions = {run.condition.identity: run.condition for run in selected}.values()
    if len(conditions) > 1:
        names = dict.fromkeys(shortest_name(query.view, condition) for condition in conditions)
        if len(names) > 1:
            raise SpecError(
                f"Several models match. Choose one with --model: {listing(names, 'or')}."
            )
    if seed is not None and seed not in (seeds := [run.seed for run in selected]):
        known = dict.fromkeys(number for number in seeds if number is not None)
        advice = f"The seeds are {listing(known)}." if known else "No seed changes this model."
        raise SpecError(f"--seed: there is no seed {seed}. {advice}")
    return [run for run in selected if seed in (None, run.seed)]


def require_whole_model(conditions: Sequence[Condition], name: str) -> None:
    """Refuse a name that means only one training set, size or recipe of a model."""
    matches = matching(conditions, parse_condition(conditions, name))
    if (models := dict.fromkeys(condition.model for condition in matches)) and name not in models:
        raise SpecError(
            "This command works on a whole model, with all its sizes, training sets and recipes. "
            f"Give {listing(models, 'or')}."
        )


def training_name(name: str, known: Sequence[str]) -> str:
    """Return the stored name of a training set, or raise if there is none."""
    if stored := find_training_set(name, known):
        return stored
    if stored := find_training_set(SetKey.parse(name).name, known):
        raise SpecError(f'"{name}": a training set is named without a split. Give {stored}.')
    raise unknown("training set", name, known)


def find_training_set(name: str, known: Sequence[str]) -> str | None:
    """Return the stored name of the training set that a name or a file's path means."""
    key = SetKey.parse(name)
    is_training_split = key.split in ("train", WHOLE) and not key.version
    spellings = [*_stored_names(name), *(_stored_names(key.name) if is_training_split else ())]
    return next((spelling for spelling in spellings if spelling in known), None)


def _stored_names(name: str) -> list[str]:
    """Return the names that a set may be stored under, if `name` is a path or in another case."""
    path, names = Path(name), [name, normalized_name(name)]
    if _is_path(name):
        stem = plain_name(path).stem
        names += [path.name] if stem in BUILT_IN else [path.name, stem]
    return names


def _is_path(name: str) -> bool:
    return bool(Path(name).suffix) or "/" in name


def set_versions(view: StudyView, name: str) -> list[SetInfo]:
    """Return the stored versions of an evaluated set, or raise if there are none."""
    if versions := find_set_versions(view, name):
        return versions
    raise unknown("evaluated set", name, map(on_name, view.catalog.sets))


def find_set_versions(view: StudyView, name: str) -> list[SetInfo]:
    """Return the versions of the split that a name or a file's path means, or the one named."""
    stored = view.catalog.sets
    names = {info.name for info in stored}
    key = SetKey.parse(name, names.__contains__, STRESSES)
    spellings = [str(replace(key, name=text, version=None)) for text in _stored_names(key.name)]
    for spelling in (name, *spellings):  # a display name may hold any punctuation
        is_split = any(info.on == spelling for info in stored)
        if on := spelling if is_split else view.default_split_name(spelling):
            on = _stored_name_for_file(view, key, on) if _is_path(key.name) else on
            version = "" if spelling == name else key.version or ""
            return [i for i in stored if i.on == on and i.fingerprint.startswith(version)]
    return []


def _stored_name_for_file(view: StudyView, key: SetKey, on: str) -> str:
    """Return the name under which a file is stored. If several may be it, shared rows decide."""
    from seedwise.data.library import load_source, longer_names  # slow, and rarely needed

    path, split = key.name, SetKey.parse(on).split
    names = {on, *(str(SetKey(longer, split, key.stress)) for longer in longer_names(Path(path)))}
    rivals = [info for info in view.catalog.sets if info.current and info.on in names]
    if len(rivals) < 2:
        return on
    with suppress(DataError):
        pairs = view.memoize(("file", path), lambda: load_source(path, labelled=False))
        shared = {info.on: checks.overlap(pairs, view.folder.pairs(info)) for info in rivals}
        *_, second, best = sorted(shared, key=shared.__getitem__)
        if shared[best] > shared[second]:
            return best
    choices = listing([info.on for info in rivals], "or")
    raise SpecError(f'"{path}" could mean {choices}. Give one of those names.')


def sets(query: Query, group: Group) -> list[SetInfo]:
    """Return the selected sets that the group has, or will have, predictions on."""
    view = query.view
    repeats = repeated_sets(view)
    named = [i for i in view.catalog.sets if i.listed and (query.stressed or not i.stress)]
    named = [info for info in named if info.snapshot not in repeats]
    if query.on:
        named = view.memoize(
            ("named", *query.on), lambda: [i for on in query.on for i in set_versions(view, on)]
        )
    infos = {info.snapshot: info for info in named if view.has_or_expects(group, info)}.values()
    superseded = {info.on for info in infos if info.current and view.scored_runs(group, info)}
    return [
        info
        for info in infos
        if info.current or query.old or info.on not in superseded or on_name(info) in query.on
    ]


def scored(query: Query, role: Role = "main") -> list[Scored]:
    """Return each selected group with each of its selected sets."""
    for name in query.on:
        set_versions(query.view, name)  # an unknown set is an error even if no group is selected
    return [(group, info) for group in groups(query, role) for info in sets(query, group)]


def is_own_set(group: Group, info: SetInfo) -> bool:
    """Return whether the set is a split of the one that the group was trained on."""
    return group.condition.train == info.name or group.condition.held_out == info.fingerprint


def _all_labels(view: StudyView) -> list[str]:
    return list(dict.fromkeys(label for info in view.catalog.sets for label in info.labels))


def known_label(view: StudyView, name: str) -> str:
    """Return the study's spelling of a label that the user gave."""
    known = _all_labels(view)
    known += [labels.NON_ENTAILMENT] if labels.CONTRADICTION in known else []
    label = name if name in known else labels.nli_name(name) or name.lower()
    if label not in known:
        raise unknown("label", name, known)
    return label


def no_positive(view: StudyView, measure: str) -> SpecError:
    """Return the error for a measure that needs `--positive` and did not get it."""
    choices = listing(_all_labels(view), "or")
    return SpecError(
        f"{measure} is computed for one class. Name the class with --positive: {choices}."
    )


def require_groups(query: Query) -> None:
    """Raise if the user named a metric that needs groups of rows, and no selected set has any."""
    view, metric = query.view, query.metric
    if not (metric.needs_groups and query.metric_is_named):
        return
    named = [info for name in query.on for info in find_set_versions(view, name)]
    infos = named if query.on else [info for info in view.catalog.sets if info.listed]
    if infos and all(view.row_groups(info, metric) is None for info in infos):
        names = listing(dict.fromkeys(map(on_name, infos)), "or", most=6)
        unknown_column = (
            f' and no stored column "{metric.group_column}"' if metric.group_column else ""
        )
        raise SpecError(
            f"{metric.title} needs groups of rows, but there are no groups{unknown_column} in "
            f"{names}. {HOW_TO_GROUP} Or, in a table that takes --cluster, give --cluster COLUMN."
        )


def chosen_metric(view: StudyView, metric: Metric, positive: str | None) -> Metric:
    """Return `metric` for the class `positive`. The study's metric defaults to its own class."""
    if positive is None:
        if metric.name == view.metric.name:
            return view.metric
        if metric.takes_positive == "always":
            raise no_positive(view, metric.name)
        return metric
    label = known_label(view, positive)
    if metric.takes_positive == "never":
        logger.warning(
            f"--positive changes nothing here: {metric.title} is computed over all classes."
        )
        return metric
    return metric.for_class(label)
