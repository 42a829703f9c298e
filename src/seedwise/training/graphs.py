"""Runs the whole training step as a CUDA graph, with one graph for each shape of batch."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from seedwise.models.network import Arrays, Batch
from seedwise.training.steppers import FlatStepper, Rows

_SCALARS = 5  # the optimiser's four, and the batch's weight in its step
_HEADER = 4  # the int64 values that store those float32 scalars


class GraphStepper(FlatStepper):
    """Trains by replaying CUDA graphs. The current stream must be the run's, not the default.

    The run also has a separate generator and memory pool, so it can replay beside other runs. All
    graphs are kept to the end, since dropping one would free the cuBLAS workspace that they share.
    """

    layout = "bucketed"

    def _set_up(self) -> None:
        super()._set_up()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._generator = torch.Generator(self.engine.device)

    def prepare(self, steps: Iterable[Sequence[Rows]]) -> None:
        """Capture a graph for each batch shape, largest first, so the others reuse its memory."""
        shapes = {
            (self.network.bucket(self._data, rows), len(rows), i == len(batches) - 1): rows
            for batches in steps
            for i, rows in enumerate(batches)
        }
        inputs = []
        for (_, _, is_last), rows in sorted(shapes.items(), reverse=True):
            arrays = self._collate(rows)
            packed = _pack(arrays, [1.0] * _SCALARS).to(self.engine.device)
            inputs.append((arrays, packed, is_last))
        # Warm all shapes up first, so that warm-up and graphs never hold memory at the same time.
        self._warm_up([_unpack(packed, arrays) for arrays, packed, _ in inputs])
        for arrays, packed, is_last in inputs:
            graph = self._capture(*_unpack(packed, arrays), is_last)
            self._graphs[_graph_key(arrays, is_last)] = graph, packed

    def _seed(self, seed: int) -> None:
        self._generator.manual_seed(seed)

    def _launch(self, arrays: Arrays, scalars: list[float], is_last: bool) -> None:
        """Copy the batch into the inputs of the graph for its shape, and replay that graph."""
        graph, packed = self._graphs[_graph_key(arrays, is_last)]
        packed.copy_(_pack(arrays, scalars).pin_memory(), non_blocking=True)
        graph.replay()

    def _warm_up(self, batches: list[tuple[Batch, Tensor]]) -> None:
        """Run each batch with no update, as libraries cannot compile or allocate in a capture."""
        before = self.loss_sum.clone()
        for batch, scalars in batches:
            self._gradients(batch, scalars)
        self.loss_sum.copy_(before)
        self.optimizer.warm_up(scalars)

    def _capture(self, batch: Batch, scalars: Tensor, is_last: bool) -> torch.cuda.CUDAGraph:
        # Dropout draws from the default generator, so point that at the run's while capturing.
        default = torch.cuda.default_generators[self.engine.device.index]
        previous, graph = default.graphsafe_get_state(), torch.cuda.CUDAGraph()
        if torch.__version__ < "2.14":  # later releases do it themselves, and drop the method
            graph.register_generator_state(self._generator)
        default.graphsafe_set_state(self._generator)
        try:
            with torch.cuda.graph(graph, pool=self._pool, stream=torch.cuda.current_stream()):
                self._run_batch(batch, scalars, is_last)
        finally:
            default.graphsafe_set_state(previous)
        return graph


def _graph_key(arrays: Arrays, is_last: bool) -> Hashable:
    return (is_last, *(array.shape for array in arrays.values()))


def _pack(arrays: Arrays, scalars: list[float]) -> Tensor:
    """Pack a batch and its scalars into one tensor, so that they reach the GPU in one copy."""
    header = np.zeros(_HEADER, np.int64)
    header.view(np.float32)[:_SCALARS] = scalars
    return torch.from_numpy(np.concatenate([header, *arrays.values()], axis=None))


def _unpack(packed: Tensor, arrays: Arrays) -> tuple[Batch, Tensor]:
    """Return the batch and the scalars, as views of a tensor from `_pack`."""
    header, *parts = packed.split([_HEADER, *(array.size for array in arrays.values())])
    batch = {name: part.view(arrays[name].shape) for name, part in zip(arrays, parts, strict=True)}
    return batch, header.view(torch.float32)[:_SCALARS]
