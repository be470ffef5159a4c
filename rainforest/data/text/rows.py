"""Where the rows of delimited text end, so that workers can split runs of them apart from each other."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from rainforest.data.text.cells import SPACE, SPACES, TAB
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel

MAX_ROW_BYTES = 4 << 20

NEWLINE, RETURN = b"\n\r"
START, PLAIN, QUOTED, CLOSED = range(4)  # where in a cell


class Punctuation(NamedTuple):
    delimiter: str  # a space stands for any run of spaces and tabs
    quote: str  # empty if nothing is quoted

    @property
    def quote_byte(self) -> int:
        return ord(self.quote or "\xff")  # which UTF-8 never has


class WholeRows(NamedTuple):
    text: bytes  # with no spaces before an opening quote, which Arrow would take for part of the cell
    taken: int  # the bytes that it was made from
    runaway: bool = False  # whether a quote in the next row closes lines later, in the middle of a cell


def whole_rows(text: bytes, marks: Punctuation) -> WholeRows:
    """As many rows as end within the text."""
    quote = marks.quote_byte
    if marks.delimiter != " " and (quoted := _regular_quotes(text, ord(marks.delimiter), quote)) is not None:
        taken = _after_last_line(text, len(text))
        while (before := np.searchsorted(quoted, taken)) % 2:
            taken = _after_last_line(text, quoted[before - 1])
        return WholeRows(text[:taken], taken)
    out = np.empty(len(text), np.uint8)
    kept, taken, runaway = _copy_rows(np.frombuffer(text, np.uint8), ord(marks.delimiter), quote, out)
    return WholeRows(out[:kept].tobytes(), taken, runaway)


def count_lines(text: bytes) -> int:
    letters = np.frombuffer(text, np.uint8)
    return int(np.count_nonzero(letters == NEWLINE) or np.count_nonzero(letters == RETURN))


def _regular_quotes(text: bytes, delimiter: int, quote: int) -> Array | None:
    """Where the quotes are, if they simply open and close cells in turn. That is far quicker than following them."""
    if quote not in text:
        return np.empty(0, np.int64)
    letters = np.frombuffer(text, np.uint8)
    places = np.flatnonzero(letters == quote)
    is_edge = np.zeros(256, bool)
    is_edge[[delimiter, quote, NEWLINE, RETURN]] = True
    outside = letters.take(places[::2] - 1, mode="clip"), letters.take(places[1::2] + 1, mode="clip")
    return places if all(is_edge.take(own).all() for own in outside) else None


def _after_last_line(text: bytes, stop: int) -> int:
    newline = text.rfind(b"\n", 0, stop) + 1
    return text.rfind(b"\r", newline, stop) + 1 or newline


class Row(NamedTuple):
    cells: list[str]
    start: int  # lines before it
    stop: int


def slow_rows(lines: Iterable[bytes], marks: Punctuation) -> list[Row]:
    """The rows that are not blank, with their places: for a look at a file's head, and to name a line in an error."""
    texts: Iterable[str] = (line.decode(errors="replace") for line in lines)
    if marks.delimiter == " ":
        texts = (text.replace("\t", " ").strip() + "\n" for text in texts)
    reader = csv.reader(texts, delimiter=marks.delimiter, quotechar=marks.quote or None, skipinitialspace=True)
    rows, start = [], 0
    with _long_cells():
        for cells in reader:
            if any(cells := [cell.strip(SPACES) for cell in cells]):
                rows.append(Row(cells, start, reader.line_num))
            start = reader.line_num
    return rows


@contextmanager
def _long_cells() -> Iterator[None]:
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


@kernel
def _copy_rows(text: Array, delimiter: int, quote: int, out: Array) -> tuple[int, int, bool]:
    """Follow quotes as Arrow does: one opens only at the start of a cell, and within it two stand for one."""
    state, size, cell_start, kept, taken, spans_lines = START, 0, 0, 0, 0, False
    for at, letter in enumerate(text):
        ends_line = (letter == NEWLINE) | (letter == RETURN)
        if letter == TAB and delimiter == SPACE and state != QUOTED:
            letter = SPACE
        if state == QUOTED:
            state = CLOSED if letter == quote else QUOTED
            spans_lines |= ends_line
        elif letter == quote and state != PLAIN:
            if state == START:
                size, spans_lines = cell_start, False
            state = QUOTED
        elif ends_line:
            if delimiter == SPACE and size == cell_start > kept:
                size -= 1
            state, cell_start, kept, taken = START, size + 1, size + 1, at + 1
        elif letter == SPACE and state == START:
            if delimiter == SPACE:
                continue
        elif letter == delimiter:
            state, cell_start = START, size + 1
        elif state == CLOSED and spans_lines and letter != SPACE:
            return kept, taken, True
        else:
            state = PLAIN
        out[size] = letter
        size += 1
    return kept, taken, False
