"""Shipping one run: with its temperature and threshold, and as a file that has been scored."""

import logging
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

from seedwise.analysis.operating_point import Rule, Tuning, positive_mask
from seedwise.errors import SpecError
from seedwise.metrics import ACCURACY
from seedwise.models.exported import onnx_file
from seedwise.operations import export, export_onnx
from seedwise.report.model_card import Shipment, model_card
from seedwise.results import choosing, select
from seedwise.results.select import Query
from seedwise.results.table import Table
from seedwise.results.view import Group, StudyView, on_name
from seedwise.spec.recipe import recipe_of
from seedwise.store import shareable
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.manifest import MANIFEST, READING, ExportManifest
from seedwise.store.set_info import SetInfo
from seedwise.tables import exported, scores, threshold

logger = logging.getLogger(__name__)
KINDS = ("transformers", *onnx_file.PRECISIONS)


def ship(
    query: Query, out: Path, seed: int | None, kind: str, tuning: Tuning, choose_on: str | None
) -> Table | None:
    """For ONNX, returns the file's comparison with its source."""
    folder = query.view.folder
    source = export.choose(folder, select.one_condition(query, seed), seed is None)
    export.require_empty(out)
    view, entry = _shareable_view(folder), shareable.renamed(source.entry)
    rule, chooser = Rule(), None
    if tuning != Tuning():
        rule, chooser = choosing.to_ship(view, Group((entry,)), tuning, choose_on)
    shipped, shipped_entry, comparison, left_to_do = source, entry, None, tuning
    if kind in onnx_file.PRECISIONS:
        onnx_file.require_extra()
        folder.require_inside(working=True)
        sets = [folder.pairs(info) for info in _scored(query, source.entry, chooser)]
        shipped = export_onnx.stored(folder, source, kind, rule.temperature, sets)
        view, shipped_entry = _shareable_view(folder), shareable.renamed(shipped.entry)
        left_to_do = replace(tuning, calibrate=False)
        assert shipped.record.export is not None
        whole = Query(view, metric=view.metric)
        comparison = exported.against_source(whole, shipped_entry, entry, shipped.record.export)
        if tuning.goal and chooser:  # by the file's own probabilities, which int8 moves
            own, _ = choosing.to_ship(view, Group((shipped_entry,)), left_to_do, on_name(chooser))
            rule = replace(rule, threshold=own.threshold)
    elif query.on:
        raise SpecError("--on names the sets that an ONNX file is scored on. Add --as onnx.")
    chosen_on = on_name(chooser) if chooser else None
    shipment = Shipment(
        *(entry, shareable.record(source.record), source.reason),
        export=shipped.record.export,
        is_single=all(info.single for info in _scored(replace(query, on=()), source.entry, None)),
        scores=scores.scores(_of_model(view, entry)),
        comparison=comparison,
        tuning=tuning,
        rule=rule,
        chosen_on=chosen_on,
        judged=_judged(view, shipped_entry, left_to_do, rule, chosen_on),
    )
    manifest = _manifest(shipment).model_dump_json(indent=2, exclude_none=True) + "\n"
    texts = {"README.md": model_card(shipment), MANIFEST: manifest}
    export.write(folder, shipped, rule.temperature if shipped is source else None, out, texts)
    for warning in shipment.scores.warnings:
        logger.warning(warning)
    if source.entry.condition.windows:
        logger.warning(
            f"{source.entry.condition.model} reads long premises in windows, and its files alone cut them. "
            "Its scores and any threshold hold only if you make the windows, as `predict` does."
        )
    logger.info(f"Exported {source.entry.condition.model} to {out}. {source.reason}")
    if chosen_on:
        logger.info(f"{choosing.described(tuning, rule, chosen_on)} See {out / MANIFEST}.")
    return comparison


def _shareable_view(folder: Folder) -> StudyView:
    """The model card's tables and their notes are made from this view, and so hold no path."""
    view = StudyView(shareable.ShareableFolder(folder.path))
    shareable.replace_names(view.catalog)
    return view


def _of_model(view: StudyView, entry: Run) -> Query:
    trains = [entry.condition.train] if entry.condition.train else []
    return Query(view, model=[entry.condition.sized_model], train=trains, metric=view.metric)


def _scored(query: Query, entry: Run, chooser: SetInfo | None) -> list[SetInfo]:
    """The run's sets, or those that the query names; and in any case the one that chooses."""
    view = query.view
    named = [info for name in query.on for info in select.editions(view, name)]
    has = [info for info in named or view.catalog.sets if info.fingerprint in view.evaluated(entry)]
    if not has:
        raise SpecError(f"{entry.name} has no predictions there. Evaluate it first.")
    current = [info for info in has if info.current] or has
    return list({info.snapshot: info for info in filter(None, [*current, chooser])}.values())


def _judged(
    view: StudyView, entry: Run, tuning: Tuning, rule: Rule, chosen_on: str | None
) -> Table | None:
    """On the sets that judge this very threshold."""
    if tuning.goal:
        with suppress(SpecError):  # none can
            query = replace(_of_model(view, entry), metric=ACCURACY)
            table = threshold.threshold(query, tuning, chosen_on, per_seed=True)
            return table.where("run", entry.id).where("threshold", rule.threshold)
    return None


def _manifest(shipment: Shipment) -> ExportManifest:
    recipe, rule, labels = (
        recipe_of(shipment.record.settings),
        shipment.rule,
        shipment.record.labels,
    )
    facts = {key: getattr(recipe, key) for key in READING} | {"single": shipment.is_single}
    facts |= {"chosen_on": shipment.chosen_on, "temperature_applied": rule.temperature}
    if goal := shipment.tuning.goal:
        facts |= {"threshold": rule.threshold, "goal": goal.measure, "required": goal.least}
        facts |= {"positive": goal.positive, "two_way": rule.two_way or None}
    if goal and goal.positive:
        facts["positive_labels"] = list(compress(labels, positive_mask(goal.positive, labels)))
    return ExportManifest(**facts)
