"""The `Tokenizer` of DAM and ESIM: words, a vocabulary from the training data, and GloVe."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from seedwise.data import vectors
from seedwise.data.pairs import PairSet, as_pairs
from seedwise.errors import DataError
from seedwise.models.tokenize.tokenizer import Encoded, Spans, offsets_of
from seedwise.spec.recipe import Recipe

PADDING, UNKNOWN, START = 0, 1, 2  # START opens every sentence, so that none is empty
SPECIAL = 3
# Splits as GloVe's own text was split: "didn't" is "did" and "n't", and "3.5" stays whole.
_PATTERN = r"(?i)\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,:]\d+)+|\w+|\S"


@dataclass(frozen=True)
class Vocabulary:
    """Kept with the weights, so that any later set is read by the rules of training."""

    words: list[str]  # the word at position i has id SPECIAL + i
    lowercase: bool
    pattern: str = _PATTERN
    vectors: str | None = None  # a known name, or a file's whole path
    vectors_fingerprint: str | None = None

    @classmethod
    def of(cls, training: Sequence[PairSet], recipe: Recipe, base: Path) -> "Vocabulary":
        """`training` lists each stage's data, so that a first stage's words are not forgotten."""
        source, fingerprint = recipe.vectors, None
        if source is not None:
            fingerprint = vectors.vectors_fingerprint(source, base)
            if (path := base / Path(source).expanduser()).is_file():
                source = str(path.resolve())
        lowercase = source is None or vectors.is_lowercase(source, base)
        vocabulary = cls([], lowercase, _PATTERN, source, fingerprint)
        sentences = (s for pairs in training for s in vocabulary.sentences(pairs, recipe))
        vocabulary.words.extend(dict.fromkeys(itertools.chain.from_iterable(sentences)))
        return vocabulary

    @classmethod
    def read(cls, folder: Path) -> "Vocabulary":
        return cls(**json.loads((folder / "vocabulary.json").read_bytes()))

    def ids(self) -> dict[str, int]:
        return {word: SPECIAL + i for i, word in enumerate(self.words)}

    def sentences(self, pairs: PairSet, recipe: Recipe) -> Iterator[list[str]]:
        """Each pair's premise and then its hypothesis, as words."""
        split = re.compile(self.pattern).findall
        texts = (column.tolist() for _, column in as_pairs(pairs.rows).items())
        for premise, hypothesis in zip(*texts, strict=True):
            for text in ("" if recipe.hypothesis_only else premise, hypothesis):
                yield split((text.lower() if self.lowercase else text).replace("’", "'"))


class WordTokenizer:
    def __init__(self, vocabulary: Vocabulary, recipe: Recipe) -> None:
        self._vocabulary, self._recipe = vocabulary, recipe
        self._ids = vocabulary.ids()
        self._known: dict[str, NDArray[np.float32]] | None = None
        self._width = recipe.embedding_size

    def encode(self, sets: Sequence[PairSet]) -> list[Encoded]:
        self._read_vectors(sets)
        return [self._encode(pairs) for pairs in sets]

    def save(self, folder: Path) -> None:
        if self._known is None:
            self._read_vectors([])
        table = np.full((SPECIAL + len(self._ids), self._width), np.nan, np.float32)  # NaN: none
        for word, vector in (self._known or {}).items():
            if word in self._ids:
                table[self._ids[word]] = vector
        (folder / "vocabulary.json").write_text(json.dumps(asdict(self._vocabulary)), "utf-8")
        save_file({"vectors": table}, folder / "vectors.safetensors")

    def spans(self, texts: Sequence[str]) -> list[Spans]:
        words = (re.finditer(self._vocabulary.pattern, text.replace("’", "'")) for text in texts)
        return [np.array([word.span() for word in each], np.int64).reshape(-1, 2) for each in words]

    def room(self, premise: int, hypothesis: int) -> tuple[int, int]:
        return self._recipe.max_length, self._recipe.max_length

    def _read_vectors(self, sets: Sequence[PairSet]) -> None:
        """One pass over the vector file serves all of `sets`."""
        source, self._known = self._vocabulary.vectors, {}
        if source is None:
            return
        if vectors.vectors_fingerprint(source, Path()) != self._vocabulary.vectors_fingerprint:
            raise DataError(
                f"{source} is not the file that this model was trained with. Restore it."
            )
        wanted = set(self._ids)
        for pairs in sets:
            wanted.update(*self._vocabulary.sentences(pairs, self._recipe))
        found, matrix = vectors.read_vectors(source, wanted, Path())
        self._known, self._width = dict(zip(found, matrix, strict=True)), matrix.shape[1]

    def _encode(self, pairs: PairSet) -> Encoded:
        known, limit = self._known or {}, self._recipe.max_length
        new: dict[str, int] = {}  # words that training never saw and that have a vector

        def id_of(word: str) -> int:
            if word not in known:
                return UNKNOWN
            return new.setdefault(word, SPECIAL + len(self._ids) + len(new))

        ids, lengths, cut = [], [], set()
        for i, words in enumerate(self._vocabulary.sentences(pairs, self._recipe)):
            if len(words) > limit:
                cut.add(i // 2)
            ids += [START, *(self._ids.get(word) or id_of(word) for word in words[:limit])]
            lengths.append(1 + min(len(words), limit))
        return Encoded(
            np.array(ids, np.int32),
            np.repeat(np.arange(len(lengths)) % 2, lengths).astype(np.int8),
            offsets_of(lengths)[::2],
            len(cut),
            np.array([known[word] for word in new], np.float32).reshape(len(new), self._width),
            ids.count(UNKNOWN) / max(1, len(ids) - len(lengths)),
        )


class BlankTokenizer:
    """For a baseline that never looks at the text."""

    def encode(self, sets: Sequence[PairSet]) -> list[Encoded]:
        return [
            Encoded(np.zeros(n, np.int32), np.zeros(n, np.int8), np.arange(n + 1))
            for n in (len(pairs.rows) for pairs in sets)
        ]

    def save(self, folder: Path) -> None:
        pass
