"""The user's cache, and downloads into it that land whole or not at all."""

import hashlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from seedwise.errors import DataError

log = logging.getLogger(__name__)

RETRIES = 2
TIMEOUT_SECONDS = 30


def cache_dir() -> Path:
    chosen = os.environ.get("SEEDWISE_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("seedwise")


@dataclass(frozen=True)
class Download:
    name: str
    sha256: str
    urls: tuple[str, ...]  # tried in turn; the checksum holds for all

    @property
    def path(self) -> Path:
        return cache_dir() / "downloads" / self.sha256[:12] / self.name


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only process that writes `path`. The lock ends with its holder."""
    lock = FileLock(path.with_name(f"{path.name}.lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=2)
        except Timeout:
            log.info("Waiting for another process that is preparing %s.", path.name)
            lock.acquire()
        yield
    except OSError as error:
        raise DataError(
            f"Cannot write to the cache at {path.parent}: {error.strerror or error}. "
            "Free some space, or set SEEDWISE_CACHE to another folder."
        ) from error
    finally:
        lock.release()


def fetch(download: Download, local_copy: str) -> Path:
    """The checked file. `local_copy` tells a user without internet what to put in data.toml."""
    if _is_whole(download):
        return download.path
    problem = "SEEDWISE_OFFLINE is set"
    if os.environ.get("SEEDWISE_OFFLINE", "0") in ("", "0"):
        with locked(download.path):
            for left_behind in download.path.parent.glob("tmp*"):  # by a process that was killed
                left_behind.unlink()
            problems = []
            for url in download.urls:
                if (failure := _retrieve(download, url)) is None:
                    return download.path
                problems.append(failure)
            problem = "; ".join(problems)
    raise DataError(
        f"Cannot download {download.name}: {problem}.\n"
        f"  Get {download.urls[0]} another way and save it as {download.path}.\n"
        f"  Or set SEEDWISE_DATA to a folder whose data.toml names a local copy:\n{local_copy}"
    )


def _is_whole(download: Download) -> bool:
    try:
        with download.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == download.sha256
    except OSError:
        return False


def _retrieve(download: Download, url: str) -> str | None:
    """None if the file is now in the cache, and else what went wrong."""
    import pooch
    import requests

    pooch.get_logger().setLevel(logging.WARNING)
    store = pooch.create(
        download.path.parent,
        base_url="",
        registry={download.name: f"sha256:{download.sha256}"},
        urls={download.name: url},
        retry_if_failed=RETRIES,
    )
    downloader = pooch.HTTPDownloader(
        progressbar=_Progress(download.name), chunk_size=1 << 18, timeout=TIMEOUT_SECONDS
    )
    try:
        store.fetch(download.name, downloader=downloader)
    except requests.HTTPError as error:
        return f"{url} answered {getattr(error.response, 'status_code', 'with an error')}"
    except requests.RequestException as error:
        return f"the connection to {url} failed ({type(error).__name__})"
    except ValueError:
        return f"the file at {url} does not have the expected checksum"
    return None


class _Progress:
    """The part of tqdm's interface that pooch uses, as plain lines that also suit a log file."""

    def __init__(self, name: str) -> None:
        self.total = 0
        self._name = name
        self._done = 0
        self._reported = -float("inf")

    def update(self, size: int) -> None:
        self._done += size
        if time.monotonic() - self._reported > 5:
            self._reported = time.monotonic()
            done = min(self._done, self.total or self._done)
            whole = f" of {self.total / 1e6:,.1f}" if self.total else ""
            log.info("Downloading %s: %s%s MB", self._name, f"{done / 1e6:,.1f}", whole)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        self.reset()
