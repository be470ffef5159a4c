"""`where`, against DuckDB's own."""

import datetime as dt

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from tables import as_read, fit, refusal, saved_bytes

from rainforest.data import blocks

RNG, ROWS = np.random.default_rng(0), 200


def some_of(values, kind=None):
    return pa.array([*values, None], kind).take(RNG.integers(0, len(values) + 1, ROWS))


TABLE = pa.table(
    {
        "row": np.arange(ROWS),
        "month": some_of(range(1, 13), pa.int8()),
        "big": some_of([2**53, 2**53 + 1, 2**64 - 1], pa.uint64()),
        "share": some_of([-0.0, 0.1, 0.2, np.inf], pa.float32()),
        "home town": some_of(["Oslo", "New York", "L'Aquila", "a and b"]),
        "day": some_of([dt.date(1969, 12, 31), dt.date(2024, 1, 31)]),
        "seen": some_of([dt.datetime(2024, 1, 31), dt.datetime(2024, 1, 31, 9, 30)], pa.timestamp("ms")),
        "paid": some_of([True, False]),
        "y": RNG.choice(["a", "b"], ROWS),
    }
)
CONDITIONS = [
    *(f"month {relation} {bound}" for relation in ("<", "<=", ">", ">=", "=", "!=") for bound in (10, 9.5, 300)),
    "month<>3",
    "month == 3",
    "month > -1e400",
    "month IN (1, 2,12)",
    "month not in (1, 2.5)",
    "month is null",
    "month is not null AND paid = true",
    f"big = {2**53 + 1}",
    f"big > {2**63}",
    "share <= 0.1",
    "share = 0",
    "\"home town\" = 'L''Aquila'",
    "\"home town\" = 'a and b' and month < 7",
    "\"home town\" not in ('Oslo', 'New York')",
    "\"home town\" < 'O'",
    "day < '1970-01-01'",
    "seen >= '2024-01-31 09:30'",
    "seen > '2024-01-31'",
]


@pytest.mark.parametrize("condition", CONDITIONS)
def test_the_rows_are_those_of_sql(condition, tmp_path):
    pq.write_table(TABLE, tmp_path / "data.parquet", row_group_size=30)
    pyarrow.csv.write_csv(TABLE, tmp_path / "data.csv")
    expected = [
        row
        for (row,) in duckdb.sql(
            f"select row from TABLE_ where {condition}".replace("TABLE_", f"'{tmp_path}/data.parquet'")
        ).fetchall()
    ]
    for data in (TABLE, tmp_path / "data.parquet", tmp_path / "data.csv"):
        assert as_read(data, tmp_path, where=condition)["row"].to_pylist() == sorted(expected)


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        ("home town = Oslo", "\"home town\" = 'Oslo'"),
        ("`home town` is missing", '"home town" is null'),
        ("seen >= 2024-01-31 09:30", "seen >= '2024-01-31T09:30'"),
        (["month >= 3", "month <= 4"], "month in [3, 4]"),
    ],
)
def test_shorter_spellings(loose, strict, tmp_path):
    rows = as_read(TABLE, tmp_path, where=loose)
    assert len(rows) > 0 and rows.equals(as_read(TABLE, tmp_path, where=strict))


def test_every_call_sees_only_the_rows_that_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_ROWS", 8)
    where, part = ["row >= 50", "month <= 10"], duckdb.from_arrow(TABLE).filter("row >= 50 and month <= 10").arrow()
    part = pa.table(part)
    model = fit(TABLE, ignore=["month"], where=where)
    assert saved_bytes(model, tmp_path) == saved_bytes(fit(part, ignore=["month"]), tmp_path)
    assert (model.stats["rows"], model.stats["rows_skipped"]) == (len(part), 0)
    assert (model.predict_proba(TABLE, where=where) == model.predict_proba(part)).all()
    assert model.evaluate(TABLE, where=where) == model.evaluate(part)
    model.predict_to(TABLE, tmp_path / "out.parquet", keep=["row"], where=where)
    assert pq.read_table(tmp_path / "out.parquet")["row"].equals(part["row"])
    assert len(model.predict(TABLE, where="month = 13")) == 0
    assert "passes the conditions" in refusal(model.evaluate, TABLE, where="month = 13")


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("mnth = 1", "Did you mean 'month'"),
        ("month = 1 or month = 2", "Cannot understand"),
        ("month", "Cannot understand"),
        ("", "Cannot understand"),
        ("home town != null", "is missing"),
        ("month = May", "holds numbers"),
        ("home town <= 10", "holds text"),
        ("day < 5", "2024-01-31"),
        ("seen < 2024-01-31T00:00Z", "no zone"),
        ("month = 13", "No row"),
    ],
)
def test_bad_conditions_are_refused(condition, words):
    assert words in refusal(fit, TABLE, where=condition)
