"""Counting a block's rows into concise AVC sets: a cell for each interval of each column of each node."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block
from rainforest.runtime.arrays import Array, Record
from rainforest.runtime.jit import kernel, part
from rainforest.splits.grid import Grid, cell_finder, cell_of, cell_range
from rainforest.splits.scales import HEAVIEST, HIGH, LOW
from rainforest.splits.sums import Layout


class Members(NamedTuple):
    """The rows of a block that are in a pass's nodes, and what each adds. Arrays of rows go by position in `rows`."""

    rows: Array  # uint32, grouped by node
    ranges: Array  # nodes x (start, stop)
    lanes: Array
    amounts: Array  # not written if all are 1
    weights: Array  # written only for weighted rows


def make_members(rows: Array, ranges: Array, layout: Layout) -> Members:
    sizes = len(rows) * (layout.extras > 0), len(rows) * layout.weighted
    return Members(rows, ranges, np.empty(len(rows), np.uint16), *(np.empty(size, np.int64) for size in sizes))


@kernel
def weigh(block: Block, layout: Layout, scales: Array, members: Members, totals: Array, extents: Array) -> None:
    """Write each member's lane and amount, and extend each node's total cell and extent."""
    for node in range(len(scales)):
        start, stop = members.ranges[node]
        rows, lanes = members.rows[start:stop], members.lanes[start:stop]
        amounts, weights = members.amounts[start:stop], members.weights[start:stop]
        total = totals[node]
        if layout.weighted:
            weight = _round_weights(block.weights[0], rows, scales[node], weights, extents[node])
        if layout.regression:
            _measure_distances(block.targets[0], rows, scales[node], weights, lanes, amounts, total, extents[node])
            total[layout.lanes] += len(rows)
            if layout.weighted:
                total[layout.lanes + 1] += weight
            continue
        labels = block.labels[0]
        for at in range(len(rows)):
            lanes[at] = labels[rows[at]]
        if layout.weighted:
            total[layout.lanes] += len(rows)
            for at in range(len(rows)):
                amounts[at] = weights[at]
                total[lanes[at]] += weights[at]
        else:
            _count_lanes(lanes, total)


@part
def _count_lanes(lanes: Array, total: Array) -> None:
    if len(total) > 2:
        for at in range(len(lanes)):
            total[lanes[at]] += 1
        return
    ones = 0  # with two lanes, each addition above would wait for the last
    for at in range(len(lanes)):
        ones += lanes[at]
    total[0] += len(lanes) - ones
    total[-1] += ones


@part
def _round_weights(given: Array, rows: Array, scale: Record, weights: Array, extent: Array) -> int:
    total, heaviest = 0, extent[HEAVIEST]
    for at in range(len(rows)):
        heaviest = max(heaviest, given[rows[at]])
        weights[at] = max(int64(np.rint(given[rows[at]] * scale["weight"])), 1)
        total += weights[at]
    extent[HEAVIEST] = heaviest
    return total


@part
def _measure_distances(
    targets: Array,
    rows: Array,
    scale: Record,
    weights: Array,
    lanes: Array,
    amounts: Array,
    total: Array,
    extent: Array,
) -> None:
    low, high = extent[LOW], extent[HIGH]
    factor, centre = scale["target"], scale["centre"]
    signed = unsigned = 0
    for at in range(len(rows)):
        target = targets[rows[at]]
        low, high = min(low, target), max(high, target)
        amount = int64(np.rint((target * factor - centre) * (weights[at] if len(weights) else 1)))
        lanes[at], amounts[at] = amount < 0, abs(amount)
        signed += amount
        unsigned += abs(amount)
    extent[LOW], extent[HIGH] = low, high
    total[0] += (unsigned + signed) >> 1
    total[1] += (unsigned - signed) >> 1


@kernel
def count(codes: Array, layout: Layout, grid: Grid, members: Members, concise: Array) -> None:
    """Add the members to `concise`, cells x width. Column by column, so that its codes stay in cache."""
    width, extras = uint64(concise.shape[1]), uint64(layout.lanes)
    for column in range(len(codes)):
        column_codes = codes[column]
        for node in range(len(members.ranges)):
            first_cell, stop_cell = cell_range(grid, node, column)
            if first_cell == stop_cell:
                continue
            cells, finder = concise[first_cell:stop_cell].flat, cell_finder(grid, node, column)
            start, stop = members.ranges[node]
            rows, lanes = members.rows[start:stop], members.lanes[start:stop]
            if width == extras:
                for at in range(len(rows)):
                    cells[uint64(cell_of(column_codes[rows[at]], finder)) * width + lanes[at]] += 1
                continue
            amounts, weights = members.amounts[start:stop], members.weights[start:stop]
            for at in range(len(rows)):
                cell = uint64(cell_of(column_codes[rows[at]], finder)) * width
                cells[cell + lanes[at]] += amounts[at]
                cells[cell + extras] += 1
                if layout.regression and layout.weighted:
                    cells[cell + extras + uint64(1)] += weights[at]
