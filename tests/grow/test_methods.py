"""What each split method does on the way, as `stats` tells it."""

import numpy as np
import pyarrow as pa
import pytest
from naive import Oracle
from tables import fit, write_shards

import rainforest
from rainforest.data import dataset
from rainforest.data.survey import sample_rows
from rainforest.grow import stage

ROWS = 200_000


def step_in_noise(step):
    rng = np.random.default_rng(0)
    x = rng.random(ROWS)
    return {"x": x, "noise": rng.random(ROWS), "y": (x > step) ^ (rng.random(ROWS) < 0.1)}


def test_a_true_sample_saves_the_second_pass():
    spies, sse = (fit(step_in_noise(0.7), max_depth=1, split_method=method) for method in ("spies", "sse"))
    assert (spies.stats["passes"], spies.stats["false_prunings"], sse.stats["passes"]) == (1, 0, 2)
    assert spies.nodes().equals(sse.nodes())


def test_a_misleading_sample_costs_a_pass_and_not_the_tree():
    columns = step_in_noise(0.7)
    (sampled,) = sample_rows(np.array([0, ROWS]), ROWS // dataset.SPIES_SAMPLE_SHARE, seed=0)
    columns["y"][sampled] = columns["noise"][sampled] > 0.2
    model = fit(columns, max_depth=1)
    assert (model.stats["passes"], model.stats["false_prunings"]) == (2, 1)
    assert model.nodes()["feature"][0].as_py() == "x"
    assert Oracle(model, pa.table(columns)).check() == 1


def test_spies_sends_less_than_full_avc_sets_in_fewer_passes_than_sse(tmp_path, limit):
    limit(entries=10**8)  # whatever memory the machine has
    rainforest.generate(tmp_path / "quest", 1_000_000, progress=False)
    spies, sse, avc = (
        fit(tmp_path / "quest", "label", max_depth=2, split_method=method, n_jobs=2).stats
        for method in ("spies", "sse", "avc")
    )
    assert spies["levels"] == sse["levels"] == avc["levels"] == avc["passes"] == 2
    assert spies["passes"] < sse["passes"] == 4
    assert spies["avc_bytes"] < 0.05 * avc["avc_bytes"]
    assert 0 < sse["survival_ratio"] < spies["survival_ratio"] < 0.1
    assert avc["survival_ratio"] == 1


def test_ss_is_the_exact_tree_of_the_binned_data():
    columns = step_in_noise(0.7)
    model = fit(columns, split_method="ss", max_bins=8, max_depth=12)
    assert model.stats["survival_ratio"] == 0
    nodes, binned = model.nodes().to_pylist(), {"y": columns["y"]}
    for name in ("x", "noise"):
        edges = sorted({node["threshold"] for node in nodes if node["feature"] == name})
        np.testing.assert_allclose(edges, np.arange(1, 8) / 8, atol=0.01)
        binned[name] = np.searchsorted(edges, columns[name])
    assert (model.apply(columns) == fit(binned, max_depth=12).apply(binned)).all()


def test_ss_gives_each_of_few_values_a_bin():
    columns = {"x": [0.0] * 5000 + [1.0] + [2.0] * 5000, "y": [0] * 5000 + [1] + [0] * 5000}
    assert fit(columns, split_method="ss", max_bins=3).nodes().equals(fit(columns).nodes())


@pytest.mark.parametrize("row_group_size", [100_000, 600_000])
def test_one_large_file_is_shared_among_workers(row_group_size, tmp_path, monkeypatch):
    shares = set()
    count_share = stage.count_share
    monkeypatch.setattr(stage, "count_share", lambda *a, **k: shares.add(tuple(a[1])) or count_share(*a, **k))
    table = pa.concat_tables([pa.table(step_in_noise(0.5))] * 3)
    fit(write_shards(table, tmp_path / "data", row_group_size=row_group_size), max_depth=1, n_jobs=2)
    assert len(shares) == 2
