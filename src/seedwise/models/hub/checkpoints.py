"""Finds a Hugging Face checkpoint and reads its metadata. Only pickled weights need torch."""

import hashlib
import json
import logging
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from seedwise.data.cache import cache_dir, locked
from seedwise.errors import ModelError
from seedwise.labels import nli_name
from seedwise.models.hub import download
from seedwise.wording import listing

logger = logging.getLogger(__name__)

# These count positions from the padding id plus one, so they take fewer tokens than they list.
_OFFSET_POSITIONS = {"roberta", "xlm-roberta", "camembert", "longformer", "mpnet"}
_ONNX_REFUSAL = (
    "is an ONNX model, and seedwise runs only its own exports, as --model NAME-onnx. Give the "
    "transformers checkpoint that it was made from, or `seedwise import` its predictions."
)


@dataclass(frozen=True)
class Checkpoint:
    """A pretrained model's folder, with its configuration, weight files and tokenizer files."""

    name: str
    folder: Path
    is_local: bool = False  # the user named a folder, and not a model on the Hub

    @cached_property
    def config(self) -> dict[str, Any]:
        path = self.folder / "config.json"
        if not path.exists():
            self._refuse_adapter_or_onnx()
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise ModelError(
                f"{path} is missing or damaged. Give a folder that `save_pretrained` wrote."
            ) from error

    @cached_property
    def _published_weights(self) -> list[Path]:
        """The weight files as they are in the folder, before any conversion."""
        paths = [self.folder / name for name in download.weight_names(self.folder)]
        if missing := [path.name for path in paths if not path.exists()]:
            raise ModelError(
                f"{self.name} lacks the weight files {listing(missing, most=3)}. "
                "Download or copy the model again."
            )
        if paths:
            return paths
        self._refuse_adapter_or_onnx()
        raise ModelError(
            f"{self.name} has neither model.safetensors nor pytorch_model.bin, nor shards with "
            f"their {download.INDEX}. Give a checkpoint with PyTorch weights, as "
            "`save_pretrained` writes it."
        )

    def _refuse_adapter_or_onnx(self) -> None:
        if (self.folder / "adapter_config.json").exists():
            raise ModelError(
                f"{self.name} is a PEFT adapter, not a whole model. Load it with peft, call "
                "`merge_and_unload()`, and save the result and the tokenizer into a new folder."
            )
        if self._glob(["*.onnx", "onnx/*.onnx"]):
            raise ModelError(f"{self.name} {_ONNX_REFUSAL}")

    @cached_property
    def weight_files(self) -> list[Path]:
        """The weights as safetensors. Pickled weights are converted once, into the user's cache."""
        if self._published_weights[0].suffix == ".safetensors":
            return self._published_weights
        converted = conversions_folder() / self.fingerprint / "model.safetensors"
        if not _is_valid_safetensors(converted):
            from seedwise.models.hub import pickles

            with locked(converted.parent):
                if not _is_valid_safetensors(converted):
                    logger.info(
                        f"Converting the weights of {self.name} to safetensors. This is done only "
                        "once."
                    )
                    pickles.convert(self._published_weights, converted.parent)
        return [converted]

    @property
    def weights_folder(self) -> Path:
        """The folder that holds `weight_files` and the configuration."""
        return self.weight_files[0].parent

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        shapes: dict[str, list[int]] = {}
        for path in self.weight_files:
            try:
                with safe_open(path, "np") as file:
                    names = file.keys()
                    shapes |= {name: file.get_slice(name).get_shape() for name in names}
            except (SafetensorError, OSError) as error:
                raise ModelError(f"{path} is damaged. Download or copy it again.") from error
        return shapes

    @property
    def model_type(self) -> str | None:
        return self.config.get("model_type")

    @property
    def layers(self) -> int | None:
        return self.text_setting("num_hidden_layers", "n_layers", "n_layer")

    def text_setting(self, *names: str) -> int | None:
        """Return the first of these config values that is set, looking in `text_config` too."""
        config = self.config | (self.config.get("text_config") or {})
        return next((int(config[name]) for name in names if config.get(name) is not None), None)

    @property
    def parameters(self) -> int:
        """The number of values in the stored weights."""
        return sum(math.prod(shape) for shape in self.shapes.values())

    @property
    def longest_input(self) -> int | None:
        """The most tokens that the model accepts, or None if its configuration gives no limit."""
        positions = self.text_setting("max_position_embeddings", "n_positions")
        if positions and self.model_type in _OFFSET_POSITIONS:
            positions -= self.config.get("pad_token_id", 1) + 1
        return int(positions) if positions else None

    def require_max_length(self, max_length: int) -> None:
        if self.longest_input and max_length > self.longest_input:
            raise ModelError(
                f"max_length is {max_length}, but {self.name} takes at most {self.longest_input} "
                "tokens. Lower max_length."
            )

    @property
    def labels(self) -> list[str]:
        """The names of the checkpoint's outputs, with NLI labels in our standard spelling."""
        by_position = {int(i): str(name) for i, name in (self.config.get("id2label") or {}).items()}
        return [nli_name(name) or name for _, name in sorted(by_position.items())]

    def outputs_for(self, labels: list[str]) -> list[int] | None:
        """Return each label's index among the outputs, or None if the classes differ."""
        if sorted(self.labels) == sorted(labels):
            return [self.labels.index(label) for label in labels]
        output_names = [name.lower() for name in self.labels]
        wanted = [(nli_name(name) or name).lower() for name in labels]
        if sorted(output_names) != sorted(wanted) or len(set(output_names)) < len(output_names):
            return None
        return [output_names.index(name) for name in wanted]

    @cached_property
    def tokenizer_files(self) -> list[Path]:
        files = self._glob(["tokenizer.json"]) or self._glob(download.VOCABULARIES)
        if not files:
            raise ModelError(
                f"{self.name} has no tokenizer files. Save the tokenizer into the same folder."
            )
        return files + self._glob(download.TOKENIZER_SETTINGS)

    @cached_property
    def chat_template(self) -> object:
        """The tokenizer's stored chat template, or None. `fingerprint` may not cover it."""
        try:
            if (path := self.folder / download.CHAT_TEMPLATE).exists():
                return path.read_text(encoding="utf-8")
            settings = self._glob(["tokenizer_config.json", download.PROCESSOR_CHAT_TEMPLATE])
            templates = (json.loads(path.read_bytes()).get("chat_template") for path in settings)
            return next(filter(None, templates), None)
        except (OSError, ValueError, AttributeError) as error:
            raise ModelError(
                f"{self.name}'s tokenizer is damaged. Download or copy it again."
            ) from error

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, configuration and tokenizer, wherever they are kept."""
        incidental = ("_name_or_path", "transformers_version")
        config = {key: value for key, value in self.config.items() if key not in incidental}
        parts = [file_hash(path) for path in [*self._published_weights, *self.tokenizer_files]]
        return hashlib.sha256(json.dumps([config, parts], sort_keys=True).encode()).hexdigest()[:16]

    def _glob(self, patterns: list[str]) -> list[Path]:
        return [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]


def find(name: str, revision: str | None, base: Path) -> Checkpoint:
    """Return the checkpoint in a folder, or else from the Hub, downloading it if need be."""
    checkpoint = _find_local(name, base) or Checkpoint(name, download.snapshot(name, revision))
    _ = checkpoint.config, checkpoint.shapes, checkpoint.tokenizer_files  # each raises if unusable
    return checkpoint


def is_available_locally(name: str, revision: str | None, base: Path) -> bool:
    """Whether `find` can do without downloading weights."""
    return (_find_local(name, base) or download.cached_folder(name, revision)) is not None


def conversions_folder() -> Path:
    """Return the cache folder for weights that were converted from pickles to safetensors."""
    return cache_dir().absolute() / "checkpoints"


def _find_local(name: str, base: Path) -> Checkpoint | None:
    path = base / Path(name).expanduser()
    if path.is_dir():
        return Checkpoint(name, path.resolve(), is_local=True)
    if path.is_file() and path.suffix.lower() == ".onnx":
        raise ModelError(f"{name} {_ONNX_REFUSAL}")
    if path.is_file() and path.suffix:
        raise ModelError(f"{name} is a file. Give the model's folder, which has its config.json.")
    if not re.fullmatch(r"(\w[\w.-]*/)?\w([\w.-]*\w)?", name) or re.search(r"--|\.\.", name):
        raise ModelError(f"There is no folder {path}. Give a model's folder or its Hub name.")
    return None


def _is_valid_safetensors(path: Path) -> bool:
    try:
        with safe_open(path, "np"):
            return True
    except (SafetensorError, OSError):
        return False


def file_hash(path: Path) -> str:
    """Return the SHA-256 of a file."""
    target = path.resolve()
    if target.parent.name == "blobs" and len(target.name) == 64:
        return target.name  # the Hub's cache names large files by their SHA-256
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
