"""Reads which label each output of a published classifier stands for. Only names are trusted."""

import logging
import re
from collections.abc import Sequence

from seedwise import labels
from seedwise.errors import ModelError, SpecError
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.wording import listing

logger = logging.getLogger(__name__)


def has_classifier(checkpoint: Checkpoint) -> bool:
    return any(re.search(r"(^|\.)(classif\w+|score)\.", name) for name in checkpoint.shapes)


def output_names(
    checkpoint: Checkpoint, order: Sequence[str] | None, option: str, example: str
) -> list[str]:
    """Return each output's label: from `order`, or else from the checkpoint's configuration.

    `option` is the flag or key that gives `order`, and `example` shows its use.
    """
    stated = checkpoint.labels
    is_named = bool(stated) and not all(
        re.fullmatch(r"(LABEL_)?\d+", name, re.I) for name in stated
    )
    if order is None:
        if is_named:
            return _in_lower_case(stated)
        raise ModelError(
            f"{checkpoint.name} does not name its outputs ({listing(stated)}), and checkpoints "
            "disagree on their order. Look up the order on the model card, and give it as in "
            f"{example}."
        )
    given = _in_lower_case([labels.class_name(name) for name in order])
    if len(set(given)) != len(given) or len(given) != (len(stated) or 2):
        raise SpecError(
            f"{option} needs {len(stated) or 2} different names, one for each output of "
            f"{checkpoint.name}."
        )
    if is_named and sorted(given) == sorted(stated) and given != stated:
        logger.warning(
            f"The config of {checkpoint.name} gives the order {listing(stated)}, but the order in "
            f"{option} is used. Check which is right."
        )
    return given


def _in_lower_case(names: Sequence[str]) -> list[str]:
    """Put names in lower case, as a set's labels are, unless two would then be equal."""
    lower = [name.lower() for name in names]
    is_unique = [lower.count(name) == 1 for name in lower]
    return [
        new if unique else old for old, new, unique in zip(names, lower, is_unique, strict=True)
    ]
