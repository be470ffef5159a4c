"""Which cells are alive: could hold the best split, or one of the two values next to it.

This is CLOUDS' estimation with a true bound, and SPIES' verification. It halves runs of cells, all columns of a node
abreast, and drops a run as soon as its bound falls short of the best boundary seen so far.
"""

from typing import NamedTuple

import numpy as np

from rainforest.data.codebook import Codebook
from rainforest.runtime.arrays import Array, Record
from rainforest.runtime.jit import kernel, part
from rainforest.splits.bounds import Node, bar_for, may_pass, study
from rainforest.splits.criteria import NO_GAIN, Rules, gain
from rainforest.splits.grid import MISSING_CELL, cell_range, key_of_cell
from rainforest.splits.partial import no_entries
from rainforest.splits.search import choose_splits
from rainforest.splits.sums import LANES, ROWS, Layout, clear, is_empty, set_sum
from rainforest.splits.values import KNOWN, WANTED, Alive, Counts

RUN = np.dtype([("column", np.int32), ("origin", np.int32), ("start", np.int32), ("end", np.int32)])


class Buffers(NamedTuple):
    """For one node. A column has a row of `lefts` for each boundary, from its run's origin on, and again with the
    missing values on the left if it has any."""

    lefts: Array
    runs: Array


def make_buffers(cells: int, layout: Layout) -> Buffers:
    return Buffers(np.empty((2 * cells, LANES + layout.lanes)), np.empty(4 * cells, RUN))


def find_alive(
    book: Codebook, rules: Rules, counts: Counts, reaches: Array, nodes: Array, floor: Array | float = NO_GAIN
) -> tuple[Alive, Array]:
    """The alive cells of some nodes, and each node's best gain that needs no partial AVC set.

    `floor` is what each is known to gain in columns that were not counted. C4.5 needs each column's own best split, so
    there no column prunes another, and the gains are left at the floor.
    """
    grid = counts.grid
    alive = Alive(np.zeros(grid.cells, np.uint8), np.zeros(grid.shifts.shape, bool))
    buffers = make_buffers(int(np.diff(grid.starts[:: grid.shifts.shape[1]]).max()), counts.layout)
    if rules.by_column:
        _mark_categories(book, counts, nodes, alive)
    if rules.by_column or not book.categorical.any():
        best = np.full(len(counts.totals), floor)
        _prune(book, rules, counts, reaches, nodes, buffers, alive, best)
        return alive, best

    # Small AVC sets of categories are searched first, so that their gain prunes the ordered columns.
    _mark_categories(book, counts, nodes, alive)
    small = alive.columns & grid.by_value(book)
    alive.columns[small] = False
    tests = choose_splits(book, rules, counts, Alive(alive.states, small), no_entries(counts.layout)).tests
    best = np.maximum(tests["gain"], floor)
    _prune(book, rules, counts, reaches, nodes, buffers, alive, best)
    unbeaten = np.flatnonzero((tests["gain"] == best) & (best != NO_GAIN))
    alive.columns[unbeaten, tests["column"][unbeaten]] = True
    return alive, best


@kernel
def _mark_categories(book: Codebook, counts: Counts, nodes: Array, alive: Alive) -> None:
    """Categories have no order to bound by, so every cell of theirs that has rows is alive."""
    for node in nodes:
        for column in range(len(book.listed)):
            start, stop = cell_range(counts.grid, node, column)
            for cell in range(start + 1, stop if book.categorical[column] else 0):
                if not is_empty(counts.concise[cell]):
                    single = key_of_cell(book, counts.grid, node, column, cell - start)[0]
                    alive.states[cell] = KNOWN if single else WANTED
                    alive.columns[node, column] = True


@kernel
def _prune(
    book: Codebook,
    rules: Rules,
    counts: Counts,
    reaches: Array,
    nodes: Array,
    buffers: Buffers,
    alive: Alive,
    gains: Array,
) -> None:
    """Mark the alive cells of ordered columns, and raise each node's best gain to that of its boundaries."""
    columns = len(book.listed)
    apart = rules.by_column and rules.multiway
    for node in nodes:
        facts = study(rules, counts.totals[node], reaches[node])
        for first in range(columns if apart else 1):
            stop = first + 1 if apart else columns
            queued, best = _queue_columns(book, rules, counts, node, first, stop, buffers, alive)
            survivors, best = halve_runs(rules, facts, buffers, queued, max(best, gains[node]))
            if not apart:
                gains[node] = best
            for run in buffers.runs[:survivors]:
                start, end = buffers.lefts[run["start"]], buffers.lefts[run["end"]]
                if not may_pass(rules, facts, start, end, bar_for(facts, best)):
                    continue
                column, cell = run["column"], run["end"] - run["origin"]
                single = key_of_cell(book, counts.grid, node, column, cell)[0]
                if not single or max(gain(rules, facts.total, start), gain(rules, facts.total, end)) >= best:
                    alive.states[cell_range(counts.grid, node, column)[0] + cell] = KNOWN if single else WANTED
                    alive.columns[node, column] = True


@part
def accumulate(layout: Layout, cells: Array, missing_left: bool, lefts: Array) -> None:
    """Write the sums to the left of each boundary of a column's cells: before the first interval, and after each."""
    clear(lefts[0])
    if missing_left:
        set_sum(lefts[0], lefts[0], layout, cells[MISSING_CELL])
    for cell in range(1, len(cells)):
        set_sum(lefts[cell], lefts[cell - 1], layout, cells[cell])


@part
def _queue_columns(
    book: Codebook,
    rules: Rules,
    counts: Counts,
    node: int,
    first_column: int,
    stop_column: int,
    buffers: Buffers,
    alive: Alive,
) -> tuple[int, float]:
    """Queue each ordered column as one run, or two. Returns how many, and the best gain of an "is missing" split."""
    queued, origin, best = 0, 0, NO_GAIN
    for column in range(first_column, stop_column):
        start, stop = cell_range(counts.grid, node, column)
        if book.categorical[column] or start == stop:
            continue
        cells = counts.concise[start:stop]
        for missing_left in range(1 if is_empty(cells[MISSING_CELL]) else 2):
            accumulate(counts.layout, cells, missing_left == 1, buffers.lefts[origin:])
            put_run(buffers.runs[queued], column, origin, origin, origin + len(cells) - 1)
            if missing_left:
                missing_gain = gain(rules, counts.totals[node], buffers.lefts[origin])
                if missing_gain >= max(best, 0.0):
                    best, alive.columns[node, column] = missing_gain, True
            queued += 1
            origin += len(cells)
    return queued, best


@part
def halve_runs(rules: Rules, facts: Node, buffers: Buffers, queued: int, best: float) -> tuple[int, float]:
    """Work through the queue, and move the single cells that are left to its front. Returns how many, and the best
    gain at a boundary."""
    lefts, runs = buffers
    survivors = taken = 0
    while taken < queued:
        run = runs[taken]
        column, origin, start, end = run["column"], run["origin"], run["start"], run["end"]
        taken += 1
        if not may_pass(rules, facts, lefts[start], lefts[end], bar_for(facts, best)):
            continue
        if end - start == 1:
            put_run(runs[survivors], column, origin, start, end)
            survivors += 1
            continue
        middle = (start + end) >> 1
        if lefts[start, ROWS] < lefts[middle, ROWS] < lefts[end, ROWS]:  # else it has been tried
            best = max(best, gain(rules, facts.total, lefts[middle]))
        put_run(runs[queued], column, origin, start, middle)
        put_run(runs[queued + 1], column, origin, middle, end)
        queued += 2
    return survivors, best


@part
def put_run(run: Record, column: int, origin: int, start: int, end: int) -> None:
    run["column"], run["origin"], run["start"], run["end"] = column, origin, start, end
