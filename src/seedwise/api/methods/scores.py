"""Tables of scores over seeds, and of what more seeds or trials gain."""

from dataclasses import replace
from typing import TYPE_CHECKING

from seedwise.api import arguments
from seedwise.api.arguments import Names
from seedwise.api.commands import Question, command
from seedwise.api.methods.base import StudyBase

if TYPE_CHECKING:
    from seedwise.results.table import Table


class ScoreTables(StudyBase):
    @command(Question.SEEDS)
    def scores(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, cluster: str | None = None,
        per_seed: bool = False, old: bool = False,
    ) -> "Table":  # fmt: skip
        """How good is each model?

        Gives the mean score over seeds, with a 95% confidence interval that covers both seeds and
        examples.

        >>> study.scores(on="challenge", by="label")
        """
        from seedwise.tables.scores import run_scores, scores

        query = self._query(on, model, train, by, metric, positive, cluster, old)
        query = replace(query, stressed=True)
        return run_scores(query) if per_seed else scores(query)

    @command(Question.SEEDS)
    def agreement(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        per_pair: bool = False, old: bool = False,
    ) -> "Table":  # fmt: skip
        """Do the seeds give the same answers and make the same mistakes?

        Args:
            per_pair: Give a row for each pair of runs.

        >>> study.agreement(model="bert")
        """
        from seedwise.tables.agreement import agreement, seed_pairs

        query = self._query(on, model, train, by, old=old)
        return seed_pairs(query) if per_pair else agreement(query)

    @command(Question.SEEDS)
    def classes(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None
    ) -> "Table":
        """What are the precision, recall and F1 of each class?

        >>> study.classes(model="bert")
        """
        from seedwise.tables.classes import classes

        return classes(self._query(on, model, train, by))

    @command(Question.SEEDS)
    def confusion(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        top: int | None = None,
    ) -> "Table":  # fmt: skip
        """Which classes does a model confuse?

        Gives the confusion matrix, averaged over seeds. With more than ten classes, empty cells are
        left out.

        Args:
            top: Only this many cells of each matrix, the commonest confusions first. With more than
                ten classes, the default is 10, but all in JSON, CSV and Python.

        >>> study.confusion(model="bert")
        """
        from seedwise.tables.confusion import confusion

        return confusion(self._query(on, model, train, by), arguments.positive("top", top))

    @command(Question.SEEDS)
    def variance(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None,
    ) -> "Table":  # fmt: skip
        """Where does the variance between runs come from?

        Splits it between the new weights, data order, dropout and training sample, which needs
        `[vary]` in the study file; or between prompts and their examples.

        >>> study.variance(model="bert")
        """
        from seedwise.tables.variance import variance

        return variance(self._query(on, model, train, by, metric, positive))

    @command(Question.SEEDS)
    def correlations(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, against: str | None = None,
        step: int | None = None,
    ) -> "Table":  # fmt: skip
        """Do the seeds that score well on one set or slice also score well on another?

        Args:
            against: Correlate every set with this set, or with the `held-out` split.
            step: Correlate the scores at this training step with the final scores. The early scores
                come from the validation split or a set under `track`.

        >>> study.correlations(against="held-out")
        """
        from seedwise.tables.correlations import correlations, correlations_with_step

        query = self._query(on, model, train, by, metric, positive)
        if step is None:
            return correlations(query, against)
        return correlations_with_step(query, step, against)

    @command(Question.SEEDS)
    def curves(
        self, *, on: Names = None, model: Names = None, train: Names = None,
        metric: str | None = None, positive: str | None = None, old: bool = False,
    ) -> "Table":  # fmt: skip
        """How did the loss and the scores change during training?

        Gives the learning curves on the validation split and on the sets under `track`.

        Args:
            on: Only the curves on these sets. `train` selects the training loss.
            metric: Default: all that training logged.

        >>> study.curves(model="bert", on="train")
        """
        from seedwise.tables.curves import curves

        return curves(self._query(on, model, train, None, metric, positive, old=old))

    @command(Question.MORE)
    def ensemble(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, cluster: str | None = None,
    ) -> "Table":  # fmt: skip
        """Is the ensemble of all seeds better than a single seed?

        >>> study.ensemble(model="bert")
        """
        from seedwise.tables.ensemble import ensemble

        return ensemble(self._query(on, model, train, by, metric, positive, cluster))

    @command(Question.MORE)
    def best_of(
        self, *, on: Names = None, model: Names = None, train: Names = None,
        metric: str | None = None, positive: str | None = None,
    ) -> "Table":  # fmt: skip
        """What score can I expect from the best of n seeds?

        >>> study.best_of(model="bert")
        """
        from seedwise.tables.best_of import best_of

        return best_of(self._query(on, model, train, None, metric, positive))

    @command(Question.MORE)
    def trials(
        self, *, model: Names = None, train: Names = None, expected_best: bool = False
    ) -> "Table":
        """How did each trial of a hyperparameter search score on validation rows?

        Args:
            expected_best: Give the best score to expect from n trials, for each n.

        >>> study.trials(model="dam")
        """
        from seedwise.tables import trials

        query = self._query(None, model, train, metric=None)
        return trials.expected_best(query) if expected_best else trials.trials(query)

    @command(Question.START)
    def status(self, *, model: Names = None, train: Names = None, old: bool = False) -> "Table":
        """Which runs are done, running or failed, and how much time is left?

        >>> study.status()["state"].value_counts()
        """
        from seedwise.tables.status import status

        return status(self._query(None, model, train, old=old))
