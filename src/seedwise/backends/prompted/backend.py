"""What the backends of local and served language models share."""

from collections.abc import Sequence
from typing import Any

from seedwise.backends.prompted.conditions import PromptedCondition, prompted_condition
from seedwise.backends.prompted.requests import guess_cost
from seedwise.backends.prompted.warnings import prompt_warnings
from seedwise.backends.text_cache import TextCache
from seedwise.data.pairs import PairSet, text_columns
from seedwise.planning.backend import Backend, Cost
from seedwise.planning.conditions import ConditionRequest, PlannedCondition
from seedwise.planning.resolver import Resolver
from seedwise.spec.default_prompts import NLI_PROMPTS
from seedwise.spec.prompted_recipes import PromptedRecipe
from seedwise.spec.recipe import Recipe


class PromptedBackend(Backend):
    def condition(self, resolver: Resolver, request: ConditionRequest) -> PromptedCondition:
        return prompted_condition(resolver, request)

    def warnings(
        self, resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool
    ) -> list[str]:
        prompted = [c for c in conditions if isinstance(c, PromptedCondition)]
        return prompt_warnings(prompted, resolver.spec)

    def guess_costs(self, recipe: Recipe, sets: Sequence[tuple[int, Sequence[str]]]) -> list[Cost]:
        assert isinstance(recipe, PromptedRecipe)
        return [guess_cost(recipe, n, sets) for n in range(len(recipe.prompts or NLI_PROMPTS))]


def text_fields(cache: TextCache, sets: Sequence[PairSet]) -> dict[str, Any]:
    """The fields of a prompted job that describe its sets."""
    return {
        "evaluate": [cache.prepare(pairs, text_columns(pairs.rows)) for pairs in sets],
        "steps": sum(len(pairs.rows) for pairs in sets),
    }
