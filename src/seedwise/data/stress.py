"""Edits that keep a row's label (Naik et al. 2018). A new one is one entry in `STRESSES`.

Stored predictions are found by the edited texts, so an edit must not change between releases.
This module must load quickly, since a study file is checked against it.
"""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from seedwise.errors import DataError, SpecError, suggestion
from seedwise.keys import SetKey
from seedwise.wording import listing

if TYPE_CHECKING:
    from seedwise.data.pairs import PairSet

_STOPS, _CLOSERS = ".!?…。\uff01\uff1f", "\"'”’»)]"
_ABBREVIATION = re.compile(r"(?<!\w)(?:[^\W\d_]\.)+[^\W\d_]$")  # such as "U.S"
_LETTERS = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class Edit:
    """A stress test's edit: which text it changes, how, and its description."""

    side: Literal["premise", "hypothesis"]  # in a set of single texts, the text is edited
    apply: Callable[[str], str]
    wording: str  # describes the edit; {} is replaced by the side


def _with_clause(clause: str, text: str) -> str:
    """Append a clause, outside any quotation. The text's final stop moves to the new end."""
    inside = text.rstrip(_CLOSERS)
    body = inside.rstrip(_STOPS + " ")
    if not body:
        return text
    stop, closers = inside[len(body) :], text[len(inside) :]
    if stop.startswith(".") and _ABBREVIATION.search(body[-20:]):
        body += "."
    if not stop.strip():
        body, stop = inside, ""
    return f"{body}{closers} {clause}{stop}"


def _with_typo(text: str) -> str:
    """Swap two neighbouring letters, inside a word if possible: "no" must not become "on"."""
    for margin in (1, 0):
        positions = [
            position
            for word in _LETTERS.finditer(text)
            for position in range(word.start() + margin, word.end() - margin - 1)
            if text[position].lower() != text[position + 1].lower()
        ]
        if positions:
            digest = hashlib.blake2b(text.encode(), digest_size=8, person=b"typo").digest()
            at = positions[int.from_bytes(digest) % len(positions)]
            return text[:at] + text[at + 1] + text[at] + text[at + 2 :]
    return text


def _make_tautology_edit(
    side: Literal["premise", "hypothesis"], clause: str, times: int = 1
) -> Edit:
    wording = f'adds "{clause}"{f" {times} times" if times > 1 else ""} to the {{}}'
    return Edit(side, partial(_with_clause, " ".join([clause] * times)), wording)


STRESSES: dict[str, Edit] = {
    "overlap": _make_tautology_edit("hypothesis", "and true is true"),
    "negation": _make_tautology_edit("hypothesis", "and false is not true"),
    "length": _make_tautology_edit("premise", "and true is true", times=5),
    "typos": Edit("hypothesis", _with_typo, "swaps two neighbouring letters in the {}"),
}


def describe_edit(name: str, is_single: bool) -> str:
    """Say what an edit does: "typos swaps two neighbouring letters in the hypothesis"."""
    if (edit := STRESSES.get(name)) is None:  # an edit from a later release
        return f"{name} edits the text"
    return f"{name} {edit.wording.format('text' if is_single else edit.side)}"


def stressed(pairs: "PairSet", name: str) -> "PairSet":
    """Apply the edit `name` to every row, giving the set SET+NAME. Sample before this step."""
    from seedwise.data.notes import Note
    from seedwise.data.pairs import Stress

    if name not in STRESSES:
        raise SpecError(
            f'There is no stress test "{name}".{suggestion(name, STRESSES)} '
            f"Give {listing(STRESSES, 'or')}."
        )
    if pairs.stress:
        raise DataError(f"{pairs.on} is a stress test already. Give the set that it was made from.")
    column = "text" if pairs.is_single else STRESSES[name].side
    before = pairs.rows[column]
    after = before.map(STRESSES[name].apply).astype(before.dtype)
    if (unchanged := int((after == before).sum())) == len(before):
        raise DataError(
            f"{name} finds nothing to edit in any {column} of {pairs.on}. Leave that stress test "
            "out."
        )
    new_name, notes = str(SetKey(pairs.name, stress=name)), pairs.notes
    if unchanged:
        on = SetKey(pairs.name, pairs.split, stress=name)
        fact = f"{unchanged:,} of {len(before):,} rows had nothing to edit."
        notes += (Note(f"{on}: {fact}", about=new_name),)
    rows, stress = pairs.rows.assign(**{column: after}), Stress(name, pairs.fingerprint)
    return replace(pairs, name=new_name, rows=rows, notes=notes, stress=stress)
