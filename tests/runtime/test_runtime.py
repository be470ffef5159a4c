import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from processes import who_am_i

from rainforest.options import Options
from rainforest.runtime import progress
from rainforest.runtime.budget import Need
from rainforest.runtime.hiring import open_team


def test_results_come_in_order_and_tasks_do_not_run_far_ahead():
    started = []

    def task(_, number):
        started.append(number)
        time.sleep(0.002 * (number % 3))
        return number

    with open_team(Options(n_jobs=2), Need()) as team:
        for number, result in enumerate(team.map(task, range(40))):
            assert result == number and len(started) <= number + 8


def test_processes_are_other_processes_that_leave_ctrl_c_to_the_coordinator():
    with open_team(Options(n_jobs=2, backend="processes"), Need()) as team:
        pids, handlers = zip(*team.map(who_am_i, range(4)), strict=True)
    assert os.getpid() not in pids and set(handlers) == {signal.SIG_IGN}
    assert not any(map(psutil.pid_exists, pids))


def test_processes_stop_quietly_with_tasks_still_waiting(monkeypatch):
    mishaps = []
    monkeypatch.setattr(threading, "excepthook", mishaps.append)

    def items():
        yield from range(7)  # more than loky's queue holds
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), open_team(Options(n_jobs=2, backend="processes"), Need()) as team:
        list(team.map(who_am_i, items()))
    assert mishaps == []


@pytest.mark.parametrize(("shown", "silence", "expected"), [(True, 0, "grow 0%"), (True, 60, ""), (False, 0, "")])
def test_a_log_gets_timed_lines_on_long_work_only(shown, silence, expected, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SILENT_SECONDS", silence)
    reporter = progress.Progress(shown)
    with reporter.phase("grow", 10):
        reporter.advance(5)
    out, err = capsys.readouterr()
    assert (out, err.rpartition("s] ")[2].strip()) == ("", expected)
    assert reporter.seconds["grow"] > 0


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(progress, "SILENT_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    reporter = progress.Progress(True)
    with reporter.phase("grow", 10):
        reporter.advance(5)
    assert "50%" in capsys.readouterr().err


def test_kernels_run_where_no_cache_can_be_written():
    program = (
        "import tempfile, numpy\n"
        "def refuse(**_): raise PermissionError\n"
        "tempfile.TemporaryFile = refuse\n"
        "from rainforest.splits.sums import Layout, to_sums\n"
        "print(to_sums(Layout(2, False, False), numpy.array([[1, 2]])).tolist())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[[3.0, 3.0, 1.0, 2.0]]\n"
