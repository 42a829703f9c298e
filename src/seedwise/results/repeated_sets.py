"""Finds the sets that are the same rows under another name, such as a shared validation file."""

from seedwise.results.caveats import Caveat, remark
from seedwise.results.table import grouped
from seedwise.results.view import StudyView


def repeated_sets(view: StudyView) -> dict[str, Caveat]:
    """Return a remark for the snapshot of each listed set that repeats an earlier one.

    Tables leave such a set out, unless `--on` names it.
    """

    def find() -> dict[str, Caveat]:
        current = (info for info in view.catalog.sets if info.listed and info.current)
        same_rows = grouped(current, lambda info: (info.fingerprint, info.group)).values()
        return {
            info.snapshot: remark(
                f"{info.on} has the same rows as {first.on}, and so is not shown again."
            )
            for first, *others in same_rows
            for info in others
        }

    return view.memoize("repeated sets", find)
