"""What memory this process has, what it may take, and giving back what it has freed."""

import ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow as pa

MIB = 1 << 20
SHED_STEP = 4 * MIB  # after shedding, the growth that makes it worth trying again
FASTEST_GROWTH = 4096 * MIB  # a second, which tells how soon to look again

CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# By the controllers that a line of OWN_CGROUPS names: the mount, the file of the limit, and the count of memory in use.
CGROUP_VERSIONS = {"": ("", "memory.max", "anon"), "memory": ("memory", "memory.limit_in_bytes", "total_rss")}

_trim_heap = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: 0)  # glibc has it


class _OnThisThread(threading.local):
    """Arrow's allocator sheds only the calling thread's pages."""

    watch: Watch | None = None
    shed_to = 0
    next_look = 0.0


_current = _OnThisThread()


class Stopped(Exception):
    """The run that a task belongs to has ended."""


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def free_bytes() -> int:
    """What the machine has free, within the limit of every container that this process is in."""
    return min([psutil.virtual_memory().available, *_free_in_containers()])


def _free_in_containers() -> Iterator[int]:
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers not in CGROUP_VERSIONS:
            continue
        mount, limit_file, in_use = CGROUP_VERSIONS[controllers]
        own = Path(path.lstrip("/"))
        for group in (CGROUPS / mount / level for level in (own, *own.parents)):
            with suppress(OSError, ValueError):  # a group that is hidden from us, or has no limit
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                yield max(int((group / limit_file).read_text()) - int(counts.get(in_use, 0)), 0)


class Watch:
    """Looks after one run in one process, whenever its work calls `breathe`.

    Allocators keep freed pages for reuse, which is fast but counts as resident. So they may, up to a high-water mark.
    """

    def __init__(self, high_water: int) -> None:
        self.stop = threading.Event()
        self._high_water = high_water
        self._process = psutil.Process()

    @contextmanager
    def on_this_thread(self) -> Iterator[None]:
        outer = _current.watch
        _current.watch, _current.next_look = self, 0.0
        try:
            breathe()
            yield
        finally:
            _current.watch = outer

    def _breathe(self) -> None:
        if self.stop.is_set():
            raise Stopped
        if (now := time.monotonic()) < _current.next_look:
            return
        resident = self._process.memory_info().rss
        _current.shed_to = min(_current.shed_to, resident)
        if resident > max(self._high_water, _current.shed_to + SHED_STEP):
            shed()
            _current.shed_to = self._process.memory_info().rss
        _current.next_look = now + max(self._high_water - resident, SHED_STEP) / FASTEST_GROWTH


def breathe() -> None:
    """Call between steps of long work: it ends a task whose run has ended, and sheds freed memory if need be."""
    if _current.watch is not None:
        _current.watch._breathe()


def shed() -> None:
    pa.default_memory_pool().release_unused()
    _trim_heap(0)
