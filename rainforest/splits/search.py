"""The best split of each node, among the values of its alive cells.

Of equal gains the earlier column wins, then the lower threshold, then missing values on the right. "Is missing"
counts as the highest threshold.
"""

from typing import NamedTuple

import numpy as np

from rainforest.data.codebook import Codebook, code_of
from rainforest.data.keys import HIGHEST_KEY
from rainforest.model.tree import LEFT, RIGHT, UNSEEN
from rainforest.runtime.arrays import Array, Record, offsets, runs
from rainforest.runtime.jit import kernel, part
from rainforest.splits.criteria import NO_GAIN, Rules, gain
from rainforest.splits.partial import starts_of
from rainforest.splits.subsets import best_subset
from rainforest.splits.sums import ROWS, add, clear
from rainforest.splits.values import Alive, Counts, Workspace, list_values, make_workspace

SPLIT = np.dtype(
    [
        ("column", np.int64),
        ("gain", np.float64),  # NO_GAIN if the node has no legal split
        ("left_key", np.int64),  # the values on either side of the threshold; both HIGHEST_KEY for "is missing"
        ("right_key", np.int64),
        ("left_code", np.int64),
        ("right_code", np.int64),
        ("missing", np.int64),  # the branch of missing values; UNSEEN if the node has none
        ("first_category", np.int64),  # its run of `Splits.categories`
        ("stop_category", np.int64),
    ]
)


class Splits(NamedTuple):
    """By node."""

    tests: Array  # SPLIT
    lefts: Array  # the sums of the left child
    categories: Array  # int32 of category << 1 | branch, sorted within a node


def choose_splits(book: Codebook, rules: Rules, counts: Counts, alive: Alive, entries: Array) -> Splits:
    """`entries` are the tallied entries of the wanted cells, and of no others."""
    grid = counts.grid
    entry_starts = starts_of(grid.starts, entries)
    values = (np.diff(grid.starts) + np.diff(entry_starts)).reshape(grid.shifts.shape) * alive.columns
    categories = values[:, book.categorical].max(axis=1, initial=0).sum()
    splits = Splits(np.zeros(len(values), SPLIT), np.empty_like(counts.totals), np.empty(categories, np.int32))
    work = make_workspace(values.max(), counts.layout)
    used = _choose_splits(book, rules, counts, alive, entries, entry_starts, work, splits)
    return splits._replace(categories=splits.categories[:used].copy())


def better_of(one: Splits | None, other: Splits) -> Splits:
    """For each node, the winner of two searches among different candidates."""
    if one is None:
        return other
    a, b = one.tests, other.tests
    is_earlier = (b["column"] < a["column"]) | ((b["column"] == a["column"]) & (b["left_key"] < a["left_key"]))
    wins = (b["gain"] > a["gain"]) | ((b["gain"] == a["gain"]) & is_earlier)
    tests = a.copy()
    tests[wins] = b[wins]
    starts, stops = (tests[end] + wins * len(one.categories) for end in ("first_category", "stop_category"))
    categories = np.concatenate([one.categories, other.categories])[runs(starts, stops)]
    ends = offsets(stops - starts)
    tests["first_category"], tests["stop_category"] = ends[:-1], ends[1:]
    return Splits(tests, np.where(wins[:, None], other.lefts, one.lefts), categories)


@kernel
def _choose_splits(
    book: Codebook,
    rules: Rules,
    counts: Counts,
    alive: Alive,
    entries: Array,
    entry_starts: Array,
    work: Workspace,
    splits: Splits,
) -> int:
    """Returns how many categories it wrote."""
    nodes, columns = alive.columns.shape
    used = 0
    for node in range(nodes):
        test, total = splits.tests[node], counts.totals[node]
        test["gain"], test["first_category"], test["stop_category"] = NO_GAIN, used, used
        for column in range(columns):
            if not alive.columns[node, column]:
                continue
            pair = node * columns + column
            own_entries = entries[entry_starts[pair] : entry_starts[pair + 1]]
            length = list_values(book, counts, alive.states, own_entries, node, column, work)
            if book.categorical[column]:
                _try_categories(rules, total, work, length, column, test, splits.lefts[node], splits.categories)
            else:
                _try_thresholds(book, rules, total, work, length, column, test, splits.lefts[node])
        used = test["stop_category"]
    return used


@part
def _try_thresholds(
    book: Codebook, rules: Rules, total: Array, work: Workspace, length: int, column: int, test: Record, left: Array
) -> None:
    """Make the column's best threshold the node's `test` and `left`, if it beats them."""
    has_missing = work.sums[0, ROWS] > 0
    best, best_row, best_missing = test["gain"], 0, RIGHT
    for missing in (RIGHT, LEFT):
        if missing == LEFT and not has_missing:
            break
        _sum_rows(work, 0, missing, work.left)
        for row in range(1, length):
            add(work.left, work.sums[row], 1.0)
            # The last row gives "is missing"; with no missing values on the right, it is no legal split.
            if row + 1 == length or (work.exact[row] and work.exact[row + 1]):
                row_gain = gain(rules, total, work.left)
                if row_gain > best or (row_gain == best and row < best_row):
                    best, best_row, best_missing = row_gain, row, missing
    if best_row == 0:
        return
    _sum_rows(work, best_row, best_missing, left)
    test["column"], test["gain"], test["missing"] = column, best, best_missing if has_missing else UNSEEN
    test["stop_category"] = test["first_category"]
    test["left_key"] = HIGHEST_KEY if best_row + 1 == length else work.keys[best_row]
    test["right_key"] = HIGHEST_KEY if best_row + 1 == length else work.keys[best_row + 1]
    test["left_code"] = code_of(book, column, test["left_key"])
    test["right_code"] = code_of(book, column, test["right_key"])


@part
def _sum_rows(work: Workspace, last_row: int, missing: int, out: Array) -> None:
    clear(out)
    for row in range(0 if missing == LEFT else 1, last_row + 1):
        add(out, work.sums[row], 1.0)


@part
def _try_categories(
    rules: Rules, total: Array, work: Workspace, length: int, column: int, test: Record, left: Array, categories: Array
) -> None:
    """Make the column's best subset the node's `test`, `left` and `categories`, if it beats them. The side with
    the first category is the left."""
    first = 0 if work.sums[0, ROWS] > 0 else 1
    subset_gain = best_subset(rules, total, work.sums[first:length], work)
    if subset_gain <= test["gain"]:
        return
    test["column"], test["gain"], test["missing"] = column, subset_gain, UNSEEN
    test["stop_category"] = test["first_category"] + length - 1
    clear(left)
    for row in range(first, length):
        branch = LEFT if work.sides[row - first] == work.sides[1 - first] else RIGHT
        if branch == LEFT:
            add(left, work.sums[row], 1.0)
        if row == 0:
            test["missing"] = branch
        else:
            categories[test["first_category"] + row - 1] = work.keys[row] << 1 | branch
