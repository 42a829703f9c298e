"""From tables of text to sets of pairs."""

import logging
from collections.abc import Mapping, Sequence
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
from seedwise.data.pairs import PairSet, unit_of, vote_column
from seedwise.data.split_column import FileMarks, MarkedRows
from seedwise.data.split_names import TRAIN, split_name
from seedwise.errors import DataError
from seedwise.spec.data import DataSpec
from seedwise.wording import count, listing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _File:
    """One file of a split, with only the rows that are pairs."""

    table: TextTable
    roles: Roles
    doubts: list[Note]
    votes: votes.VoteColumns | None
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
) -> dict[str, MarkedRows]:
    """The splits of one set, with the same classes. Only a test split may lack its labels."""
    only_tests = known is None and set(tables) == {"test"}
    splits = {
        split: [_file(table, spec, labelled and (split != "test" or only_tests)) for table in parts]
        for split, parts in tables.items()
    }
    files = [file for parts in splits.values() for file in parts]
    label_columns = [(file.table, file.roles.label) for file in files if file.roles.label]
    if spec.label and not label_columns:
        columns.required(files[0].table, spec.label, " for the label")
    if len({len(file.roles.texts) for file in files}) > 1:
        one, two = (min(files, key=lambda f: sign * len(f.roles.texts)) for sign in (1, -1))
        raise DataError(
            f"{two.table.source} has pairs, but {one.table.source} has single texts. Name the "
            "columns with `premise` and `hypothesis`, or with `text`."
        )
    if spec.votes and not any(file.votes for file in files):
        columns.required(files[0].table, spec.vote_columns[0], " for the votes")
    is_split_named = spec.split not in (None, split_column.NO_COLUMN)
    if is_split_named and known is None and not any(file.marks.column for file in files):
        columns.required(files[0].table, spec.split or "", " for the split")
    tags.require_somewhere([file.table for file in files], spec)
    firsts = {column_key(file.roles.texts.get("premise", "")) for file in files}
    usual = firsts <= {"premise", "sentence1"}
    labeller = Labeller(label_columns, spec, known, usual, "text" in files[0].roles.texts)
    if labelled and not labeller.classes:
        raise DataError(f"{files[0].table.source}: no row has a label.")
    return {
        split: MarkedRows(
            _pairs(name, split, parts, labeller, id_prefix), [file.marks for file in parts]
        )
        for split, parts in splits.items()
    }


def _file(table: TextTable, spec: DataSpec, needs_label: bool) -> _File:
    if table.kind == fasttext.KIND and (spec.text or "1").isdigit():
        # The form itself says what the text is, though a user may have counted its fields.
        label = "label" if (spec.label or "1").isdigit() else spec.label
        spec = spec.model_copy(update={"text": "text", "label": label})
    needs_label &= table.split is None or split_name(table.split) == TRAIN
    named = [spec.premise, spec.hypothesis, spec.text, spec.label, spec.id, spec.group, spec.split]
    named += [*(spec.where or ()), *spec.vote_columns, *spec.separators]
    table = columns.with_named_fields(header.with_header(table, spec), named)
    for column, values in (spec.where or {}).items():
        table = _only_where(table, column, [values] if isinstance(values, str) else values)
    roles = columns.find_roles(table, spec, needs_label)
    table = _without_remarks(list_cells.made_plain(table, roles), roles)
    _check_filled(table, roles)
    doubts = rival_columns.doubts(table, roles, spec)
    marks = split_column.marks_of(table, spec, [*roles.texts.values(), roles.label])
    return _File(table, roles, doubts, votes.found(table, spec), tags.found(table, spec), marks)


def _only_where(table: TextTable, name: str, wanted: Sequence[str]) -> TextTable:
    values, positions = table.distinct(columns.required(table, name, " to choose rows by"))
    keys = set(map(label_key, wanted))
    kept = np.array([label_key(value) in keys for value in values])
    if not kept.any():
        raise DataError(
            f'{table.source}: no row has {listing(map(excerpt, wanted), "or")} as its "{name}". '
            f"It has {listing(map(excerpt, values), most=8)}."
        )
    return table.without(~kept[positions], f'whose "{name}" is not {listing(wanted, "or")}')


def _without_remarks(table: TextTable, roles: Roles) -> TextTable:
    """A spreadsheet's row of units or totals is no pair."""
    remark = np.zeros(len(table), dtype=bool)
    first, *second = roles.texts.values()
    remark[_empty_rows(table, second or [first])] = True
    if not remark.any():
        return table
    no_text = r"^((grand )?totals?|sum)?:?$"
    remark &= pc.match_substring_regex(table.columns[first], no_text, ignore_case=True).to_numpy()
    if roles.label:
        remark &= pc.match_substring_regex(table.columns[roles.label], "^-?$").to_numpy()
    if remark.all():
        raise DataError(f"{table.source} has no rows with texts.")
    start = f"{table.unit} {table.places[remark.argmax()]}"
    return table.without(remark, f"with no {unit_of(not second)}, from {start}")


def _pairs(
    name: str, split: str, files: Sequence[_File], labeller: Labeller, id_prefix: str
) -> PairSet:
    parts, groups, start = [], set(), 0
    tagged: dict[str, str] = {}
    for file in files:
        part, renamed = _texts(file, labeller, np.arange(start, start + len(file.table)), id_prefix)
        group = renamed[file.roles.group] if file.roles.group else None
        tagged |= {renamed.get(column, column): each for column, each in file.tags.items()}
        log.info(_reading(file, part["label"], labeller))
        parts.append(part)
        groups.add(group)
        start += len(file.table)
    whole = pa.concat_tables(parts, promote_options="default")
    built = dict(zip(whole.column_names, whole.columns, strict=True))
    further = whole.column_names[whole.column_names.index("label") + 1 :]
    if taken := [column for column in tagged if column not in further]:
        raise DataError(f"{name}:{split}: tags need a column of their own, and not the {taken[0]}.")
    for column in further:
        if column in tagged:  # "1,2" is two tags, and no number
            built[column] = pc.if_else(pc.equal(built[column], ""), None, built[column])
        # A group is hashed as written: one new value must not change the type of the rest.
        elif column != group and built[column].type == TEXT:
            built[column] = further_columns.typed(built[column].fill_null(""))
    if len(groups) > 1:
        raise DataError(f"The files of {name}:{split} spell the group's column differently.")
    notes = []
    for file in files:
        for doubt in file.doubts:
            log.warning("%s: %s", file.table.source, doubt.text)
            notes.append(replace(doubt, text=f"{name}:{split}: {doubt.text}", about=name))
    rows, has_votes = pa.table(built).to_pandas(), any(file.votes for file in files)
    pairs = PairSet(name, split, rows, labeller.classes, group=group, has_votes=has_votes)
    return replace(pairs, notes=tuple(dict.fromkeys(notes)), tags=tagged)


def _texts(
    file: _File, labeller: Labeller, rows: np.typing.NDArray[np.intp], id_prefix: str
) -> tuple[pa.Table, dict[str | None, str]]:
    """The file's rows under the set's names, and the name that each of its columns gets."""
    table, roles = file.table, file.roles
    numbers = pc.binary_join_element_wise(id_prefix, pa.array(rows).cast(pa.string()), "")
    built = {
        "row": rows,
        "id": table.columns[roles.id] if roles.id else numbers.cast(TEXT),
        **{role: table.columns[column] for role, column in roles.texts.items()},
        "label": labeller.names(table, roles.label) if roles.label else pa.nulls(len(rows), TEXT),
    }
    renamed = {roles.id: "id", roles.label: "label"}
    renamed |= {column: role for role, column in roles.texts.items()}
    if file.votes:
        counts = file.votes.counts(table, labeller)
        built |= {vote_column(label): each for label, each in counts.items()}
        renamed = {column: column for column in file.votes.names} | renamed
    own = list(built)
    for column, texts in table.columns.items():
        if column not in renamed and not further_columns.is_row_numbers(column, texts):
            renamed[column] = further_columns.free_name(
                column, labeller.classes, table.columns, own
            )
            built[renamed[column]] = texts
    return pa.table(built), renamed


def _reading(file: _File, labels: pa.ChunkedArray, labeller: Labeller) -> str:
    """One line on which columns were used and what was left out."""
    table, roles = file.table, file.roles
    named = {**roles.texts, "label": roles.label, "id": roles.id, "group": roles.group}
    named["split"] = file.marks.column
    used = {role: [column] for role, column in named.items() if column}
    used |= {"votes": file.votes.names} if file.votes else {}
    used |= {"tags": list(file.tags)} if file.tags else {}
    rows = count(len(table), unit_of(len(roles.texts) == 1))
    said = f"Read {rows} from {table.source}: {columns.in_roles(table, used)}."
    if roles.label is None:
        said += " No column of labels was found."
    elif labels.null_count:
        marks = pc.unique(table.columns[roles.label].filter(labels.is_null())).to_pylist()
        spelled = listing((excerpt(mark) if mark else "empty" for mark in marks), "or", most=4)
        said += f" No label in {labels.null_count:,} ({spelled}).{labeller.advice_on(marks)}"
    return said + columns.left_out(table)


def _empty_rows(table: TextTable, names: Sequence[str]) -> np.typing.NDArray[np.intp]:
    empty = [pc.equal(table.columns[name], "").to_numpy() for name in names]
    return np.flatnonzero(np.any(empty, axis=0))


def _check_filled(table: TextTable, roles: Roles) -> None:
    if roles.group and len(empty := _empty_rows(table, [roles.group])):
        raise DataError(
            f'{table.place(empty[0])}: the group "{roles.group}" is empty. Give every row one.'
        )
    if len(empty := _empty_rows(table, list(roles.texts.values()))):
        more = f", as in {len(empty) - 1:,} more rows" if len(empty) > 1 else ""
        log.warning("%s: a text is empty%s.", table.place(empty[0]), more)
