"""The words of a set that give a label away."""

import numpy as np
import pandas as pd

from seedwise.analysis.artefacts import count_words
from seedwise.analysis.intervals import ALPHA
from seedwise.data.pairs import PairSet, text_columns
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.metrics.counts import Codes
from seedwise.results import fields
from seedwise.results.fields import COUNT, NUMBER, SHARE, TEXT, Field
from seedwise.results.slices import UNCLUSTERED
from seedwise.results.table import Table
from seedwise.wording import count, listing

FIELDS = [
    Field("side", "Side", TEXT, "`premise`, `hypothesis` or `text`"),
    Field("word", "Word", TEXT, "The word, in lower case and without punctuation"),
    fields.LABEL.meaning_here("The label that the word predicts"),
    Field("count", "Rows", COUNT, "The labelled rows that have the word on that side"),
    Field("share", "Share (%)", SHARE, "The share of those rows that have the label"),
    Field("z", "z", NUMBER, "`(share − prior) / sqrt(prior (1 − prior) / count)`"),
    Field("prior", "Prior", SHARE, "The label's share of all labelled rows").hidden,
    Field(
        "z_uniform",
        "z, uniform",
        NUMBER,
        "`z` if all classes were equally likely, as in Gardner et al. 2021",
    ).hidden,
    fields.P_ADJUSTED.hidden.meaning_here(
        "The p-value of `share`, Bonferroni-adjusted over all words, sides and classes"
    ),
]


def artefacts(pairs: PairSet, cluster: str | None = None, top: int | None = None) -> Table:
    """List each word whose link to a label is significant, the strongest first."""
    rows = pairs.rows[pairs.rows["label"].notna()]
    gold, classes = pd.factorize(rows["label"])
    if len(classes) < 2:
        raise DataError(
            f"{pairs.on} has {'only one label' if len(classes) else 'no labels'}, so no word can "
            "predict a label. Name another split, or the column with --label-column."
        )
    column = None if cluster == UNCLUSTERED else cluster or pairs.group
    clusters = None if column is None else _clusters(rows, column, pairs.on)
    sides = {side: count_words(rows[side].tolist(), gold, clusters) for side in text_columns(rows)}
    prior = np.bincount(gold) / len(gold)
    tests, frames = sum(stats.p_values.size for stats in sides.values()), []
    for side, stats in sides.items():
        word, label = passed = np.nonzero(stats.p_values * tests < ALPHA)
        columns = {
            "side": side,
            "word": np.array(stats.words, dtype=object)[word],
            "label": classes[label],
            "count": stats.counts[word].astype(int),
            "share": stats.shares[passed],
            "z": stats.z(prior)[passed],
            "prior": prior[label],
            "z_uniform": stats.z(np.full(len(classes), 1 / len(classes)))[passed],
            "p_adjusted": stats.p_values[passed] * tests,
        }
        frames.append(pd.DataFrame(columns))
    frame = pd.concat(frames).sort_values(["z", "word"], ascending=[False, True], ignore_index=True)
    shares = listing((f"{name} {p:.1%}" for name, p in zip(classes, prior, strict=True)), most=6)
    notes = [
        _describe_link_count(pairs, len(frame), top, tests),
        f"count: the {pairs.unit}s with the word. share: the share of those with the label. z "
        f"compares that share with the label's share of all {pairs.unit}s: {shares}.",
        f"In the test, copies of a text{f', or rows with one {column},' if column else ''} count "
        "as one observation.",
    ]
    return Table.from_fields(
        frame.iloc[:top], FIELDS, [*notes, *(note.text for note in pairs.notes)]
    )


def _describe_link_count(pairs: PairSet, links: int, top: int | None, tests: int) -> str:
    where = f"the {count(pairs.labelled, 'labelled ' + pairs.unit)} of {pairs.on}"
    level = f"p < {ALPHA}, Bonferroni-adjusted for {count(tests, 'test')}"
    if not links:
        return f"No word is significantly linked to a label in {where} ({level})."
    shown = f" These are the first {top:,}." if top is not None and top < links else ""
    return f"{count(links, 'link')} from a word to a label in {where} ({level}).{shown}"


def _clusters(rows: pd.DataFrame, column: str, on: str) -> Codes:
    """Return the cluster of each row. A row with no value is a cluster by itself."""
    if column not in rows:
        raise SpecError(
            f'There is no column "{column}" in {on}.{suggestion(column, rows.columns)} '
            f"The columns are {listing(rows.columns, most=40)}."
        )
    codes = pd.factorize(rows[column])[0]
    return np.unique(np.where(codes < 0, -1 - np.arange(len(rows)), codes), return_inverse=True)[1]
