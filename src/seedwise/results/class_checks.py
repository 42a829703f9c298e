"""What a requirement asks of the classes, beyond one score over all rows.

A score cannot show a failure on a class that the compared rows lack, and barely shows one on a
small class. The checks look at all of a set's compared rows together, so slices do not sway them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seedwise import labels
from seedwise.results.caveats import Caveat, caution, warning
from seedwise.results.view import Result, StudyView, on_name
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing

ENOUGH_ROWS = 5  # a sound model can miss every row of a smaller class by chance
LEAST_RECALL = 0.1  # below this, a run has failed on a class: a few lucky rows do not save it


def obstacles(a: Result, b: Result, compared: Sequence[SetInfo]) -> list[Caveat]:
    """Return the class failures that bar A from a requirement. `compared` has all compared sets."""
    if a.empty or b.empty:
        return []
    reasons = [*_describe_absent_classes(a, b, compared), *_describe_failed_classes(a, b)]
    return [warning(f"Not met: {reason}") for reason in reasons]


def cautions(a: Result, b: Result, margin: float) -> list[Caveat]:
    """Return caveats on absent and new classes, for a requirement that is met."""
    if a.empty or b.empty:
        return []
    texts = []
    gained = [name for name in a.outputs if name not in b.outputs]
    expected = _scored_as(a, [*a.info.labels, *gained])
    if absent := [name for name in expected if name not in _present_classes(a)]:
        texts.append(
            f"The requirement on {on_name(a.info)} does not test {listing(absent)}: no row has "
            "that label."
        )
    new = [name for name in _present_classes(a) if name in _new_classes(a, b)]
    for name in new:
        right = _correct_on_class(a, name)
        texts.append(
            f"The class {name} is new. {a.group.name} is right on {right.mean():.1%} of its "
            f"{count(right.shape[1], 'row')}."
        )
    return [*_loss_on_old_classes(a, b, new, margin), *map(caution, texts)]


def _loss_on_old_classes(a: Result, b: Result, new: Sequence[str], margin: float) -> list[Caveat]:
    """Warn if A is worse on the old classes. B loses every row of a new class, which hides it."""
    if not new or len(new) == len(_present_classes(a)):
        return []
    accuracy_a, accuracy_b = (r.correct[:, ~np.isin(r.classes, new)[r.gold]].mean() for r in (a, b))
    if accuracy_b - accuracy_a <= margin:
        return []
    return [
        warning(
            f"The requirement is met with the help of the new class {listing(new)}. On the other "
            f"classes, {a.group.name} is right on {accuracy_a:.1%} of the rows, and {b.group.name} "
            f"on {accuracy_b:.1%}. `seedwise changes --per-class` shows where the loss is."
        )
    ]


def with_renamed_classes(b: Result) -> Result | None:
    """Return B's result as if each class that the set has lost were only renamed.

    The new name is one that B cannot give. Names cannot tell a renamed or divided class from one
    that was removed while another was added, and counting such answers as wrong would let a worse
    model pass. Return None if B gave no such answer.
    """
    if b.empty:
        return None
    is_lost = ~np.isin(b.classes, _scored_as(b, b.info.labels)) & np.isin(b.classes, b.outputs)
    may_be_right = is_lost[b.predicted] & ~np.isin(b.classes, b.outputs)[b.gold]
    if not may_be_right.any():
        return None
    return replace(b, predicted=np.where(may_be_right, b.gold, b.predicted))


def classes_with_rows(view: StudyView, info: SetInfo) -> list[str]:
    gold = view.gold(info)
    return [info.labels[code] for code in np.unique(gold[gold >= 0])]


def _present_classes(result: Result) -> list[str]:
    return [result.classes[code] for code in np.unique(result.gold)]


def _scored_as(result: Result, names: Sequence[str]) -> list[str]:
    """Return class names as the result scores them, which merges them if scoring is two-way."""
    return list(dict.fromkeys(map(labels.merged, names) if result.scoring == "two-way" else names))


def _describe_absent_classes(a: Result, b: Result, compared: Sequence[SetInfo]) -> Iterator[str]:
    """Yield a reason for each class that should be among the compared rows, and is not."""
    view, covered = a.view, set(_present_classes(a))

    def newly_absent(names: Sequence[str]) -> list[str]:
        """Return the classes that have no compared row and have not been reported yet."""
        unreported = [name for name in _scored_as(a, names) if name not in covered]
        covered.update(unreported)
        return unreported

    for info in _fuller_sets(a, b, compared):
        names = classes_with_rows(view, info)
        if not info.current:  # a class that was removed from the data is not one of A's either
            names = [name for name in names if name in a.outputs]
        if absent := newly_absent(names):
            yield (
                f"the compared rows lack {listing(absent)}, which {on_name(info)} has. Score both "
                "models on all of that set with `seedwise evaluate` or `seedwise import`, and "
                "compare them there."
            )
    if _is_partial_set(a.info) and (absent := newly_absent(a.info.labels)):
        yield (
            f"only a part of {on_name(a.info)} was scored, and that part lacks {listing(absent)}. "
            "Score both models on the whole set."
        )
    if absent := newly_absent([name for name in a.info.labels if name in _new_classes(a, b)]):
        yield (
            f"the class {listing(absent)} is new, and no row of {on_name(a.info)} has that label. "
            "Add such rows to the set, and score both models again."
        )


def _fuller_sets(a: Result, b: Result, compared: Sequence[SetInfo]) -> Iterator[SetInfo]:
    """Yield the stored sets that the compared rows are a part or a version of, current first."""
    view, plain_sets = a.view, [a.view.unstressed(result.info) for result in (a, b)]
    names = {info.on for info in plain_sets}
    for info in sorted(view.catalog.sets, key=lambda info: not info.current):
        if info.stress:
            continue
        is_left_out = info.current and info not in compared and view.has_or_expects(a.group, info)
        if info.on in names or (is_left_out and np.isin(a.hashes, view.hashes(info)).mean() > 0.5):
            yield info


def _is_partial_set(info: SetInfo) -> bool:
    """Return whether a set is a sample or a partial copy, or lost rows to `--blank drop`."""
    kinds = {note.kind for note in info.notes}
    has_dropped_rows = info.labelled < info.rows and "blank_rows" in kinds
    return "sample" in kinds or has_dropped_rows or info.labelled < (info.official_rows or 0)


def _new_classes(a: Result, b: Result) -> set[str]:
    """Return the classes that B cannot give or never trained on, or that an older set lacked."""
    view, classes = a.view, set(_scored_as(a, a.info.labels))
    known = set(b.outputs) - set(b.group.condition.untrained_classes)
    for info in view.catalog.sets:
        if info.on == b.info.on and view.has_or_expects(b.group, info):
            known &= set(_scored_as(b, info.labels))
    return classes - known


def _describe_failed_classes(a: Result, b: Result) -> Iterator[str]:
    """Yield a reason for each class on which at least half of A's runs fail.

    A class that both models have always missed is not a regression, and gives no reason.
    """
    new = _new_classes(a, b)
    for name in _present_classes(a):
        right = _correct_on_class(a, name)
        failed, rows = right[right.mean(1) < LEAST_RECALL], right.shape[1]
        if 2 * len(failed) < a.seeds:
            continue
        if name in new or (rows >= ENOUGH_ROWS and _should_know_class(b, name)):
            runs = f" in {len(failed)} of its {a.seeds} runs" if len(failed) < a.seeds else ""
            wrong = f"{1 - failed.mean():.1%} of the rows" if failed.any() else "every row"
            yield (
                f"{a.group.name} is wrong on {wrong} of the class {name}{runs} "
                f"({count(rows, 'row')} of {on_name(a.info)})."
            )


def _correct_on_class(result: Result, name: str) -> NDArray[np.bool_]:
    """Return whether each run is right on each of a class's rows, as [seeds, rows]."""
    return result.correct[:, result.gold == result.classes.index(name)]


def _should_know_class(old: Result, name: str) -> bool:
    """Return whether the old model's results require the new model to get this class right.

    They do if it gets half of the class right, or is an import that may lack the class.
    """
    if _correct_on_class(old, name).mean() >= 0.5:
        return True
    is_imported = old.group.condition.origin == "imported"
    return is_imported and not (old.predicted == old.classes.index(name)).any()
