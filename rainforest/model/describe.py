"""A tree as indented rules."""

from typing import Any

import numpy as np

from rainforest.data.schema import Column, family, spell
from rainforest.errors import counted, printable
from rainforest.model.header import Header
from rainforest.model.table import answers, node_table
from rainforest.model.tree import Tree
from rainforest.runtime.arrays import Array

MAX_LINES = 130
MAX_LEVELS = 20
MAX_CATEGORIES = 6


def summarise(header: Header) -> str:
    features, target, _, shape = header
    kind = "Regression tree" if target.levels is None else "Classification tree"
    size = f"{counted((shape.nodes + 1) // 2, 'leaf', 'leaves')}, depth {shape.depth}"
    origin = f"{counted(shape.rows, 'row')} and {counted(len(features), 'column')}"
    return f"{kind} for {printable(target.name)}: {size}, from {origin}"


def describe_tree(tree: Tree, header: Header, max_depth: int | None) -> str:
    """Down to `max_depth`, or else as many whole levels as fit a few screens."""
    features, target, depths = header.features, header.target, tree.depths()
    if max_depth is None:
        max_depth = min(depths[MAX_LINES] - 1 if len(depths) > MAX_LINES else MAX_LEVELS, MAX_LEVELS)
    shown = int(np.searchsorted(depths, max_depth, "right"))
    nodes = node_table(tree, features, target).drop_columns("value").slice(0, shown).to_pylist()
    labels = None if target.levels is None else spell(answers(tree, target).slice(0, shown))
    digits = _digits(tree.values[:shown])
    columns = {column.name: column for column in features}

    lines, stack = [summarise(header), ""], [(0, "all rows")]
    while stack:
        number, condition = stack.pop()
        node = nodes[number]
        outcome = (
            f"{tree.values[number, 0]:.{digits}g}"
            if labels is None
            else f"{labels[number]} {tree.values[number].max():.1%}"
        )
        cut_off = node["feature"] is not None and node["depth"] == max_depth
        line = f"{'|  ' * node['depth']}{condition}: {outcome} ({counted(node['rows'], 'row')}){' ...' * cut_off}"
        lines.append(printable(line))
        if node["feature"] is not None and not cut_off:
            stack += [(node[side], _condition(node, columns[node["feature"]], side)) for side in ("right", "left")]
    if shown < len(depths):
        lines += [
            "",
            f"{counted(len(depths) - shown, 'deeper node')} not shown. Raise max_depth (--max-depth) for more.",
        ]
    return "\n".join(lines)


def _condition(node: dict[str, Any], column: Column, side: str) -> str:
    name, left = column.name, side == "left"
    if column.levels is not None:
        categories = node["categories" if left else "right_categories"]
        more = f", and {len(categories) - MAX_CATEGORIES:,} more" * (len(categories) > MAX_CATEGORIES)
        test = f"{name} in {{{', '.join(map(_quoted, categories[:MAX_CATEGORIES]))}{more}}}" if categories else ""
    elif node["exact_threshold"] is None:
        test = f"{name} is not missing" if left else ""
    elif family(column.type) == "booleans":
        test = f"{name} is {'false' if left else 'true'}"
    else:
        test = f"{name} {'<=' if left else '>'} {node['exact_threshold']}"
    if not test:
        return f"{name} is missing"
    return test + " or missing" * (node["saw_missing"] and node["missing"] == side)


def _digits(means: Array) -> int:
    """Enough to show the differences between means that lie far from zero."""
    size, half_spread = np.abs(means).max(), means.max() / 2 - means.min() / 2
    return min(6 + (max(int(np.log10(size) - np.log10(half_spread)), 0) if half_spread else 0), 17)


def _quoted(category: str) -> str:
    return category if category and category == category.strip() and "," not in category else f'"{category}"'
