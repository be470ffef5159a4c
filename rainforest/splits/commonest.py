"""Counting a column in which most of a node's rows may have one code, such as that of zero or of a missing value.

Only the other rows are then counted, and the common code's cell gets the rest of the node's total.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.intrinsics import WORD_BITS, lowest_bit, unequal_bits
from rainforest.runtime.jit import part
from rainforest.splits.counting import Shares

MOST_OTHERS = 3  # one row in so many
LEAST_ROWS = 16
NO_CODE = -1


class Common(NamedTuple):
    code: int
    others: int  # the rows that have another


class Others(NamedTuple):
    members: Array
    shares: Shares


def make_others(rows: int) -> Others:
    rows //= MOST_OTHERS
    return Others(allocate((rows,), np.uint32), Shares(allocate((rows,), np.uint16), *allocate((2, rows), np.int64)))


@part
def find(codes: Array) -> Common:
    """Three rows name a candidate. To miss one costs only time."""
    first, middle, last = codes[0], codes[len(codes) // 2], codes[-1]
    code, others = first if first == middle else last, uint32(0)
    if len(codes) < LEAST_ROWS or (code != first and code != middle):
        return Common(NO_CODE, len(codes))
    for at in range(len(codes)):
        others = uint32(others + (codes[at] != code))
    return Common(int64(code), int64(others)) if others <= len(codes) // MOST_OTHERS else Common(NO_CODE, len(codes))


@part
def list_others(codes: Array, common: Common, shares: Shares, room: Others) -> None:
    """Write the members without the common code, and their shares."""
    members, out = room.members[: common.others], room.shares
    find_others(codes, common.code, members)
    for at, member in enumerate(members):
        out.lanes[at], out.amounts[at] = shares.lanes[member], shares.amounts[member]
        out.weights[at] = shares.weights[member]


@part
def add_the_rest(total: Array, common_cell: int, cells: Array) -> None:
    for field in range(cells.shape[1]):
        rest = total[field]
        for cell in range(len(cells)):
            rest -= cells[cell, field]
        cells[common_cell, field] += rest


@part
def find_others(codes: Array, code: int, out: Array) -> int:
    """Write the places of the codes that differ from this one. Returns how many do."""
    found, whole_words = uint64(0), len(codes) - len(codes) % WORD_BITS
    for first in range(0, whole_words, WORD_BITS):
        bits = unequal_bits(codes, first, code)
        while bits:
            out[found], found, bits = first + lowest_bit(bits), found + uint64(1), bits & bits - uint64(1)
    for member in range(whole_words, len(codes)):
        if codes[member] != code:
            out[found], found = member, found + uint64(1)
    return int64(found)
