"""The flags that ask for a temperature or a threshold, shared by three verbs."""

from numbers import Real
from typing import Literal

from seedwise.analysis.operating_point import Goal, Tuning
from seedwise.errors import SpecError
from seedwise.results import select
from seedwise.results.view import StudyView

ONE_GOAL = "Give one of --recall, --precision and --coverage"


def read_tuning(
    view: StudyView,
    calibrate: bool,
    positive: str | None,
    recall: float | None,
    precision: float | None,
    coverage: float | None,
) -> Tuning:
    """Check the flags, and return the temperature and goal that they ask for."""
    goals: dict[Literal["recall", "precision", "coverage"], float | None] = {
        "recall": recall,
        "precision": precision,
        "coverage": coverage,
    }
    given = [(measure, least) for measure, least in goals.items() if least is not None]
    if len(given) > 1 or (positive is not None and not given):
        raise SpecError(f"{ONE_GOAL}, such as --recall 0.9.")
    if not given:
        return Tuning(calibrate)
    ((measure, least),) = given
    if not (isinstance(least, Real) and 0 < least <= 1):
        raise SpecError(
            f"--{measure} is {least}. Give a fraction above 0 and up to 1, such as 0.9."
        )
    if measure == "coverage":
        if positive is not None:
            raise SpecError("--coverage is of all classes. Leave out --positive.")
        return Tuning(calibrate, Goal(measure, float(least)))
    if (positive := positive or view.catalog.positive) is None:
        raise select.no_positive(view, f"--{measure}")
    return Tuning(calibrate, Goal(measure, float(least), select.known_label(view, positive)))


def require_use(tuning: Tuning, choose_on: str | None) -> None:
    """Refuse --choose-on if no temperature or threshold is asked for."""
    if choose_on is not None and tuning == Tuning():
        raise SpecError(f"--choose-on has nothing to choose. {ONE_GOAL}, or --calibrate.")
