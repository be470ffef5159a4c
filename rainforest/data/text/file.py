"""A text file whose dialect is known: cutting it into spans of whole rows, and splitting those into cells."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from rainforest.data.text.cells import SPACES
from rainforest.data.text.contents import Contents
from rainforest.data.text.dialect import Dialect
from rainforest.data.text.rows import MAX_ROW_BYTES, Row, closed, count_lines, slow_rows, whole_rows
from rainforest.errors import DataError, counted, reason
from rainforest.runtime.memory import breathe


class Span(NamedTuple):
    """Some whole rows."""

    start: int  # in the file's contents
    stop: int
    line: int  # the number of the first
    untidy: bool  # whether `whole_rows` changes it
    rows: int = 0
    blank_rows: int = 0  # among them: those of nothing but delimiters


@dataclass(frozen=True)
class TextFile:
    contents: Contents
    dialect: Dialect

    @property
    def origin(self) -> str:
        return self.contents.origin

    def cut(self, size: int, advance: Callable[[float], None]) -> Iterator[tuple[Span, bytes]]:
        """All the rows, in spans of about `size` bytes. Reports the bytes of the file as it reads them."""
        start, line = len(self.dialect.preamble), 1 + count_lines(self.dialect.preamble)
        with self.contents.open() as (stream, raw):
            stream.read(start)
            rest, ended, reported = b"", False, 0
            while not ended:
                more = stream.read(size)
                text, ended = rest + more, len(more) < size
                rows = whole_rows(closed(text) if ended else text.removesuffix(b"\r"), self.dialect.marks)
                if rows.taken:
                    yield Span(start, start + rows.taken, line, rows.tidied), rows.text
                start, line, rest = start + rows.taken, line + count_lines(rows.text), text[rows.taken :]
                if rows.runaway or (ended and rest) or len(rest) > MAX_ROW_BYTES:
                    raise self._endless_row(line, too_long=not (rows.runaway or ended))
                advance(raw.tell() - reported)
                reported = raw.tell()

    def texts(self, spans: Sequence[Span]) -> Iterator[bytes]:
        """The rows of each of these spans again, which must be in order."""
        with self.contents.open() as (stream, _):
            at = stream.seek(spans[0].start) if self.contents.seekable else 0
            for span in spans:
                while at < span.start and (skipped := len(stream.read(min(span.start - at, MAX_ROW_BYTES)))):
                    at += skipped
                breathe()
                text, at = stream.read(span.stop - span.start), span.stop
                yield whole_rows(closed(text), self.dialect.marks).text if span.untidy else text

    def check_encoding(self, span: Span, text: bytes) -> None:
        try:
            text.isascii() or text.decode()
        except UnicodeDecodeError as error:
            raise self.contents.misread(span.line + count_lines(text[: error.start])) from None

    def split(self, text: bytes, types: dict[int, pa.DataType], marks: Sequence[str] = ()) -> pa.Table:
        """Some columns of whole rows, by number. Numbers are null at blanks and `marks`."""
        from pyarrow import csv

        (delimiter, quote), width = self.dialect.marks, len(self.dialect.names)

        quoted = self.dialect.marks.quote_byte in text

        def skip_if_blank(row: Any) -> str:
            return "error" if row.text.strip(SPACES + delimiter + quote) else "skip"

        reading = csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=[*map(str, range(width))])
        parsing = csv.ParseOptions(
            delimiter=delimiter,
            quote_char=quote if quoted else False,
            newlines_in_values=quoted,
            ignore_empty_lines=width > 1,  # with one column, an empty line is a missing value
            invalid_row_handler=skip_if_blank,
        )
        converting = csv.ConvertOptions(
            check_utf8=False,
            column_types={str(number): own for number, own in types.items()},
            include_columns=[*map(str, types)],
            null_values=["", *marks, *["NA"] * self.dialect.quotes_text],
            strings_can_be_null=self.dialect.quotes_text,
            quoted_strings_can_be_null=not self.dialect.quotes_text,
        )
        return csv.read_csv(pa.BufferReader(text), reading, parsing, converting)

    def strings(self, span: Span, text: bytes, columns: Iterable[int]) -> pa.Table:
        """Some columns of a span, as they are written."""
        try:
            return self.split(text, dict.fromkeys(columns, pa.string()))
        except pa.ArrowInvalid as error:
            why, width = reason(error), len(self.dialect.names)
        if (ragged := self.find(span, lambda cells: len(cells) != width)) is None:
            raise DataError(f"Cannot read {self.origin} from line {span.line:,}: {why}. Save it again as plain CSV.")
        raise DataError(
            f"Line {ragged.start:,} of {self.origin} has {counted(len(ragged.cells), 'cell')}, but the table has "
            f"{counted(width, 'column')}. Correct or remove that line, or if {self.dialect.marks.delimiter!r} is not "
            "what separates the cells, give delimiter (--delimiter)."
        )

    def find(self, span: Span, holds: Callable[[list[str]], bool]) -> Row | None:
        """The first row of a span whose cells are so. Its `start` is the number of its line."""
        (text,) = self.texts([span])
        rows = slow_rows(text, self.dialect.marks)
        return next((row._replace(start=span.line + row.start) for row in rows if holds(row.cells)), None)

    def _endless_row(self, line: int, too_long: bool) -> DataError:
        fault = f"is longer than {MAX_ROW_BYTES >> 20} MiB, the limit for a row, or " * too_long
        return DataError(
            f"Line {line:,} of {self.origin} {fault}has a quote that is never closed. Correct that line, or if quotes "
            "mean nothing in this file, set quote (--quote) to none."
        )
