"""Tables in memory."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from tables import fit, refusal, saved_bytes

from rainforest.data.sources.tables import open_table
from rainforest.data.sources.wanted import Wanted

X, Y = np.array([1.0, 2.0, np.nan]), ["a", "b", "c"]


@pytest.mark.parametrize(
    "x",
    [
        X.astype(">f8"),
        np.column_stack([X, X])[:, 0],
        np.ma.array([1.0, 2.0, 0.0], mask=np.isnan(X)),
        (1.0, 2.0, None),
        pd.Series(X, index=[5, 3, 1]),
        pl.Series(X),
        pa.chunked_array([X[:1], X[1:]]),
        pc.run_end_encode(X),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_dict_takes_any_array(x, tmp_path):
    assert saved_bytes(fit({"x": x, "y": Y}), tmp_path) == saved_bytes(fit(pa.table({"x": X, "y": Y})), tmp_path)


@pytest.mark.parametrize("make", [dict, pa.table, pl.DataFrame, lambda columns: pd.DataFrame(columns, copy=False)])
def test_numbers_are_not_copied(make):
    values = np.arange(1000.0)
    table = open_table(make({"x": values}), Wanted()).reader.table
    assert table["x"].chunk(0).buffers()[1].address == values.ctypes.data


def test_a_column_that_is_not_used_is_not_converted():
    frame = pd.DataFrame({"x": X, "mixed": [1, "a", object()], "y": Y})
    assert "column 'mixed'" in refusal(fit, frame)
    assert fit(frame, ignore=["mixed"]).predict(frame).tolist() == Y


def test_an_index_is_a_feature_only_if_it_is_asked_for(tmp_path):
    frame = pd.DataFrame({"x": X, "key": [5, 3, 9], "y": Y}).set_index("key")
    frame.to_parquet(tmp_path / "data.parquet")
    for data in (frame, tmp_path / "data.parquet"):
        assert (fit(data).features, list(fit(data).stats["left_out"])) == (["x"], ["key"])
        assert fit(data, features=["key"]).predict(data).tolist() == Y


def test_the_bins_of_pandas_are_categories():
    frame = pd.DataFrame({"x": pd.cut(X, [0, 1, 2]), "y": Y})
    assert fit(frame).predict(frame).tolist() == Y


def test_names_that_are_not_text_become_text():
    assert fit(pd.DataFrame({0: X, "y": Y})).features == ["0"]


@pytest.mark.parametrize("x", [np.zeros((3, 2)), "abc", 5, np.array([1j, 2j, 3j])])
def test_what_is_no_column(x):
    assert "column 'x'" in refusal(fit, {"x": x, "y": Y})


def test_no_data_frame_library_is_needed():
    program = """
import sys

class Absent:
    def find_spec(name, *_):
        if name in ("pandas", "polars", "duckdb"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent)
import rainforest

data = {"x": [1, 2], "y": ["a", "b"]}
print(*rainforest.train(data, "y").predict(data))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "a b\n"
