"""Handles --blank. Its value is never guessed, since a model may have failed on the hard rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seedwise.importer.labels import Decoded, LabelDecoder


class Drop:
    """The rule `--blank drop`: a row with a blank answer is not scored."""


DROP = Drop()
BlankRule = str | Drop | None
ADVICE = (
    "Say what a blank means: --blank LABEL counts it as that answer, and "
    "--blank drop leaves its row unscored."
)


def parse_rule(given: str | None, decoder: LabelDecoder) -> BlankRule:
    """Turn the value of --blank into `DROP`, a class's name, or None if it was not given."""
    if given is None:
        return None
    is_drop = given.lower() == "drop" and not decoder.knows(given)
    return DROP if is_drop else decoder.class_of_flag(given, "--blank")


def fill(decoded: Decoded, is_blank: NDArray[np.bool_], label: str) -> Decoded:
    """Give the blank rows the answer `label`, with a probability of 1."""
    meanings = list(dict.fromkeys([*decoded.meanings, label]))
    codes = np.where(is_blank, meanings.index(label), decoded.codes)
    if (probabilities := decoded.probabilities) is not None:
        one_hot = np.array(decoded.scored) == label
        probabilities = np.where(is_blank[:, None], one_hot, probabilities)
    return replace(decoded, meanings=meanings, codes=codes, probabilities=probabilities)
