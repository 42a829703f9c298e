"""BERT, and RoBERTa, XLM-R and ALBERT, which differ from it in a few lines."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from seedwise.models.encoders.layers import ACTIVATIONS, Layer
from seedwise.models.encoders.packed import Config, Names, PackedEncoder, unset_table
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
            and cls.in_bert_terms(config)["hidden_act"] in ACTIVATIONS
            and config.get("position_embedding_type", "absolute") == "absolute"
        )

    def build(self, config: Config) -> None:
        width, narrow = config["hidden_size"], self.words.start.shape[1]
        for name, rows in self.tables().items():
            self.add_module(name, unset_table(rows, narrow))
        self.norm = nn.LayerNorm(narrow, config["layer_norm_eps"])
        self.widen = Dense(narrow, width) if self.widens() else nn.Identity()
        self.layers = nn.ModuleList(self.layer() for _ in range(self.distinct_layers()))
        self.pool = Dense(width, width)

    def tables(self) -> dict[str, int]:
        """The rows of each embedding that is added to the word's."""
        config = self.config
        sizes = {"segments": "type_vocab_size", "positions": "max_position_embeddings"}
        return {name: config[key] for name, key in sizes.items() if config[key]}

    def widens(self) -> bool:
        return False

    def distinct_layers(self) -> int:
        return int(self.config["num_hidden_layers"])

    def layer(self) -> Layer:
        rate = self.config["hidden_dropout_prob"]
        return Layer(self.config, rate, rate)

    def names(self) -> Names:
        embeddings = f"{self.prefix}.embeddings"
        yield "words", [f"{embeddings}.word_embeddings"]
        for name in self.tables():
            kind = "position" if name == "positions" else "token_type"
            yield name, [f"{embeddings}.{kind}_embeddings"]
        yield "norm", [f"{embeddings}.LayerNorm"]
        if self.widens():
            yield "widen", [self.stored_widen]
        for i in range(self.distinct_layers()):
            for ours, theirs in self.stored_parts.items():
                yield f"layers.{i}.{ours}", [f"{self.stored_layer.format(i)}.{n}" for n in theirs]
        yield "pool", [self.stored_pool]
        yield "head", [self.stored_head]

    def pooled(self, batch: Batch) -> Tensor:
        x = self.words(batch["ids"])  # [tokens, width]
        for name in self.tables():
            x = x + self.get_submodule(name)(batch[name])
        x = self.widen(dropout(self.norm(x), self.config["hidden_dropout_prob"], self.training))
        x = self.activated(self.encoded(x, batch))  # [pairs, width]
        return dropout(x, self.head_rate(), self.training)

    def encoded(self, x: Tensor, batch: Batch) -> Tensor:
        attend, depth = self.attention(batch), self.config["num_hidden_layers"]
        for i in range(depth):
            layer, is_last = self.layers[i * len(self.layers) // depth], i == depth - 1
            mixed = attend(layer.qkv(x), self.attention_rate(), is_last)
            x = layer(x, mixed, batch["firsts"] if is_last else None)
        return x

    def activated(self, firsts: Tensor) -> Tensor:
        return self.pool(firsts).tanh()

    def attention_rate(self) -> float:
        return self.config["attention_probs_dropout_prob"] if self.training else 0.0

    def head_rate(self) -> float:
        own = self.config.get("classifier_dropout")
        return float(self.config["hidden_dropout_prob"] if own is None else own)


class Roberta(Bert):
    prefix, class_name = "roberta", "Roberta"
    stored_pool, stored_head = "classifier.dense", "classifier.out_proj"
    stored_layer = "roberta.encoder.layer.{}"
    positions: nn.Embedding

    def build(self, config: Config) -> None:
        super().build(config)
        self.positions.padding_idx = config["pad_token_id"]

    def positions_of(self, ids: NDArray[np.int32], places: NDArray[np.int64]) -> NDArray[np.int64]:
        """It counts from the padding id plus one, and skips that token."""
        padding = self.config["pad_token_id"]
        counts = ids != padding
        before = counts.cumsum() - counts
        return (before - before[np.arange(len(ids)) - places] + 1) * counts + padding

    def activated(self, firsts: Tensor) -> Tensor:
        return super().activated(dropout(firsts, self.head_rate(), self.training))


class XlmRoberta(Roberta):
    class_name = "XLMRoberta"


class Albert(Bert):
    """It uses one layer's weights again and again."""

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
    def in_bert_terms(cls, config: Config) -> Config:
        return config | {"classifier_dropout": config["classifier_dropout_prob"]}

    @classmethod
    def implements(cls, config: Config) -> bool:
        return super().implements(config) and config["inner_group_num"] == 1

    def widens(self) -> bool:
        return True

    def distinct_layers(self) -> int:
        return int(self.config["num_hidden_groups"])

    def layer(self) -> Layer:
        return Layer(self.config, self.config["hidden_dropout_prob"], feed_rate=0.0)
