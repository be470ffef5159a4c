"""What stays the same for every node of a tree, and for every tree of a forest."""

from dataclasses import dataclass

import pyarrow as pa

from rainforest.data.blocks import Block
from rainforest.data.codebook import Codebook
from rainforest.grow.limits import Limits
from rainforest.grow.worth import Standard
from rainforest.runtime.arrays import Array
from rainforest.splits.criteria import ENTROPY, ENTROPY_STEP, Rules
from rainforest.splits.sums import Layout

GAIN_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Job:
    book: Codebook
    types: list[pa.DataType]  # of the features
    form: Block  # with no rows
    layout: Layout
    limits: Limits
    rules: Rules
    method: str
    max_depth: int
    min_split_rows: int
    min_gain: float  # for each unit of the root's weight
    standard: Standard
    max_leaves: int | None
    averaged: Array  # the columns that count towards C4.5's average gain
    most_levels: int  # of a column
    discounts: bool  # whether some column has many categories, and their gain by chance is taken off
    round_columns: int  # how many a node draws at a time
    cutoff: float = 0.0  # a node whose path has a lesser gain would come too late for `max_leaves`

    @property
    def draws_columns(self) -> bool:
        return self.round_columns < len(self.types)

    @property
    def least_gain(self) -> float:
        """So that a gain equal to the minimum is not lost to rounding."""
        return self.min_gain * (1 - GAIN_TOLERANCE) - ENTROPY_STEP * (self.rules.criterion == ENTROPY)

    @property
    def grows_twigs(self) -> bool:
        """Whether small nodes can go depth first: they split in two, and none is given up for pruning's sake."""
        return not self.standard.prunes and not self.rules.multiway and self.max_leaves is None

    @property
    def subtracts(self) -> bool:
        """Whether a node's counts follow from its parent's and its sibling's: it has their scale and their columns."""
        return not (self.layout.is_measured or self.rules.by_column or self.rules.multiway)
