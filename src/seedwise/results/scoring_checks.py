"""Whether a set suits the model that is scored on it: overlap, unknown tokens and label order."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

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
from seedwise.results.short_names import shortest_name
from seedwise.results.view import Result, StudyView
from seedwise.store.catalog import Condition, Run
from seedwise.store.outside import HASH
from seedwise.wording import count, listing


def seen_in_training(
    condition: Condition, on: str, seen: int, rows: str, varies: bool = False
) -> list[Caveat]:
    """Warn that training saw `seen` of the set's rows, if any. `rows` is its size in words."""
    pairs = f"{'up to ' if varies else ''}{seen:,} of the {rows}"
    caveat = Kind.SEEN_IN_TRAINING.about(train=condition.train, pairs=pairs, on=on, seen=seen)
    return [caveat] if seen else []


def check_overlap(
    view: StudyView,
    runs: Sequence[Run],
    on: str,
    fingerprint: str,
    rows: pd.DataFrame,
    size: str = "",
    by_folds: bool = False,
) -> list[Caveat]:
    """Warn if any stage of the training of a condition's runs saw some of these rows.

    This compares hashes, since the catalog counts overlap only for the sets of a study file. `size`
    replaces the number of rows in the warning. With `by_folds`, only earlier stages can see a row.
    """
    condition, stored = runs[0].condition, view.with_fingerprint(fingerprint, None)
    set_hashes = cache(lambda: view.hashes(stored) if stored else checks.hashes(rows))

    def count_seen(trained_on: Sequence[str]) -> int | None:
        by_stage = [view.folder.training_rows(stage) for stage in trained_on]
        kept = [hashes for hashes in by_stage if hashes is not None]
        if len(kept) < len(by_stage):
            return None
        return int(np.isin(set_hashes(), np.concatenate(kept)).sum()) if kept else 0

    counts = set()
    for run in runs if condition.has_seed_samples else runs[:1]:
        trained_on = _training_fingerprints(view, run)[by_folds:]
        seen = view.memoize(("seen", fingerprint, *trained_on), partial(count_seen, trained_on))
        if seen is None:
            return [Kind.OVERLAP_UNKNOWN.about(train=condition.train, on=on)]
        counts.add(seen)
    size = size or count(len(rows), unit_of(text_columns(rows) == SINGLE))
    return seen_in_training(condition, on, max(counts), size, varies=len(counts) > 1)


def _training_fingerprints(view: StudyView, run: Run) -> list[str]:
    """Return the fingerprints of a run's training rows, and of those of its earlier stages."""
    if run.condition.origin != "trained" and not run.condition.train_rows:
        named = view.catalog.training.get(run.condition.train or "")
        return [named.fingerprint] if named and run.condition.origin == "checkpoint" else []
    by_run: dict[str, str] = {}
    run_id = run.id
    while re.fullmatch(HASH, run_id) and run_id not in by_run:
        record = view.record_by_id(run_id)
        if record is None or not record.identity.get("data", {}).get("train"):
            break
        by_run[run_id] = str(record.identity["data"]["train"])
        run_id = str(record.identity.get("parent"))
    return list(by_run.values())


def check_unknown_tokens(view: StudyView, run: Run, on: str, share: float | None) -> list[Caveat]:
    """Warn if the `share` of unknown tokens is higher than is usual for the model."""
    record = view.record(run)
    kind = record.architecture if record else None
    if share is None or kind is None or share <= kind.usual_unknown:
        return []
    name = shortest_name(view, run.condition)
    return [Kind.UNKNOWN_TOKENS.about(name, share=share, on=on)]


def check_untrained_classes(result: Result) -> list[Caveat]:
    """Warn if the set has rows of a class that the training set, or a seed's sample, lacks."""
    group, info = result.group, result.info
    if info.stress:
        return []
    gold = result.view.gold(info)
    counts = np.bincount(gold[gold >= 0], minlength=len(info.labels)).tolist()
    sizes = {name: number for name, number in zip(info.labels, counts, strict=True) if number}
    lost = {name: n for name, n in sizes.items() if name in group.condition.untrained_classes}
    caveats = []
    if lost:
        values = {"number": sum(lost.values()), "rows": info.labelled, "on": info.on}
        classes = listing(lost, most=8)
        caveats.append(Kind.UNTRAINED_CLASSES.about(group.name, classes=classes, **values))
    by_seed = [sum(sizes.get(name, 0) for name in run.untrained_classes) for run in result.runs]
    if not result.folds and max(by_seed, default=0) > sum(lost.values()):
        share = float(np.mean(by_seed)) / info.labelled
        caveats.append(Kind.UNSAMPLED_CLASSES.about(group.name, share=share, on=info.on))
    return caveats


def check_label_order(
    run: Run,
    on: str,
    answers: Sequence[Codes],
    classes: Sequence[str],
    gold: Codes,
    known: Sequence[str],
) -> list[Caveat]:
    """Warn if the model would score much better with its outputs in another order.

    `answers` has each run's positions in `classes`, and `gold` has positions in `known`.
    """
    if not labels.is_same_task(classes, known):
        return []
    tables = (label_orders.confusion(codes, len(classes), gold, len(known)) for codes in answers)
    counts = np.rint(sum(tables) / len(answers)).astype(np.intp)  # seeds are no further evidence
    if (likelier := label_orders.likelier_order(counts, classes, known)) is None:
        return []
    actual, other = likelier
    advice = "If the set's order is wrong, correct --set-labels or --label-map."
    if run.condition.origin == "checkpoint":
        advice = "If the checkpoint's order is wrong, evaluate it again with --labels."
    return [
        warning(
            f"{run.condition.key} scores {actual.accuracy:.1%} on {on}, but would score "
            f"{other.accuracy:.1%} if its outputs were in the order {','.join(other.order)}. "
            f"{label_orders.CAUTION} {advice}"
        )
    ]


def check_label_orders(query: Query) -> Iterator[Caveat]:
    """Check the label order of every selected result.

    Only the command that scores a set calls this. An adversarial set would otherwise give the
    warning in every later table.
    """
    view = query.view
    for group, info in select.scored(query):
        stored = [view.predictions(run, info) for run in view.scored_runs(group, info)]
        if stored and group.condition.origin in ("trained", "checkpoint"):
            answers, classes = [predictions.codes for predictions in stored], stored[0].facts.labels
            yield from check_label_order(
                group.runs[0], info.on, answers, classes, view.gold(info), info.labels
            )
