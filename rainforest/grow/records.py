"""The nodes that have been settled, in order of arrival, and the finished tree that they make."""

from dataclasses import dataclass, field

import numpy as np

from rainforest.data.codebook import Codebook
from rainforest.data.keys import HIGHEST_KEY, midpoints
from rainforest.data.schema import Column
from rainforest.grow.frontier import Frontier
from rainforest.grow.routing import Routes
from rainforest.model.tree import LEAF, NODE, UNSEEN, Tree, first_children
from rainforest.runtime.arrays import Array, offsets, runs
from rainforest.splits.scales import mean_targets
from rainforest.splits.search import SPLIT
from rainforest.splits.sums import LANES, WEIGHT, Layout


@dataclass
class Records:
    """Lists of arrays, a batch of nodes at a time. Ids count up from 0 as nodes are born."""

    born: int
    ids: list[Array] = field(default_factory=list)
    rows: list[Array] = field(default_factory=list)
    weights: list[Array] = field(default_factory=list)
    values: list[Array] = field(default_factory=list)
    history: list[Routes] = field(default_factory=list)
    first_children: list[Array] = field(default_factory=list)
    gains: list[Array] = field(default_factory=list)

    def add_nodes(self, nodes: Frontier, layout: Layout) -> None:
        self.ids.append(nodes.ids)
        self.rows.append(nodes.rows)
        self.weights.append(nodes.weights)
        if layout.regression:
            self.values.append(mean_targets(nodes.scales, nodes.sums, nodes.extents)[:, None])
        else:
            self.values.append(nodes.sums[:, LANES:] / nodes.sums[:, WEIGHT, None])

    def add_splits(self, routes: Routes, gains: Array) -> None:
        self.history.append(routes)
        self.gains.append(gains)
        self.first_children.append(self.born + 2 * np.arange(len(gains)))
        self.born += 2 * len(gains)

    def graft(self, subtrees: "Records", roots: Array) -> None:
        """Take over records whose first ids stand for these nodes of ours."""
        new_ids = np.append(roots, self.born + np.arange(subtrees.born - len(roots)))
        self.born += subtrees.born - len(roots)
        self.ids += [new_ids[ids] for ids in subtrees.ids]
        self.history += [routes._replace(parents=new_ids[routes.parents]) for routes in subtrees.history]
        self.first_children += [new_ids[ids] for ids in subtrees.first_children]
        self.rows += subtrees.rows
        self.weights += subtrees.weights
        self.values += subtrees.values
        self.gains += subtrees.gains


def assemble(records: Records, book: Codebook, features: list[Column]) -> Tree:
    """Number the nodes by the tree's shape, breadth first, and turn each pair of keys into a threshold."""
    ids, routes = np.concatenate(records.ids), _joined(records.history)
    nodes = np.zeros(records.born, NODE)
    nodes["rows"][ids], nodes["weight"][ids] = np.concatenate(records.rows), np.concatenate(records.weights)
    values = np.empty((records.born, records.values[0].shape[1]))
    values[ids] = np.concatenate(records.values)

    nodes["feature"], nodes["missing"] = LEAF, UNSEEN
    category_runs = np.zeros((2, records.born), np.int64)
    if records.history:
        parents, tests = routes.parents, routes.tests
        nodes["first_child"][parents] = np.concatenate(records.first_children)
        nodes["gain"][parents] = np.concatenate(records.gains)
        nodes["feature"][parents], nodes["missing"][parents] = tests["column"], tests["missing"]
        nodes["threshold"][parents] = _thresholds(tests, book, features)
        category_runs[:, parents] = tests["first_category"], tests["stop_category"]

    order = _breadth_first(nodes)
    nodes, (starts, stops) = nodes[order], category_runs[:, order]
    nodes["first_child"] = first_children(nodes["feature"])
    categories = routes.categories[runs(starts, stops)]
    return Tree(
        nodes, values[order], offsets(stops - starts), categories[:, 0].copy(), categories[:, 1].astype(np.int8)
    )


def _joined(history: list[Routes]) -> Routes:
    empty = Routes(np.empty(0, np.int64), np.empty(0, SPLIT), np.empty((0, 2), np.int32))
    joined = Routes(*map(np.concatenate, zip(empty, *history, strict=True)))
    starts = offsets([len(routes.categories) for routes in history])[:-1]
    for end in ("first_category", "stop_category"):
        joined.tests[end] += np.repeat(starts, [len(routes.tests) for routes in history])
    return joined


def _breadth_first(nodes: Array) -> Array:
    levels = [np.zeros(1, np.int64)]
    while len(firsts := nodes["first_child"][levels[-1][nodes["feature"][levels[-1]] != LEAF]]):
        levels.append(np.stack([firsts, firsts + 1], axis=1).ravel())
    return np.concatenate(levels)


def _thresholds(tests: Array, book: Codebook, features: list[Column]) -> Array:
    thresholds = np.full(len(tests), HIGHEST_KEY)
    between_values = ~book.categorical[tests["column"]] & (tests["left_key"] != HIGHEST_KEY)
    for column in np.unique(tests["column"][between_values]):
        own = np.flatnonzero(between_values & (tests["column"] == column))
        if book.binned[column]:  # the last key of the left bin; codes count segments from 1
            thresholds[own] = book.segments_of(column)["key"][tests["left_code"][own]] - 1
        else:
            thresholds[own] = midpoints(tests["left_key"][own], tests["right_key"][own], features[column].type)
    return thresholds
