"""Every split is the one that brute force finds."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from naive import Oracle
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tables import fit, mostly_alike, random_problem

REAL_SETS = {
    "abalone": ("rings", {"task": "regression"}),
    "adult": ("income", {"max_depth": 7}),
    "bank_marketing": ("y", {"max_depth": 6, "criterion": "entropy"}),
    "california_housing": ("median_house_value", {"max_depth": 8, "min_samples_leaf": 5}),
    "flights": ("arr_delay", {"max_depth": 3}),
    "higgs_sample": ("label", {"max_depth": 9}),
    "iris": ("species", {}),
    "kdd99_10pct": ("label", {"max_depth": 2, "features": ["service", "flag", "src_bytes", "count", "same_srv_rate"]}),
    "letter": ("letter", {"max_depth": 7, "criterion": "entropy"}),
    "mushroom": ("class", {}),
    "rank_mq2008": ("relevance", {"max_depth": 5, "task": "classification"}),
    "shuttle": ("class", {}),
    "skin": ("class", {"max_depth": 7}),
    "titanic": ("survived", {"weight": "fare"}),
    "vote": ("class", {}),
    "weather_nominal": ("play", {}),
    "weather_numeric": ("play", {"criterion": "entropy"}),
}


@pytest.mark.parametrize("seed", range(150))
def test_random_problems(seed, phase):
    table, options, exact_ties = random_problem(seed)
    Oracle(fit(table, **options, n_jobs=1 + seed % 2), table, exact_ties).check()


@pytest.mark.parametrize("seed", range(200, 212))
def test_larger_random_problems_at_the_real_scale(seed):
    table, options, exact_ties = random_problem(seed, rows=50_000)
    Oracle(fit(table, **options | {"max_depth": 4}), table, exact_ties).check()


@pytest.mark.parametrize("seed", range(6))
def test_columns_with_one_common_value(seed):
    table, score = mostly_alike(seed, 6000, 8)
    table = table.append_column("y", [np.rint(score)]).append_column("w", [1 + np.arange(6000) % 3])
    options = {"criterion": ["gini", "entropy", "squared_error"][seed % 3], "max_depth": 8}
    Oracle(fit(table, **options, **{"weight": "w"} if seed % 2 else {"ignore": ["w"]}), table, True).check()


@pytest.mark.parametrize("name", REAL_SETS)
def test_real_sets_in_both_phases(name, real_data, limit):
    target, options = REAL_SETS[name]
    path = real_data / f"{name}.parquet"
    limit(bundle_rows=0, part_rows=0)
    by_levels = fit(path, target, **options)
    limit(bundle_rows=10**9)
    by_subtree = fit(path, target, **options)
    assert by_levels.stats["subtrees"] == by_subtree.stats["levels"] == 0
    assert by_levels.nodes().equals(by_subtree.nodes())
    assert Oracle(by_levels, pq.read_table(path), exact_ties="weight" not in options).check() > 0


TIGHT_LIMITS = {
    "groups of nodes": {"pass_cells": 300, "node_cells": 300},
    "groups of columns": {"pass_cells": 20, "node_cells": 12},
    "windows": {"entries": 28},
    "windows within a cell": {"entries": 28, "pass_cells": 40, "node_cells": 3},
    "narrow frontiers": {"frontier_nodes": 4},
    "few records": {"record_bytes": 1000},
}


@pytest.mark.parametrize("tight", TIGHT_LIMITS)
@pytest.mark.parametrize("seed", range(20, 28))
def test_what_does_not_fit_takes_more_passes(seed, tight, phase, limit):
    table, options, exact_ties = random_problem(seed, rows=400)
    options |= {"split_method": ["spies", "avc"][seed % 2], "max_depth": 6, "n_jobs": 1 + seed // 26}
    ample = fit(table, **options)
    limit(**TIGHT_LIMITS[tight])
    model = fit(table, **options)
    assert model.nodes().equals(ample.nodes())
    assert Oracle(model, table, exact_ties).check() > 0


@pytest.mark.parametrize("seed", range(6))
def test_min_impurity_decrease(seed, phase):
    table, options, exact_ties = random_problem(seed, rows=500)
    gains = np.array(fit(table, **options).nodes()["gain"])
    least = float(np.median(gains[gains > 0])) * 1.001
    assert Oracle(fit(table, **options, min_impurity_decrease=least), table, exact_ties).check() < len(gains) // 2


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_agrees_with_scikit_learn(criterion):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(0, 5000, (5000, 4)).astype("f4"), rng.uniform(0.5, 2, 5000)
    y = x[:, 0] - np.abs(x[:, 1] - x[:, 2]) + rng.normal(0, 1500, 5000)
    y = y if criterion == "squared_error" else np.digitize(y, [0, 1500])
    options = {"criterion": criterion, "max_depth": 5, "min_samples_leaf": 0.01, "min_samples_split": 0.05}
    columns = {f"x{number}": column for number, column in enumerate(x.T)}
    ours = fit(columns | {"y": y, "w": weights}, weight="w", **options)
    peer = (DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier)(**options)
    np.testing.assert_allclose(ours.predict(columns), peer.fit(x, y, weights).predict(x), rtol=1e-9)


@pytest.mark.parametrize("rows", range(3, 12))
def test_a_gain_equal_to_the_minimum_earns_its_split(rows):
    columns, shares = {"x": np.arange(rows), "y": np.arange(rows) > 0}, np.array([1, rows - 1]) / rows
    for criterion, impurity in {"gini": 1 - shares @ shares, "entropy": -shares @ np.log2(shares)}.items():
        assert len(fit(columns, criterion=criterion, min_impurity_decrease=impurity).nodes()) == 3


def test_xor_splits_at_zero_gain(phase):
    table = {"a": [0, 0, 1, 1] * 30, "b": [0, 1, 0, 1] * 30, "y": [0, 1, 1, 0] * 30}
    model = fit(table)
    assert model.nodes()["gain"][0].as_py() == 0
    assert model.predict(table).tolist() == table["y"]


def test_more_categories_than_codes(shrink):
    shrink(subtree_rows=100_000, block_rows=50_000)
    rng = np.random.default_rng(0)
    level = rng.permutation(np.arange(210_000) % 70_000)
    y = (rng.random(70_000) < 0.5)[level]
    table = pa.table({"noise": rng.random(len(y)), "x": np.char.add("level ", level.astype(str)), "y": y})
    model = fit(table)
    assert model.nodes()["feature"].to_pylist() == ["x", None, None]
    assert (model.predict(table) == y).all()
