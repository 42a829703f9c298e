"""Whether a set suits the model that is scored on it: overlap, unknown tokens and label order."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from seedwise import labels
from seedwise.analysis import label_orders
from seedwise.data import checks
from seedwise.data.pairs import SINGLE, text_columns, unit_of
from seedwise.metrics.counts import Codes
from seedwise.results import select
from seedwise.results.caveats import Caveat, Kind, warning
from seedwise.results.select import Query
from seedwise.results.view import Group, StudyView
from seedwise.store.catalog import Run
from seedwise.store.outside import HASH
from seedwise.store.set_info import SetInfo
from seedwise.wording import count, listing


def seen_in_training(entry: Run, on: str, seen: int, rows: str) -> list[Caveat]:
    pairs = f"{seen:,} of the {rows}"
    return (
        [Kind.SEEN_IN_TRAINING.about(train=entry.condition.train, pairs=pairs, on=on)]
        if seen
        else []
    )


def overlap(
    view: StudyView, entry: Run, on: str, fingerprint: str, rows: pd.DataFrame
) -> list[Caveat]:
    """By the hashes of every stage's training rows. The catalog has only `run`'s own sets."""
    trained_on = _trained_on(view, entry)
    if not trained_on:
        return []
    found = view.memoize(
        ("training", *trained_on), lambda: [*map(view.folder.training_rows, trained_on)]
    )
    kept = [hashes for hashes in found if hashes is not None]
    if len(kept) < len(found):
        return [Kind.OVERLAP_UNKNOWN.about(train=entry.condition.train, on=on)]
    stored = view.with_fingerprint(fingerprint, None)
    own = view.hashes(stored) if stored else checks.hashes(rows)
    seen = view.memoize(
        ("seen", fingerprint, *trained_on), lambda: int(np.isin(own, np.concatenate(kept)).sum())
    )
    return seen_in_training(
        entry, on, seen, count(len(rows), unit_of(text_columns(rows) == SINGLE))
    )


def _trained_on(view: StudyView, entry: Run) -> list[str]:
    """The fingerprints of a run's training rows, and of its earlier stages'."""
    if entry.condition.origin != "trained" and not entry.condition.train_rows:
        named = view.catalog.training.get(entry.condition.train or "")
        return [named.fingerprint] if named and entry.condition.origin == "checkpoint" else []
    found: dict[str, str] = {}
    run = entry.id
    while re.fullmatch(HASH, run) and run not in found:
        record = view.folder.run(run).record()
        if record is None or "data" not in record.identity:
            break
        found[run] = str(record.identity["data"].get("train"))
        run = str(record.identity.get("parent"))
    return list(found.values())


def unknown_tokens(view: StudyView, entry: Run, on: str, share: float | None) -> list[Caveat]:
    record = view.record(entry)
    kind = record.architecture if record else None
    if share is None or kind is None or share <= kind.usual_unknown:
        return []
    return [Kind.UNKNOWN_TOKENS.about(entry.condition.model, share=share, on=on)]


def untrained_classes(view: StudyView, group: Group, info: SetInfo) -> list[Caveat]:
    if not (untrained := group.condition.untrained_classes) or info.stress:
        return []
    gold = view.gold(info)
    sizes = np.bincount(gold[gold >= 0], minlength=len(info.labels)).tolist()
    lost = {name: n for name, n in zip(info.labels, sizes, strict=True) if n and name in untrained}
    values = {"number": sum(lost.values()), "rows": info.labelled, "on": info.on}
    classes = listing(lost, most=8)
    return [Kind.UNTRAINED_CLASSES.about(group.name, classes=classes, **values)] if lost else []


def label_order(
    entry: Run,
    on: str,
    answers: Sequence[Codes],
    classes: Sequence[str],
    gold: Codes,
    known: Sequence[str],
) -> list[Caveat]:
    """`answers` has each run's positions in `classes`, and `gold` has positions in `known`."""
    if not labels.is_same_task(classes, known):
        return []
    each = (label_orders.confusion(run, len(classes), gold, len(known)) for run in answers)
    counts = np.rint(sum(each) / len(answers)).astype(np.intp)  # seeds are no further evidence
    if (likelier := label_orders.likelier_order(counts, classes, known)) is None:
        return []
    own, other = likelier
    cure = "If the set's is wrong, correct --set-labels or --label-map."
    if entry.condition.origin == "checkpoint":
        cure = "If the checkpoint's is wrong, evaluate it again with --labels."
    return [
        warning(
            f"{entry.condition.model} scores {own.accuracy:.1%} on {on}, but would score "
            f"{other.accuracy:.1%} if its outputs were in the order {','.join(other.order)}. "
            f"{label_orders.CAUTION} {cure}"
        )
    ]


def of_evaluated(query: Query) -> Iterator[Caveat]:
    """Said once, when a set is scored, since an adversarial set draws it for ever."""
    view = query.view
    for group, info in select.scored(query):
        scored = [entry for entry in group.runs if info.fingerprint in view.evaluated(entry)]
        stored = [view.predictions(entry, info) for entry in scored]
        if stored and group.condition.origin in ("trained", "checkpoint"):
            answers, classes = [each.codes for each in stored], stored[0].facts.labels
            yield from label_order(
                group.runs[0], info.on, answers, classes, view.gold(info), info.labels
            )
