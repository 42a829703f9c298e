"""The ranges of ranks, which are those of `seedwise rank`."""

from seedwise.render import numbers
from seedwise.report.blocks import Block, Column, Columns
from seedwise.report.context import Context
from seedwise.report.notation import ReportNotation
from seedwise.results.builder import TableBuilder
from seedwise.results.rankings import Ranking, rank_groups
from seedwise.results.table import Record
from seedwise.tables import rank

_MAX_SENTENCES = 4


def rankings(study: Context) -> list[Ranking]:
    return rank_groups(TableBuilder(study.query, rank.FIELDS), study.labelled)


def blocks(study: Context) -> list[Block]:
    """Return the table of ranks with its conclusions, unless no set has more than two models."""
    ranked = [ranking for ranking in rankings(study) if ranking.pairs]
    if not any(len(ranking.ranked) > 2 for ranking in ranked):
        return []
    model, ranks = Column("Model", study.row_name, numeric=False), Column("Rank", _rank_range)
    columns: Columns = [study.set_column, model, "mean", ranks, "may_be_best"]
    caption = (
        f"Ranks by {study.measure}{study.scale.unit}. All ranges hold together with 95% "
        "confidence. A model may be the best if no other is significantly better."
    )
    if study.baseline_groups:
        caption += (
            " The ranks are adjusted for all pairs of models, not only those with the baseline."
        )
    table = study.table("ranks", caption, rank.rank(study.query), columns)
    described = ranked if len(ranked) <= _MAX_SENTENCES else []
    return [*(rank.describe_best(each, ReportNotation(study)) for each in described), table]


def _rank_range(row: Record) -> str:
    low, high = row["rank_low"], row["rank_high"]
    return numbers.plain(low) if low == high else f"{low} to {high}"
