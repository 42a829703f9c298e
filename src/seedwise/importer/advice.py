"""The `--labels` that messages suggest."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from seedwise.analysis import label_orders
from seedwise.data.advice import flag
from seedwise.labels import THREE_WAY, TWO_WAY, is_nli


def labels_flag(meanings: Mapping[str, str]) -> str:
    """`--labels` for a class for each of the file's numbers or words; a plain list if possible."""
    positions = [str(number) for number in range(len(meanings))]
    names = list(meanings.values())
    # In a list, "=" would be taken for a pair, and a number could be a position or a class.
    is_clear = not any("=" in name or name.isdecimal() for name in names)
    if set(meanings) == set(positions) and len(set(names)) == len(names) > 1 and is_clear:
        return flag("--labels", (meanings[position] for position in positions))
    return flag("--labels", (f"{key}={name}" for key, name in meanings.items()))


def best_order(counts: NDArray[np.intp], first: int, labels: Sequence[str], is_fixed: bool) -> str:
    """A sentence on the `--labels` that fits best. Row i of `counts` is the number first + i.

    `is_fixed` says that the model has just these classes, as it has with a score for each.
    """
    if not counts.sum():
        return "The set has no labels by which to suggest an order."
    classes = {2: TWO_WAY, 3: THREE_WAY}.get(max(len(counts), 2)) if is_nli(labels) else labels
    if classes is None or len(classes) < len(counts):
        return f"There are more numbers than the set's {len(labels)} classes."
    ranked = label_orders.fits(counts, classes, labels)
    # Of orders that tie, offer the first in the alphabet, as label encoders number them.
    best = min(each for each in ranked if each.balanced == ranked[0].balanced)
    order = best.order[: len(counts)] if is_fixed else best.order
    advised = labels_flag({str(number): name for number, name in enumerate(order, first)})
    text = f"The best fit is {advised} ({best.accuracy:.1%}"
    tied = len(classes) == 3 and tuple(labels) == TWO_WAY  # swapping the other two changes nothing
    rest = ranked[2 if tied else 1 :]
    text += f"; the next best order gives {rest[0].accuracy:.1%})." if rest else ")."
    if tied:
        text += " A two-way set cannot tell neutral from contradiction."
    if rest and not best.is_far_above(rest[0]):
        return f"{text} That is too close to rely on: look up the model's own order."
    return f"{text} Check that against the model's own order."
