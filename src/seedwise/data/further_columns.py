"""The names and types of a set's columns besides its texts, label and id."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from seedwise.data.formats.text_table import TEXT
from seedwise.data.pairs import CORE_COLUMNS

# The fields of the commands' records, which a user's column must not overwrite.
_FIELDS = """
    model recipe run train on seed scoring metric seeds examples mean sd min max ci_low ci_high
    macro_f1 majority collapsed raw_agreement kappa_labels kappa_correct error_overlap
    error_consistency a b train_a train_b seeds_a seeds_b difference p_value p_adjusted verdict
    seeds_needed drop_vs_source drop_vs_target prediction correct
"""
RESERVED = frozenset([*CORE_COLUMNS, *_FIELDS.split()])
NO_NUMBER = r"^(?i:-?nan|#?n/?a|<na>|null)?$"  # as pandas, R and spreadsheets write a missing value


def is_row_numbers(name: str, texts: pa.ChunkedArray) -> bool:
    """Return whether this is the nameless column of row numbers that pandas and R write."""
    nameless = name in ("unnamed_1", "Unnamed: 0")
    return nameless and bool(pc.all(pc.utf8_is_digit(texts)).as_py())


def free_name(
    name: str, labels: Collection[str], taken: Collection[str], reserved: Collection[str]
) -> str:
    """Prefix a column's name with `by_` if an output field or a `reserved` column has that name."""
    if name in RESERVED or name in reserved or (name.startswith("p_") and name[2:] in labels):
        name = f"by_{name}"
        while name in taken:
            name = f"by_{name}"
    return name


def _with_decimal_points(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace decimal commas by points. "1,234" alone might mean thousands, so it is kept."""
    numbers = pc.match_substring_regex(texts, r"^([-+]?\d+(,\d+)?([eE][-+]?\d+)?)?$")
    if not pc.all(numbers).as_py():
        return texts
    certain = pc.match_substring_regex(texts, r",(\d{1,2}|\d{4,})(\D|$)|^-?0,|\d{4},")
    return pc.replace_substring(texts, ",", ".") if pc.any(certain).as_py() else texts


def number_texts(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prepare a column of numbers for parsing: use decimal points, and "" for missing values."""
    return _with_decimal_points(pc.replace_substring_regex(texts, NO_NUMBER, ""))


def infer_type(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert a column to numbers if all of its cells are numbers. Empty cells become null."""
    missing = pa.scalar(None, TEXT)
    is_missing = pc.match_substring_regex(texts, NO_NUMBER)
    filled = _with_decimal_points(pc.if_else(is_missing, missing, texts))
    # Leading zeros and very long digit strings mark codes, which a number would change.
    for pattern, kind in (
        (r"^-?(0|[1-9]\d{0,14})$", pa.int64()),
        (r"^-?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][-+]?\d{1,2})?$", pa.float64()),
    ):
        if pc.all(pc.match_substring_regex(filled, pattern)).as_py():
            numbers = filled.cast(kind)
            # Different texts must stay different, as the section numbers 1.1 and 1.10 do.
            if pc.count_distinct(numbers).as_py() == pc.count_distinct(filled).as_py():
                return numbers
    return pc.if_else(pc.equal(texts, ""), missing, _with_decimal_points(texts))
