"""The runs' scores at one training step, read from their curves, to set against the final ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from seedwise.metrics.metric import Metric
from seedwise.results import curves
from seedwise.results.caveats import Caveat, caution
from seedwise.results.curves import RunCurve
from seedwise.results.view import Group, StudyView
from seedwise.wording import count, listing

_MAX_NAMED = 8  # steps in a message


class NotScoredError(Exception):
    """A group's curves lack a set, a metric or a step. The message says what they have."""


@dataclass(frozen=True)
class ScoreCurves:
    """One metric on one set, at each scored step of each run that finished training."""

    view: StudyView
    group: Group
    on: str
    by_run: dict[RunCurve, dict[int, float]]

    @classmethod
    def read(cls, view: StudyView, group: Group, on: str, metric: Metric) -> "ScoreCurves":
        if on not in (logged := scored_sets(view, group)):
            raise NotScoredError(curves.why_not_tracked([on], logged))
        runs = curves.keep_points(curves.read_curves(view, group)[0], "on", [on])
        measures = curves.logged_values(runs, "measure")
        if (measure := curves.measure_for(view, metric, measures)) is None:
            raise NotScoredError(curves.why_no_measure(view, metric, measures))
        by_run = {}
        for curve in curves.read_curves(view, group)[0]:
            points = curve.points.dropna()
            points = points[(points["on"] == on) & (points["measure"] == measure)]
            if curve.record.state == "done":
                by_run[curve] = dict(zip(points["step"], points["value"], strict=True))
        if not any(by_run.values()):
            raise NotScoredError(f"no run that finished has a value of {metric.title} on {on}.")
        return cls(view, group, on, by_run)

    def at(self, step: int) -> dict[str, float]:
        """Return the score of each run that was scored at this step, by the run's id."""
        scores = {c.run.id: values[step] for c, values in self.by_run.items() if step in values}
        if not scores:
            scored = {step for values in self.by_run.values() for step in values}
            raise NotScoredError(
                f"no run was scored at step {step}. Give --step {_name_steps(scored, step)}. "
                f"For other steps, set `validate_every`, {curves.TRAIN_AGAIN}."
            )
        return scores

    def final(self) -> dict[str, float]:
        """Return each run's score with the weights that it kept, by the run's id."""
        return {
            curve.run.id: values[curve.kept_step]
            for curve, values in self.by_run.items()
            if curve.kept_step is not None and curve.kept_step in values
        }

    def check_runs_at(self, step: int) -> Iterator[Caveat]:
        """Yield the caveats on runs that lack this step, or whose final weights are no later."""
        runs = count(len(self.by_run), "run")
        lacking = [curve for curve, values in self.by_run.items() if step not in values]
        if stopped := sum((curve.record.steps or 0) < step for curve in lacking):
            yield caution(
                f"{stopped} of {runs} ended before step {step}, so the result covers only the runs "
                "that trained that long."
            )
        if unscored := len(lacking) - stopped:
            yield caution(
                f"This leaves out {unscored} of {runs}, with no score on {self.on} at step "
                f"{step}. `seedwise curves --per-seed` lists each run's steps."
            )
        no_later = self._kept_by(step)
        if any(no_later) and not all(no_later):
            yield caution(
                f"{sum(no_later)} of these {len(no_later)} runs kept the weights of step {step} or "
                "of an earlier one. For those runs, the score at that step does not come before "
                "the final score."
            )

    def why_no_test(self, step: int, final_on: str) -> Caveat | None:
        """Say why a correlation with the final scores on a set can show nothing, if that is so."""
        if all(self._kept_by(step)):
            return caution(
                f"No interval or p-value: every run kept the weights of step {step} or of an "
                "earlier one, so there is nothing left to predict."
            )
        validation = self.group.condition.validation
        names = {info.on for info in self.view.catalog.sets if info.fingerprint == validation}
        if self.on in names and self.on == final_on and any(c.keeps_best for c in self.by_run):
            return caution(
                f"No interval or p-value: each run kept its best step on {self.on}, so its final "
                "score there depends on its earlier scores by construction."
            )
        return None

    def _kept_by(self, step: int) -> list[bool]:
        """For each run that was scored at the step, whether its final weights are no later."""
        kept = (curve.kept_step for curve, values in self.by_run.items() if step in values)
        return [kept_step is not None and kept_step <= step for kept_step in kept]


def scored_sets(view: StudyView, group: Group) -> list[str]:
    """List the sets that a group's runs were scored on during training."""
    logged = curves.logged_values(curves.read_curves(view, group)[0], "on")
    return [on for on in logged if on != curves.TRAINING]


def _name_steps(steps: Iterable[int], wanted: int) -> str:
    """List the scored steps, or the nearest few of many, as they are typed after --step."""
    ordered = sorted(steps)
    nearest = sorted(sorted(ordered, key=lambda step: abs(step - wanted))[:_MAX_NAMED])
    if len(nearest) == len(ordered):
        return listing(nearest, "or")
    extent = f"{len(ordered):,} scored steps from {ordered[0]} to {ordered[-1]}"
    return f"{listing(nearest, 'or')}, which are the nearest of {extent}"
