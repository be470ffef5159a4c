"""Sending rows down a tree."""

import numpy as np
from numba import uint8, uint64

from rainforest.data.codebook import last_at_most
from rainforest.data.keys import HIGHEST_KEY
from rainforest.data.schema import Column
from rainforest.data.sources.pieces import Batch
from rainforest.data.vocabulary import Vocabulary
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.inputs import comparable_keys
from rainforest.model.tree import LEAF, LEFT, RIGHT, UNSEEN, Tree
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel

TILE_ROWS = 64  # walked together, so that their waits on memory overlap

STEP = np.dtype(
    [
        ("threshold", np.int64),  # for a test of categories, where they start
        ("first_child", np.uint32),  # a leaf leads back to itself, so the walk needs no branch
        ("input", np.uint32),
        ("categories", np.uint32),  # how many
        ("missing", np.int8),
        ("heavier", np.int8),
        ("never_missing", np.bool_),  # in training
    ],
    align=True,
)


def walker_bytes(header: Header) -> int:
    levels = sum(len(column.levels) for column in header.features if column.levels is not None)
    return (
        header.shape.nodes * (STEP.itemsize + (12 if header.target.levels is None else 6))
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
        outweighs_previous, inner = np.empty(shape.nodes, bool), np.empty(shape.nodes, bool)
        first = first_category = 0
        previous_weight = 0.0
        for stretch in file.stretches():
            own, weights = slice(first, first + len(stretch.nodes)), stretch.nodes["weight"]
            _write_steps(stretch, first, first_category, np.array(shape.tested), steps[own])
            self._categories[first_category:][: len(stretch.categories)] = stretch.categories << 1 | stretch.branches
            self.outcomes[own] = stretch.values[:, 0] if target.levels is None else stretch.values.argmax(axis=1)
            outweighs_previous[own] = weights > np.append(previous_weight, weights[:-1])
            inner[own] = stretch.nodes["feature"] != LEAF
            first, first_category, previous_weight = own.stop, first_category + len(stretch.categories), weights[-1]
        steps["heavier"][inner] = outweighs_previous[1 + RIGHT :: 2]
        steps["never_missing"] = steps["missing"] == UNSEEN
        np.copyto(steps["missing"], steps["heavier"], where=steps["never_missing"])

    def leaves(self, batch: Batch) -> tuple[Array, int]:
        """Each row's leaf, and how many rows met a node that never saw their category, or a missing value."""
        reached, unseen = np.zeros(batch.rows, np.uint32), np.zeros(batch.rows, bool)
        if not self._columns:
            return reached, 0
        keys = allocate((len(self._columns), batch.rows), np.int64)
        missing = np.zeros(keys.shape, bool)
        for at, column in enumerate(self._columns):
            with batch.column(column.name) as array:
                keys[at], absent = comparable_keys(array, column, self._vocabularies[at])
            if absent is not None:
                missing[at] = absent
        _walk(self._steps, self._categories, keys, missing, reached, unseen)
        return reached, int(np.count_nonzero(unseen))


def _write_steps(stretch: Tree, first: int, first_category: int, tested: Array, steps: Array) -> None:
    nodes, inner = stretch.nodes, stretch.nodes["feature"] != LEAF
    steps["first_child"] = np.where(inner, nodes["first_child"], first + np.arange(len(nodes)))
    steps["input"] = np.searchsorted(tested, nodes["feature"])
    steps["missing"] = np.where(inner, nodes["missing"], LEFT)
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
                branch, is_new = uint8(key > step["threshold"]), False
                if step["categories"]:
                    named = categories[step["threshold"] : step["threshold"] + step["categories"]]
                    found = named[last_at_most(named, key << 1 | 1)]
                    is_new = found >> 1 != key
                    branch = uint8(step["heavier"] if is_new else found & 1)
                is_missing = missing[step["input"], row]
                at[row] = step["first_child"] + (uint8(step["missing"]) if is_missing else branch)
                unseen[row] |= step["never_missing"] if is_missing else is_new
                moved |= at[row] != node
