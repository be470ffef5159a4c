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
from rainforest.splits.branches import gain_of_branches, information
from rainforest.splits.criteria import NO_GAIN, Rules, gain
from rainforest.splits.partial import starts_of
from rainforest.splits.subsets import best_subset, discounted_levels, may_gain
from rainforest.splits.sums import ROWS, WEIGHT, add, clear, copy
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
        ("children", np.int64),  # over 2 if each category has its own, in order; missing values then have the last
        ("heaviest", np.int64),  # the first child with the most weight
        ("discount", np.float64),  # that was taken off the gain
        ("information", np.float64),  # in the split itself, if each column's best is sought
    ]
)


class Splits(NamedTuple):
    """By node, or if the rules say so, by node and then by column."""

    tests: Array  # SPLIT
    lefts: Array  # the sums of the left child
    categories: Array  # int32 of category << 1 | branch, sorted within a node
    category_sums: Array  # of each of those, if categories get a branch each

    def take(self, which: Array) -> Splits:
        tests = self.tests[which]
        named = runs(tests["first_category"], tests["stop_category"])
        ends = offsets(tests["stop_category"] - tests["first_category"])
        tests["first_category"], tests["stop_category"] = ends[:-1], ends[1:]
        return Splits(tests, self.lefts[which], self.categories[named], self.category_sums[named])


@part
def heavier_side(left: Array, total: Array) -> int:
    return LEFT if 2 * left[WEIGHT] >= total[WEIGHT] else RIGHT


def choose_splits(book: Codebook, rules: Rules, counts: Counts, alive: Alive, entries: Array) -> Splits:
    """`entries` are the tallied entries of the wanted cells, and of no others."""
    grid = counts.grid
    entry_starts = starts_of(grid.starts, entries)
    values = (np.diff(grid.starts) + np.diff(entry_starts)).reshape(grid.shifts.shape) * alive.columns
    levels = values[:, book.categorical]
    searches, categories = (
        (values.size, levels.sum()) if rules.by_column else (len(values), levels.max(1, initial=0).sum())
    )
    width = counts.totals.shape[1]
    category_sums = np.empty((categories, width * rules.multiway))
    splits = Splits(
        np.zeros(searches, SPLIT), np.empty((searches, width)), np.empty(categories, np.int32), category_sums
    )
    work = make_workspace(values.max(), counts.layout)
    used = _choose_splits(book, rules, counts, alive, entries, entry_starts, work, splits)
    return splits._replace(categories=splits.categories[:used].copy(), category_sums=category_sums[:used].copy())


def better_of(one: Splits | None, other: Splits) -> Splits:
    """For each node, the winner of two searches among different candidates."""
    if one is None:
        return other
    a, b = one.tests, other.tests
    is_earlier = (b["column"] < a["column"]) | ((b["column"] == a["column"]) & (b["left_key"] < a["left_key"]))
    wins = (b["gain"] > a["gain"]) | ((b["gain"] == a["gain"]) & is_earlier)
    both = Splits(*map(np.concatenate, zip(one, other, strict=True)))
    for end in ("first_category", "stop_category"):
        both.tests[end][len(a) :] += len(one.categories)
    return both.take(np.arange(len(a)) + len(a) * wins)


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
    columns, used = alive.columns.shape[1], 0
    for search in range(len(splits.tests)):
        node, first, stop = _scope(rules, search, columns)
        test, left, total = splits.tests[search], splits.lefts[search], counts.totals[node]
        test["gain"], test["first_category"], test["stop_category"] = NO_GAIN, used, used
        for column in range(first, stop):
            if not alive.columns[node, column]:
                continue
            pair = node * columns + column
            own_entries = entries[entry_starts[pair] : entry_starts[pair + 1]]
            length = list_values(book, counts, alive.states, own_entries, node, column, work)
            if not book.categorical[column]:
                try_thresholds(book, rules, total, work, length, column, test, left)
            elif rules.multiway and length - (work.sums[0, ROWS] == 0) > 2:
                _try_branches(rules, total, work, length, column, test, splits)
            else:
                try_categories(
                    rules, total, work, length, column, counts.discounts[node], test, left, splits.categories
                )
        if rules.by_column and test["children"] == 2:
            test["information"] = information(left[WEIGHT], total) + information(total[WEIGHT] - left[WEIGHT], total)
        used = test["stop_category"]
    return used


@part
def _scope(rules: Rules, search: int, columns: int) -> tuple[int, int, int]:
    """The node of a search, and the range of its columns."""
    if rules.by_column:
        return search // columns, search % columns, search % columns + 1
    return search, 0, columns


@part
def try_thresholds(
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
    test["stop_category"], test["children"], test["discount"] = test["first_category"], 2, 0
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
def try_categories(
    rules: Rules,
    total: Array,
    work: Workspace,
    length: int,
    column: int,
    discount: float,
    test: Record,
    left: Array,
    categories: Array,
) -> None:
    """Make the column's best subset the node's `test`, `left` and `categories`, if it beats them. The side with
    the first category is the left. The discount is for each category, if they are many."""
    if not may_gain(rules, total, work.sums[:length], discount, max(test["gain"], 0.0)):
        return
    first = 0 if work.sums[0, ROWS] > 0 else 1
    discount *= discounted_levels(rules, work.sums[1:length])
    subset_gain = best_subset(rules, total, work.sums[first:length], work) - discount
    if subset_gain < 0 or subset_gain <= test["gain"]:
        return
    test["children"], test["discount"] = 2, discount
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


@part
def _try_branches(
    rules: Rules, total: Array, work: Workspace, length: int, column: int, test: Record, splits: Splits
) -> None:
    """Make a branch for each of the column's categories the node's `test`, if that beats it."""
    first = 0 if work.sums[0, ROWS] > 0 else 1
    branches_gain = gain_of_branches(rules, total, work.sums[first:length])
    if branches_gain <= test["gain"]:
        return
    test["column"], test["gain"], test["missing"] = column, branches_gain, UNSEEN if first else RIGHT
    test["stop_category"], test["children"] = test["first_category"] + length - 1, length - first
    test["information"] = 0
    for row in range(first, length):
        test["information"] += information(work.sums[row, WEIGHT], total)
    for row in range(1, length):
        splits.categories[test["first_category"] + row - 1] = work.keys[row] << 1
        copy(splits.category_sums[test["first_category"] + row - 1], work.sums[row])
