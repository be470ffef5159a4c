"""A row's slope and curvature, for boosting, as one word. Both are whole numbers.

If they are small enough, as those of large jobs are made to be, the word is *packed*. One addition then adds them and
counts the row, and the spare bits last for a run of 4,095 rows:

    | slope: 15 bits + 12 | curvature: 13 bits + 12 | rows: 12 |

Otherwise it holds two float32, and its last bit is 0.
"""

import numpy as np
from numba import float64, int64

from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.intrinsics import add_fields
from rainforest.runtime.jit import kernel, part
from rainforest.splits.sums import LANES

SLOPE, CURVATURE = 0, 1
WIDTH = LANES + 2  # of boosting's sums

RUN_BITS, CURVATURE_BITS, SLOPE_BITS = 12, 13, 14  # the last is beside the sign
RUN_ROWS, HALF_ROWS = (1 << RUN_BITS) - 1, 1 << RUN_BITS - 1
CURVATURE_SHIFT, SLOPE_SHIFT = RUN_BITS, 2 * RUN_BITS + CURVATURE_BITS
CURVATURE_MASK = (1 << RUN_BITS + CURVATURE_BITS) - 1
FIELD_SHIFTS = (0, CURVATURE_SHIFT, SLOPE_SHIFT, 0)  # in the order of sums
FIELD_MASKS = (RUN_ROWS, CURVATURE_MASK, (2 << RUN_BITS + SLOPE_BITS) - 1, 0)
FIELD_SIGNS = (0, 0, 1 << RUN_BITS + SLOPE_BITS, 0)
WHOLE = 1.5 * 2.0**52  # added to a small whole number, it leaves that in the low bits


@part
def write_words(slopes: Array, curvatures: Array, out: Array) -> None:
    are_packed = 1
    for at in range(len(slopes)):
        slope, curvature = _low_bits(slopes[at]), _low_bits(curvatures[at]) & CURVATURE_MASK
        fits = (abs(slopes[at]) < 2.0**SLOPE_BITS) & (curvatures[at] < 2.0**CURVATURE_BITS)
        out[at] = (slope << SLOPE_SHIFT) + (curvature << CURVATURE_SHIFT) + fits
        are_packed &= fits
    for at in range(0 if are_packed else len(slopes)):  # apart, so that the loop above can take several at once
        if not out[at] & 1:
            out[at] = _float_bits(slopes[at]) << 32 | _float_bits(curvatures[at]) & ~1


@part
def _float_bits(number: float) -> int:
    return int64(np.float32(number).view(np.int32))


@part
def _low_bits(whole: float) -> int:
    return int64(np.float64(whole + WHOLE).view(np.int64))


@part
def sums_of(word: int) -> tuple[float, float, float, float]:
    """Of one row. Its slope is in the first lane, whatever its sign."""
    if word & 1:
        return 1.0, float64(word >> CURVATURE_SHIFT & CURVATURE_MASK), float64(word >> SLOPE_SHIFT), 0.0
    return 1.0, float64(np.int32(word).view(np.float32)), float64(np.int32(word >> 32).view(np.float32)), 0.0


@part
def is_half_full(words: Array) -> bool:
    """Whether any of these sums of packed words has HALF_ROWS rows or more."""
    bits = 0
    for at in range(len(words)):
        bits |= words[at]
    return bits & HALF_ROWS != 0


@part
def unload(words: Array, sums: Array) -> None:
    """Add each sum of packed words to its sums, and clear it."""
    for at in range(len(words)):
        add_fields(sums, WIDTH * at, words[at], FIELD_SHIFTS, FIELD_MASKS, FIELD_SIGNS)
        words[at] = 0


def unpacked(words: Array) -> Array:
    """(SLOPE, CURVATURE) x rows."""
    _unpack(words, out := allocate((2, len(words)), np.float64))
    return out


@kernel
def _unpack(words: Array, out: Array) -> None:
    for row in range(len(words)):
        _, out[CURVATURE, row], out[SLOPE, row], _ = sums_of(words[row])
