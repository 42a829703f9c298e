"""Which runs and sets a command is about."""

import logging
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from seedwise import labels
from seedwise.data import checks
from seedwise.data.builtin import BUILT_IN
from seedwise.data.formats.archives import plain_name
from seedwise.errors import DataError, SpecError, unknown
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.metric import Metric
from seedwise.results.view import Group, StudyView, on_name, set_name
from seedwise.store.catalog import Role, Run
from seedwise.store.set_info import SetInfo
from seedwise.wording import listing

logger = logging.getLogger(__name__)
Scored = tuple[Group, SetInfo]


@dataclass(frozen=True)
class Query:
    """The flags that table commands share. An empty `on`, `model` or `train` selects everything."""

    view: StudyView
    on: Sequence[str] = ()
    model: Sequence[str] = ()
    train: Sequence[str] = ()
    old: bool = False  # also earlier recipes, and earlier editions of sets
    by: Sequence[str] = ()
    metric: Metric = ACCURACY
    cluster: str | None = None
    metric_is_named: bool = False  # by the user, so that runs which cannot give it are an error
    stressed: bool = False  # also stress tests that `on` does not name


def entries(query: Query, roles: Collection[Role] = get_args(Role)) -> list[Run]:
    """The selected runs of these roles. A name that none of them has is an error."""
    catalog = query.view.catalog
    every = [
        e for e in catalog.runs if e.condition.role in roles and (e.condition.current or query.old)
    ]
    models = [
        name for entry in every for name in (entry.condition.model, entry.condition.sized_model)
    ]
    for name in query.model:
        if name not in models:
            if any(e.condition.model == name and not e.condition.current for e in catalog.runs):
                raise SpecError(f'"{name}" is no longer in the study. `scores --old` lists it.')
            raise unknown("model", name, models)
    trains = [entry.condition.train for entry in every if entry.condition.train]
    wanted = {training_name(name, trains) for name in query.train}
    chosen = [
        e
        for e in every
        if not query.model or {e.condition.model, e.condition.sized_model} & {*query.model}
    ]
    return [entry for entry in chosen if not wanted or entry.condition.train in wanted]


def groups(query: Query, role: Role = "main") -> list[Group]:
    """By model, in the study's order."""
    roles: list[Role] = ["main", "trial", "varied"]
    every = entries(replace(query, model=(), train=()), roles)
    models = list(dict.fromkeys(entry.condition.model for entry in every))
    kept = set(map(id, entries(query, roles)))
    found = [group for group in query.view.groups(role) if id(group.runs[0]) in kept]
    return sorted(
        found,
        key=lambda g: (
            models.index(g.condition.model),
            not g.condition.current,
            g.condition.train_rows or 0,
        ),
    )


def _labels(view: StudyView) -> list[str]:
    return list(dict.fromkeys(label for info in view.catalog.sets for label in info.labels))


def known_label(view: StudyView, name: str) -> str:
    known = _labels(view)
    known += [labels.NON_ENTAILMENT] if labels.CONTRADICTION in known else []
    label = name if name in known else labels.nli_name(name) or name.lower()
    if label not in known:
        raise unknown("label", name, known)
    return label


def no_positive(view: StudyView, measure: str) -> SpecError:
    choices = listing(_labels(view), "or")
    return SpecError(f"{measure} is of one class. Name it with --positive: {choices}.")


def chosen_metric(view: StudyView, metric: Metric, positive: str | None) -> Metric:
    """`metric` of the class that a flag names. The study's own metric has the study's class."""
    if positive is None:
        if metric.name == view.metric.name:
            return view.metric
        if metric.takes_positive == "always":
            raise no_positive(view, metric.name)
        return metric
    label = known_label(view, positive)
    if metric.takes_positive == "never":
        logger.warning(f"--positive changes nothing here: {metric.title} is over all classes.")
        return metric
    return metric.for_class(label)


def model_and_train(view: StudyView, name: str) -> tuple[str, str | None]:
    """The parts of MODEL or MODEL@TRAIN. Either may end in @SIZE, which goes with the model."""
    known = view.catalog.runs
    if "@" not in name or any(
        name in (entry.condition.model, entry.condition.sized_model) for entry in known
    ):
        return name, None
    model, _, train = name.partition("@")
    start, _, size = train.rpartition("@")
    is_sized = any(entry.condition.model == model and entry.condition.train_rows for entry in known)
    if is_sized and size.isdecimal() and all(entry.condition.train != train for entry in known):
        return f"{model}@{size}", start or None
    return model, train


def by_recipe(view: StudyView, name: str, trains: Sequence[str] = ()) -> list[Group] | None:
    """The groups that HASH, MODEL@HASH or MODEL@TRAIN@HASH means; None for any other name."""
    start, _, recipe = name.rpartition("@")
    taken = {
        each
        for entry in view.catalog.runs
        for each in (entry.condition.model, entry.condition.train)
    }
    if {name, recipe} & taken or not re.fullmatch("[0-9a-f]{8}", recipe):
        return None
    model, train = model_and_train(view, start)
    query = Query(
        view, model=[model] if model else (), train=[train] if train else trains, old=True
    )
    every = groups(query)
    found = [group for group in every if group.condition.recipe == recipe]
    if not found:
        raise unknown("recipe", recipe, [group.condition.recipe for group in every])
    if len(models := dict.fromkeys(group.condition.model for group in found)) > 1:
        choices = listing([f"{model}@{recipe}" for model in models], "or")
        raise SpecError(f"Several models have the recipe {recipe}. Give {choices}.")
    if len({group.condition.key for group in found}) < len(found):
        raise SpecError(
            f"The recipe {recipe} was trained on several editions of one training set, which its "
            "hash does not tell apart. `seedwise scores --old` lists each."
        )
    return found


def one_condition(query: Query, seed: int | None) -> list[Run]:
    """The ordinary seeds of one model on one training set, or only `seed`."""
    if query.model:
        model, train = model_and_train(query.view, query.model[0])
        query = replace(query, model=[model], train=query.train if train is None else [train])
    found = entries(query, ["main"])
    for key in ("model", "train"):
        if len(names := dict.fromkeys(getattr(entry.condition, key) for entry in found)) > 1:
            raise SpecError(f"Say which with --{key}: {listing(names, 'or')}.")
    if len(names := dict.fromkeys(entry.condition.sized_model for entry in found)) > 1:
        raise SpecError(f"Say which size with --model: {listing(names, 'or')}.")
    if seed is not None and seed not in (seeds := [entry.seed for entry in found]):
        raise SpecError(f"--seed: there is no seed {seed}. The seeds are {listing(seeds)}.")
    return [entry for entry in found if seed in (None, entry.seed)]


def training_name(name: str, known: Sequence[str]) -> str:
    for spelling in _spellings(name.removesuffix(":train")):
        if spelling in known:
            return spelling
    raise unknown("training set", name, known)


def _spellings(name: str) -> list[str]:
    """The names that a set may be stored under, if `name` is a built-in one's or a file's path."""
    path = Path(name)
    found = [name, name.lower().replace("_", "-")]
    if path.suffix or "/" in name:
        stem = plain_name(path).stem
        found += [path.name] if stem in BUILT_IN else [path.name, stem]
    return found


def editions(view: StudyView, name: str) -> list[SetInfo]:
    """The stored sets that a name or a file's path means."""
    stored = view.catalog.sets
    before, _, split = name.rpartition(":")
    in_full = [f"{spelling}:{split}" for spelling in _spellings(before)]
    for on in (name, *in_full, *map(view.bare, _spellings(name))):
        if found := [info for info in stored if on in (info.on, on_name(info))]:
            return _of_namesakes(view, name, found)
    raise unknown("evaluated set", name, [on_name(info) for info in stored])


def _of_namesakes(view: StudyView, name: str, found: list[SetInfo]) -> list[SetInfo]:
    """A file may have got a longer name, as its own was taken. Its pairs then tell which it is."""
    split = found[0].on.rpartition(":")[2]
    path = Path(name.removesuffix(f":{split}"))
    if not (path.suffix or "/" in name):
        return found
    from seedwise.data.library import load_source, longer_names  # slow, and rarely needed

    stored = view.catalog.sets
    names = {found[0].on, *(f"{longer}:{split}" for longer in longer_names(path))}
    rivals = [info for info in stored if info.current and info.on in names]
    if len(rivals) < 2:
        return found
    with suppress(DataError):
        pairs = view.memoize(("file", path), lambda: load_source(path, labelled=False))
        shared = {info.on: checks.overlap(pairs, view.folder.pairs(info)) for info in rivals}
        *_, second, best = sorted(shared, key=shared.__getitem__)
        if shared[best] > shared[second]:
            return [info for info in stored if info.on == best]
    choices = listing([info.on for info in rivals], "or")
    raise SpecError(f'"{name}" could mean {choices}. Give one of those names.')


def sets(query: Query, group: Group) -> list[SetInfo]:
    """The selected sets that the group has, or will have, predictions on."""
    view = query.view
    named = [
        info for info in view.catalog.sets if info.listed and (query.stressed or not info.stress)
    ]
    if query.on:
        named = view.memoize(
            ("named", *query.on), lambda: [i for name in query.on for i in editions(view, name)]
        )
    found = {info.snapshot: info for info in named if view.concerns(group, info)}.values()
    superseded = {
        info.on
        for info in found
        if info.current and any(info.fingerprint in view.evaluated(e) for e in group.runs)
    }
    return [info for info in found if info.current or query.old or info.on not in superseded]


def scored(query: Query, role: Role = "main") -> list[Scored]:
    for name in query.on:
        editions(query.view, name)
    return [(group, info) for group in groups(query, role) for info in sets(query, group)]


def is_own_set(group: Group, info: SetInfo) -> bool:
    """Whether the set is a split of the one that the group was trained on."""
    return group.condition.train == set_name(info) or group.condition.held_out == info.fingerprint
