"""BERT, and RoBERTa, XLM-R and ALBERT, which differ from it in a few lines."""

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from seedwise.models.encoders.attention import PaddedAttention, attend_from_first_tokens
from seedwise.models.encoders.layers import ACTIVATIONS, Hidden, Layer
from seedwise.models.encoders.packed import Config, Names, PackedEncoder, empty_embedding
from seedwise.models.kernels import Dense, dropout
from seedwise.models.network import Batch


class Bert(PackedEncoder):
    prefix, class_name = "bert", "Bert"
    stored_pool, stored_head, stored_widen = "bert.pooler.dense", "classifier", ""
    stored_layer = "bert.encoder.layer.{}"
    stored_parts = {
        "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
        "mix": ["attention.output.dense"],
        "mix_norm": ["attention.output.LayerNorm"],
        "up": ["intermediate.dense"],
        "down": ["output.dense"],
        "feed_norm": ["output.LayerNorm"],
    }

    @classmethod
    def implements(cls, config: Config) -> bool:
        return (
            super().implements(config)
            and cls.with_bert_keys(config)["hidden_act"] in ACTIVATIONS
            and config.get("position_embedding_type", "absolute") == "absolute"
        )

    def build(self, config: Config) -> None:
        width, embedding_size = config["hidden_size"], self.words.pretrained.shape[1]
        for name, rows in self.embedding_sizes().items():
            self.add_module(name, empty_embedding(rows, embedding_size))
        self.norm = nn.LayerNorm(embedding_size, config["layer_norm_eps"])
        self.widen = Dense(embedding_size, width) if self.projects_embeddings() else nn.Identity()
        self.layers = nn.ModuleList(self.new_layer() for _ in range(self.distinct_layer_count()))
        self.pool = Dense(width, width)

    def embedding_sizes(self) -> dict[str, int]:
        """Return the name and size of each embedding table that is added to the word embeddings."""
        config = self.config
        sizes = {"segments": "type_vocab_size", "positions": "max_position_embeddings"}
        return {name: config[key] for name, key in sizes.items() if config[key]}

    def projects_embeddings(self) -> bool:
        """Whether a linear layer widens the embeddings to the hidden size."""
        return False

    def distinct_layer_count(self) -> int:
        return int(self.config["num_hidden_layers"])

    def new_layer(self) -> Layer:
        rate = self.config["hidden_dropout_prob"]
        return Layer(self.config, rate, rate)

    def checkpoint_names(self) -> Names:
        embeddings = f"{self.prefix}.embeddings"
        yield "words", [f"{embeddings}.word_embeddings"]
        for name in self.embedding_sizes():
            kind = "position" if name == "positions" else "token_type"
            yield name, [f"{embeddings}.{kind}_embeddings"]
        yield "norm", [f"{embeddings}.LayerNorm"]
        if self.projects_embeddings():
            yield "widen", [self.stored_widen]
        for i in range(self.distinct_layer_count()):
            layer = self.stored_layer.format(i)
            for module, stored_names in self.stored_parts.items():
                yield f"layers.{i}.{module}", [f"{layer}.{name}" for name in stored_names]
        yield "pool", [self.stored_pool]
        yield "head", [self.stored_head]

    def pooled(self, batch: Batch) -> Tensor:
        x = self.words(batch["ids"])  # [tokens, width]
        for name in self.embedding_sizes():
            x = x + self.get_submodule(name)(batch[name])
        x = self.widen(dropout(self.norm(x), self.config["hidden_dropout_prob"], self.training))
        x = self.apply_pooler(self.encode(x, batch))  # [pairs, width]
        return dropout(x, self.head_dropout(), self.training)

    def encode(self, x: Tensor, batch: Batch) -> Tensor:
        """Run the layers, and return the last state of each pair's first token."""
        attend, depth = self.attention(batch), self.config["num_hidden_layers"]
        rate, hidden = self.attention_dropout(), Hidden(x, x)
        for i in range(depth):
            layer, is_last = self.layers[i * len(self.layers) // depth], i == depth - 1
            x = hidden.residual
            if is_last and x.is_cpu and isinstance(attend, PaddedAttention):
                firsts, heads = F.embedding(batch["firsts"], x), self.config["num_attention_heads"]
                attended = attend_from_first_tokens(
                    firsts, x, batch["offsets"], layer.qkv, heads, rate
                )
                hidden = layer(firsts, attended, None, self.uses_triton)
            else:
                attended = attend(layer.qkv(hidden.for_matmul), rate, is_last)
                hidden = layer(x, attended, batch["firsts"] if is_last else None, self.uses_triton)
        return hidden.residual

    def apply_pooler(self, first_tokens: Tensor) -> Tensor:
        return self.pool(first_tokens).tanh()

    def attention_dropout(self) -> float:
        return self.config["attention_probs_dropout_prob"] if self.training else 0.0

    def head_dropout(self) -> float:
        rate = self.config.get("classifier_dropout")
        return float(self.config["hidden_dropout_prob"] if rate is None else rate)


class Roberta(Bert):
    prefix, class_name = "roberta", "Roberta"
    stored_pool, stored_head = "classifier.dense", "classifier.out_proj"
    stored_layer = "roberta.encoder.layer.{}"
    positions: nn.Embedding

    def build(self, config: Config) -> None:
        super().build(config)
        self.positions.padding_idx = config["pad_token_id"]

    def position_ids(self, ids: NDArray[np.int32], indices: NDArray[np.int64]) -> NDArray[np.int64]:
        """Count positions from the padding id plus one, and skip padding tokens."""
        padding = self.config["pad_token_id"]
        is_counted = ids != padding
        before = is_counted.cumsum() - is_counted
        return (before - before[np.arange(len(ids)) - indices] + 1) * is_counted + padding

    def apply_pooler(self, first_tokens: Tensor) -> Tensor:
        return super().apply_pooler(dropout(first_tokens, self.head_dropout(), self.training))


class XlmRoberta(Roberta):
    class_name = "XLMRoberta"


class Albert(Bert):
    """ALBERT shares weights between its layers."""

    prefix, class_name = "albert", "Albert"
    stored_pool, stored_widen = "albert.pooler", "albert.encoder.embedding_hidden_mapping_in"
    stored_layer = "albert.encoder.albert_layer_groups.{}.albert_layers.0"
    stored_parts = {
        "qkv": ["attention.query", "attention.key", "attention.value"],
        "mix": ["attention.dense"],
        "mix_norm": ["attention.LayerNorm"],
        "up": ["ffn"],
        "down": ["ffn_output"],
        "feed_norm": ["full_layer_layer_norm"],
    }

    @classmethod
    def with_bert_keys(cls, config: Config) -> Config:
        return config | {"classifier_dropout": config["classifier_dropout_prob"]}

    @classmethod
    def implements(cls, config: Config) -> bool:
        return super().implements(config) and config["inner_group_num"] == 1

    def projects_embeddings(self) -> bool:
        return True

    def distinct_layer_count(self) -> int:
        return int(self.config["num_hidden_groups"])

    def new_layer(self) -> Layer:
        return Layer(self.config, self.config["hidden_dropout_prob"], feed_dropout=0.0)
