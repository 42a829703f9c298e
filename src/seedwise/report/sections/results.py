"""The results table, and the chart on the first screen."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter

import pandas as pd

from seedwise.errors import SpecError
from seedwise.metrics.accuracy import ACCURACY
from seedwise.metrics.metric import Metric
from seedwise.render import numbers
from seedwise.report import charts, links
from seedwise.report.blocks import Block, Column, Columns, Finding, ReportTable, Section
from seedwise.report.charts import Tile
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.sections import seeds
from seedwise.results import published_scores, verdicts
from seedwise.results.caveats import Kind, gravest_first
from seedwise.results.comparisons import Side
from seedwise.results.repeated_sets import repeated_sets
from seedwise.results.select import Query
from seedwise.results.table import Record, grouped
from seedwise.tables import published, scores
from seedwise.tables.paper_table import Across, paper_table
from seedwise.wording import capital, listing

_MAX_MARKS = 24
_MAX_GROUPS = 12
_MAX_IN_OVERVIEW, _MAX_IN_LEGEND = 10, 3
_MAX_TRAINS = 3  # with more, the overview shows each model only on its own set
_MAX_SENTENCES = 4
_MAX_MODELS = 2  # in the finding
_OTHER_WORDINGS = {
    "prompt": " For a prompted model, it allows for other prompts too.",
    "template": " For a zero-shot model, it allows for other templates in place of seeds.",
}


def section(study: Context) -> Section | None:
    if not study.scores:
        return None
    blocks: list[Block] = [
        "Training the same recipe again with another random seed can give another model, and "
        "another sample of examples gives another score. An interval over several runs allows for "
        "both." + "".join(_OTHER_WORDINGS[noun] for noun in study.prompt_nouns)
    ]
    repeats = repeated_sets(study.view)
    unstressed = (i for i in study.catalog.sets if i.snapshot in repeats and not i.stress)
    blocks += [repeats[info.snapshot].text for info in unstressed]
    tables = [*_summary_table(study), _table(study, "results", study.metric)]
    blocks += sorted(tables, key=lambda table: not table.paged)
    if study.metric is not ACCURACY:
        blocks.append(_table(study, "results-accuracy", ACCURACY))
    table = published.published(Query(study.view))
    if table.records_with("mean"):
        columns: Columns = ["published_model", "train", "on", "published", "source"]
        columns += ["model", "mean", "ci_low", "ci_high"]
        caption = "Published accuracies (%) for the same training and test sets. "
        caption += capital(published_scores.explanation())
        blocks.append(ReportTable("published", caption, table, columns, folded=True))
    return Section("results", "Results", blocks, [_finding(study)])


def _is_crowded(study: Context) -> bool:
    """Return whether a summary has too many rows, and shows each model only on its own set."""
    if study.has_one_train_each or len(grouped(study.scores, study.row_name)) <= _MAX_GROUPS:
        return False
    return any(map(study.is_own_set, study.scores))


def _summary_table(study: Context) -> list[ReportTable]:
    """Return models by sets, as a paper prints them. A small study only exports this table."""
    is_held_out = _is_crowded(study)
    try:
        across: Across = "held-out" if is_held_out else "on"
        table = paper_table(study.query, study.baseline, across, against_best=True)
    except SpecError:  # two recipes under one name
        return []
    legends = [caveat for caveat in gravest_first(table.caveats) if caveat.kind is Kind.LEGEND]
    table.caveats = [caveat for caveat in table.caveats if caveat not in legends]
    caption, *marks = (caveat.text for caveat in legends)
    columns = [name for name in table.shown or () if name != "train_rows"]  # a name has its size
    caption = " ".join(
        [
            caption,
            *(
                ["In each column, the models were trained on that column's set."]
                if is_held_out
                else []
            ),
            *marks,
        ]
    )
    paged = len(study.scores) > _MAX_MARKS or study.baseline is not None
    return [ReportTable("summary", caption, table, columns, paged=paged)]


def _table(study: Context, name: str, metric: Metric) -> ReportTable:
    """Return the table of every result's score by one metric."""
    table = study.score_table if metric == study.metric else scores.scores(Query(study.view))
    sizes = []
    for row in table.records():
        known = [record.parameters for record in study.records(study.group(row))]
        sizes.append(next(filter(None, known), None))
    table = replace(table, frame=table.frame.assign(parameters=pd.array(sizes, dtype="Int64")))
    rows, scale = study.sorted_by_set(table.records()), numbers.Scale(metric.is_share)
    columns: Columns = [*study.result_columns, "mean", "sd", "ci_low", "ci_high"]
    parameters = Column("Parameters", lambda row: numbers.size(row["parameters"]))
    columns += [Column.range_of_runs(scale), "seeds", parameters]
    caption = (
        f"{capital(metric.title)}{scale.unit} over {'runs' if study.has_prompts else 'seeds'}."
    )
    caption += "" if metric.higher_is_better else " Lower is better."
    if metric is ACCURACY:
        columns.append("macro_f1")
    if metric.rewards_skill:
        columns.append("majority")
    if "ece_floor" in table.frame:
        columns.append("ece_floor")
    if any(row["published"] for row in rows):
        columns.append("published")
        caption += " " + capital(published_scores.explanation())
    if clusters := dict.fromkeys(row["cluster"] for row in rows if row["cluster"]):
        caption += (
            f" Rows that share a value of {' or '.join(clusters)} count as one cluster in the "
            "intervals."
        )
    meanings = {
        "majority": f"Majority is the {metric.title} of {_describe_majority(metric)}.",
        "ece_floor": "The floor is what a perfectly calibrated run would show on this many rows.",
    }
    shown = study.table(name, caption, table, columns, rows, scale).explained(meanings)
    return replace(shown, central=True)


def _describe_majority(metric: Metric) -> str:
    given = "class shares" if metric.needs_probabilities else "commonest label"
    return f"always giving the set's {given}"


def _finding(study: Context) -> Finding:
    """State the scores of the best model and of the baseline, and name the models that failed."""
    subjects, question = study.subjects, "How good is the best model?"
    rows = subjects.main(study.scores)
    if len({study.group(row) for row in study.scores}) == 1:
        question = "How good is the model?"
    sentences: dict[str, str | None] = dict.fromkeys(subjects.describe_best())
    # With no model that learned, the scores of the least bad one are all that there is to say.
    not_trivial = [row for row in study.scores if not subjects.is_trivial(row)]
    by_model = grouped(rows or subjects.ranked(not_trivial or study.scores), study.row_name)
    stated = list(by_model.items())[: _MAX_MODELS if rows else 1]
    for name, results in stated:
        failure = subjects.failure(results[0])
        subject = f"{name} failed to learn ({failure}), and" if failure else name
        for row in results[: _MAX_SENTENCES // len(stated)]:
            score = f"{study.scale.score(row['mean'])} {study.measure}"
            text = f"{subject} has {score} on {study.set_in_words(row)}"
            address = links.examples(study, row["on"], {name: "most-wrong"})
            sentences[text + _interval_and_baseline(study, row)] = address
        if rest := [row["on"] for row in results[_MAX_SENTENCES // len(stated) :]]:
            sentences[f"The table has the scores of {name} on {listing(rest, most=3)}."] = None
    others = [group for group in study.groups if study.group_name(group) not in dict(stated)]
    sentences |= dict.fromkeys(subjects.describe_failed(others))
    return Finding.linked(question, sentences, _next_step(study, stated[0][1]))


def _next_step(study: Context, best_rows: list[Record]) -> str:
    failed = {group.name for group in study.subjects.failed()}
    if any(caveat.advice and caveat.subject in failed for caveat in study.caveats):
        return (
            "Follow the warnings' advice for each model that failed to learn, and run the study "
            "again."
        )
    if all(row["used_for_choosing"] for row in best_rows):
        return (
            "Score a test set before you report a number, since these rows were used to tune the "
            "model."
        )
    return ""


def _interval_and_baseline(study: Context, row: Record) -> str:
    """End a sentence with a score's interval, and any majority baseline that it fails to beat."""
    text, scale, metric = "", study.scale, study.metric
    if row["ci_low"] is not None:
        text = f" (95% interval {scale.number(row['ci_low'])} to {scale.number(row['ci_high'])})"
    if verdicts.is_below_majority(Side(study.query, [study.result(row)])):
        text += f"; {_describe_majority(metric)} scores {scale.score(row['majority'])}"
    return text + "."


def overview(study: Context) -> Figure | None:
    """Draw the first screen's figure: a dot plot for few results, and a heat map for many."""
    if not study.scores:
        return None
    rows, left_out = study.subjects.keep_best(study.subjects.ranked(study.scores), _MAX_IN_OVERVIEW)
    is_on_own_sets = _is_crowded(study) and len(study.trains) > _MAX_TRAINS
    if is_on_own_sets:
        rows, left_out = study.subjects.ranked(filter(study.is_own_set, study.scores)), ""
    rows = study.sorted_by_set(rows)
    note = study.star_note(rows) + left_out
    if study.has_one_train_each and len(rows) <= _MAX_MARKS:
        dotted = len(rows) <= _MAX_MARKS / 2 and any(row["seeds"] > 1 for row in rows)
        marks = [seeds.mark_for_set(study, row) if dotted else study.mark("", row) for row in rows]
        # With one set and many models, a name beside each mark is easier to read than a legend.
        is_by_model = len({row["on"] for row in rows}) == 1 and len(rows) > _MAX_IN_LEGEND
        places = (
            study.row_name(r) + study.star(r) if is_by_model else study.set_column.cell(r)
            for r in rows
        )
        marks = [replace(mark, row=place) for mark, place in zip(marks, places, strict=True)]
        panel = charts.dots("", marks, study.axis, scale=study.scale)
        on = rows[0]["on"] if is_by_model else "each set"
        caption = f"Mean {study.measure} on {on}, with 95% intervals."
        caption += (" Small dots are single runs." if dotted else "") + note
        return Figure("overview", caption, [panel], None if is_by_model else study.legend(rows))
    caption = f"Mean {study.measure}{study.scale.unit} on each set, with the best model first."
    cell: Callable[[Record], str] = study.row_name
    if is_on_own_sets:
        cell = itemgetter("model")
        caption = f"Mean {study.measure}{study.scale.unit} on each set, after training on that set."
    cells = [Tile(cell(row), row["on"], row["mean"], study.star(row)) for row in rows]
    return Figure(
        "overview", caption + note, [charts.heat("", cells, "Model", "Scored on", study.scale)]
    )
