"""Builds sets of pairs, or of single texts, from tables of text."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seedwise.data import (
    columns,
    further_columns,
    header,
    list_cells,
    rival_columns,
    split_column,
    tags,
    votes,
)
from seedwise.data.columns import Roles
from seedwise.data.formats import fasttext
from seedwise.data.formats.text_table import TEXT, TextTable, column_key, excerpt
from seedwise.data.label_column import KnownLabels, Labeller, label_key
from seedwise.data.notes import Note
from seedwise.data.pairs import OUT_OF_SCOPE, PairSet, unit_of, vote_column
from seedwise.data.split_column import FileMarks, MarkedRows
from seedwise.data.split_names import TRAIN, split_name
from seedwise.errors import DataError
from seedwise.keys import SetKey
from seedwise.spec.data import DataSpec
from seedwise.wording import count, listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ParsedFile:
    """One file of a split, with its columns identified and only the rows that are examples."""

    table: TextTable
    roles: Roles
    doubts: list[Note]
    vote_columns: list[str]
    tags: dict[str, str]  # each column's separator
    marks: FileMarks


def build(
    name: str,
    tables: Mapping[str, Sequence[TextTable]],
    spec: DataSpec,
    *,
    labelled: bool = True,
    known: KnownLabels | None = None,
    id_prefix: str = "",
    study_out_of_scope: Sequence[str] = (),
) -> dict[str, MarkedRows]:
    """Build the splits of one set, with the same classes. Only a test split may lack labels.

    If `spec` has no `out_of_scope`, the first of `study_out_of_scope` that a row has is used.
    """
    only_tests = known is None and set(tables) == {"test"}
    splits = {
        split: [
            parse_file(table, spec, labelled and (split != "test" or only_tests)) for table in parts
        ]
        for split, parts in tables.items()
    }
    files = [file for parts in splits.values() for file in parts]
    label_columns = [(file.table, file.roles.label) for file in files if file.roles.label]
    # A column that the user named must be in at least one file. `require_column` raises.
    if spec.label and not label_columns:
        columns.require_column(files[0].table, spec.label, " for the label")
    first_by_text_count = {len(file.roles.texts): file.table.source for file in reversed(files)}
    if len(first_by_text_count) > 1:
        raise DataError(
            f"{first_by_text_count[2]} has pairs, but {first_by_text_count[1]} has single texts. "
            "Name the columns with `premise` and `hypothesis`, or with `text`."
        )
    if spec.votes and not any(file.vote_columns for file in files):
        columns.require_column(files[0].table, spec.vote_columns[0], " for the votes")
    is_split_named = spec.split not in (None, split_column.NO_COLUMN)
    if is_split_named and known is None and not any(file.marks.column for file in files):
        columns.require_column(files[0].table, spec.split or "", " for the split")
    for column in spec.separators:
        if not any(columns.match_column(file.table, column) for file in files):
            columns.require_column(files[0].table, column, " for the tags")
    premise_keys = {column_key(file.roles.texts.get("premise", "")) for file in files}
    has_usual_texts = premise_keys <= {"premise", "sentence1"}
    if spec.out_of_scope is None:
        spec = _with_occurring_label(spec, study_out_of_scope, label_columns)
    labeller = Labeller(label_columns, spec, known, has_usual_texts, "text" in files[0].roles.texts)
    if labelled and not (labeller.classes or labeller.has_out_of_scope(label_columns)):
        raise DataError(
            f"{files[0].table.source}: no row has a label. If another column holds the labels, "
            "name it with --label-column, or with `label` in the set's [data] table."
        )
    built = {}
    for split, parts in splits.items():
        pairs = _join_files(name, split, parts, spec, labeller, id_prefix)
        built[split] = MarkedRows(pairs, [file.marks for file in parts])
    return built


def _with_occurring_label(
    spec: DataSpec, labels: Sequence[str], label_columns: Sequence[tuple[TextTable, str]]
) -> DataSpec:
    """Set `out_of_scope` to the first of `labels` that a row has, if there is one."""
    for label in labels:
        with_label = spec.model_copy(update={"out_of_scope": label})
        if Labeller.without_rows(with_label).has_out_of_scope(label_columns):
            return with_label
    return spec


def parse_file(table: TextTable, spec: DataSpec, needs_label: bool) -> ParsedFile:
    if table.kind == fasttext.KIND and (spec.text or "1").isdigit():
        # fastText's format fixes the text and the label, so column numbers are ignored.
        label = "label" if (spec.label or "1").isdigit() else spec.label
        spec = spec.model_copy(update={"text": "text", "label": label})
    needs_label &= table.split is None or split_name(table.split) == TRAIN
    named = [spec.premise, spec.hypothesis, spec.text, spec.label, spec.id, spec.group, spec.split]
    named += [*(spec.where or ()), *spec.vote_columns, *spec.separators]
    table = columns.with_named_fields(header.with_header(table, spec), named)
    for column, values in (spec.where or {}).items():
        table = _keep_rows_where(table, column, [values] if isinstance(values, str) else values)
    roles = columns.find_roles(table, spec, needs_label)
    table = _drop_summary_rows(list_cells.flatten_lists(table, roles), roles)
    _check_empty_cells(table, roles)
    doubts = rival_columns.find_doubts(table, roles, spec)
    marks = split_column.find_split_marks(table, spec, [*roles.texts.values(), roles.label])
    vote_columns = votes.find_vote_columns(table, spec)
    separators = tags.find_tag_columns(table, spec)
    return ParsedFile(table, roles, doubts, vote_columns, separators, marks)


def _keep_rows_where(table: TextTable, name: str, wanted: Sequence[str]) -> TextTable:
    values, positions = table.distinct(columns.require_column(table, name, " to choose rows by"))
    keys = set(map(label_key, wanted))
    kept = np.array([label_key(value) in keys for value in values])
    if not kept.any():
        raise DataError(
            f'{table.source}: no row has {listing(map(excerpt, wanted), "or")} as its "{name}". '
            f"That column has {listing(map(excerpt, values), most=8)}. Correct `where` (--where)."
        )
    return table.without(~kept[positions], f'whose "{name}" is not {listing(wanted, "or")}')


def _drop_summary_rows(table: TextTable, roles: Roles) -> TextTable:
    """Drop rows that are not examples, such as a spreadsheet's row of units or totals."""
    first, *second = roles.texts.values()
    dropped = _has_empty_cell(table, second or [first])
    if not dropped.any():
        return table
    dropped &= table.matches(first, r"(?i)^((grand )?totals?|sum)?:?$")
    if roles.label:
        dropped &= table.matches(roles.label, "^-?$")
    if dropped.all():
        raise DataError(f"{table.source} has no rows with texts.")
    start = f"{table.unit} {table.places[dropped.argmax()]}"
    return table.without(dropped, f"with no {unit_of(not second)}, first in {start}")


def _join_files(
    name: str,
    split: str,
    files: list[ParsedFile],
    spec: DataSpec,
    labeller: Labeller,
    id_prefix: str,
) -> PairSet:
    """Join the files of one split, and give the further columns their types."""
    set_key = SetKey(name, split)
    parts, groups, first_row = [], set(), 0
    separators: dict[str, str] = {}
    for file in files:
        part, renamed = _to_standard_columns(file, spec, labeller, first_row, id_prefix)
        group = renamed[file.roles.group] if file.roles.group else None
        separators |= {renamed.get(column, column): sep for column, sep in file.tags.items()}
        log.info(_reading_summary(file, part, labeller))
        parts.append(part)
        groups.add(group)
        first_row += len(file.table)
    joined = pa.concat_tables(parts, promote_options="default")
    built = dict(zip(joined.column_names, joined.columns, strict=True))
    further = joined.column_names[joined.column_names.index("label") + 1 :]
    if misnamed := [column for column in separators if column not in further]:
        raise DataError(f"{set_key}: the {misnamed[0]} cannot hold tags. Name another column.")
    for column in further:
        if column in separators:  # "1,2" is two tags, and no number
            built[column] = pc.if_else(pc.equal(built[column], ""), None, built[column])
        # A group is hashed as written: one new value must not change the type of the rest.
        elif column != group and built[column].type == TEXT:
            built[column] = further_columns.infer_type(built[column].fill_null(""))
    if len(groups) > 1:
        raise DataError(
            f"The files of {set_key} spell the group's column differently. Use the same column "
            "name in every file."
        )
    notes = []
    for file in files:
        for doubt in file.doubts:
            log.warning("%s: %s", file.table.source, doubt.text)
            notes.append(replace(doubt, text=f"{set_key}: {doubt.text}", about=name))
    rows, has_votes = pa.table(built).to_pandas(), any(file.vote_columns for file in files)
    pairs = PairSet(name, split, rows, labeller.classes, group=group, has_votes=has_votes)
    pairs = replace(pairs, out_of_scope=labeller.out_of_scope)
    return replace(pairs, notes=tuple(dict.fromkeys(notes)), tags=separators)


def _to_standard_columns(
    file: ParsedFile, spec: DataSpec, labeller: Labeller, first_row: int, id_prefix: str
) -> tuple[pa.Table, dict[str | None, str]]:
    """Return the file's rows under the set's column names, and each column's new name."""
    table, roles = file.table, file.roles
    rows = np.arange(first_row, first_row + len(table))
    numbers = pc.binary_join_element_wise(id_prefix, pa.array(rows).cast(pa.string()), "")
    built = {
        "row": rows,
        "id": table.columns[roles.id] if roles.id else numbers.cast(TEXT),
        **{role: table.columns[column] for role, column in roles.texts.items()},
        "label": labeller.names(table, roles.label) if roles.label else pa.nulls(len(rows), TEXT),
    }
    if labeller.out_of_scope:
        marks = labeller.out_of_scope_marks(table, roles.label) if roles.label else False
        built[OUT_OF_SCOPE] = np.full(len(rows), marks)
    renamed = {roles.id: "id", roles.label: "label"}
    renamed |= {column: role for role, column in roles.texts.items()}
    if file.vote_columns:
        counts = votes.count_votes(table, file.vote_columns, spec, labeller)
        built |= {vote_column(label): total for label, total in counts.items()}
        renamed = {column: column for column in file.vote_columns} | renamed
    reserved = [*built, OUT_OF_SCOPE]
    for column, texts in table.columns.items():
        if column not in renamed and not further_columns.is_row_numbers(column, texts):
            renamed[column] = further_columns.free_name(
                column, labeller.classes, table.columns, reserved
            )
            built[renamed[column]] = texts
    return pa.table(built), renamed


def _reading_summary(file: ParsedFile, part: pa.Table, labeller: Labeller) -> str:
    """Say in one line which columns were used and what was left out."""
    table, roles = file.table, file.roles
    named = {**roles.texts, "label": roles.label, "id": roles.id, "group": roles.group}
    named["split"] = file.marks.column
    used = {role: [column] for role, column in named.items() if column}
    used |= {"votes": file.vote_columns, "tags": list(file.tags)}
    rows = count(len(table), unit_of(len(roles.texts) == 1))
    summary = f"Read {rows} from {table.source}: {columns.describe_roles(table, used)}."
    lacks_label = part["label"].is_null().to_numpy()
    if labeller.out_of_scope and (is_out_of_scope := part[OUT_OF_SCOPE].to_numpy()).any():
        summary += (
            f" Out of scope: {count(int(is_out_of_scope.sum()), 'row')} "
            f"({excerpt(labeller.out_of_scope)})."
        )
        lacks_label = lacks_label & ~is_out_of_scope
    if roles.label is None:
        summary += " No column of labels was found."
    elif lacks_label.any():
        marks = pc.unique(table.columns[roles.label].filter(lacks_label)).to_pylist()
        spelled = listing((excerpt(mark) if mark else "empty" for mark in marks), "or", most=4)
        summary += (
            f" No label in {count(int(lacks_label.sum()), 'row')} "
            f"({spelled}).{labeller.advice_on(marks)}"
        )
    return summary + columns.describe_dropped_rows(table)


def _has_empty_cell(table: TextTable, names: Iterable[str]) -> np.typing.NDArray[np.bool_]:
    return np.any([pc.equal(table.columns[name], "").to_numpy() for name in names], axis=0)


def _check_empty_cells(table: TextTable, roles: Roles) -> None:
    """Refuse an empty group, and warn of an empty text."""
    if roles.group and (is_empty := _has_empty_cell(table, [roles.group])).any():
        place = table.place(int(is_empty.argmax()))
        raise DataError(
            f'{place}: the group "{roles.group}" is empty. Give every row a value in that column.'
        )
    if len(empty := np.flatnonzero(_has_empty_cell(table, roles.texts.values()))):
        more = f", and also in {count(len(empty) - 1, 'more row')}" if len(empty) > 1 else ""
        log.warning("%s: a text is empty%s.", table.place(empty[0]), more)
