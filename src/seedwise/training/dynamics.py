"""Keeps what the training steps' own forward passes said of each row, for a data map."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seedwise.store.catalog import Streams
from seedwise.training.schedule import Schedule
from seedwise.training.streams import data_order


class Dynamics:
    """Logits stay on the device, in the order of training, so no step waits and none scatters.

    A graph can write only to a fixed place. So a batch's logits go to `_latest` within the step,
    and from there into `_seen` after it.
    """

    def __init__(self, schedule: Schedule, classes: int, device: torch.device) -> None:
        self._schedule, self._filled = schedule, 0
        epochs = math.ceil(schedule.steps / schedule.steps_per_epoch)
        self._seen = torch.zeros((epochs * schedule.rows, classes), device=device)
        self._latest = torch.empty_like(self._seen[: schedule.recipe.batch_size])

    def note(self, logits: Tensor) -> None:
        self._latest[: len(logits)].copy_(logits.detach())

    def keep(self, rows: int) -> None:
        self._seen[self._filled : self._filled + rows].copy_(self._latest[:rows])
        self._filled += rows

    def state(self) -> dict[str, Tensor]:
        return {"logits": self._seen[: self._filled]}

    def restore(self, state: dict[str, Tensor]) -> None:
        self._filled = len(state["logits"])
        self._seen[: self._filled].copy_(state["logits"])

    def probabilities(self, seeds: Streams) -> NDArray[np.float32]:
        """[epochs, rows, classes]. NaN for the rows that a last, partial epoch did not reach."""
        rows, seen = self._schedule.rows, self._seen[: self._filled].cpu().softmax(1).numpy()
        found = np.full((math.ceil(len(seen) / rows), rows, seen.shape[1]), np.nan, np.float32)
        for epoch, own in enumerate(found):
            part = seen[epoch * rows :][:rows]
            own[data_order(seeds, epoch, rows)[: len(part)]] = part
        return found
