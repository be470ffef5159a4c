"""Hive's folders, such as `year=2024`, as columns."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_text
from rainforest.data.schema import plain_type
from rainforest.data.sources.conditions import Condition
from rainforest.data.sources.files import File
from rainforest.data.sources.wanted import Wanted
from rainforest.data.text.tally import Tally
from rainforest.data.text.verdict import POINT_CUSTOM, Case
from rainforest.errors import DataError

NULL_KEYS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


class Partitions:
    """Each key has one type in all folders, by the rule for cells of text. But `month=01` is a number."""

    def __init__(self, files: Sequence[File], wanted: Wanted) -> None:
        spellings: dict[str, dict[str, None]] = {}
        for file in files:
            for name, spelt in file.keys:
                spellings.setdefault(name, {})[spelt] = None
        self._places = {name: {spelt: at for at, spelt in enumerate(own)} for name, own in spellings.items()}
        self._values = {name: _typed(name, list(own), wanted) for name, own in spellings.items()}

    @property
    def names(self) -> list[str]:
        return list(self._values)

    def keys_of(self, file: File) -> dict[str, pa.Array]:
        """Arrays of one value, which are copies: a slice would pickle all the values."""
        return {
            name: pa.concat_arrays([self._values[name].slice(self._places[name][spelt], 1)])
            for name, spelt in file.keys
        }

    def type_of(self, name: str) -> pa.DataType | None:
        return plain_type(self._values[name].type)

    def passing(self, files: Sequence[File], conditions: Sequence[Condition]) -> list[File]:
        """Those whose folders break no condition."""
        keep = np.ones(len(files), bool)
        for condition in conditions:
            if (values := self._values.get(name := condition.column)) is not None:
                passed = dict(
                    zip(self._places[name], condition.test(self.type_of(name)).passed_by(values), strict=True)
                )
                keep &= [all(passed[spelt] for key, spelt in file.keys if key == name) for file in files]
        return [file for file, kept in zip(files, keep, strict=True) if kept]


def _typed(name: str, spellings: list[str], wanted: Wanted) -> pa.Array:
    cells = ["" if spelt in NULL_KEYS else spelt for spelt in spellings]
    tally = Tally.of_values(cells)
    stated = wanted.stated.get(name)
    if stated is None and all(re.fullmatch(r"\d{0,3}", cell) for cell in cells) and any(cells):
        stated = "numbers"
    case = Case(name, tally, POINT_CUSTOM, wanted.learned.get(name), stated, lenient=True)
    with suppress(DataError, pa.ArrowInvalid):
        return case.decide().convert(to_text(cells))
    return Case(name, tally, POINT_CUSTOM, stated="text").decide().convert(to_text(cells))
