"""Plans and exports the runs of `embeddings`. The texts are embedded later, where the jobs run."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from seedwise.backends import stored_checkpoint
from seedwise.backends.linear import fitted
from seedwise.backends.linear.backend import LinearBackend
from seedwise.jobs.job import Job
from seedwise.models.exported import config_files, onnx_file
from seedwise.models.hub import download, encoder_files
from seedwise.models.hub.encoder_files import EncoderFiles
from seedwise.planning.conditions import Need, PlannedCondition, Scoring
from seedwise.planning.resolver import Resolver
from seedwise.planning.trained_condition import TrainedCondition
from seedwise.spec.linear_recipes import EmbeddingsRecipe
from seedwise.spec.recipe import Recipe, TrainedRecipe
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder, short_hash
from seedwise.store.records import RunRecord

_USUAL_WIDTH = 768


class EncoderInputs(BaseModel):
    """`Job.inputs["encoder"]`."""

    folder: Path
    cache: Path
    # The rows of other jobs. One job embeds them all, so that other workers load no encoder.
    further_rows: list[Path] = []


def _encoder(resolver: Resolver, model: str, recipe: Recipe) -> EncoderFiles:
    encoder_files.require_library()  # before the download
    checkpoint = resolver.checkpoint(model, recipe)
    assert checkpoint is not None
    return resolver.memoize(("encoder", checkpoint), lambda: EncoderFiles(checkpoint))


def _encoder_inputs(job: Job, folder: Path, cache: Path) -> EncoderInputs:
    settings = job.record.settings
    key = [job.record.identity["settings"]["encoder"], settings["prefix"], settings["max_length"]]
    return EncoderInputs(folder=folder, cache=cache.resolve() / f"embeddings-{short_hash(key)}")


class EmbeddingsBackend(LinearBackend):
    def with_defaults(
        self, resolver: Resolver, model: str, recipe: TrainedRecipe, rows: int, classes: int
    ) -> TrainedRecipe:
        assert isinstance(recipe, EmbeddingsRecipe)
        encoder = _encoder(resolver, model, recipe)
        if recipe.max_length:
            encoder.require_max_length(recipe.max_length)
        prefix = encoder.default_prefix if recipe.prefix is None else recipe.prefix
        max_length = recipe.max_length or encoder.default_max_length
        return recipe.model_copy(update={"prefix": prefix, "max_length": max_length})

    def resolve(self, resolver: Resolver, condition: TrainedCondition) -> TrainedCondition:
        encoder, recipe = _encoder(resolver, condition.model, condition.recipe), condition.recipe
        checkpoint = encoder.checkpoint
        if checkpoint.is_local:  # so that later commands find it from any working folder
            recipe = recipe.model_copy(update={"pretrained": str(checkpoint.folder)})
        hashes = {"pretrained": checkpoint.fingerprint, "encoder": encoder.fingerprint}
        condition = replace(
            condition, recipe=recipe, checkpoint=checkpoint, settings=condition.settings | hashes
        )
        return super().resolve(resolver, condition)

    def warnings(
        self, resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool
    ) -> list[str]:
        plain = (
            f"{c.model}: {c.checkpoint.name} has no {download.MODULES}, so it may not have been "
            "trained as a sentence encoder. The default pooling of sentence-transformers is used. "
            "If scores are low, choose a sentence encoder as `pretrained`."
            for c in conditions
            if c.checkpoint and not EncoderFiles(c.checkpoint).has_modules
        )
        return [*super().warnings(resolver, conditions, is_dry_run), *dict.fromkeys(plain)]

    def memory(self, condition: TrainedCondition) -> int:
        assert condition.checkpoint is not None
        width = condition.checkpoint.text_setting("hidden_size", "dim", "d_model") or _USUAL_WIDTH
        is_pair = len(self.input_columns(condition.recipe, condition.rows)) == 2
        values_a_row = width * (6 if is_pair else 1) + 6 * len(condition.classes)
        return 500_000_000 + 4 * len(condition.rows.rows) * values_a_row

    def prepare(self, resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
        """Make the jobs. The first job of each encoder embeds the texts of all, on every core."""
        by_cache: dict[Path, list[tuple[Need, Job, EncoderInputs]]] = {}
        for need, job in zip(needs, super().prepare(resolver, needs), strict=True):
            assert need.condition.checkpoint is not None
            inputs = _encoder_inputs(job, need.condition.checkpoint.folder, resolver.folder.cache)
            by_cache.setdefault(inputs.cache, []).append((need, job, inputs))
        jobs = []
        for group in by_cache.values():
            # The smallest job embeds. Then come the largest, so that no core is idle at the end.
            group.sort(key=lambda item: -item[1].trains * (item[1].record.examples or 0))
            group.insert(0, group.pop())
            _, first, inputs = group[0]
            paths = [prepared.path for _, job, _ in group for prepared in job.evaluate]
            paths += [job.inputs["train"] for _, job, _ in group if job.trains]
            inputs.further_rows = list(dict.fromkeys(paths))
            first.is_small = False
            for _, job, inputs in group:
                job.inputs = job.inputs | {"encoder": inputs.model_dump()}
                jobs.append(job)
        return jobs

    def prepare_scoring(
        self, folder: Folder, cache: Path, scorings: Sequence[Scoring]
    ) -> list[Job]:
        jobs, folders = super().prepare_scoring(folder, cache, scorings), dict[Path, Path]()
        for scoring, job in zip(scorings, jobs, strict=True):
            inputs = _encoder_inputs(job, Path(), cache)
            if inputs.cache not in folders:
                folders[inputs.cache] = _find_encoder_again(folder, scoring.run, scoring.record)
                job.is_small = False  # it embeds for the later jobs too
            inputs.folder = folders[inputs.cache]
            job.inputs = {"encoder": inputs.model_dump()}
        return jobs

    def export(
        self, folder: Folder, run: Run, record: RunRecord, temperature: float | None, target: Path
    ) -> None:
        """Write the regression, and the whole encoder beside it."""
        if record.export:
            shutil.copytree(folder.run(run.id).checked_weights(), target, dirs_exist_ok=True)
            return
        source, encoder = _find_encoder_again(folder, run, record), target / fitted.ENCODER_FOLDER
        from seedwise.models.sentence_encoder import SentenceEncoder  # from an extra

        super().export(folder, run, record, temperature, target)
        prefix, max_length = record.settings["prefix"] or "", record.settings["max_length"]
        SentenceEncoder(source, "cpu", prefix, max_length).save(encoder)
        config_files.remove_paths(encoder)
        config_files.require_plain_encoder(encoder)  # as `seedwise.load` will

    def guess_parameters(
        self, resolver: Resolver, recipe: Recipe, rows: int, classes: Sequence[str]
    ) -> int:
        return _USUAL_WIDTH * max(12, len(classes))  # a pair has four vectors, and few classes


def _find_encoder_again(folder: Folder, run: Run, record: RunRecord) -> Path:
    if record.export:
        onnx_file.require_extra()
        return folder.run(run.id).checked_weights().resolve()
    encoder_files.require_library()
    advice = "Run the study file again to refit the model"
    checkpoint = stored_checkpoint.find_again(folder, run, record, advice)
    if EncoderFiles(checkpoint).fingerprint != record.identity["settings"]["encoder"]:
        raise stored_checkpoint.changed_error(checkpoint, run.condition.model, advice)
    return checkpoint.folder
