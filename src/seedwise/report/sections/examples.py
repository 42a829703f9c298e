"""The example browser's data: each set's labelled rows with every model's votes, compressed."""

import json

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seedwise.analysis import agreement
from seedwise.data.pairs import as_pairs, text_columns
from seedwise.report import downloads, links
from seedwise.report.blocks import Block, Section, Special
from seedwise.report.context import Context
from seedwise.results import slices
from seedwise.results.table import Record, grouped
from seedwise.results.view import Result
from seedwise.store.set_info import SetInfo

MAX_ROWS = 40_000  # of one set
MAX_BYTES = 6_000_000  # of the page, for all sets
_MAX_MODELS = 12
_LONGEST_TEXT = 2_000


def section(study: Context) -> Section | None:
    results = grouped(study.scores, lambda row: str(row["on"]))
    results = {on: rows for on, rows in results.items() if study.sets[on].has_text}
    if not results or not study.has_examples:
        return None
    sets, room = {}, MAX_BYTES
    # Small sets first, so that what they do not need goes to the large ones.
    for left, on in enumerate(sorted(results, key=lambda on: study.sets[on].labelled)):
        sets[on] = _pack_set(study, on, results[on], room // (len(results) - left))
        room -= len(sets[on]["data"])
    blocks: list[Block] = [
        f"Labelled {study.unit}s{', with the hypothesis in italics' if study.has_pairs else ''}, "
        "and how many of each model's runs gave each answer. A tick marks the right one. "
        "Most runs means more than half. The page's address holds the filters, so a list can be "
        "sent as a link.",
        *(note for on in results for note in sets[on]["notes"]),
        Special("browser", {"sets": [sets[on] for on in results], "unit": study.unit}),
    ]
    return Section("examples", "Examples", blocks)


def _pack_set(study: Context, on: str, results: list[Record], room: int) -> Record:
    """Compress a set's rows and votes into `room` bytes, leaving out rows if need be."""
    info, notes = study.sets[on], []
    if len(results) > _MAX_MODELS:
        notes.append(f"For {on}, the votes of {_MAX_MODELS} of {len(results)} models are here.")
        results = sorted(results, key=lambda row: not study.is_own_set(row))[:_MAX_MODELS]
    wholes = [study.result(row) for row in results]
    votes = [agreement.votes(whole.predicted, len(whole.classes)) for whole in wholes]
    rows = study.view.rows(info).iloc[wholes[0].rows]
    if any(rows[name].str.len().max() > _LONGEST_TEXT for name in text_columns(rows)):
        notes.append(f"Texts of {on} are cut here to {_LONGEST_TEXT:,} characters.")
    disagreements = [np.nan_to_num(1 - agreement.agreement_by_example(v)) for v in votes]
    between_seeds = np.mean(disagreements, axis=0)
    between_models = np.ptp([whole.correct.mean(0) for whole in wholes], axis=0)
    order = _by_priority(between_seeds, between_models if len(votes) > 1 else between_seeds)
    cuts = [_slice_codes(wholes[0], name) for name in study.slice_columns(info)]
    size = min(len(rows), MAX_ROWS)
    while True:
        kept = np.sort(order[:size])
        payload = _columns(info, rows.iloc[kept]) | {"on": on, "of": len(rows)}
        payload["slices"] = [cut | {"codes": cut["codes"][kept].tolist()} for cut in cuts]
        payload["models"] = [
            _model(study, row, whole, counts[kept])
            for row, whole, counts in zip(results, wholes, votes, strict=True)
        ]
        data = downloads.packed(json.dumps(payload, separators=(",", ":")))
        if len(data) <= room or size == 1:
            break
        size = max(1, int(size * room / len(data) * 0.95))
    if size < len(rows):
        notes.append(
            f"To keep this file small, it holds {size:,} of the {len(rows):,} labelled "
            f"{info.unit}s of {on}: about half are those that runs or models disagree on most, and "
            "the rest are drawn at random. Every score uses all of them, and `seedwise examples` "
            "lists them all."
        )
    return {"on": on, "data": data, "notes": notes}


def _by_priority(*disagreements: np.ndarray) -> np.ndarray:
    """Order rows as disputed and random in turn, so that any first part has half of each."""
    shuffled = np.random.default_rng(0).permutation(len(disagreements[0]))
    disputed = [shuffled[np.argsort(-values[shuffled], kind="stable")] for values in disagreements]
    return _in_turn(_in_turn(*disputed), shuffled)


def _in_turn(*orders: np.ndarray) -> np.ndarray:
    return np.asarray(pd.unique(np.stack(orders, axis=1).ravel()))


def _slice_codes(whole: Result, column: str) -> Record:
    """Encode each row's slices in one column. Tags overlap, so a code means a list of values."""
    values: dict[str, int] = {}
    lists: list[tuple[int, ...]] = [()] * whole.examples
    for keys, part in slices.parts(whole, [column]):
        value = values.setdefault(links.slice_name(keys[column]), len(values))
        for place in np.searchsorted(whole.rows, part.rows).tolist():
            lists[place] += (value,)
    codes, distinct = pd.factorize(pd.Series(lists))
    header = {"name": column, "values": list(values), "blank": links.NO_VALUE}
    return header | {"lists": list(distinct), "codes": codes}


def _columns(info: SetInfo, rows: pd.DataFrame) -> Record:
    return {
        "row": rows["row"].tolist(),
        "id": rows["id"].astype(str).tolist(),
        **{
            name: texts.fillna("").str.slice(0, _LONGEST_TEXT).tolist()
            for name, texts in as_pairs(rows).items()
        },
        "unit": info.unit,
        "labels": info.labels,
        "label": pd.Index(info.labels).get_indexer(rows["label"]).tolist(),
    }


def _model(study: Context, row: Record, result: Result, votes: NDArray[np.int64]) -> Record:
    return {
        "name": study.row_name(row),
        "title": study.row_name(row) + (" (two-way)" if study.is_merged(row) else ""),
        "colour": study.style(row["model"]).colour,
        "runs": row["seeds"],
        "answers": result.classes,
        "votes": votes.T.tolist(),  # [answers, rows]
        "right": result.class_codes(result.info.labels),  # by the set's label
    }
