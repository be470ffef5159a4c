"""One tree by a peer: `peers.py train|score PEER FOLDER MODEL DEPTH LEAF_ROWS WORKERS`.

A peer fits one round of squared error at full step to the 0/1 label, which splits as gini does.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

action, peer, folder, model = sys.argv[1:5]
depth, leaf_rows, workers = map(int, sys.argv[5:])


def read():
    """A file at a time into one float32 matrix, so that the data is not held twice."""
    files = [pq.ParquetFile(path) for path in sorted(Path(folder).glob("*.parquet"))]
    names = files[0].schema_arrow.names
    matrix, start = np.empty((len(names), sum(file.metadata.num_rows for file in files)), "f4"), 0
    for file in files:
        for batch in file.iter_batches(250_000):
            for row, column in zip(matrix, batch.columns, strict=True):
                row[start : start + len(batch)] = np.from_dlpack(column)
            start += len(batch)
    return matrix[:-1].T, matrix[-1]


def train_from_disk():
    """XGBoost's external memory, fed a row group at a time."""
    import xgboost

    class RowGroups(xgboost.DataIter):
        def reset(self):
            files = map(pq.ParquetFile, sorted(Path(folder).glob("*.parquet")))
            self.batches = (batch for file in files for batch in file.iter_batches(250_000))

        def next(self, take):
            if (batch := next(self.batches, None)) is not None:
                columns = np.array([np.from_dlpack(column) for column in batch.columns], "f4")
                take(data=columns[:-1].T, label=columns[-1])
            return batch is not None

    with tempfile.TemporaryDirectory() as cache:
        row_groups = RowGroups(cache_prefix=f"{cache}/pages")
        row_groups.reset()
        settings = {"max_depth": depth, "min_child_weight": leaf_rows, "eta": 1, "reg_lambda": 0, "nthread": workers}
        xgboost.train(settings, xgboost.ExtMemQuantileDMatrix(row_groups, nthread=workers), 1).save_model(model)


if (action, peer) == ("train", "xgboost-disk"):
    sys.exit(train_from_disk())
x, y = read()
if peer == "lightgbm":
    import lightgbm

    if action == "train":
        shape = {"max_depth": depth, "num_leaves": 2**depth, "min_data_in_leaf": leaf_rows}
        settings = shape | {"objective": "l2", "learning_rate": 1, "num_threads": workers, "verbose": -1}
        lightgbm.train(settings, lightgbm.Dataset(x, y), 1).save_model(model)
    else:
        print(np.mean((lightgbm.Booster(model_file=model).predict(x) > 0.5) == y))
else:
    import xgboost

    if action == "train":
        shape = {"max_depth": depth, "min_child_weight": leaf_rows}
        settings = shape | {"tree_method": "exact", "eta": 1, "reg_lambda": 0, "nthread": workers}
        xgboost.train(settings, xgboost.DMatrix(x, y), 1).save_model(model)
    else:
        print(np.mean((xgboost.Booster(model_file=model).inplace_predict(x) > 0.5) == y))
