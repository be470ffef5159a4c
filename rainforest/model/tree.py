"""A finished tree, as flat arrays. Nodes are numbered breadth first from the root, 0; siblings are neighbours."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rainforest.data.buffers import to_arrow
from rainforest.data.schema import Column
from rainforest.runtime.arrays import Array, batches, join_records, offsets, runs

LEAF = -1
LEFT, RIGHT, UNSEEN = 0, 1, -1  # branches
CATEGORIES_AT_ONCE = 1 << 18

NODE = np.dtype(
    [
        ("feature", np.int32),  # LEAF at a leaf
        ("children", np.int32),  # 0 at a leaf. If over 2, each category has one, in order; missing values have the last
        ("threshold", np.int64),  # the key of the greatest value that goes left; HIGHEST_KEY for "is missing"
        ("heaviest", np.int32),  # the branch of whatever the node never saw: the first with the most weight
        ("missing", np.int8),  # the branch of missing values; UNSEEN if the node had none
        ("rows", np.int64),
        ("weight", np.float64),
        ("gain", np.float64),
        ("worth", np.float64),  # for pruning; it is not saved
        ("first_child", np.int64),  # while nodes are in order of arrival; nor is this
    ],
    align=True,
)


class Tree(NamedTuple):
    """A whole tree, or a *stretch* of consecutive nodes. In a forest, that may run on into the next trees."""

    nodes: Array
    values: Array  # nodes x classes, the shares of the weight; or nodes x 1, the mean
    category_starts: Array  # node n saw categories[category_starts[n]:category_starts[n + 1]], which are sorted
    categories: Array  # int32 positions among the feature's levels
    branches: Array  # int8, the branch of each

    @property
    def inner(self) -> Array:
        return np.flatnonzero(self.nodes["feature"] != LEAF)

    def missing_branches(self) -> Array:
        """The branch that each node gives a missing value, whether or not it saw any."""
        nodes = self.nodes
        return np.where(nodes["missing"] == UNSEEN, nodes["heaviest"], nodes["missing"] * (nodes["children"] - 1))

    def category_features(self) -> Array:
        """The feature of each of `categories`."""
        return np.repeat(self.nodes["feature"], np.diff(self.category_starts))

    def take(self, places: Array) -> Tree:
        starts, stops = self.category_starts[places], self.category_starts[places + 1]
        named = runs(starts, stops) if len(self.categories) else slice(0)
        values = self.values.take(places, axis=0)
        return Tree(
            self.nodes.take(places), values, offsets(stops - starts), self.categories[named], self.branches[named]
        )

    def only(self, kept: Array, inner: Array) -> Tree:
        """The `kept` nodes, as leaves unless they are `inner`."""
        tree, leaves = self.take(np.flatnonzero(kept)), ~inner[kept]
        blanks = {"feature": LEAF, "missing": UNSEEN} | dict.fromkeys(("threshold", "children", "heaviest", "gain"), 0)
        for name, blank in blanks.items():
            tree.nodes[name][leaves] = blank
        sizes = np.diff(tree.category_starts)
        named = np.repeat(~leaves, sizes)
        return Tree(tree.nodes, tree.values, offsets(sizes * ~leaves), tree.categories[named], tree.branches[named])

    def stretch(self, start: int, stop: int) -> Tree:
        starts = self.category_starts[start : stop + 1]
        named = slice(starts[0], starts[-1])
        own = slice(start, stop)
        return Tree(self.nodes[own], self.values[own], starts - starts[0], self.categories[named], self.branches[named])


def join_stretches(stretches: Sequence[Tree]) -> Tree:
    nodes, values, starts, categories, branches = zip(*stretches, strict=True)
    return Tree(
        join_records(nodes),
        np.concatenate(values),
        offsets(np.concatenate([np.diff(own) for own in starts])),
        np.concatenate(categories),
        np.concatenate(branches),
    )


class UsedLevels:
    """Features with only the levels that some node names."""

    def __init__(self, features: list[Column], pieces: Iterable[Tree]) -> None:
        self._firsts = offsets([0 if column.levels is None else len(column.levels) for column in features])
        used = np.zeros(self._firsts[-1], bool)
        for piece in pieces if len(used) else ():
            for some in batches(np.diff(piece.category_starts), CATEGORIES_AT_ONCE):
                used[self._places(piece.stretch(some.start, some.stop))] = True
        self._positions = np.empty(len(used), np.int32)
        self.features = []
        for column, (start, stop) in zip(features, itertools.pairwise(self._firsts), strict=True):
            self._positions[start:stop] = np.where(
                used[start:stop], np.cumsum(used[start:stop], dtype=np.int32) - 1, -1
            )
            levels = None if column.levels is None else column.levels.filter(to_arrow(used[start:stop]))
            self.features.append(replace(column, levels=levels))

    def positions(self, feature: int) -> Array:
        """The place of each of a feature's levels among those that are used, or -1."""
        return self._positions[self._firsts[feature] : self._firsts[feature + 1]]

    def renumber(self, stretch: Tree) -> Tree:
        """The nodes in the terms of those features."""
        return stretch._replace(categories=self._positions[self._places(stretch)])

    def _places(self, stretch: Tree) -> Array:
        return self._firsts[stretch.category_features()] + stretch.categories
