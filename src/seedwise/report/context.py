"""What the sections share: the study's runs and sets, their names and styles, and the scores."""

from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import TypeVar

from seedwise.data.pairs import core_columns, unit_of
from seedwise.render import numbers
from seedwise.report import style
from seedwise.report.blocks import Column
from seedwise.report.charts import Mark
from seedwise.report.style import Style
from seedwise.results import display_names, find_caveats, looks, select, settle, slices
from seedwise.results.caveats import Caveat
from seedwise.results.select import Query
from seedwise.results.table import Record, Table
from seedwise.results.view import Group, on_name
from seedwise.store import shareable, textless
from seedwise.store.catalog import PREPARING
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord
from seedwise.store.set_info import SetInfo
from seedwise.tables import compare, scores
from seedwise.wording import capital

Key = TypeVar("Key", bound=Hashable)
Row = TypeVar("Row")
_MOST_SLICE_VALUES = 60


class Context:
    def __init__(
        self, folder: Folder, vectors: str | None = None, examples: bool = True,
        baseline: str | None = None, names: display_names.Given = None,
    ) -> None:  # fmt: skip
        self.view = display_names.named_view(shareable.ShareableFolder(folder.path), names)
        self.renaming = display_names.of(self.view)
        # As `compare` takes it in this view.
        side = None if baseline is None else display_names.of_side(self.view, baseline)
        shareable.replace_names(self.view.catalog)
        self.baseline = display_names.name_sizes(self.view, side and shareable.name(side))
        self.vectors, self.has_examples = vectors, examples
        self.catalog = self.view.catalog
        self.metric = self.view.metric
        self.scale = numbers.Scale(self.metric.is_share)
        self.measure = self.metric.title
        self.query = Query(self.view, metric=self.metric)
        self.axis = capital(self.measure) + self.scale.unit
        self.runs = [entry for entry in self.catalog.runs if entry.condition.current]
        self.groups = select.groups(self.query)
        self.has_prompts = any(group.is_prompted for group in self.groups)
        self._groups = {
            (g.condition.model, g.condition.train, g.condition.recipe): g for g in self.groups
        }
        used = {info.snapshot for _, info in select.scored(self.query)}
        self.sets = {on_name(info): info for info in self.catalog.sets if info.snapshot in used}
        kinds = self.catalog.kinds
        self.has_pairs = kinds != {True}
        self.unit = "row" if len(kinds) > 1 else unit_of(not self.has_pairs)
        named = [entry for entry in self.runs if entry.condition.role not in PREPARING]
        self._styles = {
            m: style.style(n) for n, m in enumerate(dict.fromkeys(e.condition.model for e in named))
        }
        self.trains = list(
            dict.fromkeys(entry.condition.train for entry in named if entry.condition.train)
        )
        # Whether a model's name alone says which runs are meant.
        self.one_each = len(
            {(entry.condition.model, entry.condition.train) for entry in named}
        ) == len(self._styles)
        self.bases = [] if self.baseline is None else compare.side(self.view, self.baseline)

    @cached_property
    def score_table(self) -> Table:
        return scores.scores(self.query)

    @cached_property
    def scores(self) -> list[Record]:
        """The results that have a value, set by set."""
        return self.by_set(defined(self.score_table, "mean"))

    @cached_property
    def caveats(self) -> list[Caveat]:
        of_ladders = (settle.caveats(self.view, look) for look in looks.every(self.view))
        return [*find_caveats.of_study(self.view), *(c for each in of_ladders for c in each)]

    def by_set(self, rows: Iterable[Record]) -> list[Record]:
        order = list(self.sets)
        return sorted(rows, key=lambda row: (*order, row["on"]).index(row["on"]))

    def style(self, model: str) -> Style:
        return self._styles[model]

    def legend(self, rows: Iterable[Record]) -> dict[str, Style]:
        models = {row["model"] for row in rows}
        return {model: style for model, style in self._styles.items() if model in models}

    def named(self, model: str, train: str | None) -> str:
        return model if self.one_each or train is None else f"{model}@{train}"

    def name(self, row: Record) -> str:
        return self.named(row["model"], row["train"])

    def name_of(self, group: Group) -> str:
        return self.named(group.condition.model, group.condition.train)

    def who(self) -> list[Column]:
        """The columns that say whose row it is."""
        several = (
            len({e.condition.train for e in self.runs if e.condition.role not in PREPARING}) > 1
        )
        trained = [Column.text("Trained on", "train")] if several else []
        return [Column.text("Model", "model"), *trained]

    def where(self) -> Column:
        def cell(row: Record) -> str:
            return numbers.plain(row["on"]) + self.star(row)

        return Column("Set", cell, numeric=False)

    def merged(self, row: Record) -> bool:
        """Whether a three-way set was scored two-way, so that its usual figures do not compare."""
        info = self.sets.get(row["on"])
        return row.get("scoring") == "two-way" and info is not None and len(info.labels) > 2

    def place(self, row: Record) -> str:
        """A row's set, for a sentence that gives a score on it."""
        return f"{row['on']}{' (scored two-way)' if self.merged(row) else ''}"

    def star(self, row: Record) -> str:
        return "*" if self.merged(row) else ""

    def mark(self, place: str, row: Record) -> Mark:
        """A score with its interval."""
        scale = self.scale if row["metric"] == self.metric.name else numbers.PERCENT
        tip = f"{self.name(row)}: {scale.cell(row['mean'])}"
        tip += f" ({scale.span(row['ci_low'], row['ci_high'])})"
        return Mark(
            place, self.style(row["model"]), tip, row["mean"], row["ci_low"], row["ci_high"]
        )

    def group(self, row: Record) -> Group:
        return self._groups[row["model"], row["train"], row["recipe"]]

    def records(self, group: Group) -> list[RunRecord]:
        return [record for entry in group.runs if (record := self.view.record(entry))]

    def at_home(self, row: Record) -> bool:
        """Whether the row's set is a split of what its model was trained on."""
        return select.is_own_set(self.group(row), self.sets[row["on"]])

    def slice_columns(self, info: SetInfo) -> list[str]:
        """The set's own columns that sort its rows into a few kinds."""

        def find() -> list[str]:
            rows, found = self.view.rows(info), []
            for name, column in rows.items():
                if name in (*core_columns(rows), info.group) or textless.is_fractional(column):
                    continue
                try:
                    kinds = slices.values_of(self.view, info, str(name)).nunique()
                except (TypeError, NotImplementedError):  # lists
                    continue
                if 2 <= kinds <= min(_MOST_SLICE_VALUES, max(2, len(rows) / 2)):
                    found.append(str(name))
            return found

        return self.view.memoize(("slice columns", info.snapshot), find)

    def is_hans(self, info: SetInfo) -> bool:
        return self.view.memoize(("hans", info.snapshot), lambda: slices.is_hans(self.view, info))


def defined(table: Table, name: str) -> list[Record]:
    return [row for row in table.records() if row[name] is not None]


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    found: dict[Key, list[Row]] = {}
    for row in rows:
        found.setdefault(key(row), []).append(row)
    return found


def merged_note(study: Context, rows: Iterable[Record]) -> str:
    """For the caption of whatever shows `Context.where`."""
    starred = any(study.merged(row) for row in rows)
    return " * Scored two-way: neutral and contradiction count as one answer." if starred else ""
