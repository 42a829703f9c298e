"""The report, and the tables and figures for a paper."""

from pathlib import Path
from typing import TYPE_CHECKING

from seedwise.api import arguments
from seedwise.api.arguments import DisplayNames, File, Names
from seedwise.api.commands import Question, command
from seedwise.api.methods.base import StudyBase
from seedwise.errors import SpecError
from seedwise.metrics import METRICS

if TYPE_CHECKING:
    from seedwise.report.figures import Figure
    from seedwise.results.table import Table


class PaperMethods(StudyBase):
    @command(Question.PAPER)
    def table(
        self, *, on: Names = None, model: Names = None, train: Names = None, by: Names = None,
        metric: str | None = None, positive: str | None = None, cluster: str | None = None,
        baseline: str | None = None, across: str = "on", name: DisplayNames = None,
    ) -> "Table":  # fmt: skip
        """What goes in a paper's results table?

        Gives mean ± standard deviation for each model and set.

        Args:
            baseline: Mark the cells that are better or worse than this model.
            across: What the columns are: `on` for evaluated sets, `train` for training sets, or
                `held-out` for each training set's held-out split.
            name: The name to show for a model or set, as in `bert=BERT-base`.

        >>> study.table(baseline="dam")
        """
        from seedwise.results import display_names
        from seedwise.tables.paper_table import ACROSS, paper_table

        view = display_names.named_view(self._folder, name) if name else None
        shown = display_names.renaming(view).changed.values() if view else ()
        query = self._query(on, model, train, by, metric, positive, cluster, display_names=shown)
        if view:
            query = display_names.rename_query(query, view)
            baseline = baseline and display_names.shown_condition(view, baseline)
        return paper_table(query, baseline, arguments.choice("across", across, ACROSS))

    @command(Question.PAPER)
    def published(
        self, *, on: Names = None, model: Names = None, train: Names = None, all: bool = False
    ) -> "Table":
        """How do this study's accuracies compare with published ones?

        The source is Eleftheriadis, Perikos and Hatzilygeroudis (2023).

        Args:
            all: Also list the figures for sets that the study lacks.

        >>> study.published(all=True)
        """
        from seedwise.tables.published import published

        return published(self._query(on, model, train), every=all)

    def report(
        self, out: str | Path | None = None, *, export: str | Path | None = None,
        vectors: File = None, examples: bool = True, baseline: str | None = None,
        name: DisplayNames = None, metric: str | None = None, positive: str | None = None,
    ) -> Path:  # fmt: skip
        """Write the findings, tables and charts as one HTML file that works offline.

        Returns the file's path. Here and in `table`, `name` can be a dictionary.

        Args:
            out: The file to write. Default: `report.html` in the study folder.
            export: Also write the figures (PDF, SVG, PNG), tables (LaTeX, Markdown, CSV) and
                methods text to this folder.
            vectors: Word vectors, to measure the similarity of the two texts: GloVe, or a spaCy
                pipeline such as `en_core_web_lg`.
            examples: Include the example browser, which contains the sets' texts.
            baseline: Give differences from this model.
            name: The name to show for a model or set, as in `bert=BERT-base`.
            metric: Default: the study's metric.
            positive: The positive class for f1, auc and the precision-recall figure.

        >>> study.report("for-review.html", examples=False)
        """
        from seedwise.report import build, page
        from seedwise.report.export import write_for_paper
        from seedwise.store.files import write_bytes

        path = page.path_in(self.path) if out is None else page.checked_path(Path(out))
        paper = None if export is None else Path(export).expanduser()
        if paper and paper.exists() and not paper.is_dir():
            raise SpecError(f"--export {paper} is a file. Give a folder.")
        metric = metric and arguments.choice("metric", metric, list(METRICS))
        report = build.build(self._folder, vectors, examples, baseline, name, metric, positive)
        if paper:
            write_for_paper(report, paper)
        write_bytes(path, page.html(report).encode(errors="replace"))
        return path

    def figures(
        self, *, vectors: File = None, metric: str | None = None, positive: str | None = None
    ) -> dict[str, "Figure"]:
        """Return the report's figures by name. Each displays in a notebook, and has `save(path)`.

        The arguments are those of `report`.

        >>> study.figures()["overview"].save("overview.pdf")
        """
        from seedwise.report.build import build

        metric = metric and arguments.choice("metric", metric, list(METRICS))
        report = build(self._folder, vectors, examples=False, metric=metric, positive=positive)
        return {figure.name: figure for figure in report.figures}
