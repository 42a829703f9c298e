"""A transformer's word embeddings. Only the rows of tokens in the training set are trained."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class WordTable(nn.Module):
    """Word embeddings that train only the rows in use, with the result of training all rows.

    A row that gets no gradient is changed by AdamW's decay alone, and every such row by the same
    factor. So `weight` holds the trained rows and then one row of ones that is never looked up:
    the optimiser decays that row with the rest, so it always equals the factor.
    """

    pretrained: Tensor  # the whole table before training
    slots: Tensor  # each token's row in `weight`, or -1

    def __init__(self, table: Tensor, trainable_ids: Tensor, padding: int | None) -> None:
        super().__init__()
        slots = torch.full((len(table),), -1)
        slots[trainable_ids] = torch.arange(len(trainable_ids))
        self.register_buffer("pretrained", table, persistent=False)
        self.register_buffer("slots", slots, persistent=False)
        self.weight = nn.Parameter(torch.cat([table[trainable_ids], torch.ones_like(table[:1])]))
        # As in transformers, the padding token learns nothing even where a text spells it out.
        self._padding = None if padding is None or slots[padding] < 0 else int(slots[padding])

    def forward(self, ids: Tensor) -> Tensor:
        slots = self.slots[ids]
        if torch.is_grad_enabled():
            return F.embedding(slots, self.weight, self._padding)
        decayed = F.embedding(ids, self.pretrained) * self.weight[-1]
        if len(self.weight) == 1:  # no row is trained, as in a network that is loaded to predict
            return decayed
        return torch.where(slots[:, None] < 0, decayed, F.embedding(slots.clamp(0), self.weight))

    @torch.no_grad()
    def full_table(self) -> Tensor:
        """Return the whole trained table. It is built on the CPU, so saving needs no GPU memory."""
        weight = self.weight.cpu()
        table = self.pretrained.to("cpu", copy=True).mul_(weight[-1])
        slots = self.slots.cpu()
        table[slots >= 0] = weight[slots[slots >= 0]]
        return table
