import gzip
import zipfile

import numpy as np
import pytest
from support.data import INPUTS, refusal, write

from seedwise.data.vectors import is_lowercase, read_vectors, vectors_fingerprint, vectors_width

SAMPLE = (INPUTS / "vectors.txt").read_bytes()
WORDS = [".", ". . .", '"', "null", "at\xa0home"]


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE,
        gzip.compress(SAMPLE),
        b"5 3\n" + SAMPLE.replace(b"\n", b" \n"),
        b"\xef\xbb\xbf" + SAMPLE.replace(b"\n", b"\r\n\r\n"),
        b"".join(reversed(SAMPLE.splitlines(keepends=True))),
        SAMPLE + b". 9 9 9\n",
    ],
    ids=["plain", "gzip", "word2vec", "Windows", "spaced token first", "repeated token"],
)
def test_tokens_with_spaces_and_quotes_keep_their_own_vectors(tmp_path, content):
    write(tmp_path / "v", content)
    found, values = read_vectors("v", [*WORDS, "absent", "at", "5"], tmp_path)
    assert sorted(found) == sorted(WORDS) and values.dtype == np.float32
    in_order = values[[found.index(word) for word in WORDS]]
    np.testing.assert_allclose(in_order, np.arange(1, 16).reshape(5, 3) / 10, rtol=1e-6)


def test_no_word_found_still_gives_the_width():
    found, values = read_vectors("vectors.txt", ["absent"], INPUTS)
    assert (found, values.shape, vectors_width("vectors.txt", INPUTS)) == ([], (0, 3), 3)


def test_a_fingerprint_follows_the_content_and_not_the_packing(tmp_path):
    with zipfile.ZipFile(tmp_path / "v.zip", "w") as archive:
        archive.writestr("v.txt", SAMPLE)
    write(tmp_path / "edited", SAMPLE.replace(b"0.1", b"0.2"))
    assert vectors_fingerprint("v.zip", tmp_path) == vectors_fingerprint("vectors.txt", INPUTS)
    assert vectors_fingerprint("v.zip", tmp_path) != vectors_fingerprint("edited", tmp_path)


def test_known_names_are_described_without_a_download(tmp_path):
    assert vectors_fingerprint("glove.840B.300d", tmp_path) == "glove.840B.300d"
    assert vectors_width("glove.6B.200d", tmp_path) == 200
    assert is_lowercase("glove.6B.50d", tmp_path) and not is_lowercase("glove.840B.300d", tmp_path)
    assert 'Did you mean "glove.6B.50d"' in refusal(vectors_width, "glove.6b.50", tmp_path)


def test_a_files_own_words_say_whether_it_is_cased(tmp_path):
    write(tmp_path / "lower", SAMPLE + b"<UNK> 1 2 3\n")
    write(tmp_path / "cased", SAMPLE + b"Paris 1 2 3\n")
    assert is_lowercase("lower", tmp_path) and not is_lowercase("cased", tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAMPLE + b"cut 0.1", "line 6"),
        (SAMPLE.replace(b"1.1", b"nan"), "line 4"),
        (SAMPLE.replace(b"1.1", b"1,1"), "line 4"),
        (SAMPLE.replace(b"\n", b"\r"), "line ends"),
        (b"2 3\nnull \0\0\x80?", "text format"),
        (b"", "no vectors"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, content, cause):
    write(tmp_path / "v", content)
    assert cause in refusal(read_vectors, "v", WORDS, tmp_path)


def test_data_toml_names_a_local_copy_which_must_have_the_right_width(tmp_path, monkeypatch):
    write(tmp_path / "copy.txt", "cat" + " 0.25" * 50)
    write(
        tmp_path / "data.toml",
        '[vectors]\n"glove.6B.50d" = "copy.txt"\n"glove.6B.100d" = "copy.txt"',
    )
    monkeypatch.setenv("SEEDWISE_DATA", str(tmp_path))
    assert read_vectors("glove.6B.50d", ["cat"], INPUTS)[1].tolist() == [[0.25] * 50]
    assert "not glove.6B.100d" in refusal(read_vectors, "glove.6B.100d", ["cat"], INPUTS)


def test_real_glove_agrees_with_a_plain_reading(real_data):
    name = "glove/glove.6B.50d.subset-50096.txt.gz"
    with gzip.open(real_data / name, "rt", encoding="utf-8") as file:
        plain = dict(line.split(" ", 1) for line in file)
    words = ["nan", "null", '"', "#", *list(plain)[::500]]
    found, values = read_vectors(name, words, real_data)
    assert found == sorted(set(words)) and is_lowercase(name, real_data)
    assert np.array_equal(values, np.array([plain[word].split() for word in found], np.float32))
