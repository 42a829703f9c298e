"""Writing into a user's folder, where only the files that seedwise wrote may be replaced."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import RootModel

from seedwise.errors import SpecError
from seedwise.store import files
from seedwise.wording import listing

MANIFEST = ".seedwise-files.json"
_Manifest = RootModel[dict[str, list[str]]]  # by file name, the hashes of what seedwise wrote there


def write_all(folder: Path, contents: Mapping[str, bytes], cure: str) -> None:
    """Write every file, or none if one would replace a file that is not as seedwise left it."""
    written: dict[str, list[str]] = {}
    with suppress(OSError, ValueError):  # then no file counts as ours
        written = _Manifest.model_validate_json((folder / MANIFEST).read_bytes()).root
    new = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    existing = {name: _file_hash(folder / name) for name in new if os.path.lexists(folder / name)}
    accepted = {name: [new[name], *written.get(name, ())] for name in new}
    foreign = [name for name in existing if existing[name] not in accepted[name]]
    if foreign:
        raise SpecError(
            f"Nothing was written, since {folder} has files of the same names that seedwise did "
            f"not write, or that have been edited: {listing(foreign, most=5)}. {cure}"
        )
    # Until the end both contents count as ours, so that an interrupted command can be repeated.
    files.write_record(folder / MANIFEST, _Manifest(written | accepted), durable=False)
    for name, content in contents.items():
        if existing.get(name) != new[name]:
            files.write_bytes(folder / name, content)
    final = {name: [digest] for name, digest in new.items()}
    files.write_record(folder / MANIFEST, _Manifest(written | final), durable=False)


def _file_hash(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            return hashlib.sha256(path.read_bytes()).hexdigest()
    return None
