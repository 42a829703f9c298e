"""Loads the set that `evaluate`, `import` or `predict` is given."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from seedwise.api import arguments, study_files
from seedwise.data import checks, stress
from seedwise.data.builtin import BUILT_IN
from seedwise.data.formats.read import is_path
from seedwise.data.label_column import LETTERS, label_key
from seedwise.data.library import Library, load_source, longer_names
from seedwise.data.local_copies import data_spec
from seedwise.data.new_rows import read_new_rows
from seedwise.data.pairs import PairSet, other_columns
from seedwise.data.sets import CROSS_VALIDATED, WHOLE
from seedwise.errors import SpecError, StoreError, unknown
from seedwise.keys import SetKey, normalized_name
from seedwise.labels import is_same_task, nli_name
from seedwise.results.view import on_name
from seedwise.spec.data import NO_SUCH_LABEL
from seedwise.store import snapshots
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder
from seedwise.store.set_info import SetInfo
from seedwise.wording import listing

log = logging.getLogger(__name__)


def set_for(
    on: Any,
    options: Mapping[str, Any] | None,
    folder: Folder,
    library: Library | None = None,
    *,
    maps_answers: bool = True,
) -> PairSet:
    """Load a set that predictions will be stored on.

    A name means the study's snapshot if there is one, so that all runs meet the same rows.
    `maps_answers` is for an import, where `label_map` also renames the answers. That option is
    then allowed even if the set is not read again.
    """
    catalog, library = folder.catalog_or_empty(), library or Library()
    if is_list_of_sets(on, folder):
        if len(on) > 1:
            raise SpecError(f"Predictions are for one set, but got {listing(on)}. Give only one.")
        (on,) = on
    if isinstance(on, str):
        on, version = _stored_spelling(on, catalog, library)
        if version and not version.current:
            raise SpecError(
                f"{on_name(version)} is an earlier version of the set, and takes no new "
                f"predictions. Give {version.on}."
            )
    info = snapshot_of(on, catalog, library) if isinstance(on, str) else None
    source, edit = library.without_stress(on) if isinstance(on, str) else (on, None)
    if edit and (info is None or info.stress):
        plain = set_for(source, options, folder, library, maps_answers=maps_answers)
        if not any((s.on, s.fingerprint) == (plain.on, plain.fingerprint) for s in catalog.sets):
            raise SpecError(
                f"{on} is compared with {plain.on}, which the study lacks. Import or evaluate on "
                f"{plain.on} first."
            )
        return stress.stressed(plain, edit)
    keys = [key for key in options or () if key != "label_map" or not maps_answers]
    if stored := _stored_set(on, keys, folder, library):
        return stored
    pairs, options = _read_for_study(on, options, folder)
    if not pairs.judged and _may_hold_labels(pairs.rows):
        load_source(on, options, library=library)  # says how to name the column
    if pairs is not on and pairs.name not in library.names():
        pairs = _with_free_name(pairs, on, folder, catalog)
    info = snapshot_of(pairs.on, catalog, library)
    if info and info.fingerprint == pairs.fingerprint:
        with suppress(StoreError):
            return snapshots.keep_known_facts(pairs, folder.pairs(info))
    return pairs


def is_list_of_sets(on: Any, folder: Folder) -> bool:
    """Whether a list names sets. A list of files alone is one set, in parts."""
    if not isinstance(on, list | tuple) or not all(map(is_path, on)):
        return False
    known = {*Library().names(), *(info.name for info in folder.catalog_or_empty().sets)}
    names = (str(ref) for ref in on if not Path(ref).expanduser().is_file())
    return any(arguments.is_set(name, known) for name in names)


def _stored_spelling(ref: str, catalog: Catalog, library: Library) -> tuple[str, SetInfo | None]:
    """Return `ref` in its stored case and without @VERSION, and the version that it named."""
    known = {*library.names(), *(info.name for info in catalog.sets)}
    if ref in known:
        return ref, None
    key = library.parse(ref)
    is_file = arguments.is_set(key.name, ())
    if key.name not in known and not is_file and normalized_name(key.name) in known:
        key = replace(key, name=normalized_name(key.name))
    unversioned = str(replace(key, version=None))
    if not key.version or not (current := snapshot_of(unversioned, catalog, library)):
        return str(key), None
    versions = [info for info in catalog.sets if info.on == current.on]
    for info in versions:
        if info.fingerprint.startswith(key.version):
            return unversioned, info
    raise unknown("evaluated set", ref, map(on_name, versions))


def _stored_set(ref: Any, keys: Sequence[str], folder: Folder, library: Library) -> PairSet | None:
    """Load the snapshot that a name means. None if the set must be read from its source."""
    if not isinstance(ref, str):
        return None
    catalog = folder.catalog_or_empty()
    key = SetKey.parse(ref, {info.name for info in catalog.sets}.__contains__)
    name = key.name
    if name not in BUILT_IN and arguments.is_set(ref, ()):  # a file
        return None
    info, has_source = snapshot_of(ref, catalog, library), name in library.names()
    splits = [stored.on for stored in catalog.sets if stored.name == name and stored.current]
    if info is None and splits and not has_source and not Path(name).exists():
        raise SpecError(
            f"The study keeps the rows of {listing(splits)}, and has no "
            f"{'such split as' if key.split else 'labelled split of'} {ref}. Give one of those "
            "names, or the set's file."
        )
    if info is None or (keys and has_source):
        return None
    if keys:
        raise SpecError(
            f"{info.on} is stored in the study as it was read, so the reading flags cannot apply "
            f"to it ({listing(keys)}). Leave them out, or give the set's file in place of its name."
        )
    if not info.has_text and not has_source:
        raise SpecError(f"This folder has no text of {info.on}. Give --on the set's file.")
    try:
        return folder.pairs(info)
    except StoreError:
        if has_source:  # a damaged snapshot is written anew from the original
            return None
        raise


def _read_for_study(
    source: Any, flags: Mapping[str, Any] | None, folder: Folder
) -> tuple[PairSet, Mapping[str, Any] | None]:
    """Call `_read_source`, with the out-of-scope label of any stored set for the same task."""
    catalog = folder.catalog_or_empty()
    learned = {label for training in catalog.training.values() for label in training.balance}
    stored = [
        info
        for info in catalog.sets
        if info.current and info.out_of_scope
        if info.name in catalog.training or info.out_of_scope not in learned  # it is now a class
    ]
    labels = list(dict.fromkeys(str(info.out_of_scope) for info in stored))
    pairs, options = _read_source(source, flags, folder, Library(out_of_scope=labels))
    is_named = pairs is source or pairs.name in Library().names() or "out_of_scope" in (flags or ())
    if is_named or pairs.out_of_scope is None:
        return pairs, options
    for info in stored:
        if info.out_of_scope == pairs.out_of_scope and is_same_task(info.labels, pairs.labels):
            log.info(
                f"{info.out_of_scope} is out of scope, as in {info.name}. Give `--out-of-scope "
                f"{NO_SUCH_LABEL}` to read it as a class."
            )
            return pairs, options
    return _read_source(source, flags, folder, Library())


def _read_source(
    source: Any, flags: Mapping[str, Any] | None, folder: Folder, library: Library
) -> tuple[PairSet, Mapping[str, Any] | None]:
    """Read a set from its source. Also return the options that it was read with."""
    given = data_spec(flags, "options").model_dump(exclude_unset=True)
    remembered = study_files.options_for(source, given, folder, library)
    options = flags if remembered is None else remembered
    pairs = load_source(source, options, labelled=False, library=library)
    is_from_file = is_path(source) and pairs.name not in library.names()
    if is_from_file and pairs.split != WHOLE and (remembered is None or given):
        whole = library.find(str(source), labelled=False, options=options)[0].whole()
        study_files.require_same_split(pairs, whole, folder, bool(given))
    return pairs, options


def _may_hold_labels(rows: pd.DataFrame) -> bool:
    """Whether a further column looks like labels, by its name or by its first values."""
    for name in other_columns(rows):
        values = [label_key(str(value)) for value in rows[name].head(20).dropna()]
        is_nli = all(nli_name(value) or value in LETTERS for value in values)
        if values and (is_nli or re.search("label|gold|class|verdict|target", name, re.IGNORECASE)):
            return True
    return False


def _with_free_name(pairs: PairSet, on: Any, folder: Folder, catalog: Catalog) -> PairSet:
    """Give the set another name if the study has unrelated rows under its name.

    Many files are called test.csv, and all frames `data`. Only a new version takes over a name.
    """
    current = {info.on: info for info in catalog.sets if info.current}
    if pairs.on not in current:
        return pairs
    longer = longer_names(Path(Library().parse(str(on)).name)) if is_path(on) else []
    numbered = (f"{pairs.name}-{number}" for number in count(2))
    for name in chain([pairs.name], longer, numbered):
        named = replace(pairs, name=name) if name != pairs.name else pairs
        info = current.get(named.on)
        if info is None:
            log.warning(
                f"The study has other {pairs.unit}s under the name {pairs.on}, so these are called "
                f"{named.on}."
            )
        if info is None or _is_version_of(pairs, info, folder):
            break
    return named


def _is_version_of(pairs: PairSet, info: SetInfo, folder: Folder) -> bool:
    """Whether `pairs` and the stored set share at least half of the smaller one's rows."""
    if info.fingerprint == pairs.fingerprint:
        return True
    try:
        return 2 * checks.overlap(folder.pairs(info), pairs) >= min(info.rows, len(pairs.rows))
    except StoreError:
        return False


def snapshot_of(ref: str, catalog: Catalog, library: Library) -> SetInfo | None:
    """Find the study's current copy of the set that `ref` names."""
    current = {info.on: info for info in catalog.sets if info.current}
    splits = [CROSS_VALIDATED, "test", "validation", "matched", "holdout", "all"]
    if ref in BUILT_IN:
        splits = [CROSS_VALIDATED, library.find(ref)[0].default_split() or "test"]
    usual = (current.get(str(SetKey(ref, split))) for split in splits)
    return current.get(ref) or next((info for info in usual if info and info.judged), None)


def new_pairs(pairs: Any, options: Mapping[str, Any] | None, folder: Folder) -> PairSet:
    """Load the rows to label. If the study has only a sample, the whole set is preferred."""
    library = Library()
    if isinstance(pairs, str):
        pairs, version = _stored_spelling(pairs, folder.catalog_or_empty(), library)
        if version and not options:
            return folder.pairs(version)
        if version:
            raise SpecError(
                f"{on_name(version)} is stored as it was read, so the reading flags cannot apply "
                "to it. Leave out the flags."
            )
    stored = _stored_set(pairs, list(options or ()), folder, library)
    if stored and not (stored.whole and stored.name in library.names()):
        return stored
    source, edit = library.without_stress(pairs) if isinstance(pairs, str) else (pairs, None)
    if edit:
        return stress.stressed(new_pairs(source, options, folder), edit)
    return read_new_rows(
        pairs, options, lambda rows, flags: _read_for_study(rows, flags, folder)[0]
    )
