"""Where each node stands, and what can be said of a model without reading it.

Trees follow one another, each breadth first, so the nodes' counts of children tell it all.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from rainforest.model.tree import LEAF, Tree
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel

GREATEST_GAIN = 1e290  # one may be infinite
PLACE = np.dtype([(name, np.int64) for name in ("tree", "node", "first_child", "depth")])  # nodes count within a tree


class Shape(NamedTuple):
    trees: int = 0
    nodes: int = 0
    leaves: int = 0
    categories: int = 0  # that its nodes name
    leaf_values: int = 0  # that are not 0
    depth: int = 0
    tested: tuple[int, ...] = ()  # the features that its nodes test
    gains: tuple[float, ...] = ()  # of each of those

    @property
    def inputs(self) -> tuple[int, ...]:
        """The features to read. With none tested, one is needed to tell the rows."""
        return self.tested or (0,)


class Numbering:
    """The places of the nodes of consecutive stretches."""

    def __init__(self) -> None:
        self._state = -1, 0, 0, 0, 0

    def __call__(self, stretch: Tree) -> Array:
        places = np.empty(len(stretch.nodes), PLACE)
        self._state = _number(stretch.nodes["children"].copy(), *self._state, places)
        return places

    @property
    def ends_a_tree(self) -> bool:
        _, node, born, _, _ = self._state
        return node == born


@kernel
def _number(
    children: Array, tree: int, node: int, born: int, depth: int, level_end: int, out: Array
) -> tuple[int, int, int, int, int]:
    for at in range(len(children)):
        if node == born:
            tree, node, born, depth, level_end = tree + 1, 0, 1, 0, 1
        if node == level_end:
            depth, level_end = depth + 1, born
        place = out[at]
        place["tree"], place["node"], place["first_child"], place["depth"] = tree, node, born, depth
        node, born = node + 1, born + children[at]
    return tree, node, born, depth, level_end


class Measure:
    """The shape of a model, from its stretches in order."""

    def __init__(self) -> None:
        self.shape, self.numbering = Shape(), Numbering()
        self._gains: Counter[int] = Counter()

    def add(self, stretch: Tree) -> None:
        shape, places, features = self.shape, self.numbering(stretch), stretch.nodes["feature"].copy()
        leaves = np.flatnonzero(features == LEAF)
        gains = np.bincount(features - LEAF, np.minimum(stretch.nodes["gain"], GREATEST_GAIN))[1:]
        own = np.flatnonzero(np.bincount(features - LEAF)[1:])
        self._gains.update(dict(zip(own.tolist(), gains[own].tolist(), strict=True)))
        tested = tuple(sorted(self._gains))
        self.shape = Shape(
            int(places["tree"][-1]) + 1,
            shape.nodes + len(features),
            shape.leaves + len(leaves),
            shape.categories + len(stretch.categories),
            shape.leaf_values + int(np.count_nonzero(stretch.values.take(leaves, axis=0) != 0)),
            max(shape.depth, int(places["depth"].max())),
            tested,
            tuple(map(self._gains.__getitem__, tested)),
        )
