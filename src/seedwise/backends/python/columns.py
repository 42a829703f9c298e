"""Which further columns a `python` model gets, and the hash of their values."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from seedwise.backends.python.revealing_columns import find_revealing_columns, vote_columns
from seedwise.data.pairs import PairSet, other_columns
from seedwise.errors import SpecError, suggestion
from seedwise.planning.conditions import PlannedCondition
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.spec.python_recipe import PythonRecipe
from seedwise.store.folder import short_hash
from seedwise.wording import listing


class ColumnChoice(NamedTuple):
    """The further columns of a set that is predicted."""

    given: list[str]
    withheld: list[str]
    revealing: list[str]  # the wanted ones that give the label away, given or not


def choose_columns(resolver: Resolver, condition: PlannedCondition, pairs: PairSet) -> ColumnChoice:
    """Choose the columns that `columns` names, or else the harmless ones that training has too."""
    assert isinstance(condition.recipe, PythonRecipe)
    further, named = other_columns(pairs.rows), condition.recipe.columns
    wanted, evidence = further, [pairs]
    if isinstance(condition, TrainedCondition):
        wanted = other_columns(condition.rows.rows)
        evidence.append(resolver.labelled_rows(str(condition.request.train)))
    wanted = [name for name in further if name in (wanted if named is None else named)]
    revealing = [c for c in wanted if any(c in _revealing(resolver, rows) for rows in evidence)]
    refused = [*vote_columns(pairs), *(revealing if named is None else ())]
    given = [name for name in wanted if name not in refused]
    return ColumnChoice(given, [name for name in further if name not in given], revealing)


def _revealing(resolver: Resolver, pairs: PairSet) -> list[str]:
    # The memo holds the set, so that no other set can get its `id`.
    key = ("revealing columns", id(pairs))
    return resolver.memoize(key, lambda: (pairs, find_revealing_columns(pairs)))[1]


def require_known_columns(named: Sequence[str], sets: Sequence[PairSet]) -> None:
    """Raise unless each name in `columns` is a further column of some set, and holds no votes."""
    votes = {name for pairs in sets for name in vote_columns(pairs)}
    known = dict.fromkeys(name for pairs in sets for name in other_columns(pairs.rows))
    for name in named:
        if name == "label" or name in votes:
            raise SpecError(
                f'"{name}" holds the labels, which a model must not see. Remove it from `columns`.'
            )
        if name not in known:
            advice = (
                suggestion(name, known) or f" The columns that you can list are: {listing(known)}."
            )
            where = listing(dict.fromkeys(pairs.source_name for pairs in sets), "or")
            raise SpecError(f'"{name}" is not one of the extra columns of {where}.{advice}')


def hash_columns(resolver: Resolver, pairs: PairSet, names: Sequence[str]) -> str | None:
    """Hash the names and the values of these columns. Return None if there are none."""

    def hash_values() -> tuple[PairSet, str]:
        values = [
            [None if pd.isna(cell) else str(cell) for cell in pairs.rows[name].tolist()]
            for name in names
        ]
        return pairs, short_hash([names, values])

    return resolver.memoize(("columns", id(pairs), names), hash_values)[1] if names else None
