"""Partial AVC sets that are too large for memory, a window at a time.

Entries are in order of (cell, key). A pass gathers as many as fit from where the last one stopped, and each window is
searched by itself. Where a window ends inside a cell, the values outside it are lumped with the one at its edge:

    the cell's keys     1  2  3  4  5  6
    first window        1  2  3  4+5+6       has the thresholds up to that between 3 and 4
    second window          1+2+3+4  5  6     has the others

Categories have no order to cut by, so theirs are held until the column is whole.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rainforest.data.codebook import Codebook
from rainforest.data.keys import HIGHEST_KEY, LOWEST_KEY
from rainforest.runtime.arrays import Array, joined
from rainforest.splits.criteria import Rules
from rainforest.splits.partial import (
    AMOUNT,
    EXTRAS,
    KEY,
    LANE_BITS,
    LANE_MASK,
    PLACE,
    cells_of,
    no_entries,
    starts_of,
    tally,
)
from rainforest.splits.search import Splits, better_of, choose_splits
from rainforest.splits.sums import Layout
from rainforest.splits.values import PRUNED, Alive, Counts


class Mark(NamedTuple):
    cell: int
    key: int


START, END = Mark(0, LOWEST_KEY), Mark(HIGHEST_KEY >> LANE_BITS, HIGHEST_KEY)


class Window:
    """All entries from `start` up to `stop`, which comes closer if they are more than `most` once tallied."""

    def __init__(self, layout: Layout, most: int, start: Mark = START) -> None:
        self.start, self.stop = start, END
        self.parts = [no_entries(layout)]
        self._layout, self._most, self._held = layout, most, 0

    def add(self, entries: Array) -> None:
        if (self.start, self.stop) != (START, END):
            entries = entries.compress(_precede(entries, self.stop) & ~_precede(entries, self.start), axis=0)
        self.parts.append(entries)
        self._held += len(entries)
        if self._held > 1.5 * self._most:
            self.squeeze()

    def merge(self, other: Window) -> None:
        if other.stop < self.stop:
            self.stop, other.parts = other.stop, self.parts + other.parts
            self.parts, self._held = [], 0
        while other.parts:
            self.add(other.parts.pop().copy())  # a view would keep all of a mapped answer resident

    def squeeze(self) -> Array:
        """Tally the entries, drop those that are too many, and return the rest."""
        entries = tally(joined(self.parts), self._layout)
        if len(entries) > self._most:
            self.stop = Mark(int(entries[self._most, PLACE]) >> LANE_BITS, int(entries[self._most, KEY]))
            entries = entries.compress(_precede(entries, self.stop), axis=0)
        self.parts, self._held = [entries], len(entries)
        return entries


def search_windows(
    book: Codebook, rules: Rules, counts: Counts, alive: Alive, windows: Iterable[tuple[Array, Mark]]
) -> Splits:
    """The best splits, from the tallied entries of each window in turn and the mark at which it stops."""
    grid, best = counts.grid, None
    held: list[Array] = []
    first_cell = 0
    for entries, stop in windows:
        held.append(entries)
        if stop == END:
            break
        pair = int(grid.pairs_of(np.array(stop.cell)))
        if book.categorical[pair % len(book.listed)]:
            next_cell = stop_cell = int(grid.starts[pair])
            if next_cell == first_cell:
                continue
            held[-1], carried = np.split(entries, [starts_of(next_cell, entries)])
        else:
            next_cell, stop_cell = stop.cell, stop.cell + 1
            carried = np.concatenate([part[cells_of(part) == stop.cell] for part in held])
            held.append(_rest_of_cell(counts, carried, stop))
            carried[:, KEY] = stop.key
            carried = tally(carried, counts.layout)
        entries, held = joined(held), [carried.copy()]
        best = better_of(
            best, choose_splits(book, rules, counts, _within(alive, counts, first_cell, stop_cell), entries)
        )
        first_cell = next_cell
    rest = _within(alive, counts, first_cell, grid.cells) if first_cell else alive
    return better_of(best, choose_splits(book, rules, counts, rest, joined(held)))


def _precede(entries: Array, mark: Mark) -> Array:
    cells = cells_of(entries)
    return (cells < mark.cell) | ((cells == mark.cell) & (entries[:, KEY] < mark.key))


def _rest_of_cell(counts: Counts, seen: Array, stop: Mark) -> Array:
    """Entries at the mark for all of its cell that is not among those seen."""
    lanes, cell = counts.layout.lanes, counts.concise[stop.cell]
    rest = np.zeros((lanes, seen.shape[1]), np.int64)
    rest[:, PLACE], rest[:, KEY], rest[:, AMOUNT] = stop.cell << LANE_BITS | np.arange(lanes), stop.key, cell[:lanes]
    np.subtract.at(rest[:, AMOUNT], seen[:, PLACE] & LANE_MASK, seen[:, AMOUNT])
    rest[0, EXTRAS:] = cell[lanes:] - seen[:, EXTRAS:].sum(axis=0)
    return rest


def _within(alive: Alive, counts: Counts, first_cell: int, stop_cell: int) -> Alive:
    states = np.full_like(alive.states, PRUNED)
    states[first_cell:stop_cell] = alive.states[first_cell:stop_cell]
    starts = counts.grid.starts
    overlapping = (starts[:-1] < stop_cell) & (starts[1:] > first_cell)
    return Alive(states, alive.columns & overlapping.reshape(alive.columns.shape))
