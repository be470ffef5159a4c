"""What runs on a Dask worker: a store for each run, its tasks, and the exchange of bytes with other workers."""

import asyncio
import itertools
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import distributed
import numpy as np
from distributed.protocol import to_serialize

from rainforest.errors import DataError
from rainforest.runtime.arrays import Array, batches
from rainforest.runtime.budget import Allotment, Budget
from rainforest.runtime.jit import source_digest
from rainforest.runtime.kits import Kits, compile_kits
from rainforest.runtime.machines import Report
from rainforest.runtime.memory import MIB, Watch, breathe, shed
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Lost, Store, Stretch
from rainforest.runtime.team import Task

TASK = "task"  # the name of a large one in the store; only one is under way at a time
REQUEST_BYTES = 8 * MIB
CHECK_SECONDS = 0.1

_sites: dict[tuple[str, str], Site] = {}  # by run and address, since workers can share a process


class Site(Store):
    """A worker's store for one run. It lasts as long as the client holds the task that opened it."""

    def __init__(self, run: str, worker: Any, allotment: Allotment, scratch: Scratch) -> None:
        super().__init__(scratch.folder, allotment.keep)
        self.site, self.scratch = worker.address, scratch
        self._run, self._worker = run, worker
        self._watch = Watch(allotment.high_water)
        self._tasks: set[int] = set()

    @contextmanager
    def task(self) -> Iterator[None]:
        self._tasks.add(threading.get_ident())
        try:
            with self._watch.on_this_thread():
                yield
        finally:
            self._tasks.remove(threading.get_ident())

    def read(self, stretches: Sequence[Stretch]) -> Iterator[Array]:
        for site, grouped in itertools.groupby(stretches, lambda stretch: stretch.site):
            own = list(grouped)
            if site == self.site:
                yield from super().read(own)
                continue
            for some in batches([stretch.stop - stretch.start for stretch in own], REQUEST_BYTES):
                yield from self._request(site, stretches=list(map(list, own[some])))

    def fetch(self, site: str, name: str) -> Any:
        return self.get(name) if site == self.site else self._request(site, name=name)

    def _request(self, site: str, **wanted: Any) -> list[Array]:
        """Straight from the other worker's event loop: a task there would wait behind its long ones."""
        call = self._worker.rpc(site).rainforest_read(run=self._run, **wanted)
        reply = asyncio.run_coroutine_threadsafe(call, self._worker.loop.asyncio_loop)
        while not wait([reply], CHECK_SECONDS).done:
            breathe()
        if reply.exception() is not None:
            raise Lost(site)
        return reply.result()

    def close_after(self, key: str) -> None:
        while key in self._worker.state.tasks and self._worker.status.name not in ("closing", "closed"):
            time.sleep(CHECK_SECONDS)
        self.close()

    def close(self) -> None:
        self._watch.stop.set()
        while self._tasks:
            time.sleep(CHECK_SECONDS / 10)
        self.scratch.close()
        super().close()
        _sites.pop((self._run, self.site), None)
        shed()


def report(memory: int | None, kits: list[str]) -> Report:
    worker = distributed.get_worker()
    limit = worker.memory_manager.memory_limit or np.inf
    # All that a worker holds counts towards Dask's limit, whoever put it there.
    budget = Budget.of_this_machine(memory, kits)
    budget = replace(budget, interpreter=budget.interpreter + budget.uncounted, uncounted=0)
    return Report(source_digest(), socket.gethostname(), worker.state.nthreads, budget, limit)


def open_site(run: str, allotment: Allotment, scratch: str | None, kits: Kits) -> None:
    worker = distributed.get_worker()
    compile_kits(kits)

    def serve(run: str, stretches: Sequence[Any] = (), name: str | None = None) -> Any:
        site = _site(run, worker)
        return to_serialize([array.copy() for array in (site.get(name) if name else Store.read(site, stretches))])

    worker.handlers["rainforest_read"] = serve
    site = _sites[run, worker.address] = Site(run, worker, allotment, Scratch(scratch or worker.local_directory))
    threading.Thread(target=site.close_after, args=(worker.get_current_task(),), daemon=True).start()


def run_task(run: str, task: Task[Any, Any], item: Any) -> Any:
    site = _site(run, distributed.get_worker())
    with site.task():
        return task(site, item)


def run_errand(run: str, errand: Callable[[Store], Any], worker: Any) -> Any:
    return errand(_site(run, worker))


def stored_task(site: Store, item: Any) -> Any:
    return site.get(TASK)(site, item)


def require_files(_: Store, address: str, files: Sequence[Any]) -> None:
    objects = {file.system: file for file in files if file.system}  # one of a store shows that it is within reach
    for file in [*objects.values(), *(file for file in files if not file.system)]:
        try:
            file.check()
        except DataError:
            raise DataError(
                f"Dask worker {address} does not see {file.name!r} as the client does. "
                "Give all workers the same files, at the same paths and with the same times."
            ) from None


def require_space(site: Any, sizes: tuple[int, int]) -> None:
    site.scratch.require(*(size - site.room for size in sizes))


def _site(run: str, worker: Any) -> Site:
    if (site := _sites.get((run, worker.address))) is None:
        raise Lost(worker.address)
    return site
