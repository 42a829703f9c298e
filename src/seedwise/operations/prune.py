"""`keep_weights = "best"`: frees the disk as each condition's last seed ends."""

from collections import defaultdict
from collections.abc import Callable

from seedwise.planning.plan import Plan
from seedwise.planning.validation_scores import rank_on_validation
from seedwise.store import files
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.wording import count


class Pruner:
    """Deletes the weights of all but the best seed of each finished condition."""

    def __init__(self, folder: Folder, plan: Plan, say: Callable[[str], None]) -> None:
        self._folder, self._say = folder, say
        first_stages = {p.run.condition.hash for p in plan.runs if p.condition.is_first_stage}
        self._runs: dict[str, list[Run]] = defaultdict(list)  # by their condition's hash
        for run in (planned.run for planned in plan.runs):
            if run.condition.role in ("main", "varied") and run.condition.hash not in first_stages:
                self._runs[run.condition.hash].append(run)
        self._siblings = {run.id: runs for runs in self._runs.values() for run in runs}

    def prune_after(self, run: str) -> None:
        """Prune the condition of a run that has just ended."""
        if run in self._siblings:
            self._prune(self._siblings[run])

    def prune_all(self) -> None:
        for runs in self._runs.values():
            self._prune(runs)

    def _has_ended(self, run: Run) -> bool:
        stored = self._folder.run(run.id)
        if (record := stored.record()) is None:
            return False
        return record.state == "diverged" or set(run.expected) <= stored.evaluated()

    def _prune(self, runs: list[Run]) -> None:
        """Delete all weights but the best run's, once every run of the condition has ended."""
        folder = self._folder
        if not all(map(self._has_ended, reversed(runs))):
            return
        with_weights = [run for run in runs if folder.run(run.id).weights.is_dir()]
        seeds = [run for run in with_weights if run.condition.role == "main"]
        if not seeds or not (ranking := rank_on_validation(folder, folder.catalog(), seeds)[0]):
            return  # with no validation split nothing can be called best
        best, deleted = ranking[0][0], 0
        for stored in map(folder.run, {run.id for run in with_weights} - {best.id}):
            with stored.claimed() as is_claimed:
                if is_claimed:
                    files.remove(stored.weights)
                    deleted += 1
        if deleted:
            self._say(
                f"{best.condition.sized_model} on {best.condition.train}: since keep_weights is "
                f'"best", the weights of {count(deleted, "run")} were deleted. The weights of seed '
                f"{best.seed}, the best on validation, are kept."
            )
