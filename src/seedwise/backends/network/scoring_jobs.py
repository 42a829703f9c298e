"""Jobs for networks that exist already: kept weights, a published checkpoint or an ONNX export."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from seedwise.backends import sizes
from seedwise.backends.network.inputs import NetworkInputs
from seedwise.backends.network.token_cache import LazyTokenizer, TokenCache
from seedwise.backends.network.training_jobs import self_check_for
from seedwise.backends.stored_checkpoint import find_again
from seedwise.jobs.job import Job
from seedwise.models.exported.onnx_file import OnnxCheckpoint, require_extra
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.tokenize import subwords
from seedwise.models.tokenize.words import Vocabulary
from seedwise.planning.conditions import Scoring
from seedwise.spec.network_recipes import NetworkRecipe, TransformerRecipe
from seedwise.spec.recipe import recipe_of
from seedwise.store import outside
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord

logger = logging.getLogger(__name__)


def published_checkpoint(folder: Folder, run: Run, record: RunRecord) -> Checkpoint:
    """Find the checkpoint or the ONNX export that a run of origin "checkpoint" stands for."""
    if not record.export:
        return find_again(folder, run, record, "Evaluate it again with --checkpoint")
    require_extra()
    return OnnxCheckpoint(run.condition.model, folder.run(run.id).checked_weights().resolve())


def scoring_jobs(folder: Folder, cache: TokenCache, scorings: Sequence[Scoring]) -> Iterator[Job]:
    tokenizers: dict[str, LazyTokenizer] = {}
    for scoring in scorings:
        run, record, recipe = scoring.run, scoring.record, recipe_of(scoring.record.settings)
        assert isinstance(recipe, NetworkRecipe)
        weights, checkpoint = folder.run(run.id).weights.resolve(), None
        if record.origin == "checkpoint":
            checkpoint = published_checkpoint(folder, run, record)
        elif isinstance(recipe, TransformerRecipe):
            checkpoint = Checkpoint(str(weights), weights)
        # A condition's seeds read text alike, unless each builds a vocabulary from its own rows.
        # Each checkpoint has its own configuration.
        is_shared = checkpoint or not (run.condition.has_seed_samples or run.condition.folds)
        key = run.condition.hash if is_shared and record.origin != "checkpoint" else run.id
        if key not in tokenizers:
            if record.origin == "trained":
                folder.run(run.id).checked_weights()
            tokenizers[key] = _tokenizer(scoring, recipe, checkpoint, weights)
        tokenizer = tokenizers[key]
        cache.encode(tokenizer.for_scoring, scoring.sets)
        yield scoring.job(
            inputs=NetworkInputs(
                tokenizer_folder=cache.tokenizer_folder(tokenizer),
                start=checkpoint.weights_folder if checkpoint else None,
                is_plain=bool(record.export) or any(m.path == "plain" for m in record.machines),
            ).model_dump(),
            evaluate=[cache.prepared(tokenizer.for_scoring, pairs) for pairs in scoring.sets],
            is_small=sizes.is_small(checkpoint),
            memory=sizes.training_memory(recipe, checkpoint) // 2,
            self_check=self_check_for(recipe, checkpoint),
        )


def _tokenizer(
    scoring: Scoring, recipe: NetworkRecipe, checkpoint: Checkpoint | None, weights: Path
) -> LazyTokenizer:
    """Return the tokenizer of a stored run, from its checkpoint or its saved vocabulary."""
    if not (checkpoint and isinstance(recipe, TransformerRecipe)):
        vocabulary = Vocabulary.read(weights)
        if vocabulary.vectors:
            outside.require_named(vocabulary.vectors, weights / "vocabulary.json")
        return LazyTokenizer(recipe, None, vocabulary)
    separator = scoring.record.identity.get("settings", {}).get("separator")
    has_pairs = not all(pairs.is_single for pairs in scoring.sets)
    if has_pairs and not separator and subwords.tokenizer_lacking_separator(checkpoint, recipe):
        reason = "No separator is added, since seedwise did not train the model with one."
        logger.warning(
            f"{subwords.missing_separator_warning(scoring.run.condition.model)} {reason}"
        )
    return LazyTokenizer(recipe, checkpoint, None, separator)
