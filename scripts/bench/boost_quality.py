"""Our default boosting beside LightGBM's: `boost_quality.py FOLDER`, with the real sets as Parquet."""

import json
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from real_sets import CLASSES, NUMBERS, splits

import rainforest

MQ2008_ENDS = (9_630, 12_337)  # of fold 1's training and validation rows


def matrices(train, test):
    """With the places of the categorical columns."""
    columns = [column.combine_chunks() for column in pa.concat_tables([train, test]).columns]
    categorical = [at for at, own in enumerate(columns) if own.type == pa.string() or pa.types.is_dictionary(own.type)]
    numbers = [own.dictionary_encode().indices if at in categorical else own for at, own in enumerate(columns)]
    x = np.column_stack([own.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) for own in numbers])
    return x[: len(train)], x[len(train) :], categorical


def theirs(train, test, target, y, goal, **dataset):
    x, new, categorical = matrices(train.drop_columns(target), test.drop_columns(target))
    return lightgbm.train(
        goal | {"verbose": -1}, lightgbm.Dataset(x, y, categorical_feature=categorical, **dataset)
    ).predict(new)


def compare(train, test, target, task):
    evaluation = rainforest.train(train, target, learner="boost", task=task, progress=False).evaluate(
        test, progress=False
    )
    y, observed = np.array(train[target]), np.array(test[target])
    if task == "regression":
        return evaluation.rmse, np.sqrt(np.mean((theirs(train, test, target, y, {"objective": "l2"}) - observed) ** 2))
    classes, y = np.unique(y, return_inverse=True)
    goal = {"objective": "multiclass", "num_class": len(classes)} if len(classes) > 2 else {"objective": "binary"}
    chances = theirs(train, test, target, y, goal)
    return evaluation.accuracy, np.mean(
        classes[chances.argmax(1) if len(classes) > 2 else (chances > 0.5) * 1] == observed
    )


def ndcg(test, scores):
    """At 10, over the queries that have a relevant row."""
    queries, gains, each = np.array(test["query_id"]), 2.0 ** np.array(test["relevance"]) - 1, []
    for own in (queries == query for query in np.unique(queries[gains > 0])):
        reached, ideal = gains[own][np.argsort(-scores[own])][:10], np.sort(gains[own])[::-1][:10]
        discounts = 1 / np.log2(np.arange(2, len(ideal) + 2))
        each.append(reached @ discounts / (ideal @ discounts))
    return np.mean(each)


def rankings(folder):
    table = pq.read_table(Path(folder, "rank_mq2008.parquet"))
    train, test = table[: MQ2008_ENDS[0]], table[MQ2008_ENDS[1] :]
    sizes = np.diff(np.flatnonzero(np.diff(train["query_id"], prepend=-1, append=-1)))
    goal, others = {"objective": "lambdarank"}, ["relevance", "query_id"]
    its = ndcg(test, theirs(train, test, others, np.array(train["relevance"]), goal, group=sizes))
    for name, ordinal in (("rank_mq2008", False), ("rank_mq2008, ordinal", True)):
        model = rainforest.train(train, "relevance", learner="rank", query="query_id", ordinal=ordinal, progress=False)
        yield name, ("ndcg", ndcg(test, model.predict(test, progress=False)), its)


if __name__ == "__main__":
    results = dict(rankings(sys.argv[1]))
    for name, target in (CLASSES | NUMBERS).items():
        key, task = ("accuracy", "classification") if name in CLASSES else ("rmse", "regression")
        runs = [compare(*split, target, task) for split in splits(sys.argv[1], name, target)]
        results[name] = key, *np.mean(runs, axis=0)
    print(json.dumps(results))
