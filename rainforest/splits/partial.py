"""Partial AVC sets: counts by value, for the rows in chosen cells only.

They are a table of int64 *entries*: the cell and lane, the key, the amount, and then the extras of a cell.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block, key_of
from rainforest.data.codebook import Codebook
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel, part
from rainforest.splits.counting import Members, four_cells, share_of
from rainforest.splits.grid import Grid, cell_finder, cell_of, cell_range
from rainforest.splits.sorting import order_by
from rainforest.splits.sums import Layout, copy

PLACE, KEY, AMOUNT, EXTRAS = 0, 1, 2, 3  # positions in an entry
LANE_BITS = 16  # place = cell << LANE_BITS | lane
LANE_MASK = (1 << LANE_BITS) - 1

COLLECTED_ENTRIES = 1 << 16  # at a time


class Wanted(NamedTuple):
    """The cells to count by value."""

    grid: Grid
    cells: Array  # a flag for each
    pairs: Array  # the (node, column) pairs that have any, by column


def no_entries(layout: Layout) -> Array:
    return np.empty((0, EXTRAS + layout.extras), np.int64)


def cells_of(entries: Array) -> Array:
    return entries[:, PLACE] >> LANE_BITS


def starts_of(cells: Any, tallied: Array) -> Any:
    """Where each of these cells' entries start."""
    return np.searchsorted(tallied[:, PLACE], cells << LANE_BITS)


def only_in(cells: Array, entries: Array) -> Array:
    return entries.compress(cells.take(cells_of(entries)), axis=0)


def rows_of(entries: Array, layout: Layout) -> int:
    return int(entries[:, EXTRAS if layout.extras else AMOUNT].sum())


def want(grid: Grid, flags: Array, first_cell: int, last_cell: int) -> Wanted:
    """Those of the flagged cells that are in this range."""
    cells = flags.copy()
    cells[:first_cell] = cells[last_cell + 1 :] = False
    has_wanted = np.zeros(grid.shifts.shape, bool)
    has_wanted.ravel()[grid.pairs_of(np.flatnonzero(cells))] = True
    return Wanted(grid, cells, np.ascontiguousarray(np.argwhere(has_wanted.T)[:, ::-1]))


def collect(block: Block, book: Codebook, layout: Layout, members: Members, wanted: Wanted) -> Iterator[Array]:
    """An entry for each member in a wanted cell, in no order, some at a time. The next overwrite them."""
    hits = allocate((COLLECTED_ENTRIES + 1,), np.uint32)
    buffer = allocate((COLLECTED_ENTRIES, EXTRAS + layout.extras), np.int64)
    rows_done = 0
    while len(wanted.pairs):
        pairs_done, rows_done, written = _collect(block, book, layout, members, wanted, rows_done, hits, buffer)
        yield buffer[:written]
        wanted = wanted._replace(pairs=wanted.pairs[pairs_done:])


@kernel
def _collect(
    block: Block, book: Codebook, layout: Layout, members: Members, wanted: Wanted, skip: int, hits: Array, out: Array
) -> tuple[int, int, int]:
    """Write entries until `out` is half full, skipping some rows of the first pair. Returns the pairs done, the rows
    done of the next, and the entries written."""
    written = 0
    for done in range(len(wanted.pairs)):
        node, column = wanted.pairs[done]
        rows = members.rows[members.ranges[node, 0] : members.ranges[node, 1]]
        first_cell, stop_cell = cell_range(wanted.grid, node, column)
        codes, finder = block.codes[column], cell_finder(wanted.grid, node, column)
        while skip < len(rows):
            if 2 * written > len(out):
                return done, skip, written
            some = rows[skip : skip + len(out) - written]
            for hit in range(find_hits(codes, some, finder, wanted.cells[first_cell:stop_cell], True, hits)):
                row, entry = hits[hit], out[written]
                lane, entry[AMOUNT], weight = share_of(block, layout, members.scales[node], row)
                entry[PLACE] = (first_cell + cell_of(codes[row], finder)) << LANE_BITS | lane
                entry[KEY] = key_of(block, book, column, row, codes[row])
                for extra in range(EXTRAS, len(entry)):
                    entry[extra] = 1 if extra == EXTRAS else weight
                written += 1
            skip += len(some)
        skip = 0
    return len(wanted.pairs), 0, written


@part
def find_hits(codes: Array, rows: Array, finder: tuple[int, int], marks: Array, wanted: int, hits: Array) -> int:
    """Write the rows that fall in cells with the wanted mark, with no branch to mispredict. Returns how many do."""
    found, fours = uint64(0), uint64(len(rows) & ~3)
    for at in range(uint64(0), fours, uint64(4)):
        a, b, c, d = four_cells(codes, rows, at, finder)
        a, b, c, d = marks[a] == wanted, marks[b] == wanted, marks[c] == wanted, marks[d] == wanted
        own = rows[at], rows[at + uint64(1)], rows[at + uint64(2)], rows[at + uint64(3)]
        hits[found] = own[0]
        hits[found := found + uint64(a)] = own[1]
        hits[found := found + uint64(b)] = own[2]
        hits[found := found + uint64(c)] = own[3]
        found += uint64(d)
    for at in range(fours, uint64(len(rows))):
        hits[found] = rows[at]
        found += uint64(marks[uint64(cell_of(codes[rows[at]], finder))] == wanted)
    return int64(found)


def tally(entries: Array, layout: Layout) -> Array:
    """The same counts sorted by cell and key, with one entry for each lane of a value."""
    order = order_by(cells_of(entries), entries[:, KEY].copy())
    merged = allocate(entries.shape, np.int64)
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
