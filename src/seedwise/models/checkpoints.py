"""Finds a Hugging Face checkpoint and says what is in it, without loading torch."""

import hashlib
import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from seedwise.errors import ModelError
from seedwise.labels import nli_name

_VOCABULARIES = ["vocab.txt", "vocab.json", "merges.txt", "*.model", "*.codes"]
_TOKENIZER_SETTINGS = ["tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"]
# These number positions from the padding id plus one, which leaves them fewer than they list.
_OFFSET_POSITIONS = {"roberta", "xlm-roberta", "camembert", "longformer", "mpnet"}
_WEIGHTS = ["model.safetensors", "model-*-of-*.safetensors"]
_DOWNLOADED = [
    *["config.json", "tokenizer.json", "model.safetensors.index.json"],
    *[*_VOCABULARIES, *_TOKENIZER_SETTINGS, *_WEIGHTS],
]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        path = self.folder / "config.json"
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise ModelError(
                f"{path} is missing or damaged. Give a folder that `save_pretrained` wrote."
            ) from error

    @cached_property
    def weight_files(self) -> list[Path]:
        for pattern in _WEIGHTS:
            if found := sorted(self.folder.glob(pattern)):
                return found
        raise ModelError(
            f"{self.name} has no model.safetensors, and seedwise never opens pickled weights. If "
            "you trust it, load it with transformers, call `save_pretrained(FOLDER)` on the model "
            "and the tokenizer, and give that folder."
        )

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
    def parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    @property
    def longest_input(self) -> int | None:
        positions = self.config.get("max_position_embeddings") or self.config.get("n_positions")
        if positions and self.config.get("model_type") in _OFFSET_POSITIONS:
            positions -= self.config.get("pad_token_id", 1) + 1
        return int(positions) if positions else None

    def require_room(self, max_length: int) -> None:
        if self.longest_input and max_length > self.longest_input:
            raise ModelError(
                f"max_length is {max_length}, but {self.name} takes {self.longest_input} tokens. "
                "Lower it."
            )

    @property
    def labels(self) -> list[str]:
        """What the checkpoint calls its outputs, with NLI names spelled our way."""
        by_position = {int(i): str(name) for i, name in (self.config.get("id2label") or {}).items()}
        return [nli_name(name) or name for _, name in sorted(by_position.items())]

    def outputs_for(self, labels: list[str]) -> list[int] | None:
        """Where each of `labels` is among the outputs; None unless they name the same classes."""
        if sorted(self.labels) == sorted(labels):
            return [self.labels.index(label) for label in labels]
        own = [name.lower() for name in self.labels]
        wanted = [(nli_name(name) or name).lower() for name in labels]
        if sorted(own) != sorted(wanted) or len(set(own)) < len(own):
            return None
        return [own.index(name) for name in wanted]

    @cached_property
    def tokenizer_files(self) -> list[Path]:
        found = self._matching(["tokenizer.json"]) or self._matching(_VOCABULARIES)
        if not found:
            raise ModelError(
                f"{self.name} has no tokenizer files. Save the tokenizer into the same folder."
            )
        return found + self._matching(_TOKENIZER_SETTINGS)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights, configuration and tokenizer, wherever they are kept."""
        incidental = ("_name_or_path", "transformers_version")
        config = {key: value for key, value in self.config.items() if key not in incidental}
        parts = [_sha256(path) for path in [*self.weight_files, *self.tokenizer_files]]
        return hashlib.sha256(json.dumps([config, parts], sort_keys=True).encode()).hexdigest()[:16]

    def _matching(self, patterns: list[str]) -> list[Path]:
        return [path for pattern in patterns for path in sorted(self.folder.glob(pattern))]


def find(name: str, revision: str | None, base: Path) -> Checkpoint:
    """A folder, or else a Hub model, downloaded if it is not in the cache."""
    checkpoint = _in_folder(name, base) or Checkpoint(
        name, _snapshot(name, revision, quiet=at_hand(name, revision, base))
    )
    _ = checkpoint.config, checkpoint.shapes, checkpoint.tokenizer_files  # each raises if unusable
    return checkpoint


def at_hand(name: str, revision: str | None, base: Path) -> bool:
    """Whether `find` has no weights to download."""
    from huggingface_hub import try_to_load_from_cache

    return _in_folder(name, base) is not None or any(
        isinstance(try_to_load_from_cache(name, file, revision=revision), str)
        for file in ("model.safetensors", "model.safetensors.index.json")
    )


def hub_parameters(name: str, revision: str | None) -> int | None:
    """A Hub model's rough size, without its weights. None where the Hub does not tell."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    _snapshot(name, revision, quiet=True, patterns=["config.json"])
    try:
        size = get_hf_file_metadata(hf_hub_url(name, "model.safetensors", revision=revision)).size
    except Exception:  # sharded weights, or any of the HTTP client's errors
        return None
    return size // 4 if size else None


def _in_folder(name: str, base: Path) -> Checkpoint | None:
    path = base / Path(name).expanduser()
    if path.is_dir():
        return Checkpoint(name, path.resolve())
    if not re.fullmatch(r"(\w[\w.-]*/)?\w([\w.-]*\w)?", name) or re.search(r"--|\.\.", name):
        raise ModelError(f"There is no folder {path}. Give a model's folder or its Hub name.")
    return None


def _snapshot(
    name: str, revision: str | None, quiet: bool, patterns: list[str] = _DOWNLOADED
) -> Path:
    """Asks the Hub even if files are cached, since another program may have fetched only some."""
    from huggingface_hub import snapshot_download, utils

    hushed = quiet and not utils.are_progress_bars_disabled()
    if hushed:
        utils.disable_progress_bars()
    try:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=patterns, ignore_patterns=["*/*"]
            )
        )
    except Exception as error:  # the Hub client's errors share no base with its HTTP client's
        reason = next(iter(str(error).strip().splitlines()), "")
        raise ModelError(
            f'"{name}" is not a folder, and the Hugging Face Hub did not give it '
            f"({type(error).__name__}: {reason:.160}). Check the spelling; log in with `hf auth "
            "login` if it is private; or, without internet, give a folder that holds it."
        ) from error
    finally:
        if hushed:
            utils.enable_progress_bars()


def _sha256(path: Path) -> str:
    target = path.resolve()
    if target.parent.name == "blobs" and len(target.name) == 64:
        return target.name  # the Hub's cache names large files by this very hash
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
