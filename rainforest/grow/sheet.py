"""A block with its codes also laid out row by row, for nodes whose rows are scattered through it."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block
from rainforest.runtime.arrays import CACHE_LINE, Array, allocate_scattered
from rainforest.runtime.intrinsics import prefetch
from rainforest.runtime.jit import kernel, part

LINE_CODES = CACHE_LINE // 2
AHEAD_ROWS = 24
TRANSPOSED_ROWS = 256


class Sheet(NamedTuple):
    block: Block
    codes: Array  # rows x columns


def sheet_width(columns: int) -> int:
    """Short rows are padded, so that none lies across two lines of cache."""
    return 1 << (columns - 1).bit_length() if columns < LINE_CODES else columns


def sheet_of(block: Block) -> Sheet:
    _transpose(block.codes, codes := allocate_scattered((block.rows, sheet_width(len(block.codes))), np.uint16))
    return Sheet(block, codes)


@kernel
def _transpose(codes: Array, out: Array) -> None:
    for first in range(0, len(out), TRANSPOSED_ROWS):
        tile = out[first : first + TRANSPOSED_ROWS]
        for column in range(len(codes)):
            own = codes[column, first:]
            for at in range(len(tile)):
                tile[at, column] = own[at]


@part
def pick_codes(codes: Array, rows: Array, columns: Array, out: Array) -> None:
    """Write columns x rows of a sheet's codes."""
    ahead = rows[AHEAD_ROWS:][: len(rows) * (codes.shape[1] <= LINE_CODES)]
    for at in range(len(rows)):
        if at < len(ahead):
            prefetch(codes, int64(ahead[at]) * codes.shape[1])
        own = codes[rows[at]]
        for slot in range(len(columns)):
            out[slot, at] = own[uint64(columns[slot])]
