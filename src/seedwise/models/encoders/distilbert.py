"""DistilBERT (Sanh et al. 2019): BERT under other names, with no segments and less dropout."""

from torch import Tensor

from seedwise.models.encoders.bert import Bert
from seedwise.models.encoders.layers import Layer
from seedwise.models.encoders.packed import Config

_DISTILBERT_KEYS = {
    "hidden_size": "dim",
    "intermediate_size": "hidden_dim",
    "num_attention_heads": "n_heads",
    "num_hidden_layers": "n_layers",
    "hidden_act": "activation",
    "hidden_dropout_prob": "dropout",
    "attention_probs_dropout_prob": "attention_dropout",
    "classifier_dropout": "seq_classif_dropout",
}


class DistilBert(Bert):
    prefix, class_name = "distilbert", "DistilBert"
    stored_pool, stored_layer = "pre_classifier", "distilbert.transformer.layer.{}"
    stored_parts = {
        "qkv": ["attention.q_lin", "attention.k_lin", "attention.v_lin"],
        "mix": ["attention.out_lin"],
        "mix_norm": ["sa_layer_norm"],
        "up": ["ffn.lin1"],
        "down": ["ffn.lin2"],
        "feed_norm": ["output_layer_norm"],
    }

    @classmethod
    def with_bert_keys(cls, config: Config) -> Config:
        renamed = {key: config[distilbert_key] for key, distilbert_key in _DISTILBERT_KEYS.items()}
        return config | renamed | {"layer_norm_eps": 1e-12, "type_vocab_size": 0}

    def new_layer(self) -> Layer:
        return Layer(self.config, mix_dropout=0.0, feed_dropout=self.config["dropout"])

    def apply_pooler(self, first_tokens: Tensor) -> Tensor:
        return self.pool(first_tokens).relu()
