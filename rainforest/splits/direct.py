"""The best split of one node whose rows are all at hand, a column at a time.

These are the steps of a pass, with no need to plan one: count the intervals, bound them, and sort the rows of those
that are alive. In a node of a few rows, a column is one interval.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint16, uint64

from rainforest.data.blocks import Block, key_of
from rainforest.data.codebook import LAST_CODE, MISSING_CODE, Codebook, sole_key
from rainforest.data.keys import HIGHEST_KEY
from rainforest.model.tree import LEFT, RIGHT, UNSEEN
from rainforest.runtime.arrays import Array, Record, allocate
from rainforest.runtime.jit import part
from rainforest.splits import commonest, sorting
from rainforest.splits.alive import Buffers, accumulate, halve_runs, make_buffers, put_run
from rainforest.splits.bounds import Node, bar_for, may_pass
from rainforest.splits.commonest import NO_CODE, Common
from rainforest.splits.counting import Shares, add_rows
from rainforest.splits.criteria import Rules
from rainforest.splits.grid import MISSING_CELL, cell_of
from rainforest.splits.partial import find_hits
from rainforest.splits.scanning import CHOICE, MEMBER, UNKNOWN, VALUE, Best, Candidates, offer, scan
from rainforest.splits.search import try_categories
from rainforest.splits.sums import LANES, ROWS, WEIGHT, Layout, add, clear, copy
from rainforest.splits.values import KNOWN, PRUNED, WANTED, Workspace, make_workspace, open_row

FEW_ROWS = sorting.RANKED_ITEMS  # sorting them all is quicker than bounding
FEW_TIED_ROWS, FEW_INTERVALS = 24, 8  # but not if most are equal, which a few intervals set apart
ROWS_PER_VALUE = 2  # with more, a listed column is counted by value
INTERVALS_PER_ROOT = 5.0  # for two lanes
MANY_TIES = 3  # of one code; with more, it pays to ask whether they can differ
ONE_INTERVAL = 16  # a shift


class Desk(NamedTuple):
    """Scratch memory."""

    intervals_per_root: float
    everyone: Array  # 0, 1, 2, ...
    hits: Array
    items: Array
    scores: Array
    sorting: sorting.Buffers
    cells: Array
    total: Array  # the node's cell
    others: commonest.Others
    states: Array
    halving: Buffers
    table: Workspace
    best: Best


class Column(NamedTuple):
    """Of one node."""

    number: int
    rows: Array
    codes: Array  # of those rows


class Intervals(NamedTuple):
    finder: tuple[int, int]
    cells: int
    last_code: int
    sides: int  # 2 if missing values may go either way


def make_desk(everyone: Array, rows: int, most_cells: int, levels: int, layout: Layout) -> Desk:
    width, most_cells = LANES + layout.lanes, min(most_cells, rows + 2)
    return Desk(
        INTERVALS_PER_ROOT * (2 / layout.lanes) ** 0.5,
        everyone,
        allocate((rows + 1,), np.uint32),
        allocate((rows, 2), np.int64),
        allocate((3, max(rows, layout.lanes)), np.float64),
        sorting.make_buffers(rows),
        np.empty((most_cells, layout.lanes + layout.extras), np.int64),
        np.empty(layout.lanes + 2, np.int64),
        commonest.make_others(rows),
        np.empty(most_cells, np.uint8),
        make_buffers(most_cells, layout),
        make_workspace(min(levels, rows) + 1, layout),
        Best(np.zeros(1, CHOICE), np.empty(width)),
    )


@part
def try_column(
    block: Block,
    book: Codebook,
    rules: Rules,
    layout: Layout,
    node: Node,
    discount: float,
    shares: Shares,
    column: Column,
    desk: Desk,
    test: Record,
    categories: Array,
) -> None:
    """Make the column's best split the desk's, if it beats that. One of categories goes in `test` too."""
    low, high, has_missing = _code_range(column.codes)
    if high == MISSING_CODE or (low == high and not has_missing and sole_key(book, column.number, low, high)[0]):
        return
    common = commonest.find(column.codes)
    shift = _choose_shift(book, column, high - low, common, desk)
    intervals = Intervals((low - (1 << shift), shift), ((high - low) >> shift) + 2, high, 1 + has_missing)
    _count(layout, node, shares, column, intervals, common, desk)
    wanted = _mark_alive(book, rules, node, column.number, intervals, desk)
    if wanted == UNKNOWN:
        return
    hits = desk.everyone[:wanted]
    if 0 < wanted < len(column.rows):
        members = desk.everyone[: len(column.rows)]
        if common.code != NO_CODE and desk.states[cell_of(common.code, intervals.finder)] != WANTED:
            members = desk.others.members[: common.others]
        hits = desk.hits[: find_hits(column.codes, members, intervals.finder, desk.states, WANTED, desk.hits)]
    items = desk.items[: len(hits)]
    has_ties = _put_in_order(block, book, column, hits, items, desk)
    if not book.categorical[column.number]:
        _try_thresholds(rules, node, shares, column, intervals, items, has_ties, desk)
        return
    choice, length = desk.best.choices[0], _list_levels(block, book, shares, column, intervals, items, desk)
    test["gain"] = choice["gain"]
    try_categories(rules, node.total, desk.table, length, column.number, discount, test, desk.best.left, categories)
    if test["gain"] > choice["gain"]:
        choice["column"], choice["gain"] = column.number, test["gain"]


@part
def _code_range(codes: Array) -> tuple[int, int, bool]:
    """The least and the greatest code of a value, and whether any is missing."""
    least, below_least, greatest = uint16(LAST_CODE), uint16(LAST_CODE), uint16(0)
    for at in range(len(codes)):
        least, greatest = min(least, codes[at]), max(greatest, codes[at])
        below_least = min(below_least, uint16(codes[at] - 1))  # the missing code wraps to the top
    return int64(below_least) + 1, int64(greatest), least == MISSING_CODE


@part
def _choose_shift(book: Codebook, column: Column, width: int, common: Common, desk: Desk) -> int:
    rows, most_cells = common.others if common.code == MISSING_CODE else len(column.rows), len(desk.cells)
    if book.listed[column.number] and width < min(rows // ROWS_PER_VALUE, most_cells - 1):
        return 0
    if book.categorical[column.number] or rows <= (
        FEW_ROWS if common.code in (commonest.NO_CODE, MISSING_CODE) else FEW_TIED_ROWS
    ):
        return ONE_INTERVAL
    intervals = min(
        int64(desk.intervals_per_root * np.sqrt(rows)) if rows > FEW_ROWS else FEW_INTERVALS, most_cells - 1
    )
    shift = 0
    while width >> shift >= intervals:
        shift += 1
    return shift


@part
def _count(
    layout: Layout,
    node: Node,
    shares: Shares,
    column: Column,
    intervals: Intervals,
    common: Common,
    desk: Desk,
) -> None:
    """Write the sums to the left of each boundary: with the missing values on the right, and then on the left."""
    lefts, members = desk.halving.lefts, desk.everyone[: len(column.rows)]
    if intervals.cells == 2 and intervals.sides == 1:
        clear(lefts[0])
        copy(lefts[1], node.total)
        return
    if common.code != NO_CODE:
        commonest.list_others(column.codes, common, shares, desk.others)
        members, shares = desk.others.members[: common.others], desk.others.shares
    cells = desk.cells[: intervals.cells]
    clear(cells.flat)
    add_rows(column.codes, members, shares, intervals.finder, layout, cells)
    if common.code != NO_CODE:
        commonest.add_the_rest(desk.total, cell_of(common.code, intervals.finder), cells)
    for side in range(intervals.sides):
        accumulate(layout, cells, side == 1, lefts[side * intervals.cells :])


@part
def _mark_alive(book: Codebook, rules: Rules, node: Node, column: int, intervals: Intervals, desk: Desk) -> int:
    """Write the cells' states. Returns the rows in those that are wanted, or UNKNOWN if none is alive."""
    (lefts, runs), states, cells = desk.halving, desk.states, intervals.cells
    origin, shift = intervals.finder
    states[MISSING_CELL] = PRUNED
    if shift == ONE_INTERVAL:
        states[1] = WANTED
        return int64(lefts[1, ROWS])
    for cell in range(1, cells):
        states[cell] = KNOWN if book.categorical[column] and lefts[cell, ROWS] > lefts[cell - 1, ROWS] else PRUNED
    if book.categorical[column]:
        return 0
    for side in range(intervals.sides):
        put_run(runs[side], column, side * cells, side * cells, (side + 1) * cells - 1)
    survivors, best = halve_runs(rules, node, desk.halving, intervals.sides, desk.best.choices[0]["gain"])
    wanted, is_alive = 0, False
    for run in runs[:survivors]:
        cell, start, end = run["end"] - run["origin"], lefts[run["start"]], lefts[run["end"]]
        if states[cell] == PRUNED and may_pass(rules, node, start, end, bar_for(node, best)):
            first_code = origin + (cell << shift)
            single = sole_key(book, column, first_code, min(first_code + (1 << shift) - 1, intervals.last_code))[0]
            states[cell], is_alive = KNOWN if single else WANTED, True
            wanted += 0 if single else int64(end[ROWS] - start[ROWS])
    return wanted if is_alive else UNKNOWN


@part
def _put_in_order(block: Block, book: Codebook, column: Column, hits: Array, items: Array, desk: Desk) -> bool:
    """Write these members' items, and say whether any codes may be equal. Keys are far away in memory, so they are
    fetched only for those."""
    has_ties, start = True, 0
    if len(hits) <= sorting.RANKED_ITEMS:
        has_ties = sorting.sort_few(column.codes, hits, items, desk.sorting)
    else:
        sorting.sort_many(column.codes, hits, items, desk.sorting)
    for stop in range(1, len(items) + 1 if has_ties and not book.listed[column.number] else 0):
        if stop == len(items) or items[stop, VALUE] != items[start, VALUE]:
            code = items[start, VALUE]
            if stop - start > 1 and not (stop - start > MANY_TIES and sole_key(book, column.number, code, code)[0]):
                _break_ties(block, book, column, items[start:stop], desk.sorting)
            start = stop
    return has_ties


@part
def _break_ties(block: Block, book: Codebook, column: Column, items: Array, buffers: sorting.Buffers) -> None:
    """Sort items of one code by key. Their values then differ as their keys do, and from those of other codes."""
    value = items[0, VALUE]
    for at in range(len(items)):
        items[at, VALUE] = _key(block, book, column, uint64(items[at, MEMBER]))
    sorting.sort(items, buffers)
    previous = items[0, VALUE]
    for at in range(len(items)):
        value += (LAST_CODE + 1) * (items[at, VALUE] != previous)
        previous, items[at, VALUE] = items[at, VALUE], value


@part
def _try_thresholds(
    rules: Rules,
    node: Node,
    shares: Shares,
    column: Column,
    intervals: Intervals,
    items: Array,
    has_ties: bool,
    desk: Desk,
) -> None:
    lefts, left, first = desk.halving.lefts, desk.table.left, 0
    for cell in range(1, intervals.cells):
        if desk.states[cell] == PRUNED:
            continue
        own = items[first : first + int64(lefts[cell, ROWS] - lefts[cell - 1, ROWS]) * (desk.states[cell] == WANTED)]
        first += len(own)
        for side in range(intervals.sides):
            origin = side * intervals.cells
            missing = LEFT if side else RIGHT if intervals.sides == 2 else UNSEEN
            kind = Candidates(column.number, missing, lefts[origin, ROWS], has_ties)
            if len(own):
                copy(left, lefts[origin + cell - 1])
                scan(rules, node, shares, own, left, desk.scores, kind, desk.best)
            elif offer(rules, node.total, lefts[origin + cell], kind, desk.best):
                choice = desk.best.choices[0]
                choice["below"], choice["above"] = 0, UNKNOWN
                while cell_of(column.codes[choice["below"]], intervals.finder) != cell:
                    choice["below"] += 1


@part
def _list_levels(
    block: Block, book: Codebook, shares: Shares, column: Column, intervals: Intervals, items: Array, desk: Desk
) -> int:
    """Fill the desk's table of sums by category. Returns its length."""
    table, lefts = desk.table, desk.halving.lefts
    length = open_row(table, 0, 0, True)
    if intervals.sides == 2:
        copy(table.sums[0], lefts[intervals.cells])
    for cell in range(1, intervals.cells):
        if desk.states[cell] == KNOWN:
            length = open_row(table, length, key_of(block, book, column.number, 0, intervals.finder[0] + cell), True)
            copy(table.sums[length - 1], lefts[cell])
            add(table.sums[length - 1], lefts[cell - 1], -1.0)
    for at in range(len(items)):
        member = items[at, MEMBER]
        if at == 0 or items[at, VALUE] != items[at - 1, VALUE]:
            length = open_row(table, length, _key(block, book, column, member), True)
        sums = table.sums[length - 1]
        sums[ROWS] += 1
        sums[WEIGHT] += shares.weights[member]
        sums[LANES + shares.lanes[member]] += shares.amounts[member]
    return length


@part
def write_threshold(block: Block, book: Codebook, column: Column, choice: Record, test: Record) -> None:
    """Turn a choice on this ordered column into a test. Keys that are not needed to part the rows are far away in
    memory, so their rows stand in for them until `fetch_keys`."""
    below, above = choice["below"], choice["above"]
    if above == UNKNOWN:
        above = _next_above(block, book, column, column.codes[below])
    test["column"], test["gain"], test["missing"] = column.number, choice["gain"], choice["missing"]
    test["stop_category"], test["children"], test["discount"] = test["first_category"], 2, 0
    test["left_code"], test["right_code"] = column.codes[below], LAST_CODE + 1
    test["left_key"] = test["right_key"] = HIGHEST_KEY
    if above != UNKNOWN:
        test["right_code"] = column.codes[above]
        test["left_key"], test["right_key"] = column.rows[below], column.rows[above]
        if test["left_code"] == test["right_code"]:
            _rows_to_keys(block, book, test)


@part
def fetch_keys(block: Block, book: Codebook, tests: Array) -> None:
    for test in tests:
        if not book.categorical[test["column"]] and test["left_code"] < test["right_code"] <= LAST_CODE:
            _rows_to_keys(block, book, test)


@part
def _rows_to_keys(block: Block, book: Codebook, test: Record) -> None:
    test["left_key"] = key_of(block, book, test["column"], test["left_key"], test["left_code"])
    test["right_key"] = key_of(block, book, test["column"], test["right_key"], test["right_code"])


@part
def _next_above(block: Block, book: Codebook, column: Column, code: int) -> int:
    """A member with the least value of those with greater codes, or UNKNOWN."""
    gap = uint16(LAST_CODE)
    for at in range(len(column.codes)):
        gap = min(gap, uint16(column.codes[at] - code - 1))
    found, least, next_code = UNKNOWN, HIGHEST_KEY, int64(code) + 1 + gap
    for member in range(len(column.codes)):
        if column.codes[member] == next_code:
            if book.listed[column.number]:
                return member
            key = _key(block, book, column, member)
            if key <= least:
                found, least = member, key
    return found


@part
def _key(block: Block, book: Codebook, column: Column, member: int) -> int:
    return key_of(block, book, column.number, column.rows[member], column.codes[member])
