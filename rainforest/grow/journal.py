"""All that has been learned of a tree so far. With the shards, it is enough to go on after any loss."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from rainforest.grow.finisher import piece_name
from rainforest.grow.frontier import Frontier
from rainforest.grow.records import Records
from rainforest.model.tree import Tree
from rainforest.runtime.arrays import Array
from rainforest.runtime.store import Keeper, Lost, Store

TOP = 0  # the number of the coordinator's own piece
MOST_TIME_SAVING = 0.1


class Top(NamedTuple):
    """The coordinator's part of the tree."""

    records: Records
    waiting: list[Frontier]


class Entry(NamedTuple):
    """A finished part."""

    roots: Array
    first_piece: int
    stop_piece: int


class Journal:
    """Kept in a checkpoint, or else in a store of the coordinator's own."""

    def __init__(self, store: Keeper) -> None:
        self.entries: list[Entry] = []
        self._born = 0
        self._store = store
        self._next_save = 0.0
        with suppress(Lost):
            while True:
                self.entries.append(store.get(f"part-{len(self.entries)}"))

    @property
    def progress(self) -> tuple[int, int]:
        return self._born, len(self.entries)

    def is_whole(self) -> bool:
        """Whether the finished parts can all be read, and the top that they hang from."""
        try:
            for _ in self._finished_pieces():
                pass
        except Lost:
            return False
        return not self.entries or self.top() is not None

    def top(self) -> Top | None:
        """As last saved, less the nodes that have been finished since."""
        try:
            records, waiting = self._store.get("top")
        except Lost:
            return None
        finished = np.concatenate([np.empty(0, np.int64), *(entry.roots for entry in self.entries)])
        return Top(records.snapshot(), [nodes[~np.isin(nodes.ids, finished)] for nodes in waiting])

    def save_top(self, top: Top, surely: bool = False) -> None:
        if surely or time.monotonic() >= self._next_save:
            began = time.monotonic()
            self._store.put("top", top._replace(records=top.records.snapshot()))
            self._next_save = began + (time.monotonic() - began) / MOST_TIME_SAVING
            self._born = top.records.born

    def save_piece(self, number: int, piece: Tree) -> None:
        self._store.put(piece_name(number), piece)

    def save_part(self, roots: Array, pieces: range) -> None:
        """After its pieces, so that a part counts only once it is whole."""
        entry = Entry(roots.copy(), pieces.start, pieces.stop)
        self._store.put(f"part-{len(self.entries)}", entry)
        self.entries.append(entry)

    def forget_parts(self) -> None:
        """Those of a tree that has been put together. A checkpoint forgets nothing."""
        assert isinstance(self._store, Store)
        for number, entry in enumerate(self.entries):
            for name in (f"part-{number}", *map(piece_name, range(entry.first_piece, entry.stop_piece))):
                self._store.drop(name)
        self.entries = []

    def piece(self, number: int) -> Tree:
        return self._store.get(piece_name(number))

    def pieces(self) -> Iterator[Tree]:
        yield self.piece(TOP)
        yield from self._finished_pieces()

    def _finished_pieces(self) -> Iterator[Tree]:
        for entry in self.entries:
            yield from map(self.piece, range(entry.first_piece, entry.stop_piece))
