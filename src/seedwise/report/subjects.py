"""Chooses the models that findings are about, so that no section picks its own.

A section reaches this as `study.subjects`. Every method takes *items*: each is a `Group`, or a
record of a command's table, which needs the fields `model` and `train`. Items come back as given.

    rows = table.records()
    for row in study.subjects.main(rows):          # the best model's rows, then the baseline's
        sentences.append(...)
    sentences = sentences or study.subjects.why_none(rows)
    drawn, left_out = study.subjects.keep_best(rows, 6)  # `left_out` ends a figure's caption

Models are ordered by their scores, and ties are broken by their predictions. So nothing here
depends on the order or the names of the models.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, TypeVar

from seedwise.results import select
from seedwise.results.health_caveats import describe_failure
from seedwise.results.table import Record, grouped
from seedwise.results.view import Group
from seedwise.store.catalog import Role
from seedwise.wording import count, listing

if TYPE_CHECKING:
    from seedwise.report.context import Context

Item = TypeVar("Item", Group, Record)
_MAX_NAMED, _MAX_SETS = 6, 3
_OTHER_ROLES: tuple[Role, ...] = ("trial", "varied")


def _model_and_train(group: Group) -> tuple[str, str | None]:
    return group.condition.model, group.condition.train


class Subjects:
    """The study's models, by how much they matter to a reader."""

    def __init__(self, study: "Context") -> None:
        self._study = study
        # A model may have only search trials or crossed runs so far.
        others = (group for role in _OTHER_ROLES for group in select.groups(study.query, role))
        self._by_name = grouped(others, _model_and_train) | grouped(study.groups, _model_and_train)
        # Each model's score on each set, with the sign that makes a higher one better.
        self._means: dict[Group, dict[str, float]] = {group: {} for group in study.groups}
        two_way = {row["on"] for row in study.scores if row["scoring"] == "two-way"}
        for row in study.scores:
            group, on, mean = study.group(row), row["on"], row["mean"]
            if on in two_way and row["scoring"] != "two-way":  # as in `rank`, all get one scale
                mean = study.view.result(group, study.sets[on], two_way=True).mean(study.metric)
            self._means[group][on] = study.metric.sign * mean

    def group(self, item: Group | Record) -> Group:
        """Return the group of ordinary seeds that an item is about."""
        if isinstance(item, Group):
            same_name = self._by_name.get(_model_and_train(item), [item])
            return item if item in same_name else same_name[0]
        same_name = self._by_name[item["model"], item["train"]]
        same_recipe = (g for g in same_name if g.condition.recipe == item.get("recipe"))
        return next(same_recipe, same_name[0])

    def name(self, item: Group | Record) -> str:
        """Name an item's model, with its training set where the model has several."""
        return self._study.group_name(self.group(item))

    def has_failed(self, item: Group | Record) -> bool:
        """Return whether at least half of the model's runs failed to learn.

        Such a run diverged, blew up, collapsed, or is no better than the majority baseline.
        """
        return self.failure(item) is not None

    def failure(self, item: Group | Record) -> str | None:
        """Say how the model failed to learn, as in "diverged". Return None if it did not fail."""
        view, group = self._study.view, self.group(item)
        return view.memoize(("failure", group), lambda: describe_failure(view, group))

    def is_trivial(self, item: Group | Record) -> bool:
        """Return whether the model reads no text, as the majority baseline does."""
        return self._study.view.is_baseline(self.group(item))

    def is_baseline(self, item: Group | Record) -> bool:
        """Return whether the user named the model with `--baseline`."""
        return self.group(item) in self._study.baseline_groups

    def is_eligible(self, item: Group | Record) -> bool:
        """Return whether a finding may be about the model: it learned, and is not trivial."""
        return not (self.has_failed(item) or self.is_trivial(item))

    def eligible(self, items: Iterable[Item], on: str | None = None) -> list[Item]:
        """Return the items that a finding may be about, those of the best model first."""
        return [item for item in self.ranked(items, on) if self.is_eligible(item)]

    def ranked(self, items: Iterable[Item], on: str | None = None) -> list[Item]:
        """Sort items by model: the eligible from best to worst, then the trivial, then the failed.

        Models are judged by the study's metric on the set `on`. Without `on`, they are judged by
        the mean over the sets that all eligible models of the study have, so that every section
        has the same order. One model's items keep their order.
        """
        by_group = grouped(items, self.group)
        return [item for group in self._best_first(by_group, on) for item in by_group[group]]

    def best(
        self, among: Iterable[Group] | Iterable[Record] | None = None, on: str | None = None
    ) -> Group | None:
        """Return the best eligible model of the study or of some items, overall or on one set.

        Return None if no model is eligible. `describe_failed` then says why.
        """
        groups = self._study.groups if among is None else [self.group(item) for item in among]
        has_set = (group for group in groups if on is None or on in self._means.get(group, ()))
        return next(iter(self.eligible(has_set, on)), None)

    def main(self, items: Iterable[Item], on: str | None = None) -> list[Item]:
        """Return the items of the best model among them, then those of the user's baseline.

        These are what a finding is about. A baseline that is not eligible is left out.
        """
        eligible = self.eligible(items, on)
        best = self.group(eligible[0]) if eligible else None
        return [item for item in eligible if self.group(item) is best or self.is_baseline(item)]

    def keep_best(
        self, items: Iterable[Item], most: int, on: str | None = None
    ) -> tuple[list[Item], str]:
        """Keep the items of at most `most` models: the best one, the baseline, then the next best.

        Return these items in their given order, and a sentence that says who is left out. That
        sentence starts with a space, and is empty if all models fit.
        """
        items = list(items)
        ranked: list[Group] = self._best_first(grouped(items, self.group), on)
        kept = sorted(ranked, key=lambda g: not (g is ranked[0] or self.is_baseline(g)))[:most]
        left_out = [self.name(group) for group in ranked if group not in kept]
        sentence = (
            f" Only {len(kept)} of {len(ranked)} models fit here, and the best are shown. Left "
            f"out: {listing(left_out, most=_MAX_NAMED)}."
        )
        return [item for item in items if self.group(item) in kept], sentence if left_out else ""

    def keep_best_on_each_set(self, rows: Iterable[Record], most: int) -> tuple[list[Record], str]:
        """Apply `keep_best` to the records of each set, for a figure with a panel for each."""
        rows = list(rows)
        by_set = grouped(rows, lambda row: str(row["on"]))
        kept = {id(row) for on in by_set for row in self.keep_best(by_set[on], most, on)[0]}
        left_out = dict.fromkeys(map(self.name, self.ranked(r for r in rows if id(r) not in kept)))
        sentence = (
            f" Only {most} models fit here, and the best on each set are shown. Left "
            f"out{' on some set' if len(by_set) > 1 else ''}: "
            f"{listing(left_out, most=_MAX_NAMED)}."
        )
        return [row for row in rows if id(row) in kept], sentence if left_out else ""

    def failed(self, among: Iterable[Group] | Iterable[Record] | None = None) -> list[Group]:
        """Return the models of the study, or of some items, that failed to learn."""
        groups = self._study.groups if among is None else [self.group(item) for item in among]
        return self.ranked(filter(self.has_failed, dict.fromkeys(groups)))

    def describe_failed(self, among: Iterable[Group] | Iterable[Record] | None = None) -> list[str]:
        """Return a sentence that names the failed models and their faults, or none if none failed.

        A finding may name such a model only in a sentence that says that it failed, as this does.
        """
        by_fault = grouped(self.failed(among), self.failure)
        parts = [
            f"{listing(map(self.name, groups), most=_MAX_NAMED)} ({fault})"
            for fault, groups in by_fault.items()
        ]
        if not parts:
            return []
        are_several = sum(map(len, by_fault.values())) > 1
        models, are = ("These models", "are") if are_several else ("One model", "is")
        return [f"{models} failed to learn, and {are} left out here: {'; '.join(parts)}."]

    def why_none(self, among: Iterable[Group] | Iterable[Record]) -> list[str]:
        """Return the sentence for a finding whose items have no eligible model."""
        return self.describe_failed(among) or ["Only the majority baseline has such results."]

    def why_not_best(self, among: Iterable[Group] | Iterable[Record], lack: str) -> list[str]:
        """Return a sentence on what the study's best model lacks, unless it is among the items."""
        best = self.best()
        if best is None or best in [self.group(item) for item in among]:
            return []
        return [f"The best model, {self.name(best)}, {lack}."]

    def describe_best(self) -> list[str]:
        """Return a sentence that names the best model, or none if that model has no rival."""
        eligible = [group for group in self.eligible(self._study.groups) if self._means[group]]
        if len(eligible) < 2:
            return []
        if not (sets := self._shared_sets(eligible)):
            return [
                "No set has scores of all models, so none ranks first. The findings are mainly "
                f"about {self.name(eligible[0])}, which has the best mean on the sets that it was "
                "scored on."
            ]
        merits = self._merits(eligible, None)
        tied = [self.name(g) for g in eligible[1:] if merits[eligible[0]] - merits[g] < 1e-12]
        are_all = len(eligible) == sum(map(bool, self._means.values()))
        among = "" if are_all else " among the models that learned"
        named = listing(sets) if len(sets) <= _MAX_SETS else count(len(sets), "set")
        where = f"on {named}" if len(sets) == 1 else f"over {named}"
        level = f", tied with {listing(tied, most=_MAX_NAMED)}" if tied else ""
        return [
            f"{self.name(eligible[0])} ranks first{among}, by its mean {self._study.measure} "
            f"{where}{level}. The findings are mainly about this model."
        ]

    def _best_first(self, groups: Collection[Group], on: str | None) -> list[Group]:
        merits = self._merits(groups, on)

        def sort_key(group: Group) -> tuple[object, ...]:
            standing = self.has_failed(group), self.is_trivial(group), group not in merits
            return *standing, -round(merits.get(group, 0), 12), self._content(group), group.name

        return sorted(groups, key=sort_key)

    def _shared_sets(self, groups: Sequence[Group]) -> list[str]:
        """Return the sets that all eligible groups have, or all groups if none is eligible."""
        judged = [*filter(self.is_eligible, groups)] or groups
        return [on for on in self._study.sets if all(on in self._means[g] for g in judged)]

    def _merits(self, groups: Collection[Group], on: str | None) -> dict[Group, float]:
        """Return a number for each group that has a score. A better model has a higher number."""
        means = {group: self._means[group] for group in groups if self._means.get(group)}
        if on is not None:
            return {group: by_set[on] for group, by_set in means.items() if on in by_set}
        of_study = [group for group, by_set in self._means.items() if by_set]
        shared = self._shared_sets(of_study) or self._shared_sets([*means])
        return {
            group: fmean([by_set[on] for on in shared if on in by_set] or by_set.values())
            for group, by_set in means.items()
        }

    def _content(self, group: Group) -> bytes:
        """Return a hash of the group's predictions, for breaking ties."""
        view = self._study.view

        def digest() -> bytes:
            infos = [self._study.sets[on] for on in self._means.get(group, ())]
            hashed = hashlib.sha256()
            for info in sorted(infos, key=lambda info: info.fingerprint):
                for run in view.scored_runs(group, info):
                    hashed.update(view.predictions(run, info).codes.tobytes())
            return hashed.digest()

        return view.memoize(("predictions' hash", group), digest)
