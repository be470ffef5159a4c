"""Trying each threshold among a few rows of one node, which are sorted.

A quick estimate of each gain, whatever the number of classes, leaves one or two to work out in full.
"""

from typing import NamedTuple

import numpy as np
from numba import float64, int64, uint64

from rainforest.model.tree import RIGHT
from rainforest.runtime.arrays import Array, Record
from rainforest.runtime.jit import part
from rainforest.splits.bounds import Node, bar_for
from rainforest.splits.counting import Shares
from rainforest.splits.criteria import ENTROPY, LOG2_E, SQUARED_ERROR, Rules, gain, signed
from rainforest.splits.sums import LANES, ROWS, WEIGHT, copy

VALUE, MEMBER = 0, 1  # positions in an item; the member is a place among the node's rows
UNKNOWN = -1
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
    rules: Rules, node: Node, shares: Shares, items: Array, left: Array, scores: Array, kind: Candidates, best: Best
) -> None:
    """Offer the threshold after each value of the items that could win. `left` has the sums before them, and is
    overwritten, as are `scores`: one for each item, and then one for each lane."""
    if len(left) == LANES + 2:
        most, least = _score_two_lanes(rules, node, shares, items, left, scores)
    else:
        most, least = _score_classes(rules, node, shares, items, left, scores)
    unit, choice = _unit(rules, node), best.choices[0]
    bar = max(bar_for(node, max(choice["gain"], 0.0 if rules.criterion == ENTROPY else least * unit)), 0.0)
    if most * unit < bar:
        return
    rows, weight = left[ROWS], left[WEIGHT]
    for at in range(len(items)):
        member = uint64(items[at, MEMBER])
        left[uint64(LANES) + shares.lanes[member]] += shares.amounts[member]
        weight += shares.weights[member]
        if scores[at] * unit >= bar:
            left[ROWS], left[WEIGHT] = rows + at + 1, weight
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


# A score is |D|^2 / (left weight x right weight), where D is the left side's excess over its share of the node, plus
# the most that rounding can have taken. It is -1 where there is no legal threshold. These functions return the
# greatest score, and one that some split is sure to reach.


@part
def _score_two_lanes(
    rules: Rules, node: Node, shares: Shares, items: Array, left: Array, scores: Array
) -> tuple[float, float]:
    regression = rules.criterion == SQUARED_ERROR
    mean = node.mean if regression else node.total[LANES] * node.per_weight
    reach = max(node.rise, node.fall) + abs(mean) if regression else 1.0
    amount, weight = int64(signed(left) if regression else left[LANES]), int64(left[WEIGHT])
    fall, error = 2 if regression else 1, 8 * ERROR_PER_ROW * reach * reach
    legal, most = _legal_range(rules, node, left), -1.0
    for at in range(len(items)):
        member = uint64(items[at, MEMBER])
        amount += shares.amounts[member] * (1 - fall * shares.lanes[member])
        weight += shares.weights[member]
        excess = amount - weight * mean
        scores[at] = _score(node, excess * excess, float64(weight), error, _is_threshold(items, at, legal))
        most = max(most, scores[at])
    return most, most - _doubt(node, shares, items, float64(weight), error)


@part
def _score_classes(
    rules: Rules, node: Node, shares: Shares, items: Array, left: Array, scores: Array
) -> tuple[float, float]:
    """With class weights L and shares p, |D|^2 = |L|^2 - 2 t L.p + t^2 |p|^2, and a row changes one class of L."""
    by_class, totals = scores[len(items) :], node.total[LANES:]
    weight, squares, along = left[WEIGHT], 0.0, 0.0
    for lane in range(len(totals)):
        by_class[lane] = left[LANES + lane]
        squares += by_class[lane] * by_class[lane]
        along += by_class[lane] * totals[lane]
    error = (len(items) + len(totals) + 8) * ERROR_PER_ROW
    legal, most = _legal_range(rules, node, left), -1.0
    for at in range(len(items)):
        member = uint64(items[at, MEMBER])
        lane, amount = shares.lanes[member], float64(shares.amounts[member])
        squares += amount * (2 * by_class[lane] + amount)
        along += amount * totals[lane]
        by_class[lane] += amount
        weight += amount
        excess = squares + weight * (weight * node.purity - 2 * node.per_weight * along)
        scores[at] = _score(node, excess, weight, error, _is_threshold(items, at, legal))
        most = max(most, scores[at])
    return most, most - _doubt(node, shares, items, float64(weight), error)


@part
def _score(node: Node, excess: float, weight: float, error: float, is_threshold: bool) -> float:
    score = (excess + error * weight * weight) / (weight * (node.total[WEIGHT] - weight))
    return score if is_threshold else -1.0


@part
def _doubt(node: Node, shares: Shares, items: Array, weight: float, error: float) -> float:
    """The most that a score can be too high. That is where the right side is lightest; `weight` is the last left's."""
    lightest = node.total[WEIGHT] - weight or float64(shares.weights[items[-1, MEMBER]])
    return 2 * error * weight / lightest


@part
def _legal_range(rules: Rules, node: Node, left: Array) -> tuple[int, int]:
    """The first and the last item after which both sides are large enough."""
    before = int64(left[ROWS]) + 1
    return rules.min_leaf_rows - before, int64(node.total[ROWS]) - rules.min_leaf_rows - before


@part
def _is_threshold(items: Array, at: int, legal: tuple[int, int]) -> bool:
    last = len(items) - 1
    ends_value = (at == last) | (items[at, VALUE] != items[uint64(min(at + 1, last)), VALUE])
    return ends_value & (legal[0] <= at) & (at <= legal[1])
