"""Several checkpoints as the seeds of one model, unless an interval over them would mislead."""

import hashlib
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import safetensors

from seedwise.errors import ModelError, SpecError
from seedwise.importer.seeds import seeds_of_paths
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.operations.stored_runs import RecordedRun
from seedwise.store.catalog import Catalog, Run
from seedwise.store.folder import Folder, short_hash
from seedwise.store.records import RunRecord
from seedwise.wording import count, ranges

logger = logging.getLogger(__name__)
_SEPARATE_MODELS_ADVICE = "Evaluate each checkpoint under a separate --model."


def seeds_for(names: Sequence[str], seeds: Sequence[int] | None) -> list[int]:
    """Each checkpoint's seed: as given, or else as its path says. Order alone gives no seed."""
    paths = [*map(Path, names)]
    numbers = [in_path.seed for in_path in seeds_of_paths(paths)] if seeds is None else seeds
    if len(numbers) != len(names):
        raise SpecError(
            f"--seeds gives {count(len(numbers), 'seed')} for {count(len(names), 'checkpoint')}. "
            "Give one seed for each, in order."
        )
    name_by_seed: dict[int, str] = {}
    for name, seed in zip(names, numbers, strict=True):
        if seed is None:
            raise SpecError(
                f"The path {name} does not name a seed, as seed_1/ would. Give --seeds, with one "
                "for each checkpoint in order. If they are different models, evaluate each one "
                "separately."
            )
        if seed in name_by_seed:
            raise SpecError(
                f"{name_by_seed[seed]} and {name} would both be seed {seed}. Give a different seed "
                "for each with --seeds."
            )
        name_by_seed[seed] = name
    return list(name_by_seed)


def _weights_hash(checkpoint: Checkpoint) -> str:
    """A hash of the weights alone, however they are divided among files."""
    digests = {
        name: hashlib.sha256(tensor["data"]).hexdigest()
        for path in checkpoint.weight_files
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }
    return short_hash(digests)


def _tokenizer_contents(checkpoint: Checkpoint) -> list[object]:
    """The tokenizer's files as data, without the fields that only record their last use."""
    contents: list[object] = []
    for path in checkpoint.tokenizer_files:
        try:
            if path.name == "tokenizer.json":
                contents.append(
                    json.loads(path.read_bytes()) | {"truncation": None, "padding": None}
                )
            elif path.name == "tokenizer_config.json":
                contents.append(json.loads(path.read_bytes()).get("do_lower_case"))
            elif path.name != "special_tokens_map.json":
                contents.append(hashlib.sha256(path.read_bytes()).hexdigest())
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"{path} is damaged. Download or copy it again.") from error
    return contents


def _recipe_traits(checkpoint: Checkpoint, record: RunRecord) -> dict[str, object]:
    """What the seeds of one recipe have in common."""
    sizes = sorted(shape for name, shape in checkpoint.shapes.items() if "position_ids" not in name)
    return {
        "labels, or their order": record.labels,
        "architecture": [checkpoint.model_type, sizes],
        "tokenizer": short_hash(_tokenizer_contents(checkpoint)),
        "way of reading texts": {
            key: value
            for key, value in record.identity.items()
            if key not in ("checkpoint", "labels")
        },
    }


def as_seeds(
    checkpoints: Sequence[Checkpoint], runs: Sequence[RecordedRun], seeds: Sequence[int]
) -> list[RecordedRun]:
    """Make the runs seeds of one condition. Each keeps its id, and with that its predictions."""
    _require_separate_runs(checkpoints)
    shared = _recipe_traits(checkpoints[0], runs[0][1])
    digest, seeded = short_hash(shared), []
    owners: dict[str, Checkpoint] = {}
    for checkpoint, (run, record), seed in zip(checkpoints, runs, seeds, strict=True):
        traits = _recipe_traits(checkpoint, record)
        if trait := next((name for name in traits if traits[name] != shared[name]), None):
            raise SpecError(
                f"{checkpoints[0].name} and {checkpoint.name} differ in their {trait}, so they "
                f"are not seeds of one model. {_SEPARATE_MODELS_ADVICE}"
            )
        tensors = _weights_hash(checkpoint)
        if tensors in owners:
            raise SpecError(
                f"{owners[tensors].name} and {checkpoint.name} have the same weights. As two "
                "seeds they would make the model look steadier than it is. Leave one out."
            )
        owners[tensors] = checkpoint
        condition = run.condition.replace(hash=digest, recipe=digest[:8])
        changes = {"seed": seed, "condition": condition, "tensors": tensors}
        seeded.append((run.model_copy(update=changes), record))
    return seeded


def _require_separate_runs(checkpoints: Sequence[Checkpoint]) -> None:
    """Raise if two checkpoints are Trainer's `checkpoint-N` folders of one training run."""
    saved = [
        c for c in checkpoints if c.is_local and re.fullmatch(r"checkpoint-\d+", c.folder.name)
    ]
    by_parent: dict[Path, Checkpoint] = {}
    for checkpoint in saved:
        if (other := by_parent.setdefault(checkpoint.folder.parent, checkpoint)) is not checkpoint:
            raise SpecError(
                f"{other.name} and {checkpoint.name} look like Trainer's checkpoints from two "
                f"steps of one run, and steps are not seeds. {_SEPARATE_MODELS_ADVICE}"
            )


def stored_seeds(catalog: Catalog, model: str) -> list[Run]:
    """The checkpoints that are this model's seeds at present."""
    return [
        run
        for run in catalog.runs
        if run.condition.model == model and run.condition.current and run.tensors
    ]


def known_seed(checkpoint: Checkpoint, earlier: Sequence[Run]) -> int:
    """The seed that this checkpoint has among the model's stored seeds. Raises if it has none."""
    tensors = _weights_hash(checkpoint)
    seed = next((run.seed for run in earlier if run.tensors == tensors), None)
    if seed is None:
        raise SpecError(
            f'"{earlier[0].condition.model}" has the seeds {_seed_ranges(earlier)}. To add '
            f"{checkpoint.name} to them, give its seed with --seeds. If it is another model, give "
            "another --model."
        )
    return seed


def _require_compatible(earlier: Sequence[Run], runs: Sequence[Run]) -> None:
    """Raise unless the runs can join the model's `earlier` seeds, or replace all of them."""
    if not earlier:
        return
    model, new = earlier[0].condition.model, runs[0]
    for old in earlier:
        for run in runs:
            if run.seed == old.seed and run.tensors != old.tensors:
                raise SpecError(
                    f'Seed {old.seed} of "{model}" is another checkpoint already. Give this one '
                    "another seed with --seeds, or another --model."
                )
            if run.seed != old.seed and run.tensors == old.tensors:
                raise SpecError(
                    f'The weights given as seed {run.seed} are seed {old.seed} of "{model}" '
                    "already. Leave them out, or give that seed."
                )
    remaining = [old for old in earlier if old.seed not in {run.seed for run in runs}]
    if remaining and new.condition.hash != remaining[0].condition.hash:
        differs = "labels, architecture, tokenizer, --max-length or --long"
    elif (
        remaining
        and remaining[0].condition.train
        and new.condition.train not in (None, remaining[0].condition.train)
    ):
        differs = f"--train, which was {remaining[0].condition.train}"
    else:
        return
    raise SpecError(
        f'The new checkpoint differs from "{model}" (seeds {_seed_ranges(remaining)}) in its '
        f"{differs}. Use the same settings, give all of the model's checkpoints again, or give "
        "another --model."
    )


def _seed_ranges(runs: Sequence[Run]) -> str:
    return ranges(run.seed for run in runs if run.seed is not None)


def enter_checkpoints(folder: Folder, catalog: Catalog, runs: Sequence[RecordedRun]) -> None:
    """Add the current checkpoint runs to the catalog. `export_onnx` adds its exports itself."""
    by_model: dict[str, list[RecordedRun]] = {}
    for run, record in runs:
        if record.origin == "checkpoint" and run.condition.current and not record.export:
            by_model.setdefault(run.condition.model, []).append((run, record))
    for recorded in by_model.values():
        _enter_model(folder, catalog, recorded)


def _enter_model(folder: Folder, catalog: Catalog, recorded: Sequence[RecordedRun]) -> None:
    """Add one model's checkpoints to its seeds, and set aside the runs that they replace."""
    runs, condition = [run for run, _ in recorded], recorded[0][0].condition
    same_name = [run for run in catalog.runs if run.condition.model == condition.model]
    if any(run.condition.origin != "checkpoint" for run in same_name):
        raise SpecError(
            f'The study already has a model called "{condition.model}". Give another --model.'
        )
    _require_compatible(stored_seeds(catalog, condition.model), runs)
    given, replaced = {run.seed: run.id for run in runs}, []
    for earlier in same_name:
        was_current = earlier.condition.current
        is_kept = given[earlier.seed] == earlier.id if earlier.seed in given else was_current
        is_kept &= earlier.condition.hash == condition.hash
        replaced += [earlier] if was_current and not is_kept else []
        earlier.set_current(is_kept)
    if replaced:
        logger.warning(_replacement_warning(folder, replaced[0], *recorded[0]))
    kept = [run for run in same_name if run.condition.current]
    added = [run.model_copy() for run in runs if all(run.seed != other.seed for other in kept)]
    train = condition.train or next((run.condition.train for run in kept), None)
    for run in (*kept, *added):
        run.condition = run.condition.replace(train=train)
    catalog.runs += added
    for run, record in recorded:
        folder.run(run.id).commit(record)


def _replacement_warning(folder: Folder, old: Run, new: Run, record: RunRecord) -> str:
    old_record, model = folder.run(old.id).record(), old.condition.model
    source = (old_record and old_record.source) or "another checkpoint"
    if new.seed is not None:
        was = f"the fixed model {source}" if old.seed is None else "evaluated with other settings"
        return (
            f'"{model}" was {was}, and these seeds replace it in the tables. '
            "`seedwise scores --old` lists both."
        )
    if source == record.source:
        source = f"{source} with other weights, labels, max_length or long"
    return (
        f'"{model}" was {source}, and this checkpoint replaces it in the tables. `seedwise scores '
        "--old` lists both. To compare them, give each a separate --model. If they are seeds of "
        "one model, give --checkpoint for each in one command."
    )
