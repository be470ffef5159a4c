"""One learner at one job: `contender.py ACTION JOB`, with a `harness.Job` as JSON.

    train     reads Parquet, fits and saves
    evaluate  loads, reads, and prints the accuracy or the RMSE
    predict   the same, and writes the predictions
    fit       times fitting rows in memory, in a process that has fitted before
    score     times predicting rows in memory, all at once and then one at a time

Each learner imports only what it needs, and gets a `float32` matrix in the order that suits it.
"""

import json
import pickle
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

action, job = sys.argv[1], SimpleNamespace(**json.loads(sys.argv[2]))
BATCH_ROWS, WARMING_ROWS, SINGLE_ROWS = 250_000, 1000, 100


def files():
    data = Path(job.data)
    return [pq.ParquetFile(path) for path in (sorted(data.glob("*.parquet")) if data.is_dir() else [data])]


class Numbering:
    """Text becomes categories, numbered as they came in training."""

    def __init__(self):
        self.path = Path(f"{job.model}.levels")
        self.levels = {} if action in ("train", "fit") else json.loads(self.path.read_text())

    def __call__(self, name, column):
        if column.type == pa.string() or (name == job.target and job.classes and not pa.types.is_integer(column.type)):
            column, known = column.dictionary_encode(), self.levels.setdefault(name, {})
            codes = [known.setdefault(str(own), len(known)) for own in column.dictionary.to_pylist()]
            column = pa.array(codes, pa.int32()).take(column.indices)
        return column.to_numpy(zero_copy_only=False)


def read(order):
    """A batch at a time into one matrix, so that the data is not held twice."""
    parquet, numbers, start = files(), Numbering(), 0
    rows, apart = sum(file.metadata.num_rows for file in parquet), (job.target, job.weight)
    names = [name for name in parquet[0].schema_arrow.names if name not in apart]
    x, (y, weights) = np.empty((rows, len(names)), "f4", order), np.empty((2, rows), "f4")
    outs = dict(zip(names, x.T, strict=True)) | {job.target: y, job.weight: weights}
    for batch in (batch for file in parquet for batch in file.iter_batches(BATCH_ROWS)):
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            outs[name][start : start + len(batch)] = numbers(name, column)
        start += len(batch)
    numbers.path.write_text(json.dumps(numbers.levels))
    return x, y, weights if job.weight else None, [name in numbers.levels for name in names]


class Learner:
    orders = "FC"  # of the matrix, to fit and to predict

    def read(self):
        x, y, self.weights, self.is_category = read(self.orders[action not in ("train", "fit")])
        return x, y

    def save(self):
        with open(job.model, "wb") as file:
            pickle.dump(self.model, file, protocol=5)

    def load(self):
        with open(job.model, "rb") as file:
            self.model = pickle.load(file)

    def predict(self, x):
        return self.model.predict(x)

    def weights_for(self, y):
        return None if self.weights is None else self.weights[: len(y)]


class Booster(Learner):
    """For a single tree it fits one round of squared error at full step, which splits as gini does."""

    def save(self):
        self.model.save_model(job.model)

    def predict(self, x):
        said = self.scores(x)
        return said.argmax(axis=1) if job.classes > 2 else said > 0.5 if job.classes else said


class LightGBM(Booster):
    def fit(self, x, y):
        import lightgbm

        settings = {"objective": "l2", "learning_rate": 1, "min_data_in_leaf": job.leaf_rows}
        if job.learner == "boost":
            settings = {"objective": ["l2", None, "binary", "multiclass"][min(job.classes, 3)]}
            settings["num_class"] = job.classes if job.classes > 2 else 1
        leaves = job.leaves or min(2 ** (job.depth or 17), 2**17, max(len(y) // (job.leaf_rows or 1), 2))
        settings |= {"max_depth": job.depth or -1, "num_leaves": leaves, "num_threads": job.workers, "verbose": -1}
        categories = np.flatnonzero(self.is_category).tolist()
        rows = lightgbm.Dataset(x, y, weight=self.weights_for(y), categorical_feature=categories)
        self.model = lightgbm.train(settings, rows, job.trees)

    def load(self):
        import lightgbm

        self.model = lightgbm.Booster(model_file=job.model)

    def scores(self, x):
        return self.model.predict(x, num_threads=job.workers)


class XGBoost(Booster):
    def fit(self, x, y):
        import xgboost

        is_exact, weights = job.who == "xgboost-exact", self.weights_for(y)
        kinds = {"feature_types": ["c" if own else "q" for own in self.is_category], "enable_categorical": True}
        rows = (xgboost.DMatrix if is_exact else xgboost.QuantileDMatrix)(
            x, y, weight=weights, nthread=job.workers, **kinds
        )
        self.model = xgboost.train(self.settings() | {"tree_method": "exact" if is_exact else "hist"}, rows, job.trees)

    def settings(self):
        settings = {"max_depth": job.depth or 0, "nthread": job.workers}
        settings |= {"max_leaves": job.leaves, "grow_policy": "lossguide"} if job.leaves else {}
        if job.learner == "tree":
            return settings | {"eta": 1, "reg_lambda": 0, "min_child_weight": job.leaf_rows}
        settings |= {"num_class": job.classes} if job.classes > 2 else {}
        goal = ["reg:squarederror", None, "binary:logistic", "multi:softprob"][min(job.classes, 3)]
        return settings | {"eta": 0.1, "objective": goal}

    def load(self):
        import xgboost

        self.model = xgboost.Booster({"nthread": job.workers}, model_file=job.model)

    def scores(self, x):
        return self.model.inplace_predict(x)


class XGBoostFromDisk(XGBoost):
    """Its external memory, fed a batch at a time."""

    def read(self):
        return (None, None) if action == "train" else super().read()

    def fit(self, *_):
        import xgboost

        class Batches(xgboost.DataIter):
            def reset(self):
                self.batches = (batch for file in files() for batch in file.iter_batches(BATCH_ROWS))

            def next(self, take):
                if (batch := next(self.batches, None)) is not None:
                    x = np.array([own.to_numpy() for own in batch.drop_columns(job.target).columns], "f4")
                    take(data=x.T, label=batch[job.target].to_numpy())
                return batch is not None

        Numbering().path.write_text("{}")
        with tempfile.TemporaryDirectory() as cache:
            (batches := Batches(cache_prefix=f"{cache}/pages")).reset()
            trained = xgboost.train(
                self.settings(), xgboost.ExtMemQuantileDMatrix(batches, nthread=job.workers), job.trees
            )
            self.model = trained.copy()
            del trained, batches  # which hold files in the cache


class ScikitLearn(Learner):
    def fit(self, x, y):
        self.model = self.estimator("Classifier" if job.classes else "Regressor")
        self.model.fit(x, y, sample_weight=self.weights_for(y))

    def estimator(self, kind):
        from sklearn import ensemble, tree

        shape = {"max_depth": job.depth, "min_samples_leaf": job.leaf_rows or 1, "random_state": job.seed}
        if job.learner == "tree":
            return getattr(tree, f"DecisionTree{kind}")(**shape)
        if job.learner == "forest":
            return getattr(ensemble, f"RandomForest{kind}")(job.trees, n_jobs=job.workers, **shape)
        shape = {"max_iter": job.trees, "max_depth": job.depth, "max_leaf_nodes": job.leaves, "early_stopping": False}
        return getattr(ensemble, f"HistGradientBoosting{kind}")(**shape)


class OneDAL(ScikitLearn):
    def read(self):
        x, y = super().read()
        has_gaps = any(
            own.row_group(0).column(at).statistics.null_count
            for own in [files()[0].metadata]
            for at in range(own.num_columns)
        )
        return np.nan_to_num(x, copy=False) if has_gaps else x, y  # it takes no missing values

    def estimator(self, kind):
        from sklearnex import ensemble

        shape = {"max_depth": job.depth, "min_samples_leaf": job.leaf_rows or 1}
        shape |= {"bootstrap": False, "max_features": None} if job.learner == "tree" else {}
        return getattr(ensemble, f"RandomForest{kind}")(job.trees, n_jobs=job.workers, random_state=job.seed, **shape)


class Estimator(ScikitLearn):
    """Ours, through scikit-learn, from a matrix in NumPy's usual order."""

    orders = "CC"

    def estimator(self, kind):
        import rainforest.sklearn

        name = {"tree": "DecisionTree", "forest": "RandomForest", "boost": "GradientBoosting"}[job.learner]
        options = {name: own for name, own in job.options.items() if name not in ("learner", "task", "weight")}
        return getattr(rainforest.sklearn, name + kind)(**options)


class Python(Learner):
    """Ours, from an Arrow table."""

    def read(self):
        table = pq.read_table(job.data).combine_chunks()
        return table, np.asarray(table[job.target])

    def fit(self, x, _):
        import rainforest

        self.model = rainforest.train(x, job.target, progress=False, **job.options)

    def load(self):
        import rainforest

        self.model = rainforest.load(job.model)


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def score(said, y):
    return float(np.mean(said == y) if job.classes else np.sqrt(np.mean((said - y) ** 2)))


LEARNERS = {"lightgbm": LightGBM, "xgboost": XGBoost, "xgboost-exact": XGBoost, "xgboost-disk": XGBoostFromDisk}
LEARNERS |= {"sklearn": ScikitLearn, "onedal": OneDAL, "estimator": Estimator, "python": Python}

learner = LEARNERS[job.who]()
x, y = learner.read()
if action == "train":
    learner.fit(x, y)
    learner.save()
elif action == "fit":
    learner.fit(x[:WARMING_ROWS], y[:WARMING_ROWS])
    print(json.dumps({"seconds": timed(learner.fit, x, y)[1]}))
elif action == "score":
    learner.load()
    learner.predict(x[:WARMING_ROWS])
    said, seconds = timed(learner.predict, x)
    latency = np.median([timed(learner.predict, x[row : row + 1])[1] for row in range(SINGLE_ROWS)])
    print(json.dumps({"seconds": seconds, "latency": latency, "score": score(said, y)}))
else:
    learner.load()
    said = learner.predict(x)
    if action == "predict":
        pq.write_table(pa.table({"prediction": said}), f"{job.model}.parquet")
    print(score(said, y))
