"""Sequence packing for an LSTM in a CUDA graph: short sentences share a row, called a lane.

A graph needs fixed shapes, so finished sentences cannot leave the batch as they do on a CPU.
Packing removes most of the padding instead. One empty slot between sentences resets the state.
"""

import numpy as np
from numpy.typing import NDArray

from seedwise.models.network import Arrays, bucketed

_BUCKET = 8  # the number of lanes is rounded up to a multiple of this


def lane_count(lengths: NDArray[np.int64], width: int) -> int:
    """Return how many lanes of `width` slots `pack` uses for sentences of these lengths."""
    return _lanes_used(_starts(sorted(lengths.tolist()), width), width)


def pack(lengths: NDArray[np.int64], width: int) -> Arrays:
    """Pack sentences into lanes. Return the indices from slots to padded words, and back.

    `slot_words`, [width, lanes], has each slot's flat index in [sentences, width], or -1 for an
    empty slot. `word_slots`, [sentences, width], has each word's flat index in [width, lanes], or
    0 for padding.
    """
    order = lengths.argsort(kind="stable")
    starts = np.empty_like(lengths)
    starts[order] = sorted_starts = _starts(lengths[order].tolist(), width)
    lanes, positions = _lanes_used(sorted_starts, width), np.arange(width)
    lane, first_step = np.divmod(starts[:, None], width)
    is_word = positions < lengths[:, None]
    word_slots = ((first_step + positions) * lanes + lane) * is_word
    slot_words = np.full(width * lanes, -1)
    slot_words[word_slots[is_word]] = np.flatnonzero(is_word)
    return {"slot_words": slot_words.reshape(width, lanes), "word_slots": word_slots}


def _starts(ascending_lengths: list[int], width: int) -> list[int]:
    """Return each sentence's first slot, counted lane by lane.

    A lane takes the longest sentences that are left while they fit, and then the shortest.
    """
    starts = [0] * len(ascending_lengths)
    shortest, longest, slot, lane_end = 0, len(starts) - 1, 0, width
    while shortest <= longest:
        if slot + ascending_lengths[longest] <= lane_end:
            sentence, longest = longest, longest - 1
        elif slot + ascending_lengths[shortest] <= lane_end:
            sentence, shortest = shortest, shortest + 1
        else:
            slot, lane_end = lane_end, lane_end + width
            continue
        starts[sentence] = slot
        slot += ascending_lengths[sentence] + 1
    return starts


def _lanes_used(starts: list[int], width: int) -> int:
    return min(len(starts), bucketed(max(starts) // width + 1, _BUCKET))
