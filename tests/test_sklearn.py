import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import tree
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator
from tables import noisy, refusal, saved_bytes

import rainforest
import rainforest.sklearn as ours

ALL = [getattr(ours, name) for name in ours.__all__]
LEARNERS = {"DecisionTree": "tree", "RandomForest": "forest", "GradientBoosting": "boost"}
AS_IN_ITS_FORESTS = dict.fromkeys(
    (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")),
    "Draws, limits on rows and pruning count a row once, whatever it weighs",
)


def small(kind, **parameters):
    return kind(**parameters) if "Tree" in kind.__name__ else kind(n_estimators=10, **parameters)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ALL)
def test_scikit_learns_checks(kind):
    check_estimator(small(kind), expected_failed_checks=AS_IN_ITS_FORESTS)
    check_dataframe_column_names_consistency(kind.__name__, small(kind))


@pytest.mark.parametrize("kind", ALL)
def test_an_estimator_is_train(kind, tmp_path):
    table = noisy(500, 3 if "Classifier" in kind.__name__ else 0)
    frame, weights = table.to_pandas(), np.arange(500) % 3
    estimator = small(kind).fit(frame.drop(columns="y"), frame["y"], sample_weight=weights)
    learner = next(own for name, own in LEARNERS.items() if name in kind.__name__)
    options = {"learner": learner, "weight": "weight", "n_estimators": getattr(estimator, "n_estimators", None)}
    model = rainforest.train(frame.assign(weight=weights), "y", progress=False, **options)
    assert estimator.model_.nodes().equals(model.nodes()) and estimator.feature_importances_.sum() == pytest.approx(1)
    restored = pickle.loads(pickle.dumps(estimator))
    assert (restored.predict(pl.from_arrow(table.drop_columns("y"))) == model.predict(table)).all()


def test_unpruned_it_is_scikit_learns_tree():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 4)).astype("f4")
    y, parameters = (
        x[:, 0] * x[:, 1] + rng.standard_normal(2000),
        {"max_depth": 5, "min_samples_leaf": 20, "ccp_alpha": 0.0},
    )
    expected = tree.DecisionTreeRegressor(**parameters).fit(x, y)
    estimator = ours.DecisionTreeRegressor(**parameters).fit(x, y)
    np.testing.assert_allclose(estimator.predict(x), expected.predict(x), atol=1e-9)
    np.testing.assert_allclose(estimator.feature_importances_, expected.feature_importances_, atol=1e-9)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        sparse.csr_array,
        sparse.coo_matrix,
        pd.DataFrame,
        lambda x: x.astype(">f8"),
        lambda x: x.repeat(2, 1)[:, ::2],
    ],
)
@pytest.mark.parametrize("backend", ["threads", "processes"])
def test_any_layout_gives_the_same_bytes(layout, backend, shrink, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((700, 5)).clip(0)
    y = np.where(x[:, 1] + x[:, 3] > rng.random(700), "yes", "no")
    expected = ours.DecisionTreeClassifier().fit(x, y)
    shrink(subtree_rows=100)
    estimator = ours.DecisionTreeClassifier(n_jobs=2, backend=backend).fit(layout(x), y)
    assert saved_bytes(estimator.model_, tmp_path) == saved_bytes(expected.model_, tmp_path)
    assert (estimator.predict(layout(x)) == expected.predict(x)).all()


def test_a_search_over_a_pipeline():
    frame = noisy(600).to_pandas()
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough", sparse_threshold=1)
    pipeline = make_pipeline(encoder, ours.GradientBoostingClassifier(n_estimators=15, learning_rate=0.3))
    search = GridSearchCV(
        pipeline, {"gradientboostingclassifier__max_depth": [1, 3]}, scoring="roc_auc", cv=2, n_jobs=2
    )
    assert clone(search).fit(frame.drop(columns="y"), frame["y"]).best_score_ > 0.8


@pytest.mark.parametrize("chosen", [["code"], "code", [1], [False, True]])
def test_categorical_features_and_a_column_named_y(chosen):
    frame = pd.DataFrame({"y": np.zeros(60), "code": np.arange(60) % 3})
    estimator = ours.DecisionTreeClassifier(max_depth=1, categorical_features=chosen).fit(frame, frame["code"] == 1)
    assert estimator.score(frame, frame["code"] == 1) == 1 and estimator.classes_.dtype == bool
    assert "categorical_features" in refusal(estimator.set_params(categorical_features=[2]).fit, frame, frame["code"])


def test_parameters_with_scikit_learns_meaning():
    frame = noisy(400).to_pandas()
    x, y = frame.drop(columns="y"), frame["y"]
    forest = ours.RandomForestClassifier(
        20, oob_score=True, max_features=None, criterion="log_loss", random_state=None
    ).fit(x, y)
    assert 0.6 < forest.oob_score_ < 0.9 and forest.apply(x).shape == (400, 20)
    assert (forest.model_.options["max_features"], forest.model_.options["criterion"]) == ("all", "entropy")
    boosted = ours.GradientBoostingClassifier(n_estimators=500, n_iter_no_change=3, validation_fraction=0.3).fit(x, y)
    assert boosted.n_estimators_ == len(boosted.model_.stats["history"]) - 3


def test_the_core_imports_no_optional_library():
    program = """
import sys, numpy, rainforest
model = rainforest.train({"x": numpy.arange(9.0), "y": numpy.arange(9.0) / 2}, "y")
model.export("sql"), model.describe()
assert not {"sklearn", "onnx", "pandas", "distributed"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_class_with_no_weight_keeps_its_column():
    x, y = np.arange(90.0)[:, None], np.repeat(["a", "b", "c"], 30)
    estimator = ours.DecisionTreeClassifier().fit(x, y, sample_weight=y != "a")
    assert estimator.classes_.tolist() == ["a", "b", "c"] and estimator.predict_proba([[75]]).tolist() == [[0, 0, 1]]


def test_every_column_is_used_and_explained():
    frame = pd.DataFrame({"Unnamed: 0": np.arange(90), "few": pd.arrays.SparseArray(np.zeros(90))})
    frame["code"] = pd.Categorical(np.arange(90) % 3)
    estimator = ours.RandomForestRegressor(3, bootstrap=np.False_, categorical_features="from_dtype")
    found = estimator.fit(frame, np.arange(90) // 45).explain(frame)
    assert (found.values[:, 0] + found.base_value).round(9).tolist() == [0] * 45 + [1] * 45
    assert estimator.model_.options["categorical"] == ["code"]
