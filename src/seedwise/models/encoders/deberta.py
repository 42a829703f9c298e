"""DeBERTa-v2 and v3 (He et al. 2021), whose attention also uses the distances between tokens.

A pair of length n has 2n signed distances. Only the distances that can occur in a batch are
projected, in the same matrix product as the tokens. Flash attention cannot add the distance terms,
so every device uses `PaddedAttention`.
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
from seedwise.models.encoders.packed import Config, Names, empty_embedding
from seedwise.models.kernels import Dense, dropout
from seedwise.models.network import Arrays, Batch, Layout, bucketed
from seedwise.models.tokenize.tokenizer import Encoded

_BUCKET = 32  # the bucketed layout rounds the longest pair up to a multiple of this


class Deberta(Bert):
    prefix, class_name = "deberta", "DebertaV2"
    stored_pool, stored_layer = "pooler.dense", "deberta.encoder.layer.{}"
    stored_parts = Bert.stored_parts | {
        "qkv": [f"attention.self.{part}_proj" for part in ("query", "key", "value")]
    }

    @classmethod
    def with_bert_keys(cls, config: Config) -> Config:
        return config | {"classifier_dropout": config.get("cls_dropout")}

    @classmethod
    def implements(cls, config: Config) -> bool:
        """Accept only the variant that all of the authors' published models use."""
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
        self.distances = empty_embedding(2 * config["position_buckets"], width)
        self.distance_norm = nn.LayerNorm(width, epsilon)
        self._distance_rows = _distance_buckets(bucketed(self._longest, _BUCKET), config)
        if self._has_convolution():
            self.conv = Dense(width, width, window=config["conv_kernel_size"])
            self.conv_norm = nn.LayerNorm(width, epsilon)

    def _has_convolution(self) -> bool:
        """Whether there is a convolution beside the first layer, as in v2."""
        return bool(self.config.get("conv_kernel_size", 0) > 0)

    def embedding_sizes(self) -> dict[str, int]:
        sizes = super().embedding_sizes()
        if not self.config["position_biased_input"]:
            sizes.pop("positions", None)
        return sizes

    def checkpoint_names(self) -> Names:
        yield "distances", ["deberta.encoder.rel_embeddings"]
        yield "distance_norm", ["deberta.encoder.LayerNorm"]
        if self._has_convolution():
            yield "conv", ["deberta.encoder.conv.conv"]
            yield "conv_norm", ["deberta.encoder.conv.LayerNorm"]
        yield from super().checkpoint_names()

    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        """Pack the rows, and add `distances`: each relative distance's row in the batch's table."""
        exact = int(data.lengths[rows].max())
        longest = self.bucket(data, rows)[1] if layout == "bucketed" else exact
        table_rows = self._rows_for_length(longest)
        return super().collate(data, rows, layout) | {"distances": table_rows - table_rows[-1]}

    def bucket(self, data: Encoded, rows: NDArray[np.int64]) -> tuple[int, ...]:
        return *super().bucket(data, rows), bucketed(int(data.lengths[rows].max()), _BUCKET)

    def _rows_for_length(self, longest: int) -> NDArray[np.int64]:
        """Return the embedding rows for the distances that occur in a pair of this length."""
        middle = len(self._distance_rows) // 2
        return self._distance_rows[middle - longest : middle + longest]

    def encode(self, x: Tensor, batch: Batch) -> Tensor:
        config, embedded, for_matmul, tokens = self.config, x, x, len(x)
        heads, longest = config["num_attention_heads"], len(batch["distances"]) // 2
        attend, table_rows = PaddedAttention(batch, heads, longest), self._rows_for_length(longest)
        table = self.distance_norm(self.distances.weight[table_rows[-1] : table_rows[0] + 1])
        tables = table.expand(len(self.layers), -1, -1)  # a separate dropout mask for each layer
        tables = dropout(tables, config["hidden_dropout_prob"], self.training)
        tables = tables.index_select(1, batch["distances"])
        for i, (layer, table) in enumerate(zip(self.layers, tables, strict=True)):
            assert isinstance(layer, Layer)
            is_last = i == len(self.layers) - 1
            projected = layer.qkv(torch.cat([for_matmul, table.to(for_matmul.dtype)]))
            qkv, distance_qkv = projected.split([tokens, 2 * longest])
            queries, keys, _ = distance_qkv.view(2 * longest, 3, heads, -1).permute(1, 2, 0, 3)
            score = partial(_attention_scores, queries.flip(1), keys)
            attended = attend(qkv, self.attention_dropout(), is_last, score=score)
            firsts = batch["firsts"] if is_last else None
            x, for_matmul = layer(x, attended, firsts, self.uses_triton)
            if i == 0 and self._has_convolution():
                x = for_matmul = self.conv_norm(x + self._convolve(embedded, batch))
        return x

    def _convolve(self, x: Tensor, batch: Batch) -> Tensor:
        """Convolve the packed tokens, treating neighbours from another pair as zeros."""
        radius, positions = self.config["conv_kernel_size"] // 2, batch["positions"]
        size = 2 * radius + 1
        neighbours = F.pad(x, (0, 0, radius, radius)).unfold(0, size, 1)  # [tokens, width, size]
        nearby = F.pad(positions, (radius, radius), value=-radius - 1).unfold(0, size, 1)
        shifts = torch.arange(-radius, radius + 1, device=x.device)
        in_same_pair = nearby - positions[:, None] == shifts
        y = self.conv((neighbours * in_same_pair[:, None]).flatten(1))
        y = dropout(y, self.config["hidden_dropout_prob"], self.training)
        return ACTIVATIONS[self.config.get("conv_act", "tanh")](y)

    def apply_pooler(self, first_tokens: Tensor) -> Tensor:
        pooled = self.pool(dropout(first_tokens, self.config["pooler_dropout"], self.training))
        return ACTIVATIONS[self.config["pooler_hidden_act"]](pooled)


def _distance_buckets(longest: int, config: Config) -> NDArray[np.int64]:
    """Return the embedding row for each query-key distance, from `longest` down to 1 − `longest`.

    Large distances share rows. The boundaries are computed in float32, as they were in pretraining.
    """
    buckets, farthest = config["position_buckets"], config["max_relative_positions"]
    farthest = farthest if farthest >= 1 else config["max_position_embeddings"]
    distances, near = torch.arange(longest, -longest, -1), buckets // 2
    log_ratio = torch.log(distances.abs() / near) / torch.log(torch.tensor((farthest - 1) / near))
    far = (torch.ceil(log_ratio * (near - 1)) + near) * distances.sign()
    rows = torch.where(distances.abs() <= near, distances, far).long() + buckets
    return rows.clamp(0, 2 * buckets - 1).numpy()


def _attention_scores(
    distance_queries: Tensor, distance_keys: Tensor, query: Tensor, key: Tensor
) -> tuple[Tensor, float]:
    """Return the scores (content to content, to position, and from position) and their scale."""
    longest, middle = key.shape[2], distance_keys.shape[1] // 2
    in_range = slice(middle - longest, middle + longest)
    to_distance = _relative_products(query, distance_keys[:, in_range], longest)
    from_distance = _relative_products(key, distance_queries[:, in_range], longest - 1)
    scores = query @ key.mT + to_distance + from_distance[..., : query.shape[2]].mT
    return scores, 1 / math.sqrt(3 * key.shape[3])


def _relative_products(x: Tensor, table: Tensor, zero: int) -> Tensor:
    """Multiply each token's vector by the embedding of its distance to every other token.

    The result at [head, row, i, j] is x[head, row, i] times the table's row `zero` + j − i. Each
    row of the full product is read from one column further left, which avoids a gather.
    """
    (heads, rows, length, _), columns = x.shape, table.shape[1]
    product = x.flatten(1, 2) @ table.mT  # [heads, rows × length, columns]
    strides = rows * length * columns, length * columns, columns - 1, 1
    return product.as_strided((heads, rows, length, columns // 2), strides, zero)
