"""Which node each row of a block is in. This is only a cache: the block and the routes so far rebuild it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block, key_of
from rainforest.data.codebook import MISSING_CODE, Codebook
from rainforest.model.tree import LEFT
from rainforest.runtime.arrays import Array, Record, allocate
from rainforest.runtime.jit import kernel, part
from rainforest.splits.sums import copy

TILE_ROWS = 64  # a bit for each


class Routes(NamedTuple):
    """Splits of some nodes. Their children take the next free ids."""

    parents: Array
    tests: Array
    categories: Array


class Placement(NamedTuple):
    rows: Array  # uint32, grouped by node
    ranges: Array  # for each node id, (start, stop) in `rows`
    routed: int = 0  # how many of the tree's routes have been followed


def catch_up(placement: Placement, block: Block, book: Codebook, history: Sequence[Routes]) -> Placement:
    """Follow the routes that the placement has not yet seen. This reorders its rows in place."""
    ranges = placement.ranges
    for routes in history[placement.routed :]:
        children = np.empty((routes.tests["children"].sum(), 2), np.int64)
        branches = np.empty((routes.categories.max(initial=0) >> 1) + 1, np.int32)
        spare = allocate((block.rows,), np.uint32)
        _route(block, book, routes, ranges[routes.parents], placement.rows, spare, branches, children)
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
    branches: Array,
    children: Array,
) -> None:
    """Partition each parent's rows, keeping their order, and write its children's ranges."""
    first = 0
    for parent in range(len(ranges)):
        test, (start, stop) = routes.tests[parent], ranges[parent]
        own, first = rows[start:stop], first + test["children"]
        if test["children"] > 2:
            for at in range(test["first_category"], test["stop_category"]):
                branches[routes.categories[at] >> 1] = at - test["first_category"]
            _part_many_ways(block, book, test, branches, own, spare, start, children[first - test["children"] : first])
            continue
        lefts = part_in_two(block, book, block.codes[test["column"]], test, routes.categories, branches, own, spare)
        children[first - 2, 0], children[first - 2, 1] = start, start + lefts
        children[first - 1, 0], children[first - 1, 1] = start + lefts, stop


@part
def part_in_two(
    block: Block,
    book: Codebook,
    codes: Array,
    test: Record,
    categories: Array,
    branches: Array,
    rows: Array,
    spare: Array,
) -> int:
    """Move the rows that go left to the front, keeping their order. Returns how many. `codes` are the test's column."""
    if book.categorical[test["column"]]:
        for named in categories[test["first_category"] : test["stop_category"]]:
            branches[named >> 1] = named & 1
        lefts = _part_by_category(block, book, codes, test, branches, rows, spare)
    else:
        lefts = _part_by_threshold(block, book, codes, test, rows, spare)
    copy(rows[lefts:], spare[: len(rows) - lefts])
    return lefts


@part
def _part_by_threshold(block: Block, book: Codebook, codes: Array, test: Record, rows: Array, rights: Array) -> int:
    """The sides of a tile of rows are all found first, so that their waits on memory overlap."""
    column = test["column"]
    # Counted from `first` without a sign, the missing code is either the least or the greatest.
    first = MISSING_CODE if test["missing"] == LEFT else MISSING_CODE + 1
    limit = uint64(test["left_code"] - first)
    shared_code = test["left_code"] if test["left_code"] == test["right_code"] else -1
    lefts = uint64(0)
    for start in range(0, len(rows), TILE_ROWS):
        tile, sides = rows[start : start + TILE_ROWS], uint64(0)
        for at in range(len(tile)):
            row = tile[at]
            code = codes[row]
            left = uint64(code - first) <= limit
            if code == shared_code:
                left = key_of(block, book, column, row, code) <= test["left_key"]
            sides |= uint64(left) << uint64(at)
        for at in range(len(tile)):
            rows[lefts] = rights[uint64(start + at) - lefts] = tile[at]
            lefts += sides >> uint64(at) & uint64(1)
    return int64(lefts)


@part
def _part_by_category(
    block: Block, book: Codebook, codes: Array, test: Record, branches: Array, rows: Array, rights: Array
) -> int:
    column, lefts = test["column"], uint64(0)
    for at in range(len(rows)):
        row = rows[at]
        code = codes[row]
        left = (test["missing"] if code == MISSING_CODE else branches[key_of(block, book, column, row, code)]) == LEFT
        rows[lefts] = rights[uint64(at) - lefts] = row
        lefts += uint64(left)
    return int64(lefts)


@part
def _part_many_ways(
    block: Block, book: Codebook, test: Record, branches: Array, rows: Array, spare: Array, start: int, children: Array
) -> None:
    """A counting sort of rows that begin at `start`, which leaves each child's range in `children`."""
    for child in range(len(children)):
        children[child, 1] = 0
    for at in range(len(rows)):
        spare[at] = rows[at]
        children[_branch_of(block, book, test, branches, rows[at]), 1] += 1
    before = start
    for child in range(len(children)):
        children[child, 0], children[child, 1], before = before, before, before + children[child, 1]
    for row in spare[: len(rows)]:
        child = _branch_of(block, book, test, branches, row)
        rows[children[child, 1] - start] = row
        children[child, 1] += 1


@part
def _branch_of(block: Block, book: Codebook, test: Record, branches: Array, row: int) -> int:
    code = block.codes[test["column"], row]
    return test["children"] - 1 if code == MISSING_CODE else branches[key_of(block, book, test["column"], row, code)]
