"""Finds again the checkpoint that a stored run was scored with."""

from pathlib import Path

from seedwise.errors import ModelError
from seedwise.models.hub import checkpoints
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.store import outside, shareable
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord


def find_again(folder: Folder, run: Run, record: RunRecord, advice: str) -> Checkpoint:
    """Find the checkpoint that a run's record names. Raise with `advice` if it has changed."""
    model, name = run.condition.model, record.settings["pretrained"]
    if shareable.is_shortened(name):
        raise ModelError(
            f'"{model}" came from `folder pack`, which leaves out the path of the checkpoint '
            f"{name}. {advice}, or choose another --model."
        )
    outside.require_named(name, folder.run(run.id).path / "run.json")
    checkpoint = checkpoints.find(name, record.settings.get("revision"), Path.cwd())
    identity = record.identity
    if checkpoint.fingerprint != identity.get(
        "checkpoint", identity.get("settings", {}).get("pretrained")
    ):
        raise changed_error(checkpoint, model, advice)
    return checkpoint


def changed_error(checkpoint: Checkpoint, model: str, advice: str) -> ModelError:
    """Make the error for a checkpoint that has changed since it was stored."""
    return ModelError(f'{checkpoint.name} has changed since it was stored as "{model}". {advice}.')
