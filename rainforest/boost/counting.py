"""The workers' side of growing from histograms. Beside each block they keep its codes by row, as bands and lists."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rainforest.data.blocks import Stored
from rainforest.grow.draw import Draw
from rainforest.grow.held import each_block, place
from rainforest.grow.job import Job
from rainforest.grow.routing import Routes
from rainforest.grow.stage import Stage
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.memory import breathe
from rainforest.runtime.store import Store
from rainforest.splits import histograms, sparse
from rainforest.splits.histograms import Cells
from rainforest.splits.words import WIDTH

SAMPLED_ROWS = 2000  # about, to tell which columns are sparse


class Request(NamedTuple):
    history: list[Routes]
    nodes: Array
    cells: Cells


def lay_out(stage: Stage) -> Cells:
    """Have the workers copy their codes by row."""
    starts = histograms.cell_starts(stage.job.book)
    sampled = stage.sum(partial(_sample_cells, starts=starts, step=stage.rows // SAMPLED_ROWS + 1))
    stage.run(partial(_copy_by_row, cells=(cells := histograms.arrange_cells(starts, sampled))))
    return cells


def count_histograms(store: Store, blocks: list[Stored], job: Job, draw: Draw, request: Request) -> Array:
    """Task: those of some nodes, summed over a worker's blocks."""
    history, nodes, cells = request
    counted = allocate((len(nodes), cells.starts[-1], WIDTH), np.float64)
    counted.view(np.uint8).fill(0)
    tally, totals = histograms.make_tally(), np.zeros((len(nodes), WIDTH))
    for stored in blocks:
        breathe()
        block, (rows, ranges, _) = place(store, stored, job, draw, history)
        bands, slopes = store.get(stored.key("bands")), store.get(stored.key("slopes"))
        histograms.count(block.codes, bands, cells, slopes, rows, ranges[nodes], tally, counted)
        if len(cells.sparse.columns):
            sparse.count(store.get(stored.key("lists")), slopes, rows, ranges[nodes], totals, counted)
        del block, bands, slopes  # before the next are mapped
    if len(cells.sparse.columns):
        sparse.fill_common_cells(cells.sparse, cells.starts, totals, counted)
    return counted


def _sample_cells(store: Store, blocks: list[Stored], starts: Array, step: int) -> Array:
    """Task: the rows in each cell, of one row in each `step`."""
    rows = np.zeros(starts[-1], np.int64)
    for _, block in each_block(store, blocks):
        rows += np.bincount((block.codes[:, ::step] + starts[:-1, None]).ravel(), minlength=len(rows))
    return rows


def _copy_by_row(store: Store, blocks: list[Stored], cells: Cells) -> None:
    """Task."""
    for stored, block in each_block(store, blocks):
        store.put(stored.key("bands"), histograms.to_bands(block.codes, cells))
        if len(cells.sparse.columns):
            store.put(stored.key("lists"), sparse.to_lists(block.codes, cells.sparse, cells.starts))
