"""DeBERTa-v2 and v3 (He et al. 2021), whose attention also weighs each distance between tokens.

A pair of length n has 2n distances. Only those that a batch can reach are projected, as further
rows of the tokens' own product. Flash attention cannot add their terms, so frames serve everywhere.
"""

import math
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from seedwise.models.encoders.attention import PaddedAttention
from seedwise.models.encoders.bert import Bert
from seedwise.models.encoders.layers import ACTIVATIONS, Layer
from seedwise.models.encoders.packed import Config, Names, unset_table
from seedwise.models.kernels import Dense, dropout
from seedwise.models.network import Arrays, Batch, Layout, bucketed
from seedwise.models.tokenize.tokenizer import Encoded

_FRAME = 32  # the longest pair is rounded up to this where shapes must recur


class Deberta(Bert):
    prefix, class_name = "deberta", "DebertaV2"
    stored_pool, stored_layer = "pooler.dense", "deberta.encoder.layer.{}"
    stored_parts = Bert.stored_parts | {
        "qkv": [f"attention.self.{part}_proj" for part in ("query", "key", "value")]
    }

    @classmethod
    def in_bert_terms(cls, config: Config) -> Config:
        return config | {"classifier_dropout": config.get("cls_dropout")}

    @classmethod
    def implements(cls, config: Config) -> bool:
        """Every model that its makers published is of this kind."""
        width, heads = config["hidden_size"], config["num_attention_heads"]
        usual = {"embedding_size": width, "attention_head_size": width // heads, "conv_groups": 1}
        return bool(
            super().implements(config)
            and all(config.get(key, value) == value for key, value in usual.items())
            and config["relative_attention"]
            and config.get("share_att_key")
            and config.get("position_buckets", -1) > 0
            and config.get("norm_rel_ebd") == "layer_norm"
            and sorted(config["pos_att_type"] or []) == ["c2p", "p2c"]
            and {config["pooler_hidden_act"], config.get("conv_act", "tanh")} <= set(ACTIVATIONS)
            and config["num_hidden_layers"] > 1
        )

    def build(self, config: Config) -> None:
        super().build(config)
        width, epsilon = config["hidden_size"], config["layer_norm_eps"]
        self.distances = unset_table(2 * config["position_buckets"], width)
        self.distance_norm = nn.LayerNorm(width, epsilon)
        self._rows = _table_rows(bucketed(self._longest, _FRAME), config)
        if self._convolves():
            self.conv = Dense(width, width, window=config["conv_kernel_size"])
            self.conv_norm = nn.LayerNorm(width, epsilon)

    def _convolves(self) -> bool:
        """v2 has a convolution beside its first layer."""
        return bool(self.config.get("conv_kernel_size", 0) > 0)

    def tables(self) -> dict[str, int]:
        absolute = self.config["position_biased_input"]
        return {name: n for name, n in super().tables().items() if name == "segments" or absolute}

    def names(self) -> Names:
        yield "distances", ["deberta.encoder.rel_embeddings"]
        yield "distance_norm", ["deberta.encoder.LayerNorm"]
        if self._convolves():
            yield "conv", ["deberta.encoder.conv.conv"]
            yield "conv_norm", ["deberta.encoder.conv.LayerNorm"]
        yield from super().names()

    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        exact = int(data.lengths[rows].max())
        longest = self.bucket(data, rows)[1] if layout == "bucketed" else exact
        reached = self._reached(longest)
        return super().collate(data, rows, layout) | {"distances": reached - reached[-1]}

    def bucket(self, data: Encoded, rows: NDArray[np.int64]) -> tuple[int, ...]:
        return *super().bucket(data, rows), bucketed(int(data.lengths[rows].max()), _FRAME)

    def _reached(self, longest: int) -> NDArray[np.int64]:
        middle = len(self._rows) // 2
        return self._rows[middle - longest : middle + longest]

    def encoded(self, x: Tensor, batch: Batch) -> Tensor:
        config, embedded, tokens = self.config, x, len(x)
        heads, longest = config["num_attention_heads"], len(batch["distances"]) // 2
        attend, reached = PaddedAttention(batch, heads, longest), self._reached(longest)
        table = self.distance_norm(self.distances.weight[reached[-1] : reached[0] + 1])
        tables = table.expand(len(self.layers), -1, -1)  # each layer has a dropout mask of its own
        tables = dropout(tables, config["hidden_dropout_prob"], self.training)
        tables = tables.index_select(1, batch["distances"])
        for i, (layer, table) in enumerate(zip(self.layers, tables, strict=True)):
            assert isinstance(layer, Layer)
            is_last = i == len(self.layers) - 1
            both = layer.qkv(torch.cat([x, table.to(x.dtype)]))
            qkv, of_distances = both.split([tokens, 2 * longest])
            queries, keys, _ = of_distances.view(2 * longest, 3, heads, -1).permute(1, 2, 0, 3)
            score = partial(_scores, queries.flip(1), keys)
            mixed = attend(qkv, self.attention_rate(), is_last, score=score)
            x = layer(x, mixed, batch["firsts"] if is_last else None)
            if i == 0 and self._convolves():
                x = self.conv_norm(x + self._convolved(embedded, batch))
        return x

    def _convolved(self, x: Tensor, batch: Batch) -> Tensor:
        reach, places = self.config["conv_kernel_size"] // 2, batch["positions"]
        around = F.pad(x, (0, 0, reach, reach)).unfold(0, 2 * reach + 1, 1)  # [tokens, width, k]
        theirs = F.pad(places, (reach, reach), value=-reach - 1).unfold(0, 2 * reach + 1, 1)
        in_pair = theirs - places[:, None] == torch.arange(-reach, reach + 1, device=x.device)
        y = self.conv((around * in_pair[:, None]).flatten(1))
        y = dropout(y, self.config["hidden_dropout_prob"], self.training)
        return ACTIVATIONS[self.config.get("conv_act", "tanh")](y)

    def activated(self, firsts: Tensor) -> Tensor:
        pooled = self.pool(dropout(firsts, self.config["pooler_dropout"], self.training))
        return ACTIVATIONS[self.config["pooler_hidden_act"]](pooled)


def _table_rows(longest: int, config: Config) -> NDArray[np.int64]:
    """The row for each distance from query to key, `longest` down to 1 − `longest`.

    Far ones share rows. Float32 decides where each row's share ends, as it did in pretraining.
    """
    buckets, farthest = config["position_buckets"], config["max_relative_positions"]
    farthest = farthest if farthest >= 1 else config["max_position_embeddings"]
    distances, near = torch.arange(longest, -longest, -1), buckets // 2
    share = torch.log(distances.abs() / near) / torch.log(torch.tensor((farthest - 1) / near))
    far = (torch.ceil(share * (near - 1)) + near) * distances.sign()
    rows = torch.where(distances.abs() <= near, distances, far).long() + buckets
    return rows.clamp(0, 2 * buckets - 1).numpy()


def _scores(
    distance_queries: Tensor, distance_keys: Tensor, query: Tensor, key: Tensor
) -> tuple[Tensor, float]:
    """Content to content, to distance and from distance; and what they are to be scaled by."""
    longest, middle = key.shape[2], distance_keys.shape[1] // 2
    reached = slice(middle - longest, middle + longest)
    to_distance = _by_place(query, distance_keys[:, reached], longest)
    from_distance = _by_place(key, distance_queries[:, reached], longest - 1)
    scores = query @ key.mT + to_distance + from_distance[..., : query.shape[2]].mT
    return scores, 1 / math.sqrt(3 * key.shape[3])


def _by_place(x: Tensor, table: Tensor, zero: int) -> Tensor:
    """At [head, row, i, j], x[head, row, i] times the table's row `zero` + j − i.

    Each row of the whole product is read from one column further left, so nothing is gathered.
    """
    (heads, rows, places, _), columns = x.shape, table.shape[1]
    product = x.flatten(1, 2) @ table.mT  # [heads, rows × places, columns]
    strides = rows * places * columns, places * columns, columns - 1, 1
    return product.as_strided((heads, rows, places, columns // 2), strides, zero)
