"""The set that a verb's `on` means."""

from collections.abc import Mapping
from typing import Any

from seedwise.api.importing import _set
from seedwise.data.library import Library
from seedwise.data.pairs import PairSet
from seedwise.store.folder import Folder


def set_for(on: Any, options: Mapping[str, Any] | None, folder: Folder) -> PairSet:
    return _set(on, options, folder, folder.catalog_or_empty(), Library())
