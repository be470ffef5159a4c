"""Reading a Parquet file within a share of memory.

Arrow holds a page and a dictionary for each open column, which for 1,000 columns is gigabytes. So a wide file is read
a band of columns at a time, and if a row group is longer than a batch, the bands wait in a store for each other.
"""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.files import File
from rainforest.data.schema import TEXT
from rainforest.errors import DataError, reason
from rainforest.runtime.arrays import batches
from rainforest.runtime.memory import MIB, breathe
from rainforest.runtime.store import Store

MODEL_KEY = b"rainforest"  # in the metadata of a model file, which is Parquet too

LOCAL_BUFFER_BYTES, REMOTE_BUFFER_BYTES = 1 << 16, MIB
USUAL_PAGE_BYTES = MIB
DECODER_BYTES = 1 << 17
FOOTER_GROWTH = 10  # once parsed
DICTIONARY_GROWTH = 9  # once Arrow has hashed it
CODED_BYTES_PER_ROW = 2.5  # text that takes more has too many values to read as a dictionary


class Room(NamedTuple):
    """What a reader may use."""

    rows: int  # in a batch
    bytes: int  # for open columns
    store: Store


@dataclass(frozen=True)
class FileShard:
    """A Parquet file, or some of its row groups."""

    file: File
    types: dict[str, pa.DataType]
    group_rows: dict[int, int]
    coded: frozenset[str]  # the text columns to read as dictionaries, which is faster
    largest_group: int  # its number

    @property
    def origin(self) -> str:
        return repr(self.file.name)

    @property
    def rows(self) -> int:
        return sum(self.group_rows.values())

    def cut(self, rows: int) -> list["FileShard"]:
        groups = list(self.group_rows.items())
        return [replace(self, group_rows=dict(groups[cut])) for cut in batches([size for _, size in groups], rows)]

    def read(self, names: list[str], room: Room) -> Iterator[dict[str, pa.Array]]:
        with self._opened(names) as (file, stream):
            left = room.bytes - FOOTER_GROWTH * file.metadata.serialized_size
            costs = _column_bytes(file, stream, list(self.group_rows), names, quick_below=left)
            bands = [names[band] for band in batches(costs, max(left, room.bytes // 2))]

            def read_band(band: list[str]) -> Iterator[pa.RecordBatch]:
                for batch in file.iter_batches(room.rows, list(self.group_rows), band, use_threads=False):
                    breathe()
                    yield batch

            if len(bands) == 1:
                yield from ({name: batch.column(name) for name in names} for batch in read_band(names))
            elif self.rows <= room.rows:
                tables = [(band, pa.Table.from_batches(read_band(band))) for band in bands if self.rows]
                yield from [{name: one_array(table[name]) for band, table in tables for name in band}] * bool(tables)
            else:
                yield from _side_by_side(room.store, [(band, read_band(band)) for band in bands])

    def reader_bytes(self, names: list[str]) -> int:
        """What the costliest of these columns takes to read, in the largest row group."""
        with self._opened(names) as (file, stream):
            costs = _column_bytes(file, stream, [self.largest_group], names, quick_below=4 * MIB)
            return max(costs) + FOOTER_GROWTH * file.metadata.serialized_size

    @contextmanager
    def _opened(self, names: list[str]) -> Iterator[tuple[pq.ParquetFile, pa.NativeFile]]:
        self.file.check()
        with _open(self.file, [name for name in names if name in self.coded]) as opened:
            yield opened
        self.file.check()


class Footer(NamedTuple):
    shard: FileShard
    largest_group_bytes: int
    widths: dict[str, float]  # bytes in a row, for columns whose type does not tell


def read_footer(file: File) -> Footer | None:
    """None for a model that was saved beside its data."""
    with _open(file) as (parquet, _):
        if is_model(parquet.metadata):
            return None
        types = column_types(parquet.schema_arrow, repr(file.name))
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
        coded, widths = set(), Counter[str]()
        for leaf, (name, *_) in enumerate(parquet.reader.column_paths):
            if not pa.types.is_primitive(types[name]):
                chunks = [(group.column(leaf), group.num_rows) for group in groups]
                widths[name] += max((_width(*chunk) for chunk in chunks), default=0)
                if types[name] in (pa.string(), TEXT) and all(_suits_a_dictionary(*chunk) for chunk in chunks):
                    coded.add(name)
        sizes = [group.total_byte_size for group in groups] or [0]
        group_rows = dict(enumerate(group.num_rows for group in groups))
        shard = FileShard(file, types, group_rows, frozenset(coded), sizes.index(max(sizes)))
        return Footer(shard, max(sizes), dict(widths))


def is_model(metadata: pq.FileMetaData) -> bool:
    return MODEL_KEY in (metadata.metadata or {})


def column_types(schema: pa.Schema, origin: str) -> dict[str, pa.DataType]:
    for name, count in Counter(schema.names).most_common(1):
        if count > 1:
            raise DataError(f"{count} columns of {origin} are named {name!r}. Give each a name of its own.")
    return dict(zip(schema.names, schema.types, strict=True))


def one_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which always copies


@contextmanager
def _open(file: File, dictionaries: list[str] | None = None) -> Iterator[tuple[pq.ParquetFile, pa.NativeFile]]:
    try:
        with file.open() as stream:
            parquet = pq.ParquetFile(
                stream,
                read_dictionary=dictionaries,
                pre_buffer=False,  # with a buffer size, this streams a row group instead of loading it
                buffer_size=REMOTE_BUFFER_BYTES if file.system else LOCAL_BUFFER_BYTES,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap after the year 2262
                page_checksum_verification=True,
                arrow_extensions_enabled=False,
            )
            yield parquet, stream
    except (OSError, pa.ArrowException, UnicodeError) as error:
        file.check()
        raise DataError(
            f"Cannot read {file.name!r} as Parquet: {reason(error)}. "
            "Replace it with a whole Parquet file, or leave it out."
        ) from None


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
    """A dictionary hides how long the values are, but the least and the greatest of them give a hint."""
    statistics = chunk.statistics if chunk.physical_type == "BYTE_ARRAY" else None
    ends = (statistics.min_raw, statistics.max_raw) if statistics is not None and statistics.has_min_max else ()
    stored = chunk.total_uncompressed_size + 8 * chunk.num_values
    return max([stored // max(rows, 32), *(8 + len(end) for end in ends)])


def _suits_a_dictionary(chunk: Any, rows: int) -> bool:
    few = chunk.total_uncompressed_size <= CODED_BYTES_PER_ROW * rows + MIB // 4
    return few and not any("DELTA" in encoding for encoding in chunk.encodings)


def _column_bytes(
    file: pq.ParquetFile, stream: pa.NativeFile, groups: Sequence[int], names: list[str], quick_below: int
) -> list[int]:
    """What each column takes while it is open. If all fit `quick_below` even as single pages, a bound will do."""
    row_groups = list(map(file.metadata.row_group, groups))
    hashed = {field.name for field in file.schema_arrow if pa.types.is_dictionary(field.type)}
    most = (DICTIONARY_GROWTH if hashed else 3) * max((group.total_byte_size for group in row_groups), default=0)
    if most + DECODER_BYTES * len(names) <= quick_below:
        return [DECODER_BYTES + most // len(names)] * len(names)
    costs = dict.fromkeys(names, 0)
    for leaf, (name, *_) in enumerate(file.reader.column_paths):
        if name in costs:
            chunk = max((group.column(leaf) for group in row_groups), key=lambda chunk: chunk.total_uncompressed_size)
            dictionary, page = _page_bytes(chunk, stream)
            buffers = 2 * max(dictionary, page)  # compressed, and not
            costs[name] += DECODER_BYTES + buffers + dictionary * (DICTIONARY_GROWTH if name in hashed else 1)
    return list(costs.values())


def _page_bytes(chunk: Any, stream: pa.NativeFile) -> tuple[int, int]:
    """The size of a chunk's dictionary, and of its pages. Some writers make one page of millions of values."""
    size = chunk.total_uncompressed_size
    usual = min(size, USUAL_PAGE_BYTES)
    if size <= 2 * USUAL_PAGE_BYTES:
        return usual * chunk.has_dictionary_page, usual
    dictionary = _page_size(stream, chunk.dictionary_page_offset) if chunk.has_dictionary_page else 0
    return min(dictionary, size), min(max(_page_size(stream, chunk.data_page_offset), usual), size)


def _page_size(stream: pa.NativeFile, offset: int) -> int:
    """The footer does not tell. A page's header opens with its type and its size, as Thrift's zigzag varints."""
    zigzag = 0
    for place, byte in enumerate(stream.read_at(8, offset)[3:]):
        zigzag |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return zigzag >> 1
