"""Restricts two results on different sets to the rows that both have.

Rows are the same if their texts are, letter case aside, and so is their gold label. A pair that is
repeated counts as often as both sets have it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise.results import slices
from seedwise.results.builder import TableBuilder
from seedwise.results.caveats import caution
from seedwise.results.view import Result, StudyView, on_name
from seedwise.store.set_info import SetInfo
from seedwise.wording import count


def overlapping_sets(
    view: StudyView, sets_a: Sequence[SetInfo], sets_b: Sequence[SetInfo]
) -> list[tuple[SetInfo, SetInfo]]:
    """Return the pairs of labelled sets that share rows.

    Sets are matched by name. If no name matches, any set with shared rows is used.
    """
    pairs = [(one, other) for one in sets_a for other in sets_b if one.labelled and other.labelled]
    shared_names = {one.on for one, other in pairs if one.on == other.on}
    return [
        (one, other)
        for one, other in pairs
        if (one.on == other.on or not {one.on, other.on} & shared_names)
        and np.isin(view.hashes(one), view.hashes(other)).any()
    ]


def _row_keys(result: Result) -> pd.MultiIndex:
    """Identify each example by its texts, its label and which repeat of those it is."""
    labels = np.array(result.classes, dtype=object)[result.gold]
    rows = pd.DataFrame({"texts": result.view.hashes(result.info)[result.rows], "label": labels})
    return pd.MultiIndex.from_frame(rows.assign(repeat=rows.groupby(["texts", "label"]).cumcount()))


def paired_parts(
    table: TableBuilder, whole_a: Result, whole_b: Result, by: Sequence[str]
) -> Iterator[tuple[slices.Keys, Result, Result]]:
    """Yield A's slices, each with B's answers on the same rows in the same order."""
    view = table.view
    slices.require_all_runs(
        view, whole_a.info, by, "--common-rows needs all runs of a model together."
    )
    place_in_b = np.full(whole_a.info.rows, -1)  # each row's place among B's examples
    place_in_b[whole_a.rows] = _row_keys(whole_b).get_indexer(_row_keys(whole_a))
    _note_row_counts(table, whole_a, whole_b, place_in_b >= 0)
    for keys, part in slices.parts(whole_a, by):
        a = part.take_examples(np.flatnonzero(place_in_b[part.rows] >= 0))
        b = whole_b.take_examples(place_in_b[a.rows])
        # Both sides need the same clusters: those of A's set, or else those of B's.
        has_clusters = slices.cluster_column(view, a.info, table.query.cluster)
        if table.query.metric.needs_groups:  # they also need the same groups
            has_clusters = view.group_column(a.info, table.query.metric)
        clustered = a if has_clusters else b
        yield keys, replace(a, clustered_as=clustered), replace(b, clustered_as=clustered)


def _note_row_counts(
    table: TableBuilder, a: Result, b: Result, is_common: NDArray[np.bool_]
) -> None:
    size_a, size_b = (f"{r.examples:,} of {on_name(r.info)} for {r.group.name}" for r in (a, b))
    rows = count(int(is_common.sum()), "row")
    text = f"Compared on the {rows} that both models have. There are {size_a}, and {size_b}."
    texts_a, texts_b = (table.view.hashes(result.info) for result in (a, b))
    same_texts = np.isin(texts_a[a.rows], texts_b[b.rows])
    if other := int((same_texts & ~np.isin(texts_a[a.rows], texts_a[is_common])).sum()):
        text += f" Left out because the gold labels differ: {count(other, 'row')}."
    if table.query.metric.needs_groups:
        text += " Each group is scored on its compared rows only."
    table.note(caution(text))
