"""The backend of a language model behind an endpoint."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from seedwise.backends.prompted.backend import PromptedBackend, text_fields
from seedwise.backends.prompted.conditions import PromptedCondition
from seedwise.backends.prompted.paid_replies import PaidReplies, with_paid_prompts
from seedwise.backends.prompted.requests import count_cost
from seedwise.backends.text_cache import TextCache
from seedwise.data.pairs import PairSet
from seedwise.jobs.job import Job
from seedwise.models.prompted import client
from seedwise.planning.backend import Cost, describe_costs
from seedwise.planning.conditions import ConditionRequest, Need, PlannedCondition, PlannedRun
from seedwise.planning.resolver import Resolver
from seedwise.spec.prompted_recipes import ServedRecipe


class ServedBackend(PromptedBackend):
    def condition(self, resolver: Resolver, request: ConditionRequest) -> PromptedCondition:
        return with_paid_prompts(resolver, super().condition(resolver, request))

    def check(self, resolver: Resolver, condition: PlannedCondition) -> None:
        assert isinstance(condition.recipe, ServedRecipe)
        client.require_ready(condition.recipe)

    def prepare(self, resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
        cache = TextCache(resolver.folder.cache)
        return [need.job(**text_fields(cache, list(need.sets.values()))) for need in needs]

    def before_jobs(
        self, resolver: Resolver, needs: Sequence[Need], say: Callable[[str], None]
    ) -> None:
        """Give each run the replies that the folder has, and say what is left to send."""
        paid, costs, reused = PaidReplies(resolver.folder), defaultdict(list), Counter[str]()
        for need in needs:
            condition, recipe = need.condition, need.condition.recipe
            assert isinstance(condition, PromptedCondition) and isinstance(recipe, ServedRecipe)
            reused[condition.model] += paid.copy_to(need.planned)
            costs[recipe.endpoint].append(count_cost(paid, need.planned, [*need.sets.values()]))
            if condition.has_earlier_prompts:
                say(
                    f"{condition.model} keeps an earlier release's default prompts, since this "
                    "folder has replies to them. To use the current default prompts, give another "
                    "--out."
                )
        for model, number in (+reused).items():
            say(f"{model}: reusing {number:,} of the folder's stored replies.")
        for endpoint, run_costs in costs.items():
            if any(cost.requests for cost in run_costs):
                say(f"Sending {describe_costs(run_costs)} to {endpoint}.")

    def cost(self, resolver: Resolver, planned: PlannedRun, sets: Sequence[PairSet]) -> Cost:
        paid = resolver.memoize(("paid replies",), lambda: PaidReplies(resolver.folder))
        return count_cost(paid, planned, sets)
