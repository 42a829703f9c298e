"""The backend of every `Estimator`: it writes the rows that `fit` and `predict` get."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from seedwise.backends.text_cache import TextCache
from seedwise.data.pairs import PairSet, text_columns
from seedwise.errors import SpecError
from seedwise.jobs.job import Job
from seedwise.planning.conditions import Need, Scoring
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained import TrainedBackend
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.planning.training_rows import labelled
from seedwise.spec.recipe import Recipe, recipe_of
from seedwise.store.folder import Folder


class EstimatorBackend(TrainedBackend):
    def input_columns(self, recipe: Recipe, pairs: PairSet) -> tuple[str, ...]:
        """Return the text columns that the model gets."""
        return () if recipe.is_baseline else text_columns(pairs.rows)

    def training_groups(self, resolver: Resolver, rows: PairSet) -> NDArray[np.intp] | None:
        """Return a group number for each training row, if the model needs those."""
        return None

    def memory(self, condition: TrainedCondition) -> int:
        """Estimate the bytes that fitting needs, so that large jobs do not run side by side."""
        return 0

    def resolve(self, resolver: Resolver, condition: TrainedCondition) -> TrainedCondition:
        rows = condition.rows
        if not condition.recipe.is_baseline and not rows.rows["label"].isin(rows.labels).all():
            raise SpecError(
                f"Training on {rows.on} mixes non-entailment rows with three-way ones, and this "
                'model needs one class per row. Set non_entailment to "neutral", "contradiction" '
                'or "drop".'
            )
        return condition

    def prepare(self, resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
        cache, jobs = TextCache(resolver.folder.cache), []
        for need in needs:
            condition, streams = need.condition, need.planned.run.streams
            assert isinstance(condition, TrainedCondition) and streams is not None
            columns = self.input_columns(condition.recipe, condition.rows)
            job = need.job(evaluate=[cache.prepare(pairs, columns) for pairs in need.sets.values()])
            if need.trains:
                validation = condition.validation if condition.recipe.uses_validation else None
                rows, columns = labelled(condition.rows), (*columns, "label")
                job.memory = self.memory(condition)
                job.inputs = {
                    "train": cache.prepare(
                        rows, columns, self.training_groups(resolver, rows)
                    ).path,
                    "validation": validation and cache.prepare(labelled(validation), columns).path,
                    "seed": streams.head,
                }
            jobs.append(job)
        return jobs

    def prepare_scoring(
        self, folder: Folder, cache: Path, scorings: Sequence[Scoring]
    ) -> list[Job]:
        texts, jobs = TextCache(cache), []
        for scoring in scorings:
            recipe = recipe_of(scoring.record.settings)
            sets = [texts.prepare(p, self.input_columns(recipe, p)) for p in scoring.sets]
            jobs.append(scoring.job(evaluate=sets))
        return jobs
