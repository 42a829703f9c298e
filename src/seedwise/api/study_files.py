"""Reads and splits a file in the same way as the study that was run on it."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.data import checks
from seedwise.data.formats.read import is_path
from seedwise.data.library import Library
from seedwise.data.pairs import PairSet
from seedwise.data.sets import WHOLE
from seedwise.data.split_names import TRAIN
from seedwise.errors import SeedwiseError, SpecError, StoreError
from seedwise.keys import SetKey
from seedwise.store import reading_options
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder
from seedwise.wording import count, listing

logger = logging.getLogger(__name__)
_UNSPLIT_KEYS = (
    "where",
    "shares",
    "holdout",
    "folds",
)  # a file without `:split` keeps all its rows


def options_for(
    source: Any, flags: Mapping[str, Any], folder: Folder, library: Library
) -> Mapping[str, Any] | None:
    """Return the study's reading options with `flags` on top. None if `source` is another file.

    Many files have the same name, and a file may be renamed, so the rows decide.
    """
    remembered = reading_options.stored(folder) if is_path(source) else {}
    if not remembered:
        return None
    named, split = library.find(str(source), labelled=False)
    if named.name in library.names():
        return None
    file_name, catalog = Path(named.spec.file).name, folder.catalog_or_empty()
    for name, reading in remembered.items():
        has_same_name = name == named.name or file_name in reading.file_names
        if not (has_same_name if split == WHOLE else reading.is_split):
            continue
        options = reading.with_flags(flags)
        if split == WHOLE:
            options = {k: v for k, v in options.items() if k in flags or k not in _UNSPLIT_KEYS}
        try:
            whole = library.find(str(source), labelled=False, options=options)[0].whole()
        except SeedwiseError as error:
            if has_same_name and split != WHOLE and not _is_other_file(source, flags, name, folder):
                error.args = (f"{error} The file was read with the study's options for {name}.",)
                raise
            continue
        if _shares_rows(whole, name, folder, catalog):
            if reading.has_out_of_scope_file and split not in (WHOLE, TRAIN):
                raise SpecError(
                    f"{source} lacks the rows that {name} takes from its `out_of_scope_file`. For "
                    f"the stored rows, give the name {SetKey(name, split)} in place of the file. "
                    "If the file has changed, run the study file again."
                )
            if used := [key for key in options if key not in flags]:
                logger.info(f"{file_name} is read with the study's {listing(used)} for {name}.")
            return options
    return None


def _is_other_file(source: Any, flags: Mapping[str, Any], name: str, folder: Folder) -> bool:
    """Whether the file, read with `flags` alone, has too few rows of the stored set to be it."""
    with suppress(SeedwiseError):
        whole = Library().find(str(source), labelled=False, options=flags)[0].whole()
        return not _shares_rows(whole, name, folder, folder.catalog_or_empty())
    return False


def _shares_rows(whole: PairSet, name: str, folder: Folder, catalog: Catalog) -> bool:
    """Whether the file and one of the set's splits share at least half of the smaller's rows."""
    hashes = np.unique(checks.hashes(whole.rows))
    evaluated = _stored_hashes(name, folder, catalog).values()
    splits = [*evaluated, _training_hashes(name, folder, catalog)]
    known = (np.unique(split) for split in splits if split is not None and len(split))
    return any(2 * np.isin(split, hashes).sum() >= min(len(split), len(hashes)) for split in known)


def _stored_hashes(name: str, folder: Folder, catalog: Catalog) -> dict[str, NDArray[np.uint64]]:
    """Hash the stored rows of each of a set's splits."""
    by_split = {}
    for info in (info for info in catalog.sets if info.name == name and info.current):
        with suppress(StoreError):
            by_split[info.split] = checks.hashes(folder.pairs(info).rows)
    return by_split


def _training_hashes(name: str, folder: Folder, catalog: Catalog) -> NDArray[np.uint64] | None:
    training = catalog.training.get(name)
    return folder.training_rows(training.fingerprint) if training else None


def require_same_split(pairs: PairSet, whole: PairSet, folder: Folder, has_flags: bool) -> None:
    """Raise if `pairs` is a split of a stored set, but was divided from `whole` in another way.

    This can happen if the folder does not know the file's options, or if flags changed them.
    """
    catalog, name = folder.catalog_or_empty(), pairs.name
    stored = _stored_hashes(name, folder, catalog)
    is_stored = any((s.on, s.fingerprint) == (pairs.on, pairs.fingerprint) for s in catalog.sets)
    if is_stored or pairs.split not in stored or not _shares_rows(whole, name, folder, catalog):
        return
    new, earlier = checks.hashes(pairs.rows), stored[pairs.split]
    added, trained = new[~np.isin(new, earlier)], _training_hashes(name, folder, catalog)
    lost = np.isin(earlier, checks.hashes(whole.rows)) & ~np.isin(earlier, new)
    moved = int(lost.sum() + np.isin(added, np.concatenate([*stored.values()])).sum())
    is_held_out = name in catalog.training and pairs.split != "train"
    if is_held_out and trained is None and len(added):
        problem = "this folder cannot tell whether its additional rows were trained on"
    elif is_held_out and trained is not None and (seen := int(np.isin(added, trained).sum())):
        problem = f"it would gain {count(seen, 'row')} that the models were trained on"
    elif moved and (is_held_out or not has_flags):
        problem = f"{count(moved, 'row')} would move from one split to another"
    else:
        return
    advice = "give the options that it was first read with"
    if name in catalog.training:
        advice = "run the study file again, which stores the file's present rows and its options"
    raise SpecError(
        f"This split of the file is not the study's {pairs.on}: {problem}. For the stored rows, "
        f"give the name {pairs.on} in place of the file. If the file has changed, {advice}."
    )
