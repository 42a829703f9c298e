"""Tables of calibration and thresholds."""

from os import fspath
from typing import TYPE_CHECKING

from seedwise.api.arguments import File, Names
from seedwise.api.commands import Question, command
from seedwise.api.methods.base import StudyBase
from seedwise.errors import SpecError

if TYPE_CHECKING:
    from seedwise.results.table import Table


class ConfidenceTables(StudyBase):
    @command(Question.CONFIDENCE)
    def calibration(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        cluster: str | None = None, choose_on: str | None = None, per_seed: bool = False,
        figure: File = None,
    ) -> "Table":  # fmt: skip
        """Can I trust a model's probabilities?

        Gives the calibration error before and after temperature scaling, and the distance to any
        human votes.

        Args:
            choose_on: Fit the temperature on this set, or by cross-validation with `folds`.
                Default: a validation split.
            figure: Also save the reliability diagram as this PDF, SVG or PNG file.

        >>> study.calibration(model="bert")
        """
        from seedwise.tables.calibration import calibration

        query = self._query(on, model, train, by, cluster=cluster)
        table = calibration(query, choose_on, per_seed)
        if figure is not None:
            from seedwise.report.sections.confidence import save_figure

            save_figure(self._folder, table, None, fspath(figure))
        return table

    @command(Question.CONFIDENCE)
    def threshold(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        positive: str | None = None, recall: float | None = None, precision: float | None = None,
        accuracy: float | None = None, coverage: float | None = None,
        confidence: float | None = None, calibrate: bool = False, choose_on: str | None = None,
        cluster: str | None = None, per_seed: bool = False, figure: File = None,
    ) -> "Table":  # fmt: skip
        """Above what probability should a model answer, or flag a row?

        Chooses the threshold for one goal, and tests it on other rows.

        Args:
            positive: The class to flag, with `--recall` or `--precision`.
            recall: Goal: flag at least this share of the positive rows, such as 0.9.
            precision: Goal: at least this share of the flagged rows is positive.
            accuracy: Goal: answer as many rows as possible at this accuracy, and abstain on the
                rest.
            coverage: Goal: answer this share of the rows, and abstain on the least confident.
            confidence: The confidence that new rows meet the goal. 0 gives no guarantee. Default:
                0.95, or 0 with `--coverage`.
            calibrate: Apply temperature scaling first.
            choose_on: Choose the threshold on this set, or by cross-validation with `folds`.
                Default: a validation split, or else folds.
            figure: Also save the precision-recall or error-coverage curve as this PDF, SVG or PNG
                file.

        >>> study.threshold(model="bert", coverage=0.8)
        """
        from seedwise.api.tuning import ONE_GOAL, read_tuning
        from seedwise.tables.threshold import threshold

        query = self._query(on, model, train, by, cluster=cluster)
        tuning = read_tuning(
            query.view, calibrate, positive, confidence,
            recall=recall, precision=precision, accuracy=accuracy, coverage=coverage,
        )  # fmt: skip
        if tuning.goal is None:
            raise SpecError(f"{ONE_GOAL}, as in --positive LABEL --recall 0.9.")
        table = threshold(query, tuning, choose_on, per_seed)
        if figure is not None:
            from seedwise.report.sections.confidence import save_figure

            save_figure(self._folder, table, tuning.goal, fspath(figure))
        return table
