"""The model file: a Parquet table with a row for each node, and the columns and options as JSON in its metadata."""

import hashlib
import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.buffers import to_arrow, to_binary, to_lists, values_of
from rainforest.data.schema import Column, plain_type
from rainforest.data.source import MODEL_KEY, is_model
from rainforest.data.writing import check_output
from rainforest.errors import ModelFileError, reason
from rainforest.model.tree import LEAF, NODE, RIGHT, UNSEEN, Tree, first_children
from rainforest.runtime.arrays import Array
from rainforest.runtime.output import PathLike, new_file, resolve

FORMAT = 1
CHECKSUM_KEY = b"rainforest.sha256"

STORED_FIELDS = ("feature", "threshold", "missing", "rows", "weight", "gain")  # children follow from the order
SCHEMA = pa.schema(
    [
        *((name, pa.from_numpy_dtype(NODE[name])) for name in STORED_FIELDS),
        ("values", pa.list_(pa.float64())),
        ("categories", pa.list_(pa.int32())),
        ("branches", pa.list_(pa.int8())),
    ]
)

Contents = tuple[list[Column], Column, Tree, dict[str, Any]]


def check_model_path(path: PathLike, inputs: Sequence[PathLike] = ()) -> None:
    check_output(path, inputs, is_model)


def write_model(path: PathLike, features: list[Column], target: Column, tree: Tree, options: dict[str, Any]) -> None:
    check_model_path(path)
    columns = [_column_to_json(column) for column in features]
    described = {"format": FORMAT, "features": columns, "target": _column_to_json(target), "options": options}
    header = json.dumps(described, separators=(",", ":")).encode()
    arrays = [
        *(to_arrow(tree.nodes[name]) for name in STORED_FIELDS),
        to_lists(np.arange(len(tree.nodes) + 1) * tree.values.shape[1], to_arrow(tree.values.ravel())),
        to_lists(tree.category_starts, to_arrow(tree.categories)),
        to_lists(tree.category_starts, to_arrow(tree.branches)),
    ]
    with new_file(path) as file, pq.ParquetWriter(str(file), SCHEMA, compression="zstd", store_schema=False) as writer:
        writer.write_table(pa.Table.from_arrays(arrays, schema=SCHEMA))
        writer.add_key_value_metadata({MODEL_KEY: header, CHECKSUM_KEY: _checksum(header, tree)})


def read_model(path: PathLike) -> Contents:
    """Everything is checked here, since the kernels trust the tree."""
    name = repr(os.fspath(path))
    if not resolve(path).is_file():
        raise ModelFileError(f"There is no model file {name}. Give the file that training saved.")
    try:
        with pa.OSFile(str(resolve(path))) as stream:
            file = pq.ParquetFile(stream)
            metadata = file.metadata.metadata
            if not is_model(file.metadata):
                raise ModelFileError(f"{name} holds Parquet data, not a model. Give the file that training saved.")
            header = json.loads(metadata[MODEL_KEY])
            if header["format"] > FORMAT:
                raise ModelFileError(f"{name} is in model format {header['format']}, a later one. Upgrade rainforest.")
            _require(file.schema_arrow.equals(SCHEMA), "its table has other columns")
            tree = _tree_from(file.read(use_threads=False))
        _require(_checksum(metadata[MODEL_KEY], tree) == metadata[CHECKSUM_KEY], "its checksum is wrong")
        features, target = list(map(_column_from_json, header["features"])), _column_from_json(header["target"])
        _check_tree(tree, features, target)
        return features, target, tree, dict(header["options"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, pa.ArrowException) as error:
        raise ModelFileError(
            f"{name} is not a whole rainforest model: {reason(error)}. Copy it again, or train it again."
        ) from None


def _tree_from(table: pa.Table) -> Tree:
    arrays = {name: table[name].combine_chunks() for name in SCHEMA.names}
    nodes = np.zeros(len(table), NODE)
    for name in STORED_FIELDS:
        nodes[name] = values_of(arrays[name])
    nodes["first_child"] = first_children(nodes["feature"])
    values, categories, branches = (values_of(arrays[n].flatten()).copy() for n in ("values", "categories", "branches"))
    starts = values_of(arrays["categories"].offsets).astype(np.int64)
    return Tree(nodes, values.reshape(len(nodes), -1), starts, categories, branches)


def _check_tree(tree: Tree, features: list[Column], target: Column) -> None:
    nodes, inner = tree.nodes, tree.inner
    _require(len(nodes) == 1 + 2 * len(inner) and (nodes["first_child"][inner] > inner).all(), "its nodes are no tree")
    _require(_within(nodes["feature"], LEAF, len(features) - 1), "a node tests an unknown column")
    _require(_within(nodes["missing"], UNSEEN, RIGHT) and _within(tree.branches, 0, RIGHT), "a branch is unknown")
    _require(tree.values.shape[1] == (1 if target.levels is None else len(target.levels)), "values do not fit classes")
    levels = np.array([-1 if column.levels is None else len(column.levels) for column in features] + [-1])
    has_categories = np.diff(tree.category_starts) > 0
    _require(
        (has_categories == (levels[nodes["feature"]] >= 0)).all()
        and len(tree.categories) == len(tree.branches) == tree.category_starts[-1]
        and _within(tree.categories, 0, levels[tree.category_features()] - 1),
        "categories do not fit their columns",
    )


def _within(values: Array, low: Any, high: Any) -> bool:
    return bool(((low <= values) & (values <= high)).all())


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _checksum(header: bytes, tree: Tree) -> bytes:
    digest = hashlib.sha256(header)
    for array in (*(tree.nodes[name] for name in STORED_FIELDS), *tree[1:]):
        digest.update(array.tobytes())
    return digest.hexdigest().encode()


def _column_to_json(column: Column) -> dict[str, Any]:
    zoned = pa.types.is_timestamp(column.type) and column.type.tz is not None
    levels = None if column.levels is None else column.levels.to_pylist()
    if levels and column.is_text:
        levels = [level.decode(errors="surrogateescape") for level in levels]
    stored_type = pa.timestamp(column.type.unit) if zoned else column.type
    return {"name": column.name, "type": str(stored_type), "utc": zoned, "levels": levels}


def _column_from_json(described: dict[str, Any]) -> Column:
    arrow_type = pa.type_for_alias(described["type"])
    column = Column(str(described["name"]), pa.timestamp(arrow_type.unit, "UTC") if described["utc"] else arrow_type)
    _require(plain_type(column.type) == column.type, "a column has an unknown type")
    if (levels := described["levels"]) is None:
        return column
    if column.is_text:
        return Column(column.name, column.type, to_binary([text.encode(errors="surrogateescape") for text in levels]))
    return Column(column.name, column.type, to_arrow(np.array(levels, np.int64)))
