"""Changing a folder while nothing else works in it, whole or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from seedwise.errors import StoreError
from seedwise.operations.housekeeping.queued import require_none_queued
from seedwise.store import files, usage
from seedwise.store.catalog import Catalog
from seedwise.store.folder import Folder


@contextmanager
def alone_in(folder: Folder) -> Iterator[Catalog]:
    """Yield the catalog. A command that starts meanwhile waits, and reads it afterwards."""
    folder.catalog()  # so that no folder is made
    with folder.locked() as catalog:
        if folder.has_work():
            raise StoreError(
                f"Nothing was changed, since a study is running in {folder.path}. Let it end, or "
                "stop it with Ctrl-C: it can go on later."
            )
        require_none_queued(folder)
        yield catalog


@contextmanager
def committing(
    folder: Folder, catalog: Catalog, command: list[str], paths: Iterable[str]
) -> Iterator[None]:
    """Within `alone_in`. `paths` are all that the block adds, and all that `catalog` drops."""
    journal = usage.Journal(command=command, paths=sorted(paths))
    files.write_record(folder.path / usage.JOURNAL, journal)
    try:
        yield
        folder.commit(catalog)
    finally:
        usage.conclude(folder.path, folder.catalog())


def was_begun(folder: Folder, command: list[str]) -> bool:
    """Whether this very command was killed here. To be asked before `alone_in` concludes it."""
    folder.catalog()
    folder.require_inside()
    journal = usage.journal_in(folder.path)
    return journal is not None and journal.command == command
