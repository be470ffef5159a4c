"""The best split in a histogram. A quick scan finds the columns that could win, and the usual search settles those."""

from typing import NamedTuple

import numpy as np

from rainforest.data.codebook import MISSING_CODE, Codebook
from rainforest.runtime.arrays import Array, Record
from rainforest.runtime.jit import part
from rainforest.splits.column_draws import shuffle, unshuffle
from rainforest.splits.criteria import NO_GAIN, Rules, gain_of_ratio, newton_terms, signed
from rainforest.splits.search import try_categories, try_thresholds
from rainforest.splits.subsets import may_gain
from rainforest.splits.sums import ABOVE, LANES, ROWS, WEIGHT, Layout, copy
from rainforest.splits.values import Workspace, make_workspace, open_row

SHORTLIST = 1 - 2.0**-30  # of the best ratio


class Desk(NamedTuple):
    """What a search needs besides the node."""

    starts: Array  # of the columns' cells
    round_columns: int
    discount: float
    order: Array  # of the columns
    ratios: Array  # by column
    work: Workspace


def make_desk(layout: Layout, starts: Array, round_columns: int) -> Desk:
    columns, work = len(starts) - 1, make_workspace(np.diff(starts).max(), layout)
    return Desk(starts, round_columns, 0.0, np.arange(columns), np.zeros(columns), work)


@part
def search(
    book: Codebook,
    rules: Rules,
    histogram: Array,
    total: Array,
    path: int,
    desk: Desk,
    test: Record,
    left: Array,
    categories: Array,
) -> None:
    """Write the best split of the first round of columns that has one."""
    order, work, tried = desk.order, desk.work, 0
    test["gain"] = NO_GAIN
    while tried < len(order) and test["gain"] == NO_GAIN:
        first, tried = tried, min(tried + desk.round_columns, len(order))
        shuffle(path, order, first, tried if desk.round_columns < len(order) else 0)
        bar = 0.0
        for column in order[first:tried]:
            if not book.categorical[column]:
                own = histogram[desk.starts[column] : desk.starts[column + 1]]
                desk.ratios[column] = _greatest_ratio(rules, total, own, bar)
                bar = max(bar, desk.ratios[column] * SHORTLIST)
        for column in order[first:tried]:
            own = histogram[desk.starts[column] : desk.starts[column + 1]]
            if book.categorical[column]:
                to_beat = max(gain_of_ratio(rules.l2, total, bar), test["gain"], 0.0)
                is_shortlisted = may_gain(rules, total, own, desk.discount, to_beat)
            else:
                is_shortlisted = desk.ratios[column] > bar
            if not is_shortlisted:
                continue
            length = _list_codes(book, column, own, work)
            if book.categorical[column]:
                try_categories(rules, total, work, length, column, desk.discount, test, left, categories)
            else:
                try_thresholds(book, rules, total, work, length, column, test, left)
    unshuffle(order, tried)


@part
def _greatest_ratio(rules: Rules, total: Array, cells: Array, bar: float) -> float:
    """Of the legal splits of an ordered column; or `bar`, if none has more."""
    slope, weight, most_rows, greatest = signed(total), total[WEIGHT], total[ROWS] - rules.min_leaf_rows, bar
    for first in range(MISSING_CODE + (cells[MISSING_CODE, ROWS] == 0), MISSING_CODE + 2):
        left_rows = left_weight = left_slope = 0.0
        own = cells[first:]
        for code in range(len(own)):
            left_rows += own[code, ROWS]
            left_weight += own[code, WEIGHT]
            left_slope += own[code, LANES + ABOVE]
            contrast, weights = newton_terms(rules.l2, slope, weight, left_slope, left_weight)
            if contrast > greatest * weights and rules.min_leaf_rows <= left_rows <= most_rows:
                greatest = contrast / weights
    return greatest


@part
def _list_codes(book: Codebook, column: int, cells: Array, work: Workspace) -> int:
    """Fill the workspace's table of sums by value. Returns its length."""
    length = 0
    for code in range(len(cells)):
        if code == MISSING_CODE or cells[code, ROWS]:
            length = open_row(work, length, book.segments[book.first[column] + code - 1]["key"], True)
            copy(work.sums[length - 1], cells[code])
    return length
