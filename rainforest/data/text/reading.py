"""The head of a text file as one delimiter would have it: where its table starts, and whether with a header."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rainforest.data.text.cells import Kind, kind_of
from rainforest.data.text.contents import Contents
from rainforest.data.text.rows import Punctuation, Row
from rainforest.errors import DataError

UNSPLIT = re.compile(r'[,;\t|"\x01]|^[-\d.]+( +[-\d.]+)+$')  # a cell that looks like several
MOST_TITLES = 20
TYPED_ROWS = 40  # that are compared with a header
FLOAT_ROWS, FEWEST_FLOATS = 100, 20
PLAIN_NUMBERS = {Kind.BLANK, Kind.MARK, Kind.WHOLE, Kind.NEGATIVE, Kind.REAL, Kind.POINT, Kind.POINT_THREE}
MOST_RAGGED = 0.2  # of the rows, with the right delimiter


class Merit(NamedTuple):
    """Of a delimiter: the greater, the likelier."""

    finds_a_known_name: bool
    plausible: bool
    harmless: bool  # plausible, or else it splits nothing
    even: bool
    finds_a_header: bool
    clean_share: float
    fewer_titles: int


@dataclass
class Reading:
    """A file's head, as one delimiter would have it."""

    marks: Punctuation
    rows: list[Row]
    sought: Collection[str]
    titled: bool  # whether there may be titles above the table
    skipped: int  # the lines above its rows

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
        tops = [row for row in fitting[:MOST_TITLES] if self._is_sought(row) or _follows_blanks(row)]
        named = (row for row in tops if row is full[0] or self._votes(row).differ > (not self._is_sought(row)))
        return next((row for row in named if self._is_sought(row) or row.start < full[0].start), full[0])

    @property
    def has_sought(self) -> bool:
        return self._is_sought(self.top)

    def top_is_header(self, usually: bool | None) -> bool | None:
        """None if it could be either. With no evidence, it is as `usually`."""
        votes, cells = self._top_votes, self.top.cells
        if votes.differ:
            return votes.differ > votes.agree or None
        if votes.agree:
            wholes = [int(cell) for cell in cells if kind_of(cell) is Kind.WHOLE]
            counting = len(wholes) > 2 and wholes == list(range(wholes[0], wholes[0] + len(wholes)))
            return None if counting or (votes.strangers and not votes.repeats) else False
        if votes.repeats:
            return False if votes.repeats > votes.strangers else None
        if not self._below(self.top) and any(map(_is_typed, cells)):
            return False
        return usually

    def titles(self, header: Row | None) -> list[Row]:
        """Above data with no header, a row counts as one only if it cannot be data."""

        def is_data(row: Row) -> bool:
            is_lone_text = _filled(row) == 1 and any(kind_of(cell).family == "text" for cell in row.cells)
            return (len(row.cells) == self.width and not is_lone_text) or any(map(_is_typed, row.cells))

        first = header or next(row for row in self.rows if row is self.top or is_data(row))
        return [row for row in self.rows if row.start < first.start]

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
        if len(cells) == self.width + 1 and cells[0] == "#":  # as NumPy writes it
            return header._replace(cells=cells[1:])
        if len(cells) == self.width - 1:
            return header._replace(cells=["", *cells] if any(row[-1] for row in body) else [*cells, ""])
        if len(cells) < self.width or any(cells[self.width :]):
            raise DataError(
                f"Line {self.skipped + header.start + 1} of {contents.origin} has {len(cells)} names, but the rows "
                f"below it have {self.width} cells. Correct it, or if it is no header, give skip_rows (--skip-rows)."
            )
        return header._replace(cells=cells[: self.width])

    def merit(self) -> Merit:
        table = [row.cells for row in self.rows if row.start >= self.top.start]
        even = sum(len(cells) != self.width for cells in table) <= MOST_RAGGED * len(table)
        titles, evident, typed = len(self.rows) - len(table), self._top_votes.differ > 0, self._top_votes.agree > 0
        sample = [cell for cells in table[:TYPED_ROWS] for cell in cells]
        clean = sum(_is_typed(cell) or not UNSPLIT.search(cell) for cell in sample) / len(sample)
        if self.marks.delimiter == " ":
            plausible = self.width > 1 and even and clean > 1 - MOST_RAGGED and (evident or typed or not titles)
        else:
            plausible = self.width > 1 or evident
        return Merit(self.has_sought, plausible, plausible or self.width == 1, even, evident, clean, -titles)

    def _is_sought(self, row: Row) -> bool:
        return any(cell in self.sought for cell in row.cells)

    def _below(self, top: Row) -> list[list[str]]:
        return [row.cells for row in self.rows if row.start > top.start and len(row.cells) == self.width]

    @cached_property
    def _top_votes(self) -> _Votes:
        return self._votes(self.top)

    def _votes(self, top: Row) -> _Votes:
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


def _follows_blanks(row: Row) -> bool:
    """Whether only its first cells are blank, as in pandas' header over an index of several levels."""
    return all(row.cells[-_filled(row) :])


def _is_typed(cell: str) -> bool:
    return kind_of(cell).family not in ("text", "nothing")
