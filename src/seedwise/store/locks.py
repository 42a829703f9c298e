"""The operating system's file locks, which end with the process that holds them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from seedwise.store.files import WriteError


@contextmanager
def held(path: Path, seconds: float) -> Iterator[bool]:
    """Wait up to `seconds` for the lock, and yield whether it was acquired."""
    # A soft lock would outlive a killed worker, so a file system without real ones is an error.
    lock = FileLock(path, fallback_to_soft=False)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=seconds, poll_interval=0.02)
    except Timeout:
        pass
    except OSError as error:
        raise WriteError(path, error) from error
    try:
        yield lock.is_locked
    finally:
        lock.release()


def is_held(path: Path) -> bool:
    try:
        with held(path, seconds=0) as is_acquired:
            return not is_acquired
    except WriteError:  # a read-only folder cannot be asked
        return False
