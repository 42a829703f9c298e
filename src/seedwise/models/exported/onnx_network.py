"""Scores with an ONNX file, in ONNX Runtime on the CPU."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seedwise.models.encoders.auto_model import padded_batch
from seedwise.models.encoders.families import stored_config
from seedwise.models.exported.onnx_file import FILE
from seedwise.models.network import Arrays, Batch, Layout, Network
from seedwise.models.tokenize.tokenizer import Encoded


class OnnxNetwork(Network):
    def __init__(self, folder: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        super().__init__()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
        self._session = onnxruntime.InferenceSession(
            folder / FILE, options, ["CPUExecutionProvider"]
        )
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._padding = stored_config(folder).get("pad_token_id") or 0

    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        return padded_batch(data, rows, self._padding, "token_type_ids" in self._inputs)

    def logits(self, arrays: Arrays) -> NDArray[Any]:
        return np.asarray(self._session.run(None, {n: arrays[n] for n in self._inputs})[0])

    def forward(self, batch: Batch) -> Tensor:
        """Score one row at a time, since int8's scaling would let rows affect each other."""
        lengths = batch["attention_mask"].sum(1).tolist()
        rows = (
            self.logits({name: ids[row, None, :length].numpy() for name, ids in batch.items()})
            for row, length in enumerate(lengths)
        )
        return torch.from_numpy(np.concatenate(list(rows)))

    def save(self, folder: Path) -> None:
        raise NotImplementedError("an ONNX file is only scored")

    def size(self) -> tuple[int, int]:
        raise NotImplementedError("an ONNX file is only scored")
