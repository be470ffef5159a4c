"""Parquet as other tools write it."""

import datetime as dt
import uuid
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import as_read, fit, refusal, saved_bytes

import rainforest

TABLE = pa.table(
    {
        "x": np.arange(8.0),
        "month": [1, 2, 2, 10, 10, 12, None, 12],
        "city": ["a/b", "New York", "7", "7", None, "50%", "a=b", "é"],
        "day": [dt.date(2024, 1, 1 + n % 2) for n in range(8)],
        "y": ["no", "no", "yes", "yes", "no", "yes", "no", "yes"],
    }
)
KEYS = TABLE.column_names[1:]
WRITERS = {
    "arrow": lambda out: pq.write_to_dataset(TABLE, out, KEYS),
    "polars": lambda out: pl.from_arrow(TABLE).write_parquet(out, partition_by=KEYS),
    "duckdb": lambda out: duckdb.from_arrow(TABLE).write_parquet(str(out), partition_by=KEYS),
    "duckdb as text": lambda out: duckdb.from_arrow(TABLE).write_csv(str(out), partition_by=KEYS),
}


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("writer", WRITERS)
def test_partition_folders_are_columns(writer, tmp_path):
    WRITERS[writer](lake := tmp_path / "lake")
    assert as_read(lake, tmp_path).sort_by("x").to_pydict() == TABLE.to_pydict()
    model = fit(lake)
    assert saved_bytes(model, tmp_path) == saved_bytes(fit(TABLE), tmp_path)
    assert model.evaluate(lake).accuracy == 1
    for december in (lake / "month=12", lake / "month=12" / "*", lake / "*=12"):
        assert as_read(december, tmp_path)["month"].to_pylist() == [12, 12]
    assert sorted(as_read(lake, tmp_path, where=["month <= 10", "x > 0"])["x"].to_pylist()) == [1, 2, 3, 4]


def test_a_folder_that_fails_a_condition_is_never_opened(tmp_path, text_file):
    put(tmp_path / "lake/month=01/part", x=[1, 2], y=["a", "b"])
    text_file("PAR1 and no more", "lake/month=12/part")
    assert fit(tmp_path / "lake", where="month <= 10").stats["rows"] == 2
    assert "month=12" in refusal(fit, tmp_path / "lake")
    assert "No row" in refusal(fit, tmp_path / "lake", where="month = 5")


def test_a_files_own_column_is_tested_and_not_its_folder(tmp_path):
    for day in (30, 31):
        put(tmp_path / f"lake/day=2024-01-{day}/part", day=[dt.datetime(2024, 1, day, hour) for hour in (8, 20)])
    assert len(as_read(tmp_path / "lake", tmp_path, where="day > 2024-01-30T12:00")) == 3


def test_a_key_is_read_as_the_model_learned_it(tmp_path):
    for code, label in {"0007": "a", "7": "b"}.items():
        put(tmp_path / f"lake/code={code}/part.parquet", y=[label])
    model = fit(tmp_path / "lake")
    assert [model.predict(tmp_path / f"lake/code={code}")[0] for code in ("0007", "7")] == ["a", "b"]


def test_folders_above_the_lake_are_no_keys(tmp_path):
    put(tmp_path / "run=3/lake/_year=2024/part.parquet", y=["a"])
    assert as_read(tmp_path / "run=3/lake", tmp_path).column_names == ["y", "_year"]


def test_a_delta_table_is_refused_once_it_has_a_history(tmp_path, text_file):
    put(tmp_path / "part.parquet", x=[1, 2], y=["a", "b"])
    text_file('{"add":{"path":"part.parquet"}}\n', "_delta_log/0.json")
    assert fit(tmp_path).stats["rows"] == 2
    text_file('{"commitInfo":{}}\n{"remove":{"path":"part.parquet"}}\n', "_delta_log/1.json")
    assert "Delta table" in refusal(fit, tmp_path)


def test_a_part_of_a_delta_table_is_refused_too(tmp_path, text_file):
    current = put(tmp_path / "table/day=1/part.parquet", x=[1, 2], y=["a", "b"])
    text_file('{"remove":{"path":"day=1/old.parquet"}}\n', "table/_delta_log/1.json")
    for part in ("table/day=1", "table/*/*.parquet", "**/*.parquet"):
        assert "Delta table" in refusal(fit, tmp_path / part)
    assert fit([current]).stats["rows"] == 2


def test_a_glob_may_ask_for_what_a_folder_would_pass_over(tmp_path, text_file):
    text_file("x,y\n1,a\n2,b\n", "runs/first.log")
    assert fit(tmp_path / "runs/*.log").stats["rows"] == 2
    assert "no data" in refusal(fit, tmp_path / "runs/*")


def test_shards_remember_which_column_was_an_index(tmp_path):
    frame = pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}, pd.Index([7, 9], name="customer"))
    assert fit(rainforest.shard(frame, tmp_path / "out")).features == fit(frame).features == ["x"]


@pytest.mark.parametrize("blank", [pa.float64(), pa.int32(), pa.string()])
@pytest.mark.parametrize("values", [["p", "q"], [1.5, 2.5], [dt.date(2024, 1, 1), dt.date(2024, 1, 2)]])
def test_a_column_of_nulls_may_have_any_type(values, blank, tmp_path):
    first = put(tmp_path / "lake/a.parquet", x=pa.nulls(1, blank), y=["c"])
    put(tmp_path / "lake/b.parquet", x=values, y=["a", "b"])
    model = fit(tmp_path / "lake")
    assert model.predict(tmp_path / "lake").tolist() == ["c", "a", "b"]
    assert model.predict(first).tolist() == ["c"]
    assert as_read(tmp_path / "lake", tmp_path)["x"].to_pylist() == [None, *values]


def test_an_index_that_only_some_shards_store(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": ["a", "b", "a"]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.iloc[[2, 0, 1]].to_parquet(tmp_path / "b.parquet")
    assert fit(tmp_path / "*.parquet").features == ["x"]
    assert as_read(tmp_path / "*.parquet", tmp_path).column_names == ["x", "y"]


def test_int96_times_keep_their_order(tmp_path):
    times = pa.array([dt.datetime(1, 1, 1), dt.datetime(2024, 1, 1), dt.datetime(9999, 12, 31)])
    table = pa.table({"when": times, "y": ["a", "a", "b"]})
    pq.write_table(table, tmp_path / "000000_0", use_deprecated_int96_timestamps=True, store_schema=False)
    assert "when <= 6011-12-31T12:00" in fit(tmp_path).describe()


def test_every_flat_type_of_duckdb(tmp_path):
    pairs = {
        **dict.fromkeys(["tinyint", "usmallint", "ubigint", "hugeint", "float"], (1, 2)),
        **dict.fromkeys(["decimal(4, 1)", "decimal(38, 9)"], (0.1, 0.2)),
        **dict.fromkeys(["date", "timestamp_s", "timestamp_ns", "timestamptz"], ("1969-01-01", "1969-01-02")),
        **dict.fromkeys(["varchar", "blob", "json", "enum('1', '2')"], (1, 2)),
        **dict.fromkeys(["time", "timetz", "interval"], ("01:00:00", "02:00:00")),
        "decimal(18, 0)": (2**53, 2**53 + 1),
        "boolean": (False, True),
        "uuid": (uuid.UUID(int=1), uuid.UUID(int=2)),
    }  # fmt: skip
    for kind, (one, other) in pairs.items():
        rows = f"select x::{kind} as x, y from (values ('{one}', 'a'), ('{other}', 'b'), (null, 'c')) t(x, y)"
        duckdb.sql(rows).write_parquet(str(path := tmp_path / "data.parquet"))
        assert fit(path).predict(path).tolist() == ["a", "b", "c"], kind


FRAMES = {
    "pandas": lambda: pd.DataFrame(
        {
            "nullable": pd.array([2**53, 2**53 + 1, None], "Int64"),
            "flag": pd.array([True, False, None]),
            "category": pd.Categorical(["p", "q", None]),
            "coded": pd.Categorical([3, 1, None]),
            "objects": np.array(["p", "q", np.nan], object),
            "money": [Decimal("0.10"), Decimal("0.11"), None],
            "zoned": pd.to_datetime(["2024-01-01", "2024-01-02", None]).tz_localize("Asia/Tokyo"),
            "lapse": pd.to_timedelta([1, 2, None], "s"),
            "period": pd.PeriodIndex(["2024-01", "2024-02", None], freq="M"),
            "half": np.array([1, 2, np.nan], "f2"),
            "y": ["a", "b", "c"],
        }
    ),
    "polars": lambda: pl.DataFrame(
        {
            "text": ["p", "q", None],
            "category": pl.Series(["p", "q", None], dtype=pl.Categorical),
            "enum": pl.Series(["p", "q", None], dtype=pl.Enum(["q", "p"])),
            "bytes": [b"p", b"q", None],
            "clock": [dt.time(1), dt.time(2), None],
            "money": [Decimal("0.10"), Decimal("0.11"), None],
            "y": ["a", "b", "c"],
        }
    ),
}


@pytest.mark.parametrize("library", FRAMES)
def test_every_flat_type_of_a_data_frame(library, tmp_path):
    frame, path = FRAMES[library](), tmp_path / "data.parquet"
    (frame.to_parquet if library == "pandas" else frame.write_parquet)(path)
    for name in list(frame.columns)[:-1]:
        model = fit(frame, features=[name])
        assert model.predict(path).tolist() == model.predict(frame).tolist() == ["a", "b", "c"], name
        assert fit(path, features=[name], where=f"{name} is not null").predict(frame).tolist()[:2] == ["a", "b"]
    assert len(as_read(frame, tmp_path)) == len(as_read(path, tmp_path)) == 3
