"""Cutting a grown tree back: to a depth, to its best leaves, or to the subtrees that are worth their cost.

A tree comes as stretches of nodes, breadth first, each within one level. It need not fit in memory.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from rainforest.grow.worth import Standard
from rainforest.model.tree import Tree
from rainforest.runtime.arrays import Array, offsets
from rainforest.runtime.store import Line, Shelf, Store


def to_depth(stretches: Iterable[Tree], max_depth: int) -> Iterator[Tree]:
    depth, left_in_level, in_next_level = 0, 1, 0
    for stretch in stretches:
        nodes = len(stretch.nodes)
        yield stretch if depth < max_depth else stretch.only(np.ones(nodes, bool), np.zeros(nodes, bool))
        left_in_level, in_next_level = left_in_level - nodes, in_next_level + int(stretch.nodes["children"].sum())
        if left_in_level == 0:
            depth, left_in_level, in_next_level = depth + 1, in_next_level, 0
        if depth > max_depth:
            return


def to_best_leaves(stretches: Iterable[Tree], most: int, store: Store) -> Iterator[Tree]:
    """The tree that splitting the leaf of greatest gain, again and again, would give. Ties go to the earlier node."""
    with Shelf(store, stretches) as shelf:
        gains, children = (np.concatenate([own.nodes[name].copy() for own in shelf]) for name in ("gain", "children"))
        firsts, splits = 1 + offsets(children), np.zeros(len(gains), bool)
        waiting, leaves = [(0.0, 0)] * bool(children[0]), 1
        while waiting and leaves < most:
            _, node = heapq.heappop(waiting)
            if leaves + children[node] - 1 > most:  # it has a branch for each category
                continue
            splits[node], leaves = True, leaves + children[node] - 1
            for child in range(firsts[node], firsts[node + 1]):
                if children[child]:
                    heapq.heappush(waiting, (-gains[child], child))
        line = Line(store)
        line.add(splits)
        yield from _cut(shelf, lambda stretch: line.take(len(stretch.nodes)), store)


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

    with Shelf(store, stretches) as grown, Shelf(store, appraised(reversed(grown))) as shelf:
        yield from _cut(reversed(shelf), lambda stretch: stretch.nodes["worth"] > 0, store)


def _cut(stretches: Iterable[Tree], splits: Callable[[Tree], Array], store: Store) -> Iterator[Tree]:
    """The nodes that the root reaches through those that `splits` marks."""
    line = Line(store)
    line.add(np.ones(1, bool))
    for stretch in stretches:
        reached = line.take(len(stretch.nodes))
        inner = reached & splits(stretch)
        line.add(np.repeat(inner, stretch.nodes["children"]))
        if reached.any():
            yield stretch.only(reached, inner)
