"""A model as JSON: its columns, how its trees combine, and each tree's nodes as `Model.nodes` has them."""

import json
import math
from typing import Any

import pyarrow as pa

from rainforest.data.keys import HIGHEST_KEY, from_keys
from rainforest.data.schema import BYTES, Column, family
from rainforest.model.table import node_table
from rainforest.model.whole import Whole

FORMAT = 1


def write(whole: Whole) -> tuple[str, list[str]]:
    header = whole.header
    classes = None if header.target.levels is None else _levels(header.target)
    trees: list[list[dict[str, Any]]] = [[] for _ in whole.roots]
    for at, node in enumerate(node_table(whole.tree, header).drop_columns("value").to_pylist()):
        values, key = whole.tree.values[at], whole.nodes["threshold"][at : at + 1]
        if node["threshold"] is not None and key != HIGHEST_KEY:
            node["threshold"] = from_keys(key, header.features[whole.nodes["feature"][at]].type).item() + 0
        node["value"] = classes[values.argmax()] if classes and header.node_classes else values.item()
        trees[node.pop("tree")].append({name: _finite(own) for name, own in node.items() if own is not None})
    model = {
        "format": FORMAT,
        "learner": header.options["learner"],
        "features": list(map(_described, header.features)),
        "target": _described(header.target),
        "classes": classes,
        "link": header.link and header.link._asdict(),
        "options": header.options,
        "trees": trees,
    }
    spelt = [own.name for own in (*header.features, header.target) if own.type == BYTES]
    notes = [f"In JSON, bytes of {name!r} that are not UTF-8 are spelt as \\xff." for name in spelt]
    return json.dumps(model, allow_nan=False) + "\n", notes


def _described(column: Column) -> dict[str, Any]:
    kind = "string" if column.type == pa.large_string() else str(column.type)
    return {"name": column.name, "type": kind, "categorical": column.levels is not None}


def _levels(column: Column) -> list[Any]:
    return column.level_values().to_pylist() if family(column.type) in ("numbers", "booleans") else column.level_names()


def _finite(value: Any) -> Any:
    """JSON has no infinite numbers."""
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
