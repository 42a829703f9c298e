"""Finds the replies that another run in the folder has paid for, so that none is bought twice.

A run gets a new id when the rule for reading replies changes, or when a set of another task joins
the study. Its requests are still the same.
"""

from collections import defaultdict
from functools import cached_property

from seedwise.planning.prompted import PromptedRun, without_scoring
from seedwise.store import replies
from seedwise.store.folder import Folder, short_hash
from seedwise.store.prompt_records import Reply
from seedwise.store.records import RunRecord


class PaidReplies:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def of_others(self, run: PromptedRun) -> list[Reply]:
        """Other runs' replies to this run's requests, where this run has none yet."""
        others = [run.earlier_id]  # an interrupted run has replies, but no record
        others += [other for key in _keys(run.record()) for other in self._runs_by_key[key]]
        others = [other for other in dict.fromkeys(others) if other != run.entry.id]
        new: dict[str, Reply] = {}
        for other in others:
            for reply in replies.stored(self._folder.run(other).replies):
                # Earlier releases stored a provider's outage as an empty reply.
                if reply.text.strip() or reply.is_cut or reply.is_filtered:
                    new.setdefault(reply.request, reply)
        for reply in self.own(run) if new else ():
            new.pop(reply.request, None)
        return list(new.values())

    def own(self, run: PromptedRun) -> list[Reply]:
        return list(replies.stored(self._folder.run(run.entry.id).replies))

    def copy_to(self, run: PromptedRun) -> int:
        """Returns how many replies were copied."""
        if not self.of_others(run):
            return 0
        target = self._folder.run(run.entry.id)
        with target.claimed() as is_mine:
            new = self.of_others(run) if is_mine else []
            replies.add(target.replies, *new)
        return len(new)

    @cached_property
    def _runs_by_key(self) -> dict[str, list[str]]:
        runs = defaultdict(list)
        entries = self._folder.catalog_or_empty().runs
        for run in dict.fromkeys(
            entry.id for entry in entries if entry.condition.origin == "prompted"
        ):
            if record := self._folder.run(run).record():
                for key in _keys(record):
                    runs[key].append(run)
        return runs


def _keys(record: RunRecord) -> list[str]:
    """One for each form of the run's prompt. Runs that share a key send the same requests."""
    if (prompting := record.prompting) is None:
        return []
    settings = without_scoring(record.identity.get("settings", {}))
    shared = [settings, prompting.model_dump(exclude={"forms"})]
    return [short_hash([*shared, form.model_dump()]) for form in prompting.forms]
