"""A condition is one recipe on one training set, with all that it points to found and checked."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from seedwise.data import stress, vectors
from seedwise.data.library import Library
from seedwise.data.pairs import PairSet, TrainingData
from seedwise.data.samples import sampled
from seedwise.errors import DataError, SeedwiseError, SpecError
from seedwise.jobs import user_loss
from seedwise.jobs.job import LossFile
from seedwise.models.encoders import depths
from seedwise.models.hub import checkpoints
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.tokenize import subwords, windows
from seedwise.planning import bias, training_rows
from seedwise.planning.training_rows import labelled, numbers_fingerprint, targets_of
from seedwise.planning.validation_scores import require_scorable
from seedwise.spec.load import StudyFile
from seedwise.spec.recipe import OVERLAP, Recipe
from seedwise.store.catalog import Streams
from seedwise.store.folder import Folder, short_hash
from seedwise.training.schedule import Schedule
from seedwise.training.targets import Targets

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class PlannedCondition:
    model: str
    train: PairSet  # the training split's labelled rows
    rows: PairSet  # those and any further ones; its labels are the model's
    targets: Targets
    recipe: Recipe
    validation: PairSet | None
    held_out: PairSet | None
    evaluate: list[PairSet]  # the study's sets whose labels this model can give
    tracked: list[PairSet]
    checkpoint: Checkpoint | None
    loss_file: LossFile | None
    parent: "PlannedCondition | None"
    is_first_stage: bool  # of any training in the study file, planned now or not
    settings: dict[str, Any]  # the model's part of the identity
    data: dict[str, Any]  # the data's part
    whole: PairSet  # what `train` is a sample of, if the model has `train_rows`
    train_rows: int | None = None
    bias: "tuple[PlannedCondition, ...]" = ()  # a bias model's, one for each fold, which it evaluates

    @cached_property
    def recipe_hash(self) -> str:
        after = [self.parent.recipe_hash, self.parent.data] if self.parent else None
        return short_hash([self.settings, after], length=8)

    @cached_property
    def hash(self) -> str:
        return short_hash([self.settings, self.data, self.parent.hash if self.parent else None])

    @cached_property
    def steps(self) -> int:
        return Schedule(self.recipe, len(self.rows.rows)).steps

    @cached_property
    def untrained_classes(self) -> list[str]:
        return training_rows.untrained_classes([stage.rows for stage in self.stages()])

    def identity(self, streams: Streams) -> dict[str, Any]:
        """What a run's id is the hash of. Changing this would retrain every stored study."""
        identity: dict[str, Any] = {
            "settings": self.settings,
            "data": self.data,
            "streams": streams.model_dump(),
        }
        if self.parent is not None:
            identity["parent"] = short_hash(self.parent.identity(streams))
        return identity

    def stages(self) -> list["PlannedCondition"]:
        return [*(self.parent.stages() if self.parent else []), self]


def _require_fit(recipe: Recipe, rows: PairSet) -> None:
    for_pairs = {
        "`hypothesis_only`": recipe.hypothesis_only,
        f'bias = "{OVERLAP}"': recipe.bias == OVERLAP,
    }
    for key, is_used in for_pairs.items():
        if is_used and rows.is_single:
            raise SpecError(f"{key} is for pairs, and {rows.name} has single texts.")
    if recipe.has_windows:
        windows.require_support(rows.labels, rows.is_single)


class Resolver:
    """Builds a study's conditions, loading each set, checkpoint and loss once."""

    def __init__(self, study: StudyFile, folder: Folder | None = None) -> None:
        self.folder = folder
        self.study, self.library = study, Library(study.spec.data, study.base)
        self.callables: dict[str, Callable[..., Any]] = {}
        self._memo: dict[str, Any] = {}

    @contextmanager
    def error_context(self, key: str) -> Iterator[None]:
        """Errors in the block name the study file and this key."""
        try:
            yield
        except SeedwiseError as error:
            if not str(error).startswith(f"{self.study.where}, "):
                error.args = (f"{self.study.where}, {key}: {error}",)
            raise

    def condition(
        self,
        model: str,
        train: str,
        searched: dict[str, Any] | None = None,
        parent: PlannedCondition | None = None,
        is_trial: bool = False,
        size: int | None = None,
    ) -> PlannedCondition:
        spec, place = self.study.spec, f"models.{model}"
        recipe = spec.models[model].recipe(train, searched)
        with self.error_context("train"):
            base, whole, validation, held_out = self._training(train, size)
        with self.error_context(f"{place}.extra_train"):
            extras = [self._extra(ref) for ref in recipe.extra_train]
            key = ("rows", train, size, recipe.extra_train, recipe.non_entailment)
            joined = self.memoize(key, lambda: training_rows.joined(base, extras, recipe))
        own = self._on_rows(model, recipe, joined, validation, key, is_trial)
        settings, data = own.settings, own.data
        settings |= {"extra_train": [e.fingerprint for e in extras]} if extras else {}
        folds: tuple[PlannedCondition, ...] = ()
        if name := recipe.bias_model:
            folds = self.memoize((*key, name), lambda: self._folds(name, train, own, key))
            settings["bias"] = [folds[0].settings, spec.models[name].train_rows]
            data["bias"] = [fold.hash for fold in folds]
        condition = replace(
            own,
            train=base,
            whole=whole,
            train_rows=size,
            held_out=held_out,
            evaluate=[*self._answerable("evaluate", joined), *self.stressed(held_out)],
            tracked=[pairs for pairs in self._answerable("track", joined) if pairs.labelled],
            parent=parent,
            is_first_stage=size is None and spec.models[model].is_first_stage(train),
            bias=tuple(replace(fold, model=model, train_rows=size) for fold in folds),
        )
        with self.error_context(place):
            return self._separated(condition)

    def sizes(self, model: str, train: str) -> list[int | None]:
        """The model's `train_rows` that the set can fill, with all its rows for any beyond that."""
        if (asked := self.study.spec.models[model].train_rows) is None:
            return [None]
        with self.error_context("train"):
            whole = self._training(train, None)[0]
        if asked[-1] > (rows := len(whole.rows)) and rows != self.study.spec.train_rows:
            text = f"{whole.on} has {rows:,} labelled rows, so that is {model}'s largest size."
            self.memoize((text,), lambda: logger.warning(text))
        return list(dict.fromkeys(min(size, rows) for size in asked))

    def _folds(
        self, model: str, train: str, debiased: PlannedCondition, key: tuple[object, ...]
    ) -> tuple[PlannedCondition, ...]:
        table, rows, found = self.study.spec.models[model], debiased.rows, []
        recipe = table.recipe(train).model_copy(update={"dynamics": False})
        with self.error_context(f"models.{debiased.model}"):
            folds = bias.folds_of(rows)
        for fold in range(bias.FOLDS):
            learnt = rows.with_rows(rows.rows[folds != fold])
            learnt = sampled(learnt, table.train_rows[0] if table.train_rows else None)
            scored = replace(rows.with_rows(rows.rows[folds == fold]), split=f"fold-{fold}")
            validation = debiased.validation if recipe.chooses else None
            own = self._on_rows(model, recipe, learnt, validation, (*key, model, fold))
            found.append(self._separated(replace(own, evaluate=[scored])))
        return tuple(found)

    def stressed(self, pairs: PairSet | None) -> list[PairSet]:
        """A held-out split under each of the study's `stress`."""
        if pairs is None:
            return []
        key, names = (
            ("stressed", pairs.on, pairs.fingerprint),
            dict.fromkeys(self.study.spec.stress),
        )
        with self.error_context("stress"):
            return list(self.memoize(key, lambda: [stress.stressed(pairs, name) for name in names]))

    def _on_rows(
        self,
        model: str,
        recipe: Recipe,
        rows: PairSet,
        validation: PairSet | None,
        key: tuple[object, ...],
        is_trial: bool = False,
    ) -> PlannedCondition:
        """A condition that is scored on nothing. `key` stands for `rows` in the memo."""
        spec, place = self.study.spec, f"models.{model}"
        with self.error_context(place):
            weighing = (*key, recipe.loss is None, recipe.class_weights, recipe.row_weights)
            targets = self.memoize(weighing, lambda: targets_of(rows, recipe))
            _require_fit(recipe, rows)
            if validation is None and (recipe.chooses or is_trial):
                raise SpecError(
                    f"early stopping and search choose on validation data, and {rows.name} has "
                    f"none. Give [data.{rows.name}] a `validation` file, or `holdout = 0.1`."
                )
        checkpoint, loss_file, pointed_to = self._resolve(recipe, place)
        settings = recipe.differences() | pointed_to
        if recipe.chooses and spec.metric != "accuracy":
            settings["metric"] = spec.chosen_metric.key
        data: dict[str, Any] = {"train": rows.fingerprint, "labels": list(rows.labels)}
        data |= {"single": True} if rows.is_single else {}
        if numbers := self.memoize(("hash", *weighing), lambda: numbers_fingerprint(targets)):
            data["numbers"] = numbers
        if validation is not None and (recipe.chooses or is_trial):
            data["validation"] = validation.fingerprint
            most = recipe.validation_rows if recipe.chooses else None
            with self.error_context("metric"):
                self.memoize(
                    ("scorable", *key, most),
                    lambda: require_scorable(spec.chosen_metric, rows, validation, most),
                )
        return PlannedCondition(
            *(model, rows, rows, targets, recipe, validation),
            held_out=None,
            evaluate=[],
            tracked=[],
            checkpoint=checkpoint,
            loss_file=loss_file,
            parent=None,
            is_first_stage=False,
            settings=settings,
            data=data,
            whole=rows,
        )

    def _separated(self, condition: PlannedCondition) -> PlannedCondition:
        """A tokenizer that runs the texts together gets a separator, which enters the identity.

        A recipe that the folder has already without one stays so. Its runs then keep their ids,
        and its seeds stay one experiment.
        """
        if (checkpoint := condition.checkpoint) is None or condition.rows.is_single:
            return condition
        key = ("joins", checkpoint.fingerprint)
        tokenizer = self.memoize(key, lambda: subwords.if_joining(checkpoint, condition.recipe))
        if tokenizer is None:
            return condition
        is_begun = condition.recipe_hash in self._stored_recipes
        if tokenizer.usual_separator and not is_begun:
            settings = condition.settings | {"separator": tokenizer.usual_separator}
            return replace(condition, settings=settings)
        warning = subwords.joining_warning(condition.model)
        if tokenizer.usual_separator:
            warning += " Its runs here began that way; in a new --out they get a separator."
        self.memoize((warning,), lambda: logger.warning(warning))
        return condition

    @cached_property
    def _stored_recipes(self) -> set[str]:
        entries = self.folder.catalog_or_empty().runs if self.folder else []
        return {entry.condition.recipe for entry in entries}

    def listed(self, key: str) -> list[PairSet]:
        """The sets under `evaluate` or `track`."""
        spec = self.study.spec
        with self.error_context(key):
            found = [pairs for ref in getattr(spec, key) for pairs in self.sets_of(ref)]
        return list({pairs.on: pairs for pairs in found}.values())

    def without_stress(self, ref: str) -> tuple[str, str | None]:
        """The set and the edit that SET+EDIT names. Any other name has no edit."""
        if parts := stress.in_name(ref):
            try:
                self.library.find(ref)  # a set or a file may have that very name
            except DataError:
                return parts
        return ref, None

    def sets_of(self, ref: str) -> list[PairSet]:
        """The named set comes last. A stress test follows the set that it is judged against."""
        name, edit = self.without_stress(ref)
        pairs = self.evaluated(self.library.load(name))
        return [pairs, stress.stressed(pairs, edit)] if edit else [pairs]

    def _answerable(self, key: str, trained: PairSet) -> list[PairSet]:
        sets = self.memoize((key,), lambda: self.listed(key))
        return [pairs for pairs in sets if training_rows.can_be_scored(trained, pairs)]

    def checkpoint(self, recipe: Recipe, place: str) -> Checkpoint | None:
        if not (name := recipe.pretrained):
            return None
        with self.error_context(f"{place}.pretrained"):
            key, base = ("checkpoint", name, recipe.revision), self.study.base
            found: Checkpoint = self.memoize(
                key, lambda: checkpoints.find(name, recipe.revision, base)
            )
            _ = found.fingerprint
        return found

    def _resolve(
        self, recipe: Recipe, place: str
    ) -> tuple[Checkpoint | None, LossFile | None, dict[str, Any]]:
        """What the recipe's names and paths point to, and the hashes that stand for them."""
        base, loss_file, hashes = self.study.base, None, {}
        if checkpoint := self.checkpoint(recipe, place):
            hashes["pretrained"] = checkpoint.fingerprint
            with self.error_context(place):
                checkpoint.require_room(recipe.max_length)
                depths.require_layers(checkpoint, recipe)
        if source := recipe.vectors:
            with self.error_context(f"{place}.vectors"):
                hashes["vectors"] = self.memoize(
                    ("vectors", source), lambda: vectors.vectors_fingerprint(source, base)
                )
        if isinstance(loss := recipe.loss, str):
            with self.error_context(f"{place}.loss"):
                loss_file = self.memoize(("loss", loss), lambda: user_loss.find(loss, base))
                hashes["loss"] = loss_file.fingerprint
        elif loss is not None:
            # Hashed once: a loss that keeps state must not rename its runs between waves.
            hashes["loss"] = self.memoize(("loss", id(loss)), lambda: user_loss.fingerprint(loss))
            self.callables[hashes["loss"]] = loss
        return checkpoint, loss_file, hashes

    def splits(self, ref: str) -> TrainingData:
        """The full splits. `_training` gives the samples that a trial run uses."""
        data: TrainingData = self.memoize(("splits", ref), lambda: self.library.training(ref))
        return data

    def _training(
        self, ref: str, size: int | None
    ) -> tuple[PairSet, PairSet, PairSet | None, PairSet | None]:
        """The rows of this size, all that the study trains on, and the two other splits."""
        data = self.splits(ref)

        def rows(most: int | None) -> PairSet:
            return self.memoize(
                ("training", ref, most), lambda: sampled(labelled(data.train), most)
            )

        return (
            rows(size or self.study.spec.train_rows),
            rows(self.study.spec.train_rows),
            data.validation and self.evaluated(data.validation),
            data.held_out and self.evaluated(data.held_out),
        )

    def _extra(self, ref: str) -> PairSet:
        """A file counts whole but for held-out rows. A set's bare name means its training split."""

        def load() -> PairSet:
            pairs = self.library.extra_training(ref)
            if not pairs.labelled:
                raise SpecError(f"{pairs.on} has no labelled rows. Label them, or leave it out.")
            return sampled(labelled(pairs), self.study.spec.train_rows)

        return self.memoize(("extra", ref), load)

    def evaluated(self, pairs: PairSet) -> PairSet:
        key = ("evaluated", pairs.on, pairs.fingerprint)
        return self.memoize(key, lambda: sampled(pairs, self.study.spec.evaluate_rows))

    def memoize(self, key: tuple[object, ...], make: Callable[[], Any]) -> Any:
        if repr(key) not in self._memo:
            self._memo[repr(key)] = make()
        return self._memo[repr(key)]
