"""The loss of one batch: cross-entropy and its built-in variants, or the user's own function."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from seedwise.errors import SpecError
from seedwise.labels import CONTRADICTION, NEUTRAL
from seedwise.training.targets import EITHER, Targets

UserLoss = Callable[[Tensor, Tensor, dict[str, Tensor]], Tensor]


class Loss:
    """Holds every row's targets on the device, so that a batch is named by its row numbers."""

    def __init__(
        self,
        targets: Targets,
        labels: list[str],
        smoothing: float,
        device: torch.device,
        own: UserLoss | None = None,
    ) -> None:
        self._classes = torch.from_numpy(targets.classes).to(device)
        self._weights = torch.from_numpy(targets.weights).to(device)
        self._columns = {k: torch.from_numpy(v).to(device) for k, v in targets.columns.items()}
        self._smoothing, self._own = smoothing, own
        has_either = (targets.classes == EITHER).any()
        self._either = (labels.index(NEUTRAL), labels.index(CONTRADICTION)) if has_either else None

    def __call__(self, logits: Tensor, rows: Tensor) -> Tensor:
        """The mean over the batch."""
        logits, classes = logits.float(), self._classes[rows]
        if self._own is not None:
            columns = {name: column[rows] for name, column in self._columns.items()}
            return _checked(self._own(logits, classes, columns), len(rows)).mean()
        losses = F.cross_entropy(
            logits, classes.clamp(min=0), reduction="none", label_smoothing=self._smoothing
        )
        if self._either is not None:
            either = torch.logaddexp(*(logits[:, column] for column in self._either))
            losses = torch.where(classes == EITHER, logits.logsumexp(1) - either, losses)
        return (losses * self._weights[rows]).mean()


def _checked(value: object, rows: int) -> Tensor:
    if not isinstance(value, Tensor) or value.shape not in ((), (1,), (rows,)):
        got = f"shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise SpecError(f"Your loss returned {got}. Return a tensor: one number, or one per row.")
    if not value.requires_grad:
        raise SpecError("Your loss does not depend on the logits. Do not detach them.")
    return value
