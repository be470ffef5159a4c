"""A table, however it was saved as text, is read as the same table."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from tables import as_read, fit, refusal, saved_bytes

from rainforest.data.text import file
from rainforest.data.text.rows import Punctuation, whole_rows


def saved(rows, rng):
    """The rows in some way that a person or a spreadsheet might save them, and that way."""
    width, pick = len(rows[0]), lambda *choices: choices[rng.integers(len(choices))]
    way = {
        "delimiter": pick(",", ";", "\t", "|"),
        "gap": pick(("", ""), ("", ""), ("", " "), (" ", " ")),
        "decimal": pick(".", ".", ","),
        "quote all": pick(False, False, True),
        "end": pick("\n", "\r\n", "\r"),
        "titles": pick([], [], ["Sales report"], ["Survey, second wave", "", "Exported 2024-01-31; by Ana"], ["# v2"]),
        "padded": pick(False, True),
        "empty": pick(None, "", "  ", "cells"),
        "margin": pick(0, 0, 0, 1, 2),
        "mark": pick("", "\ufeff"),
        "last end": pick(False, True),
    }
    between = way["delimiter"].join(way["gap"])

    def line(cells):
        cells = [own.replace(".", way["decimal"]) if re.fullmatch(r"-?\d*\.\d+", own) else own for own in cells]
        special = {way["delimiter"], '"', "\n"}
        quoted = [
            '"{}"'.format(own.replace('"', '""')) if way["quote all"] or special & {*own} else own for own in cells
        ]
        return between.join(quoted + [""] * way["margin"])

    lines = [line([title] + [""] * (width - 1)) if way["padded"] else title for title in way["titles"]]
    for number, row in enumerate(rows):
        lines.append(line(row))
        if way["empty"] is not None and (number in (0, len(rows) - 1) or rng.random() < 0.05):
            lines.append(line([""] * width) if way["empty"] == "cells" else way["empty"])
    return way["mark"] + way["end"].join(lines) + way["end"] * way["last end"], way


def people(rng, count=60):
    notes = ["a, b", 'the "big" one', "two\nlines", "semi; colon", "é🙂", "pipe | tab\tend", '5" disk', None]
    return pa.table(
        {
            "id": np.arange(count),
            "height (m)": pa.array(np.round(rng.normal(0, 3, count), 2), mask=rng.random(count) < 0.2),
            "note, free": [notes[at] for at in rng.integers(0, len(notes), count)],
            "country": rng.choice(["NA", "DE", "New Zealand"], count),
            "y": rng.choice(["yes", "no"], count),
        }
    )


@pytest.mark.parametrize("seed", range(100))
def test_any_way_of_saving_gives_the_table(seed, read, request):
    if seed % 2:
        request.getfixturevalue("short_spans")
    table = people(rng := np.random.default_rng(seed))
    rows = [table.column_names, *(["" if v is None else str(v) for v in row.values()] for row in table.to_pylist())]
    text, way = saved(rows, rng)
    assert read(text).equals(table), way


REAL = {  # its delimiter, whether it has a header, its target, and how many columns hold numbers
    "adult-first8000.data": (",", False, "column_15", 6),
    "auto_imports.csv": (",", False, "column_26", 16),
    "bank.csv": (";", True, "y", 7),
    "planes.csv": (",", True, "engine", 4),
    "titanic-train.csv": (",", True, "Survived", 7),
    "winequality-white.csv": (";", True, "alcohol", 12),
}


@pytest.mark.parametrize("name", REAL)
def test_real_files_in_any_way_of_saving(name, real_data, text_file, tmp_path):
    (delimiter, headed, target, numbers), path = REAL[name], real_data / "csv" / name
    rows = list(csv.reader(path.read_text().splitlines(), delimiter=delimiter, skipinitialspace=True))
    clean, model = as_read(path, tmp_path), fit(path, target, max_depth=5)
    assert len(clean) == len(rows) - headed
    assert sum(kind in (pa.int64(), pa.float64()) for kind in clean.schema.types) == numbers
    if model.classes is not None:
        assert {*map(str, model.classes)} == {row[clean.column_names.index(target)] for row in rows[headed:]}
    assert (model.predict(path) == model.predict(clean)).all()
    for seed in range(6):
        text, way = saved(rows, np.random.default_rng([seed, len(rows)]))
        assert as_read(again := text_file(text), tmp_path).equals(clean), way
        assert saved_bytes(fit(again, target, max_depth=5), tmp_path) == saved_bytes(model, tmp_path), way


TABLE = {"x": [1.5, 2.0], "y": ["a b", "é"]}
TEXT = "x,y\n1.5,a b\n2,é\n"


def zipped(data, names=("inner.csv", "__MACOSX/._inner.csv")):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return packed.getvalue()


PACKERS = {
    "gz": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("ending", PACKERS)
def test_compressed_text(ending, encoding, text_file, tmp_path, short_spans):
    packed = PACKERS[ending]((TEXT + TEXT[4:] * 99).encode(encoding))
    table = as_read(text_file(packed, f"a.csv.{ending}"), tmp_path, encoding=encoding)
    assert table.to_pydict() == {name: values * 100 for name, values in TABLE.items()}
    cut_short = text_file(packed[:-12], f"b.csv.{ending}")
    assert "b.csv" in refusal(as_read, cut_short, tmp_path, encoding=encoding)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("sep=;\nx;y\n1,5;a b\n2;é\n", {}),
        ('  x    y\n1.5  "a b" \n  2    é\n', {}),
        ('1.5   \t"a b"\n2  \té\n', {"column_names": "x,y"}),
        ("\n" * 400 + TEXT, {}),
        ('# x y\n1.5 "a b"\n2 é\n', {}),
        ("x\x01y\n1.5\x01a b\n2\x01é\n", {}),
        ("x,y,\n1.5,a b\n2,é\n", {}),
        ("x,y\n1.5,a b,\n2,é,\n", {}),
        (",,\n,x,y\n,1.5,a b\n,2,é\n", {}),
        ("x:y\n1.5:a b\n2:é\n", {"delimiter": ":"}),
        ("x\ty\n1.5\ta b\n2\té\n", {"delimiter": "tab"}),
        ("x,y\n1.5,'a b'\n2,'é'\n", {"quote": "'"}),
        ("made,today\n" + TEXT, {"skip_rows": 1}),
        (TEXT[4:], {"column_names": "x, y"}),
        ("a,b" + TEXT[3:], {"column_names": ["x", "y"]}),
        (TEXT.encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
def test_other_layouts(text, options, read):
    assert read(text, **options).to_pydict() == TABLE


@pytest.mark.parametrize(
    "text", [",x,y\n0,1.5,a b\n1,2,é\n", '"x" "y"\n"1" 1.5 "a b"\n"2" 2 "é"\n', ",,x,y\n0,0,1,a\n0,1,2,b\n"]
)
def test_the_row_names_of_pandas_and_r_are_no_feature(text, text_file):
    assert fit(text_file(text)).features == ["x"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("5.1,3,a\n4.9,7,b\n", ["column_1", "column_2", "column_3"]),
        ("?,?,a\n4.9,7,a\n", ["column_1", "column_2", "column_3"]),
        ("p,x,s\n" + "e,x,y\np,b,s\n" * 5, ["column_1", "column_2", "column_3"]),
        ("outlook,play\nsunny,no\nrainy,yes\n", ["outlook", "play"]),
        ("x,y\n1,y\n2,n\n", ["x", "y"]),
        ("x,z,2024\n1,2,3\n", ["x", "z", "2024"]),
        ("name\nNew York\nOslo\nRome\n", ["name"]),
        ("1,2,a\n", ["column_1", "column_2", "column_3"]),
        ("x\n1,5\n2,5\n", ["x"]),
        ("when\n2024-01-01 10:00\n", ["when"]),
        ("a;b\n1 234,5;1 000\n2 345,5;2 000\n", ["a", "b"]),
        ("id,tags\n1,a|b|c|d\n2,e|f|g|h\n", ["id", "tags"]),
    ],
)
def test_a_header_is_told_from_data(text, names, read):
    assert read(text).column_names == names


def test_a_header_of_numbers_needs_a_flag_or_a_known_name(read, text_file):
    text = "0,1,2,y\n0.5,0.1,0.3,a\n0.7,0.2,0.1,b\n"
    assert "--no-header" in refusal(read, text)
    assert (len(read(text, header=True)), len(read(text, header=False))) == (2, 3)
    assert fit(text_file(text)).features == ["0", "1", "2"]


def test_a_label_is_not_taken_for_a_mistyped_target(text_file):
    assert "no column 'y'" in refusal(fit, text_file("x,answer\n1,n\n2,y\n3,n\n4,n\n"))
    assert "'column_1' to 'column_2'" in refusal(fit, text_file("1.5,a\n2.5,b\n"))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("x\n1\n\n3\n", 3),
        ("x,z\n1,2\n,\n\n3,4\n", 3),
        ("a,b,c,d\n1,2,,\n,,,\n,,3,4\n", 3),
        ("a,b,c,d\n1,2,,\n,,,\n1,,3,4\n", 2),
    ],
)
def test_a_blank_row_is_data_only_if_it_could_be(text, rows, read):
    assert len(read(text)) == rows


ROWS = "1,a\n2,b\n" * 20


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,y\n" + ROWS + "3,c,d\n" + ROWS, ["Line 42 ", "3 cells", "2 columns"]),
        ('x,y\n1,"a\nb"\n' + ROWS + "3", ["Line 44 ", "1 cell,"]),
        ("x,y\n" + ROWS + '3,"c\n' + ROWS, ["Line 42 ", "never closed", "--quote"]),
        ("x,y\n" + ROWS + '3,"c\n4,"d\n' + ROWS, ["Line 42 ", "never closed"]),
        ("x,y\n" + ROWS * 9 + "3," + "c" * 3000 + "\n", ["Line 362 ", "the limit for a row"]),
        ("x,y,z,w\n" + "1,2,3\n" * 9, ["Line 1 ", "4 names", "3 cells"]),
        ("x,x\n1,2\n", ["named 'x'"]),
        (TEXT.encode("cp1252"), ["Line 3 ", "--encoding"]),
        (("x,y\n" + ROWS * 9 + "3,é\n").encode("cp1252"), ["Line 362 ", "--encoding"]),
        (TEXT.encode("utf-16"), ["--encoding", "utf-16"]),
        (zipped(b"a spreadsheet"), ["neither Parquet nor"]),
        ("\n \n", ["no data"]),
    ],
)
def test_faults_are_named(text, words, read, short_spans, monkeypatch):
    monkeypatch.setattr(file, "MAX_ROW_BYTES", 1000)
    message = refusal(read, text)
    assert all(word in message for word in [*words, "data.csv"]), message


def test_quotes_that_mean_nothing(read):
    assert read('x\ty\n1\t"a\n2\t"b\n', quote="none")["y"].to_pylist() == ['"a', '"b']


def test_a_folder_of_text_shards(text_file, tmp_path):
    text_file("x,y\n1,a\n", "lake/a.csv")
    text_file("y;x\nb;2,5\n", "lake/b.csv")
    text_file(gzip.compress(b"x,y\n,c\n"), "lake/c.csv.gz")
    for name, text in {"d.csv": "x,y\n", "000000_0": "", "README.md": "# Data", "a.csv.crc": "\0"}.items():
        text_file(text, f"lake/{name}")
    assert as_read(tmp_path / "lake", tmp_path).to_pydict() == {"x": [1, 2.5, None], "y": ["a", "b", "c"]}


@pytest.mark.parametrize("lone", ["5,c\n", "?,c\n"])
def test_a_shard_of_one_row_is_never_taken_for_a_header(lone, text_file, tmp_path):
    last = text_file(lone, "b.csv")
    assert len(as_read([text_file("1,a\n3,b\n", "a.csv"), last], tmp_path)) == 3
    assert "b.csv" in refusal(as_read, [text_file("x,y\n1,a\n", "a.csv"), last], tmp_path)


def test_names_for_a_file_of_words_need_to_know_of_its_header(read):
    assert "--no-header" in refusal(read, "red,cat\nblue,dog\n", column_names="x,y")


def test_data_with_no_header_keeps_its_first_rows(read):
    assert len(read("NA,,,\n1,1,2,3\n2,4,5,6\n")) == 3
    assert len(read(",\n1,2\n,\n3,4\n")) == 4


def test_columns_with_no_names_may_not_shift(text_file):
    model = fit(text_file("a,1,100\nb,29,101\n"), "column_1", ignore=["column_3"])
    assert "shifted" in refusal(model.predict, text_file("1,100\n29,101\n"))


def test_a_row_of_missing_features_is_predicted(text_file):
    model = fit(text_file("a,b,c,d,y\n1,1,1,1,p\n2,2,2,2,q\n"))
    assert len(model.predict(text_file("a,b,c,d\n1,1,1,1\n,,,\n2,2,2,2\n"))) == 3
    assert len(model.predict(text_file("a,b,c,d,y\n1,1,1,1,p\n,,,,\n2,2,2,2,q\n"))) == 2


def test_the_quotes_of_spark_and_r(read, short_spans):
    spark = 'x,y\n1,"say \\"hi\\", then \\"bye\\""\n2,"C:\\"\n'
    assert read(spark)["y"].to_pylist() == ['say "hi", then "bye"', "C:\\"]
    assert read('"x","y"\n1,"NA"\nNA,NA\n2,"DE"\n').to_pydict() == {"x": [1, None, 2], "y": ["NA", None, "DE"]}


def test_an_option_for_text_is_refused_with_no_text():
    assert "missing applies only to delimited text" in refusal(fit, TABLE, missing="-999")


@pytest.mark.parametrize("seed", range(4))
def test_rows_end_where_arrow_ends_them(seed):
    """On any text, cut anywhere."""
    rng, marks = np.random.default_rng(seed), Punctuation(",", '"')
    parts = ["a", "1", "", '"q"', '"a,b"', '"x""y"', '"l\nm"', '""', '5"', '"a"b', "\r", "\n", ","]
    chances = np.array([4] * 8 + [seed / 4] * 5)

    def split(text):
        reading = pyarrow.csv.ReadOptions(column_names=["a", "b"])
        parsing = pyarrow.csv.ParseOptions(newlines_in_values=True, invalid_row_handler=lambda _: "skip")
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys("ab", pa.string()))
        table = pyarrow.csv.read_csv(io.BytesIO(text + b"z,z"), reading, parsing, converting)
        return [list(row.values()) for row in table.to_pylist()[:-1]]

    for _ in range(150):
        cells = rng.choice(parts, (4, 2), p=chances / chances.sum())
        text = "".join(",".join(row) + rng.choice(["\n", "\r\n"]) for row in cells).encode()
        rows = whole_rows(text[: rng.integers(len(text) + 1)], marks)
        assert split(rows.text) + split(text[rows.taken :]) == split(text)


@pytest.mark.parametrize("name", ["PARENT", "PAR1"])
def test_a_header_may_start_as_parquet_does(name, read):
    assert read(f"{name},y\n1,a\n").to_pydict() == {name: [1], "y": ["a"]}


def test_a_last_file_with_no_rows_changes_nothing(text_file, tmp_path):
    files = [text_file("x,price\n-999,$5\n2,$6\n", "a.csv"), text_file("x,price\n", "b.csv")]
    table = as_read(files, tmp_path, missing="-999", as_number="price")
    assert table.to_pydict() == {"x": [None, 2], "price": [5, 6]}
