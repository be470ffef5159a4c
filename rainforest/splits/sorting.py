"""Sorting by two integers, by radix from the top bit. Keys within a cell are spread evenly, so a pass or two does it,
several times as fast as NumPy's sorts by comparison."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.codebook import distance
from rainforest.runtime import intrinsics
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel, part
from rainforest.splits.sums import clear

RADIX_BITS = 11
SHORT_RUN = 24  # left to insertion sort
RANKED_ITEMS = 128


class Buffers(NamedTuple):
    spare: Array  # like the items
    counts: Array
    stack: Array  # (start, stop) of each run that is still to sort
    codes: Array
    ranks: Array
    taken: Array  # by rank, how many equal items have a place


def make_buffers(items: int) -> Buffers:
    counts, stack = np.empty((1 << RADIX_BITS) + 1, np.int64), np.empty((items // SHORT_RUN + 1, 2), np.int64)
    return Buffers(allocate((items, 2), np.int64), counts, stack, *np.zeros((3, RANKED_ITEMS), np.uint16))


def order_by(groups: Array, keys: Array) -> Array:
    """The positions in order of group, and then of key."""
    items = allocate((len(keys), 2), np.int64)  # (value, position)
    _order_by(groups, keys, items, make_buffers(len(keys)))
    return items[:, 1].copy()


@part
def sort_few(codes: Array, positions: Array, items: Array, buffers: Buffers) -> bool:
    """Write the sorted items of up to RANKED_ITEMS positions, and say whether any codes are equal. To compare all
    pairs, many at once, is quicker than to mispredict a branch for each item."""
    own, ranks, count = buffers.codes, buffers.ranks, len(positions)
    for at in range(count):
        own[at] = codes[positions[at]]
    for first in range(0, count, intrinsics.WIDTH):
        intrinsics.count_below(own, count, first, ranks)
    unequal_pairs = 0
    for at in range(count):
        rank, code, position = ranks[at], own[at], positions[at]
        items[rank, 0], items[rank, 1] = code, position
        unequal_pairs += rank
    if 2 * unequal_pairs == count * (count - 1):
        return False
    taken = buffers.taken[:count]
    clear(taken)
    for at in range(count):
        rank = uint64(ranks[at] + taken[ranks[at]])
        items[rank, 0], items[rank, 1] = own[at], positions[at]
        taken[ranks[at]] += 1
    return True


@part
def sort_many(codes: Array, positions: Array, items: Array, buffers: Buffers) -> None:
    """Write the sorted items of any number of positions: by the low byte of their codes, and then by the high."""
    spare, starts = buffers.spare[: len(items)], buffers.counts[:256]
    for at in range(len(positions)):
        items[at, 0], items[at, 1] = codes[positions[at]], positions[at]
    for shift in (0, 8):
        source, target = (spare, items) if shift else (items, spare)
        clear(starts)
        for at in range(len(source)):
            starts[source[at, 0] >> shift & 255] += 1
        before = 0
        for byte in range(len(starts)):
            starts[byte], before = before, before + starts[byte]
        for at in range(len(source)):
            code, position = source[at, 0], source[at, 1]
            to = uint64(starts[code >> shift & 255])
            target[to, 0], target[to, 1] = code, position
            starts[code >> shift & 255] += 1


@kernel
def _order_by(groups: Array, keys: Array, items: Array, buffers: Buffers) -> None:
    for at in range(len(items)):
        items[at, 0], items[at, 1] = groups[at], at
    sort(items, buffers)
    start = 0
    while start < len(items):
        stop, group = start, items[start, 0]
        while stop < len(items) and items[stop, 0] == group:
            items[stop, 0] = keys[items[stop, 1]]
            stop += 1
        sort(items[start:stop], buffers)
        start = stop


@part
def sort(items: Array, buffers: Buffers) -> None:
    stack, counts = buffers.stack, buffers.counts
    stack[0, 0], stack[0, 1] = 0, len(items)
    waiting = int64(len(items) > SHORT_RUN)
    while waiting:
        waiting -= 1
        start, stop = stack[waiting, 0], stack[waiting, 1]
        first = start
        for bucket in range(_distribute(items[start:stop], buffers.spare, counts)):
            if start + counts[bucket] - first > SHORT_RUN:
                stack[waiting, 0], stack[waiting, 1] = first, start + counts[bucket]
                waiting += 1
            first = start + counts[bucket]
    for at in range(1, len(items)):  # no item is now further than a short run from its place
        value, position, to = items[at, 0], items[at, 1], at
        while to and items[to - 1, 0] > value:
            items[to, 0], items[to, 1] = items[to - 1, 0], items[to - 1, 1]
            to -= 1
        items[to, 0], items[to, 1] = value, position


@part
def _distribute(items: Array, spare: Array, ends: Array) -> int:
    """Order the items by the top bits of their range, and write where each bucket ends. Returns how many buckets
    there are, or 0 if that has sorted them."""
    low = high = items[0, 0]
    for at in range(len(items)):
        low, high = min(low, items[at, 0]), max(high, items[at, 0])
    shift = uint64(0)
    while distance(low, high) >> shift >= uint64(min(2 * len(items), 1 << RADIX_BITS)):
        shift += uint64(1)
    buckets = int64(distance(low, high) >> shift) + 1
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for at in range(len(items)):
        spare[at, 0], spare[at, 1] = items[at, 0], items[at, 1]
        ends[(distance(low, items[at, 0]) >> shift) + uint64(1)] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for at in range(len(items)):
        own = distance(low, spare[at, 0]) >> shift
        to = uint64(ends[own])
        items[to, 0], items[to, 1] = spare[at, 0], spare[at, 1]
        ends[own] += 1
    return buckets if shift else 0
