"""A column as an input of ONNX, and as the doubles that its trees compare."""

import numpy as np
import pyarrow as pa
from onnx import TensorProto, helper, numpy_helper

from rainforest.data.keys import HIGHEST_KEY, LOWEST_KEY, from_keys
from rainforest.data.schema import Column
from rainforest.errors import ExportError
from rainforest.model.export.graph import ML, Graph
from rainforest.runtime.arrays import Array

EXACT_IN_DOUBLES = 2**53

# onnxruntime tries to merge tests for small codes, which can take it time exponential in a tree's depth.
UNSEEN_CODE, MISSING_CODE, FIRST_CODE = 100, 101, 102


class Input:
    def __init__(self, column: Column, name: str, thresholds: Array) -> None:
        self._column, self.name = column, name
        self._bounds = np.unique(thresholds[thresholds != HIGHEST_KEY])
        self._values = from_keys(self._bounds, column.type) if column.levels is None else values_of_levels(column)
        is_large = (
            self._values.dtype.kind in "iu" and np.abs(self._values.astype(float)).max(initial=0) >= EXACT_IN_DOUBLES
        )
        self._missing: str | float
        if column.is_text:
            self._type, self._missing, levels = TensorProto.STRING, "", set(self._values)
            while self._missing in levels:
                self._missing += "<missing>"
        elif is_large or pa.types.is_temporal(column.type):
            self._type, self._missing = TensorProto.INT64, LOWEST_KEY
            if not all(LOWEST_KEY < value <= HIGHEST_KEY for value in self._values.tolist()):
                raise ExportError(f"ONNX cannot compare the greatest integers of {column.name!r}. Use another format.")
        else:
            self._type, self._missing = TensorProto.FLOAT if column.type == pa.float32() else TensorProto.DOUBLE, np.nan

    @property
    def declaration(self) -> object:
        return helper.make_tensor_value_info(self.name, self._type, ["rows"], self.convention)

    @property
    def convention(self) -> str:
        """Nothing if it is plain: the column's name and numbers, with NaN for a missing one."""
        column, facts = self._column, []
        if self.name != column.name:
            facts.append(f"is named {self.name!r}")
        if pa.types.is_temporal(column.type):
            facts.append(f"counts {getattr(column.type, 'unit', 'days')}")
        if self._type in (TensorProto.STRING, TensorProto.INT64):
            facts.append(f"has {self._missing!r} for a missing value")
        return " and ".join(facts)

    def doubles(self, graph: Graph) -> str:
        if self._column.levels is not None:
            return graph("Cast", self._codes(graph), to=TensorProto.DOUBLE)
        if self._type != TensorProto.INT64:
            return graph("Cast", self.name, to=TensorProto.DOUBLE)
        ranks = graph("Cast", self._ranks(graph), to=TensorProto.DOUBLE)
        return graph("Where", graph("Equal", self.name, LOWEST_KEY), np.nan, ranks)

    def bound(self, threshold: int) -> float:
        """The greatest of those doubles that goes left."""
        if threshold == HIGHEST_KEY:
            return np.inf
        place = self._bounds.searchsorted(threshold)
        return float(place if self._type == TensorProto.INT64 else self._values[place])

    def _codes(self, graph: Graph) -> str:
        dtype = {TensorProto.STRING: object, TensorProto.INT64: np.int64}.get(self._type, float)
        keys = np.array([self._missing, *self._values.tolist()], dtype)
        tables = {"keys": keys, "values": MISSING_CODE + np.arange(len(keys)), "default": np.array([UNSEEN_CODE])}
        given = self.name if dtype is not float else graph("Add", graph("Cast", self.name, to=TensorProto.DOUBLE), 0.0)
        tensors = {f"{name}_tensor": numpy_helper.from_array(own) for name, own in tables.items()}
        return graph("LabelEncoder", given, domain=ML, **tensors)

    def _ranks(self, graph: Graph) -> str:
        """How many thresholds lie below each value, by binary search."""
        steps, ranks = len(self._values).bit_length(), graph("Mul", self.name, 0)
        padding = np.full((1 << steps) - len(self._values), HIGHEST_KEY)
        table = graph.constant(np.append(self._values.astype(np.int64), padding))
        for step in (1 << power for power in reversed(range(steps))):
            is_beyond = graph("Less", graph("Gather", table, graph("Add", ranks, step - 1)), self.name)
            ranks = graph("Add", ranks, graph("Where", is_beyond, step, 0))
        return ranks


def values_of_levels(column: Column) -> Array:
    """Text, numbers or ticks."""
    assert column.levels is not None
    levels = column.levels.to_pylist()
    if not column.is_text:
        return from_keys(np.array(levels, np.int64), column.type)
    try:
        return np.array([level.decode() for level in levels], object)
    except UnicodeDecodeError:
        raise ExportError(f"ONNX holds only text, and {column.name!r} has other bytes. Use another format.") from None
