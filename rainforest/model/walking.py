"""Sending rows down a tree."""

from collections.abc import Callable

import numpy as np
from numba import uint32, uint64

from rainforest.data.codebook import last_at_most
from rainforest.data.keys import HIGHEST_KEY, Keys
from rainforest.data.schema import Column
from rainforest.data.sources.pieces import Batch
from rainforest.data.vocabulary import Vocabulary
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.inputs import comparable_keys
from rainforest.model.tree import LEAF, LEFT, UNSEEN, Tree, heaviest_branches
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel

TILE_ROWS = 64  # walked together, so that their waits on memory overlap

STEP = np.dtype(
    [
        ("threshold", np.int64),  # for a test of categories, where they start
        ("first_child", np.uint32),  # a leaf leads back to itself, so the walk needs no branch
        ("categories", np.uint32),  # how many
        ("heaviest", np.uint32),  # the branch of whatever the node never saw
        ("input", np.uint16),
        ("missing", np.int8),  # a branch, or UNSEEN
        ("multiway", np.bool_),
    ],
    align=True,
)


def walker_bytes(header: Header) -> int:
    levels = sum(len(column.levels) for column in header.features if column.levels is not None)
    return (
        header.shape.nodes * (STEP.itemsize + (24 if header.target.levels is None else 18))
        + 4 * header.shape.categories
        + 16 * levels
    )


def walking_bytes(tested: list[Column]) -> int:
    """For each row of a batch: its keys, and the work on one column."""
    return 9 * len(tested) + (160 if any(column.levels is not None for column in tested) else 48)


class Walker:
    """Finds the leaves of one tree, and knows what each predicts. It reads only the columns that the tree tests."""

    def __init__(self, file: ModelFile) -> None:
        features, target, _, shape = file.header
        self.outcomes: Array = np.empty(
            shape.nodes, np.float64 if target.levels is None else np.uint16
        )  # or class positions
        self._columns = [features[number] for number in shape.tested]
        self._vocabularies = [None if own.levels is None else Vocabulary.of(own.levels) for own in self._columns]
        self._steps = steps = np.zeros(shape.nodes, STEP)
        self._categories = np.empty(shape.categories, np.int32)  # category << 1 | branch
        children, weights = np.empty(shape.nodes, np.int32), np.empty(shape.nodes)
        first = first_category = 0
        for stretch in file.stretches():
            own = slice(first, first + len(stretch.nodes))
            _write_steps(stretch, first, first_category, np.array(shape.tested), steps[own])
            self._categories[first_category:][: len(stretch.categories)] = stretch.categories << 1 | stretch.branches
            self.outcomes[own] = stretch.values[:, 0] if target.levels is None else stretch.values.argmax(axis=1)
            children[own], weights[own] = stretch.nodes["children"], stretch.nodes["weight"]
            first, first_category = own.stop, first_category + len(stretch.categories)
        steps["heaviest"] = heaviest_branches(children, weights)

    def leaves(self, batch: Batch) -> tuple[Array, int]:
        """Each row's leaf, and how many rows met a node that never saw their category, or a missing value."""

        def keys_of(at: int) -> Keys:
            with batch.column(self._columns[at].name) as array:
                return comparable_keys(array, self._columns[at], self._vocabularies[at])

        return self.walk(batch.rows, keys_of)

    def walk(self, rows: int, keys_of: Callable[[int], Keys]) -> tuple[Array, int]:
        """The same, given the keys of each of the tested columns."""
        reached, unseen = np.zeros(rows, np.uint32), np.zeros(rows, bool)
        if not self._columns:
            return reached, 0
        keys = allocate((len(self._columns), rows), np.int64)
        missing = np.zeros(keys.shape, bool)
        for at in range(len(keys)):
            keys[at], absent = keys_of(at)
            if absent is not None:
                missing[at] = absent
        _walk(self._steps, self._categories, keys, missing, reached, unseen)
        return reached, int(np.count_nonzero(unseen))


def _write_steps(stretch: Tree, first: int, first_category: int, tested: Array, steps: Array) -> None:
    nodes, inner = stretch.nodes, stretch.nodes["feature"] != LEAF
    steps["first_child"] = np.where(inner, nodes["first_child"], first + np.arange(len(nodes)))
    steps["input"] = np.searchsorted(tested, nodes["feature"])
    steps["missing"] = np.where(inner, nodes["missing"], LEFT)
    steps["multiway"] = nodes["children"] > 2
    steps["categories"] = np.diff(stretch.category_starts)
    thresholds = np.where(inner, nodes["threshold"], HIGHEST_KEY)
    steps["threshold"] = np.where(steps["categories"], first_category + stretch.category_starts[:-1], thresholds)


@kernel
def _walk(steps: Array, categories: Array, keys: Array, missing: Array, at: Array, unseen: Array) -> None:
    """Move each row's node in `at` down to its leaf, and mark it in `unseen` if it brings a node something new."""
    for first in range(0, len(at), TILE_ROWS):
        moved = True
        while moved:
            moved = False
            for row in range(uint64(first), uint64(min(first + TILE_ROWS, len(at)))):
                node = at[row]
                step = steps[node]
                key = keys[step["input"], row]
                branch, is_new = uint32(key > step["threshold"]), False
                if_missing = uint32(step["missing"])
                if step["categories"]:
                    named = categories[step["threshold"] : step["threshold"] + step["categories"]]
                    place = last_at_most(named, key << 1 | 1)
                    is_new = named[place] >> 1 != key
                    branch = uint32(place if step["multiway"] else named[place] & 1)
                    if_missing = uint32(step["categories"] if step["multiway"] else if_missing)
                if missing[step["input"], row]:
                    branch, is_new = if_missing, step["missing"] == UNSEEN
                at[row] = step["first_child"] + (step["heaviest"] if is_new else branch)
                unseen[row] |= is_new
                moved |= at[row] != node
