"""Takes the sets' text out of snapshots and records, and keeps what tables derive from it."""

import re
from collections.abc import Collection
from functools import cache, partial
from typing import Any

import pandas as pd
import pyarrow as pa

from seedwise.analysis import similarity
from seedwise.data import tags
from seedwise.data.pairs import as_pairs, text_columns
from seedwise.store import textless
from seedwise.store.records import Catalog, RunRecord, SetInfo
from seedwise.tables import slices
from seedwise.tables.view import StudyView

_CODE = re.compile(r"[\w:.#/+=@-]{0,128}", re.ASCII)
_MOST_KINDS = 60  # of a column of categories
_MOST_NAME_WORDS, _MOST_NAME_BYTES, _MOST_CODE_WORDS = 3, 32, 4
_SHORTEST_SENTENCE = 12  # bytes or letters; a shorter text may turn up anywhere by chance
_GAP = textless.STAND_IN.format("text")


def snapshot(
    view: StudyView, info: SetInfo, facts: dict[str, Any]
) -> tuple[pa.Table, dict[str, Any]]:
    """Of a set that has its text."""
    rows = view.rows(info)
    derived: dict[str, Any] = {
        name: slices.column(view, info, name)
        for name in slices.columns(view, info)
        if name not in rows
        and f"by_{name}" not in rows
        and not slices.cuts_runs(view, info, [name])
    }
    texts = [column.fillna("").tolist() for _, column in as_pairs(rows).items()]
    derived[textless.HASHES] = view.hashes(info)
    derived[textless.TOKENS] = similarity.features(texts[0], texts[1], None).length
    own = [list(map(_letters, column)) for column in texts]
    private = [
        name
        for name, column in rows.items()
        if name in text_columns(rows)
        or (name != "label" and _may_hold_text(column, own, info.tags.get(name)))
    ]
    # Stand-ins would be one tag each, and so give other slices.
    rows = rows.drop(columns=[n for n in private if n in info.tags and n != info.group])
    rows = rows.assign(**{name: _stand_ins(rows[name]) for name in private if name in rows})
    return textless.snapshot_of(rows, facts, derived)


def _may_hold_text(column: pd.Series, texts: list[list[str]], separator: str | None) -> bool:
    """Numbers, codes such as ids, and the short names of a few categories are no text."""
    if column.dtype.kind in "biufMm":
        return False
    cells = ["" if cell is None else str(cell) for cell in _plain(column)]
    kinds = set(cells)
    are_categories = len(kinds) <= min(_MOST_KINDS, max(2, len(cells) / 2))
    if separator is not None:
        kinds, are_categories = (
            {t for kind in kinds for t in tags.in_cell(kind or None, separator)},
            True,
        )
    if not all(map(_is_category if are_categories else _is_code, kinds)):
        return True
    letters = list(map(cache(_letters), cells))
    return any(
        text and (text == cell or (len(text) >= _SHORTEST_SENTENCE and text in cell))
        for own in texts
        for text, cell in zip(own, letters, strict=True)
    )


def _is_code(value: str) -> bool:
    """An id, or tags that are joined by colons. Many words in a row may be a sentence."""
    tags = (re.split(r"[\W_]+", tag) for tag in value.split(":"))
    words = max(sum(map(str.isalpha, parts)) for parts in tags)
    return bool(_CODE.fullmatch(value)) and words <= _MOST_CODE_WORDS


def _is_category(value: str) -> bool:
    is_short = len(value.split()) <= _MOST_NAME_WORDS and len(value.encode()) <= _MOST_NAME_BYTES
    is_sentence = re.search("[.?!\u3002\uff1f\uff01]$", value)
    return bool(_CODE.fullmatch(value)) or (is_short and not is_sentence)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


def _plain(column: pd.Series) -> list[Any]:
    """A list, which no table cuts by, as its text."""
    cells = column.astype(object).where(column.notna(), None).tolist()
    return [str(cell.tolist()) if hasattr(cell, "tolist") else cell for cell in cells]


def _stand_ins(column: pd.Series) -> pd.Series:
    """They sort as the values did. An empty cell stays so, since it is in no cluster."""
    cells = [cell if cell is None else str(cell) for cell in _plain(column)]
    values = sorted(filter(None, dict.fromkeys(cells)), key=slices.natural_order)
    stand_in = {value: textless.STAND_IN.format(n) for n, value in enumerate(values, start=1)}
    return pd.Series([stand_in[cell] if cell else cell for cell in cells], index=column.index)


class Censor:
    """Takes the sets' sentences out of what people wrote, such as a prompt with an example."""

    def __init__(self, sentences: Collection[str]) -> None:
        long = (text for text in sentences if len(text.encode()) >= _SHORTEST_SENTENCE)
        self._sentences = sorted(long, key=len, reverse=True)
        self.text = cache(self._text)

    def _text(self, text: str) -> str:
        for sentence in self._sentences:
            if sentence in text:
                text = text.replace(sentence, _GAP)
        return text

    def _notes(self, notes: list[str]) -> dict[str, Any]:
        """A note may quote the start of a cell."""
        hide = partial(re.sub, r'"([^"]*)"', lambda m: m[0] if _is_category(m[1]) else _GAP)
        return {"notes": [hide(self.text(note)) for note in notes]}

    def catalog(self, catalog: Catalog) -> Catalog:
        sets = [
            i.model_copy(update=self._notes(i.notes) | {"has_text": False}) for i in catalog.sets
        ]
        training = {
            name: info.model_copy(update=self._notes(info.notes))
            for name, info in catalog.training.items()
        }
        return catalog.model_copy(update={"sets": sets, "training": training})

    def record(self, record: RunRecord) -> RunRecord:
        if record.prompting is None:
            return record
        forms = [f.model_copy(update={"text": self.text(f.text)}) for f in record.prompting.forms]
        prompting = record.prompting.model_copy(update={"forms": forms, "examples": []})
        if prompting == record.prompting:
            return record
        return record.model_copy(update={"prompting": prompting, textless.WITHHELD: True})
