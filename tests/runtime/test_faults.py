"""Whatever goes wrong, a run ends in the same model or a clear error, and leaves nothing behind."""

import errno
import fcntl
import os
import signal
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil
import pyarrow.parquet as pq
import pytest
from processes import KEEP_NOTHING, is_gone, on_calls, run, start, wait_until
from tables import fit, saved_bytes, write_shards

from rainforest import RainforestError
from rainforest.data import outline
from rainforest.grow import stage
from rainforest.grow.journal import Journal
from rainforest.runtime import budget, local, store

ON_PROCESSES = {"backend": "processes", "n_jobs": 2}

# This makes a run stand still while it grows, and says so.
STALL = """
import sys, time
from rainforest.grow import stage
def stall(*_):
    print("growing", flush=True)
    time.sleep(60)
stage.Stage.part = stall
"""


@pytest.fixture
def spilling(monkeypatch):
    """Keep nothing in memory."""
    allot = budget.Budget.allot
    monkeypatch.setattr(budget.Budget, "allot", lambda *facts: replace(allot(*facts), keep=0, results=1))


def kill_a_worker():
    for child in psutil.Process().children():
        if not is_gone(child) and "LokyProcess" in " ".join(child.cmdline()):
            return child.kill()


@pytest.mark.parametrize("results", [(1,), (4, 7), (12, 20), (26, 31)])
def test_killed_workers_tasks_run_again(results, lake, tmp_path, monkeypatch):
    kills = on_calls(monkeypatch, local.Processes, "_receive", results, kill_a_worker)
    model = fit(lake.folder, **lake.options, **ON_PROCESSES, scratch=tmp_path / "scratch")
    assert tuple(kills) == results and saved_bytes(model, tmp_path) == lake.model
    assert list((tmp_path / "scratch").iterdir()) == []


def test_workers_that_keep_dying_give_an_error(lake, monkeypatch):
    monkeypatch.setattr(local, "_start_process", os._exit)
    with pytest.raises(RainforestError, match="keep being killed"):
        fit(lake.folder, **ON_PROCESSES)


@pytest.mark.parametrize("function", ["count_share", "part_blocks"])
def test_lost_blocks_are_made_again(function, lake, spilling, tmp_path, monkeypatch):
    on_calls(monkeypatch, stage, function, [1], lambda: [block.unlink() for block in tmp_path.glob("*/block-*")])
    model = fit(lake.folder, **lake.options, scratch=tmp_path, n_jobs=1)
    assert model.stats["restarts"] == 1 and saved_bytes(model, tmp_path) == lake.model


def test_lost_pieces_of_the_tree_are_grown_again(lake, spilling, tmp_path, monkeypatch):
    on_calls(monkeypatch, Journal, "save_part", [3], lambda: [piece.unlink() for piece in tmp_path.glob("*/piece-*")])
    model = fit(lake.folder, **lake.options, scratch=tmp_path, n_jobs=1)
    assert model.stats["restarts"] == 1 and saved_bytes(model, tmp_path) == lake.model


def test_a_loss_that_comes_every_time_gives_an_error(lake, monkeypatch):
    def unreachable(*_):
        raise store.Lost

    monkeypatch.setattr(store.Store, "read", unreachable)
    with pytest.raises(RainforestError, match="keep being lost"):
        fit(lake.folder, **lake.options)


def test_many_parts_hold_no_files_open(lake, limit, monkeypatch):
    limit(bundle_rows=4000, part_rows=4000)
    counts = []
    on_calls(monkeypatch, Journal, "save_part", [1, 60], lambda: counts.append(psutil.Process().num_fds()))
    fit(lake.folder, max_depth=12, **ON_PROCESSES)
    assert counts[1] <= counts[0] + 2


@pytest.mark.parametrize("write", [1, 3, 6, 12, 18, 25, 35])
def test_a_full_scratch_disk(write, lake, spilling, tmp_path, monkeypatch):
    def full_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    on_calls(monkeypatch, store, "file_contents", range(write, 10**6), full_disk)
    with pytest.raises(RainforestError, match=f"{tmp_path}' as scratch space: No space left"):
        fit(lake.folder, **lake.options, scratch=tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "message"),
    [([], "Cannot write '"), (["--checkpoint", "saved"], "checkpoint"), (["--backend", "processes"], "scratch")],
)
def test_files_that_the_system_cuts_short(flags, message, lake, tmp_path):
    (tmp_path / "model.rf").write_text("older")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    command = *lake.command, "--out", "model.rf", "--scratch", "scratch", "--n-jobs", 2, "--quiet", *flags
    status, errors = run(*command, before=limit, cwd=tmp_path)
    assert status == 1 and message in errors and len(errors.splitlines()) == 1
    assert {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == {"model.rf": "older"}


@pytest.mark.parametrize("when", [(outline, "read_piece"), (stage, "part_blocks")])
@pytest.mark.parametrize("what", ["changed", "vanished"])
def test_a_shard_that_changes_or_vanishes(what, when, lake, tmp_path, monkeypatch):
    table = pq.read_table(lake.folder)
    shard = write_shards(table, tmp_path / "data", [200_000]) / "part-001.parquet"
    spoil = shard.unlink if what == "vanished" else lambda: pq.write_table(table.slice(1, 200_000), shard)
    on_calls(monkeypatch, *when, [1], spoil)
    with pytest.raises(RainforestError, match=f"part-001.parquet' has {what}"):
        fit(tmp_path / "data", **lake.options)


@pytest.mark.parametrize("backend", ["threads", "processes"])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_work_and_leaves_nothing(stop, backend, lake, tmp_path):
    flags = "--out", tmp_path / "model.rf", "--scratch", tmp_path, "--backend", backend, "--n-jobs", 2
    job = start(
        "train", lake.folder, "--target", "y", "--prune", "none", *flags, before=KEEP_NOTHING, start_new_session=True
    )
    wait_until(lambda: any(tmp_path.glob("*/run-*")))
    family, sent = job.children(recursive=True), time.monotonic()
    os.killpg(job.pid, stop) if stop == signal.SIGINT else job.send_signal(stop)  # a terminal tells the whole group
    errors = job.communicate()[1]
    wait_until(lambda: all(map(is_gone, family)))
    assert time.monotonic() - sent < 2
    assert job.returncode != 0 and "Traceback" not in errors and list(tmp_path.iterdir()) == []


def test_the_next_run_clears_what_a_killed_one_left_and_no_other(lake, tmp_path):
    flags = "--out", tmp_path / "unused.rf", "--scratch", tmp_path / "scratch", "--backend", "processes", "--n-jobs", 2
    stalled = start(*lake.command, *flags, before=STALL)
    try:
        assert stalled.stdout.readline() == "growing\n"
        (folder,), family = (tmp_path / "scratch").iterdir(), stalled.children(recursive=True)
        assert stat.S_IMODE(folder.stat().st_mode) == stat.S_IMODE(folder.parent.stat().st_mode) == 0o700
        (tmp_path / "scratch" / "rainforest-notes").mkdir()
        fit(lake.folder, max_depth=1, scratch=tmp_path / "scratch")
        assert any(folder.glob("block-*"))
    finally:
        stalled.kill()
    stalled.communicate()
    wait_until(lambda: all(map(is_gone, family)))
    fit(lake.folder, max_depth=1, scratch=tmp_path / "scratch")
    assert [path.name for path in (tmp_path / "scratch").iterdir()] == ["rainforest-notes"]


def test_the_next_run_clears_an_unfinished_output(lake, tmp_path):
    die = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)"
    assert run(*lake.command, "--out", tmp_path / "model.rf", before=die)[0] == -signal.SIGKILL
    assert [path.suffix for path in tmp_path.iterdir()] == [".tmp"]
    assert run(*lake.command, "--out", tmp_path / "model.rf")[0] == 0
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [lake.model]


def test_a_file_system_without_locks_works_and_is_never_cleared(lake, spilling, tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    (another_jobs := tmp_path / f"rainforest-{'0' * 16}.tmp").mkdir()
    assert saved_bytes(fit(lake.folder, **lake.options, scratch=tmp_path), tmp_path) == lake.model
    assert another_jobs.exists()


def test_jobs_share_a_scratch_folder(lake, spilling, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda _: fit(lake.folder, **lake.options, scratch=tmp_path / "scratch"), range(3)))
    assert all(model.stats["spilled_bytes"] > 0 and saved_bytes(model, tmp_path) == lake.model for model in models)
    assert list((tmp_path / "scratch").iterdir()) == []
