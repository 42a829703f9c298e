"""The loss of one batch: cross-entropy and its built-in variants, or the user's own function."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from seedwise.errors import SpecError
from seedwise.labels import CONTRADICTION, NEUTRAL
from seedwise.spec.recipe import Recipe
from seedwise.training.targets import EITHER, Targets

UserLoss = Callable[[Tensor, Tensor, dict[str, Tensor]], Tensor]
_LEAST = np.float32(1e-8)  # a bias model that is certain leaves a logarithm and a sum of weights


class Loss:
    """Holds every row's targets on the device, so that a batch is named by its row numbers."""

    def __init__(
        self,
        targets: Targets,
        labels: list[str],
        recipe: Recipe,
        device: torch.device,
        own: UserLoss | None = None,
    ) -> None:
        self._classes = torch.from_numpy(targets.classes).to(device)
        self._weights = torch.from_numpy(targets.weights).to(device)
        self._columns = {k: torch.from_numpy(v).to(device) for k, v in targets.columns.items()}
        self._smoothing, self._own = recipe.label_smoothing, own
        has_either = (targets.classes == EITHER).any()
        self._either = (labels.index(NEUTRAL), labels.index(CONTRADICTION)) if has_either else None
        self._log_bias: Tensor | None = None
        self._doubts: NDArray[np.float32] | None = None  # the bias model's, of each row's label
        if targets.bias is not None and recipe.debias == "product":
            self._log_bias = torch.from_numpy(np.log(targets.bias.clip(min=_LEAST))).to(device)
        elif targets.bias is not None:
            self._doubts = (targets.bias * ~targets.right(labels)).sum(1).clip(min=_LEAST)
            self._doubts_here = torch.from_numpy(self._doubts).to(device)

    def shares(self, batches: Sequence[NDArray[np.int64]]) -> list[float]:
        """How much each batch of a step counts, so that together they are as one large batch."""
        doubts = self._doubts
        sizes = [len(rows) if doubts is None else float(doubts[rows].sum()) for rows in batches]
        return [size / sum(sizes) for size in sizes]

    def __call__(self, logits: Tensor, rows: Tensor) -> Tensor:
        """The mean over the batch."""
        logits, classes = logits.float(), self._classes[rows]
        if self._own is not None:
            columns = {name: column[rows] for name, column in self._columns.items()}
            return _checked(self._own(logits, classes, columns), len(rows)).mean()
        if self._log_bias is not None:
            logits = logits + self._log_bias[rows]
        losses = F.cross_entropy(
            logits, classes.clamp(min=0), reduction="none", label_smoothing=self._smoothing
        )
        if self._either is not None:
            either = torch.logaddexp(*(logits[:, column] for column in self._either))
            losses = torch.where(classes == EITHER, logits.logsumexp(1) - either, losses)
        losses = losses * self._weights[rows]
        if self._doubts is None:
            return losses.mean()
        doubts = self._doubts_here[rows]
        return (losses * doubts).sum() / doubts.sum()


def _checked(value: object, rows: int) -> Tensor:
    if not isinstance(value, Tensor) or value.shape not in ((), (1,), (rows,)):
        got = f"shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise SpecError(f"Your loss returned {got}. Return a tensor: one number, or one per row.")
    if not value.requires_grad:
        raise SpecError("Your loss does not depend on the logits. Do not detach them.")
    return value
