"""`--baseline`: every model against one, with the verdicts of `seedwise table --baseline`."""

import math
from statistics import fmean

from seedwise.errors import SpecError
from seedwise.report.blocks import Finding
from seedwise.report.context import Context
from seedwise.report.notation import ReportNotation
from seedwise.report.sections import contests
from seedwise.report.sections.contests import MAX_SENTENCES, Contest
from seedwise.results.builder import TableBuilder
from seedwise.results.comparisons import Comparison
from seedwise.results.pairwise import compare_with_baseline
from seedwise.results.table import grouped
from seedwise.wording import listing

_MAX_NAMED = 3  # sets or models in a list


def pairs(study: Context) -> list[Comparison]:
    """Compare each group, as A, with the baseline that has the same training set, as B."""
    table = TableBuilder(study.query, [])
    compared = compare_with_baseline(table, study.labelled, study.baseline_groups)
    best_first = study.subjects.ranked(study.groups)
    compared.sort(key=lambda pair: best_first.index(pair.a.group))
    if all(math.isnan(pair.difference.value) for pair in compared):
        advice = "Name another, or leave --baseline out."
        if len(study.baseline_groups) > 1:
            advice = f"Name one of {listing(group.name for group in study.baseline_groups)}."
        raise SpecError(
            f"--baseline {study.baseline}: no other model has a result to compare with it. {advice}"
        )
    return compared


def find_contests(study: Context, compared: list[Comparison]) -> list[Contest]:
    """Return a contest for each set and each of the baseline's training sets."""
    has_several = len(study.baseline_groups) > 1
    by_set_and_train = grouped(
        contests.sorted_by_set(study, compared), lambda p: (p.on, p.b.group.condition.train)
    )
    return [
        Contest(on, train if has_several else None, True, [pair.swapped() for pair in pairs])
        for (on, train), pairs in by_set_and_train.items()
    ]


def question(study: Context) -> str:
    return f"What beats {study.baseline}?"


def pairs_for_finding(study: Context, compared: list[Comparison]) -> list[Comparison]:
    """Keep the models that learned. The baseline stays in any case, since the user named it."""
    return [pair for pair in compared if study.subjects.is_eligible(pair.a.group)]


def finding(study: Context, by_place: list[Contest]) -> Finding:
    """Say which models beat the baseline, and on which sets."""
    places = {pair.swapped(): contest.place for contest in by_place for pair in contest.comparisons}
    best = study.subjects.best(pair.a.group for pair in places)
    step = contests.next_step(study, (pair for pair in places if pair.a.group is best))
    if len(places) <= MAX_SENTENCES:
        linked = {contests.describe(study, p): contests.examples_link(study, p) for p in places}
        return Finding.linked(question(study), linked, step)
    models = grouped(places, lambda pair: contests.name_of_a(study, pair))
    ranked = sorted(models, key=lambda name: -fmean(pair.lead for pair in models[name]))
    decided = [name for name in ranked if any(p.verdict != "inconclusive" for p in models[name])]
    sentences = (
        []
        if any(pair.verdict == "better" for pair in places)
        else ["No model is significantly better than the baseline."]
    )
    sentences += [_list_verdicts(study, n, models[n], places) for n in decided[:MAX_SENTENCES]]
    if rest := decided[MAX_SENTENCES:]:
        sentences.append(f"The table has the verdicts on {listing(rest, most=_MAX_NAMED)}.")
    if undecided := [name for name in ranked if name not in decided]:
        sentences.append(
            f"For {listing(undecided, most=_MAX_NAMED)}, no difference is significant."
        )
    sentences += contests.single_run_cautions(places)
    return Finding(question(study), sentences, next_step=step)


def _list_verdicts(
    study: Context, name: str, compared: list[Comparison], places: dict[Comparison, str]
) -> str:
    """Say on which sets one model is better than the baseline, and on which it is worse."""

    def describe_set_and_gap(pair: Comparison) -> str:
        two_way = ", two-way" if study.is_merged(pair.a.row_fields()) else ""
        return f"{places[pair]} (by {ReportNotation(study).gap(abs(pair.lead))}{two_way})"

    by_verdict = grouped(compared, lambda pair: pair.verdict)
    unclear = [places[pair] for pair in by_verdict.get("inconclusive", ())]
    parts = [
        f"{verdict} on {listing(map(describe_set_and_gap, by_verdict[verdict]), most=_MAX_NAMED)}"
        for verdict in ("better", "worse", "equivalent")
        if verdict in by_verdict
    ]
    rest = (
        f" On {listing(unclear, most=_MAX_NAMED)}, the difference is not significant."
        if unclear
        else ""
    )
    return f"{name} is {', and '.join(parts)}.{rest}"
