"""Running jobs as processes of their own, and watching them."""

import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil

KEEP_NOTHING = """
from dataclasses import replace
from rainforest.runtime.budget import Budget
allot = Budget.allot
Budget.allot = lambda *facts: replace(allot(*facts), keep=0)
"""


def who_am_i(*_):
    return os.getpid(), signal.getsignal(signal.SIGINT)


def start(*arguments, before="", **settings):
    """Our command line, after some Python that may tamper with it."""
    program = f"{before}\nfrom rainforest.cli import main\nmain()"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **settings)


def run(*arguments, **settings):
    """The command's exit status and standard error."""
    process = start(*arguments, **settings)
    errors = process.communicate(timeout=120)[1]
    return process.returncode, errors


def peak_mib(*arguments):
    """The most resident memory that was seen in all the processes of a command, which must succeed."""
    process, peak = start(*arguments), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(own.memory_info().rss for own in [process, *process.children(recursive=True)]))
        time.sleep(0.005)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return peak / 2**20


def wait_until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def on_calls(monkeypatch, owner, name, numbers, action):
    """Do something just before these calls of a function, counting from 1. Returns the numbers that were reached."""
    original, counter, reached = getattr(owner, name), itertools.count(1), []

    def tampered(*arguments, **keywords):
        if (number := next(counter)) in numbers:
            reached.append(number)
            action()
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, tampered)
    return reached
