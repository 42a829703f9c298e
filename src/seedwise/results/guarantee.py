"""Says where a threshold's guarantee is weaker than its confidence, for every command alike."""

from typing import cast

from seedwise.results import find_caveats
from seedwise.results.caveats import Caveat, Kind, caution, remark, warning
from seedwise.results.comparisons import STRAY_SHARE
from seedwise.results.validation_choices import choices_made_on
from seedwise.results.view import Result, on_name
from seedwise.wording import listing


def limits_of_guarantee(tuning_set: Result) -> list[Caveat]:
    """Say why the rows that chose a threshold are unlike new rows, if they are.

    `tuning_set` is the whole result on those rows.
    """
    view, info, on = tuning_set.view, tuning_set.info, on_name(tuning_set.info)
    limits = []
    # A validation split may repeat training texts, as new rows will.
    is_validation = info.fingerprint == tuning_set.group.condition.validation
    if not is_validation and _rows_seen_in_training(tuning_set) > STRAY_SHARE * info.rows:
        text = (
            f"The model was trained on rows of {on}, which chose the threshold, so new rows may "
            "miss the goal. Give --choose-on a set that the model has not seen."
        )
        limits.append(warning(text))
    splits = (other for other in view.catalog.sets if other.current and other.name == info.name)
    if not info.out_of_scope_rows and any(other.out_of_scope_rows for other in splits):
        text = (
            f"{on} has no out-of-scope rows, so the threshold does not allow for them. Add such "
            "rows to it, as often as they really occur."
        )
        limits.append(caution(text))
    if tuning_set.is_cross_validated:
        text = (
            "The threshold was chosen on cross-validated predictions, so the guarantee is only "
            "approximate for the model that is trained on all rows."
        )
        limits.append(remark(text))
    return limits


def describe_choices(
    tuning_set: Result, seeds_tried: int = 1, is_mean: bool = False
) -> list[Caveat]:
    """Say what else the rows chose, and whether the threshold allows for that.

    `is_mean` is whether the threshold is for the mean of several runs' probabilities.
    """
    choices, on, remarks = choices_made_on(tuning_set), on_name(tuning_set.info), []
    seeds = max(seeds_tried, choices.seeds)
    counted = {
        f"the epoch (best of up to {choices.validations:,} validations)": choices.validations,
        f"the settings (best of {choices.trials:,} trials)": choices.trials,
        f"the seed (best of {seeds:,})": seeds,
    }
    if chosen := [phrase for phrase, number in counted.items() if number > 1]:
        text = f"{on} also chose {listing(chosen)}. The threshold allows for that choice"
        text += ", so it is stricter."
        if is_mean and choices.validations > 1:  # each run chose an epoch separately
            text += " For a mean of runs the correction is approximate; --seed avoids that."
        remarks.append(remark(text))
    if choices.has_uncounted:
        text = (
            f"{on} may also have chosen among an unknown number of models, so the goal can be "
            "missed more often than the confidence says. To avoid that, give --choose-on another "
            "set."
        )
        remarks.append(remark(text))
    return remarks


def _rows_seen_in_training(result: Result) -> int:
    overlaps = (c for c in find_caveats.check_data(result) if c.kind is Kind.SEEN_IN_TRAINING)
    return max((cast(int, dict(caveat.values)["seen"]) for caveat in overlaps), default=0)
