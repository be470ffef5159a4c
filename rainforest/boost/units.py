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
SIZES = 64
SHED_BITS = 16
MOST_EXPONENT = 600


class Units(NamedTuple):
    slope: float
    curvature: float


def tally_sizes(slopes: Array) -> Array:
    """(SLOPE, CURVATURE) x bits: how many of these need so many."""
    return np.array([np.bincount(own, minlength=SIZES) for own in np.minimum(np.frexp(slopes)[1], SIZES - 1)])


def suited(units: Units, sizes: Array, masses: tuple[float, float], bits: tuple[int, int]) -> Units:
    """Units in which usual rows take so many bits, or one fewer. In the old ones, no sum is greater than its mass."""
    usual = (sizes.cumsum(axis=1) < USUAL_SHARE * sizes[SLOPE].sum()).sum(axis=1).tolist()
    return Units(*map(_suited, units, usual, masses, bits))


def _suited(unit: float, usual_bits: int, mass: float, bits: int) -> float:
    if mass >= 2.0**SUM_BITS:
        return unit / 2**SHED_BITS
    shift = min(bits - usual_bits, max(SUM_BITS - 1 - math.frexp(mass)[1], 0), MOST_EXPONENT - math.frexp(unit)[1])
    return unit if shift in (0, 1) else math.ldexp(unit, shift)
