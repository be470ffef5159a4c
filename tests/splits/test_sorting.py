import numpy as np
import pytest

from rainforest.splits.sorting import order_by


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([0, 1, 25, 700, 60_000])
    groups = rng.integers(0, rng.choice([1, 30, 2**40]), size)
    keys = rng.integers(-(2**63), 2**63 - 1, size) >> rng.choice([rng.integers(0, 64, size), np.full(size, 60)])
    assert (order_by(groups, keys) == np.lexsort([keys, groups])).all()
