"""Grows one tree on a team of workers, in two phases.

Large nodes grow a level at a time: workers count their share of the blocks, and the coordinator sums their AVC sets
and splits. Small nodes are set aside. When only those are left, the blocks are sorted by node, and each worker
finishes a bundle of subtrees from a private copy of their rows.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rainforest.data.blocks import MAX_BLOCK_VALUES
from rainforest.data.dataset import Dataset
from rainforest.grow.frontier import Frontier, concatenate, root_of
from rainforest.grow.grower import Grower
from rainforest.grow.job import Job
from rainforest.grow.passes import Answer, Plan
from rainforest.grow.records import assemble
from rainforest.grow.spies import Forecaster
from rainforest.grow.tasks import Bundle, count_share, finish_bundle, sort_block
from rainforest.model.tree import Tree
from rainforest.runtime.arrays import batches
from rainforest.runtime.progress import Progress
from rainforest.runtime.team import Team

LEVEL_PASS_BYTES = 128 << 20
MIN_SUBTREE_ROWS = 1 << 15  # less work than this is not worth sharing
MAX_SUBTREE_ROWS = 1 << 19
SUBTREES_PER_WORKER = 4


class SharedRows:
    """The blocks in a team's store, in a share of about equal rows for each worker."""

    def __init__(self, job: Job, block_rows: dict[str, int], team: Team) -> None:
        self.passes = self.avc_bytes = 0
        self._job, self._team = job, team
        self._shares: list[list[str]] = [[] for _ in range(min(team.size, len(block_rows)))]
        loads = np.zeros(len(self._shares))
        for name in sorted(block_rows, key=block_rows.__getitem__, reverse=True):
            self._shares[loads.argmin()].append(name)
            loads[loads.argmin()] += block_rows[name]

    def sweep(self, plan: Plan) -> Answer:
        self.passes += 1
        answers = self._team.map(partial(count_share, self._team.store, self._job, plan), self._shares)
        total = next(answers)
        self.avc_bytes += total.nbytes
        for answer in answers:
            self.avc_bytes += answer.nbytes
            total.add(answer)
        return total


def subtree_rows(dataset: Dataset, workers: int) -> int:
    """The most rows in a node that is handed to one worker."""
    fair_share = max(dataset.rows // (SUBTREES_PER_WORKER * workers), MIN_SUBTREE_ROWS)
    return min(fair_share, MAX_SUBTREE_ROWS, max(MAX_BLOCK_VALUES // len(dataset.features), 1))


class Coordinator:
    """Grows the tree of one data set, which uses up its blocks."""

    def __init__(self, job: Job, dataset: Dataset, team: Team, progress: Progress) -> None:
        self._dataset, self._team, self._progress = dataset, team, progress
        self._rows = SharedRows(job, dataset.block_rows, team)
        forecast = Forecaster(job, dataset.sample) if job.method == "spies" else None
        self._grower = Grower(job, self._rows, 1, LEVEL_PASS_BYTES, forecast)
        self._subtree_rows = subtree_rows(dataset, team.size)
        self._levels = self._subtrees = 0

    def grow(self) -> Tree:
        with self._progress.phase("grow", 2 * self._dataset.rows):  # each phase counts for the rows once
            small_nodes = self._grow_large_nodes(self._root())
            if len(small_nodes):
                self._finish(small_nodes)
            return assemble(self._grower.records, self._dataset.book, self._dataset.features)

    def stats(self) -> dict[str, Any]:
        counted = self._grower.stats
        return {
            "passes": self._rows.passes + (self._subtrees > 0),
            "levels": self._levels,
            "subtrees": self._subtrees,
            "survival_ratio": counted["alive_values"] / max(counted["values"], 1),
            "false_prunings": counted["false_prunings"],
            "avc_bytes": self._rows.avc_bytes,
        }

    def _root(self) -> Frontier:
        job = self._grower.job
        root = root_of(self._dataset, job.layout)
        # The bounds want the root's centre at its mean, and gains are shares of its weight.
        if job.layout.weighted:  # a first look gives the scale to measure them in
            root = self._grower.measure(root).rescaled(job.layout)
        if job.layout.extras:
            root = self._grower.measure(root)
        self._grower.job = replace(job, root_weight=root.weights[0])
        return root.rescaled(job.layout)

    def _grow_large_nodes(self, frontier: Frontier) -> Frontier:
        """Returns the small nodes that are left to split."""
        expected_levels = (self._dataset.rows // (self._subtree_rows + 1) + 1).bit_length()
        set_aside = []
        while len(frontier):
            may_split = frontier.may_split(self._grower.job)
            small = may_split & (frontier.rows <= self._subtree_rows)
            large = frontier[may_split & ~small]
            set_aside.append(frontier[small])
            frontier = self._grower.step(frontier[~small])
            self._levels = max(self._levels, int(large.depths.max(initial=-1)) + 1)
            if self._levels <= expected_levels:
                self._progress.advance(large.rows.sum() / expected_levels)
        return concatenate(set_aside)

    def _finish(self, nodes: Frontier) -> None:
        grower, team, blocks = self._grower, self._team, list(self._dataset.block_rows)
        self._subtrees = len(nodes)
        nodes = nodes[np.argsort(-nodes.rows, kind="stable")]  # the largest first, so that workers end together
        sort = partial(sort_block, team.store, grower.job, tuple(grower.records.history), nodes.ids)
        bounds = np.array(list(team.map(sort, blocks)))
        cuts = batches(nodes.rows, self._subtree_rows)
        bundles = [Bundle(nodes[cut], blocks, bounds[:, cut.start : cut.stop + 1]) for cut in cuts]
        results = team.map(partial(finish_bundle, team.store, grower.job), bundles)
        for bundle, (records, stats) in zip(bundles, results, strict=True):
            grower.records.graft(records, bundle.roots.ids)
            grower.stats += stats
            self._progress.advance(bundle.roots.rows.sum())
