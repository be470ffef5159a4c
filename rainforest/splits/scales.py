"""Fixed point: how a node turns targets and weights into integers, so that the order of adding cannot matter.

A node is counted before its own targets and weights are known, so it takes its scale from what its parent's pass
showed. If they prove far smaller, as when an outlier has just been split off, it is rescaled and counted again.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rainforest.runtime.arrays import Array, Record
from rainforest.runtime.jit import kernel, part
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
        ("root_weight", np.float64),  # in the user's units; gains are given for each unit of it
        ("spread_bits", np.int32),  # of the extent that the scale was made for
        ("tree", np.int32),  # among those that share a pass, each of which has its own weights
    ]
)


class Review(NamedTuple):
    """What the sums and extents of some nodes show, by node."""

    scales: Array  # that would suit them best
    too_coarse: Array  # whether their own are
    values: Array
    reaches: Array


def first_scales(heaviest: float | None, trees: int) -> Array:
    """Scales at which no row weighs more than 1, to renew."""
    exponent = 0 if heaviest is None else min(-np.frexp(heaviest)[1], GREATEST_EXPONENT)
    return np.array([(1, 0, np.ldexp(1.0, exponent), 0, 1, 0, tree) for tree in range(trees)], SCALE)


def review(layout: Layout, scales: Array, sums: Array, extents: Array) -> Review:
    nodes = len(scales)
    result = Review(scales.copy(), np.empty(nodes, bool), np.empty((nodes, layout.values)), np.empty((nodes, 2)))
    _review(layout, sums, extents, result)
    return result


@kernel
def _review(layout: Layout, sums: Array, extents: Array, out: Review) -> None:
    for node in range(len(sums)):
        scale = out.scales[node]
        out.too_coarse[node] = is_too_coarse(layout, scale, sums[node], extents[node])
        write_values(layout, scale, sums[node], extents[node], out.values[node])
        write_reach(layout, scale, extents[node], out.reaches[node])
        renew(layout, scale, sums[node], extents[node])


@part
def renew(layout: Layout, scale: Record, sums: Array, extent: Array) -> None:
    """Change the scale in which a node has these sums to the finest at which no sum reaches 2**53."""
    if layout.weighted:
        scale["weight"] = _weight_scale(scale, sums)
    if layout.regression:
        mean, spread_bits = _mean_target(scale, sums, extent), _spread_bits(extent)
        fraction_bits = 0 if layout.weighted else SUM_BITS - _bits(sums[ROWS])
        target, step = math.ldexp(1.0, fraction_bits - spread_bits), math.ldexp(1.0, spread_bits - CENTRE_BITS)
        scale["target"], scale["square"], scale["spread_bits"] = target, math.ldexp(1.0, -fraction_bits), spread_bits
        scale["centre"] = min(max(np.rint(mean / step) * (step * target), extent[LOW] * target), extent[HIGH] * target)


@part
def is_too_coarse(layout: Layout, scale: Record, sums: Array, extent: Array) -> bool:
    if layout.regression and scale["spread_bits"] - _spread_bits(extent) > MOST_BITS_LOST:
        return True
    return layout.weighted and _weight_scale(scale, sums) / 2**MOST_BITS_LOST > scale["weight"]


@part
def write_values(layout: Layout, scale: Record, sums: Array, extent: Array, out: Array) -> None:
    """What a node predicts: its mean, or each class's share. For boosting, just the sum of its amounts."""
    if layout.boosted:
        out[0] = sums[LANES + ABOVE] - sums[LANES + BELOW]
        return
    for at in range(len(out)):
        out[at] = _mean_target(scale, sums, extent) if layout.regression else sums[LANES + at] / sums[WEIGHT]


@part
def write_reach(layout: Layout, scale: Record, extent: Array, out: Array) -> None:
    """For each lane of regression, the most amount that a row can add for each unit of its weight."""
    above = max(extent[HIGH] * scale["target"] - scale["centre"], 0.0)
    below = max(scale["centre"] - extent[LOW] * scale["target"], 0.0)
    # Rounding adds a half, and at most doubles.
    out[ABOVE], out[BELOW] = (2 * above, 2 * below) if layout.weighted else (above + 0.5, below + 0.5)


def real_gain(scale: Any, gain: Any) -> Any:
    """In the user's units, of one split or of an array of them."""
    return gain / (scale["weight"] * scale["root_weight"]) / scale["target"] / scale["target"]


def squared_error(scale: Any, signed: Any, weight: Any, squares: Any) -> Any:
    """Of regression, about the mean and in the units of a gain; of one node or of an array of them."""
    return np.maximum(squares / scale["square"] - signed * signed / weight, 0.0)


@part
def _mean_target(scale: Record, sums: Array, extent: Array) -> float:
    if extent[LOW] == extent[HIGH]:
        return extent[LOW]
    mean = scale["centre"] + (sums[LANES + ABOVE] - sums[LANES + BELOW]) / sums[WEIGHT]
    return min(max(mean, extent[LOW] * scale["target"]), extent[HIGH] * scale["target"]) / scale["target"]


@part
def _weight_scale(old: Record, sums: Array) -> float:
    """It follows the total weight, not the greatest, so that one heavy row costs the others few bits."""
    most_weight = sums[WEIGHT] + sums[ROWS]  # each row may have been rounded down
    return math.ldexp(1.0, min(_bits(old["weight"]) - 1 + SUM_BITS - _bits(most_weight), GREATEST_EXPONENT))


@part
def _spread_bits(extent: Array) -> int:
    """The exponent of a power of two above the range of the targets."""
    half_spread = extent[HIGH] / 2 - extent[LOW] / 2  # the whole may overflow
    return max(_bits(half_spread) + 1, LEAST_SPREAD_BITS) if half_spread > 0 else NO_SPREAD_BITS


@part
def _bits(number: float) -> int:
    return math.frexp(number)[1]
