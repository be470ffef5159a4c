"""The levels of a categorical column, over all blocks: how many there are, and which.

Arrow's own hash tables take a hundred bytes a level, and are built anew for each lookup.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numba import uint64

from rainforest.data.buffers import to_arrow, values_of
from rainforest.runtime.arrays import Array
from rainforest.runtime.hashing import mix
from rainforest.runtime.jit import kernel, part

UNKNOWN = -1
SKETCH_HASHES = 4096  # counts are exact below this many levels, and else off by about 1.6%


class Spelling(NamedTuple):
    """Level i is letters[starts[i]:starts[i + 1]]."""

    starts: Array
    letters: Array


class Vocabulary(NamedTuple):
    levels: pa.Array  # distinct: the bytes of text, or else keys
    table: Array  # positions in `levels`, by hash

    @classmethod
    def of(cls, levels: pa.Array) -> Vocabulary:
        table = np.full(1 << (2 * len(levels)).bit_length(), UNKNOWN, np.int32)
        _insert(table, hashes(levels), 0)
        return cls(levels, table)

    def find(self, levels: pa.Array) -> Array:
        """The position of each of these levels, or UNKNOWN."""
        positions = np.empty(len(levels), np.int32)
        _find(self.table, spelling(self.levels), spelling(levels), hashes(levels), positions)
        return positions

    def extended(self, levels: pa.Array) -> Vocabulary:
        """With these distinct levels too. This vocabulary must not be used again."""
        unknown = self.find(levels) == UNKNOWN
        if not unknown.any():
            return self
        new = levels.filter(to_arrow(unknown))
        joined = pa.concat_arrays([self.levels, new])
        if 2 * len(joined) > len(self.table):
            return Vocabulary.of(joined)
        _insert(self.table, hashes(new), len(self.levels))
        return Vocabulary(joined, self.table)

    def sorted(self) -> Vocabulary:
        import pyarrow.compute as pc

        return Vocabulary.of(self.levels.take(pc.sort_indices(self.levels)))


def sketch(hashed: Array) -> Array:
    """The least of some distinct hashes. They depend only on the set of levels, not on how it was put together."""
    return np.sort(hashed if len(hashed) <= SKETCH_HASHES else np.partition(hashed, SKETCH_HASHES)[:SKETCH_HASHES])


def count_levels(sketched: Array) -> int:
    return len(sketched) if len(sketched) < SKETCH_HASHES else (SKETCH_HASHES - 1) * 2**64 // int(sketched[-1])


def hashes(levels: pa.Array) -> Array:
    hashed = np.empty(len(levels), np.uint64)
    _hash(spelling(levels), hashed)
    return hashed


def spelling(levels: pa.Array) -> Spelling:
    if levels.type == pa.int64() or len(levels) == 0:
        keys = values_of(levels) if len(levels) else np.empty(0, np.int64)
        spelt = Spelling(np.arange(0, 8 * len(keys) + 1, 8), keys.view(np.uint8))
    else:
        _, starts, letters = levels.buffers()
        spelt = Spelling(
            np.frombuffer(starts, np.int64, len(levels) + 1, 8 * levels.offset), np.frombuffer(letters or b"", np.uint8)
        )
    for array in spelt:
        array.flags.writeable = False  # some buffers are not, and one signature must serve all
    return spelt


@kernel
def _hash(levels: Spelling, out: Array) -> None:
    for level in range(len(out)):
        hashed, word = uint64(levels.starts[level + 1] - levels.starts[level]), uint64(0)
        for at, letter in enumerate(levels.letters[levels.starts[level] : levels.starts[level + 1]]):
            word = word << uint64(8) | uint64(letter)
            if at & 7 == 7:
                hashed, word = mix(hashed) ^ word, uint64(0)
        out[level] = mix(mix(hashed) ^ word)


@kernel
def _insert(table: Array, hashed: Array, first_position: int) -> None:
    for at in range(len(hashed)):
        slot = _wrapped(hashed[at], table)
        while table[slot] != UNKNOWN:
            slot = _wrapped(slot + uint64(1), table)
        table[slot] = first_position + at


@kernel
def _find(table: Array, known: Spelling, sought: Spelling, hashed: Array, out: Array) -> None:
    for at in range(len(out)):
        slot = _wrapped(hashed[at], table)
        while table[slot] != UNKNOWN and not _are_same(known, table[slot], sought, at):
            slot = _wrapped(slot + uint64(1), table)
        out[at] = table[slot]


@part
def _wrapped(slot: int, table: Array) -> int:
    return slot & uint64(len(table) - 1)


@part
def _are_same(one: Spelling, one_level: int, other: Spelling, other_level: int) -> bool:
    these = one.letters[one.starts[one_level] : one.starts[one_level + 1]]
    those = other.letters[other.starts[other_level] : other.starts[other_level + 1]]
    same = len(these) == len(those)
    for at in range(len(these) * same):
        same &= these[at] == those[at]
    return same
