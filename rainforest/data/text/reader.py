"""A scanned text file as a shard."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, values_of
from rainforest.data.sources.pieces import Room, one_array
from rainforest.data.text.cells import SPACES
from rainforest.data.text.file import Span, TextFile
from rainforest.data.text.forms import Form
from rainforest.data.text.tally import Place, Tally
from rainforest.data.text.verdict import POINT_CUSTOM, Case
from rainforest.errors import DataError
from rainforest.runtime.arrays import Array, batches

SPLITTING_GROWTH = 8  # the bytes that a byte of text takes while it is split
COLUMN_BYTES = 4 << 10  # for Arrow's objects and ours, whatever the rows
BATCH_BYTES = 4 << 20  # more would leave the cache


@dataclass(frozen=True)
class TextReader:
    """A text file, or some of its spans."""

    text: TextFile
    columns: dict[str, tuple[int, Form]]  # each one's number in the file, and its form
    spans: Sequence[Span]  # whose `blank_rows` are to be dropped

    @property
    def origin(self) -> str:
        return self.text.origin

    @property
    def rows(self) -> int:
        return sum(map(_kept_rows, self.spans))

    def cut(self, rows: int) -> list[TextReader]:
        if not self.text.contents.seekable:
            return [self]
        return [replace(self, spans=self.spans[cut]) for cut in batches([span.rows for span in self.spans], rows)]

    def reader_bytes(self, names: list[str]) -> int:
        return SPLITTING_GROWTH * max(map(_size, self.spans), default=0) + COLUMN_BYTES * len(names)

    def blank_columns(self) -> list[str]:
        return []  # a column has one type in all text files

    def read(self, names: list[str], room: Room) -> Iterator[dict[str, pa.Array]]:
        most = min(room.bytes // SPLITTING_GROWTH, BATCH_BYTES)
        spans = [_joined(self.spans[some]) for some in batches(list(map(_size, self.spans)), most)]
        for span, text in zip(spans, self.text.texts(spans) if spans else (), strict=True):
            columns = self._columns_of(span, text, names)
            for start in range(0, _kept_rows(span), room.rows):
                yield {name: array.slice(start, room.rows) for name, array in columns.items()}

    def _columns_of(self, span: Span, text: bytes, names: list[str]) -> dict[str, pa.Array]:
        forms = dict(self.columns[name] for name in names)
        table = None if span.blank_rows else self._with_plain_numbers(text, forms)
        if table is None:
            table = self.text.strings(span, text, range(len(self.text.dialect.names)) if span.blank_rows else forms)
            table = table.filter(to_arrow(~blank_rows(table))) if span.blank_rows else table
        if len(table) != _kept_rows(span):
            raise self.text.contents.file.changed()
        arrays = {name: one_array(table[str(number)]) for name, number in zip(names, forms, strict=True)}
        return {
            name: self._converted(name, own, span) if own.type == pa.string() and len(own) else own
            for name, own in arrays.items()
        }

    def _with_plain_numbers(self, text: bytes, forms: dict[int, Form]) -> pa.Table | None:
        """The other columns stay strings. None if a trusted one has a cell that is not so plain."""
        types = {number: form.type if form.is_plain_number else pa.string() for number, form in forms.items()}
        marks = {mark for form in forms.values() if form.is_plain_number for mark in form.marks}
        with suppress(pa.ArrowInvalid):
            return self.text.split(text, types, [*marks])
        return None

    def _converted(self, name: str, cells: pa.Array, span: Span) -> pa.Array:
        """A cell can have the shape of a value and be none, as 2024-02-30 has."""
        number, form = self.columns[name]
        if form.trusted:
            case = Case(name, Tally.of(cells, Place(self.text, span, number)), POINT_CUSTOM, stated="numbers")
            form = replace(case.decide(), type=form.type)
        try:
            return form.convert(cells)
        except pa.ArrowInvalid:
            while len(cells) > 1:
                half = cells[: len(cells) // 2]
                cells = cells[len(half) :] if _converts(form, half) else half
        cell = cells[0].as_py().strip(SPACES)
        row = self.text.find(span, lambda own: own[number] == cell)
        raise DataError(
            f"Column {name!r} has {cell!r} in line {row.start if row else span.line:,} of {self.origin}, which is no "
            f"{form.type}. Correct that cell, give it as missing (--missing), or name the column in as_text."
        )


def blank_rows(cells: pa.Table) -> Array:
    import pyarrow.compute as pc

    blank = np.ones(len(cells), bool)
    for column in cells.columns:
        if blank.any():
            blank &= values_of(pc.binary_length(pc.ascii_trim(one_array(column), SPACES))) == 0
    return blank


def _converts(form: Form, cells: pa.Array) -> bool:
    try:
        form.convert(cells)
    except pa.ArrowInvalid:
        return False
    return True


def _size(span: Span) -> int:
    return span.stop - span.start


def _kept_rows(span: Span) -> int:
    return span.rows - span.blank_rows


def _joined(spans: Sequence[Span]) -> Span:
    _, stops, _, untidy, rows, blank = zip(*spans, strict=True)
    return spans[0]._replace(stop=stops[-1], untidy=any(untidy), rows=sum(rows), blank_rows=sum(blank))
