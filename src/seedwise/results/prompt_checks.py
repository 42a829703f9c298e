"""Caveats on how a prompted model answered: missing answers, and answers in another form."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from seedwise.metrics.metric import Metric
from seedwise.results.caveats import Caveat, Kind
from seedwise.results.view import NO_ANSWER, Group, Result, StudyView, on_name
from seedwise.store.prompt_records import LOW_ANSWER_MASS
from seedwise.store.shareable import served_name
from seedwise.wording import listing, ranges


def of_result(result: Result) -> Iterator[Caveat]:
    if not result.group.is_prompted:
        return
    records = map(result.view.record, result.runs)
    if any(record and record.has_earlier_scoring for record in records):
        yield Kind.EARLIER_SCORING.about(result.group.name)
    yield from _of_replies(result)
    yield from _of_answer_mass(result)
    if result.asked:
        view, group = result.view, result.group
        yield from view.memoize(("served models", group), lambda: _of_served_models(view, group))


def _of_replies(result: Result) -> Iterator[Caveat]:
    asked = result.asked
    filtered = sum(each.filtered for each in asked)
    values = {"replies": len(asked) * result.info.rows, "on": on_name(result.info)}
    if unanswered := sum(each.unanswered for each in asked):
        causes = f"; a content filter blocked {filtered:,} of them" if filtered else ""
        yield Kind.UNANSWERED.about(result.group.name, number=unanswered, causes=causes, **values)
    for kind, number in [
        (Kind.CUT_REPLIES, sum(each.cut for each in asked)),
        (Kind.FROM_TEXT, sum(each.from_text for each in asked)),
        (Kind.UNLISTED, sum(each.unlisted for each in asked)),
    ]:
        if number:
            yield kind.about(result.group.name, number=number, **values)


def answer_mass(result: Result) -> float:
    """A local model's total probability on the answers: each run's median, averaged over runs."""
    facts = (result.view.predictions(entry, result.info).facts for entry in result.runs)
    medians = [each.answer_mass.median for each in facts if each.answer_mass]
    return sum(medians) / len(medians) if medians else math.nan


def _of_answer_mass(result: Result) -> Iterator[Caveat]:
    """A prompt is named if this holds of any of its draws of examples."""
    prompts = set()
    for entry in result.runs:
        mass = result.view.predictions(entry, result.info).facts.answer_mass
        if mass and 2 * mass.low_rows > result.info.rows:
            prompts.add(entry.prompt or 0)
    if prompts:
        named = (
            f"prompts {ranges(prompts)} were" if len(prompts) > 1 else f"prompt {min(prompts)} was"
        )
        values = {"on": on_name(result.info), "prompts": named, "share": LOW_ANSWER_MASS}
        yield Kind.LOW_ANSWER_MASS.about(result.group.name, **values)


def _of_served_models(view: StudyView, group: Group) -> list[Caveat]:
    """Over all of the group's runs and sets, since a change of model could pass for an effect."""
    sets_by_model: dict[str, dict[str, None]] = defaultdict(dict)
    for info in view.catalog.sets:
        for entry in (e for e in group.runs if info.fingerprint in view.evaluated(e)):
            asked = view.predictions(entry, info).facts.asked
            for model in asked.served_as if asked else ():
                # In the form that a pack has, since some of the runs may have come from one.
                sets_by_model[served_name(model)][on_name(info)] = None
    if len(sets_by_model) < 2:
        return []
    models = (
        f"{name} (on {listing(sets, most=3)})" for name, sets in sorted(sets_by_model.items())
    )
    return [Kind.MIXED_MODELS.about(group.name, names=listing(models, most=4))]


def unanswered_gap(
    of_a: Sequence[Result], of_b: Sequence[Result], metric: Metric, where: str
) -> list[Caveat]:
    """How much of the gap between A and B the trailing side's unanswered rows could explain.

    Each side has one result, or several for a mean over sets.
    """
    if metric.needs_probabilities or not any(NO_ANSWER in r.classes for r in (*of_a, *of_b)):
        return []

    def score(results: Sequence[Result]) -> float:
        return float(np.mean([result.mean(metric) for result in results]))

    difference = score(of_a) - score(of_b)
    is_a_behind = metric.sign * difference < 0
    behind = of_a if is_a_behind else of_b
    gain = score([_with_unanswered_right(result) for result in behind]) - score(behind)
    if not (difference and metric.sign * gain > 0):
        return []
    return [
        Kind.UNANSWERED_GAP.about(
            where=where,
            model=behind[0].group.name,
            part="all" if abs(gain) >= abs(difference) - 1e-12 else f"up to {abs(gain):.4f}",
            gap=abs(difference),
            a=of_a[0].group.name,
            b=of_b[0].group.name,
            difference=difference + (gain if is_a_behind else -gain),
        )
    ]


def _with_unanswered_right(result: Result) -> Result:
    is_unanswered = result.answer_names == NO_ANSWER
    return replace(result, predicted=np.where(is_unanswered, result.gold, result.predicted))
