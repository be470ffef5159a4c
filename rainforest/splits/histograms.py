"""Counting for boosting, when every column is listed: a *histogram* has the sums of each code of each column.

A row adds to all its columns in one go, from a copy of its codes that takes a byte each and lies in one line of cache.
Packed words go to a table of their own, which is added to the histogram before it can overflow. That is only quicker.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.codebook import Codebook
from rainforest.runtime.arrays import Array, allocate_scattered, offsets
from rainforest.runtime.intrinsics import add_vector, eight_bytes, prefetch
from rainforest.runtime.jit import kernel, part
from rainforest.splits.sparse import Sparse, sparse_columns
from rainforest.splits.words import HALF_ROWS, WIDTH, is_half_full, sums_of, unload

LEAST_PACKED_ROWS = 400  # fewer do not repay the unpacking

BYTE_CODES = 256
OCTET = 8  # codes that are read at once; some processors would wait for each read to follow the last write
BAND_COLUMNS, SWEEP_COLUMNS = 32, 2 * OCTET  # whose sums fit a core's own cache, and whose words fit its nearest
TILE_ROWS = HALF_ROWS  # which any sum of words that is not half full can yet take
AHEAD_ROWS, TRANSPOSED_ROWS = 24, 256


class Cells(NamedTuple):
    starts: Array  # by column, and then the count of all. A code's cell is its column's start + the code
    narrow: Array  # the columns whose codes fit a byte
    band_columns: int  # how many of those lie side by side
    wide: Array
    sparse: Sparse  # which are neither, and are counted apart


class Tally(NamedTuple):
    words: Array  # BYTE_CODES for each column of a band; 0 between uses
    starts: Array  # of a band's columns, in floats


def cell_starts(book: Codebook) -> Array:
    return offsets(np.diff(book.first) + 1)


def arrange_cells(starts: Array, sampled_rows: Array) -> Cells:
    """How each column is best counted, if a sample has these rows in each cell."""
    sparse = sparse_columns(sampled_rows, starts)
    dense = np.delete(np.arange(len(starts) - 1), sparse.columns)
    is_narrow = np.diff(starts)[dense] <= BYTE_CODES
    narrow = dense[is_narrow]
    bands = max(-(-len(narrow) // BAND_COLUMNS), 1)
    return Cells(starts, narrow, max(-(-len(narrow) // bands), 1), dense[~is_narrow], sparse)


def make_tally() -> Tally:
    return Tally(*(np.zeros(size, np.int64) for size in (BAND_COLUMNS * BYTE_CODES, BAND_COLUMNS)))


def to_bands(codes: Array, cells: Cells) -> Array:
    """Bands x rows x columns: the codes of the narrow columns."""
    bands, width = -(-len(cells.narrow) // cells.band_columns), 1 << (cells.band_columns - 1).bit_length()
    _transpose(codes, cells, out := allocate_scattered((bands, codes.shape[1], max(width, OCTET)), np.uint8))
    return out


@kernel
def _transpose(codes: Array, cells: Cells, out: Array) -> None:
    for first in range(0, codes.shape[1], TRANSPOSED_ROWS):
        for number, column in enumerate(cells.narrow):
            band, slot = divmod(number, cells.band_columns)
            own, tile = codes[column, first:], out[band, first : first + TRANSPOSED_ROWS]
            for at in range(len(tile)):
                tile[at, uint64(slot)] = own[at]


@kernel
def count(
    codes: Array, bands: Array, cells: Cells, words: Array, rows: Array, ranges: Array, tally: Tally, out: Array
) -> None:
    """Add each range of the rows to its histogram."""
    for node in range(len(ranges)):
        own = rows[ranges[node, 0] : ranges[node, 1]]
        for band in range(len(bands)):
            columns = cells.narrow[band * cells.band_columns :][: cells.band_columns]
            for slot, column in enumerate(columns):
                tally.starts[slot] = WIDTH * cells.starts[column]
            _count_band(bands[band], cells, columns, words, own, tally, out[node])
        for column in cells.wide:
            _count_wide(codes[column], words, own, out[node, cells.starts[column] :])


@part
def _count_wide(codes: Array, words: Array, rows: Array, cells: Array) -> None:
    last = len(rows) - 1
    for at in range(len(rows)):
        near, far = rows[uint64(min(at + AHEAD_ROWS // 2, last))], rows[uint64(min(at + 2 * AHEAD_ROWS, last))]
        prefetch(codes, far)
        prefetch(words, far)
        prefetch(cells, WIDTH * int64(codes[near]))
        add_vector(cells, WIDTH * int64(codes[rows[at]]), sums_of(words[rows[at]]))


@part
def _count_band(
    band: Array, cells: Cells, columns: Array, words: Array, rows: Array, tally: Tally, histogram: Array
) -> None:
    starts = tally.starts[: len(columns)]
    if len(rows) < LEAST_PACKED_ROWS or not (words[rows[0]] | words[rows[-1]]) & 1:
        _add_sums(band, starts, words, rows, 0, histogram)
        return
    for first in range(0, len(rows), TILE_ROWS):
        tile, ahead, are_packed = rows[first : first + TILE_ROWS], rows[first + AHEAD_ROWS :], True
        for slot in range(0, len(columns), SWEEP_COLUMNS):
            own = tally.words[slot * BYTE_CODES :]
            are_packed = _add_words(
                band, slot, len(columns) - slot, words, tile, ahead[: len(ahead) * (slot == 0)], own
            )
        if not are_packed:
            _add_sums(band, starts, words, tile, 1, histogram)
        for slot, column in enumerate(columns):
            sums = histogram[cells.starts[column] : cells.starts[column + 1]]
            own = tally.words[slot * BYTE_CODES :][: len(sums)]
            if first + TILE_ROWS >= len(rows) or is_half_full(own):
                unload(own, sums)


@part
def _add_sums(band: Array, starts: Array, words: Array, rows: Array, skips_packed: int, histogram: Array) -> None:
    ahead = rows[AHEAD_ROWS:][: len(rows) * (not skips_packed)]
    for at in range(len(rows)):
        _fetch(band, words, ahead, at)
        if not words[rows[at]] & skips_packed:
            codes, sums = band[rows[at]], sums_of(words[rows[at]])
            for slot in range(len(starts)):
                add_vector(histogram, starts[slot] + WIDTH * int64(codes[slot]), sums)


@part
def _add_words(band: Array, first: int, columns: int, words: Array, rows: Array, ahead: Array, out: Array) -> bool:
    """Those that are packed, for a sweep of the band's columns from the first on. Returns whether all were."""
    are_packed = 1
    for at in range(len(rows)):
        _fetch(band, words, ahead, at)
        row, word = rows[at], words[rows[at]]
        are_packed, word = are_packed & word, word & -(word & 1)
        start = int64(row) * band.shape[1] + first
        low, high = eight_bytes(band, start), eight_bytes(band, start + OCTET * (columns > OCTET))
        for slot in range(SWEEP_COLUMNS):  # a constant, so that it is unrolled
            if slot < columns:
                code = (low if slot < OCTET else high) >> uint64(8 * (slot % OCTET)) & uint64(BYTE_CODES - 1)
                out[uint64(slot * BYTE_CODES) + code] += word
    return are_packed == 1


@part
def _fetch(band: Array, words: Array, rows: Array, at: int) -> None:
    if at < len(rows):
        prefetch(band, int64(rows[at]) * band.shape[1])
        prefetch(words, rows[at])
