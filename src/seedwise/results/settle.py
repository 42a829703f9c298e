"""The verdicts of a `[settle]` ladder, and whether it needs more seeds."""

import math
from dataclasses import replace

from seedwise.analysis import sequential_testing as rule
from seedwise.analysis.intervals import ALPHA
from seedwise.metrics import by_key
from seedwise.results import comparisons, find_caveats, looks
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.looks import Look
from seedwise.results.select import Query
from seedwise.results.view import StudyView
from seedwise.wording import count


def judged(view: StudyView, look: Look) -> list[Comparison]:
    """The rows that the ladder names."""

    def judge() -> list[Comparison]:
        query = Query(view, metric=by_key(look.ladder.metric))
        wholes = (view.alike((a, info), (b, info)) for a, b, info in look.rows)
        return [_at(look, Side(query, [a]), Side(query, [b])) for a, b in wholes]

    return view.memoize(("judged", look), judge)


def _at(look: Look, a: Side, b: Side) -> Comparison:
    if look.seeds:
        a, b = (replace(side, results=[side.first.of_runs(look.runs)]) for side in (a, b))
    level = look.level._replace(alpha=look.level.alpha / len(look.ladder.rows))
    found, sign = comparisons.difference(a, b, level), a.query.metric.sign
    each = Comparison(a, b, found, sign, level=level, look=look)
    if look.seeds and min(a.first.seeds, b.first.seeds) > 1:  # or the others have diverged
        each.p_adjusted = min(found.p_value * ALPHA / level.alpha, 1.0)
        each.verdict = rule.verdict(found, sign, look.ladder.margin)
    return each


def by_ladder(each: Comparison) -> Comparison:
    """With the ladder's verdict, if it is a row that a ladder names, in either order."""
    a, b, view = each.a, each.b, each.a.query.view
    look = looks.of_pair(view, a.group, b.group)
    if look is None or each.keys or a.overall or a.query.metric.key != look.ladder.metric:
        return each
    for own in judged(view, look):
        is_pair = {own.a.group, own.b.group} == {a.group, b.group}
        if is_pair and own.a.names() == a.names() == b.names():
            return replace(_at(look, a, b), wholes=each.wholes)
    return each


def is_over(view: StudyView, look: Look) -> bool:
    """Rows that are too few for an interval do not hold it up: more seeds would give none."""
    return look.seeds == look.ladder.max_seeds or (
        look.seeds > 0
        and all(
            each.verdict != "inconclusive"
            or (math.isnan(each.found.low) and not (each.a.empty or each.b.empty))
            for each in judged(view, look)
        )
    )


def seeds_wanted(view: StudyView, look: Look) -> int:
    """A side, by the end of the next look if there is to be one."""
    return look.seeds if is_over(view, look) else min(n for n in look.levels if n > look.seeds)


def seeds_saved(view: StudyView, look: Look) -> int | None:
    """A side; None until the ladder stops."""
    if not is_over(view, look):
        return None
    return max(0, look.ladder.max_seeds - max(len(group.runs) for group in look.groups))


def summary(view: StudyView, look: Look) -> str:
    ladder = look.ladder
    if (saved := seeds_saved(view, look)) is None:
        done = (
            f" at {look.seeds} of at most {ladder.max_seeds} seeds a side" if look.seeds else " yet"
        )
        return f"{ladder.title} is not settled{done}."
    is_settled = all(each.verdict != "inconclusive" for each in judged(view, look))
    how = "was settled at" if is_settled else "stopped unsettled at"
    savings = f", which saved {count(saved, 'seed')} a side" if saved else ""
    return f"{ladder.title} {how} {look.seeds} of at most {ladder.max_seeds} seeds a side{savings}."


def caveats(view: StudyView, look: Look) -> list[Caveat]:
    ladder, found = look.ladder, []
    if not look.rows:
        return []
    seen = max(
        min(sum(entry.id in ladder.seen for entry in group.runs) for group in row[:2])
        for row in look.rows
    )
    if seen:
        found.append(Kind.SET_LATE.about(title=ladder.title, seeds=count(seen, "seed")))
    if not is_over(view, look):
        return [Kind.UNSETTLED.about(title=ladder.title), *found]
    sides = {side.group: side.first for each in judged(view, look) for side in (each.a, each.b)}
    for group, result in sides.items():
        if later := len(group.runs) - look.seeds:
            found.append(Kind.BEYOND_LOOK.about(group.name, seeds=count(later, "other seed")))
        if look.seeds < ladder.max_seeds:
            found.append(find_caveats.unseen_failures(result))
    return found
