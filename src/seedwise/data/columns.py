"""Finds the columns of the texts, the label and the id: as named, or the one clear candidate."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from seedwise.data import unsupported_targets
from seedwise.data.formats import nested
from seedwise.data.formats.text_table import TextTable, column_key, excerpt
from seedwise.data.pairs import PAIR, SINGLE
from seedwise.errors import DataError, suggestion
from seedwise.labels import NEUTRAL, nli_name
from seedwise.spec.data import DataSpec
from seedwise.wording import listing, printable

# Usual column names, as `column_key` spells them, in order of preference.
TEXT_NAMES = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("context", "hypothesis"),
    ("text", "hypothesis"),
    ("evidence", "claim"),
    ("texta", "textb"),
    ("text1", "text2"),
    ("text", "textpair"),
    ("sent1", "sent2"),
    ("question1", "question2"),
    ("question", "sentence"),  # QNLI, in GLUE's order
)
SINGLE_TEXT_NAMES = ("text", "sentence", "utterance", "review", "tweet")
LABEL_NAMES = (
    "goldlabel", "label", "labels", "entailmentjudgment", "entailmentlabel", "gold", "truelabel",
    "isduplicate",
)  # fmt: skip
LIKELY_LABEL_NAMES = ("class", "relation", "verdict", "judgment", "judgement", "target")
SINGLE_LABEL_NAMES = ("intent", "sentiment", "category", "topic")  # likely too, for single texts
ID_NAMES = ("pairid", "id", "uid", "guid", "exampleid", "idx", "index")
# Two words, or a script without spaces.
_PHRASE = r"\pL\S*\s+\S*\pL|[\p{Han}\p{Hiragana}\p{Thai}]{4}"
_FILE_ENDINGS = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".npy", ".labels", ".label", ".gz")
NAME_THE_LABEL = "Name it with --label-column, or with `label` in the set's [data] table."


@dataclass(frozen=True)
class Roles:
    """Which column of a file serves each purpose."""

    texts: dict[str, str]  # the file's column for "premise" and "hypothesis", or for "text"
    label: str | None
    id: str | None
    group: str | None


def text_keys(keys: Collection[str], spec: DataSpec) -> tuple[str, ...] | None:
    """Pick the text columns' keys from `keys`: those that `spec` names, or a usual pair."""
    if spec.text:
        return (column_key(spec.text),) if column_key(spec.text) in keys else None
    for usual in TEXT_NAMES:
        premise = column_key(spec.premise or usual[0])
        hypothesis = column_key(spec.hypothesis or usual[1])
        if premise != hypothesis and premise in keys and hypothesis in keys:
            return premise, hypothesis
    return None


def find(table: TextTable, key: str) -> str | None:
    """Return the column with this `column_key`, or None."""
    matches = [name for name in table.columns if column_key(name) == key]
    if len(matches) > 1:
        raise DataError(f'{table.source} has two columns named "{matches[0]}". Rename one.')
    return matches[0] if matches else None


def find_first_column(table: TextTable, keys: Sequence[str]) -> str | None:
    """Return the column for the first of these keys that the table has."""
    return next((name for key in keys if (name := find(table, key))), None)


def find_text_pairs(table: TextTable) -> Iterator[tuple[str, str]]:
    """Yield pairs of columns named like a premise and a hypothesis, in order of preference."""
    for keys in TEXT_NAMES:
        first, second = (find(table, key) for key in keys)
        if first and second:
            yield first, second


def with_named_fields(table: TextTable, names: Iterable[str | None]) -> TextTable:
    """Add a column for each name that refers to a nested field, such as `example.premise`."""
    for name in filter(None, names):
        if match_column(table, name) is None:
            table = nested.with_field(table, name)
    return table


def match_column(table: TextTable, name: str) -> str | None:
    """Return the column that a user's name refers to, ignoring case and punctuation if need be."""
    return name if name in table.columns else find(table, column_key(name))


def require_column(table: TextTable, name: str, purpose: str = "") -> str:
    """Return the column that a user's name refers to, or raise an error that lists the columns."""
    if (column := match_column(table, name)) is None:
        is_field = match_column(table, name.partition(".")[0]) is not None
        if os.path.isfile(name) or (PurePath(name).suffix in _FILE_ENDINGS and not is_field):  # noqa: PTH113
            raise DataError(
                f'{table.source} has no column "{name}"{purpose}, and that name looks like a file. '
                "Texts and labels must be in one file. Join the two files, for example as a CSV "
                "file with the columns text and label."
            )
        by_number = name.isdecimal() and table.has_header
        raise DataError(
            f'{table.source} has no column "{name}"{purpose}.'
            f"{' If it has no header, give --no-header.' if by_number else ''}"
            f"{suggestion(name, _example_values(table))}{describe(table)}"
        )
    return column


def find_roles(table: TextTable, spec: DataSpec, needs_label: bool) -> Roles:
    """Find the columns of the texts, label, id and group, or raise if that is unclear."""

    def named_column(role: str) -> str | None:
        wanted = getattr(spec, role)
        if wanted is None or (role == "label" and not needs_label):
            return wanted and match_column(table, wanted)
        return require_column(table, wanted, f" for the {role}")

    premise, hypothesis, text, label = map(named_column, (*PAIR, *SINGLE, "label"))
    keys = text_keys({column_key(name) for name in table.columns}, spec)
    if keys and not text:
        premise, hypothesis = premise or find(table, keys[0]), hypothesis or find(table, keys[1])
    elif not (premise or hypothesis or text):
        if _has_scitail_layout(table):
            premise, hypothesis, label = "1", "2", "3"
        elif text_and_label := _guess_text_and_label(table, label):
            text, label = text_and_label
        else:
            text = _single_text_column(table, label)
    if text:
        texts = {"text": text}
    elif premise and hypothesis and premise != hypothesis:
        texts = {"premise": premise, "hypothesis": hypothesis}
    else:
        header = any("--no-header" in phrase for phrase in table.dropped)
        raise DataError(
            f"{table.source}: cannot tell which columns hold the two texts. Name them with "
            "--premise-column and --hypothesis-column, or with `premise` and `hypothesis` in the "
            "set's [data] table. For single texts, give --text-column or `text`."
            f"{' If it has no header, give --no-header.' if header else ''}{describe(table)}"
        )
    if spec.label is None:
        usual = (*LIKELY_LABEL_NAMES, *(SINGLE_LABEL_NAMES if text else ()))
        likely = [name for key in usual if (name := find(table, key))]
        only_likely = likely[0] if len(likely) == 1 else None
        label = label or find_first_column(table, LABEL_NAMES) or only_likely
    if label is None and needs_label:
        raise DataError(
            f"{table.source}: cannot tell which column holds the label. {NAME_THE_LABEL}"
            + unsupported_targets.advice_on_indicator_columns(table)
            + describe(table)
        )
    group = texts.get(spec.group or "") or named_column("group")
    return Roles(texts, label, named_column("id") or find_first_column(table, ID_NAMES), group)


def _single_text_column(table: TextTable, label: str | None) -> str | None:
    """Return the text column of a set of single texts, or None at any sign of a second text."""
    usual = [name for key in SINGLE_TEXT_NAMES if (name := find(table, key))]
    if len(usual) != 1:
        return None
    pair_names = {key for keys in TEXT_NAMES for key in keys}
    for name in table.columns:
        if name == usual[0]:
            continue
        values = table.distinct(name)[0]
        if column_key(name) in pair_names or {*map(nli_name, values[:20])} - {None, NEUTRAL}:
            return None
        is_label = name == label or column_key(name).startswith((*LABEL_NAMES, *SINGLE_LABEL_NAMES))
        if not is_label and _holds_phrases(table, name):
            return None
    return usual[0]


def describe_roles(table: TextTable, used: Mapping[str, Sequence[str]]) -> str:
    """Say which column serves each purpose, as in `premise = "sentence1", label = "gold"`."""
    spell = '"{}"' if table.has_header else "column {}"
    spelled = ((role, [spell.format(printable(n)) for n in names]) for role, names in used.items())
    return ", ".join(f"{role} = {listing(names, most=4)}" for role, names in spelled if names)


def describe_dropped_rows(table: TextTable) -> str:
    return f" Left out: {listing(table.dropped)}." if table.dropped else ""


def describe(table: TextTable, columns: Sequence[str] | None = None) -> str:
    """Return a last line for an error: each column or nested field, with an example value."""
    shown = (
        f"{printable(name)} ({excerpt(value, 24)})"
        for name, value in _example_values(table, columns).items()
    )
    if columns:
        lead = "Its fields are"
    elif table.has_header:
        lead = "Its columns are"
    else:
        lead = "It has no header; by number, its columns are"
    return f"\n  {lead} {listing(shown, most=30)}."


def _example_values(table: TextTable, columns: Sequence[str] | None = None) -> dict[str, str]:
    fields = (nested.example_values(table, column) for column in columns or table.columns)
    return {name: value for samples in fields for name, value in samples.items()}


def _guess_text_and_label(table: TextTable, label: str | None) -> tuple[str, str] | None:
    """Tell two headerless columns apart: texts are phrases, and labels are short and repeat.

    The first row's label must repeat too, since that row could be a header.
    """
    if table.has_header or list(table.columns) != ["1", "2"]:
        return None
    for text, other in (("1", "2"), ("2", "1")):
        values, positions = table.distinct(other)
        repeats = 2 * len(values) <= len(table) and (positions == 0).sum() > 1
        are_names = all(
            len(value.split()) <= 3 and not nli_name(value) for value in values if value != NEUTRAL
        )
        if label in (None, other) and repeats and are_names and _holds_phrases(table, text):
            return text, other
    return None


def _holds_phrases(table: TextTable, column: str) -> bool:
    return bool(table.matches(column, _PHRASE).mean() > 0.5)


def _has_scitail_layout(table: TextTable) -> bool:
    """Return whether this is SciTail's layout: premise, hypothesis and label, with no header."""
    if table.has_header or len(table.columns) != 3:
        return False
    first = table.row(0)
    return nli_name(first[2]) is not None and not first[0].isdigit()
