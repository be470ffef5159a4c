"""Sending rows down the trees of a model, and averaging or adding the leaves that they reach."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from rainforest.data.keys import Keys
from rainforest.model.branching import TILE_ROWS, Inputs, Tile, descend
from rainforest.model.header import Header
from rainforest.model.pages import MIXED_LEAF, UNFINISHED, Page
from rainforest.model.sweeping import rank_keys, sweep
from rainforest.runtime.arrays import CACHE_LINE, Array, allocate, batches
from rainforest.runtime.jit import kernel, part
from rainforest.runtime.memory import breathe

LEAST_SWEPT_ROWS = 64
TREES_AT_ONCE, NODES_AT_ONCE = 32, 1 << 18  # which stay in cache while all the rows walk them
FETCHED_COLUMNS = 100
ARRIVED = -1
LINK_COPIES = 5  # of a row's scores, on their way to being probabilities
NO_ROWS = Inputs(np.zeros((1, 0), np.int64), np.zeros((0, 0), bool))
NO_RANKS = np.zeros((0, TILE_ROWS), np.uint16)

type Absence = Callable[[slice], Array]  # for some trees x rows, uint8: not 0 where the tree has no say


class Asked(NamedTuple):
    means: bool = False
    leaves: bool = False


class Reached(NamedTuple):
    """By row. What was not asked for has no columns."""

    means: Array  # rows x the header's
    leaves: Array  # rows x trees
    classes: Array  # the heaviest in the last tree's leaf
    voters: Array
    unseen: Array  # whether it brought a node a category that was new to it, or its first missing value


def walking_bytes(header: Header, asked: Asked) -> int:
    """For each row of a batch: its keys and ranks, the work on one column, and what it reaches."""
    tested = [header.features[number] for number in header.shape.tested]
    means = header.means_per_row if header.link is None else LINK_COPIES * max(header.link.classes, 1)
    reached = 16 + 8 * (means * asked.means + header.shape.trees * asked.leaves)
    return 11 * len(tested) + (160 if any(column.levels is not None for column in tested) else 48) + reached


def inputs_of(rows: int, columns: int, read: Callable[[int, Array], Keys]) -> Inputs:
    """`read` gives a column's keys, and may save a copy by writing them to the room that it is offered."""
    keys = allocate((max(columns, 1), rows), np.int64)
    missing: Array = np.zeros((0, rows), bool)
    for at, room in enumerate(keys[:columns]):
        values, absent = read(at, room)
        if values is not room:
            room[:] = values
        if absent is not None and absent.any():
            missing = missing if len(missing) else np.zeros(keys.shape, bool)
            missing[at] = absent
    return Inputs(keys, missing)


def walk(
    header: Header, pages: Iterable[Page], inputs: Inputs, asked: Asked, absence: Absence | None = None
) -> Reached:
    rows, trees, link = inputs.keys.shape[1], header.shape.trees, header.link
    leaves = allocate((rows, trees * asked.leaves), np.int64)
    if link is not None and asked.means:
        out = add_leaves(pages, inputs, link.start(rows), leaves, outputs=len(link.base))
        return out._replace(means=link.means(out.means))
    sums = allocate((rows, header.values_per_node * asked.means), np.float64)
    sums.fill(0)
    shrink = 0.5 ** (trees - 1).bit_length()  # so that no sum overflows
    out = add_leaves(pages, inputs, sums, leaves, shrink, absence=absence)
    if asked.means and trees > 1:
        sums /= (np.maximum(out.voters, 1) * shrink)[:, None]
    return out


def add_leaves(
    pages: Iterable[Page],
    inputs: Inputs,
    sums: Array,
    leaves: Array,
    shrink: float | None = None,
    outputs: int = 1,
    absence: Absence | None = None,
) -> Reached:
    """Add the leaves' values to `sums`: times `shrink` for a vote, or else as boosted trees, which take turns at the
    `outputs`."""
    rows = len(sums)
    voters = rows * (shrink is not None)
    out = Reached(sums, leaves, np.zeros(voters, np.uint16), np.zeros(voters, np.int32), np.zeros(rows, bool))
    waiting, tile = np.empty(rows, np.int64), np.empty((len(Tile._fields), TILE_ROWS + 8), np.uint32)
    waiting.fill(ARRIVED)
    for page in pages:
        sweeps = len(page.cut_starts) > 0 and absence is None and rows >= LEAST_SWEPT_ROWS
        ranks = allocate((len(page.cut_starts), TILE_ROWS), np.uint16) if sweeps else NO_RANKS
        for some in _in_groups(page, NODES_AT_ONCE if sweeps else TREES_AT_ONCE) if rows > TILE_ROWS else [page]:
            breathe()
            own = slice(some.first_tree, some.first_tree + len(some.roots))
            absent = np.empty((0, rows), np.uint8) if absence is None else absence(own)
            _walk(some, inputs, absent, shrink or 1.0, outputs, waiting, tile, ranks, out)
    return out


def _in_groups(page: Page, most_trees: int) -> Iterator[Page]:
    sizes = np.diff(page.roots.clip(0), append=len(page.steps))
    ends = [*page.roots.tolist(), page.end]
    for near in batches(sizes.clip(NODES_AT_ONCE // most_trees), NODES_AT_ONCE):
        yield page._replace(roots=page.roots[near], first_tree=page.first_tree + near.start, end=ends[near.stop])


@kernel
def _walk(
    page: Page,
    inputs: Inputs,
    absent: Array,
    shrink: float,
    outputs: int,
    waiting: Array,
    room: Array,
    ranks: Array,
    out: Reached,
) -> None:
    """`waiting` has each row's node, in a tree that goes on in a later page. With room for `ranks`, whole trees are
    swept; its last row is for the nodes."""
    tile, beyond = Tile(room[0], room[1], room[2], room[3]), len(page.steps) - 1
    for first in range(0, len(waiting), TILE_ROWS):
        rows = min(TILE_ROWS, len(waiting) - first)
        if len(ranks):
            rank_keys(page, inputs, first, rows, ranks)
        else:
            tile.ends[-1] = _fetch_keys(inputs.keys, first)
        for tree in range(len(page.roots)):
            root, number = page.roots[tree], page.first_tree + tree
            size = _size_if_whole(page, tree)
            if len(ranks) and size:
                sweep(page, inputs, ranks, root, size, first, ranks[-1], out.unseen[first : first + rows])
                _add_leaves(page, root, number, shrink, number % outputs, first, ranks[-1, :rows], out)
                continue
            members = 0
            for row in range(uint64(first), uint64(first + rows)):
                node = root + waiting[row] if root < 0 else root
                tile.members[members], tile.rows[members], tile.nodes[members] = row, row, node
                members += 0 <= node < beyond and not (len(absent) and absent[tree, row])
            descend(page, inputs, tile, members, first, out.unseen)
            for row in tile.members[:members]:
                node = int64(tile.ends[uint64(row - first)])
                waiting[row] = node - root if node >= beyond else ARRIVED
                if node < beyond:
                    _add_leaf(page, node, root, number, shrink, number % outputs, row, out)


@part
def _size_if_whole(page: Page, tree: int) -> int:
    """Else 0."""
    stop = page.roots[tree + 1] if tree + 1 < len(page.roots) else page.end
    return stop - page.roots[tree] if page.roots[tree] >= 0 and stop != UNFINISHED else 0


@part
def _fetch_keys(keys: Array, first_row: int) -> int:
    """Memory gives a tile's keys in order far sooner than in the order of the walk, unless few will be read. The
    processor would drop so many prefetches, so these are reads, and the caller must store what they come to."""
    read = 0
    for column in range(len(keys) if len(keys) <= FETCHED_COLUMNS else 0):
        for row in range(first_row, min(first_row + TILE_ROWS, keys.shape[1]), CACHE_LINE // 8):
            read ^= keys[column, row]
    return read


@part
def _add_leaves(
    page: Page, root: int, tree: int, shrink: float, output: int, first: int, nodes: Array, out: Reached
) -> None:
    if out.means.shape[1] and not (len(out.voters) or out.leaves.shape[1]):  # as in boosting
        steps, scores = page.steps[root:], out.means[first:]
        for at in range(len(nodes)):
            scores[at, output] += np.int64(steps[nodes[at]]["threshold"]).view(np.float64)
        return
    for at in range(len(nodes)):
        _add_leaf(page, root + nodes[at], root, tree, shrink, output, first + at, out)


@part
def _add_leaf(page: Page, node: int, root: int, tree: int, shrink: float, output: int, row: int, out: Reached) -> None:
    step = page.steps[uint64(node)]
    if out.leaves.shape[1]:
        out.leaves[row, tree] = node - root
    if len(out.voters):
        out.classes[row] = step["input"]
        out.voters[row] += 1
    if out.means.shape[1]:
        out.means[row, output + step["input"]] += np.int64(step["threshold"]).view(np.float64) * shrink
        if step["kind"] == MIXED_LEAF:
            for lesser in page.shares[page.details[node]["start"] :][: page.details[node]["count"]]:
                out.means[row, lesser["class"]] += lesser["share"] * shrink
