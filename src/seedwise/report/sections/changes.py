"""What the best model gets wrong that the baseline, or its own earlier recipe, got right."""

from dataclasses import replace
from functools import partial

from seedwise.errors import SpecError
from seedwise.render import numbers
from seedwise.report import next_steps
from seedwise.report.blocks import Block, Column, Columns, Finding, ReportTable, Section
from seedwise.report.context import Context
from seedwise.report.main_set import main_set_first
from seedwise.results.builder import TableBuilder
from seedwise.results.changes import NEWLY_WRONG, ChangeOptions, Changes, find_changes
from seedwise.results.fields import TEXTS
from seedwise.results.health_caveats import describe_failure
from seedwise.results.select import Query
from seedwise.results.set_matching import match_groups
from seedwise.results.table import Record
from seedwise.results.view import Group
from seedwise.tables import changes

_MAX_LISTED = 10


def section(study: Context) -> Section | None:
    query = Query(study.view, metric=study.metric)
    for new, old in _candidates(study):
        by_class, by_row = TableBuilder(query, changes.PER_CLASS_FIELDS), changes.new_table(query)
        try:
            every = list(find_changes(by_class, [(new, old)], ChangeOptions()))
        except SpecError:  # the two have no set in common
            continue
        if every:
            return _section(study, every, by_class, by_row)
    return None


def _candidates(study: Context) -> list[tuple[Group, Group]]:
    """List new and old models, the most important pair first."""
    subjects = study.subjects
    eligible = subjects.eligible(study.groups)
    baselines = subjects.eligible(study.baseline_groups)
    against_baseline = [
        pair
        for new in eligible
        if new not in baselines
        for pair in match_groups([new], baselines)[:1]
    ]
    earlier = [group for group in reversed(study.view.groups()) if not group.condition.current]
    retrained = [
        (new, old)
        for new in eligible
        for old in earlier
        if old.condition.key == new.condition.key and not describe_failure(study.view, old)
    ]
    return [*against_baseline, *retrained]


def _section(
    study: Context, every: list[Changes], by_class: TableBuilder, by_row: TableBuilder
) -> Section:
    by_set = {each.on: each for each in every}
    main = by_set[main_set_first(study, every[0].new.result.group, by_set)[0]]
    totals = changes.class_table(by_class, every)
    columns: Columns = ["on", "label", "examples", "newly_wrong", "newly_right", "still_wrong"]
    for side in ("old", "new"):
        field = totals.field(f"{side}_reseeding")
        columns.append(Column(field.heading, partial(_one_decimal, field.name)))
    caption = (
        f"Rows whose answer changed from {main.old.name_with_run} to {main.new.name_with_run}, by "
        "gold label. The classes that lose most come first."
    )
    blocks: list[Block] = [
        "Two models with the same score can still be wrong on different rows. A row is newly wrong "
        "if the old model answered it correctly and the new one does not.",
        ReportTable("changes", caption, totals, columns),
    ]
    if study.has_examples and main.total(NEWLY_WRONG):
        rows = changes.rows_table(by_row, [main], _MAX_LISTED).where("change", NEWLY_WRONG)
        texts = [text for text in TEXTS if text.name in rows.frame]
        columns = ["id", *texts, "label", "new", "old_right", "new_right"]
        caption = f"The first {len(rows.frame)} newly wrong rows of {main.on}."
        blocks.append(ReportTable("newly-wrong", caption, replace(rows, caveats=[]), columns))
    sentences = [main.describe_totals(), main.describe_reseeding(), main.describe_classes()]
    models = (next_steps.stored_model(study, side.result.group) for side in (main.new, main.old))
    command = next_steps.study_command("changes", *models)
    next_step = f"Before you replace the old model, read the newly wrong rows: {command}."
    finding = Finding(
        "What does the new model break?",
        list(filter(None, sentences)),
        next_step=next_step if main.total(NEWLY_WRONG) else "",
    )
    return Section("changes", "Changes", blocks, [finding])


def _one_decimal(name: str, row: Record) -> str:
    return numbers.UNDEFINED if row[name] is None else f"{row[name]:,.1f}"
