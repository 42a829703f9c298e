"""Finds what a study file names, and loads each set and checkpoint once."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from seedwise.data import stress
from seedwise.data.library import Library
from seedwise.data.pairs import PairSet, TrainingData
from seedwise.data.samples import sampled
from seedwise.errors import SeedwiseError, SpecError
from seedwise.jobs import user_code
from seedwise.jobs.user_code import FunctionFile
from seedwise.models.hub import checkpoints
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.planning.training_rows import labelled
from seedwise.spec.load import StudyFile
from seedwise.spec.recipe import PretrainedRecipe, Recipe
from seedwise.store.folder import Folder

logger = logging.getLogger(__name__)
T = TypeVar("T")


class Resolver:
    """Loads the sets and checkpoints that a study file names, each only once."""

    def __init__(self, study: StudyFile, folder: Folder) -> None:
        self.study, self.spec, self.folder = study, study.spec, folder
        # A model that stores no weights can label new rows only as a set under `evaluate`.
        labels_new_rows = any(not model.kind.stores_weights for model in self.spec.models.values())
        new_rows = self.spec.evaluate if labels_new_rows else ()
        self.library = Library(study.spec.data, study.base, may_lack_labels=new_rows)
        self.callables: dict[str, Callable[..., Any]] = {}  # users' functions, by their hashes
        self._memo: dict[str, Any] = {}

    def memoize(self, key: tuple[object, ...], make: Callable[[], T]) -> T:
        if repr(key) not in self._memo:
            self._memo[repr(key)] = make()
        value: T = self._memo[repr(key)]
        return value

    def warn_once(self, text: str) -> None:
        self.memoize(("warning", text), lambda: logger.warning(text))

    @contextmanager
    def error_context(self, key: str) -> Iterator[None]:
        """Make errors in the block name the study file and this key."""
        try:
            yield
        except SeedwiseError as error:
            if not str(error).startswith(f"{self.study.where}, "):
                error.args = (f"{self.study.where}, {key}: {error}",)
            raise

    def checkpoint(self, model: str, recipe: Recipe) -> Checkpoint | None:
        """The checkpoint that the recipe names as `pretrained`, downloaded if need be."""
        if not isinstance(recipe, PretrainedRecipe) or not (name := recipe.pretrained):
            return None
        with self.error_context(f"models.{model}.pretrained"):
            checkpoint = self.memoize(
                ("checkpoint", name, recipe.revision),
                lambda: checkpoints.find(name, recipe.revision, self.study.base),
            )
            _ = checkpoint.fingerprint  # reads the files, so that damage is reported here
        return checkpoint

    def user_function(
        self, function: str | Callable[..., Any], with_modules: bool = False
    ) -> tuple[FunctionFile | None, str]:
        """Return the file of "file.py:function", or None for a callable, and the code's hash."""
        if isinstance(function, str):
            find = partial(user_code.find, function, self.study.base, with_modules)
            file = self.memoize(("function", function, with_modules), find)
            return file, file.fingerprint
        # Hashed only once, so that a callable which keeps state cannot change its runs' ids later.
        digest = self.memoize(("callable", id(function)), lambda: user_code.fingerprint(function))
        self.callables[digest] = function
        return None, digest

    def splits(self, ref: str) -> TrainingData:
        """A training set's full splits, whatever `train_rows` and `evaluate_rows` say."""
        with self.error_context("train"):
            return self.memoize(("splits", ref), lambda: self.library.training(ref))

    def labelled_rows(self, ref: str) -> PairSet:
        """All labelled rows of the training split."""
        return self.memoize(("labelled", ref), lambda: labelled(self.splits(ref).train))

    def training_rows(self, ref: str, size: int | None = None, seed: int = 0) -> PairSet:
        """A seed's training rows, cut to `size` or else to the study's `train_rows`."""
        return self.sample(self.labelled_rows(ref), size or self.spec.train_rows, seed)

    def sample(self, pairs: PairSet, size: int | None, seed: int) -> PairSet:
        """A seed's training sample of memoized rows, unless `sample_seed` fixes the sample."""
        seed = seed if self.spec.sample_seed is None else self.spec.sample_seed
        return self.memoize(("sample", id(pairs), size, seed), lambda: sampled(pairs, size, seed))

    def extra_rows(self, ref: str) -> PairSet:
        """The rows of one `extra_train`: a file without its held-out rows, or a training split."""

        def load() -> PairSet:
            pairs = self.library.extra_training(ref)
            if not pairs.labelled:
                raise SpecError(
                    f"{pairs.on} has no labelled rows. Label the rows, or remove the set from "
                    "`extra_train`."
                )
            return labelled(pairs)

        return self.memoize(("extra", ref), load)

    def sizes(self, model: str, train: str | None) -> list[int | None]:
        """The model's `train_rows`, with all the available rows in place of any larger size."""
        if train is None or (sizes := self.spec.models[model].train_rows) is None:
            return [None]
        all_rows = self.labelled_rows(train)
        rows, reason = len(all_rows.rows), f"{all_rows.on} has {len(all_rows.rows):,} labelled rows"
        if folds := self.splits(train).folds:
            rows -= math.ceil(rows / folds)
            reason = f"With {folds} folds, {all_rows.name} leaves {rows:,} rows to train on"
        rows = min(rows, self.spec.train_rows or rows)
        if sizes[-1] > rows and rows != self.spec.train_rows:
            self.warn_once(f"{reason}, so that is {model}'s largest size.")
        return list(dict.fromkeys(min(size, rows) for size in sizes))

    def evaluated(self, pairs: PairSet) -> PairSet:
        """The rows of a set that are scored: all, or a sample of `evaluate_rows`."""
        key = ("evaluated", pairs.on, pairs.fingerprint)
        return self.memoize(key, lambda: sampled(pairs, self.spec.evaluate_rows))

    def stress_tests(self, pairs: PairSet | None) -> list[PairSet]:
        """A held-out split under each edit in the study's `stress`."""
        if pairs is None:
            return []
        key, edits = ("stressed", pairs.on, pairs.fingerprint), self.spec.held_out_edits
        with self.error_context("stress"):
            return self.memoize(key, lambda: [stress.stressed(pairs, edit) for edit in edits])

    def listed(self, key: str) -> list[PairSet]:
        """The sets under the key `track`, or else those that `evaluate` and `stress` name."""

        def load() -> list[PairSet]:
            sets: dict[str, PairSet] = {}
            for ref in self.spec.track if key == "track" else self.spec.evaluated:
                with self.error_context(key if ref in getattr(self.spec, key) else "stress"):
                    sets |= {pairs.on: pairs for pairs in self.sets_named(ref)}
            return list(sets.values())

        return self.memoize(("listed", key), load)

    def sets_named(self, ref: str) -> list[PairSet]:
        """The named set. A stress test comes after the set that it is judged against."""
        name, edit = self.library.without_stress(ref)
        pairs = self.evaluated(self.library.load(name))
        return [pairs, stress.stressed(pairs, edit)] if edit else [pairs]
