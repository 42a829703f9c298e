"""Changes a study folder while no other command works in it, either completely or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from seedwise.errors import StoreError, unknown
from seedwise.operations.housekeeping.queued import require_none_queued
from seedwise.store import files, usage
from seedwise.store.catalog import Catalog, Condition
from seedwise.store.folder import Folder


@contextmanager
def exclusive_access(folder: Folder) -> Iterator[Catalog]:
    """Lock an idle folder and yield its catalog. A command that starts meanwhile waits."""
    folder.catalog()  # raises if this is no study folder, before locking would create one
    with folder.locked() as catalog:
        if folder.has_work():
            raise StoreError(
                f"Nothing was changed, since a study is running in {folder.path}. Let it end, or "
                "stop it with Ctrl-C and resume it later."
            )
        require_none_queued(folder)
        yield catalog


@contextmanager
def committing(
    folder: Folder, catalog: Catalog, command: list[str], paths: Iterable[str]
) -> Iterator[None]:
    """Write a journal, run the block and commit `catalog`. Use it within `exclusive_access`.

    `paths` are all the files that the block adds, and all that `catalog` no longer uses.
    """
    journal = usage.Journal(command=command, paths=sorted(paths))
    files.write_record(folder.path / usage.JOURNAL, journal)
    try:
        yield
        folder.commit(catalog)
    finally:
        usage.apply_journal(folder.path, folder.catalog())


def conditions_of_model(catalog: Catalog, model: str) -> list[Condition]:
    """Return the conditions of the model that the user named, or raise if there are none."""
    conditions = catalog.conditions
    if named := [condition for condition in conditions if condition.model == model]:
        return named
    raise unknown("model", model, (condition.model for condition in conditions))
