"""The confusion matrix, averaged over seeds, and its commonest confusions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from seedwise.metrics.counts import ratio
from seedwise.results import fields, find_caveats
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import legend
from seedwise.results.fields import COUNT, NUMBER, SHARE, Field
from seedwise.results.health import run_health
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, records
from seedwise.results.view import NO_ANSWER, Result, on_name
from seedwise.wording import count, listing, mean_count

_COUNT = Field(
    "count", "Count", NUMBER, "The mean number of rows per run with this label and prediction"
)
FIELDS = [
    *fields.RESULT,
    fields.LABEL,
    fields.PREDICTION,
    fields.SEEDS.hidden,
    _COUNT,
    fields.sd_of(_COUNT),
    Field("share", "Share (%)", SHARE, "`count` as a share of the rows with this label"),
    Field(
        "in_any_run",
        "In any run",
        COUNT,
        "The rows with this label and prediction in at least one run",
    ).hidden,
]
MAX_IN_FULL = 10  # with more classes than this, a matrix leaves out its cells of 0
_MAX_NAMED, _MAX_PRINTED = 3, 10  # confusions in a sentence, and of a large matrix for people
_CELL_FIELDS = ("label", "prediction", "count", "count_sd", "share", "in_any_run")


@dataclass(frozen=True)
class Confusions:
    """The wrong answers of one model on one set."""

    result: Result
    pairs: pd.DataFrame  # the cells off the diagonal that are not 0, the commonest first

    @cached_property
    def label_rows(self) -> dict[str, int]:
        """The number of rows with each label."""
        return dict(zip(self.result.classes, np.bincount(self.result.gold).tolist(), strict=False))

    @property
    def errors(self) -> float:
        """The number of wrong answers of an average run."""
        return float(self.pairs["count"].sum())

    @property
    def commonest(self) -> list[Record]:
        """The few pairs that a sentence names."""
        return records(self.pairs[:_MAX_NAMED])

    def describe_pair(self, pair: Record) -> str:
        """Describe a pair, as in "“a” is mistaken for “b” in 4.2 of its 40 texts"."""
        fates = {NO_ANSWER: "gets no answer", pair["label"]: "is recognised"}
        fate = fates.get(pair["prediction"], f"is mistaken for “{pair['prediction']}”")
        rows = count(self.label_rows[pair["label"]], self.result.info.unit)
        return f"“{pair['label']}” {fate} in {mean_count(pair['count'])} of its {rows}"

    def describe_ties(self) -> list[str]:
        """Return a sentence if pairs that are not named are as common as the last named one."""
        counts = self.pairs["count"].to_numpy()
        tied = int(np.sum(counts[_MAX_NAMED:] == counts[_MAX_NAMED - 1 : _MAX_NAMED]))
        verb = "is" if tied == 1 else "are"
        return [f"{count(tied, 'more confusion')} {verb} as common as the last."] if tied else []


def find_confusions(result: Result, cells: pd.DataFrame | None = None) -> Confusions:
    """Rank a result's confusions. `cells` is its matrix, if that is already counted."""
    cells = _commonest_first(_count_cells(result) if cells is None else cells)
    is_error = (cells["label"] != cells["prediction"]) & (cells["count"] > 0)
    return Confusions(result, cells[is_error])


def confusion(query: Query, top: int | None = None) -> Table:
    """Return a record for each gold label and prediction. `top` limits each matrix."""
    table = TableBuilder(query, FIELDS)
    matrices, summarised, has_sparse = [], [], False
    for keys, part, notes in table.parts():
        cells = _count_cells(part) if part.examples else pd.DataFrame(index=[0])
        if not part.empty and not table.by and _has_learned(part):
            summarised.append(find_confusions(part, cells))
        is_sparse = len(part.classes) > MAX_IN_FULL
        is_cut = top is not None and len(cells) > top
        has_sparse |= is_sparse
        if part.examples and (is_sparse or is_cut):
            cells = _commonest_first(cells)
        if is_cut:
            table.note(legend(f"Only {top:,} cells of a matrix are listed. --top sets how many."))
        matrices.append(cells.iloc[:top])
        one_run = find_caveats.check_single_run(part) if part.examples else []
        table.add_result(part, {}, keys, [*one_run, *notes])
    # A terminal has room for few notes, so the model with the fewest errors comes first.
    summarised.sort(key=lambda each: each.errors / each.result.examples)
    table.note(*(_summarise(each) for each in summarised if each.errors))
    if has_sparse:
        table.note("The commonest confusions come first, and cells of 0 are left out.")
    built = table.build()
    if not matrices:
        return built
    # A matrix is one record until here, since it may have a million cells.
    frame = built.frame.loc[built.frame.index.repeat([*map(len, matrices)])].reset_index(drop=True)
    return replace(built, frame=frame.assign(**pd.concat(matrices, ignore_index=True)))


def shorten_large_matrices(table: Table) -> Table:
    """Keep only the commonest confusions of each matrix with many classes."""
    frame = table.frame
    keys = [name for name in frame if name not in (*_CELL_FIELDS, fields.NOTE.name)]
    matrices = frame.groupby(keys, dropna=False, sort=False)
    sizes = matrices[["label", "prediction"]].transform("nunique")
    is_small = sizes.max(axis=1) <= MAX_IN_FULL
    if is_small.all():
        return table
    kept = frame[is_small | (matrices.cumcount() < _MAX_PRINTED)].reset_index(drop=True)
    note = f"Only {_MAX_PRINTED} cells of a large matrix are listed. --top sets how many."
    return replace(table, frame=kept, caveats=[*table.caveats, legend(note)])


def _has_learned(result: Result) -> bool:
    view, group = result.view, result.group
    return not (view.is_baseline(group) or run_health(view, group).has_failed)


def _summarise(confusions: Confusions) -> str:
    """Name the commonest confusions in a note."""
    result = confusions.result
    pairs = (
        f"{pair['label']} for {pair['prediction']} ({mean_count(pair['count'])})"
        for pair in confusions.commonest
    )
    sentence = (
        f"{result.group.name} on {on_name(result.info)} most often mistakes {listing(pairs)}."
    )
    return " ".join([sentence, *confusions.describe_ties()])


def _commonest_first(cells: pd.DataFrame) -> pd.DataFrame:
    """Sort the wrong answers by count, and put the right answers after them."""
    return cells.iloc[np.lexsort([-cells["count"], cells["label"] == cells["prediction"]])]


def _count_cells(part: Result) -> pd.DataFrame:
    """Return the mean and sd over runs of the count in each cell of the confusion matrix.

    This makes no array of [seeds, classes, classes], which at 1,000 classes is mostly zeros.
    """
    classes, seeds = len(part.classes), part.seeds
    row_start = part.gold.astype(np.int64) * classes  # each example's row of the matrix
    if classes > MAX_IN_FULL and seeds:
        cells = np.unique(row_start + part.predicted)
    else:
        answers = np.arange(classes) if classes <= MAX_IN_FULL else np.unique(part.gold)[:, None]
        cells = (np.unique(row_start)[:, None] + answers).ravel()
    total, squares = np.zeros((2, len(cells)), np.int64)
    for run in part.predicted:
        counts = np.bincount(np.searchsorted(cells, row_start + run), minlength=len(cells))
        total += counts
        squares += counts**2
    # An example counts once for each answer that any run gave it.
    in_order = np.sort(part.predicted, axis=0)
    given = (row_start + in_order)[np.diff(in_order, axis=0, prepend=-1) > 0]
    gold, answer = np.divmod(cells, classes)
    mean, class_names = ratio(total, seeds), pd.Index(part.classes)
    return pd.DataFrame(
        {
            "label": class_names[gold],
            "prediction": class_names[answer],
            "count": mean,
            "count_sd": np.sqrt(ratio(seeds * squares - total**2, seeds * (seeds - 1))),
            "share": mean / np.bincount(part.gold)[gold],
            "in_any_run": np.bincount(np.searchsorted(cells, given), minlength=len(cells)),
        }
    )
