"""Our defaults beside scikit-learn: `quality.py FOLDER tree|forest`, with the real sets as Parquet.

Its tree is grid-searched, and its forest has its defaults.
"""

import json
import sys
from functools import partial

import numpy as np
import pyarrow as pa
from real_sets import CLASSES, NUMBERS, splits
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rainforest

GRID = {"max_depth": [3, 5, 8, 12, None], "min_samples_leaf": [1, 5, 20, 100]}


def score(y, predicted, chances, classes):
    if classes is None:
        return {"rmse": metrics.root_mean_squared_error(y, predicted), "r2": metrics.r2_score(y, predicted)}
    aucs = [metrics.roc_auc_score(y == own, chances[:, at]) for at, own in enumerate(classes) if own in y]
    return {"accuracy": metrics.accuracy_score(y, predicted), "auc": np.mean(aucs)}


def ours(train, test, target, task, learner="tree"):
    model = rainforest.train(train, target, task=task, learner=learner, progress=False)
    chances = None if model.classes is None else model.predict_proba(test, progress=False)
    scores = score(np.array(test[target]), model.predict(test, progress=False), chances, model.classes)
    return scores | ({"nodes": len(model.nodes())} if learner == "tree" else {"oob": model.stats["oob_score"]})


def matrices(train, test, target):
    """Categories become their positions in sorted order."""
    both = pa.concat_tables([train, test]).drop_columns(target).to_pandas()
    x = both.apply(lambda own: own if own.dtype.kind in "if" else own.astype("category").cat.codes).to_numpy("f4")
    return *np.split(x, [len(train)]), np.array(train[target])


def score_of(model, new, y):
    classes = getattr(model, "classes_", None)
    return score(y, model.predict(new), None if classes is None else model.predict_proba(new), classes)


def their_forest(train, test, target, task):
    x, new, y = matrices(train, test, target)
    kind = RandomForestRegressor if task == "regression" else RandomForestClassifier
    forest = kind(oob_score=True, n_jobs=-1, random_state=0).fit(x, y)
    return score_of(forest, new, np.array(test[target])) | {"oob": forest.oob_score_}


def their_tree(train, test, target, task):
    """Each score is of the tree that was tuned for it."""
    x, new, y = matrices(train, test, target)

    def auc(tree, x, y):
        return score_of(tree, x, y)["auc"]

    kind = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
    scoring = {"rmse": "neg_root_mean_squared_error"} if task == "regression" else {"accuracy": "accuracy", "auc": auc}
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(kind(random_state=0), GRID, scoring=scoring, refit=False, cv=folds).fit(x, y).cv_results_
    scores, others = {}, {}
    for name in scoring:
        tree = kind(random_state=0, **search["params"][np.nanargmax(search[f"mean_test_{name}"])]).fit(x, y)
        scores[name] = score_of(tree, new, np.array(test[target]))[name]
        others = others or score_of(tree, new, np.array(test[target])) | {"nodes": tree.tree_.node_count}
    return others | scores


def measure(learner, folder):
    results = {}
    for name, target in (CLASSES | NUMBERS).items():
        task = "classification" if name in CLASSES else "regression"
        runs = [learner(*split, target, task) for split in splits(folder, name, target)]
        results[name] = {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}
    return results


if __name__ == "__main__":
    folder, learner = sys.argv[1:]
    sides = partial(ours, learner=learner), their_tree if learner == "tree" else their_forest
    print(json.dumps([measure(side, folder) for side in sides]))
