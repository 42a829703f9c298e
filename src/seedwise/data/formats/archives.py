"""Reads a file's bytes and unpacks them. The format is detected from content, not from names."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, cast

from seedwise.data.formats import limits
from seedwise.errors import DataError, suggestion
from seedwise.wording import listing

ZIP = b"PK\x03\x04"
_PACKED_ENDINGS = (".gz", ".bz2", ".xz", ".zip")
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


def plain_name(path: Path) -> PurePosixPath:
    """Return the file's name without the ending that compression added."""
    packed = path.suffix.lower() in _PACKED_ENDINGS
    return PurePosixPath(path.stem if packed else path.name)


@contextmanager
def open_unpacked(path: Path, member: str | None) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Yield a file's unpacked and raw streams. `member` is the end of a path in a zip archive."""
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(path.open("rb"))
            file: IO[bytes] = raw
            magic = raw.peek(10)
            if magic.startswith(b"\x1f\x8b"):
                file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
            elif magic.startswith(b"BZh") and magic[4:10] == b"1AY&SY":
                file = stack.enter_context(bz2.open(file))
            elif magic.startswith(b"\xfd7zXZ"):
                file = stack.enter_context(lzma.open(file))
            elif magic.startswith(ZIP):
                archive = stack.enter_context(zipfile.ZipFile(file))
                if any(name.startswith("xl/") or name == "mimetype" for name in archive.namelist()):
                    file.seek(0)  # a workbook is read as it is
                else:
                    file = stack.enter_context(archive.open(_find_member(path, archive, member)))
            yield file, raw
    except FileNotFoundError:
        neighbours = [entry.name for entry in path.parent.glob("*")]
        raise DataError(f"{path} does not exist.{suggestion(path.name, neighbours)}") from None
    except IsADirectoryError:
        raise DataError(f"{path} is a folder. Name the files in it.") from None
    except PermissionError:
        raise DataError(
            f"{path} cannot be read: permission is denied. Check the file's permissions."
        ) from None
    except (OSError, *_DAMAGE) as error:
        raise DataError(f"{path} is damaged or cut short ({error}). Copy it again.") from error


def _find_member(path: Path, archive: zipfile.ZipFile, wanted: str | None) -> zipfile.ZipInfo:
    files = [
        info
        for info in archive.infolist()
        if not info.is_dir() and not PurePosixPath(info.filename).name.startswith(".")
    ]
    matches = [info for info in files if f"/{info.filename}".endswith(f"/{wanted}")]
    matches = matches or (files if len(files) == 1 else [])
    if len(matches) != 1:
        names = listing(info.filename for info in files)
        advice = (
            f"The archive should hold exactly one {wanted}"
            if wanted
            else "Unpack it and name one file"
        )
        raise DataError(f"{path} holds {names}. {advice}.")
    if matches[0].flag_bits & 1:
        raise DataError(f"{path} needs a password. Unpack it first.")
    return matches[0]


def check_unpacked(source: object, packed: int, unpacked: int) -> None:
    """Refuse data that is too large when unpacked, or that was compressed suspiciously well."""
    if unpacked > limits.FILE_BYTES:
        raise DataError(
            f"{source} holds more than {limits.FILE_BYTES / 1024**3:g} GB. "
            "Drop unused columns or rows."
        )
    if unpacked > max(limits.RATIO_FROM_BYTES, limits.RATIO * packed):
        raise DataError(
            f"{source} unpacks to more than {limits.RATIO} times its size, which is unusual for "
            "real data. If you trust the file, unpack it first."
        )


def read_bytes(path: Path, member: str | None = None) -> bytes:
    """Read a whole file, unpacking it if it is compressed."""
    with open_unpacked(path, member) as (file, raw):
        check_unpacked(path, path.stat().st_size, path.stat().st_size)
        content = io.BytesIO()
        while block := file.read(1 << 22):
            content.write(block)
            check_unpacked(path, raw.tell() if raw.seekable() else content.tell(), content.tell())
        return content.getvalue()
