"""What a split is worth by the standard that the tree will be pruned to: what it gains, less what it costs.

Pruning keeps a subtree if the worths of its splits add up to more than nothing. So a node that has less to gain than a
split costs need not be grown at all (Rastogi and Shim's PUBLIC, 1998).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rainforest.runtime.arithmetic import LOG2_E, exps, logs
from rainforest.runtime.arrays import Array
from rainforest.splits.criteria import ENTROPY, GINI
from rainforest.splits.sums import LANES, ROWS, WEIGHT

# What a split costs in nats, beside naming its column. These were chosen on real sets and on noise.
ROWS_COST = 0.75  # times the log of the rows: for the threshold, and for values as exact as the rows merit
SHARE_COST = 1.0  # for each further share of a class that it must state
CATEGORY_COST = 1 / LOG2_E  # a bit, for the side of each
PATIENCE = 2

# C4.5's estimate of errors, at a confidence of 0.25
LOG_CONFIDENCE = -1.3862943611198906
DEVIATIONS = 0.6744897501960817
PESSIMISTIC_MARGIN = 0.1  # errors that a subtree must save


class Family(NamedTuple):
    """Some splits, and the sums of the nodes and of their children."""

    parents: Array
    children: Array
    sizes: Array  # how many children each has
    gains: Array  # for each unit of the root's weight
    explained: Array  # regression: the share of the node's squared error that is gained
    categories: Array  # how many each split sends to two sides


@dataclass(frozen=True)
class Standard:
    prune: str = "none"
    alpha: float = 0.0
    columns: int = 1
    class_weights: Array | float = 1.0  # they change what is best, but are no evidence
    weighted: bool = False  # whether rows have weights of their own

    @property
    def prunes(self) -> bool:
        return self.prune not in ("none", "cost_complexity") or self.alpha > 0

    @property
    def margin(self) -> float:
        """What a subtree must be worth."""
        return PESSIMISTIC_MARGIN if self.prune == "pessimistic" else 0.0

    @property
    def patience(self) -> float:
        """How many splits in a row may be worth nothing before a branch is given up."""
        return PATIENCE if self.prune == "auto" else np.inf

    def worth(self, family: Family, regression: bool) -> Array:
        if self.prune in ("none", "cost_complexity"):
            return family.gains  # `alpha` is taken off later, so that one tree serves for several
        if regression:
            return family.parents[:, ROWS] * family.explained / 2 - self._cost(family, 2)
        if self.prune == "pessimistic":
            return _expected_errors(_counts(family.parents)) - _by_family(
                _expected_errors(_counts(family.children)), family
            )
        parents, children = (_counts(sums, self.class_weights) for sums in (family.parents, family.children))
        lengths = _length(children)
        saved = _length(parents) - _by_family(lengths, family)
        if self.weighted:  # one heavy row must not hide a split that leaves each class on its own
            rows = family.children[:, ROWS]
            in_rows = -_by_family(rows * logs(rows / family.parents[:, ROWS].repeat(family.sizes)), family) / LOG2_E
            saved = np.where((_by_family(lengths, family) == 0) & (family.sizes == 2), in_rows, saved)
        return saved - self._cost(family, np.count_nonzero(parents, axis=1))

    def is_hopeless(self, sums: Array, criterion: int, shares: Array, reaches: Array) -> Array:
        """Which nodes no subtree could pay for. They have these shares of the root's weight, and half ranges."""
        if self.prune == "cost_complexity" and self.alpha > 0:
            with np.errstate(over="ignore"):
                most = reaches**2 if criterion not in (GINI, ENTROPY) else _impurities(sums, criterion)
            return most * shares < self.alpha * (1 - 1e-9)
        if self.prune in ("auto", "mdl") and criterion in (GINI, ENTROPY) and not self.weighted:
            return _length(_counts(sums, self.class_weights)) < self._least_cost(sums[:, ROWS])
        return np.zeros(len(sums), bool)

    def _least_cost(self, rows: Array) -> Array:
        return (logs(np.array([self.columns])) + ROWS_COST * logs(rows)) / LOG2_E

    def _cost(self, family: Family, classes: Array | int) -> Array:
        free_shares = (classes - 1) * (family.sizes - 1)
        more = SHARE_COST * (free_shares - 1) + CATEGORY_COST * np.maximum(family.categories - 2, 0)
        return self._least_cost(family.parents[:, ROWS]) + more


def _impurities(sums: Array, criterion: int) -> Array:
    """Of classes, for each unit of weight."""
    shares = sums[:, LANES:] / sums[:, WEIGHT, None]
    return 1 - _total(shares * shares) if criterion == GINI else _length(shares) * LOG2_E


def _counts(sums: Array, class_weights: Array | float = 1.0) -> Array:
    """The weights of the classes, scaled to add up to the rows."""
    weights = sums[:, LANES:] / class_weights
    return weights * (sums[:, ROWS] / _total(weights))[:, None]


def _length(counts: Array) -> Array:
    """The nats that it takes to spell out the classes of these rows."""
    shares = np.where(counts > 0, counts / _total(counts)[:, None], 1)
    return -_total(counts * logs(shares)) / LOG2_E


def _expected_errors(counts: Array) -> Array:
    """The upper end of a binomial confidence interval for the errors of a leaf."""
    rows = _total(counts)
    errors = rows - counts.max(axis=1)

    def normal(errors: Array) -> Array:
        rate, spread = np.minimum((errors + 0.5) / rows, 1), DEVIATIONS**2 / rows
        upper = (rate + spread / 2 + np.sqrt(spread * (rate * (1 - rate) + spread / 4))) / (1 + spread)
        return np.where(errors + 0.5 >= rows, rows, upper * rows)

    with_none = rows * (1 - exps(LOG_CONFIDENCE / rows))
    return np.where(errors >= 1, normal(errors), with_none + errors * (normal(np.ones_like(rows)) - with_none))


def _total(by_class: Array) -> Array:
    return np.cumsum(by_class, axis=1)[:, -1]  # `sum` adds in an order that depends on the array's layout


def _by_family(children: Array, family: Family) -> Array:
    return np.bincount(np.repeat(np.arange(len(family.sizes)), family.sizes), children, len(family.sizes))
