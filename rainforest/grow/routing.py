"""Which node each row of a block is in. This is only a cache: the block and the routes so far rebuild it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block, key_at
from rainforest.data.codebook import MISSING_CODE, Codebook
from rainforest.model.tree import LEFT
from rainforest.runtime.arrays import Array, Record, allocate
from rainforest.runtime.jit import kernel, part


class Routes(NamedTuple):
    """Splits of some nodes. Their children take the next free ids, two for each parent."""

    parents: Array
    tests: Array
    categories: Array


class Placement(NamedTuple):
    rows: Array  # uint32, grouped by node
    ranges: Array  # for each node id, (start, stop) in `rows`
    routed: int = 0  # how many of the tree's routes have been followed


def all_in_root(block: Block) -> Placement:
    return Placement(np.arange(block.rows, dtype=np.uint32), np.array([[0, block.rows]]))


def catch_up(placement: Placement, block: Block, book: Codebook, history: Sequence[Routes]) -> Placement:
    """Follow the routes that the placement has not yet seen. This reorders its rows in place."""
    ranges = placement.ranges
    for routes in history[placement.routed :]:
        children = np.empty((2 * len(routes.parents), 2), np.int64)
        goes_left = np.empty((routes.categories.max(initial=0) >> 1) + 1, bool)
        spare = allocate((block.rows,), np.uint32)
        _route(block, book, routes, ranges[routes.parents], placement.rows, spare, goes_left, children)
        ranges = np.concatenate([ranges, children])
    return Placement(placement.rows, ranges, len(history))


@kernel
def _route(
    block: Block,
    book: Codebook,
    routes: Routes,
    ranges: Array,
    rows: Array,
    spare: Array,
    goes_left: Array,
    children: Array,
) -> None:
    """Partition each parent's rows, keeping their order, and write its children's ranges."""
    for parent in range(len(ranges)):
        test, (start, stop) = routes.tests[parent], ranges[parent]
        own = rows[start:stop]
        if book.categorical[test["column"]]:
            for at in range(test["first_category"], test["stop_category"]):
                goes_left[routes.categories[at] >> 1] = routes.categories[at] & 1 == LEFT
            lefts = _part_by_category(block, book, test, goes_left, own, spare)
        else:
            lefts = _part_by_threshold(block, book, test, own, spare)
        rights = own[lefts:]
        for at in range(len(rights)):
            rights[at] = spare[at]
        children[2 * parent, 0], children[2 * parent, 1] = start, start + lefts
        children[2 * parent + 1, 0], children[2 * parent + 1, 1] = start + lefts, stop


@part
def _part_by_threshold(block: Block, book: Codebook, test: Record, rows: Array, rights: Array) -> int:
    """Move the left rows to the front of `rows` and the others to `rights`. Returns how many go left."""
    column = test["column"]
    codes = block.codes[column]
    # Counted from `first` without a sign, the missing code is either the least or the greatest.
    first = MISSING_CODE if test["missing"] == LEFT else MISSING_CODE + 1
    limit = uint64(test["left_code"] - first)
    shared_code = test["left_code"] if test["left_code"] == test["right_code"] else -1
    lefts = uint64(0)
    for at in range(len(rows)):
        row = rows[at]
        left = uint64(codes[row] - first) <= limit
        if codes[row] == shared_code:
            left = key_at(block, book, column, row) <= test["left_key"]
        rows[lefts] = rights[uint64(at) - lefts] = row
        lefts += uint64(left)
    return int64(lefts)


@part
def _part_by_category(block: Block, book: Codebook, test: Record, goes_left: Array, rows: Array, rights: Array) -> int:
    column = test["column"]
    codes = block.codes[column]
    lefts = uint64(0)
    for at in range(len(rows)):
        row = rows[at]
        left = test["missing"] == LEFT if codes[row] == MISSING_CODE else goes_left[key_at(block, book, column, row)]
        rows[lefts] = rights[uint64(at) - lefts] = row
        lefts += uint64(left)
    return int64(lefts)
