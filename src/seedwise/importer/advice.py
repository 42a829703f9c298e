"""Builds the `--labels` flags that error messages suggest."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from seedwise.analysis import label_orders
from seedwise.data.advice import flag
from seedwise.labels import THREE_WAY, TWO_WAY, is_nli


def labels_flag(meanings: Mapping[str, str]) -> str:
    """Write the `--labels` flag for these meanings, as a plain list where that is unambiguous."""
    positions = [str(number) for number in range(len(meanings))]
    names = list(meanings.values())
    # In a list, "=" would be taken for a pair, and a number could be a position or a class.
    is_unambiguous = not any("=" in name or name.isdecimal() for name in names)
    if set(meanings) == set(positions) and len(set(names)) == len(names) > 1 and is_unambiguous:
        return flag("--labels", (meanings[position] for position in positions))
    return flag("--labels", (f"{key}={name}" for key, name in meanings.items()))


def suggest_order(
    counts: NDArray[np.intp], first: int, labels: Sequence[str], has_all_classes: bool
) -> str:
    """Write a sentence that suggests the `--labels` which fits the gold labels best.

    Row i of `counts` is the file's number `first + i`. `has_all_classes` means that the model has
    no other classes, which is known if the file has a score for each class.
    """
    if not counts.sum():
        return "The set has no labels by which to suggest an order."
    classes = {2: TWO_WAY, 3: THREE_WAY}.get(max(len(counts), 2)) if is_nli(labels) else labels
    if classes is None or len(classes) < len(counts):
        return f"There are more numbers than the set's {len(labels)} classes."
    ranked = label_orders.rank_orders(counts, classes, labels)
    # In a tie, offer the alphabetically first order, because label encoders sort their classes.
    best = min(fit for fit in ranked if fit.balanced == ranked[0].balanced)
    order = best.order[: len(counts)] if has_all_classes else best.order
    advised = labels_flag({str(number): name for number, name in enumerate(order, first)})
    text = f"The best fit is {advised} ({best.accuracy:.1%}"
    is_tied = len(classes) == 3 and tuple(labels) == TWO_WAY
    runners_up = ranked[2 if is_tied else 1 :]
    text += f"; the next best order gives {runners_up[0].accuracy:.1%})." if runners_up else ")."
    if is_tied:
        text += " A two-way set cannot tell neutral from contradiction."
    if runners_up and not best.is_far_above(runners_up[0]):
        return f"{text} That is too close to rely on: look up the model's own order."
    return f"{text} Check that against the model's own order."
