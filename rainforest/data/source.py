"""What a user passes as `data`: Parquet shards or a table in memory, cut into pieces for workers to read."""

import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from rainforest.data.files import File, find_files, public_name
from rainforest.data.parquet import FileShard, Footer, Room, column_types, one_array, read_footer
from rainforest.data.schema import BYTES, TEXT, family, plain_type
from rainforest.errors import DataError, printable, reason, suggest
from rainforest.runtime.arrays import batches
from rainforest.runtime.store import Store

Result = TypeVar("Result")

REMOTE_REQUESTS = 16  # at once, for footers


@dataclass(frozen=True)
class Batch:
    """Some rows of one shard."""

    origin: str
    rows: int
    columns: dict[str, pa.Array]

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
        for field in schema:
            with self.column(field.name) as array:
                coded = pa.types.is_dictionary(array.type) and plain_type(field.type) in (TEXT, BYTES)
                arrays.append(array if coded else array.cast(field.type))
        return arrays

    def where(self, keep: pa.Array) -> "Batch":
        views = (pa.string_view(), pa.binary_view())  # Arrow cannot filter these
        plain = {name: a.cast(plain_type(a.type)) if a.type in views else a for name, a in self.columns.items()}
        return Batch(self.origin, keep.true_count, {name: array.filter(keep) for name, array in plain.items()})


@dataclass(frozen=True)
class TableShard:
    """A table in memory, or some of its rows."""

    table: pa.Table
    types: dict[str, pa.DataType]
    origin = "the table"

    @property
    def rows(self) -> int:
        return self.table.num_rows

    def cut(self, rows: int) -> list["TableShard"]:
        return [replace(self, table=self.table.slice(start, rows)) for start in range(0, self.rows, rows)]

    def read(self, names: list[str], room: Room) -> Iterator[dict[str, pa.Array]]:
        for start in range(0, self.rows, room.rows):
            table = self.table.slice(start, room.rows)
            yield {name: one_array(table[name]) for name in names}

    def __reduce__(self) -> tuple[Any, ...]:
        """A slice would pickle all of its table."""
        columns = [pa.concat_arrays(column.chunks) for column in self.table.columns]
        return TableShard, (pa.Table.from_arrays(columns, schema=self.table.schema), self.types)


Shard = FileShard | TableShard


@dataclass(frozen=True)
class Piece:
    """Consecutive rows that one task reads: a part of a large shard, or several small shards."""

    shards: Sequence[Shard]
    batch_rows: int
    reader_bytes: int

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def read(self, store: Store, names: list[str]) -> Iterator[Batch]:
        for shard in self.shards:
            batch_count = max(-(-shard.rows // self.batch_rows), 1)  # of equal rows, so that the last is no scrap
            for columns in shard.read(names, Room(max(-(-shard.rows // batch_count), 1), self.reader_bytes, store)):
                yield Batch(shard.origin, len(columns[names[0]]), columns)


class Source:
    """The shards of a data set, in order. Opening it reads only their footers."""

    def __init__(self, data: Any) -> None:
        entries = data if isinstance(data, list | tuple) else [data]
        if not entries:
            raise DataError("The list of data is empty. Give at least one Parquet file, folder or glob.")
        self._widths: dict[str, float] = {}
        self._largest: Footer | None = None
        shards = [shard for entry in entries for shard in self._open(entry)]
        self.folders = [e for e in entries if isinstance(e, str | os.PathLike) and os.path.isdir(os.path.expanduser(e))]
        self.files = [shard.file for shard in shards if isinstance(shard, FileShard)]
        self.paths = [file.path for file in self.files if not file.system]
        self.shards = [shard for shard in shards if shard.rows] or shards[:1]
        self.rows = sum(shard.rows for shard in self.shards)
        self.origin = self.shards[0].origin + (" and the other shards" if len(self.shards) > 1 else "")
        self._schemas = [next(run) for _, run in itertools.groupby(self.shards, lambda shard: id(shard.types))]
        self.names = list(dict.fromkeys(name for shard in self._schemas for name in shard.types))

    def _open(self, entry: Any) -> list[Shard]:
        if not isinstance(entry, str | os.PathLike):
            table = _open_table(entry)
            self._widen({name: table.table[name].nbytes / max(table.rows, 1) for name in table.types})
            return [table]
        shards: list[Shard] = []
        for footer in filter(None, for_each_file(read_footer, find_files(os.fspath(entry)))):
            self._widen(footer.widths)
            if footer.shard.rows and footer.largest_group_bytes > (self._largest or (0, -1))[1]:
                self._largest = footer
            same = shards and list(shards[-1].types.items()) == list(footer.shard.types.items())
            shards.append(replace(footer.shard, types=shards[-1].types) if same else footer.shard)
        if not shards:
            name = public_name(os.fspath(entry))
            raise DataError(f"Found no data at {name!r}. Give a Parquet file, a folder of them, or a glob.")
        return shards

    def _widen(self, widths: dict[str, float]) -> None:
        self._widths |= {name: max(width, self._widths.get(name, 0)) for name, width in widths.items()}

    def width(self, name: str) -> float:
        """About the bytes of a value, once it is read."""
        fixed = [stored.bit_width / 8 for stored in self.stored_types(name) if _is_fixed(stored)]
        return max([self._widths.get(name, 0), *fixed])

    def reader_bytes(self, names: list[str]) -> int:
        """The least that a reader of these columns needs."""
        return 0 if self._largest is None else self._largest.shard.reader_bytes(names)

    def check(self) -> None:
        """Refuse files that have changed or vanished since the job began."""
        list(for_each_file(File.check, self.files))

    def stored_types(self, name: str) -> dict[pa.DataType, str]:
        """Each type that a column is stored in, with a shard that does so. Every shard must have the column."""
        types = {shard.types[name]: shard.origin for shard in reversed(self._schemas) if name in shard.types}
        if not types:
            raise DataError(f"There is no column {name!r} in {self.origin}. {suggest(name, self.names)}")
        for shard in self._schemas:
            if name not in shard.types:
                raise DataError(
                    f"Column {name!r} is in {next(iter(types.values()))} but not in {shard.origin}. "
                    "Add it there, or leave the column or that shard out."
                )
        return types

    def type_of(self, name: str) -> pa.DataType | None:
        """The plain type that holds a column's values in all shards; None for lists, structs and the like."""
        origins = {plain_type(stored): origin for stored, origin in self.stored_types(name).items()}
        origins.pop(pa.null(), None)
        if len(origins) <= 1:
            return next(iter(origins), pa.null())
        families = {"nested values" if plain is None else family(plain): origin for plain, origin in origins.items()}
        if len(families) > 1:
            (one, here), (other, there), *_ = families.items()
            raise DataError(
                f"Column {name!r} holds {one} in {here} but {other} in {there}. "
                "Store it with one type everywhere, or leave it out."
            )
        return _common_type([pa.timestamp("s") if plain == pa.date32() else plain for plain in origins])

    def schema(self, names: Sequence[str]) -> pa.Schema:
        """Types in which to copy these columns: as they are stored, where all shards agree on that."""
        fields = []
        for name in names:
            stored = [t.value_type if pa.types.is_dictionary(t) else t for t in self.stored_types(name)]
            plain = self.type_of(name)
            try:
                exact = len(set(stored)) == 1 or plain is None or all(map(pa.types.is_decimal, stored))
                fields.append((name, _common_type(stored) if exact else plain))
            except pa.ArrowException:
                raise DataError(f"Column {name!r} differs in type among {self.origin}. Give it one type.") from None
        return pa.schema(fields)

    def pieces(self, rows: int, reader_bytes: int) -> list[Piece]:
        """Pieces of about `rows` rows. A larger row group is one piece, which is read in batches of that size."""
        cuts = [cut for shard in self.shards for cut in shard.cut(rows)]
        return [Piece(cuts[group], rows, reader_bytes) for group in batches([cut.rows for cut in cuts], rows)]


def _common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """The narrowest Arrow type that stands for all of these."""
    schemas = [pa.schema([("column", one)]) for one in types]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def for_each_file(function: Callable[[File], Result], files: Sequence[File]) -> Iterator[Result]:
    """Objects in a store take a round trip each, so they are visited several at once."""
    if not any(file.system for file in files):
        yield from map(function, files)
        return
    with ThreadPoolExecutor(REMOTE_REQUESTS) as pool:
        for start in range(0, len(files), 4 * REMOTE_REQUESTS):
            yield from pool.map(function, files[start : start + 4 * REMOTE_REQUESTS])


def _is_fixed(stored: pa.DataType) -> bool:
    return pa.types.is_primitive(stored) and not pa.types.is_null(stored)


def _open_table(entry: Any) -> TableShard:
    if not isinstance(entry, Mapping) and not hasattr(entry, "__arrow_c_stream__"):
        raise DataError(
            f"Cannot read data of type {type(entry).__name__}. "
            "Give a Parquet file, folder or glob, a list of them, a table, or a dict of arrays."
        )
    with _converting("the table"):
        table = pa.table(
            {name: _to_column(name, entry[name]) for name in entry} if isinstance(entry, Mapping) else entry
        )
    types = column_types(table.schema, TableShard.origin)
    for at, (name, column) in enumerate(zip(types, table.columns, strict=True)):
        if column.type == pa.float64() and 0 < column.null_count == len(column):  # pandas' type for nothing at all
            table, types[name] = table.set_column(at, name, pa.nulls(len(column))), pa.null()
    return TableShard(table, types)


def _to_column(name: str, values: Any) -> Any:
    if not isinstance(values, list | tuple) and not (isinstance(values, np.ndarray) and values.dtype == object):
        return values
    with _converting(f"column {name!r}"):
        return pa.array(values, from_pandas=True)  # NaN among text is a missing value


@contextmanager
def _converting(what: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        why = printable("; ".join(map(str, error.args)))
        raise DataError(f"Cannot read {what}: {why}. Give columns of one length, each of one type.") from None
