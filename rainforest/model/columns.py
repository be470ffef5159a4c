"""The columns of a model file. A node stores only those of its values that are not 0."""

from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, values_of
from rainforest.data.sources.pieces import one_array
from rainforest.model.header import require
from rainforest.model.tree import NODE, Tree
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel

STORED_FIELDS = ("feature", "threshold", "missing", "children", "heaviest", "rows", "weight", "gain")
STORED_LISTS = {"classes": pa.int16(), "values": pa.float64(), "categories": pa.int32(), "branches": pa.int8()}
SCHEMA = pa.schema(
    [
        *(pa.field(name, pa.from_numpy_dtype(NODE[name]), False) for name in STORED_FIELDS),
        *(pa.field(name, pa.list_(pa.field("element", kind, False)), False) for name, kind in STORED_LISTS.items()),
    ]
)
WRITING = {
    "compression": "zstd",
    "store_schema": False,
    "write_statistics": False,
    "use_dictionary": False,
    "write_batch_size": 1 << 14,
    "column_encoding": dict.fromkeys(
        ("children", "heaviest", "rows", "weight", "classes.list.element"), "BYTE_STREAM_SPLIT"
    )
    | dict.fromkeys(("feature", "categories.list.element"), "DELTA_BINARY_PACKED"),
}


def to_table(group: Tree) -> pa.Table:
    starts, classes, values = (np.empty(group.values.size + 1, kind) for kind in (np.int32, np.int16, np.float64))
    _list_values(np.ascontiguousarray(group.values), starts, classes, values)
    starts, category_starts = starts[: len(group.nodes) + 1], group.category_starts.astype(np.int32)
    lists = [(starts, classes[: starts[-1]]), (starts, values[: starts[-1]])]
    lists += [(category_starts, group.categories), (category_starts, group.branches)]
    arrays = [to_arrow(group.nodes[name]) for name in STORED_FIELDS]
    for name, (own_starts, items) in zip(STORED_LISTS, lists, strict=True):
        arrays.append(pa.ListArray.from_arrays(to_arrow(own_starts), to_arrow(items), SCHEMA.field(name).type))
    return pa.Table.from_arrays(arrays, schema=SCHEMA)


def from_table(table: pa.Table, width: int) -> Tree:
    require(table.schema.equals(SCHEMA), "its table has other columns")
    arrays = {name: one_array(table[name]) for name in SCHEMA.names}
    nodes, dense = np.zeros(len(table), NODE), np.zeros((len(table), width))
    for name in STORED_FIELDS:
        nodes[name] = values_of(arrays[name])
    classes, values, categories, branches = (values_of(arrays[name].values) for name in STORED_LISTS)
    require(len(classes) == len(values) and ((classes >= 0) & (classes < width)).all(), "values do not fit")
    firsts = np.repeat(np.arange(0, dense.size, width), np.diff(values_of(arrays["classes"].offsets)))
    dense.ravel()[firsts + classes] = values
    return Tree(nodes, dense, values_of(arrays["categories"].offsets).astype(np.int64), categories, branches)


def add_to(digest: Any, table: pa.Table) -> None:
    for name in SCHEMA.names:
        array = one_array(table[name])
        for own in (array.offsets, array.values) if name in STORED_LISTS else (array,):
            digest.update(values_of(own))


@kernel
def _list_values(dense: Array, starts: Array, classes: Array, values: Array) -> None:
    starts[0] = listed = 0
    for node in range(len(dense)):
        for at in range(dense.shape[1]):
            classes[listed], values[listed] = at, dense[node, at]
            listed += dense[node, at] != 0
        starts[node + 1] = listed
