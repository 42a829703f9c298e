"""Keeps an export's folder complete in itself: its files name no path, download or code.

transformers and sentence-transformers obey many settings in a model's files. An export may come
from anyone, so it is checked before either library opens it.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from seedwise.errors import ModelError
from seedwise.models.hub import download
from seedwise.store import shareable

_LABEL_AND_TOKEN_KEYS = ("id2label", "label2id", "_token", "_tokens", "added_tokens_decoder")
_PATH_KEYS = ("name_or_path", "_file", "_files")
# These make a library open a further file, or pass any option to its loader.
_LOADING_KEY = re.compile(
    r".*_files?|tokenizer_name_or_path|transformers_weights|quantization_config"
    r"|(model|config|tokenizer|processor)_(args|kwargs)"
)
_ENCODER_MODULE = re.compile(
    r"sentence_transformers(\.\w+)+\.(Transformer|StaticEmbedding|Pooling|WeightedLayerPooling"
    r"|Dense|Normalize|LayerNorm|Dropout|CNN|LSTM)"
)


def remove_paths(folder: Path) -> None:
    """Remove the paths that transformers notes in configuration files as it loads a model."""
    for path in folder.rglob("*config*.json"):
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
        elif not (key.endswith(_PATH_KEYS) or _is_location(item)):
            cleaned[key] = _without_paths(item)
    return cleaned


def _is_location(value: object) -> bool:
    return isinstance(value, str) and shareable.is_location(value)


def require_no_outside_link(folder: Path, paths: Iterable[Path]) -> None:
    home = os.path.realpath(folder)
    for path in paths:
        if not Path(os.path.realpath(path)).is_relative_to(home):
            raise ModelError(
                f"{path} is a link to a place outside the export. If you trust it, copy the "
                "folder with `cp -rL`, which replaces links by their files, and load the copy."
            )


def require_plain_transformer(folder: Path, with_tokenizer: bool) -> None:
    """Raise unless transformers would read only this folder's safetensors and settings."""
    for path in [*folder.glob("adapter_*"), *folder.glob("pytorch_model*.bin")]:
        raise ModelError(f"{path} is not part of an export, and is not loaded. Remove it.")
    download.weight_names(folder)  # raises if the index of the shards names another folder
    for path in folder.glob("*config*.json" if with_tokenizer else "config.json"):
        for key in _loading_keys(json.loads(path.read_bytes())):
            raise ModelError(
                f'{path} sets "{key}", which could load code or files from outside the export. '
                "Export the model again."
            )


def require_plain_encoder(folder: Path) -> None:
    """Raise unless sentence-transformers would use only its usual modules, from this folder."""
    modules = download.encoder_modules(folder)  # raises if a module is outside the folder
    for module in modules:
        if not _ENCODER_MODULE.fullmatch(module.type):
            raise ModelError(
                f"The encoder has the module {module.type!r:.80}. An export may have only the "
                "plain layers of sentence-transformers, since others can load further code. "
                "Choose another encoder."
            )
    for subfolder in {"", *(module.path for module in modules)}:
        require_plain_transformer(folder / subfolder, with_tokenizer=True)


def _loading_keys(settings: object) -> Iterator[str]:
    """Yield the keys, at any depth, that name a file, a loader's option or a kernel on the Hub."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        names_kernel = "implementation" in key and "/" in json.dumps(value)
        if names_kernel or (value and _LOADING_KEY.fullmatch(key)):
            yield key
        elif not key.endswith(_LABEL_AND_TOKEN_KEYS):
            yield from _loading_keys(value)
