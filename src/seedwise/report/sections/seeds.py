"""Each seed's score as a distribution, and how far seeds agree example by example."""

from dataclasses import replace
from functools import partial

import numpy as np

from seedwise.metrics import ACCURACY, MACRO_F1
from seedwise.render import numbers
from seedwise.report import charts, links, next_steps
from seedwise.report.blocks import Block, Column, Columns, Finding, ReportTable, Section, retitled
from seedwise.report.charts import Mark
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.results.caveats import Kind, gravest_first
from seedwise.results.select import Query
from seedwise.results.table import Record, Table, grouped
from seedwise.tables import agreement, scores
from seedwise.wording import count

_MAX_ROWS = 14  # in a panel
_MUCH_AGREEMENT = 0.98  # runs that agree more often leave an ensemble little to gain
_COLLAPSED, _OWN_SCALES = " (collapsed)", " Each panel has its own scale."
BOXES = "over all pairs of runs: the median, the middle half (box) and the range (line)."
_OTHER_RUNS = {
    "prompt": " A prompted model's runs differ in prompt and examples.",
    "template": " A zero-shot model's runs differ in their template.",
}


def run_name(study: Context, row: Record) -> str:
    name = f"run {row['run'][:8]}" if row["seed"] is None else f"seed {row['seed']}"
    if row.get("prompt") is not None and row["seed"] is None:
        return f"{study.group(row).condition.prompt_noun} {row['prompt']}"
    return f"{row['factor']} {row['level']}, {name}" if row.get("factor") else name


def mark_with_runs(study: Context, row: Record, runs: list[Record], metric: str) -> Mark:
    """Return the mark for a score and its interval, with a dot for each run."""
    scale = study.scale if metric == study.metric.name else numbers.PERCENT
    dots = []
    for run in runs:
        tip = f"{run_name(study, run)}: {scale.cell(run[metric])}"
        dots.append((run[metric], tip + _COLLAPSED if run["collapsed"] else tip))
    name = study.row_name(row) + study.star(row)
    return replace(study.mark(name, row), dots=dots if len(dots) > 1 else ())


def _run_scores(study: Context) -> Table:
    return study.view.memoize("report runs", lambda: scores.run_scores(study.query))


def mark_for_set(study: Context, row: Record) -> Mark:
    """Return `mark_with_runs` for a whole set, by the study's metric."""
    runs = study.view.memoize(
        "report dots", lambda: grouped(_run_scores(study).records_with("accuracy"), _result_key)
    )
    return mark_with_runs(study, row, runs[_result_key(row)], study.metric.name)


def _marks_with_collapsed_apart(study: Context, row: Record) -> list[Mark]:
    """Return a result's mark. The dots of its collapsed runs get a row that names them so."""
    mark = mark_for_set(study, row)
    if not row["collapsed"]:
        return [mark]
    named = replace(mark, row=mark.row + _COLLAPSED)
    if row["collapsed"] == row["seeds"]:
        return [named]
    dots = grouped(mark.dots, lambda dot: dot[1].endswith(_COLLAPSED))
    only_dots = replace(named, value=None, low=None, high=None, dots=dots[True])
    return [replace(mark, dots=dots[False]), only_dots]


def overlap_box(study: Context, pairs: list[Record]) -> Mark:
    """Return a box plot's mark for the error overlap of these pairs of runs."""
    values = [pair["error_overlap"] for pair in pairs]
    low, first, median, third, high = np.quantile(values, [0, 0.25, 0.5, 0.75, 1]).tolist()
    tip = f"median {numbers.hundredths(median)} over {count(len(values), 'pair')} of runs"
    style = study.row_style(pairs[0])
    return Mark(study.row_name(pairs[0]), style, tip, median, low, high, box=(first, third))


def _rows_by_panel(study: Context, rows: list[Record]) -> tuple[dict[str, list[Record]], str]:
    """Return the rows to draw for each set, and a caption's sentence on who is left out."""
    kept, left_out = study.subjects.keep_best_on_each_set(rows, _MAX_ROWS)
    return grouped(kept, lambda row: str(row["on"])), left_out


def _result_key(row: Record) -> tuple[str, ...]:
    return row["model"], row["train"], row["recipe"], row["on"]


def section(study: Context) -> Section | None:
    if not any(row["seeds"] > 1 for row in study.scores):
        return None
    table = _run_scores(study)
    drawn, note = _rows_by_panel(study, study.scores)
    panels = []
    for on, rows in drawn.items():
        marks = [mark for row in rows for mark in _marks_with_collapsed_apart(study, row)]
        panels.append(charts.dots(on, marks, study.axis, scale=study.scale))
    caption = (
        f"Each run's {study.measure} (small dots), above the mean and its 95% interval."
        f"{_OWN_SCALES * (len(panels) > 1)}{note}{study.star_note(study.scores)}"
    )
    if any(0 < (row["collapsed"] or 0) < row["seeds"] for rows in drawn.values() for row in rows):
        caption += " Collapsed runs have their own row, but count in the mean."
    is_other_metric = study.metric not in (ACCURACY, MACRO_F1)
    columns: Columns = [*study.result_columns, Column("Run", partial(run_name, study), False)]
    columns += [retitled(table, study.metric.name, study.axis)] if is_other_metric else []
    columns += ["accuracy", "macro_f1", Column.only_yes(table.field("collapsed"))]
    title = f"Each run's {'accuracy and macro-F1' if is_other_metric else 'scores'} (%)."
    rows = study.sorted_by_set(table.records())
    blocks: list[Block] = [
        "The seed decides whatever is random in training: any training sample or folds, and a "
        "network's new weights, data order and dropout. Runs that differ in nothing else "
        "show how much of a score is luck."
        + "".join(_OTHER_RUNS[noun] for noun in study.prompt_nouns),
        Figure("seeds", caption, panels),
        study.table("seeds", title, table, columns, rows, folded=True),
    ]
    return Section("seeds", "Seeds", blocks)


def agreement_section(study: Context) -> Section | None:
    table = agreement.agreement(Query(study.view))
    # The command's legend uses the fields' names, which the report replaces with headings.
    table.caveats = [c for c in gravest_first(table.caveats) if c.kind is not Kind.LEGEND]
    rows = study.sorted_by_set(table.records_with("raw_agreement"))
    if not rows:
        return None
    blocks: list[Block] = [
        "Two runs with the same score can be wrong on different examples. Error overlap is the "
        "share of their errors that both make. Kappa is 1 where runs always agree and 0 where they "
        "agree no more than by chance; near 100% accuracy, kappa can be low even if the runs "
        "rarely differ."
    ]
    pairs = grouped(
        agreement.seed_pairs(Query(study.view)).records_with("error_overlap"), _result_key
    )
    drawn, note = _rows_by_panel(study, [row for row in rows if _result_key(row) in pairs])
    panels = []
    for on, shown in drawn.items():
        marks = [overlap_box(study, pairs[_result_key(row)]) for row in shown]
        panels.append(charts.dots(on, marks, "Error overlap (%)"))
    if panels:
        caption = f"Error overlap {BOXES}{_OWN_SCALES * (len(panels) > 1)}{note}"
        blocks.append(Figure("error-overlap", caption, panels))
    blocks.append(agreement_table(study, "agreement", table, rows, []))
    return Section(
        "agreement", "Agreement between seeds", blocks, [_agreement_finding(study, rows)]
    )


def _agreement_finding(study: Context, rows: list[Record]) -> Finding:
    """Say how often two runs of each main model disagree, on the set where they do so most."""
    question, main = "Do runs make the same errors?", study.subjects.main(rows)
    if not main:
        return Finding(question, study.subjects.why_none(rows))
    not_best = study.subjects.why_not_best(rows, "has only one run")
    sentences: dict[str, str | None] = dict.fromkeys(not_best)
    for name, results in grouped(main, study.row_name).items():
        row = min(results, key=lambda row: row["raw_agreement"])
        on = study.set_in_words(row)
        if row["raw_agreement"] == 1:
            every = "every set" if results[1:] else on
            sentences[f"All runs of {name} give the same answers on {every}."] = None
            continue
        text = (
            f"On {on}, two runs of {name} give different answers on "
            f"{numbers.PERCENT.score(1 - row['raw_agreement'])} of the rows, on average"
            f"{', which is the most of any set' if results[1:] else ''}."
        )
        if row["error_overlap"] is not None:
            overlap = numbers.PERCENT.score(row["error_overlap"])
            text += f" Of the rows that either gets wrong, both get {overlap} wrong."
        sentences[text] = links.examples(study, row["on"], {name: "split"})
    best = [row for row in main if study.group(row) is study.group(main[0])]
    has_room = any(row["raw_agreement"] < _MUCH_AGREEMENT and row["seeds"] > 2 for row in best)
    command = next_steps.command(study, "ensemble", study.group(main[0]))
    step = f"See whether the runs together beat a single run: {command}."
    return Finding.linked(question, sentences, step if has_room and not not_best else "")


def agreement_table(
    study: Context, name: str, table: Table, rows: list[Record], parts: list[Column]
) -> ReportTable:
    columns: Columns = [*(parts or [study.set_column]), *study.model_columns, "seeds"]
    columns += ["raw_agreement", "error_overlap", "kappa_labels", "kappa_correct"]
    columns += ["error_consistency"]
    caption = f"Agreement between runs{' within each group' if parts else ''}."
    kappas = "The kappas are Fleiss', with runs as raters."
    meanings = dict.fromkeys(["kappa_labels", "kappa_correct"], kappas) | {
        "error_consistency": "Error consistency is the mean of Cohen's kappa on right or wrong "
        "over pairs of runs."
    }
    return study.table(name, caption, table, columns, rows, folded=bool(parts)).explained(meanings)
