"""The classes' shares in each leaf. Only those above 0 are held, since a deep tree's leaves have one or two each."""

import numpy as np

from rainforest.model.file import ModelFile
from rainforest.model.shape import Shape
from rainforest.model.tree import LEAF
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel


def shares_bytes(shape: Shape) -> int:
    return 8 * shape.nodes + 10 * shape.leaf_values


class LeafShares:
    def __init__(self, file: ModelFile) -> None:
        shape = file.header.shape
        self._width = len(file.header.target.levels or ())
        self._starts = np.zeros(shape.nodes + 1, np.int64)  # node n has those from starts[n] to starts[n + 1]
        self._classes, self._shares = np.empty(shape.leaf_values, np.uint16), np.empty(shape.leaf_values)
        first = 0
        for stretch in file.stretches():
            held = (stretch.values != 0) & (stretch.nodes["feature"] == LEAF)[:, None]
            self._starts[first + 1 :][: len(held)] = self._starts[first] + np.cumsum(held.sum(axis=1))
            own = slice(self._starts[first], self._starts[first + len(held)])
            self._classes[own], self._shares[own] = np.nonzero(held)[1], stretch.values[held]
            first += len(held)

    def of(self, leaves: Array) -> Array:
        """Classes x leaves."""
        shares = allocate((self._width, len(leaves)), np.float64)
        shares.fill(0)
        _spread(self._starts, self._classes, self._shares, leaves, shares)
        return shares


@kernel
def _spread(starts: Array, classes: Array, shares: Array, leaves: Array, out: Array) -> None:
    for row, leaf in enumerate(leaves):
        for at in range(starts[leaf], starts[leaf + 1]):
            out[classes[at], row] = shares[at]
