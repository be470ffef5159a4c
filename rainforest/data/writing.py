"""Streaming tables to a file, or to a folder of shards."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.blocks import MAX_BLOCK_ROWS
from rainforest.data.buffers import values_of
from rainforest.data.keys import cast
from rainforest.data.schema import BYTES
from rainforest.data.source import Batch, Source
from rainforest.data.streaming import Costs, open_stream
from rainforest.data.vocabulary import spelling
from rainforest.errors import OutputError, reason
from rainforest.options import Declaration, Options
from rainforest.runtime.arrays import Array, batches
from rainforest.runtime.output import PathLike, check_file, new_file, new_folder, resolve

ROWS_PER_SHARD = 1_000_000


def check_output(path: PathLike, inputs: Sequence[PathLike], is_result: Callable[[pq.FileMetaData], bool]) -> None:
    """Refuse to replace a Parquet file that is not an earlier result of the same kind.

    In `--out data/*.parquet`, with the output's name forgotten, the shell makes the first shard the output.
    """
    check_file(path, inputs)
    try:
        older = pq.read_metadata(pa.OSFile(str(resolve(path))))
    except (OSError, pa.ArrowException):
        return
    if not is_result(older):
        raise OutputError(f"{os.fspath(path)!r} holds other Parquet data. Choose another name, or remove it first.")


def write_predictions(
    tables: Iterable[pa.Table], schema: pa.Schema, out: PathLike, inputs: Sequence[PathLike], room: int
) -> None:
    """Write Parquet or CSV, by the file's ending; `-` is CSV on standard output."""
    tables = _spelt_out(tables, schema, room)
    if os.fspath(out) == "-":
        sys.stdout.flush()
        return _write_csv(tables, schema, sys.stdout.buffer)
    ending = Path(out).suffix.lower()
    if ending not in (".parquet", ".csv"):
        raise OutputError(f"Cannot tell the format of {os.fspath(out)!r}. End its name in .parquet or .csv.")
    check_output(out, inputs, lambda older: "prediction" in older.schema.names)
    with new_file(out) as path:
        if ending == ".csv":
            _write_csv(tables, schema, str(path))
        else:
            _write_parquet(tables, schema, str(path), room)


def shard(data: Any, out: PathLike, rows_per_shard: int = ROWS_PER_SHARD, **options: Any) -> list[Path]:
    """Copy `data`, in order, to a new folder of Parquet shards with one schema. Returns their paths.

    The options are `n_jobs`, `memory`, `scratch` and `progress`.
    """
    rows_per_shard = Declaration("integer", "", least=1).check("rows_per_shard", rows_per_shard)
    run = Options.for_reading(options)
    source = Source(data)
    if any(resolve(out).is_relative_to(resolve(folder)) for folder in source.folders):
        raise OutputError(
            f"{os.fspath(out)!r} is inside the input, which would then hold each row twice. Choose another."
        )
    schema = source.schema(source.names)

    def to_table(batch: Batch) -> pa.Table:
        return pa.Table.from_arrays(batch.copy(schema), schema.names)

    row_bytes = sum(map(source.width, source.names))
    with open_stream(source, source.names, Costs(row_bytes, row_bytes), run, "shard") as stream:
        return write_shards(
            _spelt_out(stream.map(to_table), schema, stream.share),
            schema,
            out,
            source.rows,
            rows_per_shard,
            stream.share,
        )


def write_shards(
    tables: Iterable[pa.Table], schema: pa.Schema, out: PathLike, rows: int, rows_per_shard: int, room: int
) -> list[Path]:
    count = max(-(-rows // rows_per_shard), 1)
    names = [f"part-{number:0{max(len(str(count)), 5)}}.parquet" for number in range(count)]  # they sort in order
    with new_folder(out) as folder:
        _write_parquet([], schema, str(folder / names[0]), room)  # which stays only if there are no rows
        for number, own in itertools.groupby(_by_shard(tables, rows_per_shard), key=lambda pair: pair[0]):
            _write_parquet((table for _, table in own), schema, str(folder / names[number]), room)
    return [Path(out, name) for name in names]


def _spelt_out(tables: Iterable[pa.Table], schema: pa.Schema, room: int) -> Iterator[pa.Table]:
    """The rows again, with dictionaries as plain values, in slices that take a small part of the room."""
    for table in tables:
        coded = [column.chunk(0) for column in table.columns if pa.types.is_dictionary(column.type)]
        for some in batches(sum(map(_lengths, coded)), room // 8) if coded else [slice(None)]:
            columns = zip(table[some].columns, schema.types, strict=True)
            yield pa.Table.from_arrays([cast(column.chunk(0), kind) for column, kind in columns], schema=schema)


def _lengths(coded: pa.Array) -> Array:
    """The bytes of each row's text."""
    sizes = np.diff(spelling(cast(coded.dictionary, BYTES)).starts)
    return np.append(sizes, 0).take(values_of(coded.indices), mode="clip")


def _by_shard(tables: Iterable[pa.Table], rows_per_shard: int) -> Iterator[tuple[int, pa.Table]]:
    """The rows again, cut where shards end, each table with its shard's number."""
    written = 0
    for table in tables:
        while len(table):
            own = table.slice(0, rows_per_shard - written % rows_per_shard)
            yield written // rows_per_shard, own
            table, written = table.slice(len(own)), written + len(own)


def _row_groups(tables: Iterable[pa.Table], most_bytes: int) -> Iterator[pa.Table]:
    """The rows again, in groups that fill a block, or else these bytes."""
    held: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        held.append(table)
        rows, size = rows + len(table), size + table.nbytes
        while rows >= MAX_BLOCK_ROWS or size >= most_bytes:
            joined = pa.concat_tables(held)
            yield joined.slice(0, MAX_BLOCK_ROWS)
            held = [joined.slice(MAX_BLOCK_ROWS)] if rows > MAX_BLOCK_ROWS else []
            rows, size = sum(map(len, held)), sum(rest.nbytes for rest in held)
            del joined
    if rows:
        yield pa.concat_tables(held)


def _write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: str, room: int) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for group in _row_groups(tables, room // 3):
            writer.write_table(group)
            del group


def _write_csv(tables: Iterable[pa.Table], schema: pa.Schema, sink: Any) -> None:
    from pyarrow.csv import CSVWriter

    try:
        with CSVWriter(sink, schema) as writer:
            for table in tables:
                writer.write_table(table)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise OutputError(f"CSV cannot hold all of {schema.names}: {reason(error)}. Write Parquet instead.") from None
