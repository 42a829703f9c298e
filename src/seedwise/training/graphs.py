"""The whole step as a CUDA graph, one for each shape of batch."""

import warnings
from collections.abc import Hashable

import numpy as np
import torch
from torch import Tensor

from seedwise.models.network import Arrays, Batch
from seedwise.training.steppers import FlatStepper


class GraphStepper(FlatStepper):
    """Works on the current stream, which must be the run's own and not the default one.

    With a generator and a memory pool of its own too, a run can replay beside others.
    """

    layout = "bucketed"

    def _set_up(self) -> None:
        super()._set_up()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._generator = torch.Generator(self.engine.device)
        self._numbers = torch.zeros(5, device=self.engine.device)

    def _seed(self, seed: int) -> None:
        self._generator.manual_seed(seed)

    def _launch(self, arrays: Arrays, numbers: Tensor, is_last: bool) -> None:
        row = as_one_row(arrays)
        key = (is_last, *(array.shape for array in arrays.values()))
        self._numbers.copy_(numbers.pin_memory(), non_blocking=True)
        if key not in self._graphs:
            device_row = row.to(self.engine.device)
            self._graphs[key] = self._capture(views_of(device_row, arrays), is_last), device_row
        graph, device_row = self._graphs[key]
        device_row.copy_(row.pin_memory(), non_blocking=True)
        graph.replay()

    def _capture(self, batch: Batch, is_last: bool) -> torch.cuda.CUDAGraph:
        """Warm up, undo what the warm-up did, and record the step."""
        # cuDNN would like an LSTM's weights in a buffer of its own; it copies them, which is cheap.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        state = [*self.optimizer.buffers(), self.loss_sum]
        saved = [tensor.clone() for tensor in state]
        self._work(batch, self._numbers, is_last)
        for tensor, before in zip(state, saved, strict=True):
            tensor.copy_(before)
        del saved

        # Dropout draws from the default generator, so that points at ours while recording.
        default = torch.cuda.default_generators[self.engine.device.index]
        previous, graph = default.graphsafe_get_state(), torch.cuda.CUDAGraph()
        drawn = self._generator.get_state()
        graph.register_generator_state(self._generator)
        default.graphsafe_set_state(self._generator)
        try:
            with torch.cuda.graph(graph, pool=self._pool, stream=torch.cuda.current_stream()):
                self._work(batch, self._numbers, is_last)
        finally:
            default.graphsafe_set_state(previous)
        self._generator.set_state(drawn)  # so that masks do not depend on when a graph was made
        return graph


def as_one_row(arrays: Arrays) -> Tensor:
    """A batch as one tensor, so that it reaches the GPU in one copy."""
    return torch.from_numpy(np.concatenate([array.ravel() for array in arrays.values()]))


def views_of(row: Tensor, arrays: Arrays) -> Batch:
    parts = row.split([array.size for array in arrays.values()])
    return {name: part.view(arrays[name].shape) for name, part in zip(arrays, parts, strict=True)}
