"""`memory` is a promise about resident memory, so these tests watch real processes."""

import re
import shutil
from types import SimpleNamespace

import joblib
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from processes import peak_mib, run
from tables import boost, fit, saved_bytes, write_shards

import rainforest
from rainforest import RainforestError
from rainforest.model.pages import pages_bytes
from rainforest.options import Options
from rainforest.runtime import budget, memory
from rainforest.runtime.budget import Need
from rainforest.runtime.hiring import open_team

BUDGET_MIB = 340  # about 100 of it for the data
RNG = np.random.default_rng(0)


def numbers(rows, columns, classes=2):
    x = RNG.standard_normal((columns, rows), "f4")
    score = x[0] * x[1] + RNG.standard_normal(rows)
    labels = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    return pa.table({f"x{number}": values for number, values in enumerate(x)} | {"y": labels.astype(str)})


def with_text(table, levels):
    return table.append_column("text", pa.array(levels).cast(pa.string()))


def long_text(table):
    """Only its last rows are long, and a dictionary hides that."""
    levels = np.array(["", *(RNG.bytes(1000).hex() for _ in range(300))], object)
    return with_text(table, levels[RNG.integers(0, 301, len(table)) * (np.arange(len(table)) > len(table) // 3)])


SHAPES = {
    "one huge row group, sorted by label": lambda: (numbers(2_500_000, 10).sort_by("y"), [], 8),
    "1,000 columns": lambda: (numbers(25_000, 1000), [], 3),
    "100 classes and no depth limit": lambda: (numbers(120_000, 3, classes=100), [], 1000),
    "many categories": lambda: (with_text(numbers(800_000, 2), RNG.integers(0, 200_000, 800_000)), [], 4),
    "an identifier": lambda: (with_text(numbers(3_000_000, 2), np.arange(3_000_000)), [], 2),
    "long repeated text": lambda: (long_text(numbers(150_000, 2)), [], 4),
    "many small files": lambda: (numbers(600_000, 3), range(600, 600_000, 600), 4),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_command_keeps_its_budget(shape, tmp_path):
    table, cuts, depth = SHAPES[shape]()
    data, model = write_shards(table, tmp_path / "data", cuts, row_group_size=len(table)), tmp_path / "model.rf"
    for command in [
        ("train", data, "--target", "y", "--prune", "none", "--max-depth", depth, "--out", model),
        ("predict", model, data, "--proba", "--keep", table.column_names[-1], "--out", tmp_path / "scores.parquet"),
        ("evaluate", model, data),
        ("shard", data, "--out", tmp_path / "shards"),
    ]:
        assert peak_mib(*command, "--memory", f"{BUDGET_MIB}MiB", "--scratch", tmp_path / "scratch") <= BUDGET_MIB
    ample = fit(table, max_depth=depth)
    assert model.read_bytes() == saved_bytes(ample, tmp_path)
    assert (pq.read_table(tmp_path / "scores.parquet")["prediction"].to_numpy() == ample.predict(table)).all()
    assert pq.read_table(tmp_path / "shards").equals(table)
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.parametrize(("rows", "columns", "name"), [(1_500_000, 10, "data.csv.zst"), (8000, 1000, "data.csv")])
def test_text_keeps_the_budget(rows, columns, name, tmp_path):
    table, model = with_text(numbers(rows, columns), RNG.integers(0, 9, rows)), tmp_path / "model.rf"
    with pa.output_stream(data := tmp_path / name) as file:
        pyarrow.csv.write_csv(table, file)
    for command in [
        ("train", data, "--target", "y", "--prune", "none", "--max-depth", 3, "--out", model),
        ("predict", model, data, "--keep", "y", "--out", tmp_path / "scores.csv"),
        ("shard", data, "--out", tmp_path / "shards"),
    ]:
        assert peak_mib(*command, "--where", "text != 3", "--memory", f"{BUDGET_MIB}MiB") <= BUDGET_MIB
    assert model.read_bytes() == saved_bytes(fit(tmp_path / "shards", max_depth=3), tmp_path)


def test_pruning_many_branches_and_tuning_keep_the_budget(tmp_path):
    table = with_text(numbers(600_000, 5, classes=5), RNG.integers(0, 3000, 600_000))
    data = write_shards(table, tmp_path / "data"), "--target", "y", "--memory", f"{BUDGET_MIB}MiB"
    assert (
        peak_mib("train", *data, "--algorithm", "id3", "--prune", "mdl", "--out", tmp_path / "model.rf") <= BUDGET_MIB
    )
    assert (
        peak_mib("train", *data, "--max-leaf-nodes", 2000, "--ignore", "text", "--out", tmp_path / "model.rf")
        <= BUDGET_MIB
    )
    assert peak_mib("tune", *data, "--grid", "max_depth=2,8", "--folds", 2, "--balance", "over") <= BUDGET_MIB


@pytest.mark.parametrize("workers", [["--n-jobs", 1], ["--n-jobs", 2, "--backend", "processes"]])
def test_the_amount_that_a_refusal_names_will_do(workers, lake, tmp_path):
    command = *lake.command, *workers, "--out", tmp_path / "model.rf"
    status, message = run(*command, "--memory", "200MB")
    needed = re.fullmatch(r"Error: This job needs at least (\d+)MiB of memory, but it has 191MiB\. .*\n", message)
    assert status == 1 and list(tmp_path.iterdir()) == []
    assert peak_mib(*command, "--memory", f"{needed[1]}MiB") <= int(needed[1])
    assert (tmp_path / "model.rf").read_bytes() == lake.model


def test_a_forest_keeps_a_budget_with_its_rows_and_its_trees_on_disk(tmp_path):
    table, most = numbers(500_000, 24, classes=8), 315  # about the least that can evaluate it
    data, model, budget = write_shards(table, tmp_path / "data"), tmp_path / "model.rf", ("--memory", f"{most}MiB")
    options = "--target", "y", "--learner", "forest", "--n-estimators", 2
    assert peak_mib("train", data, *options, "--out", model, *budget) <= most
    ample = fit(table, learner="forest", n_estimators=2, prune="auto", oob_score=False)
    assert model.read_bytes() == saved_bytes(ample, tmp_path) and pages_bytes(ample._file.header) > 16 * 2**20
    new = write_shards(table.slice(0, 100_000), tmp_path / "new")
    assert peak_mib("predict", model, new, "--out", tmp_path / "scores.parquet", *budget) <= most
    assert (pq.read_table(tmp_path / "scores.parquet")["prediction"].to_numpy() == ample.predict(new)).all()
    assert peak_mib("evaluate", model, new, *budget) <= most


def test_sweeping_many_pages_of_small_trees_keeps_the_budget(tmp_path):
    table, most = numbers(50_000, 4, classes=8), 300
    options = {"learner": "forest", "n_estimators": 1800, "max_depth": 9, "oob_score": False}
    (model := fit(table[:2000], **options)).save(tmp_path / "model.rf")
    assert pages_bytes(model._file.header) > 16 * 2**20
    data, out = write_shards(table, tmp_path / "data"), tmp_path / "scores.parquet"
    assert peak_mib("predict", tmp_path / "model.rf", data, "--out", out, "--memory", f"{most}MiB") <= most
    assert (pq.read_table(out)["prediction"].to_numpy() == model.predict(table)).all()
    assert all(len(page.cuts) for page in model._pages)


def test_explaining_keeps_the_budget(tmp_path):
    data = write_shards(numbers(400_000, 40, classes=3), tmp_path / "data")
    fit(data, max_depth=4).save(tmp_path / "model.rf")
    flags = "--explain", "--out", tmp_path / "out.parquet", "--memory", f"{BUDGET_MIB}MiB"
    assert peak_mib("predict", tmp_path / "model.rf", data, *flags) <= BUDGET_MIB


def test_boosting_keeps_a_budget_with_its_scores_on_disk(tmp_path):
    table, most = numbers(1_500_000, 6, classes=8), 315  # the scores alone take 92 MiB
    data, model = write_shards(table, tmp_path / "data", row_group_size=250_000), tmp_path / "model.rf"
    flags = "--target", "y", "--learner", "boost", "--n-estimators", 1, "--max-depth", 3, "--validation", 0.3
    assert peak_mib("train", data, *flags, "--out", model, "--memory", f"{most}MiB") <= most
    assert model.read_bytes() == saved_bytes(boost(table, n_estimators=1, max_depth=3, validation=0.3), tmp_path)


@pytest.mark.parametrize(("backend", "size", "workers"), [("threads", "600MiB", 4), ("processes", "600MiB", 1)])
def test_the_default_workers_follow_the_budget(backend, size, workers, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setattr(budget, "resident_bytes", lambda: 10**10)  # a caller with a large table of its own
    with open_team(Options.from_keywords({"backend": backend, "memory": size}), Need()) as team:
        assert team.size == workers


@pytest.mark.parametrize(
    ("line", "limited", "limit_file", "in_use"),
    [
        ("0::/jobs/one", "jobs", "memory.max", "anon"),
        ("4:memory:/hidden", "memory", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_default_respects_a_container(line, limited, limit_file, in_use, tmp_path, monkeypatch):
    (tmp_path / limited / "one").mkdir(parents=True)
    for group, limit in ((tmp_path / limited, 2**30), (tmp_path / limited / "one", "max")):
        (group / limit_file).write_text(f"{limit}\n")
        (group / "memory.stat").write_text(f"file {2**29}\n{in_use} {2**28}\n")
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(budget, "resident_bytes", lambda: 2**28)
    assert memory.free_bytes() == 3 * 2**28
    assert budget.Budget.of_this_machine(None).total < budget.Budget.of_this_machine(2**40).total < 2**30


def test_too_little_scratch_space_is_refused_before_reading(lake, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    monkeypatch.setattr("rainforest.data.outline.read_piece", None)
    with pytest.raises(RainforestError, match=r"needs up to \d+MiB of scratch space, but .* has 1MiB free"):
        fit(lake.folder, backend="processes", n_jobs=2, scratch=tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("given", "size"), [("512MiB", 2**29), ("1.5 gb", 15 * 10**8), ("2G", 2 * 10**9), ("1Gi", 2**30), (1e9, 10**9)]
)
def test_sizes(given, size):
    assert Options.from_keywords({"memory": given}).memory == size


@pytest.mark.parametrize("given", ["", "lots", "-1GB", "1,5GB", "50%", 0, True, float("nan"), float("inf")])
def test_what_is_no_size(given):
    with pytest.raises(RainforestError, match="memory must be a size such as"):
        rainforest.shard({"x": [1]}, "unused", memory=given)
