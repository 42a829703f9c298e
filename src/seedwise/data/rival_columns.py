"""Finds columns that cast doubt on the chosen ones: another label or text, or a review status."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data import columns
from seedwise.data.advice import where_flag
from seedwise.data.columns import LABEL_NAMES, LIKELY_LABEL_NAMES, NAME_THE_LABEL, Roles
from seedwise.data.formats import limits
from seedwise.data.formats.text_table import TextTable, column_key
from seedwise.data.label_column import LETTERS, NO_LABEL, label_key
from seedwise.data.notes import Note
from seedwise.errors import DataError
from seedwise.labels import NON_ENTAILMENT, merged
from seedwise.spec.data import DataSpec
from seedwise.wording import listing

_GOLD_NAME = re.compile(
    r"gold|truth|^(?=.*label).*"
    r"(true|correct|final|majority|adjudicated|revised|new|updated|human|expert)"
)
_REJECTED = {"reject", "rejected", "ignore", "ignored", "discarded", "skip", "skipped"}
_ACCEPTED = {"accept", "accepted", "approved", "submitted", "validated", "completed", "pending"}


def find_doubts(table: TextTable, roles: Roles, spec: DataSpec) -> list[Note]:
    """Return notes on columns that may have been chosen wrongly, and on rejected rows.

    Raise where the usual choice of column is likely wrong.
    """
    texts: list[str] = []
    if len(roles.texts) > 1 and not (spec.premise or spec.hypothesis):
        texts += _describe_rival_texts(table, roles)
    if "text" in roles.texts and not (table.has_header or roles.label) and len(table.columns) > 1:
        texts.append(
            f"the file's lines have {len(table.columns)} fields, and only field "
            f"{roles.texts['text']} was read as the text. If each whole line is one text, put it "
            "in quotation marks."
        )
    if roles.label and not spec.label:
        texts += _describe_rival_labels(table, roles.label)
    rejected = _note_rejected_rows(table, roles.label, spec) if roles.label else ()
    return [*map(Note, texts), *rejected]


def _describe_rival_texts(table: TextTable, roles: Roles) -> Iterator[str]:
    chosen = tuple(roles.texts.values())
    if tuple(map(column_key, chosen)) == columns.TEXT_NAMES[0]:
        return
    for first, second in columns.find_text_pairs(table):
        compared = zip(chosen, (first, second), strict=True)
        if not all(table.columns[used].equals(table.columns[rival]) for used, rival in compared):
            yield (
                f'the texts were read from the columns "{chosen[0]}" and "{chosen[1]}", but could '
                f'be "{first}" and "{second}". Name the right columns with --premise-column and '
                "--hypothesis-column."
            )
            return


def _describe_rival_labels(table: TextTable, label: str) -> Iterator[str]:
    for name in table.columns:
        key = column_key(name)
        says_gold = bool(_GOLD_NAME.search(key))
        if name == label or not (says_gold or key in (*LABEL_NAMES, *LIKELY_LABEL_NAMES)):
            continue
        differing, spelled_alike = disagreement(table, label, name)
        if not differing or not (spelled_alike or key in LABEL_NAMES):
            continue
        doubt = f'"{label}" and "{name}" differ on {differing:,} of {len(table):,} rows.'
        if spelled_alike and key in ("gold", "truelabel") and column_key(label).startswith("label"):
            raise DataError(
                f"{table.source}: cannot tell which column holds the label: {doubt} "
                f"{NAME_THE_LABEL}{columns.describe(table)}"
            )
        yield f'{doubt} The label was read from "{label}". Say which is right with --label-column.'


def disagreement(table: TextTable, first: str, second: str) -> tuple[int, bool]:
    """Count the rows on which two label columns differ, and say whether they share a spelling.

    Numbers agree with words if each number goes with one word. Unrelated columns give 0.
    """
    if pc.count_distinct(table.columns[second]).as_py() > limits.CLASSES:
        return 0, False
    left, right = _label_keys(table, first), _label_keys(table, second)
    both = (left != "") & (right != "")
    left, right = left[both], right[both]
    sides = set(left), set(right)
    if sides[0] & sides[1]:
        if NON_ENTAILMENT in sides[0] ^ sides[1]:  # one is the other, made two-way
            left, right = (np.array([*map(merged, side)]) for side in (left, right))
        return int((left != right).sum()), True
    is_numbered = any(side and all(map(str.isdecimal, side)) for side in sides)
    if not is_numbered or len(sides[0]) != len(sides[1]):
        return 0, False
    return len(left) - int(pd.crosstab(left, right).max(axis=1).sum()), False


def _label_keys(table: TextTable, column: str) -> NDArray[np.object_]:
    values, positions = table.distinct(column)
    keys = [LETTERS.get(key, key) for key in map(label_key, values)]
    return np.array(["" if key in NO_LABEL else key for key in keys], dtype=object)[positions]


def _note_rejected_rows(table: TextTable, label: str, spec: DataSpec) -> Iterator[Note]:
    """Yield a note for each column that marks labelled rows as rejected or skipped."""
    filtered = {column_key(name) for name in spec.where or ()}
    for name, column in table.columns.items():
        if name == label or column_key(name) in filtered:
            continue
        if not set(map(label_key, column[:20].to_pylist())) <= {*_REJECTED, *_ACCEPTED, ""}:
            continue
        values, positions = table.distinct(name)
        is_rejected = np.array([label_key(value) in _REJECTED for value in values])
        if not is_rejected.any():
            continue
        if not (marked := is_rejected[positions] & (_label_keys(table, label) != "")).any():
            continue
        kept = [value for value in values if label_key(value) not in _REJECTED] or ["VALUE"]
        advice = where_flag(spec, name, kept)
        doubt = (
            f'"{name}" says {listing(np.array(values)[is_rejected], "or")} for {marked.sum():,} of '
            f"{len(table):,} rows, but those rows still have a label. Choose the rows to keep with "
            f"{advice}, or with `where` in the set's [data] table."
        )
        if "_task_hash" in table.columns:  # Prodigy, whose label is only a proposal
            raise DataError(f"{table.source}: {doubt}")
        yield Note(doubt, private=advice.removeprefix("--where"))
