"""Refuses a study that names a set or a class which none of its models can give."""

from collections.abc import Sequence

from seedwise.data.pairs import kind_of
from seedwise.errors import SpecError, unknown
from seedwise.planning.conditions import PlannedCondition, Resolver
from seedwise.planning.prompted import PromptedCondition
from seedwise.planning.training_rows import can_be_scored
from seedwise.wording import listing


def require_answerable(
    resolver: Resolver,
    conditions: Sequence[PlannedCondition],
    prompted: Sequence[PromptedCondition],
) -> None:
    """A set that some of the study's models cannot be scored on is skipped; all, is a mistake."""
    where, asked = resolver.study.where, [pairs for each in prompted for pairs in each.sets]
    trained = [pairs for each in conditions for pairs in (each.rows, *each.evaluate)]
    known = dict.fromkeys(label for pairs in (*trained, *asked) for label in pairs.labels)
    if known and (positive := resolver.study.spec.positive) not in (None, *known):
        raise SpecError(f"{where}, positive: {unknown('label', str(positive), known)}")
    if resolver.study.spec.stress and not any(pairs.stress for pairs in (*trained, *asked)):
        raise SpecError(
            f"{where}, stress: it edits each training set's held-out split, and there is none. "
            "For another set, use `seedwise evaluate --stress`."
        )
    for key in ("evaluate", "track") if conditions else ("evaluate",):
        for pairs in resolver.listed(key):
            if any(can_be_scored(each.rows, pairs) for each in conditions):
                continue
            if key == "evaluate" and any(pairs.on == each.on for each in asked):
                continue
            read = [each.rows.is_single for each in conditions]
            if pairs.is_single not in [*read, *(each.prompts[0][0].is_single for each in prompted)]:
                raise SpecError(
                    f"{where}, {key}: {pairs.on} has {kind_of(pairs.is_single)}, but the study's "
                    f"models read {kind_of(not pairs.is_single)}. Leave the set out."
                )
            if conditions:
                first = conditions[0]
                given = f"models trained on {first.train.name} answer {listing(first.rows.labels)}"
            else:
                given = f"{prompted[0].model} answers {listing(prompted[0].prompts[0][0].classes)}"
            raise SpecError(
                f"{where}, {key}: {pairs.on} has the labels {listing(pairs.labels)}, but {given}. "
                "Match them with `label_map` in a [data] table, or leave the set out."
            )
