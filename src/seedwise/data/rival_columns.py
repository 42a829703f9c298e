"""Columns that cast doubt on the chosen ones: a second label or text, or a review's verdict."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from seedwise.data.advice import where_flag
from seedwise.data.columns import (
    LABEL_NAMES,
    LIKELY_LABEL_NAMES,
    NAME_THE_LABEL,
    TEXT_NAMES,
    Roles,
    describe,
    find,
)
from seedwise.data.formats import limits
from seedwise.data.formats.text_table import TextTable, column_key
from seedwise.data.label_column import LETTERS, NO_LABEL, label_key
from seedwise.data.notes import Note
from seedwise.errors import DataError
from seedwise.labels import NON_ENTAILMENT, merged
from seedwise.spec.data import DataSpec
from seedwise.wording import listing

_SAYS_GOLD = re.compile(
    r"gold|truth|^(?=.*label).*"
    r"(true|correct|final|majority|adjudicated|revised|new|updated|human|expert)"
)
_TURNED_DOWN = {"reject", "rejected", "ignore", "ignored", "discarded", "skip", "skipped"}
_LET_THROUGH = {"accept", "accepted", "approved", "submitted", "validated", "completed", "pending"}


def doubts(table: TextTable, roles: Roles, spec: DataSpec) -> list[Note]:
    """What a reader of results must know. Raises where the usual choice is likely wrong."""
    found: list[str] = []
    if len(roles.texts) > 1 and not (spec.premise or spec.hypothesis):
        found += _other_texts(table, roles)
    if "text" in roles.texts and not (table.has_header or roles.label) and len(table.columns) > 1:
        found.append(
            f"its lines have {len(table.columns)} fields, and only field {roles.texts['text']} was "
            "read as the text. If each whole line is one text, put it in quotation marks."
        )
    if roles.label and not spec.label:
        found += _other_labels(table, roles.label)
    return [*map(Note, found), *(_verdicts(table, roles.label, spec) if roles.label else ())]


def _other_texts(table: TextTable, roles: Roles) -> Iterator[str]:
    chosen = tuple(roles.texts.values())
    if tuple(map(column_key, chosen)) == TEXT_NAMES[0]:
        return
    for keys in TEXT_NAMES:
        first, second = (find(table, key) for key in keys)
        if (
            first
            and second
            and not all(
                table.columns[ours].equals(table.columns[theirs])
                for ours, theirs in zip(chosen, (first, second), strict=True)
            )
        ):
            yield (
                f'the texts are "{chosen[0]}" and "{chosen[1]}", but could be "{first}" and '
                f'"{second}". Say which with --premise-column and --hypothesis-column.'
            )
            return


def _other_labels(table: TextTable, label: str) -> Iterator[str]:
    for name in table.columns:
        key = column_key(name)
        says_gold = bool(_SAYS_GOLD.search(key))
        if name == label or not (says_gold or key in (*LABEL_NAMES, *LIKELY_LABEL_NAMES)):
            continue
        differing, spelled_alike = disagreement(table, label, name)
        if not differing or not (spelled_alike or key in LABEL_NAMES):
            continue
        doubt = f'"{label}" and "{name}" differ on {differing:,} of {len(table):,} rows.'
        if spelled_alike and key in ("gold", "truelabel") and column_key(label).startswith("label"):
            raise DataError(
                f"{table.source}: cannot tell which column holds the label: {doubt} "
                f"{NAME_THE_LABEL}{describe(table)}"
            )
        yield f'{doubt} The label was read from "{label}". Say which is right with --label-column.'


def disagreement(table: TextTable, first: str, second: str) -> tuple[int, bool]:
    """On how many rows two columns give other classes, and whether they spell classes alike.

    Numbers beside words agree if each number goes with one word. Anything else is no rival.
    """
    if pc.count_distinct(table.columns[second]).as_py() > limits.CLASSES:
        return 0, False
    ours, theirs = _classes(table, first), _classes(table, second)
    both = (ours != "") & (theirs != "")
    ours, theirs = ours[both], theirs[both]
    sides = set(ours), set(theirs)
    if sides[0] & sides[1]:
        if NON_ENTAILMENT in sides[0] ^ sides[1]:  # one is the other, made two-way
            ours, theirs = (np.array([*map(merged, side)]) for side in (ours, theirs))
        return int((ours != theirs).sum()), True
    is_numbered = any(side and all(map(str.isdecimal, side)) for side in sides)
    if not is_numbered or len(sides[0]) != len(sides[1]):
        return 0, False
    return len(ours) - int(pd.crosstab(ours, theirs).max(axis=1).sum()), False


def _classes(table: TextTable, column: str) -> NDArray[np.object_]:
    values, positions = table.distinct(column)
    keys = [LETTERS.get(key, key) for key in map(label_key, values)]
    return np.array(["" if key in NO_LABEL else key for key in keys], dtype=object)[positions]


def _verdicts(table: TextTable, label: str, spec: DataSpec) -> Iterator[Note]:
    settled = {column_key(name) for name in spec.where or ()}
    for name, column in table.columns.items():
        if name == label or column_key(name) in settled:
            continue
        if not set(map(label_key, column[:20].to_pylist())) <= {*_TURNED_DOWN, *_LET_THROUGH, ""}:
            continue
        values, positions = table.distinct(name)
        down = np.array([label_key(value) in _TURNED_DOWN for value in values])
        if not down.any() or not (marked := down[positions] & (_classes(table, label) != "")).any():
            continue
        kept = [value for value in values if label_key(value) not in _TURNED_DOWN] or ["VALUE"]
        advice = where_flag(spec, name, kept)
        doubt = (
            f'"{name}" says {listing(np.array(values)[down], "or")} for {marked.sum():,} of '
            f"{len(table):,} rows, which have a label all the same. Choose the rows to keep with "
            f"{advice}, or with `where` in the set's [data] table."
        )
        if "_task_hash" in table.columns:  # Prodigy, whose label is only a proposal
            raise DataError(f"{table.source}: {doubt}")
        yield Note(doubt, private=advice.removeprefix("--where"))
