"""`export`: writes one run's model, with its temperature, threshold, model card and manifest."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

from seedwise.analysis.operating_point import Rule, Tuning, positive_mask
from seedwise.analysis.thresholds import Goal
from seedwise.errors import SpecError
from seedwise.metrics import ACCURACY
from seedwise.models.exported import onnx_file
from seedwise.operations import export, export_onnx
from seedwise.report.model_card import Shipment, model_card
from seedwise.results import choosing, select
from seedwise.results.caveats import REMARK
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import StudyView, on_name
from seedwise.spec.recipe import recipe_of
from seedwise.store import shareable
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.manifest import MANIFEST, READING, ExportManifest
from seedwise.store.records import RunRecord
from seedwise.store.set_info import SetInfo
from seedwise.tables import exported, scores, threshold
from seedwise.wording import listing

logger = logging.getLogger(__name__)
FORMATS = ("transformers", *onnx_file.PRECISIONS)


@dataclass(frozen=True)
class ExportOptions:
    out: Path
    seed: int | None  # None for the seed that is best on validation
    format: str
    tuning: Tuning
    choose_on: str | None  # the set on which to choose the temperature and the threshold


def ship(query: Query, options: ExportOptions) -> Table | None:
    """Write the export. For ONNX, return a table that compares it with the original run."""
    folder, out, tuning = query.view.folder, options.out, options.tuning
    runs = select.one_condition(query, options.seed)
    source = export.choose_run(folder, runs, by_validation=options.seed is None)
    export.require_empty(out)
    if options.format in onnx_file.PRECISIONS:
        export_onnx.require_convertible(source)
    view, run = _shareable_view(folder), shareable.renamed(source.run)
    rule, tuning_set, limits = Rule(), None, []
    if tuning != Tuning():
        group = view.group_of([run])
        tuning_set = choosing.set_to_choose_on(view, group, tuning, options.choose_on)
        if (goal := tuning.goal) and tuning_set.fingerprint == run.condition.validation:
            tuning = replace(tuning, goal=replace(goal, seeds_tried=source.seeds_tried))
        rule = choosing.rule_to_ship(view, group, tuning, tuning_set)
        limits = choosing.limits_for(tuning, view.result(group, tuning_set))
    chosen_on = on_name(tuning_set) if tuning_set else None
    is_by_folds = bool(tuning_set and tuning_set.is_cross_validated and run.condition.folds)
    shipped, shipped_run, comparison, still_to_tune = source, run, None, tuning
    if options.format in onnx_file.PRECISIONS:
        folder.require_inside(working=True)
        if is_by_folds and tuning.goal and onnx_file.PRECISIONS[options.format] == "int8":
            raise SpecError(
                "int8 changes the probabilities, so the threshold must be chosen again, but the "
                f"model was trained on the rows of {chosen_on}. Give --choose-on a set that the "
                "model has not seen, or use --as onnx."
            )
        sets = [folder.pairs(info) for info in _sets_to_score(query, source.run, tuning_set)]
        if run.condition.folds and all(pairs.is_cross_validated for pairs in sets):
            sets = [export_onnx.score_training_rows(folder, source, sets[0])]
        shipped = export_onnx.store_onnx(folder, source, options.format, rule.temperature, sets)
        view, shipped_run = _shareable_view(folder), shareable.renamed(shipped.run)
        still_to_tune = replace(tuning, calibrate=False)
        assert shipped.record.export is not None
        every_set = Query(view, metric=view.metric)
        comparison = exported.against_source(every_set, shipped_run, run, shipped.record.export)
        if is_by_folds:  # only the source's folds have predictions on those rows
            shipped_run, still_to_tune = run, tuning
        elif tuning.goal:  # choose on the ONNX file's probabilities, since int8 changes them
            group = view.group_of([shipped_run])
            scored_set = choosing.set_to_choose_on(view, group, still_to_tune, chosen_on)
            onnx_rule = choosing.rule_to_ship(view, group, still_to_tune, scored_set)
            rule = replace(rule, threshold=onnx_rule.threshold)
    elif query.on:
        raise SpecError(
            "--on selects the sets that an ONNX export is scored on. Add --as onnx, or remove --on."
        )
    is_single = all(info.single for info in _sets_to_score(replace(query, on=()), source.run))
    manifest = _manifest(source.record, is_single, tuning.goal, rule, chosen_on)
    shipment = Shipment(
        *(run, shareable.record(source.record), source.reason),
        scores=scores.scores(_query_for(view, run)),
        manifest=manifest,
        export=shipped.record.export,
        comparison=comparison,
        tuning=tuning,
        rule=rule,
        judged=_threshold_table(view, shipped_run, still_to_tune, rule, chosen_on),
        limits=[limit.text for limit in limits],
    )
    manifest_text = manifest.model_dump_json(indent=2, exclude_none=True) + "\n"
    texts = {"README.md": model_card(shipment), MANIFEST: manifest_text}
    export.write_export(
        folder, shipped, rule.temperature if shipped is source else None, out, texts
    )
    for warning in shipment.scores.warnings:
        logger.warning(warning)
    logger.info(f"Exported {source.run.condition.sized_model} to {out}. {source.reason}")
    if chosen_on:
        logger.info(f"{choosing.describe_rule(tuning, rule, chosen_on)} See {out / MANIFEST}.")
    for limit in limits:
        logger.log(logging.INFO if limit.severity is REMARK else logging.WARNING, limit.text)
    return comparison


def _shareable_view(folder: Folder) -> StudyView:
    """The view for the model card's tables and their notes, which must hold no path."""
    view = StudyView(shareable.ShareableFolder(folder.path))
    shareable.replace_names(view.catalog)
    return view


def _query_for(view: StudyView, run: Run) -> Query:
    return Query(view, model=[view.group_of([run]).name], metric=view.metric)


def _sets_to_score(query: Query, run: Run, tuning_set: SetInfo | None = None) -> list[SetInfo]:
    """Return the run's evaluated sets, or those that the query names, plus `tuning_set`."""
    view = query.view
    named = [info for name in query.on for info in select.set_versions(view, name)]
    scored = [
        info for info in named or view.catalog.sets if info.fingerprint in view.evaluated(run)
    ]
    if not scored:
        where = f" on {listing(query.on, 'or')}" if query.on else ""
        raise SpecError(f"{run.name} has no predictions{where}. Run `seedwise evaluate` first.")
    current = [info for info in scored if info.current] or scored
    return list({info.snapshot: info for info in filter(None, [*current, tuning_set])}.values())


def _threshold_table(
    view: StudyView, run: Run, tuning: Tuning, rule: Rule, chosen_on: str | None
) -> Table | None:
    """Return the run's scores at `rule.threshold`, or None without a goal or a set to test on."""
    if tuning.goal:
        with suppress(SpecError):  # raised if there is no set to test the threshold on
            query = replace(_query_for(view, run), metric=ACCURACY)
            table = threshold.threshold(query, tuning, chosen_on, per_seed=True)
            table = table.where("run", run.id).where("threshold", rule.threshold)
            return table if len(table.frame) else None
    return None


def _manifest(
    record: RunRecord, is_single: bool, goal: Goal | None, rule: Rule, chosen_on: str | None
) -> ExportManifest:
    labels = record.labels
    facts = recipe_of(record.settings).model_dump(include={"architecture", "prefix", *READING})
    facts |= {"labels": labels, "single": is_single}
    facts |= {"chosen_on": chosen_on, "temperature_applied": rule.temperature}
    if goal:
        facts |= {"goal": goal.measure, "required": goal.least, "confidence": goal.confidence}
        facts |= {"threshold": rule.threshold, "positive": goal.positive}
        facts |= {"two_way": rule.two_way or None, "out_of_scope": rule.out_of_scope}
    if goal and goal.positive:
        facts["positive_labels"] = list(compress(labels, positive_mask(goal.positive, labels)))
    return ExportManifest(**facts)
