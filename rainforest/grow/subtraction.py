"""Counting the larger of two siblings as its parent less the smaller, for columns that can keep the parent's intervals.

This needs the parent's scale too, so it serves unweighted classes and boosting, whose scales never change.
"""

import numpy as np

from rainforest.data.codebook import Codebook
from rainforest.grow.frontier import Frontier
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel
from rainforest.splits.grid import Grid, cell_range, count_cells, is_open
from rainforest.splits.sums import ROWS
from rainforest.splits.values import Counts

MOST_TIMES_THE_CELLS = 3


def inherit_intervals(book: Codebook, above: Counts, nodes: Frontier, spans: Array, shifts: Array) -> Array:
    """Give their parents' intervals to the nodes x columns that gain by it, in place, and say which those are."""
    old_spans, old_shifts = above.grid.spans[nodes.parents], above.grid.shifts[nodes.parents]
    old_cells = count_cells(old_spans, old_shifts)
    rows_saved = 2 * nodes.rows - above.totals[nodes.parents, ROWS]
    inherited = (
        (rows_saved[:, None] > old_cells * above.layout.lanes)
        & (old_cells <= MOST_TIMES_THE_CELLS * count_cells(spans, shifts))
        & (old_shifts <= np.where(book.listed & (shifts == 0), 0, shifts + 1))
        & is_open(spans)
    )
    spans[inherited], shifts[inherited] = old_spans[inherited], old_shifts[inherited]
    return inherited


@kernel
def subtract(above: Counts, parents: Array, grid: Grid, inherited: Array, concise: Array) -> None:
    """Turn the siblings' counts in the inherited cells into the nodes' own, in place."""
    for node in range(len(parents)):
        for column in range(inherited.shape[1]):
            if inherited[node, column]:
                old_start, old_stop = cell_range(above.grid, parents[node], column)
                start, stop = cell_range(grid, node, column)
                whole, cells = above.concise[old_start:old_stop].flat, concise[start:stop].flat
                for at in range(len(cells)):
                    cells[at] = whole[at] - cells[at]
