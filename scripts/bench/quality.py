"""The default tree beside a grid-searched scikit-learn tree: `quality.py FOLDER`, with the real sets as Parquet."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import metrics
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rainforest

CLASSES = {
    "adult": "income",
    "bank_marketing": "y",
    "higgs_sample": "label",
    "iris": "species",
    "kdd99_10pct": "label",
    "letter": "letter",
    "mushroom": "class",
    "shuttle": "class",
    "skin": "class",
    "titanic": "survived",
    "vote": "class",
}
NUMBERS = {"abalone": "rings", "california_housing": "median_house_value", "flights": "arr_delay"}
LEFT_OUT = {"titanic": ["name"], "flights": ["arr_time", "air_time", "time_hour"]}
GRID = {"max_depth": [3, 5, 8, 12, None], "min_samples_leaf": [1, 5, 20, 100]}
MOST_ROWS, TEST_SHARE = 60_000, 0.3


def splits(folder, name, target):
    """Small sets are split several times, since one split of them is mostly luck."""
    table = pq.read_table(Path(folder, f"{name}.parquet")).drop_columns(LEFT_OUT.get(name, []))
    table = table.filter(table[target].is_valid())
    for seed in range(5 if len(table) < 5000 else 1):
        rows = np.random.default_rng(seed).permutation(len(table))[:MOST_ROWS]
        yield table.take(rows[int(TEST_SHARE * len(rows)) :]), table.take(rows[: int(TEST_SHARE * len(rows))])


def score(y, predicted, chances, classes):
    if classes is None:
        return {"rmse": metrics.root_mean_squared_error(y, predicted)}
    aucs = [metrics.roc_auc_score(y == own, chances[:, at]) for at, own in enumerate(classes) if own in y]
    return {"accuracy": metrics.accuracy_score(y, predicted), "auc": np.mean(aucs)}


def ours(train, test, target, task):
    model = rainforest.train(train, target, task=task, progress=False)
    chances = None if model.classes is None else model.predict_proba(test, progress=False)
    scores = score(np.array(test[target]), model.predict(test, progress=False), chances, model.classes)
    return scores | {"nodes": len(model.nodes())}


def theirs(train, test, target, task):
    """Categories become their positions in sorted order. Each score is of the tree that was tuned for it."""
    both = pa.concat_tables([train, test]).drop_columns(target).to_pandas()
    x = both.apply(lambda own: own if own.dtype.kind in "if" else own.astype("category").cat.codes).to_numpy("f4")
    (x, new), y = np.split(x, [len(train)]), np.array(train[target])

    def auc(tree, x, y):
        return score(y, tree.predict(x), tree.predict_proba(x), tree.classes_)["auc"]

    kind = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
    scoring = {"rmse": "neg_root_mean_squared_error"} if task == "regression" else {"accuracy": "accuracy", "auc": auc}
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(kind(random_state=0), GRID, scoring=scoring, refit=False, cv=folds).fit(x, y).cv_results_
    scores = {}
    for name in scoring:
        tree = kind(random_state=0, **search["params"][np.nanargmax(search[f"mean_test_{name}"])]).fit(x, y)
        chances, classes = (None, None) if task == "regression" else (tree.predict_proba(new), tree.classes_)
        scores[name] = score(np.array(test[target]), tree.predict(new), chances, classes)[name]
        scores.setdefault("nodes", tree.tree_.node_count)
    return scores


def measure(learner, folder):
    results = {}
    for name, target in (CLASSES | NUMBERS).items():
        task = "classification" if name in CLASSES else "regression"
        runs = [learner(*split, target, task) for split in splits(folder, name, target)]
        results[name] = {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}
    return results


if __name__ == "__main__":
    print(json.dumps([measure(learner, sys.argv[1]) for learner in (ours, theirs)]))
