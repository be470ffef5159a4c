"""Values that break tree learners."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from naive import Oracle
from tables import fit, saved_bytes, write_shards

import rainforest

NEIGHBOURS = {
    "close": pa.array([0, 1e-7]),
    "tiny": pa.array([1e-300, 2e-300]),
    "denormal": pa.array([0, 5e-324]),
    "next float64": pa.array([1 + 2**-52, 1 + 2**-51]),
    "next float32": pa.array([1 + 2**-23, 1 + 2**-22], pa.float32()),
    "float16": pa.array(np.array([1, 1.001], "f2")),
    "huge": pa.array([-1.7e308, 1.7e308]),
    "huge, one sign": pa.array([1.6e308, 1.7e308]),
    "infinities": pa.array([-np.inf, np.inf]),
    "to infinity": pa.array([2, np.inf]),
    "dates as numbers": pa.array([20240131, 20240132]),
    "past 2**53": pa.array([2**53, 2**53 + 1]),
    "least int64": pa.array([-(2**63), 1 - 2**63]),
    "least uint64": pa.array([0, 1], pa.uint64()),
    "greatest uint64": pa.array([2**64 - 2, 2**64 - 1], pa.uint64()),
    "uint32": pa.array([2**31 - 1, 2**31], pa.uint32()),
    "boolean": pa.array([False, True]),
    "decimal": pa.array([Decimal("0.10"), Decimal("0.11")]),
    "date": pa.array([dt.date(1969, 12, 30), dt.date(1969, 12, 31)]),
    "nanoseconds": pa.array([10**18, 10**18 + 1], pa.timestamp("ns", "Asia/Tokyo")),
    "time of day": pa.array([1, 2], pa.time32("s")),
    "duration": pa.array([-1, 0], pa.duration("us")),
    "text": pa.array(["", " "]),
    "text view": pa.array(["A", "a"], pa.string_view()),
    "bytes": pa.array([b"\xfe", b"\xff"]),
}


@pytest.mark.parametrize("declared", [None, ["x"]])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_neighbours_and_a_null_are_told_apart_after_saving(name, declared, tmp_path):
    pair = NEIGHBOURS[name]
    table = pa.table({"x": pa.concat_arrays([pair, pa.nulls(1, pair.type), pair]), "y": ["a", "b", "c", "a", None]})
    fit(table, categorical=declared).save(tmp_path / "model.rf")
    model = rainforest.load(tmp_path / "model.rf")
    assert model.predict(table).tolist() == ["a", "b", "c", "a", "b"]
    assert model.evaluate(table).accuracy == 1
    assert model.describe().count("\n|") == 4


def test_the_two_zeros_are_one_value():
    assert len(fit({"x": [-0.0, 0.0], "y": [0, 1]}).nodes()) == 1


def test_nan_and_null_are_both_missing_and_their_side_is_learned():
    model = fit({"x": [np.nan, None, 5, 6], "y": [0, 0, 2, 2]})
    assert model.predict({"x": [None, np.nan, -np.inf, np.inf]}).tolist() == [0, 0, 2, 2]
    assert "x is missing" in model.describe()


def test_what_a_node_never_saw_follows_the_heavier_child():
    columns = {"x": [1, 2, 3], "kind": ["a", "b", "b"], "y": [0, 1, 1], "w": [5, 1, 1]}
    new = {"x": pa.nulls(2), "kind": [None, "z"]}
    for feature in ("x", "kind"):
        assert fit(columns, features=[feature]).predict(new).tolist() == [1, 1]
        assert fit(columns, features=[feature], weight="w").predict(new).tolist() == [0, 0]


def test_rows_with_no_target_are_skipped():
    model = fit({"x": [1, 1, 1, 1], "y": [None, np.nan, 4, 8]}, task="regression")
    assert model.predict({"x": [1]}).tolist() == [6]
    assert (model.stats["rows"], model.stats["rows_skipped"]) == (2, 2)


@pytest.mark.parametrize("columns", [{"x": [1, 2], "y": ["a", "a"]}, {"x": [1, 1], "z": pa.nulls(2), "y": ["b", "a"]}])
def test_nothing_to_learn_gives_one_leaf(columns):
    model = fit(columns)
    assert len(model.nodes()) == 1
    assert model.predict(columns).tolist() == ["a", "a"]


@pytest.mark.parametrize(
    "steps",
    [[0.1], [1e12, 1e12 + 1], [0, 1e-9], [0, 1, 1e12, 1e12 + 1], [1e-300, 2e-300, 1e300], [-1.7e308, 0, 1.7e308]],
)
def test_steps_are_found_at_any_scale(steps, phase):
    columns = {"x": np.arange(100.0 * len(steps)), "y": np.repeat(steps, 100)}
    model = fit(columns, task="regression")
    assert len(model.nodes()) == 2 * len(steps) - 1
    assert (model.predict(columns) == columns["y"]).all()


def test_an_outlier_does_not_flatten_the_other_targets(phase):
    rng = np.random.default_rng(0)
    table = pa.table({"x": rng.random(400), "z": rng.random(400), "y": np.append(rng.random(399), 1e15)})
    assert Oracle(fit(table, max_depth=8), table, exact_ties=False).check() > 10


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_weights(criterion, phase, tmp_path):
    rng = np.random.default_rng(0)
    x, counts = rng.integers(0, 50, 300), rng.integers(0, 4, 300)
    y = (x + rng.integers(0, 30, 300)) // 20

    def tree(weights, rows=slice(None)):
        return fit({"x": x[rows], "y": y[rows], "w": weights[rows]}, weight="w", criterion=criterion)

    assert saved_bytes(tree(np.full(300, 0.1)), tmp_path) == saved_bytes(tree(np.ones(300)), tmp_path)
    assert saved_bytes(tree(counts), tmp_path) == saved_bytes(tree(counts, counts > 0), tmp_path)
    repeated = tree(np.ones(300), np.repeat(np.arange(300), counts)).nodes()
    assert tree(counts).nodes().select(["threshold", "weight"]).equals(repeated.select(["threshold", "weight"]))
    for heavy in (1e6, 1e30):
        columns = {"x": np.arange(300), "y": np.arange(300) > 200, "w": np.append(heavy, np.ones(299))}
        assert (fit(columns, weight="w", criterion=criterion).predict(columns) == columns["y"]).all()


@pytest.mark.parametrize("heavy", [1e6, 1e8])
def test_one_heavy_row_leaves_many_light_ones_their_precision(heavy):
    x, weights = np.arange(300_000), np.ones(300_000)
    y = (x >= 200_000) * 0.7
    y[0], weights[5] = 100, heavy
    root = fit({"x": x, "y": y, "w": weights}, weight="w", max_depth=1).nodes().to_pylist()[0]
    stated_error = len(x) * 2**-51 * np.ptp(y)  # of a mean, if every row rounds the same way
    assert root["threshold"] == 199_999
    assert root["value"] == pytest.approx(np.average(y, weights=weights), abs=stated_error)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(("light", "heavy"), [(1e-310, 2e-310), (1e-300, 1e300)])
def test_weights_at_the_ends_of_the_floats(light, heavy, criterion, phase):
    columns = {"x": np.arange(99), "y": np.arange(99) // 33, "w": np.append(heavy, np.full(98, light))}
    assert (fit(columns, weight="w", criterion=criterion).predict(columns) == columns["y"]).all()


def test_integer_codes_declared_categorical():
    columns = {"code": [-2, 0, 2**40] * 2, "y": [1, 0, 1] * 2}
    assert fit(columns, categorical=["code"]).nodes()["categories"].to_pylist() == [["-2", str(2**40)], None, None]


def test_identifiers_are_left_out_unless_asked_for():
    columns = {"id": [f"row {number}" for number in range(200)], "x": [0, 1] * 100, "y": [0, 0, 1, 1] * 50}
    assert fit(columns).features == ["x"]
    assert list(fit(columns).stats["left_out"]) == ["id"]
    assert fit(columns, categorical=["id"]).evaluate(columns).accuracy == 1


def test_a_very_deep_tree(tmp_path):
    columns = {"x": np.arange(1500), "y": np.arange(1500) % 2}
    trained = fit(columns)
    trained.save(tmp_path / "deep.rf")
    model = rainforest.load(tmp_path / "deep.rf")
    assert trained.stats["passes"] == 1
    assert (model.predict(columns) == columns["y"]).all()
    assert "depth 1499" in model.describe()
    assert len(model.describe(2000).splitlines()) == 2 + 2999


@pytest.mark.parametrize(
    ("y", "task"),
    [
        (["a", "b", "c"], "classification"),
        ([True, False, True], "classification"),
        ([0.5, 7.25, 0.5], "classification"),
        ([1, 2, 2.5], "regression"),
        (list(range(101)), "regression"),
    ],
)
def test_the_task_follows_from_the_target(y, task):
    columns = {"x": np.arange(len(y)), "y": y}
    model = fit(columns)
    assert model.options["task"] == task
    assert model.predict(columns).tolist() == y


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.csv.write_csv])
def test_names_are_kept_as_they_are(write, tmp_path):
    names = ["a,b", 'say "hi"', "a.b", "[bold]", "two\nlines", "🙂", "select", "<script>", "A", "a"]
    table = pa.table(dict(zip(names, np.eye(len(names), dtype=int), strict=True)) | {"y": names})
    write(table, tmp_path / "data")
    fit(tmp_path / "data").save(tmp_path / "model.rf")
    model = rainforest.load(tmp_path / "model.rf")
    assert model.features == model.predict(tmp_path / "data").tolist() == names
    assert all(f"{name} <= 0" in model.describe() for name in ("[bold]", "two\\nlines", "<script>"))


def test_sorted_rows_give_the_tree_of_shuffled_ones(tmp_path, phase):
    """Only the last shard has one of the classes, or a second value of `late`."""
    rng = np.random.default_rng(0)
    x, last = np.sort(rng.random(500)), np.arange(500) >= 490
    table = pa.table(
        {"x": x, "late": last * rng.random(500), "y": np.where(last, 2, x + rng.random(500) > 1).astype(str)}
    )
    data = write_shards(table, tmp_path / "data", range(10, 500, 120))
    assert fit(data).nodes().equals(fit(table.take(rng.permutation(500))).nodes())
    assert fit(table[-12:], n_jobs=16).nodes().equals(fit(table[-12:], n_jobs=1).nodes())


@pytest.mark.parametrize("options", [{}, {"learner": "boost", "n_estimators": 2, "max_bins": 16}])
def test_bytes_of_either_sign_give_the_model_of_whole_words(options, tmp_path):
    rng = np.random.default_rng(0)
    x, gaps = (
        np.concatenate([rng.integers(-128, 128, 300), rng.integers(0, 256, 300), [0] * 100]),
        rng.random(700) < 0.1,
    )
    table = pa.table(
        {"x": pa.array(x, mask=gaps | (np.arange(700) >= 600)), "flag": x % 2, "y": np.sin(x / 20) + x % 2}
    )
    for number, (rows, kind) in enumerate([(table[:300], "int8"), (table[300:600], "uint8"), (table[600:], "int8")]):
        pq.write_table(
            rows.cast(pa.schema({"x": kind, "flag": "uint8", "y": "double"})), tmp_path / f"{number}.parquet"
        )
    narrow = fit(sorted(tmp_path.iterdir()), **options)
    assert saved_bytes(narrow, tmp_path) == saved_bytes(fit(table, **options), tmp_path)
