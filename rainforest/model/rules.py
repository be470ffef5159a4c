"""The top of a tree as rules, in the columns' own names and values. The rest of a large tree is never read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rainforest.data.schema import Column, family
from rainforest.model.file import ModelFile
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
    features, target = file.header.features, file.header.node_classes
    tree, was_inner = _top(file.stretches(range(number, number + 1)), max_depth, most_rules)
    nodes = node_table(tree, file.header).drop_columns("value").to_pylist()
    columns = {column.name: column for column in features}
    classes, digits = None if target is None else target.level_names(), _digits(tree.values)
    stack = [(0, "all rows")]
    while stack:
        number, condition = stack.pop()
        node, values = nodes[number], tree.values[number]
        branches = list(zip(node["children"] or (), _conditions(node, columns.get(node["feature"])), strict=True))
        if crowded := max_depth is None and len(branches) > MAX_BRANCHES:
            branches = sorted(sorted(branches, key=lambda own: -nodes[own[0]]["rows"])[:MAX_BRANCHES])
        outcome = f"{values[0]:.{digits}g}" if classes is None else _chances(values, classes)
        yield Rule(node["depth"], condition, outcome, node["rows"], crowded or bool(was_inner[number] and not branches))
        stack += reversed(branches)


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


def _conditions(node: dict[str, Any], column: Column | None) -> list[str]:
    """One for each child."""
    if column is None:
        return []
    name = column.name
    if len(node["children"]) > 2:
        tests = [f"{name} = {_quoted(category)}" for category in node["categories"]] + [""] * node["saw_missing"]
    elif column.levels is not None:
        tests = [_is_among(name, node[side]) for side in ("categories", "right_categories")]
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


def _is_among(name: str, categories: list[str]) -> str:
    if len(categories) <= 1:
        return "".join(f"{name} = {_quoted(only)}" for only in categories)
    more = f", and {len(categories) - MAX_CATEGORIES:,} more" if len(categories) > MAX_CATEGORIES else ""
    return f"{name} in {{{', '.join(map(_quoted, categories[:MAX_CATEGORIES]))}{more}}}"


def _chances(shares: Array, classes: list[str]) -> str:
    likeliest = np.argsort(-shares, kind="stable")[:MAX_CLASSES]
    return ", ".join(f"{classes[at]} {shares[at]:.1%}" for at in likeliest if shares[at])


def _digits(means: Array) -> int:
    """Enough to show the differences between means that lie far from zero."""
    size, half_spread = np.abs(means).max(), means.max() / 2 - means.min() / 2
    return min(6 + (max(int(np.log10(size) - np.log10(half_spread)), 0) if half_spread else 0), 17)


def _quoted(category: str) -> str:
    return category if category and category == category.strip() and "," not in category else f'"{category}"'
