"""Each model's score against its cost, and the cheapest that cannot be told from the best."""

from collections.abc import Sequence
from dataclasses import replace

from seedwise.report.blocks import Block, Column, Columns, Finding, Section
from seedwise.report.charts.cost_chart import CostChart, CostPoint
from seedwise.report.charts.dot_plot import range_of_marks
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.main_set import main_set_first
from seedwise.report.notation import ReportNotation
from seedwise.results import cheapest
from seedwise.results.cheapest import NOISE_FACTOR, PRICE, CostContest, Option
from seedwise.results.costs import costs_of
from seedwise.results.table import Record, Table, grouped
from seedwise.tables.cost import cost_with_contests
from seedwise.wording import listing

_MAX_MODELS, _MAX_NAMED = 30, 6  # in the figure, and in a list of its caption


def section(study: Context) -> Section | None:
    results = [study.view.result(group, info) for group, info in study.labelled]
    with_costs = {
        result.group
        for result, costs in zip(results, costs_of(results), strict=True)
        if costs.row_time or costs.price_per_1000 is not None
    }
    if len(with_costs) < 2:
        return None
    table, contests = cost_with_contests(study.query)
    main, notation = _main_contest(study, contests), ReportNotation(study)
    blocks: list[Block] = [
        "A model that is not significantly worse than the best may still be worse, by up to the "
        "upper end of its interval. Times are for one run, and leave out loading. Rows are timed "
        f"in batches, including tokenising and embedding. Times within a factor of {NOISE_FACTOR} "
        "count as equal, and the model with the better score is then chosen.",
        *([figure] if main and (figure := _figure(study, main, table)) else []),
        _table(study, table),
    ]
    if main is None:
        return Section("cost", "Cost", blocks)
    sentences, next_step = cheapest.describe(main, notation), _next_step(main, notation)
    finding = Finding("Would a cheaper model do?", sentences, next_step=next_step)
    return Section("cost", "Cost", blocks, [finding])


def _main_contest(study: Context, contests: Sequence[CostContest]) -> CostContest | None:
    """Choose the set with the most models. In a tie, prefer the best model's main set."""
    by_set = {contest.on: contest for contest in contests if len(contest.ranking.ranked) > 1}
    ordered = (by_set[on] for on in main_set_first(study, study.subjects.best(), by_set))
    return max(ordered, key=lambda contest: len(contest.eligible), default=None)


def _next_step(contest: CostContest, notation: ReportNotation) -> str:
    unpriced = [
        notation.name(option.group)
        for option in contest.candidates
        if option.side.first.endpoint_usage and option.group.condition.price is None
    ]
    if unpriced:
        return f"Give {listing(unpriced)} a `price`, and run the study again."
    steps = []
    for choice, loss in ((c, c.loss) for c in contest.choices if c.loss):
        name, best = notation.name(choice.group), notation.name(loss.a.group)
        most = notation.gap(loss.lead_interval[1])
        steps.append(
            f"Narrow the interval with more runs or test rows before you prefer {name} to {best}."
            if choice.may_lose_much
            else f"Prefer {name} to {best} only if you can accept a loss of up to {most}."
        )
    return " ".join(steps[:2])


def _figure(study: Context, contest: CostContest, table: Table) -> Figure | None:
    """Draw a panel for each basis of comparison, so that no axis mixes two."""
    rows = {study.group(row): row for row in table.where("on", contest.on).records()}
    drawable = [option for option in contest.eligible if option.basis and option.cost > 0]
    if len(drawable) < 2:
        return None
    groups, cut = study.subjects.keep_best((o.group for o in drawable), _MAX_MODELS, contest.on)
    drawn = [option for option in drawable if option.group in groups or option in contest.choices]
    points = {option: _point(study, contest, option, rows[option.group]) for option in drawn}
    y_range = range_of_marks([point.mark for point in points.values()], study.scale)
    by_basis = grouped(drawn, lambda option: option.basis)
    panels = [
        CostChart(
            contest.on + study.star(rows[options[0].group]),
            [points[option] for option in options],
            "Price of 1,000 rows" if basis == PRICE else f"Milliseconds per row on {basis}",
            study.axis,
            y_range,
            study.scale.factor,
            max(map(len, by_basis.values())),
        )
        for basis, options in by_basis.items()
    ]
    caption = (
        f"{study.axis} with 95% intervals against cost, on a logarithmic axis. A model with a "
        "filled mark may be the best, and a ring marks the cheapest of those."
    )
    if len(panels) > 1:
        caption += " Costs in different panels cannot be compared."
    if hardware := {rows[o.group]["hardware"] for o in drawn if o.basis != PRICE}:
        several = " The table gives each model's hardware and threads."
        caption += several if len(hardware) > 1 else f" Timed on {hardware.pop()}."
    if left_out := [study.group_name(o.group) for o in contest.options if o not in drawable]:
        caption += (
            " Models that did not learn the task or have no comparable cost are not drawn: "
            f"{listing(left_out, most=_MAX_NAMED)}."
        )
    return Figure("cost", caption + cut + study.star_note(rows.values()), panels, columns=2)


def _point(study: Context, contest: CostContest, option: Option, row: Record) -> CostPoint:
    mark = study.mark(study.row_name(row), row)
    mark = replace(mark, tip=f"{mark.tip}, {option.cost_text}", hollow=not option.may_be_best)
    return CostPoint(option.cost, mark, option in contest.choices)


def _table(study: Context, table: Table) -> Block:
    rows, model = study.sorted_by_set(table.records()), Column("Model", study.row_name, False)
    hardware = {row[name] for row in rows for name in ("hardware", "train_hardware")} - {None}
    columns: Columns = [model, "mean", "may_be_best", "loss", "loss_ci_high"]
    columns += ["train_seconds", "ms_per_row", "size_mb", "price_per_1000"]
    sets = {row["on"] for row in rows}
    where = f" on {study.set_in_words(rows[0])}," if len(sets) == 1 else ""
    columns[:0] = [] if where else [study.set_column]
    caption = (
        f"{study.axis}{where} and the costs of one run. The interval shows how far a model is "
        "behind the best, and is not adjusted for the number of models."
    )
    if len(hardware) == 1:
        caption += f" Timed on {hardware.pop()}."
    else:
        columns.append("hardware")
    if any(row["train_hardware"] not in (None, row["hardware"]) for row in rows):
        columns.append("train_hardware")
    return study.table("cost", caption, table, columns, rows)
