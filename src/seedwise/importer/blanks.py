"""What an empty cell means. It is never guessed: a detector may have failed on the hard rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seedwise.importer.labels import Decoded, LabelDecoder


class Drop:
    """In a label's place: the row is not scored."""


DROP = Drop()
BlankRule = str | Drop | None
HOW = (
    "Say what a blank means: --blank LABEL counts it as that answer, and "
    "--blank drop leaves its row unscored."
)


def rule_of(given: str | None, decoder: LabelDecoder) -> BlankRule:
    if given is None:
        return None
    is_drop = given.lower() == "drop" and not decoder.knows(given)
    return DROP if is_drop else decoder.named_class(given, "--blank")


def filled(decoded: Decoded, is_blank: NDArray[np.bool_], label: str) -> Decoded:
    """Those rows get `label`, as a certainty."""
    meanings = list(dict.fromkeys([*decoded.meanings, label]))
    codes = np.where(is_blank, meanings.index(label), decoded.codes)
    if (known := decoded.probabilities) is not None:
        known = np.where(is_blank[:, None], np.array(decoded.scored) == label, known)
    return replace(decoded, meanings=meanings, codes=codes, probabilities=known)
