"""Whether confidence can be trusted and a temperature helps, for `calibration` and the report."""

from collections.abc import Callable

from seedwise.analysis.intervals import ALPHA, Difference
from seedwise.results.table import Record

SMALL_ERROR = 0.05  # a calibration error that is surely below this counts as calibrated
_SLIGHT_ERROR = 0.02
MISCALIBRATED = ("overconfident", "underconfident", "miscalibrated")
Writer = Callable[[float], str]  # formats a share


def judge_confidence(record: Record) -> str:
    """Return the `verdict` of a record of `calibration`.

    The interval of `ece` already allows for the error that a calibrated run would show.
    """
    if not record["ece_ci_low"] > 0:
        return "calibrated" if record["ece_ci_high"] < SMALL_ERROR else "inconclusive"
    gap = record["confidence"] - record["accuracy"]
    if abs(gap) < (record["ece"] - record["ece_floor"]) / 2:
        return "miscalibrated"
    return "overconfident" if gap > 0 else "underconfident"


def judge_temperature(log_loss_change: Difference, ece_change: float) -> str:
    """Return the `temperature_verdict`, from what the temperature changes on held-out rows."""
    if not log_loss_change.p_value < ALPHA:
        return "inconclusive"
    if log_loss_change.value > 0:
        return "worse"
    return "better" if ece_change < 0 else "inconclusive"


def describe_calibration(record: Record, name: str, write: Writer) -> list[str]:
    """Put both verdicts of a record into words."""
    verdict, high = record["verdict"], record["ece_ci_high"]
    has_interval = high is not None and high >= 0  # an undefined value is None or NaN
    slightly = "slightly " if has_interval and high < _SLIGHT_ERROR else ""
    claim = {
        "calibrated": f"{name} is close to calibrated",
        "inconclusive": f"it is unclear whether {name} is calibrated",
        "miscalibrated": f"{name} is {slightly}overconfident on some answers and "
        "underconfident on others",
    }.get(verdict, f"{name} is {slightly}{verdict}")
    interval = (
        f" (95% interval {write(record['ece_ci_low'])} to {write(high)})" if has_interval else ""
    )
    return [
        f"On {record['on']}, {claim}: mean confidence is {write(record['confidence'])}, and "
        f"accuracy is {write(record['accuracy'])}.",
        f"The calibration error is {write(record['ece'])}{interval}, where a calibrated model "
        f"would show {write(record['ece_floor'])} by chance.",
        *([_describe_temperature(record, write)] if record["temperature_verdict"] else []),
    ]


def _describe_temperature(record: Record, write: Writer) -> str:
    mean = " on average" if record["seeds"] > 1 else ""
    subject = f"A temperature ({record['temperature']:.2f}{mean}, fitted on {record['chosen_on']})"
    error = write(record["ece_scaled"])
    return {
        "better": f"{subject} helps on held-out rows: the error falls to {error}.",
        "worse": f"{subject} does harm here: the log loss rises from {record['log_loss']:.3f} to "
        f"{record['log_loss_scaled']:.3f}.",
        "inconclusive": f"{subject} is not shown to help: the error after scaling is {error}.",
    }[record["temperature_verdict"]]
