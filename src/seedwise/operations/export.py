"""Chooses the run to ship, and writes it as a folder that transformers opens."""

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from seedwise.errors import SpecError
from seedwise.models.tokenize.subwords import SubwordTokenizer
from seedwise.operations import scoring_jobs
from seedwise.planning.validation_scores import ranked
from seedwise.spec.recipe import recipe_of
from seedwise.store import files, shareable
from seedwise.store.catalog import Run
from seedwise.store.folder import Folder
from seedwise.store.records import RunRecord

_LABEL_AND_TOKEN_KEYS = ("id2label", "label2id", "_token", "_tokens", "added_tokens_decoder")


@dataclass(frozen=True)
class Choice:
    entry: Run
    record: RunRecord
    reason: str


def choose(folder: Folder, entries: list[Run], by_validation: bool) -> Choice:
    if entries[0].condition.origin == "prompted":
        raise SpecError(
            f"{entries[0].condition.model} is prompted, so it has no weights of its own. Each run's prompt "
            f"and examples are in its run.json, under {folder.run(entries[0].id).path.parent}."
        )
    usable = scoring_jobs.usable(folder, entries, warn=False)
    entry, record = usable[0]
    if not recipe_of(record.settings).kind.is_pretrained:
        raise SpecError(
            f"{entry.condition.model} is not a transformer, so transformers could not open it. Label pairs "
            "with `seedwise predict` instead."
        )
    if record.export:
        raise SpecError(
            f"{entry.condition.model} is an export already. Its files are in {folder.run(entry.id).weights}."
        )
    if entry.condition.origin == "checkpoint" and entry.seed is None:
        return Choice(entry, record, "This checkpoint was not trained further in the study.")
    if not by_validation or len(entries) == 1:
        return Choice(entry, record, f"This is seed {entry.seed}; no score chose it.")
    catalog = folder.catalog()
    order = ranked(folder, catalog, entries)
    if not any(ours.id == entry.id for ours, _ in order for entry, _ in usable):
        raise SpecError(
            f"{entry.condition.model} has no predictions on a validation split to choose a seed on, and "
            "choosing on test data would flatter its score. Name one with --seed."
        )
    records = {entry.id: record for entry, record in usable}
    place, (best, score) = next((i, pair) for i, pair in enumerate(order) if pair[0].id in records)
    rank = "the best" if place == 0 else f"the best whose weights were kept, number {place + 1}"
    on = next(info.on for info in catalog.sets if info.fingerprint == best.condition.validation)
    value = f"{catalog.chosen_metric.title} {score:.4f}"
    reason = f"This is seed {best.seed}, {rank} of {len(order)} on {on} ({value})."
    return Choice(best, records[best.id], reason)


def require_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SpecError(f"{out} exists already. Give a new or empty folder with --out.")


def fill(folder: Folder, choice: Choice, temperature: float | None, target: Path) -> None:
    if choice.entry.condition.origin == "checkpoint" and not choice.record.export:
        _copy_published(folder, choice, target)
    else:
        for path in filter(Path.is_file, folder.run(choice.entry.id).checked_weights().iterdir()):
            shutil.copyfile(path, target / path.name)
    if temperature is not None:
        from seedwise.models.exported.classifier import divide_logits  # it loads transformers

        divide_logits(target, temperature)
    for path in target.glob("*config.json"):
        _remove_paths(path)


def _remove_paths(path: Path) -> None:
    """transformers notes in its configuration files where it loaded the model from."""
    config = json.loads(path.read_bytes())
    if (cleaned := _without_paths(config)) != config:
        path.write_text(json.dumps(cleaned, indent=2) + "\n", encoding="utf-8")


def _without_paths(value: object) -> object:
    """A label or a token may look like a path, and is kept."""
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


def write(
    folder: Folder, choice: Choice, temperature: float | None, out: Path, texts: Mapping[str, str]
) -> None:
    """`texts` are further files, by name."""
    require_empty(out)
    target = Path(os.path.realpath(out))
    # A folder that exists is filled, not replaced: a shell may stand in it, or a disk be mounted.
    whole = target / ".export" if target.exists() else target
    with files.replacing(whole) as scratch:
        scratch.mkdir()
        fill(folder, choice, temperature, scratch)
        for name, text in texts.items():
            (scratch / name).write_text(text, encoding="utf-8")
    if whole != target:
        for path in list(whole.iterdir()):
            files.move(path, target / path.name)
        whole.rmdir()


def _copy_published(folder: Folder, choice: Choice, target: Path) -> None:
    checkpoint = scoring_jobs.checkpoint_of(folder, choice.entry, choice.record)
    labels = choice.record.labels
    SubwordTokenizer(checkpoint, recipe_of(choice.record.settings)).save(target)
    index = checkpoint.weights_folder.glob("model.safetensors.index.json")
    for path in [*checkpoint.weight_files, *index]:
        shutil.copyfile(path, target / path.name)
    config = json.loads((target / "config.json").read_bytes())
    config["id2label"] = dict(enumerate(labels))
    config["label2id"] = {label: i for i, label in enumerate(labels)}
    (target / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
