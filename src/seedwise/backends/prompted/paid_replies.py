"""Finds the replies that another run in the folder has paid for, so that none is bought twice.

A run gets a new id when the rule for reading replies changes, or when a set of another task joins
the study. Its requests are still the same.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from seedwise.backends.prompted.conditions import PromptedCondition
from seedwise.planning.conditions import PlannedRun
from seedwise.planning.resolver import Resolver
from seedwise.store import replies
from seedwise.store.folder import Folder, short_hash
from seedwise.store.migrate.prompted import earlier_defaults, earlier_run_id, may_be_outage
from seedwise.store.prompt_records import Reply
from seedwise.store.records import RunRecord


class PaidReplies:
    """Finds a run's stored replies, and those that it can reuse from other runs."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def stored(self, planned: PlannedRun) -> list[Reply]:
        return list(replies.stored(self._folder.run(planned.run.id).replies))

    def reusable(self, planned: PlannedRun) -> list[Reply]:
        """Other runs' replies to this run's requests, where this run has none yet."""
        record = planned.condition.record(planned.run)
        others = [earlier_run_id(record)]  # an interrupted run has replies, but no record
        others += [other for key in _request_keys(record) for other in self._runs_by_key[key]]
        new: dict[str, Reply] = {}
        for other in (other for other in dict.fromkeys(others) if other != planned.run.id):
            for reply in replies.stored(self._folder.run(other).replies):
                if not may_be_outage(reply):
                    new.setdefault(reply.request, reply)
        for reply in self.stored(planned) if new else ():
            new.pop(reply.request, None)
        return list(new.values())

    def copy_to(self, planned: PlannedRun) -> int:
        """Add the reusable replies to the run's file, and return how many there were."""
        if not self.reusable(planned):
            return 0
        target = self._folder.run(planned.run.id)
        with target.claimed() as is_claimed:
            new = self.reusable(planned) if is_claimed else []
            replies.add(target.replies, *new)
        return len(new)

    @cached_property
    def _runs_by_key(self) -> dict[str, list[str]]:
        runs, listed = defaultdict(list), self._folder.catalog_or_empty().runs
        for run in dict.fromkeys(run.id for run in listed if run.prompt is not None):
            if record := self._folder.run(run).record():
                for key in _request_keys(record):
                    runs[key].append(run)
        return runs


def _request_keys(record: RunRecord) -> list[str]:
    """One key for each form of the run's prompt. Runs that share a key send the same requests."""
    if (prompting := record.prompting) is None:
        return []
    shared = [record.request_settings, prompting.model_dump(exclude={"forms"})]
    return [short_hash([*shared, form.model_dump()]) for form in prompting.forms]


def with_paid_prompts(resolver: Resolver, condition: PromptedCondition) -> PromptedCondition:
    """The condition under the earlier default prompts, if the folder has replies to those."""
    if condition.recipe.prompts:
        return condition
    prompts = earlier_defaults(condition.prompts)
    if prompts == condition.prompts:
        return condition
    earlier = replace(condition, prompts=prompts, has_earlier_prompts=True)
    for seed in resolver.spec.seeds_of(condition.model):
        for run in earlier.runs(earlier.facts, seed, None):
            ids = run.id, earlier_run_id(earlier.record(run))
            if any(resolver.folder.run(run_id).replies.exists() for run_id in ids):
                return earlier
    return condition
