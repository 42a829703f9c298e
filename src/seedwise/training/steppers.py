"""Steppers take one optimiser step at a time, with torch's optimisers or with `FlatOptimizer`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seedwise.models.network import Arrays, Batch, Layout, Network, decays
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.spec.network_recipes import NetworkRecipe
from seedwise.training.dynamics import Dynamics
from seedwise.training.engine import Engine
from seedwise.training.flat_optimizer import ADAGRAD_START, BETAS, FlatOptimizer
from seedwise.training.loss import Loss

Rows = NDArray[np.int64]
_DIVERGED_SCALE = 2.0**-8  # fp16's loss scale halves at each skipped step, from 65,536


class Stepper(ABC):
    """Owns a run's optimiser, and trains the network one step at a time."""

    layout: Layout = "exact"

    def __init__(
        self, network: Network, data: Encoded, loss: Loss, recipe: NetworkRecipe, engine: Engine
    ) -> None:
        self.network, self.engine = network, engine
        self._data, self._loss, self._recipe = data, loss, recipe
        self.loss_sum = torch.zeros((), device=engine.device)  # read rarely, since a read waits
        self.dynamics: Dynamics | None = None  # set by `Training`; records each batch's logits
        self._set_up()

    @abstractmethod
    def _set_up(self) -> None: ...

    def prepare(self, steps: Iterable[Sequence[Rows]]) -> None:  # noqa: B027
        """Get ready for these steps' batches. Called once, before the first step."""

    @abstractmethod
    def step(self, batches: Sequence[Rows], lr: float, step_number: int, seed: int) -> None:
        """Take one optimiser step over `batches`. Steps count from 1; `seed` is for dropout."""

    @abstractmethod
    def weights(self) -> dict[str, Tensor]:
        """Return the trained weights in float32, without copying them."""

    @abstractmethod
    def optimizer_state(self) -> dict[str, Tensor]: ...

    @abstractmethod
    def restore(self, weights: dict[str, Tensor], optimizer: dict[str, Tensor]) -> None: ...

    def _weighted_batches(self, batches: Sequence[Rows]) -> Iterator[tuple[Rows, float]]:
        """Yield each batch with its weight in the step. Run each batch before taking the next."""
        for rows, batch_weight in zip(batches, self._loss.shares(batches), strict=True):
            yield rows, batch_weight
            if self.dynamics:
                self.dynamics.commit(len(rows))

    def _collate(self, rows: Rows) -> Arrays:
        return self.network.collate(self._data, rows, self.layout) | {"rows": rows}

    def _compute_loss(self, batch: Batch, batch_weight: Tensor | float) -> Tensor:
        inputs = {name: value for name, value in batch.items() if name != "rows"}
        with self.engine.autocast():
            if self._loss.takes_features:
                logits, features = self.network.logits_and_features(inputs)
            else:
                logits, features = self.network(inputs), None
        if self.dynamics:
            self.dynamics.stage(logits)
        loss = self._loss(logits, batch["rows"], features) * batch_weight
        # In fp16 a batch may overflow and be skipped, which is no sign of divergence by itself.
        skippable = self.engine.precision == "fp16"
        self.loss_sum += loss.detach().nan_to_num(0, 0, 0) if skippable else loss.detach()
        return loss


class FlatStepper(Stepper):
    """The stepper of the tuned paths. It updates flat buffers with `FlatOptimizer`."""

    def _set_up(self) -> None:
        is_bf16 = self.engine.precision == "bf16"
        self.network.may_use_triton = self.engine.triton
        self.optimizer = FlatOptimizer(self.network, self._recipe, is_bf16, self.engine.triton)

    def step(self, batches: Sequence[Rows], lr: float, step_number: int, seed: int) -> None:
        self._seed(seed)
        for rows, batch_weight in self._weighted_batches(batches):
            scalars = [*FlatOptimizer.step_scalars(lr, step_number), batch_weight]
            self._launch(self._collate(rows), scalars, is_last=rows is batches[-1])

    def _seed(self, seed: int) -> None:
        """Seed the generator that dropout draws from."""
        self.engine.seed_dropout(seed)

    def _launch(self, arrays: Arrays, scalars: list[float], is_last: bool) -> None:
        """Copy one batch to the device and train on it. `GraphStepper` replays a graph instead."""
        on_device = torch.tensor(scalars).to(self.engine.device)
        self._run_batch(self.engine.batch(arrays), on_device, is_last)

    def _run_batch(self, batch: Batch, scalars: Tensor, is_last: bool) -> None:
        """Add the batch's gradients, and update the weights if it is the step's last batch."""
        self.optimizer.add_gradients(self._gradients(batch, scalars), scalars if is_last else None)

    def _gradients(self, batch: Batch, scalars: Tensor) -> Sequence[Tensor]:
        loss = self._compute_loss(batch, batch_weight=scalars[-1])
        # A second thread would take a second cuBLAS workspace, of 32 MB for each run.
        with torch.autograd.set_multithreading_enabled(False):
            return torch.autograd.grad(loss, list(self.optimizer.parameters.values()))

    def weights(self) -> dict[str, Tensor]:
        return self.optimizer.weights()

    def optimizer_state(self) -> dict[str, Tensor]:
        return self.optimizer.moments()

    def restore(self, weights: dict[str, Tensor], optimizer: dict[str, Tensor]) -> None:
        saved = weights | optimizer
        for name, view in (self.weights() | self.optimizer_state()).items():
            view.copy_(saved[name])
        self.optimizer.refresh_copies()


class PlainStepper(Stepper):
    """The stepper of the plain path. It uses torch's optimisers, and scales the loss in fp16."""

    def _set_up(self) -> None:
        recipe, parameters = self._recipe, self.network.trainable()
        learning_rate_factors = self.network.learning_rate_factors(recipe)
        keys = {
            name: (decays(name, weight), learning_rate_factors[name])
            for name, weight in parameters.items()
        }
        groups = [
            {
                "params": [parameters[n] for n in parameters if keys[n] == (decayed, rate_share)],
                "weight_decay": recipe.weight_decay * decayed,
                "rate_share": rate_share,
            }
            for decayed, rate_share in sorted(set(keys.values()), reverse=True)
        ]
        self._optimizer: torch.optim.Optimizer
        if recipe.optimizer == "adagrad":
            self._optimizer = torch.optim.Adagrad(
                groups, eps=recipe.epsilon, initial_accumulator_value=ADAGRAD_START
            )
        else:
            adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
            self._optimizer = adam(groups, betas=BETAS, eps=recipe.epsilon, fused=True)
        self._scaler = torch.amp.GradScaler(
            self.engine.device.type, enabled=self.engine.precision == "fp16"
        )

    def step(self, batches: Sequence[Rows], lr: float, step_number: int, seed: int) -> None:
        self.engine.seed_dropout(seed)
        for rows, batch_weight in self._weighted_batches(batches):
            loss = self._compute_loss(self.engine.batch(self._collate(rows)), batch_weight)
            self._scaler.scale(loss).backward()
        self._scaler.unscale_(self._optimizer)
        if self._recipe.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self._recipe.max_grad_norm)
        for group in self._optimizer.param_groups:
            group["lr"] = lr * group["rate_share"]
        self._scaler.step(self._optimizer)
        self._scaler.update()
        if self._scaler.get_scale() < _DIVERGED_SCALE:
            self.loss_sum.fill_(torch.nan)
        self._optimizer.zero_grad()

    def weights(self) -> dict[str, Tensor]:
        return {name: weight.detach() for name, weight in self.network.trainable().items()}

    def optimizer_state(self) -> dict[str, Tensor]:
        state = {
            f"{position}/{kind}": value
            for position, values in self._optimizer.state_dict()["state"].items()
            for kind, value in values.items()
        }
        scaler = self._scaler.state_dict().items()
        return state | {f"scaler/{k}": torch.from_numpy(np.array(v)) for k, v in scaler}

    def restore(self, weights: dict[str, Tensor], optimizer: dict[str, Tensor]) -> None:
        for name, weight in self.weights().items():
            weight.copy_(weights[name])
        state: dict[int, dict[str, Tensor]] = {}
        scaler = {}
        for name, value in optimizer.items():
            prefix, _, kind = name.partition("/")
            if prefix == "scaler":
                scaler[kind] = value.item()
            else:
                state.setdefault(int(prefix), {})[kind] = value.clone()
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state})
        if scaler:  # a checkpoint from a card that needed no loss scaling has none
            self._scaler.load_state_dict(scaler)
