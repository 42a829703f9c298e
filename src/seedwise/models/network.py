"""The interface through which the training loop uses every network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.spec.network_recipes import NetworkRecipe

R = TypeVar("R", bound=NetworkRecipe, covariant=True)
Arrays = dict[str, NDArray[Any]]
Batch = dict[str, Tensor]
# exact: as small as the pairs allow. bucketed: a few shapes recur, as CUDA graphs need.
Layout = Literal["exact", "bucketed"]


@dataclass(frozen=True)
class Blueprint(Generic[R]):
    """All that is needed to build a network, for training or from kept weights."""

    recipe: R
    labels: list[str]
    tokenizer_folder: Path  # what `Tokenizer.save` wrote; kept weights hold the same files
    weights: Path | None  # a checkpoint, a first stage's weights, or None for random weights
    seed: int = 0  # for the weights that are new
    training: Encoded | None = None
    outputs: list[int] | None = None  # each label's index in a head without usable label names
    is_onnx: bool = False  # `weights` holds an exported file


class Network(nn.Module, ABC):
    """A classifier that can batch its inputs, compute logits and save its weights."""

    cpu_batch_tokens = 2048  # the most in one batch that is scored on a CPU, with padding
    may_use_triton = False  # whether training may use our Triton kernels; the stepper sets this

    @abstractmethod
    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        """Return the arrays that `forward` takes for these rows. In training all are integers."""

    def bucket(self, data: Encoded, rows: NDArray[np.int64]) -> tuple[int, ...]:
        """Return the batch's padded token count, then any other sizes that determine its shape."""
        raise NotImplementedError(f"{type(self).__name__} has no bucketed layout")

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Return the logits, [pairs, labels]."""

    def logits_and_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the logits, and the input of the layer that computes them, [pairs, width]."""
        raise NotImplementedError(f"{type(self).__name__} cannot be trained")

    def forward_and_watch(self, batch: Batch, layer: nn.Module) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, with the input and the output of one layer."""
        calls: list[tuple[Tensor, Tensor]] = []
        with layer.register_forward_hook(lambda _, args, output: calls.append((args[0], output))):
            logits = self(batch)
        return logits, *calls[-1]

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Fill a folder that can serve as a blueprint's `tokenizer_folder` and `weights`."""

    @abstractmethod
    def size(self) -> tuple[int, int]:
        """Return the number of weights, and how many of them are word embeddings."""

    def adopt(self, weights: dict[str, Tensor]) -> None:
        """Set the trainable parameters to `weights`, in place of any half-precision copies."""
        for name, parameter in self.trainable().items():
            parameter.data = weights[name].to(parameter.device)

    def learning_rate_factors(self, recipe: NetworkRecipe) -> dict[str, float]:
        """Return each trainable weight's multiplier for the learning rate."""
        return dict.fromkeys(self.trainable(), 1.0)

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}


def decays(name: str, weight: Tensor) -> bool:
    """Whether weight decay applies to this weight. It does not apply to biases and norms."""
    return weight.ndim > 1 and "bias" not in name and "norm" not in name.lower()


def bucket_width(size: int, least: int) -> int:
    """Return the step to round `size` up by: at most an eighth of `size`, but at least `least`."""
    return max(least, 2 ** (size - 1).bit_length() // 16)


def bucketed(size: int, least: int) -> int:
    """Round `size` up to a multiple of its `bucket_width`, so that batches have few shapes."""
    return size + -size % bucket_width(size, least)
