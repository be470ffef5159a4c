"""Copying data to a folder of Parquet shards."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa

from rainforest.data.opening import Listing, open_source
from rainforest.data.schema import with_index
from rainforest.data.sources.pieces import Batch
from rainforest.data.sources.wanted import UNNAMED_INDEX, Wanted
from rainforest.data.streaming import Costs, open_stream
from rainforest.data.writing import spelt_out, write_parquet
from rainforest.declaration import checked
from rainforest.errors import OutputError
from rainforest.keywords import ReadingOptions
from rainforest.options import READING_OPTIONS, ROWS_PER_SHARD, Options
from rainforest.runtime.output import PathLike, check_folder, new_folder, resolve
from rainforest.runtime.progress import Progress


def shard(
    data: Any, out: PathLike, rows_per_shard: int = ROWS_PER_SHARD, **options: Unpack[ReadingOptions]
) -> list[Path]:
    """Copy `data`, in order, to a new folder of Parquet shards with one schema. Returns their paths.

    The options are those on reading data, and `n_jobs`, `memory`, `scratch` and `progress`.
    """
    rows_per_shard = checked("rows_per_shard", rows_per_shard, "integer", least=1)
    run, listing = Options.from_keywords(options, READING_OPTIONS), Listing(data)
    if any(resolve(out).is_relative_to(resolve(folder)) for folder in listing.folders):
        raise OutputError(
            f"{os.fspath(out)!r} is inside the input, which would then hold each row twice. Choose another."
        )
    check_folder(out)
    source = open_source(listing, Wanted(), run, progress := Progress(run.progress))
    # pandas stores an index only where it is not a plain range.
    names = [name for name in source.names if source.is_everywhere(name) or not UNNAMED_INDEX.fullmatch(name)]
    schema = with_index(source.schema(names), [name for name in names if name in source.index])

    def to_table(batch: Batch) -> pa.Table:
        return pa.Table.from_arrays(batch.copy(schema), schema.names)

    row_bytes = sum(map(source.width, names))
    with open_stream(source, names, Costs(row_bytes, row_bytes), run, progress, "shard") as stream:
        tables = spelt_out(stream.map(to_table), schema, stream.share)
        return write_shards(tables, schema, out, source.rows, rows_per_shard, stream.share)


def write_shards(
    tables: Iterable[pa.Table], schema: pa.Schema, out: PathLike, most_rows: int, rows_per_shard: int, room: int
) -> list[Path]:
    digits = max(len(str(most_rows // rows_per_shard)), 5)  # so that the names sort in order
    name, number = f"part-{{:0{digits}}}.parquet".format, 0
    with new_folder(out) as folder:
        write_parquet([], schema, str(folder / name(0)), room)  # which stays only if there are no rows
        for number, own in itertools.groupby(_by_shard(tables, rows_per_shard), key=lambda pair: pair[0]):
            write_parquet((table for _, table in own), schema, str(folder / name(number)), room)
    return [Path(out, name(own)) for own in range(number + 1)]


def _by_shard(tables: Iterable[pa.Table], rows_per_shard: int) -> Iterator[tuple[int, pa.Table]]:
    """The rows again, cut where shards end, each table with its shard's number."""
    written = 0
    for table in tables:
        while len(table):
            own = table.slice(0, rows_per_shard - written % rows_per_shard)
            yield written // rows_per_shard, own
            table, written = table.slice(len(own)), written + len(own)
