"""The set that a verb's `on` means."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedwise.data.builtin import BUILT_IN
from seedwise.data.library import Library, load_source
from seedwise.data.pairs import PairSet
from seedwise.errors import StoreError
from seedwise.store.folder import Folder
from seedwise.store.records import Catalog, SetInfo


def set_for(
    on: Any, options: Mapping[str, Any] | None, folder: Folder, library: Library | None = None
) -> PairSet:
    """For a name, the study's snapshot if it has one, so that all runs meet the same rows."""
    catalog, library = folder.catalog_or_empty(), library or Library()
    info = snapshot_of(on, catalog, library) if isinstance(on, str) else None
    is_name = info is not None and (on in BUILT_IN or not Path(on).is_file())
    if info and is_name and not set(options or ()) - {"label_map"}:
        with suppress(StoreError):  # a damaged snapshot is written anew from the original
            return folder.pairs(info)
    pairs = load_source(on, options, library=library)
    info = snapshot_of(pairs.on, catalog, library)
    if info and info.group and not pairs.group and info.fingerprint == pairs.fingerprint:
        with suppress(StoreError):
            return folder.pairs(info)
    return pairs


def snapshot_of(ref: str, catalog: Catalog, library: Library) -> SetInfo | None:
    """The study's own copy of the set that `ref` names."""
    current = {info.on: info for info in catalog.sets if info.current}
    splits = ["test", "validation", "matched", "holdout", "all"]
    if ref in BUILT_IN:
        splits = [library.find(ref)[0].default_split() or "test"]
    usual = (current.get(f"{ref}:{split}") for split in splits)
    return current.get(ref) or next((info for info in usual if info and info.labelled), None)
