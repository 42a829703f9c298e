"""The words of a set that give a label away."""

import numpy as np
import pandas as pd

from seedwise.analysis.artefacts import count_words
from seedwise.analysis.intervals import ALPHA
from seedwise.data.pairs import PairSet, text_columns
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.metrics.counts import Codes
from seedwise.results.slices import UNCLUSTERED
from seedwise.results.table import Table
from seedwise.wording import count, listing

_SHOWN = ["side", "word", "label", "count", "share", "z"]


def artefacts(pairs: PairSet, cluster: str | None = None, top: int | None = None) -> Table:
    """Every word that passes, strongest first. `z_uniform` takes all classes as equally likely."""
    rows = pairs.rows[pairs.rows["label"].notna()]
    gold, classes = pd.factorize(rows["label"])
    if len(classes) < 2:
        raise DataError(
            f"{pairs.on} has {'only one label' if len(classes) else 'no labels'}, so no word can "
            "give one away. Name another split, or the column with --label-column."
        )
    column = None if cluster == UNCLUSTERED else cluster or pairs.group
    clusters = None if column is None else _clusters(rows, column, pairs.on)
    sides = {side: count_words(rows[side].tolist(), gold, clusters) for side in text_columns(rows)}
    prior = np.bincount(gold) / len(gold)
    tests, pieces = sum(each.p_values.size for each in sides.values()), []
    for side, each in sides.items():
        word, label = passed = np.nonzero(each.p_values * tests < ALPHA)
        fields = {
            "side": side,
            "word": np.array(each.words, dtype=object)[word],
            "label": classes[label],
            "count": each.counts[word].astype(int),
            "share": each.shares[passed],
            "z": each.z(prior)[passed],
            "prior": prior[label],
            "z_uniform": each.z(np.full(len(classes), 1 / len(classes)))[passed],
            "p_adjusted": each.p_values[passed] * tests,
        }
        pieces.append(pd.DataFrame(fields))
    frame = pd.concat(pieces).sort_values(["z", "word"], ascending=[False, True], ignore_index=True)
    shares = listing((f"{name} {p:.1%}" for name, p in zip(classes, prior, strict=True)), most=6)
    notes = [
        _summary(pairs, len(frame), top, tests),
        f"share: of the {pairs.unit}s with the word (count), those with the label. z sets it "
        f"against the label's share of all: {shares}.",
        f"In the test, copies of a text{f', or rows with one {column},' if column else ''} count "
        "as one draw.",
    ]
    return Table(frame.iloc[:top], [*notes, *pairs.notes], _SHOWN)


def _summary(pairs: PairSet, found: int, top: int | None, tests: int) -> str:
    where = f"the {count(pairs.labelled, 'labelled ' + pairs.unit)} of {pairs.on}"
    level = f"p < {ALPHA} after Bonferroni over {count(tests, 'test')}"
    if not found:
        return f"No word is shown to give a label away in {where} ({level})."
    shown = f" These are the first {top:,}." if top is not None and top < found else ""
    return f"{count(found, 'link')} from a word to a label in {where} ({level}).{shown}"


def _clusters(rows: pd.DataFrame, column: str, on: str) -> Codes:
    """A row with no value is a cluster of its own."""
    if column not in rows:
        raise SpecError(
            f'There is no column "{column}" in {on}.{suggestion(column, rows.columns)} '
            f"The columns are {listing(rows.columns, most=40)}."
        )
    codes = pd.factorize(rows[column])[0]
    return np.unique(np.where(codes < 0, -1 - np.arange(len(rows)), codes), return_inverse=True)[1]
