import naive
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from sklearn import metrics
from tables import boost, refusal, write_shards

import rainforest
from rainforest.model import ranking
from rainforest.runtime.store import Store


def searches(rows, seed=0):
    """A query's rows are scattered, and `hint` tells only which query it is."""
    rng = np.random.default_rng(seed)
    queries, x = rng.integers(0, rows // 15, rows), rng.standard_normal(rows)
    grades = np.digitize(x + rng.standard_normal(rows // 15)[queries] * 2, [1, 2, 3])
    return pa.table({"query": np.char.add("q", queries.astype(str)), "x": x, "hint": queries * 1.0, "y": grades})


def rank(data, **options):
    return boost(data, **{"learner": "rank", "query": "query"} | options)


def test_ndcg_is_by_query_wherever_its_rows_lie(tmp_path):
    model, new = rank(searches(900), max_depth=2), searches(3000, seed=1)
    expected = naive.ndcg(np.array(new["query"]), model.predict(new.drop_columns("query")), np.array(new["y"]))
    result = model.evaluate(write_shards(new, tmp_path / "new", [100, 1000], row_group_size=300))
    assert result.ndcg == pytest.approx(expected) and result.queries + result.queries_skipped == 200
    assert result.queries_skipped and "NDCG@10" in str(result) and model.features == ["x", "hint"]
    pyarrow.csv.write_csv(new, tmp_path / "new.csv")
    assert model.evaluate(tmp_path / "new.csv", report=tmp_path / "report.html").ndcg == result.ndcg


def test_ndcg_is_scikit_learns_in_any_room(tmp_path):
    rng = np.random.default_rng(0)
    scores, grades = rng.integers(0, 9, (2, 300, 25)) / [[[1]], [[2]]]
    queries, order = rng.integers(-(2**63), 2**63, 300).repeat(25), rng.permutation(scores.size)
    parts = [ranking.Ranked.of(queries[own], scores.flat[own], grades.flat[own], "y") for own in np.split(order, 50)]
    small, large = (ranking.evaluate_rankings(parts, "q", Store(tmp_path, 0), room) for room in (10**5, 10**8))
    assert small == large and small.ndcg == pytest.approx(metrics.ndcg_score(2**grades - 1, scores, k=10), 1e-5)


@pytest.mark.parametrize("ordinal", [False, True])
def test_a_saved_ranker_stops_early_by_ndcg(ordinal, tmp_path):
    new = searches(900, seed=1)
    model = rank(searches(900), ordinal=ordinal, validation=new, n_estimators=200, early_stopping_rounds=3)
    model.save(tmp_path / "model.rf")
    loaded, history = rainforest.load(tmp_path / "model.rf"), model.stats["history"]
    assert loaded.evaluate(new).ndcg == max(own["validation_ndcg"] for own in history) > 0.9 and len(history) < 200
    assert loaded.classes is None and "Ranking model" in loaded.describe() and "grade" in loaded.describe()
    assert "no probabilities" in refusal(loaded.predict_proba, new)


def test_folds_and_shares_keep_a_query_whole(shrink):
    shrink(subtree_rows=100, few_values=1024)
    table = searches(1500)
    result = rainforest.cross_validate(table, "y", learner="rank", query="query", n_estimators=3, progress=False)
    assert result.rows == 1500 and result.queries + result.queries_skipped == 100 and 0.8 < result.ndcg <= 1
    even = table.set_column(0, "query", pa.array(np.arange(1500) % 15))
    for seed in range(3):
        held = rank(even, validation=0.4, random_state=seed).stats["validation_rows"]
        assert held % 100 == 0 < held


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({}, {"query": None}, "Name the column in query"),
        ({}, {"query": "querry"}, "Did you mean 'query'"),
        ({}, {"task": "regression"}, "task and a criterion of its own"),
        ({}, {"features": ["query", "x"]}, "both as query and as features"),
        ({"query": ["a", None, "b"]}, {}, "Query column 'query'"),
        ({"y": ["a", "b", "a"]}, {}, "holds text"),
        ({"y": [0, -1, 1]}, {}, "from 0 to 31"),
        ({}, {"validation": {"x": [1], "y": [1]}}, "'query'"),
        ({}, {"validation": {"x": [1], "y": [0], "query": ["a"]}}, "no relevant row"),
    ],
)
def test_mistakes(change, options, words):
    assert words in refusal(rank, {"query": ["a", "a", "b"], "x": [1, 2, 3], "y": [0, 1, 2]} | change, **options)


def test_a_query_past_the_limit(monkeypatch):
    monkeypatch.setattr(ranking, "MOST_QUERY_ROWS", 10)
    assert "over 10 rows" in refusal(rank(searches(300)).evaluate, searches(300))


@pytest.mark.parametrize("ordinal", [False, True])
def test_mq2008(ordinal, real_data):
    table = pq.read_table(real_data / "rank_mq2008.parquet")
    model = rank(table[:9630], target="relevance", query="query_id", ordinal=ordinal, n_estimators=None)
    assert model.evaluate(table[12_337:]).ndcg > 0.697  # LightGBM's ranker has 0.707
