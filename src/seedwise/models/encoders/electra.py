"""ELECTRA (Clark et al. 2020): BERT with another head. Small sizes have narrow embeddings."""

import torch.nn.functional as F
from torch import Tensor

from seedwise.models.encoders.bert import Bert
from seedwise.models.kernels import dropout


class Electra(Bert):
    prefix, class_name = "electra", "Electra"
    stored_pool, stored_head = "classifier.dense", "classifier.out_proj"
    stored_layer, stored_widen = "electra.encoder.layer.{}", "electra.embeddings_project"

    def projects_embeddings(self) -> bool:
        return bool(self.config["embedding_size"] != self.config["hidden_size"])

    def apply_pooler(self, first_tokens: Tensor) -> Tensor:
        return F.gelu(self.pool(dropout(first_tokens, self.head_dropout(), self.training)))
