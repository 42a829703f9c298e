"""Refuses a study that names a set or a class which none of its models can give."""

from collections.abc import Sequence

from seedwise.data.pairs import PairSet, kind_of
from seedwise.errors import SpecError, unknown
from seedwise.planning.conditions import PlannedCondition
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.planning.training_rows import can_be_scored
from seedwise.planning.validation_scores import require_groups
from seedwise.wording import listing


def require_answerable(resolver: Resolver, conditions: Sequence[PlannedCondition]) -> None:
    """Raise for a set that no model can answer. A set that only some can answer is no mistake."""
    spec, evaluated = resolver.spec, [pairs for c in conditions for pairs in c.evaluate]
    trained = [condition for condition in conditions if isinstance(condition, TrainedCondition)]
    sets = (*(condition.rows for condition in trained), *evaluated)
    known = dict.fromkeys(label for pairs in sets for label in pairs.labels)
    with resolver.error_context("train"):
        _require_one_split_each(resolver, trained)
    with resolver.error_context("positive"):
        if known and spec.positive not in (None, *known):
            raise unknown("label", str(spec.positive), known)
    with resolver.error_context("stress"):
        if spec.held_out_edits and not any(pairs.stress for pairs in evaluated):
            raise SpecError(
                "a stress test edits each training set's held-out split, but this study has no "
                "held-out split. To edit another set, name it, as in "
                f'"SET+{spec.held_out_edits[0]}".'
            )
    with resolver.error_context("evaluate"):
        for pairs in resolver.listed("evaluate"):
            is_training_data = any(pairs.source_name == c.train.name for c in trained)
            if all(pairs.on != answered.on for answered in evaluated) and not is_training_data:
                raise _unanswerable_error([*trained, *conditions], pairs)
    with resolver.error_context("metric"):
        reported = [pairs for c in conditions for pairs in c.reported_sets if pairs.labelled]
        require_groups(spec.chosen_metric, reported, "the study is scored")
    with resolver.error_context("track"):
        for pairs in resolver.listed("track") if trained else ():
            if not any(can_be_scored(condition.rows, pairs) for condition in trained):
                raise _unanswerable_error(trained, pairs)


def _require_one_split_each(resolver: Resolver, trained: Sequence[TrainedCondition]) -> None:
    """Refuse to train on two splits of one set. Results name a training set without its split."""
    by_name: dict[str, PairSet] = {}
    for ref in dict.fromkeys(str(condition.request.train) for condition in trained):
        train = resolver.splits(ref).train
        if (first := by_name.setdefault(train.name, train)).split != train.split:
            raise SpecError(
                f'{first.on} and {train.on} would both be called "{train.name}" in the results. '
                "Give one of them another name: write a [data.NAME] table with train = "
                f'"{train.on}", and name its `validation` and `test` splits in the same way.'
            )


def _unanswerable_error(conditions: Sequence[PlannedCondition], pairs: PairSet) -> SpecError:
    if all(condition.is_single != pairs.is_single for condition in conditions):
        return SpecError(
            f"{pairs.on} has {kind_of(pairs.is_single)}, but the study's models read "
            f"{kind_of(not pairs.is_single)}. Leave the set out."
        )
    first = conditions[0]
    subject = f"{first.model} answers"
    if isinstance(first, TrainedCondition):
        subject = f"models trained on {first.train.name} answer"
    return SpecError(
        f"{pairs.on} has the labels {listing(pairs.labels)}, but {subject} "
        f"{listing(first.classes)}. Match them with `label_map` in a [data] table, or leave the "
        "set out."
    )
