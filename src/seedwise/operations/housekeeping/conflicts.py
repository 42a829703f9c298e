"""The ways in which one name may mean two things in two folders, each with its cure."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seedwise.store import derived_models
from seedwise.store.catalog import Catalog, Run
from seedwise.store.designs import SequentialDesign
from seedwise.store.folder import Folder
from seedwise.store.run_folder import Predictions
from seedwise.store.shareable import ShareableFolder
from seedwise.wording import listing


@dataclass(frozen=True)
class Party:
    """One of the two folders of a merge."""

    folder: Folder
    catalog: Catalog

    def __str__(self) -> str:
        return str(self.folder.path)

    def source_of(self, entry: Run) -> str | None:
        return derived_models.source_model(entry.condition)

    @cached_property
    def current(self) -> list[Run]:
        """Not those that only serve others, as first stages do: the others stand for them."""
        roles = ("main", "trial", "varied")
        return [
            entry
            for entry in self.catalog.runs
            if entry.condition.current and entry.condition.role in roles
        ]

    @property
    def has_metric(self) -> bool:
        """Only a study file chooses one."""
        is_planned = any(e.condition.origin in ("trained", "prompted") for e in self.catalog.runs)
        return is_planned or self.catalog.metric != "accuracy"


def between(ours: Party, theirs: Party) -> Iterator[str]:
    yield from _of_metric(ours, theirs)
    yield from _of_data(ours, theirs)
    causes: dict[str, str] = {}
    for model, cause in [
        *_of_derived(ours, theirs),
        *_of_models(ours, theirs),
        *_of_runs(ours, theirs),
    ]:
        causes.setdefault(model, cause)
    for model, cause in causes.items():
        rename = derived_models.rename_command(ours.folder.path, _to_rename(ours, model))
        yield f'"{model}" {cause}. Give one of the two another name: {rename} NEW'
    yield from _of_ladders(ours, theirs)
    yield from _of_ladders(theirs, ours)


def _to_rename(party: Party, model: str) -> str:
    """A windowed variant gets another name only through its source."""
    named = [entry for entry in party.catalog.runs if entry.condition.model == model]
    if named and all(entry.condition.is_windowed_variant for entry in named):
        return _to_rename(party, str(party.source_of(named[0])))
    return model


def _of_derived(ours: Party, theirs: Party) -> Iterator[tuple[str, str]]:
    def sources(party: Party) -> dict[str, set[str | None]]:
        found: dict[str, set[str | None]] = {}
        for entry in party.catalog.runs:
            found.setdefault(entry.condition.model, set()).add(party.source_of(entry))
        return found

    def described(found: set[str | None]) -> str:
        kinds = (f'derived from "{name}"' if name else "a separate model" for name in found)
        return listing(sorted(kinds))

    one, other = sources(ours), sources(theirs)
    for model in (model for model in other if model in one and one[model] != other[model]):
        yield (
            model,
            f"is {described(one[model])} in {ours}, and {described(other[model])} in {theirs}",
        )


def _of_metric(ours: Party, theirs: Party) -> Iterator[str]:
    one, other = (party.catalog.chosen_metric for party in (ours, theirs))
    if one.key != other.key and theirs.has_metric and ours.catalog.runs:
        cure = "Run one of the studies again with the other's `metric` and `positive`."
        if not ours.has_metric:
            cure = f"To take that metric, merge {ours} into {theirs}."
        yield f"The metric is {one.key} in {ours}, and {other.key} in {theirs}. {cure}"


def _of_data(ours: Party, theirs: Party) -> Iterator[str]:
    cure = "Run or import both on the same rows, or give one its own name in a new folder."
    sets = {info.on: info for info in ours.catalog.sets if info.current}
    for info in theirs.catalog.sets:
        if info.current and (own := sets.get(info.on, info)).fingerprint != info.fingerprint:
            sizes = f"{own.rows:,} in {ours}, and {info.rows:,} in {theirs}"
            yield f"{info.on} has other rows or labels: {sizes}. {cure}"
    for name, trained in theirs.catalog.training.items():
        if (known := ours.catalog.training.get(name, trained)).fingerprint != trained.fingerprint:
            sizes = f"{known.rows:,} in {ours}, and {trained.rows:,} in {theirs}"
            yield f'The training set "{name}" has other rows or labels: {sizes}. {cure}'
    one, other = (
        [e for e in party.catalog.runs if e.condition.train_file] for party in (ours, theirs)
    )
    files = {(entry.condition.train, entry.condition.train_file) for entry in one}
    for entry, _ in _differing(
        one,
        other,
        lambda e: e.condition.train,
        lambda e: (e.condition.train, e.condition.train_file) in files,
    ):
        yield (
            f'The training set "{entry.condition.train}" is another file in each folder. Remove its models '
            "from one, and import them again with a name for --train: the same name only if it "
            "is the same data."
        )


def _meanings(
    entries: Iterable[Run],
    name: Callable[[Run], Hashable],
    meaning: Callable[[Run], Hashable],
) -> dict[Hashable, dict[Hashable, Run]]:
    found: dict[Hashable, dict[Hashable, Run]] = {}
    for entry in entries:
        found.setdefault(name(entry), {}).setdefault(meaning(entry), entry)
    return found


def _differing(
    ours: Iterable[Run],
    theirs: Iterable[Run],
    name: Callable[[Run], Hashable],
    meaning: Callable[[Run], Hashable],
) -> Iterator[tuple[Run, Run]]:
    """An entry of each side, for every name that both have with other meanings."""
    one, other = _meanings(ours, name, meaning), _meanings(theirs, name, meaning)
    for key, meanings in other.items():
        if key in one and one[key].keys() != meanings.keys():
            yield next(iter(one[key].values())), next(iter(meanings.values()))


def _kind(entry: Run) -> str:
    if entry.condition.origin != "imported":
        return "a checkpoint" if entry.condition.origin == "checkpoint" else "a study file's model"
    if entry.factor:
        return (
            f"imported with --{'crossed' if entry.factor.crossed else 'nested'} {entry.factor.name}"
        )
    return "imported with --fixed" if entry.condition.fixed else "imported"


def _unsized(entry: Run) -> Hashable:
    return entry.condition.model, entry.condition.train


def _of_models(ours: Party, theirs: Party) -> Iterator[tuple[str, str]]:
    every = [party.catalog.runs for party in (ours, theirs)]
    fixed = {
        entry.condition.model
        for party in (ours, theirs)
        for entry in party.catalog.runs
        if entry.condition.origin == "checkpoint" and party.source_of(entry) is None
    }

    def name(entry: Run) -> Hashable:
        """A checkpoint's name is its own, whatever it was trained on."""
        return entry.condition.model if entry.condition.model in fixed else entry.condition.key

    def having(*roles: str) -> tuple[list[Run], list[Run]]:
        one, other = (
            [e for e in party.current if e.condition.role in roles] for party in (ours, theirs)
        )
        return one, other

    for a, b in _differing(every[0], every[1], name, _kind):
        yield a.condition.model, f"is {_kind(a)} in {ours}, and {_kind(b)} in {theirs}"
    for a, b in [
        *_differing(
            *having("main", "varied"),
            name,
            lambda e: (e.condition.recipe, e.condition.hash, e.condition.train),
        ),
        *_differing(
            *having("trial"),
            lambda e: (name(e), e.condition.trial),
            lambda e: (e.condition.recipe, e.condition.hash),
        ),
    ]:
        yield a.condition.model, _difference(ours, theirs, a, b)
    for a, _ in _differing(*having("main"), _unsized, lambda e: e.condition.train_rows is None):
        yield a.condition.model, "has `train_rows` in only one of the folders"
    # A search has a winner for each size, and its trials tell whether it is the same search.
    # An export's recipe is its file, which differs from size to size.
    one, other = (
        [
            e
            for e in own
            if e.condition.train_rows
            and e.condition.trial is None
            and e.condition.origin != "checkpoint"
        ]
        for own in having("main")
    )
    for a, b in [
        *_differing(one, other, _unsized, lambda e: (e.condition.recipe, e.condition.sampled_from)),
        *_differing(
            *having("trial"),
            lambda e: (_unsized(e), e.condition.trial),
            lambda e: e.condition.recipe,
        ),
    ]:
        yield a.condition.model, _difference(ours, theirs, a, b)
    one, other = ([e for e in entries if e.condition.train_file] for entries in every)
    for a, _ in _differing(one, other, name, lambda e: e.condition.train_file):
        yield a.condition.model, "has another training file in each folder"
    for a, _ in _differing(*having("main", "trial"), _unsized, lambda e: e.condition.trial is None):
        yield a.condition.model, "has a search in only one of the folders"
    for a, _ in _differing(*having("varied"), name, lambda e: repr(e.streams)):
        yield a.condition.model, "has another [vary] in each folder"

    def seed(entry: Run) -> Hashable:
        return (
            name(entry),
            entry.condition.role,
            entry.condition.trial,
            entry.seed,
            entry.factor and entry.factor.level,
        )

    one, other = ([e for e in party.current if e.seed is not None] for party in (ours, theirs))
    for a, _ in _differing(one, other, seed, lambda e: e.id):
        yield a.condition.model, f"has another run as seed {a.seed} in each folder"
    for a, b in _differing(
        one, other, lambda e: (name(e), e.condition.role, e.tensors or e.id), lambda e: e.seed
    ):
        yield (
            a.condition.model,
            f"has one run as seed {a.seed} in {ours}, and as seed {b.seed} in {theirs}",
        )


def _difference(ours: Party, theirs: Party, a: Run, b: Run) -> str:
    if a.condition.recipe == b.condition.recipe:
        return "has other training or validation rows in each folder"
    one = ShareableFolder(ours.folder.path).run(a.id).record()  # since theirs may be a pack
    other = ShareableFolder(theirs.folder.path).run(b.id).record()
    changed = [
        f"{key} ({value} and {other.settings[key]})"
        for key, value in (one.settings.items() if one else ())
        if other and other.settings.get(key, value) != value
    ]
    how = (
        f"they differ in {listing(changed, most=4)}"
        if changed
        else f"{a.condition.recipe} and {b.condition.recipe}"
    )
    return f"has one recipe in {ours} and another in {theirs}: {how}"


def _of_runs(ours: Party, theirs: Party) -> Iterator[tuple[str, str]]:
    """An imported run is known by its model and seed, and not by its content."""
    known = {entry.id for entry in ours.catalog.runs}
    names = {info.fingerprint: info.on for info in theirs.catalog.sets}
    for entry in theirs.catalog.runs:
        if entry.condition.origin == "imported" and entry.id in known:
            runs = [party.folder.run(entry.id) for party in (ours, theirs)]
            for on in sorted(runs[0].evaluated() & runs[1].evaluated() & names.keys()):
                if not are_same(*(run.predictions(on, probabilities=True) for run in runs)):
                    seed = "" if entry.seed is None else f" for seed {entry.seed}"
                    yield (
                        entry.condition.model,
                        f"has other predictions{seed} on {names[on]} in each folder",
                    )


def are_same(one: Predictions, other: Predictions) -> bool:
    """In their answers, and in their probabilities if both have them."""
    answers = [np.array([*each.facts.labels, ""])[each.codes] for each in (one, other)]
    if not np.array_equal(answers[0], answers[1]):
        return False
    if one.probabilities is None or other.probabilities is None:
        return True
    if sorted(one.facts.labels) != sorted(other.facts.labels):
        return False
    in_order = other.probabilities[:, list(map(other.facts.labels.index, one.facts.labels))]
    return np.allclose(one.probabilities, in_order, rtol=0, atol=1e-6, equal_nan=True)


def _of_ladders(one: Party, other: Party) -> Iterator[str]:
    """A ladder sets the level of its two models' comparisons, wherever both are."""
    names = {(entry.condition.model, entry.condition.train) for entry in other.current}
    for ladder in one.catalog.designs:
        if any(each.terms == ladder.terms for each in other.catalog.designs):
            continue
        is_rivalled = any(_pairs(ladder) & _pairs(each) for each in other.catalog.designs)
        if is_rivalled or any(pair <= names for pair in _pairs(ladder)):
            where = f"a [settle] in {one}, and none in {other}"
            yield (
                f"{ladder.title} has {'another [settle] in each folder' if is_rivalled else where}"
                ". Give both study files the same [settle] and `seeds`, and run them again."
            )


def _pairs(ladder: SequentialDesign) -> set[frozenset[tuple[str, str | None]]]:
    return {
        frozenset([(row.a.model, row.a.train), (row.b.model, row.b.train)]) for row in ladder.rows
    }
