"""Which classes the best model takes for which, with links to those texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from seedwise.labels import THREE_WAY
from seedwise.render.numbers import PERCENT
from seedwise.report import charts, links
from seedwise.report.blocks import Block, Column, Columns, Finding, ReportTable, Section, Special
from seedwise.report.charts import Panel
from seedwise.report.charts.confusion import ConfusionCell, ConfusionMatrix, RankedPairs
from seedwise.report.context import Context
from seedwise.report.figures import Figure
from seedwise.report.main_set import main_set_first
from seedwise.results.caveats import REMARK, gravest_first
from seedwise.results.slices import is_hans
from seedwise.results.table import Record, Table, grouped, records
from seedwise.results.view import NO_ANSWER
from seedwise.tables import confusion
from seedwise.tables.confusion import Confusions
from seedwise.wording import count, listing, mean_count

_MAX_IN_MATRIX = 6  # classes. A larger matrix cannot be read on a phone
_MAX_SETS = 6
_MAX_TIP = 1_000  # characters. A mark finds its link by its tip, so tips must stay distinct
_MAX_CELLS = confusion.MAX_IN_FULL**2  # of each matrix, in the table's CSV file
_MAX_PAIRS = 24


@dataclass(frozen=True)
class _Subject:
    """One model on one set, whose confusions the section shows."""

    study: Context
    cells: list[Record]  # its records of `seedwise confusion`

    @cached_property
    def confusions(self) -> Confusions:
        return confusion.find_confusions(self.study.result(self.cells[0]))

    @property
    def name(self) -> str:
        return self.study.row_name(self.cells[0])

    @property
    def on(self) -> str:
        return str(self.cells[0]["on"])

    @property
    def is_matrix(self) -> bool:
        return len(self.confusions.result.classes) <= _MAX_IN_MATRIX

    @cached_property
    def pairs(self) -> list[Record]:
        """The commonest confusions, as records of the command."""
        return [self.cells[0] | pair for pair in records(self.confusions.pairs[:_MAX_PAIRS])]


def section(study: Context) -> Section | None:
    """Return the section, unless no model learned. HANS has its own section."""
    sets = [on for on in _order_sets(study) if len(study.sets[on].labels) > 1]
    if not sets:
        return None
    table = confusion.confusion(study.query, _MAX_CELLS)
    by_set = grouped(table.records_with("count"), lambda row: row["on"])
    subjects = [
        _Subject(study, cells)
        for on in sets[:_MAX_SETS]
        for cells in grouped(study.subjects.main(by_set[on]), study.group).values()
    ]
    shown = (subject.cells[0] for subject in subjects)
    intro = "For each set, this section shows the highest-ranked model that was scored on it"
    intro += ", and the baseline." if any(map(study.subjects.is_baseline, shown)) else "."
    if any(subject.confusions.result.seeds > 1 for subject in subjects):
        intro += " A count is the mean over a model's runs, and so need not be whole."
        if any(_link(study, pair) for subject in subjects for pair in subject.pairs):
            intro += (
                f" A click on a confusion lists the {study.unit}s that get its answer in at least "
                "one run, so the list can be longer than the mean."
            )
    if sets[_MAX_SETS:]:
        intro += f" Not shown: {listing(sets[_MAX_SETS:], most=6)}."
    intro += " `seedwise confusion` has every model and set."
    blocks = [intro, *_figures(study, subjects), _pairs_table(study, table, subjects)]
    finding = _finding(study, [subject for subject in subjects if subject.on == sets[0]])
    return Section("confusions", "Confused classes", blocks, [finding])


def _order_sets(study: Context) -> list[str]:
    """Return the sets on which some model learned: the best model's first, led by its own."""
    best, rows = study.subjects.best(), study.subjects.eligible(study.scores)
    of_best = {row["on"] for row in rows if study.group(row) is best}
    names = (row["on"] for row in rows if not is_hans(study.view, study.sets[row["on"]]))
    return sorted(main_set_first(study, best, names), key=lambda on: on not in of_best)


def _link(study: Context, cell: Record) -> str | None:
    if not cell["in_any_run"]:
        return None
    answers = {study.row_name(cell): cell["prediction"]}
    return links.examples(study, cell["on"], within=("label", cell["label"]), answers=answers)


def _describe_pair(subject: _Subject, pair: Record) -> str:
    """Describe a pair, with the number of rows behind its link if that is not the mean."""
    text = subject.confusions.describe_pair(pair)
    if pair["in_any_run"] != pair["count"]:
        text += f" ({pair['in_any_run']:,} in at least one run)"
    return text


def _finding(study: Context, subjects: list[_Subject]) -> Finding:
    """Name the best model's commonest confusions on one set, and the baseline's commonest."""
    best, *baselines = subjects
    confusions, on = best.confusions, study.set_in_words(best.cells[0])
    result, named = confusions.result, best.pairs[: len(confusions.commonest)]
    question, rows = "Which classes are confused?", count(result.examples, result.info.unit)
    if not named:
        return Finding(question, [f"On {on}, {best.name} makes no error in {rows}."])
    opening = f"On {on}, {_describe_average(best)} gets {mean_count(confusions.errors)} of {rows}"
    opening += " wrong."
    if len(confusions.pairs) > len(named):
        share = PERCENT.score(sum(pair["count"] for pair in named) / confusions.errors)
        opening += f" Its {len(named)} commonest confusions make up {share} of those errors."
    sentences: dict[str, str | None] = {opening: None}
    sentences |= {f"{_describe_pair(best, pair)}.": _link(study, pair) for pair in named}
    sentences |= dict.fromkeys(confusions.describe_ties())
    for baseline in baselines:
        for pair in baseline.pairs[:1]:
            text = f"For {_describe_average(baseline)}, the baseline, this confusion ranks first: "
            sentences[f"{text}{_describe_pair(baseline, pair)}."] = _link(study, pair)
    return Finding.linked(question, sentences, _next_step(best, named))


def _describe_average(subject: _Subject) -> str:
    is_mean = subject.confusions.result.seeds > 1
    return f"an average run of {subject.name}" if is_mean else subject.name


def _next_step(subject: _Subject, named: list[Record]) -> str:
    result = subject.confusions.result
    # The classes of NLI define the task, so nobody would merge two of them.
    can_merge = len(result.info.labels) > 2 and set(result.info.labels) != set(THREE_WAY)
    if not can_merge or all(pair["prediction"] == NO_ANSWER for pair in named):
        return ""
    remedy = "add training rows that tell them apart"
    if result.group.is_prompted:
        remedy = "make clearer to the model how they differ"
    return (
        "Read some of these examples. If people could not tell two classes apart either, merge "
        f"the classes. Otherwise {remedy}."
    )


def _figures(study: Context, subjects: list[_Subject]) -> Iterator[Block]:
    if matrices := [subject for subject in subjects if subject.is_matrix]:
        panels, addresses = [], dict[ConfusionCell, str | None]()
        for subject in matrices:
            addresses |= (cells := _chart_cells(subject, subject.cells))
            panels.append(ConfusionMatrix(_title(subject), list(cells), _colour(subject)))
        caption = (
            f"How many {study.unit}s of each label get each answer{_in_average_run(matrices)}, and "
            "their share of the label. More common errors are darker."
        )
        caption += study.star_note(subject.cells[0] for subject in matrices)
        yield from _linked_figure("confusion-matrix", caption, panels, addresses)
    ranked = [subject for subject in subjects if subject.pairs and not subject.is_matrix]
    for number, subject in enumerate(ranked, 1):
        addresses = _chart_cells(subject, subject.pairs)
        pairs, total = list(addresses), len(subject.confusions.pairs)
        which = f"The {len(pairs)} commonest of the {total:,}" if total > len(pairs) else "All"
        caption = (
            f"{which} confusions of {subject.name} on {subject.on}: a label, and below it the "
            f"wrong answer. A bar shows how many of the label's {study.unit}s get that answer"
            f"{_in_average_run([subject])}."
        )
        if (
            total > len(pairs)
            and subject.confusions.pairs["count"].iloc[len(pairs)] == pairs[-1].mean
        ):
            caption += " Some confusions that are left out are as common as the last one shown."
        name = "confused-pairs" if number == 1 else f"confused-pairs-{number}"
        yield from _linked_figure(name, caption, [RankedPairs(pairs, _colour(subject))], addresses)


def _in_average_run(subjects: list[_Subject]) -> str:
    return " in an average run" * any(each.confusions.result.seeds > 1 for each in subjects)


def _title(subject: _Subject) -> str:
    return f"{subject.name} on {subject.on}{subject.study.star(subject.cells[0])}"


def _colour(subject: _Subject) -> str:
    return subject.study.row_style(subject.cells[0]).colour


def _chart_cells(subject: _Subject, rows: list[Record]) -> dict[ConfusionCell, str | None]:
    """Return the records as a chart's cells, each with its link."""
    cells = {}
    for row in rows:
        size = subject.confusions.label_rows[row["label"]]
        tip = f"{_title(subject)}: {_describe_pair(subject, row)}"
        cell = ConfusionCell(
            row["label"], row["prediction"], row["count"], size, charts.label(tip, _MAX_TIP)
        )
        cells[cell] = _link(subject.study, row)
    return cells


def _linked_figure(
    name: str, caption: str, panels: Sequence[Panel], addresses: dict[ConfusionCell, str | None]
) -> Iterator[Block]:
    yield Figure(name, caption, panels)
    if by_tip := {cell.tip: address for cell, address in addresses.items() if address}:
        yield Special("mark_links", {"figure": name, "links": by_tip})


def _pairs_table(study: Context, table: Table, subjects: list[_Subject]) -> ReportTable:
    rows = [pair for subject in subjects for pair in subject.pairs]
    has_runs = any(row["seeds"] > 1 for row in rows)

    def link(row: Record) -> str | None:
        return _link(study, row)

    mean = Column("Mean count" if has_runs else "Count", lambda row: mean_count(row["count"]))
    in_any_run = Column.from_field(table.field("in_any_run"))._replace(link=link)
    columns: Columns = ["label", "prediction", mean if has_runs else mean._replace(link=link)]
    columns += ["share", *([in_any_run] if has_runs else []), *study.result_columns]
    caption = "The commonest confusions, with each one's share of its label."
    if any(len(info.labels) > confusion.MAX_IN_FULL for info in study.sets.values()):
        caption += f" The CSV file has up to {_MAX_CELLS} cells of each model's matrix."
    # The command's remarks under the table are about its own layout, and about other models.
    caveats = [note for note in gravest_first(table.caveats) if note.severity is not REMARK]
    table = replace(table, caveats=[*caveats])
    shown = study.table("confusions", caption, table, columns, rows, PERCENT, folded=True)
    return replace(shown, paged=bool(rows))
