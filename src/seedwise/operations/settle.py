"""`[settle]`: how many seeds to plan, look by look. It asks the folder, so any `run` can go on."""

from collections.abc import Callable

from seedwise.analysis.sequential_testing import significance_levels
from seedwise.planning.designs import stored_design
from seedwise.results import interim, settle, verdicts
from seedwise.results.interim import InterimAnalysis
from seedwise.results.view import StudyView
from seedwise.spec.study import StudySpec
from seedwise.store.designs import SequentialDesign
from seedwise.store.folder import Folder
from seedwise.wording import listing


class Settler:
    """For a study without a `[settle]`, it sets no limit and has nothing to say."""

    def __init__(self, spec: StudySpec, folder: Folder) -> None:
        self._folder, self._spec = folder, spec
        self._models = set(spec.settle.models if spec.settle else ())
        most = min((len(spec.seeds_of(m)) for m in self._models & set(spec.models)), default=None)
        self.seeds = min(significance_levels(most or len(spec.seeds))) if spec.settle else None

    def _look(self) -> tuple[StudyView, InterimAnalysis] | None:
        if not self._models:
            return None
        view = StudyView(self._folder)
        found = (
            look for look in interim.latest_analyses(view) if look.design.models == self._models
        )
        return next(((view, look) for look in found), None)

    def advance(self, say: Callable[[str], None]) -> bool:
        """Takes the latest look, and returns whether there are more seeds to plan."""
        if self.seeds is None:
            return False
        found, absent = self._look(), sorted(self._models - set(self._spec.models))
        if absent and not (found and settle.has_stopped(*found)):
            say(f"[settle] takes no further look while the flags leave out {listing(absent)}.")
        if found is None:
            return False
        view, look = found
        if look.seeds:
            said = [
                verdicts.describe(each).sentence for each in settle.planned_comparisons(view, look)
            ]
            if settle.has_stopped(view, look):
                say("\n".join([*said, settle.describe_progress(view, look)]))
            else:
                say(settle.describe_progress(view, look))
        before, self.seeds = self.seeds, max(self.seeds, settle.seeds_wanted(view, look))
        return self.seeds > before

    def problems(self) -> list[str]:
        """Once nothing is left to train."""
        if (found := self._look()) is None or not self._models <= set(self._spec.models):
            return []
        view, look = found
        if settle.has_stopped(view, look):
            return []
        progress = settle.describe_progress(view, look)
        return [f"{progress} Its next interim analysis needs runs that have no predictions."]


def stopped_at(folder: Folder, ladder: SequentialDesign | None, runs: set[str]) -> int | None:
    """The seeds a side at which this ladder has stopped, if it did so on some of these runs."""
    if ladder is None or not stored_design(folder.catalog_or_empty(), ladder):
        return None
    view = StudyView(folder)
    look = next(look for look in interim.latest_analyses(view) if look.design.terms == ladder.terms)
    return look.seeds if look.runs <= runs and settle.has_stopped(view, look) else None
