"""Lists, shows and downloads data sets."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from seedwise.api import arguments
from seedwise.api.commands import returns_frame
from seedwise.data import checks, vectors
from seedwise.data.formats.binary import from_frame
from seedwise.data.formats.read import is_path
from seedwise.data.library import Library, load_source
from seedwise.data.local_copies import read_tables
from seedwise.data.pairs import OUT_OF_SCOPE, PairSet, shown_labels
from seedwise.data.sets import NamedSet
from seedwise.data.stress import stressed
from seedwise.data.unsupported_targets import advice_on_indicator_columns
from seedwise.errors import DataError, SpecError
from seedwise.keys import SetKey
from seedwise.results.fields import set_column
from seedwise.results.table import Table
from seedwise.wording import capital, count, listing

log = logging.getLogger(__name__)


@returns_frame
def data_list(*, study: str | Path | None = None) -> Table:
    """List the data sets that are built in, under SEEDWISE_DATA, or in the `study` file.

    >>> seedwise.data_list()[["name", "licence"]]
    """
    library = _library_for_study(study)
    frame = pd.DataFrame([_describe_set(library.find(name)[0]) for name in library.names()])
    return Table(frame, shown=["name", "splits", "slices", "source", "licence", "citation"])


@returns_frame
def data_show(
    set: Any, *, study: str | Path | None = None, options: Mapping[str, Any] | None = None
) -> Table:
    """Return a set's rows as seedwise reads them. The notes give class balance and duplicates.

    Args:
        set: A name, a path, a frame or a Hugging Face data set.
        study: Also use the `[data.NAME]` tables of this study file.
        options: How to read the set: the keys of a `[data.NAME]` table.

    >>> seedwise.data_show("test.csv", options={"label": "label"})
    """
    library = _library_for_study(study)
    set, edit = _source_and_stress(set, library)
    pairs = load_source(set, options, labelled=False, library=library)
    shown = stressed(pairs, edit) if edit else pairs
    notes = [*_summary_lines(shown), *(note.text for note in shown.notes)]
    if is_path(set) and pairs.split not in ("train", "all"):
        named = library.find(str(set), labelled=False, options=options)[0]
        if "train" in named.splits and named.at_hand("train"):
            seen = checks.overlap(named.split("train"), pairs)
            train = SetKey(pairs.name, "train")
            notes.append(f"{capital(pairs.unit)}s that also occur in {train}: {seen:,}.")
    rows = shown.rows.assign(label=shown_labels(shown.rows, shown.out_of_scope))
    rows = rows.drop(columns=OUT_OF_SCOPE, errors="ignore")
    return Table(rows, [*notes], fields=[*map(set_column, rows.columns)])


@returns_frame
def data_artefacts(
    set: Any, *, study: str | Path | None = None, options: Mapping[str, Any] | None = None,
    cluster: str | None = None, top: int | None = None,
) -> Table:  # fmt: skip
    """List the words that give a label away, strongest first. A name means the training split.

    Args:
        set: A name, a path, a frame or a Hugging Face data set.
        study: Also use the `[data.NAME]` tables of this study file.
        options: How to read the set: the keys of a `[data.NAME]` table.
        cluster: Cluster the confidence intervals and tests on this column, whose rows are not
            independent. Default: the set's group column. `row` turns clustering off.
        top: Only this many words. Default: 20, but all in JSON, CSV and Python.

    >>> seedwise.data_artefacts("test.csv")[["word", "label", "z"]]
    """
    from seedwise.tables.artefacts import artefacts

    library, top = _library_for_study(study), arguments.positive("top", top)
    set, edit = _source_and_stress(set, library)
    if is_path(set):
        named, split = library.find(str(set), options=options)
        if split is None and "train" in named.splits:
            set = str(SetKey(named.name, "train"))
    pairs = load_source(set, options, library=library)
    return artefacts(stressed(pairs, edit) if edit else pairs, cluster, top)


@returns_frame
def data_fetch(set: str) -> Table:
    """Download a built-in set or GloVe vectors for offline use. Return a row for each file.

    >>> seedwise.data_fetch("sick")  # doctest: +SKIP
    """
    if set in vectors.KNOWN:
        return Table(pd.DataFrame([{"name": set, "path": str(vectors.archive(set))}]))
    named, split = Library().find(set)
    rows = [
        {
            "on": pairs.on,
            "rows": len(pairs.rows),
            "labelled": pairs.labelled,
            "official_rows": pairs.official_rows,
            "path": ", ".join(map(str, named.paths(pairs.split))),
        }
        for pairs in map(named.split, [split] if split else named.splits)
    ]
    return Table(pd.DataFrame(rows).astype({"official_rows": "Int64"}))


def _source_and_stress(set: Any, library: Library) -> tuple[Any, str | None]:
    """Split off any stress edit. A path starts at the working folder, not at the study file's."""
    set, edit = library.without_stress(set) if isinstance(set, str) else (set, None)
    is_local_path = is_path(set) and (Path(set).is_file() or "/" in str(set))
    return Path(set).absolute() if is_local_path and Path(set).exists() else set, edit


def _library_for_study(study: str | Path | None) -> Library:
    if study is None:
        return Library()
    path = Path(study).expanduser().absolute()
    if path.is_dir():
        raise SpecError(f"{study} is a folder. Give the study's TOML file.")
    tables = read_tables(path)
    return Library(tables.sets, tables.folder)


def _describe_set(named: NamedSet) -> dict[str, Any]:
    builtin = named.builtin
    source = "local files"
    if not named.is_local:
        source = "cache" if all(map(named.at_hand, named.splits)) else "download"
    published = builtin.splits if builtin else {}
    try:
        splits = ", ".join(named.splits)
    except DataError as error:  # one unreadable set must not hide the others
        log.warning("%s", error)
        splits = None
    return {
        "name": named.name,
        "title": builtin.title if builtin else None,
        "splits": splits,
        "official_rows": ", ".join(f"{k} {v.rows}" for k, v in published.items() if v.rows) or None,
        "labels": ", ".join(builtin.labels if builtin else named.spec.labels or ()) or None,
        "slices": ", ".join(builtin.slices if builtin else ()) or None,
        "source": source,
        "licence": builtin.licence if builtin else None,
        "citation": builtin.credit if builtin else None,
    }


def _summary_lines(pairs: PairSet) -> list[str]:
    counts = checks.balance(pairs)
    shares = [f"{name} {n:,} ({n / pairs.labelled:.1%})" for name, n in counts.items() if n]
    rows, units = count(len(pairs.rows), pairs.unit), f"{capital(pairs.unit)}s"
    if pairs.out_of_scope:
        rows += f', with {pairs.out_of_scope_rows:,} out of scope ("{pairs.out_of_scope}")'
        rows += f" and {pairs.labelled:,} in classes" if shares else ""
    lines = [f"{pairs.on} has {rows}{': ' + listing(shares) if shares else ''}."]
    if not (pairs.labels or pairs.out_of_scope_rows):
        lines.append(
            "No labels were found. If a column holds them, name it with --label-column."
            + advice_on_indicator_columns(
                from_frame(pairs.rows[:1000].drop(columns=["row", "id"]), "")
            )
        )
    elif unlabelled := len(pairs.rows) - pairs.judged:
        lines.append(f"{units} with no label, which get predictions but no score: {unlabelled:,}.")
    lines.append(f"{units} that repeat an earlier one: {checks.duplicates(pairs):,}.")
    return lines
