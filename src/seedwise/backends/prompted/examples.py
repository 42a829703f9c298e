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
    """The labelled rows of `train`, but for repeats and any pair that `evaluated` has too."""

    def __init__(self, train: PairSet, evaluated: Sequence[PairSet]) -> None:
        self.train, hashes = train, checks.hashes(train.rows)
        self._is_usable = train.rows["label"].notna().to_numpy() & ~pd.Index(hashes).duplicated()
        for pairs in evaluated:
            self._is_usable &= ~np.isin(hashes, checks.hashes(pairs.rows))
        self.fingerprint = short_hash(
            [train.fingerprint, np.flatnonzero(~self._is_usable).tolist()]
        )

    def draw(self, shots: int, seed: int, two_way: bool) -> list[Example]:
        """The classes take turns, and the result is shuffled.

        The whole split is shuffled first, so that barring one row changes no draw that lacks it.
        """
        rows, random = self.train.rows, np.random.RandomState(seed)
        given = rows["label"].map(labels.merged, na_action="ignore") if two_way else rows["label"]
        order = random.permutation(len(rows))
        order = order[self._is_usable[order]]
        classes, taken = random.permutation(sorted(given.dropna().unique())), []
        for turn, label in enumerate(classes):
            wanted = len(range(turn, shots, len(classes)))
            own = order[given.eq(label).to_numpy(bool, na_value=False)[order]]
            if len(own) < wanted:
                raise SpecError(
                    f"{shots} shots need {count(wanted, 'example')} of {label}, but "
                    f"{self.train.on} has {len(own):,} that no evaluated split has too. Lower "
                    "`shots`, or do not evaluate the rows that the examples come from."
                )
            taken += own[:wanted].tolist()
        drawn = rows.iloc[random.permutation(taken)]
        drawn = as_pairs(drawn).assign(label=drawn["label"])
        return [Example.model_validate(row) for row in drawn.to_dict("records")]
