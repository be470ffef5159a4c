"""Fixed point: how a node turns targets and weights into integers, so that the order of adding cannot matter.

A node is counted before its own targets and weights are known, so it takes its scale from what its parent's pass
showed. If they prove far smaller, as when an outlier has just been split off, it is rescaled and counted again.
"""

import numpy as np

from rainforest.runtime.arrays import Array
from rainforest.splits.sums import ABOVE, BELOW, LANES, ROWS, WEIGHT, Layout

SUM_BITS = 52
CENTRE_BITS = 16  # a round centre keeps whole-number targets exact, and with them their ties
MOST_BITS_LOST = 8

# Powers of two must stay within the range of floats.
GREATEST_EXPONENT = 1023
LEAST_SPREAD_BITS = 64 - GREATEST_EXPONENT
NO_SPREAD_BITS = GREATEST_EXPONENT + 2  # one value needs no precision, so it takes the coarsest scale

LOW, HIGH = 0, 1  # positions in an extent: the least and the greatest target

# A row's amount is its distance times its weight, rounded. Of the two, the weight carries the fraction bits if rows
# have weights, and else the distance.
SCALE = np.dtype(
    [
        ("target", np.float64),  # a power of two; a row's distance is target * this - centre
        ("centre", np.float64),
        ("weight", np.float64),  # a power of two; a row weighs weight * this, rounded, and at least 1
        ("square", np.float64),  # a power of two, times which a squared distance takes no more bits than a distance
        ("spread_bits", np.int64),  # of the extent that the scale was made for
    ]
)


def first_scale(heaviest: float | None) -> Array:
    """A scale at which no row weighs more than 1, to `rescale` from."""
    exponent = 0 if heaviest is None else min(-np.frexp(heaviest)[1], GREATEST_EXPONENT)
    return np.array([(1, 0, np.ldexp(1.0, exponent), 0, 0)], SCALE)


def rescale(layout: Layout, old: Array, sums: Array, extents: Array) -> Array:
    """The finest scales at which no sum reaches 2**53, for nodes with these sums in their `old` scales."""
    scales = old.copy()
    if layout.weighted:
        scales["weight"] = _weight_scales(old, sums)
    if layout.regression:
        spread_bits = scales["spread_bits"] = _spread_bits(extents)
        fraction_bits = 0 if layout.weighted else SUM_BITS - np.frexp(sums[:, ROWS])[1]
        scales["target"] = np.ldexp(1.0, fraction_bits - spread_bits)
        scales["square"] = np.ldexp(1.0, -fraction_bits)
        step = np.ldexp(1.0, spread_bits - CENTRE_BITS)
        centres = np.rint(mean_targets(old, sums, extents) / step) * (step * scales["target"])
        scales["centre"] = np.clip(centres, extents[:, LOW] * scales["target"], extents[:, HIGH] * scales["target"])
    return scales


def is_too_coarse(layout: Layout, scales: Array, sums: Array, extents: Array) -> Array:
    coarse = np.zeros(len(scales), bool)
    if layout.regression:
        coarse |= scales["spread_bits"] - _spread_bits(extents) > MOST_BITS_LOST
    if layout.weighted:
        coarse |= _weight_scales(scales, sums) / 2**MOST_BITS_LOST > scales["weight"]
    return coarse


def mean_targets(scales: Array, sums: Array, extents: Array) -> Array:
    distances = (sums[:, LANES + ABOVE] - sums[:, LANES + BELOW]) / sums[:, WEIGHT]
    low, high = (extents[:, end] * scales["target"] for end in (LOW, HIGH))
    means = np.clip(scales["centre"] + distances, low, high) / scales["target"]
    return np.where(extents[:, LOW] == extents[:, HIGH], extents[:, LOW], means)


def squared_errors(scales: Array, sums: Array, squares: Array) -> Array:
    """Of regression, about the mean and in the units of a gain."""
    signed = sums[:, LANES + ABOVE] - sums[:, LANES + BELOW]
    return np.maximum(squares / scales["square"] - signed * signed / sums[:, WEIGHT], 0)


def reaches(layout: Layout, scales: Array, extents: Array) -> Array:
    """For each node and lane of regression, the most amount that a row can add for each unit of its weight."""
    above = extents[:, HIGH] * scales["target"] - scales["centre"]
    below = scales["centre"] - extents[:, LOW] * scales["target"]
    distances = np.maximum(np.stack([above, below], axis=1), 0)
    return 2 * distances if layout.weighted else distances + 0.5  # rounding adds a half, and at most doubles


def _weight_scales(old: Array, sums: Array) -> Array:
    """They follow the total weight, not the greatest, so that one heavy row costs the others few bits."""
    most_weight = sums[:, WEIGHT] + sums[:, ROWS]  # each row may have been rounded down
    exponents = np.frexp(old["weight"])[1] - 1 + SUM_BITS - np.frexp(most_weight)[1]
    return np.ldexp(1.0, np.minimum(exponents, GREATEST_EXPONENT))


def _spread_bits(extents: Array) -> Array:
    """The exponent of a power of two above the range of the targets."""
    half_spread = extents[:, HIGH] / 2 - extents[:, LOW] / 2  # the whole may overflow
    return np.where(half_spread > 0, np.maximum(np.frexp(half_spread)[1] + 1, LEAST_SPREAD_BITS), NO_SPREAD_BITS)
