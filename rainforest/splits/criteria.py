"""The gain of a split: the decrease of impurity times weight.

Every candidate, in every phase and method, is scored by this one function of exact sums, so all of them agree.
"""

import math
from typing import NamedTuple

import numpy as np

from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part
from rainforest.splits.sums import ABOVE, BELOW, LANES, ROWS, WEIGHT

CRITERIA = ("gini", "entropy", "squared_error")
GINI, ENTROPY, SQUARED_ERROR = range(3)

NO_GAIN = -1.0  # of an illegal split; zero is a legal gain
ENTROPY_STEP = 2.0**-36  # equal entropies round apart, so gains are rounded to this many bits a unit of weight

LOG2_E = 1.4426950408889634
ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


class Rules(NamedTuple):
    criterion: int
    min_leaf_rows: int
    multiway: bool = False  # whether each category gets a branch
    by_column: bool = False  # whether a split is given for each column, for C4.5 or a forest's draw to choose from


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


@part
def log2(x: float) -> float:
    """Built from arithmetic, since the libraries' logarithms differ in the last bit between processors."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # from sqrt(1/2) to sqrt(2)
    t = (mantissa - 1) / (mantissa + 1)  # ln(mantissa) = 2 atanh(t) = 2 (t + t**3 / 3 + t**5 / 5 + ...)
    t2 = t * t
    t4 = t2 * t2
    even = 1 + t4 * (1 / 5 + t4 * (1 / 9 + t4 * (1 / 13 + t4 * (1 / 17))))
    odd = 1 / 3 + t4 * (1 / 7 + t4 * (1 / 11 + t4 * (1 / 15 + t4 * (1 / 19))))
    return exponent + 2 * LOG2_E * t * (even + t2 * odd)


def logs(values: Array) -> Array:
    """`log2` of an array."""
    result = np.array(values, np.float64, order="C")
    _take_logs(result.reshape(-1))
    return result


@kernel
def _take_logs(values: Array) -> None:
    for at in range(len(values)):
        values[at] = log2(values[at])
