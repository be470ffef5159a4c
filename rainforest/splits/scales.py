"""Fixed point: how a node turns targets and weights into integers, so that the order of adding cannot matter.

A node is counted before its own targets are known, so it takes its scale from its parent's. If they prove to span
far less, as when an outlier has just been split off, the node gets a scale of its own and is counted again.
"""

import numpy as np

from rainforest.runtime.arrays import Array
from rainforest.splits.sums import ABOVE, BELOW, LANES, WEIGHT, Layout

SUM_BITS = 52
CENTRE_BITS = 16  # a round centre keeps whole-number targets exact, and with them their ties
MOST_BITS_LOST = 8

LOW, HIGH, HEAVIEST = 0, 1, 2  # positions in an extent: the least and greatest target and the greatest weight

SCALE = np.dtype(
    [
        ("target", np.float64),  # a power of two; a row's distance is target * this - centre
        ("centre", np.float64),
        ("weight", np.float64),  # a power of two; a row weighs weight * this, rounded, and at least 1
        ("spread_bits", np.int64),  # of the extent that the scale was made for
        ("weight_bits", np.int64),
    ]
)


def make_scales(layout: Layout, extents: Array, means: Array, rows: Array) -> Array:
    """The finest scales at which no sum over nodes of these extents and sizes reaches 2**53."""
    scales = np.zeros(len(rows), SCALE)
    scales["target"] = scales["weight"] = 1
    if not layout.extras:
        return scales
    spread_bits, weight_bits = scales["spread_bits"], scales["weight_bits"] = _magnitudes(extents)
    row_bits = SUM_BITS - np.frexp(rows)[1]
    if layout.weighted:
        scales["weight"] = np.ldexp(1.0, np.minimum(row_bits - weight_bits, 1023))
    if layout.regression:
        scales["target"] = np.ldexp(1.0, (0 if layout.weighted else row_bits) - spread_bits)
        step = np.ldexp(1.0, spread_bits - CENTRE_BITS)
        low, high = (extents[:, end] * scales["target"] for end in (LOW, HIGH))
        scales["centre"] = np.clip(np.rint(means / step) * (step * scales["target"]), low, high)
    return scales


def is_too_coarse(scales: Array, extents: Array) -> Array:
    spread_bits, weight_bits = _magnitudes(extents)
    return np.maximum(scales["spread_bits"] - spread_bits, scales["weight_bits"] - weight_bits) > MOST_BITS_LOST


def mean_targets(layout: Layout, scales: Array, sums: Array, extents: Array) -> Array:
    if not layout.regression:
        return np.zeros(len(sums))
    distances = (sums[:, LANES + ABOVE] - sums[:, LANES + BELOW]) / sums[:, WEIGHT]
    low, high = (extents[:, end] * scales["target"] for end in (LOW, HIGH))
    means = np.clip(scales["centre"] + distances, low, high) / scales["target"]
    return np.where(extents[:, LOW] == extents[:, HIGH], extents[:, LOW], means)


def reaches(layout: Layout, scales: Array, extents: Array) -> Array:
    """For each node and lane of regression, the most amount that a row can add for each unit of its weight."""
    above = extents[:, HIGH] * scales["target"] - scales["centre"]
    below = scales["centre"] - extents[:, LOW] * scales["target"]
    distances = np.maximum(np.stack([above, below], axis=1), 0)
    return 2 * distances if layout.weighted else distances + 0.5  # rounding adds a half, and at most doubles


def _magnitudes(extents: Array) -> tuple[Array, Array]:
    """Powers of two above the spread of the targets and above the weights. One value needs no precision at all."""
    half_spread = extents[:, HIGH] / 2 - extents[:, LOW] / 2  # the whole may overflow
    spread_bits = np.maximum(np.frexp(half_spread)[1] + 1, -960)
    return np.where(half_spread > 0, spread_bits, 1025), np.frexp(extents[:, HEAVIEST])[1]
