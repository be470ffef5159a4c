"""A grid search of single LightGBM trees: `peer_search.py FOLDER "[DEPTHS, LEAF_ROWS, FOLDS, WORKERS]" each|once`.

The files are read once. The rows are binned for each fit, as GridSearchCV would have it, or once for all.
"""

import itertools
import json
import sys

import lightgbm
import numpy as np
import pyarrow.parquet as pq

depths, leaf_rows, folds, workers = json.loads(sys.argv[2])
columns = pq.ParquetDataset(sys.argv[1]).read().combine_chunks().columns
*features, y = (np.from_dlpack(column.chunk(0)).astype("f4", copy=False) for column in columns)
x, fold_of_row = np.column_stack(features), np.random.default_rng(0).permutation(len(y)) % folds
common = {"objective": "l2", "learning_rate": 1, "num_threads": workers, "verbose": -1, "feature_pre_filter": False}
binned = lightgbm.Dataset(x, y, params=common).construct() if sys.argv[3] == "once" else None

errors = dict.fromkeys(itertools.product(depths, leaf_rows), 0.0)
for fold in range(folds):
    kept, held_out = np.flatnonzero(fold_of_row != fold), fold_of_row == fold
    rows = (x[kept], y[kept]) if binned is None else binned.subset(kept)
    new, observed = x[held_out], y[held_out]
    for depth, leaf in errors:
        settings = common | {"max_depth": depth, "num_leaves": 2**depth, "min_data_in_leaf": leaf}
        tree = lightgbm.train(settings, lightgbm.Dataset(*rows) if binned is None else rows, 1)
        errors[depth, leaf] += np.mean((tree.predict(new, num_threads=workers) - observed) ** 2)
print(min(errors, key=errors.get))
