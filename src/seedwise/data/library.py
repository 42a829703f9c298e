"""From a set's name or a file's path to its pairs."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from seedwise.data.borrowed_splits import BorrowingSet
from seedwise.data.builtin import BUILT_IN
from seedwise.data.formats.archives import plain_name
from seedwise.data.formats.arrow import is_saved_dataset
from seedwise.data.formats.read import folder_refusal, is_path, shown
from seedwise.data.local_copies import DataTables, data_spec, local_copies
from seedwise.data.pairs import PairSet, TrainingData
from seedwise.data.sets import WHOLE, NamedSet
from seedwise.data.split_column import TO_IGNORE
from seedwise.errors import DataError, SpecError, suggestion
from seedwise.spec.data import DataSpec, Source
from seedwise.wording import listing

Options = DataSpec | Mapping[str, Any] | None


class Library:
    """Looks in the study's tables, SEEDWISE_DATA, the built-in sets and then the file system."""

    def __init__(
        self, specs: Mapping[str, DataSpec] | None = None, base: Path | None = None
    ) -> None:
        self._specs = dict(specs or {})
        self._base = Path.cwd() if base is None else Path(base)
        self._sets: dict[tuple[str | Path, bool, str], NamedSet] = {}
        self._files: dict[str, Path] = {}
        self._borrowing: set[str] = set()  # the sets whose lenders are being looked up

    def names(self) -> list[str]:
        return list(dict.fromkeys([*BUILT_IN, *self._local.sets, *self._specs]))

    def load(self, ref: str, *, labelled: bool = True, options: Options = None) -> PairSet:
        """`ref` is a name or a file's path, with `:split` or without. A bare file is read whole."""
        named, split = self.find(ref, labelled=labelled, options=options)
        split = split or named.default_split()
        if split is None:
            raise DataError(
                f"{named.name} has only a training split. Write {named.name}:train to use it, or "
                "give the file as `file` in its [data] table to have it split."
            )
        return named.split(split)

    def training(self, ref: str, *, options: Options = None) -> TrainingData:
        named, split = self.find(ref, options=options)
        if split == WHOLE and not ref.endswith(f":{WHOLE}"):
            split = None
        train = named.split(split or "train")
        if split == WHOLE and named.trainable() is not train:
            raise DataError(
                f"{train.on} cannot be trained on, since it has rows that are marked as held out. "
                f"Leave out :{WHOLE}. Or, to train on those rows too, {TO_IGNORE}."
            )
        if len(train.rows["label"].dropna().unique()) < 2:
            raise DataError(
                f"{train.on} cannot be trained on: its rows have fewer than two labels."
            )

        def other(name: str | None) -> PairSet | None:
            pairs = None if name is None or split == WHOLE else named.split(name)
            return pairs if pairs is not None and pairs is not train and pairs.labelled else None

        return TrainingData(train, other(named.choosing_split()), other(named.default_split()))

    def extra_training(self, ref: str) -> PairSet:
        """Further rows to train on: a set's training split, or a file without held-out rows."""
        named, split = self.find(ref)
        if split == WHOLE and named.spec.file is not None:
            return named.trainable()
        return named.split(split or "train")

    def name_of(self, ref: str) -> str:
        return self.find(ref)[0].name

    def at_hand(self, ref: str) -> bool:
        """Whether `load(ref)` would succeed in finding its split without a download."""
        named, split = self.find(ref)
        return named.at_hand(split or named.default_split() or "train")

    def training_at_hand(self, ref: str) -> bool:
        """Whether `training(ref)` needs no download."""
        named, split = self.find(ref)
        needed = (split or "train", named.choosing_split(), named.default_split())
        return all(named.at_hand(name) for name in needed if name)

    def official_rows(self, ref: str) -> int | None:
        """Labelled rows in the published split."""
        named, split = self.find(ref)
        published = named.published(split or named.default_split() or "train")
        return (published.rows or None) if published else None

    def find(
        self, ref: str, *, labelled: bool = True, options: Options = None
    ) -> tuple[NamedSet, str | None]:
        """The set that `ref` names, and the split if it says which. Nothing is read yet."""
        spec = data_spec(options, f"Options for {ref}")
        before, _, after = ref.rpartition(":")
        for name, split in ((ref, None), (before, after)):
            known = name if name in self.names() else name.lower().replace("_", "-")
            if known in self.names():
                return self._named(known, spec, labelled), split
        for name, split in ((ref, WHOLE), (before, after)):
            path = self._base / Path(name).expanduser()
            if name and _is_file(path):
                return self._file(path, spec, labelled), split
        path = self._base / Path(ref).expanduser()
        for name in filter(None, (ref, before)):
            if os.path.isdir(folder := self._base / Path(name).expanduser()):  # noqa: PTH112
                raise folder_refusal(folder)
        if path.suffix or "/" in ref:
            beside = [entry.name for entry in path.parent.glob("*")]
            raise DataError(f"{shown(path)} does not exist.{suggestion(path.name, beside)}")
        raise DataError(
            f'There is no set or file "{before or ref}".{suggestion(before or ref, self.names())} '
            f"The sets are {listing(self.names())}."
        )

    @cached_property
    def _local(self) -> DataTables:
        return local_copies()

    def _named(self, name: str, options: DataSpec, labelled: bool) -> NamedSet:
        key = (name, labelled, _settings(options))
        if key not in self._sets:
            spec = self._specs.get(name, DataSpec())
            lenders = self._lenders(name, spec)
            if not lenders:
                self._sets[key] = self._of_files(name, spec, options, labelled)
                return self._sets[key]
            rest = spec.model_copy(update=dict.fromkeys([*lenders, "holdout"]))
            has_own = _has_files(rest) or name in BUILT_IN or name in self._local.sets
            own = self._of_files(name, rest, options, labelled) if has_own else None
            whole = own.spec if own else rest
            whole = whole.model_copy(update={"holdout": spec.holdout})
            self._sets[key] = BorrowingSet(name, whole, own, lenders)
        return self._sets[key]

    def _lenders(self, name: str, spec: DataSpec) -> dict[str, tuple[NamedSet, str | None]]:
        """For each split that is given as a set's name. A file of that name comes first."""
        refs = {
            split: source
            for split, source in spec.sources().items()
            if isinstance(source, str)
            and source.partition(":")[0] in self.names()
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

    def _of_files(self, name: str, spec: DataSpec, options: DataSpec, labelled: bool) -> NamedSet:
        builtin, folder = BUILT_IN.get(name), self._base
        if not _has_files(spec) and name in self._local.sets:
            spec, folder = _overlaid(self._local.sets[name], spec), self._local.folder
        spec = _overlaid(spec, options)
        if builtin and not (spec.premise or spec.hypothesis or spec.text):
            spec = _overlaid(builtin.columns, spec)
        if not _has_files(spec) and builtin is None:
            raise SpecError(
                f"[data.{name}] names no file, and there is no built-in set of that name."
                f"{suggestion(name, BUILT_IN)} Give `file`, or a file for each split."
            )
        return NamedSet(name, spec, folder, builtin, labelled)

    def _file(self, path: Path, options: DataSpec, labelled: bool) -> NamedSet:
        key = (path.resolve(), labelled, _settings(options))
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
            self._sets[key] = NamedSet(name, spec, self._base, labelled=labelled)
        return self._sets[key]


def load_source(
    source: Source,
    options: Options = None,
    *,
    labelled: bool = True,
    name: str = "data",
    library: Library | None = None,
) -> PairSet:
    """A SET as a command or a Python verb gets it: a name, a path, a frame or a data set.

    `options` has the keys of a `[data.NAME]` table. `name` is what a frame or data set is called.
    """
    if isinstance(source, PairSet):
        return source
    if is_path(source):
        return (library or Library()).load(str(source), labelled=labelled, options=options)
    spec = data_spec(options, f"Options for {name}").model_copy(update={"file": source})
    return NamedSet(name, spec, Path.cwd(), labelled=labelled).whole()


def longer_names(path: Path) -> list[str]:
    """What a file may be called where its own name is taken: `b-test`, then `a-b-test`."""
    folders = path.expanduser().parent.resolve().parts[1:]
    stem = plain_name(path).stem
    names = ("-".join([*folders[-depth:], stem]) for depth in range(1, len(folders) + 1))
    return [name.replace(":", "-") for name in names]


def _is_file(path: Path) -> bool:
    try:
        return is_saved_dataset(path) if path.is_dir() else path.exists()  # a pipe will do
    except OSError:
        return False


def _has_files(spec: DataSpec) -> bool:
    return spec.file is not None or bool(spec.sources())


def _settings(spec: DataSpec) -> str:
    return repr(sorted(_given(spec).items()))


def _given(spec: DataSpec) -> dict[str, Any]:
    values = {key: getattr(spec, key) for key in spec.model_fields_set}
    return {key: value for key, value in values.items() if value is not None}


def _overlaid(spec: DataSpec, settings: DataSpec) -> DataSpec:
    return spec.model_copy(update=_given(settings))
