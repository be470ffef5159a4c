"""Cross-validation gives what separate trainings and evaluations would."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from processes import on_calls
from tables import fit, random_problem, refusal, saved_bytes

import rainforest
from rainforest.data.folds import Folds
from rainforest.learners import run, tree
from rainforest.runtime.store import Lost

RNG = np.random.default_rng(0)
X = RNG.random((2, 900))
TABLE = pa.table({"a": X[0], "b": X[1], "month": RNG.integers(1, 4, 900), "y": RNG.random(900) < X[0] * X[1]})
QUIET = {"progress": False}


def same_scores(one, other):
    assert one.rows == other.rows and one.scores == pytest.approx(other.scores, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("seed", range(1100, 1112))
def test_each_fold_is_a_training_without_it(seed, phase):
    table, options, _ = random_problem(seed, rows=400)
    table = table.append_column("fold", [np.arange(400) % 3])
    options |= {"prune": "mdl", "weight": None} | ({"class_weight": "balanced"} if seed % 3 == 0 else {})
    result = rainforest.cross_validate(table, "y", fold_column="fold", **options, **QUIET)
    for name, evaluation in result.folds.items():
        model = fit(table, where=f"fold != {name}", **options)
        expected = model.evaluate(table, where=f"fold = {name}")
        if model.classes is None or len(model.classes) == len(result.classes):
            same_scores(evaluation, expected)
    assert result.rows == 400


def test_random_folds_are_even_and_do_not_depend_on_the_blocks(shrink):
    assert np.bincount(Folds(5).at_random(np.arange(1000), 0)).tolist() == [200] * 5
    result = rainforest.cross_validate(TABLE, "y", **QUIET)
    assert result.accuracy == pytest.approx(np.mean([own.accuracy for own in result.folds.values()]))
    assert np.sum(result.confusion) == 900 and "deviation" in str(result)
    assert result != rainforest.cross_validate(TABLE, "y", random_state=1, **QUIET)
    shrink(subtree_rows=50)
    assert rainforest.cross_validate(TABLE, "y", backend="processes", n_jobs=2, **QUIET).to_dict() == result.to_dict()


@pytest.mark.parametrize("balance", ["under", "over"])
def test_balancing_never_touches_the_held_out_rows(balance):
    result = rainforest.cross_validate(TABLE, "y", balance=balance, **QUIET)
    assert np.sum(result.confusion, axis=1).tolist() == np.bincount(TABLE["y"]).tolist()


@pytest.mark.parametrize(
    ("grid", "trees"),
    [
        ({"max_depth": [1, 3, None], "min_samples_leaf": [1, 20]}, 2),
        ({"ccp_alpha": [0.02, 0.002, 0], "max_depth": [2, 6]}, 1),
        ({"max_leaf_nodes": [2, 5], "algorithm": ["cart", "c45"]}, 4),
    ],
)
def test_a_search_reads_once_and_shares_trees(grid, trees, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        reads = on_calls(patch, run, "outline_dataset", range(99), lambda: None)
        fits = on_calls(patch, tree, "Coordinator", range(99), lambda: None)
        result = rainforest.tune(TABLE, "y", grid, folds=3, metric="auc", **QUIET)
    assert (len(reads), len(fits)) == (1, 3 * trees + 1)
    for options, scores in result.results:
        assert scores == rainforest.cross_validate(TABLE, "y", folds=3, **options, **QUIET)
    assert result.best_score == max(scores.auc for _, scores in result.results)
    assert saved_bytes(result.model, tmp_path) == saved_bytes(fit(TABLE, prune="auto", **result.best_options), tmp_path)
    assert json.loads(json.dumps(result.to_dict()))["best_options"] == result.best_options
    assert str(result).count("best") == 1


def test_a_fold_that_lacks_a_class_does_not_count_against_it():
    columns = {"x": np.arange(100) >= 90, "y": np.arange(100) >= 90, "f": np.r_[np.arange(90) % 5, np.arange(10) % 2]}
    result = rainforest.cross_validate(columns, "y", fold_column="f", **QUIET)
    assert result.f1 == result.auc == result.per_class["true"]["recall"] == 1


def test_validation_data_and_a_validation_share():
    later = TABLE.filter(pc.field("month") == 3)
    result = rainforest.tune(TABLE, "y", {"max_depth": [1, 3]}, validation=later, where="month < 3", **QUIET)
    assert result.best_score == result.model.evaluate(later).log_loss == min(own.log_loss for _, own in result.results)
    assert 220 < rainforest.cross_validate(TABLE, "y", validation=0.3, **QUIET).rows < 320


def test_a_loss_keeps_the_folds_that_are_done(monkeypatch):
    def lose():
        raise Lost

    expected = rainforest.cross_validate(TABLE, "y", **QUIET)
    on_calls(monkeypatch, tree, "Coordinator", {3}, lose)
    fits = on_calls(monkeypatch, tree, "Coordinator", range(99), lambda: None)
    assert rainforest.cross_validate(TABLE, "y", **QUIET) == expected and len(fits) == 6


@pytest.mark.parametrize(
    ("grid", "options", "words"),
    [
        ({"max_dept": [1]}, {}, "Did you mean 'max_depth'"),
        ({"features": [["a"]]}, {}, "cannot be tuned"),
        ({"max_depth": 3}, {}, "list of values"),
        ({"max_depth": [0]}, {}, "max_depth must be"),
        ({"max_depth": [1]}, {"max_depth": 2}, "both in the grid"),
        ({}, {"metric": "rmse"}, "does not suit"),
        ({}, {"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ({}, {"folds": 1}, "from 2"),
        ({}, {"folds": 1000}, "has no rows"),
        ({}, {"folds": 3, "fold_column": "month"}, "Drop one"),
        ({}, {"fold_column": "mnth"}, "Did you mean 'month'"),
        ({}, {"fold_column": "month", "where": "month = 1"}, "has 1 value"),
        ({}, {"validation": 1.5}, "between 0 and 1"),
        ({}, {"checkpoint": "saved"}, "only to train"),
    ],
)
def test_mistakes(grid, options, words):
    assert words in refusal(rainforest.tune, TABLE[:30], "y", grid, **options, **QUIET)


@pytest.mark.parametrize("option", [{"oob_score": True}, {"permutation_importance": True}, {"metric": "auc"}])
def test_cross_validation_ignores_no_option(option):
    assert f"{next(iter(option))} applies only to" in refusal(
        rainforest.cross_validate, TABLE, "y", learner="forest", **option
    )


def test_bad_validation_data_is_refused_before_any_tree_grows(monkeypatch):
    monkeypatch.delattr(tree.Fit, "grow")
    assert "'b'" in refusal(
        rainforest.tune, TABLE, "y", {"max_depth": [1]}, validation=TABLE.drop_columns("b"), **QUIET
    )


def test_validation_data_needs_no_column_that_training_leaves_out():
    named = TABLE.append_column("name", [np.arange(len(TABLE)).astype(str)])
    search = rainforest.tune(named, "y", {"max_depth": [1, 2]}, validation=TABLE, **QUIET)
    assert search.model.evaluate(TABLE).log_loss == search.best_score
