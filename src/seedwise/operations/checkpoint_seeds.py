"""Several checkpoints as the seeds of one model, unless an interval over them would mislead."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

import safetensors

from seedwise.errors import ModelError, SpecError
from seedwise.importer.seeds import seeds_of_paths
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.store.catalog import Catalog, Run
from seedwise.store.folder import short_hash
from seedwise.store.records import RunRecord
from seedwise.wording import count, ranges

RecordedRun = tuple[Run, RunRecord]
_APART = "Give each its own --model."


def of_names(names: Sequence[str], seeds: Sequence[int] | None) -> list[int]:
    """Those that are given, or else those in the paths. The order of the paths never gives one."""
    found = seeds_of_paths([*map(Path, names)]) if seeds is None else seeds
    if len(found) != len(names):
        raise SpecError(
            f"--seeds gives {len(found):,} for {count(len(names), 'checkpoint')}. Give one seed "
            "for each, in order."
        )
    first: dict[int, str] = {}
    for name, seed in zip(names, found, strict=True):
        if seed is None:
            raise SpecError(
                f"The path {name} does not say its seed, as seed_1/ would. Give --seeds, with one "
                "for each checkpoint in order. If they are different models, evaluate each."
            )
        if seed in first:
            raise SpecError(
                f"{first[seed]} and {name} would both be seed {seed}. Give each its own --seeds."
            )
        first[seed] = name
    return list(first)


def tensors_of(checkpoint: Checkpoint) -> str:
    """A hash of the weights alone, however they are divided among files."""
    digests = {
        name: hashlib.sha256(tensor["data"]).hexdigest()
        for path in checkpoint.weight_files
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }
    return short_hash(digests)


def _tokenizer_of(checkpoint: Checkpoint) -> list[object]:
    """Without what only records how it was last used."""
    found: list[object] = []
    for path in checkpoint.tokenizer_files:
        try:
            if path.name == "tokenizer.json":
                found.append(json.loads(path.read_bytes()) | {"truncation": None, "padding": None})
            elif path.name == "tokenizer_config.json":
                found.append(json.loads(path.read_bytes()).get("do_lower_case"))
            elif path.name != "special_tokens_map.json":
                found.append(hashlib.sha256(path.read_bytes()).hexdigest())
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"{path} is damaged. Download or copy it again.") from error
    return found


def _traits(checkpoint: Checkpoint, record: RunRecord) -> dict[str, object]:
    """What the seeds of one recipe have in common."""
    sizes = sorted(shape for name, shape in checkpoint.shapes.items() if "position_ids" not in name)
    return {
        "labels, or their order": record.labels,
        "architecture": [checkpoint.model_type, sizes],
        "tokenizer": short_hash(_tokenizer_of(checkpoint)),
        "way of reading texts": {
            key: value
            for key, value in record.identity.items()
            if key not in ("checkpoint", "labels")
        },
    }


def seeded(
    checkpoints: Sequence[Checkpoint], runs: Sequence[RecordedRun], seeds: Sequence[int]
) -> list[RecordedRun]:
    """A run keeps the id that its checkpoint has alone, and with that its predictions."""
    _require_separate_runs(checkpoints)
    shared = _traits(checkpoints[0], runs[0][1])
    cell, found = short_hash(shared), []
    owners: dict[str, Checkpoint] = {}
    for checkpoint, (entry, record), seed in zip(checkpoints, runs, seeds, strict=True):
        own = _traits(checkpoint, record)
        if trait := next((name for name in own if own[name] != shared[name]), None):
            raise SpecError(
                f"{checkpoints[0].name} and {checkpoint.name} differ in their {trait}, so they "
                f"are not seeds of one model. {_APART}"
            )
        tensors = tensors_of(checkpoint)
        if tensors in owners:
            raise SpecError(
                f"{owners[tensors].name} and {checkpoint.name} have the same weights. As two "
                "seeds they would make the model look steadier than it is. Leave one out."
            )
        owners[tensors] = checkpoint
        condition = entry.condition.replace(hash=cell, recipe=cell[:8])
        names = {"seed": seed, "condition": condition, "tensors": tensors}
        found.append((entry.model_copy(update=names), record))
    return found


def _require_separate_runs(checkpoints: Sequence[Checkpoint]) -> None:
    saved = [
        c for c in checkpoints if c.is_local and re.fullmatch(r"checkpoint-\d+", c.folder.name)
    ]
    first: dict[Path, Checkpoint] = {}
    for checkpoint in saved:
        if (other := first.setdefault(checkpoint.folder.parent, checkpoint)) is not checkpoint:
            raise SpecError(
                f"{other.name} and {checkpoint.name} are named as Trainer names the steps of one "
                f"run, and steps are not seeds. {_APART}"
            )


def stored(catalog: Catalog, model: str) -> list[Run]:
    """The checkpoints that are this model's seeds at present."""
    return [
        entry
        for entry in catalog.runs
        if entry.condition.model == model and entry.condition.current and entry.tensors
    ]


def known_seed(checkpoint: Checkpoint, earlier: Sequence[Run]) -> int:
    """For one checkpoint without a seed, which would otherwise take the place of them all."""
    tensors = tensors_of(checkpoint)
    seed = next((entry.seed for entry in earlier if entry.tensors == tensors), None)
    if seed is None:
        raise SpecError(
            f'"{earlier[0].condition.model}" has the seeds {_listed(earlier)}. To add {checkpoint.name} to '
            "them, give its seed with --seeds. If it is another model, give another --model."
        )
    return seed


def require_fit(earlier: Sequence[Run], entries: Sequence[Run]) -> None:
    """`entries` join a model's `earlier` seeds. To read them another way, they must be all."""
    if not earlier:
        return
    model, new = earlier[0].condition.model, entries[0]
    for old in earlier:
        for entry in entries:
            if entry.seed == old.seed and entry.tensors != old.tensors:
                raise SpecError(
                    f'Seed {old.seed} of "{model}" is another checkpoint already. Give this one '
                    "another seed with --seeds, or another --model."
                )
            if entry.seed != old.seed and entry.tensors == old.tensors:
                raise SpecError(
                    f'The weights given as seed {entry.seed} are seed {old.seed} of "{model}" '
                    "already. Leave them out, or give that seed."
                )
    left = [old for old in earlier if old.seed not in {entry.seed for entry in entries}]
    if left and new.condition.hash != left[0].condition.hash:
        differs = "labels, architecture, tokenizer, --max-length or --long"
    elif (
        left
        and left[0].condition.train
        and new.condition.train not in (None, left[0].condition.train)
    ):
        differs = f"--train, which was {left[0].condition.train}"
    else:
        return
    raise SpecError(
        f'This differs from "{model}" (seeds {_listed(left)}) in its {differs}. Give the same, or '
        "all of the model's checkpoints again, or another --model."
    )


def _listed(entries: Sequence[Run]) -> str:
    return ranges(entry.seed for entry in entries if entry.seed is not None)
