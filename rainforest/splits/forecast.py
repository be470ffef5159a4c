"""SPIES' first step: from the counts of a sample, the cells that the full counts are likely to leave alive.

In units of its noise, the root of a sample's gain is off by about 1. Two splits of one column share most of their
rows, and so most of their error. A cell is kept if it is within a few errors of the sample's best. A wrong guess
costs a second pass, never the exact answer.
"""

import math

import numpy as np

from rainforest.data.codebook import Codebook
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part
from rainforest.splits.criteria import ENTROPY, GINI, LOG2_E, Rules, gain
from rainforest.splits.grid import MISSING_CELL, cell_range
from rainforest.splits.pruning import accumulate
from rainforest.splits.sums import ABOVE, BELOW, LANES, ROWS, WEIGHT, is_empty
from rainforest.splits.values import Counts

ERRORS = 2.5
PADDING_CELLS = 2  # for the slack of the bounds


def likely_cells(book: Codebook, rules: Rules, sample: Counts, best_gains: Array, nodes: Array) -> Array:
    """Which cells of ordered columns to count by value. `best_gains` are the sample's own."""
    likely = np.zeros(sample.grid.cells, bool)
    lefts = np.empty((np.diff(sample.grid.starts).max(), sample.totals.shape[1]))
    _mark_likely(book, rules, sample, best_gains, nodes, lefts, np.empty(len(lefts)), likely)
    return likely


@kernel
def _mark_likely(
    book: Codebook,
    rules: Rules,
    sample: Counts,
    best_gains: Array,
    nodes: Array,
    lefts: Array,
    scores: Array,
    likely: Array,
) -> None:
    for node in nodes:
        total = sample.totals[node]
        noise = _noise(rules, total)
        best_score = math.sqrt(max(best_gains[node], 0.0) / noise)
        for column in range(len(book.listed)):
            start, stop = cell_range(sample.grid, node, column)
            if book.categorical[column] or start == stop:
                continue
            cells = sample.concise[start:stop]
            for missing_left in range(1 if is_empty(cells[MISSING_CELL]) else 2):
                accumulate(sample, cells, missing_left == 1, lefts)
                for boundary in range(len(cells)):
                    scores[boundary] = math.sqrt(max(gain(rules, total, lefts[boundary]), 0.0) / noise)
                _mark_near_best(scores[: len(cells)], lefts, total[WEIGHT], best_score, likely[start:stop])


@part
def _mark_near_best(scores: Array, lefts: Array, weight: float, best_score: float, likely: Array) -> None:
    peak = 0
    for boundary in range(len(scores)):
        peak = boundary if scores[boundary] > scores[peak] else peak
    if scores[peak] + ERRORS * math.sqrt(2) < best_score:
        return
    for boundary in range(len(scores)):
        lighter = min(lefts[boundary, WEIGHT], lefts[peak, WEIGHT])
        heavier = max(lefts[boundary, WEIGHT], lefts[peak, WEIGHT])
        correlation = math.sqrt(lighter * (weight - heavier) / max(heavier * (weight - lighter), 1.0))
        if scores[boundary] + ERRORS * math.sqrt(2 * max(1 - correlation, 0.0)) >= scores[peak]:
            for cell in range(max(boundary - PADDING_CELLS, 1), min(boundary + 2 + PADDING_CELLS, len(scores))):
                likely[cell] = True


@part
def _noise(rules: Rules, total: Array) -> float:
    """About what a split at random gains."""
    row_weight = total[WEIGHT] / total[ROWS]
    if rules.criterion == ENTROPY:
        return row_weight * LOG2_E / 2
    if rules.criterion == GINI:
        impurity = 1.0
        for lane in range(LANES, len(total)):
            impurity -= (total[lane] / total[WEIGHT]) ** 2
        return row_weight * impurity
    mean_distance = (total[LANES + ABOVE] + total[LANES + BELOW]) / total[WEIGHT]
    return row_weight * math.pi / 2 * mean_distance**2  # the variance, were the targets normal
