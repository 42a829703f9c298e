"""Whether length and word similarity explain which examples are hard."""

from pathlib import Path

from seedwise.render import numbers
from seedwise.report import charts
from seedwise.report.blocks import Block, Columns, Section
from seedwise.report.charts import Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results.select import Query
from seedwise.results.table import Record, grouped
from seedwise.tables import difficulty
from seedwise.wording import capital

_MAX_MARKS = 24


def section(study: Context) -> Section | None:
    if not study.scores:
        return None
    vectors = study.vectors if study.has_pairs else None
    table = difficulty.difficulty(Query(study.view), vectors=vectors)
    rows = study.sorted_by_set(table.records_with("r"))
    if not rows:
        return None
    intro = (
        "R² is how much of the variation in examples' difficulty (the share of runs that get one "
        "right) a straight line on one feature explains. A negative r means that examples with "
        "more of it are harder. "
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
    return Section("difficulty", "Length and similarity" if vectors else "Length", blocks)


def _r2_mark(study: Context, row: Record) -> Mark:
    tip = f"r = {numbers.decimal(row['r'])}"
    return Mark(row["on"], study.style(row["model"]), tip, row["r_squared"])
