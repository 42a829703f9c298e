"""Housekeeping in a study folder."""

from pathlib import Path

from seedwise.api import arguments
from seedwise.api.arguments import Names
from seedwise.api.commands import returns_frame
from seedwise.operations.housekeeping import clean, merge, pack, remove, rename
from seedwise.results.select import require_whole_model
from seedwise.results.table import Table
from seedwise.store.folder import Folder


@returns_frame
def folder_rename(directory: str | Path, old: str, new: str) -> Table:
    """Rename a model, with its windowed variants, its ONNX exports and its `[settle]` design.

    >>> seedwise.folder_rename("results/study", "wild", "steep")
    """
    return rename.rename(_folder_with_whole_model(directory, old), old, new)


@returns_frame
def folder_remove(directory: str | Path, model: str, *, yes: bool = False) -> Table:
    """List a model's runs and the sets that no other model uses. With `yes`, delete them.

    >>> seedwise.folder_remove("results/study", "dam")
    """
    return remove.remove(_folder_with_whole_model(directory, model), model, yes)


@returns_frame
def folder_merge(directory: str | Path, other: str | Path) -> Table:
    """Add the seeds, models and sets of the folder `other`. Conflicting names are refused.

    >>> seedwise.folder_merge("results/study", "from-a-co-author")  # doctest: +SKIP
    """
    return merge.merge(Folder(directory), Folder(other))


@returns_frame
def folder_clean(directory: str | Path, *, yes: bool = False) -> Table:
    """List the cache and the files that no model needs. With `yes`, delete them.

    >>> seedwise.folder_clean("results/study")
    """
    return clean.clean(Folder(directory), yes)


@returns_frame
def folder_pack(
    directory: str | Path, out: str | Path, *, text: bool = True, keep: Names = None
) -> Table:
    """Copy the results to a new folder, without weights, cache, local paths or addresses.

    Args:
        text: Include the sets' texts, ids and other columns.
        keep: With `--no-text`: keep this column.

    >>> seedwise.folder_pack("results/study", "for-review", text=False)
    """
    columns = arguments.names(keep, is_known=lambda name: True)  # `pack` knows the columns
    return pack.pack(Folder(directory), Folder(out), text, columns)


def _folder_with_whole_model(directory: str | Path, model: str) -> Folder:
    folder = Folder(directory)
    require_whole_model(folder.catalog().conditions, model)
    return folder
