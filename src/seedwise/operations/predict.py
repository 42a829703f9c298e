"""`predict`: labels new rows in this process. The study folder is only read."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from threading import Event

from seedwise.analysis.operating_point import Rule, Tuning
from seedwise.data.pairs import PairSet, kind_of
from seedwise.errors import SpecError
from seedwise.executors.devices import Devices
from seedwise.executors.in_process import first_working
from seedwise.jobs.job import self_checks_for
from seedwise.jobs.runner import WorkerContext
from seedwise.operations import scoring, windowed_variant, zero_shot_classes
from seedwise.operations.stored_runs import RecordedRun, scoring_jobs
from seedwise.planning.backend import backend_for
from seedwise.planning.conditions import Scoring
from seedwise.results import choosing, prompt_checks
from seedwise.results.caveats import Caveat, legend, warning
from seedwise.results.table import Table
from seedwise.results.view import StudyView, on_name
from seedwise.spec.study import ComputeSpec
from seedwise.store.folder import Folder
from seedwise.store.run_folder import NewPredictions
from seedwise.tables.predict import prediction_table
from seedwise.wording import count, listing
from seedwise.worker.device_setup import visible_devices

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictOptions:
    compute: ComputeSpec
    long: str | None
    tuning: Tuning
    choose_on: str | None  # the set on which to choose the temperature and the threshold
    descriptions: Mapping[str, str]  # of classes, for a zero-shot model


def predict(
    view: StudyView, runs: Sequence[RecordedRun], pairs: PairSet, options: PredictOptions
) -> Table:
    """Label the rows with the mean of one condition's runs."""
    first, tuning, long = runs[0][0], options.tuning, options.long
    model = first.condition.model
    scoring.require_same_kind(runs, pairs)
    if long and long != runs[0][1].settings.get("long", "truncate"):
        if pairs.is_single:
            raise SpecError("--long is for pairs, and these are single texts. Leave out --long.")
        runs = [windowed_variant.with_long(recorded, long) for recorded in runs]
        if tuning != Tuning():
            raise SpecError(
                f"The stored predictions of {model} were not made with --long {long}, so they "
                "cannot be used to choose a threshold or temperature. Run `seedwise evaluate "
                f"--long {long}` on the set to choose on, and then give --model {model}-{long}."
            )
    runs, caveats = _narrow_to_one_task(runs, pairs)
    runs, class_caveats = zero_shot_classes.for_new_rows(runs, pairs, options.descriptions)
    caveats += class_caveats
    rule = Rule()
    if tuning != Tuning():
        group = view.group_of([run for run, _ in runs])
        chosen_on = choosing.set_to_choose_on(view, group, tuning, options.choose_on)
        rule = choosing.rule_to_ship(view, group, tuning, chosen_on)
        zero_shot_classes.require_same_classes(view, runs[0], chosen_on)
        mean = f" That is for the mean of {len(runs)} runs." if len(runs) > 1 else ""
        caveats.append(legend(choosing.describe_rule(tuning, rule, on_name(chosen_on)) + mean))
        caveats += choosing.limits_for(tuning, view.result(group, chosen_on), len(runs) > 1)
    predictions = _run_models(view.folder, runs, pairs, options.compute)
    table = prediction_table(view, runs, pairs, predictions, tuning.goal, rule)
    table.caveats += caveats
    table.caveats += [] if tuning.calibrate else prompt_checks.check_similarities(view, first)
    scored_kinds = {
        info.single for info in view.catalog.sets if info.fingerprint in view.evaluated(first)
    }
    if scored_kinds == {not pairs.is_single}:  # a checkpoint does not say which of the two it reads
        kinds = f"{kind_of(not pairs.is_single)}, and these are {kind_of(pairs.is_single)}"
        table.caveats.append(warning(f"{model} has been scored only on {kinds}."))
    return table


def _run_models(
    folder: Folder, runs: Sequence[RecordedRun], pairs: PairSet, compute: ComputeSpec
) -> NewPredictions:
    with tempfile.TemporaryDirectory(prefix="seedwise-") as directory:
        scratch = Folder(directory)
        jobs = scoring_jobs(folder, scratch.cache, [Scoring(*run, [pairs]) for run in runs])
        for job in jobs:  # the answers are the model's classes, whatever labels the rows have
            job.evaluate[0].labels = job.record.labels
        checks = self_checks_for(jobs)
        devices = Devices(visible_devices(compute, checks), logger.info)
        with first_working(devices, compute, checks, Event(), logger.info) as (device, limits):
            context = WorkerContext(folder, compute, device, path_limits=limits, scratch=scratch)
            predictions = backend_for(jobs[0].recipe).predict(jobs, context)
    if predictions.truncated:
        limit = jobs[0].recipe.settings()["max_length"]
        logger.warning(
            f"The text of {count(predictions.truncated, 'row')} was cut to max_length {limit}."
        )
    return predictions


def _narrow_to_one_task(
    runs: Sequence[RecordedRun], pairs: PairSet
) -> tuple[Sequence[RecordedRun], list[Caveat | str]]:
    """Keep one task of a model that was prompted for several. The rows' labels choose which."""
    prompting = runs[0][1].prompting
    forms = prompting.forms if prompting else []
    if len(forms) < 2 or not any(form.names_classes for form in forms):
        return runs, []
    narrowed = []
    for run, record in runs:
        prompting = record.prompting
        assert prompting is not None
        form = prompting.form_for(pairs.labels) if pairs.labelled else prompting.forms[0]
        update = {
            "prompting": prompting.model_copy(update={"forms": [form]}),
            "labels": form.classes,
        }
        narrowed.append((run, record.model_copy(update=update)))
    if pairs.labelled and form.can_score(pairs.labels):
        return narrowed, []
    text = (
        f"{runs[0][0].condition.model} has prompts for several tasks, and was asked for the "
        f"first: {listing(form.classes, 'or', most=6)}. To choose another task, give some of the "
        "rows a label of that task."
    )
    return narrowed, [warning(text)]
