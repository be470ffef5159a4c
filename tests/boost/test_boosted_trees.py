"""The trees of boosting: against the oracle, and the same by every path."""

import numpy as np
import pyarrow as pa
import pytest
from naive import BoostOracle
from tables import boost, mostly_alike, noisy, random_problem, saved_bytes, write_shards

from rainforest.boost import binned, booster, queue
from rainforest.splits import histograms, sparse


def random_boosting(seed, rows=None, most_levels=99):
    table, options, _ = random_problem(seed, rows)
    rng = np.random.default_rng(seed)
    if options.pop("criterion") == "squared_error":
        options["task"] = "regression"
    else:
        table = table.set_column(table.column_names.index("y"), "y", pa.array(np.array(table["y"]) % 4))
        options["task"] = "classification"
    few = [
        own for own in options["features"] if table[own].type != pa.string() or len(table[own].unique()) <= most_levels
    ]
    table = table.append_column("plain", pa.array(rng.random(len(table))))
    return table, options | {
        "features": [*few, "plain"],
        "n_estimators": 3,
        "learning_rate": [0.1, 0.5][rng.integers(2)],
        "l2_regularization": [None, 0.0, 7.0][rng.integers(3)],
        "max_leaf_nodes": [None, 2, 6][rng.integers(3)],
        "max_depth": [None, 1, 4][rng.integers(3)],
    }


@pytest.mark.parametrize("seed", range(2000, 2060))
def test_exact_boosting_matches_the_oracle(seed, shrink):
    if seed % 2:
        shrink(subtree_rows=60)
    table, options = random_boosting(seed, most_levels=11)
    model = boost(table, **options, split_method=["sse", "spies", "spies", "avc"][seed % 4])
    expected = BoostOracle(model, table).check()
    used = table.filter(np.array(table["w"]) > 0) if "weight" in options else table
    said = model.predict(used)[:, None] if model.classes is None else model.predict_proba(used)
    np.testing.assert_allclose(said[:, -expected.shape[1] :], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("ordinal", [False, True])
def test_mcrank_matches_the_oracle_and_scores_by_expected_relevance(ordinal):
    rng = np.random.default_rng(0)
    x, grades = rng.standard_normal((2, 400)), np.array([0, 1, 2, 5])
    y = grades[np.digitize(x[0] + rng.standard_normal(400), [0, 1, 2])]
    table = pa.table({"a": x[0], "b": x[1], "query": np.arange(400) // 10, "y": y})
    model = boost(table, learner="rank", query="query", ordinal=ordinal, split_method="sse", min_samples_leaf=5)
    means = BoostOracle(model, table).check()
    np.testing.assert_allclose(model.predict(table), means @ (np.diff(grades) if ordinal else grades))


def test_with_few_values_the_bins_are_exact():
    table = noisy(2000)
    table = pa.table({"x": np.round(table["x"], 1), "noise": np.round(table["noise"], 1), "y": table["y"]})
    assert boost(table).nodes().equals(boost(table, split_method="spies").nodes())


@pytest.mark.parametrize("seed", range(2100, 2160))
def test_histograms_give_the_trees_of_the_grower(seed, shrink, limit, monkeypatch, tmp_path):
    table, options = random_boosting(seed, rows=1500)
    options |= [
        {},
        {"max_features": 1},
        {"subsample": 0.4, "max_features": 0.7},
        {"max_bins": 7, "binning": "mcrank", "subsample": 0.7},
        {"max_bins": 400, "min_impurity_decrease": 1e-3},
    ][seed % 5]
    monkeypatch.setattr(booster, "MOST_FINE_ROWS", [0, 10**6][seed % 2])
    expected = saved_bytes(boost(table, **options), tmp_path)
    shrink(subtree_rows=60, block_rows=150, few_values=1024)
    limit(pass_cells=6000)
    monkeypatch.setattr(binned, "KEPT_PASSES", 1)
    monkeypatch.setattr(histograms, "BAND_COLUMNS", 2)
    monkeypatch.setattr(queue, "LOOK_AHEAD", 1)
    assert saved_bytes(boost(table, **options, n_jobs=2), tmp_path) == expected
    monkeypatch.setattr(binned, "suits", lambda _: False)
    assert saved_bytes(boost(table, **options), tmp_path) == expected


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_packed_words_add_up_as_sums_do(classes, monkeypatch, tmp_path):
    """With long runs in one cell, rows that are too heavy to pack, and several bands."""
    rng, table = np.random.default_rng(0), noisy(40_000, classes)
    more = {f"z{number}": rng.integers(0, 1 + number**2, len(table)) for number in range(34)}
    table = pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **more})
    table = table.append_column("w", pa.array(np.where(rng.random(len(table)) < 0.01, 300.0, 1.0))).sort_by("y")
    expected = saved_bytes(boost(table, weight="w", n_estimators=2), tmp_path)
    monkeypatch.setattr(binned, "suits", lambda _: False)
    assert saved_bytes(boost(table, weight="w", n_estimators=2), tmp_path) == expected


@pytest.mark.parametrize("options", [{}, {"subsample": 0.5}, {"max_bins": 400}, {"n_jobs": 2, "backend": "processes"}])
def test_sparse_columns_add_up_as_dense_ones_do(options, shrink, monkeypatch, tmp_path):
    table, score = mostly_alike(0, 5000, 40)
    table = table.append_column("dense", [np.sin(score)]).append_column("y", [score > 0]).sort_by("x2")
    shrink(subtree_rows=60, block_rows=700, few_values=1024)
    chosen = []
    monkeypatch.setattr(
        histograms, "sparse_columns", lambda *own: chosen.append(sparse.sparse_columns(*own)) or chosen[-1]
    )
    expected = saved_bytes(boost(table, **options, max_features=20), tmp_path)
    assert len(chosen[0].columns) == 40
    monkeypatch.setattr(binned, "suits", lambda _: False)
    assert saved_bytes(boost(table, **options, max_features=20), tmp_path) == expected


@pytest.mark.parametrize("seed", range(4))
def test_no_column_of_many_categories_is_ruled_out_that_could_win(seed, monkeypatch, tmp_path):
    """Beside an ordered column that is about as good, and with the threads sharing every sum."""
    rng = np.random.default_rng(seed)
    kinds, x = (300 * rng.random((2, 20_000)) ** 3).astype(int), rng.standard_normal(20_000)
    table = {f"k{at}": pa.array(own.astype(str), mask=own == 7) for at, own in enumerate(kinds)}
    table |= {"x": x, "y": np.sin(kinds[0]) + np.cos(kinds[1]) + x + rng.standard_normal(20_000)}
    shards = write_shards(pa.table(table), tmp_path / "data", [10_000])
    monkeypatch.setattr("rainforest.data.outline.LEAST_SHARED_VALUES", 1)
    monkeypatch.setattr("rainforest.runtime.local.LEAST_SHARED_BYTES", 1)
    expected = saved_bytes(boost(shards, n_jobs=2), tmp_path)
    monkeypatch.setattr(binned, "suits", lambda _: False)
    assert saved_bytes(boost(shards), tmp_path) == expected


@pytest.mark.parametrize("method", ["ss", "spies"])
def test_rows_that_are_not_drawn_are_scored_as_in_prediction(method):
    table = noisy(600).append_column(
        "rare", pa.array((np.arange(600) % 150).astype(str), mask=np.arange(600) % 97 == 0)
    )
    table = table.set_column(0, "x", pa.array(np.round(table["x"], 1)))
    model = boost(table, subsample=0.3, n_estimators=20, min_samples_leaf=2, split_method=method, prune="none")
    assert model.stats["history"][-1]["training_log_loss"] == pytest.approx(model.evaluate(table).log_loss, rel=1e-9)
    roots = [node["rows"] for node in model.nodes().to_pylist() if node["node"] == 0]
    assert np.mean(roots) == pytest.approx(180, rel=0.1) and len(set(roots)) > 5


@pytest.mark.parametrize("classes", [0, 3])
def test_after_200_rounds_the_bytes_are_the_same_everywhere(classes, monkeypatch, tmp_path):
    monkeypatch.setattr(booster, "MOST_FINE_ROWS", 0)
    table = noisy(3000, classes)
    options = {"n_estimators": 200, "max_depth": 3, "subsample": 0.8, "max_features": 3}
    expected = boost(table, **options, n_jobs=1)
    monkeypatch.setattr("rainforest.data.outline.LEAST_SHARED_VALUES", 1)
    shards = write_shards(table, tmp_path / "data", [7, 1700], row_group_size=500)
    model = boost(shards, **options, n_jobs=3, memory="2GB")
    assert saved_bytes(model, tmp_path) == saved_bytes(expected, tmp_path)
    assert model.stats["history"] == expected.stats["history"]


def test_a_category_with_more_levels_than_codes():
    levels = np.append(np.arange(70_000), np.arange(30_000) % 20)
    model = boost({"id": levels.astype(str), "y": (levels < 10).astype(float)}, task="regression", learning_rate=1.0)
    np.testing.assert_allclose(model.predict({"id": ["3", "15", "60000"]}), [1, 0, 0], atol=1e-3)
