import json
import shlex
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from tables import saved_bytes

import rainforest


def run(command, folder, python_flags=()):
    arguments = [sys.executable, *python_flags, "-m", "rainforest", *shlex.split(command)]
    return subprocess.run(arguments, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    for command in (
        "generate --out raw --rows 5000 --function 3 --perturbation 0 --random-state 3",
        "shard raw --out data --rows-per-shard 2000",
        "train data --target label --out model.rf --stats stats.json --max-depth 8 --min-samples-leaf 0.001 "
        "--categorical car --categorical zipcode --prune none",
    ):
        result = run(command, folder)
        assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return folder


def test_the_command_line_trains_what_python_does(folder, tmp_path):
    options = {"max_depth": 8, "min_samples_leaf": 0.001, "categorical": ["car", "zipcode"], "prune": "none"}
    model = rainforest.train(folder / "raw", "label", **options)
    assert saved_bytes(model, tmp_path) == (folder / "model.rf").read_bytes()
    stats = json.loads((folder / "stats.json").read_text())
    assert stats.keys() == model.stats.keys() and stats["rows"] == 5000


def test_evaluate_describe_and_predict(folder):
    scores = json.loads(run("evaluate model.rf data --json", folder).stdout)
    assert scores["accuracy"] > 0.98 > 0.65 > scores["null_accuracy"]
    assert "Null accuracy" in run("evaluate model.rf 'data/*.parquet'", folder).stdout
    assert "|  age <= 59: " in run("describe model.rf", folder).stdout
    lines = run("predict model.rf data --out - --keep age --proba", folder).stdout.splitlines()
    assert lines[0] == '"age","prediction","proba_A","proba_B"'
    assert [int(line.split(",")[0]) for line in lines[1:]] == pq.read_table(folder / "raw")["age"].to_pylist()


def test_cv_tune_and_a_report(folder, tmp_path):
    scores = json.loads(run("cv data --target label --folds 3 --class-weight A=2 --json", folder).stdout)
    assert scores["rows"] == 5000 and scores["accuracy"] > 0.98
    command = f"tune data --target label --grid max-depth=1,none --validation 0.2 --out {tmp_path}/best.rf --json"
    assert json.loads(run(command, folder).stdout)["best_options"] == {"max_depth": None}
    assert "AUC" in run(f"evaluate {tmp_path}/best.rf data --threshold 0.3 --report {tmp_path}/a.html", folder).stdout
    assert "elevel" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train data --target lable --out model.rf", "Did you mean 'label'"),
        ("train data --target label --out model.rf --max-depth 0", "max_depth must be"),
        ("train data --target label --out model.rf --max-dept 3", "--max-depth"),
        ("train data --target label --out model.rf --stats model.rf", "would overwrite"),
        ("train data --target label --out nowhere/model.rf", "does not exist"),
        ("train data --target label --out data/part-00000.parquet", "would overwrite"),
        ("predict model.rf data --out data/part-00000.parquet", "would overwrite"),
        ("predict model.rf data --out scores.xlsx", ".parquet or .csv"),
        ("predict model.rf data --out scores.csv --keep nothing", "no column 'nothing'"),
        ("train data --target label --out raw/part-00000.parquet", "holds other Parquet data"),
        ("predict model.rf data --out raw/part-00000.parquet", "holds other Parquet data"),
        ("predict raw/part-00000.parquet model.rf --out -", "not a model"),
        ("train data --target label --out -", "name of a file"),
        ("shard data --out data/again", "each row twice"),
        ("tune data --target label --grid max_depth=deep", "Cannot understand --grid"),
        ("evaluate model.rf data --report model.rf", "would overwrite"),
        ("describe stats.json", "not a rainforest model"),
        ("generate --out data --rows 10", "already holds"),
        ("generate --out new --rows 10 --function 11", "from 1 to 10"),
    ],
)
def test_a_mistake_gets_words_and_harms_nothing(command, words, folder):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before, result = contents(), run(command, folder)
    assert result.returncode != 0 and result.stdout == ""
    assert words in result.stderr and "Traceback" not in result.stderr
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("train --help", {"numba", "numpy", "pyarrow"}),
        ("train data --target label --out other.rf", {"pandas", "sklearn"}),
        ("evaluate model.rf data", {"pandas", "sklearn"}),
        ("predict model.rf data --out scores.parquet --proba", {"pandas", "sklearn"}),
    ],
)
def test_slow_imports_are_avoided(command, unwanted, folder):
    result = run(command, folder, ["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "click" in imported and not imported & unwanted
