"""A named set: where its splits come from, and loading each of them once."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from seedwise.data import out_of_scope_file, sentence_groups
from seedwise.data.build import build
from seedwise.data.builtin import DROPPED_COLUMNS, BuiltIn, Split
from seedwise.data.cache import Download, fetch_first
from seedwise.data.counterfactual import FAMILY, ORIGINAL, WITH_ORIGINALS, FamilyFiles
from seedwise.data.formats.read import paths_of, read_file, read_object, read_path
from seedwise.data.formats.text_table import ReadOptions, TextTable
from seedwise.data.header import read_options
from seedwise.data.label_column import KnownLabels, missing_label_error
from seedwise.data.notes import Note
from seedwise.data.pairs import PairSet, other_columns, vote_column
from seedwise.data.second_sources import SecondSource
from seedwise.data.split_column import TO_IGNORE, UNMARKED, MarkedRows
from seedwise.data.split_names import TEST, THREE_SPLITS, TRAIN, VALIDATION
from seedwise.data.splits import divide
from seedwise.errors import DataError, suggestion
from seedwise.keys import SetKey
from seedwise.spec.data import CHOOSING_SPLITS, SPLIT_KEYS, DataSpec, Source
from seedwise.wording import listing

log = logging.getLogger(__name__)

WHOLE = "all"  # the split of a file that is used as it is
CROSS_VALIDATED = "cv"  # with `folds`: the judged training rows, as a set to score
_FROM_TRAIN = ("holdout", CROSS_VALIDATED)
_SPLIT_ALIASES = {
    "dev": "validation",
    "val": "validation",
    "valid": "validation",
    "validation": "matched",
    "validation_matched": "matched",
    "validation_mismatched": "mismatched",
    "dev_matched": "matched",
    "dev_mismatched": "mismatched",
}


class NamedSet:
    """A built-in set or a user's set, whose splits are loaded when they are first asked for."""

    def __init__(
        self,
        name: str,
        spec: DataSpec,
        folder: Path,
        builtin: BuiltIn | None = None,
        labelled: bool = True,
        related_files: Sequence[Path] = (),
        study_out_of_scope: Sequence[str] = (),
    ) -> None:
        """`related_files` are local copies, near which the files of a joined split may lie.

        `study_out_of_scope` are the labels that are out of scope unless `spec` says otherwise.
        """
        self._study_out_of_scope = study_out_of_scope
        self._related_files = related_files
        self.name = name
        self.spec = spec
        self.builtin = builtin
        self._rounds = builtin.rounds if builtin else ()
        self._folder = folder
        self._labelled = labelled
        self._options = replace(read_options(spec), is_benchmark=builtin is not None)
        self._loaded: dict[str, PairSet] = {}
        self._second: SecondSource | None = None  # set once the files have come from there
        self._sources = spec.sources()
        if builtin and "validation" not in builtin.splits and "validation" in self._sources:
            # "validation" is a common name for HANS's test split and MNLI's matched split.
            usual = "matched" if "matched" in builtin.splits else "test"
            self._sources.setdefault(usual, self._sources.pop("validation"))

    @property
    def is_downloaded(self) -> bool:
        """Whether the set's files come from a download, and not from the user."""
        return self.spec.file is None and not self._sources

    @property
    def is_local(self) -> bool:
        """Whether the set is read from the user's files, which may include a download's copy."""
        if not self.is_downloaded:
            return True
        joined = [self._family_files(source_split(split)) for split in self.splits]
        return all(files and all(map(files.local_copy, files.downloads)) for files in joined)

    @cached_property
    def splits(self) -> list[str]:
        """The names of the splits. A user's files are read, since their rows may name splits."""
        if self.spec.file is not None:
            names = self._file_split_names()
        elif self.builtin is None:
            names = [*self._user_splits]
        else:
            names = list(self._sources or self.builtin.splits)
            # A [data] table has no key for these splits, so a local copy has them too.
            joined = [split for split in self.builtin.splits if split.endswith(WITH_ORIGINALS)]
            names = list(dict.fromkeys([*names, *joined]))
        return self._with_derived_names(names)

    def _with_derived_names(self, names: list[str]) -> list[str]:
        """Add the names of the splits that `holdout` and `folds` make from the training split."""
        asked = zip(_FROM_TRAIN, (self.spec.holdout, self.spec.folds), strict=True)
        return [*names, *(name for name, value in asked if value and TRAIN in names)]

    def default_split(self) -> str | None:
        """Return the split that a bare name means: `cv`, a labelled `test`, or else validation."""
        if self.spec.folds and CROSS_VALIDATED in self.splits:
            return CROSS_VALIDATED
        if "test" in self.splits:
            has_hidden_labels = (
                self.builtin and self.is_downloaded and not self.builtin.splits["test"].rows
            )
            if not has_hidden_labels and (self.is_downloaded or self.split("test").labelled):
                return "test"
        fallbacks = ("validation", "matched", "mismatched", "holdout", "test")
        return next((split for split in fallbacks if split in self.splits), None)

    def choosing_split(self) -> str | None:
        """Return the split on which epochs, trials and thresholds are chosen."""
        return next((s for s in CHOOSING_SPLITS if s in self.splits), None)

    def held_out_splits(self, training_split: str | None) -> tuple[str | None, str | None]:
        """Return the split to choose on and the split to report, after training on this split."""
        if self.builtin is None or training_split != TRAIN + WITH_ORIGINALS:
            return self.choosing_split(), self.default_split()
        if self.spec.holdout or self.spec.folds:
            key, ref = (
                "holdout" if self.spec.holdout else "folds",
                SetKey(self.name, training_split),
            )
            raise DataError(
                f"`{key}` takes its rows from {SetKey(self.name, TRAIN)}, and {ref} has those "
                f'rows too. Remove `{key}`, or set it in a new [data] table with train = "{ref}".'
            )
        return VALIDATION + WITH_ORIGINALS, TEST + WITH_ORIGINALS

    def split(self, split: str) -> PairSet:
        """Return one split, and load it on first use."""
        pairs = self.split_as_read(split)
        if self.spec.out_of_scope_file is None:
            self._require_out_of_scope_rows(pairs)
            return pairs
        if pairs.split == WHOLE:
            return self._share_out_of_scope_file([WHOLE]).get(WHOLE, pairs)
        return self._with_out_of_scope_file.get(pairs.split, pairs)

    def _require_out_of_scope_rows(self, pairs: PairSet) -> None:
        """Raise if no split has the label that `out_of_scope` names. `pairs` is any split."""
        if self.spec.out_of_scope_label is None or pairs.out_of_scope_rows:
            return
        names = self.splits if self.spec.file is None else [WHOLE]
        if not any(self.split_as_read(name).out_of_scope_rows for name in names):
            raise missing_label_error(self.name, self.spec, pairs.labels)

    @cached_property
    def _with_out_of_scope_file(self) -> dict[str, PairSet]:
        return self._share_out_of_scope_file(self.splits)

    def _share_out_of_scope_file(self, names: Sequence[str]) -> dict[str, PairSet]:
        """Add the rows of `out_of_scope_file` to these splits, and return those that get any."""
        splits = {name: self.split_as_read(name) for name in sorted(names)}
        training = [splits.pop(name) for name in names if name.startswith(TRAIN)]
        options = replace(self._options, records=None, joins_lists=True, is_benchmark=False)
        tables = self._read_source(self.spec.out_of_scope_file, "out_of_scope_file", options)
        added = out_of_scope_file.read_rows(tables, self.spec, self.split_as_read(names[0]))
        return out_of_scope_file.share_rows(added, splits, training)

    def split_as_read(self, split: str) -> PairSet:
        """Return one split of the set's own files, without the rows of `out_of_scope_file`."""
        if split == WHOLE and self.spec.file is not None:
            return self.whole()
        if (parent := self._parent_split(split)) != split:
            return _select_round(self.split_as_read(parent), split.rpartition("_")[2])
        asked, split = split, _resolve_split_name(split, self.splits)
        if split not in self.splits:
            raise self._no_such_split(asked)
        if split not in self._loaded:
            self._loaded |= self._with_folds(self._with_holdout(self._read(source_split(split))))
        return self._loaded[split]

    def published(self, split: str) -> Split | None:
        """Return the built-in set's description of this split, if it has one."""
        splits = self.builtin.splits if self.builtin else {}
        return splits.get(_resolve_split_name(split, splits))

    def at_hand(self, split: str) -> bool:
        """Return whether the split can be loaded without a download."""
        if split == WHOLE and self.spec.file is not None:
            return True
        split = self._parent_split(split)
        name = _resolve_split_name(split, self.splits)
        if name not in self.splits:
            if self.published(split) is None:
                raise self._no_such_split(split)
            return False
        name = source_split(name)
        if family_files := self._family_files(name):
            return family_files.at_hand
        if not (self.is_downloaded and self.published(name)):
            return True
        options = self._download_options(name)
        return any(all(file.path.is_file() for file in files) for files in options)

    def whole(self) -> PairSet:
        """Return all rows of a set that is one `file`, without dividing it into splits."""
        return self._whole

    def trainable(self) -> PairSet:
        """Return the whole file, without any rows that it marks as held out."""
        self._file.check(allow_blank=False)
        return self.split(TRAIN) if self._file.has_held_out_rows else self.whole()

    @cached_property
    def _file(self) -> MarkedRows:
        """The rows of a set that is one `file`, each with the split that the file gives it."""
        return self._build({WHOLE: self._read_tables(self.spec.file, WHOLE)})[WHOLE]

    @cached_property
    def _whole(self) -> PairSet:
        """All rows of the file, with a note if they are marked for several splits."""
        pairs = self._file.pairs
        if len(self._file.counts()) < 2:
            return pairs
        counts = self._file.counts_text
        return pairs.with_note(f"holds several splits. Its rows are marked: {counts}.")

    def paths(self, split: str) -> list[Path]:
        """Return the files that a split is read from, and download them if necessary."""
        split = self._parent_split(source_split(split))
        if family_files := self._family_files(split):
            return list(family_files.fetch().values())
        if self.builtin is None or not self.is_downloaded:
            return paths_of(self._sources.get(split, self.spec.file), self._folder)
        return [self._fetch(split)[0][0]]

    def _family_files(self, split: str) -> FamilyFiles | None:
        """Return the files of a split that joins original pairs with their revisions, or None."""
        published = self.builtin.splits.get(split) if self.builtin else None
        is_users = self.spec.file is not None or split in self._sources
        if published is None or published.revisions is None or is_users:
            return None
        downloads = {ORIGINAL: published.download, **published.revisions}
        return FamilyFiles(split.removesuffix(WITH_ORIGINALS), downloads, self._related_files)

    def _download_options(self, split: str) -> list[list[Download]]:
        """List the split's original file, and then all the files of the second source.

        A second source is taken whole, so that no study mixes the splits of two versions.
        """
        assert self.builtin is not None
        original, second = [self.builtin.splits[split].download], self.builtin.second
        return [original, second.downloads] if second else [original]

    def _fetch(self, split: str) -> list[tuple[Path, str | None]]:
        """Download the split's files. Return each with the member to read if it is an archive."""
        assert self.builtin is not None
        original, second = self.builtin.splits[split], self.builtin.second
        example = f'    [data.{self.name}]\n    {split} = "path/to/the/file"'
        if self._second is None and fetch_first(self._download_options(split), example) and second:
            self._second = second
            log.warning(
                f"The original files of {self.name} are not in the cache, so another copy is used. "
                f"{second.note} To use the original, save {original.download.urls[0]} as "
                f"{original.download.path}."
            )
        if self._second is not None:
            return [(download.path, None) for download in self._second.files[split]]
        return [(original.download.path, member) for member in original.members or (None,)]

    def _parent_split(self, split: str) -> str:
        """Return `test` for the round `test_r1`. Any other name is returned as it is."""
        parent, _, ending = split.rpartition("_")
        is_round = parent and ending in self._rounds
        return _resolve_split_name(parent, self.splits) if is_round else split

    def _no_such_split(self, split: str) -> DataError:
        advice = suggestion(split, self.splits)
        if split == CROSS_VALIDATED and TRAIN in self.splits:
            advice = f" Set `folds` in [data.{self.name}] to cross-validate on its training rows."
        elif self.spec.folds and split in (VALIDATION, TEST):
            advice += f" With `folds`, name a separate file for that split in [data.{self.name}]."
        elif self.spec.file is not None and self._file.has_held_out_rows and split != "holdout":
            advice += f" Its rows are marked: {self._file.counts_text}."
            if split == TRAIN:
                advice += f" To split the file by `shares` instead, {TO_IGNORE}."
            elif TRAIN in self._file.counts() and split in THREE_SPLITS:
                shares = [0.9, 0.1, 0] if split == VALIDATION else [0.9, 0, 0.1]
                advice += (
                    " To make that split from the training rows, set "
                    f"shares = {shares} in its [data] table."
                )
        elif self.spec.file is not None and split in THREE_SPLITS:
            advice = f" Give that split a share in `shares`, in [data.{self.name}]."
        elif split == "holdout" and TRAIN in self.splits:
            advice = f" Set `holdout` in [data.{self.name}] to make one from its training split."
        elif self.builtin and split in self.builtin.splits and split not in SPLIT_KEYS:
            advice = " This is a local copy, which cannot have that split. Give the file's path."
        elif self.builtin and split in self.builtin.splits:
            advice = f' This is a local copy: add {split} = "FILE" to its [data.{self.name}] table.'
        return DataError(
            f'{self.name} has no split "{split}"; it has {listing(self.splits)}.{advice}'
        )

    def _read(self, split: str) -> dict[str, PairSet]:
        """Read this split, and any others that come from the same files."""
        if self.spec.file is not None:
            return self._divide_file()
        if self.builtin is None:
            return self._user_splits
        if family_files := self._family_files(split):
            pairs = self._build({split: [family_files.read(self._options)]})[split].pairs
        elif self.is_downloaded:
            pairs = self._read_download(split, self.builtin.splits[split])
        else:
            marked = self._build({split: self._read_tables(self._sources[split], split)})[split]
            pairs = _rows_for_split(split, marked)
        return {split: _with_published_facts(pairs, self.builtin, self._second is not None)}

    def _split_shares(self) -> dict[str, float]:
        """Return each split's share of the rows that are not marked as held out."""
        shares = dict(zip(THREE_SPLITS, self.spec.shares, strict=True))
        if self.spec.folds and not self._file.has_held_out_rows:
            return {TRAIN: 1.0}
        if not self._file.has_held_out_rows:
            return {split: share for split, share in shares.items() if share}
        marked = self._file.counts()
        if TRAIN not in marked:
            return {}
        asked = shares if "shares" in self.spec.model_fields_set else {}
        missing = {split: share for split, share in asked.items() if share and split not in marked}
        return {TRAIN: 1 - sum(missing.values()), **missing}

    def _file_split_names(self) -> list[str]:
        names = [
            *self._split_shares(),
            *(self._file.counts() if self._file.has_held_out_rows else ()),
        ]
        in_order = [name for name in dict.fromkeys([*THREE_SPLITS, *names]) if name in names]
        return [_standard_split_name(name) for name in in_order]

    def _divide_file(self) -> dict[str, PairSet]:
        file, shares = self._file, self._split_shares()
        file.check(allow_blank=False)
        if not file.has_held_out_rows:
            return divide(file.pairs, shares, b"split")
        marks = {_standard_split_name(mark): mark for mark in file.counts()}
        parts = {split: file.part(split, mark) for split, mark in marks.items()}
        if len(shares) > 1:
            parts |= divide(parts[TRAIN], shares, b"split")
        elif "shares" in self.spec.model_fields_set:
            log.warning(
                "%s: `shares` has no effect, since the file says which split each row is in.",
                self.name,
            )
        log.info("%s is split as its rows are marked: %s.", self.name, file.counts_text)
        return _note_shared_groups(parts)

    @cached_property
    def _user_splits(self) -> dict[str, PairSet]:
        """The splits of a user's set that has files for each split.

        Rows of the training files that are marked as held out are not trained on.
        """
        tables = {name: self._read_tables(source, name) for name, source in self._sources.items()}
        marked = self._build(tables)
        unmarked = [tables[split][0].source for split, rows in marked.items() if not rows.counts()]
        if self.spec.records and len(set(unmarked)) < len(unmarked):
            raise DataError(
                f"`records` gives several splits of {self.name} the same rows. Leave `records` "
                "out: each split then takes the list that is called train, validation or test."
            )
        parts = {split: _rows_for_split(split, rows) for split, rows in marked.items()}
        for split in (VALIDATION, TEST):
            if TRAIN in marked and split not in parts and split in marked[TRAIN].counts():
                parts[split] = marked[TRAIN].part(split)
        return _note_shared_groups(parts)

    def _read_tables(self, source: Source, split: str) -> list[TextTable]:
        name = self.name if split == WHOLE else str(SetKey(self.name, split))
        return self._read_source(source, name, replace(self._options, split=split))

    def _read_source(self, source: Source, name: str, options: ReadOptions) -> list[TextTable]:
        """Read files, or else data in memory, which messages then call `name`."""
        if paths := paths_of(source, self._folder):
            return [table for path in paths for table in read_path(path, options)]
        return [read_object(source, name, options)]

    def _build(self, tables: Mapping[str, list[TextTable]]) -> dict[str, MarkedRows]:
        known = None
        if self.builtin:
            known = KnownLabels(self.builtin.labels, (self._second or self.builtin).spellings)
        prefix = self.builtin.id_prefix if self.builtin else ""
        return build(
            self.name,
            tables,
            self.spec,
            labelled=self._labelled,
            known=known,
            id_prefix=prefix,
            study_out_of_scope=self._study_out_of_scope,
        )

    def _read_download(self, name: str, split: Split) -> PairSet:
        parts = []
        for path, member in self._fetch(name):
            table = read_file(path, self._options, member)
            if split.marked and self._second is None:
                marks = list(table.columns.values())[-1]
                table = table.where(pc.equal(marks, split.marked).to_numpy())
            parts.append(self._build({name: [table]})[name].pairs)
        if not self._rounds:
            return parts[0]
        named = zip(parts, self._rounds, strict=True)
        marked = [part.rows.assign(round=name) for part, name in named]
        return parts[0].with_rows(pd.concat(marked))

    def _with_holdout(self, splits: dict[str, PairSet]) -> dict[str, PairSet]:
        """Move the `holdout` share of the training rows into a split of their own."""
        share = self.spec.holdout
        if share is None or "train" not in splits:
            return splits
        parts = divide(splits["train"], {"holdout": share, "train": 1 - share}, b"holdout")
        return splits | parts | {"holdout": replace(parts["holdout"], official_rows=None, notes=())}

    def _with_folds(self, splits: dict[str, PairSet]) -> dict[str, PairSet]:
        """Add the judged training rows as the split that cross-validation scores."""
        if not self.spec.folds or TRAIN not in splits:
            return splits
        train = splits[TRAIN]
        judged = train.with_rows(train.rows[train.is_judged])
        scored = replace(judged, split=CROSS_VALIDATED, is_cross_validated=True, notes=())
        return splits | {CROSS_VALIDATED: scored}


def source_split(split: str) -> str:
    """Return the split whose files hold this split's rows."""
    return TRAIN if split in _FROM_TRAIN else split


def _standard_split_name(name: str) -> str:
    """Return seedwise's name for a DatasetDict's split: `matched` for `validation_matched`."""
    return name if name in THREE_SPLITS else _SPLIT_ALIASES.get(name, name)


def _rows_for_split(split: str, marked: MarkedRows) -> PairSet:
    """Return the rows of one split's file, without those that it marks for other splits."""
    counts = marked.counts()
    if split == TRAIN:
        marked.check(allow_blank=True)
    elif len(counts) < 2:  # a user may well test on a file of validation rows
        return marked.pairs
    marks = [mark for mark in counts if _standard_split_name(mark) == split]
    marks = marks or [split if split in THREE_SPLITS else VALIDATION]
    pairs = marked.part(split, UNMARKED, *marks)
    if not len(pairs.rows):
        raise DataError(
            f"{pairs.on} would be empty. Its rows are marked: {marked.counts_text}. "
            f"To use them anyway, {TO_IGNORE}."
        )
    if len(pairs.rows) < len(marked.pairs.rows):
        kept = f"{pairs.on} keeps {len(pairs.rows):,} rows of its file."
        log.info("%s The rows are marked: %s.", kept, marked.counts_text)
    return pairs


def _resolve_split_name(split: str, splits: Collection[str]) -> str:
    """Follow a split name's aliases until one is in `splits`, or there are no more."""
    while split not in splits and split in _SPLIT_ALIASES:
        split = _SPLIT_ALIASES[split]
    return split


def _select_round(pairs: PairSet, name: str) -> PairSet:
    if "round" not in pairs.rows or not (chosen := pairs.rows["round"] == name).any():
        raise DataError(f'This copy of {pairs.on} has no rows whose "round" is {name}.')
    kept = pairs.with_rows(pairs.rows[chosen])
    return replace(kept, split=f"{pairs.split}_{name}", official_rows=None)


def _with_published_facts(pairs: PairSet, builtin: BuiltIn, is_second: bool) -> PairSet:
    """Add a built-in set's citation, size and notes, and drop columns that reveal the label."""
    published = builtin.splits.get(pairs.split)
    official = published.rows if published else 0
    notes, second = (*map(Note, builtin.notes), *pairs.notes), builtin.second
    if second and (is_second or second.rows.get(pairs.split) == pairs.judged):
        notes += (Note(second.note),)
    pairs = replace(pairs, notes=notes)
    if pairs.judged < official:
        fact = f"is a partial copy: {pairs.judged:,} of {official:,} rows."
        pairs = pairs.with_note(fact, "partial_copy")
    unused = pairs.rows.filter(regex=DROPPED_COLUMNS).columns
    if builtin.kept is not None:
        kept = {*builtin.kept, *pairs.tags, *map(vote_column, pairs.labels)}
        unused = [name for name in other_columns(pairs.rows) if name not in kept]
    rows = pairs.rows.drop(columns=[name for name in unused if name != pairs.group])
    if builtin.rounds and "round" not in rows and "tag" in rows:  # a copy with one file for all
        start = f"^({'|'.join(builtin.rounds)})"
        rows["round"] = rows["tag"].astype(str).str.extract(start, expand=False)
    tags = {name: separator for name, separator in builtin.tags.items() if name in rows}
    pairs = replace(pairs, rows=rows, tags={**tags, **pairs.tags})
    if published and published.revisions is not None and FAMILY in rows:
        pairs = replace(pairs, group=pairs.group or FAMILY)
    if builtin.shares_sentences and pairs.group is None:
        pairs = sentence_groups.group_by_sentence(pairs)
    return replace(pairs, official_rows=official or None, citation=builtin.citation)


def _note_shared_groups(splits: dict[str, PairSet]) -> dict[str, PairSet]:
    """Add a note to each split that shares values of the group column with the training rows."""
    train = splits.get("train")
    if train is None or train.group is None:
        return splits
    train_groups = train.rows[train.group]
    for name, pairs in splits.items():
        if name != TRAIN and (shared := pairs.rows[pairs.group].isin(train_groups).sum()):
            text = (
                f"{shared:,} rows of {pairs.on} share their {pairs.group} with training rows, so "
                "scores on those rows may be too high."
            )
            log.warning(text)
            splits[name] = replace(pairs, notes=(*pairs.notes, Note(text)))
    return splits
