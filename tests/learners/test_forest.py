import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from naive import ForestOracle, draw_counts, tree_seed
from processes import on_calls, run
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from tables import fit, random_problem, refusal, saved_bytes

import rainforest
from rainforest.grow import twigs, whole
from rainforest.learners import forest as learner
from rainforest.model import file, pages, walking
from rainforest.runtime.checkpoint import Checkpoint
from rainforest.runtime.store import Lost


def forest(data, **options):
    return fit(data, **{"learner": "forest", "n_estimators": 3} | options)


def random_forest(seed, rows=None):
    table, options, exact_ties = random_problem(seed, rows)
    rng = np.random.default_rng([seed, 1])
    options["max_features"] = [1, 2, "sqrt", "log2", 0.5, "all"][rng.integers(6)]
    options["bootstrap"], options["max_samples"] = [(True, None), (True, 0.3), (True, 1), (False, 0.6)][rng.integers(4)]
    return table, options | {"random_state": seed}, exact_ties


def signal(rows, seed=0, classes=True):
    rng = np.random.default_rng(seed)
    x, kind = rng.standard_normal((4, rows)), rng.integers(0, 5, rows)
    score = 2 * x[1] + x[2] * (kind > 1) + rng.standard_normal(rows) / 2
    columns = {"noise": x[0], "strong": x[1], "weak": x[2], "more": x[3], "kind": kind}
    return pa.table(columns | {"y": score > 0 if classes else score})


@pytest.fixture
def sharing_passes(monkeypatch):
    return lambda: monkeypatch.setattr(whole, "pays", lambda *_: False)


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_each_split_is_the_best_of_the_drawn_rows_and_columns(seed):
    table, options, exact_ties = random_forest(seed)
    model = forest(table, **options | {"n_estimators": 2})
    for tree in range(2):
        ForestOracle(model, table, exact_ties, tree).check()


@pytest.mark.parametrize("seed", range(1100, 1130))
def test_whole_trees_and_shared_passes_give_the_same_bytes(seed, shrink, limit, sharing_passes, tmp_path, monkeypatch):
    table, options, _ = random_forest(seed, rows=500)
    options |= [
        {},
        {"prune": "auto"},
        {"prune": "auto"},
        {"max_leaf_nodes": 9},
        {"prune": "mdl"},
        {"split_method": "ss", "max_bins": 9},
    ][seed // 3 % 6]
    expected = forest(table, **options)
    limit(twig_rows=100, twig_cells=5, record_bytes=3000)
    assert saved_bytes(forest(table, **options), tmp_path) == saved_bytes(expected, tmp_path)
    sharing_passes()
    shrink(subtree_rows=[0, 40][seed % 2])
    monkeypatch.setattr(learner, "MOST_SHARING_TREES", 2)
    model = forest(table, **options, n_jobs=2)
    assert saved_bytes(model, tmp_path) == saved_bytes(expected, tmp_path)
    assert model.stats["oob_score"] == pytest.approx(expected.stats["oob_score"])


@pytest.mark.parametrize("classes", [True, False])
def test_large_nodes_are_searched_alike_both_ways(classes, limit, tmp_path, monkeypatch):
    table, rng = signal(30_000, classes=classes), np.random.default_rng(1)
    table = table.append_column(
        "zeros", pa.array(np.maximum(rng.standard_normal(30_000), 0), mask=rng.random(30_000) < 0.1)
    )
    table = table.append_column("many", pa.array(rng.integers(0, 2000, 30_000).astype(str)))
    monkeypatch.setattr(twigs, "GATHERED", 2)
    depth_first = saved_bytes(forest(table, n_estimators=1, max_features=5, max_depth=9), tmp_path)
    limit(twig_rows=0)
    assert saved_bytes(forest(table, n_estimators=1, max_features=5, max_depth=9), tmp_path) == depth_first


def test_trees_share_their_passes(shrink, sharing_passes):
    sharing_passes()
    shrink(subtree_rows=0, block_rows=500)
    one, many = (forest(signal(1000), n_estimators=trees, max_depth=4).stats["passes"] for trees in (1, 8))
    assert many < 2 * one


@pytest.mark.parametrize("seed", range(1200, 1206))
def test_one_tree_of_all_rows_and_columns_is_the_plain_tree(seed):
    table, options, _ = random_problem(seed)
    plain = forest(table, **options, n_estimators=1, bootstrap=False, max_features="all")
    assert plain.nodes().equals(fit(table, **options).nodes()) and plain.stats["oob_score"] is None


@pytest.mark.parametrize("classes", [True, False])
def test_many_meaningless_categories_are_discounted(classes, limit):
    table = signal(3000, classes=classes).append_column("code", pa.array((np.arange(3000) % 700).astype(str)))
    default, plain = forest(table, prune="auto"), forest(table, prune="none")
    assert default.importances()["code"] < plain.importances()["code"] / 3
    limit(twig_rows=0)
    assert forest(table, prune="auto").nodes().equals(default.nodes())


def test_more_trees_extend_a_forest_and_another_seed_changes_it():
    table = signal(300)
    few = forest(table).nodes()
    assert forest(table, n_estimators=5).nodes().slice(0, len(few)).equals(few)
    assert not forest(table, random_state=1).nodes().equals(few)


def test_a_node_draws_past_constant_columns_and_favours_none():
    rng = np.random.default_rng(0)
    columns = {f"flat{number}": np.zeros(400) for number in range(20)} | {
        "x": np.arange(400),
        "y": rng.random(400) < 0.5,
    }
    assert (forest(columns, max_features=1, bootstrap=False).predict(columns) == columns["y"]).all()
    copies = dict.fromkeys("abcdef", columns["x"]) | {"y": columns["y"]}
    assert min(forest(copies, n_estimators=30, max_features=3).importances().values()) > 0.14


@pytest.mark.parametrize("seed", range(1300, 1312))
def test_predictions_average_the_leaves_however_the_model_is_paged(seed, monkeypatch):
    table, options, _ = random_forest(seed, rows=300)
    new = pa.table(
        {
            name: column.take(np.random.default_rng(at).permutation(300))
            for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True))
        }
    )
    model = forest(table, **options | {"n_estimators": 5})
    nodes, leaves = model.nodes(), model.apply(new)
    values = np.array(nodes["value" if model.classes is None else "probabilities"].to_pylist())
    reached = np.flatnonzero(np.array(nodes["node"]) == 0) + leaves
    assert nodes["feature"].take(reached.ravel()).null_count == reached.size
    means = model.predict(new) if model.classes is None else model.predict_proba(new)
    np.testing.assert_allclose(means, values[reached].mean(axis=1), rtol=1e-12, atol=1e-12)
    assert model.classes is None or (model.predict(new) == model.classes[means.argmax(1)]).all()

    for module, name, value in [
        (file, "GROUP_BYTES", 600),
        (pages, "MOST_PAGE_BYTES", 400),
        (walking, "TREES_AT_ONCE", 2),
    ]:
        monkeypatch.setattr(module, name, value)
    paged = forest(table, **options | {"n_estimators": 5})
    assert (paged.apply(new) == leaves).all() and (paged.predict(new) == model.predict(new)).all()
    assert paged.evaluate(new) == model.evaluate(new) and paged.describe(tree=3) == model.describe(tree=3)


def test_the_mean_of_huge_targets_does_not_overflow():
    columns = {"x": np.arange(40), "y": np.linspace(1.6e308, 1.7e308, 40)}
    np.testing.assert_allclose(
        forest(columns, n_estimators=9, task="regression").predict(columns), columns["y"], rtol=0.01
    )


@pytest.mark.parametrize("classes", [True, False])
def test_the_out_of_bag_score_is_of_the_trees_that_never_saw_a_row(classes, shrink):
    shrink(subtree_rows=100)
    model = forest(table := signal(400, classes=classes), n_estimators=4)
    unseen = np.transpose([draw_counts(tree_seed(0, tree, 0), 400, model.options) == 0 for tree in range(4)])
    nodes, judged = model.nodes(), unseen.any(1)
    values = np.array(nodes["value"], float)[np.flatnonzero(np.array(nodes["node"]) == 0) + model.apply(table)]
    means, y = (values * unseen).sum(1)[judged] / unseen.sum(1)[judged], np.array(table["y"])[judged]
    expected = metrics.accuracy_score(y, means > 0.5) if classes else metrics.r2_score(y, means)
    assert (model.stats["oob_score"], model.stats["oob_rows"]) == (pytest.approx(expected), judged.sum())


@pytest.mark.parametrize("classes", [True, False])
def test_it_is_as_good_as_scikit_learns_and_knows_it(classes):
    table, new = signal(3000, classes=classes), signal(6000, 1, classes)
    model = rainforest.train(table, "y", learner="forest", progress=False)
    x, new_x = (own.drop_columns("y").to_pandas() for own in (table, new))
    theirs = (RandomForestClassifier if classes else RandomForestRegressor)(40, random_state=0).fit(x, table["y"])
    score = getattr(model.evaluate(new), "accuracy" if classes else "r2")
    assert score > theirs.score(new_x, new["y"]) - 0.005 and abs(model.stats["oob_score"] - score) < 0.015


@pytest.mark.parametrize("classes", [True, False])
def test_permutation_importances_of_sorted_rows_in_small_blocks(classes, shrink):
    table = signal(1500, classes=classes).sort_by("strong").append_column("flat", pa.array(np.zeros(1500)))
    table = table.set_column(3, "more", pa.array(np.array(table["more"]), mask=np.arange(1500) < 50))
    losses = forest(table, n_estimators=20, permutation_importance=True).stats["permutation_importances"]
    assert list(losses)[:2] == ["strong", "weak"] and losses["strong"] > 0.3
    assert abs(losses["noise"]) < 0.02 and losses["flat"] == 0
    shrink(subtree_rows=10**6)
    again = forest(table, n_estimators=20, permutation_importance=True).stats["permutation_importances"]
    assert again == pytest.approx(losses)


@pytest.mark.parametrize("balance", ["under", "over"])
def test_each_tree_is_balanced(balance):
    rng = np.random.default_rng(0)
    columns = {"x": rng.random(20_000), "y": rng.random(20_000) < 0.05}
    roots = [node for node in forest(columns, balance=balance, max_depth=1).nodes().to_pylist() if node["node"] == 0]
    assert all(abs(root["probabilities"][1] - 0.5) < 0.05 for root in roots)
    assert len({root["rows"] for root in roots}) == 3 and (roots[0]["rows"] < 2000) == (balance == "under")


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"balance": "under", "max_samples": 100}, 100),
        ({"class_weight": {0: 0}, "max_samples": 100}, 100),
        ({"class_weight": {2: 0}, "balance": "under"}, 1000),
    ],
)
def test_a_draw_is_sized_by_the_rows_that_it_may_take(options, rows):
    columns = {"x": np.arange(6000), "y": np.repeat([0, 1, 2], [5400, 500, 100])}
    model = forest(columns, task="classification", n_estimators=20, max_depth=1, bootstrap=False, **options)
    roots = [node["rows"] for node in model.nodes().to_pylist() if node["node"] == 0]
    assert np.mean(roots) == pytest.approx(rows, rel=0.1)


def test_by_default_a_sample_of_many_rows_is_scored(monkeypatch, shrink):
    monkeypatch.setattr("rainforest.learners.out_of_bag.OUT_OF_BAG_ROWS", 1000)
    table = signal(4000).sort_by("y")
    some, every = (forest(table, n_estimators=15, oob_score=choice).stats for choice in (None, True))
    assert (
        900 < some["oob_rows"] < 1100 < 3900 < every["oob_rows"] and abs(some["oob_score"] - every["oob_score"]) < 0.03
    )
    shrink(subtree_rows=10**6)
    assert forest(table, n_estimators=15).stats["oob_score"] == some["oob_score"]


def test_it_says_when_no_row_was_out_of_bag():
    stats = forest(signal(50), bootstrap=False, max_samples=50, permutation_importance=True).stats
    assert stats["oob_score"] is None and stats["permutation_importances"] == {} and "every row" in stats["notes"][0]


def test_processes_give_the_same_bytes(tmp_path):
    table = signal(2000)
    expected = saved_bytes(forest(table, n_jobs=1), tmp_path)
    assert saved_bytes(forest(table, n_jobs=2, backend="processes"), tmp_path) == expected


@pytest.mark.parametrize("save", [3, 4, 6, 9])
def test_a_run_goes_on_from_its_last_finished_tree(save, tmp_path, monkeypatch):
    def press_ctrl_c():
        raise KeyboardInterrupt

    table, options = signal(300), {"n_estimators": 5, "checkpoint": tmp_path / "saved"}
    expected = forest(table, **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        on_calls(patch, Checkpoint, "put", [save], press_ctrl_c)
        forest(table, **options)
    model = forest(table, **options)
    assert saved_bytes(model, tmp_path) == saved_bytes(expected, tmp_path)
    assert model.stats["subtrees"] == 5 - (save - 3) // 2 and model.stats["oob_score"] == expected.stats["oob_score"]


@pytest.mark.parametrize("checkpoint", [None, "saved"])
@pytest.mark.parametrize("call", [1, 2, 7])
def test_a_loss_in_the_midst_of_a_tree_keeps_the_finished_ones(call, checkpoint, tmp_path, monkeypatch):
    def lose():
        raise Lost

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rainforest.grow.assembly.GROUP_BYTES", 2000)
    expected = saved_bytes(forest(table := signal(300)), tmp_path)
    on_calls(monkeypatch, rainforest.runtime.team.Crew, "take", [call], lose)
    model = forest(table, checkpoint=checkpoint)
    assert model.stats["restarts"] == 1 and saved_bytes(model, tmp_path) == expected


@pytest.mark.parametrize("calls", [[2], [9], [9, 11]])
def test_a_loss_while_pages_are_sent_drops_no_tree(calls, tmp_path, monkeypatch):
    def lose():
        raise Lost

    monkeypatch.setattr("rainforest.grow.assembly.GROUP_BYTES", 1000)
    monkeypatch.setattr(pages, "PAGE_BYTES", 0)
    expected = forest(table := signal(300))
    on_calls(monkeypatch, rainforest.runtime.team.Crew, "everywhere", calls, lose)
    model = forest(table)
    assert model.stats["restarts"] == len(calls) and model.stats["oob_score"] == expected.stats["oob_score"]
    assert saved_bytes(model, tmp_path) == saved_bytes(expected, tmp_path)


def test_cross_validation_is_of_forests_that_never_saw_the_fold():
    table = signal(900).append_column("fold", pa.array(np.arange(900) % 3))
    grid = {"n_estimators": [1, 30], "max_features": [1, "all"]}
    result = rainforest.tune(table, "y", grid, learner="forest", fold_column="fold", metric="accuracy", progress=False)
    assert result.best_options["n_estimators"] == 30 and 0.8 < result.best_score < 0.95
    assert result.model.apply(table).shape == (900, 30)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learner": "tree", "n_estimators": 5}, "n_estimators does not apply to learner tree"),
        ({"algorithm": "c45"}, "forest has cart trees"),
        ({"max_features": "sqr"}, "Did you mean 'sqrt'"),
        ({"max_features": 1.5}, "max_features must be sqrt, log2, all, a whole number from 1, or a share"),
        ({"max_samples": 51}, "there are 50 rows to draw from"),
        ({"bootstrap": False, "oob_score": True}, "needs trees that leave out rows"),
        ({"oob_score": False, "permutation_importance": True}, "needs the oob_score"),
    ],
)
def test_options_that_cannot_apply(options, words):
    assert words in refusal(forest, signal(50), **options)


def test_the_command_line(tmp_path):
    pq.write_table(signal(500), tmp_path / "data.parquet")
    flags = "--learner", "forest", "--n-estimators", 4, "--max-features", 0.5, "--no-bootstrap", "--max-samples", 0.5
    command = "train", "data.parquet", "--target", "y", "--out", "model.rf", "--stats", "stats.json"
    status, errors = run(*command, *flags, "--permutation-importance", cwd=tmp_path)
    assert status == 0 and "Out-of-bag accuracy: 0." in errors and "It falls most on permuting 'strong'" in errors
    assert 0.7 < json.loads((tmp_path / "stats.json").read_text())["oob_score"] < 1
    model = rainforest.load(tmp_path / "model.rf")
    assert model.describe(1, tree=3).startswith("Classification forest for y: 4 trees, ")
    assert "There is no tree 4" in refusal(model.describe, tree=4)


def test_a_light_class_is_drawn_less_often():
    rng = np.random.default_rng(0)
    columns = {"x": rng.random(4000), "y": np.arange(4000) % 2}
    model = fit(columns, learner="forest", n_estimators=20, class_weight={0: 9, 1: 1})
    roots = [node for node in model.nodes().to_pylist() if node["node"] == 0]
    assert np.mean([own["probabilities"][0] for own in roots]) == pytest.approx(0.9, abs=0.01)
    assert np.mean(model.predict({"x": rng.random(4000)}) == 0) > 0.9
