import itertools
import math

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from naive import child_of
from processes import run
from tables import boost, fit, noisy, random_model, refusal

import rainforest
from rainforest.model import explanation


def brute_force(model, table):
    """Rows x features x outputs, and the base, from the worth of every coalition."""
    nodes, names, scores = model.nodes().to_pylist(), model.features, model.base_scores
    trees = [list(own) for _, own in itertools.groupby(nodes, lambda node: node["tree"])]
    size = "weight" if scores is None else "rows"

    def worth(tree, node, known):
        if node["feature"] is None:
            if scores is not None:
                return np.tile(np.eye(len(scores))[node["output"]] * node["value"], (len(table), 1))
            return np.tile(node.get("probabilities") or [node["value"]], (len(table), 1)) / len(trees)
        children = [tree[own] for own in node["children"]]
        if node["feature"] in known:
            return sum((child_of(table, node) == own["node"])[:, None] * worth(tree, own, known) for own in children)
        return sum(own[size] * worth(tree, own, known) for own in children) / sum(own[size] for own in children)

    coalitions = [frozenset(own) for count in range(len(names) + 1) for own in itertools.combinations(names, count)]
    worths = {own: sum(worth(tree, tree[0], own) for tree in trees) for own in coalitions}
    values = [
        sum(
            (worths[own | {name}] - worths[own]) / math.comb(len(names) - 1, len(own))
            for own in coalitions
            if name not in own
        )
        for name in names
    ]
    return np.stack(values, axis=1) / len(names), worths[frozenset()][0] + (0 if scores is None else scores)


@pytest.mark.parametrize("seed", range(3000, 3045))
def test_values_are_shapleys(seed):
    model, table = random_model(seed, rows=40)
    found, (values, base) = model.explain(table), brute_force(model, table)
    tolerance = 1e-11 * (np.abs(values).max() + np.abs(base).max())
    outputs = values.shape[2]
    assert np.abs(found.values.reshape(*values.shape[:2], -1)[..., -outputs:] - values).max() <= tolerance
    assert np.abs(np.atleast_1d(found.base_value)[-outputs:] - base).max() <= tolerance


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("learner", ["tree", "forest", "boost"])
def test_values_add_up_to_the_prediction(learner, classes, monkeypatch):
    monkeypatch.setattr(explanation, "NODES_AT_ONCE", 100)
    table = noisy(3000, classes)
    for number, column in enumerate(np.random.default_rng(0).random((20, 3000))):
        table = table.append_column(f"z{number}", pa.array(column))
    model = fit(table, learner=learner, n_estimators=None if learner == "tree" else 3)
    found = model.explain(table, n_jobs=2)
    total = found.base_value + np.asarray(found).sum(axis=1)
    link = {
        "log odds": lambda: 1 / (1 + np.exp(-total)),
        "softmax score": lambda: np.exp(total) / np.exp(total).sum(1)[:, None],
    }
    said = model.predict_proba(table) if classes else model.predict(table)
    np.testing.assert_allclose(link.get(found.unit, lambda: total)(), said, atol=1e-11)
    assert found.features == model.features and found.outputs == (list(model.classes) if classes else None)
    assert (model.explain(table, where="x > 0", n_jobs=1).values == found.values[np.array(table["x"]) > 0]).all()


@pytest.mark.parametrize(("classes", "ending", "output"), [(0, "", ()), (2, "", 0), (3, "_c1", 1)])
def test_predict_streams_them(classes, ending, output, tmp_path):
    pq.write_table(table := noisy(2500, classes), tmp_path / "data.parquet")
    (model := boost(table, positive_class="c0" if classes == 2 else None)).save(tmp_path / "model.rf")
    status, errors = run("predict", "model.rf", "data.parquet", "--explain", "--out", "out.csv", cwd=tmp_path)
    written, found = pyarrow.csv.read_csv(tmp_path / "out.csv"), model.explain(table)
    assert status == 0 and found.unit in errors and written["prediction"].to_pylist() == model.predict(table).tolist()
    assert (np.array(written[f"shap_gaps{ending}"]) == found.values[:, 1].T[output]).all()
    assert set(written[f"base_value{ending}"].to_pylist()) == {np.asarray(found.base_value)[output]}


def test_names_that_would_collide(tmp_path):
    model = fit({"a": [1, 2, 3], "a_b": [1, 2, 3], "y": ["c", "b_c", "d"]})
    assert "'shap_a_b_c' twice" in refusal(model.predict_to, {"a": [1], "a_b": [1]}, tmp_path / "out.csv", explain=True)


def test_one_leaf_and_no_rows():
    model = rainforest.train({"x": [1.0, 2.0], "y": [2.5, 2.5]}, "y", progress=False)
    found = model.explain({"x": [1.0]})
    assert found.base_value == 2.5 and found.values.tolist() == [[0]]
    assert model.explain({"x": np.zeros(0)}).values.shape == (0, 1)
