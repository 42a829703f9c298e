"""Closer looks at a study: by class, by example, by random stream and by trial."""

from os import PathLike, fspath

import pandas as pd

from seedwise.api import asking
from seedwise.api.asking import Names
from seedwise.api.base import StudyBase
from seedwise.errors import SpecError
from seedwise.tables import (
    combining,
    correlations,
    difficulty,
    examples,
    hans,
    scores,
    trials,
    variance,
)
from seedwise.tables.reader import Reader


class DiagnosisVerbs(StudyBase):
    def classes(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None
    ) -> pd.DataFrame:
        """Precision, recall and F1 of each class, as the mean and sd over seeds."""
        chosen = asking.selection(on, model, train)
        return asking.answered(scores.classes(Reader(self._folder), chosen, by=asking.columns(by)))

    def confusion(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None
    ) -> pd.DataFrame:
        """The confusion matrix, one record a cell, with counts averaged over seeds."""
        reader, chosen = Reader(self._folder), asking.selection(on, model, train)
        return asking.answered(scores.confusion(reader, chosen, by=asking.columns(by)))

    def hans(
        self, *, on: Names = None, model: Names = None, train: Names = None, level: str = "cells"
    ) -> pd.DataFrame:
        """Scores and agreement on HANS by "total", "cells", "subcases", "templates" or "words".

        The last three have each subcase's `name`, an `example`, and what a `failure` means.
        """
        reader, chosen = Reader(self._folder), asking.selection(on, model, train)
        known = asking.choice("level", level, tuple(hans.LEVELS))
        return asking.answered(hans.hans(reader, chosen, level=known))

    def examples(
        self,
        *,
        on: Names = None,
        model: Names = None,
        train: Names = None,
        by: Names = None,
        always_wrong: bool = False,
        top: int | None = None,
    ) -> pd.DataFrame:
        """Examples with the seeds' votes, the most disputed first. `by` adds columns of the set.

        `always_wrong` keeps those that no seed gets right. `top` counts for each model and set.
        """
        if top is not None and top < 1:
            raise SpecError(f"--top is {top}. Give 1 or more.")
        frame = examples.examples(
            Reader(self._folder),
            asking.selection(on, model, train),
            by=asking.columns(by),
            always_wrong=always_wrong,
            top=top,
        )
        return asking.answered(frame)

    def ensemble(
        self,
        *,
        on: Names = None,
        model: Names = None,
        train: Names = None,
        by: Names = None,
        metric: str | None = None,
    ) -> pd.DataFrame:
        """The score of all seeds together: by vote, and by mean probability."""
        reader, chosen = Reader(self._folder), asking.selection(on, model, train)
        columns, measure = asking.columns(by), asking.metric(metric)
        return asking.answered(combining.ensemble(reader, chosen, by=columns, metric=measure))

    def best_of(
        self,
        *,
        on: Names = None,
        model: Names = None,
        train: Names = None,
        metric: str | None = None,
    ) -> pd.DataFrame:
        """The score to expect from the best of n seeds, for each n."""
        reader, chosen = Reader(self._folder), asking.selection(on, model, train)
        return asking.answered(combining.best_of(reader, chosen, metric=asking.metric(metric)))

    def correlations(
        self,
        *,
        on: Names = None,
        model: Names = None,
        train: Names = None,
        by: Names = None,
        metric: str | None = None,
        against: str | None = None,
    ) -> pd.DataFrame:
        """How sets or slices rise and fall together over seeds.

        `against` names one set, or "held-out", to correlate each of them with.
        """
        frame = correlations.correlations(
            Reader(self._folder),
            asking.selection(on, model, train),
            by=asking.columns(by),
            against=against,
            metric=asking.metric(metric),
        )
        return asking.answered(frame)

    def difficulty(
        self,
        *,
        on: Names = None,
        model: Names = None,
        train: Names = None,
        by: Names = None,
        vectors: str | PathLike[str] | None = None,
    ) -> pd.DataFrame:
        """R² between the share of seeds that get an example right and its length or similarity.

        Similarity needs `vectors`: a spaCy pipeline such as "en_core_web_lg", or GloVe.
        """
        frame = difficulty.difficulty(
            Reader(self._folder),
            asking.selection(on, model, train),
            by=asking.columns(by),
            vectors=None if vectors is None else fspath(vectors),
        )
        return asking.answered(frame)

    def variance(
        self,
        *,
        on: Names = None,
        model: Names = None,
        train: Names = None,
        by: Names = None,
        metric: str | None = None,
    ) -> pd.DataFrame:
        """The share of the variance over seeds that each random stream accounts for."""
        reader, chosen = Reader(self._folder), asking.selection(on, model, train)
        columns, measure = asking.columns(by), asking.metric(metric)
        return asking.answered(variance.variance(reader, chosen, by=columns, metric=measure))

    def trials(
        self, *, model: Names = None, train: Names = None, expected_best: bool = False
    ) -> pd.DataFrame:
        """Every search trial on validation, or the `expected_best` against the number of trials."""
        table = trials.expected_best if expected_best else trials.trials
        return asking.answered(table(Reader(self._folder), asking.selection(None, model, train)))
