"""A study folder as arrays. A view loads each file once, and so shows one moment of a study."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise import labels
from seedwise.analysis.intervals import level_means
from seedwise.data import checks
from seedwise.metrics.counts import Codes, Floats, confusion
from seedwise.metrics.metric import Answers, Metric
from seedwise.store import textless
from seedwise.store.catalog import Condition, Role, Run
from seedwise.store.files import DamagedFileError
from seedwise.store.folder import Folder
from seedwise.store.prompt_records import EndpointUsage
from seedwise.store.records import RunRecord
from seedwise.store.run_folder import NO_PREDICTION, REDO, Predictions
from seedwise.store.set_info import SetInfo

Loaded = TypeVar("Loaded")
Positions = NDArray[np.intp]
NO_ANSWER = "(no answer)"  # a class that no row has, for replies that named none
_BARE_NAME_SPLITS = ("test", "matched", "validation")
_PROBABILITIES_KEPT = 2  # groups' worth: both sides of a comparison


@dataclass(frozen=True, eq=False)
class Group:
    """The runs that differ only in their seeds and prompts, in order of seed."""

    runs: tuple[Run, ...]

    @property
    def condition(self) -> Condition:
        return self.runs[0].condition

    @property
    def name(self) -> str:
        """As `compare` takes it."""
        condition = self.condition
        return str(replace(condition.key, recipe=None if condition.current else condition.recipe))

    @property
    def model(self) -> str:
        """With its size, if it has several: as `--model` takes it."""
        return self.condition.sized_model

    @property
    def is_prompted(self) -> bool:
        return self.condition.origin == "prompted"

    @property
    def fixed(self) -> bool:
        if self.condition.origin == "checkpoint":
            return self.runs[0].seed is None
        return self.condition.fixed and len(self.runs) == 1


@dataclass(frozen=True, eq=False)
class Result:
    """One group's answers on labelled rows of one set, merged where scoring is two-way."""

    view: "StudyView"
    group: Group
    info: SetInfo
    runs: tuple[Run, ...]  # the runs that have predictions
    scoring: labels.Scoring
    classes: tuple[str, ...]
    rows: Positions  # [examples], positions in the set
    gold: Codes  # [examples], positions in `classes`
    predicted: Codes  # [seeds, examples]
    # The same rows in another set, if its clusters are to count: see `common_rows`.
    clustered_as: "Result | None" = None
    level: Group | None = None  # the group's runs at one level of a factor, if it is cut to those

    @property
    def seeds(self) -> int:
        return len(self.runs)

    @property
    def examples(self) -> int:
        return len(self.rows)

    @property
    def factors(self) -> list[Codes]:
        """As `intervals.estimate` takes them. At one level of a factor, runs are independent."""
        levels = [entry.factor.level if entry.factor else "" for entry in self.runs]
        if len(set(levels)) < 2:
            return []
        is_crossed = all(entry.factor and entry.factor.crossed for entry in self.runs)
        columns = [levels, [str(entry.seed) for entry in self.runs]] if is_crossed else [levels]
        return [np.unique(column, return_inverse=True)[1] for column in columns]

    @property
    def draws(self) -> int:
        """How many independent runs these are worth, as to a failure that strikes some."""
        return min({int(levels.max()) + 1 for levels in self.factors} - {1}, default=self.seeds)

    @property
    def empty(self) -> bool:
        return self.predicted.size == 0

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.equal(self.predicted, self.gold)

    @property
    def answer_names(self) -> NDArray[np.object_]:
        """As `predicted`, but comparable between groups."""
        return np.array(self.classes, dtype=object)[self.predicted]

    @property
    def hashes(self) -> NDArray[np.uint64]:
        """Of each example's texts, as they were before any stress test edited them."""
        return self.view.hashes(self.view.unstressed(self.info))[self.rows]

    @property
    def outputs(self) -> list[str]:
        """The classes that its runs can give."""
        stored = (self.view.predictions(entry, self.info) for entry in self.runs)
        codes = {code for each in stored for code in self.codes_of(each.facts.labels)}
        return [self.classes[code] for code in sorted(codes)]

    def confusion(self) -> NDArray[np.int64]:
        return confusion(self.predicted, self.gold, len(self.classes))

    @property
    def missing(self) -> "Missing":
        return self.view.missing(self.level or self.group, self.info)

    @property
    def asked(self) -> list[EndpointUsage]:
        """For each run that an endpoint answered."""
        facts = (self.view.predictions(entry, self.info).facts for entry in self.runs)
        return [each.asked for each in facts if each.asked]

    @property
    def used_for_choosing(self) -> bool:
        rows = self.view.unstressed(self.info).fingerprint
        return any(e.condition.chosen and e.condition.validation == rows for e in self.group.runs)

    def labels_only(self, metric: Metric) -> Answers:
        positive = metric.positive_among(self.classes)
        return Answers(self.predicted, self.gold, len(self.classes), None, positive)

    def answers(self, metric: Metric) -> Answers:
        if not metric.needs_probabilities:
            return self.labels_only(metric)
        found = np.full((self.seeds, self.examples, len(self.classes)), np.nan)
        for run, entry in zip(found, self.runs, strict=True):
            stored = self.view.probabilities(self.group, self.info.snapshot)[entry.id]
            if stored.probabilities is not None:
                run[:] = self.merged(stored.probabilities[self.rows], stored.facts.labels)
        return replace(self.labels_only(metric), probabilities=found)

    def codes_of(self, names: Sequence[str]) -> list[int]:
        """Where a model's labels are among `classes`."""
        scored = map(labels.merged, names) if self.scoring == "two-way" else names
        return [self.classes.index(name) for name in scored]

    def merged(self, values: NDArray[np.floating[Any]], names: Sequence[str]) -> Floats:
        """[examples, `names`], summed into [examples, `classes`]."""
        return values @ np.eye(len(self.classes))[self.codes_of(names)]

    def run_scores(self, metric: Metric) -> Floats:
        return metric.run_scores(self.answers(metric))

    def mean(self, metric: Metric) -> float:
        return math.nan if self.empty else self.mean_of(self.run_scores(metric))

    def mean_of(self, runs: Floats) -> float:
        """Each level of a factor weighs the same, however many runs it has."""
        return float((level_means(runs, self.factors[0]) if self.factors else runs).mean())

    def of_examples(self, kept: Positions) -> "Result":
        rows, gold, predicted = self.rows[kept], self.gold[kept], self.predicted[:, kept]
        return replace(self, rows=rows, gold=gold, predicted=predicted)

    def of_runs(self, runs: set[str]) -> "Result":
        kept = [n for n, entry in enumerate(self.runs) if entry.id in runs]
        entries = tuple(self.runs[n] for n in kept)
        return replace(self, runs=entries, predicted=self.predicted[kept])

    @property
    def run_ids(self) -> set[str]:
        return {entry.id for entry in self.runs}


@dataclass(frozen=True)
class Missing:
    """A group's runs that have no predictions on a set, by reason."""

    diverged: int
    failures: tuple[str, ...]  # their messages
    pending: int


class StudyView:
    def __init__(self, folder: Folder) -> None:
        folder.require_inside()
        self.folder = folder
        self.catalog = folder.catalog()
        self.metric = self.catalog.chosen_metric
        self.has_sizes = any(entry.condition.train_rows for entry in self.catalog.runs)
        self._loaded: dict[Hashable, Any] = {}
        self.probabilities = lru_cache(_PROBABILITIES_KEPT)(self._probabilities)

    def memoize(self, key: Hashable, load: Callable[[], Loaded]) -> Loaded:
        if key not in self._loaded:
            self._loaded[key] = load()
        loaded: Loaded = self._loaded[key]
        return loaded

    def groups(self, role: Role = "main") -> list[Group]:
        """In the catalog's order, earlier recipes included."""
        return [group for group in self._groups if group.condition.role == role]

    def winning_trials(self, trial: Group) -> set[int | None]:
        """Of this trial's search. The winner has ordinary seeds, or is a model's first stage."""
        trained = (group.condition for role in ("main", "stage") for group in self.groups(role))
        return {e.trial for e in trained if e.current and e.key == trial.condition.key}

    @cached_property
    def _groups(self) -> list[Group]:
        found: dict[Hashable, dict[str, Run]] = {}
        for entry in self.catalog.runs:
            found.setdefault(entry.condition.identity, {})[entry.id] = entry
        return [
            Group(tuple(sorted(runs.values(), key=lambda e: (e.seed is None, e.seed or 0))))
            for runs in found.values()
        ]

    def record(self, entry: Run) -> RunRecord | None:
        return self.memoize(("record", entry.id), self.folder.run(entry.id).record)

    def is_baseline(self, group: Group) -> bool:
        """Whether its runs learn nothing, so that nothing is expected of them."""
        record = next(filter(None, map(self.record, group.runs)), None)
        kind = record and record.architecture
        return bool(kind and not kind.trains and not kind.is_prompted)

    def evaluated(self, entry: Run) -> set[str]:
        return self.memoize(("evaluated", entry.id), self.folder.run(entry.id).evaluated)

    def predictions(self, entry: Run, info: SetInfo, probabilities: bool = False) -> Predictions:
        def load() -> Predictions:
            run = self.folder.run(entry.id)
            stored = run.predictions(info.fingerprint, probabilities)
            may_lack = stored.facts.asked is not None
            if len(stored.codes) != info.rows or (
                not may_lack and (stored.codes[self.gold(info) >= 0] < 0).any()
            ):
                raise DamagedFileError(run.predictions_file(info.fingerprint), REDO)
            return stored

        if probabilities:  # large, and wanted once
            return load()
        return self.memoize(("predictions", entry.id, info.fingerprint), load)

    def _probabilities(self, group: Group, snapshot: str) -> dict[str, Predictions]:
        """By run. They are large, so only the latest few are kept, for their slices."""
        info = next(info for info in self.catalog.sets if info.snapshot == snapshot)
        scored = (entry for entry in group.runs if info.fingerprint in self.evaluated(entry))
        return {entry.id: self.predictions(entry, info, probabilities=True) for entry in scored}

    def hashes(self, info: SetInfo) -> NDArray[np.uint64]:
        """[rows], of the texts."""
        if not info.has_text:
            return np.asarray(self.derived(info, textless.HASHES))
        return self.memoize(("hashes", info.fingerprint), lambda: checks.hashes(self.rows(info)))

    def derived(self, info: SetInfo, name: str) -> pd.Series:
        return self.memoize(
            ("derived", info.snapshot, name), lambda: self.folder.derived(info, name)
        )

    def rows(self, info: SetInfo) -> pd.DataFrame:
        return self.memoize(("rows", info.snapshot), lambda: self.folder.rows(info))

    def gold(self, info: SetInfo) -> Codes:
        """[rows], positions in `info.labels`; -1 where a row has no label."""

        def load() -> Codes:
            codes: Codes = pd.Index(info.labels).get_indexer(
                self.folder.rows(info, ["label"])["label"]
            )
            return codes

        return self.memoize(("gold", info.snapshot), load)

    def hardware(self, entry: Run) -> str | None:
        record = self.record(entry)
        names = dict.fromkeys(machine.hardware for machine in record.machines) if record else ()
        return " + ".join(names) or None

    def paths(self, entry: Run) -> str | None:
        record = self.record(entry)
        names = (
            dict.fromkeys(f"{m.path} in {m.precision}" for m in record.machines) if record else ()
        )
        return " + ".join(names) or None

    def concerns(self, group: Group, info: SetInfo) -> bool:
        """Whether the group has predictions on the set, or is meant to get them."""
        return any(
            info.fingerprint in self.evaluated(entry)
            or (entry.condition.current and info.fingerprint in entry.expected)
            for entry in group.runs
        )

    def missing(self, group: Group, info: SetInfo) -> Missing:
        def count() -> Missing:
            diverged, failures, pending = 0, [], 0
            for entry in group.runs:
                if info.fingerprint in self.evaluated(entry):
                    continue
                record = self.record(entry)
                wanted = record is None or info.fingerprint in entry.expected
                if record and record.state == "diverged":
                    diverged += 1
                elif wanted and (failure := self.folder.run(entry.id).failure()):
                    failures.append(failure.message)
                elif info.fingerprint in entry.expected and entry.condition.current:
                    pending += 1
            return Missing(diverged, tuple(failures), pending)

        return self.memoize(("missing", group, info.fingerprint), count)

    def result(self, group: Group, info: SetInfo, two_way: bool = False) -> Result:
        """`two_way` merges even where this group and set alone would not need it."""
        entries = tuple(e for e in group.runs if info.fingerprint in self.evaluated(e))
        stored = [self.predictions(entry, info) for entry in entries]
        if labels.is_nli(info.labels):
            answers = [each.facts.labels for each in stored] or [info.labels]
            two_way |= any(labels.scoring(each, info.labels) == "two-way" for each in answers)
        else:
            two_way = False
        rename: Callable[[str], str] = labels.merged if two_way else str
        names = [*info.labels, *(name for each in stored for name in each.facts.labels)]
        rows = np.flatnonzero(self.gold(info) >= 0)
        if any(each.facts.asked and (each.codes[rows] == NO_PREDICTION).any() for each in stored):
            names.append(NO_ANSWER)
        classes = tuple(dict.fromkeys(map(rename, names)))

        def recoded(codes: Codes, meaning: list[str]) -> Codes:
            places = [classes.index(rename(name)) for name in meaning]
            # NO_PREDICTION, which is -1, takes the last class.
            return np.array([*places, len(classes) - 1], dtype=np.int16)[codes[rows]]

        predicted = np.empty((len(stored), len(rows)), dtype=np.int16)
        for run, each in zip(predicted, stored, strict=True):
            run[:] = recoded(each.codes, each.facts.labels)
        gold = recoded(self.gold(info), info.labels)
        scoring: labels.Scoring = "two-way" if two_way else "exact"
        return Result(self, group, info, entries, scoring, classes, rows, gold, predicted)

    def alike(self, *wanted: tuple[Group, SetInfo], two_way: bool = False) -> list[Result]:
        """Results that can be subtracted: if one is scored two-way, all are."""
        results = [self.result(group, info, two_way) for group, info in wanted]
        if len({result.scoring for result in results}) > 1:
            return [self.result(group, info, two_way=True) for group, info in wanted]
        return results

    def with_fingerprint(self, fingerprint: str | None, name: str | None) -> SetInfo | None:
        """The stored set with these rows, under `name` if it has several names."""
        found = [info for info in self.catalog.sets if info.fingerprint == fingerprint]
        return min(found, key=lambda info: set_name(info) != name, default=None)

    def unstressed(self, info: SetInfo) -> SetInfo:
        """The set that a stress test was made from. Any other set is itself."""
        name = info.source_on.rpartition(":")[0]
        return (info.stress and self.with_fingerprint(info.stress.source, name)) or info

    def bare(self, name: str) -> str | None:
        """The `name:split` that a set's bare name means in this folder."""
        held_out = {
            e.condition.held_out
            for e in self.catalog.runs
            if e.condition.train == name and e.condition.current
        }

        def rank(info: SetInfo) -> tuple[bool, bool, int]:
            split = info.split
            return (
                info.fingerprint not in held_out,
                info.labelled == 0,
                (*_BARE_NAME_SPLITS, split).index(split),
            )

        splits = [info for info in self.catalog.sets if set_name(info) == name]
        return min(splits, key=rank).on if splits else None

    def held_out(self, group: Group) -> SetInfo | None:
        """The training set's own held-out split, if the folder has it."""
        train = group.condition.train
        if group.condition.held_out or not train or group.condition.origin == "trained":
            return self.with_fingerprint(group.condition.held_out, train)
        on = self.memoize(("bare", train), lambda: self.bare(train))
        editions = [i for i in self.catalog.sets if i.on == on and self.concerns(group, i)]
        return max(editions, key=lambda info: info.current, default=None)


def set_name(info: SetInfo) -> str:
    return info.name


def on_name(info: SetInfo) -> str:
    """A set as records spell it. An earlier edition carries the start of its fingerprint."""
    return info.on if info.current else f"{info.on}@{info.fingerprint[:8]}"
