"""A study folder as arrays. A view loads each file once, and so shows one moment of a study."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise import labels
from seedwise.analysis.intervals import level_means
from seedwise.data.pairs import OUT_OF_SCOPE
from seedwise.keys import SetKey
from seedwise.metrics.counts import Codes, Floats
from seedwise.metrics.metric import Answers, Metric
from seedwise.results.sets_view import SetsView
from seedwise.store.catalog import Condition, Role, Run
from seedwise.store.files import DamagedFileError
from seedwise.store.folder import Folder
from seedwise.store.prompt_records import EndpointUsage
from seedwise.store.records import EvaluationFacts, Machine, RunRecord
from seedwise.store.run_folder import NO_PREDICTION, REDO, Predictions
from seedwise.store.set_info import SetInfo

Positions = NDArray[np.intp]
NO_ANSWER = "(no answer)"  # a class that no row has, for replies that named none
_PROBABILITIES_KEPT = 2  # groups, for both sides of a comparison


@dataclass(frozen=True, eq=False)
class Group:
    """The runs that differ only in their seeds and prompts, in order of seed."""

    runs: tuple[Run, ...]
    earlier_hash: str | None  # see `StudyView.earlier_hash`

    @property
    def condition(self) -> Condition:
        return self.runs[0].condition

    @property
    def name(self) -> str:
        """The full name of the condition. It includes the hash of an earlier recipe."""
        return str(replace(self.condition.key, recipe=self.earlier_hash))

    @property
    def model(self) -> str:
        """The model's name with its size, if it has one."""
        return self.condition.sized_model

    @property
    def is_prompted(self) -> bool:
        """Whether the runs differ in their prompts, or in a zero-shot model's templates."""
        return self.condition.has_prompts

    @property
    def is_zero_shot(self) -> bool:
        return self.condition.origin == "zero-shot"

    @property
    def fixed(self) -> bool:
        """Whether the model is one fixed model, such as a checkpoint, with no seed to vary."""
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
    # The same rows in another set, whose clusters are then used: see `common_rows`.
    clustered_as: "Result | None" = None
    level: Group | None = None  # in a slice by a factor: the group's runs at that level
    # The out-of-scope rows of this set or slice that are not among `rows`, as positions in the set.
    out_of_scope_rows: Positions = field(default_factory=lambda: np.empty(0, np.intp))

    @property
    def seeds(self) -> int:
        return len(self.runs)

    @property
    def examples(self) -> int:
        return len(self.rows)

    @property
    def factors(self) -> list[Codes]:
        """Each run's level of each factor. Empty with one level, as the runs are independent."""
        levels = [run.factor.level if run.factor else "" for run in self.runs]
        if len(set(levels)) < 2:
            return []
        is_crossed = all(run.factor and run.factor.crossed for run in self.runs)
        columns = [levels, [str(run.seed) for run in self.runs]] if is_crossed else [levels]
        return [np.unique(column, return_inverse=True)[1] for column in columns]

    @property
    def draws(self) -> int:
        """The number of independent runs, for judging how often a run fails."""
        return min({int(levels.max()) + 1 for levels in self.factors} - {1}, default=self.seeds)

    @property
    def empty(self) -> bool:
        return self.predicted.size == 0

    @property
    def correct(self) -> NDArray[np.bool_]:
        return np.equal(self.predicted, self.gold)

    @property
    def is_out_of_scope(self) -> NDArray[np.bool_]:
        """[examples]. Only a result from `with_out_of_scope` has such examples."""
        return self.view.is_out_of_scope(self.info)[self.rows]

    @property
    def answer_names(self) -> NDArray[np.object_]:
        """`predicted` as class names, which can be compared between groups."""
        return np.array(self.classes, dtype=object)[self.predicted]

    @property
    def hashes(self) -> NDArray[np.uint64]:
        """A hash of each example's texts, as they were before any stress test edited them."""
        return self.view.hashes(self.view.unstressed(self.info))[self.rows]

    @property
    def facts(self) -> list[EvaluationFacts]:
        """What each run stored beside its predictions on the set."""
        return [self.view.predictions(run, self.info).facts for run in self.runs]

    @property
    def folds(self) -> int | None:
        """The number of folds, if each row was predicted by a model trained on the other folds."""
        return self.view.predictions(self.runs[0], self.info).facts.folds if self.runs else None

    @property
    def is_cross_validated(self) -> bool:
        """Whether these are out-of-fold predictions, by the study's folds or by another tool's."""
        condition, plain = self.group.condition, self.view.unstressed(self.info)
        is_own_set = plain.is_cross_validated and condition.train == plain.name
        return bool(self.folds) or (condition.is_imported and is_own_set)

    @property
    def outputs(self) -> list[str]:
        """The classes that the runs can predict."""
        codes = {code for facts in self.facts for code in self.class_codes(facts.labels)}
        return [self.classes[code] for code in sorted(codes)]

    @property
    def missing(self) -> "Missing":
        """The group's runs that have no predictions on the set."""
        return self.view.missing(self.level or self.group, self.info)

    @property
    def endpoint_usage(self) -> list[EndpointUsage]:
        """The requests and tokens of each run that an endpoint answered."""
        return [facts.asked for facts in self.facts if facts.asked]

    @property
    def used_for_choosing(self) -> bool:
        """Whether early stopping or a search used these rows as its validation data."""
        rows = self.view.unstressed(self.info).fingerprint
        return any(r.condition.chosen and r.condition.validation == rows for r in self.group.runs)

    def labels_only(self, metric: Metric) -> Answers:
        """Return the answers without their probabilities."""
        positive = metric.positive_among(self.classes)
        groups = self._row_groups(metric)
        return Answers(self.predicted, self.gold, len(self.classes), None, positive, groups)

    def _row_groups(self, metric: Metric) -> Codes | None:
        """Return each example's group, if the metric needs groups and the set has them."""
        result = self.clustered_as or self
        all_rows = self.view.row_groups(result.info, metric)
        return None if all_rows is None else pd.factorize(all_rows[result.rows])[0]

    def answers(self, metric: Metric) -> Answers:
        """Return the answers, with probabilities if the metric needs them (NaN if unknown)."""
        if not metric.needs_probabilities:
            return self.labels_only(metric)
        probabilities = np.full((self.seeds, self.examples, len(self.classes)), np.nan)
        for values, run in zip(probabilities, self.runs, strict=True):
            stored = self.view.probabilities(self.group, self.info.snapshot)[run.id]
            if stored.probabilities is not None:
                values[:] = self.merged(stored.probabilities[self.rows], stored.facts.labels)
        return replace(self.labels_only(metric), probabilities=probabilities)

    def class_codes(self, names: Sequence[str]) -> list[int]:
        """Return the position of each of a model's labels among `classes`."""
        scored = map(labels.merged, names) if self.scoring == "two-way" else names
        return [self.classes.index(name) for name in scored]

    def merged(self, values: NDArray[np.floating[Any]], names: Sequence[str]) -> Floats:
        """Sum the columns of [examples, `names`] into [examples, `classes`]."""
        return values @ np.eye(len(self.classes))[self.class_codes(names)]

    def run_scores(self, metric: Metric) -> Floats:
        return metric.run_scores(self.answers(metric))

    def mean(self, metric: Metric) -> float:
        return math.nan if self.empty else self.mean_over_runs(self.run_scores(metric))

    def mean_over_runs(self, values: Floats) -> float:
        """Return the mean of one value per run. Each level of a factor has the same weight."""
        return float((level_means(values, self.factors[0]) if self.factors else values).mean())

    def take_examples(self, kept: Positions) -> "Result":
        rows, gold, predicted = self.rows[kept], self.gold[kept], self.predicted[:, kept]
        return replace(self, rows=rows, gold=gold, predicted=predicted)

    def with_out_of_scope(self) -> "Result":
        """Add the out-of-scope rows as examples, in the set's order.

        Their gold label is a further, last class that no run predicts, so no answer is correct.
        """
        added = self.out_of_scope_rows
        if not len(added):
            return self
        stored = [self.view.predictions(run, self.info) for run in self.runs]
        lacks_answers = any((saved.codes[added] == NO_PREDICTION).any() for saved in stored)
        answerable = tuple(dict.fromkeys([*self.classes, *([NO_ANSWER] if lacks_answers else [])]))
        predicted = np.empty((self.seeds, len(added)), dtype=np.int16)
        for codes, saved in zip(predicted, stored, strict=True):
            # NO_PREDICTION, which is -1, takes the last entry.
            places = [*self.class_codes(saved.facts.labels), len(answerable) - 1]
            codes[:] = np.array(places)[saved.codes[added]]
        joined = replace(
            self,
            classes=(*answerable, OUT_OF_SCOPE),
            rows=np.concatenate([self.rows, added]),
            gold=np.concatenate([self.gold, np.full(len(added), len(answerable), np.int16)]),
            predicted=np.concatenate([self.predicted, predicted], axis=1),
            out_of_scope_rows=added[:0],
        )
        return joined.take_examples(np.argsort(joined.rows, kind="stable"))

    def take_runs(self, run_ids: set[str]) -> "Result":
        kept = [n for n, run in enumerate(self.runs) if run.id in run_ids]
        runs = tuple(self.runs[n] for n in kept)
        return replace(self, runs=runs, predicted=self.predicted[kept])

    @property
    def run_ids(self) -> set[str]:
        return {run.id for run in self.runs}


@dataclass(frozen=True)
class Missing:
    """A group's runs that have no predictions on a set, by reason."""

    diverged: frozenset[str]  # their ids
    failures: tuple[str, ...]  # their messages
    pending: int


class StudyView(SetsView):
    """Reads and memoizes the catalog, sets and predictions of one study folder."""

    def __init__(self, folder: Folder) -> None:
        super().__init__(folder)
        self.metric = self.catalog.chosen_metric
        self.has_sizes = any(run.condition.train_rows for run in self.catalog.runs)
        self.probabilities = lru_cache(_PROBABILITIES_KEPT)(self._probabilities)

    def groups(self, role: Role = "main") -> list[Group]:
        """Return the groups of a role in the catalog's order, earlier recipes included."""
        return [group for group in self._groups if group.condition.role == role]

    def winning_trials(self, trial: Group) -> set[int | None]:
        """Return the trials that won this search: they have ordinary seeds or a first stage."""
        trained = (group.condition for role in ("main", "stage") for group in self.groups(role))
        return {c.trial for c in trained if c.current and c.key == trial.condition.key}

    @cached_property
    def _groups(self) -> list[Group]:
        by_condition: dict[Hashable, dict[str, Run]] = {}
        for run in self.catalog.runs:
            by_condition.setdefault(run.condition.identity, {})[run.id] = run
        ordered = (
            tuple(sorted(runs.values(), key=lambda run: (run.seed is None, run.seed or 0)))
            for runs in by_condition.values()
        )
        return [self.group_of(runs) for runs in ordered]

    def group_of(self, runs: Sequence[Run]) -> Group:
        """Return a group of some or all runs of one condition."""
        return Group(tuple(runs), self.earlier_hash(runs[0].condition))

    def earlier_hash(self, condition: Condition) -> str | None:
        """Return the hash that selects a condition, or None if the condition is current.

        That is the recipe's hash, unless the same recipe was also trained on other data.
        """
        if condition.current:
            return None
        is_shared = any(
            (other.key, other.recipe, other.role) == (condition.key, condition.recipe, "main")
            and other.hash != condition.hash
            for other in self.catalog.conditions
        )
        return condition.data_hash if is_shared else condition.recipe

    def record(self, run: Run) -> RunRecord | None:
        return self.record_by_id(run.id)

    def record_by_id(self, run_id: str) -> RunRecord | None:
        return self.memoize(("record", run_id), lambda: self.folder.run(run_id).record())

    def is_baseline(self, group: Group) -> bool:
        """Return whether the group's runs learn nothing, so that nothing is expected of them."""
        record = next(filter(None, map(self.record, group.runs)), None)
        kind = record and record.architecture
        return bool(kind and kind.is_baseline)

    def evaluated(self, run: Run) -> set[str]:
        """Return the fingerprints of the sets that the run has predictions on."""
        return self.memoize(("evaluated", run.id), lambda: self.folder.run(run.id).evaluated())

    def scored_runs(self, group: Group, info: SetInfo) -> tuple[Run, ...]:
        return tuple(run for run in group.runs if info.fingerprint in self.evaluated(run))

    def predictions(self, run: Run, info: SetInfo, probabilities: bool = False) -> Predictions:
        def load() -> Predictions:
            files = self.folder.run(run.id)
            stored = files.predictions(info.fingerprint, probabilities)
            may_lack_answers = stored.facts.asked is not None
            if len(stored.codes) != info.rows or (
                not may_lack_answers and (stored.codes[self.gold(info) >= 0] < 0).any()
            ):
                raise DamagedFileError(files.predictions_file(info.fingerprint), REDO)
            return stored

        if probabilities:  # large, and wanted once
            return load()
        return self.memoize(("predictions", run.id, info.fingerprint), load)

    def _probabilities(self, group: Group, snapshot: str) -> dict[str, Predictions]:
        """Load each run's probabilities. They are large, so only the latest groups are cached."""
        info = next(info for info in self.catalog.sets if info.snapshot == snapshot)
        runs = self.scored_runs(group, info)
        return {run.id: self.predictions(run, info, probabilities=True) for run in runs}

    def machines(self, run: Run) -> list[Machine]:
        record = self.record(run)
        return record.machines if record else []

    def hardware(self, run: Run) -> str | None:
        return " + ".join(dict.fromkeys(m.hardware for m in self.machines(run))) or None

    def paths(self, run: Run) -> str | None:
        """Name the code paths and precisions that ran a run, such as "packed-cpu in fp32"."""
        names = (f"{machine.path} in {machine.precision}" for machine in self.machines(run))
        return " + ".join(dict.fromkeys(names)) or None

    def has_or_expects(self, group: Group, info: SetInfo) -> bool:
        """Return whether the group has predictions on the set, or is meant to get them."""
        return any(
            info.fingerprint in self.evaluated(run)
            or (run.condition.current and info.fingerprint in run.expected)
            for run in group.runs
        )

    def missing(self, group: Group, info: SetInfo) -> Missing:
        def count() -> Missing:
            diverged, failures, pending = set(), [], 0
            for run in group.runs:
                if info.fingerprint in self.evaluated(run):
                    continue
                record = self.record(run)
                wanted = record is None or info.fingerprint in run.expected
                if record and record.state == "diverged":
                    diverged.add(run.id)
                elif wanted and (failure := self.folder.run(run.id).failure()):
                    failures.append(failure.message)
                elif info.fingerprint in run.expected and run.condition.current:
                    pending += 1
            return Missing(frozenset(diverged), tuple(failures), pending)

        return self.memoize(("missing", group, info.fingerprint), count)

    def result(self, group: Group, info: SetInfo, two_way: bool = False) -> Result:
        """Return a group's answers on a set. `two_way` merges NLI classes even if all exist."""
        runs = self.scored_runs(group, info)
        stored = [self.predictions(run, info) for run in runs]
        if labels.is_nli(info.labels):
            answers = [saved.facts.labels for saved in stored] or [info.labels]
            two_way |= any(labels.scoring(names, info.labels) == "two-way" for names in answers)
        else:
            two_way = False
        rename: Callable[[str], str] = labels.merged if two_way else str
        names = [*info.labels, *(name for saved in stored for name in saved.facts.labels)]
        rows = np.flatnonzero(self.gold(info) >= 0)
        if any(
            saved.facts.asked and (saved.codes[rows] == NO_PREDICTION).any() for saved in stored
        ):
            names.append(NO_ANSWER)
        classes = tuple(dict.fromkeys(map(rename, names)))

        def recoded(codes: Codes, meaning: list[str]) -> Codes:
            places = [classes.index(rename(name)) for name in meaning]
            # NO_PREDICTION, which is -1, takes the last class.
            return np.array([*places, len(classes) - 1], dtype=np.int16)[codes[rows]]

        predicted = np.empty((len(stored), len(rows)), dtype=np.int16)
        for codes, saved in zip(predicted, stored, strict=True):
            codes[:] = recoded(saved.codes, saved.facts.labels)
        gold = recoded(self.gold(info), info.labels)
        scoring: labels.Scoring = "two-way" if two_way else "exact"
        result = Result(self, group, info, runs, scoring, classes, rows, gold, predicted)
        return replace(result, out_of_scope_rows=np.flatnonzero(self.is_out_of_scope(info)))

    def comparable_results(
        self, *wanted: tuple[Group, SetInfo], two_way: bool = False
    ) -> list[Result]:
        """Return results that can be subtracted: if one is scored two-way, all are."""
        results = [self.result(group, info, two_way) for group, info in wanted]
        if len({result.scoring for result in results}) > 1:
            return [self.result(group, info, two_way=True) for group, info in wanted]
        return results

    def held_out(self, group: Group) -> SetInfo | None:
        """Return the training set's own held-out split, if the folder has it."""
        train = group.condition.train
        if group.condition.held_out or not train or group.condition.origin == "trained":
            return self.with_fingerprint(group.condition.held_out, train)
        on = self.memoize(("default split", train), lambda: self.default_split_name(train))
        versions = [i for i in self.catalog.sets if i.on == on and self.has_or_expects(group, i)]
        return max(versions, key=lambda info: info.current, default=None)


def on_name(info: SetInfo) -> str:
    """Name a set for the field `on`. An earlier version has the start of its fingerprint."""
    return str(SetKey(info.on, version=None if info.current else info.fingerprint[:8]))
