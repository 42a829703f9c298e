"""The `model.onnx` of an export, and the packages that it needs. Imports no torch."""

import importlib.util
from functools import cached_property
from pathlib import Path

from seedwise.errors import SpecError
from seedwise.models.hub.checkpoints import Checkpoint

FILE = "model.onnx"
ENCODER_FILE = "encoder.onnx"  # in its place, for `embeddings`
PRECISIONS = {"onnx": "float32", "onnx-int8": "int8"}  # by the value of `export --as`


def require_extra() -> None:
    """Raise unless the packages of the `onnx` extra are installed."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise SpecError("ONNX needs optional packages: pip install 'seedwise[onnx]'.")


class OnnxCheckpoint(Checkpoint):
    """A checkpoint whose weights are an ONNX file."""

    @cached_property
    def _published_weights(self) -> list[Path]:
        return [self.folder / FILE]

    @cached_property
    def weight_files(self) -> list[Path]:
        return self._published_weights

    @property
    def parameters(self) -> int:
        """An estimate: the number of float32 values that would fill the file."""
        return self.weight_files[0].stat().st_size // 4
