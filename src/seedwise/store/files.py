"""Atomic writes, and reads that notice damage. A `cure` tells the user what to do about damage."""

import errno
import json
import os
import shutil
import stat
import time
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from seedwise.errors import StoreError

Record = TypeVar("Record", bound=BaseModel)
PARTIAL = ".partial"
_PAUSES = (0.02, 0.05, 0.1, 0.3, 0.5, 1.0)  # seconds, after each refused replacement
_MAY_TOUCH = ContextVar("may_touch", default=True)


class DamagedFileError(StoreError):
    def __init__(self, path: Path, cure: str) -> None:
        super().__init__(f"{path} is damaged. {cure}")
        # `run` checks only the files that have changed since its last check.
        with suppress(OSError):
            if _MAY_TOUCH.get():
                os.utime(path)


@contextmanager
def without_touching() -> Iterator[None]:
    """Leave even a damaged file's modification time alone, as in someone else's folder."""
    token = _MAY_TOUCH.set(False)
    try:
        yield
    finally:
        _MAY_TOUCH.reset(token)


def read_error(path: Path, error: Exception, cure: str) -> StoreError:
    """Return the error for a failed read.

    Damaged files are deleted and redone, so no other cause may be reported as damage.
    """
    if isinstance(error, OSError) and error.errno:
        return StoreError(
            f"Cannot read {path}: {os.strerror(error.errno)}. Fix that and run the same command "
            "again."
        )
    problems = error.errors() if isinstance(error, ValidationError) else []
    if problems and all(problem["type"] == "literal_error" for problem in problems):
        field, value = problems[0]["loc"][-1], problems[0]["input"]
        return StoreError(
            f'{path} has the {field} "{value}", which this release of seedwise does not know. The '
            "file seems to come from a later release: upgrade seedwise."
        )
    return DamagedFileError(path, cure)


class WriteError(StoreError):
    def __init__(self, path: Path, cause: Exception) -> None:
        # safetensors reports the system's error as text only.
        full = any(os.strerror(code) in str(cause) for code in (errno.ENOSPC, errno.EDQUOT))
        reason = "the disk is full. Free some space" if full else f"{cause}. Fix that"
        super().__init__(
            f"Cannot write {path}: {reason} and run the same command again. Finished work is kept."
        )


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path to fill with a file or folder, which then takes the place of `path`."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if durable:
            mode = _default_mode(scratch)
            for written in filter(Path.is_file, [scratch, *scratch.rglob("*")]):
                with suppress(OSError):  # some file systems have no modes
                    written.chmod(mode)
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        if scratch.is_dir():
            remove(path)
        move(scratch, path)
    except Exception as error:
        if isinstance(error, OSError) or type(error).__name__ == "SafetensorError":
            raise WriteError(path, error) from error
        raise
    finally:
        remove(scratch)


def _default_mode(scratch: Path) -> int:
    """Return the permissions that the umask gives a new file. safetensors ignores the umask."""
    probe = scratch.with_name(f".mode{scratch.name}")
    probe.touch()
    try:
        return stat.S_IMODE(probe.stat().st_mode)
    finally:
        probe.unlink()


def move(scratch: Path, path: Path) -> None:
    """Replace `path`, and retry while Windows refuses because another program has it open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            scratch.replace(path)
            return
        time.sleep(pause)
    scratch.replace(path)


def remove(path: Path) -> None:
    """Delete a file or a folder. Of a link, only the link is deleted."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def discard(path: Path) -> None:
    """Delete like `remove`, but rename a folder first, so that a kill leaves no partial one."""
    aside = path.with_name(f".{path.name}.00000000{PARTIAL}")
    try:
        remove(aside)  # left by an earlier attempt
        if path.is_dir():
            move(path, aside)
            path = aside
        remove(path)
    except OSError as error:
        raise WriteError(path, error) from error


def link_or_copy(folder: Path, path: Path) -> None:
    """Copy a folder of files that never change, by hard links where those are possible."""
    with replacing(path) as scratch:
        scratch.mkdir()
        for file in filter(Path.is_file, folder.iterdir()):
            try:
                (scratch / file.name).hardlink_to(file)
            except OSError:
                shutil.copyfile(file, scratch / file.name)


def copy(file: Path, path: Path) -> None:
    with replacing(path) as scratch:
        shutil.copyfile(file, scratch)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file without flushing it to disk, which suits what a command can make again."""
    with replacing(path, durable=False) as scratch:
        scratch.write_bytes(content)


def write_record(path: Path, record: BaseModel, durable: bool = True) -> None:
    with replacing(path, durable) as scratch:
        scratch.write_text(record.model_dump_json(indent=1) + "\n", encoding="utf-8")


def read_record(path: Path, kind: type[Record], cure: str) -> Record | None:
    """Read the record in a JSON file, or return None if there is no such file."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise read_error(path, error, cure) from error


def write_parquet(path: Path, table: pa.Table, facts: dict[str, Any] | None = None) -> None:
    """Write a table, with `facts` in the file's metadata so that both are committed together."""
    table = table.replace_schema_metadata({"seedwise": json.dumps(facts or {})})
    with replacing(path) as scratch:
        pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)


def read_parquet(
    path: Path, cure: str, columns: Sequence[str] | None = None, coded: Sequence[str] = ()
) -> tuple[pa.Table, dict[str, Any]]:
    """Read a file's rows and facts. The columns in `coded` are read as dictionary arrays."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True, read_dictionary=coded) as file:
            table = file.read(columns, use_threads=False)
            return table, json.loads(file.schema_arrow.metadata[b"seedwise"])
    except FileNotFoundError:
        raise StoreError(f"{path} is missing. {cure}") from None
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise read_error(path, error, cure) from error


def total_bytes(folder: Path) -> int:
    """Return the size of the files in a folder and its subfolders."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def checksums(folder: Path) -> dict[str, str]:
    """Return the CRC-32 of each file in a folder."""
    by_name = {}
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        crc = 0
        with path.open("rb") as file:
            while block := file.read(2**24):
                crc = zlib.crc32(block, crc)
        by_name[path.name] = f"{crc:08x}"
    return by_name
