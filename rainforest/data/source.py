"""What a user passes as `data`: Parquet shards or a table in memory, cut into pieces for workers to read."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.schema import TEXT, family, plain_type
from rainforest.errors import DataError, printable, reason, suggest
from rainforest.runtime.arrays import batches

READ_BUFFER_BYTES = 1 << 20
MODEL_KEY = b"rainforest"  # in the metadata of a model file, which is Parquet too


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
        arrays = []
        for field in schema:
            with self.column(field.name) as array:
                arrays.append(array.cast(field.type))
        return arrays

    def where(self, keep: pa.Array) -> "Batch":
        views = (pa.string_view(), pa.binary_view())  # Arrow cannot filter these
        plain = {name: a.cast(plain_type(a.type)) if a.type in views else a for name, a in self.columns.items()}
        return Batch(self.origin, keep.true_count, {name: array.filter(keep) for name, array in plain.items()})


@dataclass(frozen=True)
class FileShard:
    """A Parquet file, or some of its row groups."""

    path: str
    types: dict[str, pa.DataType]
    group_rows: dict[int, int]
    coded: frozenset[str]  # the text columns that Arrow can read as dictionaries, which is faster

    @property
    def origin(self) -> str:
        return repr(self.path)

    @property
    def rows(self) -> int:
        return sum(self.group_rows.values())

    def cut(self, rows: int) -> list["FileShard"]:
        groups = list(self.group_rows.items())
        return [replace(self, group_rows=dict(groups[cut])) for cut in batches([size for _, size in groups], rows)]

    def read(self, names: list[str], rows: int) -> Iterator[Batch]:
        with _open_parquet(self.path, [name for name in names if name in self.coded]) as file:
            for batch in file.iter_batches(rows, list(self.group_rows), names, use_threads=False):
                yield Batch(self.origin, batch.num_rows, {name: batch.column(name) for name in names})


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

    def read(self, names: list[str], rows: int) -> Iterator[Batch]:
        for start in range(0, self.rows, rows):
            table = self.table.slice(start, rows)
            yield Batch(self.origin, table.num_rows, {name: _one_array(table[name]) for name in names})


Shard = FileShard | TableShard


@dataclass(frozen=True)
class Piece:
    """Consecutive rows that one task reads: a part of a large shard, or several small shards."""

    shards: Sequence[Shard]
    batch_rows: int

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def read(self, names: list[str]) -> Iterator[Batch]:
        for shard in self.shards:
            yield from shard.read(names, self.batch_rows)


class Source:
    """The shards of a data set, in order. Opening it reads only their footers."""

    def __init__(self, data: Any) -> None:
        entries = data if isinstance(data, list | tuple) else [data]
        if not entries:
            raise DataError("The list of data is empty. Give at least one Parquet file, folder or glob.")
        shards = [shard for entry in entries for shard in _open_shards(entry)]
        self.folders = [e for e in entries if isinstance(e, str | os.PathLike) and os.path.isdir(os.path.expanduser(e))]
        self.paths = [shard.path for shard in shards if isinstance(shard, FileShard)]
        self.shards = [shard for shard in shards if shard.rows] or shards[:1]
        self.rows = sum(shard.rows for shard in self.shards)
        self.names = list(dict.fromkeys(name for shard in self.shards for name in shard.types))
        self.origin = self.shards[0].origin + (" and the other shards" if len(self.shards) > 1 else "")

    def stored_types(self, name: str) -> dict[pa.DataType, str]:
        """Each type that a column is stored in, with a shard that does so. Every shard must have the column."""
        types = {shard.types[name]: shard.origin for shard in reversed(self.shards) if name in shard.types}
        if not types:
            raise DataError(f"There is no column {name!r} in {self.origin}. {suggest(name, self.names)}")
        for shard in self.shards:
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

    def pieces(self, rows: int) -> list[Piece]:
        """Pieces of about `rows` rows. A larger row group is one piece, which is read in batches of that size."""
        cuts = [cut for shard in self.shards for cut in shard.cut(rows)]
        return [Piece(cuts[group], rows) for group in batches([cut.rows for cut in cuts], rows)]


def _common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """The narrowest Arrow type that stands for all of these."""
    schemas = [pa.schema([("column", one)]) for one in types]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which always copies


def is_model(metadata: pq.FileMetaData) -> bool:
    return MODEL_KEY in (metadata.metadata or {})


def _open_shards(entry: Any) -> list[Shard]:
    if isinstance(entry, str | os.PathLike):
        shards: list[Shard] = [shard for path in _find_files(os.path.expanduser(entry)) if (shard := _open_file(path))]
        if shards:
            return shards
        raise DataError(f"Found no data at {os.fspath(entry)!r}. Give a Parquet file, a folder of them, or a glob.")
    if not isinstance(entry, Mapping) and not hasattr(entry, "__arrow_c_stream__"):
        raise DataError(
            f"Cannot read data of type {type(entry).__name__}. "
            "Give a Parquet file, folder or glob, a list of them, a table, or a dict of arrays."
        )
    with _converting("the table"):
        table = pa.table(
            {name: _to_column(name, entry[name]) for name in entry} if isinstance(entry, Mapping) else entry
        )
    types = _column_types(table.schema, TableShard.origin)
    for at, (name, column) in enumerate(zip(types, table.columns, strict=True)):
        if column.type == pa.float64() and 0 < column.null_count == len(column):  # pandas' type for nothing at all
            table, types[name] = table.set_column(at, name, pa.nulls(len(column))), pa.null()
    return [TableShard(table, types)]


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


def _find_files(entry: str) -> list[str]:
    """The files of a path or glob, sorted. As in Spark and Hive, names that start with _ or . are not data."""
    if os.path.isfile(entry):
        return [entry]
    files = []
    for match in [entry] if os.path.isdir(entry) else filter(_is_data, glob.glob(entry, recursive=True)):
        files += [match] if os.path.isfile(match) else []
        for folder, subfolders, names in os.walk(match, onerror=_refuse_folder, followlinks=True):
            subfolders[:] = filter(_is_data, subfolders)
            files += [os.path.join(folder, name) for name in names if _is_data(name)]
    return sorted(set(map(os.path.normpath, files)))


def _is_data(path: str) -> bool:
    return not Path(path).name.startswith(("_", "."))


def _refuse_folder(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise DataError(f"Cannot list {error.filename!r}: {reason(error)}. Make it readable, or leave it out.")


def _open_file(path: str) -> FileShard | None:
    """None for a model that was saved beside its data."""
    with _open_parquet(path) as file:
        if is_model(file.metadata):
            return None
        types = _column_types(file.schema_arrow, repr(path))
        groups = [file.metadata.row_group(number) for number in range(file.num_row_groups)]
        coded = frozenset(
            column.path
            for number, column in enumerate(file.schema)
            if types.get(column.path) in (pa.string(), TEXT)
            and not any("DELTA" in encoding for group in groups for encoding in group.column(number).encodings)
        )
        return FileShard(path, types, dict(enumerate(group.num_rows for group in groups)), coded)


@contextmanager
def _open_parquet(path: str, dictionaries: list[str] | None = None) -> Iterator[pq.ParquetFile]:
    try:
        with pa.OSFile(path) as stream:
            yield pq.ParquetFile(
                stream,
                read_dictionary=dictionaries,
                pre_buffer=False,  # with a buffer size, this streams a row group instead of loading it
                buffer_size=READ_BUFFER_BYTES,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap after the year 2262
                page_checksum_verification=True,
                arrow_extensions_enabled=False,
            )
    except (OSError, pa.ArrowException, UnicodeError) as error:
        raise DataError(
            f"Cannot read {path!r} as Parquet: {reason(error)}. Replace it with a whole Parquet file, or leave it out."
        ) from None


def _column_types(schema: pa.Schema, origin: str) -> dict[str, pa.DataType]:
    for name, count in Counter(schema.names).most_common(1):
        if count > 1:
            raise DataError(f"{count} columns of {origin} are named {name!r}. Give each a name of its own.")
    return dict(zip(schema.names, schema.types, strict=True))
