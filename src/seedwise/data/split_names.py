"""The usual spellings of the three splits' names."""

import re

TRAIN, VALIDATION, TEST = THREE_SPLITS = ("train", "validation", "test")
_SPELLINGS = {
    **dict.fromkeys(["train", "training", "trn"], TRAIN),
    **dict.fromkeys(["validation", "validate", "valid", "val", "trial"], VALIDATION),
    **dict.fromkeys(["dev", "devel", "development"], VALIDATION),
    **dict.fromkeys(["test", "testing", "tst"], TEST),
}


def split_name(text: str) -> str | None:
    """The split that `text` spells, as `Dev` and `test_set` do; None if it spells none."""
    return _SPELLINGS.get(re.sub(r"[\W_]|(set|split|data)$", "", text.strip().lower()))
