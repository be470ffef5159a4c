"""Trees as a table for people and programs to read: `Model.nodes`."""

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, to_lists, to_text
from rainforest.data.keys import HIGHEST_KEY, from_keys
from rainforest.data.schema import Column, spell
from rainforest.model.header import Header
from rainforest.model.shape import Numbering
from rainforest.model.tree import LEAF, LEFT, RIGHT, UNSEEN, Tree
from rainforest.runtime.arrays import Array, offsets


def node_table(tree: Tree, header: Header) -> pa.Table:
    features, target = header.features, header.node_classes
    nodes, count = tree.nodes, len(tree.nodes)
    leaf, places, children, unseen = nodes["feature"] == LEAF, Numbering()(tree), nodes["children"], nodes["heaviest"]
    numbers, firsts = places["node"], places["first_child"]
    parents = np.full(count, -1)
    parents[numbers > 0] = np.repeat(numbers, children)
    missing = tree.missing_branches()
    threshold, exact_threshold = _thresholds(tree, features)
    columns = {
        "tree": to_arrow(places["tree"]),
        "node": to_arrow(numbers),
        "parent": to_arrow(parents, nulls=parents < 0),
        "depth": to_arrow(places["depth"]),
        "children": to_lists(offsets(children), to_arrow(numbers[numbers > 0]), nulls=leaf),
        "left": to_arrow(firsts + LEFT, nulls=children != 2),
        "right": to_arrow(firsts + RIGHT, nulls=children != 2),
        "feature": _pick([column.name for column in features], nodes["feature"], leaf),
        "threshold": threshold,
        "exact_threshold": exact_threshold,
        "categories": _categories(tree, features, LEFT),
        "right_categories": _categories(tree, features, RIGHT),
        "missing": _pick(["left", "right"], missing, children != 2),
        "missing_child": to_arrow(firsts + missing, nulls=leaf),
        "unseen_child": to_arrow(firsts + unseen, nulls=leaf),
        "saw_missing": to_arrow(nodes["missing"] != UNSEEN, nulls=leaf),
        "rows": to_arrow(nodes["rows"]),
        "weight": to_arrow(nodes["weight"]),
        "gain": to_arrow(nodes["gain"]),
        "value": _answers(tree, target),
    }
    if header.link is not None:
        columns["output"] = to_arrow(places["tree"] % len(header.link.base))
    if target is not None:
        columns["probabilities"] = to_lists(
            np.arange(count + 1) * header.values_per_node, to_arrow(tree.values.ravel())
        )
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _answers(tree: Tree, target: Column | None) -> pa.Array:
    """What each node predicts: its number, or its heaviest class, and of equal ones the first."""
    if target is None:
        return to_arrow(tree.values[:, 0])
    return labels_of(target).take(to_arrow(tree.values.argmax(1)))


def labels_of(target: Column) -> pa.Array:
    labels = target.level_values()
    return labels.cast(pa.string()) if labels.type == pa.large_string() else labels


def _pick(texts: list[str], positions: Array, nulls: Array) -> pa.Array:
    return to_text(texts).take(to_arrow(positions, nulls=nulls))


def _thresholds(tree: Tree, features: list[Column]) -> tuple[pa.Array, pa.Array]:
    """As floats, with infinity for "is missing"; and as text, which is exact for large integers and times too."""
    nodes = tree.nodes
    numbers, text_of_node = np.full(len(nodes), np.nan), np.full(len(nodes), -1)
    texts: list[str] = []
    for number in np.unique(nodes["feature"][tree.inner]):
        column, own = features[number], nodes["feature"] == number
        if column.levels is None:
            numbers[own] = np.inf
            own &= nodes["threshold"] != HIGHEST_KEY
            numbers[own] = from_keys(nodes["threshold"][own], column.type)
            text_of_node[own] = len(texts) + np.arange(own.sum())
            texts += spell(column.values(nodes["threshold"][own]))
    return to_arrow(numbers, nulls=np.isnan(numbers)), _pick(texts, text_of_node, text_of_node < 0)


def _categories(tree: Tree, features: list[Column], branch: int) -> pa.Array:
    names = [[] if column.levels is None else column.level_names() for column in features]
    positions = offsets([len(own) for own in names])[tree.category_features()] + tree.categories
    taken = tree.branches == branch
    items = to_text([name for own in names for name in own]).take(to_arrow(positions[taken]))
    return to_lists(offsets(taken)[tree.category_starts], items, nulls=np.diff(tree.category_starts) == 0)
