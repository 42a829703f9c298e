"""Samples of a set that are the same for every seed, machine and release."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seedwise.data.pairs import PairSet, SampleSource


def positions(rows: int, most: int) -> NDArray[np.intp]:
    """Return the positions of a sample's rows. Stored runs depend on them: never change them."""
    return np.sort(np.random.RandomState(0).permutation(rows)[:most])


def sampled(pairs: PairSet, most: int | None) -> PairSet:
    """Return a fixed sample of `most` rows, or the whole set if it has no more than that."""
    if most is None or most >= len(pairs.rows):
        return pairs
    total = len(pairs.rows)
    sample = pairs.with_rows(pairs.rows.iloc[positions(total, most)])
    return replace(
        sample.with_note(f"is cut to a sample of {most:,} of its {total:,} rows.", "sample", total),
        # A local copy may be a larger version than the built-in one, as SemEval's SICK is.
        official_rows=pairs.official_rows and max(pairs.official_rows, pairs.labelled),
        whole=SampleSource(total, np.flatnonzero(pairs.rows["label"].isna()).tolist()),
    )


def sample_source(pairs: PairSet) -> SampleSource | None:
    """Return what a sample was drawn from, or None for a set that is not a sample.

    Folders of format 1 hold the number of rows only in the sample's note.
    """
    from_notes = (SampleSource(note.source_rows) for note in pairs.notes if note.source_rows)
    return pairs.whole or next(from_notes, None)
