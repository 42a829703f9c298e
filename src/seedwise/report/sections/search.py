"""A search's trials, and what more trials would have bought."""

from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Column, Columns, Finding, Section
from seedwise.report.charts import Line, Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results.fields import SETTING
from seedwise.results.select import Query
from seedwise.results.table import Record, grouped
from seedwise.tables import trials
from seedwise.wording import count, listing

_MAX_TRIALS = 12  # in a panel
_MAX_PANELS = 12
_MIN_VALUES = 3  # with fewer values of a key, every value is at an end of its range
_CLEAR_LEAD = 0.01  # of the winner over the trials with other values of a key


def _scale(study: Context) -> numbers.Scale:
    """Return the scale of the metric that the search went by, which need not be the report's."""
    return numbers.Scale(study.view.metric.is_share)


def section(study: Context) -> Section | None:
    if not any(run.condition.role == "trial" for run in study.runs):
        return None
    table = trials.trials(Query(study.view, metric=study.view.metric))
    keys = table.names_with_kind(SETTING)
    blocks: list[Block] = [
        "Settings were chosen on validation data. The winner's validation score is optimistic, "
        "since it is the best of several; the results above come from new runs with its settings."
    ]
    metric, scale = study.view.metric, _scale(study)
    axis, sign = f"Validation {metric.title}{scale.unit}", metric.sign
    by_search = grouped(table.records(), study.row_name)
    searches = grouped(study.subjects.ranked(table.records_with("mean")), study.row_name)
    panels = []
    for name, rows in list(searches.items())[:_MAX_PANELS]:
        best = sorted(rows, key=lambda row: (not row["winner"], -sign * row["mean"]))[:_MAX_TRIALS]
        marks = [_trial_mark(study, row, keys) for row in best]
        used = [key for key in keys if any(row[key] is not None for row in rows)]
        title = f"{name}: {', '.join(used)}"
        panels.append(charts.dots(title, marks, axis, scale=scale))
    if panels:
        caption = (
            "Each trial's validation score, by its number and settings. The winner's mark is "
            "filled."
        )
        if len(searches) > _MAX_PANELS or max(map(len, searches.values())) > _MAX_TRIALS:
            caption += (
                f" The searches of at most the best {_MAX_PANELS} models are drawn, each with its "
                f"best {_MAX_TRIALS} trials. The table has all."
            )
        blocks.append(Figure("search-trials", caption, panels, columns=2))
    winner = Column.only_yes(table.field("winner"))
    columns: Columns = [*study.model_columns, "trial", *keys, "seeds", "mean", "sd", winner]
    caption = f"Every trial's validation {metric.title}{scale.unit}."
    blocks.append(study.table("search-trials", caption, table, columns, scale=scale))
    blocks += _expected_best_blocks(study, axis)
    return Section("search", "Search", blocks, [_finding(study, by_search, keys)])


def _finding(study: Context, searches: dict[str, list[Record]], keys: list[str]) -> Finding:
    """Name the winning settings of the best model that had a search, and of the baseline."""
    groups = [study.subjects.group(rows[0]) for rows in searches.values()]
    sentences, next_step = [], ""
    for name in map(study.group_name, study.subjects.main(groups)):
        if winner := next(
            (r for r in searches[name] if r["winner"] and r["mean"] is not None), None
        ):
            sentences.append(_describe_winner(study, winner, searches[name], keys))
            next_step = next_step or _advise_wider_range(study, winner, searches[name], keys)
    won = {name for name, rows in searches.items() if any(row["winner"] for row in rows)}
    if waiting := sorted(searches.keys() - won):
        sentences.append(f"The search has no winner for {listing(waiting, most=_MAX_PANELS)}.")
    sentences = sentences or study.subjects.why_none(groups)
    return Finding("Which settings did the search choose?", sentences, next_step=next_step)


def _describe_winner(study: Context, winner: Record, rows: list[Record], keys: list[str]) -> str:
    scale, measure = _scale(study), study.view.metric.title
    settings = listing(
        f"{key} = {_setting(winner[key])}" for key in keys if winner[key] is not None
    )
    sentence = (
        f"For {study.row_name(winner)}, the winner of {count(len(rows), 'trial')} has {settings}, "
        f"with a validation {measure} of {scale.score(winner['mean'])}."
    )
    others = [row["mean"] for row in rows if row is not winner and row["mean"] is not None]
    if others:
        scores = " to ".join(dict.fromkeys(scale.score(pick(others)) for pick in (min, max)))
        sentence += f" The other {'trials score' if others[1:] else 'trial scores'} {scores}."
    return sentence


def _setting(value: object) -> str:
    """Write a value as a study file has it."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int) else numbers.plain(value)


def _advise_wider_range(study: Context, winner: Record, rows: list[Record], keys: list[str]) -> str:
    """Advise a wider range for a key whose highest or lowest value won clearly."""
    for key in (key for key in keys if type(winner[key]) in (int, float)):
        value, values = winner[key], {row[key] for row in rows if type(row[key]) in (int, float)}
        # A rate, a share or a count may not be able to pass 0 or 1.
        if len(values) < _MIN_VALUES or value in (0, 1) or min(values) < value < max(values):
            continue
        rivals = [row["mean"] for row in rows if row[key] != value and row["mean"] is not None]
        leads = [study.view.metric.sign * (winner["mean"] - rival) for rival in rivals]
        if min(leads, default=0) >= _CLEAR_LEAD:
            end, beyond = ("highest", "higher") if value == max(values) else ("lowest", "lower")
            return (
                f"Widen the search of {study.row_name(winner)}: the {end} `{key}` that it tried "
                f"won, so add a {beyond} value to its `space`."
            )
    return ""


def _trial_mark(study: Context, row: Record, keys: list[str]) -> Mark:
    values = ", ".join(numbers.plain(row[key]) for key in keys if row[key] is not None)
    name, tip = f"{row['trial']}: {values}", f"{values}: {_scale(study).cell(row['mean'])}"
    return Mark(name, study.row_style(row), tip, row["mean"], hollow=not row["winner"])


def _expected_best_blocks(study: Context, axis: str) -> list[Block]:
    table, scale = trials.expected_best(Query(study.view, metric=study.view.metric)), _scale(study)
    rows = table.records_with("expected_best")
    if not any(row["trials"] > 1 for row in rows):
        return []
    panels = []
    for on, results in grouped(rows, lambda row: row["on"]).items():
        series = [
            Line(
                study.row_style(points[0]),
                name,
                [point["trials"] for point in points],
                [point["expected_best"] * scale.factor for point in points],
            )
            for name, points in grouped(results, study.row_name).items()
        ]
        panels.append(charts.lines(on, series, "Trials", axis, counted=True))
    columns: Columns = [*study.model_columns, "trials", "expected_best"]
    best = f"The best validation {study.view.metric.title}{scale.unit}"
    caption = f"{best} to expect from a number of these trials."
    return [
        Figure("search-expected-best", caption, panels, study.legend(rows)),
        study.table("search-expected-best", caption, table, columns, scale=scale, folded=True),
    ]
