"""How much of each thing the grower may hold, so that the coordinator and each worker stay within their shares.

None of these changes the tree.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from rainforest.data.blocks import MAX_BLOCK_VALUES, Block
from rainforest.grow.sheet import sheet_width
from rainforest.runtime.memory import MIB
from rainforest.splits.criteria import Rules
from rainforest.splits.partial import EXTRAS
from rainforest.splits.search import SPLIT
from rainforest.splits.sums import LANES, Layout

# Parts of a share. Those that are not held at one time overlap.
ROWS_PART = 0.4  # a worker's private block, or the coordinator's sample
PASS_PART = 0.15  # concise AVC sets: a pass's, the last level's, and an answer that is being added
BOUNDING_PART = 0.35  # the bounding of one node; later, a window of entries and its search
CATEGORIES_PART = 0.2  # the search of one column's categories
FRONTIER_PART = RECORDS_PART = 0.05

ROW_BYTES = 30  # beside its block's: a row's place, and what it adds to a cell
TWIG_ROW_BYTES = 128  # in the place of those, to search a node by itself
TWIG_PART, TWIG_CELLS_PART = 0.4, 0.1  # in the place of the passes and their bounding

# These are for speed.
MIN_SUBTREE_ROWS = 1 << 15  # less work than this is not worth sharing
MAX_SUBTREE_ROWS = 1 << 19  # more do not stay in cache
PARTS_PER_WORKER = 4
MEAN_TWIG_ROWS = 128  # with more, subtraction pays, where it can be used
MOST_TWIG_CELLS = 1 << 13
MOST_STAGE_NODES = 512  # in the level below
CROWDED_BYTES = 8 * MIB  # of concise AVC sets, beyond which counting waits on memory


@dataclass(frozen=True)
class Limits:
    pass_cells: int  # in the concise AVC sets of one pass
    node_cells: int  # of those, for one node
    entries: int  # in a window of partial AVC sets
    frontier_nodes: int  # in one step within a private block, if each has two children
    stage_nodes: int  # large ones in a level, from which they had better be parted
    record_bytes: int  # of settled nodes, before they are put away
    crowded_cells: int  # in a level, from which its nodes had better be parted
    bundle_rows: int  # in a small node, and in a bundle of them
    block_rows: int  # in a private block
    part_rows: int  # in a node that one worker finishes, if need be from its own scratch
    category_rows: int  # in a node whose categories a worker can search
    twig_rows: int  # in a node that grows depth first
    mean_twig_rows: float  # in the nodes of a level, from which they had better
    twig_cells: int  # of one column of such a node


def limits_for(
    share: int, workers: int, rows: int, form: Block, layout: Layout, levels: Sequence[int], rules: Rules
) -> Limits:
    """For so many rows in blocks of this form, with categorical columns of so many levels."""
    columns = len(form.codes)
    cell, sums = 8 * (layout.lanes + layout.extras), 8 * (LANES + layout.lanes)
    entry = 8 * (EXTRAS + layout.extras)
    pass_cells = int(share * PASS_PART / cell)
    category_rows = sys.maxsize
    if category_bytes(levels, rows, layout) > share * CATEGORIES_PART:  # only the coordinator has room for them all
        category_rows = int(share * CATEGORIES_PART / category_bytes([1], 1, layout))
    fair_rows = min(max(rows // (PARTS_PER_WORKER * workers), MIN_SUBTREE_ROWS), category_rows)
    block_rows = int(share * ROWS_PART / (form.row_bytes + ROW_BYTES))
    sheet_bytes = 2 * sheet_width(columns) * min(block_rows, rows)
    return Limits(
        pass_cells=pass_cells,
        node_cells=min(pass_cells, int(share * BOUNDING_PART / (2 * sums + 32))),
        entries=max(int(share * BOUNDING_PART / max(2 * (2 * entry + 40), 2 * entry + sums + 26)), 4 * layout.lanes),
        frontier_nodes=max(int(share * FRONTIER_PART / step_bytes(columns, levels, layout, rules)), 4),
        stage_nodes=max(MOST_STAGE_NODES // most_children(levels, rules), 1),
        record_bytes=int(share * RECORDS_PART),
        crowded_cells=min(pass_cells, CROWDED_BYTES // cell),
        bundle_rows=min(fair_rows, block_rows, MAX_SUBTREE_ROWS, max(MAX_BLOCK_VALUES // columns, 1)),
        block_rows=block_rows,
        part_rows=fair_rows,
        category_rows=category_rows,
        twig_rows=min(int((share * TWIG_PART - sheet_bytes) / TWIG_ROW_BYTES), category_rows),
        mean_twig_rows=math.inf if rules.by_column or layout.extras else MEAN_TWIG_ROWS,
        twig_cells=min(max(int(share * TWIG_CELLS_PART / (cell + 2 * sums + 65)), 3), MOST_TWIG_CELLS),
    )


def step_bytes(columns: int, levels: Sequence[int], layout: Layout, rules: Rules) -> int:
    """What a node of a frontier takes while it is split, for each two children that it may have."""
    sums = 8 * (LANES + layout.lanes)
    searches = rules.by_column * (columns * (SPLIT.itemsize + sums) + 2 * len(levels) * sums)
    return 2 * (12 * columns + sums + 80) + searches


def most_children(levels: Sequence[int], rules: Rules) -> int:
    return max(levels, default=1) + 1 if rules.multiway else 2


def category_bytes(levels: Sequence[int], rows: int, layout: Layout) -> int:
    """What it takes to search the largest categorical column of a node. Unlike the rest, this cannot be cut."""
    values = min(max(levels, default=0), rows)
    entries = min(values * layout.lanes, rows) * 8 * (EXTRAS + layout.extras)
    table = values * (8 * (LANES + layout.lanes) + 51)
    return entries + max(entries, table)
