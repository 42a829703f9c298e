"""The one interface that the training loop knows."""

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
    weights: Path | None  # a checkpoint, a first stage's weights, or none to start from nothing
    seed: int = 0  # for the weights that are new
    training: Encoded | None = None
    outputs: list[int] | None = None  # where `labels` are in a head whose own names say nothing
    is_onnx: bool = False  # `weights` holds an exported file


class Network(nn.Module, ABC):
    @abstractmethod
    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        """The arrays that `forward` takes for these pairs. In training all are whole numbers."""

    def bucket(self, data: Encoded, rows: NDArray[np.int64]) -> tuple[int, ...]:
        """Its tokens in the bucketed layout, and any more that fixes a batch of so many rows."""
        raise NotImplementedError(f"{type(self).__name__} has no bucketed layout")

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Logits, [pairs, labels]."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Fill a folder that can serve as a blueprint's `tokenizer_folder` and `weights`."""

    @abstractmethod
    def size(self) -> tuple[int, int]:
        """The number of weights, and how many of them are word embeddings."""

    def adopt(self, weights: dict[str, Tensor]) -> None:
        """Take these as the trained weights, in place of any half-precision copies."""
        for name, leaf in self.trainable().items():
            leaf.data = weights[name].to(leaf.device)

    def rate_shares(self, recipe: NetworkRecipe) -> dict[str, float]:
        """The share of the learning rate that each trainable weight gets."""
        return dict.fromkeys(self.trainable(), 1.0)

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}


def decays(name: str, weight: Tensor) -> bool:
    """Weight decay spares biases and norms."""
    return weight.ndim > 1 and "bias" not in name and "norm" not in name.lower()


def bucket_width(size: int, least: int) -> int:
    """What `size` is padded to a multiple of: at most an eighth of it, so that shapes are few."""
    return max(least, 2 ** (size - 1).bit_length() // 16)


def bucketed(size: int, least: int) -> int:
    return size + -size % bucket_width(size, least)
