"""Where the rows of delimited text end, so that workers can split runs of them apart from each other."""

import csv
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rainforest.data.text.cells import SPACE, SPACES, TAB
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel, part

MAX_ROW_BYTES = 4 << 20

NEWLINE, RETURN, BACKSLASH = b"\n\r\\"
START, PLAIN, QUOTED, CLOSED = range(4)  # where in a cell

_lifting_the_limit = threading.Lock()


class Punctuation(NamedTuple):
    delimiter: str  # a space stands for any run of spaces and tabs
    quote: str  # empty if nothing is quoted

    @property
    def quote_byte(self) -> int:
        return ord(self.quote or "\xff")  # which UTF-8 never has


class WholeRows(NamedTuple):
    text: bytes  # as Arrow needs it: with no spaces before an opening quote, and "" for Spark's \"
    taken: int  # the bytes that it was made from
    tidied: bool = False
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
    return WholeRows(out[:kept].tobytes(), taken, True, runaway)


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


def slow_rows(text: bytes, marks: Punctuation) -> Iterator[Row]:
    """The rows that are not blank, with their places: for a look at a file's head, and to name a line in an error."""
    tidy = whole_rows(text := closed(text), marks)
    lines = (line.decode(errors="replace") for line in (tidy.text + text[tidy.taken :]).splitlines(keepends=True))
    reader = csv.reader(lines, delimiter=marks.delimiter, quotechar=marks.quote or None)
    start = 0
    while (cells := _next_row(reader)) is not None:
        if any(cells := [cell.strip(SPACES) for cell in cells]):
            yield Row(cells, start, reader.line_num)
        start = reader.line_num


def closed(text: bytes) -> bytes:
    return text if not text or text.endswith((b"\n", b"\r")) else text + b"\n"


def _next_row(reader: Iterator[list[str]]) -> list[str] | None:
    with _lifting_the_limit:  # which is the whole process's
        limit = csv.field_size_limit(2**31 - 1)
        try:
            return next(reader, None)
        finally:
            csv.field_size_limit(limit)


@kernel
def _copy_rows(text: Array, delimiter: int, quote: int, out: Array) -> tuple[int, int, bool]:
    """Follow quotes as Arrow does: one opens only at the start of a cell, and within it two stand for one."""
    state, size, cell_start, kept, taken = START, 0, 0, 0, 0
    spans_lines = escapes = False
    for at, letter in enumerate(text):
        ends_line = (letter == NEWLINE) | (letter == RETURN)
        if letter == TAB and delimiter == SPACE and state != QUOTED:
            letter = SPACE
        if state == QUOTED:
            if (
                letter == quote
                and text[at - 1] == BACKSLASH
                and (escapes or not _ends_cell(text, at + 1, delimiter, quote))
            ):
                out[size - 1], escapes = quote, True
            elif letter == quote:
                state = CLOSED
            spans_lines |= ends_line
        elif letter == quote and state != PLAIN:
            if state == START:
                size, spans_lines, escapes = cell_start, False, False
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


@part
def _ends_cell(text: Array, at: int, delimiter: int, quote: int) -> bool:
    """Whether what is at this place may follow a closing quote."""
    letter = text[at] if at < len(text) else NEWLINE
    return (letter == delimiter) | (letter == quote) | (letter == NEWLINE) | (letter == RETURN) | (letter == SPACE)
