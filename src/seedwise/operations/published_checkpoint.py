"""Published checkpoints as runs of a study."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from seedwise import labels
from seedwise.errors import ModelError, SpecError
from seedwise.models.exported import onnx_file
from seedwise.models.exported.onnx_file import OnnxCheckpoint
from seedwise.models.hub import checkpoints
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.operations import checkpoint_seeds, windowed_variant
from seedwise.operations.checkpoint_seeds import RecordedRun
from seedwise.spec.recipe import defaults_of, recipe_of
from seedwise.spec.validate import name_problem
from seedwise.store import outside
from seedwise.store.catalog import Condition, Run
from seedwise.store.folder import Folder, short_hash
from seedwise.store.manifest import READING, manifest_in
from seedwise.store.records import RunRecord
from seedwise.wording import listing

logger = logging.getLogger(__name__)


def as_runs(
    folder: Folder,
    names: Sequence[str],
    seeds: Sequence[int] | None,
    revision: str | None,
    model: str | None,
    train: str | None,
    order: Sequence[str] | None,
    max_length: int | None,
    long: str | None,
) -> list[tuple[Run, RunRecord]]:
    """One checkpoint without a seed is a fixed model. Otherwise each is a seed of the model."""
    catalog = folder.catalog_or_empty()
    if len(names) == 1 and (export := _own_onnx_export(folder, Path(names[0]).expanduser())):
        flags: dict[str, object] = {
            "seeds": seeds,
            "revision": revision,
            "train": train,
            "labels": order,
        }
        flags |= {"max-length": max_length, "long": long}
        flags["model"] = None if model == export[0].condition.model else model
        _require_as_stored(export[0], names[0], flags)
        return [export]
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


def _own_onnx_export(folder: Folder, path: Path) -> RecordedRun | None:
    """The study's copy of the ONNX export in this folder."""
    if not (path / onnx_file.FILE).is_file() or not (path / "config.json").is_file():
        return None
    fingerprint = OnnxCheckpoint(str(path), path.resolve()).fingerprint
    entries = (
        entry for entry in folder.catalog_or_empty().runs if entry.condition.origin == "checkpoint"
    )
    for entry in sorted(entries, key=lambda entry: not entry.condition.current):
        record = folder.run(entry.id).record()
        if record and record.export and record.identity.get("checkpoint") == fingerprint:
            return entry, record
    return None


def _require_as_stored(entry: Run, name: str, flags: Mapping[str, object]) -> None:
    if given := [f"--{flag}" for flag, value in flags.items() if value is not None]:
        raise SpecError(
            f"{name} is the study's model {entry.condition.model}, an ONNX export whose name and settings "
            f"are fixed. Leave out {listing(given)}."
        )


def spelled_for(runs: Sequence[RecordedRun], set_labels: Sequence[str]) -> list[RecordedRun]:
    """With the set's letter case for the checkpoints' outputs, which are read in lower case."""
    spellings = {label.lower(): label for label in set_labels}
    found = []
    for entry, record in runs:
        names = [n if n in set_labels else spellings.get(n.lower(), n) for n in record.labels]
        is_changed = names != record.labels and len(set(names)) == len(names) and not record.export
        if is_changed:
            identity = record.identity | {"labels": names}
            record = record.model_copy(update={"labels": names, "identity": identity})
            cell = short_hash([entry.condition.hash, names])
            update = {
                "id": short_hash(identity),
                "condition": entry.condition.replace(hash=cell, recipe=cell[:8]),
            }
            entry = entry.model_copy(update=update)
        found.append((entry, record))
    return found


def _as_run(
    checkpoint: Checkpoint,
    revision: str | None,
    model: str,
    train: str | None,
    order: Sequence[str] | None,
    max_length: int | None,
    long: str | None,
) -> tuple[Run, RunRecord]:
    """Its outputs are matched to labels by name alone."""
    name = checkpoint.name
    if checkpoint.is_local and revision is not None:
        raise SpecError(f"--revision is for a model on the Hub, and {name} is a folder.")
    outputs = _outputs(checkpoint, order)
    manifest = manifest_in(checkpoint.folder)  # our own export is read as its study read it
    reading = manifest.model_dump(include=set(READING)) if manifest else {}
    limit = max_length or reading.get("max_length") or min(checkpoint.longest_input or 512, 512)
    reading |= {"max_length": limit, **({"long": long} if long else {})}
    defaults = defaults_of("transformer")
    reading = {k: v for k, v in reading.items() if k == "max_length" or v != defaults[k]}
    checkpoint.require_max_length(limit)
    # A folder is stored by its whole path, so that later commands find it from anywhere.
    source = str(checkpoint.folder) if checkpoint.is_local else name
    if checkpoint.is_local:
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
    return (
        windowed_variant.reading((entry, record), "windows")
        if entry.condition.windows
        else (entry, record)
    )


def fixed_entry(model: str, train: str | None, identity: object, windows: bool) -> Run:
    run = short_hash(identity)
    condition = Condition(
        model=model, train=train, recipe=run[:8], hash=run, origin="checkpoint", windows=windows
    )
    return Run(id=run, condition=condition, seed=None)


def _in_lower_case(names: Sequence[str]) -> list[str]:
    """As a set's labels are read. Names that differ only in letter case, as IT and it, keep it."""
    lower = [name.lower() for name in names]
    is_unique = [lower.count(name) == 1 for name in lower]
    return [
        new if unique else old for old, new, unique in zip(names, lower, is_unique, strict=True)
    ]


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
            return _in_lower_case(own)
        raise ModelError(
            f"{checkpoint.name} does not name its outputs ({listing(own)}), and checkpoints "
            "disagree on their order. Look it up on the model's card and give it, as in "
            "--labels contradiction,entailment,neutral."
        )
    given = _in_lower_case([labels.class_name(name) for name in order])
    if len(set(given)) != len(given) or len(given) != (len(own) or 2):
        raise SpecError(
            f"--labels needs {len(own) or 2} different names, one for each output of "
            f"{checkpoint.name}."
        )
    if is_named and sorted(given) == sorted(own) and given != own:
        logger.warning(f"{checkpoint.name} itself gives the order {listing(own)}; using --labels.")
    return given
