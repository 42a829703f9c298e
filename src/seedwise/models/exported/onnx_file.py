"""An export's `model.onnx`, without torch: its place, and the extra that it needs."""

import importlib.util
from functools import cached_property
from pathlib import Path

from seedwise.errors import SpecError
from seedwise.models.hub.checkpoints import Checkpoint

FILE = "model.onnx"
PRECISIONS = {"onnx": "float32", "onnx-int8": "int8"}  # by the value of `export --as`


def require_extra() -> None:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise SpecError("ONNX needs an extra: pip install 'seedwise[onnx]'.")


class OnnxCheckpoint(Checkpoint):
    """A tokenizer and a configuration as usual, with the ONNX file in the weights' place."""

    @cached_property
    def _published_weights(self) -> list[Path]:
        return [self.folder / FILE]

    @cached_property
    def weight_files(self) -> list[Path]:
        return self._published_weights

    @property
    def parameters(self) -> int:
        """As many as would take its room in float32."""
        return self.weight_files[0].stat().st_size // 4
