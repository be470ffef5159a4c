"""A stage: some blocks whose large nodes grow a level at a time, until it pays to part their rows by node.

Each worker counts its share of the blocks, and whoever runs the stage sums their AVC sets and splits. The coordinator
runs the first stage, on the whole team. A worker whose part does not fit in memory runs another, alone.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from rainforest.data.blocks import Stored
from rainforest.grow.draw import ALL_ROWS, Draw
from rainforest.grow.exchange import Part, parts_of, write_run
from rainforest.grow.frontier import Frontier, concatenate
from rainforest.grow.grower import Grower
from rainforest.grow.held import drop_blocks, place, to_count
from rainforest.grow.job import Job
from rainforest.grow.passes import Answer, Plan, sweep_blocks
from rainforest.grow.routing import Routes
from rainforest.runtime.arrays import Array, batches
from rainforest.runtime.store import Store
from rainforest.runtime.team import Crew, Task

FEWEST_CROWDED_NODES = 8
LEAST_BUSY_SHARE = 0.25  # of the rows; a pass for fewer is mostly waste


class Parting(NamedTuple):
    history: Sequence[Routes]
    tree: int
    nodes: Array
    cuts: Array  # part p has nodes[cuts[p]:cuts[p + 1]]


class Stage:
    def __init__(self, job: Job, blocks: list[Stored], crew: Crew, draw: Draw = ALL_ROWS) -> None:
        self.job, self._draw = job, draw
        self.stats: Counter[str] = Counter()
        self._blocks, self._crew = blocks, crew
        self.rows = sum(block.rows for block in blocks)
        self._shares = _deal(blocks, crew)
        self._sites = [share[0].site for share in self._shares]
        self._runs: list[Stored] = []

    def sweep(self, plan: Plan) -> Answer:
        total = self.total(partial(count_share, job=self.job, draw=self._draw, plan=plan), Answer.add)
        self.stats.update(avc_bytes=total.sent_bytes)
        return total

    @property
    def workers(self) -> int:
        return len(self._shares)

    def total[Result](self, task: Task[list[Stored], Result], add: Callable[[Result, Result], Result]) -> Result:
        """One pass: the sum of a task's results for each worker's share of the blocks."""
        self.stats["passes"] += 1
        return self._crew.total(task, self._shares, self._sites, add)

    def sum(self, task: Task[list[Stored], Array]) -> Array:
        """The same, of arrays."""
        self.stats["passes"] += 1
        return self._crew.sum(task, self._shares, self._sites)

    def run(self, task: Task[list[Stored], None]) -> None:
        """The same, of a task that gives nothing."""
        self.total(task, lambda *_: None)

    def levels(self, grower: Grower, frontier: Frontier, part_rows: int) -> Iterator[tuple[Frontier, list[Frontier]]]:
        """Grow until only parts are left. After each step: the large nodes that it split, and all that now wait."""
        limits, set_aside = self.job.limits, []
        while len(frontier):
            may_split = frontier.may_split(grower.job)
            large = frontier.rows[may_split & (frontier.rows > limits.bundle_rows)]
            crowded = len(large) >= FEWEST_CROWDED_NODES and grower.cells > limits.crowded_cells
            crowded |= len(large) >= limits.stage_nodes
            ripe = crowded or large.sum() < LEAST_BUSY_SHARE * self.rows * len(self._draw.seeds)
            parted = may_split & (frontier.rows <= max(limits.bundle_rows, ripe * part_rows))
            set_aside.append(frontier[parted])
            split, frontier = frontier[may_split & ~parted], grower.step(frontier[~parted])
            yield split, [*set_aside, frontier]

    def part(self, waiting: Sequence[Frontier], history: Sequence[Routes]) -> Iterator[Part]:
        """Write the rows of these nodes, which are of one tree, as runs. Small nodes share a part, and the largest are
        first, so that workers end together."""
        nodes, limits = concatenate(waiting), self.job.limits
        if len(nodes) == 0:
            return iter(())
        nodes = nodes[np.argsort(-nodes.rows, kind="stable")]
        tree, nodes.scales["tree"] = int(nodes.scales["tree"][0]), 0  # a run has only its weights
        cuts = np.array([0, *(bundle.stop for bundle in batches(nodes.rows, limits.bundle_rows))])
        by_share = [[own[some] for some in batches([b.rows for b in own], limits.block_rows)] for own in self._shares]
        groups = [group for turn in zip_longest(*by_share) for group in turn if group]  # to keep all sites busy
        task = partial(part_blocks, job=self.job, draw=self._draw, order=Parting(tuple(history), tree, nodes.ids, cuts))
        sizes = np.array(list(self._crew.map(task, groups, [group[0].site for group in groups])))
        order = sorted(range(len(groups)), key=lambda at: groups[at][0].site)
        self._runs = [groups[at][0]._replace(name=groups[at][0].key("run")) for at in order]
        self.stats.update(passes=1, subtrees=len(nodes))
        return parts_of(nodes, cuts, self._runs, sizes[order], self.job.form)

    def clear(self) -> None:
        """Drop what the stage has left in its stores."""
        sites = list(self._crew.sites)
        left = ([own for own in (*self._blocks, *self._runs) if own.site == site] for site in sites)
        list(self._crew.map(partial(drop_blocks, draw=self._draw), left, sites))


def count_share(store: Store, blocks: Sequence[Stored], job: Job, draw: Draw, plan: Plan) -> Answer:
    """Task: one worker's part of a pass, the sum over its blocks."""
    answer = sweep_blocks(job, plan, (to_count(store, block, job, draw, plan.history) for block in blocks))
    if not plan.speculative:
        answer.window.squeeze()
    answer.sent_bytes = answer.nbytes
    return answer


def part_blocks(store: Store, blocks: Sequence[Stored], job: Job, draw: Draw, order: Parting) -> Array:
    """Task: write a run, which replaces some blocks unless they are shared. Returns its rows of each node."""
    own = draw.only(slice(order.tree, order.tree + 1))
    placed = (place(store, block, job, draw, order.history, keep=len(draw.seeds) > 1) for block in blocks)
    run, sizes = write_run([(own.weighed(block), placement) for block, placement in placed], order.nodes, order.cuts)
    store.put(blocks[0].key("run"), run)
    if not draw.shared:
        drop_blocks(store, blocks, draw)
    return sizes


def _deal(blocks: list[Stored], crew: Crew) -> list[list[Stored]]:
    """A share of about equal rows for each worker, from the blocks at its site."""
    shares: dict[tuple[str, int], list[Stored]] = defaultdict(list)
    loads = {site: np.zeros(workers) for site, workers in crew.sites.items()}
    for block in sorted(blocks, key=lambda block: -block.rows):
        worker = int(loads[block.site].argmin())
        shares[block.site, worker].append(block)
        loads[block.site][worker] += block.rows
    return [shares[worker] for worker in sorted(shares)]
