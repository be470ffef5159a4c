"""A finished tree, as flat arrays. Nodes are numbered breadth first from the root, 0; siblings are neighbours."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rainforest.data.buffers import to_arrow
from rainforest.data.schema import Column
from rainforest.runtime.arrays import Array

LEAF = -1
LEFT, RIGHT, UNSEEN = 0, 1, -1  # branches

NODE = np.dtype(
    [
        ("feature", np.int32),  # LEAF at a leaf
        ("first_child", np.int32),
        ("threshold", np.int64),  # the key of the greatest value that goes left; HIGHEST_KEY for "is missing"
        ("missing", np.int8),  # the branch of missing values; UNSEEN if the node had none
        ("rows", np.int64),
        ("weight", np.float64),
        ("gain", np.float64),
    ],
    align=True,
)


def first_children(features: Array) -> Array:
    """Each node's first child, which follows from which nodes are leaves; 0 at a leaf."""
    inner = features != LEAF
    return np.where(inner, 2 * np.cumsum(inner) - 1, 0)


class Tree(NamedTuple):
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
        return np.append(-1, self.inner.repeat(2))

    def depths(self) -> Array:
        inner_before = np.append(0, np.cumsum(self.nodes["feature"] != LEAF))
        level_ends = [0, 1]
        while level_ends[-1] < len(self.nodes):
            level_ends.append(1 + 2 * inner_before[level_ends[-1]])
        return np.repeat(np.arange(len(level_ends) - 1), np.diff(level_ends))

    def heavier_branches(self) -> Array:
        """For each node, the branch of whatever it never saw: the child with more weight, or else the left."""
        first = self.nodes["first_child"][self.inner]
        heavier = np.zeros(len(self.nodes), np.int8)
        heavier[self.inner] = self.nodes["weight"][first + RIGHT] > self.nodes["weight"][first + LEFT]
        return heavier

    def category_features(self) -> Array:
        """The feature of each of `categories`."""
        return np.repeat(self.nodes["feature"], np.diff(self.category_starts))

    def without_unused_levels(self, features: list[Column]) -> tuple[list[Column], "Tree"]:
        """The features with only the levels that some node names, and this tree in their terms."""
        owners, categories, kept = self.category_features(), self.categories.copy(), []
        for number, feature in enumerate(features):
            if feature.levels is not None:
                own = owners == number
                used, categories[own] = np.unique(categories[own], return_inverse=True)
                feature = replace(feature, levels=feature.levels.take(to_arrow(used)))
            kept.append(feature)
        return kept, self._replace(categories=categories)
