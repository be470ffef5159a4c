"""How a text file is laid out, judged from its head: what separates cells, where the table starts, and its names."""

import codecs
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rainforest.data.text.cells import SPACES, Kind, kind_of
from rainforest.data.text.contents import Contents
from rainforest.data.text.rows import MAX_ROW_BYTES, Punctuation, Row, slow_rows
from rainforest.errors import DataError
from rainforest.options import Options

DELIMITERS = ",;\t| \x01"  # the last is Hive's
ONE_COLUMN = "\x1f"  # a delimiter that does not occur
UNSPLIT = re.compile(r'[,;\t|"\x01]|^[-\d.]+( +[-\d.]+)+$')  # a cell that looks like several
HEAD_BYTES, HEAD_LINES, FEWEST_LINES = 1 << 16, 300, 20
TYPED_ROWS = 40  # that are compared with a header
FLOAT_ROWS, FEWEST_FLOATS = 100, 20
PLAIN_NUMBERS = {Kind.BLANK, Kind.MARK, Kind.WHOLE, Kind.NEGATIVE, Kind.REAL, Kind.POINT, Kind.POINT_THREE}
MOST_RAGGED = 0.2  # of the rows, with the right delimiter


class Dialect(NamedTuple):
    marks: Punctuation
    names: tuple[str, ...]  # empty where the header is
    preamble: bytes  # all that comes before the first row of data
    headed: bool
    title_lines: int
    floats: frozenset[int]  # the columns whose first rows are all plain numbers, many with a decimal point


def find_dialect(contents: Contents, options: Options, sought: Collection[str], like: Dialect | None) -> Dialect | None:
    """None for a blank file. `sought` has names that the header is likely to hold, and `like` is another shard's."""
    head = _read_head(contents, options.skip_rows or 0, like)
    if isinstance(head, Dialect):
        return head
    above, lines = head
    quote = "" if options.quote == "none" else options.quote or '"'
    text = b"".join(lines)
    delimiters = options.delimiter or [own for own in DELIMITERS if own.encode() in text] + [ONE_COLUMN]
    spelling = {name.strip(SPACES): name for name in (*sought, *(like.names if like and like.headed else ())) if name}
    readings = [
        _Reading(marks, rows, spelling.keys(), titled=options.skip_rows is None)
        for marks in (Punctuation(delimiter, quote) for delimiter in delimiters)
        if (rows := slow_rows(lines, marks))
    ]
    if not readings or not text.strip(b",;| \t\r\n"):
        return None
    reading = max(readings, key=_Reading.merit)
    header = _header(reading, options.header, contents)
    first = reading.first_of_data if header is None else header
    names = reading.numbered_names() if header is None else header.cells
    if options.column_names is not None and len(names := list(options.column_names)) != reading.width:
        raise DataError(f"{contents.origin} has {reading.width} columns, but column_names {len(names)}. Name each one.")
    preamble = above + b"".join(lines[: first.start if header is None else header.stop])
    titles = sum(row.start < first.start for row in reading.rows)
    names = [spelling.get(name, name) for name in names]
    return Dialect(reading.marks, tuple(names), preamble, header is not None, titles, reading.floats(first))


def _read_head(contents: Contents, skipped: int, like: Dialect | None) -> Dialect | tuple[bytes, list[bytes]]:
    """What comes before the lines to look at, and those lines; or `like`, if the file has the same header."""
    with contents.open() as (stream, _):
        head = more = stream.read(HEAD_BYTES)
        if like is not None and like.headed and like.preamble.endswith(b"\n") and head.startswith(like.preamble):
            return like
        while more and len(head.splitlines()) <= skipped + FEWEST_LINES and len(head) <= 2 * MAX_ROW_BYTES:
            head += (more := stream.read(len(head)))
        ended = not stream.read(1)
    if b"\0" in head[:1024] or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise contents.misread()
    mark = codecs.BOM_UTF8 * head.startswith(codecs.BOM_UTF8)
    lines = head[len(mark) :].splitlines(keepends=True)
    lines = lines if ended else lines[:-1]
    for number, line in enumerate(lines[skipped:][:HEAD_LINES], skipped + 1):
        if line != line.decode(errors="ignore").encode():
            raise contents.misread(number)
    if not ended and not b"".join(lines[skipped:]).strip():
        raise DataError(f"{contents.origin} has no row of under {MAX_ROW_BYTES >> 20} MiB at its head. Is it a table?")
    return mark + b"".join(lines[:skipped]), lines[skipped:][:HEAD_LINES]


def _header(reading: "_Reading", stated: bool | None, contents: Contents) -> Row | None:
    top = reading.top
    if stated is False:
        return None
    headed = reading.has_sought or reading.top_is_header
    if not headed and (misfit := reading.misfit_header(contents)):
        return misfit
    if headed is None and stated is None:
        raise DataError(
            f"The first row of {contents.origin} could be names or data. Say which: header (--header, --no-header)."
        )
    return reading.fitted(top, contents) if headed or stated else None


@dataclass
class _Reading:
    """A file's head, as one delimiter would have it."""

    marks: Punctuation
    rows: list[Row]
    sought: Collection[str]
    titled: bool  # whether there may be titles above the table

    @cached_property
    def width(self) -> int:
        counts = Counter(len(row.cells) for row in self.rows)
        return max(counts, key=lambda width: (width * counts[width], width))

    @cached_property
    def top(self) -> Row:
        """The table's first row. A title has another width or, as a spreadsheet pads it, is mostly blank."""
        if not self.titled:
            return self.rows[0]
        fitting = [row for row in self.rows if len(row.cells) == self.width]
        most = max(map(_filled, fitting))
        full = [row for row in fitting if 2 * _filled(row) > most or (self.width > 1 and all(row.cells[1:]))]
        named = (row for row in full[:FEWEST_LINES] if self._is_sought(row))
        return next((row for row in named if row is full[0] or self._votes(row).differ > 0), full[0])

    @property
    def has_sought(self) -> bool:
        return self._is_sought(self.top)

    @cached_property
    def top_is_header(self) -> bool | None:
        """None if it could be either."""
        votes, cells = self._top_votes, self.top.cells
        if votes.differ:
            return votes.differ > votes.agree or None
        if votes.agree:
            wholes = [int(cell) for cell in cells if kind_of(cell) is Kind.WHOLE]
            counting = len(wholes) > 2 and wholes == list(range(wholes[0], wholes[0] + len(wholes)))
            return None if counting or (votes.strangers and not votes.repeats) else False
        return True if not votes.repeats else False if votes.repeats > votes.strangers else None

    @property
    def first_of_data(self) -> Row:
        """If there is no header."""

        def is_data(row: Row) -> bool:
            return (len(row.cells) == self.width and _filled(row) > 1) or any(map(_is_typed, row.cells))

        return next(row for row in self.rows if row is self.top or is_data(row))

    def numbered_names(self) -> list[str]:
        """If there is no header. Columns at the end that may be only padding get no name."""
        names = [f"column_{at + 1}" for at in range(self.width)]
        used = max(at for row in self.rows for at, cell in enumerate(row.cells[: self.width]) if cell or at == 0)
        return [name if at <= used or name in self.sought else "" for at, name in enumerate(names)]

    def floats(self, top: Row) -> frozenset[int]:
        def holds_floats(cells: tuple[str, ...]) -> bool:
            kinds = list(map(kind_of, cells)) if "".join(cells).count(".") >= FEWEST_FLOATS else []
            return kinds.count(Kind.POINT) >= FEWEST_FLOATS and PLAIN_NUMBERS.issuperset(kinds)

        columns = zip(*self._below(top)[:FLOAT_ROWS], strict=True)
        return frozenset(number for number, cells in enumerate(columns) if holds_floats(cells))

    def misfit_header(self, contents: Contents) -> Row | None:
        """A row of names just above the table, but not as wide."""
        above = [row for row in self.rows if row.start < self.top.start][-1:]
        for row in above:
            if len(row.cells) != self.width and _filled(row) > self.width / 2 and not any(map(_is_typed, row.cells)):
                return self.fitted(row, contents)
        return None

    def fitted(self, header: Row, contents: Contents) -> Row:
        """With a cell for each column. Either side may end in a delimiter, and R has no name for its row names."""
        cells, body = header.cells, self._below(header)
        if len(cells) == self.width - 1:
            return header._replace(cells=["", *cells] if any(row[-1] for row in body) else [*cells, ""])
        if len(cells) < self.width or any(cells[self.width :]):
            raise DataError(
                f"Line {header.start + 1} of {contents.origin} has {len(cells)} names, but the rows below it have "
                f"{self.width} cells. Correct it, or if it is no header, skip it with skip_rows (--skip-rows)."
            )
        return header._replace(cells=cells[: self.width])

    def merit(self) -> tuple[float, ...]:
        """Of the delimiter: the greater, the likelier."""
        table = [row.cells for row in self.rows if row.start >= self.top.start]
        even = sum(len(cells) != self.width for cells in table) <= MOST_RAGGED * len(table)
        titles, evident, typed = len(self.rows) - len(table), self._top_votes.differ > 0, self._top_votes.agree > 0
        sample = [cell for cells in table[:TYPED_ROWS] for cell in cells]
        clean = sum(_is_typed(cell) or not UNSPLIT.search(cell) for cell in sample) / len(sample)
        plausible = self.width > 1 and (self.marks.delimiter != " " or (even and (evident or typed or not titles)))
        return self.has_sought, plausible, plausible or self.width == 1, even, evident, clean, -titles

    def _is_sought(self, row: Row) -> bool:
        return any(cell in self.sought for cell in row.cells)

    def _below(self, top: Row) -> list[list[str]]:
        return [row.cells for row in self.rows if row.start > top.start and len(row.cells) == self.width]

    @cached_property
    def _top_votes(self) -> "_Votes":
        return self._votes(self.top)

    def _votes(self, top: Row) -> "_Votes":
        votes = _Votes()
        for own, *cells in zip(top.cells, *self._below(top), strict=False):
            families = Counter(kind_of(cell).family for cell in cells[:TYPED_ROWS])
            del families["nothing"]
            if not families or (family := kind_of(own).family) == "nothing":
                continue
            if (usual := families.most_common(1)[0][0]) != "text" and families["text"] <= families[usual] / 10:
                votes.agree += family == usual
                votes.differ += family != usual
            elif own in cells:
                votes.repeats += 1
            else:
                votes.strangers += len(set(cells)) * 4 <= len(cells)
        return votes


@dataclass
class _Votes:
    """Columns, by how a row's cell compares with those below it."""

    agree: int = 0  # a number above numbers, or a date above dates
    differ: int = 0  # a word above them
    repeats: int = 0  # a word that occurs below
    strangers: int = 0  # a word that does not, although the words below repeat


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_typed(cell: str) -> bool:
    return kind_of(cell).family not in ("text", "nothing")
