"""Which node each row of a block is in. This is only a cache: the block and the routes so far rebuild it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block, key_of
from rainforest.data.codebook import MISSING_CODE, Codebook
from rainforest.model.tree import LEFT, RIGHT
from rainforest.runtime.arrays import Array, Record, allocate
from rainforest.runtime.intrinsics import prefetch
from rainforest.runtime.jit import kernel, part
from rainforest.splits.sums import copy

AHEAD_ROWS = 64


class Routes(NamedTuple):
    """Splits of some nodes. Their children take the next free ids."""

    parents: Array
    tests: Array
    categories: Array


class Placement(NamedTuple):
    rows: Array  # uint32, grouped by node
    ranges: Array  # for each node id, (start, stop) in `rows`
    routed: int = 0  # how many of the tree's routes have been followed


class Rule(NamedTuple):
    """A two-way test, as a loop over rows keeps it at hand."""

    by_category: bool
    shared_code: int  # of values on both sides of the threshold
    first: int
    limit: int


def catch_up(
    placement: Placement, block: Block, book: Codebook, history: Sequence[Routes], levels: int = 0
) -> Placement:
    """Follow the routes that the placement has not yet seen. This reorders its rows in place.

    If the rows may bring categories that a test does not name, give the most `levels` of a column.
    """
    ranges = placement.ranges
    for routes in history[placement.routed :]:
        born, ranges = len(ranges), np.concatenate([ranges, np.empty((routes.tests["children"].sum(), 2), np.int64)])
        branches = np.empty(levels or (routes.categories.max(initial=0) >> 1) + 1, np.int32)
        _route(block, book, routes, ranges, born, placement.rows, allocate((block.rows,), np.uint32), branches, levels)
    return Placement(placement.rows, ranges, len(history))


@kernel
def _route(
    block: Block,
    book: Codebook,
    routes: Routes,
    ranges: Array,
    born: int,
    rows: Array,
    spare: Array,
    branches: Array,
    levels: int,
) -> None:
    """Partition each parent's rows, keeping their order, and write its children's ranges from `born` on."""
    for at in range(len(routes.parents)):
        test, (start, stop) = routes.tests[at], ranges[routes.parents[at]]
        own, children, born = rows[start:stop], ranges[born : born + test["children"]], born + test["children"]
        for level in range(levels if book.categorical[test["column"]] else 0):
            branches[level] = test["heaviest"]
        mark_branches(test, routes.categories, branches)
        if test["children"] > 2:
            _part_many_ways(block, book, test, branches, own, spare, start, children)
            continue
        lefts = _part_in_two(block, book, test, branches, own, spare)
        children[LEFT, 0], children[LEFT, 1] = start, start + lefts
        children[RIGHT, 0], children[RIGHT, 1] = start + lefts, stop


@part
def mark_branches(test: Record, categories: Array, branches: Array) -> None:
    """Write the branch of each category that the test names."""
    for at in range(test["first_category"], test["stop_category"]):
        branches[categories[at] >> 1] = categories[at] & 1 if test["children"] == 2 else at - test["first_category"]


@part
def rule_of(test: Record) -> Rule:
    # Counted from `first` without a sign, the missing code is either the least or the greatest.
    first = MISSING_CODE if test["missing"] == LEFT else MISSING_CODE + 1
    shared_code = test["left_code"] if test["left_code"] == test["right_code"] else -1
    return Rule(test["stop_category"] > test["first_category"], shared_code, first, uint64(test["left_code"] - first))


@part
def goes_left(block: Block, book: Codebook, test: Record, rule: Rule, branches: Array, row: int, code: int) -> bool:
    if rule.by_category:
        is_missing = code == MISSING_CODE
        return (test["missing"] if is_missing else branches[key_of(block, book, test["column"], row, code)]) == LEFT
    if code == rule.shared_code:
        return key_of(block, book, test["column"], row, code) <= test["left_key"]
    return uint64(code - rule.first) <= rule.limit


@part
def _part_in_two(block: Block, book: Codebook, test: Record, branches: Array, rows: Array, rights: Array) -> int:
    """Returns how many go left."""
    codes, rule, lefts = block.codes[test["column"]], rule_of(test), uint64(0)
    # The commonest tests are spelt out, so that their loops have no branch.
    if not rule.by_category and rule.shared_code < 0:
        for at in range(uint64(len(rows))):
            lefts += uint64(uint64(_move(codes, rows, rights, at, lefts) - rule.first) <= rule.limit)
    elif rule.by_category and book.listed[test["column"]]:
        missing = test["missing"]
        for at in range(uint64(len(rows))):
            code = _move(codes, rows, rights, at, lefts)
            lefts += uint64((missing if code == MISSING_CODE else branches[uint64(code - 1)]) == LEFT)
    else:
        for at in range(uint64(len(rows))):
            row = rows[at]
            lefts += uint64(goes_left(block, book, test, rule, branches, row, _move(codes, rows, rights, at, lefts)))
    copy(rows[lefts:], rights[: len(rows) - int64(lefts)])
    return int64(lefts)


@part
def _move(codes: Array, rows: Array, rights: Array, at: int, lefts: int) -> int:
    """Write a row to both sides, of which one will keep it. Returns its code."""
    prefetch(codes, rows[min(at + uint64(AHEAD_ROWS), uint64(len(rows) - 1))])
    rows[lefts] = rights[at - lefts] = row = rows[at]
    return codes[row]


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
