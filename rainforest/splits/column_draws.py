"""The columns that a forest's node may split on.

A node shuffles all columns by a hash of its path, and takes them in rounds of `max_features`, until a round has a
legal split. Of equal gains, the column that was drawn first wins, so that no column is favoured.
"""

import numpy as np
from numba import int64, uint64

from rainforest.runtime.arrays import Array
from rainforest.runtime.hashing import mix
from rainforest.runtime.jit import kernel, part

BRANCHES = 2  # `child_path` adds these to a path, and the draws add the numbers that follow


@part
def shuffle(path: int, order: Array, start: int, stop: int) -> None:
    """Draw order[start:stop] from the columns that are left behind them."""
    for at in range(start, stop):
        chance = mix(path + uint64(BRANCHES + at)) >> uint64(32)
        other = at + int64(chance * uint64(len(order) - at) >> uint64(32))
        order[at], order[other] = order[other], order[at]


@part
def unshuffle(order: Array, drawn: int) -> None:
    """Put the columns back in their order, at the cost of those drawn only."""
    for at in range(drawn):
        if order[at] >= drawn:
            order[order[at]] = order[at]
        order[at] = at


def places_in_draw(paths: Array, columns: int) -> Array:
    """For nodes x columns: how many columns are drawn before it."""
    places = np.empty((len(paths), columns), np.int32)
    _find_places(paths, np.arange(columns), places)
    return places


@kernel
def _find_places(paths: Array, order: Array, out: Array) -> None:
    for node in range(len(paths)):
        shuffle(paths[node], order, 0, len(order))
        for at in range(len(order)):
            out[node, order[at]] = at
        unshuffle(order, len(order))


def first_of_the_best(gains: Array, paths: Array) -> Array:
    """From nodes x columns of gains, each node's column."""
    columns = gains.shape[1]
    return np.where(gains == gains.max(axis=1, keepdims=True), places_in_draw(paths, columns), columns).argmin(axis=1)


@part
def child_path(path: int, branch: int) -> int:
    return mix(path + uint64(branch))
