"""The types of columns of text, and their values."""

import datetime as dt
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from tables import as_read, fit, random_problem, refusal, saved_bytes

import rainforest
from rainforest.data.text.cells import kind_of
from rainforest.data.text.shapes import count_kinds


def column(*cells, delimiter=";"):
    return "".join(
        f"{cell}{delimiter}{label}\n" for cell, label in zip(["x", *cells], ["y", *"a" * len(cells)], strict=True)
    )


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2", "+3", "0"], pa.array([1, -2, 3, 0])),
        (["1", "?", "NA", "", " ", "#N/A", "null", " NaN"], pa.array([1, *[None] * 7])),
        (["1", "1.5", "2e3", "-inf", ".5", "+1e+2"], pa.array([1, 1.5, 2000, -np.inf, 0.5, 100])),
        ([str(2**53), str(2**53 + 1), "NA", str(2**63 - 1)], pa.array([2**53, 2**53 + 1, None, 2**63 - 1])),
        ([str(2**63 - 1), str(2**63), str(2**64 - 1)], pa.array([2**63 - 1, 2**63, 2**64 - 1], pa.uint64())),
        ([str(2**64), "1"], pa.array([str(2**64), "1"])),
        ([str(2**64 - 1), "-1"], pa.array([str(2**64 - 1), "-1"])),
        (["00501", "10001"], pa.array(["00501", "10001"])),
        (["01", "02.5"], pa.array([1, 2.5])),
        (["1,5", "-0,25", "3", "1,234", "1.234,5"], pa.array([1.5, -0.25, 3, 1.234, 1234.5])),
        (["1,234,567", "1,234", "12"], pa.array([1234567, 1234, 12])),
        (["1,234.5", "1.234"], pa.array([1234.5, 1.234])),
        (["1.234", "0.500"], pa.array([1.234, 0.5])),
        (["1", "T1", "2", "T2"], pa.array(["1", "T1", "2", "T2"])),
        (["1970-01-01 00:00:01 UTC"], pa.array([10**6], pa.timestamp("us", "UTC"))),
        (["NA", "DE", "?", "", " null "], pa.array(["NA", "DE", "?", None, "null"])),
        (["yes", "no"], pa.array(["yes", "no"])),
        (["True", "FALSE", "true", "NA"], pa.array([True, False, True, None])),
        (["true", "false", "maybe"], pa.array(["true", "false", "maybe"])),
        (["113803", "A/5 21171", "PC 17599", "347742"], pa.array(["113803", "A/5 21171", "PC 17599", "347742"])),
        (["0x1F", "1_000"], pa.array(["0x1F", "1_000"])),
        (["", "NA"], pa.nulls(2)),
        (["1969-12-31", "NaT"], pa.array([dt.date(1969, 12, 31), None])),
        (["1970-01-02", "9999-01-01 01:00:00.0"], pa.array([dt.datetime(1970, 1, 2), dt.datetime(9999, 1, 1, 1)])),
        (["1970-01-01T00:00:00.000000001"], pa.array([1], pa.timestamp("ns"))),
        (["1970-01-01 09:00+09:00", "1970-01-01T00:00:01Z"], pa.array([0, 10**6], pa.timestamp("us", "UTC"))),
        (["9:30", "23:59:59.5"], pa.array([dt.time(9, 30), dt.time(23, 59, 59, 500000)])),
    ],
)  # fmt: skip
def test_types_and_values(cells, values, read):
    assert read(column(*cells), header=True)["x"].combine_chunks().equals(values)


def test_the_kernel_agrees_with_the_patterns():
    rng = np.random.default_rng(0)
    parts = ["0", "1", "9", "23", "456", *"-+.,:eE T$%/x€", "NA", "inf", "true", "2024-01-31"]
    cells = ["".join(rng.choice(parts, rng.integers(0, 5))) for _ in range(30_000)]
    assert count_kinds(pa.array(cells)).cells == Counter(kind_of(cell.strip()) for cell in cells)


def test_anything_that_is_a_number_may_follow_a_head_of_floats(read, short_spans):
    later = {"NA": None, " ? ": None, "": None, "1,234.5": 1234.5, "+2": 2, " 3 ": 3, "-inf": -np.inf}
    cells = ["0.5"] * 400 + [cell for own in later for cell in [own, *["0.5"] * 30]]
    text = "x;a;b;c\n" + "".join(f"{cell};1.25;2.25;3.25\n" for cell in cells) + ";;;\n"
    assert read(text)["x"].to_pylist() == [later.get(cell, 0.5) for cell in cells]


def test_a_fraction_after_a_million_whole_numbers(read):
    table = read("x,y\n" + "1,a\n" * 1_000_000 + "1.5,b\n")
    assert (table["x"].type, table["x"][-1].as_py(), len(table)) == (pa.float64(), 1.5, 1_000_001)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([*"1" * 200, "oops", "2", "worse"], ["holds numbers", "'oops' in line 202 ", "--missing", "--as-text"]),
        (["1", "2", "oops", "4"], ["'oops' in line 4 "]),
        (["0.5"] * 400 + ["a", "b", "c"] * 100, ["holds numbers", "'a' in line 402 "]),
        (["0.5"] * 400 + ["3,5"], ["'3,5' in line 402 ", "--decimal"]),
        (["unknown", "1.5"] * 20, ["'unknown' in line 2 "]),
        (["2024-01-31"] * 30 + ["soon"], ["holds dates", "'soon' in line 32 "]),
        (["2024-01-31"] * 30 + ["2024-02-30", "2024-01-01"], ["'2024-02-30' in line 32 "]),
        (["1.5", "2.5", "3,5"], ["'3,5' in line 4 ", "--decimal"]),
        (["1,234", "12"], ["'1,234' in line 2 ", "thousands or a fraction", "--decimal"]),
        (["950", "1.200"], ["thousands or a fraction"]),
    ],
)
def test_what_could_be_misread_is_refused(cells, words, read, short_spans):
    message = refusal(read, column(*cells), header=True)
    assert all(word in message for word in [*words, "'x'", "data.csv"]), message


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1", "oops", "-999", " -999"], {"missing": ["oops", "-999"]}, [1, None, None, None]),
        (["NA", "DE"], {"missing": "NA"}, [None, "DE"]),
        (["1", "2", "oops"], {"as_text": "x"}, ["1", "2", "oops"]),
        (["007", "$1,200.50", "12 %", "1 000"], {"as_number": "x"}, [7, 1200.5, 12, 1000]),
        (["1,234", "12"], {"decimal": ","}, [1.234, 12]),
        (["1,234", "12"], {"decimal": "."}, [1234, 12]),
    ],
)
def test_options_settle_doubts(cells, options, values, read):
    assert read(column(*cells), **options)["x"].to_pylist() == values


def test_other_columns_tell_the_decimal_mark(read):
    assert read("a;b;c\n0,5;1,234;1.234\n").to_pylist() == [{"a": 0.5, "b": 1.234, "c": 1234}]


def test_a_point_is_not_lightly_taken_for_thousands(read, text_file):
    assert "--decimal" in refusal(read, 'price,ids\n1.250,"1,2"\n')
    assert "--decimal" in refusal(fit, [text_file("x;y\n1,5;a\n", "a.csv"), text_file("x,y\n1.234,b\n", "b.csv")])
    path = text_file("x;y\n900;a\n1.500;b\n")
    assert fit(path, decimal=",").predict(path).tolist() == ["a", "b"]
    assert "5'11" in refusal(read, column("6", "5'11"), as_number="x")


def test_a_stray_word_in_a_column_that_is_not_used_does_no_harm(text_file):
    path = text_file("x,z,y\n1,1,a\n2,2,a\n3,oops,b\n")
    assert fit(path, ignore=["z"]).features == fit(path, features=["x"]).features == ["x"]
    assert fit(path, categorical=["z"]).stats["columns"] == {"x": "numeric", "z": "categorical"}


@pytest.mark.parametrize(
    ("cells", "words"),
    [(["007", "8"], "leading zeros"), (["$5", "$6"], "--as-number"), (["31/01/2024", "1/2/24"], "2024-01-31"),
     (["1", "a", "b"], "mixes numbers")],
)  # fmt: skip
def test_text_that_looks_like_values_is_pointed_out(cells, words, text_file):
    assert words in fit(text_file(column(*cells))).stats["notes"][0]


def test_shards_of_text_that_clash(text_file):
    paths = [text_file(column("1", "2"), "a.csv"), text_file(column("p", "q"), "b.csv")]
    assert all(word in refusal(fit, paths) for word in ("'x'", "a.csv", "b.csv"))


@pytest.mark.parametrize(
    ("learned", "cells"),
    [
        (["007", "x", "7"], ["007", "7"]),
        (["NA", "DE", None], ["NA"]),
        (["1.50", "1.5", "x"], ["1.50", "1.5"]),
        (["true", "TRUE", "x"], ["true", "TRUE"]),
        ([" a", "a", ""], [" a", "a", ""]),
        ([1, 2, 3], ["01", "2.0"]),
        ([1.5, None], ["1,5", "NA"]),
        ([None, 1.5], ["NA"]),
        ([False, True], ["0", "1"]),
        (pa.array([0.1, np.nextafter(np.float32(0.1), 1)], pa.float32()), ["0.1"]),
        (pa.array([1, 2], pa.duration("s")), ["1", "2"]),
    ],
)
def test_prediction_reads_text_as_the_model_learned_it(learned, cells, text_file):
    model = fit({"x": learned, "y": list("abc")[: len(learned)]})
    expected = ["a", "c"] if cells == ["007", "7"] else list("abc")[: len(cells)]
    assert model.predict(text_file(column(*cells))).tolist() == expected


def test_prediction_refuses_words_where_the_model_learned_numbers(text_file):
    message = refusal(fit({"x": [1, 2], "y": ["a", "b"]}).predict, text_file(column("one", "two")))
    assert "learned column 'x' as numbers" in message and "'one' in line 2 " in message


def test_a_model_remembers_its_missing_marks(text_file, tmp_path):
    path = text_file("x,y\n$1,a\n$2,b\n-999,b\n")
    fit(path, missing="-999", as_number="x").save(tmp_path / "model.rf")
    model = rainforest.load(tmp_path / "model.rf")
    assert model.predict(path).tolist() == model.predict({"x": [1, 2, None]}).tolist() == ["a", "b", "b"]


def test_kept_columns_keep_their_spelling(text_file, tmp_path):
    model, path = fit({"x": [1, 2], "y": ["a", "b"]}), text_file("id,zip,price,x\n1,00501,1.50,1\n2,10001,NA,2\n")
    for ending in ("csv", "parquet"):
        model.predict_to(path, tmp_path / f"out.{ending}", keep=["id", "zip", "price"])
    assert (tmp_path / "out.csv").read_text().replace('"', "").split()[1:] == ["1,00501,1.50,a", "2,10001,NA,b"]
    assert list(pq.read_table(tmp_path / "out.parquet").to_pylist()[0].values()) == [1, "00501", 1.5, "a"]


def test_an_output_never_replaces_a_shard_of_text(text_file):
    first, second = (text_file("prediction_date,y\n1,a\n2,b\n", name) for name in ("a.csv", "b.csv"))
    model = fit(second)
    assert "holds other data" in refusal(model.predict_to, second, first)
    assert "holds other data" in refusal(model.save, first)
    for _ in range(2):
        model.predict_to(second, first.with_name("scores.csv"), proba=True)


WRITERS = {
    "arrow": pyarrow.csv.write_csv,
    "pandas": lambda table, path: table.to_pandas(integer_object_nulls=True).to_csv(path),
    "duckdb": lambda table, path: duckdb.from_arrow(table).write_csv(str(path)),
}


@pytest.mark.parametrize("seed", range(800, 845))
def test_text_parquet_and_memory_give_the_same_predictions(seed, tmp_path):
    table, options, _ = random_problem(seed, rows=300)
    list(WRITERS.values())[seed // 3 % 3](table, tmp_path / "data.csv")
    pq.write_table(table, tmp_path / "data.parquet")
    forms = [table, tmp_path / "data.parquet", tmp_path / "data.csv"]
    for learned_from in forms if pa.float32() not in table.schema.types else forms[:2]:
        model = fit(learned_from, **options)
        assert all((model.predict(form) == fit(table, **options).predict(table)).all() for form in forms)


def test_workers_and_budget_change_nothing(lake, tmp_path):
    table = pq.read_table(lake.folder)
    pyarrow.csv.write_csv(table.set_column(1, "b", table["b"].cast(pa.float64())), path := tmp_path / "data.csv")
    expected = saved_bytes(fit(as_read(path, tmp_path), **lake.options), tmp_path)
    for how in ({"n_jobs": 1, "memory": "450MiB"}, {"n_jobs": 2, "backend": "processes"}):
        assert saved_bytes(fit(path, **lake.options, **how), tmp_path) == expected
