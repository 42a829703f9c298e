"""A study folder may come from anyone, so it leads to no place that the user has not chosen."""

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
_OF_OURS = re.compile(rf"{HASH}(\.parquet)?|text")
_SHARED = ("runs", "sets", "training")  # names that other tools' folders have too


def require_inside(
    root: Path, paths: Iterable[Path], but: Collection[str] = (), is_ours: bool = True
) -> None:
    """Raises if a link at or below `paths` leaves `root`. Names in `but` are not looked into.

    What the user has allowed holds only for a folder that `is_ours`.
    """
    home, followed = _resolved(root), set()
    waiting = [(path, path.is_symlink()) for path in paths]
    while waiting:
        path, is_link = waiting.pop()
        if is_link:
            target = _resolved(path)
            if not (target.is_relative_to(home) or (is_ours and _is_allowed(target))):
                cure = "Whoever made it can send a `seedwise folder pack`, which has no links."
                if is_ours:
                    cure = (
                        "If you made it, allow that place or a folder above it: "
                        f"{ALLOW}={target}. If not, remove it."
                    )
                raise StoreError(f"{path} is a link to {target}, outside the study folder. {cure}")
            if target in followed:
                continue
            followed.add(target)
        is_shared = path.name in _SHARED and path.parent == root
        with (
            suppress(OSError),
            os.scandir(path) as found,
        ):  # whoever needs it will say what is wrong
            waiting += [
                (Path(each.path), each.is_symlink())
                for each in found
                if (each.is_symlink() or each.is_dir())
                and each.name not in but
                and (not is_shared or _OF_OURS.fullmatch(each.name))
            ]


def remember(path: Path) -> None:
    """Notes that the user has named this file or folder, so that their studies may lead to it."""
    with suppress(OSError):
        _mark(path).parent.mkdir(parents=True, exist_ok=True)
        _mark(path).touch()


def require_named(source: str, stored_in: Path) -> None:
    """For a stored name that may be a path. Its content is checked too, by whoever reads it."""
    if not os.path.lexists(given := os.path.expanduser(source)):  # noqa: PTH111
        return
    path = _resolved(Path(given))
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise StoreError(f"{stored_in} names {path}, which is no file or folder. Do not use it.")
    if not (_mark(path).exists() or _is_allowed(path) or path.is_relative_to(Path.cwd())):
        raise StoreError(
            f"{stored_in} names {path}, outside the study folder. If that is yours, allow it or a "
            f"folder above it: {ALLOW}={path}."
        )


def _mark(path: Path) -> Path:
    return cache_dir() / "named" / hashlib.sha256(os.fsencode(_resolved(path))).hexdigest()[:32]


def _is_allowed(target: Path) -> bool:
    places = filter(None, os.environ.get(ALLOW, "").split(os.pathsep))
    return any(target.is_relative_to(_resolved(Path(place).expanduser())) for place in places)


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `Path.resolve`, it takes a loop of links
