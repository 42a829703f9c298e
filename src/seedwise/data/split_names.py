"""The usual spellings of the three splits' names."""

import re

from seedwise.data.formats.text_table import column_key

TRAIN, VALIDATION, TEST = THREE_SPLITS = ("train", "validation", "test")
HELD_OUT_NAMES = ("eval", "evaluation", "holdout", "heldout")  # test, or validation beside a test
_SOUNDS_HELD_OUT = re.compile(
    "|".join(["test", "dev(?![a-z])", "val(id|(?![a-z]))", *HELD_OUT_NAMES])
)
_SPELLINGS = {
    **dict.fromkeys(["train", "training", "trn"], TRAIN),
    **dict.fromkeys(["validation", "validate", "valid", "val", "trial"], VALIDATION),
    **dict.fromkeys(["dev", "devel", "development"], VALIDATION),
    **dict.fromkeys(["test", "testing", "tst"], TEST),
}


def split_name(text: str) -> str | None:
    """Return the split that `text` names, as `Dev` and `test_set` do, or None."""
    return _SPELLINGS.get(re.sub(r"[\W_]|(set|split|data)$", "", text.strip().lower()))


def sounds_held_out(text: str) -> bool:
    """Return whether `text` starts like the name of a held-out split, as `test_seen` does."""
    return bool(_SOUNDS_HELD_OUT.match(column_key(text)))
