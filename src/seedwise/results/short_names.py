"""The shortest name that tells a condition from the other conditions of its model."""

from dataclasses import replace

from seedwise.keys import ConditionKey
from seedwise.results.view import StudyView
from seedwise.store.catalog import Condition


def shortest_name(view: StudyView, condition: Condition) -> str:
    """Name a condition's model, with its training set and size only if the model has several."""
    if not condition.current:
        return str(replace(condition.key, recipe=view.earlier_hash(condition)))
    ordinary = (group.condition for group in view.groups() if group.condition.current)
    others = [other for other in ordinary if other.model == condition.model]
    train = condition.train if len({other.train for other in others}) > 1 else None
    size = condition.train_rows if len({other.train_rows for other in others}) > 1 else None
    return str(ConditionKey(condition.model, train, size))
