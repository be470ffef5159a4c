"""The gain of a split: the decrease of impurity times weight.

Every candidate, in every phase and method, is scored by this one function of exact sums, so all of them agree.
"""

from typing import NamedTuple

import numpy as np

from rainforest.runtime.arithmetic import log2
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import part
from rainforest.splits.sums import ABOVE, BELOW, LANES, ROWS, WEIGHT

CRITERIA = ("gini", "entropy", "squared_error")
GINI, ENTROPY, SQUARED_ERROR, NEWTON = range(4)  # the last is boosting's

NO_GAIN = -1.0  # of an illegal split; zero is a legal gain
ENTROPY_STEP = 2.0**-36  # equal entropies round apart, so gains are rounded to this many bits a unit of weight


class Rules(NamedTuple):
    criterion: int
    min_leaf_rows: int
    multiway: bool = False  # whether each category gets a branch
    by_column: bool = False  # whether a split is given for each column, for C4.5 or a forest's draw to choose from
    l2: float = 0.0  # for NEWTON, in the units of a weight


@part
def is_legal(rules: Rules, total: Array, left: Array) -> bool:
    return min(left[ROWS], total[ROWS] - left[ROWS]) >= rules.min_leaf_rows


@part
def gain(rules: Rules, total: Array, left: Array) -> float:
    """The gain of sending `left` one way and the rest of `total` the other; NO_GAIN if a side is too small."""
    if not is_legal(rules, total, left):
        return NO_GAIN
    weight, left_weight = total[WEIGHT], left[WEIGHT]
    right_weight = weight - left_weight
    if rules.criterion == ENTROPY:
        return _information_gain(total, left)
    if rules.criterion == NEWTON:
        return _newton_gain(rules.l2, total, left)
    # Cross products are exact in small nodes, where ties are common, and the same for mirrored splits in any.
    if rules.criterion == GINI:
        squares = 0.0
        for lane in range(LANES, len(total)):
            squares += (left[lane] * right_weight - (total[lane] - left[lane]) * left_weight) ** 2
    else:
        squares = (signed(left) * right_weight - (signed(total) - signed(left)) * left_weight) ** 2
    return squares / (left_weight * right_weight) / weight


@part
def signed(sums: Array) -> float:
    """For regression, the weighted sum of the distances from the centre."""
    return sums[LANES + ABOVE] - sums[LANES + BELOW]


@part
def _newton_gain(l2: float, total: Array, left: Array) -> float:
    """G_L^2 / (H_L + l2) + G_R^2 / (H_R + l2) - G^2 / (H + l2) (Chen and Guestrin 2016), put so that no large terms
    cancel. A split must gain more than nothing."""
    contrast, weights = newton_terms(l2, signed(total), total[WEIGHT], signed(left), left[WEIGHT])
    own_gain = gain_of_ratio(l2, total, contrast / weights)
    return own_gain if own_gain > 0 else NO_GAIN


@part
def newton_terms(l2: float, slope: float, weight: float, left_slope: float, left_weight: float) -> tuple[float, float]:
    """Two numbers whose ratio ranks a node's splits as their gain does."""
    left, right = left_weight + l2, weight - left_weight + l2
    return (left_slope * right - (slope - left_slope) * left) ** 2, left * right


@part
def gain_of_ratio(l2: float, total: Array, ratio: float) -> float:
    return ratio / (total[WEIGHT] + 2 * l2) - newton_penalty(l2, total)


@part
def newton_penalty(l2: float, total: Array) -> float:
    """What it costs that two leaves are each drawn towards 0, in place of one."""
    return signed(total) ** 2 * l2 / ((total[WEIGHT] + l2) * (total[WEIGHT] + 2 * l2))


@part
def _information_gain(total: Array, left: Array) -> float:
    bits = 0.0
    for lane in range(LANES, len(total)):
        if total[lane]:
            bits += class_information(total[lane], total[WEIGHT], left[lane], left[WEIGHT])
    step = ENTROPY_STEP * total[WEIGHT]
    return max(np.rint(bits / step), 0.0) * step


@part
def class_information(in_class: float, weight: float, left_in_class: float, left_weight: float) -> float:
    """One class's term of the information gain."""
    right_in_class, right_weight = in_class - left_in_class, weight - left_weight
    left = left_in_class * log2(max(left_in_class, 1.0) * weight / (max(left_weight, 1.0) * in_class))
    right = right_in_class * log2(max(right_in_class, 1.0) * weight / (max(right_weight, 1.0) * in_class))
    return left + right
