"""Trains a small random network on random pairs, to compare one training path with another."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor

from seedwise.labels import THREE_WAY
from seedwise.models import registry
from seedwise.models.network import Blueprint, Network
from seedwise.models.tokenize.subwords import quiet_transformers
from seedwise.models.tokenize.tokenizer import Encoded, lengths_to_offsets
from seedwise.models.tokenize.words import SPECIAL
from seedwise.spec.network_recipes import NetworkRecipe, TransformerRecipe
from seedwise.spec.recipe import complete
from seedwise.training import inference
from seedwise.training.engine import Engine
from seedwise.training.loss import Loss
from seedwise.training.paths import CheckResult, is_transformer
from seedwise.training.registry import stepper_class_for
from seedwise.training.steppers import Stepper
from seedwise.training.targets import Targets

# On a CPU, rounding to bf16 moves these updates by up to 3%, and so does TF32, which some
# containers force on float32. A missing update is off by about 100%.
UPDATE_TOLERANCE = {"float32": 0.08, "bf16": 0.15}
PROBABILITY_TOLERANCE = 0.05
_WORDS, _BATCH = 200, 32
# With so large an epsilon an update follows its gradient's size, and not only its sign.
_SETTINGS = {"optimizer": "adamw", "epsilon": 1e-3, "weight_decay": 0.01, "max_grad_norm": 0.1}
_RATES = (1e-3, 4e-3, 2e-3, 3e-3)
_TRANSFORMER = {"vocab_size": _WORDS, "num_hidden_layers": 2, "initializer_range": 0.1}
_TRANSFORMER |= {"hidden_size": 128, "num_attention_heads": 2, "intermediate_size": 256}
# The long pairs are longer than DeBERTa's buckets and ModernBERT's window.
_FAMILY_SETTINGS: dict[str, dict[str, Any]] = {
    "distilbert": {"hidden_dim": 256},
    "electra": {"embedding_size": 64},
    "deberta-v2": {"relative_attention": True, "position_buckets": 32, "conv_kernel_size": 3}
    | {"pos_att_type": ["p2c", "c2p"], "share_att_key": True, "norm_rel_ebd": "layer_norm"}
    | {"position_biased_input": False, "pooler_hidden_size": 128},
    "modernbert": {"local_attention": 32, "classifier_pooling": "mean"}
    | {f"{token}_token_id": 0 for token in ("pad", "bos", "eos", "cls", "sep")},
}
_Trained = tuple[dict[str, Tensor], NDArray[np.float32]]  # each weight's update; probabilities


class Probe:
    """A small random network and data set, on which two engines can be trained and compared.

    Training takes four steps, each with different pairs and a different learning rate. Short and
    long batches alternate. The long ones have over 3,072 tokens, where the embeddings' backward
    pass changes kernel.
    """

    def __init__(self, architecture: str, folder: Path) -> None:
        self._folder = folder
        self._trained: dict[Engine, _Trained] = {}
        rng = np.random.default_rng(0)
        short, long = rng.integers(8, 40, _BATCH), rng.integers(100, 129, _BATCH)
        short[0] = 100  # two tiles of our attention kernel, which only short batches use
        lengths = np.concatenate([short, long, short[::-1], long[::-1]])
        segments = np.concatenate([np.arange(n) >= n // 2 for n in lengths]).astype(np.int8)
        ids = rng.integers(SPECIAL, _WORDS, len(segments), dtype=np.int32)
        self._data = Encoded(ids, segments, lengths_to_offsets(lengths))
        # Uneven classes give a gradient that rounding does not swamp.
        classes = rng.choice(len(THREE_WAY), len(lengths), p=[0.7, 0.2, 0.1])
        self._targets = Targets(classes, np.ones(len(lengths), np.float32))
        self._steps = [[rows] for rows in np.arange(len(lengths)).reshape(-1, _BATCH)]
        folder.mkdir()
        torch.manual_seed(0)
        self._model: dict[str, Any] = {"architecture": architecture, "hidden_size": 32}
        if is_transformer(architecture):
            self._model = {"architecture": "transformer", "pretrained": str(folder)}
            _write_transformer(folder, architecture)
        else:
            save_file({"vectors": torch.randn(_WORDS, 32)}, folder / "vectors.safetensors")
            (folder / "vocabulary.json").touch()

    def compare(self, tested: Engine, reference: Engine) -> CheckResult:
        """Train with both engines, and compare their weight updates and probabilities."""
        updates, probabilities = self._train(tested)
        expected_updates, expected_probabilities = self._train(reference)
        error = update_error(updates, expected_updates)
        gap = float(np.abs(probabilities - expected_probabilities).max())
        where = " on the CPU" if reference.device != tested.device else ""
        against = f"{reference.path} {reference.precision}{where}"
        if not error <= UPDATE_TOLERANCE[tested.precision]:  # NaN fails too
            fault = f"weight updates differ from {against} by {error:.0%}"
        elif not gap <= PROBABILITY_TOLERANCE:
            fault = f"probabilities differ from {against} by {gap:.2f}"
        else:
            return CheckResult(True, f"weight updates are within {error:.1%} of {against}")
        return CheckResult(False, fault, wrong=True)

    def find_dropout_fault(self, engine: Engine) -> str | None:
        """Describe the fault if dropout does not follow its seed or the loss is not finite."""
        stepper, losses = self._build_stepper(engine, dropout=0.3), []
        for step_number, (step, seed) in enumerate([(1, 1), (0, 2), (0, 3), (1, 4), (0, 2)], 1):
            stepper.step(self._steps[step], 0.0, step_number, seed)  # at rate 0, no weight moves
            losses.append(float(stepper.loss_sum))
            stepper.loss_sum.zero_()
        if not np.isfinite(losses).all():
            return "the loss is not a finite number"
        if losses[1] != losses[4]:
            return "dropout does not repeat with its seed"
        return "dropout is the same at every step" if losses[1] == losses[2] else None

    def _train(self, engine: Engine) -> _Trained:
        if engine not in self._trained:
            before = self._saved_weights(self._build_network(engine, self._recipe(dropout=0.0)))
            stepper = self._build_stepper(engine, dropout=0.0)
            for step_number, (batches, rate) in enumerate(zip(self._steps, _RATES, strict=True), 1):
                stepper.step(batches, rate, step_number, seed=0)
            answers = inference.probabilities(stepper.network, self._data, engine)
            stepper.network.adopt(stepper.weights())
            after = self._saved_weights(stepper.network)
            self._trained[engine] = {name: after[name] - before[name] for name in after}, answers
        return self._trained[engine]

    def _recipe(self, dropout: float) -> NetworkRecipe:
        recipe = complete(self._model | _SETTINGS | {"dropout": dropout})
        assert isinstance(recipe, NetworkRecipe)
        return recipe

    def _build_network(self, engine: Engine, recipe: NetworkRecipe) -> Network:
        start = self._folder if isinstance(recipe, TransformerRecipe) else None
        blueprint = Blueprint(recipe, list(THREE_WAY), self._folder, start, 0, self._data)
        return registry.build(blueprint, engine.path == "plain")

    def _build_stepper(self, engine: Engine, dropout: float) -> Stepper:
        recipe = self._recipe(dropout)
        network = self._build_network(engine, recipe).to(engine.device).train()
        loss = Loss(self._targets, list(THREE_WAY), recipe, engine.device)
        stepper = stepper_class_for(engine)(network, self._data, loss, recipe, engine)
        stepper.prepare(self._steps)
        return stepper

    def _saved_weights(self, network: Network) -> dict[str, Tensor]:
        """Save and reload the weights. In the file, every path gives a weight the same name."""
        folder = Path(tempfile.mkdtemp(dir=self._folder.parent))
        network.save(folder)
        return load_file(folder / "model.safetensors")


def update_error(actual: dict[str, Tensor], expected: dict[str, Tensor]) -> float:
    """Return the largest relative error in any one tensor's update.

    Each denominator includes a tenth of the typical update for a tensor of that size, so that a
    tensor that barely moves is not judged on noise. The attention keys' bias is left out, since its
    gradient is only rounding error.
    """
    typical = torch.cat([update.flatten() for update in expected.values()]).square().mean().sqrt()
    errors = [
        (actual[name] - update).norm() / (update.norm() + 0.1 * typical * update.numel() ** 0.5)
        for name, update in expected.items()
        if not name.endswith(("key.bias", "key_proj.bias", "k_lin.bias"))
    ]
    return float(torch.stack(errors).max())


def _write_transformer(folder: Path, name: str) -> None:
    """Save a tiny transformer. Its head size is the usual 64, as flash kernels differ by size."""
    from transformers import AutoConfig, AutoModelForSequenceClassification

    config = AutoConfig.for_model(
        "bert" if name == "transformer" else name,
        **_TRANSFORMER | _FAMILY_SETTINGS.get(name, {}),
        id2label=dict(enumerate(THREE_WAY)),
    )
    with quiet_transformers():
        AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    config.to_json_file(folder / "config.json", use_diff=False)
