"""Streaming tables to a file, or to a folder of shards."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.blocks import MAX_BLOCK_ROWS
from rainforest.data.source import Batch, Source
from rainforest.data.streaming import map_batches
from rainforest.errors import OutputError, reason
from rainforest.options import Declaration, Options
from rainforest.runtime.output import PathLike, check_file, new_file, new_folder, resolve
from rainforest.runtime.progress import Progress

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


def write_predictions(tables: Iterable[pa.Table], schema: pa.Schema, out: PathLike, inputs: Sequence[PathLike]) -> None:
    """Write Parquet or CSV, by the file's ending; `-` is CSV on standard output."""
    if os.fspath(out) == "-":
        sys.stdout.flush()
        return _write_csv(tables, schema, sys.stdout.buffer)
    ending = Path(out).suffix.lower()
    if ending not in (".parquet", ".csv"):
        raise OutputError(f"Cannot tell the format of {os.fspath(out)!r}. End its name in .parquet or .csv.")
    check_output(out, inputs, lambda older: "prediction" in older.schema.names)
    with new_file(out) as path:
        (_write_csv if ending == ".csv" else _write_parquet)(tables, schema, str(path))


def shard(data: Any, out: PathLike, rows_per_shard: int = ROWS_PER_SHARD, **options: Any) -> list[Path]:
    """Copy `data`, in order, to a new folder of Parquet shards with one schema. Returns their paths.

    The options are `n_jobs` and `progress`.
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
        return pa.Table.from_arrays(batch.copy(schema), schema=schema)

    tables = map_batches(to_table, source, source.names, run.n_jobs, Progress(run.progress), "shard")
    return write_shards(tables, schema, out, source.rows, rows_per_shard)


def write_shards(
    tables: Iterable[pa.Table], schema: pa.Schema, out: PathLike, rows: int, rows_per_shard: int
) -> list[Path]:
    count = max(-(-rows // rows_per_shard), 1)
    names = [f"part-{number:0{max(len(str(count)), 5)}}.parquet" for number in range(count)]  # they sort in order
    with new_folder(out) as folder:
        _write_parquet([], schema, str(folder / names[0]))  # which stays only if there are no rows
        for number, groups in itertools.groupby(_row_groups(tables, rows_per_shard), key=lambda pair: pair[0]):
            _write_parquet((group for _, group in groups), schema, str(folder / names[number]))
    return [Path(out, name) for name in names]


def _row_groups(tables: Iterable[pa.Table], rows_per_shard: int) -> Iterator[tuple[int, pa.Table]]:
    """The rows again, in groups that fill a block or end a shard, each with its shard's number."""
    held: list[pa.Table] = []
    written = held_rows = 0
    for table in tables:
        held.append(table)
        held_rows += len(table)
        while held_rows >= (size := min(MAX_BLOCK_ROWS, rows_per_shard - written % rows_per_shard)):
            joined = pa.concat_tables(held)
            yield written // rows_per_shard, joined.slice(0, size)
            held, held_rows, written = [joined.slice(size)], held_rows - size, written + size
    if held_rows:
        yield written // rows_per_shard, pa.concat_tables(held)


def _write_parquet(tables: Iterable[pa.Table], schema: pa.Schema, path: str) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _write_csv(tables: Iterable[pa.Table], schema: pa.Schema, sink: Any) -> None:
    from pyarrow.csv import CSVWriter

    try:
        with CSVWriter(sink, schema) as writer:
            for table in tables:
                writer.write_table(table)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise OutputError(f"CSV cannot hold all of {schema.names}: {reason(error)}. Write Parquet instead.") from None
