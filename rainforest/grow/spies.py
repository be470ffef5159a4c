"""The coordinator's sample, from which SPIES chooses the cells to count by value in a level's first pass."""

import math

import numpy as np

from rainforest.data.blocks import Block
from rainforest.grow.frontier import Frontier
from rainforest.grow.job import Job
from rainforest.grow.passes import OwnRows, Plan
from rainforest.grow.routing import Placement
from rainforest.runtime.arrays import Array
from rainforest.splits.forecast import likely_cells
from rainforest.splits.sums import ROWS, to_sums
from rainforest.splits.values import Counts

MIN_SAMPLE_ROWS = 500  # in a node

# Collecting more than this, in values for each row of a pass, costs more than the pass that it saves.
MAX_VALUES_PER_ROW = 0.15


class Forecaster:
    """Forecasts from the root down, until the sample is too thin for it to pay. From there SPIES acts as SSE."""

    def __init__(self, job: Job, sample: Block, placement: Placement) -> None:
        self._job = job
        self._sample: OwnRows | None = OwnRows(job, sample, placement)

    def __call__(self, nodes: Frontier, plan: Plan) -> Array | None:
        likely = None if self._sample is None else self._forecast(self._sample, nodes, plan)
        if likely is None:
            self._sample = None
        return likely

    def _forecast(self, sample: OwnRows, nodes: Frontier, plan: Plan) -> Array | None:
        job, grid = self._job, plan.grid
        searched = np.flatnonzero(nodes.may_split(job))
        answer = sample.sweep(plan)
        counts = Counts(job.layout, grid, answer.concise, to_sums(job.layout, answer.totals), np.zeros(len(nodes)))
        if len(searched) == 0 or counts.totals[searched, ROWS].min() < MIN_SAMPLE_ROWS:
            return None  # one node that needs a second pass costs as much as all

        share = counts.totals[:, ROWS].sum() / nodes.rows.sum()
        rules = job.rules._replace(min_leaf_rows=math.ceil(job.rules.min_leaf_rows * share))
        likely = likely_cells(job.book, rules, counts, nodes.reviewed(job.layout).reaches, searched)
        likely |= grid.interval_cells(job.book.categorical & ~grid.by_value(job.book))
        values = to_sums(job.layout, answer.concise[likely])[:, ROWS].sum() / share
        return likely if values <= min(MAX_VALUES_PER_ROW * nodes.rows.sum(), job.limits.entries) else None
