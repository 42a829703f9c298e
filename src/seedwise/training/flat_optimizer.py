"""Optimisers over a few flat buffers, in which the network's parameters are views."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seedwise.models.kernels import Dense
from seedwise.models.network import Network, decays
from seedwise.spec.recipe import Recipe

BETAS = (0.9, 0.999)
ADAGRAD_START = 0.1  # the first value of AdaGrad's sums of squares, as in Parikh et al. (2016)


class _ParameterGroup:
    """Parameters that share a weight decay, a number type and a share of the learning rate."""

    def __init__(
        self, leaves: dict[str, nn.Parameter], decay: float, half: bool, rate_share: float = 1.0
    ) -> None:
        self.leaves, self.decay, self.rate_share = leaves, decay, rate_share
        self.weights = torch.cat([leaf.detach().flatten() for leaf in leaves.values()])
        self.means, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        # Matrix products read a bf16 copy, which the update keeps fresh.
        self.copies = self.weights.bfloat16() if half else self.weights
        for name, view in self.views(self.copies).items():
            leaves[name].data = view
        self._grads = torch.empty_like(self.copies) if len(leaves) > 1 else None

    def views(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split([leaf.numel() for leaf in self.leaves.values()])
        return {n: p.view(self.leaves[n].shape) for n, p in zip(self.leaves, parts, strict=True)}

    def gathered(self, grads: dict[str, Tensor]) -> Tensor:
        parts = [grads[name].flatten() for name in self.leaves]
        return parts[0] if self._grads is None else torch.cat(parts, out=self._grads)


class FlatOptimizer:
    """Nothing in `accumulate` or `update` waits for the device, so a CUDA graph can hold them."""

    def __init__(self, network: Network, recipe: Recipe, half: bool, triton: bool) -> None:
        self._recipe, self.leaves, self.use_triton = recipe, network.trainable(), triton
        in_products = {
            weight
            for module in network.modules()
            if half and isinstance(module, Dense)
            for weight in module.parameters()
        }
        kinds: dict[tuple[bool, bool, bool, float], dict[str, nn.Parameter]] = defaultdict(dict)
        shares = network.rate_shares(recipe)
        # Odd sizes go last, so that they leave the others aligned. The word table's gradient is
        # large and already flat, so it has a group to itself and is never copied.
        for name, leaf in sorted(self.leaves.items(), key=lambda item: item[1].numel() % 8 != 0):
            kind = decays(name, leaf), leaf in in_products, name.startswith("words"), shares[name]
            kinds[kind][name] = leaf
        self._groups = [
            _ParameterGroup(leaves, recipe.weight_decay * decayed, is_half, share)
            for (decayed, is_half, _, share), leaves in kinds.items()
        ]
        self._accumulates = recipe.gradient_accumulation > 1
        self._sums = [torch.zeros_like(g.weights) for g in self._groups if self._accumulates]
        if recipe.optimizer == "adagrad":
            for group in self._groups:
                group.squares.fill_(ADAGRAD_START)

    @staticmethod
    def numbers(rate: float, step: int) -> list[float]:
        """What `update` reads from a tensor. `step` counts from 1."""
        return [rate, step, 1 - BETAS[0] ** step, 1 - BETAS[1] ** step]

    @torch.no_grad()
    def take(self, grads: Sequence[Tensor], numbers: Tensor | None) -> None:
        """Add one batch's gradients. With `numbers` they are the step's last, and weights move."""
        by_name = dict(zip(self.leaves, grads, strict=True))
        flat = [group.gathered(by_name) for group in self._groups]
        if self._accumulates:
            flat = [total.add_(part) for total, part in zip(self._sums, flat, strict=True)]
        if numbers is None:
            return
        divisor = torch.ones_like(numbers[0])
        if self._recipe.max_grad_norm:
            divisor = ((_norm(flat) + 1e-6) / self._recipe.max_grad_norm).clamp(min=1)
        for group, grad in zip(self._groups, flat, strict=True):
            self._update(group, grad, numbers, divisor)
        for total in self._sums:
            total.zero_()

    @torch.no_grad()
    def warm_up(self, numbers: Tensor) -> None:
        """Updates a few dummies for each group, so that the kernels that it needs are compiled."""
        for group in self._groups:
            size = len(group.weights)  # Triton compiles apart for 1 and for multiples of 16
            leaf = nn.Parameter(group.weights.new_ones(min(size, 16 + size % 16)))
            dummy = _ParameterGroup({"dummy": leaf}, group.decay, group.copies is not group.weights)
            grad = torch.ones_like(dummy.weights if self._accumulates else dummy.copies)
            self._update(dummy, grad, numbers, torch.ones_like(numbers[0]))

    def _update(
        self, group: _ParameterGroup, grad: Tensor, numbers: Tensor, divisor: Tensor
    ) -> None:
        recipe = self._recipe
        if group.rate_share != 1:
            numbers = torch.cat([numbers[:1] * group.rate_share, numbers[1:]])
        if recipe.optimizer == "adagrad":
            grad = (grad.float() / divisor).add_(group.weights, alpha=group.decay)
            spread = group.squares.addcmul_(grad, grad).sqrt().add_(recipe.epsilon)
            group.weights.addcdiv_(grad.mul_(numbers[0]), spread, value=-1)
        elif self.use_triton:
            from seedwise.training.adam_kernel import adam

            buffers = (group.weights, grad, group.means, group.squares, group.copies)
            adam(*buffers, numbers, divisor, group.decay, recipe.epsilon, recipe.optimizer)
            return
        else:
            fused = torch._fused_adamw_ if recipe.optimizer == "adamw" else torch._fused_adam_
            fused(
                *([group.weights], [grad.float()], [group.means], [group.squares], []),
                [numbers[1]],
                lr=numbers[0],
                beta1=BETAS[0],
                beta2=BETAS[1],
                weight_decay=group.decay,
                eps=recipe.epsilon,
                amsgrad=False,
                maximize=False,
                grad_scale=divisor,
            )
        if group.copies is not group.weights:
            group.copies.copy_(group.weights)

    def weights(self) -> dict[str, Tensor]:
        """The float32 weights, as views."""
        return {n: view for g in self._groups for n, view in g.views(g.weights).items()}

    def moments(self) -> dict[str, Tensor]:
        return {
            f"{kind}/{name}": view
            for group in self._groups
            for kind, flat in (("mean", group.means), ("square", group.squares))
            for name, view in group.views(flat).items()
        }

    def refresh_copies(self) -> None:
        for group in self._groups:
            group.copies.copy_(group.weights)


def _norm(flat: list[Tensor]) -> Tensor:
    if flat[0].is_cuda:
        return torch.stack([torch.linalg.vector_norm(g, dtype=torch.float32) for g in flat]).norm()
    # In pieces, since one float32 sum over a hundred million terms loses digits on the CPU.
    pieces = [piece.float() for grad in flat for piece in grad.split(2**20)]
    return torch.stack([piece @ piece for piece in pieces]).sum().sqrt()
