"""Each format, run by a program that is not ours."""

import json
import re
import shutil
import sqlite3
import subprocess
import warnings
from collections import defaultdict
from datetime import UTC, date, datetime, time, timedelta
from xml.etree import ElementTree

import duckdb
import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from naive import child_of
from processes import run
from tables import boost, fit, noisy, random_model, refusal

import rainforest
from rainforest.errors import ExportWarning

pytestmark = pytest.mark.filterwarnings("ignore::rainforest.errors.ExportWarning")

AWKWARD = ['a "b', "it's; DROP TABLE data; --", "é\n\\N &lt; <b>", "select", "prediction", "_score_0", "step_0", "a.b"]


def in_duckdb(model, table, /, **options):
    with duckdb.connect() as database:
        database.register("data", table)
        return list(zip(*database.execute(model.export("sql", **options)).fetchall(), strict=True))


def in_sqlite(model, table, /, **options):
    def stored(value):
        return str(value) if isinstance(value, date | time) else value

    database, names = sqlite3.connect(":memory:"), ['"{}"'.format(own.replace('"', '""')) for own in table.column_names]
    database.execute(f"CREATE TABLE data ({', '.join(names)})")
    rows = (list(map(stored, row.values())) for row in table.to_pylist())
    database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(names))})", rows)
    return list(zip(*database.execute(model.export("sql", **options)).fetchall(), strict=True))


def in_onnxruntime(model, table, proba, **options):
    onnx.checker.check_model(contents := model.export("onnx", **options), full_check=True)
    session, feed = pytest.importorskip("onnxruntime").InferenceSession(contents), {}
    for declared, about, name in zip(
        session.get_inputs(), onnx.load_from_string(contents).graph.input, model.features, strict=True
    ):
        column = table[name].combine_chunks()
        if declared.type == "tensor(string)":
            missing = re.search("has '(.*)' for a missing", about.doc_string)[1]
            feed[declared.name] = np.array(column.cast(pa.string()).fill_null(missing).to_pylist(), object)
        elif declared.type == "tensor(int64)":
            ticks = column.view(f"int{column.type.bit_width}") if pa.types.is_temporal(column.type) else column
            feed[declared.name] = np.array(ticks.cast("int64").fill_null(-(2**63)))
        else:
            values = column.cast("float64", safe=False).to_numpy(zero_copy_only=False)
            feed[declared.name] = values.astype("f4" if declared.type == "tensor(float)" else "f8")
    said = session.run(None, feed)
    return [said[0], *(said[1].T if proba else [])]


def check(engine, model, table):
    if model.classes is None:
        (said,), expected = engine(model, table, proba=False), model.predict(table)
        np.testing.assert_allclose(said, expected, rtol=1e-14 if model.options["learner"] == "rank" else 0, atol=0)
        return
    for proba in (False, True):
        labels, *chances = engine(model, table, proba=proba)
        assert list(labels) == model.predict(table).tolist()
    np.testing.assert_allclose(np.transpose(chances), model.predict_proba(table), rtol=0, atol=1e-14)


def at_thresholds(model, table):
    """More rows, with values on and beside each threshold of a float or a small integer."""
    nodes, tables = model.nodes().to_pandas(), [table]
    for name, thresholds in nodes[np.isfinite(nodes["threshold"])].groupby("feature")["threshold"]:
        kind, values = table[name].type, thresholds.unique()[:100]
        if pa.types.is_floating(kind):
            values = values.astype(kind.to_pandas_dtype())
            values = np.concatenate([values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf), [np.nan]])
        elif pa.types.is_signed_integer(kind) and np.abs(values).max() < 2**53:
            values = np.append(values, values + 1)
        else:
            continue
        rows = table.take(np.arange(3 * len(values)) % len(table))
        tables.append(rows.set_column(table.column_names.index(name), name, pa.array(np.tile(values, 3)).cast(kind)))
    return pa.concat_tables(tables)


ENGINES = pytest.mark.parametrize("engine", [in_duckdb, in_sqlite, in_onnxruntime])


@ENGINES
@pytest.mark.parametrize("seed", range(3100, 3145))
def test_random_models(seed, engine):
    model, table = random_model(seed, unsigned=engine is in_duckdb)  # the others cannot hold those
    check(engine, model, at_thresholds(model, table))


@ENGINES
@pytest.mark.parametrize("learner", ["tree", "forest", "boost"])
@pytest.mark.parametrize(("name", "target"), [("adult", "income"), ("titanic", "survived"), ("abalone", "rings")])
def test_real_sets(name, target, learner, engine, real_data):
    table = pq.read_table(real_data / f"{name}.parquet")[:2500]
    options = {"learner": learner, "n_estimators": None if learner == "tree" else 4, "progress": False}
    model = rainforest.train(
        table[: len(table) // 2], target, task="regression" if name == "abalone" else None, **options
    )
    check(engine, model, at_thresholds(model, table))


@ENGINES
@pytest.mark.parametrize("learner", ["tree", "boost"])
def test_awkward_names_and_categories(learner, engine):
    rng = np.random.default_rng(0)
    words = [*AWKWARD, None]
    table = pa.table({name: [words[at] for at in rng.integers(0, len(words), 200)] for name in [*AWKWARD, "y"]})
    model = fit(table[:150], learner=learner, n_estimators=None if learner == "tree" else 1)
    check(engine, model, table)


@ENGINES
@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        [datetime(2024, 1, 1, tzinfo=zone) + timedelta(microseconds=own) for own in (-1, 0, 1, 2, 10**6, 3 * 10**6)]
        for zone in (None, UTC)
    ]
    + [
        [date(1969, 12, 31), date(2024, 2, 28), date(2024, 2, 29), date(2024, 3, 2)],
        [time(0), time(9, 30), time(9, 30, 0, 1), time(23)],
        [-(2**63) + 1, 2**53, 2**53 + 1, 2**53 + 2, 2**63 - 1],
        [-np.inf, -1e308, 0.0, 0.1, 0.30000000000000004, 1e308, np.inf],
        [False, True],
        ["", "<missing>", "a"],
        [b"a", b"b", b"\x01'"],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_each_type_exactly(values, categorical, engine):
    table = pa.table({"x": [*values, None], "y": np.arange(len(values) + 1) + 0.5})
    model = fit(table, features="x", categorical="x" if categorical else None)
    assert list(engine(model, table, proba=False)[0]) == table["y"].to_pylist()


@ENGINES
def test_a_deep_tree_and_many_trees(engine):
    table = pa.table({"x": np.arange(1200.0), "y": np.arange(1200) % 2})
    check(engine, fit(table), table)
    model = boost(table := noisy(60, 0), n_estimators=1100, max_depth=1, learning_rate=0.01)
    np.testing.assert_allclose(engine(model, table, proba=False)[0], model.predict(table), rtol=0, atol=1e-13)


@ENGINES
@pytest.mark.parametrize("y", [["a"] * 4, [0.5] * 4, [True, False, False, True]])
@pytest.mark.parametrize("learner", ["tree", "forest", "boost"])
def test_no_test_at_all(learner, y, engine):
    table = pa.table({"x": [1.0] * 4, "y": y})
    check(engine, fit(table, learner=learner, n_estimators=None if learner == "tree" else 2), table)


@ENGINES
def test_thousands_of_categories_in_a_node_and_rows_in_their_order(engine):
    kinds = np.arange(10_000)
    table = pa.table({"kind": kinds.astype(str), "y": kinds % 2 + 0.5})
    check(engine, fit(table, features="kind"), pa.concat_tables([table[::5], table[:7], table[::7]]))


@pytest.mark.parametrize("engine", [in_duckdb, in_sqlite])
def test_sql_keeps_columns_and_needs_its_own(engine):
    model = boost(table := noisy(200, 3))
    kept, _, said = engine(model, table, keep=["gaps", "y"], table="main.data" if engine is in_sqlite else None)
    assert list(kept) == table["gaps"].to_pylist() and list(said) == model.predict(table).tolist()
    with pytest.raises((sqlite3.OperationalError, duckdb.BinderException), match="kind"):
        engine(model, table.drop_columns("kind"))


@pytest.mark.parametrize(
    ("columns", "kind", "words"),
    [
        ({"a": [1, 2], "A": [2, 1]}, "sql", "'a' and 'A'"),
        ({"x": ["a\0", "b"]}, "sql", "of 'x'"),
        ({"": [1, 2]}, "sql", "the name ''"),
        ({"x": np.array([10**12, 10**13], "datetime64[s]")}, "sql", "9999"),
        ({"x": [1, 2], "y": [b"a", b"b"]}, "sql", "bytes of 'y'"),
        ({"x": [b"\xff", b"a"]}, "onnx", "other bytes"),
        ({"x": np.array([2**63, 2**64 - 1], "u8")}, "onnx", "greatest integers of 'x'"),
        ({"x": [1, 2]}, "pmml", "one of sql, onnx"),
    ],
)
def test_what_cannot_be_held_is_refused(columns, kind, words):
    model = fit({"y": [0, 1]} | columns, features=[name for name in columns if name != "y"])
    assert words in refusal(model.export, kind)


@pytest.mark.parametrize(
    ("x", "kind", "words"),
    [
        (["a", "b"], "onnx", "'x' has '' for a missing value"),
        ([date(2020, 1, 1), date(2021, 1, 1)], "onnx", "counts days"),
        ([date(2020, 1, 1), date(2021, 1, 1)], "sql", "the form 1970-01-01"),
        ([timedelta(1), timedelta(2)], "sql", "whole number of us"),
        (np.array([2**63, 2**64 - 1], "u8"), "sql", "SQLite rounds"),
    ],
)
def test_conditions_are_stated(x, kind, words):
    with pytest.warns(ExportWarning, match=words):
        fit({"x": x, "y": [0, 1]}, features="x").export(kind)
    with warnings.catch_warnings(action="error"):
        fit({"x": [1.5, 2], "y": [0, 1]}).export(kind)


@pytest.mark.parametrize("seed", range(3200, 3215))
def test_json_leads_rows_to_their_leaves(seed):
    model, table = random_model(seed, rows=40)
    exported = json.loads(model.export("json"), parse_constant=pytest.fail)
    for tree, leaves in zip(exported["trees"], model.apply(table).T, strict=True):
        reached = np.zeros(len(table), int)
        for node in (defaultdict(lambda: None, own) for own in tree if "feature" in own):
            reached = np.where(reached == node["node"], child_of(table, node), reached)
        assert (reached == leaves).all()
    assert [own["value"] for tree in exported["trees"] for own in tree] == model.nodes()["value"].to_pylist()


def test_json_has_exact_thresholds():
    model = fit({"x": [2**62, 2**62 + 2], "y": [0, 1]}, features="x")
    assert json.loads(model.export("json"))["trees"][0][0]["threshold"] == 2**62 + 1


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_users_text_as_text():
    name, kinds = 'a"\\N&lt;', [f"k{number}\\" for number in range(4000)]
    model = fit({name: kinds, "y": ['<b>"\\'] * 2000 + ["n"] * 2000}, features=name, learner="forest", n_estimators=2)
    drawn = subprocess.run(["dot", "-Tsvg"], input=model.export("dot").encode(), capture_output=True, check=True)
    text = "".join(own.text for own in ElementTree.fromstring(drawn.stdout).findall(".//{*}text"))
    assert text.count(name) == 4 and '<b>"\\ 100.0%' in text and text.count("k") > 4000


def test_dot_has_every_node_and_exact_tests():
    model = boost(noisy(300, 3))
    nodes, exported = model.nodes(), model.export("dot")
    assert exported.count("->") == len(nodes) - 12 and exported.count("subgraph") == 12
    assert all(f"<= {own}" in exported for own in nodes["exact_threshold"].drop_null().to_pylist())


def test_the_command_line(tmp_path):
    (model := fit(table := noisy(100))).save(tmp_path / "model.rf")
    pq.write_table(table, tmp_path / "data.parquet")
    command = "export", "model.rf", "--format"
    status, errors = run(*command, "onnx", "--out", "model.onnx", cwd=tmp_path)
    assert (
        status == 0
        and errors.startswith("Note: In ONNX")
        and (tmp_path / "model.onnx").read_bytes() == model.export("onnx")
    )
    assert run(*command, "sql", "--table", "trips", "--out", "model.sql", cwd=tmp_path) == (0, "")
    assert (tmp_path / "model.sql").read_text() == model.export("sql", table="trips")
    assert "table does not apply" in run(*command, "dot", "--table", "trips", "--out", "model.dot", cwd=tmp_path)[1]
    assert all(run(*command, "json", "--out", own, cwd=tmp_path)[0] == 1 for own in ("model.rf", "data.parquet"))


@ENGINES
@pytest.mark.parametrize(("learner", "positive"), [("tree", "c0"), ("boost", "c1")])
def test_a_threshold(learner, positive, engine):
    model = fit(table := noisy(300), learner=learner, positive_class=positive, max_depth=3)
    said = engine(model, table, proba=False, threshold=0.15)[0]
    assert list(said) == model.predict(table, threshold=0.15).tolist() != model.predict(table).tolist()


@pytest.mark.parametrize("x", [[3, 20, 100], [time(0), time(1), time(2, 0, 0, 5)]])
@pytest.mark.parametrize("categorical", [None, "x"])
def test_sqlite_as_pandas_fills_it(x, categorical):
    frame, database = pd.DataFrame({"x": pd.Categorical(x * 2), "y": [0.5, 1.5, 2.5] * 2}), sqlite3.connect(":memory:")
    frame.to_sql("data", database)
    assert [own for (own,) in database.execute(fit(frame, categorical=categorical).export("sql"))] == list(frame["y"])


def test_dot_of_the_top_of_one_tree():
    exported = boost(noisy(300)).export("dot", tree=2, max_depth=1)
    assert exported.count("subgraph") == 1 and exported.count("n2_0 ->") == exported.count("->") == 2
