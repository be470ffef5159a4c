"""A finished tree, as flat arrays. Nodes are numbered breadth first from the root, 0; siblings are neighbours."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rainforest.data.buffers import to_arrow
from rainforest.data.schema import Column
from rainforest.runtime.arrays import Array, batches, offsets, runs
from rainforest.runtime.jit import kernel

LEAF = -1
LEFT, RIGHT, UNSEEN = 0, 1, -1  # branches
CATEGORIES_AT_ONCE = 1 << 18

NODE = np.dtype(
    [
        ("feature", np.int32),  # LEAF at a leaf
        ("first_child", np.uint32),
        ("threshold", np.int64),  # the key of the greatest value that goes left; HIGHEST_KEY for "is missing"
        ("missing", np.int8),  # the branch of missing values; UNSEEN if the node had none
        ("children", np.int32),  # 0 at a leaf. If over 2, each category has one, in order; missing values have the last
        ("rows", np.int64),
        ("weight", np.float64),
        ("gain", np.float64),
        ("worth", np.float64),  # for pruning; it is not saved
    ],
    align=True,
)


def heaviest_branches(children: Array, weights: Array) -> Array:
    """For each node of a whole tree, the branch of whatever it never saw: the first child with the most weight."""
    branches = np.zeros(len(children), np.uint32)
    _find_heaviest(np.ascontiguousarray(children), np.ascontiguousarray(weights), branches)
    return branches


@kernel
def _find_heaviest(children: Array, weights: Array, branches: Array) -> None:
    first = 1
    for node in range(len(children)):
        for branch in range(children[node]):
            if weights[first + branch] > weights[first + branches[node]]:
                branches[node] = branch
        first += children[node]


class Tree(NamedTuple):
    """A whole tree, or a *stretch* of its nodes."""

    nodes: Array
    values: Array  # nodes x classes, the shares of the weight; or nodes x 1, the mean
    category_starts: Array  # node n saw categories[category_starts[n]:category_starts[n + 1]], which are sorted
    categories: Array  # int32 positions among the feature's levels
    branches: Array  # int8, the branch of each

    @property
    def inner(self) -> Array:
        return np.flatnonzero(self.nodes["feature"] != LEAF)

    def parents(self) -> Array:
        """Each node's parent; -1 for the root."""
        return np.append(-1, np.repeat(np.arange(len(self.nodes)), self.nodes["children"]))[: len(self.nodes)]

    def depths(self) -> Array:
        """Of a tree, or of its first nodes."""
        born_before, level_ends = offsets(self.nodes["children"]), [0, 1]
        while level_ends[-1] < len(self.nodes):
            level_ends.append(1 + born_before[level_ends[-1]])
        return np.repeat(np.arange(len(level_ends) - 1), np.diff(level_ends))[: len(self.nodes)]

    def category_features(self) -> Array:
        """The feature of each of `categories`."""
        return np.repeat(self.nodes["feature"], np.diff(self.category_starts))

    def only(self, kept: Array, inner: Array) -> "Tree":
        """The `kept` nodes, as leaves unless they are `inner`."""
        nodes, leaves = self.nodes[kept], ~inner[kept]
        for name, blank in {"feature": LEAF, "missing": UNSEEN, "threshold": 0, "children": 0, "gain": 0}.items():
            nodes[name][leaves] = blank
        starts, sizes = self.category_starts[:-1][kept], np.diff(self.category_starts)[kept] * ~leaves
        named = runs(starts, starts + sizes)
        return Tree(nodes, self.values[kept], offsets(sizes), self.categories[named], self.branches[named])

    def stretch(self, start: int, stop: int) -> "Tree":
        starts = self.category_starts[start : stop + 1]
        named = slice(starts[0], starts[-1])
        own = slice(start, stop)
        return Tree(self.nodes[own], self.values[own], starts - starts[0], self.categories[named], self.branches[named])


def join_stretches(stretches: Sequence[Tree]) -> Tree:
    nodes, values, starts, categories, branches = zip(*stretches, strict=True)
    return Tree(
        np.concatenate(nodes, dtype=NODE),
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
