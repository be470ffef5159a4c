"""Teams on this machine: joblib's threads, and its processes."""

import functools
import itertools
import operator
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import joblib
import numpy as np
from joblib.externals import loky
from joblib.parallel import ThreadingBackend

from rainforest.errors import WorkerError
from rainforest.runtime.arrays import Array
from rainforest.runtime.budget import INTERPRETER, Allotment
from rainforest.runtime.memory import Watch
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Lost, Store
from rainforest.runtime.team import Outcome, Task, Team

MOST_DEATHS = 4  # in a row, with no task finished between
PARENT_CHECK_SECONDS = 0.2
LEAST_SHARED_BYTES = 1 << 20  # fewer are added sooner than a thread wakes


class Threads(Team):
    """Each of joblib's threads takes tasks from one queue. `Parallel` itself polls for results every 10 ms, which is
    longer than many a pass, and it would run ahead of a slow consumer without limit."""

    def __init__(self, allotment: Allotment, scratch: Scratch) -> None:
        super().__init__(allotment, scratch)
        self.calls: SimpleQueue[tuple[Future[Any], Task[Any, Any], Any] | None] = SimpleQueue()

    def total(self, task: Task[Any, Any], items: Sequence[Any], at: Sequence[str], add: Callable[..., Any]) -> Any:
        return functools.reduce(add, self._results(task, items))

    def sum(self, task: Task[Any, Array], items: Sequence[Any], at: Sequence[str]) -> Array:
        """The threads share the adding too, each taking one stretch of all the arrays."""
        arrays = list(self._results(task, items))
        hands = min(self.size, (len(arrays) - 1) * arrays[0].nbytes // LEAST_SHARED_BYTES)
        if hands < 2:
            return functools.reduce(operator.iadd, arrays)
        stretches = zip(*(np.array_split(own.reshape(-1), hands) for own in arrays), strict=True)
        self.help(functools.partial(functools.reduce, operator.iadd), stretches)
        return arrays[0]

    @property
    def helpers(self) -> int:
        return self.size

    def help(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        return list(self._results(lambda _, own: function(*own), list(zip(*arguments, strict=False))))

    def serve(self, ended: Future[None]) -> None:
        while (call := self.calls.get()) is not None:
            self._run(*call)
            del call
        ended.set_result(None)

    def _results(self, task: Task[Any, Any], items: Sequence[Any]) -> Iterator[Any]:
        """The caller takes the first item, which is quicker than to wake a thread and be woken by it."""
        others = deque(map(self._starter(task), items[1:], itertools.repeat(None)))
        yield task(self.store, items[0])
        while others:
            yield self._result(others.popleft())

    def _starter(self, task: Task[Any, Any]) -> Callable[[Any, str | None], Outcome]:
        def start(item: Any, _: str | None) -> Outcome:
            self.calls.put((future := Future[Any](), task, item))
            return future.result

        return start

    def _run(self, future: Future[Any], task: Task[Any, Any], item: Any) -> None:
        try:
            with self.watch.on_this_thread():
                future.set_result(task(self.store, item))
        except BaseException as error:
            future.set_exception(error)


@contextmanager
def open_threads(allotment: Allotment, scratch: Scratch) -> Iterator[Team]:
    team, backend, endings = Threads(allotment, scratch), ThreadingBackend(nesting_level=0), list[Future[None]]()
    with joblib.Parallel(team.size, backend):
        try:
            for _ in range(team.size):
                backend.submit(functools.partial(team.serve, ended := Future[None]()))
                endings.append(ended)
            yield team
        finally:
            team.watch.stop.set()
            for _ in range(team.size):
                team.calls.put(None)
            wait(endings)  # so that none writes to the scratch folder as it is removed


class Processes(Team):
    """Tasks and results travel through the store, and only their names through the pipes. A worker that was killed
    halfway through a long message would leave the others waiting for ever."""

    def __init__(self, allotment: Allotment, scratch: Scratch) -> None:
        super().__init__(allotment, scratch)
        self._folder = scratch.folder()
        self.store = Store(self._folder, keep=0)
        self._names = (f"message-{number}" for number in itertools.count())
        self._calls: dict[str, tuple[str, Future[None]]] = {}  # by item: the task, and how it goes
        self._tasks: set[str] = set()
        self._deaths = 0
        self._pool = self._new_pool()

    def close(self) -> None:
        # loky's own `kill_workers` trips over a task that it has not yet queued, and prints a traceback.
        for worker in list((self._pool._processes or {}).values()):
            with suppress(ProcessLookupError):
                os.kill(worker.pid, signal.SIGKILL)
        self._pool.shutdown()

    def _starter(self, task: Task[Any, Any]) -> Callable[[Any, str | None], Outcome]:
        for done in self._tasks - {name for name, _ in self._calls.values()}:
            self.store.drop(done)
            self._tasks.remove(done)
        task_name = self._send(task)
        self._tasks.add(task_name)

        def start(item: Any, _: str | None) -> Outcome:
            self._submit(task_name, name := self._send(item))
            return functools.partial(self._receive, name)

        return start

    def _send(self, value: Any) -> str:
        self.store.put(name := next(self._names), value)
        return name

    def _submit(self, task: str, item: str) -> None:
        try:
            future = self._pool.submit(_run_in_process, self._folder, self.share, task, item)
        except loky.BrokenProcessPool as error:
            future = Future()
            future.set_exception(error)
        self._calls[item] = task, future

    def _receive(self, item: str) -> Any:
        while isinstance(self._calls[item][1].exception(), loky.BrokenProcessPool):
            self._replace_workers()
        self._calls.pop(item)[1].result()
        self._deaths = 0
        self.store.drop(item)
        return self.store.take(f"result-{item}")

    def _replace_workers(self) -> None:
        """One death breaks the whole pool. The blocks are in files, so only the unfinished tasks are lost."""
        self._deaths += 1
        if self._deaths > MOST_DEATHS:
            raise WorkerError(
                "Worker processes keep being killed. If the machine is short of memory, lower memory (--memory)."
            )
        self.close()
        self._pool = self._new_pool()
        for item, (task, future) in list(self._calls.items()):
            if not future.done() or isinstance(future.exception(), loky.BrokenProcessPool):
                self._submit(task, item)

    def _new_pool(self) -> Any:
        return loky.ProcessPoolExecutor(self.size, initializer=_start_process, initargs=(os.getpid(),))


def _start_process(parent: int) -> None:
    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(PARENT_CHECK_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches workers too, but the coordinator stops them
    threading.Thread(target=follow_parent, daemon=True).start()


def _run_in_process(folder: Path, share: int, task: str, item: str) -> None:
    store = Store(folder, keep=0)
    with suppress(Lost):  # it may have finished just before its pool broke
        store.get(f"result-{item}")
        return
    with Watch(INTERPRETER + share // 2).on_this_thread():
        store.put(f"result-{item}", store.get(task)(store, store.get(item)))
