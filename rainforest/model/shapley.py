"""Exact Shapley values of trees, in which a column that is left out sends a row down all branches, in the shares that
the training rows took (Lundberg et al. 2020).

For a leaf, let z[j] be the product of the shares on its path of the branches that test column j, and let s[j] be 1 if
a row takes all of those, or else 0. With the *factor* f[j](t) = z[j] (1 - t) + s[j] t, the leaf gives column i

    value * integral from 0 to 1 of (s[i] - z[i]) / f[i](t) * product of all f[j](t) dt.

That is a polynomial, which a few Gauss-Legendre *points* integrate exactly. One visit to each node serves a tile of
rows: products go down, and their sums over the leaves come back up. A branch that tests a column again corrects what
the earlier one will add for the leaves below.
"""

from typing import NamedTuple

import numpy as np

from rainforest.model.branching import Inputs, branch_of
from rainforest.model.pages import Page
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part


class Trees(NamedTuple):
    page: Page
    children: Array  # by node, how many
    shares: Array  # of its parent's rows
    values: Array  # nodes x some outputs
    turns: int  # tree t starts at output t % turns
    points: Array
    point_weights: Array


class Trail(NamedTuple):
    """By depth, from the root to the node in hand. z and s are of the column that its parent tests; 1 at the root."""

    nodes: Array
    visited: Array  # how many of its children
    earlier: Array  # the depth that last had that column's z and s
    z: Array
    s: Array  # x rows
    branches: Array  # x rows
    products: Array  # x points x rows
    sums: Array  # x outputs x points x rows
    latest: Array  # by input, the depth that has its z and s


def make_trail(depth: int, inputs: int, outputs: int, points: int, rows: int) -> Trail:
    def by_depth(dtype: type, *shape: int) -> Array:
        return np.ones((depth + 1, *shape), dtype)

    places = (
        by_depth(int),
        by_depth(int),
        by_depth(int),
        by_depth(float),
        by_depth(bool, rows),
        by_depth(np.uint32, rows),
    )
    return Trail(*places, by_depth(float, points, rows), by_depth(float, outputs, points, rows), np.zeros(inputs, int))


@kernel
def add_shapley_values(
    trees: Trees, roots: tuple[int, int], inputs: Inputs, first_row: int, trail: Trail, out: Array
) -> None:
    """Add those of some trees, for a tile of rows, to `out`: inputs x outputs x the tile's rows."""
    rows = min(out.shape[2], inputs.keys.shape[1] - first_row)
    for tree in range(roots[0], roots[1]):
        depth, trail.nodes[0], is_new = 0, trees.page.roots[tree], True
        while depth >= 0:
            if is_new:
                _arrive(trees, inputs, first_row, rows, trail, depth)
            is_new = trail.visited[depth] < trees.children[trail.nodes[depth]]
            if is_new:
                _descend(trees, rows, trail, depth)
            elif depth:
                _ascend(trees, rows, trail, depth, tree % trees.turns, out)
            depth += 1 if is_new else -1


@part
def _arrive(trees: Trees, inputs: Inputs, first_row: int, rows: int, trail: Trail, depth: int) -> None:
    node, trail.visited[depth] = trail.nodes[depth], 0
    for row in range(rows if trees.children[node] else 0):
        trail.branches[depth, row] = branch_of(trees.page, inputs, node, trees.page.steps[node], first_row + row)[0]
    for output in range(trees.values.shape[1]):
        value = 0.0 if trees.children[node] else trees.values[node, output]
        for point in range(len(trees.points)):
            sums, products = trail.sums[depth, output, point], trail.products[depth, point]
            for row in range(rows):
                sums[row] = value * products[row]


@part
def _descend(trees: Trees, rows: int, trail: Trail, depth: int) -> None:
    """To the next child of the node at this depth."""
    step, branch, below = trees.page.steps[trail.nodes[depth]], trail.visited[depth], depth + 1
    child, earlier = trail.nodes[depth] + step["to_child"] + branch, trail.latest[step["input"]]
    trail.visited[depth], trail.nodes[below], trail.earlier[below] = branch + 1, child, earlier
    trail.latest[step["input"]], trail.z[below] = below, trail.z[earlier] * trees.shares[child]
    s, old_s, branches = trail.s[below], trail.s[earlier], trail.branches[depth]
    for row in range(rows):
        s[row] = old_s[row] & (branches[row] == branch)
    for point, t in enumerate(trees.points):
        old, left = trail.z[earlier] * (1 - t) + t, trail.z[below] * (1 - t)
        follows, leaves, has_left = (left + t) / old, left / old, trees.shares[child]  # new factors over old ones
        products, above = trail.products[below, point], trail.products[depth, point]
        for row in range(rows):
            products[row] = above[row] * _choose(s[row], old_s[row], follows, leaves, has_left)


@part
def _ascend(trees: Trees, rows: int, trail: Trail, depth: int, first_output: int, out: Array) -> None:
    """From a node whose sums are complete."""
    column, earlier = trees.page.steps[trail.nodes[depth - 1]]["input"], trail.earlier[depth]
    z, old_z, s, old_s = trail.z[depth], trail.z[earlier], trail.s[depth], trail.s[earlier]
    trail.latest[column] = earlier
    for point, t in enumerate(trees.points):
        old, weight = (1 - old_z) / (old_z * (1 - t) + t), trees.point_weights[point]
        follows, leaves = weight * ((1 - z) / (z * (1 - t) + t) - old), weight * (-1 / (1 - t) - old)
        for output in range(trees.values.shape[1]):
            sums, above = trail.sums[depth, output, point], trail.sums[depth - 1, output, point]
            own = out[column, first_output + output]
            for row in range(rows):
                own[row] += sums[row] * _choose(s[row], old_s[row], follows, leaves, 0.0)
                above[row] += sums[row]


@part
def _choose(s: bool, old_s: bool, follows: float, leaves: float, has_left: float) -> float:
    """For a row that still follows the path in this column, that leaves it here, or that has left it before."""
    unless_following = leaves if old_s else has_left
    return follows if s else unless_following
