"""The top of a tree as rules, in the columns' own names and values. The rest of a large tree is never read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rainforest.data.schema import Column, family
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.shape import Numbering
from rainforest.model.table import node_table
from rainforest.model.tree import Tree, join_stretches
from rainforest.runtime.arrays import Array

MAX_LEVELS = 20
MAX_BRANCHES = 30
MAX_CATEGORIES = 6
MAX_CLASSES = 3


class Rule(NamedTuple):
    depth: int
    condition: str
    outcome: str
    rows: int
    goes_on: bool  # whether it has children that are not listed


def list_rules(file: ModelFile, number: int, max_depth: int | None, most_rules: int) -> Iterator[Rule]:
    """Depth first, down to `max_depth`; or else so many rules' worth of whole levels, and a node's largest branches."""
    tree, was_inner = _top(file.stretches(range(number, number + 1)), max_depth, most_rules)
    nodes, wording = node_table(tree, file.header).drop_columns("value").to_pylist(), Wording(file.header, tree.values)
    stack = [(0, "all rows")]
    while stack:
        number, condition = stack.pop()
        node, branches = nodes[number], wording.branches(nodes[number])
        if crowded := max_depth is None and len(branches) > MAX_BRANCHES:
            branches = sorted(sorted(branches, key=lambda own: -nodes[own[0]]["rows"])[:MAX_BRANCHES])
        goes_on = crowded or bool(was_inner[number] and not branches)
        yield Rule(node["depth"], condition, wording.outcome(tree.values[number]), node["rows"], goes_on)
        stack += reversed(branches)


class Wording:
    """For some nodes, which have these values."""

    def __init__(self, header: Header, values: Array, most_categories: int | None = MAX_CATEGORIES) -> None:
        self._columns, self._most_categories = {column.name: column for column in header.features}, most_categories
        self._classes = header.node_classes.level_names() if header.node_classes else None
        self._digits = _digits(values)

    def branches(self, node: dict[str, Any]) -> list[tuple[int, str]]:
        """Each child of a row of `node_table`, and its condition."""
        conditions = _conditions(node, self._columns.get(node["feature"]), self._most_categories)
        return list(zip(node["children"] or (), conditions, strict=True))

    def outcome(self, values: Array) -> str:
        return f"{values[0]:.{self._digits}g}" if self._classes is None else _chances(values, self._classes)


def _top(whole: Iterator[Tree], max_depth: int | None, most_nodes: int) -> tuple[Tree, Array]:
    """A tree of some whole levels, and which of its nodes have children in the real one."""
    stretches: list[Tree] = []
    for stretch in whole:
        tree = join_stretches(stretches := [*stretches, stretch])
        stretches, depths = [tree], Numbering()(tree)["depth"]
        depth = max_depth
        if depth is None:
            depth = min(max(depths[most_nodes] - 1, 1) if len(depths) > most_nodes else MAX_LEVELS, MAX_LEVELS)
        if depths[-1] > depth:
            break
    inner = tree.nodes["children"] > 0
    return tree.only(depths <= depth, inner & (depths < depth)), inner


def _conditions(node: dict[str, Any], column: Column | None, most_categories: int | None) -> list[str]:
    """One for each child."""
    if column is None:
        return []
    name = column.name
    if len(node["children"]) > 2:
        tests = [f"{name} = {_quoted(category)}" for category in node["categories"]] + [""] * node["saw_missing"]
    elif column.levels is not None:
        tests = [_is_among(name, node[side], most_categories) for side in ("categories", "right_categories")]
    elif node["exact_threshold"] is None:
        tests = [f"{name} is not missing", ""]
    elif family(column.type) == "booleans":
        tests = [f"{name} is false", f"{name} is true"]
    else:
        tests = [f"{name} {relation} {node['exact_threshold']}" for relation in ("<=", ">")]
    takes_missing = [node["saw_missing"] and child == node["missing_child"] for child in node["children"]]
    return [
        test + " or missing" * takes if test else f"{name} is missing"
        for test, takes in zip(tests, takes_missing, strict=True)
    ]


def _is_among(name: str, categories: list[str], most: int | None) -> str:
    if len(categories) <= 1:
        return "".join(f"{name} = {_quoted(only)}" for only in categories)
    listed = categories[:most]
    more = f", and {len(categories) - len(listed):,} more" * (len(categories) > len(listed))
    return f"{name} in {{{', '.join(map(_quoted, listed))}{more}}}"


def _chances(shares: Array, classes: list[str]) -> str:
    likeliest = np.argsort(-shares, kind="stable")[:MAX_CLASSES]
    return ", ".join(f"{classes[at]} {shares[at]:.1%}" for at in likeliest if shares[at])


def _digits(means: Array) -> int:
    """Enough to show the differences between means that lie far from zero."""
    size, half_spread = np.abs(means).max(), means.max() / 2 - means.min() / 2
    return min(6 + (max(int(np.log10(size) - np.log10(half_spread)), 0) if half_spread else 0), 17)


def _quoted(category: str) -> str:
    return category if category and category == category.strip() and "," not in category else f'"{category}"'
