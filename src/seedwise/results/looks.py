"""How far a `[settle]` ladder has come. The predictions say so, and nothing else is stored."""

from dataclasses import dataclass

from seedwise.analysis import sequential_testing as rule
from seedwise.analysis.intervals import DEFAULT_LEVEL, SignificanceLevel
from seedwise.keys import ConditionKey
from seedwise.results.view import Group, StudyView
from seedwise.store.designs import Arm, SequentialDesign
from seedwise.store.set_info import SetInfo

LadderRow = tuple[Group, Group, SetInfo]


@dataclass(frozen=True, eq=False)
class Look:
    """A ladder's latest look that has all its runs."""

    ladder: SequentialDesign
    rows: list[LadderRow]  # those whose models have runs by now
    seeds: int  # a side; 0 before the first look
    runs: set[str]  # of those seeds

    @property
    def levels(self) -> dict[int, SignificanceLevel]:
        return rule.significance_levels(self.ladder.max_seeds)

    @property
    def level(self) -> SignificanceLevel:
        return self.levels.get(self.seeds, min(self.levels.values()))

    @property
    def groups(self) -> list[Group]:
        return list(dict.fromkeys(group for row in self.rows for group in row[:2]))


def every(view: StudyView) -> list[Look]:
    return view.memoize("looks", lambda: [_latest(view, each) for each in view.catalog.designs])


def of_pair(view: StudyView, a: Group, b: Group) -> Look | None:
    """The look of the ladder that set how many seeds these two have."""
    names = {ConditionKey(group.condition.model, group.condition.train) for group in (a, b)}
    for look in every(view):
        if any(names == {row.a.key, row.b.key} for row in look.ladder.rows):
            return look
    return None


def level(view: StudyView, a: Group, b: Group) -> SignificanceLevel:
    """The level for any comparison of the two.

    Where a ladder stops depends on its runs' luck, and that luck shows on other sets and by other
    metrics too. So these get the look's level as well.
    """
    if (look := of_pair(view, a, b)) is None:
        return DEFAULT_LEVEL
    return look.level if a.condition.current and b.condition.current else min(look.levels.values())


def _latest(view: StudyView, ladder: SequentialDesign) -> Look:
    groups = {
        ConditionKey(g.condition.model, g.condition.train): g
        for g in view.groups()
        if g.condition.current
    }
    infos = {(info.on, info.fingerprint): info for info in view.catalog.sets}
    rows = [
        (groups[row.a.key], groups[row.b.key], infos[row.on, row.fingerprint])
        for row in ladder.rows
        if row.a.key in groups and row.b.key in groups and (row.on, row.fingerprint) in infos
    ]

    def ended(side: Arm, fingerprint: str) -> list[str]:
        """The side's runs in the order of its seeds, up to the first that is still to come."""
        entries, runs = {entry.seed: entry for entry in groups[side.key].runs}, []
        for entry in map(entries.get, side.seeds):
            record = entry and view.record(entry)
            if not (entry and record):
                break
            if record.state != "diverged" and fingerprint not in view.evaluated(entry):
                break
            runs.append(entry.id)
        return runs

    if len(rows) < len(ladder.rows):
        return Look(ladder, rows, 0, set())
    sides = [ended(side, row.fingerprint) for row in ladder.rows for side in (row.a, row.b)]
    seeds = max(
        (n for n in rule.significance_levels(ladder.max_seeds) if n <= min(map(len, sides))),
        default=0,
    )
    return Look(ladder, rows, seeds, {run for runs in sides for run in runs[:seeds]})
