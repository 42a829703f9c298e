"""Published checkpoints as runs of a study."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from seedwise import labels
from seedwise.errors import ModelError, SpecError
from seedwise.models.hub import checkpoints
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.operations import checkpoint_seeds, other_reading
from seedwise.spec.recipe import defaults_of, recipe_of
from seedwise.spec.validate import name_problem
from seedwise.store import outside
from seedwise.store.folder import short_hash
from seedwise.store.manifest import READING, manifest_in
from seedwise.store.records import Catalog, Entry, RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)


def as_runs(
    catalog: Catalog,
    names: Sequence[str],
    seeds: Sequence[int] | None,
    revision: str | None,
    model: str | None,
    train: str | None,
    order: Sequence[str] | None,
    max_length: int | None,
    long: str | None,
) -> list[tuple[Entry, RunRecord]]:
    """One checkpoint without a seed is a fixed model. Otherwise each is a seed of the model."""
    if len(names) > 1 or seeds is not None:
        if model is None:
            raise SpecError("The checkpoints are to be seeds of one model. Name it with --model.")
        seeds = checkpoint_seeds.of_names(names, seeds)
    model = model or Path(names[0]).name
    if problem := name_problem(model):
        raise SpecError(f'--model "{model}": {problem}')
    found = [checkpoints.find(name, revision, Path.cwd()) for name in names]
    runs = [_as_run(each, revision, model, train, order, max_length, long) for each in found]
    if seeds is None and (earlier := checkpoint_seeds.stored(catalog, model)):
        seeds = [checkpoint_seeds.known_seed(found[0], earlier)]
    return runs if seeds is None else checkpoint_seeds.seeded(found, runs, seeds)


def _as_run(
    checkpoint: Checkpoint,
    revision: str | None,
    model: str,
    train: str | None,
    order: Sequence[str] | None,
    max_length: int | None,
    long: str | None,
) -> tuple[Entry, RunRecord]:
    """Its outputs are matched to labels by name alone."""
    name = checkpoint.name
    if checkpoint.is_own and revision is not None:
        raise SpecError(f"--revision is for a model on the Hub, and {name} is a folder.")
    outputs = _outputs(checkpoint, order)
    manifest = manifest_in(checkpoint.folder)  # our own export is read as its study read it
    reading = manifest.model_dump(include=set(READING)) if manifest else {}
    limit = max_length or reading.get("max_length") or min(checkpoint.longest_input or 512, 512)
    reading |= {"max_length": limit, **({"long": long} if long else {})}
    defaults = defaults_of("transformer")
    reading = {k: v for k, v in reading.items() if k == "max_length" or v != defaults[k]}
    checkpoint.require_room(limit)
    # A folder is stored by its whole path, so that later commands find it from anywhere.
    source = str(checkpoint.folder) if checkpoint.is_own else name
    if checkpoint.is_own:
        outside.remember(checkpoint.folder)
    settings = {"architecture": "transformer", "pretrained": source, **reading}
    if revision is not None:
        settings["revision"] = revision
    identity = {"checkpoint": checkpoint.fingerprint, "labels": outputs, **reading}
    if manifest and manifest.single:
        identity["data"] = {"single": True}
    entry = fixed_entry(model, train, identity, recipe_of(settings).has_windows)
    record = RunRecord(
        origin="checkpoint",
        labels=outputs,
        settings=settings,
        source=source,
        identity=identity,
        parameters=checkpoint.parameters,
    )
    return other_reading.reading((entry, record), "windows") if entry.windows else (entry, record)


def fixed_entry(model: str, train: str | None, identity: object, windows: bool) -> Entry:
    run = short_hash(identity)
    return Entry(
        run=run,
        model=model,
        train=train,
        seed=None,
        recipe=run[:8],
        cell=run,
        origin="checkpoint",
        windows=windows,
    )


def _outputs(checkpoint: Checkpoint, order: Sequence[str] | None) -> list[str]:
    own = checkpoint.labels
    heads = [n for n in checkpoint.shapes if re.search(r"(^|\.)(classif\w+|score)\.", n)]
    if not heads:
        raise ModelError(
            f"{checkpoint.name} has no classifier, so it cannot label pairs as it is. Fine-tune "
            "it: give it as `pretrained` in a study file."
        )
    is_named = bool(own) and not all(re.fullmatch(r"(LABEL_)?\d+", name, re.I) for name in own)
    if order is None:
        if is_named:
            return own if labels.is_nli(own) else [name.lower() for name in own]
        raise ModelError(
            f"{checkpoint.name} does not name its outputs ({listing(own)}), and checkpoints "
            "disagree on their order. Look it up on the model's card and give it, as in "
            "--labels contradiction,entailment,neutral."
        )
    given = [labels.nli_name(name) or name.strip().lower() for name in order]
    if len(set(given)) != len(given) or len(given) != (len(own) or 2):
        raise SpecError(
            f"--labels needs {len(own) or 2} different names, one for each output of "
            f"{checkpoint.name}."
        )
    if is_named and sorted(given) == sorted(own) and given != own:
        logger.warning(f"{checkpoint.name} itself gives the order {listing(own)}; using --labels.")
    return given
