"""Shards of any format, the pieces of them that tasks read, and the batches that those yield."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow
from rainforest.data.schema import BYTES, TEXT, VIEWS, plain_type
from rainforest.data.sources.conditions import Test
from rainforest.errors import DataError, reason
from rainforest.runtime.store import Store


class Room(NamedTuple):
    """What a reader may use."""

    rows: int  # in a batch
    bytes: int  # for open columns
    store: Store


class Reader(Protocol):
    """Some rows of a Parquet file, a text file or a table."""

    @property
    def origin(self) -> str: ...

    @property
    def rows(self) -> int: ...

    def cut(self, rows: int) -> Sequence[Self]: ...

    def read(self, names: list[str], room: Room) -> Iterator[dict[str, pa.Array]]: ...

    def reader_bytes(self, names: list[str]) -> int:
        """The least that reading these columns takes."""

    def blank_columns(self) -> list[str]:
        """Those that are known to be all missing."""


class Opened(NamedTuple):
    """A whole file or table, and what is known of it before it is read."""

    reader: Reader
    types: dict[str, pa.DataType]
    widths: dict[str, float]  # bytes in a row, for columns whose type does not tell
    cost: int = 0  # of reading it, to compare with others of its format
    indexes: Sequence[str] = ()  # the columns that were a pandas index


@dataclass(frozen=True)
class Batch:
    """Some rows of one shard."""

    origin: str
    rows: int
    columns: dict[str, pa.Array]
    dropped: int = 0  # the rows that were read beside them

    @contextmanager
    def column(self, name: str) -> Iterator[pa.Array]:
        """The column's values. If converting them fails inside the block, the error says where."""
        try:
            yield self.columns[name]
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DataError(
                f"Column {name!r} of {self.origin} does not fit the type that it has elsewhere: {reason(error)}. "
                "Store it with one type everywhere."
            ) from None

    def copy(self, schema: pa.Schema) -> list[pa.Array]:
        """Columns in these types. A dictionary stays one, since spelt out it may be far larger."""
        arrays = []
        for own in schema:
            with self.column(own.name) as array:
                coded = pa.types.is_dictionary(array.type) and plain_type(own.type) in (TEXT, BYTES)
                arrays.append(array if coded else array.cast(own.type))
        return arrays

    def where(self, keep: pa.Array) -> Batch:
        plain = {name: a.cast(plain_type(a.type)) if a.type in VIEWS else a for name, a in self.columns.items()}
        kept = {name: array.filter(keep) for name, array in plain.items()}
        return Batch(self.origin, keep.true_count, kept, self.dropped + keep.false_count)

    def passing(self, tests: Sequence[Test]) -> Batch:
        keep = np.ones(self.rows, bool)
        for test in tests:
            with self.column(test.column) as array:
                keep &= test.passed_by(array)
        return self if keep.all() else self.where(to_arrow(keep))


@dataclass(frozen=True)
class Shard:
    """A reader, and the columns that need no reading: the keys of its folders, and those that hold nothing."""

    reader: Reader
    types: dict[str, pa.DataType]
    keys: dict[str, pa.Array] = field(default_factory=dict)  # of one value each

    @property
    def origin(self) -> str:
        return self.reader.origin

    @property
    def rows(self) -> int:
        return self.reader.rows

    def cut(self, rows: int) -> list[Shard]:
        return [replace(self, reader=own) for own in self.reader.cut(rows)]

    def stored(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.keys and self.types[name] != pa.null()]

    def read(self, names: list[str], room: Room) -> Iterator[Batch]:
        if stored := self.stored(names):
            parts = ((len(columns[stored[0]]), columns) for columns in self.reader.read(stored, room))
        else:
            parts = ((min(room.rows, self.rows - start), {}) for start in range(0, self.rows, room.rows))
        for rows, columns in parts:
            for name in names if len(stored) < len(names) else ():
                if name not in columns:
                    columns[name] = pa.repeat(self.keys[name][0], rows) if name in self.keys else pa.nulls(rows)
            yield Batch(self.origin, rows, columns)


@dataclass(frozen=True)
class Piece:
    """Consecutive rows that one task reads: a part of a large shard, or several small shards."""

    shards: Sequence[Shard]
    tests: Sequence[Test]
    batch_rows: int
    reader_bytes: int

    @property
    def rows(self) -> int:
        """Before the tests."""
        return sum(shard.rows for shard in self.shards)

    def read(self, store: Store, names: list[str]) -> Iterator[Batch]:
        """A batch may have no rows."""
        names = list(dict.fromkeys([*names, *(test.column for test in self.tests)]))
        most = self.batch_rows // (2 if self.tests else 1) or 1  # those that pass are a copy
        for shard in self.shards:
            batch_count = max(-(-shard.rows // most), 1)  # of equal rows, so that the last is no scrap
            for batch in shard.read(names, Room(max(-(-shard.rows // batch_count), 1), self.reader_bytes, store)):
                yield batch.passing(self.tests) if self.tests else batch


def one_array(column: pa.ChunkedArray) -> pa.Array:
    if column.num_chunks == 1:
        return column.chunk(0)  # combining always copies
    if pa.types.is_dictionary(column.type):  # the chunks' dictionaries together may outgrow their indices
        column = column.cast(pa.dictionary(pa.int32(), column.type.value_type))
    return column.combine_chunks()
