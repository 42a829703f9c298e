"""Derives the caveats of a result, and of a whole study."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from seedwise.analysis import intervals
from seedwise.analysis.intervals import Estimate
from seedwise.data.pairs import PARTIAL_COPY, SAMPLE
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.metric import Metric
from seedwise.results import prompt_checks, scoring_checks, select
from seedwise.results.caveats import CAUTION, REMARK, Caveat, Kind, remark, warning
from seedwise.results.select import Query
from seedwise.results.view import NO_ANSWER, Group, Result, StudyView, on_name, set_name
from seedwise.store.catalog import Catalog, Run
from seedwise.store.divergence import fp16_advice
from seedwise.store.records import EvaluationFacts
from seedwise.store.set_info import SetInfo, TrainingInfo
from seedwise.tables import status
from seedwise.wording import count, listing, ranges

_NEARLY_ALL = 0.95
_ENOUGH_ROWS = 20  # fewer can all get one answer by chance
_ENOUGH_SEEDS = 5
_MOST_NAMED = 6  # runs without a seed of their own


@dataclass(frozen=True)
class Health:
    """Run ids, judged on the training set's own held-out split."""

    judged: set[str]
    collapsed: set[str]
    below_majority: set[str]
    metric: Metric = ACCURACY  # what the baseline is beaten by: the study's, where that can tell


def health(view: StudyView, group: Group) -> Health:
    def judge() -> Health:
        info = view.held_out(group)
        result = view.result(group, info) if info else None
        if result is None or result.empty:
            return Health(set(), set(), set())
        commonest = np.array([np.bincount(run).max() for run in result.predicted])
        commonest_answer = commonest / result.examples
        majority = np.bincount(result.gold).max() / result.examples
        # Where nearly all gold labels are one class, a good run's answers are too.
        collapsed = (commonest_answer >= _NEARLY_ALL) & (1 - commonest_answer < (1 - majority) / 2)
        metric, answers = view.metric, result.answers(view.metric)
        if not metric.rewards_skill or metric.missing_input(answers):
            metric = ACCURACY
        lead = metric.sign * (metric.run_scores(answers) - metric.majority_score(answers))
        weak = (lead <= 1e-9) & (majority < 1)
        runs = np.array([entry.id for entry in result.runs])
        return Health(
            result.run_ids, set(runs[collapsed].tolist()), set(runs[weak].tolist()), metric
        )

    return view.memoize(("health", group), judge)


def undefined(result: Result) -> list[Caveat]:
    """Why a result has no numbers at all."""
    if result.seeds == 0:
        return [remark("Undefined: no run has predictions.")]
    return [remark("Undefined: no labelled rows.")] if result.examples == 0 else []


def no_value(result: Result, metric: Metric) -> list[Caveat]:
    lacking = None if result.empty else metric.missing_input(result.answers(metric))
    return [remark(f"Undefined: {metric.title} needs {lacking}.")] if lacking else []


def no_interval(result: Result, metric: Metric, estimate: Estimate) -> Caveat:
    if np.isnan(estimate.value):
        return [*no_value(result, metric), remark("Undefined for some run.")][0]
    if result.examples == 1:
        return remark("No interval from one example.")
    if not intervals.is_fully_crossed(result.factors):
        return remark(
            f"No interval: some levels of {_factor(result)} lack a seed that others have."
        )
    if estimate.has_too_little_data:
        return remark(f"No interval: {metric.title} needs two rows or more of each class.")
    if not estimate.has_interval:
        return remark(f"No interval from fewer than {intervals.FEWEST_CLUSTERS} clusters.")
    return remark("No interval from values that never vary.")


def no_probabilities(result: Result, metric: Metric) -> list[Caveat]:
    if not metric.needs_probabilities or result.empty:
        return []
    number = int(np.isnan(result.answers(metric).known_probabilities).any((1, 2)).sum())
    values = {
        "runs": count(result.seeds, "run"),
        "on": on_name(result.info),
        "metric": metric.title,
    }
    return (
        [Kind.NO_PROBABILITIES.about(result.group.name, number=number, **values)] if number else []
    )


def of_value(result: Result, metric: Metric, named: bool = False) -> list[Caveat]:
    """What the metric says of its value on these rows."""
    classes = len(result.classes) - (NO_ANSWER in result.classes)
    if not (text := metric.remark(replace(result.answers(metric), classes=classes))):
        return []
    by_model = named and metric.needs_probabilities  # the others' remarks are of the rows
    return [Kind.OTHER_REMARK.about(result.group.name if by_model else None, text=text)]


def unseen_failures(result: Result) -> Caveat:
    share = intervals.max_failure_rate(result.draws)
    runs = "independent draws" if result.factors else "runs"
    return Kind.UNSEEN_FAILURES.about(
        result.group.name, number=result.draws, runs=runs, share=share
    )


def _factor(result: Result) -> str:
    return next((entry.factor.name for entry in result.runs if entry.factor), "")


def not_independent(result: Result, what: str) -> list[Caveat]:
    """For what is worked out only for independent runs."""
    text = (
        f"No {what}, as the runs of {result.group.name} that share a {_factor(result)} are alike."
    )
    return [remark(text)] if result.factors else []


def _subject(result: Result) -> str:
    """A prompted run can end between two sets, so a partial result is of its set alone."""
    is_partial = result.group.is_prompted and result.seeds < len(result.group.runs)
    return f"{result.group.name} on {on_name(result.info)}" if is_partial else result.group.name


def _of_factor(result: Result) -> Iterator[Caveat]:
    if not (factor := _factor(result)) or (result.group.is_prompted and result.seeds == 1):
        return
    name, sizes = _subject(result), [int(levels.max()) + 1 for levels in result.factors]
    if not sizes:
        yield Kind.ONE_LEVEL.about(name, factor=factor)
        return
    levels = f"{count(sizes[0], 'level')} of {factor}"
    if result.group.is_prompted:
        levels = count(sizes[0], "prompt")
        if len(sizes) == 1:
            yield Kind.PROMPTS.about(name, prompts=levels)
        else:
            yield Kind.PROMPTS_AND_DRAWS.about(name, prompts=levels, draws=count(sizes[1], "draw"))
        if sizes[1:] == [1]:
            yield Kind.ONE_LEVEL.about(name, factor="draw of examples")
    elif len(sizes) == 1:
        yield Kind.NESTED.about(name, levels=levels)
    else:
        yield Kind.CROSSED.about(name, levels=levels, seeds=count(sizes[1], "seed"))
    if sizes[0] < _ENOUGH_SEEDS:
        yield Kind.FEW_LEVELS.about(name, levels=levels)


def one_run(result: Result, named: bool = False) -> list[Caveat]:
    if result.seeds != 1:
        return []
    if result.group.fixed:
        return [] if named else [remark("A fixed model has no spread over seeds.")]
    if result.group.is_prompted:
        return [Kind.ONE_PROMPTED_RUN.about(result.group.name if named else None)]
    caveat = Kind.ONE_RUN.about(result.group.name if named else None)
    if result.view.is_baseline(result.group):
        return [replace(caveat, severity=REMARK)]
    return [replace(caveat, detail="Another seed may differ by more than the intervals show.")]


def of_runs(result: Result) -> Iterator[Caveat]:
    """Which runs a result rests on."""
    view, group = result.view, result.group
    missing, state = view.missing(group, result.info), health(view, group)
    constant = 0
    if result.examples >= _ENOUGH_ROWS and np.ptp(result.gold) and not view.is_baseline(group):
        same = zip(result.runs, np.ptp(result.predicted, axis=1) == 0, strict=True)
        constant = sum(bool(each) and entry.id not in state.collapsed for entry, each in same)

    def counted(kind: Kind, number: int, **values: str) -> list[Caveat]:
        runs = count(len(group.runs), "run")
        if kind in (Kind.COLLAPSED, Kind.BELOW_MAJORITY) and state.judged - result.run_ids:
            runs = f"the {count(result.seeds, 'run')} scored on {on_name(result.info)}"
        subject = _subject(result) if kind in (Kind.PENDING, Kind.FAILED) else group.name
        return [kind.about(subject, number=number, runs=runs, **values)] if number else []

    yield from counted(Kind.PENDING, missing.pending)
    diverged = _diverged(result) if missing.diverged else set()
    yield from counted(Kind.DIVERGED, missing.diverged, which=_which(group.runs, diverged))
    for advice in fp16_advice(map(view.record, group.runs)) if diverged else ():
        yield Kind.OTHER_REMARK.about(group.name, text=advice)
    for caveat in counted(Kind.FAILED, len(missing.failures)):
        yield replace(caveat, detail=_causes(missing.failures))
    one_answer = Kind.ONE_REPLY if group.is_prompted else Kind.ONE_ANSWER
    yield from counted(one_answer, constant, on=on_name(result.info))
    collapsed = state.collapsed & result.run_ids
    weak = state.below_majority & result.run_ids
    weak = set() if weak <= collapsed else weak  # the warning of a collapse names them all
    by = "" if state.metric is ACCURACY else f", by {state.metric.title}"
    for caveat in [
        *counted(Kind.COLLAPSED, len(collapsed), which=_which(group.runs, collapsed)),
        *counted(Kind.BELOW_MAJORITY, len(weak), by=by, which=_which(group.runs, weak)),
    ]:
        yield replace(caveat, severity=REMARK) if view.is_baseline(group) else caveat
    if missing.pending:
        yield from in_progress(view)

    machines = Counter(filter(None, map(view.hardware, result.runs)))
    if len(machines) > 1 or (result.seeds > 1 and any(" + " in name for name in machines)):
        yield Kind.MIXED_HARDWARE.about(group.name, used=_tally(machines))
    elif len(paths := Counter(filter(None, map(view.paths, result.runs)))) > 1:
        yield Kind.MIXED_PATHS.about(group.name, used=_tally(paths))
    yield from _of_factor(result)
    yield from prompt_checks.of_result(result)
    if result.used_for_choosing:
        yield Kind.CHOSEN_ON.about(group.name, on=result.info.on)
    if not group.condition.current:
        yield Kind.EARLIER_RECIPE.about(group.name)


def _diverged(result: Result) -> set[str]:
    records = {entry.id: result.view.record(entry) for entry in result.group.runs}
    return {run for run, record in records.items() if record and record.state == "diverged"}


def _which(entries: Sequence[Run], runs: Container[str]) -> str:
    """These of a group's runs by name, to end a sentence. All of them need no names."""
    named = [entry for entry in entries if entry.id in runs]
    if len(named) == len(entries):
        return ""
    seeds = [entry.seed for entry in named if entry.seed is not None and entry.factor is None]
    if len(seeds) == len(named):
        return f": seed{'s' if len(seeds) > 1 else ''} {ranges(seeds)}"
    return f": {listing(map(_run_name, named), most=_MOST_NAMED)}"


def _run_name(entry: Run) -> str:
    level = f"{entry.factor.name} {entry.factor.level}" if entry.factor else ""
    if entry.seed is None:
        return level if entry.prompt is not None else f"run {entry.id}"
    return f"seed {entry.seed}" + (f" of {level}" if level else "")


def _tally(used: Counter[str]) -> str:
    return listing(f"{number} on {name}" for name, number in used.items())


def _causes(messages: Sequence[str]) -> str:
    lines = dict.fromkeys(message.strip().partition("\n")[0][:300] for message in messages)
    return f"Why: {' | '.join(list(lines)[:3])}"


def of_data(result: Result) -> Iterator[Caveat]:
    """What a result was trained and scored on."""
    info = result.info
    for caveat in _of_sets(result):
        if caveat.kind is Kind.SEEN_IN_TRAINING and 0 < info.labelled < info.rows:
            # Overlap counts every row, and all else only those with a label.
            values = dict(caveat.values)
            values["pairs"] = f"{values['pairs']} ({info.labelled:,} labelled)"
            caveat = replace(caveat, values=tuple(values.items()))
        yield caveat


def _of_sets(result: Result) -> Iterator[Caveat]:
    view, entry, info = result.view, result.group.runs[0], result.info
    train = entry.condition.train or ""
    training = view.catalog.training.get(train) if entry.condition.origin == "trained" else None
    is_whole = entry.condition.current and entry.condition.train_rows in (
        None,
        training and training.rows,
    )
    if training and entry.condition.train_rows and not is_whole:
        yield Kind.ONE_SAMPLE.about()
    if training and is_whole and training.rows < (whole := training.official_rows or 0):
        yield Kind.TRAINED_ON_PART.about(rows=training.rows, whole=whole, train=train)
    plain = view.unstressed(info)  # an edit does not make a training row new
    if training and is_whole and plain.fingerprint in training.overlap:
        seen = training.overlap[plain.fingerprint]
        yield from scoring_checks.seen_in_training(
            entry, plain.on, seen, count(info.rows, info.unit)
        )
    elif result.runs and entry.condition.origin != "imported":
        first, rows = result.runs[0], view.rows(plain)
        yield from scoring_checks.overlap(view, first, plain.on, plain.fingerprint, rows)
    yield from set_notes(view.catalog, set_name(plain), plain)
    yield from (Kind.SET_NOTE.about(note=note) for note in info.notes if note not in plain.notes)
    if training:
        yield from set_notes(view.catalog, train, training)
    if not info.current:
        yield Kind.EARLIER_EDITION.about(edition=on_name(info), on=info.on)
    if 0 < info.labelled < (whole := info.official_rows or 0):
        yield Kind.SCORED_ON_PART.about(rows=info.labelled, whole=whole, on=plain.on)
    yield from _of_classes(result)
    stored = [view.predictions(each, info).facts for each in result.runs]
    share = max((facts.unknown_words or 0 for facts in stored), default=0)
    if share and not info.stress:  # a typo is meant to be unknown
        yield from scoring_checks.unknown_tokens(view, result.runs[0], info.on, share)
    if cut := max((facts.truncated or 0 for facts in stored), default=0):
        yield Kind.TRUNCATED.about(entry.condition.model, pairs=count(cut, info.unit), on=info.on)
    yield from scoring_checks.untrained_classes(view, result.group, info)
    yield from of_blanks(entry.condition.model, info.on, stored)
    if windowed := max((facts.windowed or 0 for facts in stored), default=0):
        yield Kind.WINDOWED.about(entry.condition.model, pairs=count(windowed, "pair"), on=info.on)


def _of_classes(result: Result) -> Iterator[Caveat]:
    """For a model that was trained before the set gained a class."""
    outputs, name, on = result.outputs, result.group.name, on_name(result.info)
    is_missing = ~np.isin(result.classes, outputs)[result.gold]
    if result.empty or not is_missing.any():
        return
    missing = listing((result.classes[code] for code in np.unique(result.gold[is_missing])), "or")
    rows = count(int(is_missing.sum()), "row")
    yield Kind.MISSING_CLASS.about(name, classes=missing, rows=rows, on=on)
    if lost := [label for label in outputs if label not in result.info.labels]:
        yield Kind.MAY_BE_RENAMED.about(name, lost=listing(lost), classes=missing, on=on)


def of_blanks(name: str, on: str, stored: Sequence[EvaluationFacts]) -> Iterator[Caveat]:
    blanks = [facts.blanks for facts in stored if facts.blanks]
    for label in dict.fromkeys(each.label for each in blanks):
        cells = count(sum(each.rows for each in blanks if each.label == label), "blank cell")
        yield Kind.BLANKS.about(name, on=on, cells=cells, label=label)


def set_notes(catalog: Catalog, name: str, info: SetInfo | TrainingInfo) -> Iterator[Caveat]:
    """The folder holds these as sentences. Those on size give way to a caveat of their own."""
    rows = info.labelled if isinstance(info, SetInfo) else info.rows
    part = on_name(info) if isinstance(info, SetInfo) else f"Training on {name}"
    splits = [split for split in catalog.sets if split.current and set_name(split) == name]
    whole = [catalog.training.get(name), *splits]
    for note in info.notes:
        if 0 < rows < (info.official_rows or 0) and (PARTIAL_COPY in note or SAMPLE in note):
            continue
        is_of_all = len(whole) > 1 and all(each and note in each.notes for each in whole)
        subject = name if is_of_all else part
        yield Kind.SET_NOTE.about(None if note.startswith(f"{name}:") else subject, note=note)


def _distinct_runs(view: StudyView) -> pd.DataFrame:
    return view.memoize("runs", lambda: status.of_current_runs(view).frame.drop_duplicates("run"))


def in_progress(view: StudyView) -> list[Caveat]:
    runs = _distinct_runs(view)
    number = int(runs["state"].isin(status.OPEN).sum())
    return [Kind.IN_PROGRESS.about(number=number, runs=count(len(runs), "run"))] if number else []


def open_searches(query: Query) -> Iterator[Caveat]:
    for group in select.groups(query, "trial"):
        if group.condition.current and not query.view.winning_trials(group):
            yield Kind.NO_WINNER.about(group.name)


def of_study(view: StudyView) -> list[Caveat]:
    """All warnings and cautions, of the ordinary seeds' results and of the other runs."""
    found = [*in_progress(view), *open_searches(Query(view)), *_of_other_runs(view)]
    results = [view.result(group, info) for group, info in select.scored(Query(view))]
    for result in results:
        found += [*no_probabilities(result, view.metric), *of_runs(result), *of_data(result)]
    scored = [result for result in results if not result.empty]
    for group in dict.fromkeys(result.group for result in scored):
        least = min((r for r in scored if r.group is group), key=lambda result: result.seeds)
        found += one_run(least, named=True)
        if 1 < least.seeds < _ENOUGH_SEEDS and not least.factors and not view.is_baseline(group):
            found.append(Kind.FEW_SEEDS.about(group.name, number=least.seeds))

    def caution(text: str) -> None:
        found.append(Kind.OTHER_CAUTION.about(text=text))

    if scored:
        for result in (result for result in results if not result.info.labelled):
            caution(f"{on_name(result.info)} has no labels, and so no scores.")
    elif results and not any(result.info.labelled for result in results):
        cure = "`seedwise predictions` lists the answers."
        found.append(warning(f"There are no scores, since no evaluated set has labels. {cure}"))
    else:
        reason = "no ordinary run has predictions on a labelled set"
        found.append(warning(f"There are no scores, since {reason}."))
    if withheld := dict.fromkeys(on_name(r.info) for r in results if not r.info.has_text):
        caution(f"This copy has no text of {listing(withheld, most=6)}, and so shows no examples.")
    if old := dict.fromkeys(g.condition.model for g in view.groups() if not g.condition.current):
        names = listing(old, most=6)
        caution(f"Earlier recipes of {names} are left out. `seedwise scores --old` lists them.")
    return [caveat for caveat in found if caveat.severity <= CAUTION]


def _of_other_runs(view: StudyView) -> Iterator[Caveat]:
    runs = _distinct_runs(view)
    for (model, train, role), own in runs.groupby(["model", "train", "role"], sort=False):
        for kind, state in [(Kind.FAILED, "failed"), (Kind.DIVERGED, "diverged")]:
            if role != "main" and len(lost := own[own["state"] == state]):
                subject = f"{model}@{train} ({status.PURPOSES[role]})"
                caveat = kind.about(
                    subject, number=len(lost), runs=count(len(own), "run"), which=""
                )
                yield replace(caveat, detail=_causes(lost["message"]) if state == "failed" else "")
