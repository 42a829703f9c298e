"""Word vectors in GloVe's text format, streamed so that only the needed words are held."""

import codecs
import hashlib
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from seedwise.data.cache import Download, cache_dir, fetch_first, locked
from seedwise.data.formats import limits
from seedwise.data.formats.archives import open_unpacked
from seedwise.data.local_copies import local_copies
from seedwise.errors import DataError, suggestion
from seedwise.wording import listing

log = logging.getLogger(__name__)

Vectors = dict[str, NDArray[np.float32]]
_HUB = "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d"


@dataclass(frozen=True)
class KnownVectors:
    """Published word vectors that can be downloaded by name."""

    download: Download
    second: Download  # the same vectors in another archive
    width: int
    lowercase: bool


def _glove_downloads(name: str, sha256: str, on_hub: str) -> tuple[Download, Download]:
    original = Download(name, sha256, (f"https://nlp.stanford.edu/data/{name}",))
    return original, Download(name, on_hub, (f"{_HUB}/{name}",))


_840B = _glove_downloads(
    "glove.840B.300d.zip",
    "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f",
    on_hub="f47355dd5b267bd10f08671e513790690233c76a9ffd73aa915d78f894a8912e",
)
_6B = _glove_downloads(
    "glove.6B.zip",
    "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
    on_hub="6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
)
KNOWN = {
    "glove.840B.300d": KnownVectors(*_840B, width=300, lowercase=False),
    **{f"glove.6B.{n}d": KnownVectors(*_6B, width=n, lowercase=True) for n in (50, 100, 200, 300)},
}


def read_vectors(
    source: str, words: Collection[str], base: Path
) -> tuple[list[str], NDArray[np.float32]]:
    """Return the words that have a vector, sorted, and their vectors as [words, width]."""
    wanted = set(words)
    if source in KNOWN and source not in local_copies().vectors:
        vectors, width = _look_up_cached(source, wanted), KNOWN[source].width
    else:
        vectors, width = _look_up_in_file(_find_file(source, base), source, wanted)
    names = sorted(vectors)
    return names, np.array([vectors[name] for name in names], np.float32).reshape(len(names), width)


def vectors_width(source: str, base: Path) -> int:
    if source in KNOWN:
        return KNOWN[source].width
    with _open_vectors(_find_file(source, base), source) as (width, _):
        return width


def is_lowercase(source: str, base: Path) -> bool:
    """Return whether the vectors' words are in lower case. A file's first words decide."""
    if source in KNOWN:
        return KNOWN[source].lowercase
    with _open_vectors(_find_file(source, base), source) as (_, lines):
        words = (line.partition(b" ")[0].decode(errors="replace") for _, line in lines)
        # Markers such as <UNK> and UNK say nothing about the rest.
        return not any(word.isalpha() and word.istitle() for word in islice(words, 20_000))


def vectors_fingerprint(source: str, base: Path) -> str:
    if source in KNOWN:
        return source
    digest = hashlib.sha256()
    with open_unpacked(_find_file(source, base), f"{source}.txt") as (file, _):
        while block := file.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()[:16]


def archive(name: str) -> Path:
    """Return the file of known vectors: the local copy if there is one, or else the download."""
    local = local_copies()
    if name in local.vectors:
        return local.folder / Path(local.vectors[name]).expanduser()
    choices = [[KNOWN[name].download], [KNOWN[name].second]]
    chosen = fetch_first(choices, f'    [vectors]\n    "{name}" = "path/to/{name}.txt"')
    return choices[chosen][0].path


def _find_file(source: str, base: Path) -> Path:
    if source in KNOWN or source in local_copies().vectors:
        return archive(source)
    path = base / Path(source).expanduser()
    if not path.exists():
        raise DataError(
            f'There are no vectors "{source}": {path} does not exist, and the known names are '
            f"{listing(KNOWN)}.{suggestion(source, KNOWN)}"
        )
    return path


def _look_up_cached(name: str, words: set[str]) -> Vectors:
    """Look words up, and cache the results, since reading a GloVe archive takes up to a minute."""
    path = cache_dir() / "vectors" / f"{name}.parquet"
    known = _read_cache(path)
    if not words <= known.keys():
        source = archive(name)
        with locked(path):
            known = _read_cache(path)
            if new := words - known.keys():
                log.info("Looking up %s words in %s.", f"{len(new):,}", name)
                vectors, _ = _look_up_in_file(source, name, new)
                known |= {word: vectors[word].tobytes() if word in vectors else b"" for word in new}
                table = pa.table({"word": list(known), "vector": list(known.values())})
                scratch = path.with_suffix(".partial")
                pq.write_table(table, scratch, write_page_checksum=True)
                scratch.replace(path)
    return {word: np.frombuffer(known[word], np.float32) for word in words if known[word]}


def _read_cache(path: Path) -> dict[str, bytes]:
    with suppress(OSError, ValueError, KeyError, pa.ArrowException):  # damaged: look them up anew
        table = pq.read_table(path, page_checksum_verification=True)
        return dict(zip(table["word"].to_pylist(), table["vector"].to_pylist(), strict=True))
    return {}


def _look_up_in_file(path: Path, source: str, words: set[str]) -> tuple[Vectors, int]:
    wanted = {word.encode(errors="surrogatepass"): word for word in words}
    beginnings = {token.partition(b" ")[0] for token in wanted}
    vectors: Vectors = {}
    with _open_vectors(path, source) as (width, lines):
        if source in KNOWN and width != KNOWN[source].width:
            raise DataError(f"{path} has {width} numbers for a word, so it is not {source}.")
        for number, line in lines:
            if line.count(b" ") < width:
                raise DataError(
                    f"{path}, line {number}: expected a word and {width} numbers. "
                    "The file is damaged or cut short."
                )
            if line[: line.find(b" ")] in beginnings:
                # From the right, since a few tokens hold spaces.
                token, *numbers = line.rsplit(b" ", width)
                if token in wanted and wanted[token] not in vectors:
                    vectors[wanted[token]] = _parse_vector(numbers, f"{path}, line {number}")
    return vectors, width


def _parse_vector(numbers: list[bytes], place: str) -> NDArray[np.float32]:
    with suppress(ValueError), np.errstate(over="ignore"):
        vector = np.array([float(number) for number in numbers], np.float32)
        if np.isfinite(vector).all():
            return vector
    raise DataError(f"{place}: expected a word and {len(numbers)} finite numbers, such as -0.25.")


@contextmanager
def _open_vectors(path: Path, source: str) -> Iterator[tuple[int, Iterator[tuple[int, bytes]]]]:
    """Yield the vectors' width, and the numbered lines that hold a word each."""
    with open_unpacked(path, f"{source}.txt" if source in KNOWN else None) as (file, _):
        lines = _numbered_clean_lines(file, path)
        start = list(islice(lines, 50))
        if any(b"\0" in line for _, line in start):
            raise DataError(f"{path} is not UTF-8 text. Save the vectors in GloVe's text format.")
        if any(b"\r" in line for _, line in start):
            raise DataError(f"{path} has old Mac line ends. Save it with Unix or Windows ones.")
        heading = start[0][1].split() if len(start) > 1 else []
        is_heading = len(heading) == 2 and all(map(bytes.isdigit, heading))  # word2vec's
        if is_heading and start[1][1].count(b" ") >= int(heading[1]) > 1:
            width, start = int(heading[1]), start[1:]
        else:
            widths = Counter(_count_trailing_numbers(line) for _, line in start)
            width = widths.most_common(1)[0][0] if widths else 0
        if not width:
            raise DataError(f"{path} holds no vectors: a line should be a word and its numbers.")
        yield width, chain(start, lines)


def _numbered_clean_lines(file: IO[bytes], path: Path) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: file.readline(limits.FIELD_CHARACTERS), b""), 1):
        if len(line) == limits.FIELD_CHARACTERS:
            raise DataError(f"{path}, line {number} is too long to be a word and its numbers.")
        if number == 1:
            line = line.removeprefix(codecs.BOM_UTF8)
        if line := line.rstrip().replace(b"\t", b" "):
            yield number, line


def _count_trailing_numbers(line: bytes) -> int:
    fields = line.split(b" ")[1:]
    for count, text in enumerate(reversed(fields)):
        try:
            float(text)
        except ValueError:
            return count
    return len(fields)
