"""Files, folders and tables, and the refusal of bad ones."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import fit, saved_bytes, write_shards

import rainforest
from rainforest import RainforestError
from rainforest.data import blocks, outline

TABLE = pa.table(
    {
        "n": [1, 2, 3, 2**40, 5, 6],
        "f": [0.5, 0.25, 1.5, 0.1, 0.2, 0.3],
        "kind": [None, None, None, "b", "a", "b"],
        "when": pa.array([0, 1000, 5000, 1001, 1002, 7], pa.timestamp("us")),
        "y": ["p", "q", "r", "q", "p", "r"],
    }
)


def write(folder, **tables):
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def test_every_way_to_name_the_data_gives_one_model(tmp_path):
    folder = write_shards(TABLE, tmp_path / "data [1]", [2, 2, 5])
    for litter in ("_SUCCESS", ".part-000.parquet.crc", "_temporary/part-9.parquet"):
        (folder / litter).parent.mkdir(exist_ok=True)
        (folder / litter).write_text("not Parquet")
    ways = [TABLE, TABLE.to_pandas(), folder, str(tmp_path / "data*" / "*"), sorted(folder.glob("part-*"))]
    assert len({saved_bytes(fit(data), tmp_path) for data in ways}) == 1


@pytest.mark.parametrize("feature", ["n", "f", "kind", "when"])
def test_shards_whose_types_differ(feature, tmp_path):
    narrow = {
        "y": pa.dictionary(pa.int8(), pa.string()),
        "when": pa.timestamp("ms"),
        "f": pa.float32(),
        "n": pa.int32(),
    }
    first = {name: TABLE[name][:3].cast(narrow_type) for name, narrow_type in narrow.items()} | {"kind": pa.nulls(3)}
    write(tmp_path, a=first, b=TABLE[3:])
    clean = fit(TABLE, features=[feature])
    for order in ("ab", "ba"):
        model = fit([tmp_path / f"{name}.parquet" for name in order], features=[feature])
        assert model.nodes().equals(clean.nodes())
    assert (clean.predict(tmp_path) == clean.predict(TABLE)).all()


def test_a_pandas_index_and_nested_columns_are_not_features(tmp_path):
    pd.DataFrame({"x": [1, 2], "tags": [[1], []], "y": [0, 1]}, index=["a", "b"]).to_parquet(tmp_path / "data.parquet")
    model = fit(tmp_path)
    assert (model.features, list(model.stats["left_out"])) == (["x"], ["tags", "__index_level_0__"])


def test_a_model_saved_beside_its_data_is_not_data(tmp_path):
    fit(write(tmp_path, a=TABLE)).save(tmp_path / "model.rf")
    assert fit(tmp_path).stats["rows"] == len(TABLE)


def test_nan_stands_for_missing_text():
    model = fit({"x": ["a", np.nan, "b"], "y": ["p", "q", "p"]})
    assert model.predict(pd.DataFrame({"x": [np.nan]})).tolist() == ["q"]


def test_a_dotted_name_is_no_path_into_a_struct(tmp_path):
    write(tmp_path, a={"a": [{"b": 9}, {"b": 9}], "a.b": [1, 2], "y": [0, 1]})
    assert fit(tmp_path).predict(tmp_path).tolist() == [0, 1]


GOOD = {"x": [1, 2, 3], "y": ["a", "b", "a"]}


@pytest.mark.parametrize(
    ("second", "options", "words"),
    [
        (GOOD | {"x": ["1", "2", "3"]}, {}, ["'x'", "a.parquet", "b.parquet", "text", "numbers"]),
        ({"y": ["a"]}, {}, ["'x'", "a.parquet", "b.parquet"]),
        (GOOD | {"x": pa.array([2**63] * 3, pa.uint64())}, {}, ["'x'", "b.parquet", "one type"]),
        (GOOD, {"target": "Y"}, ["'Y'", "a.parquet", "Did you mean 'y'"]),
        (GOOD, {"ignore": ["z"]}, ["'z'", "ignore"]),
        (GOOD, {"ignore": ["x"]}, ["No column"]),
        (GOOD, {"features": ["x", "y"]}, ["'y'", "target", "features"]),
        (GOOD, {"task": "regression"}, ["'y'", "needs numbers"]),
        (GOOD, {"target": "x"}, ["'x'", "3 whole numbers", "--task"]),
        (GOOD, {"target": "x", "weight": "y"}, ["'y'", "numbers"]),
        (GOOD | {"x": [1, np.inf, 2]}, {"target": "x"}, ["'x'", "b.parquet", "infinite"]),
    ],
)
def test_bad_shards_are_refused_by_name(second, options, words, tmp_path):
    with pytest.raises(RainforestError) as refusal:
        fit(write(tmp_path, a=GOOD, b=second), **options)
    assert all(word in str(refusal.value) for word in words), refusal.value


@pytest.mark.parametrize("backend", ["threads", "processes"])
@pytest.mark.parametrize("weight", [-1, None, np.nan, np.inf])
def test_bad_weights_are_refused(weight, backend, tmp_path):
    write(tmp_path, a=GOOD | {"w": [1.0] * 3}, b=GOOD | {"w": [1.0, weight, 1.0]})
    with pytest.raises(RainforestError, match=r"'w' of .*b\.parquet.*0 or more"):
        fit(tmp_path, weight="w", backend=backend, n_jobs=2)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("nowhere/*.parquet", "no data at 'nowhere"),
        ([], "empty"),
        (np.zeros((2, 2)), "ndarray"),
        ({"x": [1], "y": [1, 2]}, "one length"),
        ({"x": [1, "a"], "y": [1, 2]}, "column 'x'"),
        (TABLE[:0], "no rows"),
        ({"x": [1], "y": [None]}, "No row .* 'y'"),
        (pa.table([[1], [2], [3]], ["x", "x", "y"]), "named 'x'"),
        ({"x": np.arange(2000), "y": np.arange(2000).astype(str)}, "'y' .* 1,024"),
    ],
)
def test_unusable_data_is_refused(data, words):
    with pytest.raises(RainforestError, match=words):
        fit(data)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-20], lambda data: data[:4] + bytes(60) + data[64:], bytes.upper]
)
def test_a_damaged_shard_is_refused(damage, tmp_path):
    path = write(tmp_path, a=TABLE, b=TABLE) / "b.parquet"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RainforestError, match=r"b\.parquet"):
        fit(tmp_path)


def test_each_sample_of_the_parquet_format_is_read_or_refused(real_data, tmp_path):
    trained = 0
    for path in sorted((real_data / "parquet-testing").glob("*.parquet")):
        assert pq.read_table(rainforest.shard(path, tmp_path / path.stem)).num_rows == pq.read_table(path).num_rows
        for target in pq.read_schema(path).names[:3]:
            try:
                model = fit(path, target, task="classification", max_depth=4)
            except RainforestError:
                continue
            assert model.evaluate(path).rows == model.stats["rows"]
            assert model.describe()
            trained += 1
    assert trained > 30


def test_a_glob_skips_litter_at_any_depth(tmp_path):
    for folder in ("_lake/day", "_lake/_temporary/day"):
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(pa.table({"x": [1, 2], "y": [0, 1]}), tmp_path / folder / "part.parquet")
    assert fit(tmp_path / "_lake" / "**" / "*.parquet").stats["rows"] == 2


@pytest.mark.parametrize("block_rows", [70, 1000])
def test_columns_read_in_bands(block_rows, tmp_path, monkeypatch):
    """Each row group has a dictionary of its own, and together they outgrow its indices."""
    x = np.random.default_rng(0).random((3, 100))
    kinds = [
        pa.DictionaryArray.from_arrays(np.arange(100, dtype="i1"), [f"{g}-{n}" for n in range(100)]) for g in "abc"
    ]
    table = pa.table({"x": x.ravel(), "kind": pa.chunked_array(kinds), "y": x.ravel() > x[::-1].ravel()})
    data = write_shards(table, tmp_path / "data", row_group_size=100)
    expected = fit(data, categorical=["kind"]).nodes()
    monkeypatch.setattr(outline, "READER_PART", 1e-6)
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", block_rows)
    assert fit(data, categorical=["kind"]).nodes().equals(expected)
    assert fit(table, categorical=["kind"]).nodes().equals(expected)


def test_bands_stay_in_step_across_row_groups(tmp_path, monkeypatch):
    numbers = np.arange(300)
    kinds = pa.array((numbers % 7).astype(str)).dictionary_encode()
    table = pa.table({"n": numbers, "kind": kinds, "y": numbers % 7 < 3})
    data = write_shards(table, tmp_path / "data", row_group_size=70)
    monkeypatch.setattr(outline, "READER_PART", 1e-6)
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 220)
    assert fit(data, where="n > 10").nodes().equals(fit(table, where="n > 10").nodes())


def test_a_dask_frame_is_refused_in_words():
    frame = pytest.importorskip("dask.dataframe").from_pandas(TABLE.to_pandas(), npartitions=1)
    with pytest.raises(RainforestError, match="to_parquet"):
        fit(frame)
