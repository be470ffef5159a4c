"""Reading a Parquet file within a share of memory.

Arrow holds a page and a dictionary for each open column, which for 1,000 columns is gigabytes. So a wide file is read
a band of columns at a time, and if a row group is longer than a batch, the bands wait in a store for each other.
"""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.schema import index_columns, storage_of, storage_type
from rainforest.data.sources.files import File
from rainforest.data.sources.pages import Pages
from rainforest.data.sources.pieces import Opened, Room, one_array
from rainforest.data.sources.wanted import check_names
from rainforest.errors import DataError, reason
from rainforest.runtime.arrays import batches
from rainforest.runtime.memory import MIB, breathe
from rainforest.runtime.store import Store

MODEL_KEY = b"rainforest"  # in the metadata of a model file, which is Parquet too

MARKS = (b"PAR1", b"PARE")  # at both ends of a file, plain or encrypted
FIRST_FIELD = b"\x15"  # of the first page

LOCAL_BUFFER_BYTES, REMOTE_BUFFER_BYTES = 1 << 16, MIB


@dataclass(frozen=True)
class ParquetReader:
    """A Parquet file, or some of its row groups."""

    file: File
    group_rows: dict[int, int]
    largest_group: int  # its number

    @property
    def origin(self) -> str:
        return repr(self.file.name)

    @property
    def rows(self) -> int:
        return sum(self.group_rows.values())

    def cut(self, rows: int) -> list[ParquetReader]:
        groups = list(self.group_rows.items())
        return [replace(self, group_rows=dict(groups[cut])) for cut in batches([size for _, size in groups], rows)]

    def read(self, names: list[str], room: Room) -> Iterator[dict[str, pa.Array]]:
        return ({name: storage_of(array) for name, array in own.items()} for own in self._read(names, room))

    def _read(self, names: list[str], room: Room) -> Iterator[dict[str, pa.Array]]:
        with self._opened(names, list(self.group_rows)) as (file, pages):
            left = max(room.bytes - pages.footer_bytes, room.bytes // 2)
            bands = [names[band] for band in batches(pages.column_bytes(plenty=left), left)]

            def read_band(band: list[str], groups: Iterable[int] = self.group_rows) -> Iterator[pa.RecordBatch]:
                for batch in file.iter_batches(room.rows, list(groups), band, use_threads=False):
                    breathe()
                    yield batch

            if len(bands) == 1:
                yield from ({name: batch.column(name) for name in names} for batch in read_band(names))
            elif self.rows > room.rows:
                for group in self.group_rows:  # across groups, a band with a dictionary has other batches
                    yield from _side_by_side(room.store, [(band, read_band(band, [group])) for band in bands])
            elif self.rows:
                tables = ((band, pa.Table.from_batches(read_band(band))) for band in bands)
                yield {name: one_array(table[name]) for band, table in tables for name in band}

    def reader_bytes(self, names: list[str]) -> int:
        """What the costliest of these columns takes to read, in the largest row group."""
        with self._opened(names, [self.largest_group]) as (_, pages):
            return max(pages.column_bytes(plenty=4 * MIB)) + pages.footer_bytes

    def blank_columns(self) -> list[str]:
        def is_blank(chunk: Any) -> bool:
            return bool(chunk.statistics and chunk.statistics.null_count == chunk.num_values)

        with _open(self.file) as (file, _):
            groups = list(map(file.metadata.row_group, self.group_rows))
            flat = ((leaf, path[0]) for leaf, path in enumerate(file.reader.column_paths) if len(path) == 1)
            return [name for leaf, name in flat if all(is_blank(group.column(leaf)) for group in groups)]

    @contextmanager
    def _opened(self, names: list[str], groups: list[int]) -> Iterator[tuple[pq.ParquetFile, Pages]]:
        self.file.check()
        with _open(self.file) as (file, stream):
            schema = file.schema_arrow
            pages = Pages(file, stream, groups, {name: storage_type(schema.field(name).type) for name in names})
            yield (
                _reader(self.file, stream, metadata=file.metadata, read_dictionary=pages.coded)
                if pages.coded
                else file,
                pages,
            )
        self.file.check()


def is_parquet(file: File) -> bool:
    """Spark and Hive write files with no ending. One that has the ending and not the mark is damaged, not text."""
    if file.ending in (".parquet", ".parq", ".pq"):
        return True
    with _reading(file) as stream:
        head = stream.read(5)
        if head[:4] not in MARKS or not file.ending:
            return head[:4] in MARKS
        # A header such as PARENT_ID starts with a mark too.
        return head[4:] == FIRST_FIELD or stream.read_at(4, stream.size() - 4) == head[:4]


def read_footer(file: File) -> Opened | None:
    """None for a model that was saved beside its data."""
    with _open(file) as (parquet, _):
        if is_model(parquet.metadata):
            return None
        schema = parquet.schema_arrow
        check_names(schema.names, repr(file.name))
        types = dict(zip(schema.names, map(storage_type, schema.types), strict=True))
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
        widths = Counter[str]()
        for leaf, (name, *_) in enumerate(parquet.reader.column_paths):
            if not pa.types.is_primitive(types[name]):
                widths[name] += max((_width(group.column(leaf), group.num_rows) for group in groups), default=0)
        sizes = [group.total_byte_size for group in groups] or [0]
        group_rows = dict(enumerate(group.num_rows for group in groups))
        reader = ParquetReader(file, group_rows, sizes.index(max(sizes)))
        return Opened(reader, types, dict(widths), max(sizes), index_columns(schema))


def is_model(metadata: pq.FileMetaData) -> bool:
    return MODEL_KEY in (metadata.metadata or {})


@contextmanager
def _open(file: File) -> Iterator[tuple[pq.ParquetFile, pa.NativeFile]]:
    with _reading(file) as stream:
        yield _reader(file, stream), stream


@contextmanager
def _reading(file: File) -> Iterator[pa.NativeFile]:
    try:
        with file.open() as stream:
            yield stream
    except PermissionError:
        raise DataError(f"Cannot read {file.name!r}: permission denied. Make it readable, or leave it out.") from None
    except (OSError, pa.ArrowException, UnicodeError) as error:
        file.check()
        raise DataError(
            f"Cannot read {file.name!r} as Parquet: {reason(error)}. "
            "Replace it with a whole Parquet file, or leave it out."
        ) from None


def _reader(file: File, stream: pa.NativeFile, **more: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream,
        pre_buffer=False,  # with a buffer size, this streams a row group instead of loading it
        buffer_size=REMOTE_BUFFER_BYTES if file.system else LOCAL_BUFFER_BYTES,
        coerce_int96_timestamp_unit="us",  # nanoseconds wrap after the year 2262
        page_checksum_verification=True,
        arrow_extensions_enabled=False,
        **more,
    )


def _side_by_side(
    store: Store, bands: list[tuple[list[str], Iterator[pa.RecordBatch]]]
) -> Iterator[dict[str, pa.Array]]:
    """Within one row group, the batches of all bands have the same rows."""
    prefix, count = f"band-{secrets.token_hex(6)}", 0
    for number, (names, band) in enumerate(bands):
        for count, batch in enumerate(band, 1):
            store.put(f"{prefix}-{number}-{count}", {name: batch.column(name) for name in names})
    for at in range(1, count + 1):
        yield {
            name: array for number in range(len(bands)) for name, array in store.take(f"{prefix}-{number}-{at}").items()
        }


def _width(chunk: Any, rows: int) -> int:
    return (chunk.total_uncompressed_size + 8 * chunk.num_values) // max(rows, 32)  # a few rows are mostly headers
