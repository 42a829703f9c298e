"""The base of our encoders: batches packed into one row, and weights in transformers' format."""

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
from seedwise.models.kernels import ROW_MULTIPLE, Float32Linear
from seedwise.models.network import Arrays, Batch, Blueprint, Layout, bucket_width, bucketed
from seedwise.models.tokenize.tokenizer import Encoded, lengths_to_offsets
from seedwise.spec.network_recipes import TransformerRecipe

BUCKET = 128  # the bucketed layout pads a batch's tokens to a multiple of at least this
# Narrow models score more tokens at once, since the fixed cost of a batch is noticeable for them.
_CPU_BATCH_TOKENS_BY_WIDTH = {256: 4096, 128: 8192}
Config = dict[str, Any]
Names = Iterator[tuple[str, list[str]]]


class PackedEncoder(LayeredNetwork):
    """A transformer classifier that reads a batch's tokens end to end, without padding.

    A subclass adds its layers in `build`, and maps them to a checkpoint's weights.
    """

    prefix: ClassVar[str]  # starts the names of the encoder's weights in a checkpoint
    class_name: ClassVar[str]  # in transformers, without "ForSequenceClassification"

    def __init__(self, blueprint: Blueprint[TransformerRecipe]) -> None:
        super().__init__()
        assert blueprint.weights is not None
        self._tokenizer_folder = blueprint.tokenizer_folder
        self._longest = max(blueprint.recipe.max_length, BUCKET)
        self._saved_config = run_config(blueprint)
        self.config = config = self.with_bert_keys(self._saved_config)
        stored = _StoredWeights(Checkpoint(str(blueprint.weights), blueprint.weights), self.prefix)
        [words_name] = dict(self.checkpoint_names())["words"]
        words = stored[f"{words_name}.weight"].to(torch.float32, copy=True)
        trainable_ids = _trainable_token_ids(blueprint, len(words))
        self.words = WordTable(words, trainable_ids, config.get("pad_token_id"))
        self.build(config)
        for width, tokens in _CPU_BATCH_TOKENS_BY_WIDTH.items():
            if config["hidden_size"] <= width:
                self.cpu_batch_tokens = tokens
        self.head = Float32Linear.unset(config["hidden_size"], len(blueprint.labels))
        self._load_weights(stored, blueprint)
        self.freeze_and_reinitialize(blueprint, config["initializer_range"])

    @classmethod
    def with_bert_keys(cls, config: Config) -> Config:
        """Return the configuration, with BERT's names added for keys that this family renames."""
        return config

    @classmethod
    def implements(cls, config: Config) -> bool:
        """Return False for a variant that must be left to the transformers library."""
        config = cls.with_bert_keys(config)
        # Flash attention supports only these head sizes.
        head_size = config["hidden_size"] // config["num_attention_heads"]
        return head_size in range(8, 257, 8) and not config.get("is_decoder")

    @abstractmethod
    def build(self, config: Config) -> None:
        """Add every module except `words` and `head`. Their weights are loaded afterwards."""

    @abstractmethod
    def checkpoint_names(self) -> Names:
        """Yield each module's name, and the checkpoint's modules that are stacked to make it."""

    @abstractmethod
    def pooled(self, batch: Batch) -> Tensor:
        """Return the input of the head, [pairs, width], with the pairs in packed order."""

    def initialize(self, name: str, weight: Tensor, generator: torch.Generator) -> None:
        """Initialise a new matrix for `pool` or `head`, as transformers does."""
        weight.normal_(0, self.config["initializer_range"], generator=generator)

    @torch.no_grad()
    def _load_weights(
        self, stored: "_StoredWeights", blueprint: Blueprint[TransformerRecipe]
    ) -> None:
        generator = torch.Generator().manual_seed(blueprint.seed)
        outputs = blueprint.outputs or stored.checkpoint.outputs_for(blueprint.labels)
        for module, stored_names in self.checkpoint_names():
            if module == "words":
                continue
            is_stored = f"{stored_names[0]}.weight" in stored
            is_new = module.startswith(("pool", "head")) and not is_stored
            is_new |= module == "head" and outputs is None
            for kind, weight in self.get_submodule(module).named_parameters():
                if not is_new or blueprint.training is None:
                    value = torch.cat([stored[f"{name}.{kind}"] for name in stored_names])
                    value = value[outputs] if module == "head" else value
                    stored.require_shape(f"{stored_names[0]}.{kind}", value, weight)
                    weight.copy_(value)
                elif weight.ndim == 2:
                    self.initialize(module, weight, generator)
                else:
                    weight.fill_(1 if kind == "weight" else 0)

    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        """Pack the rows' tokens end to end, with the longest pair first.

        `offsets` bound the sequences, `firsts` index each pair's first token, and `ranks` restore
        the order of `rows`. Filler sequences, whose outputs are never read, round the number of
        tokens up, so that few different shapes occur.
        """
        order = np.argsort(-data.lengths[rows], kind="stable")  # similar lengths pad together
        index, _, positions = data.locate(rows[order])
        offsets = lengths_to_offsets(data.lengths[rows[order]])
        tokens: Arrays = {"ids": data.ids[index], "segments": data.segments[index]}
        tokens["positions"] = self.position_ids(tokens["ids"], positions)
        firsts = offsets[:-1]
        filler = -len(index) % ROW_MULTIPLE if self.head.weight.is_cpu else 0
        if layout == "bucketed":
            filler = self.bucket(data, rows)[0] - len(index)
            # Split the filler, since flash attention computes nothing beyond its maximum length.
            starts = np.arange(0, bucket_width(len(index), BUCKET), self._longest)
            offsets = np.append(offsets, len(index) + np.minimum(starts + self._longest, filler))
        elif filler:
            offsets = np.append(offsets, len(index) + filler)
        source_tokens = np.arange(len(index) + filler).clip(max=len(index) - 1)
        arrays = {name: row[source_tokens].astype(np.int64) for name, row in tokens.items()}
        return arrays | {"offsets": offsets, "firsts": firsts, "ranks": np.argsort(order)}

    def position_ids(self, ids: NDArray[np.int32], indices: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return each token's position id, given its index within its pair."""
        return indices

    def bucket(self, data: Encoded, rows: NDArray[np.int64]) -> tuple[int, ...]:
        return (bucketed(int(data.lengths[rows].sum()), BUCKET),)

    @property
    def uses_triton(self) -> bool:
        """True only in training, so that scores do not depend on whether Triton is installed."""
        return self.may_use_triton and self.training

    def attention(self, batch: Batch) -> attention.Attention:
        """Return the attention function for this batch: flash where it applies, else padded."""
        heads, offsets = self.config["num_attention_heads"], batch["offsets"]
        if attention.flash_applies(offsets):
            return attention.FlashAttention(offsets, self._longest, heads, self.uses_triton)
        return attention.PaddedAttention(batch, heads)

    def forward(self, batch: Batch) -> Tensor:
        return F.embedding(batch["ranks"], self.head(self.pooled(batch)))

    def logits_and_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits, packed_features, _ = self.forward_and_watch(batch, self.head)
        return logits, F.embedding(batch["ranks"], packed_features)

    def with_transformers_names(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        renamed: dict[str, Tensor] = {}
        for module, stored_names in self.checkpoint_names():
            for kind in ("weight", "bias"):
                if (tensor := tensors.get(f"{module}.{kind}")) is not None:
                    names = [f"{name}.{kind}" for name in stored_names]
                    renamed.update(zip(names, tensor.chunk(len(names)), strict=True))
        return renamed

    def save(self, folder: Path) -> None:
        shutil.copytree(self._tokenizer_folder, folder, dirs_exist_ok=True)
        classes = {"architectures": [f"{self.class_name}ForSequenceClassification"]}
        text = json.dumps(self._saved_config | classes, indent=2)
        (folder / "config.json").write_text(text, encoding="utf-8")
        weights = self.with_transformers_names(self.state_dict())
        copies = {name: weight.to("cpu", copy=True) for name, weight in weights.items()}
        copies |= self.with_transformers_names({"words.weight": self.words.full_table()})
        save_file(copies, folder / "model.safetensors", {"format": "pt"})

    def size(self) -> tuple[int, int]:
        others = sum(weight.numel() for weight in self.parameters()) - self.words.weight.numel()
        return others + self.words.pretrained.numel(), self.words.pretrained.numel()


class _StoredWeights:
    """A checkpoint's tensors by name. Accepts old names (gamma, beta) and a missing prefix."""

    def __init__(self, checkpoint: Checkpoint, prefix: str) -> None:
        self.checkpoint, self._prefix = checkpoint, f"{prefix}."
        self._tensors = {
            self._key(name): tensor
            for path in checkpoint.weight_files
            for name, tensor in load_file(path).items()
        }

    def _key(self, name: str) -> str:
        """Normalise a weight's name: use LayerNorm's modern names, and drop the prefix."""
        name = name.replace("LayerNorm.gamma", "LayerNorm.weight")
        return name.replace("LayerNorm.beta", "LayerNorm.bias").removeprefix(self._prefix)

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self._tensors

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise ModelError(
                f"{self.checkpoint.name} lacks the weight {name}. Give a complete checkpoint."
            )
        return self._tensors[self._key(name)]

    def require_shape(self, name: str, value: Tensor, expected: Tensor) -> None:
        if value.shape != expected.shape:
            raise ModelError(
                f"{self.checkpoint.name} has a weight {name} whose shape disagrees with its "
                "config.json. Give the configuration that the weights were saved with."
            )


def _trainable_token_ids(blueprint: Blueprint[TransformerRecipe], vocabulary: int) -> Tensor:
    if blueprint.training is None:
        return torch.arange(0)
    if blueprint.recipe.optimizer != "adamw" and blueprint.recipe.weight_decay:
        return torch.arange(vocabulary)  # decay through the gradient moves each row differently
    return torch.from_numpy(np.flatnonzero(np.bincount(blueprint.training.ids)))


def empty_embedding(rows: int, width: int) -> nn.Embedding:
    """Return a trainable embedding table that is not initialised. A checkpoint will fill it."""
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)
