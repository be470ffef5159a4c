"""Tables in memory: Arrow, pandas, Polars, or a dict of arrays. Numbers stay where they are."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow
from rainforest.data.schema import VIEWS, index_columns, storage_of
from rainforest.data.sources.pieces import Opened, Room, one_array
from rainforest.data.sources.wanted import Wanted, check_names
from rainforest.errors import DataError, printable

ORIGIN = "the table"


@dataclass(frozen=True)
class TableReader:
    """A table, or some of its rows."""

    table: pa.Table
    origin = ORIGIN

    @property
    def rows(self) -> int:
        return self.table.num_rows

    def cut(self, rows: int) -> list[TableReader]:
        return [TableReader(self.table.slice(start, rows)) for start in range(0, self.rows, rows)]

    def read(self, names: list[str], room: Room) -> Iterator[dict[str, pa.Array]]:
        for start in range(0, self.rows, room.rows):
            table = self.table.slice(start, room.rows)
            yield {name: one_array(table[name]) for name in names}

    def reader_bytes(self, names: list[str]) -> int:
        return 0

    def blank_columns(self) -> list[str]:
        missing = (column.is_null(nan_is_null=True).combine_chunks().true_count for column in self.table.columns)
        return [name for name, count in zip(self.table.column_names, missing, strict=True) if count == self.rows]

    def __reduce__(self) -> tuple[Any, ...]:
        columns = list(map(detached, self.table.columns))
        return TableReader, (pa.Table.from_arrays(columns, self.table.column_names),)


def open_table(data: Any, wanted: Wanted) -> Opened:
    """A column that is not wanted becomes one of nulls, which take no memory."""
    columns, index = columns_of(data)
    names = [str(name) for name, _ in columns]
    check_names(names, ORIGIN)
    arrays = {
        name: to_column(name, values, wanted.includes(name)) for name, (_, values) in zip(names, columns, strict=True)
    }
    with _converting(ORIGIN):
        table = pa.Table.from_arrays(list(arrays.values()), names)
    return Opened(
        TableReader(table), {name: own.type for name, own in arrays.items()}, widths_of(arrays), indexes=index
    )


def to_column(name: str, values: Any, is_wanted: bool = True) -> pa.ChunkedArray:
    with _converting(f"column {name!r}"):
        return _converted(values if is_wanted else pa.nulls(len(values)))


def detached(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A copy, to pickle. A slice would take all of its column along."""
    return pa.chunked_array([pa.concat_arrays([one_array(column)])])


def widths_of(columns: dict[str, pa.ChunkedArray]) -> dict[str, float]:
    return {
        name: _bytes_of(own) / max(len(own), 1) for name, own in columns.items() if not pa.types.is_primitive(own.type)
    }


def _bytes_of(column: pa.ChunkedArray) -> int:
    """Older versions of Arrow cannot size views. Each takes four int32, of which the first is its text's length."""
    if column.type not in VIEWS:
        return column.nbytes
    views = (
        np.frombuffer(own.buffers()[1], np.int32, 4 * len(own), 16 * own.offset) for own in column.chunks if len(own)
    )
    return sum(own.nbytes + int(own[::4].sum()) for own in views)


def columns_of(data: Any) -> tuple[list[tuple[Any, Any]], list[str]]:
    if isinstance(data, Mapping):
        return list(data.items()), []
    if hasattr(data, "__dask_graph__"):
        raise DataError("Cannot read a Dask collection. Give the files that it reads, or write it with to_parquet.")
    if hasattr(data, "iloc") and hasattr(data, "columns"):  # pandas would convert all columns, or none
        levels = [name for name in data.index.names if isinstance(name, str) and name not in data.columns]
        return [*data.items(), *((name, data.index.get_level_values(name)) for name in levels)], levels
    if hasattr(data, "get_columns"):  # and so would Polars
        return [(column.name, column) for column in data.get_columns()], []
    if not hasattr(data, "__arrow_c_stream__"):
        raise DataError(
            f"Cannot read data of type {type(data).__name__}. Give a Parquet or CSV file, a folder, a glob or a list "
            "of them; an Arrow, pandas or Polars table; or a dict of arrays."
        )
    with _converting(ORIGIN):
        table = data if isinstance(data, pa.Table) else pa.table(data)
    return list(zip(table.column_names, table.columns, strict=True)), index_columns(table.schema)


def _converted(values: Any) -> pa.ChunkedArray:
    if hasattr(values, "iloc") and hasattr(values, "sparse"):
        values = values.sparse.to_dense()
    dtype = getattr(values, "dtype", None)
    if isinstance(values, str | bytes | Mapping | set | int | float) or getattr(values, "ndim", 1) != 1:
        raise TypeError("it is no list of values")
    if hasattr(values, "cat") and hasattr(values, "iloc") and hasattr(values.cat.categories, "left"):
        values = values.astype(str).where(values.notna())  # the intervals of pandas' `cut`
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb" and not np.ma.isMaskedArray(values):
        column = to_arrow(np.asarray(values, dtype.newbyteorder("=")))  # a NaN can stay one
    elif hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        column = pa.chunked_array(values)
    else:
        column = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)  # NaN is missing text
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return pa.chunked_array(list(map(storage_of, chunks)) or [storage_of(pa.nulls(0, column.type))])


@contextmanager
def _converting(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        why = printable("; ".join(map(str, error.args)))[:200]
        raise DataError(f"Cannot read {what}: {why}. Give columns of one length, each of one type.") from None
