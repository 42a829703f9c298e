"""Judges from their losses how a group's runs ended, for `curves` and for the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from seedwise.analysis import learning_curves
from seedwise.keys import SetKey
from seedwise.metrics.counts import Floats
from seedwise.results import display_names
from seedwise.results.curves import LOSS, TRAINING, RunCurve, read_curves
from seedwise.results.health import Fault, run_health
from seedwise.results.health_caveats import describe_failure
from seedwise.results.view import Group, StudyView
from seedwise.spec.network_recipes import NetworkRecipe
from seedwise.wording import count

IMPROVING, LEVEL, RISING = "still improving", "level", "rising"
DIVERGED, NOT_LEARNED = "diverged", "did not learn"  # these two come from the runs' diagnosis
STATES = (*learning_curves.STATES, RISING, DIVERGED, NOT_LEARNED)
_MIN_LOGGED = 5  # a run with fewer logged training losses is not judged by them
_CLEAR_RISE = 0.25  # of the training loss, which is noisier than the validation loss
_WORDING = {
    IMPROVING: "The {loss} was still falling at the end in {runs}.",
    "overfitting": "The validation loss was rising again in {runs}, which is overfitting.",
    RISING: "The training loss was rising at the end in {runs}.",
    "stalled": "The training loss hardly fell in {runs}.",
    NOT_LEARNED: "The model did not learn enough in {runs}.",
}
Summary = tuple[float, float, float]


@dataclass(frozen=True)
class RunEnding:
    """How one run's training ended, with the losses that show it."""

    state: str
    curve: RunCurve | None = None  # None if the run diverged before it logged a loss
    training: Summary | None = None  # see `learning_curves.training_summary`
    validation: Summary | None = None  # see `learning_curves.validation_summary`


def run_endings(view: StudyView, group: Group) -> list[RunEnding]:
    """Judge each run that has a fault, or that logged enough losses."""

    def judge() -> list[RunEnding]:
        health, endings = run_health(view, group), []
        diverged = health.runs_with(Fault.DIVERGED) | health.runs_with(Fault.EXPLODED)
        curves = {curve.run.id: curve for curve in read_curves(view, group)[0]}
        for run in group.runs if group.condition.steps or curves else ():
            curve = curves.get(run.id)
            training, validation = _summarise_losses(view, curve) if curve else (None, None)
            if run.id in diverged or run.id in health.unlearned:
                state = DIVERGED if run.id in diverged else NOT_LEARNED
            elif training:
                state = _state_from_losses(training, validation)
            else:
                continue
            endings.append(RunEnding(state, curve, training, validation))
        return endings

    return view.memoize(("run endings", group), judge)


def steps_and_values(points: pd.DataFrame) -> tuple[Floats, Floats]:
    return points["step"].to_numpy(float), points["value"].to_numpy(float)


def _summarise_losses(view: StudyView, curve: RunCurve) -> tuple[Summary | None, Summary | None]:
    """Summarise a finished run's training loss and validation loss."""
    losses = curve.points[curve.points["measure"] == LOSS]
    on_training = losses[losses["on"] == TRAINING]
    if curve.record.state != "done" or len(on_training) < _MIN_LOGGED:
        return None, None
    fingerprint, shown = curve.run.condition.validation, display_names.renaming(view).shown
    names = {info.on for info in view.catalog.sets if info.fingerprint == fingerprint}
    # Under cross-validation, early stopping can set aside training rows, which are no stored set.
    is_validation = losses["on"].map(
        lambda on: shown("split", on) in names or SetKey.parse(on).split == "early-stopping"
    )
    checks = losses[is_validation].drop_duplicates("step")
    return (
        learning_curves.training_summary(*steps_and_values(on_training)),
        learning_curves.validation_summary(*steps_and_values(checks)) if len(checks) else None,
    )


def _state_from_losses(training: Summary, validation: Summary | None) -> str:
    state, (first, before, last) = learning_curves.convergence_state(training, validation), training
    has_risen = last - before > max(_CLEAR_RISE * before, learning_curves.CHANGE * first)
    return RISING if has_risen and state in (LEVEL, "stalled") else state


def describe_endings(view: StudyView, group: Group, name: str) -> list[str]:
    """Say how the runs of a model ended, except those that diverged.

    A model that failed gets no sentence, since its warnings say all that its losses can show.
    """
    endings = run_endings(view, group)
    if not endings or describe_failure(view, group):
        return []
    states, total = Counter(ending.state for ending in endings), count(len(endings), "run")
    is_validated = all(ending.validation for ending in endings if ending.training)
    loss = "validation loss" if is_validated else "training loss"
    if states[LEVEL] == len(endings):
        runs = f"all {total}" if len(endings) > 1 else "the only run"
        return [f"The {loss} had levelled off in {runs} of {name}."]
    return [
        wording.format(loss=loss, runs=f"{states[state]} of {total} of {name}")
        for state, wording in _WORDING.items()
        if states[state]
    ]


def advise_longer_training(view: StudyView, group: Group, name: str) -> str:
    """Name the key that lengthens training, if most runs were still improving. Else return ""."""
    endings, health = run_endings(view, group), run_health(view, group)
    improving = [ending for ending in endings if _may_gain_from_more_steps(ending)]
    recipe = health.recipe
    if 2 * len(improving) <= len(endings) or not isinstance(recipe, NetworkRecipe):
        return ""
    checks = [ending.validation for ending in endings if ending.validation]
    if sum(last - before for before, last, _ in checks) > 0:  # the other runs lose more
        return ""
    key = "steps" if recipe.steps else "epochs"
    if recipe.patience and _has_stopped_early(improving, recipe):
        key = "patience"
    value = getattr(recipe, key)
    setting = f"{key} = {2 * value:.10g} (it was {value:.10g})"
    advice = f"Train longer: try {setting} for {name}."
    if not all(ending.validation for ending in improving):
        advice = (
            f"Check whether longer training helps {name}: try {setting}, and compare the scores. "
            "The training loss also falls while a model overfits."
        )
    if key in group.condition.searched:
        advice += f" Add that value to `{key}` in the search's `space`."
    return advice


def _may_gain_from_more_steps(ending: RunEnding) -> bool:
    """Return whether the loss was still falling, and the kept weights are from late steps."""
    if ending.state != IMPROVING or ending.curve is None:
        return False
    kept, last = ending.curve.kept_step, ending.curve.points["step"].max()
    return kept is None or bool(kept >= (1 - learning_curves.LAST_SHARE) * last)


def _has_stopped_early(endings: Sequence[RunEnding], recipe: NetworkRecipe) -> bool:
    """Return whether most of these runs took fewer steps than the recipe allows."""
    records = [ending.curve.record for ending in endings if ending.curve]
    stopped = [r for r in records if r.steps and r.steps < recipe.step_count(r.examples or 1)]
    return 2 * len(stopped) > len(records)
