"""Boosted models as users meet them."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from processes import on_calls, run
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from tables import boost, noisy, refusal, saved_bytes

import rainforest
from rainforest.boost import scores
from rainforest.runtime.checkpoint import Checkpoint
from rainforest.runtime.store import Lost


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_defaults_are_as_good_as_scikit_learns(classes):
    table, new = noisy(4000, classes), noisy(4000, classes, seed=1)
    x, other = (own.drop_columns("y").to_pandas().astype({"kind": "category"}) for own in (table, new))
    ours = boost(table, n_estimators=None).evaluate(new)
    if classes:
        chances = HistGradientBoostingClassifier().fit(x, table["y"]).predict_proba(other)
        assert ours.log_loss < 1.02 * metrics.log_loss(new["y"], chances)
    else:
        said = HistGradientBoostingRegressor().fit(x, table["y"]).predict(other)
        assert ours.rmse < 1.02 * metrics.root_mean_squared_error(new["y"], said)


def test_many_categories_that_say_nothing_are_not_fitted():
    table = noisy(20_000).append_column(
        "user", pa.array(np.random.default_rng(1).integers(0, 1000, 20_000).astype(str))
    )
    train, new = table[:15_000], table[15_000:]
    with_users, without = (boost(train, n_estimators=60, ignore=own).evaluate(new).log_loss for own in ([], "user"))
    assert with_users < 1.01 * without < boost(train, n_estimators=60, prune="none").evaluate(new).log_loss


@pytest.mark.parametrize("binning", ["quantile", "mcrank"])
def test_a_rare_value_of_a_column_with_few_keeps_its_bin(binning):
    x = np.random.default_rng(0).integers(0, 100, 200_000) * 2.0
    x[:3] = 51
    model = boost({"x": x, "y": (x == 51) * 100.0}, task="regression", binning=binning, min_samples_leaf=1)
    rare, *others = model.predict({"x": [51.0, 50.0, 52.0]})
    assert rare > 20 and max(others) < 0.1


def test_mcranks_bins_are_of_equal_length_and_skip_gaps():
    x = np.concatenate([np.linspace(0, 1, 900) ** 4, np.linspace(1000, 1001, 100)])
    model = boost({"x": x, "y": x % 1000}, binning="mcrank", max_bins=8, min_samples_leaf=1, l2_regularization=0)
    thresholds = sorted({*model.nodes()["threshold"].drop_null().to_pylist()})
    length = 1e-8 * 2**25
    np.testing.assert_allclose(np.array(thresholds) % 1000, [length, 2 * length, 500.5, length, 2 * length], atol=0.02)


@pytest.mark.parametrize("rows", [500, 50_000])
def test_an_outlier_does_not_flatten_the_other_rows(rows):
    x = np.arange(rows) % 100
    y = np.where(np.arange(rows) == 0, 1e12, np.sin(x / 10))
    columns = {"x": x, "odd": np.arange(rows) == 0, "y": y}
    model = boost(columns, n_estimators=12, learning_rate=1.0, l2_regularization=0, min_samples_leaf=1)
    assert np.abs(model.predict(columns) - y).max() < 1e-2


@pytest.mark.parametrize("factor", [2.0**-200, 2.0**200])
@pytest.mark.parametrize("column", ["y", "w"])
def test_the_scale_of_targets_and_weights_changes_nothing(column, factor):
    rng = np.random.default_rng(0)
    columns = {"x": rng.random(300), "w": rng.random(300), "y": rng.random(300)}
    plain, scaled = (boost(columns | {column: columns[column] * own}, weight="w") for own in (1, factor))
    np.testing.assert_allclose(scaled.predict(columns) / (factor if column == "y" else 1), plain.predict(columns), 1e-6)


def test_a_weight_counts_as_repeats():
    rng = np.random.default_rng(0)
    table = pa.table({"x": rng.integers(0, 50, 300), "w": rng.integers(1, 4, 300), "y": rng.random(300) < 0.3})
    options = {"features": "x", "l2_regularization": 2, "min_samples_leaf": 1, "max_depth": 2}
    repeated = boost(table.take(np.repeat(np.arange(300), table["w"])), **options)
    np.testing.assert_allclose(
        boost(table, weight="w", **options).predict_proba(table), repeated.predict_proba(table), 1e-6
    )


@pytest.mark.parametrize("options", [{"class_weight": "balanced"}, {"balance": "under"}, {"balance": "over"}])
def test_balancing_starts_even_and_validates_in_the_same_terms(options):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(6000)
    model = boost({"x": x, "y": x + rng.standard_normal(6000) > 2.3}, n_estimators=10, validation=0.3, **options)
    assert model.base_scores == pytest.approx([0], abs=1e-6) and model.stats["best_iteration"] > 5


@pytest.mark.parametrize("y", [["a"] * 50, [0.1] * 50, ["a", "b"], [2.5]])
@pytest.mark.parametrize("method", ["ss", "sse"])
def test_next_to_nothing_to_learn(y, method):
    columns = {"x": np.arange(len(y)), "y": y}
    assert boost(columns, split_method=method, n_estimators=30).predict(columns).tolist() == y


def test_a_very_rare_class_does_not_blow_up():
    rng = np.random.default_rng(0)
    x = rng.random(60_000)
    columns = {"x": x, "z": rng.random(60_000), "y": np.where((x < 0.001) & (rng.random(60_000) < 0.5), 2, x > 0.5)}
    losses = [
        own["training_log_loss"] for own in boost(columns, task="classification", n_estimators=40).stats["history"]
    ]
    assert (np.diff(losses) < 0).all()


@pytest.mark.parametrize(
    ("classes", "metric"), [(2, None), (3, None), (0, None), (0, "mae"), (2, "auc"), (3, "accuracy"), (2, "f1")]
)
def test_early_stopping_keeps_the_best_round(classes, metric):
    table, new = noisy(500, classes), noisy(400, classes, seed=1)
    options = {"learning_rate": 0.5, "min_samples_leaf": 2}
    model = boost(table, validation=new, metric=metric, n_estimators=500, early_stopping_rounds=5, **options)
    metric, best = model.options["metric"], model.stats["best_iteration"]
    history = [own[f"validation_{metric}"] for own in model.stats["history"]]
    assert (
        len(history) == best + 5
        and history.index((min if metric in ("log_loss", "rmse", "mae") else max)(history)) == best - 1
    )
    assert history[best - 1] == pytest.approx(getattr(model.evaluate(new), metric), rel=1e-9)
    assert model.nodes().equals(boost(table, n_estimators=best, **options).nodes())


def test_a_share_is_held_out_and_its_place_in_files_does_not_matter(shrink, tmp_path):
    table = noisy(2000)
    model = boost(table, validation=0.25, n_estimators=300, learning_rate=0.5)
    stats = model.stats
    assert stats["rows"] + stats["validation_rows"] == 2000 and 430 < stats["validation_rows"] < 570
    assert model.nodes()["rows"][0].as_py() == stats["rows"] and stats["best_iteration"] < 50
    shrink(subtree_rows=100, few_values=1024)
    cut = boost(table, validation=0.25, n_estimators=300, learning_rate=0.5, n_jobs=2)
    assert saved_bytes(cut, tmp_path) == saved_bytes(model, tmp_path) and cut.stats["history"] == stats["history"]


def test_validation_data_may_be_text_with_new_classes_categories_and_weights(tmp_path):
    table = noisy(300).append_column("w", pa.array(1.0 + np.arange(300) % 2))
    new = {
        "x": [0.0, 1, 2],
        "gaps": [None, 1.5, 2],
        "kind": ["new", "3", "4"],
        "noise": [0, 0, 0],
        "y": ["c0", "?!", None],
    }
    pyarrow.csv.write_csv(pa.table(new | {"w": [1, 0, 1]}), tmp_path / "new.csv")
    model = boost(table, weight="w", validation=tmp_path / "new.csv", n_estimators=1)
    assert model.stats["history"][0]["validation_log_loss"] == pytest.approx(-np.log(model.predict_proba(new)[0, 0]))
    assert model.stats["validation_rows"] == 2 and str(tmp_path) not in json.dumps(model.options)
    assert boost(table, weight="w", validation=new, n_estimators=1).stats["history"][0]["validation_log_loss"] > 18


@pytest.mark.parametrize("method", ["ss", "spies"])
def test_processes_give_the_same_bytes(method, shrink, tmp_path):
    table, options = noisy(1500, 3), {"split_method": method, "subsample": 0.8, "validation": 0.2, "n_estimators": 3}
    expected = saved_bytes(boost(table, **options), tmp_path)
    shrink(subtree_rows=100, few_values=1024)
    assert saved_bytes(boost(table, n_jobs=2, backend="processes", **options), tmp_path) == expected


@pytest.mark.parametrize(("classes", "method", "rounds"), [(0, "ss", 200), (3, "ss", 20), (2, "spies", 20)])
def test_a_run_goes_on_from_its_last_round(classes, method, rounds, tmp_path, monkeypatch):
    def press_ctrl_c():
        raise KeyboardInterrupt

    table = noisy(600, classes)
    options = {"n_estimators": rounds, "split_method": method, "subsample": 0.7, "checkpoint": tmp_path / "saved"}
    options |= {"validation": 0.2, "early_stopping_rounds": rounds, "learning_rate": 0.01}
    expected = boost(table, **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        on_calls(patch, Checkpoint, "put", [rounds - 5], press_ctrl_c)
        boost(table, **options)
    model = boost(table, **options)
    assert saved_bytes(model, tmp_path) == saved_bytes(expected, tmp_path)
    assert model.stats["history"] == expected.stats["history"] and model.stats["levels"] < expected.stats["levels"] / 2


def test_a_loss_keeps_the_finished_rounds_and_a_task_may_run_twice(tmp_path, monkeypatch):
    def lose():
        raise Lost

    table, options, take_turn = noisy(400, 3), {"subsample": 0.7, "n_estimators": 6}, scores.take_turn
    expected = saved_bytes(boost(table, **options), tmp_path)
    monkeypatch.setattr(scores, "take_turn", lambda *facts, turn: [take_turn(*facts, turn) for _ in range(2)][1])
    on_calls(monkeypatch, scores, "take_turn", [12, 32], lose)
    model = boost(table, **options)
    assert model.stats["restarts"] == 2 and saved_bytes(model, tmp_path) == expected


def test_tuning_boosts_without_the_fold_and_leaves_the_blocks_for_other_learners():
    table = noisy(900).append_column("fold", pa.array(np.arange(900) % 3))
    table = table.select(["kind", "fold", "y"]).append_column("x", pa.array(np.round(table["x"], 1)))
    options = {"fold_column": "fold", "split_method": "sse", "max_depth": 2, "progress": False}
    result = rainforest.tune(table, "y", {"learner": ["boost", "tree"]}, refit=False, **options)
    held = np.array(table["fold"]) == 1
    for setting, judged in result.results:
        model = rainforest.train(table.filter(~held), "y", ignore="fold", max_depth=2, split_method="sse", **setting)
        assert judged.folds["1"].log_loss == pytest.approx(model.evaluate(table.filter(held)).log_loss)


def test_many_threads_predict_at_once(tmp_path):
    table = noisy(20_000, 3)
    boost(table, n_estimators=10).save(tmp_path / "model.rf")
    expected, model = (
        rainforest.load(tmp_path / "model.rf").predict_proba(table),
        rainforest.load(tmp_path / "model.rf"),
    )
    with ThreadPoolExecutor(8) as pool:
        for start, said in enumerate(pool.map(lambda start: model.predict_proba(table[start * 200 :]), range(32))):
            assert (said == expected[start * 200 :]).all()


def test_scores_are_the_base_plus_the_leaves_whatever_the_pages(monkeypatch):
    monkeypatch.setattr("rainforest.model.file.GROUP_BYTES", 1500)
    monkeypatch.setattr("rainforest.model.pages.MOST_PAGE_BYTES", 1)
    model = boost(table := noisy(500, 3))
    nodes, scores = model.nodes().to_pandas().set_index(["tree", "node"]), np.tile(model.base_scores, (500, 1))
    for tree, leaves in enumerate(model.apply(table).T):
        scores[:, nodes.loc[(tree, 0), "output"]] += nodes.loc[tree].loc[leaves, "value"]
    np.testing.assert_allclose(model.predict_proba(table), np.exp(scores) / np.exp(scores).sum(1, keepdims=True))
    assert (model.predict(table) == model.classes[scores.argmax(1)]).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learner": "forest", "learning_rate": 0.1}, "learning_rate does not apply to learner forest"),
        ({"learner": "tree", "n_estimators": None, "validation": 0.2}, "set learner (--learner) to boost or rank"),
        ({"bootstrap": True}, "bootstrap does not apply"),
        ({"ordinal": True}, "to rank"),
        ({"criterion": "gini"}, "splits by its loss"),
        ({"prune": "mdl"}, "not pruned"),
        ({"learning_rate": 0}, "above 0 and up to 1"),
        ({"validation": 1}, "between 0 and 1"),
        ({"early_stopping_rounds": 3}, "needs rows to judge by"),
        ({"validation": 0.2, "metric": "rmse"}, "does not suit"),
        ({"validation": 1e-9}, "no rows for validation"),
        ({"validation": {"x": [1.0], "y": ["c0"]}}, "There is no column 'gaps'"),
        ({"validation": "absent.parquet"}, "absent.parquet"),
        ({"split_method": "sse", "binning": "mcrank"}, "binning applies only to split_method ss"),
        ({"max_leaf_nodes": 10**6}, "at most 131,072 leaves"),
    ],
)
def test_options_that_cannot_apply(options, words):
    assert words in refusal(boost, noisy(50), **options)


def test_targets_past_the_limit():
    assert "'y' passes 1e+100" in refusal(boost, {"x": [1, 2, 3], "y": [0.5, 1e200, 3]})


def test_the_command_line(tmp_path):
    pq.write_table(noisy(500), tmp_path / "data.parquet")
    pq.write_table(noisy(500, seed=1), tmp_path / "new.parquet")
    command = "train", "data.parquet", "--target", "y", "--learner", "boost", "--validation", "new.parquet"
    hasty = "from rainforest.runtime import progress; progress.SILENT_SECONDS = progress.SECONDS_BETWEEN_LINES = 0"
    status, errors = run(*command, "--out", "model.rf", "--stats", "stats.json", cwd=tmp_path, before=hasty)
    assert status == 0 and "boost 2%  Round 2: Log loss 0." in errors and "in validation; the best of" in errors
    stats, model = json.loads((tmp_path / "stats.json").read_text()), rainforest.load(tmp_path / "model.rf")
    assert repr(model).startswith(f"Classification boosted model for y: {stats['best_iteration']} trees")
    assert "Tree 1, which adds to the log odds of c1" in model.describe(1, tree=1)
    model.evaluate(tmp_path / "new.parquet", report=tmp_path / "report.html")
    assert "Tree 0, which adds" in (tmp_path / "report.html").read_text()
    assert run(*command, "--out", "new.parquet", cwd=tmp_path)[0] == 1 and len(pq.read_table(tmp_path / "new.parquet"))


def test_a_period_in_the_order_of_rows_misleads_nothing():
    rng, y = np.random.default_rng(0), np.arange(100_000) % 10 == 0
    columns = {"x": rng.normal(y), "noise": rng.integers(0, 3000, len(y)).astype(str), "y": y}
    model = boost(columns, n_estimators=30)
    assert model.importances()["noise"] < 0.01
    assert model.stats["history"][-1]["training_log_loss"] == pytest.approx(model.evaluate(columns).log_loss, rel=0.1)


@pytest.mark.parametrize(("column", "count", "size"), [("y", 4000, 1e5), ("w", 4000, 1e5), ("w", 1, 1e9)])
def test_large_rows_do_not_drown_the_others(column, count, size):
    x = np.random.default_rng(0).random(40_000)
    x[:count] = -np.pi / 6
    columns = {"x": x, "y": np.sin(6 * x), "w": np.ones(len(x))}
    columns[column][:count] = size * (np.resize([1, -1], count) if column == "y" else 1)
    said = boost(columns, weight="w", n_estimators=20, learning_rate=0.5).predict(columns)
    assert np.std((said - columns["y"])[count:]) < 0.03


@pytest.mark.parametrize("change", [{"w": [0, 0]}, {"y": ["No", "Yes"]}, {"w": [1, 1e300]}])
def test_validation_that_can_tell_nothing(change):
    columns = {"x": [1, 2], "w": [1, 2], "y": ["no", "yes"]}
    assert "validation" in refusal(boost, columns, weight="w", validation=columns | change)
