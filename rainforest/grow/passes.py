"""One pass: what it asks of some blocks, and the AVC sets that they answer with. Both phases run this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from rainforest.data.blocks import Block
from rainforest.grow.job import Job
from rainforest.grow.routing import Placement, Routes, catch_up
from rainforest.runtime.arrays import Array
from rainforest.splits.counting import count, make_members, weigh
from rainforest.splits.grid import Grid
from rainforest.splits.partial import collect, no_entries, wanted_pairs
from rainforest.splits.scales import HEAVIEST, HIGH, LOW


@dataclass(frozen=True)
class Plan:
    history: Sequence[Routes]  # the tree so far
    nodes: Array
    scales: Array
    grid: Grid
    concise: bool = True  # whether to count the cells
    wanted: Array | None = None  # the cells to count by value
    speculative: bool = False  # whether most of those will prove pruned, so that sorting them first is waste


@dataclass
class Answer:
    """AVC sets of some blocks. Those of different blocks add up."""

    concise: Array
    totals: Array  # a cell for each node
    extents: Array
    entries: list[Array] = field(default_factory=list)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.concise, self.totals, self.extents, *self.entries))

    def add(self, other: "Answer") -> None:
        self.concise += other.concise
        self.totals += other.totals
        np.minimum(self.extents[:, LOW], other.extents[:, LOW], out=self.extents[:, LOW])
        np.maximum(self.extents[:, HIGH:], other.extents[:, HIGH:], out=self.extents[:, HIGH:])
        self.entries += other.entries


class Rows(Protocol):
    """The rows that a tree or subtree grows from, wherever they are."""

    def sweep(self, plan: Plan) -> Answer: ...


class OwnRows:
    """One block in this process."""

    def __init__(self, job: Job, block: Block, placement: Placement) -> None:
        self._job, self._block, self._placement = job, block, placement

    def sweep(self, plan: Plan) -> Answer:
        self._placement = catch_up(self._placement, self._block, self._job.book, plan.history)
        return sweep_blocks(self._job, plan, [(self._block, self._placement)])


def sweep_blocks(job: Job, plan: Plan, blocks: Iterable[tuple[Block, Placement]]) -> Answer:
    layout, nodes = job.layout, len(plan.nodes)
    width = layout.lanes + layout.extras
    concise = np.zeros((plan.grid.cells if plan.concise else 0, width), np.int64)
    answer = Answer(concise, np.zeros((nodes, width), np.int64), np.zeros((nodes, HEAVIEST + 1)), [no_entries(layout)])
    if layout.regression:
        answer.extents[:, LOW], answer.extents[:, HIGH] = np.inf, -np.inf
    pairs = None if plan.wanted is None else wanted_pairs(plan.grid, plan.wanted)
    for block, placement in blocks:
        members = make_members(placement.rows, placement.ranges[plan.nodes], layout)
        weigh(block, layout, plan.scales, members, answer.totals, answer.extents)
        if plan.concise:
            count(block.codes, layout, plan.grid, members, concise)
        if plan.wanted is not None and pairs is not None:
            answer.entries += collect(block, job.book, layout, plan.grid, members, pairs, plan.wanted)
    return answer
