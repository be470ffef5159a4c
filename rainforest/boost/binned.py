"""Growing a boosted tree from histograms, when every column is listed.

It comes to the same tree as `Grower`, with the same search and routing. But with nothing to cut or bound, a pass needs
no plan, and a node's histogram can wait until its turn comes, to give the larger child's by subtraction.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rainforest.boost.counting import Request, count_histograms, lay_out
from rainforest.boost.queue import Entry, Queue
from rainforest.data.codebook import Codebook
from rainforest.grow.draw import Draw
from rainforest.grow.frontier import Frontier
from rainforest.grow.job import Job
from rainforest.grow.records import Records
from rainforest.grow.routing import Routes
from rainforest.grow.stage import Stage
from rainforest.model.tree import LEFT, RIGHT, Tree
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel, part
from rainforest.runtime.team import Crew
from rainforest.splits.column_draws import child_path
from rainforest.splits.criteria import NO_GAIN, Rules
from rainforest.splits.histograms import cell_starts
from rainforest.splits.scales import real_gain
from rainforest.splits.search import SPLIT, heavier_side
from rainforest.splits.shortlist import Desk, make_desk, search
from rainforest.splits.sums import ABOVE, LANES, ROWS, WEIGHT, add, copy
from rainforest.splits.words import WIDTH

KEPT_PASSES = 3  # the histograms that wait, in those of a pass
LEAST_SHARED_SUMS = 100_000  # fewer are searched sooner than a thread wakes
NO_NODE = NO_SLOT = -1
COUNTED, SIBLING, SLOT, PARENT_SLOT = range(4)  # positions in a row of families


class Nodes(NamedTuple):
    """By id. Siblings are neighbours."""

    sums: Array
    paths: Array
    tests: Array  # the best split, whether or not it is made
    lefts: Array


class Family(NamedTuple):
    """A node to count; and its sibling, if their parent's histogram has been held."""

    counted: int
    depth: int
    sibling: int = NO_NODE
    parent_slot: int = NO_SLOT


class Grown(NamedTuple):
    tree: Tree
    history: list[Routes]  # which may go on below its leaves
    ids: Array  # of its nodes, in that history


def suits(job: Job) -> bool:
    has_room = 2 * int(cell_starts(job.book)[-1]) <= job.limits.pass_cells
    return job.method == "ss" and bool(job.book.listed.all()) and has_room


class BinnedGrower:
    """One tree after another."""

    def __init__(self, stage: Stage, crew: Crew, stats: Counter[str]) -> None:
        job, self._cells = stage.job, lay_out(stage)
        self._job, self._crew, self._stats, size = job, crew, stats, int(self._cells.starts[-1])
        self._most_parents = min(job.limits.pass_cells // (2 * size), job.max_leaves or 1)
        self._slots = min(2 * KEPT_PASSES * self._most_parents, (job.max_leaves or 1) + 2 * self._most_parents)
        self._pool = allocate((self._slots, size, WIDTH), np.float64)
        self._nodes = Nodes(np.zeros((1, WIDTH)), np.zeros(1, np.uint64), np.zeros(1, SPLIT), np.zeros((1, WIDTH)))
        self._categories, self._likely_gain = np.empty(0, np.int32), 0.0
        self._desks = [make_desk(job.layout, self._cells.starts, job.round_columns) for _ in range(crew.helpers)]

    def grow(self, job: Job, stage: Stage, draw: Draw, root: Frontier) -> Grown:
        """The job may differ from the first in its rules."""
        self._job, self._stage, self._draw, self._scale = job, stage, draw, root.scales[0]
        self._discount = float(root.errors[0])
        self._history: list[Routes] = []
        self._first_children: dict[int, int] = {}
        self._held: dict[int, int] = {}  # the slot of each node's histogram
        self._free, self._named = list(range(self._slots))[::-1], 0

        counted = self._count([0])
        self._nodes.sums[0], self._nodes.paths[0] = counted[0, : self._cells.starts[1]].sum(axis=0), root.paths[0]
        self._search(counted, [Family(0, 0)])
        queue = Queue(self._job.max_leaves or 1, self._entries([(0, 0, 0)])[0], self._likely_gain)
        while wanted := queue.wanted(self._most_parents):
            children = self._split(wanted, is_last=queue.left == 1)
            for number, entry in enumerate(wanted):
                queue.opened(entry.node, children[2 * number] + children[2 * number + 1])
        self._likely_gain = 0.0 if queue.left else queue.least_gain
        return self._finished(queue.taken)

    def _split(self, wanted: list[Entry], is_last: bool) -> list[list[Entry]]:
        """Give these nodes their children, and search those. Returns each child's entry, if it has one."""
        job, parents, born = self._job, np.array([entry.node for entry in wanted]), 1 + 2 * len(self._first_children)
        if len(self._nodes.sums) < born + 2 * len(parents):
            self._nodes = Nodes(*(np.resize(own, (2 * born + 2 * len(parents), *own.shape[1:])) for own in self._nodes))
        _make_children(self._nodes, parents, born)
        self._history.append(Routes(parents, self._nodes.tests.take(parents), self._categories[: self._named]))

        rows = self._nodes.sums[born : born + 2 * len(parents), ROWS].tolist()
        children, families = [], []
        for number, (_, depth, place_in_level, parent) in enumerate(wanted):
            first = self._first_children[parent] = born + 2 * number
            children += [(depth + 1, 2 * place_in_level + branch, first + branch) for branch in (LEFT, RIGHT)]
            smaller, larger = (first, first + 1) if rows[2 * number] <= rows[2 * number + 1] else (first + 1, first)
            if is_last or depth + 1 == job.max_depth or rows[larger - born] < job.min_split_rows:
                self._release(parent)
            elif parent in self._held:
                families.append(Family(smaller, depth + 1, larger, self._held.pop(parent)))
            else:
                families += [Family(smaller, depth + 1), Family(larger, depth + 1)]
        if families:
            self._search(self._count([family.counted for family in families]), families)
        return self._entries(children)

    def _count(self, nodes: list[int]) -> Array:
        request = Request(self._history, np.array(nodes), self._cells)
        counted = self._stage.sum(partial(count_histograms, job=self._job, draw=self._draw, request=request))
        self._stats.update(avc_bytes=counted.nbytes * self._stage.workers, levels=1)
        return counted

    def _search(self, counted: Array, families: list[Family]) -> None:
        job = self._job
        table = np.array([(own.counted, own.sibling, self._hold(own), own.parent_slot) for own in families])
        self._held |= {own.sibling: own.parent_slot for own in families if own.sibling != NO_NODE}
        hands = min(len(self._desks), len(families), -(-counted.size // LEAST_SHARED_SUMS))
        shares = [slice(len(table) * hand // hands, len(table) * (hand + 1) // hands) for hand in range(hands)]

        def search_share(desk: Desk, own: slice) -> Array:
            named = allocate((2 * len(table[own]) * job.most_levels,), np.int32)
            facts = job.book, job.rules, job.min_split_rows, desk._replace(discount=self._discount), self._nodes
            return named[: _search(*facts, counted[own], table[own], self._pool, named)]

        for own, named in zip(shares, self._crew.help(search_share, self._desks, shares), strict=True):
            if len(named):
                self._keep_categories(table[own, [COUNTED, SIBLING]].ravel(), named)

    def _keep_categories(self, nodes: Array, named: Array) -> None:
        """Add to the tree's those that the tests of some nodes name."""
        if len(self._categories) < (stop := self._named + len(named)):
            self._categories = np.resize(self._categories, 2 * stop)
        self._categories[self._named : stop] = named
        for end in ("first_category", "stop_category"):
            self._nodes.tests[end][nodes[nodes != NO_NODE]] += self._named
        self._named = stop

    def _entries(self, places: Sequence[tuple[int, int, int]]) -> list[list[Entry]]:
        """For consecutive nodes. One that cannot be split has none, and gives up its histogram."""
        tests = self._nodes.tests[places[0][-1] :][: len(places)]
        gains = np.where(tests["gain"] == NO_GAIN, -np.inf, self._gains(tests)).tolist()
        least, entries = self._job.least_gain, []
        for gain, (depth, place_in_level, node) in zip(gains, places, strict=True):
            entries.append([Entry(-gain, depth, place_in_level, node)] if gain >= least else [])
            if gain < least or depth + 1 == self._job.max_depth:
                self._release(node)
        return entries

    def _gains(self, tests: Array) -> Array:
        return real_gain(self._scale, tests["gain"] + tests["discount"])

    def _hold(self, family: Family) -> int:
        """A slot for the counted node's histogram, if its children may be searched."""
        if family.depth + 1 == self._job.max_depth:
            return NO_SLOT
        if not self._free:
            self._release(next(iter(self._held)))  # the one that has waited longest
        return self._held.setdefault(family.counted, self._free.pop())

    def _release(self, node: int) -> None:
        if node in self._held:
            self._free.append(self._held.pop(node))

    def _finished(self, taken: set[int]) -> Grown:
        ids, inner = [0], []
        for number, node in enumerate(ids):  # breadth first
            if node in taken:
                inner.append(number)
                ids += self._first_children[node], self._first_children[node] + 1
        records, nodes = Records(1), np.array(ids)
        sums, tests = self._nodes.sums[nodes], self._nodes.tests.take(nodes[inner])
        records.add(
            np.arange(len(ids)), sums[:, ROWS], sums[:, WEIGHT] / self._scale["weight"], sums[:, [LANES + ABOVE]]
        )
        gains = self._gains(tests)
        records.add_splits(Routes(np.array(inner, np.int64), tests, self._categories[: self._named]), gains, gains)
        return Grown(records.to_piece(self._job, []), self._history, nodes)


@kernel
def _make_children(nodes: Nodes, parents: Array, born: int) -> None:
    for number, parent in enumerate(parents):
        first, left = born + 2 * number, nodes.lefts[parent]
        copy(nodes.sums[first + LEFT], left)
        copy(nodes.sums[first + RIGHT], nodes.sums[parent])
        add(nodes.sums[first + RIGHT], left, -1.0)
        nodes.tests[parent]["heaviest"] = heavier_side(left, nodes.sums[parent])
        for branch in (LEFT, RIGHT):
            nodes.paths[first + branch] = child_path(nodes.paths[parent], branch)
            nodes.tests[first + branch]["gain"] = NO_GAIN


@kernel
def _search(
    book: Codebook,
    rules: Rules,
    min_split_rows: int,
    desk: Desk,
    nodes: Nodes,
    counted: Array,
    families: Array,
    pool: Array,
    categories: Array,
) -> int:
    """Returns how many categories it named."""
    named = 0
    for number in range(len(families)):
        family = families[number]
        for at in range(COUNTED, SIBLING + (family[SIBLING] != NO_NODE)):
            node, histogram = family[at], counted[number] if at == COUNTED else pool[family[PARENT_SLOT]]
            if at == SIBLING:
                _subtract(histogram.flat, counted[number].flat)
            test, total = nodes.tests[node], nodes.sums[node]
            test["gain"], test["first_category"], test["stop_category"] = NO_GAIN, named, named
            if total[ROWS] >= min_split_rows:
                path, left = nodes.paths[node], nodes.lefts[node]
                search(book, rules, histogram, total, path, desk, test, left, categories)
            named = test["stop_category"]
        if family[SLOT] != NO_SLOT and nodes.tests[family[COUNTED]]["gain"] != NO_GAIN:
            copy(pool[family[SLOT]].flat, counted[number].flat)
    return named


@part
def _subtract(whole: Any, some: Any) -> None:
    for at in range(len(whole)):
        whole[at] -= some[at]
