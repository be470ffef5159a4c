"""Names, values and columns in SQL that means the same to DuckDB and to SQLite."""

import math
import sys
from collections.abc import Iterable, Iterator
from fractions import Fraction

import numpy as np
import pyarrow as pa

from rainforest.data.keys import HIGHEST_KEY, from_keys, tick_of
from rainforest.data.schema import BYTES, Column, family
from rainforest.errors import ExportError
from rainforest.runtime.arrays import Array

DOUBLE = "DOUBLE PRECISION"
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999, from 1970


def identifier(name: str) -> str:
    if not name or "\0" in name:
        raise ExportError(f"SQL cannot have the name {name!r}. Rename it, or export to another format.")
    return '"{}"'.format(name.replace('"', '""'))


def check_apart(names: Iterable[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (other := seen.setdefault(name.encode().lower(), name)) != name:
            raise ExportError(f"SQL cannot tell the names {other!r} and {name!r} apart. Rename one, and train again.")


def number(value: float) -> str:
    """With an exponent, or else DuckDB would read a decimal. SQLite rounds twice as it reads, so the shortest spelling
    will do only if it lies well inside the float's own range."""
    if math.isinf(value):
        return "9e999" if value > 0 else "-9e999"
    text = repr(value)
    if abs(Fraction(text) - Fraction(value)) > 0.24 * math.ulp(value):
        return f"{value:.17e}"
    return text if "e" in text else f"{text}e0"


def comparable(column: Column, stored: str) -> str:
    """A stored column, with NULL for whatever is missing, in the form that `literals` are in."""
    if pa.types.is_floating(column.type):
        return f"NULLIF(CAST({stored} AS {DOUBLE}), 'NaN')"
    if pa.types.is_integer(column.type):  # pandas stores those with gaps as floats, and categories as text
        return f"CASE WHEN CAST({stored} AS {DOUBLE}) <> 'NaN' THEN {stored} + 0 END"
    if column.type == BYTES:
        return f"CASE WHEN {stored} IS NOT NULL THEN hex({stored}) END"
    return f"CAST({stored} AS TEXT)" if column.is_text else stored


def level_literals(column: Column, is_long: bool = False) -> list[str]:
    assert column.levels is not None
    if column.type == BYTES:
        return [f"'{level.hex().upper()}'" for level in column.levels.to_pylist()]
    if column.is_text:
        return [_text(level, column) for level in column.level_names()]
    return literals(column, np.array(column.levels.to_pylist(), np.int64), is_long)


def literals(column: Column, keys: Array, is_long: bool) -> list[str]:
    """A long time has all its digits, so that as text too it is no less than any spelling of itself."""
    values = from_keys(keys, column.type)
    if pa.types.is_floating(column.type):
        return list(map(number, values.tolist()))
    if not pa.types.is_temporal(column.type) or pa.types.is_duration(column.type):
        return [str(value).upper() for value in values.tolist()]
    return [f"'{_time(ticks, column, is_long)}'" for ticks in values.tolist()]


def conditions(column: Column, keys: Array) -> Iterator[str]:
    """On which the literals of these keys mean what they should."""
    if pa.types.is_duration(column.type):
        yield f"In SQL, {column.name!r} is a whole number of {column.type.unit}."
    elif pa.types.is_temporal(column.type):
        example, zone = _time(0, column, is_long=False), ", in UTC" * bool(getattr(column.type, "tz", None))
        yield f"Where SQL holds {column.name!r} as text, as SQLite does, it must have the form {example}{zone}."
    elif column.type == pa.uint64() and ((keys >= 0) & (keys != HIGHEST_KEY)).any():
        yield f"{column.name!r} is compared with integers of over 63 bits, which SQLite rounds."
    elif family(column.type) == "numbers" and pa.types.is_floating(column.type):
        sizes = np.abs(from_keys(keys[keys != HIGHEST_KEY], column.type)).astype(float)
        if ((sizes > 0) & (sizes < math.sqrt(sys.float_info.min))).any():
            yield f"{column.name!r} is compared with numbers so near 0 that SQLite may misread their last digit."


def _text(text: str, column: Column) -> str:
    if "\0" in text:
        raise ExportError(f"SQL cannot hold the value {text!r} of {column.name!r}. Export to another format.")
    return "'{}'".format(text.replace("'", "''"))


def _time(ticks: int, column: Column, is_long: bool) -> str:
    seconds, nanoseconds = divmod(ticks * tick_of(column.type), 10**9)
    if not FIRST_DAY <= seconds // 86_400 <= LAST_DAY:
        raise ExportError(f"SQL cannot hold times of {column.name!r} beyond the years 1 to 9999. Use another format.")
    day, clock = str(np.datetime64(seconds, "s")).split("T")
    if pa.types.is_date(column.type):
        return day
    if nanoseconds % 1000 or (is_long and column.type.unit == "ns"):
        clock += f".{nanoseconds:09}"
    elif nanoseconds or is_long:
        clock += f".{nanoseconds // 1000:06}"
    return clock if pa.types.is_time(column.type) else f"{day} {clock}" + "+00:00" * bool(column.type.tz)
