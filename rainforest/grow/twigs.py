"""Growing small nodes depth first, so that their rows stay in cache. One call settles thousands of them.

It takes each node through the same steps as `Grower` does a level, to the same result.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Block
from rainforest.data.codebook import Codebook
from rainforest.grow import routing
from rainforest.grow.frontier import Frontier
from rainforest.grow.job import Job
from rainforest.grow.records import Records
from rainforest.grow.routing import Placement, Routes
from rainforest.grow.sheet import Sheet, pick_codes
from rainforest.model.tree import LEFT, RIGHT
from rainforest.runtime.arrays import Array, Record, allocate, offsets
from rainforest.runtime.jit import kernel, part
from rainforest.runtime.memory import breathe
from rainforest.splits import direct
from rainforest.splits.bounds import study
from rainforest.splits.column_draws import child_path, shuffle, unshuffle
from rainforest.splits.counting import Shares, weigh_rows
from rainforest.splits.criteria import NO_GAIN, Rules, signed
from rainforest.splits.scales import (
    HIGH,
    LOW,
    SCALE,
    is_too_coarse,
    real_gain,
    renew,
    squared_error,
    write_reach,
    write_values,
)
from rainforest.splits.search import SPLIT, heavier_side
from rainforest.splits.subsets import discount_of
from rainforest.splits.sums import LANES, ROWS, WEIGHT, Layout, add, clear, copy, set_sum

TILE_ROWS = 64  # a bit for each
GATHERED = 8  # columns at a time
MOST_WAITING = 64  # beside the roots: the smaller child goes first, so each has twice the rows of the next
CALL_NODES, CALL_VALUES = 1 << 15, 1 << 25  # a kernel does not see Ctrl-C

WAITING = np.dtype([(name, np.int64) for name in ("id", "start", "stop", "depth")] + [("path", np.uint64)])

_real_gain, _squared_error = part(real_gain), part(squared_error)


class Terms(NamedTuple):
    """What the kernel needs of a job."""

    rules: Rules
    layout: Layout
    max_depth: int
    min_split_rows: int
    least_gain: float
    round_columns: int
    discounts: bool


class Members(NamedTuple):
    """Rows of the sheet, grouped by node. What each adds to a sum moves with it, to be read in order."""

    rows: Array
    facts: Block  # with labels, targets and weights only


class Stack(NamedTuple):
    nodes: Array  # WAITING
    scales: Array


class Settled(NamedTuple):
    """Room for the nodes of one call, and for their splits."""

    ids: Array
    rows: Array
    weights: Array
    values: Array
    routes: Routes
    gains: Array


class Tools(NamedTuple):
    """Scratch memory."""

    shares: Shares
    codes: Array  # GATHERED x rows
    order: Array  # of the columns
    sides: Array  # a bit for each row
    rights: Members
    branches: Array
    total: Array
    extent: Array
    reach: Array


class Twigs:
    """The subtrees of some nodes of a sheet."""

    def __init__(self, job: Job, sheet: Sheet, roots: Frontier, placement: Placement) -> None:
        self._job, self._sheet, self._count = job, sheet, len(roots)
        self._members, self._stack = _members_of(sheet.block, placement), _stack_of(roots, placement)
        self._terms = Terms(
            job.rules, job.layout, job.max_depth, job.min_split_rows, job.least_gain, job.round_columns, job.discounts
        )
        everyone, most_rows = np.arange(len(self._members.rows), dtype=np.uint32), int(roots.rows.max())
        self._desk = direct.make_desk(everyone, most_rows, job.limits.twig_cells, job.most_levels, job.layout)
        self._tools = _make_tools(job, most_rows, self._members.facts)

    def __len__(self) -> int:
        """The nodes that wait."""
        return self._count

    def grow_piece(self) -> Records:
        """Go on until the records are full. Their roots are the nodes that were waiting."""
        job, records = self._job, Records(self._count)
        self._stack.nodes["id"][: self._count] = np.arange(self._count)
        while self._count and records.nbytes <= job.limits.record_bytes:
            breathe()
            out = self._room()
            facts = self._sheet, job.book, self._terms, self._members, self._stack, self._desk, self._tools
            self._count, nodes, splits, named = _grow(*facts, self._count, records.born, out)
            records.add(out.ids[:nodes], out.rows[:nodes], out.weights[:nodes], out.values[:nodes])
            parents, tests, categories = out.routes
            routes = Routes(parents[:splits], tests[:splits], categories[:named].copy())
            records.add_splits(routes, out.gains[:splits], out.gains[:splits])
        return records

    @property
    def waiting(self) -> Array:
        """Their ids in the last piece."""
        return self._stack.nodes["id"][: self._count].copy()

    def _room(self) -> Settled:
        job, values = self._job, self._job.layout.values
        fitting = job.limits.record_bytes // 4 // (SPLIT.itemsize + 8 * (5 + values))
        nodes = max(min(CALL_NODES, fitting, 2 * len(self._members.rows)), 1)
        categories = allocate(
            (min(job.most_levels, len(self._members.rows)) + 4 * nodes * bool(job.most_levels),), np.int32
        )
        ids, rows, parents = allocate((3, nodes), np.int64)
        weights, gains = allocate((2, nodes), np.float64)
        routes = Routes(parents, allocate((nodes,), SPLIT), categories)
        return Settled(ids, rows, weights, allocate((nodes, values), np.float64), routes, gains)


def _members_of(block: Block, placement: Placement) -> Members:
    rows = np.concatenate([placement.rows[start:stop] for start, stop in placement.ranges.tolist()])
    return Members(rows, block._replace(codes=block.codes[:0], narrow=block.narrow[:0], wide=block.wide[:0]).take(rows))


def _stack_of(roots: Frontier, placement: Placement) -> Stack:
    stack = Stack(*(np.zeros(len(roots) + MOST_WAITING, kind) for kind in (WAITING, SCALE)))
    waiting, ends = stack.nodes[: len(roots)], offsets(np.diff(placement.ranges)[:, 0])
    waiting["depth"], waiting["path"], stack.scales[: len(roots)] = roots.depths, roots.paths, roots.scales
    waiting["start"], waiting["stop"] = ends[:-1], ends[1:]
    return stack


def _make_tools(job: Job, rows: int, facts: Block) -> Tools:
    return Tools(
        shares=Shares(allocate((rows,), np.uint16), allocate((rows,), np.int64), allocate((rows,), np.int64)),
        codes=allocate((min(GATHERED, job.round_columns), rows), np.uint16),
        order=np.arange(len(job.types)),
        sides=np.empty(rows // TILE_ROWS + 1, np.uint64),
        rights=Members(allocate((rows,), np.uint32), facts.blank(rows)),
        branches=np.empty(job.most_levels, np.int32),
        total=np.empty(LANES + job.layout.lanes),
        extent=np.zeros(2),
        reach=np.empty(2),
    )


@kernel
def _grow(
    sheet: Sheet,
    book: Codebook,
    terms: Terms,
    members: Members,
    stack: Stack,
    desk: direct.Desk,
    tools: Tools,
    waiting: int,
    born: int,
    out: Settled,
) -> tuple[int, int, int, int]:
    """Settle nodes from the top of the stack. Returns how many still wait; and the nodes, splits and categories
    that it wrote."""
    nodes = splits = named = values = 0
    most_named = len(out.routes.categories) - len(desk.table.keys) + 1
    while waiting and nodes < len(out.ids) and named <= most_named and values < CALL_VALUES:
        waiting -= 1
        node, scale, test = stack.nodes[waiting], stack.scales[waiting], out.routes.tests[splits]
        start, stop = node["start"], node["stop"]
        own = members.rows[start:stop]
        error = _measure(members.facts, terms.layout, scale, desk.everyone[start:stop], desk.total, tools)
        out.ids[nodes], out.rows[nodes] = node["id"], len(own)
        out.weights[nodes] = tools.total[WEIGHT] / scale["weight"]
        write_values(terms.layout, scale, tools.total, tools.extent, out.values[nodes])
        nodes += 1
        if node["depth"] >= terms.max_depth or len(own) < terms.min_split_rows or _is_pure(terms.layout, tools):
            continue
        write_reach(terms.layout, scale, tools.extent, tools.reach)
        test["first_category"], test["discount"] = named, 0
        discount = discount_of(terms.rules.criterion, tools.total, error) if terms.discounts else 0.0
        values += len(own) * _search(
            sheet, book, terms, node["path"], discount, own, desk, tools, test, out.routes.categories
        )
        out.gains[splits], out.routes.parents[splits] = _real_gain(scale, test["gain"] + test["discount"]), node["id"]
        if test["gain"] == NO_GAIN or out.gains[splits] < terms.least_gain:
            continue
        test["heaviest"] = heavier_side(desk.best.left, tools.total)
        _part(members, start, stop, tools)
        _push_children(terms.layout, stack, waiting, born + 2 * splits, desk.best.left, tools)
        waiting, splits, named = waiting + 2, splits + 1, test["stop_category"]
    direct.fetch_keys(sheet.block, book, out.routes.tests[:splits])
    return waiting, nodes, splits, named


@part
def _measure(block: Block, layout: Layout, scale: Record, rows: Array, cell: Array, tools: Tools) -> float:
    """Write the rows' shares, cell, total and extent, in a scale that is fine enough. Returns their squared error."""
    while True:
        clear(cell)
        clear(tools.total)
        if layout.regression:
            tools.extent[LOW], tools.extent[HIGH] = np.inf, -np.inf
        squares = weigh_rows(block, layout, scale, rows, tools.shares, cell, tools.extent)
        set_sum(tools.total, tools.total, layout, cell)
        if not is_too_coarse(layout, scale, tools.total, tools.extent):
            break
        renew(layout, scale, tools.total, tools.extent)
    return _squared_error(scale, signed(tools.total), tools.total[WEIGHT], squares) if layout.regression else 0.0


@part
def _is_pure(layout: Layout, tools: Tools) -> bool:
    if layout.regression:
        return tools.extent[LOW] == tools.extent[HIGH]
    classes = 0
    for lane in range(LANES, len(tools.total)):
        classes += tools.total[lane] > 0
    return classes == 1


@part
def _search(
    sheet: Sheet,
    book: Codebook,
    terms: Terms,
    path: int,
    discount: float,
    rows: Array,
    desk: direct.Desk,
    tools: Tools,
    test: Record,
    categories: Array,
) -> int:
    """Write the best split of the first round of columns that has one, and its rows' sides. Returns how many columns
    it tried."""
    block, order, choice = sheet.block, tools.order, desk.best.choices[0]
    node, choice["gain"] = study(terms.rules, tools.total, tools.reach), NO_GAIN
    first = tried = round_end = 0
    while tried < round_end or (tried < len(order) and choice["gain"] == NO_GAIN):
        if tried == round_end:
            round_end = min(tried + terms.round_columns, len(order))
            shuffle(path, order, tried, round_end if terms.round_columns < len(order) else 0)
        first, tried = tried, min(tried + len(tools.codes), round_end)
        pick_codes(sheet.codes, rows, order[first:tried], tools.codes)
        for at in range(first, tried):
            if len(rows) == 2 and choice["gain"] != NO_GAIN:  # every split of two rows gains the same
                break
            column = direct.Column(order[at], rows, tools.codes[at - first, : len(rows)])
            direct.try_column(
                block, book, terms.rules, terms.layout, node, discount, tools.shares, column, desk, test, categories
            )
        for at in range(first, tried):  # while its codes are at hand
            if choice["gain"] != NO_GAIN and choice["column"] == order[at]:
                column = direct.Column(order[at], rows, tools.codes[at - first, : len(rows)])
                if not book.categorical[column.number]:
                    direct.write_threshold(block, book, column, choice, test)
                routing.mark_branches(test, categories, tools.branches)
                _find_sides(block, book, test, column, tools)
    unshuffle(order, tried)
    test["gain"] = choice["gain"]
    return tried


@part
def _find_sides(block: Block, book: Codebook, test: Record, column: direct.Column, tools: Tools) -> None:
    rule = routing.rule_of(test)
    for tile, done in enumerate(range(0, len(column.rows), TILE_ROWS)):
        rows, codes, sides = column.rows[done:], column.codes[done : done + TILE_ROWS], uint64(0)
        for at in range(len(codes)):
            left = routing.goes_left(block, book, test, rule, tools.branches, rows[at], codes[at])
            sides |= uint64(left) << uint64(at)
        tools.sides[tile] = sides


@part
def _part(members: Members, start: int, stop: int, tools: Tools) -> None:
    facts, rights = members.facts, tools.rights.facts
    _move(members.rows[start:stop], tools.rights.rows, tools.sides)
    if len(facts.labels):
        _move(facts.labels[0, start:stop], rights.labels[0], tools.sides)
    if len(facts.targets):
        _move(facts.targets[0, start:stop], rights.targets[0], tools.sides)
    if len(facts.weights):
        _move(facts.weights[0, start:stop], rights.weights[0], tools.sides)


@part
def _move(items: Array, rights: Array, sides: Array) -> None:
    lefts = uint64(0)
    for tile, done in enumerate(range(0, len(items), TILE_ROWS)):
        lefts = _deal(items, rights, done, min(TILE_ROWS, len(items) - done), sides[tile], lefts)
    copy(items[lefts:], rights[: len(items) - int64(lefts)])


@part
def _deal(items: Array, rights: Array, done: int, count: int, sides: int, lefts: int) -> int:
    """Move the next items to the front if their bit in `sides` is set, and else to `rights`. Returns the new `lefts`.
    The sides are found beforehand, so that their waits on memory overlap."""
    for at in range(uint64(done), uint64(done + count)):
        items[lefts] = rights[at - lefts] = items[at]
        lefts, sides = lefts + (sides & uint64(1)), sides >> uint64(1)
    return lefts


@part
def _push_children(layout: Layout, stack: Stack, at: int, first_id: int, left: Array, tools: Tools) -> None:
    """Replace the node at this place, whose rows have been parted, by its children."""
    parent, middle = stack.nodes[at], stack.nodes[at]["start"] + int64(left[ROWS])
    start, stop, depth, path = parent["start"], parent["stop"], parent["depth"], parent["path"]
    stack.scales[at + 1] = stack.scales[at]
    add(tools.total, left, -1.0)
    smaller = LEFT if left[ROWS] < tools.total[ROWS] else RIGHT
    for branch in (LEFT, RIGHT):
        place = at + (branch == smaller)
        child = stack.nodes[place]
        child["id"], child["depth"], child["path"] = first_id + branch, depth + 1, child_path(path, branch)
        child["start"], child["stop"] = (start, middle) if branch == LEFT else (middle, stop)
        renew(layout, stack.scales[place], left if branch == LEFT else tools.total, tools.extent)
