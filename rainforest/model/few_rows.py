"""A short cut for a few rows in memory, as a service asks about. They need no budget and no workers, and columns that
are alike become keys in one go. Whatever is unusual is left to the long way, which has the words to refuse it."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow
from rainforest.data.schema import family, plain_type
from rainforest.data.sources.matrix import Matrix
from rainforest.data.sources.pieces import one_array
from rainforest.data.sources.tables import columns_of, to_column
from rainforest.model.branching import Inputs
from rainforest.model.header import Header
from rainforest.model.inputs import InputReader, comparable_keys

MOST_VALUES = 1 << 15
NONE = np.zeros(0, int)


class FewRows:
    def __init__(self, header: Header, reader: InputReader) -> None:
        self._features = header.features
        self._names = [column.name for column in header.features]
        self._tested = np.array(header.shape.inputs)
        self._vocabulary_of = dict(zip(header.shape.tested, reader.vocabularies, strict=True))
        alike = defaultdict(list)
        for at, column in enumerate(header.features):
            alike[column.type if column.levels is None else at].append(at)
        self._alike = list(alike.values())
        self._most_rows = MOST_VALUES // len(self._names)

    def inputs(self, data: Any) -> Inputs | None:
        try:
            return self._inputs(data)
        except ValueError, LookupError, TypeError, pa.ArrowException:
            return None

    def _inputs(self, data: Any) -> Inputs | None:
        groups: Iterator[tuple[list[int], pa.Array]]
        if isinstance(data, Matrix):
            is_plain = isinstance(data.values, np.ndarray) and data.values.dtype.isnative and data.names == self._names
            rows = len(data.values) if is_plain else 0
            groups = ((own, to_arrow(data.values.T.take(own, axis=0).ravel())) for own in self._alike)
        elif not (isinstance(data, Mapping | pa.Table) or hasattr(data, "iloc") or hasattr(data, "get_columns")):
            return None  # a stream can be read only once, and its length shows only then
        else:
            named = columns_of(data)[0]
            by_name = dict(named)
            columns = [by_name[name] for name in self._names]
            (rows,) = set(map(len, columns)) if len(by_name) == len(named) else (0,)
            groups = self._joined(columns)
        if not 0 < rows <= self._most_rows:
            return None
        keys, missing = np.empty((len(self._names), rows), np.int64), np.zeros((len(self._names), rows), bool)
        for own, array in groups:
            column = self._features[own[0]]
            if array.type != column.type and family(plain_type(array.type)) not in (family(column.type), "nothing"):
                return None
            if column.levels is None or own[0] in self._vocabulary_of:
                values, absent = comparable_keys(array, column, self._vocabulary_of.get(own[0]))
                keys[own] = values.reshape(-1, rows)
                if absent is not None:
                    missing[own] = absent.reshape(-1, rows)
        return Inputs(keys.take(self._tested, axis=0), missing.take(self._tested if missing.any() else NONE, axis=0))

    def _joined(self, columns: list[Any]) -> Iterator[tuple[list[int], pa.Array]]:
        for alike in self._alike:
            by_kind = defaultdict(list)
            for at in alike:
                by_kind[_kind(columns[at])].append(at)
            for own in by_kind.values():
                yield own, one_array(to_column("", _end_to_end([columns[at] for at in own])))


def _kind(values: Any) -> Hashable:
    """The same for columns that can be put end to end."""
    if type(values) is np.ndarray and values.dtype != object:
        return values.dtype.str
    if type(values) is pa.ChunkedArray:
        return values.type.id
    return type(values[0]) if type(values) is list and values[0] is not None else object()


def _end_to_end(columns: list[Any]) -> Any:
    if len(columns) == 1:
        return columns[0]
    if type(columns[0]) is pa.ChunkedArray:
        return pa.concat_arrays([chunk for own in columns for chunk in own.chunks])
    return list(itertools.chain(*columns)) if type(columns[0]) is list else np.concatenate(columns)
