from fractions import Fraction

import numpy as np

from rainforest.runtime.arithmetic import exact_sum, exps, logs


def test_logs_and_exponentials_are_as_good_as_the_librarys():
    rng = np.random.default_rng(0)
    powers = np.concatenate([rng.uniform(-700, 700, 1000), rng.standard_normal(1000), [0]])
    np.testing.assert_allclose(exps(powers), np.exp(powers), rtol=1e-15)
    np.testing.assert_allclose(logs(np.exp(powers)), np.log2(np.exp(powers)), rtol=1e-15, atol=1e-15)


def test_a_sum_has_no_rounding():
    rng = np.random.default_rng(0)
    values = np.append(
        rng.standard_normal(500) * 10.0 ** rng.integers(-300, 300, 500), [5e-324, -0.0, 1.7e308, 1.7e308]
    )
    assert exact_sum(values) == sum(map(Fraction, values.tolist())) and exact_sum(np.empty(0)) == 0
