"""Finds the leading model on each set, and chooses the comparisons that the findings state."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from seedwise.report import links
from seedwise.report.blocks import Finding
from seedwise.report.context import Context
from seedwise.report.notation import ReportNotation
from seedwise.results import find_caveats, seed_advice, select, verdicts
from seedwise.results.caveats import CAUTION, Caveat, merged
from seedwise.results.comparisons import Comparison
from seedwise.results.table import grouped
from seedwise.wording import listing

MAX_SENTENCES = 4


@dataclass(frozen=True, eq=False)
class Contest:
    """One model against each of its rivals on one set."""

    on: str
    train: str | None  # the training set that these models share, if the study has several
    is_main: bool  # the contest has all models on the set, or those trained on that same set
    comparisons: list[Comparison]  # A is the leader or the baseline. The closest rival is first

    @property
    def place(self) -> str:
        """The set's name for a sentence, with the training set if the contest has one."""
        return f"{self.on} after training on {self.train}" if self.train else self.on

    @property
    def closest(self) -> Comparison:
        """The comparison with the closest rival."""
        return self.comparisons[0]


def trains(comparison: Comparison) -> set[str | None]:
    """Return the training sets of A and B: one item if they have the same one."""
    return {side.group.condition.train for side in (comparison.a, comparison.b)}


def name_of_a(study: Context, comparison: Comparison) -> str:
    """Return A's name. It leaves out the training set if B has the same one."""
    group = comparison.a.group
    return group.model if len(trains(comparison)) == 1 else study.group_name(group)


def sorted_by_set(study: Context, compared: Iterable[Comparison]) -> list[Comparison]:
    """Sort comparisons into the study's order of sets."""
    return sorted(compared, key=lambda comparison: study.set_order(comparison.on))


def find_contests(study: Context, compared: list[Comparison]) -> list[Contest]:
    """Return a contest for each set, or for each set and training set, the main contests first.

    A model with no training set, such as a checkpoint, takes part in every contest of a set.
    """
    shared = {(pair.on, *trains(pair)) for pair in compared if len(trains(pair)) == 1}

    def set_and_train(comparison: Comparison) -> tuple[str, str | None]:
        key = comparison.on, *(trains(comparison) - {None})
        per_train = not study.has_one_train_each and len(key) == 2 and key in shared
        return comparison.on, key[1] if per_train else None

    contests, by_set_and_train = [], grouped(sorted_by_set(study, compared), set_and_train)
    for (on, train), pairs in by_set_and_train.items():
        by_model = grouped([*pairs, *(pair.swapped() for pair in pairs)], lambda p: p.a.group)
        best_pairs = max(by_model.values(), key=lambda rivals: min(pair.lead for pair in rivals))
        if train is None:  # if the set has other contests, this one lacks some of the models
            is_main = not any(other for other_on, other in by_set_and_train if other_on == on)
        else:
            groups = (group for group in by_model if group.condition.train == train)
            is_main = any(select.is_own_set(group, study.sets[on]) for group in groups)
        contests.append(Contest(on, train, is_main, sorted(best_pairs, key=lambda pair: pair.lead)))
    return sorted(contests, key=lambda contest: not contest.is_main)


def prefer_main_contests(contests: list[Contest], most: int) -> list[Contest]:
    """Return only the main contests, if there are any and the total exceeds `most`."""
    main = [contest for contest in contests if contest.is_main]
    return main if main and len(contests) > most else contests


def question(study: Context) -> str:
    return "Which model is ahead?"


def pairs_for_finding(study: Context, compared: list[Comparison]) -> list[Comparison]:
    """Keep the pairs of models that learned. With no such pair, the majority baseline stays."""
    subjects = study.subjects

    def count_eligible(pair: Comparison) -> int:
        return sum(subjects.is_eligible(side.group) for side in (pair.a, pair.b))

    with_rivals = {pair.on for pair in compared if count_eligible(pair) == 2}
    return [
        pair
        for pair in compared
        if count_eligible(pair) == (2 if pair.on in with_rivals else 1)
        and not any(subjects.has_failed(side.group) for side in (pair.a, pair.b))
    ]


def finding(study: Context, contests: list[Contest]) -> Finding:
    """Say which model is ahead on each set."""
    contests = prefer_main_contests(contests, MAX_SENTENCES)
    step = next_step(study, [pair for contest in contests for pair in contest.comparisons])
    if len(contests) > MAX_SENTENCES:
        return Finding(question(study), _count_leads(study, contests), next_step=step)
    linked = {_describe_leader(study, c): examples_link(study, c.closest) for c in contests}
    return Finding.linked(question(study), linked, step)


def describe_majority(study: Context, contests: list[Contest]) -> list[str]:
    """Say where a majority baseline, which the finding leaves out, would be first or second."""
    pairs = (contest.closest for contest in prefer_main_contests(contests, MAX_SENTENCES))
    sets = dict.fromkeys(
        pair.on
        for pair in pairs
        if verdicts.is_below_majority(pair.b)
        and not any(study.subjects.is_trivial(side.group) for side in (pair.a, pair.b))
    )
    text = "The majority baseline is left out here, but would be first or second on"
    return [f"{text} {listing(sets, most=3)}."] if sets else []


def next_step(study: Context, compared: Iterable[Comparison]) -> str:
    """Say what would decide the first comparison that is open, unless a design will decide it."""
    for pair in compared:
        is_open = pair.verdict == "inconclusive" and not math.isnan(pair.difference.low)
        if is_open and not pair.interim:
            leading = pair if pair.lead >= 0 else pair.swapped()
            where = f" on {study.set_in_words(pair.a.row_fields())}"
            return seed_advice.explain(leading, ReportNotation(study), where).advice
    return ""


def describe(study: Context, comparison: Comparison, role_of_b: str | None = None) -> str:
    """Return the conclusion that `compare` gives. A verdict is followed by its caveats."""
    conclusion = verdicts.describe(comparison, ReportNotation(study), role_of_b=role_of_b)
    caveat_sentences = _cautions(conclusion.caveats) if comparison.is_decided else []
    return " ".join([conclusion.sentence, *caveat_sentences])


def single_run_cautions(compared: Iterable[Comparison]) -> list[str]:
    results = (side.first for comparison in compared for side in (comparison.a, comparison.b))
    return _cautions(c for r in results for c in find_caveats.check_single_run(r, named=True))


def _cautions(caveats: Iterable[Caveat]) -> list[str]:
    """Return the warnings and cautions as sentences, without their advice."""
    return [caveat.statement for caveat in merged(caveats) if caveat.severity <= CAUTION]


def examples_link(study: Context, comparison: Comparison) -> str | None:
    """Link to the examples that the side which is ahead gets right, and the other gets wrong."""
    leading = comparison if comparison.lead >= 0 else comparison.swapped()
    ahead, behind = study.group_name(leading.a.group), study.group_name(leading.b.group)
    return links.examples(study, leading.on, {ahead: "most-right", behind: "most-wrong"})


def _describe_leader(study: Context, contest: Contest) -> str:
    closest, *others = contest.comparisons
    text = describe(study, closest, "the next best" if others else None)
    unclear = [name_of_a(study, pair.swapped()) for pair in others if not pair.is_decided]
    if closest.is_decided and unclear:
        text += f" The lead over {listing(unclear, most=3)} is not significant."
    return text


def _count_leads(study: Context, contests: list[Contest]) -> list[str]:
    """Say on how many sets each model leads, where a sentence for each set would be too many."""
    with_leader = (contest for contest in contests if contest.closest.lead > 0)
    leads = grouped(with_leader, lambda contest: name_of_a(study, contest.closest))
    best = "highest" if study.metric.higher_is_better else "lowest"
    noun = "sets" if contests[0].is_main else "pairs of training set and test set"
    noun += " after training on each" if contests[0].is_main and contests[0].train else ""
    sentences, ranked = [], sorted(leads.items(), key=lambda item: -len(item[1]))
    for leader, led in ranked[:MAX_SENTENCES]:
        gaps = sorted(contest.closest.lead for contest in led)
        span = " to ".join(dict.fromkeys(map(study.scale.number, (gaps[0], gaps[-1]))))
        significant = [c for c in led if all(pair.verdict == "better" for pair in c.comparisons)]
        names = listing((c.on if c.is_main else c.place for c in significant), most=4)
        verdict = "is significant" + ("" if len(significant) == len(led) else f" on {names}")
        sentences.append(
            f"{leader} has the {best} {study.measure} on {len(led)} of {len(contests)} {noun}, by "
            f"{span}{study.scale.points}. That lead "
            f"{verdict if significant else 'may be due to chance'}."
        )
    if others := [leader for leader, _ in ranked[MAX_SENTENCES:]]:
        sentences.append(f"Elsewhere, the lead goes to {listing(others, most=MAX_SENTENCES)}.")
    sentences = sentences or [f"On each of the {len(contests)} sets, the best models tie."]
    return [*sentences, *single_run_cautions(pair for c in contests for pair in c.comparisons)]
