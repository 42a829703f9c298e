"""Whether length and word similarity explain which examples are hard."""

from pathlib import Path

from seedwise.analysis import correlation
from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Columns, Finding, Section
from seedwise.report.charts import Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.main_set import main_rows
from seedwise.results.select import Query
from seedwise.results.table import Record, grouped
from seedwise.tables import difficulty
from seedwise.wording import capital, count

_MAX_MARKS = 24
_LITTLE = 0.05  # a feature with a lower R² explains little


def section(study: Context) -> Section | None:
    if not study.scores:
        return None
    vectors = study.vectors if study.has_pairs else None
    table = difficulty.difficulty(Query(study.view), vectors=vectors)
    rows = study.sorted_by_set(table.records_with("r"))
    if not rows:
        return None
    intro = (
        "An example's difficulty is measured by the share of runs that get it right. R² is how "
        "much of the variation in difficulty a linear fit on one feature explains. A negative r "
        "means that examples with a higher value of the feature are harder. "
    )
    if vectors:
        intro += "Similarity is the cosine between the two texts' mean word vectors, from "
        intro += f"{Path(vectors).name}."
    elif study.has_pairs:
        intro += (
            "For the similarity of premise and hypothesis too, use `seedwise report --vectors`."
        )
    blocks: list[Block] = [intro]
    overall = [row for row in rows if row["subset"] == "all"]
    features = grouped(overall, lambda row: str(row["feature"]))
    has_figure = study.has_one_train_each and 0 < len(overall) <= _MAX_MARKS * len(features)
    if has_figure:
        axis = "Variation explained, R² (%)"
        panels = [
            charts.dots(
                capital(feature), [_r2_mark(study, row) for row in results], axis, whole=True
            )
            for feature, results in features.items()
        ]
        caption = "How much of the examples' difficulty each feature explains."
        blocks.append(Figure("difficulty", caption, panels, study.legend(overall)))
    columns: Columns = [*study.result_columns, "feature", "subset", "examples"]
    columns += ["r", "r_squared"]
    caption = "Correlation between a feature and the share of runs that get an example right."
    blocks.append(study.table("difficulty", caption, table, columns, rows, folded=has_figure))
    title = "Length and similarity" if vectors else "Length"
    question = f"{'Do' if vectors else 'Does'} {title.lower()} explain which examples are hard?"
    return Section("difficulty", title, blocks, [_finding(study, question, overall or rows)])


def _finding(study: Context, question: str, rows: list[Record]) -> Finding:
    """Say what each feature explains for the best model, and for the baseline."""
    subjects = [row for of_group in main_rows(study, rows).values() for row in of_group]
    sentences = [_describe_feature(study, row) for row in subjects]
    sentences = sentences or study.subjects.why_none(rows)
    next_step = next(filter(None, (_advise_on_length(study, row) for row in subjects)), "")
    return Finding(question, sentences, next_step=next_step)


def _is_beyond_noise(row: Record) -> bool:
    return bool(abs(row["r"]) > correlation.smallest_significant(row["examples"]))


def _describe_feature(study: Context, row: Record) -> str:
    more = "longer examples" if row["feature"] == "length" else "more similar pairs"
    trend = f"{more} are {'harder' if row['r'] < 0 else 'easier'}"
    if not _is_beyond_noise(row):
        trend = f"the {count(row['examples'], 'example')} show no clear trend"
    elif row["r_squared"] < _LITTLE:
        trend = f"{trend}, but only a little"
    return (
        f"For {study.row_name(row)} on {study.set_in_words(row)}, {row['feature']} explains "
        f"{numbers.PERCENT.score(row['r_squared'])} of the variation in difficulty: {trend}."
    )


def _advise_on_length(study: Context, row: Record) -> str:
    """Advise a higher length limit, if longer examples are harder and the limit cut many."""
    if row["feature"] != "length" or row["r"] > 0 or not _is_beyond_noise(row):
        return ""
    result = study.result(row)
    cut = max(facts.truncated or 0 for facts in result.facts)
    settings = [record.settings for record in study.records(result.group)]
    if cut < _LITTLE * result.info.rows or not result.group.condition.is_planned:
        return ""
    if not (limit := settings[0].get("max_length")):
        return ""
    return (
        f"Raise the `max_length` of {study.row_name(row)} if the model allows it: the limit of "
        f"{limit} truncated {cut:,} of the {count(result.info.rows, result.info.unit)} of "
        f"{row['on']}."
    )


def _r2_mark(study: Context, row: Record) -> Mark:
    tip = f"r = {numbers.decimal(row['r'])}"
    return Mark(row["on"], study.row_style(row), tip, row["r_squared"])
