"""Chooses which models the report compares with each other, and gives their ranges of ranks."""

from seedwise.render import numbers
from seedwise.report.blocks import Column, Columns, ReportTable
from seedwise.report.context import Context
from seedwise.results import find_caveats
from seedwise.results.builder import TableBuilder
from seedwise.results.fields import TEXT, Field
from seedwise.results.rankings import Ranking, rank_groups
from seedwise.results.table import Record
from seedwise.results.view import Group
from seedwise.tables import rank

_AMONG = Field("among", "Among those trained on", TEXT)


def rankings(study: Context) -> list[Ranking]:
    competing = _competing_groups(study)
    pools = [[pair for pair in study.labelled if pair[0] in groups] for groups in competing]
    return rank_groups(TableBuilder(study.query, rank.FIELDS), pools)


def _competing_groups(study: Context) -> list[list[Group]]:
    """Return the lists of groups that compete. Groups compete if they share a training set.

    If no model has several training sets, all groups compete. A model that shares no training set
    with another, such as a checkpoint, is in every list.
    """
    by_train = [[g for g in study.groups if g.condition.train == train] for train in study.trains]
    matched = {group.condition.model for groups in by_train if len(groups) > 1 for group in groups}
    if study.has_one_train_each or not matched:
        return [study.groups]
    others = [group for group in study.groups if group.condition.model not in matched]
    return [
        [*dict.fromkeys([*groups, *others])] for groups in by_train if set(groups) - set(others)
    ]


def table(study: Context, ranked: list[Ranking]) -> list[ReportTable]:
    """Return the table of ranks, or nothing if no set has more than two models."""
    builder = TableBuilder(study.query, [*rank.FIELDS, _AMONG])
    builder.note(*find_caveats.check_searches(study.query))
    several = len(_competing_groups(study)) > 1
    for contest in (ranking for ranking in ranked if len(ranking.ranked) > 2):
        for record in rank.add_records(builder, contest):
            record["among"] = contest.sides[0].group.condition.train if several else None
    if not builder.records:
        return []
    model, ranks = Column("Model", study.row_name, numeric=False), Column("Rank", _rank_range)
    columns: Columns = [study.set_column, _AMONG, model, "mean", ranks, "may_be_best"]
    caption = (
        f"Ranks by {study.measure}{study.scale.unit}. The ranges hold together with 95% "
        "confidence. A model may be the best if no other is shown to beat it."
    )
    if study.baseline_groups:
        caption += " These allow for all pairs, not only those with the baseline."
    return [study.table("ranks", caption, builder.build(), columns)]


def _rank_range(row: Record) -> str:
    low, high = row["rank_low"], row["rank_high"]
    return numbers.plain(low) if low == high else f"{low} to {high}"
