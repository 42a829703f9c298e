"""Windows cover the premise, overlap, fit the limit and keep the hypothesis whole."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import generated, tiny_checkpoint

from seedwise.data.library import load_source
from seedwise.models.hub.checkpoints import Checkpoint
from seedwise.models.tokenize.subwords import SubwordTokenizer
from seedwise.models.tokenize.windows import WindowTokenizer, overlapping_spans, window_spans
from seedwise.spec.recipe import complete

SENTENCES = generated()["train"]["premise"].tolist()


@given(st.lists(st.integers(1, 9), min_size=1, max_size=400), st.integers(1, 120))
@settings(deadline=None, derandomize=True)
def test_every_short_stretch_lies_whole_in_some_window(words, room):
    text = " ".join("x" * length for length in words)
    tokens = np.array([match.span() for match in re.finditer("x", text)])
    spans = [np.searchsorted(tokens[:, 0], span) for span in overlapping_spans(text, tokens, room)]
    assert spans[0][0] == 0 and spans[-1][1] == len(tokens)
    assert all(0 < end - start <= room for start, end in spans)
    assert all(end - start >= room // 3 for (_, end), (start, _) in itertools.pairwise(spans))
    assert all(a < b for (a, _), (b, _) in itertools.pairwise(spans))
    assert sum(end - start for start, end in spans) <= 3 * len(tokens) + room


def test_each_sentence_is_a_window_too():
    sentences = ["Dr. J. Okafor paid 3.50 for it.", 'She said "it is fine!"', "A line with no stop"]
    text = f"{sentences[0]} No. {sentences[1]}  {sentences[2]}\n{'word ' * 200}"
    tokens = np.array([match.span() for match in re.finditer(r"\w+|\S", text)])
    window_texts = [text[start:end] for start, end in window_spans(text, tokens, 150)]
    assert window_texts[:3] == [sentences[0], f"No. {sentences[1]}", sentences[2]]
    assert [len(window.split()) for window in window_texts[3:5]] == [48, 48]
    assert text.startswith(window_texts[-3]) and len(window_texts[-3].split()) > 120


@pytest.fixture(scope="module", params=["bert", "roberta", "albert"])
def plain(request, tmp_path_factory):
    folder = tiny_checkpoint(tmp_path_factory.mktemp("windows"), request.param)
    recipe = complete({"pretrained": "x", "max_length": 200})
    return SubwordTokenizer(Checkpoint("tiny", folder), recipe)


def encoded(tokenizer, premises, hypothesis):
    rows = pd.DataFrame({"premise": premises, "hypothesis": hypothesis})
    return tokenizer.encode([load_source(rows, labelled=False)])[0]


def test_a_window_is_tokenised_as_its_own_text_with_the_whole_hypothesis(plain):
    premises, hypothesis = ["", SENTENCES[0], " ".join(SENTENCES[:90])], SENTENCES[1]
    data = encoded(WindowTokenizer(plain), premises, hypothesis)
    parts = [premises[pair][start:end] for pair, start, end in data.windows]
    alone = encoded(plain, parts, hypothesis)
    assert parts[:2] == premises[:2] and (data.windowed, data.truncated, alone.truncated) == (
        1,
        0,
        0,
    )
    assert np.array_equal(data.ids, alone.ids) and np.array_equal(data.offsets, alone.offsets)
    assert all(f" {part} " in f" {premises[2]} " for part in parts[2:])


def test_the_work_grows_in_proportion_to_the_premise(plain):
    premises = [" ".join(SENTENCES[:count]) for count in (200, 1600)]
    short, long = (
        len(encoded(WindowTokenizer(plain), [premise_text], "Yes.").ids)
        for premise_text in premises
    )
    assert long / short == pytest.approx(8, rel=0.1)


def test_a_hypothesis_that_leaves_no_room_is_cut_and_counted(plain):
    text = " ".join(SENTENCES[:40])
    data = encoded(WindowTokenizer(plain), [text, "Hi."], text)
    assert data.truncated == 2 and data.lengths.max() <= 200 and data.windowed == 1
