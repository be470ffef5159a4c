"""Sending rows down a tree."""

import numpy as np
from numba import uint8, uint64

from rainforest.data.codebook import last_at_most
from rainforest.data.keys import HIGHEST_KEY
from rainforest.data.schema import Column
from rainforest.data.source import Batch
from rainforest.model.inputs import comparable_keys
from rainforest.model.tree import LEAF, UNSEEN, Tree
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel

TILE_ROWS = 64  # walked together, so that their waits on memory overlap

STEP = np.dtype(
    [
        ("threshold", np.int64),
        ("first_child", np.uint32),  # a leaf leads back to itself, so the walk needs no branch
        ("input", np.uint32),
        ("missing", np.uint8),
        ("heavier", np.uint8),
        ("categorical", np.bool_),
    ],
    align=True,
)


class Walker:
    """Finds the leaves of one tree. It reads only the columns that the tree tests."""

    def __init__(self, tree: Tree, features: list[Column]) -> None:
        nodes, inner = tree.nodes, tree.nodes["feature"] != LEAF
        used, inputs = np.unique(nodes["feature"][inner], return_inverse=True)
        self.columns = [features[number] for number in used]
        self._tree = tree
        self._steps = steps = np.zeros(len(nodes), STEP)
        steps["first_child"] = np.where(inner, nodes["first_child"], np.arange(len(nodes)))
        steps["input"][inner] = inputs
        steps["heavier"] = tree.heavier_branches()
        steps["missing"] = np.where(nodes["missing"] == UNSEEN, steps["heavier"], nodes["missing"]) * inner
        steps["threshold"] = np.where(inner, nodes["threshold"], HIGHEST_KEY)
        steps["categorical"] = np.diff(tree.category_starts) > 0

    def leaves(self, batch: Batch) -> Array:
        reached = np.zeros(batch.rows, np.uint32)
        if not self.columns:
            return reached
        keys = allocate((len(self.columns), batch.rows), np.int64)
        missing = np.zeros(keys.shape, bool)
        for at, column in enumerate(self.columns):
            with batch.column(column.name) as array:
                keys[at], absent = comparable_keys(array, column)
            if absent is not None:
                missing[at] = absent
        _walk(
            self._steps, self._tree.category_starts, self._tree.categories, self._tree.branches, keys, missing, reached
        )
        return reached


@kernel
def _walk(
    steps: Array, starts: Array, categories: Array, branches: Array, keys: Array, missing: Array, at: Array
) -> None:
    """Move each row's node in `at` down to its leaf."""
    for first in range(0, len(at), TILE_ROWS):
        moved = True
        while moved:
            moved = False
            for row in range(uint64(first), uint64(min(first + TILE_ROWS, len(at)))):
                node = at[row]
                step = steps[node]
                key = keys[step["input"], row]
                branch = uint8(key > step["threshold"])
                if step["categorical"]:
                    found = starts[node] + last_at_most(categories[starts[node] : starts[node + 1]], key)
                    branch = uint8(branches[found]) if categories[found] == key else step["heavier"]
                at[row] = step["first_child"] + (step["missing"] if missing[step["input"], row] else branch)
                moved |= at[row] != node
