"""The whole step as a CUDA graph, one for each shape of batch."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from seedwise.models.network import Arrays, Batch
from seedwise.training.steppers import FlatStepper, Rows

_NUMBERS = 5  # the optimiser's four, and the batch's share of its step
_HEADER = 4  # whole numbers that hold their bits


class GraphStepper(FlatStepper):
    """Works on the current stream, which must be the run's own and not the default one.

    With a generator and a memory pool of its own too, a run can replay beside others. No graph is
    dropped before the rest, since that would free the cuBLAS workspace that they all use.
    """

    layout = "bucketed"

    def _set_up(self) -> None:
        super()._set_up()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self._generator = torch.Generator(self.engine.device)

    def prepare(self, steps: Iterable[Sequence[Rows]]) -> None:
        """Captures every shape, the largest first: only then can the others reuse its memory."""
        shapes = {
            (self.network.bucket(self._data, rows), len(rows), i == len(batches) - 1): rows
            for batches in steps
            for i, rows in enumerate(batches)
        }
        inputs = []
        for (_, _, is_last), rows in sorted(shapes.items(), reverse=True):
            arrays = self._arrays(rows)
            row = _as_one_row(arrays, [1.0] * _NUMBERS).to(self.engine.device)
            inputs.append((arrays, row, is_last))
        # All before the first capture, so that their memory and the graphs' are never both held.
        self._warm_up([_views_of(row, arrays) for arrays, row, _ in inputs])
        for arrays, row, is_last in inputs:
            graph = self._capture(*_views_of(row, arrays), is_last)
            self._graphs[_shape(arrays, is_last)] = graph, row

    def _seed(self, seed: int) -> None:
        self._generator.manual_seed(seed)

    def _launch(self, arrays: Arrays, numbers: list[float], is_last: bool) -> None:
        graph, row = self._graphs[_shape(arrays, is_last)]
        row.copy_(_as_one_row(arrays, numbers).pin_memory(), non_blocking=True)
        graph.replay()

    def _warm_up(self, batches: list[tuple[Batch, Tensor]]) -> None:
        """Lets libraries compile and allocate, which a capture forbids. No weight moves."""
        before = self.loss_sum.clone()
        for batch, numbers in batches:
            self._gradients(batch, numbers)
        self.loss_sum.copy_(before)
        self.optimizer.warm_up(numbers)

    def _capture(self, batch: Batch, numbers: Tensor, is_last: bool) -> torch.cuda.CUDAGraph:
        # Dropout draws from the default generator, so that points at ours while recording.
        default = torch.cuda.default_generators[self.engine.device.index]
        previous, graph = default.graphsafe_get_state(), torch.cuda.CUDAGraph()
        if torch.__version__ < "2.14":  # later releases do it themselves, and drop the method
            graph.register_generator_state(self._generator)
        default.graphsafe_set_state(self._generator)
        try:
            with torch.cuda.graph(graph, pool=self._pool, stream=torch.cuda.current_stream()):
                self._work(batch, numbers, is_last)
        finally:
            default.graphsafe_set_state(previous)
        return graph


def _shape(arrays: Arrays, is_last: bool) -> Hashable:
    return (is_last, *(array.shape for array in arrays.values()))


def _as_one_row(arrays: Arrays, numbers: list[float]) -> Tensor:
    """A batch and its numbers as one tensor, so that they reach the GPU in one copy."""
    header = np.zeros(_HEADER, np.int64)
    header.view(np.float32)[:_NUMBERS] = numbers
    return torch.from_numpy(np.concatenate([header, *arrays.values()], axis=None))


def _views_of(row: Tensor, arrays: Arrays) -> tuple[Batch, Tensor]:
    header, *parts = row.split([_HEADER, *(array.size for array in arrays.values())])
    batch = {name: part.view(arrays[name].shape) for name, part in zip(arrays, parts, strict=True)}
    return batch, header.view(torch.float32)[:_NUMBERS]
