"""On a real Dask cluster of two worker processes."""

import os
import signal
import socket
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import distributed
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from processes import KEEP_NOTHING, on_calls, run, start, wait_until
from tables import boost, fit, random_problem, saved_bytes, write_shards

import rainforest
from rainforest import RainforestError
from rainforest.data.blocks import Block
from rainforest.data.text.file import TextFile
from rainforest.grow import stage
from rainforest.runtime import cluster, machines
from rainforest.runtime.budget import INTERPRETER, Budget, Need
from rainforest.runtime.memory import MIB


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    folder = tmp_path_factory.mktemp("dask")
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, local_directory=folder, **settings) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running):
    client = running
    client.wait_for_workers(2)
    yield client
    living = client.run(lambda dask_worker: dask_worker.local_directory).values()
    wait_until(lambda: not any(any(Path(own).glob("rainforest-*")) for own in living))
    wait_until(lambda: client.run_on_scheduler(lambda dask_scheduler: not dask_scheduler.tasks))


@pytest.fixture
def spilling(monkeypatch):
    """Workers keep nothing in memory."""
    allot = machines._allot
    monkeypatch.setattr(machines, "_allot", lambda *facts: replace(allot(*facts), keep=0))


def test_the_command_line_gives_the_bytes_of_threads(client, lake, tmp_path):
    status, errors = run(*lake.command, "--scheduler", client.scheduler.address, "--out", tmp_path / "model.rf")
    assert status == 0, errors
    assert (tmp_path / "model.rf").read_bytes() == lake.model


def test_tuning(client, lake, tmp_path):
    search = partial(rainforest.tune, lake.folder, "y", {"max_depth": [2, 5]}, folds=2, balance="under", progress=False)
    here, there = search(), search(scheduler=client)
    assert there.to_dict() == here.to_dict() and saved_bytes(there.model, tmp_path) == saved_bytes(here.model, tmp_path)


@pytest.mark.parametrize("trees", [2, 5])  # fewer than the workers share passes
def test_a_forest(trees, client, lake, spilling, tmp_path):
    grow = partial(fit, lake.folder, learner="forest", n_estimators=trees, max_samples=0.2)
    here, there = grow(), grow(scheduler=client)
    assert saved_bytes(there, tmp_path) == saved_bytes(here, tmp_path)
    assert there.stats["oob_score"] == here.stats["oob_score"] and (there.stats["subtrees"] == trees) == (trees == 5)


@pytest.mark.parametrize(("method", "rounds"), [("ss", 200), ("spies", 2)])
def test_boosting(method, rounds, client, lake, spilling, tmp_path):
    shards = sorted(lake.folder.iterdir())
    options = {
        "split_method": method,
        "n_estimators": rounds,
        "max_depth": 1 if method == "ss" else 3,
        "subsample": 0.5,
    }
    options |= {"validation": shards[2]} if method == "spies" else {}
    here, there = boost(shards[:2], **options), boost(shards[:2], scheduler=client, **options)
    assert (
        saved_bytes(there, tmp_path) == saved_bytes(here, tmp_path) and there.stats["history"] == here.stats["history"]
    )


def test_workers_scan_text(client, lake, tmp_path, monkeypatch):
    for shard in lake.folder.iterdir():
        pyarrow.csv.write_csv(pq.read_table(shard), tmp_path / f"{shard.stem}.csv")
    data, options = tmp_path / "*.csv", {"max_depth": 5, "where": "kind != 3"}
    expected = saved_bytes(fit(data, **options), tmp_path)
    monkeypatch.setattr(TextFile, "split", None)  # the workers' own is not patched
    assert saved_bytes(fit(data, scheduler=client, **options), tmp_path) == expected


@pytest.mark.parametrize("seed", range(500, 504))
def test_random_problems(seed, client, shrink, tmp_path):
    shrink(subtree_rows=200, block_rows=400, few_values=1024)  # the workers' own limit is not patched
    table, options, _ = random_problem(seed, rows=3000)
    data = write_shards(table, tmp_path / "data", [1000], row_group_size=400) if seed % 2 else table
    model = fit(data, **options, scheduler=client, n_jobs=[-1, 3][seed % 2])
    assert model.stats["workers"] == 4 - seed % 2
    assert saved_bytes(model, tmp_path) == saved_bytes(fit(data, **options), tmp_path)


def test_workers_exchange_rows_that_only_one_of_them_can_see(client, lake, spilling, shrink, tmp_path, monkeypatch):
    """The same name leads each worker to another folder, as on separate machines."""
    client.run(lambda dask_worker: os.chdir(dask_worker.local_directory))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cluster, "SMALL_TASK_BYTES", 0)
    shrink(subtree_rows=30_000, block_rows=50_000, few_values=1024)
    runs, received = {}, []

    def list_runs():
        runs.update(client.run(lambda: {path.name for path in Path("own").glob("*/run-*")}))

    def receive_block(cls, *arrays):
        received.append(arrays[0].shape[1] * (sys._getframe(1).f_code.co_filename == cluster.__file__))
        return tuple.__new__(cls, arrays)

    on_calls(monkeypatch, stage, "parts_of", [1], list_runs)
    monkeypatch.setattr(Block, "__new__", receive_block)
    model = fit(lake.folder, **lake.options, scheduler=client, scratch="own")
    one, other = runs.values()
    assert one and other and not one & other
    assert saved_bytes(model, tmp_path) == lake.model
    assert sum(received) == 50_000  # the sample, which is at most a block


@pytest.mark.parametrize(
    "when", [(cluster.Cluster, "require_memory"), (stage.Stage, "part"), (cluster.Cluster, "take")]
)
def test_a_worker_is_lost(when, client, lake, shrink, tmp_path, monkeypatch):
    shrink(subtree_rows=20_000, block_rows=50_000, few_values=1024)
    pid = min(client.run(os.getpid).values())
    on_calls(monkeypatch, *when, [1], lambda: os.kill(pid, signal.SIGKILL))
    model = fit(lake.folder, **lake.options, scheduler=client)
    assert model.stats["restarts"] >= 1 and saved_bytes(model, tmp_path) == lake.model


def test_workers_clear_up_after_a_killed_client(client, lake, tmp_path):
    stall = "import time; from rainforest.grow import stage; stage.Stage.part = lambda *_: time.sleep(60)"
    flags = "--scheduler", client.scheduler.address, "--scratch", tmp_path, "--out", tmp_path / "unused.rf"
    job = start(*lake.command, *flags, before=f"{stall}\n{KEEP_NOTHING}")
    try:
        wait_until(lambda: any(tmp_path.glob("*/block-*")))
    finally:
        job.kill()
        job.communicate()
    wait_until(lambda: not any(tmp_path.iterdir()))


def test_workers_must_see_the_same_files(client, tmp_path, monkeypatch):
    data = write_shards(random_problem(0)[0], tmp_path / "data")
    on_calls(monkeypatch, cluster.Cluster, "require_files", [1], (data / "part-000.parquet").unlink)
    with pytest.raises(RainforestError, match=r"Dask worker tcp.* does not see .*part-000.parquet"):
        fit(data, scheduler=client)


def test_workers_must_have_the_same_version(client, lake, monkeypatch):
    monkeypatch.setattr(cluster, "source_digest", lambda: "another")
    with pytest.raises(RainforestError, match="lacks this version"):
        fit(lake.folder, scheduler=client)


def test_a_workers_error_comes_back_in_words(client):
    with pytest.raises(RainforestError, match="has an infinite value"):
        fit({"x": [1, 2], "y": [0.5, float("inf")]}, scheduler=client)


def test_no_scheduler(lake, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf, pytest.raises(RainforestError, match="Cannot reach"):
        deaf.bind(("127.0.0.1", 0))
        fit(lake.folder, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_each_machine_has_the_budget_once():
    machine = Budget(1000 * MIB, INTERPRETER)
    hosts = {"near": socket.gethostname(), "far": "another", "limited": "a third"}
    reports = {
        f"{name}-{number}": machines.Report("", host, 16, machine, 400 * MIB if name == "limited" else float("inf"))
        for name, host in hosts.items()
        for number in range(8)
    }
    client, staffed = machines.divide(reports, machine, Need(), n_jobs=-1)

    def most(allotment):
        return INTERPRETER + allotment.staff.shares * allotment.share + allotment.keep + allotment.extra

    by_host = {name: [most(own) for site, own in staffed.items() if site.startswith(name)] for name in hosts}
    assert 0 < len(by_host["near"]) < len(by_host["far"]) < 8
    assert max(sum(by_host["near"]) + most(client), sum(by_host["far"])) <= machine.total
    assert max(by_host["limited"]) <= 300 * MIB
