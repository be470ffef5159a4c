"""The nodes that one grower has settled, in order of arrival, and the piece of the tree that they make."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from rainforest.data.keys import HIGHEST_KEY, midpoints
from rainforest.grow.frontier import Frontier
from rainforest.grow.job import Job
from rainforest.grow.routing import Routes
from rainforest.model.tree import LEAF, NODE, UNSEEN, Tree
from rainforest.runtime.arrays import Array, allocate, join_records, offsets, runs
from rainforest.splits.sums import Layout

# The feature of a node that is a root of another piece. Its threshold is that piece's number, and its first child is
# its place there.
HANDED_ON = LEAF - 1


@dataclass
class Records:
    """Lists of arrays, a batch of nodes at a time. Ids count up from 0 as nodes are born."""

    born: int
    nbytes: int = 0  # roughly
    ids: list[Array] = field(default_factory=list)
    rows: list[Array] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)
    values: list[Array] = field(default_factory=list)
    history: list[Routes] = field(default_factory=list)
    gains: list[Array] = field(default_factory=list)
    worths: list[Array] = field(default_factory=list)
    bottlenecks: Array = field(default_factory=lambda: np.empty(0))  # the greatest of the splits', sorted

    def add_nodes(self, nodes: Frontier, layout: Layout) -> None:
        self.add(nodes.ids, nodes.rows.copy(), nodes.weights, nodes.reviewed(layout).values)

    def add(self, ids: Array, rows: Array, weights: Array, values: Array) -> None:
        self.ids.append(ids)
        self.rows.append(rows)
        self.weights.append(weights)
        self.values.append(values)
        self.nbytes += 2 * values.nbytes + NODE.itemsize * len(ids)

    def add_splits(self, routes: Routes, gains: Array, worths: Array) -> None:
        self.history.append(routes)
        self.gains.append(gains)
        self.worths.append(worths)
        self.born += int(routes.tests["children"].sum())
        self.nbytes += routes.tests.nbytes + routes.categories.nbytes

    def rank(self, bottlenecks: Array, max_leaves: int | None) -> None:
        """Best first, nodes are split in order of the least gain on their path, their own included."""
        if max_leaves is not None:
            self.bottlenecks = np.sort(np.append(self.bottlenecks, bottlenecks))[1 - max_leaves :]

    def cutoff(self, max_leaves: int | None) -> float:
        return float(self.bottlenecks[0]) if len(self.bottlenecks) + 1 == max_leaves else 0.0

    def snapshot(self) -> Records:
        return replace(self, **{name: copy(value) for name, value in vars(self).items()})

    def to_piece(self, job: Job, heirs: Iterable[tuple[int, Array]]) -> Tree:
        """The nodes by id. `heirs` has the number of each piece that goes on from this, and the ids of its roots."""
        nodes = allocate((self.born,), NODE)
        nodes.view(np.uint8).fill(0)
        nodes["feature"], nodes["missing"] = LEAF, UNSEEN
        values = np.zeros((self.born, job.layout.values))
        for ids, rows, weights, own_values in zip(self.ids, self.rows, self.weights, self.values, strict=True):
            nodes["rows"][ids], nodes["weight"][ids], values[ids] = rows, weights, own_values
        for number, ids in heirs:
            nodes["feature"][ids], nodes["threshold"][ids] = HANDED_ON, number
            nodes["first_child"][ids] = np.arange(len(ids))
        if self.history:
            parents = np.concatenate([routes.parents for routes in self.history])
            tests = join_records([routes.tests for routes in self.history])
            firsts = offsets(tests["children"])
            nodes["first_child"][parents], nodes["children"][parents] = (
                self.born - firsts[-1] + firsts[:-1],
                tests["children"],
            )
            nodes["gain"][parents], nodes["worth"][parents] = np.concatenate(self.gains), np.concatenate(self.worths)
            nodes["feature"][parents], nodes["missing"][parents] = tests["column"], tests["missing"]
            nodes["threshold"][parents], nodes["heaviest"][parents] = _thresholds(tests, job), tests["heaviest"]
        return Tree(nodes, values, *self._categories())

    def _categories(self) -> tuple[Array, Array, Array]:
        named = [routes for routes in self.history if len(routes.categories)]
        counts = np.zeros(self.born, np.int64)
        for parents, tests, _ in named:
            counts[parents] = tests["stop_category"] - tests["first_category"]
        starts = offsets(counts)
        categories, branches = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int8)
        for parents, tests, packed in named:
            own = packed[runs(tests["first_category"], tests["stop_category"])]
            places = runs(starts[parents], starts[parents + 1])
            categories[places], branches[places] = own >> 1, own & 1
        return starts, categories, branches


def _thresholds(tests: Array, job: Job) -> Array:
    book, thresholds = job.book, np.full(len(tests), HIGHEST_KEY)
    columns, lefts, rights = (tests[name].copy() for name in ("column", "left_key", "right_key"))
    between_values = ~book.categorical[columns] & (lefts != HIGHEST_KEY)
    for arrow_type in set(job.types):
        own = np.flatnonzero(between_values & np.array([kind == arrow_type for kind in job.types])[columns])
        thresholds[own] = midpoints(lefts[own], rights[own], arrow_type)
    own = np.flatnonzero(between_values & book.binned[columns])
    # The last key of the left bin. Codes count segments from 1.
    thresholds[own] = book.segments["key"][book.first[columns[own]] + tests["left_code"][own]] - 1
    return thresholds
