"""Converts `pytorch_model.bin` to safetensors, using only torch's weights-only loader."""

import pickle
import shutil
import warnings
from pathlib import Path

import torch
from safetensors.torch import save_file

from seedwise.errors import ModelError
from seedwise.store.files import replacing


def convert(files: list[Path], target: Path) -> None:
    """Write a folder with one `model.safetensors`, and the `config.json` from beside `files`."""
    weights = {name: tensor for path in files for name, tensor in _load_pickle(path).items()}
    with replacing(target) as scratch:
        scratch.mkdir()
        shutil.copyfile(files[0].with_name("config.json"), scratch / "config.json")
        save_file(weights, scratch / "model.safetensors", {"format": "pt"})


def _load_pickle(path: Path) -> dict[str, torch.Tensor]:
    try:
        with warnings.catch_warnings(action="ignore"):
            stored = torch.load(path, map_location="cpu", weights_only=True)
        # Copy the tensors, since safetensors takes no tied or strided weights.
        layout = torch.contiguous_format
        return {name: tensor.clone(memory_format=layout) for name, tensor in stored.items()}
    except pickle.UnpicklingError as error:
        raise ModelError(
            f"{path} is refused by torch's weights-only loader: it is damaged, or holds more than "
            "weights and could run code. Copy it again (from git, with `git lfs pull`), or ask "
            "its makers for safetensors."
        ) from error
    except Exception as error:  # a damaged archive raises almost anything
        raise ModelError(
            f"{path} is damaged, or is not a table of named weights. Download or copy it again, "
            "or save the model with `save_pretrained`."
        ) from error
