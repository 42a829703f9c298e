"""ModernBERT (Warner et al. 2024): pre-norm, rotary positions, local attention, gated MLP."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seedwise.models.encoders.attention import Attention
from seedwise.models.encoders.layers import ACTIVATIONS
from seedwise.models.encoders.packed import Config, Names, PackedEncoder
from seedwise.models.kernels import Dense, dropout
from seedwise.models.network import Batch

_Rotation = tuple[Tensor, Tensor]  # cosines and signed sines, each [tokens, 1, 2, head size / 2]
_STORED_NAMES = {"qkv": "attn.Wqkv", "mix": "attn.Wo", "up": "mlp.Wi", "down": "mlp.Wo"}
_STORED_NAMES |= {"mix_norm": "attn_norm", "feed_norm": "mlp_norm"}


def _norm(config: Config) -> nn.LayerNorm:
    return nn.LayerNorm(config["hidden_size"], config["norm_eps"], bias=config["norm_bias"])


class _Block(nn.Module):
    def __init__(self, config: Config, layer_index: int) -> None:
        super().__init__()
        width, inner = config["hidden_size"], int(config["intermediate_size"])
        self.mix_norm = _norm(config) if layer_index else nn.Identity()
        self.qkv = Dense(width, 3 * width, config["attention_bias"])
        self.mix = Dense(width, width, config["attention_bias"])
        self.feed_norm = _norm(config)
        self.up = Dense(width, 2 * inner, config["mlp_bias"])
        self.down = Dense(inner, width, config["mlp_bias"])
        self._config, is_local = config, config["layer_types"][layer_index] == "sliding_attention"
        self._window = config["local_attention"] // 2 if is_local else None

    def forward(
        self, x: Tensor, attend: Attention, rotation: _Rotation, firsts: Tensor | None
    ) -> Tensor:
        """Apply the layer. With `firsts`, keep only those tokens after attention."""
        config, (cos, sin) = self._config, rotation
        rate = config["attention_dropout"] if self.training else 0.0
        query_key, value = self.qkv(self.mix_norm(x)).split([2 * x.shape[1], x.shape[1]], 1)
        # [tokens, 2 × heads, 2, head size / 2]
        halves = query_key.unflatten(1, (-1, 2, cos.shape[-1]))
        rotated = torch.addcmul(halves * cos, halves.flip(2), sin).flatten(1).to(value.dtype)
        attended = attend(torch.cat([rotated, value], 1), rate, firsts is not None, self._window)
        if firsts is not None:
            x, attended = F.embedding(firsts, x), attended[: len(firsts)]
        x = x + dropout(self.mix(attended), rate, self.training)
        inner, gate = self.up(self.feed_norm(x)).chunk(2, 1)
        inner = ACTIVATIONS[config["hidden_activation"]](inner) * gate
        return x + self.down(dropout(inner, config["mlp_dropout"], self.training))


class ModernBert(PackedEncoder):
    prefix, class_name = "model", "ModernBert"

    @classmethod
    def implements(cls, config: Config) -> bool:
        return (
            super().implements(config)
            and {config["hidden_activation"], config["classifier_activation"]} <= set(ACTIVATIONS)
            and all(
                config["rope_parameters"][kind]["rope_type"] == "default"
                for kind in config["layer_types"]
            )
        )

    def build(self, config: Config) -> None:
        self.norm, self.last_norm, self.pool_norm = _norm(config), _norm(config), _norm(config)
        self.layers = nn.ModuleList(_Block(config, i) for i in range(config["num_hidden_layers"]))
        self.pool = Dense(config["hidden_size"], config["hidden_size"], config["classifier_bias"])

    def checkpoint_names(self) -> Names:
        yield "words", ["model.embeddings.tok_embeddings"]
        yield "norm", ["model.embeddings.norm"]
        for i in range(self.config["num_hidden_layers"]):
            for module, stored_name in _STORED_NAMES.items():
                yield f"layers.{i}.{module}", [f"model.layers.{i}.{stored_name}"]
        yield "last_norm", ["model.final_norm"]
        yield "pool", ["head.dense"]
        yield "pool_norm", ["head.norm"]
        yield "head", ["classifier"]

    def initialize(self, name: str, weight: Tensor, generator: torch.Generator) -> None:
        config = self.config
        std = config["initializer_range"] / math.sqrt(2 * config["num_hidden_layers"])
        std = config["hidden_size"] ** -0.5 if name == "head" else std
        limit = std * (config["initializer_cutoff_factor"] or 3)
        nn.init.trunc_normal_(weight, 0, std, -limit, limit, generator)

    def pooled(self, batch: Batch) -> Tensor:
        config, attend = self.config, self.attention(batch)
        kinds, takes_mean = config["layer_types"], config["classifier_pooling"] == "mean"
        rotations = {kind: self._rotation(batch["positions"], kind) for kind in sorted(set(kinds))}
        x = self.norm(self.words(batch["ids"]))  # [tokens, width]
        x = dropout(x, config["embedding_dropout"], self.training)
        for i, layer in enumerate(self.layers):
            firsts = None if takes_mean or i < len(self.layers) - 1 else batch["firsts"]
            x = layer(x, attend, rotations[kinds[i]], firsts)
        x = _mean_pool(self.last_norm(x), batch) if takes_mean else self.last_norm(x)
        x = self.pool_norm(ACTIVATIONS[config["classifier_activation"]](self.pool(x)).float())
        return dropout(x, config["classifier_dropout"], self.training)

    def _rotation(self, positions: Tensor, kind: str) -> _Rotation:
        """Return the cosines and signed sines of the rotary embedding, for one kind of layer."""
        head_size = self.config["hidden_size"] // self.config["num_attention_heads"]
        powers = torch.arange(0, head_size, 2, device=positions.device) / head_size
        frequencies = 1.0 / self.config["rope_parameters"][kind]["rope_theta"] ** powers
        angles = positions[:, None, None, None] * frequencies
        return angles.cos(), torch.cat([-angles.sin(), angles.sin()], 2)


def _mean_pool(x: Tensor, batch: Batch) -> Tensor:
    """Average each pair's tokens. A matrix product adds them in a fixed order on any device."""
    starts, tokens = batch["firsts"][:, None], torch.arange(len(x), device=x.device)
    ends = batch["offsets"][1 : len(starts) + 1, None]
    return (((tokens >= starts) & (tokens < ends)).to(x.dtype) @ x) / (ends - starts)
