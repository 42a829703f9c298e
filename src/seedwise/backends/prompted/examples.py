"""Draws a prompted run's examples from a training set. Run ids hold them: this must not change."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seedwise import labels
from seedwise.data import checks
from seedwise.data.pairs import PairSet, as_pairs
from seedwise.errors import SpecError
from seedwise.store.folder import short_hash
from seedwise.store.prompt_records import Example
from seedwise.wording import count


class ExamplePool:
    """The labelled rows of `train`, without duplicates and without rows of `evaluated`."""

    def __init__(self, train: PairSet, evaluated: Sequence[PairSet]) -> None:
        self.train, hashes = train, checks.hashes(train.rows)
        self._is_usable = train.rows["label"].notna().to_numpy() & ~pd.Index(hashes).duplicated()
        for pairs in evaluated:
            self._is_usable &= ~np.isin(hashes, checks.hashes(pairs.rows))
        self.fingerprint = short_hash(
            [train.fingerprint, np.flatnonzero(~self._is_usable).tolist()]
        )

    def draw(self, shots: int, seed: int, two_way: bool) -> list[Example]:
        """Draw `shots` examples, balanced over the classes and in random order.

        The whole split is shuffled first, so that excluding a row changes only draws that had it.
        """
        rows, random = self.train.rows, np.random.RandomState(seed)
        row_labels = (
            rows["label"].map(labels.merged, na_action="ignore") if two_way else rows["label"]
        )
        order = random.permutation(len(rows))
        order = order[self._is_usable[order]]
        classes, taken = random.permutation(sorted(row_labels.dropna().unique())), []
        for turn, label in enumerate(classes):
            wanted = len(range(turn, shots, len(classes)))
            class_rows = order[row_labels.eq(label).to_numpy(bool, na_value=False)[order]]
            if len(class_rows) < wanted:
                raise SpecError(
                    f"{shots} shots need {count(wanted, 'example')} of {label}, but "
                    f"{self.train.on} has only {len(class_rows):,} outside the evaluated splits. "
                    "Lower `shots`, or do not evaluate the rows that the examples come from."
                )
            taken += class_rows[:wanted].tolist()
        drawn = rows.iloc[random.permutation(taken)]
        drawn = as_pairs(drawn).assign(label=drawn["label"])
        return [Example.model_validate(row) for row in drawn.to_dict("records")]
