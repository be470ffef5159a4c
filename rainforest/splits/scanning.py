"""Trying each threshold among a few rows of one node, which are sorted.

A quick estimate of each gain, whatever the number of classes, leaves one or two to work out in full.
"""

from typing import NamedTuple

import numpy as np
from numba import float64, int64, uint64

from rainforest.model.tree import RIGHT
from rainforest.runtime.arithmetic import LOG2_E
from rainforest.runtime.arrays import Array, Record
from rainforest.runtime.jit import part
from rainforest.splits.bounds import Node, bar_for
from rainforest.splits.counting import Shares
from rainforest.splits.criteria import ENTROPY, SQUARED_ERROR, Rules, gain, signed
from rainforest.splits.sums import LANES, ROWS, WEIGHT, copy

VALUE, MEMBER = 0, 1  # positions in an item; the member is a place among the node's rows
UNKNOWN = -1
NO_THRESHOLD = -np.inf
ERROR_PER_ROW = 2.0**-50

CHOICE = np.dtype(
    [
        ("column", np.int64),
        ("gain", np.float64),
        ("missing", np.int64),
        ("rows_below", np.float64),  # up to the threshold, missing ones aside
        ("below", np.int64),  # members with the values on either side of the threshold
        ("above", np.int64),
    ]
)


class Best(NamedTuple):
    """Of a node so far."""

    choices: Array  # one CHOICE
    left: Array  # its sums


class Candidates(NamedTuple):
    """The thresholds of a column with the missing values on one side."""

    column: int
    missing: int
    missing_rows: float  # on the left
    has_ties: bool  # whether any items may have equal values


@part
def offer(rules: Rules, total: Array, left: Array, kind: Candidates, best: Best) -> bool:
    """Whether this split is the best so far. If so it is kept, and the caller must name its members."""
    choice: Record = best.choices[0]
    own_gain, rows_below = gain(rules, total, left), left[ROWS] - kind.missing_rows
    if own_gain < max(choice["gain"], 0.0):
        return False
    if own_gain == choice["gain"]:
        is_lower = rows_below < choice["rows_below"] or (rows_below == choice["rows_below"] and kind.missing == RIGHT)
        if kind.column != choice["column"] or not is_lower:
            return False
    choice["column"], choice["missing"] = kind.column, kind.missing
    choice["gain"], choice["rows_below"] = own_gain, rows_below
    copy(best.left, left)
    return True


@part
def scan(
    rules: Rules, node: Node, shares: Shares, items: Array, left: Array, scratch: Array, kind: Candidates, best: Best
) -> None:
    """Offer the threshold after each value of the items that could win. `left` has the sums before them, and is
    overwritten. `scratch` has three rows, with room for the items and for the lanes."""
    excesses, weights = scratch[0, : len(items)], scratch[1, : len(items)]
    if len(left) == LANES + 2:
        error = _excesses_of_two_lanes(rules, node, shares, items, left, excesses, weights)
    else:
        error = _excesses_of_classes(node, shares, items, left, scratch[2], excesses, weights)
    for at in range(len(items) - 1 if kind.has_ties else 0):
        excesses[at] = NO_THRESHOLD if items[at, VALUE] == items[at + 1, VALUE] else excesses[at]
    most, scores = _score(rules, node, left, error, excesses, weights), excesses
    least = most - _doubt(node, shares, items, weights[-1], error)
    unit, choice = _unit(rules, node), best.choices[0]
    bar = max(bar_for(node, max(choice["gain"], 0.0 if rules.criterion == ENTROPY else least * unit)), 0.0)
    if most * unit < bar:
        return
    rows = left[ROWS]
    for at in range(len(items)):
        member = uint64(items[at, MEMBER])
        left[uint64(LANES) + shares.lanes[member]] += shares.amounts[member]
        if scores[at] * unit >= bar:
            left[ROWS], left[WEIGHT] = rows + at + 1, weights[at]
            if offer(rules, node.total, left, kind, best):
                choice["below"] = member
                choice["above"] = items[at + 1, MEMBER] if at + 1 < len(items) else UNKNOWN


@part
def _unit(rules: Rules, node: Node) -> float:
    """What turns a score into a gain; for entropy, into chi-squared's bound on it."""
    total = node.total
    unit = total[WEIGHT] * (2 if len(total) == LANES + 2 and rules.criterion != SQUARED_ERROR else 1)
    if rules.criterion != ENTROPY:
        return unit
    lightest = total[WEIGHT]
    for lane in range(LANES, len(total)):
        lightest = min(lightest, total[lane]) if total[lane] else lightest
    return unit * LOG2_E * total[WEIGHT] / lightest


# D is the left side's excess over its share of the node. After each item, these functions write the left weight and
# |D|^2. They return the most that rounding can change it, for each square of that weight.


@part
def _excesses_of_two_lanes(
    rules: Rules, node: Node, shares: Shares, items: Array, left: Array, excesses: Array, weights: Array
) -> float:
    regression = rules.criterion == SQUARED_ERROR
    mean = node.mean if regression else node.total[LANES] * node.per_weight
    amount, weight = int64(signed(left) if regression else left[LANES]), int64(left[WEIGHT])
    fall = 2 if regression else 1
    for at in range(len(items)):
        member = uint64(items[at, MEMBER])
        amount += shares.amounts[member] * (1 - fall * shares.lanes[member])
        weight += shares.weights[member]
        excesses[at], weights[at] = (amount - weight * mean) ** 2, weight
    reach = max(node.rise, node.fall) + abs(mean) if regression else 1.0
    return 8 * ERROR_PER_ROW * reach * reach


@part
def _excesses_of_classes(
    node: Node, shares: Shares, items: Array, left: Array, by_class: Array, excesses: Array, weights: Array
) -> float:
    """With class weights L and shares p, |D|^2 = |L|^2 - 2 t L.p + t^2 |p|^2, and a row changes one class of L."""
    totals, weight, squares, along = node.total[LANES:], left[WEIGHT], 0.0, 0.0
    for lane in range(len(totals)):
        by_class[lane] = left[LANES + lane]
        squares += by_class[lane] * by_class[lane]
        along += by_class[lane] * totals[lane]
    for at in range(len(items)):
        member = uint64(items[at, MEMBER])
        lane, amount = shares.lanes[member], float64(shares.amounts[member])
        squares += amount * (2 * by_class[lane] + amount)
        along += amount * totals[lane]
        by_class[lane] += amount
        weight += amount
        excesses[at], weights[at] = squares + weight * (weight * node.purity - 2 * node.per_weight * along), weight
    return (len(items) + len(totals) + 8) * ERROR_PER_ROW


@part
def _score(rules: Rules, node: Node, left: Array, error: float, excesses: Array, weights: Array) -> float:
    """Turn the excesses into scores, |D|^2 / (left weight x right weight), which err upwards; or into NO_THRESHOLD
    where there is no legal one. Returns the greatest. The loop is simple enough to take several items at once."""
    whole, before = node.total[WEIGHT], int64(left[ROWS]) + 1
    first, last = rules.min_leaf_rows - before, int64(node.total[ROWS]) - rules.min_leaf_rows - before
    most = np.float64(NO_THRESHOLD).view(np.int64)
    for at in range(len(excesses)):
        score = abs(excesses[at] + error * weights[at] * weights[at]) / (weights[at] * (whole - weights[at]))
        score = score if (first <= at) & (at <= last) & (excesses[at] != NO_THRESHOLD) else NO_THRESHOLD
        excesses[at], most = score, max(most, np.float64(score).view(np.int64))  # from 0 up, bits sort as floats do
    return np.int64(most).view(np.float64)


@part
def _doubt(node: Node, shares: Shares, items: Array, weight: float, error: float) -> float:
    """The most that a score can be too high. That is where the right side is lightest; `weight` is the last left's."""
    lightest = node.total[WEIGHT] - weight or float64(shares.weights[items[-1, MEMBER]])
    return 2 * error * weight / lightest
