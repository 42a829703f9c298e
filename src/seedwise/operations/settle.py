"""`[settle]`: how many seeds to plan. It asks the folder each time, so any `run` can go on."""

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
    """Increases `seeds` until the comparison is decided. Without `[settle]`, `seeds` is None."""

    def __init__(self, spec: StudySpec, folder: Folder) -> None:
        self._folder, self._models = folder, set(spec.settle.models if spec.settle else ())
        self._absent = sorted(self._models - set(spec.models))  # cut out by flags
        most = min((len(spec.seeds_of(m)) for m in self._models & set(spec.models)), default=None)
        self.seeds = min(significance_levels(most or len(spec.seeds))) if spec.settle else None

    def _latest_analysis(self) -> tuple[StudyView, InterimAnalysis] | None:
        """The latest interim analysis of the study's design, if the folder has that design."""
        if not self._models:
            return None
        view = StudyView(self._folder)
        analyses = interim.latest_analyses(view)
        return next(((view, a) for a in analyses if a.design.models == self._models), None)

    def advance(self, say: Callable[[str], None]) -> bool:
        """Report the latest interim analysis, and return whether there are more seeds to plan."""
        latest = self._latest_analysis()
        has_stopped = latest is not None and settle.has_stopped(*latest)
        if self._absent and not has_stopped:
            absent = listing(self._absent)
            say(f"[settle] makes no further interim analysis while the flags leave out {absent}.")
        if latest is None or self.seeds is None:
            return False
        if latest[1].seeds:
            decided = settle.planned_comparisons(*latest) if has_stopped else []
            lines = [verdicts.describe(comparison).sentence for comparison in decided]
            say("\n".join([*lines, settle.describe_progress(*latest)]))
        before, self.seeds = self.seeds, max(self.seeds, settle.seeds_wanted(*latest))
        return self.seeds > before

    def problems(self) -> list[str]:
        """Why the design has not stopped, although nothing is left to train."""
        if (
            self._absent
            or (latest := self._latest_analysis()) is None
            or settle.has_stopped(*latest)
        ):
            return []
        progress = settle.describe_progress(*latest)
        return [
            f"{progress} The next interim analysis needs runs that have no predictions yet. Check "
            "`seedwise status` for failed runs."
        ]


def stopped_at(folder: Folder, design: SequentialDesign | None, runs: set[str]) -> int | None:
    """The number of seeds at which the design has stopped, if it did so on these runs."""
    if design is None or not stored_design(folder.catalog_or_empty(), design):
        return None
    view = StudyView(folder)
    latest = next(a for a in interim.latest_analyses(view) if a.design.terms == design.terms)
    return latest.seeds if latest.runs <= runs and settle.has_stopped(view, latest) else None
