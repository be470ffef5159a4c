"""The intervals into which a pass cuts each column of each node, and where their cells lie."""

from typing import NamedTuple

import numpy as np
from numba import int64

from rainforest.data.codebook import LAST_CODE, Codebook, sole_key
from rainforest.runtime.arrays import Array, offsets
from rainforest.runtime.jit import kernel, part
from rainforest.splits.sums import is_empty

# A bound's slack grows with an interval's rows while the best gain in noise does not, so intervals must keep up
# with the square root of the node's rows. With many classes each costs more, and fewer do.
INTERVALS_PER_ROOT = 6.0  # for two lanes
LEAST_INTERVALS_PER_ROOT = 2.0
LISTED_ALLOWANCE = 4  # a cell for each value is worth this many times the cells, as it needs no second look

MISSING_CELL = 0
FIRST, LAST = 0, 1  # positions in a span of codes
NO_CODES = (1, 0)  # the span of a column that can no longer split its node


class Grid(NamedTuple):
    """For nodes x columns. A column's first cell counts missing values; cell i + 1 counts the 2**shift codes that
    start at spans[FIRST] + i * 2**shift."""

    spans: Array  # int32, nodes x columns x 2
    shifts: Array
    starts: Array  # the cells of pair = node * columns + column are starts[pair]:starts[pair + 1]

    @property
    def cells(self) -> int:
        return int(self.starts[-1])

    def pairs_of(self, cells: Array) -> Array:
        return np.searchsorted(self.starts, cells, "right") - 1

    def by_value(self, book: Codebook) -> Array:
        """Which nodes x columns have a cell for each value: the small AVC sets."""
        return book.listed & (self.shifts == 0)

    def cut_columns(self, book: Codebook) -> Array:
        """Which nodes x columns are counted by intervals."""
        return is_open(self.spans) & ~self.by_value(book)

    def interval_cells(self, pairs: Array) -> Array:
        """Which cells belong to these nodes x columns, those of missing values aside."""
        sizes = np.diff(self.starts)
        cells = np.repeat(pairs.ravel(), sizes)
        cells[self.starts[:-1][sizes > 0] + MISSING_CELL] = False
        return cells


def is_open(spans: Array) -> Array:
    """Which columns could still split their node."""
    return spans[..., FIRST] <= spans[..., LAST]


def choose_shifts(book: Codebook, spans: Array, rows: Array, lanes: int, method: str, most_cells: int) -> Array:
    """The width of the intervals of each node and column, as a power of two. No column gets over `most_cells`."""
    per_root = max(INTERVALS_PER_ROOT * (2 / lanes) ** 0.5, LEAST_INTERVALS_PER_ROOT)
    intervals = np.minimum(per_root * np.sqrt(rows), rows).astype(np.int32)[:, None]
    widths = np.maximum(spans[..., LAST] - spans[..., FIRST], 0)
    shifts = np.frexp(widths // (1 if method == "avc" else intervals))[1]
    cells_by_value = np.where(book.categorical, rows[:, None], np.inf if method == "ss" else intervals)
    shifts[book.listed & (widths < LISTED_ALLOWANCE * cells_by_value)] = 0
    return np.maximum(shifts, np.frexp(widths // (most_cells - 1))[1]) if most_cells <= LAST_CODE else shifts


def count_cells(spans: Array, shifts: Array) -> Array:
    return np.where(is_open(spans), ((spans[..., LAST] - spans[..., FIRST]) >> shifts) + 2, 0)


def make_grid(spans: Array, shifts: Array) -> Grid:
    return Grid(spans, shifts, offsets(count_cells(spans, shifts).ravel()))


@part
def cell_range(grid: Grid, node: int, column: int) -> tuple[int, int]:
    pair = node * grid.shifts.shape[1] + column
    return grid.starts[pair], grid.starts[pair + 1]


@part
def cell_finder(grid: Grid, node: int, column: int) -> tuple[int, int]:
    """What `cell_of` needs."""
    shift = int64(grid.shifts[node, column])
    return grid.spans[node, column, FIRST] - (1 << shift), shift


@part
def cell_of(code: int, finder: tuple[int, int]) -> int:
    origin, shift = finder
    return max((int64(code) - origin) >> shift, MISSING_CELL)  # the missing code is below every span


@part
def codes_of(grid: Grid, node: int, column: int, cell: int) -> tuple[int, int]:
    origin, shift = cell_finder(grid, node, column)
    return origin + (cell << shift), min(origin + ((cell + 1) << shift) - 1, grid.spans[node, column, LAST])


@part
def key_of_cell(book: Codebook, grid: Grid, node: int, column: int, cell: int) -> tuple[bool, int]:
    """Whether the cell is known to hold one value, and if so, its key."""
    first, last = codes_of(grid, node, column, cell)
    return sole_key(book, column, first, last)


@kernel
def narrow_spans(book: Codebook, grid: Grid, concise: Array, out: Array) -> None:
    """Write the spans of codes that the counts show to be in use, for the nodes' children."""
    for node in range(out.shape[0]):
        for column in range(out.shape[1]):
            start, stop = cell_range(grid, node, column)
            first, last = 1, stop - start - 1
            while first <= last and is_empty(concise[start + first]):
                first += 1
            while first < last and is_empty(concise[start + last]):
                last -= 1
            span = out[node, column]
            span[FIRST], span[LAST] = NO_CODES
            if first > last:
                continue
            complete = is_empty(concise[start + MISSING_CELL])
            if not (first == last and complete and key_of_cell(book, grid, node, column, first)[0]):
                span[FIRST] = codes_of(grid, node, column, first)[0]
                span[LAST] = codes_of(grid, node, column, last)[1]
