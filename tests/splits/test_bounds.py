"""A bound must keep every interval in which some order of the rows reaches the bar."""

import itertools

import naive
import numba
import numpy as np
import pytest

from rainforest.splits.bounds import bar_for, may_pass, study
from rainforest.splits.criteria import CRITERIA, Rules, gain


@numba.njit(_nrt=False)  # as in a kernel: parts count no references
def is_kept(rules, total, reach, start, end, best_gain):
    node = study(rules, total, reach)
    return may_pass(rules, node, start, end, bar_for(node, best_gain))


@numba.njit
def gains_of(rules, total, lefts):
    return np.array([gain(rules, total, left) for left in lefts])


def random_rows(rng, criterion):
    """The sums of single rows, and how far their targets reach."""
    rows = int(rng.choice([3, 10, 40, 2000]))
    weights = np.rint(rng.lognormal(0, rng.choice([0, 0, 1, 6]), rows) * rng.choice([1, 2**12])).clip(1, 2**30)
    if criterion in ("squared_error", "newton"):
        distances = np.rint(rng.standard_t(rng.choice([1, 30]), rows) * 20 + rng.choice([0, 40])).clip(-999, 999)
        lanes = np.maximum(np.column_stack([distances, -distances]), 0)
        return np.column_stack([np.ones(rows), weights, lanes * weights[:, None]]), lanes.max(0) + 0.5
    shares = rng.dirichlet(np.full(rng.choice([2, 3, 8]), rng.choice([0.3, 5])))
    lanes = np.eye(len(shares))[rng.choice(len(shares), rows, p=shares)]
    return np.column_stack([np.ones(rows), weights, lanes * weights[:, None]]), np.zeros(2)


@pytest.mark.parametrize("criterion", [*CRITERIA, "newton"])
def test_bounds_hold_and_prune(criterion):
    rng = np.random.default_rng(0)
    tried = pruned = 0
    for _ in range(6000):
        rows, reach = random_rows(rng, criterion)
        size = int(rng.integers(1, min(len(rows), 8) + 1))
        first = int(rng.choice([0, len(rows) - size, rng.integers(len(rows) - size + 1)]))
        total, start, inside = rows.sum(0), rows[:first].sum(0), rows[first : first + size]
        rules = Rules([*CRITERIA, "newton"].index(criterion), int(rng.choice([1, 1, 4])), l2=rng.choice([0, 0.5, 9e3]))
        best = gains_of(rules, total, start + np.array(list(itertools.product((0, 1), repeat=size))) @ inside).max()
        if best >= 0:
            assert is_kept(rules, total, reach, start, start + inside.sum(0), best)
            tried += 1
            pruned += not is_kept(rules, total, reach, start, start + inside.sum(0), 4 * best)
    assert pruned > tried / 3


def test_the_case_that_clouds_hill_climb_gets_wrong():
    def sums(*classes):
        return np.array([sum(classes), sum(classes), *classes], float)

    rules, total = Rules(CRITERIA.index("gini"), 1), sums(19, 7, 8)
    (reachable,) = gains_of(rules, total, sums(4, 3, 6)[None])
    assert naive.impurity(total, "gini") - reachable == pytest.approx(17.641, abs=1e-3)
    assert is_kept(rules, total, np.zeros(2), sums(4, 2, 1), sums(11, 3, 6), reachable)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_counts_of_billions_do_not_overflow(criterion):
    total, lefts = np.array([8e9, 8e9, 3e9, 5e9]), np.array([[4e9, 4e9, 3e9, 1e9], [5e9 + 1, 5e9 + 1, 1, 5e9]])
    expected = naive.gains(lefts, total, criterion, 1).astype(float)
    np.testing.assert_allclose(gains_of(Rules(CRITERIA.index(criterion), 1), total, lefts), expected, rtol=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_equal_gains_do_not_round_apart(criterion):
    total, lefts = np.array([3.0, 3, 1, 2]), np.array([[1.0, 1, 0, 1], [2.0, 2, 1, 1]])
    assert len(set(gains_of(Rules(CRITERIA.index(criterion), 1), total, lefts))) == 1
