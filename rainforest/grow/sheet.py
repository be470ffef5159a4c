"""A block with its codes also laid out row by row, for nodes whose rows are scattered through it."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block
from rainforest.runtime.arrays import CACHE_LINE, Array, allocate_scattered
from rainforest.runtime.intrinsics import prefetch
from rainforest.runtime.jit import kernel, part

LINE_CODES = CACHE_LINE // 2
TILE_ROWS = 32  # whose codes stay in the nearest cache while columns are picked from them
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
    for first in range(0, len(rows), TILE_ROWS):
        tile = rows[first : first + TILE_ROWS]
        for row in rows[first + TILE_ROWS :][: TILE_ROWS * (codes.shape[1] <= LINE_CODES)]:
            prefetch(codes, int64(row) * codes.shape[1])
        for slot in range(len(columns)):
            column, gathered = uint64(columns[slot]), out[slot, first:]
            for at in range(len(tile)):
                gathered[at] = codes[tile[at], column]
