"""The nodes that wait to be counted, side by side in arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rainforest.data.codebook import MISSING_CODE
from rainforest.data.dataset import Dataset
from rainforest.grow.job import Job
from rainforest.model.tree import LEFT, RIGHT
from rainforest.runtime.arrays import Array
from rainforest.splits.grid import FIRST, LAST, NO_CODES
from rainforest.splits.scales import HIGH, LOW, first_scale, rescale
from rainforest.splits.search import Splits
from rainforest.splits.sums import LANES, ROWS, WEIGHT, Layout


@dataclass(frozen=True)
class Frontier:
    """Until a pass measures a node, its extent is its parent's, and of its sums only the rows and which lanes are
    empty can be relied on. For unweighted classes there is nothing to measure."""

    ids: Array
    siblings: Array  # ids
    parents: Array  # positions in the frontier that they were split in
    depths: Array
    sums: Array
    extents: Array
    scales: Array
    spans: Array  # nodes x columns x 2: the codes that its rows can have

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Any) -> "Frontier":
        return Frontier(*(array[which] for array in vars(self).values()))

    @property
    def rows(self) -> Array:
        return self.sums[:, ROWS]

    @property
    def weights(self) -> Array:
        """In the user's units."""
        return self.sums[:, WEIGHT] / self.scales["weight"]

    def may_split(self, job: Job) -> Array:
        """Which nodes no stopping rule makes a leaf."""
        if job.layout.regression:
            impure = self.extents[:, LOW] < self.extents[:, HIGH]
        else:
            impure = np.count_nonzero(self.sums[:, LANES:], axis=1) > 1
        return impure & (self.depths < job.max_depth) & (self.rows >= job.min_split_rows)

    def spans_to_count(self, which: Array) -> Array:
        return np.where(which[:, None, None], self.spans, np.array(NO_CODES, np.int32))

    def rescaled(self, layout: Layout) -> "Frontier":
        """The same nodes with scales that suit them. Their sums stay in the old ones until they are measured."""
        return replace(self, scales=rescale(layout, self.scales, self.sums, self.extents))


def concatenate(frontiers: Sequence[Frontier]) -> Frontier:
    if len(frontiers) == 1:
        return frontiers[0]
    return Frontier(*map(np.concatenate, zip(*(vars(frontier).values() for frontier in frontiers), strict=True)))


def root_of(dataset: Dataset, layout: Layout) -> Frontier:
    sums = np.zeros((1, LANES + layout.lanes))
    sums[:, [ROWS, WEIGHT]] = dataset.rows
    sums[0, LANES : LANES + len(dataset.class_rows)] = dataset.class_rows
    extents = np.array([dataset.target_range])
    spans = np.full((1, len(dataset.features), 2), MISSING_CODE + 1, np.int32)
    spans[0, :, LAST] = dataset.book.segments["last"][dataset.book.first[1:] - 1]
    zero = np.zeros(1, np.int64)
    return Frontier(zero, zero, zero, zero, sums, extents, first_scale(dataset.heaviest), spans).rescaled(layout)


def children_of(job: Job, nodes: Frontier, parents: Array, splits: Splits, first_id: int) -> Frontier:
    """Two children for each of the nodes at these positions, which `splits` are for, numbered from `first_id`."""
    children = nodes[parents.repeat(2)]
    children.sums[LEFT::2] = splits.lefts
    children.sums[RIGHT::2] -= splits.lefts
    by_threshold = np.flatnonzero(~job.book.categorical[splits.tests["column"]])
    tests = splits.tests[by_threshold]
    for branch, end, code, tighter in ((LEFT, LAST, "left_code", np.minimum), (RIGHT, FIRST, "right_code", np.maximum)):
        at = 2 * by_threshold + branch, tests["column"], end
        children.spans[at] = tighter(children.spans[at], tests[code])
    born = np.arange(len(children))
    family = {"ids": first_id + born, "siblings": first_id + (born ^ 1), "parents": parents.repeat(2)}
    return replace(children, depths=children.depths + 1, **family).rescaled(job.layout)
