"""Writes a transformer's run as a folder that the transformers library opens."""

import json
import shutil
from pathlib import Path

from seedwise.backends.network.scoring_jobs import published_checkpoint
from seedwise.models.tokenize.subwords import SubwordTokenizer
from seedwise.spec.network_recipes import TransformerRecipe
from seedwise.spec.recipe import recipe_of
from seedwise.store import shareable
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord

_LABEL_AND_TOKEN_KEYS = ("id2label", "label2id", "_token", "_tokens", "added_tokens_decoder")


def write_transformer(
    folder: Folder, run: Run, record: RunRecord, temperature: float | None, target: Path
) -> None:
    if run.condition.origin == "checkpoint" and not record.export:
        _copy_published_checkpoint(folder, run, record, target)
    else:
        for path in filter(Path.is_file, folder.run(run.id).checked_weights().iterdir()):
            shutil.copyfile(path, target / path.name)
    if temperature is not None:
        from seedwise.models.exported.classifier import divide_logits  # it loads transformers

        divide_logits(target, temperature)
    for path in target.glob("*config.json"):
        _remove_paths(path)


def _remove_paths(path: Path) -> None:
    """Remove the paths that transformers notes in a configuration file as it loads a model."""
    config = json.loads(path.read_bytes())
    if (cleaned := _without_paths(config)) != config:
        path.write_text(json.dumps(cleaned, indent=2) + "\n", encoding="utf-8")


def _without_paths(value: object) -> object:
    """A JSON value without its paths. A label or a token may look like a path, and is kept."""
    if isinstance(value, list):
        return [_without_paths(item) for item in value if not _is_location(item)]
    if not isinstance(value, dict):
        return value
    cleaned = {}
    for key, item in value.items():
        if key.endswith(_LABEL_AND_TOKEN_KEYS):
            cleaned[key] = item
        elif not (key.endswith("name_or_path") or _is_location(item)):
            cleaned[key] = _without_paths(item)
    return cleaned


def _is_location(value: object) -> bool:
    return isinstance(value, str) and shareable.is_location(value)


def _copy_published_checkpoint(folder: Folder, run: Run, record: RunRecord, target: Path) -> None:
    checkpoint = published_checkpoint(folder, run, record)
    labels = record.labels
    recipe = recipe_of(record.settings)
    assert isinstance(recipe, TransformerRecipe)
    SubwordTokenizer(checkpoint, recipe).save(target)
    index = checkpoint.weights_folder.glob("model.safetensors.index.json")
    for path in [*checkpoint.weight_files, *index]:
        shutil.copyfile(path, target / path.name)
    config = json.loads((target / "config.json").read_bytes())
    config["id2label"] = dict(enumerate(labels))
    config["label2id"] = {label: i for i, label in enumerate(labels)}
    (target / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
