"""One pass: what it asks of some blocks, and the AVC sets that they answer with. Both phases run this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from rainforest.data.blocks import Block
from rainforest.grow.job import Job
from rainforest.grow.routing import Placement, Routes, catch_up
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.memory import breathe
from rainforest.splits.counting import Members, count, make_shares, weigh
from rainforest.splits.grid import Grid
from rainforest.splits.partial import collect, want
from rainforest.splits.scales import HIGH, LOW
from rainforest.splits.windows import START, Mark, Window

NO_ROWS = -1


class Counting(NamedTuple):
    """For each node of a plan, whose rows to count into its cells, and in which columns."""

    ids: Array  # NO_ROWS for none
    pairs: Array


@dataclass(frozen=True)
class Plan:
    history: Sequence[Routes]  # the tree so far
    nodes: Array
    scales: Array
    grid: Grid
    countings: Sequence[Counting]  # none in a second pass
    wanted: Array | None = None  # the cells to count by value
    speculative: bool = False  # whether most of those will prove pruned, so that sorting them first is waste
    start: Mark = START  # of the window of partial AVC sets


@dataclass
class Answer:
    """AVC sets of some blocks. Those of different blocks add up."""

    concise: Array
    totals: Array  # a cell for each node, of the rows that were counted into it
    extents: Array
    squares: Array
    window: Window
    sent_bytes: int = 0  # by all the workers that it is the sum of

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.concise, self.totals, self.extents, *self.window.parts))

    def add(self, other: Answer) -> Answer:
        self.concise += other.concise
        self.totals += other.totals
        self.squares += other.squares
        np.minimum(self.extents[:, LOW], other.extents[:, LOW], out=self.extents[:, LOW])
        np.maximum(self.extents[:, HIGH], other.extents[:, HIGH], out=self.extents[:, HIGH])
        self.window.merge(other.window)
        self.sent_bytes += other.sent_bytes
        return self


class Rows(Protocol):
    """The rows that a tree or subtree grows from, wherever they are."""

    def sweep(self, plan: Plan) -> Answer: ...


class OwnRows:
    """One block in this process."""

    def __init__(self, job: Job, block: Block, placement: Placement) -> None:
        self._job, self._block, self._placement = job, block, placement

    def sweep(self, plan: Plan) -> Answer:
        return sweep_blocks(self._job, plan, [(self._block, self.placement(plan.history))])

    def placement(self, history: Sequence[Routes]) -> Placement:
        self._placement = catch_up(self._placement, self._block, self._job.book, history)
        return self._placement


def sweep_blocks(job: Job, plan: Plan, blocks: Iterable[tuple[Block, Placement]]) -> Answer:
    layout, nodes = job.layout, len(plan.nodes)
    width = layout.lanes + layout.extras
    concise = allocate((plan.grid.cells if plan.countings else 0, width), np.int64)
    concise.fill(0)
    window = Window(layout, job.limits.entries, plan.start)
    answer = Answer(
        concise, np.zeros((nodes, width), np.int64), np.zeros((nodes, 2)), np.zeros(nodes, np.int64), window
    )
    if layout.regression:
        answer.extents[:, LOW], answer.extents[:, HIGH] = np.inf, -np.inf
    wanted, wanted_until = None, START
    for block, placement in blocks:
        breathe()
        for ids, pairs in plan.countings:
            members = Members(placement.rows, placement.ranges[ids] * (ids != NO_ROWS)[:, None], plan.scales)
            shares = make_shares(len(placement.rows), layout)
            weigh(block, layout, members, shares, answer.totals, answer.extents, answer.squares)
            count(block.codes, layout, plan.grid, members, shares, pairs, concise)
        if plan.wanted is not None:
            if wanted is None or window.stop != wanted_until:
                wanted, wanted_until = want(plan.grid, plan.wanted, window.start.cell, window.stop.cell), window.stop
            members = Members(placement.rows, placement.ranges[plan.nodes], plan.scales)
            for entries in collect(block, job.book, layout, members, wanted):
                window.add(entries.copy())
        del block, placement  # before the next is mapped
    return answer
