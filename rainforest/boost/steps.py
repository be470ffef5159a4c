"""Adding a tree's leaves to the scores of a block's rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rainforest.data.blocks import Block
from rainforest.data.codebook import Codebook, code_of
from rainforest.grow.job import Job
from rainforest.grow.routing import Placement, Routes, catch_up
from rainforest.model.tree import LEAF, Tree
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel
from rainforest.splits.search import SPLIT


class Steps(NamedTuple):
    """The routes to a tree's leaves, and what those add."""

    history: Sequence[Routes]
    leaves: Array  # ids
    values: Array
    levels: int = 0  # the most of a column, if rows may bring categories that the tree has not seen

    def take(self, placement: Placement, block: Block, book: Codebook, scores: Array) -> None:
        placement = catch_up(placement, block, book, self.history, self.levels)
        _add(placement.rows, placement.ranges[self.leaves], self.values, scores)


def steps_of(tree: Tree, job: Job) -> Steps:
    """For any rows, from the root. They go just as they will in prediction."""
    inner, leaves = tree.inner, np.flatnonzero(tree.nodes["feature"] == LEAF)
    nodes, tests = tree.nodes[inner], np.zeros(len(inner), SPLIT)
    tests["column"], tests["left_key"], tests["children"] = nodes["feature"], nodes["threshold"], nodes["children"]
    tests["missing"] = tree.missing_branches()[inner]
    tests["first_category"], tests["stop_category"] = tree.category_starts[inner], tree.category_starts[inner + 1]
    tests["heaviest"] = nodes["heaviest"]
    _write_codes(job.book, tests)
    routes = Routes(inner, tests, tree.categories << 1 | tree.branches)
    return Steps([routes], leaves, tree.values[leaves, 0], job.most_levels)


@kernel
def _write_codes(book: Codebook, tests: Array) -> None:
    for test in tests:
        test["left_code"] = test["right_code"] = code_of(book, test["column"], test["left_key"])


@kernel
def _add(rows: Array, ranges: Array, values: Array, scores: Array) -> None:
    for leaf in range(len(values)):
        value = values[leaf]
        for row in rows[ranges[leaf, 0] : ranges[leaf, 1]]:
            scores[row] += value
