"""Whether any split inside an interval, or at its ends, could gain more than a bar.

Only the sums to the left of the interval's `start` and `end` are known, not the order of the rows between. Each test
may say yes in vain, but never a wrong no: that would be a silently wrong tree.
"""

from typing import NamedTuple

from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import part
from rainforest.splits.criteria import (
    ENTROPY,
    ENTROPY_STEP,
    GINI,
    NEWTON,
    SQUARED_ERROR,
    Rules,
    class_information,
    newton_penalty,
    newton_terms,
    signed,
)
from rainforest.splits.sums import ABOVE, BELOW, LANES, ROWS, WEIGHT

# A bar lies this far below the gain to match, so that neither a tie nor rounding can hide a winner.
RELATIVE_SLACK = 2.0**-20
SLACK_PER_WEIGHT = 2.0**-44


class Node(NamedTuple):
    """What the tests need to know of the node, worked out once."""

    total: Array
    per_weight: float  # 1 / total weight
    slack: float
    major: int  # gini: the lane of the heaviest class
    purity: float  # gini: the sum of the squared shares of the classes
    mean: float  # regression: of the distances from the centre
    rise: float  # regression: the most that a target lies above the mean
    fall: float  # regression: the most that one lies below


@part
def study(rules: Rules, total: Array, reach: Array) -> Node:
    per_weight = 1 / total[WEIGHT]
    slack = total[WEIGHT] * (2 * ENTROPY_STEP if rules.criterion == ENTROPY else SLACK_PER_WEIGHT)
    if rules.criterion == NEWTON:
        mean_size = (total[LANES + ABOVE] + total[LANES + BELOW]) * per_weight
        return Node(total, per_weight, slack * mean_size**2, 0, 0.0, 0.0, 0.0, 0.0)
    if rules.criterion == SQUARED_ERROR:
        mean = signed(total) * per_weight
        rise, fall = reach[ABOVE] - mean, reach[BELOW] + mean
        return Node(total, per_weight, slack * max(reach[ABOVE], reach[BELOW]) ** 2, 0, 0.0, mean, rise, fall)
    major, purity = LANES, 0.0
    for lane in range(LANES, len(total)):
        major = lane if total[lane] > total[major] else major
        purity += (total[lane] * per_weight) ** 2
    return Node(total, per_weight, slack, major, purity, 0.0, 0.0, 0.0)


@part
def bar_for(node: Node, best_gain: float) -> float:
    return best_gain * (1 - RELATIVE_SLACK) - node.slack


@part
def may_pass(rules: Rules, node: Node, start: Array, end: Array, bar: float) -> bool:
    if start[ROWS] == end[ROWS] or min(end[ROWS], node.total[ROWS] - start[ROWS]) < rules.min_leaf_rows:
        return False
    if rules.criterion == NEWTON:
        return _newton_may_pass(rules.l2, node, start, end, bar)
    # The slack covers rounding only in an interval that stays clear of the far end.
    if bar <= 0 or 2 * (end[WEIGHT] - start[WEIGHT]) > node.total[WEIGHT]:
        return True
    if rules.criterion == GINI:
        return _gini_may_pass(node, start, end, bar)
    if rules.criterion == ENTROPY:
        return _entropy_may_pass(node.total, start, end, bar)
    return _squared_error_may_pass(node, start, end, bar)


@part
def _gini_may_pass(node: Node, start: Array, end: Array, bar: float) -> bool:
    """Take the side that is lighter, with weight t, class weights L and excesses D = L - t p over the shares p.

    The gain passes the bar if |D|^2 - (bar / W) t (W - t) > 0. Moving weight x_c of each class c to that side
    changes this by a quadratic in x. Over the box 0 <= x_c <= m_c, chords bound it by a linear function, whose
    greatest value takes all of each class that has a positive slope. Unlike a bound on each D_c apart, this stays
    tight at the ends of a column, where t is near 0.
    """
    total, weight = node.total, node.total[WEIGHT]
    from_right = weight - end[WEIGHT] < start[WEIGHT]
    near, sign = (end, -1.0) if from_right else (start, 1.0)
    side = weight - end[WEIGHT] if from_right else start[WEIGHT]
    moved = end[WEIGHT] - start[WEIGHT]
    price = bar * node.per_weight

    squares = along_shares = 0.0
    for lane in range(LANES, len(total)):
        excess = sign * (near[lane] * weight - total[lane] * near[WEIGHT]) * node.per_weight
        squares += excess * excess
        along_shares += excess * total[lane] * node.per_weight
    margin = squares - price * side * (weight - side)
    shared_slope = -2 * along_shares - price * (weight - 2 * side - moved)
    minor_moved = moved - (end[node.major] - start[node.major])
    for lane in range(LANES, len(total)):
        excess = sign * (near[lane] * weight - total[lane] * near[WEIGHT]) * node.per_weight
        share, of_class = total[lane] * node.per_weight, end[lane] - start[lane]
        # Two classes push D the same way only if neither is the heaviest.
        together = (minor_moved - of_class) * max(node.purity - share, 0.0) * (lane != node.major)
        margin += of_class * max(shared_slope + 2 * excess + of_class * (1 + node.purity - 2 * share) + together, 0.0)
    return margin > 0


@part
def _entropy_may_pass(total: Array, start: Array, end: Array, bar: float) -> bool:
    """A class's term is convex in the left weights of that class and of the rest, so it peaks at a corner."""
    bits = 0.0
    for lane in range(LANES, len(total)):
        if total[lane]:
            most = 0.0
            for in_class in (start[lane], end[lane]):
                for rest in (start[WEIGHT] - start[lane], end[WEIGHT] - end[lane]):
                    most = max(most, class_information(total[lane], total[WEIGHT], in_class, in_class + rest))
            bits += most
    return bits > bar


@part
def _squared_error_may_pass(node: Node, start: Array, end: Array, bar: float) -> bool:
    """The gain is convex in the left weight t and the left excess D over the mean, so it peaks at a corner.

    (t, D) stays in a hexagon: D can go `up` by all that lies above the mean, or `down` by all that lies below, but
    no faster than the node's most extreme targets would take it.
    """
    weight, moved = node.total[WEIGHT], end[WEIGHT] - start[WEIGHT]
    first = (signed(start) * weight - signed(node.total) * start[WEIGHT]) * node.per_weight
    last = (signed(end) * weight - signed(node.total) * end[WEIGHT]) * node.per_weight
    up = end[LANES + ABOVE] - start[LANES + ABOVE] + max(-node.mean, 0.0) * moved
    down = end[LANES + BELOW] - start[LANES + BELOW] + max(node.mean, 0.0) * moved
    climb, descent = up / node.rise, down / node.fall
    corners = (
        (start[WEIGHT], first),
        (start[WEIGHT] + climb, first + up),
        (end[WEIGHT] - descent, first + up),
        (end[WEIGHT], last),
        (end[WEIGHT] - climb, first - down),
        (start[WEIGHT] + descent, first - down),
    )
    below_bar = True  # put so that a NaN, from a node with no spread to speak of, keeps the interval
    for left_weight, excess in corners:
        below_bar &= excess * excess <= bar * node.per_weight * left_weight * (weight - left_weight)
    return not below_bar


@part
def _newton_may_pass(l2: float, node: Node, start: Array, end: Array, bar: float) -> bool:
    """The gain is convex in the left slope and weight, so it peaks at a corner of their box."""
    total = node.total
    least_ratio = (max(bar, -node.slack) + newton_penalty(l2, total)) * (total[WEIGHT] + 2 * l2)
    passes = False
    for left_slope in (end[LANES + ABOVE] - start[LANES + BELOW], start[LANES + ABOVE] - end[LANES + BELOW]):
        for left_weight in (start[WEIGHT], end[WEIGHT]):
            contrast, weights = newton_terms(l2, signed(total), total[WEIGHT], left_slope, left_weight)
            passes |= contrast > least_ratio * weights
    return passes
