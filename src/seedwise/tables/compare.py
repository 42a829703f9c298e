"""Is A better than B?"""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from operator import attrgetter

import numpy as np

from seedwise.analysis import bootstrap, intervals, power, stability
from seedwise.analysis.intervals import Difference
from seedwise.errors import SpecError
from seedwise.metrics.accuracy import ACCURACY
from seedwise.results import (
    class_checks,
    common_rows,
    comparisons,
    find_caveats,
    select,
    settle,
    slices,
    verdicts,
)
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import WARNING, Caveat
from seedwise.results.comparisons import Comparison, Side
from seedwise.results.select import Query, Scored
from seedwise.results.table import Record, Table
from seedwise.results.view import Group, Result, StudyView, on_name
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing

STABILITIES = ("sd", *stability.ESTIMATES)
_NEEDED = ("seeds_needed", "seeds_needed_low", "seeds_needed_high")
_PAIRINGS = ("wins", "ties", "losses")
_BOOTSTRAP = ("bootstrap_ci_low", "bootstrap_ci_high", "bootstrap_p_value")
_FIELDS = (
    "a b recipe_a recipe_b train_a train_b on scoring metric seeds_a seeds_b examples value_a "
    "value_b difference ci_low ci_high cluster p_value p_adjusted verdict win_probability "
    + " ".join([*_PAIRINGS, *_NEEDED])
)

Notes = list[Caveat | str]
Parts = dict[tuple[tuple[str, object], ...], Result]  # by their slices' keys
Match = tuple[Scored, Scored]  # A and B, each on its set: the same one, but for common rows


@dataclass(frozen=True)
class CompareOptions:
    stability: str | None = None  # one of STABILITIES, in place of the query's metric
    difference: float = 0.01  # what `seeds_needed` is for
    bootstrap: bool = False
    require: verdicts.Requirement | None = None
    margin: float = 0.0
    overall: bool = False
    common_rows: bool = False
    two_way: frozenset[str] = frozenset()  # snapshots to score so, whatever A and B need


def compare(query: Query, a: str, b: str, options: CompareOptions) -> Table:
    """`a` and `b` are MODEL or MODEL@TRAIN."""
    table = builder(query, options)
    pairs = matched(side(query.view, a, query.train), side(query.view, b, query.train))
    if not pairs:
        raise SpecError(
            f'"{a}" and "{b}" are the same runs. Name two models, or MODEL@TRAIN twice.'
        )
    found = judged(table, _shared_sets(table, pairs, options), options)
    fill(table, found, options)
    verdicts.explain(table, found, options.require, options.difference)
    shown = "a b on value_a value_b difference ci_low ci_high p_adjusted verdict met"
    more = [*_BOOTSTRAP, *(["examples"] if options.common_rows else [])]
    if len({record[name] for record in table.records for name in ("train_a", "train_b")}) > 1:
        more += ["train_a", "train_b"]
    if not all(group.condition.current for pair in pairs for group in pair):
        more += ["recipe_a", "recipe_b"]
    return table.build(" ".join([shown, *more]))


def builder(query: Query, options: CompareOptions) -> TableBuilder:
    drawn = " ".join(_BOOTSTRAP) if options.bootstrap else ""
    required = "require margin least_gain met" if options.require else ""
    settled = "confidence seeds_saved" if query.view.catalog.designs else ""
    return TableBuilder(query, f"{_FIELDS} {drawn} {required} {settled} summary")


def side(view: StudyView, name: str, trains: Sequence[str] = ()) -> list[Group]:
    """The groups that MODEL, MODEL@TRAIN or a recipe's hash means. `trains` narrows them."""
    if (found := select.by_recipe(view, name, trains)) is not None:
        return found
    model, train = select.model_and_train(view, name)
    every = select.groups(Query(view, model=[model]))
    if not every:
        raise SpecError(f'"{model}" has no ordinary seeds yet, only search trials or crossed runs.')
    if train is None and (not trains or not any(group.condition.train for group in every)):
        return every
    wanted = Query(view, model=[model], train=trains if train is None else [train])
    if found := select.groups(wanted):
        return found
    raise SpecError(
        f'"{model}" was not trained on {listing(wanted.train, "or")}. '
        f"The study has {listing(group.name for group in every)}."
    )


def matched(a: Sequence[Group], b: Sequence[Group]) -> list[tuple[Group, Group]]:
    """Pairs with the same training set, or all if there are none such; and likewise for sizes."""
    pairs = [(one, other) for one in a for other in b if one is not other]
    for key in map(attrgetter, ("condition.train", "condition.train_rows")):
        pairs = [(one, other) for one, other in pairs if key(one) == key(other)] or pairs
    return pairs


def _shared_sets(
    table: TableBuilder, pairs: Sequence[tuple[Group, Group]], options: CompareOptions
) -> list[Match]:
    view, query, by_rows = table.view, table.query, options.common_rows
    matches: list[Match] = []
    unshared: dict[tuple[Group, Group], list[SetInfo]] = {}
    with_old = replace(query, old=True)  # an earlier edition may be all that the two share
    for a, b in pairs:
        of_a, of_b = (select.sets(with_old, group) for group in (a, b))
        shared = [info for info in of_a if info in of_b]
        current = {info.on for info in shared if info.current}
        met = [(info, info) for info in shared if info.current or info.on not in current]
        names = {info.on for info in shared}
        if by_rows:
            left = ([i for i in select.sets(query, group) if i.on not in names] for group in (a, b))
            met += common_rows.overlapping(view, *left)
            names = {info.on for infos in met for info in infos}
        matches += [((a, one), (b, other)) for one, other in met]
        # Leaving out a set that has changed is fine for a table. It could pass a broken release.
        unshared[a, b] = [info for info in [*of_a, *of_b] if info.on not in names]
        if query.on or options.require:
            _require_same_version(view, (a, b), unshared[a, b], by_rows)
        for name in query.on:
            if select.editions(view, name)[0].on not in names:
                raise SpecError(
                    f"{a.name} and {b.name} do not both have predictions on the same rows of "
                    f"{name}. {_cure(query, a, b, by_rows)}"
                )
        if apart := dict.fromkeys(info.on for info in unshared[a, b]):
            table.note(
                f"Not compared, as {a.name} and {b.name} do not share them: {listing(apart)}."
            )
    if not query.on:
        matches = [match for match in matches if match[0][1].labelled]
    if not matches:
        a, b = pairs[0]
        _require_same_version(view, (a, b), unshared[a, b], by_rows)
        cure = _cure(query, a, b, by_rows)
        raise SpecError(f"{a.name} and {b.name} have no labelled set in common. {cure}")
    kept = table.usable([info for (_, info), _ in matches])
    return [match for match in matches if match[0][1].snapshot in kept]


def _cure(query: Query, a: Group, b: Group, by_rows: bool) -> str:
    cure = "Add predictions with `seedwise evaluate` or `seedwise import`."
    of_a, of_b = select.sets(query, a), select.sets(query, b)
    unshared = [i for i in of_a if i not in of_b], [i for i in of_b if i not in of_a]
    if not by_rows and common_rows.overlapping(query.view, *unshared):
        cure += " Or use --common-rows, for the rows that both have."
    return cure


def _require_same_version(
    view: StudyView, pair: tuple[Group, Group], unshared: Sequence[SetInfo], by_rows: bool
) -> None:
    """Raises if one side has a set's current version, and the other only an earlier one."""
    for current, earlier in product(unshared, repeat=2):
        if current.on != earlier.on or not current.current or earlier.current:
            continue
        behind = next((group for group in pair if not view.concerns(group, current)), None)
        if behind is None or not view.concerns(behind, earlier) or not current.labelled:
            continue
        known = class_checks.classes_with_rows(view, earlier)
        new = [name for name in class_checks.classes_with_rows(view, current) if name not in known]
        cure = _how_to_score(view, behind, current)
        if new:
            cure = f"That version has no row of {listing(new, 'or')}. {cure}"
        elif not by_rows and common_rows.overlapping(view, [current], [earlier]):
            cure += " Or use --common-rows, for the rows that both versions have."
        raise SpecError(
            f"{pair[0].name} and {pair[1].name} do not both have predictions on the same rows of "
            f"{current.on}: {behind.name} was scored on an earlier version. {cure}"
        )


def _how_to_score(view: StudyView, group: Group, info: SetInfo) -> str:
    entry = group.runs[0]
    if entry.condition.origin == "imported":
        return f"Add its predictions on the current rows with `seedwise import --on {info.on}`."
    if group.is_prompted:
        return "Run its study file again, which scores it on the current rows."
    has_weights = any(view.folder.run(each.id).weights.is_dir() for each in group.runs)
    if entry.condition.origin == "trained" and not has_weights:
        return "It has no weights here. Run its study file again on the current data."
    model = group.model if entry.condition.current else f"{group.model}@{entry.condition.recipe}"
    words = ["seedwise", "evaluate", str(view.folder.path), "--on", info.on, "--model", model]
    return f"Score it on the current rows: `{shlex.join(words)}`."


def judged(
    table: TableBuilder, matches: Sequence[Match], options: CompareOptions
) -> list[Comparison]:
    """A comparison for each match and slice, then any means over sets, all with their verdicts."""
    query, found = table.query, []
    of_pair: dict[tuple[Group, Group], list[tuple[Result, Result]]] = {}
    for (group_a, info), (group_b, other) in matches:
        merge = info.snapshot in options.two_way
        whole_a, whole_b = table.view.alike((group_a, info), (group_b, other), two_way=merge)
        parts = _parts if other is info else partial(common_rows.parts, table)
        _, rows_a, rows_b = next(parts(whole_a, whole_b, ()))
        for keys, a, b in parts(whole_a, whole_b, table.by):
            sides = Side(query, [a]), Side(query, [b])
            if options.stability:
                found.append(_of_stability(*sides, keys, options.stability))
            else:
                found.append(comparisons.compared(*sides, keys))
            found[-1].wholes = [(rows_a, rows_b)]
            of_pair.setdefault((group_a, group_b), []).append((a, b))
    for results in of_pair.values() if options.overall else ():
        comparisons.require_apart([a for a, _ in results])
        of_a, of_b = (comparisons.over_sets(query, own) for own in zip(*results, strict=True))
        found.append(comparisons.compared(of_a, of_b))
        found[-1].wholes = results
    comparisons.decide(found)
    return found if options.stability else [*map(settle.by_ladder, found)]


def _parts(
    whole_a: Result, whole_b: Result, by: Sequence[str]
) -> Iterator[tuple[slices.Keys, Result, Result]]:
    of_a, of_b = (
        {tuple(keys.items()): part for keys, part in slices.parts(whole, by)}
        for whole in (whole_a, whole_b)
    )
    of_a, of_b = _spread(of_a, of_b, whole_a), _spread(of_b, of_a, whole_b)
    for key in {**of_a, **of_b}:
        # Only a column that cuts runs can give one side a slice that the other lacks.
        a = of_a.get(key) or replace(of_b[key].of_runs(set()), group=whole_a.group)
        b = of_b.get(key) or replace(of_a[key].of_runs(set()), group=whole_b.group)
        yield dict(key), a, b


def _spread(own: Parts, other: Parts, whole: Result) -> Parts:
    """A model that has no prompts meets each prompt of the other with all its runs."""
    names = [name for name, _ in next(iter(own), ()) if name != slices.HARDWARE]
    factor = slices.cuts_runs(whole.view, whole.info, names)
    if factor is None or any(dict(key)[factor] is not None for key in own):
        return own
    bare = {key: tuple((dict(key) | {factor: None}).items()) for key in other}
    return {key: own[bare[key]] for key in other if bare[key] in own} or own


def _of_stability(a: Side, b: Side, keys: slices.Keys, measure: str) -> Comparison:
    if a.empty or b.empty:
        found = Difference(math.nan)
    elif measure == "sd":
        found = stability.sd_difference(a.first.run_scores(ACCURACY), b.first.run_scores(ACCURACY))
    else:
        found = stability.difference(_stability(a, measure), _stability(b, measure))
    if a.first.factors or b.first.factors:
        found = Difference(found.value)
    return Comparison(a, b, found, -1 if measure == "sd" else 1, keys)


def _stability(side: Side, measure: str) -> intervals.Estimate:
    clusters = slices.clusters(side.first, side.query.cluster)
    return stability.ESTIMATES[measure](side.first.correct, clusters)


def fill(table: TableBuilder, found: Sequence[Comparison], options: CompareOptions) -> None:
    """A record for each."""
    compared = [a.info for each in found for a, _ in each.wholes]
    for each in found:
        record, notes = _record(each, options)
        record["summary"] = verdicts.sentence(each, options.stability)
        if each.look:
            record["seeds_saved"] = settle.seeds_saved(table.view, each.look)
            table.note(*settle.caveats(table.view, each.look))
        if not options.stability:
            notes += (gap := verdicts.unanswered_gap(each))
            table.note(*(gap if not each.keys or len(found) <= verdicts.MOST_SENTENCES else ()))
        if options.require:
            barred = verdicts.obstacles(each, compared)
            least = each.found if options.stability else verdicts.gate_interval(each)
            record |= {"require": options.require, "margin": options.margin}
            record["least_gain"] = least.low if each.sign > 0 else -least.high
            if not barred and verdicts.meets(record):
                barred = verdicts.against_renamed(each, record, options.stability)
            record["met"] = not barred and verdicts.meets(record)
            notes += barred or verdicts.near_miss(each, record)
            table.note(*(caveat for caveat in barred if caveat.severity is WARNING))
        for result in (*each.a.results, *each.b.results):
            notes += table.caveats_of_whole(result)
        table.add(record, each.keys, notes)


def _record(each: Comparison, options: CompareOptions) -> tuple[Record, Notes]:
    a, b, found = each.a, each.b, each.found
    record: Record = {
        **a.names(),
        "on": comparisons.place(each),
        "metric": options.stability or a.query.metric.name,
        **dict.fromkeys(["value_a", "value_b", "win_probability", *_BOOTSTRAP], math.nan),
        **dict.fromkeys([*_PAIRINGS, *_NEEDED]),
        "difference": found.value,
        "ci_low": found.low,
        "ci_high": found.high,
        "p_value": found.p_value,
        "p_adjusted": each.p_adjusted,
        "verdict": each.verdict,
        "confidence": 1 - each.level.alpha,
    }
    for letter, own in (("a", a), ("b", b)):
        entry = own.group.runs[0]
        record |= {
            letter: entry.condition.model,
            f"recipe_{letter}": entry.condition.recipe,
            f"train_{letter}": entry.condition.train,
            f"train_rows_{letter}": entry.condition.train_rows,
            f"seeds_{letter}": own.first.seeds,
        }
    if notes := [n for result in (*a.results, *b.results) for n in find_caveats.undefined(result)]:
        return record, [*notes]
    if options.stability:
        return record, _stabilities(record, each, options.stability)
    return record, _means(record, each, options)


def _means(record: Record, each: Comparison, options: CompareOptions) -> Notes:
    a, b, metric = each.a, each.b, each.a.query.metric
    record["value_a"], record["value_b"] = a.value, b.value
    notes: Notes = [note for own in (a, b) for note in find_caveats.one_run(own.first, named=True)]
    if not math.isnan(each.found.value):
        wins, ties, _ = counts = intervals.count_wins_ties_losses(
            each.sign * a.runs, each.sign * b.runs
        )
        record |= zip(_PAIRINGS, counts, strict=True)
        record["win_probability"] = (wins + ties / 2) / sum(counts)
        notes += verdicts.below_majority([a, b])
    if math.isnan(each.found.low):
        return [*notes, *verdicts.no_interval([a, b])]
    if a.overall:
        sets = listing(on_name(result.info) for result in a.results)
        notes.append(f"The mean over {sets}, which weigh the same.")
    for own in (a, b):
        notes += [note for r in own.results for note in find_caveats.of_value(r, metric, True)]
        if a.overall and (more := len(own.group.runs) - own.first.seeds):
            notes.append(f"It leaves out {count(more, 'run')} of {own.group.name}, lacking a set.")
    notes += _seeds_needed(record, each, options.difference)
    if options.bootstrap and a.overall:
        notes.append("The bootstrap is not worked out for a mean over sets.")
    elif options.bootstrap and (dependent := _not_independent(each, "bootstrap")):
        notes += dependent
    elif options.bootstrap:
        clusters = slices.clusters(a.first, a.query.cluster)
        answers = a.first.answers(metric), b.first.answers(metric)
        drawn = bootstrap.multi_bootstrap(metric, *answers, clusters)
        record |= zip(_BOOTSTRAP, (drawn.low, drawn.high, drawn.p_value), strict=True)
    return notes


def _seeds_needed(record: Record, each: Comparison, size: float) -> list[str]:
    """Fills them in; or says why not, where a reader would miss them."""
    sides = each.a, each.b
    recipes = [own for own in sides if not own.group.fixed]
    if not recipes:
        reason = "No seeds are needed, as fixed models have none."
    elif any(own.group.is_prompted for own in recipes):
        reason = "The seeds needed are not worked out for a prompted model. More prompts help too."
    elif any(own.first.seeds == 1 for own in recipes):
        reason = "The seeds needed are unknown, as one run shows no spread over seeds."
    elif any(own.first.factors for own in recipes):
        reason = "The seeds needed are worked out only for independent runs."
    elif constant := [own.group.name for own in sides if _is_constant(own)]:
        reason = f"More seeds would show nothing of {listing(constant)}: each run has one answer."
    else:
        # Holm's method asks this much of the first verdict in a family.
        alpha = each.level.alpha / each.tests
        needed = power.seeds_needed(each.a.estimates, each.b.estimates, size, alpha)
        record |= zip(_NEEDED, needed, strict=True)
        if needed.likeliest:
            return []
        reason = f"No number of seeds would find a difference of {size:g}: too few examples."
    return [reason] if each.verdict == "inconclusive" else []


def _is_constant(own: Side) -> bool:
    """On rows of one class, a good run has one answer too."""
    return all(np.ptp(r.gold) and not np.ptp(r.predicted, axis=1).any() for r in own.results)


def _stabilities(record: Record, each: Comparison, measure: str) -> Notes:
    sides = each.a, each.b
    if measure == "sd":
        values = [stability.sd(own.first.run_scores(ACCURACY)) for own in sides]
        record["cluster"] = None
        reason = "No interval: neither side's accuracy varies."
    else:
        values = [_stability(own, measure).value for own in sides]
        reason = "No interval: there are too few errors, right answers or clusters."
    record["value_a"], record["value_b"] = values
    if min(own.first.seeds for own in sides) < stability.FEWEST_SEEDS:
        reason = f"No interval: comparing stability needs {stability.FEWEST_SEEDS} seeds a side."
    if not math.isnan(each.found.low):
        reason = "The seeds needed are not worked out for this metric."
    return [*_not_independent(each, "interval for stability")] or [reason]


def _not_independent(each: Comparison, what: str) -> list[Caveat]:
    return [n for own in (each.a, each.b) for n in find_caveats.not_independent(own.first, what)]
