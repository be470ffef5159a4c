"""Finishing the subtrees of one part, on one worker. They are left in its store as pieces of bounded size."""

import itertools
from collections import Counter, deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rainforest.data.blocks import Block
from rainforest.grow.exchange import Part, gather, place_roots
from rainforest.grow.frontier import Frontier
from rainforest.grow.grower import Grower
from rainforest.grow.held import put_block
from rainforest.grow.job import Job
from rainforest.grow.passes import OwnRows
from rainforest.grow.records import Records
from rainforest.grow.routing import Placement
from rainforest.grow.sheet import Sheet, sheet_of
from rainforest.grow.stage import Stage
from rainforest.grow.twigs import Twigs
from rainforest.runtime.arrays import Array, batches
from rainforest.runtime.store import Store
from rainforest.runtime.team import Crew

SERIAL_BITS = 28  # a piece's number is its part's, and then so many bits


class Finished(NamedTuple):
    site: str
    roots: Array  # their ids at the coordinator
    rows: int
    pieces: range  # the first starts with the roots
    stats: Counter[str]


def piece_name(number: int) -> str:
    return f"piece-{number}"


def first_piece(number: int) -> int:
    return (number + 1) << SERIAL_BITS


def finish_part(store: Store, part: Part, job: Job) -> Finished:
    """Task: grow a part's subtrees to the end."""
    first = first_piece(int(part.roots.ids[0]))
    finisher = Finisher(store, job, first + 1)
    finisher.finish(part, first)
    pieces = range(first, next(finisher.numbers))
    return Finished(store.site, part.roots.ids, int(part.sizes.sum()), pieces, finisher.stats)


class Finisher:
    def __init__(self, store: Store, job: Job, next_number: int) -> None:
        self.numbers = itertools.count(next_number)
        self.stats: Counter[str] = Counter()
        self._store, self._job = store, job

    def finish(self, part: Part, number: int) -> None:
        job = self._job
        if part.sizes.sum() > max(job.limits.block_rows, job.limits.bundle_rows):
            self._in_a_stage(part, number)
        else:
            block = gather(self._store, job.form, part.stretches, part.sizes.sum(axis=1))
            self.in_memory(number, part.roots, place_roots(part.sizes), block)

    def in_memory(
        self, number: int, roots: Frontier, placement: Placement, block: Block, sheet: Sheet | None = None
    ) -> None:
        """Level by level, until the nodes are small. A frontier that outgrows its limits goes on in batches."""
        job, limits = self._job, self._job.limits
        stack = [(number, roots, placement)]
        while stack:
            number, frontier, placement = stack.pop()
            if _are_twigs(frontier, job):
                sheet = sheet or sheet_of(block)
                self._depth_first(number, Twigs(job, sheet, frontier, placement))
                continue
            rows = OwnRows(job, block, placement)
            grower, frontier = Grower(job, rows, Records(len(frontier))), _renumbered(frontier)
            while (
                _fits(frontier, job) and grower.records.nbytes <= limits.record_bytes and not _are_twigs(frontier, job)
            ):
                frontier = grower.step(frontier)
            heirs = []
            for some in batches(frontier.loads(job), limits.frontier_nodes // 2):
                ranges = rows.placement(grower.records.history).ranges[frontier.ids[some]]
                heirs.append((next(self.numbers), frontier.ids[some]))
                stack.append((heirs[-1][0], frontier[some], Placement(placement.rows, ranges)))
            self._put(number, grower.records, heirs, grower.stats)
            del grower

    def _depth_first(self, number: int, twigs: Twigs) -> None:
        while len(twigs):
            records = twigs.grow_piece()
            heir = next(self.numbers) if len(twigs) else number
            self._put(number, records, [(heir, twigs.waiting)], Counter())
            number = heir

    def _in_a_stage(self, part: Part, number: int) -> None:
        """One node that is too large for that: grow it from blocks in the store, and part it again."""
        job, store, rows = self._job, self._store, part.sizes.sum(axis=1)
        blocks = [
            put_block(store, f"{number}.{at}", gather(store, job.form, part.stretches[some], rows[some]))
            for at, some in enumerate(batches(rows, job.limits.bundle_rows // 2))
        ]
        stage = Stage(job, blocks, Crew(store))
        grower = Grower(job, stage, Records(1))
        _, waiting = deque(stage.levels(grower, _renumbered(part.roots), int(rows.sum()) // 2), maxlen=1).pop()
        parts = [(next(self.numbers), own) for own in stage.part(waiting, grower.records.history)]
        self._put(number, grower.records, [(heir, own.roots.ids) for heir, own in parts], grower.stats)
        del grower
        for heir, own in parts:
            self.finish(own, heir)
        stage.clear()

    def _put(self, number: int, records: Records, heirs: list[tuple[int, Array]], stats: Counter[str]) -> None:
        self._store.put(piece_name(number), records.to_piece(self._job, heirs))
        self.stats += stats


def _are_twigs(frontier: Frontier, job: Job) -> bool:
    limits, rows = job.limits, frontier.rows
    return job.grows_twigs and bool(rows.max() <= limits.twig_rows and rows.mean() <= limits.mean_twig_rows)


def _fits(frontier: Frontier, job: Job) -> bool:
    return len(frontier) == 1 or 0 < frontier.loads(job).sum() <= job.limits.frontier_nodes


def _renumbered(roots: Frontier) -> Frontier:
    return replace(roots, ids=np.arange(len(roots)))
