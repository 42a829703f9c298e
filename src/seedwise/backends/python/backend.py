"""The backend of the kind `python`: it writes the frames that the user's functions get.

Nothing of a fitted model is stored. So a run that lacks a set is fitted again, and its job lists
all of the run's sets, which lets the runner check the new fit against the stored predictions.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa

from seedwise import labels
from seedwise.backends.python import conditions
from seedwise.backends.python.columns import choose_columns, hash_columns
from seedwise.backends.python.conditions import PythonCondition, TrainedPythonCondition
from seedwise.backends.python.inputs import FitRequest, SetToPredict
from seedwise.data.pairs import PairSet, other_columns, text_columns
from seedwise.jobs.job import Job, PreparedSet
from seedwise.planning.conditions import ConditionRequest, Need, PlannedCondition, PlannedRun
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained import TrainedBackend
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.planning.training_rows import labelled
from seedwise.spec.python_recipe import PythonRecipe
from seedwise.spec.recipe import Recipe
from seedwise.store import files
from seedwise.store.folder import short_hash
from seedwise.wording import listing

# A file that imports one of these gets a GPU to itself, or else several threads.
_TORCH_PACKAGES = {"torch", "transformers", "sentence_transformers", "setfit", "peft", "accelerate"}
_TORCH_PACKAGES |= {"lightning", "pytorch_lightning", "flair", "skorch", "fastai"}


class PythonBackend(TrainedBackend):
    def condition(self, resolver: Resolver, request: ConditionRequest) -> PlannedCondition:
        if request.train is None:
            return conditions.resolve_untrained(resolver, request)
        return super().condition(resolver, request)

    def for_seed(
        self, resolver: Resolver, condition: PlannedCondition, seed: int
    ) -> PlannedCondition:
        return super().for_seed(resolver, condition, seed) if condition.train else condition

    def resolve(self, resolver: Resolver, condition: TrainedCondition) -> TrainedPythonCondition:
        return conditions.resolve_trained(resolver, condition)

    def scored_sets(self, resolver: Resolver, planned: PlannedRun) -> set[str]:
        """Leave out the sets whose further columns have changed since they were predicted."""
        stored = resolver.folder.run(planned.run.id)
        scored = stored.evaluated()
        for pairs in (pairs for pairs in planned.sets if pairs.fingerprint in scored):
            given = choose_columns(resolver, planned.condition, pairs).given
            with suppress(files.DamagedFileError):  # `run` removes such a file before it plans
                facts = stored.predictions(pairs.fingerprint).facts
                if facts.columns_hash != hash_columns(resolver, pairs, given):
                    scored.remove(pairs.fingerprint)
        return scored

    def warnings(
        self, resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool
    ) -> list[str]:
        named = (
            f"{condition.model} gets the column {name} of {pairs.on}, which seems to give the "
            "label away. Unless new rows will have it too, take it out of `columns`."
            for condition in conditions
            for pairs in condition.reported_sets
            if not pairs.stress
            for choice in [choose_columns(resolver, condition, pairs)]
            for name in choice.given
            if name in choice.revealing
        )
        unlabelled = (
            f"{pairs.on} has no column of labels, so it gets predictions and no scores. If the "
            "file has labels, name their column as `label` in a [data] table."
            for pairs in resolver.listed("evaluate")
            if not (pairs.labels or pairs.out_of_scope_rows)
        )
        usual = super().warnings(resolver, conditions, is_dry_run)
        return [*usual, *dict.fromkeys(named), *unlabelled]

    def before_jobs(
        self, resolver: Resolver, needs: Sequence[Need], say: Callable[[str], None]
    ) -> None:
        """Say what the functions get, and what they do not get."""
        for need in (need for need in needs if need.trains):
            if need.planned.run.condition.role == "main":
                for sentence in _describe_inputs(resolver, need.condition):
                    say(sentence)

    def prepare(self, resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
        requests, jobs = _Requests(resolver), []
        for need in needs:
            if not need.trains:  # it only joins its folds
                jobs.append(need.job())
                continue
            request = requests.make(need)
            evaluate = [
                PreparedSet(on=rows.on, fingerprint=rows.fingerprint, labels=[], path=rows.path)
                for rows in request.sets
                if rows.fingerprint in need.sets
            ]
            jobs.append(
                need.job(
                    inputs=request.model_dump(),
                    evaluate=evaluate,
                    has_callable=request.file is None,
                    wants_gpu=request.uses_torch,
                    # Callables run one at a time, so each may use several cores.
                    is_small=not (request.uses_torch or request.file is None),
                )
            )
        return jobs

    def further_downloads(self, resolver: Resolver, recipe: Recipe) -> list[str]:
        assert isinstance(recipe, PythonRecipe)
        if isinstance(recipe.fit, str):
            resolver.user_function(recipe.fit, with_modules=True)
        return []


def _describe_inputs(resolver: Resolver, condition: PlannedCondition) -> Iterator[str]:
    model = condition.model
    if isinstance(condition, TrainedCondition) and (
        reported := conditions.reported_validation(resolver, condition)
    ):
        yield (
            f"{model}: `fit` gets None for `validation`, since scores are reported on "
            f"{reported.on}. For other validation rows, put holdout = 0.1 in "
            f"[data.{reported.name}]."
        )
    for pairs in (pairs for pairs in condition.reported_sets if not pairs.stress):
        given, withheld, revealing = choose_columns(resolver, condition, pairs)
        rows = f"the rows to predict in {pairs.on}"
        if given:
            yield f"{model}: besides the texts, {rows} have {listing(given)}."
        if hidden := [name for name in withheld if name in revealing]:
            yield (
                f"{model}: {rows} lack {listing(hidden)}, which may give labels away. To pass such "
                "a column anyway, list it in `columns`, with the others that you need."
            )


class _Requests:
    """Makes each run's `FitRequest`, and writes its frames into the folder's cache."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver, self._written = resolver, set[Path]()
        self._catalog_sets = {i.fingerprint: i for i in resolver.folder.catalog_or_empty().sets}
        self._snapshots: dict[str, PairSet] = {}

    def make(self, need: Need) -> FitRequest:
        condition, streams = need.condition, need.planned.run.streams
        assert isinstance(condition, PythonCondition) and streams is not None
        file, classes = condition.file, list(condition.classes)
        train = validation = None
        absent_classes, other_classes = list[str](), list[str]()
        if isinstance(condition, TrainedPythonCondition):
            train = self._write_labelled(condition.rows)
            if condition.given_validation:
                validation = self._write_labelled(condition.given_validation)
            absent_classes = sorted(set(classes) - set(condition.rows.rows["label"].unique()))
        elif labels.is_nli(classes):
            other_classes = list(labels.TWO_WAY if labels.NEUTRAL in classes else labels.THREE_WAY)
        uses_torch = file is not None and not _TORCH_PACKAGES.isdisjoint(file.packages)
        return FitRequest(
            name=condition.recipe.function_name,
            file=file,
            fingerprint=condition.settings["fit"],
            folder=self._resolver.study.base.resolve(),
            params=condition.recipe.params,
            seed=streams.head,
            train=train,
            validation=validation,
            classes=classes,
            absent_classes=absent_classes,
            other_classes=other_classes,
            needs_probabilities=self._use_of_probabilities(need),
            uses_torch=uses_torch and find_spec("torch") is not None,
            sets=[self._write_unlabelled(condition, pairs) for pairs in self._sets_of(need)],
        )

    def _use_of_probabilities(self, need: Need) -> str | None:
        role, metric = need.planned.run.condition.role, self._resolver.spec.chosen_metric
        if role == "trial" and metric.needs_probabilities:
            return f"a search by {metric.title}"
        return "a bias model" if role == "bias" else None

    def _sets_of(self, need: Need) -> list[PairSet]:
        """List the sets that the run lacks or has, also those that the study no longer names."""
        folder = self._resolver.folder
        sets = {pairs.fingerprint: pairs for pairs in need.planned.sets} | need.sets
        for fingerprint in sorted(folder.run(need.planned.run.id).evaluated() - sets.keys()):
            info = self._catalog_sets.get(fingerprint)
            if info and info.has_text and not info.is_cross_validated:
                if fingerprint not in self._snapshots:
                    self._snapshots[fingerprint] = folder.pairs(info)
                sets[fingerprint] = self._snapshots[fingerprint]
        return list(sets.values())

    def _write_labelled(self, pairs: PairSet) -> Path:
        return self._write(labelled(pairs), ["label"], other_columns(pairs.rows))

    def _write_unlabelled(self, condition: PlannedCondition, pairs: PairSet) -> SetToPredict:
        given, withheld, _ = choose_columns(self._resolver, condition, pairs)
        return SetToPredict(
            on=pairs.on,
            fingerprint=pairs.fingerprint,
            path=self._write(pairs, [], given),
            columns=given,
            columns_hash=hash_columns(self._resolver, pairs, given),
            withheld=withheld,
        )

    def _write(self, pairs: PairSet, label: list[str], further: list[str]) -> Path:
        """Write the texts and these columns. No existing file is trusted."""
        key = [pairs.fingerprint, label, hash_columns(self._resolver, pairs, further)]
        path = self._resolver.folder.cache.resolve() / "frames" / f"{short_hash(key)}.parquet"
        if path not in self._written:
            rows = pairs.rows[[*text_columns(pairs.rows), *label, *further]]
            # With `extra_train`, a column may have numbers from one file and text from another.
            mixed = [name for name in further if rows[name].dtype == object]
            rows = rows.assign(**{name: rows[name].map(str, na_action="ignore") for name in mixed})
            files.write_parquet(path, pa.Table.from_pandas(rows, preserve_index=False))
            self._written.add(path)
        return path
