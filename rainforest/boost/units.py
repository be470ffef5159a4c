"""The powers of two by which slopes and curvatures become whole numbers.

They follow a usual row's size, so that an outlier costs the others no bits. A pass shows whether they suit, and is made
again if not. That depends on the rows' values alone, so it goes the same way wherever they are.
"""

import math
from typing import NamedTuple

import numpy as np

from rainforest.runtime.arrays import Array
from rainforest.splits.scales import SUM_BITS
from rainforest.splits.words import CURVATURE_BITS, SLOPE, SLOPE_BITS

USUAL_SHARE = 0.97  # of the rows
FINE_BITS = (28, 28)  # more than a float32 has, to serve the smaller rows too
PACKED_BITS = (SLOPE_BITS, CURVATURE_BITS)
LEAST_MEDIAN_BITS = 6  # even if the larger rows can then no longer be packed
SIZES = 64  # in bits, that are told apart
SHED_BITS = 16  # when a sum overflows, by who knows how much
MOST_EXPONENT = 600  # for slopes that are all 0


class Units(NamedTuple):
    slope: float
    curvature: float


def tally_sizes(slopes: Array) -> Array:
    """(SLOPE, CURVATURE) x bits: how many of these need so many."""
    return np.array([np.bincount(own, minlength=SIZES) for own in np.minimum(np.frexp(slopes)[1], SIZES - 1)])


def suited(units: Units, sizes: Array, masses: tuple[float, float], bits: tuple[int, int]) -> Units:
    """Units in which usual rows take so many bits, or one fewer. In the old ones, no sum is greater than its mass."""
    totals, rows = sizes.cumsum(axis=1), sizes[SLOPE].sum()
    usual, median = ((totals < share * rows).sum(axis=1) for share in (USUAL_SHARE, 0.5))
    shifts = np.maximum(bits - usual, np.minimum(LEAST_MEDIAN_BITS - median, FINE_BITS - usual))
    return Units(*map(_shifted, units, shifts.tolist(), masses, strict=True))


def _shifted(unit: float, wanted: int, mass: float) -> float:
    if mass >= 2.0**SUM_BITS:
        return unit / 2**SHED_BITS
    shift = min(wanted, max(SUM_BITS - 1 - math.frexp(mass)[1], 0), MOST_EXPONENT - math.frexp(unit)[1])
    return unit if shift in (0, 1) else math.ldexp(unit, shift)
