"""Optimisers over a few flat buffers, in which the network's parameters are views."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seedwise.models.kernels import Dense
from seedwise.models.network import Network, decays
from seedwise.spec.network_recipes import NetworkRecipe

BETAS = (0.9, 0.999)
ADAGRAD_START = 0.1  # the first value of AdaGrad's sums of squares, as in Parikh et al. (2016)


class _ParameterGroup:
    """Parameters that share a weight decay, a number type and a share of the learning rate."""

    def __init__(
        self, parameters: dict[str, nn.Parameter], decay: float, half: bool, rate_share: float = 1.0
    ) -> None:
        self.parameters, self.decay, self.rate_share = parameters, decay, rate_share
        self.is_half = half
        self.weights = torch.cat([weight.detach().flatten() for weight in parameters.values()])
        self.means, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        # Matrix products read a bf16 copy, which each update refreshes.
        self.copies = self.weights.bfloat16() if half else self.weights
        for name, view in self.views(self.copies).items():
            parameters[name].data = view
        self._grads = torch.empty_like(self.copies) if len(parameters) > 1 else None

    def views(self, flat: Tensor) -> dict[str, Tensor]:
        """Split a flat buffer into one view for each parameter, in that parameter's shape."""
        parts = flat.split([weight.numel() for weight in self.parameters.values()])
        pairs = zip(self.parameters.items(), parts, strict=True)
        return {name: part.view(weight.shape) for (name, weight), part in pairs}

    def flatten_gradients(self, grads: dict[str, Tensor]) -> Tensor:
        parts = [grads[name].flatten() for name in self.parameters]
        return parts[0] if self._grads is None else torch.cat(parts, out=self._grads)


class FlatOptimizer:
    """Adam, AdamW or AdaGrad. No method waits for the device, so a CUDA graph can capture them."""

    def __init__(self, network: Network, recipe: NetworkRecipe, half: bool, triton: bool) -> None:
        self._recipe, self.parameters, self.use_triton = recipe, network.trainable(), triton
        bf16_weights = {
            weight
            for module in network.modules()
            if half and isinstance(module, Dense)
            for weight in module.parameters()
        }
        by_group: dict[tuple[bool, bool, bool, float], dict[str, nn.Parameter]] = defaultdict(dict)
        learning_rate_factors = network.learning_rate_factors(recipe)
        # Odd sizes go last, so that they leave the others aligned. The word table's gradient is
        # large and already flat, so the table has a separate group and is never copied.
        in_order = sorted(self.parameters.items(), key=lambda item: item[1].numel() % 8 != 0)
        for name, weight in in_order:
            is_bf16, is_words = weight in bf16_weights, name.startswith("words")
            by_group[decays(name, weight), is_bf16, is_words, learning_rate_factors[name]][name] = (
                weight
            )
        self._groups = [
            _ParameterGroup(parameters, recipe.weight_decay * decayed, is_bf16, rate_share)
            for (decayed, is_bf16, _, rate_share), parameters in by_group.items()
        ]
        self._accumulates = recipe.gradient_accumulation > 1
        self._sums = [torch.zeros_like(g.weights) for g in self._groups if self._accumulates]
        if recipe.optimizer == "adagrad":
            for group in self._groups:
                group.squares.fill_(ADAGRAD_START)

    @staticmethod
    def step_scalars(rate: float, step: int) -> list[float]:
        """Return the learning rate, the step (from 1) and Adam's two bias corrections."""
        return [rate, step, 1 - BETAS[0] ** step, 1 - BETAS[1] ** step]

    @torch.no_grad()
    def add_gradients(self, grads: Sequence[Tensor], scalars: Tensor | None) -> None:
        """Add one batch's gradients. With `scalars`, also end the step and update the weights."""
        by_name = dict(zip(self.parameters, grads, strict=True))
        flat = [group.flatten_gradients(by_name) for group in self._groups]
        if self._accumulates:
            flat = [total.add_(part) for total, part in zip(self._sums, flat, strict=True)]
        if scalars is None:
            return
        divisor = torch.ones_like(scalars[0])
        if self._recipe.max_grad_norm:
            divisor = ((_gradient_norm(flat) + 1e-6) / self._recipe.max_grad_norm).clamp(min=1)
        for group, grad in zip(self._groups, flat, strict=True):
            self._update(group, grad, scalars, divisor)
        for total in self._sums:
            total.zero_()

    @torch.no_grad()
    def warm_up(self, scalars: Tensor) -> None:
        """Run an update on a few dummy weights for each group, so that its kernels are compiled."""
        for group in self._groups:
            size = len(group.weights)  # Triton has separate kernels for 1 and multiples of 16
            weight = nn.Parameter(group.weights.new_ones(min(size, 16 + size % 16)))
            dummy = _ParameterGroup({"dummy": weight}, group.decay, group.is_half)
            grad = torch.ones_like(dummy.weights if self._accumulates else dummy.copies)
            self._update(dummy, grad, scalars, torch.ones_like(scalars[0]))

    def _update(
        self, group: _ParameterGroup, grad: Tensor, scalars: Tensor, divisor: Tensor
    ) -> None:
        recipe = self._recipe
        if group.rate_share != 1:
            scalars = torch.cat([scalars[:1] * group.rate_share, scalars[1:]])
        if recipe.optimizer == "adagrad":
            grad = (grad.float() / divisor).add_(group.weights, alpha=group.decay)
            denominator = group.squares.addcmul_(grad, grad).sqrt().add_(recipe.epsilon)
            group.weights.addcdiv_(grad.mul_(scalars[0]), denominator, value=-1)
        elif self.use_triton:
            from seedwise.training.adam_kernel import adam

            buffers = (group.weights, grad, group.means, group.squares, group.copies)
            adam(*buffers, scalars, divisor, group.decay, recipe.epsilon, recipe.optimizer)
            return
        else:
            fused = torch._fused_adamw_ if recipe.optimizer == "adamw" else torch._fused_adam_
            fused(
                *([group.weights], [grad.float()], [group.means], [group.squares], []),
                [scalars[1]],
                lr=scalars[0],
                beta1=BETAS[0],
                beta2=BETAS[1],
                weight_decay=group.decay,
                eps=recipe.epsilon,
                amsgrad=False,
                maximize=False,
                grad_scale=divisor,
            )
        if group.is_half:
            group.copies.copy_(group.weights)

    def weights(self) -> dict[str, Tensor]:
        """Return views of the float32 weights."""
        return {n: view for g in self._groups for n, view in g.views(g.weights).items()}

    def moments(self) -> dict[str, Tensor]:
        """Return views of each parameter's first and second moments, for a checkpoint."""
        return {
            f"{kind}/{name}": view
            for group in self._groups
            for kind, flat in (("mean", group.means), ("square", group.squares))
            for name, view in group.views(flat).items()
        }

    def refresh_copies(self) -> None:
        """Copy the float32 weights into the bf16 copies that the network reads."""
        for group in self._groups:
            group.copies.copy_(group.weights)


def _gradient_norm(flat: list[Tensor]) -> Tensor:
    if flat[0].is_cuda:
        return torch.stack([torch.linalg.vector_norm(g, dtype=torch.float32) for g in flat]).norm()
    # In pieces, since one float32 sum over a hundred million terms loses digits on the CPU.
    pieces = [piece.float() for grad in flat for piece in grad.split(2**20)]
    return torch.stack([piece @ piece for piece in pieces]).sum().sqrt()
