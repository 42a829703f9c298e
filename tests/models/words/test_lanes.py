import numpy as np
import pytest

from seedwise.models.words import lanes


@pytest.mark.parametrize("seed", range(20))
def test_each_sentence_lies_whole_in_one_lane_and_touches_no_other(seed):
    draw = np.random.default_rng(seed)
    lengths = draw.integers(1, draw.integers(2, 34), draw.integers(1, 80))
    packed = lanes.pack(lengths, 32)
    slot_words, word_slots = packed["slot_words"], packed["word_slots"]
    assert slot_words.shape == (32, lanes.lane_count(lengths, 32))
    found = [
        list(map(int, run.split()))
        for lane in slot_words.T
        for run in " ".join(map(str, lane)).split("-1")
        if run.strip()
    ]
    expected = [list(range(32 * i, 32 * i + length)) for i, length in enumerate(lengths)]
    assert sorted(found) == expected
    words = np.concatenate(expected)
    assert list(slot_words.flat[word_slots.flat[words]]) == list(words)


def test_lanes_remove_most_padding_and_never_add_any():
    assert lanes.lane_count(np.array([30] + [15] * 31 + [7] * 32), 32) == 32
    assert lanes.lane_count(np.array([30] + [6] * 63), 32) == 24
    assert lanes.lane_count(np.full(64, 32), 32) == 64
    assert lanes.lane_count(np.array([9, 5]), 16) == 2
