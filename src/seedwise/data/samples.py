"""Samples of a set that are the same for every seed, machine and release."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seedwise.data.pairs import SAMPLE, PairSet, SampleSource


def positions(rows: int, most: int) -> NDArray[np.intp]:
    """Where the sample's rows stand in the whole. Stored runs rest on this: it must not change."""
    return np.sort(np.random.RandomState(0).permutation(rows)[:most])


def sampled(pairs: PairSet, most: int | None) -> PairSet:
    if most is None or most >= len(pairs.rows):
        return pairs
    note = f"{pairs.on} {SAMPLE} of {most:,} of its {len(pairs.rows):,} rows."
    return replace(
        pairs.with_rows(pairs.rows.iloc[positions(len(pairs.rows), most)]),
        notes=(*pairs.notes, note),
        # A local copy may be a larger edition than the built-in one, as SemEval's SICK is.
        official_rows=pairs.official_rows and max(pairs.official_rows, pairs.labelled),
        whole=SampleSource(len(pairs.rows), np.flatnonzero(pairs.rows["label"].isna()).tolist()),
    )


def whole_of(pairs: PairSet) -> SampleSource | None:
    """The first release's folders hold a sample's origin only in its note."""
    found = re.search(rf"{SAMPLE} of [\d,]+ of its ([\d,]+) rows", " ".join(pairs.notes))
    return pairs.whole or (SampleSource(int(found[1].replace(",", ""))) if found else None)
