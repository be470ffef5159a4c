"""Where tasks leave values for later tasks, by name: in memory while they fit, and else in files."""

import os
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from rainforest.runtime.arrays import Array
from rainforest.runtime.frames import file_contents, from_contents, open_contents, to_frames
from rainforest.runtime.scratch import no_scratch

PART_BYTES = 100  # of an array, beside its items
MOST_LOSSES = 5  # in a row, with nothing done between, before a job gives up


class Lost(Exception):
    """A stored value is gone, with the worker that had it. All of them can be made again from the shards."""


class Stretch(NamedTuple):
    """Some bytes of a stored array."""

    site: str
    name: str
    start: int
    stop: int


class Keeper(Protocol):
    """What a store and a checkpoint have in common."""

    def put(self, name: str, value: Any) -> object: ...

    def get(self, name: str) -> Any: ...


class Store:
    """The store of one *site*: a process with its threads, or processes that share a folder and keep nothing."""

    site = ""

    def __init__(self, folder: Path | Callable[[], Path], keep: int) -> None:
        self.room = keep  # the bytes that it may yet keep in memory
        self._place = folder
        self._folder = None if callable(folder) else folder
        self._kept: dict[str, tuple[Any, int]] = {}
        self._keeping = threading.Lock()

    def put(self, name: str, value: Any, borrowed: bool = False) -> int:
        """Returns the bytes that it spilled. A value that was `borrowed` overwrites its file, which is much faster."""
        size = _size_of(value)
        with self._keeping:
            self.room += self._kept.pop(name, (None, 0))[1]
            if fits := size < self.room:
                self._kept[name] = value, size
                self.room -= size
        if fits or not borrowed:
            self._unlink(name)
        if not fits:
            self._write(name, to_frames(value))
        return 0 if fits else size

    def get(self, name: str) -> Any:
        """A spilled value counts as resident for as long as the caller holds any of it."""
        return self._load(name, copy=False)

    def borrow(self, name: str) -> Any:
        """A value to change and put back. If it was spilled, this is a copy, and a kill leaves the file whole."""
        return self._load(name, copy=True)

    def take(self, name: str) -> Any:
        value = self.get(name)
        self.drop(name)
        return value

    def drop(self, name: str) -> None:
        with self._keeping:
            self.room += self._kept.pop(name, (None, 0))[1]
        self._unlink(name)

    def read(self, stretches: Sequence[Stretch]) -> Iterator[Array]:
        """The bytes of each stretch, wherever it is."""
        return (self.get(name)[start:stop] for _, name, start, stop in stretches)

    def fetch(self, site: str, name: str) -> Any:
        """A tuple of arrays, wherever it is."""
        return self.get(name)

    def close(self) -> None:
        """Let go of the values in memory. The files go with their folder."""
        self._kept.clear()

    def _load(self, name: str, copy: bool) -> Any:
        if (kept := self._kept.get(name)) is not None:
            return kept[0]
        if self._folder is not None:
            with suppress(FileNotFoundError):
                return from_contents(open_contents(self._folder / name, copy))
        raise Lost(name)

    def _write(self, name: str, frames: list[memoryview]) -> None:
        self._folder = self._place() if callable(self._place) else self._place
        final, unfinished = self._folder / name, self._folder / f"{name}.{threading.get_native_id()}"
        try:
            with suppress(FileNotFoundError):
                final.rename(unfinished)
            with open(os.open(unfinished, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.writelines(file_contents(frames))
            unfinished.rename(final)
        except OSError as error:
            raise no_scratch(self._folder.parent, error) from None

    def _unlink(self, name: str) -> None:
        if self._folder is not None:
            with suppress(FileNotFoundError):
                os.unlink(self._folder / name)


def _size_of(value: Any) -> int:
    """The commonest values need no pickling to tell."""
    parts = value if isinstance(value, tuple) else (value,)
    if all(isinstance(part, np.ndarray | int) for part in parts):
        return sum(getattr(part, "nbytes", 0) + PART_BYTES for part in parts)
    return sum(map(len, to_frames(value)))


class Shelf:
    """Values in a store, to go through more than once, or backwards."""

    def __init__(self, store: Store, values: Iterable[Any]) -> None:
        self._store = store
        self._names: list[str] = []
        prefix = secrets.token_hex(6)
        for number, value in enumerate(values):
            self._names.append(f"shelf-{prefix}-{number}")
            store.put(self._names[-1], value)

    def __iter__(self) -> Iterator[Any]:
        return map(self._store.get, self._names)

    def __getitem__(self, number: int) -> Any:
        return self._store.get(self._names[number])

    def __reversed__(self) -> Iterator[Any]:
        return map(self._store.get, reversed(self._names))

    def __enter__(self) -> Shelf:
        return self

    def __exit__(self, *_: object) -> None:
        for name in self._names:
            self._store.drop(name)


class Line:
    """The rows of arrays, first in and first out. Those that wait are in a store."""

    def __init__(self, store: Store) -> None:
        self._store, self._prefix, self._added = store, secrets.token_hex(6), 0
        self._waiting: deque[str] = deque()
        self._front = np.empty(0)

    def add(self, rows: Array) -> None:
        if len(rows):
            self._added += 1
            self._waiting.append(f"line-{self._prefix}-{self._added}")
            self._store.put(self._waiting[-1], np.ascontiguousarray(rows))

    def take(self, count: int) -> Array:
        """There must be so many."""
        parts = []
        while count > len(self._front):
            parts += [self._front] * bool(len(self._front))
            count -= len(self._front)
            self._front = self._store.take(self._waiting.popleft())
        taken, self._front = self._front[:count], self._front[count:]
        return np.concatenate([*parts, taken])
