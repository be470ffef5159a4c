"""What stays the same for every node of a tree."""

from dataclasses import dataclass

import pyarrow as pa

from rainforest.data.blocks import Block
from rainforest.data.codebook import Codebook
from rainforest.grow.limits import Limits
from rainforest.grow.worth import Standard
from rainforest.runtime.arrays import Array
from rainforest.splits.criteria import Rules
from rainforest.splits.sums import Layout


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
    root_weight: float = 1.0
    cutoff: float = 0.0  # a node whose path has a lesser gain would come too late for `max_leaves`
