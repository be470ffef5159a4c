"""Partial AVC sets: counts by value, for the rows in chosen cells only.

They are a table of int64 *entries*: the cell and lane, the key, the amount, and then the extras of a cell.
"""

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block, key_at
from rainforest.data.codebook import Codebook
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part
from rainforest.splits.counting import Members
from rainforest.splits.grid import Grid, cell_finder, cell_of, cell_range
from rainforest.splits.sorting import order_by
from rainforest.splits.sums import Layout, copy

PLACE, KEY, AMOUNT, EXTRAS = 0, 1, 2, 3  # positions in an entry
LANE_BITS = 16  # place = cell << LANE_BITS | lane
LANE_MASK = (1 << LANE_BITS) - 1


def no_entries(layout: Layout) -> Array:
    return np.empty((0, EXTRAS + layout.extras), np.int64)


def cells_of(entries: Array) -> Array:
    return entries[:, PLACE] >> LANE_BITS


def rows_of(entries: Array, layout: Layout) -> int:
    return int(entries[:, EXTRAS if layout.extras else AMOUNT].sum())


def wanted_pairs(grid: Grid, wanted: Array) -> Array:
    """The (node, column) pairs that have a wanted cell, by column."""
    has_wanted = np.zeros(grid.shifts.shape, bool)
    has_wanted.ravel()[grid.pairs_of(np.flatnonzero(wanted))] = True
    return np.ascontiguousarray(np.argwhere(has_wanted.T)[:, ::-1])


def collect(
    block: Block, book: Codebook, layout: Layout, grid: Grid, members: Members, pairs: Array, wanted: Array
) -> list[Array]:
    """An entry for each member in a wanted cell of these pairs, in no order."""
    found = []
    hits = np.empty(block.rows + 1, np.uint32)
    buffer = np.empty((2 * block.rows, EXTRAS + layout.extras), np.int64)
    while len(pairs):
        done, written = _collect(block, book, grid, members, pairs, wanted, hits, buffer)
        found.append(buffer[:written].copy())
        pairs = pairs[done:]
    return found


@kernel
def _collect(
    block: Block, book: Codebook, grid: Grid, members: Members, pairs: Array, wanted: Array, hits: Array, out: Array
) -> tuple[int, int]:
    """Write entries while `out` is sure to hold a pair's. Returns the pairs done and the entries written."""
    written = 0
    for done in range(len(pairs)):
        node, column = pairs[done]
        start, stop = members.ranges[node]
        if written + stop - start > len(out):
            return done, written
        first_cell, stop_cell = cell_range(grid, node, column)
        codes, rows, finder = block.codes[column], members.rows[start:stop], cell_finder(grid, node, column)
        for hit in range(_find_hits(codes, rows, finder, wanted[first_cell:stop_cell], hits)):
            at, row, entry = start + hits[hit], rows[hits[hit]], out[written]
            entry[PLACE] = (first_cell + cell_of(codes[row], finder)) << LANE_BITS | members.lanes[at]
            entry[KEY] = key_at(block, book, column, row)
            entry[AMOUNT] = members.amounts[at] if len(entry) > EXTRAS else 1
            for extra in range(EXTRAS, len(entry)):
                entry[extra] = 1 if extra == EXTRAS else members.weights[at]
            written += 1
    return len(pairs), written


@part
def _find_hits(codes: Array, rows: Array, finder: tuple[int, int], wanted: Array, hits: Array) -> int:
    """Write which of the rows fall in wanted cells, with no branch to mispredict. Returns how many do."""
    found = uint64(0)
    for at in range(len(rows)):
        hits[found] = at
        found += uint64(wanted[uint64(cell_of(codes[rows[at]], finder))])
    return int64(found)


def tally(entries: Array, layout: Layout) -> Array:
    """The same counts sorted by cell and key, with one entry for each lane of a value."""
    merged = np.empty_like(entries)
    order = order_by(cells_of(entries), entries[:, KEY].copy())
    return merged[: _merge(entries, order, np.full(layout.lanes, -1), merged)]


@kernel
def _merge(entries: Array, order: Array, latest: Array, out: Array) -> int:
    """Copy entries in `order`, adding up equal ones. `latest` keeps the last entry written for each lane."""
    written = 0
    for at in order:
        entry = entries[at]
        lane = entry[PLACE] & LANE_MASK
        earlier = out[latest[lane]]
        if latest[lane] >= 0 and earlier[PLACE] == entry[PLACE] and earlier[KEY] == entry[KEY]:
            for field in range(AMOUNT, len(entry)):
                earlier[field] += entry[field]
        else:
            copy(out[written], entry)
            latest[lane] = written
            written += 1
    return written
