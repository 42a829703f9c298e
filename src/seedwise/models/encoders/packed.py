"""What our encoders share: a batch as one row of tokens, and weights under transformers' names."""

import json
import shutil
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from seedwise.errors import ModelError
from seedwise.models.encoders import attention
from seedwise.models.encoders.by_layer import LayeredNetwork
from seedwise.models.encoders.families import run_config
from seedwise.models.encoders.word_table import WordTable
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.kernels import Float32Linear
from seedwise.models.network import (
    Arrays,
    Batch,
    Blueprint,
    Layout,
    bucket_width,
    bucketed,
)
from seedwise.models.tokenize.tokenizer import Encoded, offsets_of

BUCKET = 128
Config = dict[str, Any]
Names = Iterator[tuple[str, list[str]]]


class PackedEncoder(LayeredNetwork):
    """A family adds its layers in `build`, with weights unset, and says where they are stored."""

    prefix: ClassVar[str]  # of the encoder's weights within a classifier's
    class_name: ClassVar[str]  # transformers', without "ForSequenceClassification"

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        assert blueprint.weights is not None
        self._tokenizer_folder = blueprint.tokenizer_folder
        self._longest = max(blueprint.recipe.max_length, BUCKET)
        self._saved_config = run_config(blueprint)
        self.config = config = self.in_bert_terms(self._saved_config)
        stored = _StoredWeights(Checkpoint(str(blueprint.weights), blueprint.weights), self.prefix)
        words = stored[f"{dict(self.names())['words'][0]}.weight"].to(torch.float32, copy=True)
        self.words = WordTable(words, _reachable(blueprint, len(words)), config.get("pad_token_id"))
        self.build(config)
        self.head = Float32Linear.unset(config["hidden_size"], len(blueprint.labels))
        self._fill(stored, blueprint)
        self.arrange_layers(blueprint, config["initializer_range"])

    @classmethod
    def in_bert_terms(cls, config: Config) -> Config:
        """The configuration, with BERT's keys for whatever it calls otherwise."""
        return config

    @classmethod
    def implements(cls, config: Config) -> bool:
        """False for a variant that we leave to transformers."""
        config = cls.in_bert_terms(config)
        head_size = config["hidden_size"] // config["num_attention_heads"]
        return head_size in range(8, 257, 8) and not config.get("is_decoder")  # flash's sizes

    @abstractmethod
    def build(self, config: Config) -> None:
        """Add every module but `words` and `head`."""

    @abstractmethod
    def names(self) -> Names:
        """Each of our modules, with the checkpoint's modules that are stacked to make it."""

    @abstractmethod
    def pooled(self, batch: Batch) -> Tensor:
        """What the head reads, [pairs, width], with the pairs in the order of their tokens."""

    def draw(self, name: str, weight: Tensor, generator: torch.Generator) -> None:
        """A new matrix for `pool` or `head`, as transformers draws it."""
        weight.normal_(0, self.config["initializer_range"], generator=generator)

    @torch.no_grad()
    def _fill(self, stored: "_StoredWeights", blueprint: Blueprint) -> None:
        generator = torch.Generator().manual_seed(blueprint.seed)
        outputs = blueprint.outputs or stored.checkpoint.outputs_for(blueprint.labels)
        for ours, theirs in self.names():
            if ours == "words":
                continue
            absent = ours.startswith(("pool", "head")) and f"{theirs[0]}.weight" not in stored
            is_new = absent or (ours == "head" and outputs is None)
            for kind, weight in self.get_submodule(ours).named_parameters():
                if not is_new or blueprint.training is None:
                    value = torch.cat([stored[f"{name}.{kind}"] for name in theirs])
                    value = value[outputs] if ours == "head" else value
                    stored.require_shape(f"{theirs[0]}.{kind}", value, weight)
                    weight.copy_(value)
                elif weight.ndim == 2:
                    self.draw(ours, weight, generator)
                else:
                    weight.fill_(1 if kind == "weight" else 0)

    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        order = np.argsort(-data.lengths[rows], kind="stable")  # so that like lengths share a frame
        index, _, positions = data.locate(rows[order])
        offsets = offsets_of(data.lengths[rows[order]])
        tokens: Arrays = {"ids": data.ids[index], "segments": data.segments[index]}
        tokens["positions"] = self.positions_of(tokens["ids"], positions)
        firsts = offsets[:-1]
        if layout == "bucketed":  # the filler is further sequences, which nothing reads
            filler = self.bucket(data, rows)[0] - len(index)
            again = np.arange(len(index) + filler).clip(max=len(index) - 1)
            tokens = {name: row[again] for name, row in tokens.items()}
            # Flash attention leaves unset whatever lies beyond the longest length that it is told.
            starts = np.arange(0, bucket_width(len(index), BUCKET), self._longest)
            offsets = np.append(offsets, len(index) + np.minimum(starts + self._longest, filler))
        arrays = {name: row.astype(np.int64) for name, row in tokens.items()}
        return arrays | {"offsets": offsets, "firsts": firsts, "ranks": np.argsort(order)}

    def positions_of(self, ids: NDArray[np.int32], places: NDArray[np.int64]) -> NDArray[np.int64]:
        """From each token's place in its pair."""
        return places

    def bucket(self, data: Encoded, rows: NDArray[np.int64]) -> tuple[int, ...]:
        return (bucketed(int(data.lengths[rows].sum()), BUCKET),)

    def attention(self, batch: Batch) -> attention.Attention:
        heads, offsets = self.config["num_attention_heads"], batch["offsets"]
        if attention.flash_applies(offsets):
            return attention.FlashAttention(offsets, self._longest, heads)
        return attention.PaddedAttention(batch, heads)

    def forward(self, batch: Batch) -> Tensor:
        return F.embedding(batch["ranks"], self.head(self.pooled(batch)))

    def under_their_names(self, ours: dict[str, Tensor]) -> dict[str, Tensor]:
        return {
            f"{name}.{kind}": part
            for module, theirs in self.names()
            for kind in ("weight", "bias")
            if f"{module}.{kind}" in ours
            for name, part in zip(theirs, ours[f"{module}.{kind}"].chunk(len(theirs)), strict=True)
        }

    def save(self, folder: Path) -> None:
        shutil.copytree(self._tokenizer_folder, folder, dirs_exist_ok=True)
        classes = {"architectures": [f"{self.class_name}ForSequenceClassification"]}
        text = json.dumps(self._saved_config | classes, indent=2)
        (folder / "config.json").write_text(text, encoding="utf-8")
        weights = self.under_their_names(self.state_dict())
        copies = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}
        copies |= self.under_their_names({"words.weight": self.words.whole()})
        save_file(copies, folder / "model.safetensors", {"format": "pt"})

    def size(self) -> tuple[int, int]:
        others = sum(weight.numel() for weight in self.parameters()) - self.words.weight.numel()
        return others + self.words.start.numel(), self.words.start.numel()


class _StoredWeights:
    """Old checkpoints say gamma and beta, and a bare encoder's names lack the prefix."""

    def __init__(self, checkpoint: Checkpoint, prefix: str) -> None:
        self.checkpoint, self._prefix = checkpoint, f"{prefix}."
        self._tensors = {
            self._key(name): tensor
            for path in checkpoint.weight_files
            for name, tensor in load_file(path).items()
        }

    def _key(self, name: str) -> str:
        name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
        return name.replace("LayerNorm.beta", "LayerNorm.bias").removeprefix(self._prefix)

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._tensors

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise ModelError(
                f"{self.checkpoint.name} lacks the weight {name}. Give a whole checkpoint."
            )
        return self._tensors[self._key(name)]

    def require_shape(self, name: str, value: Tensor, expected: Tensor) -> None:
        if value.shape != expected.shape:
            raise ModelError(
                f"{self.checkpoint.name} has a weight {name} of another shape than its config.json "
                "says. Give the configuration that the weights were saved with."
            )


def _reachable(blueprint: Blueprint, vocabulary: int) -> Tensor:
    if blueprint.training is None:
        return torch.arange(0)
    if blueprint.recipe.optimizer != "adamw" and blueprint.recipe.weight_decay:
        return torch.arange(vocabulary)  # decay through the gradient moves each row differently
    return torch.from_numpy(np.flatnonzero(np.bincount(blueprint.training.ids)))


def unset_table(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)
