"""Jobs for models that exist already: kept weights, or a published or prompted checkpoint."""

import logging
from collections.abc import Sequence
from pathlib import Path

from seedwise.data.pairs import PairSet
from seedwise.errors import ModelError, SpecError, StoreError
from seedwise.jobs.job import Job
from seedwise.models.exported.onnx_file import OnnxCheckpoint, require_extra
from seedwise.models.hub import checkpoints
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.tokenize import subwords
from seedwise.models.tokenize.words import Vocabulary
from seedwise.planning import sizes
from seedwise.planning.prompted import hashes_of
from seedwise.planning.prompted_jobs import PromptedJobs
from seedwise.planning.token_cache import LazyTokenizer, TokenCache
from seedwise.spec.recipe import recipe_of
from seedwise.store import outside, shareable, textless
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)


def checkpoint_of(folder: Folder, entry: Run, record: RunRecord) -> Checkpoint:
    if record.export:
        require_extra()
        return OnnxCheckpoint(
            entry.condition.model, folder.run(entry.id).checked_weights().resolve()
        )
    name, revision = record.settings["pretrained"], record.settings.get("revision")
    if shareable.is_shortened(name):
        cure = "Run its study file" if record.prompting else "Evaluate it with --checkpoint"
        raise ModelError(
            f'"{entry.condition.model}" came from a pack, which has no path of its checkpoint, {name}. '
            f"{cure}, or choose another --model."
        )
    outside.require_named(name, folder.run(entry.id).path / "run.json")
    checkpoint = checkpoints.find(name, revision, Path.cwd())
    if record.prompting:
        hashes, cure = hashes_of(checkpoint, record.prompting.chat), "Run the study again."
        is_same = hashes.items() <= record.identity.get("settings", {}).items()
    else:
        is_same = checkpoint.fingerprint == record.identity["checkpoint"]
        cure = "Evaluate it again with --checkpoint."
    if not is_same:
        raise ModelError(
            f'{checkpoint.name} has changed since it was stored as "{entry.condition.model}". {cure}'
        )
    return checkpoint


class ScoringJobs:
    """Jobs that only score. No loss, endpoint or other code that a folder names is ever used."""

    def __init__(self, folder: Folder, working: Folder) -> None:
        """`working` has the cache that sets are prepared in."""
        self._folder, self._cache, self._prompted = (
            folder,
            TokenCache(working),
            PromptedJobs(working),
        )
        self._language_models: dict[str, Checkpoint] = {}
        self._tokenizers: dict[str, tuple[LazyTokenizer, Path]] = {}

    def job(self, entry: Run, record: RunRecord, sets: Sequence[PairSet]) -> Job:
        if record.prompting:
            if not textless.is_whole(record):
                raise textless.NoTextError(f"the prompt and examples of {entry.name}")
            if record.has_earlier_scoring:
                raise ModelError(
                    f'An earlier release scored "{entry.condition.model}" by a rule that has been corrected, '
                    "and new rows would not be comparable. Run its study file again first."
                )
            if entry.condition.hash not in self._language_models:
                self._language_models[entry.condition.hash] = checkpoint_of(
                    self._folder, entry, record
                )
            return self._prompted.job(
                entry, record, self._language_models[entry.condition.hash], sets
            )
        recipe = recipe_of(record.settings)
        weights, checkpoint = self._folder.run(entry.id).weights.resolve(), None
        if entry.condition.origin == "checkpoint":
            checkpoint = checkpoint_of(self._folder, entry, record)
        elif recipe.kind.is_pretrained:
            checkpoint = Checkpoint(str(weights), weights)
        # A condition's seeds all read text alike, but each checkpoint has its own configuration.
        reader = entry.id if entry.condition.origin == "checkpoint" else entry.condition.hash
        if reader not in self._tokenizers:
            if entry.condition.origin == "trained":
                self._folder.run(entry.id).checked_weights()
            reads_words = recipe.kind.tokenizer == "words"
            separator = record.identity.get("settings", {}).get("separator")
            is_joined = not separator and not all(pairs.is_single for pairs in sets)
            if checkpoint and is_joined and subwords.if_joining(checkpoint, recipe):
                reason = "It is scored that way, since it has not learnt a separator from seedwise."
                logger.warning(f"{subwords.joining_warning(entry.condition.model)} {reason}")
            vocabulary = Vocabulary.read(weights) if reads_words else None
            if vocabulary and vocabulary.vectors:
                outside.require_named(vocabulary.vectors, weights / "vocabulary.json")
            tokenizer = LazyTokenizer(recipe, checkpoint, vocabulary, separator)
            self._cache.encode(tokenizer.for_scoring, sets)
            self._tokenizers[reader] = tokenizer, self._cache.tokenizer_folder(tokenizer)
        tokenizer, tokenizer_folder = self._tokenizers[reader]
        return Job(
            run=entry.id,
            name=entry.name,
            recipe=recipe,
            labels=record.labels,
            tokenizer_folder=tokenizer_folder,
            start=checkpoint.weights_folder if checkpoint else None,
            published=entry.condition.origin == "checkpoint",
            onnx=record.export and record.export.precision,
            plain=bool(record.export)
            or any(machine.path == "plain" for machine in record.machines),
            model_type=checkpoint.model_type if checkpoint else None,
            evaluate=[self._cache.prepared(tokenizer.for_scoring, pairs) for pairs in sets],
            is_small=sizes.is_small(checkpoint),
            memory=sizes.memory(recipe, checkpoint) // 2,
        )


def usable(
    folder: Folder, entries: Sequence[Run], warn: bool = True
) -> list[tuple[Run, RunRecord]]:
    """Those of `entries` that can label new pairs. Raises if none can."""
    found = []
    served: dict[str, None] = {}
    for entry in entries:
        run = folder.run(entry.id)
        outside.require_inside(folder.path, [run.weights])
        record = run.record()
        if record and record.settings.get("endpoint"):
            served[entry.condition.model] = None
        elif record and (
            entry.condition.origin == "checkpoint" or record.prompting or run.weights.is_dir()
        ):
            found.append((entry, record))
    if served:
        reason = "only a study file sends requests. Add the set to its `evaluate`, and run it."
        if not found:
            raise SpecError(f"{listing(served)} is behind an endpoint, and {reason}")
        logger.warning(f"Left out: {listing(served)}. For an endpoint, {reason}")
    if not found:
        raise StoreError(
            f"{folder.path} has no weights for {listing(dict.fromkeys(e.condition.model for e in entries))}. "
            'Imported runs have none, and trained ones need keep_weights = "all" or "best".'
        )
    lacking = sum(entry.condition.origin == "trained" for entry in entries)
    lacking -= sum(entry.condition.origin == "trained" for entry, _ in found)
    if lacking and warn:
        logger.warning(f"{lacking:,} run(s) are left out: they have no weights, or none yet.")
    return found
