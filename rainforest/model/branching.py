"""Which leaf of one tree each row of a tile reaches, by following the rows."""

from typing import NamedTuple

from numba import int64, uint32, uint64

from rainforest.data.codebook import last_at_most
from rainforest.model.pages import BRANCHES, ORDERED, Page
from rainforest.model.tree import UNSEEN
from rainforest.runtime.arrays import Array, Record
from rainforest.runtime.intrinsics import prefetch
from rainforest.runtime.jit import part

TILE_ROWS = 256  # walked together, so that their waits on memory overlap
STRIDE = 4  # steps between looks at which rows have arrived


class Inputs(NamedTuple):
    """The columns that a model tests x rows."""

    keys: Array
    missing: Array  # empty if no value is


class Tile(NamedTuple):
    """Scratch memory."""

    members: Array
    ends: Array  # by row in the tile
    rows: Array  # those that are under way
    nodes: Array


@part
def descend(page: Page, inputs: Inputs, tile: Tile, count: int, first: int, unseen: Array) -> None:
    """Take the tile's rows a step at a time, until each has an end."""
    is_plain = len(page.categories) == 0 and len(inputs.missing) == 0
    while count:
        for _ in range(STRIDE):
            if is_plain:
                _step_by_thresholds(page.steps, inputs.keys, tile, count)
            else:
                _step(page, inputs, tile, count, unseen)
        count = _drop_arrived(page.steps, tile, count, first)


@part
def _step_by_thresholds(steps: Array, keys: Array, tile: Tile, count: int) -> None:
    beyond = uint64(len(steps) - 1)
    for at in range(count):
        node = tile.nodes[at]
        step = steps[min(uint64(node), beyond)]
        is_inner = uint32(step["to_child"] != 0)
        goes_right = keys[uint64(step["input"] * is_inner), tile.rows[at]] > step["threshold"]
        reached = uint32(node + step["to_child"] + (uint32(goes_right) & is_inner))
        tile.nodes[at] = reached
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
        tile.nodes[at] = reached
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
def _drop_arrived(steps: Array, tile: Tile, count: int, first_row: int) -> int:
    kept, beyond = uint64(0), uint64(len(steps) - 1)
    for at in range(count):
        row, node = tile.rows[at], tile.nodes[at]
        tile.rows[kept], tile.nodes[kept], tile.ends[uint64(row - first_row)] = row, node, node
        kept += uint64(steps[min(uint64(node), beyond)]["to_child"] != 0)
    return int64(kept)
