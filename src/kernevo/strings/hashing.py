"""Counting the runs of words or characters in texts, under the ids that scikit-learn's `HashingVectorizer` gives them.

That class makes a Python string of every run, which would be the largest part of a fit on text.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kernevo.runtime.compiling import compiled
from kernevo.strings.feature_map import CellFeatures

_HASHED_IDS = 2**31 - 1
_LOW_BITS = 2**32 - 1
_SPACE = ord(" ")


def run_counts(texts: Sequence[str], lengths: range, of_words: bool) -> list[CellFeatures]:
    """Counts each text's runs of characters, or of words that single spaces separate, at each of these lengths."""
    encoded = [f"{text} ".encode() if of_words and text else text.encode() for text in texts]
    data = np.frombuffer(b"".join(encoded), np.uint8)
    if of_words:
        ends = np.flatnonzero(data == _SPACE)
        starts = np.r_[0, ends + 1][:-1]
    else:
        starts = np.flatnonzero(data >> 6 != 0b10)  # in UTF-8, those two bits continue a character
        ends = np.r_[starts, len(data)][1:]
    found = []
    for first, last in pairwise(np.searchsorted(starts, np.cumsum([0, *map(len, encoded)]))):
        ids = np.empty((last - first) * len(lengths), np.int32)
        ids = ids[: _hash_runs(data, starts[first:last], ends[first:last], lengths[0], lengths[-1], ids)]
        ids.sort()
        counts = np.zeros(len(ids), np.float32)
        n_distinct = _merge_repeats(ids, counts)
        found.append(CellFeatures(ids[:n_distinct].copy(), counts[:n_distinct].copy()))
    return found


@compiled
def _hash_runs(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, shortest: int, longest: int, ids: np.ndarray
) -> int:
    """Writes an id for each run of words or characters, whose bounds in `data` are given, and returns the count."""
    count = 0
    for length in range(shortest, longest + 1):
        for first in range(len(starts) - length + 1):
            signed = np.int64(np.int32(_murmur_hash(data, starts[first], ends[first + length - 1])))
            ids[count] = abs(signed) % _HASHED_IDS
            count += 1
    return count


@compiled
def _merge_repeats(ids: np.ndarray, counts: np.ndarray) -> int:
    """Moves the distinct values of the sorted `ids` to the front, counts each, and returns how many there are."""
    n_distinct = 0
    for k in range(len(ids)):
        if n_distinct == 0 or ids[k] != ids[n_distinct - 1]:
            ids[n_distinct] = ids[k]
            n_distinct += 1
        counts[n_distinct - 1] += 1
    return n_distinct


@compiled
def _murmur_hash(data: np.ndarray, start: int, end: int) -> int:
    """Appleby's MurmurHash3 of these bytes, in 32 bits and with the seed 0."""
    state = np.int64(0)
    for first in range(start, end, 4):
        block = np.int64(0)
        for place in range(first, min(first + 4, end)):
            block |= np.int64(data[place]) << 8 * (place - first)
        state ^= _rotated(block * 0xCC9E2D51 & _LOW_BITS, 15) * 0x1B873593 & _LOW_BITS
        if first + 4 <= end:
            state = (_rotated(state, 13) * 5 + 0xE6546B64) & _LOW_BITS
    state ^= end - start
    state = (state ^ state >> 16) * 0x85EBCA6B & _LOW_BITS
    state = (state ^ state >> 13) * 0xC2B2AE35 & _LOW_BITS
    return int(state ^ state >> 16)


@compiled
def _rotated(bits: np.int64, steps: int) -> np.int64:
    return (bits << steps | bits >> 32 - steps) & _LOW_BITS


def compile_hashing() -> None:
    run_counts(["a"], range(1, 2), of_words=True)
