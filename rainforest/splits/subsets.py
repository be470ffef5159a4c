"""The best way to send categories to two sides. A missing value counts as one more category."""

import numpy as np
from numba import int64

from rainforest.runtime.arithmetic import log2
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part
from rainforest.splits.bounds import RELATIVE_SLACK, SLACK_PER_WEIGHT
from rainforest.splits.criteria import ENTROPY, NEWTON, NO_GAIN, SQUARED_ERROR, Rules, gain, is_legal, signed
from rainforest.splits.sorting import sort
from rainforest.splits.sums import LANES, ROWS, WEIGHT, add, clear
from rainforest.splits.values import Workspace

FULL_SEARCH_LEVELS = 12
SORTING_CLASSES = 4
MEAN, LEVEL = 0, 1  # positions in an item of the order
DISCOUNT = 2  # rows' impurity, for each category: as in Mallows' Cp, twice what chance adds
RARE_ROWS = 10  # in boosting, one of many categories says nothing with fewer, and is drawn to the middle as by so many


@part
def discount_of(criterion: int, total: Array, error: float) -> float:
    """What each of many categories takes off its column's gain, in a node with these sums and this squared error.

    By chance alone each adds up to one row's impurity; with many classes, about that of one against the rest.
    Boosting works it out for a whole tree, and gives it as the error.
    """
    if criterion == NEWTON:
        return error
    if criterion == SQUARED_ERROR:
        return DISCOUNT * error / total[ROWS]
    bits = gini = 0.0
    for lane in range(LANES, len(total)):
        share = total[lane] / total[WEIGHT]
        bits -= share * log2(share) if share and criterion == ENTROPY else 0.0
        gini = max(gini, 2 * share * (1 - share))
    return DISCOUNT * (min(bits, 1.0) if criterion == ENTROPY else gini) * total[WEIGHT] / total[ROWS]


@kernel
def write_discounts(criterion: int, totals: Array, errors: Array, out: Array) -> None:
    for node in range(len(out)):
        out[node] = discount_of(criterion, totals[node], errors[node])


@part
def discounted_levels(rules: Rules, levels: Array) -> int:
    """How many of these sums by category take a discount."""
    count = 0
    for level in range(len(levels) if len(levels) > FULL_SEARCH_LEVELS else 0):
        count += rules.criterion != NEWTON or levels[level, ROWS] >= RARE_ROWS
    return count


@part
def may_gain(rules: Rules, total: Array, cells: Array, discount: float, bar: float) -> bool:
    """Whether a subset could gain more than the bar, after its discount. The first of these sums is of the missing
    values, and any may be empty.

    In boosting, no subset beats a leaf for each category that is not rare and one for the rest. That saves sorting many
    that say nothing.
    """
    if rules.criterion != NEWTON:
        return True
    most = slope = weight = 0.0  # of those that are not rare
    categories, discounted = -int64(cells[0, ROWS] > 0), -int64(cells[0, ROWS] >= RARE_ROWS)
    for cell in cells:
        categories += cell[ROWS] > 0
        if cell[ROWS] >= RARE_ROWS:
            most += _excess(total, cell) ** 2 / cell[WEIGHT]
            slope, weight, discounted = slope + signed(cell), weight + cell[WEIGHT], discounted + 1
    most += (slope - signed(total) / total[WEIGHT] * weight) ** 2 / max(total[WEIGHT] - weight, 1.0)
    most = most * (1 + RELATIVE_SLACK) + SLACK_PER_WEIGHT * signed(total) ** 2 / total[WEIGHT]
    return categories <= FULL_SEARCH_LEVELS or most >= bar + discount * discounted


@part
def best_subset(rules: Rules, total: Array, levels: Array, work: Workspace) -> float:
    """The best gain for these sums by category. Sets `work.sides` to 1 for the categories on one side, else 0.

    Sorted by mean target, some prefix of the categories is best of all subsets (Breiman et al. 1984), for
    regression or two classes. Otherwise, or if that prefix is too small a leaf, few categories are searched in full.
    Many are sorted by their share of each of the heaviest classes in turn.
    """
    classes = 0
    for lane in range(LANES, len(total)):
        classes += total[lane] > 0
    sorting_is_exact = rules.criterion in (SQUARED_ERROR, NEWTON) or classes <= 2
    few = len(levels) <= FULL_SEARCH_LEVELS
    best, lane, complete = NO_GAIN, -1, False
    for _ in range(1 if sorting_is_exact else 0 if few else min(classes, SORTING_CLASSES)):
        lane = _next_heaviest(total, lane)
        for level in range(len(levels)):
            work.order[level, MEAN] = _sortable(_mean(rules, total, levels[level], lane, few))
            work.order[level, LEVEL] = level
        sort(work.order[: len(levels)], work.sorting)
        best, complete = _try_prefixes(rules, total, levels, work, best)
    return _try_all(rules, total, levels, work) if few and not complete else best


@part
def _mean(rules: Rules, total: Array, level: Array, lane: int, few: bool) -> float:
    """What to sort a category by."""
    if rules.criterion == NEWTON and not few:
        smoothed = level[WEIGHT] + RARE_ROWS * total[WEIGHT] / total[ROWS]
        return _excess(total, level) / smoothed if level[ROWS] >= RARE_ROWS else 0.0
    return (signed(level) if rules.criterion in (SQUARED_ERROR, NEWTON) else level[lane]) / level[WEIGHT]


@part
def _excess(total: Array, level: Array) -> float:
    return signed(level) - signed(total) / total[WEIGHT] * level[WEIGHT]


@part
def _next_heaviest(total: Array, previous: int) -> int:
    """The lane that follows `previous`, or -1, by falling weight and then by position."""
    found = -1
    for lane in range(LANES, len(total)):
        follows = previous < 0 or total[lane] < total[previous] or (total[lane] == total[previous] and lane > previous)
        if follows and (found < 0 or total[lane] > total[found]):
            found = lane
    return found


@part
def _sortable(mean: float) -> int:
    bits = int64(np.float64(abs(mean)).view(np.int64))
    return -bits if mean < 0 else bits


@part
def _try_prefixes(rules: Rules, total: Array, levels: Array, work: Workspace, best: float) -> tuple[float, bool]:
    """The best gain so far, and whether no prefix would beat it even with no minimum for a leaf."""
    any_size = Rules(rules.criterion, 1, False, False, rules.l2)
    keeps_rare_together = rules.criterion == NEWTON and len(levels) > FULL_SEARCH_LEVELS
    clear(work.left)
    length, best_of_any_size = 0, NO_GAIN
    for at in range(len(levels) - 1):
        add(work.left, levels[work.order[at, LEVEL]], 1.0)
        if keeps_rare_together and work.order[at, MEAN] == work.order[at + 1, MEAN] == 0:
            continue
        prefix_gain = gain(any_size, total, work.left)
        best_of_any_size = max(best_of_any_size, prefix_gain)
        if prefix_gain > best and is_legal(rules, total, work.left):
            best, length = prefix_gain, at + 1
    for at in range(len(levels) if length else 0):
        work.sides[work.order[at, LEVEL]] = at < length
    return best, best >= best_of_any_size


@part
def _try_all(rules: Rules, total: Array, levels: Array, work: Workspace) -> float:
    """Visit every subset without the last category, in Gray code: each step moves one category."""
    clear(work.left)
    best, best_members, members = NO_GAIN, 0, 0
    for step in range(1, 1 << (len(levels) - 1)):
        level = 0
        while not step >> level & 1:
            level += 1
        members ^= 1 << level
        add(work.left, levels[level], np.float64(2 * (members >> level & 1) - 1))
        subset_gain = gain(rules, total, work.left)
        if subset_gain > best:
            best, best_members = subset_gain, members
    for level in range(len(levels)):
        work.sides[level] = best_members >> level & 1
    return best
