"""Counting a block's rows into concise AVC sets: a cell for each interval of each column of each node."""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block
from rainforest.runtime.arrays import CACHE_LINE, Array, Record, allocate
from rainforest.runtime.intrinsics import add_vector, prefetch
from rainforest.runtime.jit import kernel, part
from rainforest.splits.grid import Grid, cell_finder, cell_of, cell_range
from rainforest.splits.scales import HIGH, LOW
from rainforest.splits.sums import ABOVE, BELOW, Layout


class Members(NamedTuple):
    """The rows of a block that are in some nodes."""

    rows: Array  # uint32, grouped by node
    ranges: Array  # nodes x (start, stop) in `rows`
    scales: Array  # by node


class Shares(NamedTuple):
    """What each member adds to a cell, by its position in `Members.rows`. Worked out once for all columns."""

    lanes: Array
    amounts: Array  # empty if all are 1
    weights: Array  # empty unless cells hold them


def make_shares(rows: int, layout: Layout) -> Shares:
    amounts, weights = (allocate((rows * (layout.extras > needed),), np.int64) for needed in (0, 1))
    return Shares(allocate((rows,), np.uint16), amounts, weights)


@part
def share_of(block: Block, layout: Layout, scale: Record, row: int) -> tuple[int, int, int]:
    """A row's lane, amount and weight."""
    if layout.boosted:
        slope = int64(block.targets[0, row])
        return BELOW if slope < 0 else ABOVE, abs(slope), int64(block.weights[0, row])
    weight = max(int64(np.rint(block.weights[scale["tree"], row] * scale["weight"])), 1) if layout.weighted else 1
    if not layout.regression:
        return int64(block.labels[0, row]), weight, weight
    amount = int64(np.rint((block.targets[0, row] * scale["target"] - scale["centre"]) * weight))
    return BELOW if amount < 0 else ABOVE, abs(amount), weight


@kernel
def weigh(
    block: Block, layout: Layout, members: Members, shares: Shares, totals: Array, extents: Array, squares: Array
) -> None:
    """Write the members' shares, and extend each node's total cell, extent and sum of squares."""
    for node in range(len(members.ranges)):
        start, stop = members.ranges[node]
        own = Shares(shares.lanes[start:stop], shares.amounts[start:stop], shares.weights[start:stop])
        if layout.regression or layout.weighted:
            rows = members.rows[start:stop]
            squares[node] += weigh_rows(block, layout, members.scales[node], rows, own, totals[node], extents[node])
        else:
            _copy_labels(block.labels[0], members.rows[start:stop], own.lanes, totals[node])


@part
def weigh_rows(
    block: Block, layout: Layout, scale: Record, rows: Array, shares: Shares, total: Array, extent: Array
) -> int:
    """Returns the sum of the squared distances, in the units of `scale["square"]`."""
    low, high, total_weight, squares = extent[LOW], extent[HIGH], 0, 0
    for at in range(len(rows)):
        row = rows[at]
        lane, amount, weight = share_of(block, layout, scale, row)
        shares.lanes[at], shares.amounts[at] = lane, amount
        total[uint64(lane)] += amount
        total_weight += weight
        if layout.regression:
            low, high = min(low, block.targets[0, row]), max(high, block.targets[0, row])
            distance = block.targets[0, row] * scale["target"] - scale["centre"]
            squares += int64(abs(distance) * scale["square"] * amount)
        if len(shares.weights):
            shares.weights[at] = weight
    extent[LOW], extent[HIGH] = low, high
    total[layout.lanes] += len(rows)
    if layout.regression and layout.weighted:
        total[layout.lanes + 1] += total_weight
    return squares


@part
def _copy_labels(labels: Array, rows: Array, lanes: Array, total: Array) -> None:
    ones = 0
    for at in range(len(rows)):
        lanes[at] = labels[rows[at]]
        ones += lanes[at]
    if len(total) > 2:
        for at in range(len(lanes)):
            total[lanes[at]] += 1
    else:  # with two lanes, each addition above would wait for the last
        total[0] += len(lanes) - ones
        total[-1] += ones


@kernel
def count(codes: Array, layout: Layout, grid: Grid, members: Members, shares: Shares, pairs: Array, out: Array) -> None:
    """Add the members to `out`, cells x width, for the nodes x columns that `pairs` marks.

    It goes column by column, so that a column's codes stay in cache while all nodes visit them.
    """
    for column in range(len(codes)):
        column_codes = codes[column]
        for node in range(len(members.ranges)):
            if not pairs[node, column]:
                continue
            first_cell, stop_cell = cell_range(grid, node, column)
            start, stop = members.ranges[node]
            own = Shares(shares.lanes[start:stop], shares.amounts[start:stop], shares.weights[start:stop])
            finder = cell_finder(grid, node, column)
            if stop - start > stop_cell - first_cell:  # memory gives the cells sooner in order than as rows meet them
                for at in range(first_cell * out.shape[1], stop_cell * out.shape[1], CACHE_LINE // 8):
                    prefetch(out, at)
            add_rows(column_codes, members.rows[start:stop], own, finder, layout, out[first_cell:stop_cell])


@part
def add_rows(codes: Array, rows: Array, shares: Shares, finder: tuple[int, int], layout: Layout, cells: Array) -> None:
    width, extras = uint64(cells.shape[1]), uint64(layout.lanes)
    # The commonest layouts are spelt out. With constants, their loops have registers enough.
    if width == extras == 2:
        _add_ones(codes, rows, shares.lanes, finder, uint64(2), cells.flat)
    elif width == extras:
        _add_ones(codes, rows, shares.lanes, finder, width, cells.flat)
    elif width == 3 and extras == 2:
        _add_shares(codes, rows, shares, finder, uint64(3), uint64(2), cells.flat)
    elif width == 4 and extras == 2:
        _add_whole_cells(codes, rows, shares, finder, cells)
    else:
        _add_shares(codes, rows, shares, finder, width, extras, cells.flat)


@part
def _add_whole_cells(codes: Array, rows: Array, shares: Shares, finder: tuple[int, int], cells: Array) -> None:
    """For weighted regression and boosting, in one addition a row."""
    for at in range(uint64(len(rows))):
        amount = shares.amounts[at]
        below = amount * shares.lanes[at]
        add_vector(cells, 4 * cell_of(codes[rows[at]], finder), (amount - below, below, int64(1), shares.weights[at]))


# Rows are taken four at a time, and all four are looked up before any is added. Once two neighbours have met in one
# cell, some processors make every later load wait for the last store's address, which is five times as slow.


@part
def _add_ones(codes: Array, rows: Array, lanes: Array, finder: tuple[int, int], width: int, cells: Any) -> None:
    fours = uint64(len(rows) & ~3)
    for at in range(uint64(0), fours, uint64(4)):
        a, b, c, d = four_cells(codes, rows, at, finder)
        a, b = a * width + lanes[at], b * width + lanes[at + uint64(1)]
        c, d = c * width + lanes[at + uint64(2)], d * width + lanes[at + uint64(3)]
        cells[a] += 1
        cells[b] += 1
        cells[c] += 1
        cells[d] += 1
    for at in range(fours, uint64(len(rows))):
        cells[uint64(cell_of(codes[rows[at]], finder)) * width + lanes[at]] += 1


@part
def _add_shares(
    codes: Array, rows: Array, shares: Shares, finder: tuple[int, int], width: int, extras: int, cells: Any
) -> None:
    fours = uint64(len(rows) & ~3)
    for at in range(uint64(0), fours, uint64(4)):
        a, b, c, d = four_cells(codes, rows, at, finder)
        lanes, amounts = _four(shares.lanes, at), _four(shares.amounts, at)
        _add_share(a * width, lanes[0], amounts[0], extras, cells)
        _add_share(b * width, lanes[1], amounts[1], extras, cells)
        _add_share(c * width, lanes[2], amounts[2], extras, cells)
        _add_share(d * width, lanes[3], amounts[3], extras, cells)
    for at in range(fours, uint64(len(rows))):
        cell = uint64(cell_of(codes[rows[at]], finder)) * width
        _add_share(cell, shares.lanes[at], shares.amounts[at], extras, cells)


@part
def _add_share(cell: int, lane: int, amount: int, extras: int, cells: Any) -> None:
    cells[cell + lane] += amount
    cells[cell + extras] += 1


@part
def _four(items: Array, at: int) -> tuple[int, int, int, int]:
    return items[at], items[at + uint64(1)], items[at + uint64(2)], items[at + uint64(3)]


@part
def four_cells(codes: Array, rows: Array, at: int, finder: tuple[int, int]) -> tuple[int, int, int, int]:
    return (
        uint64(cell_of(codes[rows[at]], finder)),
        uint64(cell_of(codes[rows[at + uint64(1)]], finder)),
        uint64(cell_of(codes[rows[at + uint64(2)]], finder)),
        uint64(cell_of(codes[rows[at + uint64(3)]], finder)),
    )
