"""What sets there are, and their rows as they are read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from seedwise.api.commands import returns_frame
from seedwise.data import checks, vectors
from seedwise.data.formats.read import is_path
from seedwise.data.library import Library, load_source
from seedwise.data.local_copies import read_tables
from seedwise.data.pairs import PairSet
from seedwise.data.sets import NamedSet
from seedwise.errors import SpecError
from seedwise.tables.table import Table
from seedwise.wording import capital, listing


@returns_frame
def data_list(*, study: str | Path | None = None) -> Table:
    """A row for each set: built in, under SEEDWISE_DATA, or in the `study` file.

    >>> seedwise.data_list()[["name", "licence"]]
    """
    library = _library(study)
    frame = pd.DataFrame([_described(library.find(name)[0]) for name in library.names()])
    return Table(frame, shown=["name", "splits", "slices", "source", "licence", "citation"])


@returns_frame
def data_show(
    set: Any, *, study: str | Path | None = None, options: Mapping[str, Any] | None = None
) -> Table:
    """A set's rows as seedwise reads them. `attrs["notes"]` gives its balance and duplicates.

    Args:
        set: A name, a path, a pandas frame or a Hugging Face data set.
        study: A study file whose `[data.NAME]` tables apply.
        options: How to read it: the keys of a `[data.NAME]` table.

    >>> seedwise.data_show("test.csv", options={"label": "label"})
    """
    library = _library(study)
    if is_path(set) and Path(set).is_file():
        set = Path(set).absolute()  # relative to here, not to the study file
    pairs = load_source(set, options, labelled=False, library=library)
    notes = [*_summary(pairs), *pairs.notes]
    if is_path(set) and pairs.split not in ("train", "all"):
        named = library.find(str(set), labelled=False, options=options)[0]
        if "train" in named.splits and named.at_hand("train"):
            seen = checks.overlap(named.split("train"), pairs)
            notes.append(f"{capital(pairs.unit)}s that also occur in {pairs.name}:train: {seen:,}.")
    return Table(pairs.rows.copy(), [*notes], verbatim=list(pairs.rows.columns))


@returns_frame
def data_fetch(set: str) -> Table:
    """Download a built-in set, or known word vectors, for use offline. A row for each file.

    >>> seedwise.data_fetch("sick")  # doctest: +SKIP
    """
    if set in vectors.KNOWN:
        return Table(pd.DataFrame([{"name": set, "path": str(vectors.archive(set))}]))
    named, split = Library().find(set)
    rows = []
    for pairs in map(named.split, [split] if split else named.splits):
        rows.append(
            {
                "on": pairs.on,
                "rows": len(pairs.rows),
                "labelled": pairs.labelled,
                "official_rows": pairs.official_rows,
                "path": ", ".join(map(str, named.paths(pairs.split))),
            }
        )
    return Table(pd.DataFrame(rows).astype({"official_rows": "Int64"}))


def _library(study: str | Path | None) -> Library:
    if study is None:
        return Library()
    path = Path(study).expanduser().absolute()
    if path.is_dir():
        raise SpecError(f"{study} is a folder. Give the study's TOML file.")
    tables = read_tables(path)
    return Library(tables.sets, tables.folder)


def _described(named: NamedSet) -> dict[str, Any]:
    builtin = named.builtin
    source = "local files"
    if named.is_downloaded:
        source = "cache" if all(map(named.at_hand, named.splits)) else "download"
    published = builtin.splits if builtin else {}
    return {
        "name": named.name,
        "title": builtin.title if builtin else None,
        "splits": ", ".join(named.splits),
        "official_rows": ", ".join(f"{k} {v.rows}" for k, v in published.items() if v.rows) or None,
        "labels": ", ".join(builtin.labels if builtin else named.spec.labels or ()) or None,
        "slices": ", ".join(builtin.slices if builtin else ()) or None,
        "source": source,
        "licence": builtin.licence if builtin else None,
        "citation": builtin.citation if builtin else None,
    }


def _summary(pairs: PairSet) -> list[str]:
    counts = checks.balance(pairs)
    shares = [f"{name} {n:,} ({n / pairs.labelled:.1%})" for name, n in counts.items() if n]
    rows, units = f"{len(pairs.rows):,} {pairs.unit}s", f"{capital(pairs.unit)}s"
    lines = [f"{pairs.on} has {rows}{': ' + listing(shares) if shares else ''}."]
    if not pairs.labels:
        lines.append("No labels were found. If a column holds them, name it with --label-column.")
    elif unlabelled := len(pairs.rows) - pairs.labelled:
        lines.append(f"{units} with no label, which get predictions but no score: {unlabelled:,}.")
    lines.append(f"{units} that repeat an earlier one: {checks.duplicates(pairs):,}.")
    return lines
