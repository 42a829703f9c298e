"""Keeps a model's results to one served model, over all its sets, runs and commands.

A model that is swapped between two sets would otherwise look like an effect of the second set.
"""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from seedwise.models.prompted.client import RecipeError
from seedwise.store import replies
from seedwise.store.run_folder import RunFolder
from seedwise.store.shareable import served_name
from seedwise.wording import listing

_DATE_SUFFIX = r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{4})"


class ServedNames:
    """What a model's stored replies call the served model. For one thread at a time."""

    def __init__(self, folder: Path, model: str, runs: Iterable[RunFolder]) -> None:
        self._folder, self._model = folder, model
        self._names: dict[str, str] = {}  # by their spelling in a pack, which shortens paths
        for run in runs:
            self.add_stored(run)

    def add_stored(self, run: RunFolder) -> None:
        """Add the names by which a run's stored replies call the served model."""
        names = {reply.served_as for reply in replies.stored(run.replies)}
        for fingerprint in () if names else run.evaluated():  # a pack may have no replies
            if asked := run.predictions(fingerprint).facts.asked:
                names.update(asked.served_as)
        self._names |= {served_name(name): name for name in names if name}

    def require_same(self, name: str | None) -> None:
        """Raise if a new reply is from another model than the stored ones. Call before storing."""
        if name is None or served_name(name) in self._names:
            return
        if others := sorted(old for old in self._names.values() if not _is_alias(old, name)):
            remove = shlex.join(["seedwise", "folder", "remove", str(self._folder), self._model])
            raise RecipeError(
                f"The endpoint now answers as {name}, but the stored replies of {self._model} are "
                f"from {listing(others)}. Two models cannot share one score, so the new reply was "
                f"not stored. To resume, serve {listing(others, 'or')} again. If `served_model` is "
                "a router or an alias, set it to one fixed model. To ask every row again, give "
                f"another --out, or first delete the stored replies: `{remove} --yes`."
            )
        self._names[served_name(name)] = name


def _is_alias(one: str, other: str) -> bool:
    """Whether the names differ only in that one has a date, as gpt-4o and gpt-4o-2024-08-06 do."""
    short, long = sorted([one, other], key=len)
    return bool(re.fullmatch(re.escape(short) + _DATE_SUFFIX, long))
