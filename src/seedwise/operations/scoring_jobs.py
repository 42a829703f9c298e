"""Jobs for models that exist already: a study's kept weights, or a published checkpoint."""

import logging
from collections.abc import Sequence
from pathlib import Path

from seedwise.data.pairs import PairSet
from seedwise.errors import ModelError, StoreError
from seedwise.jobs.job import Job
from seedwise.models.hub import checkpoints
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.tokenize import subwords
from seedwise.models.tokenize.words import Vocabulary
from seedwise.planning import sizes
from seedwise.planning.token_cache import LazyTokenizer, TokenCache
from seedwise.spec.recipe import Recipe, complete
from seedwise.store import outside
from seedwise.store.folder import Folder
from seedwise.store.records import Entry, RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)


def recipe_of(record: RunRecord) -> Recipe:
    return complete({k: v for k, v in record.settings.items() if k in Recipe.model_fields})


def checkpoint_of(folder: Folder, entry: Entry, record: RunRecord) -> Checkpoint:
    name, revision = record.settings["pretrained"], record.settings.get("revision")
    outside.require_named(name, folder.run(entry.run).path / "run.json")
    checkpoint = checkpoints.find(name, revision, Path.cwd())
    if checkpoint.fingerprint != record.identity["checkpoint"]:
        raise ModelError(
            f'{checkpoint.name} has changed since it was stored as "{entry.model}". '
            "Evaluate it again with --checkpoint."
        )
    return checkpoint


class ScoringJobs:
    """Jobs that only score. No loss or other code that a folder names is ever loaded."""

    def __init__(self, folder: Folder, cache: TokenCache) -> None:
        self._folder, self._cache = folder, cache
        self._tokenizers: dict[str, tuple[LazyTokenizer, Path]] = {}

    def job(self, entry: Entry, record: RunRecord, sets: Sequence[PairSet]) -> Job:
        recipe = recipe_of(record)
        weights, checkpoint = self._folder.run(entry.run).weights.resolve(), None
        if entry.origin == "checkpoint":
            checkpoint = checkpoint_of(self._folder, entry, record)
        elif recipe.kind.is_pretrained:
            checkpoint = Checkpoint(str(weights), weights)
        if entry.cell not in self._tokenizers:  # a condition's seeds all read text alike
            if entry.origin == "trained":
                self._folder.run(entry.run).checked_weights()
            reads_words = recipe.kind.tokenizer == "words"
            separator = record.identity.get("settings", {}).get("separator")
            if checkpoint and not separator and subwords.if_joining(checkpoint, recipe):
                reason = "It is scored that way, since it has not learnt a separator from seedwise."
                logger.warning(f"{subwords.joining_warning(entry.model)} {reason}")
            vocabulary = Vocabulary.read(weights) if reads_words else None
            if vocabulary and vocabulary.vectors:
                outside.require_named(vocabulary.vectors, weights / "vocabulary.json")
            tokenizer = LazyTokenizer(recipe, checkpoint, vocabulary, separator)
            self._cache.encode(tokenizer, sets)
            self._tokenizers[entry.cell] = tokenizer, self._cache.tokenizer_folder(tokenizer)
        tokenizer, tokenizer_folder = self._tokenizers[entry.cell]
        seed = "" if entry.seed is None else f", seed {entry.seed}"
        return Job(
            run=entry.run,
            name=entry.model + (f" on {entry.train}" if entry.train else "") + seed,
            recipe=recipe,
            labels=record.labels,
            tokenizer_folder=tokenizer_folder,
            start=checkpoint.weights_folder if checkpoint else None,
            published=entry.origin == "checkpoint",
            plain=any(machine.path == "plain" for machine in record.machines),
            model_type=checkpoint.model_type if checkpoint else None,
            evaluate=[self._cache.prepared(tokenizer, pairs) for pairs in sets],
            is_small=sizes.is_small(checkpoint),
            memory=sizes.memory(recipe, checkpoint) // 2,
        )


def usable(
    folder: Folder, entries: Sequence[Entry], warn: bool = True
) -> list[tuple[Entry, RunRecord]]:
    """Those of `entries` that can label new pairs. Raises if none can."""
    found = []
    for entry in entries:
        run = folder.run(entry.run)
        outside.require_inside(folder.path, [run.weights])
        record = run.record()
        if record and (entry.origin == "checkpoint" or run.weights.is_dir()):
            found.append((entry, record))
    if not found:
        raise StoreError(
            f"{folder.path} has no weights for {listing(dict.fromkeys(e.model for e in entries))}. "
            'Imported runs have none, and trained ones need keep_weights = "all" or "best".'
        )
    lacking = sum(entry.origin == "trained" for entry in entries)
    lacking -= sum(entry.origin == "trained" for entry, _ in found)
    if lacking and warn:
        logger.warning(f"{lacking:,} run(s) are left out: they have no weights, or none yet.")
    return found
