"""Keeps a study folder, which may come from anyone, from leading to files outside itself."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from seedwise.data.cache import cache_dir
from seedwise.errors import StoreError

ALLOW = "SEEDWISE_ALLOW_PATHS"
HASH = r"[0-9a-f]{8,64}"
_SEEDWISE_NAME = re.compile(rf"{HASH}(\.parquet)?|text")
_SHARED = ("runs", "sets", "training")  # names that other tools' folders have too


def require_inside(
    root: Path, paths: Iterable[Path], skipped: Collection[str] = (), is_trusted: bool = True
) -> None:
    """Raise if a link at or below `paths` leaves `root`. Names in `skipped` are not checked.

    The places that the user has allowed count only if the folder `is_trusted`.
    """
    home, followed = _resolved(root), set()
    waiting = [(path, path.is_symlink()) for path in paths]
    while waiting:
        path, is_link = waiting.pop()
        if is_link:
            target = _resolved(path)
            if not (target.is_relative_to(home) or (is_trusted and _is_allowed(target))):
                cure = (
                    "Ask the folder's owner for a copy made with `seedwise folder pack`, which has "
                    "no links."
                )
                if is_trusted:
                    cure = (
                        "If you made the link, allow that place or a folder above it with the "
                        f"environment variable {ALLOW}={target}. If not, remove the link."
                    )
                raise StoreError(f"{path} is a link to {target}, outside the study folder. {cure}")
            if target in followed:
                continue
            followed.add(target)
        is_shared = path.name in _SHARED and path.parent == root
        # If the path cannot be read, the code that needs it reports that.
        with suppress(OSError), os.scandir(path) as children:
            waiting += [
                (Path(child.path), child.is_symlink())
                for child in children
                if (child.is_symlink() or child.is_dir())
                and child.name not in skipped
                and (not is_shared or _SEEDWISE_NAME.fullmatch(child.name))
            ]


def remember(path: Path) -> None:
    """Record that the user has named this file or folder, so that their studies may refer to it."""
    with suppress(OSError):
        _marker_file(path).parent.mkdir(parents=True, exist_ok=True)
        _marker_file(path).touch()


def require_named(source: str, stored_in: Path) -> None:
    """Raise if a stored name is a path that the user has not chosen. The reader checks its hash."""
    if not os.path.lexists(given := os.path.expanduser(source)):  # noqa: PTH111
        return
    path = _resolved(Path(given))
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise StoreError(
            f"{stored_in} names {path}, which is not a file or folder. Do not use this study "
            "folder."
        )
    if not (_marker_file(path).exists() or _is_allowed(path) or path.is_relative_to(Path.cwd())):
        raise StoreError(
            f"{stored_in} names {path}, outside the study folder. If that path is yours, allow it "
            f"or a folder above it with the environment variable {ALLOW}={path}."
        )


def _marker_file(path: Path) -> Path:
    return cache_dir() / "named" / hashlib.sha256(os.fsencode(_resolved(path))).hexdigest()[:32]


def _is_allowed(target: Path) -> bool:
    places = filter(None, os.environ.get(ALLOW, "").split(os.pathsep))
    return any(target.is_relative_to(_resolved(Path(place).expanduser())) for place in places)


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` would raise on a loop of links
