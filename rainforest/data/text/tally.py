"""What is known of the cells of a column. Tallies of different spans add up."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from rainforest.data.buffers import to_text
from rainforest.data.text.cells import Kind, kind_of
from rainforest.data.text.file import Span, TextFile
from rainforest.data.text.forms import Form
from rainforest.data.text.shapes import count_kinds

AS_WRITTEN = Form(pa.string())


class Place(NamedTuple):
    file: TextFile
    span: Span
    column: int


@dataclass
class Tally:
    cells: Counter[Kind] = field(default_factory=Counter)
    firsts: dict[Kind, Place] = field(default_factory=dict)  # where each kind occurs first
    words: set[str] = field(default_factory=set)  # at least two, if there are two
    padded: bool = False
    width: float = 0  # the most bytes that a span has for a row
    pure_files: dict[str, str] = field(default_factory=dict)  # for a family, a file that has no other
    prepared: Form = AS_WRITTEN  # what the options have done to the cells before they were counted
    trusted: bool = False  # whether a file's head has shown it to hold floats, so that its other cells are not counted

    @classmethod
    def of(cls, cells: pa.Array, place: Place, prepared: Form = AS_WRITTEN) -> Tally:
        counts, words, padded = count_kinds(cells)
        if (tidied := prepared.tidy(cells)) is not cells:
            counts, words, _ = count_kinds(tidied.fill_null(to_text([""])[0]))
        width = cells.buffers()[2].size / len(cells)
        return cls(counts, dict.fromkeys(counts, place), words, padded, width, prepared=prepared)

    @classmethod
    def of_values(cls, values: Iterable[str]) -> Tally:
        return cls(Counter(map(kind_of, values)))

    def add(self, later: Tally) -> None:
        self.cells.update(later.cells)
        for kind, place in later.firsts.items():
            self.firsts.setdefault(kind, place)
        self.words |= later.words if len(self.words) < 2 else set()
        self.padded, self.trusted = self.padded or later.padded, self.trusted or later.trusted
        self.width = max(self.width, later.width)
        self.pure_files = later.pure_files | self.pure_files
        if later.firsts:  # a file with no rows has had nothing done to it
            self.prepared = later.prepared

    def has(self, *kinds: Kind) -> bool:
        return not self.cells.keys().isdisjoint(kinds)

    def families(self) -> Counter[str]:
        """The cells that are not missing."""
        counts = Counter[str]()
        for kind in Kind:
            if kind in self.cells and kind.family != "nothing":
                counts[kind.family] += self.cells[kind]
        return counts

    def example(self, kinds: Collection[Kind]) -> str:
        """The first cell of these kinds and where it is, in words."""
        places = [place for kind, place in self.firsts.items() if kind in kinds]
        if not places:
            return "a folder of another kind"
        file, span, column = places[0]

        def is_sought(cells: list[str]) -> bool:
            return len(cells) > column and kind_of(self.prepared.tidy_one(cells[column])) in kinds

        if (row := file.find(span, is_sought)) is None:
            return f"a cell of another kind soon after line {span.line:,} of {file.origin}"
        cell = row.cells[column]
        return f"{cell[:40] + '...' * (len(cell) > 40)!r} in line {row.start:,} of {file.origin}"
