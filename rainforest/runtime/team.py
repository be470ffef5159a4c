"""The workers of one run. Threads, processes and clusters extend these classes."""

import functools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, Protocol

from rainforest.runtime.arrays import Array
from rainforest.runtime.budget import Allotment, Need
from rainforest.runtime.memory import Watch, breathe
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Store


class AtSite(Protocol):
    @property
    def site(self) -> str: ...


type Task[Item, Result] = Callable[[Store, Item], Result]
type Outcome = Callable[[], Any]  # waits for a task, and returns its result or raises its error


class Crew:
    """Runs tasks. Each gets the store of the site where it runs. This crew is just the caller's own thread."""

    def __init__(self, store: Store, workers: int = 1) -> None:
        self.store = store  # the caller's
        self.sites = {store.site: workers}  # the workers at each

    @property
    def size(self) -> int:
        return sum(self.sites.values())

    def map[Item, Result](
        self, task: Task[Item, Result], items: Iterable[Item], at: Iterable[str | None] | None = None, ahead: int = 4
    ) -> Iterator[Result]:
        """The task's result for each item, in order, with at most `ahead` for each worker in hand.

        `at` has the site of each item that needs one.
        """
        pending: deque[Outcome] = deque()
        start = self._starter(task)
        for item, site in zip(items, at or repeat(None), strict=False):
            pending.append(start(item, site))
            if len(pending) == ahead * self.size:
                yield self._result(pending.popleft())
        while pending:
            yield self._result(pending.popleft())

    def visit[Held: AtSite, Result](
        self, task: Task[Held, Result], items: Sequence[Held], ahead: int = 4
    ) -> Iterator[Result]:
        """`map`, for items that know their sites."""
        return self.map(task, items, [item.site for item in items], ahead)

    def total[Item, Result](
        self, task: Task[Item, Result], items: Sequence[Item], at: Sequence[str], add: Callable[[Any, Any], Result]
    ) -> Result:
        """The task's results, added up. `add` may change its first argument."""
        return functools.reduce(add, self.map(task, items, at))

    def sum[Item](self, task: Task[Item, Array], items: Sequence[Item], at: Sequence[str]) -> Array:
        """The total of contiguous arrays."""
        return self.total(task, items, at, operator.iadd)

    @property
    def helpers(self) -> int:
        """How many threads can `help` at once."""
        return 1

    def help[Result](self, function: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
        """Like `map`, for the caller's own work: it stays in this process, with any workers that share its memory."""
        return list(map(function, *arguments, strict=False))

    def take(self, site: str, name: str) -> Any:
        """Move a value from a site's store to the coordinator."""
        return self.store.take(name)

    def everywhere(self, errand: Callable[[Store], Any]) -> None:
        """Do a quick job on the store of each site."""
        errand(self.store)

    @property
    def room(self) -> int:
        """The bytes that each site can yet keep in memory, for all its workers to use."""
        return self.store.room

    def _starter[Item, Result](self, task: Task[Item, Result]) -> Callable[[Item, str | None], Outcome]:
        return lambda item, _: functools.partial(task, self.store, item)

    def _result(self, outcome: Outcome) -> Any:
        breathe()
        return outcome()


class Team(Crew):
    """A crew with a budget: the coordinator and each worker may use `share` bytes."""

    def __init__(self, allotment: Allotment, scratch: Scratch) -> None:
        super().__init__(Store(scratch.folder, allotment.keep), allotment.staff.workers)
        self.allotment, self.scratch = allotment, scratch
        self.share = allotment.share
        self.watch = Watch(allotment.high_water)

    def require_files(self, files: Sequence[Any]) -> None:
        """Refuse now if some worker sees other files than the coordinator. On one machine, none can."""

    def require_memory(self, need: Need) -> None:
        if not self.allotment.meets(need):
            raise Outgrown(need)

    def require_space(self, least: int, most: int) -> None:
        """Refuse now if the stores cannot take the least that the job will add to them."""
        self.scratch.require(least - self.store.room, most - self.store.room)


class Outgrown(Exception):
    """The data has turned out to need more than the budget was divided for."""

    def __init__(self, need: Need) -> None:
        self.need = need
