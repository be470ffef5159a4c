"""Joining the pieces of a tree, breadth first, a stretch of nodes at a time. The tree need not fit in memory."""

from collections.abc import Callable, Iterator

import numpy as np

from rainforest.grow.records import HANDED_ON
from rainforest.model.file import GROUP_BYTES, node_bytes
from rainforest.model.tree import NODE, Tree
from rainforest.runtime.arrays import Array, batches, offsets, runs
from rainforest.runtime.jit import kernel
from rainforest.runtime.memory import breathe
from rainforest.runtime.store import Line, Store

PIECE, PLACE = 0, 1  # an address: the number of a piece, and a node's place in it
STRETCH_NODES = 1 << 15

type Pieces = Callable[[int], Tree]


def breadth_first(pieces: Pieces, top: int, root: int, width: int, store: Store) -> Iterator[Tree]:
    """Consecutive stretches of the tree whose root has this place in piece `top`, with `width` values for each node.

    The addresses of the nodes that are next in line wait in the store.
    """
    line, waiting = Line(store), 1
    line.add(np.array([[top, root]]))
    while waiting:
        addresses = line.take(min(waiting, STRETCH_NODES))
        if waiting == 1:  # all the rest hangs from this node, and may be in its piece
            piece = pieces(int(addresses[0, PIECE]))
            order = np.empty(len(piece.nodes), np.int64)
            if count := _order(piece.nodes, addresses[0, PLACE], order):
                yield from _stretches_of(piece, order[:count])
                return
        nodes, category_counts = _look_up(pieces, addresses)
        for some in batches(node_bytes(width, category_counts), GROUP_BYTES):
            yield _with_details(pieces, addresses[some], nodes[some], width, offsets(category_counts[some]))
        children = addresses.repeat(nodes["children"], axis=0)
        firsts = nodes["first_child"].astype(np.int64)
        children[:, PLACE] = runs(firsts, firsts + nodes["children"])
        for start in range(0, len(children), STRETCH_NODES):
            line.add(children[start : start + STRETCH_NODES].copy())
        waiting += len(children) - len(addresses)


@kernel
def _order(nodes: Array, root: int, out: Array) -> int:
    """Write the places of a subtree's nodes, breadth first. Returns how many, or 0 if it goes on in other pieces."""
    out[0], done, count = root, 0, 1
    while done < count:
        node = nodes[out[done]]
        if node["feature"] == HANDED_ON:
            return 0
        for child in range(node["children"]):
            out[count + child] = node["first_child"] + child
        done, count = done + 1, count + node["children"]
    return count


def _stretches_of(piece: Tree, order: Array) -> Iterator[Tree]:
    category_counts = np.diff(piece.category_starts)[order]
    for some in batches(node_bytes(piece.values.shape[1], category_counts), GROUP_BYTES):
        yield piece.take(order[some])


def _look_up(pieces: Pieces, addresses: Array) -> tuple[Array, Array]:
    """The nodes, and how many categories each names. Addresses of nodes that were handed on are put right."""
    nodes, category_counts = np.empty(len(addresses), NODE), np.empty(len(addresses), np.int64)
    sought = np.arange(len(addresses))
    while len(sought):
        for piece, own, places in _by_piece(pieces, addresses[sought]):
            nodes[sought[own]] = piece.nodes.take(places)
            category_counts[sought[own]] = piece.category_starts[places + 1] - piece.category_starts[places]
        sought = sought[nodes["feature"][sought] == HANDED_ON]
        addresses[sought, PIECE], addresses[sought, PLACE] = nodes["threshold"][sought], nodes["first_child"][sought]
    return nodes, category_counts


def _with_details(pieces: Pieces, addresses: Array, nodes: Array, width: int, starts: Array) -> Tree:
    tree = Tree(
        nodes, np.empty((len(nodes), width)), starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int8)
    )
    for piece, own, places in _by_piece(pieces, addresses):
        tree.values[own] = piece.values.take(places, axis=0)
        if len(tree.categories):
            there, here = (
                runs(piece.category_starts[places], piece.category_starts[places + 1]),
                runs(starts[own], starts[own + 1]),
            )
            tree.categories[here], tree.branches[here] = piece.categories[there], piece.branches[there]
    return tree


def _by_piece(pieces: Pieces, addresses: Array) -> Iterator[tuple[Tree, Array, Array]]:
    """Each piece in turn, with the positions of its addresses and their places in it."""
    order = np.argsort(addresses[:, PIECE], kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(addresses[order, PIECE])) + 1):
        breathe()
        yield pieces(int(addresses[own[0], PIECE])), own, addresses[own, PLACE]
