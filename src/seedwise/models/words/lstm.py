"""Bidirectional LSTMs over premises and hypotheses: one built on `nn.LSTM`, and a faster one."""

from typing import Any

import torch
from torch import Tensor, nn

from seedwise.models.kernels import Rearrangement, linear


class BiLstm(nn.Module):
    """A bidirectional LSTM that reverses each sentence within its length, so padding comes last.

    That equals a bidirectional LSTM on packed sequences, but needs no lengths on the host.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.ahead = nn.LSTM(inputs, hidden, batch_first=True)
        self.back = nn.LSTM(inputs, hidden, batch_first=True)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """Map [sentences, words, inputs] to [sentences, words, 2 × hidden], ignoring padding."""
        # Always run in float32. Under bf16 autocast cuDNN's LSTM would use fp16, which needs loss
        # scaling, and a bf16 run has none.
        # oneDNN's LSTM has no half precision at all on a processor without AVX-512.
        with torch.autocast(x.device.type, enabled=False):
            return self._run_both_directions(x.float(), mask)

    def _run_both_directions(self, x: Tensor, mask: Tensor) -> Tensor:
        reversal = _reversal_index(mask).flatten()

        def reverse(rows: Tensor) -> Tensor:
            return rows.flatten(0, 1).index_select(0, reversal).view(rows.shape)

        return torch.cat([self.ahead(x)[0], reverse(self.back(reverse(x))[0])], -1)

    def encode_pair(
        self, a: Tensor, b: Tensor, a_mask: Tensor, b_mask: Tensor
    ) -> tuple[Tensor, ...]:
        """Run the LSTM over premises `a` and hypotheses `b`, and return the states of both."""
        if a.shape == b.shape:
            return tuple(self(torch.cat([a, b]), torch.cat([a_mask, b_mask])).chunk(2))
        return self(a, a_mask), self(b, b_mask)


class FastBiLstm(BiLstm):
    """A faster `BiLstm` that runs both texts and both directions in one loop over the words.

    Its weights and results are the same. Only the product with the hidden state is computed word
    by word. On a CPU, sentences that have ended leave the batch.
    """

    def encode_pair(
        self, a: Tensor, b: Tensor, a_mask: Tensor, b_mask: Tensor
    ) -> tuple[Tensor, ...]:
        if a.shape == b.shape:
            return super().encode_pair(a, b, a_mask, b_mask)
        pairs, longest = len(a), max(a.shape[1], b.shape[1])
        x, mask = a.new_zeros(2 * pairs, longest, a.shape[2]), a_mask.new_zeros(2 * pairs, longest)
        x[:pairs, : a.shape[1]], x[pairs:, : b.shape[1]] = a, b
        mask[:pairs, : a.shape[1]], mask[pairs:, : b.shape[1]] = a_mask, b_mask
        first, second = self(x, mask).chunk(2)
        return first[:, : a.shape[1]], second[:, : b.shape[1]]

    def encode_lanes(self, x: Tensor, is_empty: Tensor) -> Tensor:
        """Map [slots, inputs] to [slots, 2 × hidden]. `is_empty` is [steps, lanes].

        An empty slot closes all gates, so the next sentence starts from a state of zeros.
        """
        (steps, lanes), is_empty = is_empty.shape, is_empty.view(-1, 1)
        with torch.autocast(x.device.type, enabled=False):  # as in `forward`
            gates = self._input_gates([x.float(), x.float().flip(0)])
            gates = gates.masked_fill(torch.stack([is_empty, is_empty.flip(0)]), -torch.inf)
            ahead, back = _run_recurrence(gates, self._recurrent_weights(), [lanes] * steps)
            return torch.cat([ahead, back.flip(0)], 1)

    def _input_gates(self, words_by_direction: list[Tensor]) -> Tensor:
        """Return the inputs' part of the gates, [2, words, 4 × hidden]."""
        lstms: tuple[Any, ...] = self.ahead, self.back  # Any: torch adds their weights dynamically
        gates = [
            linear(words, lstm.weight_ih_l0, lstm.bias_ih_l0 + lstm.bias_hh_l0)
            for lstm, words in zip(lstms, words_by_direction, strict=True)
        ]
        return torch.stack(gates)

    def _recurrent_weights(self) -> Tensor:
        """Return both directions' weights for the hidden state, [2, 4 × hidden, hidden]."""
        return torch.stack([lstm.get_parameter("weight_hh_l0") for lstm in (self.ahead, self.back)])

    def _run_both_directions(self, x: Tensor, mask: Tensor) -> Tensor:
        order, inverse, step_sizes = _reading_order(mask)
        words = x.flatten(0, 1)
        gates = self._input_gates(
            [Rearrangement(index, undo)(words) for index, undo in zip(order, inverse, strict=True)]
        )
        states = _run_recurrence(gates, self._recurrent_weights(), step_sizes)
        directions = [
            Rearrangement(undo, index)(direction_states)
            for direction_states, index, undo in zip(states, order, inverse, strict=True)
        ]
        return torch.cat(directions, 1).view(*mask.shape, -1)


def _reversal_index(mask: Tensor) -> Tensor:
    """Return the flat index, [sentences, words], that reverses each sentence."""
    positions = torch.arange(mask.shape[1], device=mask.device)
    reversal = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
    return reversal + torch.arange(len(mask), device=mask.device)[:, None] * len(positions)


def _reading_order(mask: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """Return each direction's order of words, its inverse, and the number of words in each step."""
    ahead = torch.arange(mask.numel(), device=mask.device).view(mask.shape)
    order = torch.stack([ahead, _reversal_index(mask)])  # [2, sentences, words]
    if not mask.is_cpu:  # counting would wait for the device
        sentences, words = mask.shape
        inverse = order % words * sentences + order // words
        return order.mT.flatten(1), inverse.flatten(1), [sentences] * words
    longest_first = mask.sum(1).argsort(descending=True, stable=True)
    order = order[:, longest_first].mT[:, mask[longest_first].T]
    slots = torch.arange(order.shape[1]).expand_as(order)
    inverse = order.new_zeros(2, mask.numel()).scatter_(1, order, slots)
    return order, inverse, [count for count in mask.sum(0).tolist() if count]


def _run_recurrence(gates: Tensor, weights: Tensor, step_sizes: list[int]) -> Tensor:
    """Compute the hidden states from the inputs' part of the gates, [2, words, 4 × hidden]."""
    previous_states: list[Tensor] = []
    gates, transposed = _WeightGradient.apply(gates, weights, previous_states), weights.detach().mT
    if step_sizes[0] == step_sizes[-1]:  # then one copy makes every step's gates contiguous
        steps = gates.unflatten(1, (len(step_sizes), -1)).transpose(0, 1).contiguous().unbind()
    else:
        steps = gates.split(step_sizes, 1)
    hidden = cell = gates.new_zeros(2, step_sizes[0], weights.shape[2])
    states = []
    for step_gates in steps:
        if step_gates.shape[1] < hidden.shape[1]:
            hidden, cell = hidden[:, : step_gates.shape[1]], cell[:, : step_gates.shape[1]]
        previous_states.append(hidden.detach())
        hidden, cell = _lstm_cell(step_gates, hidden @ transposed, cell)
        states.append(hidden)
    return torch.cat(states, 1)


def _lstm_cell(input_gates: Tensor, hidden_gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    if cell.device.type == "cuda":  # as `nn.LSTMCell` does there
        rows = (part.flatten(0, 1) for part in (input_gates, hidden_gates, cell))
        hidden, new_cell, _ = torch.ops.aten._thnn_fused_lstm_cell(*rows)
        return hidden.view(cell.shape), new_cell.view(cell.shape)
    input_gate, forget_gate, candidate, output_gate = (input_gates + hidden_gates).chunk(4, -1)
    new_cell = torch.addcmul(forget_gate.sigmoid() * cell, input_gate.sigmoid(), candidate.tanh())
    return output_gate.sigmoid() * new_cell.tanh(), new_cell


class _WeightGradient(torch.autograd.Function):
    """Passes the gates through, and computes the recurrent weights' gradient in one product."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weights: Tensor, previous: list[Tensor]) -> Tensor:
        ctx.previous = previous  # filled by the time of the backward pass
        return gates.view_as(gates)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        return grads[0], grads[0].mT @ torch.cat(ctx.previous, 1), None
