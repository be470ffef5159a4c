"""Finishing the subtrees of one part, on one worker. They are left in its store as pieces of bounded size."""

import itertools
from collections import Counter, deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rainforest.grow.exchange import Part, gather, place_roots
from rainforest.grow.frontier import Frontier
from rainforest.grow.grower import Grower
from rainforest.grow.job import Job
from rainforest.grow.passes import OwnRows
from rainforest.grow.records import Records
from rainforest.grow.routing import Placement
from rainforest.grow.stage import Stage, put_block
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


def finish_part(store: Store, part: Part, job: Job) -> Finished:
    """Task: grow a part's subtrees to the end."""
    first = (int(part.roots.ids[0]) + 1) << SERIAL_BITS
    finisher = _Finisher(store, job, first + 1)
    finisher.finish(part, first)
    pieces = range(first, next(finisher.numbers))
    return Finished(store.site, part.roots.ids, int(part.sizes.sum()), pieces, finisher.stats)


class _Finisher:
    def __init__(self, store: Store, job: Job, next_number: int) -> None:
        self.numbers = itertools.count(next_number)
        self.stats: Counter[str] = Counter()
        self._store, self._job = store, job

    def finish(self, part: Part, number: int) -> None:
        fits = part.sizes.sum() <= max(self._job.limits.block_rows, self._job.limits.bundle_rows)
        (self._in_memory if fits else self._in_a_stage)(part, number)

    def _in_memory(self, part: Part, number: int) -> None:
        """From a private block. When a frontier or its records outgrow their limits, the rest goes depth first."""
        job, limits = self._job, self._job.limits
        block = gather(self._store, job.form, part.stretches, part.sizes.sum(axis=1))
        stack = [(number, part.roots, place_roots(part.sizes))]
        while stack:
            number, frontier, placement = stack.pop()
            rows = OwnRows(job, block, placement)
            grower, frontier = Grower(job, rows, Records(len(frontier))), _renumbered(frontier)
            while _fits(frontier, job) and grower.records.nbytes <= limits.record_bytes:
                frontier = grower.step(frontier)
            heirs = []
            for some in batches(frontier.loads(job), limits.frontier_nodes // 2):
                ranges = rows.placement(grower.records.history).ranges[frontier.ids[some]]
                heirs.append((next(self.numbers), frontier.ids[some]))
                stack.append((heirs[-1][0], frontier[some], Placement(placement.rows, ranges)))
            self._put(number, grower, heirs)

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
        self._put(number, grower, [(heir, own.roots.ids) for heir, own in parts])
        del grower
        for heir, own in parts:
            self.finish(own, heir)
        stage.clear()

    def _put(self, number: int, grower: Grower, heirs: list[tuple[int, Array]]) -> None:
        self._store.put(piece_name(number), grower.records.to_piece(self._job, heirs))
        self.stats += grower.stats


def _fits(frontier: Frontier, job: Job) -> bool:
    return len(frontier) == 1 or 0 < frontier.loads(job).sum() <= job.limits.frontier_nodes


def _renumbered(roots: Frontier) -> Frontier:
    return replace(roots, ids=np.arange(len(roots)))
