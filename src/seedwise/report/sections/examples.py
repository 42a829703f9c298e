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
_MAX_TEXT_LENGTH = 2_000


def section(study: Context) -> Section | None:
    scores_by_set = grouped(study.scores, lambda row: str(row["on"]))
    scores_by_set = {on: rows for on, rows in scores_by_set.items() if study.sets[on].has_text}
    if not scores_by_set or not study.has_examples:
        return None
    sets, bytes_left = {}, MAX_BYTES
    # Small sets come first, so that the bytes which they do not need go to the large ones.
    for sets_done, on in enumerate(sorted(scores_by_set, key=lambda on: study.sets[on].labelled)):
        sets[on] = _compress_set(
            study, on, scores_by_set[on], bytes_left // (len(scores_by_set) - sets_done)
        )
        bytes_left -= len(sets[on]["data"])
    blocks: list[Block] = [
        f"Labelled {study.unit}s{', with the hypothesis in italics' if study.has_pairs else ''}, "
        "and how many of each model's runs gave each answer. A check mark shows the correct "
        "answer. “Most runs” means more than half of the runs. The page's address includes the "
        "filters, so you can share a list as a link.",
        *(note for on in scores_by_set for note in sets[on]["notes"]),
        Special("browser", {"sets": [sets[on] for on in scores_by_set], "unit": study.unit}),
    ]
    return Section("examples", "Examples", blocks)


def _compress_set(study: Context, on: str, scores: list[Record], max_bytes: int) -> Record:
    """Compress a set's rows and votes into `max_bytes`, leaving out rows if need be."""
    info, notes = study.sets[on], []
    if len(scores) > _MAX_MODELS:
        notes.append(f"For {on}, only {_MAX_MODELS} of the {len(scores)} models are shown here.")
        scores = sorted(scores, key=lambda row: not study.is_own_set(row))[:_MAX_MODELS]
    results = [study.result(row) for row in scores]
    votes = [agreement.votes(result.predicted, len(result.classes)) for result in results]
    rows = study.view.rows(info).iloc[results[0].rows]
    if any(rows[name].str.len().max() > _MAX_TEXT_LENGTH for name in text_columns(rows)):
        notes.append(f"Only the first {_MAX_TEXT_LENGTH:,} characters of {on}'s texts are shown.")
    disagreements = [np.nan_to_num(1 - agreement.agreement_by_example(v)) for v in votes]
    between_seeds = np.mean(disagreements, axis=0)
    between_models = np.ptp([result.correct.mean(0) for result in results], axis=0)
    order = _order_rows_to_keep(between_seeds, between_models if len(votes) > 1 else between_seeds)
    slice_columns = [_encode_slices(results[0], name) for name in study.slice_columns(info)]
    row_count = min(len(rows), MAX_ROWS)
    while True:
        kept = np.sort(order[:row_count])
        payload = _encode_rows(info, rows.iloc[kept]) | {"on": on, "of": len(rows)}
        payload["slices"] = [
            column | {"codes": column["codes"][kept].tolist()} for column in slice_columns
        ]
        payload["models"] = [
            _encode_votes(study, row, result, counts[kept])
            for row, result, counts in zip(scores, results, votes, strict=True)
        ]
        data = downloads.packed(json.dumps(payload, separators=(",", ":")))
        if len(data) <= max_bytes or row_count == 1:
            break
        row_count = max(1, int(row_count * max_bytes / len(data) * 0.95))
    if row_count < len(rows):
        notes.append(
            f"To keep this file small, it holds {row_count:,} of the {len(rows):,} labelled "
            f"{info.unit}s of {on}: about half are those that runs or models disagree on most, and "
            "the rest are drawn at random. The scores use the whole set, which "
            "`seedwise examples` lists."
        )
    return {"on": on, "data": data, "notes": notes}


def _order_rows_to_keep(*disagreements: np.ndarray) -> np.ndarray:
    """Order rows by alternating between the most disputed ones and random ones.

    However many of the first rows are kept, about half are of each kind.
    """
    shuffled = np.random.default_rng(0).permutation(len(disagreements[0]))
    disputed = [shuffled[np.argsort(-values[shuffled], kind="stable")] for values in disagreements]
    return _interleave(_interleave(*disputed), shuffled)


def _interleave(*orders: np.ndarray) -> np.ndarray:
    """Take one item from each order in turn, and drop repeats."""
    return np.asarray(pd.unique(np.stack(orders, axis=1).ravel()))


def _encode_slices(result: Result, column: str) -> Record:
    """Encode a column as a code for each row. A code means a list of values, as tags overlap."""
    values: dict[str, int] = {}
    lists: list[tuple[int, ...]] = [()] * result.examples
    for keys, part in slices.parts(result, [column]):
        value = values.setdefault(links.slice_name(keys[column]), len(values))
        for position in np.searchsorted(result.rows, part.rows).tolist():
            lists[position] += (value,)
    codes, distinct = pd.factorize(pd.Series(lists))
    header = {"name": column, "values": list(values), "blank": links.NO_VALUE}
    return header | {"lists": list(distinct), "codes": codes}


def _encode_rows(info: SetInfo, rows: pd.DataFrame) -> Record:
    """Return the rows' ids, texts and labels as lists, for the browser's script."""
    return {
        "row": rows["row"].tolist(),
        "id": rows["id"].astype(str).tolist(),
        **{
            name: texts.fillna("").str.slice(0, _MAX_TEXT_LENGTH).tolist()
            for name, texts in as_pairs(rows).items()
        },
        "unit": info.unit,
        "labels": info.labels,
        "label": pd.Index(info.labels).get_indexer(rows["label"]).tolist(),
    }


def _encode_votes(study: Context, row: Record, result: Result, votes: NDArray[np.int64]) -> Record:
    """Return a model's name, colour and votes on each row, for the browser's script."""
    return {
        "name": study.row_name(row),
        "title": study.row_name(row) + (" (two-way)" if study.is_merged(row) else ""),
        "colour": study.style(row["model"]).colour,
        "runs": row["seeds"],
        "answers": result.classes,
        "votes": votes.T.tolist(),  # [answers, rows]
        "right": result.class_codes(result.info.labels),  # each label's right answer
    }
