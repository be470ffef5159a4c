"""A peer's boosting: `peer_boost.py train|score PEER DATA TARGET MODEL SETTINGS`, with the settings as JSON.

The peers are lightgbm, xgboost, xgboost-exact and xgboost-disk. Text becomes their own categories. `score` prints the
accuracy, or for regression the RMSE.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

action, peer, data, target, model = sys.argv[1:6]
settings = json.loads(sys.argv[6])
classes, rounds, depth, workers = (settings[key] for key in ("classes", "rounds", "depth", "workers"))
leaves = settings["leaves"] or 2**depth


def matrix(table):
    """With the labels, and which columns are categories. Those are numbered as the training data had them."""
    y, table = np.asarray(table[target]).astype("f4"), table.drop_columns(target)
    x, known = np.empty(table.shape, "f4", order="F"), Path(f"{model}.levels")
    levels = json.loads(known.read_text()) if action == "score" else {}
    for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if column.type == pa.string():
            import pyarrow.compute as pc

            column = pc.index_in(column, pa.array(levels.setdefault(name, column.unique().drop_null().to_pylist())))
        x[:, at] = column
    known.write_text(json.dumps(levels))
    return x, y, [name in levels for name in table.column_names]


def lightgbm():
    import lightgbm

    x, y, is_category = matrix(pq.read_table(data))
    if action == "score":
        return lightgbm.Booster(model_file=model).predict(x), y
    goal = (
        {"objective": "multiclass", "num_class": classes}
        if classes > 2
        else {"objective": "binary" if classes else "l2"}
    )
    shape = {"max_depth": depth or -1, "num_leaves": leaves, "num_threads": workers, "verbose": -1}
    rows = lightgbm.Dataset(x, y, categorical_feature=np.flatnonzero(is_category).tolist())
    lightgbm.train(goal | shape, rows, rounds).save_model(model)


def xgboost(cache):
    import xgboost

    class RowGroups(xgboost.DataIter):
        def reset(self):
            files = map(pq.ParquetFile, sorted(Path(data).glob("*.parquet")))
            self.groups = (file.read_row_group(group) for file in files for group in range(file.num_row_groups))

        def next(self, take):
            if (group := next(self.groups, None)) is not None:
                x, y, _ = matrix(group)
                take(data=x, label=y)
            return group is not None

    if (action, peer) == ("train", "xgboost-disk"):
        (groups := RowGroups(cache_prefix=f"{cache}/pages")).reset()
        rows = xgboost.ExtMemQuantileDMatrix(groups, nthread=workers)
    else:
        x, y, is_category = matrix(pq.read_table(data))
        kinds = {"feature_types": ["c" if own else "q" for own in is_category], "enable_categorical": True}
        if action == "score":
            return xgboost.Booster(model_file=model).predict(xgboost.DMatrix(x, **kinds)), y
        rows = (xgboost.QuantileDMatrix if peer == "xgboost" else xgboost.DMatrix)(x, y, nthread=workers, **kinds)
    goal = {"objective": "binary:logistic" if classes else "reg:squarederror"}
    goal = {"objective": "multi:softprob", "num_class": classes} if classes > 2 else goal
    shape = {"max_depth": depth} if depth else {"max_depth": 0, "max_leaves": leaves, "grow_policy": "lossguide"}
    method = {"tree_method": "exact" if peer == "xgboost-exact" else "hist", "eta": 0.1, "nthread": workers}
    xgboost.train(goal | shape | method, rows, rounds).save_model(model)


with tempfile.TemporaryDirectory() as folder:
    scored = lightgbm() if peer == "lightgbm" else xgboost(folder)
if action == "score":
    said, y = scored
    labels = said.argmax(axis=1) if classes > 2 else said > 0.5
    print(np.mean(labels == y) if classes else np.sqrt(np.mean((said - y) ** 2)))
