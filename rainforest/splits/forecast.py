"""SPIES' first step: from the counts of a sample, the cells that the full counts are likely to leave alive.

In units of its noise, the root of a sample's gain is off by about 1. Two splits of one column share most of their
rows, and so most of their error. A cell is kept if its bound is within a few errors of the sample's best. A wrong guess
costs a second pass, never the exact answer.
"""

import math

import numpy as np

from rainforest.data.codebook import Codebook
from rainforest.runtime.arithmetic import LOG2_E
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part
from rainforest.splits.alive import accumulate, find_alive
from rainforest.splits.bounds import Node, bar_for, may_pass, study
from rainforest.splits.criteria import ENTROPY, GINI, Rules, gain
from rainforest.splits.grid import MISSING_CELL, cell_range, key_of_cell
from rainforest.splits.sums import LANES, ROWS, WEIGHT, is_empty
from rainforest.splits.values import Counts

ERRORS = 2.5
GAP_SHARE = 0.02  # of a column's cells; a shorter gap between likely cells is chance


def likely_cells(book: Codebook, rules: Rules, sample: Counts, reaches: Array, nodes: Array) -> Array:
    """Which cells of some nodes' ordered columns to count by value."""
    _, best_gains = find_alive(book, rules, sample, reaches, nodes)
    likely = np.zeros(sample.grid.cells, bool)
    lefts = np.empty((np.diff(sample.grid.starts).max(), sample.totals.shape[1]))
    _mark_likely(book, rules, sample, reaches, nodes, best_gains, lefts, likely)
    return likely


@kernel
def _mark_likely(
    book: Codebook, rules: Rules, sample: Counts, reaches: Array, nodes: Array, best: Array, lefts: Array, likely: Array
) -> None:
    for node in nodes:
        facts = study(rules, sample.totals[node], reaches[node])
        for column in range(len(book.listed)):
            start, stop = cell_range(sample.grid, node, column)
            if book.categorical[column] or start == stop:
                continue
            cells = sample.concise[start:stop]
            for missing_left in range(1 if is_empty(cells[MISSING_CELL]) else 2):
                accumulate(sample.layout, cells, missing_left == 1, lefts)
                _mark_near_best(rules, facts, lefts[: len(cells)], best[node], likely[start:stop])
            for cell in range(1, len(cells)):
                if likely[start + cell] and key_of_cell(book, sample.grid, node, column, cell)[0]:
                    likely[start + cell] = False


@part
def _mark_near_best(rules: Rules, node: Node, lefts: Array, best_gain: float, likely: Array) -> None:
    """Mark the cells of one column whose bounds come within the margin of its own peak and of the node's."""
    peak, peak_gain = 0, 0.0
    for boundary in range(len(lefts)):
        boundary_gain = gain(rules, node.total, lefts[boundary])
        if boundary_gain > peak_gain:
            peak, peak_gain = boundary, boundary_gain
    weight = node.total[WEIGHT]
    noise = max(_noise(rules, lefts[0], lefts[peak]), _noise(rules, lefts[peak], lefts[-1]))
    margin = ERRORS * math.sqrt(2 * max(noise, 0.0))
    least = max(math.sqrt(max(best_gain, 0.0)) - margin, 0.0)
    previous = -len(lefts)
    for cell in range(1, len(lefts)):
        start, end = lefts[cell - 1], lefts[cell]
        lighter, heavier = min(end[WEIGHT], lefts[peak, WEIGHT]), max(end[WEIGHT], lefts[peak, WEIGHT])
        correlation = math.sqrt(lighter * (weight - heavier) / max(heavier * (weight - lighter), 1.0))
        root = math.sqrt(peak_gain) - margin * math.sqrt(max(1 - correlation, 0.0))
        if may_pass(rules, node, start, end, bar_for(node, max(root, least) ** 2)):
            for near in range(previous if cell - previous <= GAP_SHARE * len(lefts) else cell, cell + 1):
                likely[near] = True
            previous = cell


@part
def _noise(rules: Rules, start: Array, end: Array) -> float:
    """About what a split at random gains among the rows between two boundaries."""
    rows, weight = end[ROWS] - start[ROWS], end[WEIGHT] - start[WEIGHT]
    if rows == 0:
        return 0.0
    if rules.criterion == ENTROPY:
        return weight / rows * LOG2_E / 2
    squares = amount = 0.0
    for lane in range(LANES, len(end)):
        squares += ((end[lane] - start[lane]) / weight) ** 2
        amount += (end[lane] - start[lane]) / weight
    # For regression, the variance of normal targets that lie this far from the centre on average.
    return weight / rows * (1 - squares if rules.criterion == GINI else math.pi / 2 * amount**2)
