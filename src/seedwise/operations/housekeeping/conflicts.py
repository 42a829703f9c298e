"""Finds the names that mean different things in the two folders of a merge."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from seedwise.store import derived_models
from seedwise.store.catalog import PREPARING, Catalog, Condition, Run
from seedwise.store.designs import SequentialDesign
from seedwise.store.folder import Folder
from seedwise.store.shareable import ShareableFolder
from seedwise.wording import listing

Compared = TypeVar("Compared", Condition, Run)
ModelConflict = tuple[str, str]  # a model's name, and the rest of a sentence about it


@dataclass(frozen=True)
class MergeSide:
    """One of the two folders of a merge."""

    folder: Folder
    catalog: Catalog

    def __str__(self) -> str:
        return str(self.folder.path)

    @cached_property
    def conditions(self) -> list[Condition]:
        return self.catalog.conditions

    @property
    def has_chosen_metric(self) -> bool:
        """Whether a study file has set the metric. An import sets none."""
        return any(c.is_planned for c in self.conditions) or self.catalog.metric != "accuracy"


def find_conflicts(ours: MergeSide, theirs: MergeSide) -> Iterator[str]:
    """Yield a message for each conflict, with what to do about it."""
    yield from _metric_conflicts(ours, theirs)
    yield from _data_conflicts(ours, theirs)
    first_causes: dict[str, str] = {}
    for model, cause in _ModelComparison(ours, theirs).conflicts():
        first_causes.setdefault(model, cause)
    for model, cause in first_causes.items():
        rename = derived_models.rename_command(ours.folder.path, _model_to_rename(ours, model))
        yield f'"{model}" {cause}. Give one of the two another name: {rename} NEW'
    yield from _design_conflicts(ours, theirs)
    yield from _design_conflicts(theirs, ours)


def matching_imports(ours: MergeSide, theirs: MergeSide) -> Iterator[tuple[Run, Run]]:
    """Yield the imported runs that both folders have, as pairs of our run and theirs."""
    our_runs = {run.import_key: run for run in ours.catalog.runs if run.condition.is_imported}
    for run in theirs.catalog.runs:
        if run.condition.is_imported and run.import_key in our_runs:
            yield our_runs[run.import_key], run


def _model_to_rename(side: MergeSide, model: str) -> str:
    """Return the model itself or, for a windowed variant, the source whose name it follows."""
    named = [condition for condition in side.conditions if condition.model == model]
    if named and all(condition.is_windowed_variant for condition in named):
        return _model_to_rename(side, str(named[0].source_model))
    return model


def _metric_conflicts(ours: MergeSide, theirs: MergeSide) -> Iterator[str]:
    our_metric, their_metric = (side.catalog.chosen_metric.key for side in (ours, theirs))
    if our_metric != their_metric and theirs.has_chosen_metric and ours.catalog.runs:
        cure = "Run one of the studies again with the other's `metric` and `positive`."
        if not ours.has_chosen_metric:
            cure = f"To use the metric of {theirs}, merge {ours} into {theirs}."
        yield f"The metric is {our_metric} in {ours}, and {their_metric} in {theirs}. {cure}"


def _data_conflicts(ours: MergeSide, theirs: MergeSide) -> Iterator[str]:
    cure = (
        "Run or import both on the same rows, or repeat one in a new folder, with another name for "
        "the set."
    )
    our_sets = {info.on: info for info in ours.catalog.sets if info.current}
    for info in theirs.catalog.sets:
        if info.current and (known := our_sets.get(info.on, info)).fingerprint != info.fingerprint:
            sizes = f"{known.rows:,} in {ours}, and {info.rows:,} in {theirs}"
            yield f"{info.on} has different rows or labels in the two folders: {sizes}. {cure}"
    for name, train in theirs.catalog.training.items():
        if (our_train := ours.catalog.training.get(name, train)).fingerprint != train.fingerprint:
            sizes = f"{our_train.rows:,} in {ours}, and {train.rows:,} in {theirs}"
            yield (
                f'The training set "{name}" has different rows or labels in the two folders: '
                f"{sizes}. {cure}"
            )
    for imported in (c for c in theirs.conditions if c.train_file):
        our_files = {c.train_file for c in ours.conditions if c.train == imported.train} - {None}
        if our_files and imported.train_file not in our_files:
            yield (
                f'The training set "{imported.train}" is a different file in each folder. Remove '
                "its models from one folder, and import them again with a name for --train. Give "
                "the same name only if it is the same data."
            )


class _ModelComparison:
    """Compares the models that have the same name in both folders."""

    def __init__(self, ours: MergeSide, theirs: MergeSide) -> None:
        self._ours, self._theirs = ours, theirs
        both = [*ours.conditions, *theirs.conditions]
        separate = [condition for condition in both if not condition.derived_from]
        self._checkpoints = {c.model for c in separate if c.origin == "checkpoint"}

    def conflicts(self) -> Iterator[ModelConflict]:
        """Yield the most basic differences first."""
        yield from self._kind_conflicts()
        yield from self._recipe_conflicts()
        yield from self._seed_conflicts()
        yield from self._prediction_conflicts()

    def _name(self, condition: Condition) -> Hashable:
        """Return the condition's key; for a checkpoint, the model's name alone."""
        return condition.model if condition.model in self._checkpoints else condition.key

    def _filter_conditions(
        self, is_compared: Callable[[Condition], object]
    ) -> tuple[list[Condition], list[Condition]]:
        ours, theirs = self._ours.conditions, self._theirs.conditions
        return list(filter(is_compared, ours)), list(filter(is_compared, theirs))

    def _filter_runs(self, is_compared: Callable[[Run], object]) -> tuple[list[Run], list[Run]]:
        ours, theirs = self._ours.catalog.runs, self._theirs.catalog.runs
        return list(filter(is_compared, ours)), list(filter(is_compared, theirs))

    def _kind_conflicts(self) -> Iterator[ModelConflict]:
        ours, theirs = self._ours, self._theirs
        our_sources = derived_models.sources_by_model(ours.conditions)
        for model, sources in derived_models.sources_by_model(theirs.conditions).items():
            if our_sources.get(model, sources) != sources:
                here, there = _describe_sources(our_sources[model]), _describe_sources(sources)
                yield model, f"is {here} in {ours}, and {there} in {theirs}"
        runs = ours.catalog.runs, theirs.catalog.runs
        for a, b in _differing(runs, lambda run: self._name(run.condition), _describe_kind):
            here, there = _describe_kind(a), _describe_kind(b)
            yield a.condition.model, f"is {here} in {ours}, and {there} in {theirs}"

    def _recipe_conflicts(self) -> Iterator[ModelConflict]:
        name = self._name
        main = self._filter_conditions(lambda c: _is_current(c, "main"))
        trials = self._filter_conditions(lambda c: _is_current(c, "trial"))
        # An import's recipe only hashes the name that the model was first imported under.
        seeded = self._filter_conditions(
            lambda c: _is_current(c, "main", "varied") and not c.is_imported
        )
        for a, b in [
            *_differing(seeded, name, lambda c: (c.recipe, c.hash, c.train)),
            *_differing(trials, lambda c: (name(c), c.trial), lambda c: (c.recipe, c.hash)),
        ]:
            yield a.model, self._describe_recipes(a, b)
        for a, _ in _differing(main, _without_size, lambda c: c.train_rows is None):
            yield a.model, "has `train_rows` in only one of the folders"
        # All sizes share a recipe, with two exceptions. A search has a winner for each size, so
        # its trials are compared instead. An export's recipe is its file, which differs by size.
        sized = self._filter_conditions(
            lambda c: _is_current(c, "main") and c.train_rows and c.trial is None and c.is_planned
        )
        for a, b in [
            *_differing(sized, _without_size, lambda c: (_given_recipe(c), c.sampled_from)),
            *_differing(trials, lambda c: (_without_size(c), c.trial), _given_recipe),
        ]:
            # One folder may spell out the values that were chosen in the other.
            if (a.recipe, a.sampled_from) != (b.recipe, b.sampled_from):
                yield a.model, self._describe_recipes(a, b)
        from_files = self._filter_conditions(lambda c: c.train_file)
        for a, _ in _differing(from_files, name, lambda c: c.train_file):
            yield a.model, "has a different training file in each folder"
        searchable = self._filter_conditions(lambda c: _is_current(c, "main", "trial"))
        for a, _ in _differing(searchable, _without_size, lambda c: c.trial is None):
            yield a.model, "has a search in only one of the folders"

    def _describe_recipes(self, a: Condition, b: Condition) -> str:
        if a.recipe == b.recipe:
            return "has different training or validation rows in each folder"
        our_settings, their_settings = _settings(self._ours, a), _settings(self._theirs, b)
        changed = [
            f"{key} ({value} and {their_settings[key]})"
            for key, value in our_settings.items()
            if their_settings.get(key, value) != value
        ]
        recipes = f"{a.recipe} and {b.recipe}"
        how = f"they differ in {listing(changed, most=4)}" if changed else recipes
        return f"has one recipe in {self._ours} and another in {self._theirs}: {how}"

    def _seed_conflicts(self) -> Iterator[ModelConflict]:
        def group(run: Run) -> Hashable:
            return self._name(run.condition), run.condition.role

        varied = self._filter_runs(lambda run: _is_current(run.condition, "varied"))
        for a, _ in _differing(varied, group, lambda run: repr(run.streams)):
            yield a.condition.model, "has a different [vary] in each folder"
        # An imported run's id says nothing about its content.
        seeded = self._filter_runs(
            lambda run: (
                run.seed is not None
                and _is_current(run.condition, "main", "trial", "varied")
                and not run.condition.is_imported
            )
        )
        for a, _ in _differing(
            seeded, lambda r: (group(r), r.condition.trial, r.seed, r.level), lambda r: r.id
        ):
            yield a.condition.model, f"has a different run as seed {a.seed} in each folder"
        for a, b in _differing(seeded, lambda r: (group(r), r.tensors or r.id), lambda r: r.seed):
            seeds = f"as seed {a.seed} in {self._ours}, and as seed {b.seed} in {self._theirs}"
            yield a.condition.model, f"has one run {seeds}"

    def _prediction_conflicts(self) -> Iterator[ModelConflict]:
        set_names = {info.fingerprint: info.on for info in self._theirs.catalog.sets}
        for our_run, run in matching_imports(self._ours, self._theirs):
            here, there = self._ours.folder.run(our_run.id), self._theirs.folder.run(run.id)
            for fingerprint in sorted(here.evaluated() & there.evaluated() & set_names.keys()):
                a, b = (f.predictions(fingerprint, probabilities=True) for f in (here, there))
                if not a.agree_with(b):
                    seed = "" if run.seed is None else f" for seed {run.seed}"
                    where = f"{seed} on {set_names[fingerprint]}"
                    yield run.condition.model, f"has different predictions{where} in each folder"


def _differing(
    sides: tuple[list[Compared], list[Compared]],
    name: Callable[[Compared], Hashable],
    meaning: Callable[[Compared], Hashable],
) -> Iterator[tuple[Compared, Compared]]:
    """For each name that has different meanings on the two sides, yield each side's first item."""
    by_name: dict[Hashable, tuple[list[Compared], list[Compared]]] = {}
    for side in (1, 0):  # so that the names are in the order of the other folder
        for item in sides[side]:
            by_name.setdefault(name(item), ([], []))[side].append(item)
    for ours, theirs in by_name.values():
        if ours and theirs and set(map(meaning, ours)) != set(map(meaning, theirs)):
            yield ours[0], theirs[0]


def _is_current(condition: Condition, *roles: str) -> bool:
    return condition.current and condition.role in roles


def _given_recipe(condition: Condition) -> str:
    """Return a hash that all sizes share, even if each got its own default length of training."""
    return condition.given_recipe or condition.recipe


def _without_size(condition: Condition) -> tuple[str, str | None]:
    return condition.model, condition.train


def _describe_sources(sources: Iterable[str | None]) -> str:
    return listing(sorted(f'derived from "{s}"' if s else "a separate model" for s in sources))


def _describe_kind(run: Run) -> str:
    if not run.condition.is_imported:
        return "a checkpoint" if run.condition.origin == "checkpoint" else "a study file's model"
    if run.factor:
        return f"imported with --{'crossed' if run.factor.crossed else 'nested'} {run.factor.name}"
    return "imported with --fixed" if run.condition.fixed else "imported"


def _settings(side: MergeSide, condition: Condition) -> dict[str, object]:
    """Return the recipe's settings without paths, since the other folder may be a pack."""
    run = next(run for run in side.catalog.runs if run.condition.identity == condition.identity)
    record = ShareableFolder(side.folder.path).run(run.id).record()
    return record.settings if record else {}


def _design_conflicts(side: MergeSide, other: MergeSide) -> Iterator[str]:
    """Find the designs of `side` that would change the significance level in `other`."""
    arms = {_without_size(c) for c in other.conditions if c.current and c.role not in PREPARING}
    for design in side.catalog.designs:
        if any(rival.terms == design.terms for rival in other.catalog.designs):
            continue
        cure = "Give both study files the same [settle] and `seeds`, and run them again."
        if any(_arm_pairs(design) & _arm_pairs(rival) for rival in other.catalog.designs):
            yield f"{design.title} has a different [settle] in each folder. {cure}"
        elif any(pair <= arms for pair in _arm_pairs(design)):
            yield f"{design.title} has a [settle] in {side}, and none in {other}. {cure}"


def _arm_pairs(design: SequentialDesign) -> set[frozenset[tuple[str, str | None]]]:
    return {frozenset((arm.model, arm.train) for arm in (row.a, row.b)) for row in design.rows}
