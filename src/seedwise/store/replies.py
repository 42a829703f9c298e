"""A run's replies from an endpoint. Each is stored as it arrives, since it was paid for."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from seedwise.store import files
from seedwise.store.folder import short_hash
from seedwise.store.prompt_records import Reply
from seedwise.store.run_folder import REDO


def request_id(filled_prompt: str) -> str:
    """Hash the prompt, which is the only part of a request that varies within a run."""
    return short_hash(filled_prompt)


def stored(path: Path) -> Iterator[Reply]:
    """Yield the stored replies. A line that a crash cut short is skipped, and so asked again."""
    try:
        with path.open("rb") as file:
            for line in file:
                with suppress(ValidationError):
                    yield Reply.model_validate_json(line)
    except FileNotFoundError:
        return
    except OSError as error:
        raise files.read_error(path, error, REDO) from error


def add(path: Path, *new: Reply) -> None:
    """Append replies to the file. Only one process may write to it at a time."""
    try:
        with path.open("ab+") as file:
            file.seek(max(0, file.tell() - 1))
            opening = b"" if file.read(1) in (b"", b"\n") else b"\n"
            file.write(opening + "".join(f"{reply.model_dump_json()}\n" for reply in new).encode())
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise files.WriteError(path, error) from error
