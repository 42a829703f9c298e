"""Which models meet in the report's comparisons, and their ranges of ranks."""

from seedwise.render import numbers
from seedwise.report.blocks import Column, ReportTable
from seedwise.report.context import Context, merged_note
from seedwise.results import select
from seedwise.results.builder import TableBuilder
from seedwise.results.table import Record
from seedwise.results.view import Group
from seedwise.tables import rank
from seedwise.tables.rank import Ranking


def rankings(study: Context) -> list[Ranking]:
    scored = [(group, info) for group, info in select.scored(study.query) if info.labelled]
    fields = [[pair for pair in scored if pair[0] in groups] for groups in _fields(study)]
    return rank.rankings(TableBuilder(study.query, rank.FIELDS), fields)


def _fields(study: Context) -> list[list[Group]]:
    """All meet; but where models have several training sets, those with the same one do.

    A model that shares no training set with another, such as a checkpoint, then meets every one.
    """
    alike = [[g for g in study.groups if g.condition.train == train] for train in study.trains]
    matched = {group.condition.model for groups in alike if len(groups) > 1 for group in groups}
    if study.one_each or not matched:
        return [study.groups]
    others = [group for group in study.groups if group.condition.model not in matched]
    return [[*dict.fromkeys([*groups, *others])] for groups in alike if set(groups) - set(others)]


def table(study: Context, found: list[Ranking]) -> list[ReportTable]:
    """Two models need none."""
    builder = TableBuilder(study.query, f"{rank.FIELDS} among")
    several = len(_fields(study)) > 1
    for each in (each for each in found if len(each.ranked) > 2):
        for record in rank.fill(builder, each):
            record["among"] = each.sides[0].group.condition.train if several else None
    if not builder.records:
        return []
    columns = [
        study.where(),
        Column.text("Among those trained on", "among"),
        Column("Model", study.name, numeric=False),
        Column.score("Mean", "mean", study.scale),
        Column("Rank", _range),
        Column.text("May be the best", "may_be_best"),
    ]
    built = builder.build("")
    caption = (
        f"Ranks by {study.measure}{study.scale.unit}. The ranges hold together with 95% "
        "confidence. A model may be the best if no other is shown to beat it."
    )
    caption += (
        " These allow for all pairs, not only those with the baseline." if study.bases else ""
    )
    return [ReportTable("ranks", caption + merged_note(study, built.records()), built, columns)]


def _range(row: Record) -> str:
    low, high = row["rank_low"], row["rank_high"]
    return numbers.plain(low) if low == high else f"{low} to {high}"
