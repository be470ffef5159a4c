"""The statistics of a set of rows, in the two forms that the engine uses.

A row adds an integer *amount* to one *lane*. For classes, the lane is its class and the amount its weight. For
regression, the lane says whether its target is above or below the node's centre, and the amount is the weighted
distance. Boosting is weighted regression whose amounts and weights are given: the loss's slope and curvature.

A *cell* is the compact form in which workers count: int64 lanes, then the rows unless each amount is 1, then the
weight unless it follows from the rest. *Sums* are the one form that the search reads: float64 rows, weight, then
lanes. All are whole numbers below 2**53, so floats add them exactly and in any order.
"""

from typing import Any, NamedTuple

import numpy as np

from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part

ROWS, WEIGHT, LANES = 0, 1, 2  # positions in sums
ABOVE, BELOW = 0, 1  # the lanes of regression


class Layout(NamedTuple):
    lanes: int
    regression: bool
    weighted: bool
    boosted: bool = False

    @property
    def is_measured(self) -> bool:
        """Whether each node has a scale of its own, so that its sums do not follow from its parent's split."""
        return self.extras > 0 and not self.boosted

    @property
    def extras(self) -> int:
        """How many of rows and weight a cell holds after its lanes."""
        return self.regression + self.weighted

    @property
    def values(self) -> int:
        """How many a node of the finished tree has: its mean, or a share for each class."""
        return 1 if self.regression else self.lanes


@part
def add_amount(sums: Array, layout: Layout, lane: int, amount: int) -> None:
    sums[LANES + lane] += amount
    if not layout.regression:
        sums[WEIGHT] += amount
        sums[ROWS] += 0 if layout.weighted else amount


@part
def add_extras(sums: Array, layout: Layout, record: Array, at: int) -> None:
    """Add the rows and weight that a cell or an entry holds from position `at`, if it holds any."""
    if layout.regression or layout.weighted:
        sums[ROWS] += record[at]
    if layout.regression:
        sums[WEIGHT] += record[at + layout.weighted]


@part
def set_sum(out: Array, sums: Array, layout: Layout, cell: Array) -> None:
    """Set `out`, which may be `sums`, to sums + cell."""
    amount = 0
    for lane in range(layout.lanes):
        out[LANES + lane] = sums[LANES + lane] + cell[lane]
        amount += cell[lane]
    rows = cell[layout.lanes] if layout.regression or layout.weighted else amount
    out[ROWS] = sums[ROWS] + rows
    out[WEIGHT] = sums[WEIGHT] + (cell[layout.lanes + layout.weighted] if layout.regression else amount)


@part
def is_empty(cell: Array) -> bool:
    held = 0
    for at in range(len(cell)):
        held |= cell[at]
    return held == 0


@part
def clear(sums: Any) -> None:
    for at in range(len(sums)):
        sums[at] = 0


@part
def copy(out: Any, sums: Any) -> None:
    for at in range(len(sums)):
        out[at] = sums[at]


@part
def add(out: Array, sums: Array, sign: float) -> None:
    for at in range(len(sums)):
        out[at] += sign * sums[at]


def to_sums(layout: Layout, cells: Array) -> Array:
    sums = np.zeros((len(cells), LANES + layout.lanes))
    _add_cells(sums, layout, cells)
    return sums


@kernel
def _add_cells(sums: Array, layout: Layout, cells: Array) -> None:
    for at in range(len(cells)):
        set_sum(sums[at], sums[at], layout, cells[at])
