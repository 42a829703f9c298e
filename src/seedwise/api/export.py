"""Shipping one run: with its temperature and threshold, and as a file that has been scored."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seedwise.analysis.operating_point import Rule, Tuning, count_as
from seedwise.errors import SpecError
from seedwise.models.exported import onnx_file
from seedwise.operations import export, export_onnx
from seedwise.operations.export import Choice
from seedwise.report.model_card import RULE_FILE, Shipment, model_card
from seedwise.store.records import Entry, SetInfo
from seedwise.tables import choosing, exported, scores, select, threshold
from seedwise.tables.select import Query
from seedwise.tables.table import Table
from seedwise.tables.view import Group, StudyView, on_name

logger = logging.getLogger(__name__)
KINDS = ("transformers", *onnx_file.PRECISIONS)


def ship(
    query: Query, out: Path, seed: int | None, kind: str, tuning: Tuning, choose_on: str | None
) -> Table | None:
    """For ONNX, returns the file's comparison with its source."""
    view, folder = query.view, query.view.folder
    source = export.choose(folder, select.one_condition(query, seed), seed is None)
    export.require_empty(out)
    rule, chooser = Rule(), None
    if tuning != Tuning():
        rule, chooser = choosing.to_ship(view, Group((source.entry,)), tuning, choose_on)
    shipped, comparison, left_to_do = source, None, tuning
    if kind in onnx_file.PRECISIONS:
        onnx_file.require_extra()
        folder.require_inside(working=True)
        sets = [folder.pairs(info) for info in _scored(query, source.entry, chooser)]
        shipped = export_onnx.stored(folder, source, kind, rule.temperature, sets)
        view, left_to_do = StudyView(folder), replace(tuning, calibrate=False)
        assert shipped.record.export is not None
        whole = Query(view, metric=view.metric)
        comparison = exported.against_source(
            whole, shipped.entry, source.entry, shipped.record.export
        )
        if tuning.goal and chooser:  # by the file's own probabilities, which int8 moves
            own, _ = choosing.to_ship(view, Group((shipped.entry,)), left_to_do, on_name(chooser))
            rule = replace(rule, threshold=own.threshold)
    elif query.on:
        raise SpecError("--on names the sets that an ONNX file is scored on. Add --as onnx.")
    chosen_on = on_name(chooser) if chooser else None
    shipment = Shipment(
        *(source.entry, source.record, source.reason, shipped.record.export),
        is_single=all(info.single for info in _scored(replace(query, on=()), source.entry, None)),
        scores=scores.scores(_of_model(view, source.entry)),
        comparison=comparison,
        tuning=tuning,
        rule=rule,
        chosen_on=chosen_on,
        judged=_judged(view, shipped.entry, left_to_do, chosen_on),
    )
    texts = {"README.md": model_card(shipment)}
    if chosen_on:
        texts[RULE_FILE] = _rule_file(shipped, tuning, rule, chosen_on)
    export.write(folder, shipped, rule.temperature if shipped is source else None, out, texts)
    for warning in shipment.scores.warnings:
        logger.warning(warning)
    logger.info(f"Exported {source.entry.model} to {out}. {source.reason}")
    if chosen_on:
        logger.info(f"{choosing.described(tuning, rule, chosen_on)} See {out / RULE_FILE}.")
    return comparison


def _of_model(view: StudyView, entry: Entry) -> Query:
    trains = [entry.train] if entry.train else []
    return Query(view, model=[entry.model], train=trains, metric=view.metric)


def _scored(query: Query, entry: Entry, chooser: SetInfo | None) -> list[SetInfo]:
    """The run's sets, or those that the query names; and in any case the one that chooses."""
    view = query.view
    named = [info for name in query.on for info in select.editions(view, name)]
    has = [info for info in named or view.catalog.sets if info.fingerprint in view.evaluated(entry)]
    if not has:
        raise SpecError(f"{entry.name} has no predictions there. Evaluate it first.")
    current = [info for info in has if info.current] or has
    return list({info.snapshot: info for info in filter(None, [*current, chooser])}.values())


def _judged(view: StudyView, entry: Entry, tuning: Tuning, chosen_on: str | None) -> Table | None:
    if tuning.goal:
        with suppress(SpecError):  # no set can judge it
            query = replace(_of_model(view, entry), metric=Query.metric)
            return threshold.threshold(query, tuning, chosen_on, per_seed=True).where(
                "run", entry.run
            )
    return None


def _rule_file(shipped: Choice, tuning: Tuning, rule: Rule, chosen_on: str) -> str:
    facts: dict[str, object] = {"chosen_on": chosen_on, "temperature_applied": rule.temperature}
    if goal := tuning.goal:
        facts |= {"threshold": rule.threshold, "goal": goal.measure, "required": goal.least}
    if goal and goal.positive:
        labels = shipped.record.labels
        counted = zip(labels, count_as(goal.positive, labels), strict=True)
        facts |= {
            "positive": goal.positive,
            "positive_labels": [n for n, is_in in counted if is_in],
        }
    return json.dumps(facts, indent=2, ensure_ascii=False) + "\n"
