"""Two-byte codes that keep the order of keys. Counting reads only these.

A column's keys are cut into segments, each with a range of codes as wide as its share of the rows:

    keys    ..-1 | 0                    | 1..99      | 100..
    codes   1    | 2..19000, all 9501   | 19001..... | ..65535

Here 29% of the values are 0. Their code stands in the middle of an otherwise empty range, so that an interval of
codes around it is known to hold one value. A *listed* column has so few values that each has a code of its own, and
its keys need not be kept. Code 0 is a missing value.
"""

from typing import NamedTuple

import numpy as np
from numba import float64, int64, uint64

from rainforest.data.keys import HIGHEST_KEY, LOWEST_KEY, Keys
from rainforest.runtime.arrays import Array, Record, offsets
from rainforest.runtime.jit import kernel, part

MISSING_CODE = 0
LAST_CODE = 65535
KNOTS = 128  # quantiles of the sample that start a segment
OTHERS_PER_TIE = 2
GUIDE_BITS = 15

SEGMENT = np.dtype(
    [
        ("key", np.int64),  # the first key in the segment
        ("slope", np.float64),  # codes per key
        ("code", np.int32),  # the code of the first key
        ("last", np.int32),  # the last code of the segment's range
        ("single", np.bool_),  # whether all its rows count as one value
    ],
    align=True,
)


class Codebook(NamedTuple):
    """The segments of all columns, as kernels read them."""

    segments: Array
    first: Array  # column c has segments[first[c]:first[c + 1]]
    listed: Array
    binned: Array  # listed, with a code for each bin of values
    categorical: Array
    slot: Array  # for a column that is not listed: its row among a block's narrow keys, or ~row among the wide

    def segments_of(self, column: int) -> Array:
        return self.segments[self.first[column] : self.first[column + 1]]


def list_segments(keys: Array) -> Array:
    """A code for each of these sorted keys, which also takes the keys up to the next."""
    segments = np.zeros(len(keys), SEGMENT)
    segments["key"] = keys
    segments["code"] = segments["last"] = np.arange(1, len(keys) + 1)
    segments["single"] = True
    return segments


def spread_segments(sample: Array) -> Array:
    """Segments that spread the keys of the sorted sample evenly over all codes."""
    sample = _thinned(sample) if len(sample) else np.zeros(1, np.int64)
    sign_change = np.searchsorted(sample, 0)  # half of all float keys lie between the values next to zero
    picks = np.append(np.linspace(0, len(sample) - 1, KNOTS + 1).astype(int), [sign_change - 1, sign_change])
    knots = sample.take(picks, mode="clip")
    repeats = np.searchsorted(sample, knots, "right") - np.searchsorted(sample, knots)
    ties = np.append(knots[repeats * KNOTS >= len(sample)], sample[-1])
    starts = np.unique(np.concatenate([[LOWEST_KEY], knots, ties[ties < HIGHEST_KEY] + 1]))
    last_keys = np.append(starts[1:] - 1, HIGHEST_KEY)
    rows = np.diff(np.searchsorted(sample, starts), append=len(sample))
    codes = 1 + rows * (LAST_CODE - len(starts)) // len(sample)

    segments = np.zeros(len(starts), SEGMENT)
    segments["key"] = starts
    segments["single"] = starts == last_keys
    segments["slope"] = codes / ((last_keys - starts).view(np.uint64) + 1.0)
    segments["code"] = 1 + offsets(codes)[:-1] + np.where(segments["single"], codes // 2, 0)
    segments["last"] = np.cumsum(codes)
    return segments


def _thinned(sample: Array) -> Array:
    """If one value fills the middle of the sample, such as 0 in a sparse column, leave most codes to the others."""
    start, stop = (np.searchsorted(sample, sample[len(sample) // 2], side) for side in ("left", "right"))
    kept = (len(sample) - (stop - start)) // OTHERS_PER_TIE + 1
    return np.delete(sample, slice(start + kept, stop))


def encode(keys: Keys, segments: Array, out: Array) -> None:
    """Write the codes of one column's keys."""
    starts = np.append(segments["key"], [HIGHEST_KEY] * 3)  # looking ahead needs no check
    _encode(keys.values, segments, starts, np.empty(1 << GUIDE_BITS, np.uint16), out)
    if keys.missing is not None:
        out[keys.missing] = MISSING_CODE


@kernel
def _encode(keys: Array, segments: Array, starts: Array, guide: Array, out: Array) -> None:
    """A table on the top bits of a key nearly always leads to within two of its segment, so there is no search and
    no branch to mispredict."""
    last = uint64(len(segments) - 1)
    low, high = max(starts[min(1, len(segments) - 1)], LOWEST_KEY + 1) - 1, starts[last]
    one_code_each = segments[last]["last"] == len(segments)
    if one_code_each and distance(low, high) == last:  # consecutive keys, such as flags and counts
        for row in range(len(keys)):
            out[row] = min(max(int64(keys[row]), low), high) - low + 1
        return
    shift = _fill_guide(starts[: len(segments)], low, guide)
    if shift == 0 and one_code_each:  # the table is the answer
        for row in range(len(keys)):
            out[row] = guide[distance(low, min(max(int64(keys[row]), low), high))] + 1
        return
    for row in range(len(keys)):
        key = int64(keys[row])
        at = uint64(guide[distance(low, min(max(key, low), high)) >> shift])
        at += uint64(starts[at + uint64(1)] <= key) + uint64(starts[at + uint64(2)] <= key)
        if starts[at + uint64(1)] <= key:
            at = uint64(last_at_most(starts[: len(segments)], key))
        out[row] = _code_in(segments[at], key)


@part
def _fill_guide(starts: Array, low: int, guide: Array) -> int:
    """Set guide[i] to the segment of the key low + (i << shift). Returns the least shift that covers all starts."""
    shift = uint64(0)
    while distance(low, starts[-1]) >> shift >= uint64(len(guide)):
        shift += uint64(1)
    filled = 0
    for segment in range(len(starts)):
        stop = int64(distance(low, starts[-1]) >> shift) + 1
        if segment + 1 < len(starts):
            stop = int64(distance(low, starts[segment + 1] - 1) >> shift) + 1
        slots = guide[filled:stop]
        for at in range(len(slots)):
            slots[at] = segment
        filled = stop
    return shift


@part
def distance(low: int, high: int) -> int:
    """From one key up to another. Unsigned, since it may not fit an int64."""
    return uint64(high) - uint64(low)


@part
def last_at_most(values: Array, value: int) -> int:
    """The position of the last of some sorted values that is no greater than this one; 0 if none is."""
    at, size = 0, len(values)
    while size > 1:
        half = size >> 1
        at += half * (values[uint64(at + half)] <= value)
        size -= half
    return at


@part
def _code_in(segment: Record, key: int) -> int:
    offset = float64(distance(segment["key"], key)) * segment["slope"]
    return min(segment["code"] + int64(offset), segment["last"])


@part
def code_of(book: Codebook, column: int, key: int) -> int:
    segments = book.segments[book.first[column] : book.first[column + 1]]
    return _code_in(segments[last_at_most(segments["key"], key)], key)


@part
def sole_key(book: Codebook, column: int, first_code: int, last_code: int) -> tuple[bool, int]:
    """Whether only one key can have a code in this range, and if so, that key."""
    low, high = book.first[column], book.first[column + 1] - 1
    if book.listed[column]:
        low = high = low + first_code - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if book.segments[middle]["last"] >= first_code else (middle + 1, high)
    segment = book.segments[low]
    return segment["single"] and last_code <= segment["last"], segment["key"]
