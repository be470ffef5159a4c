"""A peer's forest: `peer_forest.py train|predict onedal|sklearn DATA TARGET MODEL TREES WORKERS SEED`.

`train` saves a pickle. `predict` prints the accuracy and the seconds that predicting took, with the data in memory.
"""

import json
import pickle
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

action, peer, data, target, model = sys.argv[1:6]
trees, workers, seed = map(int, sys.argv[6:])


def numbers(column):
    return np.asarray(column.combine_chunks().dictionary_encode().indices if column.type == pa.string() else column)


table = pq.read_table(data)
y, table = numbers(table[target]), table.drop_columns(target)
x = np.empty(table.shape, "f4", order="F" if action == "train" else "C")
for at, column in enumerate(table.columns):
    x[:, at] = numbers(column)

if action == "train":
    if peer == "onedal":
        from sklearnex import ensemble

        x = np.nan_to_num(x, copy=False) if any(column.null_count for column in table.columns) else x  # it takes none
    else:
        from sklearn import ensemble
    kind = ensemble.RandomForestRegressor if len(np.unique(y)) > 100 else ensemble.RandomForestClassifier
    with open(model, "wb") as file:
        pickle.dump(kind(trees, n_jobs=workers, random_state=seed).fit(x, y), file, protocol=5)
else:
    with open(model, "rb") as file:
        forest = pickle.load(file)
    forest.predict(x[:1000])
    started = time.perf_counter()
    predicted = forest.predict(x)
    print(json.dumps({"seconds": time.perf_counter() - started, "accuracy": np.mean(predicted == y)}))
