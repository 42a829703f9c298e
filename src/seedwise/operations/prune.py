"""`keep_weights = "best"`: frees the disk as each condition's last seed ends."""

from collections import defaultdict
from collections.abc import Callable

from seedwise.planning.plan import Plan
from seedwise.planning.validation_scores import ranked
from seedwise.store import files
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.wording import count


class Pruner:
    def __init__(self, folder: Folder, plan: Plan, say: Callable[[str], None]) -> None:
        self._folder, self._say = folder, say
        self._conditions: dict[str, list[Run]] = defaultdict(list)
        first_stages = {
            planned.entry.condition.hash
            for planned in plan.runs
            if planned.condition.is_first_stage
        }
        for entry in (planned.entry for planned in plan.runs):
            if (
                entry.condition.role in ("main", "varied")
                and entry.condition.hash not in first_stages
            ):
                self._conditions[entry.condition.hash].append(entry)
        self._condition_of = {
            e.id: condition for condition, entries in self._conditions.items() for e in entries
        }

    def after(self, run: str) -> None:
        if run in self._condition_of:
            self._prune(self._conditions[self._condition_of[run]])

    def everywhere(self) -> None:
        for entries in self._conditions.values():
            self._prune(entries)

    def _prune(self, entries: list[Run]) -> None:
        runs = [(entry, self._folder.run(entry.id)) for entry in reversed(entries)]
        for entry, run in runs:
            record = run.record()
            if not record or (
                record.state == "done" and not set(entry.expected) <= run.evaluated()
            ):
                return
        kept = [
            entry
            for entry, run in runs[::-1]
            if entry.condition.role == "main" and run.weights.is_dir()
        ]
        order = ranked(self._folder, self._folder.catalog(), kept) if kept else []
        if not order:
            return  # with no validation split nothing can be called best
        best, deleted = order[0][0], 0
        for entry, run in runs:
            if run.weights.is_dir() and entry.id != best.id:
                with run.claimed() as mine:
                    if mine:
                        files.remove(run.weights)
                        deleted += 1
        if deleted:
            self._say(
                f'{best.condition.sized_model} on {best.condition.train}: as keep_weights is "best", the weights of '
                f"{count(deleted, 'run')} were deleted. Seed {best.seed}, the best on validation, "
                "keeps its own."
            )
