"""Tables that compare models with each other, and sets with each other."""

from typing import TYPE_CHECKING

from seedwise.api import arguments
from seedwise.api.arguments import Names
from seedwise.api.commands import Question, command
from seedwise.api.methods.base import StudyBase
from seedwise.errors import SpecError
from seedwise.metrics import METRICS
from seedwise.wording import listing

if TYPE_CHECKING:
    from seedwise.results.table import Table


class ComparisonTables(StudyBase):
    @command(Question.BETTER)
    def compare(
        self, a: str, b: str, *, on: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, cluster: str | None = None,
        margin: float | None = None, require: str | None = None, difference: float = 0.01,
        bootstrap: bool = False, overall: bool = False, common_rows: bool = False,
    ) -> "Table":  # fmt: skip
        """Is model A better than model B?

        Gives the difference on each set, with a confidence interval and a verdict: better, worse or
        inconclusive.

        Args:
            a: A model, such as `bert`, `bert@mnli` or `bert@500`.
            b: The model that A is compared with.
            metric: Default: the study's metric. `sd`, `kappa_correct` and `error_overlap` compare
                stability instead.
            margin: With `--require`: the loss that `no-worse` allows, or the gain that `better`
                needs. 0.005 is half a point. Default: 0.
            require: Check that A is `better` or `no-worse`, in the field `met`. The exit status
                is 3 unless every row meets the requirement.
            difference: The true difference that `seeds_needed` is computed for.
            bootstrap: Add the Multi-Bootstrap's interval and p-value.
            overall: Add a verdict for the mean over the sets.
            common_rows: If the models were scored on different rows, use the rows that both have.

        >>> study.compare("bert", "dam", margin=0.005, require="no-worse")["met"].all()
        """
        from seedwise.results import caveats
        from seedwise.results.pairwise import CompareOptions
        from seedwise.results.requirements import REQUIREMENTS
        from seedwise.tables import compare

        known = [*METRICS, *compare.STABILITIES]
        name = arguments.choice("metric", metric, known) if metric else None
        stability = name if name in compare.STABILITIES else None
        for flag, given in (("bootstrap", bootstrap), ("overall", overall)):
            if given and stability:
                raise SpecError(
                    f"--{flag} is for {listing(METRICS)}, not for {stability}. Leave out --{flag}."
                )
        options = CompareOptions(
            stability,
            arguments.fraction("difference", difference, zero=False),
            bootstrap,
            None if require is None else arguments.choice("require", require, REQUIREMENTS),
            arguments.fraction("margin", margin or 0.0, zero=True),
            arguments.overall(overall, by),
            common_rows,
        )
        metric = "accuracy" if stability else name
        query = self._query(on, None, train, by, metric, positive, cluster)
        table = compare.compare(query, a, b, options)
        if margin is not None and require is None:
            table.caveats.append(
                caveats.warning(
                    "--margin checks nothing without --require. Add --require no-worse or better."
                )
            )
        return table

    @command(Question.BETTER)
    def changes(
        self, new: str, old: str, *, on: Names = None, train: Names = None, by: Names = None,
        new_seed: int | None = None, old_seed: int | None = None, per_class: bool = False,
        top: int | None = None, common_rows: bool = False,
    ) -> "Table":  # fmt: skip
        """Which rows did a new model break or fix, compared with the old model?

        Args:
            new: The new model, such as `bert` or `bert@mnli`.
            old: The model that the new one would replace.
            by: Also show these columns of the set.
            new_seed: The new model's seed. Default: the best on validation, or else the first.
            old_seed: The old model's seed, with the same default.
            per_class: Give the totals for each class.
            top: Only this many rows for each kind of change. Default: 10, but all in JSON, CSV and
                Python.
            common_rows: If the models were scored on different rows, use the rows that both have.

        >>> study.changes("bert", "dam").query("change == 'newly wrong'")
        """
        from seedwise.results.changes import ChangeOptions
        from seedwise.tables.changes import changes, changes_by_class

        query = self._query(on, None, train, by)
        options = ChangeOptions(new_seed, old_seed, common_rows)
        if not per_class:
            return changes(query, new, old, options, arguments.positive("top", top))
        if query.by or top is not None:
            raise SpecError(
                "--by and --top are for a list of rows. Leave them out with --per-class."
            )
        return changes_by_class(query, new, old, options)

    @command(Question.BETTER)
    def rank(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, cluster: str | None = None,
        overall: bool = False,
    ) -> "Table":  # fmt: skip
        """Which of several models is the best?

        Gives each model's range of possible ranks on each set.

        Args:
            overall: Also rank by the mean over the sets.

        >>> study.rank(on="pairs").query("may_be_best")["model"]
        """
        from seedwise.tables.rank import rank

        query = self._query(on, model, train, by, metric, positive, cluster)
        return rank(query, arguments.overall(overall, by))

    @command(Question.BETTER)
    def cost(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, cluster: str | None = None,
    ) -> "Table":  # fmt: skip
        """Would a cheaper model be good enough?

        Gives each model's time, size and price, and names the cheapest model that may be the best.

        >>> study.cost(on="pairs")[["model", "mean", "may_be_best", "ms_per_row"]]
        """
        from seedwise.tables.cost import cost

        return cost(self._query(on, model, train, by, metric, positive, cluster))

    @command(Question.OTHER_DATA)
    def transfer(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, cluster: str | None = None,
        extremes: bool = False,
    ) -> "Table":  # fmt: skip
        """How far does the score drop on data that a model was not trained on?

        Args:
            extremes: Give only the largest and smallest drop for each pair of sets.

        >>> study.transfer(model="bert")
        """
        from seedwise.tables import transfer

        query = self._query(on, model, train, by, metric, positive, cluster)
        return transfer.extremes(query) if extremes else transfer.transfer(query)

    @command(Question.OTHER_DATA)
    def hans(
        self, *, on: Names = None, model: Names = None, train: Names = None, level: str = "cells"
    ) -> "Table":
        """Which of HANS's heuristics does a model rely on?

        Args:
            level: The level of detail: `total`, `cells` (heuristic by label, the default),
                `subcases`, `templates` or `words`.

        >>> study.hans(level="subcases")
        """
        from seedwise.tables.hans import LEVELS, hans

        return hans(self._query(on, model, train), arguments.choice("level", level, tuple(LEVELS)))

    @command(Question.OTHER_DATA)
    def stress(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, cluster: str | None = None,
        examples: bool = False, top: int | None = None,
    ) -> "Table":  # fmt: skip
        """Do edits that keep the meaning, such as typos, change the score?

        Needs `stress` in the study file, or `evaluate --stress`.

        Args:
            examples: List the rows whose answer changed. `--by` then adds columns.
            top: With `--examples`: only this many rows for each model and edit. Default: 20, but
                all in JSON, CSV and Python.

        >>> study.stress(by="label")
        """
        from seedwise.tables.stress import stress
        from seedwise.tables.stress_examples import stress_examples

        query = self._query(on, model, train, by, metric, positive, cluster)
        if top is not None and not examples:
            raise SpecError("--top limits a list of rows. Add --examples, or leave out --top.")
        return stress_examples(query, arguments.positive("top", top)) if examples else stress(query)
