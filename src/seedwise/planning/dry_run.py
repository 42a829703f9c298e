"""A dry run: the runs that a study asks for and the disk that they need, with nothing fetched."""

import itertools
from dataclasses import replace
from typing import Any

import pandas as pd

from seedwise.data import vectors
from seedwise.jobs.user_loss import find as find_loss
from seedwise.models.hub import checkpoints, download
from seedwise.planning import sizes
from seedwise.planning.conditions import Resolver, require_answerable
from seedwise.planning.ladder import ladder_of
from seedwise.planning.make_jobs import needs_of
from seedwise.planning.plan import Planner, every_condition, stages_of, wanted
from seedwise.spec.load import StudyFile
from seedwise.spec.recipe import Recipe
from seedwise.store.folder import Folder
from seedwise.store.records import Ladder
from seedwise.training.schedule import Schedule

_BYTES_PER_PREDICTION = 16
_COLUMNS = ["model", "recipe", "train", "role", "trial", "seed", "run", "state", "steps", "bytes"]


class DryRun:
    def __init__(self, study: StudyFile, folder: Folder) -> None:
        self._whole, self._folder = Resolver(study, folder), folder
        self._library, self._spec, self._base = self._whole.library, study.spec, study.base
        self.downloads: dict[str, None] = {}
        self.ladder: Ladder | None = None  # known after `runs`, if all its data is here
        self._parameters: dict[str | None, int] = {}
        with self._whole.blaming("evaluate"):
            present = [ref for ref in self._spec.evaluate if self._has_set(ref)]
        with self._whole.blaming("track"):
            tracked = [ref for ref in self._spec.track if self._has_set(ref)]
        self._absent = [ref for ref in self._spec.evaluate if ref not in present]
        spec = self._spec.model_copy(update={"evaluate": present, "track": tracked})
        self._resolver = Resolver(replace(study, spec=spec), folder)

    def runs(self, seeds: int | None = None) -> pd.DataFrame:
        """`state` is train, score or done. `run` is null where it rests on what is not here."""
        pairs = wanted(self._whole)
        ready = [pair for pair in pairs if self._is_at_hand(*pair)]
        conditions = list(every_condition(self._resolver, ready))
        if len(ready) == len(pairs):
            require_answerable(self._resolver, conditions)
            self.ladder = None if self._absent else ladder_of(self._resolver, conditions)
        plan = Planner(self._resolver, self._folder, seeds).plan(ready)
        needs = needs_of(self._folder, plan, self._spec.keep_weights != "none")
        absent = sum(self._rows(ref) for ref in self._absent)
        records, counted = [], set()
        for planned in plan.runs:
            entry, condition, need = planned.entry, planned.condition, needs.get(planned.entry.run)
            rows = sum(len(pairs.rows) for pairs in need.sets.values()) if need else 0
            rows += absent * (entry.role in ("main", "varied"))
            size = _BYTES_PER_PREDICTION * rows
            is_spare = entry.cell in counted and not condition.is_first_stage
            is_pruned = self._spec.keep_weights == "best" and is_spare
            if need and need.trains and need.keeps_weights and not is_pruned:
                size += 4 * self._size(condition.recipe, len(condition.rows.rows))
            state = "train" if need and need.trains else "score" if rows else "done"
            own = {"state": state, "bytes": 0 if entry.run in counted else size}
            records.append({name: getattr(entry, name, None) for name in _COLUMNS} | own)
            counted |= {entry.run, entry.cell}
        for model, train in pairs:
            if (model, train) not in ready or (model, train) in plan.undecided:
                named = {(r.entry.model, r.entry.train) for r in plan.runs}
                records += self._unnamed(model, train, named)
        frame = pd.DataFrame(records, columns=_COLUMNS)
        return frame.astype({"trial": "Int64", "seed": "Int64", "steps": "Int64"})

    def _unnamed(
        self, model: str, train: str, named: set[tuple[str, str | None]]
    ) -> list[dict[str, Any]]:
        """Runs whose identity rests on a download or on a search's result."""
        spec, table, records = self._spec, self._spec.models[model], []
        crossed = spec.vary.head * spec.vary.order * spec.vary.dropout if spec.vary else 0
        for stage in stages_of(self._whole, model, train):
            if stage != train and stage in spec.train_of(model):
                continue  # listed in its own right
            name, recipe = self._library.name_of(stage), table.recipe(stage)
            rows = self._rows(stage if ":" in stage else f"{stage}:train", spec.train_rows)
            scored = sum(self._rows(ref) for ref in dict.fromkeys([stage, *spec.evaluate]))
            size = _BYTES_PER_PREDICTION * scored
            share = {"all": 1, "best": 1 / len(spec.seeds_of(model)), "none": 0}[spec.keep_weights]
            size += int(
                4 * self._size(recipe, rows) * (1 if table.is_first_stage(stage) else share)
            )
            common = {"model": model, "train": name, "state": "train", "bytes": size}
            search = table.search_for(stage)
            if search and (model, name) not in named:
                for (trial, values), _ in itertools.product(
                    enumerate(search.draws()), range(search.seeds)
                ):
                    steps = Schedule(table.recipe(stage, values), rows).steps
                    own = {"role": "trial", "trial": trial, "steps": steps, "bytes": 0}
                    records.append(common | own)
            common["steps"] = None if search else Schedule(recipe, rows).steps
            role = "main" if stage == train else "stage"
            records += [common | {"role": role, "seed": seed} for seed in spec.seeds_of(model)]
            records += [common | {"role": "varied" if stage == train else role}] * crossed
        return records

    def _is_at_hand(self, model: str, train: str) -> bool:
        table, found = self._spec.models[model], []
        for stage in stages_of(self._whole, model, train):
            with self._whole.blaming("train"):
                found.append(self._library.training_at_hand(stage))
            if not found[-1]:
                self.downloads[self._library.name_of(stage)] = None
            search = table.search_for(stage)
            with self._whole.blaming(f"models.{model}"):
                for values in search.draws() if search else [{}]:
                    found.append(self._has_parts(table.recipe(stage, values)))
        return all(found)

    def _has_parts(self, recipe: Recipe) -> bool:
        found = [self._has_set(ref) for ref in recipe.extra_train]
        if isinstance(recipe.loss, str):
            find_loss(recipe.loss, self._base)
        if recipe.vectors in vectors.KNOWN:
            self.downloads[f"{recipe.vectors} (unless cached)"] = None
        if (name := recipe.pretrained) and name not in self._parameters:
            if checkpoints.at_hand(name, recipe.revision, self._base):
                size = checkpoints.find(name, recipe.revision, self._base).parameters
            else:
                self.downloads[name] = None
                known = sizes.WELL_KNOWN.get(name)
                size = known or download.parameters(name, recipe.revision) or 0
            self._parameters[name] = size
        return all(found) and recipe.pretrained not in self.downloads

    def _has_set(self, ref: str) -> bool:
        if not self._library.at_hand(ref):
            self.downloads[self._library.name_of(ref)] = None
            return False
        return True

    def _rows(self, ref: str, most: int | None = None) -> int:
        library = self._resolver.library
        rows = len(library.load(ref).rows) if library.at_hand(ref) else library.official_rows(ref)
        most = most or (None if ref.endswith(":train") else self._spec.evaluate_rows)
        return min(rows or 1, most or rows or 1)

    def _size(self, recipe: Recipe, rows: int) -> int:
        if recipe.pretrained:
            return self._parameters[recipe.pretrained]
        width = recipe.embedding_size
        if recipe.vectors:
            if recipe.vectors not in self._parameters:
                self._parameters[recipe.vectors] = vectors.vectors_width(recipe.vectors, self._base)
            width = self._parameters[recipe.vectors]
        return sizes.word_model_parameters(recipe, rows, width)
