"""Cutting a grown tree back: to a depth, to its best leaves, or to the subtrees that are worth their cost.

A tree comes as stretches of nodes, breadth first. It need not fit in memory.
"""

import array
import bisect
import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from rainforest.grow.worth import Standard
from rainforest.model.shape import Numbering
from rainforest.model.tree import Tree
from rainforest.runtime.arrays import Array
from rainforest.runtime.store import Line, Shelf, Store


class Trim(NamedTuple):
    """Each is None if there is no such cut to make."""

    max_depth: int | None = None
    max_leaves: int | None = None
    standard: Standard | None = None

    def __call__(self, stretches: Iterator[Tree], store: Store) -> Iterator[Tree]:
        """The very same stretches, if there is none."""
        if self.max_depth is not None:
            stretches = to_depth(stretches, self.max_depth)
        if self.max_leaves is not None:
            stretches = to_best_leaves(stretches, self.max_leaves, store)
        return stretches if self.standard is None else to_worthwhile(stretches, self.standard, store)


def to_depth(stretches: Iterable[Tree], max_depth: int) -> Iterator[Tree]:
    for depth, stretch in _by_level(stretches):
        if depth > max_depth:
            return
        nodes = len(stretch.nodes)
        yield stretch if depth < max_depth else stretch.only(np.ones(nodes, bool), np.zeros(nodes, bool))


def to_best_leaves(stretches: Iterable[Tree], most: int, store: Store) -> Iterator[Tree]:
    """The tree that splitting the leaf of greatest gain, again and again, would give. Ties go to the earlier node."""
    numbering, starts = Numbering(), [0]

    def numbered() -> Iterator[tuple[Tree, Array]]:
        for _, stretch in _by_level(stretches):
            starts.append(starts[-1] + len(stretch.nodes))
            yield stretch, numbering(stretch)["first_child"].copy()

    def entry(node: int) -> tuple[float, int, int, int]:
        stretch, firsts = shelf[at := bisect.bisect_right(starts, node) - 1]
        own = stretch.nodes[node - starts[at]]
        return -float(own["gain"]), node, int(firsts[node - starts[at]]), int(own["children"])

    with Shelf(store, numbered()) as shelf:
        waiting, leaves, splits = [entry(0)], 1, array.array("q")
        while waiting and leaves < most:
            _, node, first, children = heapq.heappop(waiting)
            if children and leaves + children - 1 <= most:  # it may have a branch for each category
                splits.append(node)
                leaves += children - 1
                for own in filter(itemgetter(-1), map(entry, range(first, first + children))):
                    heapq.heappush(waiting, own)
        marks = (np.isin(np.arange(start, stop), splits) for start, stop in itertools.pairwise(starts))
        yield from _cut((stretch for stretch, _ in shelf), lambda _: next(marks), store)


def to_worthwhile(stretches: Iterable[Tree], standard: Standard, store: Store) -> Iterator[Tree]:
    """Bottom up, a node's worth becomes that of its best subtree."""

    def appraised(backwards: Iterable[Tree]) -> Iterator[Tree]:
        below = Line(store)
        for stretch in backwards:
            nodes = stretch.nodes.copy()
            owners = np.repeat(np.arange(len(nodes)), nodes["children"])
            own = nodes["worth"] - standard.alpha * (nodes["children"] - 1)
            worths = own + np.bincount(owners, below.take(len(owners))[::-1], len(nodes))
            nodes["worth"] = np.where((nodes["children"] > 0) & (worths > standard.margin), worths, 0)
            below.add(nodes["worth"][::-1])
            yield stretch._replace(nodes=nodes)
        below.take(1)

    with (
        Shelf(store, (own for _, own in _by_level(stretches))) as grown,
        Shelf(store, appraised(reversed(grown))) as shelf,
    ):
        yield from _cut(reversed(shelf), lambda stretch: stretch.nodes["worth"] > 0, store)


def _by_level(stretches: Iterable[Tree]) -> Iterator[tuple[int, Tree]]:
    """The stretches cut so that none spans two levels, with their depths."""
    numbering = Numbering()
    for stretch in stretches:
        depths = numbering(stretch)["depth"]
        for start, stop in itertools.pairwise([*np.flatnonzero(np.diff(depths, prepend=-1)), len(depths)]):
            yield int(depths[start]), stretch.stretch(start, stop)


def _cut(stretches: Iterable[Tree], splits: Callable[[Tree], Array], store: Store) -> Iterator[Tree]:
    """The nodes that the root reaches through those that `splits` marks. No stretch may span two levels."""
    line = Line(store)
    line.add(np.ones(1, bool))
    for stretch in stretches:
        reached = line.take(len(stretch.nodes))
        inner = reached & splits(stretch)
        line.add(np.repeat(inner, stretch.nodes["children"]))
        if reached.any():
            yield stretch.only(reached, inner)
