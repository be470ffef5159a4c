"""The workers of one run, on joblib's threads or processes."""

import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import joblib
from joblib.parallel import LokyBackend, ThreadingBackend

from rainforest.runtime.store import MemoryStore, Store, folder_store

Item = TypeVar("Item")
Result = TypeVar("Result")


class Team:
    """Runs tasks, and holds the store that they share.

    Tasks go straight to joblib's back end. `Parallel` itself polls for results every 10 ms, which is as long as a
    whole pass, and it would run ahead of a slow consumer without limit.
    """

    def __init__(self, size: int, store: Store, backend: Any = None) -> None:
        self.size = size
        self.store = store
        self._backend = backend
        # With more tasks than its own queue holds, loky trips over them when it is stopped.
        self._most_pending = size * (2 if isinstance(backend, LokyBackend) else 4)

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The task's result for each item, in order, with only a few computed ahead."""
        if self._backend is None:
            yield from map(task, items)
            return
        pending: deque[SimpleQueue[Any]] = deque()
        for item in items:
            pending.append(SimpleQueue())
            self._backend.submit(partial(task, item), callback=pending[-1].put)
            if len(pending) == self._most_pending:
                yield self._backend.retrieve_result_callback(pending.popleft().get())
        while pending:
            yield self._backend.retrieve_result_callback(pending.popleft().get())


@contextmanager
def open_team(n_jobs: int = -1, backend: str = "threads", scratch: str | None = None) -> Iterator[Team]:
    """Start the workers, and stop them and clear their store however the block ends."""
    workers = (ThreadingBackend if backend == "threads" else LokyBackend)(nesting_level=0)
    size = workers.effective_n_jobs(n_jobs)
    if size == 1:
        yield Team(1, MemoryStore())
        return
    with ExitStack() as stack:
        store: Store = MemoryStore() if backend == "threads" else stack.enter_context(folder_store(scratch))
        # Ctrl-C reaches workers too. One that died of it halfway through a reply would leave loky waiting for ever.
        deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        stack.enter_context(joblib.Parallel(size, workers, max_nbytes=None, **({} if backend == "threads" else deaf)))
        try:
            yield Team(size, store, workers)
        except BaseException:
            workers.abort_everything(ensure_ready=False)
            raise
