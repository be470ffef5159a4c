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
from rainforest.splits.sums import WEIGHT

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


def grow_tree(job: Job, dataset: Dataset, team: Team, progress: Progress) -> tuple[Tree, dict[str, Any]]:
    """The tree, and figures on how it was grown. This uses up the blocks."""
    rows = SharedRows(job, dataset.block_rows, team)
    forecast = Forecaster(job, dataset.sample) if job.method == "spies" else None
    grower = Grower(job, rows, 1, LEVEL_PASS_BYTES, forecast)
    limit = subtree_rows(dataset, team.size)
    # Half of the work is taken to be the levels down to subtrees of that size, and half to be those subtrees.
    level_work = dataset.rows / (dataset.rows // (limit + 1) + 1).bit_length()
    with progress.phase("grow", 2 * dataset.rows):
        frontier = root_of(dataset, job.layout)
        if job.layout.extras:  # the bounds want the root's centre at its mean, and gains are shares of its weight
            frontier = grower.measure(frontier)
        grower.job = replace(job, root_weight=frontier.sums[0, WEIGHT] / frontier.scales["weight"][0])
        frontier = frontier.rescaled(job.layout)

        levels, set_aside = 0, []
        while len(frontier):
            may_split = frontier.may_split(job)
            small = may_split & (frontier.rows <= limit)
            set_aside.append(frontier[small])
            levels = max(levels, int(frontier.depths[may_split & ~small].max(initial=-1)) + 1)
            done = frontier.rows[may_split & ~small].sum() / dataset.rows
            frontier = grower.step(frontier[~small])
            progress.advance(level_work * done)
        if len(small_nodes := concatenate(set_aside)):
            rows.passes += 1
            _finish(grower, small_nodes, limit, list(dataset.block_rows), team, progress)
        tree = assemble(grower.records, job.book, dataset.features)

    return tree, {
        "passes": rows.passes,
        "levels": levels,
        "subtrees": len(small_nodes),
        "survival_ratio": grower.stats["alive_values"] / max(grower.stats["values"], 1),
        "false_prunings": grower.stats["false_prunings"],
        "avc_bytes": rows.avc_bytes,
    }


def _finish(grower: Grower, nodes: Frontier, limit: int, blocks: list[str], team: Team, progress: Progress) -> None:
    job, history = grower.job, tuple(grower.records.history)
    nodes = nodes[np.argsort(-nodes.rows, kind="stable")]  # the largest first, so that workers end together
    bounds = np.array(list(team.map(partial(sort_block, team.store, job, history, nodes.ids), blocks)))
    bundles = [Bundle(nodes[cut], blocks, bounds[:, cut.start : cut.stop + 1]) for cut in batches(nodes.rows, limit)]
    results = team.map(partial(finish_bundle, team.store, job), bundles)
    for bundle, (records, stats) in zip(bundles, results, strict=True):
        grower.records.graft(records, bundle.roots.ids)
        grower.stats += stats
        progress.advance(bundle.roots.rows.sum())
