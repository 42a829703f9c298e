"""Finds the replies that another run in the folder has paid for, so that none is bought twice.

A run gets a new id when the rule for reading replies changes, or when a set of another task joins
the study. Its requests are still the same.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

from seedwise.backends.prompted.conditions import PromptedCondition
from seedwise.planning.conditions import PlannedRun
from seedwise.planning.resolver import Resolver
from seedwise.spec.default_prompts import NLI_PROMPTS
from seedwise.spec.earlier_prompts import EARLIER_NLI_PROMPTS
from seedwise.store import replies
from seedwise.store.folder import Folder, short_hash
from seedwise.store.prompt_records import SCORING, Reply
from seedwise.store.records import RunRecord


class PaidReplies:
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
                # Earlier releases stored a provider's outage as an empty reply.
                if reply.text.strip() or reply.is_cut or reply.is_filtered:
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


def _request_settings(record: RunRecord) -> dict[str, Any]:
    """The part of a run's identity that decides what an endpoint is sent."""
    return {k: v for k, v in record.identity.get("settings", {}).items() if k not in SCORING}


def _request_keys(record: RunRecord) -> list[str]:
    """One key for each form of the run's prompt. Runs that share a key send the same requests."""
    if (prompting := record.prompting) is None:
        return []
    shared = [_request_settings(record), prompting.model_dump(exclude={"forms"})]
    return [short_hash([*shared, form.model_dump()]) for form in prompting.forms]


def earlier_run_id(record: RunRecord) -> str:
    """The run's id in the releases before `SCORING`, which had no class-name prompts."""
    assert record.prompting is not None
    forms = [form for form in record.prompting.forms if not form.names_classes]
    prompting = short_hash(record.prompting.model_copy(update={"forms": forms}).model_dump())
    return short_hash(
        record.identity | {"settings": _request_settings(record), "prompting": prompting}
    )


def with_paid_prompts(resolver: Resolver, condition: PromptedCondition) -> PromptedCondition:
    """The condition under the earlier default prompts, if the folder has replies to those."""
    if condition.recipe.prompts:
        return condition
    prompts = [
        [old[new.index(form)] if form in new else form for form in forms]
        for forms, new, old in zip(condition.prompts, NLI_PROMPTS, EARLIER_NLI_PROMPTS, strict=True)
    ]
    if prompts == condition.prompts:
        return condition
    earlier = replace(condition, prompts=prompts, has_earlier_prompts=True)
    for seed in resolver.spec.seeds_of(condition.model):
        for run in earlier.runs(earlier.facts, seed, None):
            ids = run.id, earlier_run_id(earlier.record(run))
            if any(resolver.folder.run(run_id).replies.exists() for run_id in ids):
                return earlier
    return condition
