"""`Study`, an opened study folder. Its methods are in `methods`."""

from pathlib import Path

from seedwise.api.methods.comparisons import ComparisonTables
from seedwise.api.methods.confidence import ConfidenceTables
from seedwise.api.methods.models import ModelMethods
from seedwise.api.methods.papers import PaperMethods
from seedwise.api.methods.rows import RowTables
from seedwise.api.methods.scores import ScoreTables
from seedwise.errors import SeedwiseError


def open(directory: str | Path) -> "Study":
    """Return the `Study` in the folder `directory`, without loading weights or running code.

    >>> study = seedwise.open("results/study")
    """
    study = Study(directory)
    study._folder.catalog()
    return study


class Study(ScoreTables, ComparisonTables, RowTables, ConfidenceTables, PaperMethods, ModelMethods):
    """The results in one study folder. Every table is computed from the stored predictions.

    The folder `path` need not exist: `evaluate` or `import_predictions` creates it.

    The methods share these arguments. The first four take one name or a list.

    Args:
        on: Only these evaluated sets, as NAME or NAME:SPLIT.
        model: Only these models: MODEL, optionally followed by @TRAIN, @SIZE and @RECIPE in this
            order, as in `bert@mnli`.
        train: Only runs trained on these sets.
        by: Give a row for each value of these columns: any column of the set, or label,
            word_overlap, subsequence, negation, passive, length, deciding_word (HANS), hardware or
            prompt.
        metric: Default: the study's metric.
        positive: The positive class for f1 or auc. Without it, auc is the mean over classes.
        cluster: Cluster the confidence intervals and tests on this column, whose rows are not
            independent. Default: the set's group column. `row` turns clustering off.
        old: Also list earlier recipes of edited models, and earlier versions of sets.
        per_seed: Give a row for each run.

    >>> new = seedwise.Study("new")
    """

    def __repr__(self) -> str:
        return f"seedwise.open({str(self.path)!r})"

    def _repr_html_(self) -> str | None:
        from seedwise.report import build, page

        try:
            return page.summary(build.brief(self._folder))
        except SeedwiseError:  # a notebook then shows the plain form
            return None
