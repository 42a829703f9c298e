"""The flags that ask for a temperature or a threshold, shared by three commands."""

from numbers import Real

from seedwise.analysis.operating_point import Tuning
from seedwise.analysis.thresholds import DEFAULT_CONFIDENCE, Goal, Measure
from seedwise.errors import SpecError
from seedwise.results import select
from seedwise.results.view import StudyView

ONE_GOAL = "Give one of --recall, --precision, --accuracy and --coverage"


def read_tuning(
    view: StudyView,
    calibrate: bool,
    positive: str | None,
    confidence: float | None,
    *,
    recall: float | None,
    precision: float | None,
    accuracy: float | None,
    coverage: float | None,
) -> Tuning:
    """Check the flags, and return the temperature and goal that they ask for."""
    goals: dict[Measure, float | None] = {
        "recall": recall,
        "precision": precision,
        "accuracy": accuracy,
        "coverage": coverage,
    }
    given = [(measure, least) for measure, least in goals.items() if least is not None]
    if len(given) > 1 or ((positive, confidence) != (None, None) and not given):
        raise SpecError(f"{ONE_GOAL}, such as --recall 0.9.")
    if not given:
        return Tuning(calibrate)
    ((measure, least),) = given
    if not (isinstance(least, Real) and 0 < least <= 1):
        raise SpecError(
            f"--{measure} is {least}. Give a fraction above 0 and up to 1, such as 0.9."
        )
    if (confidence := _read_confidence(confidence, measure)) and least == 1:
        raise SpecError(
            f"No number of rows can show that the {measure} on new rows is 1. Ask for less, such "
            f"as --{measure} 0.99. With --confidence 0, only the validation rows must meet it."
        )
    if measure in ("accuracy", "coverage"):
        if positive is not None:
            raise SpecError(f"--{measure} applies to all classes. Leave out --positive.")
        return Tuning(calibrate, Goal(measure, float(least), None, confidence))
    if (positive := positive or view.catalog.positive) is None:
        raise select.no_positive(view, f"--{measure}")
    label = select.known_label(view, positive)
    return Tuning(calibrate, Goal(measure, float(least), label, confidence))


def _read_confidence(confidence: float | None, measure: Measure) -> float | None:
    if confidence is None:  # a coverage is a share to aim at, and promises no quality
        return None if measure == "coverage" else DEFAULT_CONFIDENCE
    if not (isinstance(confidence, Real) and (confidence == 0 or 0.5 <= confidence < 1)):
        raise SpecError(
            f"--confidence is {confidence}. Give a fraction from 0.5 to below 1, such as 0.95, "
            "or 0 for no guarantee."
        )
    return float(confidence) or None


def require_use(tuning: Tuning, choose_on: str | None) -> None:
    """Refuse --choose-on if no temperature or threshold is asked for."""
    if choose_on is not None and tuning == Tuning():
        raise SpecError(f"--choose-on has nothing to choose. {ONE_GOAL}, or --calibrate.")
