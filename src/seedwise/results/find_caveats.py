"""Derives the caveats of a result, and of a whole study."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from seedwise.analysis import intervals
from seedwise.analysis.intervals import Estimate
from seedwise.keys import ConditionKey
from seedwise.metrics.metric import Metric
from seedwise.results import prompt_checks, scoring_checks, select
from seedwise.results.caveats import CAUTION, REMARK, Caveat, Kind, caution, remark, warning
from seedwise.results.health import run_health
from seedwise.results.health_caveats import ENOUGH_ROWS, check_health
from seedwise.results.run_states import PURPOSES, UNFINISHED, current_run_states
from seedwise.results.select import Query
from seedwise.results.short_names import shortest_name
from seedwise.results.view import NO_ANSWER, Result, StudyView, on_name
from seedwise.store.catalog import Catalog
from seedwise.store.records import EvaluationFacts
from seedwise.store.set_info import SetInfo, TrainingInfo
from seedwise.wording import count, listing

ENOUGH_SEEDS = 5


def why_empty(result: Result) -> list[Caveat]:
    """Say why a result has no numbers at all, if it has none."""
    if result.seeds == 0:
        return [remark("Undefined: no run has predictions.")]
    if result.examples == 0 and len(result.out_of_scope_rows):
        return [remark("Undefined: only out-of-scope rows.")]
    return [remark("Undefined: no labelled rows.")] if result.examples == 0 else []


def why_no_value(result: Result, metric: Metric) -> list[Caveat]:
    """Say what the metric needs and the result lacks, if anything."""
    if not result.empty and (no_groups := check_groups(result, metric)):
        return no_groups
    lacking = None if result.empty else metric.missing_input(result.answers(metric))
    return [remark(f"Undefined: {metric.title} needs {lacking}.")] if lacking else []


def why_no_interval(result: Result, metric: Metric, estimate: Estimate) -> Caveat:
    if np.isnan(estimate.value):
        return [*why_no_value(result, metric), remark("Undefined: at least one run has no score.")][
            0
        ]
    if result.examples == 1:
        return remark("No interval: there is only one example.")
    if not intervals.is_fully_crossed(result.factors):
        return remark(
            f"No interval: some levels of {_factor_name(result)} lack a seed that others have."
        )
    if estimate.has_too_little_data:
        return remark(f"No interval: {metric.title} needs two rows or more of each class.")
    if not estimate.has_interval:
        return remark(f"No interval: there are fewer than {intervals.MIN_CLUSTERS} clusters.")
    return remark("No interval: the values never vary.")


def check_probabilities(result: Result, metric: Metric) -> list[Caveat]:
    """Warn if the metric needs probabilities and some runs lack them."""
    if not metric.needs_probabilities or result.empty:
        return []
    number = int(np.isnan(result.answers(metric).known_probabilities).any((1, 2)).sum())
    if not number:
        return []
    values = {"number": number, "runs": count(result.seeds, "run"), "on": on_name(result.info)}
    return [Kind.NO_PROBABILITIES.about(result.group.name, metric=metric.title, **values)]


def check_groups(result: Result, metric: Metric) -> list[Caveat]:
    """Return a caution if the metric needs groups of rows and the set has none."""
    if not metric.needs_groups or result.labels_only(metric).groups is not None:
        return []
    return [Kind.NO_GROUPS.about(on=on_name(result.info), metric=metric.title)]


def check_sampled_groups(result: Result, metric: Metric) -> list[Caveat]:
    """Warn if the metric scores whole groups, and the set was sampled row by row."""
    view, info = result.view, result.view.unstressed(result.info)
    column = view.group_column(info, metric)
    if column is None or not any(note.source_rows for note in info.notes):
        return []
    source = view.memoize(("sample source", info.snapshot), lambda: view.folder.stored(info).whole)
    if column == info.group and source and source.positions is not None:
        return []
    return [Kind.SAMPLE_DIVIDES_GROUPS.about(on=on_name(info), metric=metric.title)]


def metric_remarks(result: Result, metric: Metric, named: bool = False) -> list[Caveat]:
    """Return the metric's own remark on these answers, if it has one."""
    classes = len(set(result.classes) - {NO_ANSWER, result.info.out_of_scope})
    if not (text := metric.remark(replace(result.answers(metric), classes=classes))):
        return []
    by_model = named and metric.needs_probabilities  # other remarks are about the rows
    return [remark(text, result.group.name if by_model else None)]


def unseen_failures(result: Result) -> Caveat:
    """Say how common a failure could be, given that none of the runs showed one."""
    share = intervals.max_failure_rate(result.draws)
    runs = "independent draws" if result.factors else "runs"
    name = result.group.name
    return Kind.UNSEEN_FAILURES.about(name, number=result.draws, runs=runs, share=share)


def _factor_name(result: Result) -> str:
    return next((run.factor_noun for run in result.runs if run.factor), "")


def check_independence(result: Result, what: str) -> list[Caveat]:
    """Say that `what` is not worked out, if the result's runs are not independent."""
    runs = f"the runs of {result.group.name} that share a {_factor_name(result)}"
    return [remark(f"No {what}, because {runs} are not independent.")] if result.factors else []


def _caveat_subject(result: Result) -> str:
    """Name a result's group, and also its set if a prompted run ended between two sets."""
    is_partial = result.group.is_prompted and result.seeds < len(result.group.runs)
    return f"{result.group.name} on {on_name(result.info)}" if is_partial else result.group.name


def _check_factor(result: Result) -> Iterator[Caveat]:
    """Yield the caveats on runs that share a prompt or another factor."""
    if not (factor := _factor_name(result)) or (result.group.is_prompted and result.seeds == 1):
        return
    name, sizes = _caveat_subject(result), [int(levels.max()) + 1 for levels in result.factors]
    if not sizes:
        yield Kind.ONE_LEVEL.about(name, factor=factor)
        return
    levels = f"{count(sizes[0], 'level')} of {factor}"
    if result.group.is_prompted:
        levels = count(sizes[0], factor)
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
    if sizes[0] < ENOUGH_SEEDS:
        yield Kind.FEW_LEVELS.about(name, levels=levels)


def check_single_run(result: Result, named: bool = False) -> list[Caveat]:
    """Say that a result rests on one run, if it does. `named` adds the group's name."""
    if result.seeds != 1:
        return []
    if result.group.fixed:
        return [] if named else [remark("No seed changes this model, so it has one run.")]
    if result.group.is_prompted:
        noun = result.group.condition.prompt_noun
        return [Kind.ONE_PROMPTED_RUN.about(result.group.name if named else None, noun=noun)]
    caveat = Kind.ONE_RUN.about(result.group.name if named else None)
    if result.view.is_baseline(result.group):
        return [replace(caveat, severity=REMARK)]
    return [replace(caveat, detail="The score of another seed may lie outside the intervals.")]


def check_runs(result: Result) -> Iterator[Caveat]:
    """Yield the caveats on a result's runs: missing, collapsed, on mixed hardware and so on."""
    view, group = result.view, result.group
    missing, health = view.missing(group, result.info), run_health(view, group)
    constant = 0
    # Under a stress test, one answer to every row is a result, and no sign of a wrong setup.
    is_suspect = not (view.is_baseline(group) or result.info.stress)
    if result.examples >= ENOUGH_ROWS and np.ptp(result.gold) and is_suspect:
        is_uncollapsed = [run.id not in health.collapsed for run in result.runs]
        constant = int((np.ptp(result.predicted[is_uncollapsed], axis=1) == 0).sum())

    def if_any(kind: Kind, number: int, **values: str) -> list[Caveat]:
        runs = count(len(group.runs), "run")
        subject = _caveat_subject(result) if kind in (Kind.PENDING, Kind.FAILED) else group.name
        return [kind.about(subject, number=number, runs=runs, **values)] if number else []

    yield from if_any(Kind.PENDING, missing.pending)
    for caveat in if_any(Kind.FAILED, len(missing.failures)):
        yield replace(caveat, detail=_describe_failures(missing.failures))
    one_answer = Kind.ONE_REPLY if group.is_prompted else Kind.ONE_ANSWER
    one_answer = Kind.ONE_CLASS if group.is_zero_shot else one_answer
    yield from if_any(one_answer, constant, on=on_name(result.info))
    yield from check_health(view, group, result)
    if missing.pending:
        yield from check_progress(view)

    machines = Counter(filter(None, map(view.hardware, result.runs)))
    if len(machines) > 1 or (result.seeds > 1 and any(" + " in name for name in machines)):
        yield Kind.MIXED_HARDWARE.about(group.name, used=_describe_run_counts(machines))
    elif len(paths := Counter(filter(None, map(view.paths, result.runs)))) > 1:
        yield Kind.MIXED_PATHS.about(group.name, used=_describe_run_counts(paths))
    yield from _check_factor(result)
    yield from prompt_checks.check_replies(result)
    if result.used_for_choosing:
        record = view.record(result.runs[0]) if result.runs else None
        is_given = record and "given_validation" in record.identity.get("data", {})
        kind = Kind.GIVEN_TO_FIT if is_given else Kind.CHOSEN_ON
        yield kind.about(group.name, on=result.info.on)
    if not group.condition.current:
        yield Kind.EARLIER_RECIPE.about(group.name, name=group.name)


def _describe_run_counts(used: Counter[str]) -> str:
    return listing(f"{number} on {name}" for name, number in used.items())


def _describe_failures(messages: Sequence[str]) -> str:
    lines = dict.fromkeys(message.strip().partition("\n")[0][:300] for message in messages)
    return f"Why: {' | '.join(list(lines)[:3])}"


def check_data(result: Result) -> Iterator[Caveat]:
    """Yield the caveats on the data that a result was trained and scored on."""
    view, condition, info = result.view, result.group.condition, result.info
    train, name = condition.train or "", shortest_name(view, condition)
    training = view.catalog.training.get(train) if condition.origin == "trained" else None
    uses_all = condition.current and condition.train_rows in (None, training and training.rows)
    if training and condition.train_rows and not (uses_all or condition.has_seed_samples):
        yield Kind.ONE_SAMPLE.about()
    if training and uses_all and training.rows < (official := training.official_rows or 0):
        yield Kind.TRAINED_ON_PART.about(rows=training.rows, whole=official, train=train)
    plain = view.unstressed(info)  # an edit does not make a training row new
    size = count(info.rows, info.unit)
    # Overlap counts every row, while scores count only the rows with a label.
    scored = "scored" if info.out_of_scope_rows else "labelled"
    size += f" ({info.labelled:,} {scored})" if 0 < info.labelled < info.rows else ""
    if result.folds:
        yield Kind.CROSS_VALIDATED.about(name, on=plain.on, folds=result.folds)
    elif condition.has_one_model and result.seeds > 1:
        yield Kind.ONE_MODEL.about(name)
    elif plain.is_cross_validated and not condition.is_planned:
        yield Kind.FOLDS_UNKNOWN.about(name, on=plain.on)
    # The catalog's count covers only the training set itself, with no sample and no further rows.
    record = view.record(result.runs[0]) if result.runs else None
    has_more_rows = record and (record.settings.get("extra_train") or record.settings.get("after"))
    is_counted = uses_all and not (condition.has_seed_samples or condition.folds or has_more_rows)
    if training and is_counted and plain.fingerprint in training.overlap:
        seen = training.overlap[plain.fingerprint]
        yield from scoring_checks.seen_in_training(condition, plain.on, seen, size)
    elif result.runs and condition.origin != "imported":
        overlap = scoring_checks.check_overlap(
            view,
            result.runs,
            plain.on,
            plain.fingerprint,
            view.rows(plain),
            size,
            bool(result.folds),
        )
        # Another model of this training set has other rows, and so another count.
        has_own_rows = has_more_rows or (condition.train_rows and view.has_sizes)
        yield from (replace(caveat, subject=name) if has_own_rows else caveat for caveat in overlap)
    yield from set_notes(view.catalog, plain.name, plain)
    yield from (Kind.SET_NOTE.about(note=n.text) for n in info.notes if n not in plain.notes)
    if training:
        yield from set_notes(view.catalog, train, training)
    if not info.current:
        yield Kind.EARLIER_VERSION.about(version=on_name(info), on=info.on)
    if 0 < info.labelled < (official := info.official_rows or 0):
        yield Kind.SCORED_ON_PART.about(rows=info.labelled, whole=official, on=plain.on)
    yield from _check_missing_classes(result)
    stored = result.facts
    share = max((facts.unknown_words or 0 for facts in stored), default=0)
    if share and not info.stress:  # a typo is meant to be unknown
        yield from scoring_checks.check_unknown_tokens(view, result.runs[0], info.on, share)
    if cut := max((facts.truncated or 0 for facts in stored), default=0):
        yield Kind.TRUNCATED.about(name, pairs=count(cut, info.unit), on=info.on)
    yield from scoring_checks.check_untrained_classes(result)
    yield from check_blanks(name, info.on, stored)
    if windowed := max((facts.windowed or 0 for facts in stored), default=0):
        yield Kind.WINDOWED.about(name, pairs=count(windowed, "pair"), on=info.on)


def _check_missing_classes(result: Result) -> Iterator[Caveat]:
    """Warn if the set has a class that the model cannot give, such as one added after training."""
    outputs, name, on = result.outputs, result.group.name, on_name(result.info)
    is_missing = ~np.isin(result.classes, outputs)[result.gold]
    if result.empty or not is_missing.any():
        return
    missing = listing((result.classes[code] for code in np.unique(result.gold[is_missing])), "or")
    rows = count(int(is_missing.sum()), "row")
    yield Kind.MISSING_CLASS.about(name, classes=missing, rows=rows, on=on)
    if lost := [
        label for label in outputs if label not in (*result.info.labels, result.info.out_of_scope)
    ]:
        yield Kind.MAY_BE_RENAMED.about(name, lost=listing(lost), classes=missing, on=on)


def check_blanks(name: str, on: str, stored: Sequence[EvaluationFacts]) -> Iterator[Caveat]:
    """Say how many blank cells of an import were given each label."""
    blanks = [facts.blanks for facts in stored if facts.blanks]
    for label in dict.fromkeys(blank.label for blank in blanks):
        cells = count(sum(blank.rows for blank in blanks if blank.label == label), "blank cell")
        yield Kind.BLANKS.about(name, on=on, cells=cells, label=label)


def set_notes(catalog: Catalog, name: str, info: SetInfo | TrainingInfo) -> Iterator[Caveat]:
    """Yield a set's notes, except those on its size where another caveat gives the size."""
    rows = info.labelled if isinstance(info, SetInfo) else info.rows
    split_name = on_name(info) if isinstance(info, SetInfo) else f"Training on {name}"
    splits = [split for split in catalog.sets if split.current and split.name == name]
    members = [catalog.training.get(name), *splits]
    for note in info.notes:
        if 0 < rows < (info.official_rows or 0) and note.kind in ("partial_copy", "sample"):
            continue
        is_of_all = len(members) > 1 and all(split and note in split.notes for split in members)
        subject = name if is_of_all else split_name
        yield Kind.SET_NOTE.about(None if note.about == name else subject, note=note.text)
    if isinstance(info, TrainingInfo):
        yield from (Kind.SET_NOTE.about(split_name, note=leak.text) for leak in info.leaks)


def _distinct_runs(view: StudyView) -> pd.DataFrame:
    return view.memoize("runs", lambda: current_run_states(view).frame.drop_duplicates("run"))


def check_progress(view: StudyView) -> list[Caveat]:
    """Warn if the study has runs that are still to come."""
    runs = _distinct_runs(view)
    number = int(runs["state"].isin(UNFINISHED).sum())
    return [Kind.IN_PROGRESS.about(number=number, runs=count(len(runs), "run"))] if number else []


def check_searches(query: Query) -> Iterator[Caveat]:
    """Warn of each search that has no winner yet."""
    for group in select.groups(query, "trial"):
        if group.condition.current and not query.view.winning_trials(group):
            yield Kind.NO_WINNER.about(group.name)


def check_study(view: StudyView, metric: Metric) -> list[Caveat]:
    """Return all warnings and cautions of a study that is judged by `metric`."""
    caveats = [*check_progress(view), *check_searches(Query(view)), *_check_other_runs(view)]
    results = [view.result(group, info) for group, info in select.scored(Query(view))]
    for result in results:
        caveats += check_probabilities(result, metric)
        caveats += check_groups(result, metric) if result.examples else []
        caveats += check_sampled_groups(result, metric)
        caveats += prompt_checks.check_similarities(view, result.group.runs[0])
        caveats += [*check_runs(result), *check_data(result)]
    scored = [result for result in results if not result.empty]
    for group in dict.fromkeys(result.group for result in scored):
        fewest = min((r for r in scored if r.group is group), key=lambda result: result.seeds)
        caveats += check_single_run(fewest, named=True)
        if 1 < fewest.seeds < ENOUGH_SEEDS and not fewest.factors and not view.is_baseline(group):
            caveats.append(Kind.FEW_SEEDS.about(group.name, number=fewest.seeds))

    if scored:
        for result in (result for result in results if not result.info.labelled):
            lack = "only out-of-scope rows" if result.info.out_of_scope_rows else "no labels"
            caveats.append(caution(f"{on_name(result.info)} has {lack}, and so no scores."))
    elif results and not any(result.info.labelled for result in results):
        advice = "`seedwise predictions` lists the answers."
        caveats.append(warning(f"There are no scores, since no evaluated set has labels. {advice}"))
    else:
        reason = "no ordinary run has predictions on a labelled set"
        caveats.append(warning(f"There are no scores, since {reason}."))
    if withheld := dict.fromkeys(on_name(r.info) for r in results if not r.info.has_text):
        names = listing(withheld, most=6)
        caveats.append(caution(f"This copy has no text of {names}, and so shows no examples."))
    if old := dict.fromkeys(g.condition.model for g in view.groups() if not g.condition.current):
        text = f"Earlier recipes of {listing(old, most=6)} are left out."
        caveats.append(caution(f"{text} `seedwise scores --old` lists them."))
    return [caveat for caveat in caveats if caveat.severity <= CAUTION]


def _check_other_runs(view: StudyView) -> Iterator[Caveat]:
    """Warn of failed and diverged runs that are not ordinary seeds, such as search trials."""
    runs = _distinct_runs(view)
    for (model, train, role), same_role in runs.groupby(["model", "train", "role"], sort=False):
        for kind, state in [(Kind.FAILED, "failed"), (Kind.DIVERGED, "diverged")]:
            if role != "main" and len(lost := same_role[same_role["state"] == state]):
                subject = f"{ConditionKey(model, train)} ({PURPOSES[role]})"
                total = count(len(same_role), "run")
                caveat = kind.about(subject, number=len(lost), runs=total, which="")
                detail = _describe_failures(lost["message"]) if state == "failed" else ""
                yield replace(caveat, detail=detail)
