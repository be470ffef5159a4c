import datetime as dt
import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from tables import fit, random_model, random_problem, refusal, write_shards

from rainforest import RainforestError
from rainforest.data import blocks
from rainforest.model import file, pages


@pytest.mark.parametrize("seed", range(700, 730))
def test_training_rows_reach_the_leaves_that_counted_them(seed, tmp_path, monkeypatch):
    table, options, _ = random_problem(seed, rows=600)
    model = fit(table, **options | {"weight": None})
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 40)
    data = write_shards(table.select(table.column_names[::-1]), tmp_path / "data", [10, 20, 500])
    leaves, nodes = model.apply(data)[:, 0], model.nodes()
    assert (leaves == model.apply(table, n_jobs=1)[:, 0]).all()
    assert (np.bincount(leaves, minlength=len(nodes)) == np.where(nodes["feature"].is_null(), nodes["rows"], 0)).all()
    assert model.predict(data).tolist() == nodes["value"].take(leaves).to_pylist()
    if model.classes is not None:
        assert model.predict_proba(data).tolist() == nodes["probabilities"].take(leaves).to_pylist()


@pytest.mark.parametrize(
    ("trained", "given", "expected"),
    [
        (pa.array([2, 3]), pa.array([-np.inf, 2.0, 2.1, 1e300]), [0, 0, 1, 1]),
        (pa.array([2, 3]), pa.array([2, 2**64 - 1], pa.uint64()), [0, 1]),
        (pa.array([0, 1], pa.uint64()), pa.array([-5, 0, 1], pa.int8()), [0, 0, 1]),
        (pa.array([2, 3], pa.float32()), pa.array([2.5, 2.5 + 1e-12, 1e300]), [0, 1, 1]),
        (pa.array([2.0, 3.0]), pa.array([2, 3, 2**62 + 1]), [0, 1, 1]),
        (pa.array([2, 3], pa.timestamp("s")), pa.array([2000, 2001], pa.timestamp("ms")), [0, 1]),
        (pa.array([2, 3], pa.timestamp("ns")), pa.array([dt.date(1, 1, 1), dt.date(9999, 1, 1)]), [0, 1]),
        (pa.array(["a", "b"]), pa.array(["b", "a"]).dictionary_encode(), [1, 0]),
        (pa.array([2.0, 3.0]), pa.array([3.0, 2.0]).dictionary_encode(), [1, 0]),
    ],
)
def test_new_data_of_another_type_is_compared_by_value(trained, given, expected):
    assert fit({"x": trained, "y": [0, 1]}).predict({"x": given}).tolist() == expected


@pytest.mark.parametrize(("given", "words"), [({"z": [1]}, "no column 'x'"), ({"x": ["1"]}, "'x' .* text, .* numbers")])
def test_unfit_columns_are_refused(given, words):
    with pytest.raises(RainforestError, match=words):
        fit({"x": [1, 2], "y": [0, 1]}).predict(given)


def test_no_rows_give_no_predictions(tmp_path):
    model, nothing = fit({"x": [1, 2], "y": [0, 1]}), {"x": np.empty(0)}
    assert model.predict_proba(nothing).shape == (0, 2)
    model.predict_to(nothing, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {"prediction": []}


@pytest.mark.parametrize(("ending", "read"), [("csv", pyarrow.csv.read_csv), ("parquet", pq.read_table)])
def test_predict_to_a_file(ending, read, tmp_path):
    columns = {"id": ["a,b", 'c"d', "e"], "x": [1, 2, 2], "y": [False, True, False]}
    data = write_shards(pa.table(columns), tmp_path / "data", [1])
    fit(columns, features=["x"]).predict_to(data, tmp_path / f"out.{ending}", keep=["id"], proba=True)
    assert read(tmp_path / f"out.{ending}").to_pydict() == {
        "id": columns["id"],
        "prediction": [False] * 3,
        "proba_false": [1, 0.5, 0.5],
        "proba_true": [0, 0.5, 0.5],
    }


def test_describe_keeps_users_text_from_the_terminal():
    text = fit({"a\x1b[2J\nb": ["\x07", "[bold]"], "y": ["<b>", "\r"]}).describe()
    assert text.splitlines()[2:] == [
        "all rows: \\r 50.0%, <b> 50.0% (2 rows)",
        "|  a\\x1b[2J\\nb = \\x07: <b> 100.0% (1 row)",
        "|  a\\x1b[2J\\nb = [bold]: \\r 100.0% (1 row)",
    ]


def test_describe_tells_close_means_and_odd_categories_apart():
    text = fit({"x": ["", "a, b", "c"], "y": [1e12, 1e12, 1e12 + 1.5]}, task="regression").describe()
    assert 'x in {"", "a, b"}: 1000000000000 ' in text and "x = c: 1000000000001.5 " in text


def test_time_thresholds_print_as_times():
    model = fit({"when": [dt.datetime(1950, 1, 1), dt.datetime(1950, 1, 2)], "y": [0, 1]})
    assert "when <= 1950-01-01T12:00" in model.describe()


@pytest.mark.parametrize("seed", range(3300, 3330))
def test_a_few_rows_at_a_time_get_the_same_answers(seed):
    model, table = random_model(seed, rows=300, unsigned=False)
    expected = model.apply(table, memory="2GB"), model.predict(table, memory="2GB")
    for rows in (slice(0, 1), slice(250, 253), slice(100, 300)):
        some = table[rows]
        plain = {name: np.array(some[name]) if some[name].null_count == 0 else some[name] for name in model.features}
        for data in (some, plain, some.to_pydict(), some.to_pandas(types_mapper=pd.ArrowDtype)):
            assert (model.apply(data) == expected[0][rows]).all() and (model.predict(data) == expected[1][rows]).all()


@pytest.mark.parametrize("seed", range(3400, 3445))
def test_sweeping_nodes_comes_to_the_same_as_following_rows(seed, monkeypatch, capsys):
    def answers(bits_per_tree):
        monkeypatch.setattr(pages, "RANK_BITS_PER_TREE", bits_per_tree)
        fresh = pickle.loads(pickle.dumps(model))
        means = fresh.predict(table) if model.classes is None else fresh.predict_proba(table)
        return means.tolist(), fresh.apply(table).tolist(), re.findall(r"\d+ rows? of", capsys.readouterr().err)

    if seed % 2:
        monkeypatch.setattr(file, "GROUP_BYTES", 3000)
        monkeypatch.setattr(pages, "MOST_PAGE_BYTES", 400)
    model, table = random_model(seed, rows=600)
    assert answers(np.inf) == answers(-1)


@pytest.mark.parametrize("cuts", [1, 2, 3, 4, 7, 8, 9, 100, 255])
def test_keys_on_either_side_of_every_threshold_are_ranked_apart(cuts):
    x = np.append(np.arange(cuts), 2**63 - 1)
    model = fit({"x": x, "y": np.arange(cuts + 1.0)}, task="regression")
    assert model.predict({"x": np.tile(x, 64)}).tolist() == list(range(cuts + 1)) * 64


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"a": [1.0]}, "no column 'b'"),
        ({"a": [1.0], "b": ["1"]}, "holds text"),
        ({"a": [1.0], "b": [1.0, 2.0]}, "length"),
    ],
)
def test_a_few_rows_get_the_same_refusals(data, words):
    model = fit(columns := {"a": [1.0, 2.0], "b": [1.0, 1.5], "y": [0, 1]})
    model.predict(columns)
    assert words in refusal(model.predict, data)


def test_a_stream_is_read_once():
    table = pa.table({"x": np.arange(50_000.0), "y": np.arange(50_000) > 9})
    expected = (model := fit(table)).predict(table)
    assert model.predict(table.to_reader()).tolist() == expected.tolist()
