"""How one model's answers differ from another's, beside how much its seeds differ anyway."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seedwise.errors import SpecError
from seedwise.metrics.counts import Floats
from seedwise.results import common_rows, select
from seedwise.results.builder import TableBuilder
from seedwise.results.select import Query
from seedwise.results.set_matching import GroupPair, match_groups, match_sets
from seedwise.results.view import Group, Result, StudyView, on_name
from seedwise.store.catalog import Run
from seedwise.wording import count, listing

NEWLY_WRONG, NEWLY_RIGHT, STILL_WRONG = KINDS = "newly wrong", "newly right", "still wrong"
_MAX_CLASSES_NAMED = 5


@dataclass(frozen=True)
class ChangeOptions:
    new_seed: int | None = None  # None for the seed that is best on validation
    old_seed: int | None = None
    common_rows: bool = False


@dataclass(frozen=True, eq=False)
class Version:
    """The new or the old model: all its runs on the compared rows, and the one that is compared."""

    result: Result
    run: Run
    why: str  # how the run was chosen; empty if there was no choice

    @property
    def name(self) -> str:
        return self.result.group.name

    @property
    def name_with_run(self) -> str:
        run, noun = self.run, self.result.group.condition.prompt_noun
        parts = [f"{noun} {run.prompt}"] if run.prompt is not None else []
        parts += [f"seed {run.seed}"] if run.seed is not None else []
        if not parts or self.result.seeds == 1:
            return self.name
        return f"{self.name} ({', '.join(filter(None, [*parts, self.why]))})"

    @property
    def what_varies(self) -> list[str]:
        """What the runs differ in: their prompt or template, their seed, or both."""
        runs, nouns = self.result.runs, []
        if len({run.prompt for run in runs}) > 1:
            nouns.append(self.result.group.condition.prompt_noun)
        return [*nouns, "seed"] if not nouns or len({run.seed for run in runs}) > 1 else nouns

    @cached_property
    def answers(self) -> NDArray[np.object_]:
        names: NDArray[np.object_] = self.result.take_runs({self.run.id}).answer_names[0]
        return names

    @cached_property
    def is_right(self) -> NDArray[np.bool_]:
        is_right: NDArray[np.bool_] = self.result.take_runs({self.run.id}).correct[0]
        return is_right

    @cached_property
    def chance_of_loss(self) -> Floats:
        """For each row, the share of ordered pairs of runs that are right, and then wrong."""
        right, runs = self.result.correct.sum(0), self.result.seeds
        if runs == 1:
            return np.full(len(right), np.nan)
        chances: Floats = right * (runs - right) / (runs * (runs - 1))
        return chances


@dataclass(frozen=True, eq=False)
class Changes:
    """Two models' answers to the same rows, in the same order."""

    new: Version
    old: Version

    @property
    def on(self) -> str:
        return on_name(self.new.result.info)

    @cached_property
    def gold(self) -> NDArray[np.object_]:
        return np.array(self.new.result.classes, dtype=object)[self.new.result.gold]

    @cached_property
    def kinds(self) -> NDArray[np.str_]:
        """Each row's kind of change, or an empty text where the answer is the same."""
        cases = [self.new.answers == self.old.answers, self.old.is_right, self.new.is_right]
        return np.select(cases, ["", NEWLY_WRONG, NEWLY_RIGHT], STILL_WRONG)

    def total(self, kind: str) -> int:
        return int((self.kinds == kind).sum())

    def describe_totals(self) -> str:
        rows = count(self.new.result.examples, self.new.result.info.unit)
        wrong, right, still = map(self.total, KINDS)
        return (
            f"From {self.old.name_with_run} to {self.new.name_with_run}, on the {rows} of "
            f"{self.on}: {wrong:,} newly wrong, {right:,} newly right, and {still:,} still wrong "
            "with another answer."
        )

    def describe_reseeding(self) -> str:
        """Say how many rows become wrong between two runs of the same model."""
        varied = {v.name: v for v in (self.old, self.new) if v.result.seeds > 1}.values()
        if not varied:
            return (
                "Each model has one run, so it is unknown how many rows a new seed alone would "
                "change."
            )
        nouns = (noun for version in varied for noun in version.what_varies)
        losses = {version.name: version.chance_of_loss.sum() for version in varied}
        means = listing(
            f"{loss:,.{1 if loss < 10 else 0}f} newly wrong for {name}"
            for name, loss in losses.items()
        )
        return (
            f"For comparison, a change of {listing(dict.fromkeys(nouns), 'or')} alone gives on "
            f"average {means}, and as many newly right."
        )

    def describe_classes(self) -> str:
        """Name the classes that have the most newly wrong rows. Empty if there is no such row."""
        names, lost = np.unique(self.gold[self.kinds == NEWLY_WRONG], return_counts=True)
        gained = [int((self.kinds[self.gold == name] == NEWLY_RIGHT).sum()) for name in names]
        most = np.argsort(-lost, kind="stable")[:_MAX_CLASSES_NAMED]
        parts = ", ".join(f"{names[n]} {lost[n]:,} ({gained[n]:,})" for n in most)
        which = "Most newly wrong" if len(names) > len(most) else "Newly wrong"
        return (
            f"{which} rows by class, with newly right rows in brackets: {parts}." if parts else ""
        )


def named_pairs(query: Query, new: str, old: str, options: ChangeOptions) -> list[GroupPair]:
    """Return the new and the old group for each training set and size that the names mean."""
    new_groups, old_groups = (select.named_groups(query.view, n, query.train) for n in (new, old))
    if new_groups != old_groups:
        return match_groups(new_groups, old_groups)
    if len({options.new_seed, options.old_seed} - {None}) < 2:
        raise SpecError(
            f'"{new}" and "{old}" are the same runs. Name two models, or give two seeds with '
            "--new-seed and --old-seed. `seedwise scores --old` lists earlier recipes."
        )
    return [(group, group) for group in new_groups]


def find_changes(
    table: TableBuilder, pairs: Sequence[GroupPair], options: ChangeOptions
) -> Iterator[Changes]:
    """Yield the changes on each set that both models have. The caveats go under `table`."""
    for match in match_sets(table, pairs, options.common_rows, is_required=False):
        in_new, in_old = table.view.comparable_results(*match)
        for result in (in_new, in_old):
            table.note(*table.collect_caveats_of_whole(result))
        if in_new.info is not in_old.info:
            ((_, in_new, in_old),) = common_rows.paired_parts(table, in_new, in_old, ())
        if lacking := [result.group.name for result in (in_new, in_old) if result.empty]:
            table.note(f"{listing(lacking)}: no predictions on {on_name(in_new.info)} to compare.")
            continue
        yield Changes(
            _version(in_new, options.new_seed, "--new-seed", in_old.group),
            _version(in_old, options.old_seed, "--old-seed", in_new.group),
        )


def _version(result: Result, seed: int | None, flag: str, other: Group) -> Version:
    """Choose the given seed, the one that `other` is an export of, or the best on validation."""
    runs = [run for run in result.runs if seed in (None, run.seed)]
    if not runs:
        known = dict.fromkeys(run.seed for run in result.runs if run.seed is not None)
        advice = f"Its seeds are {listing(known)}." if known else "Leave that flag out."
        raise SpecError(
            f"{flag}: {result.group.name} has no seed {seed} on {result.info.on}. {advice}"
        )
    if len(runs) == 1:
        return Version(result, runs[0], "")
    source = other.condition.derived_from
    if source and source.kind == "onnx" and source.condition == result.group.condition.hash:
        for run in (run for run in runs if run.seed == source.seed):
            return Version(result, run, "the exported run")
    return Version(result, *_best_on_validation(result.view, runs) or (runs[0], "the first"))


def _best_on_validation(view: StudyView, runs: list[Run]) -> tuple[Run, str] | None:
    """Return the best run with the words that say so, or None if no one split can choose."""
    group = view.group_of(runs)
    scored = set.intersection(*map(view.evaluated, group.runs))
    splits = view.catalog.validation_splits(group.condition, scored)
    # Scores under cross-validation are those of the folds' models, and cannot rank these.
    if len(splits) != 1 or (group.condition.folds and not group.condition.validation):
        return None
    on_validation = view.result(group, splits[0])
    if on_validation.empty or np.isnan(scores := on_validation.run_scores(view.metric)).all():
        return None
    best = on_validation.runs[int(np.nanargmax(view.metric.sign * scores))]
    return best, f"the best on {splits[0].on}"
