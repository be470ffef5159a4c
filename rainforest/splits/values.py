"""One column of one node as a table of sums by value, put together from its concise and partial AVC sets."""

from typing import NamedTuple

import numpy as np

from rainforest.data.codebook import Codebook
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import part
from rainforest.splits.grid import MISSING_CELL, Grid, cell_range, key_of_cell
from rainforest.splits.partial import AMOUNT, EXTRAS, KEY, LANE_BITS, LANE_MASK, PLACE
from rainforest.splits.sorting import Buffers, make_buffers
from rainforest.splits.sums import LANES, Layout, add_amount, add_extras, clear, is_empty, set_sum

# The states of a cell
PRUNED = 0  # the best split is not in it or next to it
KNOWN = 1  # alive, and holds one known value
WANTED = 2  # alive, and its values must be counted


class Counts(NamedTuple):
    """The concise AVC sets of some nodes, summed over all blocks."""

    layout: Layout
    grid: Grid
    concise: Array  # cells x width
    totals: Array  # sums, by node
    discounts: Array  # by node: what each category takes off the gain of a column that has many


class Alive(NamedTuple):
    states: Array  # by cell
    columns: Array  # nodes x columns: whether the best split could be in it


class Workspace(NamedTuple):
    """Scratch memory for a table of values."""

    sums: Array  # the first row is for missing values
    keys: Array
    exact: Array  # False for a row that stands for a run of pruned cells
    order: Array  # of categories: (what they are sorted by, position)
    sorting: Buffers
    sides: Array
    left: Array  # one row of sums


def make_workspace(values: int, layout: Layout) -> Workspace:
    width = LANES + layout.lanes
    keys, exact, sides = (np.empty(values, kind) for kind in (np.int64, bool, np.int8))
    order = np.empty((values, 2), np.int64)
    return Workspace(np.empty((values, width)), keys, exact, order, make_buffers(values), sides, np.empty(width))


@part
def list_values(
    book: Codebook, counts: Counts, states: Array, entries: Array, node: int, column: int, work: Workspace
) -> int:
    """Fill the workspace's table in order of key, from the pair's tallied entries. Returns its length."""
    start, stop = cell_range(counts.grid, node, column)
    layout = counts.layout
    length = open_row(work, 0, 0, True)
    set_sum(work.sums[0], work.sums[0], layout, counts.concise[start + MISSING_CELL])
    at = 0
    for cell in range(start + 1, stop):
        if states[cell] == WANTED:
            while at < len(entries) and entries[at, PLACE] >> LANE_BITS == cell:
                entry = entries[at]
                if at == 0 or entry[KEY] != entries[at - 1, KEY]:
                    length = open_row(work, length, entry[KEY], True)
                add_amount(work.sums[length - 1], layout, entry[PLACE] & LANE_MASK, entry[AMOUNT])
                add_extras(work.sums[length - 1], layout, entry, EXTRAS)
                at += 1
            continue
        if states[cell] == KNOWN:
            length = open_row(work, length, key_of_cell(book, counts.grid, node, column, cell - start)[1], True)
        elif work.exact[length - 1]:
            if is_empty(counts.concise[cell]):
                continue
            length = open_row(work, length, 0, False)
        set_sum(work.sums[length - 1], work.sums[length - 1], layout, counts.concise[cell])
    return length


@part
def open_row(work: Workspace, length: int, key: int, exact: bool) -> int:
    clear(work.sums[length])
    work.keys[length], work.exact[length] = key, exact
    return length + 1
