"""Turning the cells of a column into values."""

from dataclasses import dataclass

import pyarrow as pa

from rainforest.data.buffers import to_text
from rainforest.data.text.cells import DECORATION, SPACES, Kind

NANOSECONDS = pa.timestamp("ns")


@dataclass(frozen=True)
class Form:
    """How a column is written. A step that none of its cells needs is left out."""

    type: pa.DataType
    padded: bool = False
    marks: tuple[str, ...] = ()  # of missing values
    decorated: bool = False
    replaced: tuple[tuple[str, str], ...] = ()
    verbatim: tuple[str, ...] = ()  # a model's categories that tidying would change
    trusted: bool = False  # whether some cells were not looked at, and so may need more steps

    @property
    def is_plain_number(self) -> bool:
        """Whether Arrow can convert it as it splits the cells, which is faster."""
        number = pa.types.is_integer(self.type) or pa.types.is_floating(self.type)
        return number and not (self.decorated or self.replaced or (self.padded and self.marks and not self.trusted))

    def tidy(self, cells: pa.Array) -> pa.Array:
        if not (self.padded or self.marks or self.decorated or self.replaced):
            return cells
        import pyarrow.compute as pc

        tidied = pc.ascii_trim(cells, SPACES) if self.padded else cells
        if self.marks:
            tidied = pc.if_else(pc.is_in(tidied, to_text(self.marks)), pa.nulls(1, cells.type)[0], tidied)
        if self.decorated:
            is_amount = pc.match_substring_regex(tidied, f"^(?:{Kind.AMOUNT.pattern})$")
            tidied = pc.if_else(is_amount, pc.replace_substring_regex(tidied, DECORATION, ""), tidied)
        for old, new in self.replaced:
            tidied = pc.replace_substring(tidied, old, new)
        return pc.if_else(pc.is_in(cells, to_text(self.verbatim)), cells, tidied) if self.verbatim else tidied

    def tidy_one(self, cell: str) -> str:
        return (self.tidy(to_text([cell]))[0].as_py() or "") if self.marks or self.decorated else cell

    def convert(self, cells: pa.Array) -> pa.Array:
        """Arrow raises if a cell is no value of the type."""
        cells = self.tidy(cells)
        if pa.types.is_time(self.type):
            import pyarrow.compute as pc

            times = pc.replace_substring_regex(cells, r"^(\d:)", r"0\1")
            day, gap = to_text(["1970-01-01", "T"])
            return pc.binary_join_element_wise(day, times, gap).cast(NANOSECONDS).cast(self.type)
        return (cells.cast(pa.int64()) if pa.types.is_duration(self.type) else cells).cast(self.type)
