"""The backend of a language model that is prompted on this machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seedwise.backends import sizes, stored_checkpoint
from seedwise.backends.prompted.backend import PromptedBackend, text_fields
from seedwise.backends.prompted.conditions import PromptedCondition, checkpoint_hashes
from seedwise.backends.text_cache import TextCache
from seedwise.backends.unknown_tokens import share_for_checkpoint, unknown_token_warnings
from seedwise.errors import ModelError
from seedwise.jobs.job import Job
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.prompted.questions import PromptTokenizer
from seedwise.planning.conditions import Need, PlannedCondition, Scoring
from seedwise.planning.resolver import Resolver
from seedwise.spec.prompted_recipes import LocalPromptedRecipe
from seedwise.store import textless
from seedwise.store.folder import Folder


class LocalPromptedBackend(PromptedBackend):
    def check(self, resolver: Resolver, condition: PlannedCondition) -> None:
        """Raise if the model, its template, its answers or its length limit will not do."""
        checkpoint, recipe = _checkpoint(condition), condition.recipe
        assert isinstance(condition, PromptedCondition) and isinstance(recipe, LocalPromptedRecipe)
        tokenizer = PromptTokenizer(checkpoint.name, checkpoint.folder, recipe.max_length)
        for seed in resolver.spec.seeds_of(condition.model) if condition.pool else [None]:
            for prompt, forms in enumerate(condition.prompts):
                for form in forms:
                    tokenizer.questions(condition.prompting(prompt, seed), form, [("", "")])

    def warnings(
        self, resolver: Resolver, conditions: Sequence[PlannedCondition], is_dry_run: bool
    ) -> list[str]:
        warnings: list[str] = []
        for condition in conditions:
            unknown_share = share_for_checkpoint(resolver, _checkpoint(condition))
            warnings += unknown_token_warnings(
                resolver, condition, condition.evaluate, unknown_share
            )
        return [*dict.fromkeys(warnings), *super().warnings(resolver, conditions, is_dry_run)]

    def prepare(self, resolver: Resolver, needs: Sequence[Need]) -> list[Job]:
        """Make the jobs, grouped by checkpoint, since a worker keeps only one model loaded."""
        cache, jobs = TextCache(resolver.folder.cache), dict[Path, list[Job]]()
        for need in needs:
            checkpoint = _checkpoint(need.condition)
            fields = text_fields(cache, list(need.sets.values())) | _model_fields(checkpoint)
            jobs.setdefault(checkpoint.weights_folder, []).append(need.job(**fields))
        return [job for group in jobs.values() for job in group]

    def prepare_scoring(
        self, folder: Folder, cache: Path, scorings: Sequence[Scoring]
    ) -> list[Job]:
        texts, checkpoints, jobs = TextCache(cache), dict[str, Checkpoint](), []
        for scoring in scorings:
            condition = scoring.run.condition
            if not textless.has_whole_prompt(scoring.record):
                raise textless.NoTextError(f"the prompt and examples of {scoring.run.name}")
            if scoring.record.has_earlier_scoring:
                raise ModelError(
                    f'An earlier release scored "{condition.model}" by a rule that has since been '
                    "corrected, so new scores would not be comparable. Run the study file again "
                    "first."
                )
            if condition.hash not in checkpoints:
                checkpoints[condition.hash] = _stored_checkpoint(folder, scoring)
            fields = text_fields(texts, scoring.sets) | _model_fields(checkpoints[condition.hash])
            jobs.append(scoring.job(**fields))
        return jobs


def _checkpoint(condition: PlannedCondition) -> Checkpoint:
    assert condition.checkpoint is not None
    return condition.checkpoint


def _model_fields(checkpoint: Checkpoint) -> dict[str, Any]:
    """The fields of a job that describe its language model."""
    return {
        "inputs": {"folder": checkpoint.folder, "weights": checkpoint.weights_folder},
        "is_small": sizes.is_small(checkpoint),
        "memory": sizes.prompting_memory(checkpoint),
    }


def _stored_checkpoint(folder: Folder, scoring: Scoring) -> Checkpoint:
    """The run's model. Raises if its weights or its chat template have changed."""
    run, record, advice = scoring.run, scoring.record, "Run the study file again"
    assert record.prompting is not None
    checkpoint = stored_checkpoint.find_again(folder, run, record, advice)
    hashes = checkpoint_hashes(checkpoint, record.prompting.chat)
    if not hashes.items() <= record.identity["settings"].items():
        raise stored_checkpoint.changed_error(checkpoint, run.condition.model, advice)
    return checkpoint
