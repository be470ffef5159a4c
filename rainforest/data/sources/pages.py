"""What the columns of a Parquet file take while they are open, judged from its footer and its first pages."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from rainforest.data.schema import BYTES, TEXT, plain_type
from rainforest.runtime.memory import MIB

USUAL_PAGE_BYTES = MIB
DECODER_BYTES = 1 << 17
FOOTER_GROWTH = 10  # once parsed
DICTIONARY_GROWTH = 9  # once Arrow has hashed it
INDEX_BYTES = 3.2  # at most, for a row's place in a dictionary; text that is spelt out takes over 4


class Pages:
    """Of some columns, in some row groups."""

    def __init__(
        self, file: pq.ParquetFile, stream: pa.NativeFile, groups: Sequence[int], types: dict[str, Any]
    ) -> None:
        self.footer_bytes = FOOTER_GROWTH * file.metadata.serialized_size
        self._file, self._stream, self._types = file, stream, types
        self._groups = list(map(file.metadata.row_group, groups))
        text = {name for name, stored in types.items() if _is_text(stored)}
        # The text to read as dictionaries, which is faster and does not spell out a long value for every row
        self.coded = [name for name, chunks in self._chunks(text) if all(map(self._is_coded, chunks))] if text else []
        self._hashed = {*self.coded, *(name for name, stored in types.items() if pa.types.is_dictionary(stored))}

    def column_bytes(self, plenty: int) -> list[int]:
        """For each column. If all fit `plenty` even as single pages, a bound will do."""
        largest = max((group.total_byte_size for group in self._groups), default=0)
        bound = DECODER_BYTES + largest * (2 + (DICTIONARY_GROWTH if self._hashed else 1)) // len(self._types)
        if bound * len(self._types) <= plenty:
            return [bound] * len(self._types)
        costs = dict.fromkeys(self._types, 0)
        for name, chunks in self._chunks(set(costs)):
            dictionary, page = self._page_bytes(max(chunks, key=lambda chunk: chunk.total_uncompressed_size))
            buffers = 2 * max(dictionary, page)  # compressed, and not
            costs[name] += DECODER_BYTES + buffers + dictionary * (DICTIONARY_GROWTH if name in self._hashed else 1)
        return list(costs.values())

    def _chunks(self, names: set[str]) -> Iterator[tuple[str, list[Any]]]:
        """A nested column comes once for each of its leaves."""
        for leaf, (name, *_) in enumerate(self._file.reader.column_paths):
            if name in names and self._groups:
                yield name, [group.column(leaf) for group in self._groups]

    def _is_coded(self, chunk: Any) -> bool:
        """A writer gives up on a dictionary that grows too large. Arrow would then build one of all the values."""
        beyond_indices = chunk.total_uncompressed_size - INDEX_BYTES * chunk.num_values - USUAL_PAGE_BYTES // 8
        if any("DELTA" in encoding for encoding in chunk.encodings):
            return False
        return beyond_indices <= 0 or beyond_indices <= self._dictionary_bytes(chunk)

    def _page_bytes(self, chunk: Any) -> tuple[int, int]:
        """The size of a chunk's dictionary, and of its pages. Some writers make one page of millions of values."""
        size = chunk.total_uncompressed_size
        usual = min(size, USUAL_PAGE_BYTES)
        if size <= 2 * USUAL_PAGE_BYTES:
            return usual * _has_dictionary(chunk), usual
        return min(self._dictionary_bytes(chunk), size), min(max(self._page_at(chunk.data_page_offset), usual), size)

    def _dictionary_bytes(self, chunk: Any) -> int:
        return self._page_at(chunk.dictionary_page_offset or chunk.data_page_offset) if _has_dictionary(chunk) else 0

    def _page_at(self, offset: int) -> int:
        """Its size, which the footer does not tell. A page opens with its type and size, as Thrift's zigzag varints."""
        zigzag = 0
        for place, byte in enumerate(self._stream.read_at(8, offset)[3:]):
            zigzag |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        return zigzag >> 1


def _is_text(stored: pa.DataType) -> bool:
    return (
        not pa.types.is_primitive(stored)
        and not pa.types.is_fixed_size_binary(stored)
        and plain_type(stored) in (TEXT, BYTES)
    )


def _has_dictionary(chunk: Any) -> bool:
    return any("DICTIONARY" in encoding for encoding in chunk.encodings)
