"""Cutting trees back."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tables import fit, random_problem, refusal, saved_bytes

from rainforest.grow.worth import Standard


def problem(seed, criterion, rows=600):
    """With large leaves, so that no two splits tie."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((4, rows)).astype("f4")
    score = x[0] * x[1] + x[2] + rng.standard_normal(rows)
    y = score if criterion == "squared_error" else np.digitize(score, [-1, 1])
    return {"a": x[0], "b": x[1], "c": x[2], "d": x[3], "w": rng.uniform(0.5, 2, rows), "y": y}, x.T


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize(
    "options",
    [{"ccp_alpha": 0.004}, {"ccp_alpha": 0.02}, {"max_leaf_nodes": 2}, {"max_leaf_nodes": 13},
     {"max_leaf_nodes": 20, "ccp_alpha": 0.01, "max_depth": 4}],
    ids=str,
)  # fmt: skip
def test_agrees_with_scikit_learn(options, criterion, phase):
    columns, x = problem(0, criterion)
    options = options | {"criterion": criterion, "min_samples_leaf": 8}
    peer = (DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier)(**options)
    peer.fit(x, columns["y"], columns["w"])
    model = fit(columns, weight="w", prune="auto", **options)
    assert len(model.nodes()) == peer.tree_.node_count
    assert len({*zip(model.apply(columns)[:, 0], peer.apply(x), strict=True)}) == peer.get_n_leaves()


SETTINGS = [{"prune": "auto"}, {"prune": "mdl"}, {"prune": "pessimistic"}, {"ccp_alpha": 0.003}, {"max_leaf_nodes": 9}]


@pytest.mark.parametrize("seed", range(1000, 1030))
def test_phases_and_stopping_early_change_nothing(seed, shrink, monkeypatch, tmp_path):
    table, options, _ = random_problem(seed, rows=1200)
    options |= {"prune": "auto"} | SETTINGS[seed % 5]
    if options["criterion"] == "squared_error" and options["prune"] == "pessimistic":
        assert "pessimistic is for classes" in refusal(fit, table, **options)
        return
    expected = saved_bytes(fit(table, **options), tmp_path)
    shrink(subtree_rows=[0, 80][seed % 2])
    assert saved_bytes(fit(table, **options, n_jobs=2), tmp_path) == expected
    monkeypatch.setattr(Standard, "is_hopeless", lambda _, sums, *__: np.zeros(len(sums), bool))
    monkeypatch.setattr("rainforest.grow.records.Records.cutoff", lambda *_: 0.0)
    assert saved_bytes(fit(table, **options), tmp_path) == expected


@pytest.mark.parametrize("prune", ["auto", "mdl", "pessimistic"])
def test_a_pruned_tree_is_the_top_of_the_whole_one(prune):
    columns, _ = problem(1, "gini", rows=3000)
    whole, pruned = (fit(columns, criterion="gini", prune=own) for own in ("none", prune))
    assert 5 < len(pruned.nodes()) < len(whole.nodes())
    pairs = {*zip(whole.apply(columns)[:, 0], pruned.apply(columns)[:, 0], strict=True)}
    assert len(pairs) == len({leaf for leaf, _ in pairs})


@pytest.mark.parametrize("task", ["two", "rare", "many", "numbers"])
def test_noise_is_pruned_away(task):
    rng, rows = np.random.default_rng(0), 50_000
    columns = {f"x{number}": rng.random(rows) for number in range(8)} | {"kind": rng.integers(0, 500, rows).astype(str)}
    y = {"two": rng.random(rows) < 0.5, "rare": rng.random(rows) < 0.02, "many": rng.integers(0, 10, rows).astype(str)}
    model = fit(columns | {"y": y.get(task, rng.standard_normal(rows))}, prune="auto")
    assert len(model.nodes()) <= 5


def test_a_signal_that_changes_no_label_survives():
    rng, rows = np.random.default_rng(0), 20_000
    x = rng.random((3, rows))
    model = fit({"a": x[0], "b": x[1], "y": x[2] < np.where(x[0] < 0.5, 0.1, 0.2)}, prune="auto")
    assert model.nodes()["threshold"].to_pylist() == [pytest.approx(0.5, abs=0.03), None, None]


def test_one_heavy_row_does_not_hide_a_perfect_split():
    columns = {"x": np.arange(300), "y": np.arange(300) > 200, "w": np.append(1e6, np.ones(299))}
    assert len(fit(columns, weight="w", prune="auto").nodes()) == 3


def test_xor_survives():
    a, b = np.random.default_rng(0).integers(0, 2, (2, 400))
    columns = {"a": a, "b": b, "y": a ^ b}
    assert fit(columns, prune="auto").evaluate(columns).accuracy == 1


def test_many_categories_do_not_win_by_chance():
    rng, rows = np.random.default_rng(0), 1000
    x = rng.random(rows)
    columns = {"ticket": rng.integers(0, 700, rows).astype(str), "x": x, "y": rng.random(rows) < 0.2 + 0.6 * (x > 0.5)}
    assert [fit(columns, prune=own).nodes()["feature"][0].as_py() for own in ("none", "auto")] == ["ticket", "x"]


@pytest.mark.parametrize(("classes", "rows"), [(13, 10), (26, 40)])
def test_many_categories_win_if_they_tell_many_classes_apart(classes, rows):
    columns = dict.fromkeys(("code", "y"), np.tile(np.arange(classes).astype(str), rows))
    assert fit(columns, prune="auto").evaluate(columns).accuracy == 1


def test_a_split_of_too_many_branches_is_passed_over():
    columns = {
        "x": [0] * 4 + [1] * 8,
        "kind": [*"aabb", *"cdefcdef"],
        "z": [0, 1] * 2 + [0] * 8,
        "y": [*"pqpq", *"rstu" * 2],
    }
    assert len(fit(columns, algorithm="c45", max_leaf_nodes=3).nodes()) == 5


def test_a_leaf_that_pruning_made_is_explained():
    rng = np.random.default_rng(0)
    (note,) = fit({"x": rng.random(500), "y": rng.random(500) < 0.5}, prune="auto").stats["notes"]
    assert "no split was worth keeping" in note
