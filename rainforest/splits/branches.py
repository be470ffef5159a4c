"""The splits of ID3 and C4.5 (Quinlan 1986, 1993): a branch for each category, and the choice by gain ratio."""

import numpy as np

from rainforest.runtime.arithmetic import log2
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import part
from rainforest.splits.criteria import ENTROPY_STEP, NO_GAIN, Rules
from rainforest.splits.sums import LANES, ROWS, WEIGHT

# In bits for each unit of weight, and as in Quinlan's program
BELOW_AVERAGE = 1e-3  # a gain may be this far under the average
LEAST_RATIO = 1e-6
MANY_VALUES = 0.3  # of the rows: a column with so many categories does not count towards the average


@part
def gain_of_branches(rules: Rules, total: Array, branches: Array) -> float:
    """The information gain of these sums by branch; NO_GAIN unless two of them are large enough for a leaf."""
    bits, large = 0.0, 0
    for branch in branches:
        large += branch[ROWS] >= rules.min_leaf_rows
        for lane in range(LANES, len(total)):
            if branch[lane]:
                bits += branch[lane] * log2(branch[lane] * total[WEIGHT] / (branch[WEIGHT] * total[lane]))
    step = ENTROPY_STEP * total[WEIGHT]
    return max(np.rint(bits / step), 0.0) * step if large >= 2 else NO_GAIN


@part
def information(weight: float, total: Array) -> float:
    """What a branch of this weight adds to the information in a split itself."""
    return weight * log2(total[WEIGHT] / weight)


def by_gain_ratio(tests: Array, weights: Array, averaged: Array) -> tuple[Array, Array]:
    """From nodes x columns of each column's best split: each node's column, and whether it has one.

    That is the one with the greatest ratio among those with at least the average gain of the `averaged` columns.
    """
    gains, legal = tests["gain"] / weights[:, None], tests["gain"] != NO_GAIN
    counted = legal & averaged
    counted |= legal & ~counted.any(axis=1, keepdims=True)
    average = np.cumsum(gains * counted, axis=1)[:, -1] / np.maximum(counted.sum(axis=1), 1)  # in a fixed order
    eligible = legal & (gains >= average[:, None] - BELOW_AVERAGE)
    ratios = np.rint(np.where(eligible, tests["gain"], 0) / np.maximum(tests["information"], 1) / LEAST_RATIO)
    return ratios.argmax(axis=1), ratios.max(axis=1) > 0
