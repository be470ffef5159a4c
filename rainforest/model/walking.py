"""Sending rows down the trees of a model, and averaging or adding the leaves that they reach."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from rainforest.data.codebook import last_at_most
from rainforest.data.keys import Keys
from rainforest.model.header import Header
from rainforest.model.pages import BRANCHES, MIXED_LEAF, ORDERED, Page
from rainforest.model.tree import UNSEEN
from rainforest.runtime.arrays import CACHE_LINE, Array, Record, allocate, batches
from rainforest.runtime.intrinsics import prefetch
from rainforest.runtime.jit import kernel, part
from rainforest.runtime.memory import breathe

TILE_ROWS = 256  # walked together, so that their waits on memory overlap
STRIDE = 4  # steps between looks at which rows have arrived
TREES_AT_ONCE, NODES_AT_ONCE = 32, 1 << 18  # which stay in cache while all the rows walk them
FETCHED_COLUMNS = 100
ARRIVED = -1
LINK_COPIES = 5  # of a row's scores, on their way to being probabilities

Absence = Callable[[slice], Array]  # for some trees x rows, uint8: not 0 where the tree has no say


class Inputs(NamedTuple):
    """The columns that a model tests x rows."""

    keys: Array
    missing: Array  # empty if no value is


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


class Tile(NamedTuple):
    """Scratch memory."""

    members: Array
    ends: Array  # by row in the tile
    rows: Array  # those that are under way
    nodes: Array
    moved: Array


def walking_bytes(header: Header, asked: Asked) -> int:
    """For each row of a batch: its keys, the work on one column, and what it reaches."""
    tested = [header.features[number] for number in header.shape.tested]
    means = header.means if header.link is None else LINK_COPIES * max(header.link.classes, 1)
    reached = 16 + 8 * (means * asked.means + header.shape.trees * asked.leaves)
    return 9 * len(tested) + (160 if any(column.levels is not None for column in tested) else 48) + reached


def inputs_of(rows: int, columns: Iterable[Keys], count: int) -> Inputs:
    keys = allocate((max(count, 1), rows), np.int64)
    missing: Array = np.zeros((0, rows), bool)
    for at, (values, absent) in enumerate(columns):
        keys[at] = values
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
    sums = allocate((rows, header.values * asked.means), np.float64)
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
    shrink: float = 1.0,
    outputs: int = 1,
    absence: Absence | None = None,
) -> Reached:
    """Add the leaves' values, times `shrink`, to `sums`. With several `outputs`, the trees take turns at those."""
    rows = len(sums)
    out = Reached(sums, leaves, np.zeros(rows, np.uint16), np.zeros(rows, np.int32), np.zeros(rows, bool))
    waiting, tile = np.full(rows, ARRIVED), Tile(*np.empty((5, TILE_ROWS + 1), np.uint32))
    for page in pages:
        sizes = np.diff(page.roots.clip(0), append=len(page.steps))
        for near in batches(sizes.clip(NODES_AT_ONCE // TREES_AT_ONCE), NODES_AT_ONCE):
            breathe()
            some = page._replace(roots=page.roots[near], first_tree=page.first_tree + near.start)
            own = slice(some.first_tree, some.first_tree + len(some.roots))
            absent = np.empty((0, rows), np.uint8) if absence is None else absence(own)
            _walk(some, inputs, absent, shrink, outputs, waiting, tile, out)
    return out


@kernel
def _walk(
    page: Page, inputs: Inputs, absent: Array, shrink: float, outputs: int, waiting: Array, tile: Tile, out: Reached
) -> None:
    """`waiting` has each row's node, in a tree that goes on in a later page."""
    is_plain, beyond = len(page.categories) == 0 and len(inputs.missing) == 0, len(page.steps) - 1
    for first in range(0, len(waiting), TILE_ROWS):
        tile.moved[0] = _fetch_keys(inputs.keys, first)
        for tree in range(len(page.roots)):
            root, output, members = page.roots[tree], (page.first_tree + tree) % outputs, 0
            for row in range(uint64(first), uint64(min(first + TILE_ROWS, len(waiting)))):
                node = root + waiting[row] if root < 0 else root
                tile.members[members], tile.rows[members], tile.nodes[members] = row, row, node
                members += 0 <= node < beyond and not (len(absent) and absent[tree, row])
            count = members
            while count:
                for _ in range(STRIDE):
                    if is_plain:
                        _step_by_thresholds(page.steps, inputs.keys, tile, count)
                    else:
                        _step(page, inputs, tile, count, out.unseen)
                count = _drop_arrived(tile, count, first)
            for row in tile.members[:members]:
                node = int64(tile.ends[uint64(row - first)])
                waiting[row] = node - root if node >= beyond else ARRIVED
                if node < beyond:
                    _add_leaf(page, node, shrink, output, row, out)
                    if out.leaves.shape[1]:
                        out.leaves[row, page.first_tree + tree] = node - root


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
def _step_by_thresholds(steps: Array, keys: Array, tile: Tile, count: int) -> None:
    beyond = uint64(len(steps) - 1)
    for at in range(count):
        node = tile.nodes[at]
        step = steps[min(uint64(node), beyond)]
        is_inner = uint32(step["to_child"] != 0)
        goes_right = keys[uint64(step["input"] * is_inner), tile.rows[at]] > step["threshold"]
        reached = uint32(node + step["to_child"] + (uint32(goes_right) & is_inner))
        tile.nodes[at], tile.moved[at] = reached, is_inner
        prefetch(steps, reached)


@part
def _step(page: Page, inputs: Inputs, tile: Tile, count: int, unseen: Array) -> None:
    beyond = uint64(len(page.steps) - 1)
    for at in range(count):
        node, row = tile.nodes[at], tile.rows[at]
        step = page.steps[min(uint64(node), beyond)]
        is_inner = uint32(step["to_child"] != 0)
        branch, is_new = branch_of(page, inputs, node, step, row)
        if is_new:
            unseen[row] = True
        reached = uint32(node + step["to_child"] + branch * is_inner)
        tile.nodes[at], tile.moved[at] = reached, is_inner
        prefetch(page.steps, reached)


@part
def branch_of(page: Page, inputs: Inputs, node: int, step: Record, row: int) -> tuple[int, bool]:
    """With whether the node never saw the row's value. At a leaf the branch is arbitrary."""
    is_inner = step["to_child"] != 0
    column = uint64(step["input"] * is_inner)
    key = inputs.keys[column, row]
    branch, is_new = uint32(key > step["threshold"]), False
    if len(inputs.missing) and inputs.missing[column, row] & is_inner:
        is_new = step["missing"] == UNSEEN
        branch = uint32(page.details[node]["count"] if step["kind"] == BRANCHES else step["missing"])
    elif ORDERED < step["kind"] <= BRANCHES:
        named = page.categories[page.details[node]["start"] :][: page.details[node]["count"]]
        place = last_at_most(named, key << 1 | 1)
        branch, is_new = uint32(place if step["kind"] == BRANCHES else named[place] & 1), named[place] >> 1 != key
    return page.details[node]["heaviest"] if is_new else branch, is_new


@part
def _drop_arrived(tile: Tile, count: int, first_row: int) -> int:
    kept = uint64(0)
    for at in range(count):
        row, node, moved = tile.rows[at], tile.nodes[at], tile.moved[at]
        tile.rows[kept], tile.nodes[kept], tile.ends[uint64(row - first_row)] = row, node, node
        kept += moved
    return int64(kept)


@part
def _add_leaf(page: Page, node: int, shrink: float, output: int, row: int, out: Reached) -> None:
    step = page.steps[uint64(node)]
    out.classes[row] = step["input"]
    out.voters[row] += 1
    if out.means.shape[1]:
        out.means[row, output + step["input"]] += np.int64(step["threshold"]).view(np.float64) * shrink
        if step["kind"] == MIXED_LEAF:
            for lesser in page.shares[page.details[node]["start"] :][: page.details[node]["count"]]:
                out.means[row, lesser["class"]] += lesser["share"] * shrink
