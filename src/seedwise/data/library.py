"""Finds and loads a set, given its name or a file's path."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from seedwise.data.borrowed_splits import BorrowingSet
from seedwise.data.builtin import BUILT_IN, BuiltIn
from seedwise.data.formats.archives import plain_name
from seedwise.data.formats.arrow import is_saved_dataset
from seedwise.data.formats.read import folder_refusal, is_path, paths_of, shown
from seedwise.data.local_copies import DataTables, data_spec, local_copies
from seedwise.data.pairs import PairSet, TrainingData
from seedwise.data.sets import WHOLE, NamedSet
from seedwise.data.split_column import TO_IGNORE
from seedwise.data.stress import STRESSES
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.keys import SetKey, normalized_name
from seedwise.spec.data import DataSpec, Source
from seedwise.wording import listing

Options = DataSpec | Mapping[str, Any] | None


class Library:
    """Finds sets in the study's tables, SEEDWISE_DATA, the built-in sets and then the files."""

    def __init__(
        self,
        specs: Mapping[str, DataSpec] | None = None,
        base: Path | None = None,
        may_lack_labels: Collection[str] = (),
        out_of_scope: Sequence[str] = (),
    ) -> None:
        """`may_lack_labels` names the files that need no column of labels.

        A file without a table takes `out_of_scope` from the tables, or from the labels given here.
        """
        self._may_lack_labels = may_lack_labels
        self._specs = dict(specs or {})
        in_tables = (spec.out_of_scope_label for spec in self._specs.values())
        self.out_of_scope = [*out_of_scope, *filter(None, in_tables)]
        self._base = Path.cwd() if base is None else Path(base)
        self._sets: dict[tuple[str | Path, bool, str], NamedSet] = {}
        self._files: dict[str, Path] = {}
        self._borrowing: set[str] = set()  # the sets whose lenders are being looked up

    def names(self) -> list[str]:
        """List the names of the built-in sets, the local copies and the study's sets."""
        return list(dict.fromkeys([*BUILT_IN, *self._local_copies.sets, *self._specs]))

    def load(self, ref: str, *, labelled: bool = True, options: Options = None) -> PairSet:
        """Read one split of a named set or a file. A file without `:SPLIT` is read whole."""
        named, split = self.find(ref, labelled=labelled, options=options)
        split = split or named.default_split()
        if split is None:
            raise DataError(
                f"{named.name} has only a training split. Write {SetKey(named.name, 'train')} to "
                "use that split. Or give the file as `file` in the set's [data] table, and "
                "seedwise will split it."
            )
        return named.split(split)

    def training(self, ref: str, *, options: Options = None) -> TrainingData:
        """Read the rows to train on, with the set's validation and held-out splits."""
        named, split = self.find(ref, options=options)
        if split == WHOLE and self.parse(ref).split != WHOLE:
            split = None
        train = named.split(split or "train")
        if split == WHOLE and named.trainable() is not named.whole():
            raise DataError(
                f"{train.on} cannot be trained on, since it has rows that are marked as held out. "
                f"Leave out :{WHOLE}. Or, to train on those rows too, {TO_IGNORE}."
            )
        if len(train.rows["label"].dropna().unique()) < 2:
            raise DataError(
                f"{train.on} cannot be trained on: its rows have fewer than two labels. Training "
                "needs rows of at least two classes."
            )

        def labelled_split(name: str | None) -> PairSet | None:
            pairs = None if name is None or split == WHOLE else named.split(name)
            return pairs if pairs is not None and pairs is not train and pairs.labelled else None

        validation, held_out = map(labelled_split, named.held_out_splits(split))
        if not (held_out and held_out.is_cross_validated and train.split == "train"):
            return TrainingData(train, validation, held_out)
        test = labelled_split("test" if "test" in named.splits else None)
        return TrainingData(train, validation, held_out, named.spec.folds, test)

    def extra_training(self, ref: str) -> PairSet:
        """Read further training rows: a set's training split, or a file without held-out rows."""
        named, split = self.find(ref)
        if split == WHOLE and named.spec.file is not None:
            return named.trainable()
        return named.split(split or "train")

    def name_of(self, ref: str) -> str:
        """Return the name of the set that `ref` refers to, without a split."""
        return self.find(ref)[0].name

    def at_hand(self, ref: str) -> bool:
        """Return whether `load(ref)` can find its split without a download."""
        named, split = self.find(ref)
        return named.at_hand(split or named.default_split() or "train")

    def training_at_hand(self, ref: str) -> bool:
        """Return whether `training(ref)` needs no download."""
        named, split = self.find(ref)
        needed = (split or "train", *named.held_out_splits(split))
        return all(named.at_hand(name) for name in needed if name)

    def official_rows(self, ref: str) -> int | None:
        """Return the number of labelled rows in the published split."""
        named, split = self.find(ref)
        published = named.published(split or named.default_split() or "train")
        return (published.rows or None) if published else None

    def find(
        self, ref: str, *, labelled: bool = True, options: Options = None
    ) -> tuple[NamedSet, str | None]:
        """Return the set that `ref` names, and the split if it says which. Nothing is read yet."""
        spec = data_spec(options, f"Options for {ref}")
        key = SetKey.parse(ref, self._is_set_name)
        if not self._is_set_name(key.name):
            key = SetKey.parse(ref, self._is_file)
        if key.version and (self._is_set_name(key.name) or self._is_file(key.name)):
            raise DataError(
                f'"{ref}" names a version of a set, and only a study folder keeps versions. '
                f"Give {replace(key, version=None)}."
            )
        if self._is_set_name(key.name):
            name = key.name if key.name in self.names() else normalized_name(key.name)
            return self._get_set_by_name(name, spec, labelled), key.split
        if self._is_file(key.name):
            path = self._resolve_path(key.name)
            labelled &= ref not in self._may_lack_labels
            return self._get_set_by_path(
                path, spec, labelled
            ), WHOLE if key.name == ref else key.split
        path = self._resolve_path(ref)
        for name in filter(None, (ref, key.name)):
            if os.path.isdir(folder := self._resolve_path(name)):  # noqa: PTH112
                raise folder_refusal(folder)
        if path.suffix or "/" in ref:
            neighbours = [file.name for file in path.parent.glob("*")]
            raise DataError(f"{shown(path)} does not exist.{suggestion(path.name, neighbours)}")
        raise DataError(
            f'There is no set or file "{key.name}".{suggestion(key.name, self.names())} '
            f"The sets are {listing(self.names())}."
        )

    def parse(self, ref: str) -> SetKey:
        """Split `ref` into its parts. A set or a file whose name holds ":" or "+" stays whole."""
        return SetKey.parse(
            ref, lambda name: self._is_set_name(name) or self._is_file(name), STRESSES
        )

    def without_stress(self, ref: str) -> tuple[str, str | None]:
        """Split SET+EDIT into the set and the stress test's edit (None for any other name)."""
        key = self.parse(ref)
        return (str(replace(key, stress=None)), key.stress) if key.stress else (ref, None)

    def _resolve_path(self, name: str) -> Path:
        return self._base / Path(name).expanduser()

    def _is_set_name(self, name: str) -> bool:
        return not {name, normalized_name(name)}.isdisjoint(self.names())

    def _is_file(self, name: str) -> bool:
        try:
            path = self._resolve_path(name)
            return is_saved_dataset(path) if path.is_dir() else path.exists()  # a pipe will do
        except OSError:
            return False

    @cached_property
    def _local_copies(self) -> DataTables:
        return local_copies()

    def _get_set_by_name(self, name: str, options: DataSpec, labelled: bool) -> NamedSet:
        key = (name, labelled, _cache_key(options))
        if key in self._sets:
            return self._sets[key]
        spec = self._specs.get(name, DataSpec())
        # The set's other files may be a local copy or another set's, with another folder.
        if paths := paths_of(spec.out_of_scope_file, self._base.absolute()):
            spec = spec.model_copy(update={"out_of_scope_file": paths})
        if lenders := self._lenders(name, spec):
            unborrowed = spec.model_copy(update=dict.fromkeys([*lenders, "holdout", "folds"]))
            has_files = (
                _has_files(unborrowed) or name in BUILT_IN or name in self._local_copies.sets
            )
            base = (
                self._make_set_without_borrowing(name, unborrowed, options, labelled)
                if has_files
                else None
            )
            derived = {"holdout": spec.holdout, "folds": spec.folds}
            spec = (base.spec if base else unborrowed).model_copy(update=derived)
            self._sets[key] = BorrowingSet(name, spec, base, lenders)
        else:
            self._sets[key] = self._make_set_without_borrowing(name, spec, options, labelled)
        return self._sets[key]

    def _lenders(self, name: str, spec: DataSpec) -> dict[str, tuple[NamedSet, str | None]]:
        """Map each borrowed split to its source set and split, unless a file has that name."""
        refs = {
            split: source
            for split, source in spec.sources().items()
            if isinstance(source, str)
            and SetKey.parse(source, self._is_set_name).name in self.names()
            and not os.path.lexists(self._base / source)
        }
        if refs and name in self._borrowing:
            raise SpecError(
                f"[data.{name}] takes a split from itself, directly or through another set. "
                "Give the table another name, or give the split a file."
            )
        self._borrowing.add(name)
        try:
            return {split: self.find(ref) for split, ref in refs.items()}
        finally:
            self._borrowing.discard(name)

    def _make_set_without_borrowing(
        self, name: str, spec: DataSpec, options: DataSpec, labelled: bool
    ) -> NamedSet:
        builtin, folder = BUILT_IN.get(name), self._base
        if not _has_files(spec) and name in self._local_copies.sets:
            spec, folder = (
                _with_overrides(self._local_copies.sets[name], spec),
                self._local_copies.folder,
            )
        spec = _with_overrides(spec, options)
        if builtin and not (spec.premise or spec.hypothesis or spec.text):
            spec = _with_overrides(builtin.columns, spec)
        if not _has_files(spec) and builtin is None:
            raise SpecError(
                f"[data.{name}] names no file, and there is no built-in set of that name."
                f"{suggestion(name, BUILT_IN)} Give `file`, or a file for each split."
            )
        related_files = self._copies_of_sets_like(builtin) if builtin else []
        return NamedSet(name, spec, folder, builtin, labelled, related_files)

    def _copies_of_sets_like(self, builtin: BuiltIn) -> list[Path]:
        """List the files that [data] tables name for the built-in sets from the same paper."""
        return [
            tables.folder / Path(source).expanduser()
            for tables in (DataTables(self._base, self._specs), self._local_copies)
            for name, spec in tables.sets.items()
            if name in BUILT_IN and BUILT_IN[name].citation == builtin.citation
            for source in filter(is_path, spec.sources().values())
        ]

    def _get_set_by_path(self, path: Path, options: DataSpec, labelled: bool) -> NamedSet:
        key = (path.resolve(), labelled, _cache_key(options))
        if key not in self._sets:
            name = path.resolve().name if path.is_dir() else plain_name(path).stem
            if name in self.names():
                name = f"{name}-saved" if path.is_dir() else path.name
            name = name.replace(":", "-")
            if self._files.setdefault(name, path.resolve()) != path.resolve():
                raise DataError(
                    f'{shown(self._files[name])} and {shown(path)} would both be called "{name}". '
                    "Rename one, or name each in a [data.NAME] table."
                )
            spec = options.model_copy(update={"file": path.absolute()})
            self._sets[key] = NamedSet(
                name, spec, self._base, labelled=labelled, study_out_of_scope=self.out_of_scope
            )
        return self._sets[key]


def load_source(
    source: Source,
    options: Options = None,
    *,
    labelled: bool = True,
    name: str = "data",
    library: Library | None = None,
) -> PairSet:
    """Load a set that is given as a name, a path, a frame or a Hugging Face data set.

    `options` has the keys of a `[data.NAME]` table. `name` is what a frame or data set is called.
    """
    if isinstance(source, PairSet):
        return source
    library = library or Library()
    if is_path(source):
        return library.load(str(source), labelled=labelled, options=options)
    spec = data_spec(options, f"Options for {name}").model_copy(update={"file": source})
    named = NamedSet(
        name, spec, Path.cwd(), labelled=labelled, study_out_of_scope=library.out_of_scope
    )
    return named.split(WHOLE)


def longer_names(path: Path) -> list[str]:
    """List other names for a file whose name is taken: `b-test`, then `a-b-test`."""
    folders = path.expanduser().parent.resolve().parts[1:]
    stem = plain_name(path).stem
    names = ("-".join([*folders[-depth:], stem]) for depth in range(1, len(folders) + 1))
    return [name.replace(":", "-") for name in names]


def _has_files(spec: DataSpec) -> bool:
    return spec.file is not None or bool(spec.sources())


def _cache_key(spec: DataSpec) -> str:
    return repr(sorted(_given_options(spec).items()))


def _given_options(spec: DataSpec) -> dict[str, Any]:
    values = {key: getattr(spec, key) for key in spec.model_fields_set}
    return {key: value for key, value in values.items() if value is not None}


def _with_overrides(spec: DataSpec, overrides: DataSpec) -> DataSpec:
    return spec.model_copy(update=_given_options(overrides))
