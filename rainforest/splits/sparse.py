"""Counting boosting's histograms for *sparse* columns, in which most rows have one code, as in one-hot data.

Each row lists only the cells of its other codes. A column's common cell then gets the rest of the node's total.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from rainforest.runtime.arrays import Array, allocate, allocate_scattered
from rainforest.runtime.intrinsics import add_vector, prefetch
from rainforest.runtime.jit import kernel
from rainforest.splits.commonest import add_the_rest, find_others
from rainforest.splits.words import WIDTH, sums_of

# In the time that a dense column takes for a row
ROW_COST, ENTRY_COST = 20, 4

AHEAD_ROWS = 12


class Sparse(NamedTuple):
    columns: Array
    common_codes: Array


class Lists(NamedTuple):
    """Of a block. Row r has cells[starts[r]:starts[r + 1]]."""

    starts: Array
    cells: Array


def sparse_columns(rows: Array, starts: Array) -> Sparse:
    """Those that are quicker to count so, by a sample's rows in each cell. `starts` has each column's first cell."""
    others = 1 - np.maximum.reduceat(rows, starts[:-1]) / rows[: starts[1]].sum()
    savings = np.maximum(1 - ENTRY_COST * others, 0)
    columns = np.flatnonzero(savings * (savings.sum() > ROW_COST))
    return Sparse(columns, np.array([rows[starts[own] : starts[own + 1]].argmax() for own in columns], np.int64))


def to_lists(codes: Array, sparse: Sparse, column_starts: Array) -> Lists:
    rows = codes.shape[1]
    starts, spare = np.zeros(rows + 1, np.uint32), allocate((rows,), np.uint32)
    _list_cells(codes, sparse, column_starts, spare, starts[1:], spare[:0])
    cells = allocate_scattered((int(np.cumsum(starts, out=starts)[-1]),), np.uint32)
    _list_cells(codes, sparse, column_starts, spare, starts.copy(), cells)
    return Lists(starts, cells)


@kernel
def _list_cells(codes: Array, sparse: Sparse, column_starts: Array, spare: Array, places: Array, out: Array) -> None:
    """Write each row's cells at its place, which moves on. With no room in `out`, that only counts them."""
    for number, column in enumerate(sparse.columns):
        for row in spare[: find_others(codes[column], sparse.common_codes[number], spare)]:
            if len(out):
                out[places[row]] = column_starts[column] + codes[column, row]
            places[row] += 1


@kernel
def count(lists: Lists, words: Array, rows: Array, ranges: Array, totals: Array, out: Array) -> None:
    """Add each range of the rows to its total, and to its histogram but for the common cells."""
    for node in range(len(ranges)):
        own, histogram = rows[ranges[node, 0] : ranges[node, 1]], out[node]
        for at in range(len(own)):
            near, far = own[min(at + AHEAD_ROWS, len(own) - 1)], own[min(at + 2 * AHEAD_ROWS, len(own) - 1)]
            prefetch(lists.starts, far)
            prefetch(words, far)
            prefetch(lists.cells, lists.starts[near])
            row, sums = own[at], sums_of(words[own[at]])
            add_vector(totals, WIDTH * node, sums)
            for entry in range(lists.starts[row], lists.starts[row + 1]):
                add_vector(histogram, WIDTH * int64(lists.cells[entry]), sums)


@kernel
def fill_common_cells(sparse: Sparse, column_starts: Array, totals: Array, out: Array) -> None:
    for node in range(len(totals)):
        for number, column in enumerate(sparse.columns):
            cells = out[node, column_starts[column] : column_starts[column + 1]]
            add_the_rest(totals[node], sparse.common_codes[number], cells)
