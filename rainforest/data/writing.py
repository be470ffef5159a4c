"""Streaming tables to a file."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.blocks import MAX_BLOCK_ROWS
from rainforest.data.buffers import values_of
from rainforest.data.keys import cast
from rainforest.data.overwriting import check_output
from rainforest.data.schema import BYTES
from rainforest.data.sources.pieces import one_array
from rainforest.data.vocabulary import spelling
from rainforest.errors import OutputError, reason
from rainforest.runtime.arrays import Array, batches
from rainforest.runtime.output import PathLike, new_file

DICTIONARY_SAMPLE_ROWS = 4096


def predictions_are_csv(out: PathLike, inputs: Sequence[PathLike]) -> bool:
    """Else they are Parquet. `-` is CSV on standard output. Refuses an output that cannot be written."""
    if os.fspath(out) == "-":
        return True
    if (ending := Path(out).suffix.lower()) not in (".parquet", ".csv"):
        raise OutputError(f"Cannot tell the format of {os.fspath(out)!r}. End its name in .parquet or .csv.")
    check_output(out, inputs, lambda older: "prediction" in older.schema.names)
    return ending == ".csv"


def write_predictions(tables: Iterable[pa.Table], schema: pa.Schema, out: PathLike, as_csv: bool, room: int) -> None:
    tables = spelt_out(tables, schema, room)
    if os.fspath(out) == "-":
        sys.stdout.flush()
        return _write_csv(tables, schema, sys.stdout.buffer)
    with new_file(out) as path:
        if as_csv:
            _write_csv(tables, schema, str(path))
        else:
            write_parquet(tables, schema, str(path), room)


def spelt_out(tables: Iterable[pa.Table], schema: pa.Schema, room: int) -> Iterator[pa.Table]:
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


def write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: str, room: int) -> None:
    with ExitStack() as stack:
        writer = None
        for group in _row_groups(tables, room // 3):
            writer = writer or stack.enter_context(pq.ParquetWriter(path, schema, use_dictionary=_repeating(group)))
            writer.write_table(group)
            del group
        if writer is None:
            pq.ParquetWriter(path, schema).close()


def _repeating(table: pa.Table) -> list[str]:
    """The columns to try a dictionary on. For numbers that seldom repeat, trying takes most of the time to write."""

    def repeats(column: pa.ChunkedArray) -> bool:
        if not pa.types.is_primitive(column.type) or column.type == pa.null():
            return True
        sample = values_of(one_array(column[:DICTIONARY_SAMPLE_ROWS]))
        return len(np.unique(sample)) < 0.9 * len(sample)

    return [name for name, column in zip(table.column_names, table.columns, strict=True) if repeats(column)]


def _write_csv(tables: Iterable[pa.Table], schema: pa.Schema, sink: Any) -> None:
    from pyarrow.csv import CSVWriter

    try:
        with CSVWriter(sink, schema) as writer:
            for table in tables:
                writer.write_table(table)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise OutputError(f"CSV cannot hold all of {schema.names}: {reason(error)}. Write Parquet instead.") from None
