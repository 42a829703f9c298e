"""Published checkpoints as runs of a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from seedwise.errors import ModelError, SpecError
from seedwise.models.exported import onnx_file
from seedwise.models.exported.onnx_file import OnnxCheckpoint
from seedwise.models.hub import checkpoints
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.hub.classifier_outputs import has_classifier, output_names
from seedwise.operations import checkpoint_seeds, windowed_variant
from seedwise.operations.stored_runs import RecordedRun
from seedwise.spec.network_recipes import TransformerRecipe
from seedwise.spec.recipe import recipe_of
from seedwise.spec.validate import name_problem
from seedwise.store import outside
from seedwise.store.catalog import Condition, Run
from seedwise.store.folder import Folder, short_hash
from seedwise.store.manifest import READING, read_manifest
from seedwise.store.records import RunRecord
from seedwise.wording import listing


@dataclass(frozen=True)
class CheckpointOptions:
    """The arguments of `evaluate` that name checkpoints and describe them."""

    model: str | None = None
    train: str | None = None
    revision: str | None = None
    labels: Sequence[str] | None = None
    max_length: int | None = None
    long: str | None = None
    seeds: Sequence[int] | None = None
    names: Sequence[str] = ()  # on the Hub, or folders


def checkpoint_runs(folder: Folder, options: CheckpointOptions) -> list[RecordedRun]:
    """Make a run for each checkpoint: a fixed model if one has no seed, or else seeds of one."""
    names, seeds, catalog = options.names, options.seeds, folder.catalog_or_empty()
    if len(names) == 1 and (export := _stored_onnx_export(folder, Path(names[0]).expanduser())):
        _require_no_description(export[0].condition.model, options)
        return [export]
    if len(names) > 1 or seeds is not None:
        if options.model is None:
            raise SpecError(
                "The checkpoints will be stored as seeds of one model. Name that model with "
                "--model."
            )
        seeds = checkpoint_seeds.seeds_for(names, seeds)
    model = options.model or Path(names[0]).name
    if problem := name_problem(model):
        raise SpecError(f'--model "{model}": {problem}')
    for name in names:
        _refuse_linear_export(name)
    located = [checkpoints.find(name, options.revision, Path.cwd()) for name in names]
    runs = [_checkpoint_run(checkpoint, model, options) for checkpoint in located]
    if seeds is None and (earlier := checkpoint_seeds.stored_seeds(catalog, model)):
        seeds = [checkpoint_seeds.known_seed(located[0], earlier)]
    return runs if seeds is None else checkpoint_seeds.as_seeds(located, runs, seeds)


def _refuse_linear_export(name: str) -> None:
    path = Path(name).expanduser()
    manifest = read_manifest(path) if path.is_dir() else None
    if manifest and manifest.architecture != "transformer":
        raise SpecError(
            f"{name} is an export of a model with the architecture {manifest.architecture}, and "
            "--checkpoint takes only transformer models. Evaluate that model in its study, with "
            "--model."
        )


def _stored_onnx_export(folder: Folder, path: Path) -> RecordedRun | None:
    """The study's copy of the ONNX export at this path."""
    if not (path / onnx_file.FILE).is_file() or not (path / "config.json").is_file():
        return None
    fingerprint = OnnxCheckpoint(str(path), path.resolve()).fingerprint
    runs = (run for run in folder.catalog_or_empty().runs if run.condition.origin == "checkpoint")
    for run in sorted(runs, key=lambda run: not run.condition.current):
        record = folder.run(run.id).record()
        if record and record.export and record.identity.get("checkpoint") == fingerprint:
            return run, record
    return None


def _require_no_description(model: str, options: CheckpointOptions) -> None:
    """Refuse the flags that would describe an export, which the study knows already."""
    flags = vars(options) | {
        "names": None,
        "model": None if options.model == model else options.model,
    }
    if given := [f"--{flag.replace('_', '-')}" for flag in flags if flags[flag] is not None]:
        raise SpecError(
            f"{options.names[0]} is the study's model {model}, an ONNX export whose name and "
            f"settings are fixed. Leave out {listing(given)}."
        )


def with_label_case(runs: Sequence[RecordedRun], set_labels: Sequence[str]) -> list[RecordedRun]:
    """Respell checkpoints' outputs, which are read in lower case, as a set spells its labels."""
    spellings, respelled = {label.lower(): label for label in set_labels}, []
    for run, record in runs:
        names = [n if n in set_labels else spellings.get(n.lower(), n) for n in record.labels]
        if names != record.labels and len(set(names)) == len(names) and not record.export:
            identity = record.identity | {"labels": names}
            record = record.model_copy(update={"labels": names, "identity": identity})
            digest = short_hash([run.condition.hash, names])
            condition = run.condition.replace(hash=digest, recipe=digest[:8])
            run = run.model_copy(update={"id": short_hash(identity), "condition": condition})
        respelled.append((run, record))
    return respelled


def _checkpoint_run(checkpoint: Checkpoint, model: str, options: CheckpointOptions) -> RecordedRun:
    """A checkpoint as a fixed model. Its outputs are matched to labels by name alone."""
    if checkpoint.is_local and options.revision is not None:
        raise SpecError(f"--revision is for a model on the Hub, and {checkpoint.name} is a folder.")
    outputs = _output_names(checkpoint, options.labels)
    manifest = read_manifest(
        checkpoint.folder
    )  # seedwise's own export is read as its study read it
    reading = manifest.model_dump(include=set(READING)) if manifest else {}
    limit = (
        options.max_length or reading.get("max_length") or min(checkpoint.longest_input or 512, 512)
    )
    reading |= {"long": options.long} if options.long else {}
    reading = {k: v for k, v in reading.items() if v != TransformerRecipe.default_of(k)}
    reading["max_length"] = limit
    checkpoint.require_max_length(limit)
    # A folder is stored by its whole path, so that later commands find it from anywhere.
    source = str(checkpoint.folder) if checkpoint.is_local else checkpoint.name
    if checkpoint.is_local:
        outside.remember(checkpoint.folder)
    settings = {"architecture": "transformer", "pretrained": source, **reading}
    if options.revision is not None:
        settings["revision"] = options.revision
    identity = {"checkpoint": checkpoint.fingerprint, "labels": outputs, **reading}
    if manifest and manifest.single:
        identity["data"] = {"single": True}
    run = fixed_run(model, options.train, identity, recipe_of(settings).has_windows)
    record = RunRecord(
        origin="checkpoint",
        labels=outputs,
        settings=settings,
        source=source,
        identity=identity,
        parameters=checkpoint.parameters,
    )
    if run.condition.windows:  # raises if the labels do not allow windows
        return windowed_variant.with_long((run, record), "windows")
    return run, record


def fixed_run(model: str, train: str | None, identity: object, windows: bool) -> Run:
    """The one run of a model that is a single checkpoint or file."""
    digest = short_hash(identity)
    condition = Condition(
        model=model,
        train=train,
        recipe=digest[:8],
        hash=digest,
        origin="checkpoint",
        windows=windows,
    )
    return Run(id=digest, condition=condition, seed=None)


def _output_names(checkpoint: Checkpoint, order: Sequence[str] | None) -> list[str]:
    """The label of each output: from --labels, or else from the checkpoint's configuration."""
    if not has_classifier(checkpoint):
        raise ModelError(
            f"{checkpoint.name} has no classifier, so it must be fine-tuned first. Give it as "
            "`pretrained` in a study file."
        )
    return output_names(checkpoint, order, "--labels", "--labels contradiction,entailment,neutral")
