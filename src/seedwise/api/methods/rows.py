"""Tables about single rows: their answers, and why they are hard."""

from collections.abc import Iterable
from dataclasses import replace
from os import fspath
from typing import TYPE_CHECKING

from seedwise.api import arguments
from seedwise.api.arguments import File, Names, Seeds
from seedwise.api.commands import Question, command
from seedwise.api.methods.base import StudyBase

if TYPE_CHECKING:
    from seedwise.results.table import Table


class RowTables(StudyBase):
    @command(Question.SENTENCES)
    def examples(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        always_wrong: bool = False, top: int | None = None,
    ) -> "Table":  # fmt: skip
        """On which examples do the seeds disagree most?

        Args:
            by: Also show these columns of the set.
            always_wrong: Only the examples that no seed gets right. These often have wrong labels.
            top: Only this many rows for each model and set. Default: 20, but all in JSON, CSV and
                Python.

        >>> study.examples(model="bert", always_wrong=True, top=5)
        """
        from seedwise.tables.examples import examples

        top = arguments.positive("top", top)
        return examples(self._query(on, model, train, by), always_wrong, top)

    @command(Question.SENTENCES)
    def datamap(
        self, *, model: Names = None, train: Names = None, region: str | None = None,
        top: int | None = None,
    ) -> "Table":  # fmt: skip
        """Which training rows are hard to learn, and may be mislabelled?

        Needs `dynamics = true` in the model's table.

        Args:
            region: Only `suspect`, `ambiguous` or `easy` rows, the most typical first.
            top: Only this many rows for each model and training set. Default: 20, but all in JSON,
                CSV and Python.

        >>> study.datamap(model="bert", region="ambiguous", top=5)
        """
        from seedwise.analysis.data_map import REGIONS
        from seedwise.tables.datamap import datamap

        region = None if region is None else arguments.choice("region", region, REGIONS)
        return datamap(self._query(None, model, train), region, arguments.positive("top", top))

    @command(Question.SENTENCES)
    def difficulty(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        vectors: File = None,
    ) -> "Table":  # fmt: skip
        """Do length and similarity explain which examples are hard?

        Args:
            vectors: Word vectors, to measure the similarity of the two texts: GloVe, or a spaCy
                pipeline such as `en_core_web_lg`.

        >>> study.difficulty(model="bert")
        """
        from seedwise.tables.difficulty import difficulty

        query = self._query(on, model, train, by)
        return difficulty(query, None if vectors is None else fspath(vectors))

    @command(Question.SENTENCES)
    def predictions(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        seed: Seeds = None, old: bool = False,
    ) -> "Table":  # fmt: skip
        """What did each run answer for each row?

        Args:
            by: Also show these columns of the set.
            seed: Only these seeds.

        >>> study.predictions(model="bert", seed=0, by="premise,hypothesis")
        """
        from seedwise.tables.predictions import predictions

        seeds = () if seed is None else tuple(seed) if isinstance(seed, Iterable) else (seed,)
        query = replace(self._query(on, model, train, by, old=old), stressed=True)
        return predictions(query, seeds)
