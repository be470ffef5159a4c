"""Blocks: immutable runs of encoded rows that carry everything a task needs to know of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rainforest.data.codebook import MISSING_CODE, Codebook
from rainforest.data.keys import Keys
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel, part

# A block's column of codes, 512 KiB at most, stays in a core's own cache while every node counts its rows in it.
MAX_BLOCK_ROWS = 1 << 18
MAX_BLOCK_VALUES = 1 << 24
MIN_BLOCK_ROWS = 256


class Stored(NamedTuple):
    """Where some rows are kept: first as a draft, and then as a block."""

    site: str
    name: str
    rows: int

    def key(self, kind: str) -> str:
        """The name in the store of something that is kept for these rows, such as their "draft" or their "block"."""
        return f"{kind}-{self.name}"

    @property
    def block(self) -> str:
        return self.key("block")


class Block(NamedTuple):
    """Each array is columns x rows. A part that the job lacks has no columns."""

    codes: Array  # uint16
    narrow: Array  # int32 keys
    wide: Array  # int64 keys
    labels: Array  # uint16 positions among the classes
    targets: Array  # float64, for regression
    weights: Array  # float64, unless all rows weigh the same
    folds: Array  # uint16, for cross-validation
    numbers: Array  # int64 places among all the rows, for random draws
    queries: Array  # int64 hashes, for ranking

    @property
    def rows(self) -> int:
        return self.codes.shape[1]

    @property
    def row_bytes(self) -> int:
        return sum(len(array) * array.itemsize for array in self)

    def blank(self, rows: int) -> Block:
        """Room for this many rows of the same columns."""
        return Block(*(allocate((len(array), rows), array.dtype) for array in self))

    def take(self, rows: Array) -> Block:
        """A new block of these rows, which are uint32."""
        taken = self.blank(len(rows))
        for array, out in zip(self, taken, strict=True):
            if len(array):
                _take(array, rows, out)
        return taken

    def slice(self, start: int, stop: int) -> Block:
        """A view of some rows, to `join` with others."""
        return Block(*(array[:, start:stop] for array in self))


def join(blocks: Sequence[Block]) -> Block:
    joined = blocks[0].blank(sum(block.rows for block in blocks))
    for out, *arrays in zip(joined, *blocks, strict=True):
        np.concatenate(arrays, axis=1, out=out)
    return joined


def rows_per_block(columns: int, row_bytes: float, room: int, times_longer: int = 1) -> int:
    fitting = min(MAX_BLOCK_VALUES // max(columns, 1), int(room / max(row_bytes, 1)))
    return min(times_longer * MAX_BLOCK_ROWS, max(fitting, MIN_BLOCK_ROWS))


def keys_in(block: Block, book: Codebook, column: int) -> Keys:
    """Of a whole column. A bin stands as its least key."""
    codes, slot = block.codes[column], book.slot[column]
    if book.listed[column]:
        values = book.segments_of(column)["key"].take(codes - 1, mode="clip")
    else:
        values = block.narrow[slot] if slot >= 0 else block.wide[~slot]
    return Keys(values, codes == MISSING_CODE)


@kernel
def _take(array: Array, rows: Array, out: Array) -> None:
    for column in range(len(array)):
        values, taken = array[column], out[column]
        for at in range(len(rows)):
            taken[at] = values[rows[at]]


@part
def key_of(block: Block, book: Codebook, column: int, row: int, code: int) -> int:
    """The key of a value that is not missing, and has this code."""
    if book.listed[column]:
        return book.segments[book.first[column] + code - 1]["key"]
    slot = book.slot[column]
    return block.narrow[slot, row] if slot >= 0 else block.wide[~slot, row]
