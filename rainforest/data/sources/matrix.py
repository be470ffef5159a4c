"""A matrix in memory, dense or sparse. Workers turn its rows into columns a batch at a time, so it is never copied."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow
from rainforest.data.sources.pieces import Opened, Room, one_array
from rainforest.data.sources.tables import detached, to_column, widths_of
from rainforest.data.sources.wanted import check_width
from rainforest.runtime.arrays import Array, allocate

TILE_BYTES = 1 << 18  # which stay in cache while each of their columns is copied


@dataclass(frozen=True)
class Matrix:
    values: Any  # rows x columns: a NumPy array of numbers, or SciPy's compressed rows
    names: list[str]
    beside: dict[str, Any]  # more columns


@dataclass(frozen=True)
class MatrixReader:
    values: Any
    places: dict[str, int]
    beside: dict[str, pa.ChunkedArray]
    origin = "the matrix"

    @property
    def rows(self) -> int:
        return self.values.shape[0]

    def cut(self, rows: int) -> list[MatrixReader]:
        if self.rows <= rows:
            return [self]
        parts = (slice(start, start + rows) for start in range(0, self.rows, rows))
        return [
            replace(self, values=self.values[own], beside={name: column[own] for name, column in self.beside.items()})
            for own in parts
        ]

    def read(self, names: list[str], room: Room) -> Iterator[dict[str, pa.Array]]:
        own = [name for name in names if name in self.places]
        for part in self.cut(room.rows):
            columns = dict(
                zip(own, map(to_arrow, _columns(part.values, [self.places[name] for name in own])), strict=True)
            )
            yield columns | {name: one_array(part.beside[name]) for name in names if name not in columns}

    def reader_bytes(self, names: list[str]) -> int:
        return 0

    def blank_columns(self) -> list[str]:
        return []

    def __reduce__(self) -> tuple[Any, ...]:
        beside = {name: detached(own) for name, own in self.beside.items()}
        return MatrixReader, (self.values, self.places, beside)


def open_matrix(matrix: Matrix) -> Opened:
    check_width(len(matrix.names), MatrixReader.origin)
    beside = {name: to_column(name, values) for name, values in matrix.beside.items()}
    types = dict.fromkeys(matrix.names, pa.from_numpy_dtype(matrix.values.dtype.newbyteorder("=")))
    reader = MatrixReader(matrix.values, {name: place for place, name in enumerate(matrix.names)}, beside)
    return Opened(reader, types | {name: own.type for name, own in beside.items()}, widths_of(beside))


def _columns(values: Any, places: list[int]) -> Iterable[Array]:
    if not isinstance(values, np.ndarray):
        return values[:, places].toarray(order="F").T
    if values.strides[0] == values.itemsize and values.dtype.isnative:
        return (values[:, place] for place in places)
    columns = allocate((len(places), len(values)), values.dtype.newbyteorder("="))
    own = slice(None) if places == list(range(values.shape[1])) else places
    for start in range(0, len(values), rows := max(TILE_BYTES // (values.itemsize * values.shape[1]), 64)):
        columns[:, start : start + rows] = values[start : start + rows, own].T
    return columns
