"""The user's cache folder, and downloads that are stored there completely or not at all."""

import hashlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from seedwise.errors import DataError
from seedwise.version import __version__

if TYPE_CHECKING:
    from requests import RequestException

log = logging.getLogger(__name__)

HEADERS = {"User-Agent": f"seedwise/{__version__}"}  # Zenodo may block the default agent
TIMEOUT_SECONDS = 9  # of silence from a server; three times as long once it has sent something
PAUSES = (1, 2)  # seconds before each further attempt
_LARGE_FILE_BYTES = 100e6  # a file this large is not fetched again for a wrong checksum


def cache_dir() -> Path:
    if chosen := os.environ.get("SEEDWISE_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("seedwise")


@dataclass(frozen=True)
class Download:
    """A file to download. All of its addresses must serve the same bytes."""

    name: str
    sha256: str
    urls: tuple[str, ...]  # tried in turn

    @property
    def path(self) -> Path:
        return cache_dir() / "downloads" / self.sha256[:12] / self.name


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Let only this process write `path`. The lock is released if the process dies."""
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


def fetch_first(choices: Sequence[Sequence[Download]], local_copy: str) -> int:
    """Download the first list of files that is available in full, and return its position.

    A list that is already cached is preferred, so that a command keeps reading the same files.
    `local_copy` tells a user without internet what to put in data.toml.
    """
    for number, downloads in enumerate(choices):
        if all(map(_is_cached, downloads)):
            return number
    problems = ["SEEDWISE_OFFLINE is set"]
    if os.environ.get("SEEDWISE_OFFLINE", "0") in ("", "0"):
        problems = []
        for number, downloads in enumerate(choices):
            if all(_download_from_any_url(download, problems) for download in downloads):
                return number
    first = choices[0][0]
    raise DataError(
        f"Cannot download {first.name}: {'; '.join(problems)}.\n"
        f"  Get {first.urls[0]} another way and save it as {first.path}.\n"
        f"  Or set SEEDWISE_DATA to a folder whose data.toml names a local copy:\n{local_copy}"
    )


def _is_cached(download: Download) -> bool:
    try:
        with download.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == download.sha256
    except OSError:
        return False


def _download_from_any_url(download: Download, problems: list[str]) -> bool:
    """Try each address until one works, and return whether one did. Failures go in `problems`."""
    with locked(download.path):
        for left_behind in download.path.parent.glob("tmp*"):  # by a process that was killed
            left_behind.unlink()
        for url in download.urls:
            if problems:
                log.info("Trying %s.", url)
            if (problem := _download_with_retries(download, url)) is None:
                return True
            problems.append(problem)
    return False


def _download_with_retries(download: Download, url: str) -> str | None:
    """Download a file into the cache. Return what went wrong, or None on success."""
    import requests

    progress = _DownloadLog(download.name)
    for pause in (0, *PAUSES):
        time.sleep(pause)
        try:
            _download_once(download, url, progress)
            return None
        except requests.RequestException as error:
            problem, is_transient = _describe_failure(url, error)
        except ValueError:
            problem = f"the file at {url} does not have the expected checksum"
            is_transient = progress.total < _LARGE_FILE_BYTES
        if not is_transient:
            break
    return problem


def probe(url: str) -> str | None:
    """Return what is wrong with an address, or None. The file is not downloaded."""
    import requests

    try:
        with requests.get(url, headers=HEADERS, timeout=TIMEOUT_SECONDS, stream=True) as response:
            response.raise_for_status()
    except requests.RequestException as error:
        return _describe_failure(url, error)[0]
    return None


def _describe_failure(url: str, error: "RequestException") -> tuple[str, bool]:
    """Return what went wrong, and whether the failure may be transient."""
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"{url} answered {status}", status >= 500 or status == 429
    if isinstance(error, requests.exceptions.ProxyError):
        return f"the proxy (HTTPS_PROXY or HTTP_PROXY) did not connect to {url}", False
    if isinstance(error, requests.Timeout):
        return f"{url} did not answer in time", False
    return f"the connection to {url} failed ({type(error).__name__})", True


def _download_once(download: Download, url: str, progress: "_DownloadLog") -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    seconds = TIMEOUT_SECONDS * (3 if progress.has_begun else 1)
    progress.reset()
    http = pooch.HTTPDownloader(progress, chunk_size=1 << 18, timeout=seconds, headers=HEADERS)

    def downloader(url: str, scratch: str, store: object) -> None:
        Path(scratch).unlink()  # pooch's file is private, while a new file follows the umask
        http(url, scratch, store)

    checksum, folder = f"sha256:{download.sha256}", download.path.parent
    pooch.retrieve(url, checksum, download.name, folder, downloader=downloader)


class _DownloadLog:
    """Logs a download's progress as plain lines. It has the methods of tqdm that pooch calls."""

    def __init__(self, name: str) -> None:
        self.total = 0
        self._name = name
        self._done = 0
        self.has_begun = False
        self._reported = -float("inf")

    def update(self, size: int) -> None:
        self._done += size
        self.has_begun = True
        if time.monotonic() - self._reported > 5:
            self._reported = time.monotonic()
            done = min(self._done, self.total or self._done)
            of_total = f" of {self.total / 1e6:,.1f}" if self.total else ""
            log.info("Downloading %s: %s%s MB", self._name, f"{done / 1e6:,.1f}", of_total)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        self.reset()
