"""Which runs of two models are compared, and on which sets."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from operator import attrgetter

from seedwise.errors import SpecError
from seedwise.results import class_checks, common_rows, select
from seedwise.results.builder import TableBuilder
from seedwise.results.select import Query, Scored
from seedwise.results.view import Group, StudyView
from seedwise.store.set_info import SetInfo
from seedwise.wording import listing

Match = tuple[Scored, Scored]  # A and B, each with its set. The sets differ only with common rows
GroupPair = tuple[Group, Group]


def match_groups(a: Sequence[Group], b: Sequence[Group]) -> list[GroupPair]:
    """Pair groups with the same training set, then size. If none match, all pairs are kept."""
    pairs = [(one, other) for one in a for other in b if one is not other]
    for key in map(attrgetter, ("condition.train", "condition.train_rows")):
        pairs = [(one, other) for one, other in pairs if key(one) == key(other)] or pairs
    return pairs


def match_sets(
    table: TableBuilder, pairs: Sequence[GroupPair], by_rows: bool, is_required: bool
) -> list[Match]:
    """Return the sets on which each pair is compared, and note the sets that are left out.

    `by_rows` also matches different sets that share rows. `is_required` is for `--require`.
    """
    view, query = table.view, table.query
    matches: list[Match] = []
    for a, b in pairs:
        set_pairs, unshared = _pair_sets(query, a, b, by_rows)
        matches += [((a, set_a), (b, set_b)) for set_a, set_b in set_pairs]
        # Leaving out a set that has changed is fine for a table. It could pass a broken release.
        if query.on or is_required:
            _require_same_version(view, (a, b), unshared, by_rows)
        shared_names = {info.on for infos in set_pairs for info in infos}
        for name in query.on:
            if select.set_versions(view, name)[0].on not in shared_names:
                raise SpecError(
                    f"{a.name} and {b.name} do not both have predictions on the same rows of "
                    f"{name}. {_advise_on_shared_rows(query, a, b, by_rows)}"
                )
        if unshared:
            names = listing(dict.fromkeys(info.on for info in unshared))
            table.note(
                f"Not compared, because only one of {a.name} and {b.name} has predictions there: "
                f"{names}."
            )
    if not query.on:
        matches = [match for match in matches if match[0][1].labelled]
    if not matches:
        a, b = pairs[0]
        _require_same_version(view, (a, b), _pair_sets(query, a, b, by_rows)[1], by_rows)
        advice = _advise_on_shared_rows(query, a, b, by_rows)
        raise SpecError(f"{a.name} and {b.name} have no labelled set in common. {advice}")
    usable = table.usable_snapshots([info for (_, info), _ in matches])
    return [match for match in matches if match[0][1].snapshot in usable]


def _pair_sets(
    query: Query, a: Group, b: Group, by_rows: bool
) -> tuple[list[tuple[SetInfo, SetInfo]], list[SetInfo]]:
    """Return the pairs of sets on which A and B can be compared, and their other sets."""
    with_old = replace(query, old=True)  # an earlier version may be all that the two share
    sets_a, sets_b = select.sets(with_old, a), select.sets(with_old, b)
    shared = [info for info in sets_a if info in sets_b]
    current = {info.on for info in shared if info.current}
    pairs = [(info, info) for info in shared if info.current or info.on not in current]
    names = {info.on for info in shared}
    if by_rows:
        rest = ([info for info in select.sets(query, g) if info.on not in names] for g in (a, b))
        pairs += common_rows.overlapping_sets(query.view, *rest)
        names = {info.on for infos in pairs for info in infos}
    return pairs, [info for info in [*sets_a, *sets_b] if info.on not in names]


def _advise_on_shared_rows(query: Query, a: Group, b: Group, by_rows: bool) -> str:
    advice = "Add predictions with `seedwise evaluate` or `seedwise import`."
    sets_a, sets_b = select.sets(query, a), select.sets(query, b)
    unshared = [i for i in sets_a if i not in sets_b], [i for i in sets_b if i not in sets_a]
    if not by_rows and common_rows.overlapping_sets(query.view, *unshared):
        advice += " Or use --common-rows, for the rows that both have."
    return advice


def _require_same_version(
    view: StudyView, pair: GroupPair, unshared: Sequence[SetInfo], by_rows: bool
) -> None:
    """Raise if one side has a set's current version, and the other only an earlier one."""
    for current, earlier in product(unshared, repeat=2):
        if current.on != earlier.on or not current.current or earlier.current:
            continue
        outdated = next((group for group in pair if not view.has_or_expects(group, current)), None)
        if outdated is None or not view.has_or_expects(outdated, earlier) or not current.labelled:
            continue
        known = class_checks.classes_with_rows(view, earlier)
        new = [name for name in class_checks.classes_with_rows(view, current) if name not in known]
        advice = _how_to_score(view, outdated, current)
        if new:
            advice = f"That version has no row of {listing(new, 'or')}. {advice}"
        elif not by_rows and common_rows.overlapping_sets(view, [current], [earlier]):
            advice += " Or use --common-rows, for the rows that both versions have."
        raise SpecError(
            f"{pair[0].name} and {pair[1].name} do not both have predictions on the same rows of "
            f"{current.on}: {outdated.name} was scored on an earlier version. {advice}"
        )


def _how_to_score(view: StudyView, group: Group, info: SetInfo) -> str:
    """Say how to get a group's predictions on the current version of a set."""
    if group.condition.origin == "imported":
        return f"Add its predictions on the current rows with `seedwise import --on {info.on}`."
    if group.is_prompted:
        return "Run its study file again, which scores it on the current rows."
    has_weights = any(view.folder.run(run.id).weights.is_dir() for run in group.runs)
    if group.condition.origin == "trained" and not has_weights:
        return "It has no weights here. Run its study file again on the current data."
    words = [str(view.folder.path), "--on", info.on, "--model", group.name]
    return f"Score it on the current rows: `seedwise evaluate {shlex.join(words)}`."
