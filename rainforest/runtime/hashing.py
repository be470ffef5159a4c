"""Hashes of numbers: the same on every machine, and in whatever order the work is done."""

import numpy as np
from numba import uint64

from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / phi: multiplying by it scatters neighbouring numbers


@part
def mix(number: int) -> int:
    for _ in range(3):
        number = (number + uint64(1)) * GOLDEN
        number ^= number >> uint64(32)
    return number


def scramble(numbers: Array) -> Array:
    mixed = numbers.astype(np.uint64)
    _scramble(mixed)
    return mixed


def draws(numbers: Array, *seeds: int) -> Array:
    """A random int64, from 0 up, for each number."""
    seed = np.zeros(1, np.uint64)
    for own in seeds:
        seed = scramble(seed + np.uint64(own))
    return (scramble(seed + numbers.astype(np.uint64)) >> np.uint64(1)).astype(np.int64)


@kernel
def _scramble(numbers: Array) -> None:
    for at in range(len(numbers)):
        numbers[at] = mix(numbers[at])


def fingerprint(columns: Array, first_row: int) -> int:
    """A hash of columns x rows. Those of consecutive runs of rows add up, modulo 2**64, to that of the whole."""
    return int(_fingerprint(columns.view(np.uint16), first_row * (columns.itemsize // 2))) if columns.size else 0


@kernel
def _fingerprint(words: Array, first: int) -> int:
    total = uint64(0)
    for column in range(len(words)):
        own, seed = words[column], mix(uint64(column))
        for at in range(len(own)):
            total += mix(seed + (uint64(first + at) << uint64(16) | uint64(own[at])))
    return total
