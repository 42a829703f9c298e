"""The set that a verb's `on` or `pairs` means."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from seedwise.api import arguments
from seedwise.data import checks, stress
from seedwise.data.builtin import BUILT_IN
from seedwise.data.formats.read import is_path
from seedwise.data.label_column import LETTERS, label_key
from seedwise.data.library import Library, load_source, longer_names
from seedwise.data.pairs import PairSet, other_columns
from seedwise.errors import SpecError, StoreError
from seedwise.labels import nli_name
from seedwise.store import snapshots
from seedwise.store.folder import Folder
from seedwise.store.records import Catalog, SetInfo

log = logging.getLogger(__name__)


def set_for(
    on: Any, options: Mapping[str, Any] | None, folder: Folder, library: Library | None = None
) -> PairSet:
    """For a name, the study's snapshot if it has one, so that all runs meet the same rows."""
    catalog, library = folder.catalog_or_empty(), library or Library()
    info = snapshot_of(on, catalog, library) if isinstance(on, str) else None
    if (info is None or info.stress) and (named := stress_test(on, library)):
        plain = set_for(named[0], options, folder, library)
        if not any((s.on, s.fingerprint) == (plain.on, plain.fingerprint) for s in catalog.sets):
            raise SpecError(
                f"{on} is judged against {plain.on}, which the study lacks. Import or evaluate on "
                "that first."
            )
        return stress.stressed(plain, named[1])
    is_name = info is not None and (on in BUILT_IN or not Path(on).is_file())
    if info and is_name and not set(options or ()) - {"label_map"}:
        if not info.has_text and on.partition(":")[0] not in library.names():
            raise SpecError(f"This folder has no text of {info.on}. Give --on the set's file.")
        with suppress(StoreError):  # a damaged snapshot is written anew from the original
            return folder.pairs(info)
    pairs = load_source(on, options, labelled=False, library=library)
    if not pairs.labelled and _may_hold_labels(pairs.rows):
        load_source(on, options, library=library)  # says how to name the column
    if pairs is not on and pairs.name not in library.names():
        pairs = _named_apart(pairs, on, folder, catalog)
    info = snapshot_of(pairs.on, catalog, library)
    if info and info.fingerprint == pairs.fingerprint:
        with suppress(StoreError):
            return snapshots.with_known(pairs, folder.pairs(info))
    return pairs


def stress_test(ref: Any, library: Library) -> tuple[str, str] | None:
    """The set and the edit that SET+NAME means, unless a set or a file has that very name."""
    if not isinstance(ref, str) or arguments.is_set(ref, library.names()):
        return None
    return stress.in_name(ref)


def _may_hold_labels(rows: pd.DataFrame) -> bool:
    for name in other_columns(rows):
        values = [label_key(str(value)) for value in rows[name].head(20).dropna()]
        is_nli = all(nli_name(value) or value in LETTERS for value in values)
        if values and (is_nli or re.search("label|gold|class|verdict|target", name, re.IGNORECASE)):
            return True
    return False


def _named_apart(pairs: PairSet, on: Any, folder: Folder, catalog: Catalog) -> PairSet:
    """Many files are called test.csv, and all frames `data`. Only an edition takes over a name."""
    current = {info.on: info for info in catalog.sets if info.current}
    if pairs.on not in current:
        return pairs
    longer = longer_names(Path(str(on).removesuffix(f":{pairs.split}"))) if is_path(on) else []
    numbered = (f"{pairs.name}-{number}" for number in count(2))
    for name in chain([pairs.name], longer, numbered):
        named = replace(pairs, name=name) if name != pairs.name else pairs
        info = current.get(named.on)
        if info is None:
            log.warning(
                "The study has other %ss under the name %s, so these are called %s.",
                pairs.unit,
                pairs.on,
                named.on,
            )
        if info is None or _is_edition(pairs, info, folder):
            break
    return named


def _is_edition(pairs: PairSet, info: SetInfo, folder: Folder) -> bool:
    """Whether the two share at least half of the smaller one's pairs."""
    if info.fingerprint == pairs.fingerprint:
        return True
    try:
        return 2 * checks.overlap(folder.pairs(info), pairs) >= min(info.rows, len(pairs.rows))
    except StoreError:
        return False


def snapshot_of(ref: str, catalog: Catalog, library: Library) -> SetInfo | None:
    """The study's own copy of the set that `ref` names."""
    current = {info.on: info for info in catalog.sets if info.current}
    splits = ["test", "validation", "matched", "holdout", "all"]
    if ref in BUILT_IN:
        splits = [library.find(ref)[0].default_split() or "test"]
    usual = (current.get(f"{ref}:{split}") for split in splits)
    return current.get(ref) or next((info for info in usual if info and info.labelled), None)


def new_pairs(pairs: Any, options: Mapping[str, Any] | None) -> PairSet:
    if isinstance(pairs, list) and pairs and all(isinstance(text, str) for text in pairs):
        pairs = pd.DataFrame({"text": pairs})
    if isinstance(pairs, tuple) and all(isinstance(text, str) for text in pairs):
        pairs = [pairs]
    if isinstance(pairs, list) and pairs and isinstance(pairs[0], tuple | list):
        if any(len(pair) != 2 for pair in pairs):
            raise SpecError("Each pair is two texts: (premise, hypothesis).")
        pairs = pd.DataFrame(pairs, columns=["premise", "hypothesis"])
    return load_source(pairs, options, labelled=False)
