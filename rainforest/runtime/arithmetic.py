"""Logarithms, exponentials and sums that come to the same bits on every processor, and in every order.

The libraries' functions differ in the last bit between processors, so these are built from arithmetic.
"""

import math
from fractions import Fraction

import numpy as np

from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part

LOG2_E = 1.4426950408889634
LN_2_HIGH, LN_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has room to be multiplied exactly
ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
GREATEST_POWER = 700.0

FRACTION_BITS, EXPONENT_BIAS, EXPONENTS = 52, 1023, 2048
HALF_BITS = 26


@part
def log2(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    exponent = (bits - ROOT_HALF_BITS) >> FRACTION_BITS
    mantissa = np.int64(bits - (exponent << FRACTION_BITS)).view(np.float64)  # from sqrt(1/2) to sqrt(2)
    t = (mantissa - 1) / (mantissa + 1)  # ln(mantissa) = 2 atanh(t) = 2 (t + t**3 / 3 + t**5 / 5 + ...)
    t2 = t * t
    t4 = t2 * t2
    even = 1 + t4 * (1 / 5 + t4 * (1 / 9 + t4 * (1 / 13 + t4 * (1 / 17))))
    odd = 1 / 3 + t4 * (1 / 7 + t4 * (1 / 11 + t4 * (1 / 15 + t4 * (1 / 19))))
    return exponent + 2 * LOG2_E * t * (even + t2 * odd)


@part
def exp(x: float) -> float:
    """Of x, held within GREATEST_POWER of 0: a power of two, times a series in what is left."""
    x = min(max(x, -GREATEST_POWER), GREATEST_POWER)
    twos = np.rint(x * LOG2_E)
    r = x - twos * LN_2_HIGH - twos * LN_2_LOW
    r2 = r * r
    r4 = r2 * r2  # terms are taken in pairs, and those in pairs, so that few wait for each other
    low = (1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120))
    middle = (1 / 720 + r * (1 / 5040)) + r2 * (1 / 40320 + r * (1 / 362880))
    high = (1 / 3628800 + r * (1 / 39916800)) + r2 * (1 / 479001600)
    exponent = np.float64(twos + (2.0**FRACTION_BITS + EXPONENT_BIAS)).view(np.int64)  # in its low bits
    return (1 + (r + r2 * (low + r4 * (middle + r4 * high)))) * np.int64(exponent << FRACTION_BITS).view(np.float64)


def logs(values: Array) -> Array:
    """`log2` of an array."""
    result = np.array(values, np.float64, order="C")
    _take_logs(result.reshape(-1))
    return result


@kernel
def _take_logs(values: Array) -> None:
    for at in range(len(values)):
        values[at] = log2(values[at])


def exps(values: Array) -> Array:
    result = np.array(values, np.float64, order="C")
    _take_exps(result.reshape(-1))
    return result


@kernel
def _take_exps(values: Array) -> None:
    for at in range(len(values)):
        values[at] = exp(values[at])


def exact_sum(values: Array) -> Fraction:
    """Of finite floats, with no rounding."""
    by_exponent = np.zeros((2, EXPONENTS), np.int64)
    _add_by_exponent(np.array(values, np.float64).view(np.int64), by_exponent)
    used = np.flatnonzero(by_exponent[0] | by_exponent[1])
    terms = zip(used.tolist(), *by_exponent[:, used].tolist(), strict=True)
    total = sum(((high << HALF_BITS) + low) << exponent for exponent, high, low in terms)
    return Fraction(total, 1 << (EXPONENT_BIAS + FRACTION_BITS))


@kernel
def _add_by_exponent(floats: Array, out: Array) -> None:
    """Add up the high and the low halves of the mantissas."""
    for bits in floats:
        exponent = bits >> FRACTION_BITS & (EXPONENTS - 1)
        mantissa = bits & ((1 << FRACTION_BITS) - 1) | min(exponent, 1) << FRACTION_BITS
        mantissa = -mantissa if bits < 0 else mantissa
        out[0, max(exponent, 1)] += mantissa >> HALF_BITS
        out[1, max(exponent, 1)] += mantissa & ((1 << HALF_BITS) - 1)
