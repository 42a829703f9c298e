"""A dry run: the runs that a study asks for and the disk that they need, with nothing fetched."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from seedwise import labels
from seedwise.data import vectors
from seedwise.jobs.user_loss import find as find_loss
from seedwise.models.hub import checkpoints, download
from seedwise.planning import data_warnings, sizes
from seedwise.planning.answerable import require_answerable
from seedwise.planning.bias import FOLDS
from seedwise.planning.catalog import require_free_names
from seedwise.planning.conditions import Resolver
from seedwise.planning.ladder import ladder_of
from seedwise.planning.make_jobs import needs_of
from seedwise.planning.paid_replies import PaidReplies
from seedwise.planning.plan import Planner, every_condition, stages_of, wanted
from seedwise.planning.prompt_warnings import prompt_warnings
from seedwise.planning.prompted import prompted_condition, prompted_pairs
from seedwise.planning.prompted_jobs import lacking
from seedwise.planning.requests import Cost, cost_of, guessed_cost
from seedwise.spec.default_prompts import NLI_PROMPTS
from seedwise.spec.load import StudyFile
from seedwise.spec.recipe import Recipe
from seedwise.store.catalog import Run
from seedwise.store.designs import SequentialDesign
from seedwise.store.folder import Folder
from seedwise.training.schedule import Schedule

_BYTES_PER_PREDICTION, _BYTES_PER_REPLY = 16, 800
_COLUMNS = ["model", "recipe", "train", "role", "trial", "seed", "run", "state", "steps", "bytes"]
_COLUMNS += ["prompt", "requests", "tokens", "train_rows"]
_WHOLE_NUMBERS = ["trial", "seed", "steps", "prompt", "requests", "tokens", "train_rows"]


class DryRun:
    def __init__(self, study: StudyFile, folder: Folder) -> None:
        self._whole, self._folder = Resolver(study, folder), folder
        self._library, self._spec, self._base = self._whole.library, study.spec, study.base
        self.downloads: dict[str, None] = {}
        self.ladder: SequentialDesign | None = None  # known after `runs`, if all its data is here
        self.warnings: list[str] = []  # known after `runs`, of the data that is here
        self._parameters: dict[str | None, int] = {}
        with self._whole.error_context("evaluate"):
            present = [ref for ref in self._spec.evaluate if self._has_set(ref)]
        with self._whole.error_context("track"):
            tracked = [ref for ref in self._spec.track if self._has_set(ref)]
        self._absent = [ref for ref in self._spec.evaluate if ref not in present]
        spec = self._spec.model_copy(update={"evaluate": present, "track": tracked})
        self._resolver = Resolver(replace(study, spec=spec), folder)
        self._resolver.library = self._library  # so that each file is read once

    def runs(self, seeds: int | None = None) -> pd.DataFrame:
        """`state` is train, score or done. `run` is null where it rests on what is not here."""
        pairs = wanted(self._whole)
        ready = [pair for pair in pairs if self._is_at_hand(*pair)]
        conditions = list(every_condition(self._resolver, ready))
        asked = {pair: self._can_be_planned(*pair) for pair in prompted_pairs(self._whole)}
        prompted = [prompted_condition(self._resolver, *pair) for pair in asked if asked[pair]]
        catalog = self._folder.catalog_or_empty()
        require_free_names(catalog, [*conditions, *prompted], self._whole.study.where)
        if len(ready) == len(pairs):
            if all(asked.values()):
                require_answerable(self._resolver, conditions, prompted)
            self.ladder = None if self._absent else ladder_of(self._resolver, conditions)
        self.warnings = data_warnings.class_warnings(conditions)
        self.warnings += data_warnings.token_warnings([*conditions, *prompted])
        plan = Planner(self._resolver, self._folder, seeds, prompted).plan(ready)
        needs = needs_of(self._folder, plan, self._spec.keep_weights != "none")
        absent = sum(self._rows(ref) for ref in self._absent)
        records, counted = [], set()
        for planned in plan.runs:
            entry, condition, need = planned.entry, planned.condition, needs.get(planned.entry.id)
            rows = sum(len(pairs.rows) for pairs in need.sets.values()) if need else 0
            rows += absent * (entry.condition.role in ("main", "varied"))
            size = _BYTES_PER_PREDICTION * rows
            is_spare = entry.condition.hash in counted and not condition.is_first_stage
            is_pruned = self._spec.keep_weights == "best" and is_spare
            if need and need.trains and need.keeps_weights and not is_pruned:
                size += 4 * self._size(condition.recipe, len(condition.rows.rows))
            state = "train" if need and need.trains else "score" if rows else "done"
            own = {"state": state, "bytes": 0 if entry.id in counted else size}
            records.append(_fields(entry) | own)
            counted |= {entry.id, entry.condition.hash}
        for model, train in pairs:
            if (model, train) not in ready or (model, train) in plan.undecided:
                named = {(r.entry.condition.model, r.entry.condition.train) for r in plan.runs}
                records += self._unnamed(model, train, named)
        unscored, paid = lacking(self._folder, plan.prompted), PaidReplies(self._folder)
        self.warnings += prompt_warnings((run.condition for run in unscored), self._spec)
        rows_left = {run.entry.id: sum(len(p.rows) for p in unscored[run]) for run in unscored}
        for run in plan.prompted:
            sets = unscored.get(run, [])  # none under a run's further names
            own = {"state": "score" if run.entry.id in rows_left else "done"}
            own["bytes"] = _BYTES_PER_PREDICTION * sum(len(pairs.rows) for pairs in sets)
            if run.condition.recipe.endpoint:
                own = _with_cost(own, cost_of(paid, run, sets))
            records.append(_fields(run.entry) | own)
        for pair in (pair for pair, is_planned in asked.items() if not is_planned):
            records += self._unnamed_prompted(*pair)
        frame = pd.DataFrame(records, columns=_COLUMNS)
        return frame.astype(dict.fromkeys(_WHOLE_NUMBERS, "Int64"))

    def _can_be_planned(self, model: str, train: str | None) -> bool:
        """Whether all that a prompted model reads is here."""
        found = [self._has_training(ref) for ref in self._splits_of(model, train)]
        with self._whole.error_context(f"models.{model}"):
            found.append(self._has_parts(self._spec.models[model].recipe(train or "")))
        return all(found) and not self._absent

    def _splits_of(self, model: str, train: str | None) -> list[str]:
        return [train] if train else self._spec.train_of(model)

    def _unnamed_prompted(self, model: str, train: str | None) -> list[dict[str, Any]]:
        recipe, records = self._spec.models[model].recipe(train or ""), []
        refs = dict.fromkeys([*self._splits_of(model, train), *self._spec.evaluate])
        sets = [(self._rows(ref), self._classes(ref)) for ref in refs]
        name = train and self._library.name_of(train)
        for seed in self._spec.seeds_of(model) if train else [None]:
            for number in range(len(recipe.prompts or NLI_PROMPTS)):
                own = {
                    "model": model,
                    "train": name,
                    "role": "main",
                    "seed": seed,
                    "prompt": number,
                }
                cost = guessed_cost(recipe, number, sets)
                own |= {"state": "score", "bytes": _BYTES_PER_PREDICTION * cost.requests}
                records.append(_with_cost(own, cost) if recipe.endpoint else own)
        return records

    def _unnamed(
        self, model: str, train: str, named: set[tuple[str, str | None]]
    ) -> list[dict[str, Any]]:
        """Runs whose identity rests on a download or on a search's result."""
        spec, table, records = self._spec, self._spec.models[model], []
        crossed = spec.vary.head * spec.vary.order * spec.vary.dropout if spec.vary else 0
        for stage, rows, train_rows in self._stages(model, train):
            name, recipe = self._library.name_of(stage), table.recipe(stage)
            scored = sum(self._rows(ref) for ref in dict.fromkeys([stage, *spec.evaluate]))
            size = _BYTES_PER_PREDICTION * scored
            share = {"all": 1, "best": 1 / len(spec.seeds_of(model)), "none": 0}[spec.keep_weights]
            size += int(
                4 * self._size(recipe, rows) * (1 if table.is_first_stage(stage) else share)
            )
            common = {"model": model, "train": name, "state": "train", "bytes": size}
            common["train_rows"] = train_rows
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
            if recipe.bias_model:
                other = spec.models[recipe.bias_model]
                learnt = min([rows - rows // FOLDS, *(other.train_rows or ())])
                own = {"role": "bias", "steps": Schedule(other.recipe(stage), learnt).steps}
                seeds = [*spec.seeds_of(model), *[None] * crossed]
                records += [common | own | {"seed": seed, "bytes": 0} for seed in seeds] * FOLDS
        return records

    def _stages(self, model: str, train: str) -> Iterator[tuple[str, int, int | None]]:
        """Each set with its rows, and its `train_rows`, but for those listed in their own right."""
        sizes = self._spec.models[model].train_rows
        for stage in stages_of(self._whole, model, train):
            rows = self._rows(stage if ":" in stage else f"{stage}:train", self._spec.train_rows)
            if stage == train and sizes:
                yield from ((stage, n, n) for n in dict.fromkeys(min(n, rows) for n in sizes))
            elif stage == train or sizes or stage not in self._spec.train_of(model):
                yield stage, rows, None

    def _is_at_hand(self, model: str, train: str) -> bool:
        table, found = self._spec.models[model], []
        for stage in stages_of(self._whole, model, train):
            found.append(self._has_training(stage))
            search = table.search_for(stage)
            with self._whole.error_context(f"models.{model}"):
                for values in search.draws() if search else [{}]:
                    found.append(self._has_parts(table.recipe(stage, values)))
                if bias := table.recipe(stage).bias_model:
                    found.append(self._has_parts(self._spec.models[bias].recipe(stage)))
        return all(found)

    def _has_training(self, ref: str) -> bool:
        with self._whole.error_context("train"):
            is_here = self._library.training_at_hand(ref)
            if not is_here:
                self._require_split(ref, "train")
        if not is_here:
            self.downloads[self._library.name_of(ref)] = None
        return is_here

    def _has_parts(self, recipe: Recipe) -> bool:
        for ref in recipe.extra_train:
            self._require_split(ref, "train")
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
        ref = self._whole.without_stress(ref)[0]
        if not self._library.at_hand(ref):
            self._require_split(ref, None)
            self.downloads[self._library.name_of(ref)] = None
            return False
        return True

    def _require_split(self, ref: str, usual: str | None) -> None:
        """No download adds a split to a local copy, so this raises as `run` would."""
        named, split = self._library.find(ref)
        if not named.is_downloaded and (split := split or usual) and split not in named.splits:
            named.split(split)

    def _rows(self, ref: str, most: int | None = None) -> int:
        library, ref = self._resolver.library, self._whole.without_stress(ref)[0]
        rows = len(library.load(ref).rows) if library.at_hand(ref) else library.official_rows(ref)
        most = most or (None if ref.endswith(":train") else self._spec.evaluate_rows)
        return min(rows or 1, most or rows or 1)

    def _classes(self, ref: str) -> Sequence[str]:
        ref = self._whole.without_stress(ref)[0]
        if self._library.at_hand(ref):
            return self._library.load(ref).labels
        builtin = self._library.find(ref)[0].builtin
        return builtin.labels if builtin else labels.THREE_WAY  # it borrows a built-in set's split

    def _size(self, recipe: Recipe, rows: int) -> int:
        if recipe.pretrained:
            return self._parameters[recipe.pretrained]
        width = recipe.embedding_size
        if recipe.vectors:
            if recipe.vectors not in self._parameters:
                self._parameters[recipe.vectors] = vectors.vectors_width(recipe.vectors, self._base)
            width = self._parameters[recipe.vectors]
        return sizes.word_model_parameters(recipe, rows, width)


def _fields(run: Run) -> dict[str, Any]:
    return dict(run.condition) | {"run": run.id, "seed": run.seed, "prompt": run.prompt}


def _with_cost(record: dict[str, Any], cost: Cost) -> dict[str, Any]:
    size = record["bytes"] + _BYTES_PER_REPLY * cost.requests
    return record | cost._asdict() | {"bytes": size}
