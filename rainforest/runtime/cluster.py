"""A team on a Dask cluster, as the client sees it. Each Dask worker is a site, with a store of its own."""

import concurrent.futures
import itertools
import pickle
import secrets
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import attrgetter, methodcaller
from typing import Any

import distributed

from rainforest.errors import WorkerError, printable, reason
from rainforest.options import Options
from rainforest.runtime import sites
from rainforest.runtime.budget import Allotment, Budget, Need
from rainforest.runtime.frames import to_frames
from rainforest.runtime.jit import source_digest
from rainforest.runtime.kits import Kits, compile_kits
from rainforest.runtime.machines import Report, divide
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Lost, Store
from rainforest.runtime.team import Outcome, Outgrown, Task, Team

CONNECT_SECONDS = 15
FIRST_WORKER_SECONDS = 60
CHECK_SECONDS = 0.5
SMALL_TASK_BYTES = 1 << 18

BROKEN = (OSError, concurrent.futures.CancelledError, distributed.KilledWorker)


class Connection:
    """Calls on the workers that were there at the start. If one of them goes, waiting raises `Lost`.

    Calls and results are pickled here rather than by Dask. So the scheduler need not have this package, and arrays
    arrive aligned and writable, as the kernels were compiled for.
    """

    def __init__(self, client: Any) -> None:
        self._client = client
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        self._keys = map(f"rainforest-{secrets.token_hex(8)}-{{}}".format, itertools.count())
        deadline = time.monotonic() + FIRST_WORKER_SECONDS
        while not (living := self.living()) and time.monotonic() < deadline:
            time.sleep(CHECK_SECONDS)
        if not living:
            raise WorkerError("The Dask cluster has no workers. Start some, with: dask worker ADDRESS")
        self.workers = living

    def living(self) -> list[str]:
        if self._client.status != "running":
            raise ConnectionError("the connection is closed")
        return sorted(self._client.nthreads())

    def submit(self, where: list[str], function: Callable[..., Any], *futures: Any) -> Any:
        def call(*pickles: bytes) -> bytes:
            function, *arguments = map(pickle.loads, pickles)
            return pickle.dumps(function(*arguments), protocol=5)

        message = pickle.dumps(function, protocol=5)
        future = self._client.submit(call, message, *futures, key=next(self._keys), workers=where, pure=False)
        self._futures.add(future)
        return future

    def result(self, future: Any) -> Any:
        while True:
            try:
                return pickle.loads(future.result(CHECK_SECONDS))
            except TimeoutError:
                if future.status == "error" or not set(self.workers) <= set(self.living()):
                    raise Lost from None
            except BROKEN:
                raise Lost from None

    def interrupt(self, where: list[str], function: Callable[[Any], Any]) -> list[Any]:
        """The function's result for each worker, from its event loop, which does not wait for its tasks."""

        def call(message: bytes, dask_worker: Any) -> bytes:
            return pickle.dumps(pickle.loads(message)(dask_worker), protocol=5)

        try:
            replies = self._client.run(call, pickle.dumps(function, protocol=5), workers=where)
        except BROKEN:
            raise Lost from None
        return list(map(pickle.loads, replies.values()))

    def release(self) -> None:
        for future in list(self._futures):
            future.release()


class Cluster(Team):
    def __init__(self, link: Connection, allotment: Allotment, staffed: dict[str, Allotment], scratch: Scratch) -> None:
        super().__init__(allotment, scratch)
        self.sites = {site: own.staff.workers for site, own in staffed.items()}
        self.share = min(own.share for own in (allotment, *staffed.values()))
        self._link, self._staffed, self._run = link, staffed, secrets.token_hex(8)
        self._leases: list[Any] = []
        link.workers = list(staffed)

    def open(self, scratch: str | None, kits: Kits) -> None:
        for site, own in self._staffed.items():
            self._leases.append(self._link.submit([site], partial(sites.open_site, self._run, own, scratch, kits)))
        compile_kits(kits)
        for lease in self._leases:
            self._link.result(lease)

    def close(self) -> None:
        with suppress(Lost, OSError):
            self._at([site for site in self._link.living() if site in self.sites], methodcaller("close"))

    def require_files(self, files: Sequence[Any]) -> None:
        list(self.map(partial(sites.require_files, files=files), self.sites, self.sites))

    def require_memory(self, need: Need) -> None:
        if not all(own.meets(need) for own in (self.allotment, *self._staffed.values())):
            raise Outgrown(need)

    def require_space(self, least: int, most: int) -> None:
        parts = [(least * workers // self.size, most * workers // self.size) for workers in self.sites.values()]
        list(self.map(sites.require_space, parts, self.sites))

    def total(self, task: Task[Any, Any], items: Sequence[Any], at: Sequence[str], add: Callable[..., Any]) -> Any:
        """Workers add their results in pairs, so the client gets one sum however many they are."""
        sums = list(zip(at, map(self._submitter(task), items, at, strict=True), strict=True))
        while len(sums) > 1:
            pairs = zip(sums[::2], sums[1::2], strict=False)
            added = [(site, self._link.submit([site], add, one, other)) for (site, one), (_, other) in pairs]
            sums = added + sums[2 * len(added) :]
        return self._link.result(sums[0][1])

    def take(self, site: str, name: str) -> Any:
        return self._at([site], methodcaller("take", name))[0]

    def everywhere(self, errand: Callable[[Store], Any]) -> None:
        self._at(list(self.sites), errand)

    @property
    def room(self) -> int:
        return min(self._at(list(self.sites), attrgetter("room")))

    def _starter(self, task: Task[Any, Any]) -> Callable[[Any, str | None], Outcome]:
        submit = self._submitter(task)
        return lambda item, site: partial(self._link.result, submit(item, site))

    def _submitter(self, task: Task[Any, Any]) -> Callable[[Any, str | None], Any]:
        if sum(map(len, to_frames(task))) > SMALL_TASK_BYTES:  # send it once to each site, and not with each item
            self.everywhere(methodcaller("put", sites.TASK, task))
            task = sites.stored_task

        def submit(item: Any, site: str | None) -> Any:
            return self._link.submit(
                [site] if site else list(self.sites), partial(sites.run_task, self._run, task, item)
            )

        return submit

    def _at(self, where: list[str], errand: Callable[[Store], Any]) -> list[Any]:
        return self._link.interrupt(where, partial(sites.run_errand, self._run, errand)) if where else []


@contextmanager
def open_cluster(options: Options, need: Need, budget: Budget, scratch: Scratch, kits: Kits) -> Iterator[Team]:
    with ExitStack() as stack:
        client = options.scheduler
        try:
            if isinstance(client, str):
                client = stack.enter_context(distributed.Client(client, timeout=CONNECT_SECONDS, set_as_default=False))
            link = Connection(client)
        except (OSError, ValueError, RuntimeError) as error:
            raise WorkerError(
                f"Cannot reach the Dask scheduler {printable(str(options.scheduler))}: {reason(error)}. "
                "Check its address, and that it runs."
            ) from None
        stack.callback(link.release)
        team = Cluster(link, *divide(_reports(link, options.memory, kits), budget, need, options.n_jobs), scratch)
        stack.callback(team.close)
        try:
            team.open(options.scratch, kits)
            yield team
        except (Lost, *BROKEN):
            if client.status == "running":
                raise
            raise WorkerError("The Dask scheduler has gone. Start it again, and then the job.") from None


def _reports(link: Connection, memory: int | None, kits: Kits) -> dict[str, Report]:
    asked = {site: link.submit([site], partial(sites.report, memory, list(kits))) for site in link.workers}
    reports = {}
    for site, future in asked.items():
        with suppress(ImportError, AttributeError, TypeError):  # what unpickling a call of another version raises
            reports[site] = link.result(future)
        if site not in reports or reports[site].version != source_digest():
            raise WorkerError(f"Dask worker {site} lacks this version of rainforest. Install it there, and restart it.")
    return reports
