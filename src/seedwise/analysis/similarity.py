"""A pair's length, and the cosine between its two texts' mean word vectors (Diender 2023)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedwise.data import vectors as vector_files
from seedwise.errors import DataError
from seedwise.metrics.counts import Floats, ratio

_TOKEN = re.compile(r"\w+(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|\w+|[^\w\s]")
_STOP_WORDS = frozenset(
    """
    a an the this that these those some any each every all both either neither no other another
    such i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his
    himself she her hers herself it its itself they them their theirs themselves who whom whose
    which what when where why how am is are was were be been being have has had having do does did
    doing will would shall should can could may might must of in on at by for with about against
    between into through during before after above below to from up down out off over under and
    but or nor so if because as until while than then there here again once too very just also only
    own same more most few not n't 's 'm 'd 're 've 'll
    """.split()  # noqa: SIM905
)

Encoded = tuple[int, NDArray[Any] | None]  # a text's number of tokens, and its vector if it has one
Encoder = Callable[[str], Encoded]


@dataclass(frozen=True)
class Features:
    """Each pair's length and cosine similarity."""

    length: Floats  # [pairs], tokens in both texts, stop words and punctuation included
    similarity: Floats  # [pairs], NaN where a text has no word with a vector


def features(premises: Sequence[str], hypotheses: Sequence[str], vectors: str | None) -> Features:
    """Compute each pair's length and cosine similarity.

    `vectors` is a GloVe name or file, or a spaCy pipeline's name or folder.
    """
    encode = _make_encoder([*premises, *hypotheses], vectors)
    lengths, cosines = [], []
    for premise, hypothesis in zip(premises, hypotheses, strict=True):
        (premise_length, a), (hypothesis_length, b) = encode(premise), encode(hypothesis)
        lengths.append(premise_length + hypothesis_length)
        cosines.append(np.nan if a is None or b is None else _cosine(a, b))
    return Features(np.array(lengths, dtype=np.float64), np.array(cosines, dtype=np.float64))


def _cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    return float(ratio(a @ b, np.linalg.norm(a) * np.linalg.norm(b)))


def _make_encoder(texts: Sequence[str], vectors: str | None) -> Encoder:
    """Return a function that gives a text's number of tokens and its mean word vector."""
    if vectors is None:
        return lambda text: (len(_tokens(text)), None)
    path = Path(vectors).expanduser()
    is_package = vectors.isidentifier() and not path.is_file()
    if is_package or path.is_dir():
        return _spacy_encoder(str(path))
    return _glove_encoder(texts, vectors)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.replace("’", "'"))


def _glove_encoder(texts: Sequence[str], source: str) -> Encoder:
    tokens = {token for text in texts for token in _tokens(text)}
    wanted = sorted({*tokens, *(token.lower() for token in tokens)})
    vocabulary, matrix = vector_files.read_vectors(source, wanted, Path.cwd())
    position = {word: n for n, word in enumerate(vocabulary)}

    def encode(text: str) -> Encoded:
        tokens = _tokens(text)
        content = (token for token in tokens if token.lower() not in _STOP_WORDS)
        rows = [position.get(token, position.get(token.lower())) for token in content]
        known = [row for row in rows if row is not None]
        return len(tokens), matrix[known].mean(0) if known else None

    return encode


def _spacy_encoder(name: str) -> Encoder:
    advice = "Or give a GloVe file or name as --vectors."
    try:
        import spacy
    except ImportError:
        raise DataError(
            f'"{name}" is not a file, and a spaCy pipeline needs the extra seedwise[spacy]. '
            + advice
        ) from None
    try:
        pipeline = spacy.load(name, exclude=["tok2vec", "tagger", "parser", "senter", "ner"])
    except (OSError, AttributeError, ValueError):
        raise DataError(
            f'spaCy cannot load "{name}". Try `python -m spacy download {name}`. {advice}'
        ) from None
    if not pipeline.vocab.vectors.size:
        raise DataError(
            f'"{name}" has no word vectors. Use en_core_web_lg, which has them. {advice}'
        )

    def encode(text: str) -> Encoded:
        tokens = [token for token in pipeline.make_doc(text) if not token.is_space]
        known = [token.vector for token in tokens if token.has_vector and not token.is_stop]
        return len(tokens), np.mean(known, axis=0) if known else None

    return encode
