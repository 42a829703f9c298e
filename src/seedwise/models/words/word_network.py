"""What DAM and ESIM share: word vectors, padded sentences, masked attention, saving."""

import json
import shutil
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from seedwise.errors import ModelError
from seedwise.models.kernels import dropout
from seedwise.models.network import Arrays, Batch, Blueprint, Layout, Network, bucketed
from seedwise.models.tokenize.tokenizer import Encoded
from seedwise.models.tokenize.words import PADDING, SPECIAL, UNKNOWN, Vocabulary
from seedwise.spec.network_recipes import WordRecipe

_BUCKET = 16  # the bucketed layout pads sentences to a multiple of this


class WordNetwork(Network):
    """The base of networks over word vectors. `build` adds the layers, ending with `head`."""

    head: nn.Linear

    def __init__(self, blueprint: Blueprint[WordRecipe]) -> None:
        super().__init__()
        self._tokenizer_folder, self._labels = blueprint.tokenizer_folder, blueprint.labels
        self._dropout = blueprint.recipe.dropout or 0.0
        saved = load_file(blueprint.weights / "model.safetensors") if blueprint.weights else {}
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(blueprint.seed)
            if self._tokenizer_folder == blueprint.weights:  # a trained model is being loaded
                table = saved["words"].clone()
            else:
                table = _initial_vectors(self._tokenizer_folder)
            self.words = nn.Parameter(table, requires_grad=blueprint.recipe.train_embeddings)
            self.build(table.shape[1], blueprint)
        if blueprint.weights:
            self._load_weights(saved, blueprint.weights)

    @abstractmethod
    def build(self, width: int, blueprint: Blueprint[WordRecipe]) -> None: ...

    @abstractmethod
    def classify(self, a: Tensor, b: Tensor, a_mask: Tensor, b_mask: Tensor) -> Tensor:
        """Compute logits from both texts' vectors, [pairs, words, width], and their masks."""

    def classify_stacked(self, batch: Batch) -> Tensor:
        """Compute the logits of a bucketed batch. Stacking the texts saves GPU kernels."""
        raise NotImplementedError(f"{type(self).__name__} has no bucketed layout")

    @torch.no_grad()
    def _load_weights(self, saved: dict[str, Tensor], folder: Path) -> None:
        same_labels = json.loads((folder / "config.json").read_bytes())["labels"] == self._labels
        for name, weight in self.named_parameters():
            if name.startswith("head.") and not same_labels:
                continue
            if (
                name not in saved
                or saved[name].shape[-1:] != weight.shape[-1:]
                or (name != "words" and saved[name].shape != weight.shape)
            ):
                raise ModelError(
                    f"The first stage's `{name}` has another shape. Give both stages the same "
                    "hidden_size, vectors and intra_attention."
                )
            if name != "words":
                weight.copy_(saved[name])
        # Match by word and not by id, since the two stages may have different vocabularies.
        saved_ids = Vocabulary.read(folder).ids()
        ids = Vocabulary.read(self._tokenizer_folder).ids()
        shared = [word for word in ids if word in saved_ids]
        saved_rows = [*range(SPECIAL), *(saved_ids[word] for word in shared)]
        self.words[[*range(SPECIAL), *(ids[word] for word in shared)]] = saved["words"][saved_rows]

    def collate(self, data: Encoded, rows: NDArray[np.int64], layout: Layout) -> Arrays:
        """Pad the premises and the hypotheses. The bucketed layout stacks them as `sentences`."""
        lengths, starts = data.segment_lengths.take(rows, 1), data.offsets.take(rows)
        positions = np.arange(sentence_width(lengths) if layout == "bucketed" else lengths.max())
        index = np.concatenate([starts, starts + lengths[0]])[:, None] + positions
        ids = data.ids.take(index, mode="clip").astype(np.int64)  # [2 × pairs, words]
        ids[positions >= lengths.reshape(-1, 1)] = PADDING
        arrays: Arrays = {"sentences": ids}
        if layout == "exact":
            (a, b), widths = np.split(ids, 2), lengths.max(1)
            arrays = {"premise": a[:, : widths[0]], "hypothesis": b[:, : widths[1]]}
        if len(data.vectors):
            arrays["new_vectors"] = data.vectors
        return arrays

    def bucket(self, data: Encoded, rows: NDArray[np.int64]) -> tuple[int, ...]:
        return (2 * len(rows) * sentence_width(data.segment_lengths[:, rows]),)

    def forward(self, batch: Batch) -> Tensor:
        if "sentences" in batch:
            return self.classify_stacked(batch)
        a, b = batch["premise"], batch["hypothesis"]
        vectors = [self.embed(ids, batch) for ids in (a, b)]
        return self.classify(vectors[0], vectors[1], a != PADDING, b != PADDING)

    def logits_and_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.forward_and_watch(batch, self.head)[:2]

    def embed(self, ids: Tensor, batch: Batch) -> Tensor:
        """Look up each word's vector. Ids beyond the vocabulary refer to `new_vectors`."""
        if (new_vectors := batch.get("new_vectors")) is None:
            return F.embedding(ids, self.words, PADDING)
        new_ids = ids - len(self.words)
        known = F.embedding(ids.clamp(max=len(self.words) - 1), self.words)
        unseen = F.embedding(new_ids.clamp(min=0), new_vectors)
        return torch.where(new_ids[..., None] < 0, known, unseen)

    def drop(self, x: Tensor) -> Tensor:
        """Apply dropout."""
        return dropout(x, self._dropout, self.training)

    def save(self, folder: Path) -> None:
        shutil.copyfile(self._tokenizer_folder / "vocabulary.json", folder / "vocabulary.json")
        (folder / "config.json").write_text(json.dumps({"labels": self._labels}), encoding="utf-8")
        weights = {name: weight.to("cpu", copy=True) for name, weight in self.state_dict().items()}
        save_file(weights, folder / "model.safetensors")

    def size(self) -> tuple[int, int]:
        return sum(weight.numel() for weight in self.parameters()), self.words.numel()


def sentence_width(lengths: NDArray[np.int64]) -> int:
    """Return the length that the bucketed layout pads these sentences to."""
    return bucketed(int(lengths.max()), _BUCKET)


def apply_to_words(layers: Callable[[Tensor], Tensor], x: Tensor, mask: Tensor) -> Tensor:
    """Apply `layers` to each word of [pairs, words, width]. Padding comes out as zeros."""
    if not x.is_cpu:  # finding the words would wait for the device
        return layers(x) * mask[..., None]
    words = mask.flatten().nonzero()[:, 0]
    y = layers(x.flatten(0, 1).index_select(0, words))
    return y.new_zeros(mask.numel(), y.shape[1]).index_copy_(0, words, y).view(*mask.shape, -1)


def attend(scores: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` with the softmax of `scores` as weights, leaving out padding."""
    return scores.masked_fill(~mask[:, None], -torch.inf).softmax(-1) @ values


def attend_to_other_text(keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Attend from each sentence to the other one of its pair. All premises come first."""
    pairs = len(keys) // 2
    return attend(keys @ keys.roll(pairs, 0).mT, values.roll(pairs, 0), mask.roll(pairs, 0))


def _initial_vectors(tokenizer_folder: Path) -> Tensor:
    """Return the pretrained vectors, and random ones of the same scale for words without one."""
    table = load_file(tokenizer_folder / "vectors.safetensors")["vectors"]
    given = ~table.isnan()
    std = float(table[given].std()) if given.sum() > 1 else 1.0
    table = torch.where(given, table, torch.randn(table.shape) * std)
    table[[PADDING, UNKNOWN]] = 0
    return table
