"""What can be said of a tree without reading it, and so what reading it will take."""

from typing import NamedTuple

import numpy as np

from rainforest.model.tree import LEAF, Tree
from rainforest.runtime.arrays import offsets


class Shape(NamedTuple):
    nodes: int = 0
    leaves: int = 0
    categories: int = 0  # that its nodes name
    leaf_values: int = 0  # that are not 0
    depth: int = 0
    rows: int = 0
    tested: tuple[int, ...] = ()  # the features that its nodes test


class Measure:
    """The shape of a tree, from its stretches in order."""

    def __init__(self) -> None:
        self.shape = Shape()
        self.born = 1
        self._level_end = 1

    def add(self, stretch: Tree) -> None:
        shape, features = self.shape, stretch.nodes["feature"]
        born_before, depth = self.born + offsets(stretch.nodes["children"]), shape.depth
        while self._level_end <= shape.nodes + len(features):
            next_end = int(born_before[self._level_end - shape.nodes])
            if next_end <= self._level_end:
                break
            self._level_end, depth = next_end, depth + 1
        self.born = int(born_before[-1])
        self.shape = Shape(
            shape.nodes + len(features),
            shape.leaves + int(np.count_nonzero(features == LEAF)),
            shape.categories + len(stretch.categories),
            shape.leaf_values + int(np.count_nonzero(stretch.values[features == LEAF])),
            depth,
            shape.rows or int(stretch.nodes["rows"][0]),
            tuple(sorted({*shape.tested, *np.unique(features).tolist()} - {LEAF})),
        )
