"""Streaming tables to a file, or to a folder of shards."""

import itertools
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.blocks import MAX_BLOCK_ROWS
from rainforest.data.buffers import values_of
from rainforest.data.keys import cast
from rainforest.data.schema import BYTES
from rainforest.data.sources.opening import Listing, open_source
from rainforest.data.sources.pieces import Batch, one_array
from rainforest.data.sources.wanted import UNNAMED_INDEX, Wanted
from rainforest.data.streaming import Costs, open_stream
from rainforest.data.text.contents import UNPACKERS
from rainforest.data.text.rows import MAX_ROW_BYTES
from rainforest.data.vocabulary import spelling
from rainforest.declaration import Declaration
from rainforest.errors import OutputError, reason
from rainforest.keywords import ReadingOptions
from rainforest.options import READING_OPTIONS, Options
from rainforest.runtime.arrays import Array, batches
from rainforest.runtime.output import PathLike, check_file, check_folder, new_file, new_folder, resolve
from rainforest.runtime.progress import Progress

ROWS_PER_SHARD = 1_000_000
TEXT_ENDINGS = (".csv", ".tsv", ".txt", ".data")
DICTIONARY_SAMPLE_ROWS = 4096


def check_output(path: PathLike, inputs: Sequence[PathLike], is_result: Callable[[pq.FileMetaData], bool]) -> None:
    """Refuse to replace a file of data that is not an earlier result of the same kind.

    In `--out data/*.parquet`, with the output's name forgotten, the shell makes the first shard the output.
    """
    check_file(path, inputs)
    if not (older := resolve(path)).exists():
        return
    try:
        is_data, kind = not is_result(pq.read_metadata(pa.OSFile(str(older)))), "Parquet data"
    except (OSError, pa.ArrowException):
        is_data, kind = _is_other_text(older), "data"
    if is_data:
        raise OutputError(f"{os.fspath(path)!r} holds other {kind}. Choose another name, or remove it first.")


def _is_other_text(path: Path) -> bool:
    """Whether a file looks like a table, and not like one of predictions."""
    if path.suffix.lower() not in TEXT_ENDINGS:
        return path.suffix.lower() in UNPACKERS
    with path.open("rb") as file:
        cells = re.split(rb"[,;\t|]", file.readline(MAX_ROW_BYTES).strip())
    return len(cells) > 1 and b'"prediction"' not in cells


def predictions_are_csv(out: PathLike, inputs: Sequence[PathLike]) -> bool:
    """Else they are Parquet. `-` is CSV on standard output. Refuses an output that cannot be written."""
    if os.fspath(out) == "-":
        return True
    if (ending := Path(out).suffix.lower()) not in (".parquet", ".csv"):
        raise OutputError(f"Cannot tell the format of {os.fspath(out)!r}. End its name in .parquet or .csv.")
    check_output(out, inputs, lambda older: "prediction" in older.schema.names)
    return ending == ".csv"


def write_predictions(tables: Iterable[pa.Table], schema: pa.Schema, out: PathLike, as_csv: bool, room: int) -> None:
    tables = _spelt_out(tables, schema, room)
    if os.fspath(out) == "-":
        sys.stdout.flush()
        return _write_csv(tables, schema, sys.stdout.buffer)
    with new_file(out) as path:
        if as_csv:
            _write_csv(tables, schema, str(path))
        else:
            _write_parquet(tables, schema, str(path), room)


def shard(
    data: Any, out: PathLike, rows_per_shard: int = ROWS_PER_SHARD, **options: Unpack[ReadingOptions]
) -> list[Path]:
    """Copy `data`, in order, to a new folder of Parquet shards with one schema. Returns their paths.

    The options are those on reading data, and `n_jobs`, `memory`, `scratch` and `progress`.
    """
    rows_per_shard = Declaration("integer", "", least=1).check("rows_per_shard", rows_per_shard)
    run, listing = Options.from_keywords(options, READING_OPTIONS), Listing(data)
    if any(resolve(out).is_relative_to(resolve(folder)) for folder in listing.folders):
        raise OutputError(
            f"{os.fspath(out)!r} is inside the input, which would then hold each row twice. Choose another."
        )
    check_folder(out)
    source = open_source(listing, Wanted(), run, progress := Progress(run.progress))
    # pandas stores an index only where it is not a plain range.
    names = [name for name in source.names if source.is_everywhere(name) or not UNNAMED_INDEX.fullmatch(name)]
    schema = source.schema(names)

    def to_table(batch: Batch) -> pa.Table:
        return pa.Table.from_arrays(batch.copy(schema), schema.names)

    row_bytes = sum(map(source.width, names))
    with open_stream(source, names, Costs(row_bytes, row_bytes), run, progress, "shard") as stream:
        tables = _spelt_out(stream.map(to_table), schema, stream.share)
        return write_shards(tables, schema, out, source.rows, rows_per_shard, stream.share)


def write_shards(
    tables: Iterable[pa.Table], schema: pa.Schema, out: PathLike, most_rows: int, rows_per_shard: int, room: int
) -> list[Path]:
    digits = max(len(str(most_rows // rows_per_shard)), 5)  # so that the names sort in order
    name, number = f"part-{{:0{digits}}}.parquet".format, 0
    with new_folder(out) as folder:
        _write_parquet([], schema, str(folder / name(0)), room)  # which stays only if there are no rows
        for number, own in itertools.groupby(_by_shard(tables, rows_per_shard), key=lambda pair: pair[0]):
            _write_parquet((table for _, table in own), schema, str(folder / name(number)), room)
    return [Path(out, name(own)) for own in range(number + 1)]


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
