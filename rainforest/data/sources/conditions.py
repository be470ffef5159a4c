"""The option `where`: conditions such as `month <= 10`, and the rows that pass them."""

import datetime as dt
import math
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import numpy_type
from rainforest.data.keys import LOWEST_KEY, NANOSECONDS, read_keys, tick_of, to_keys
from rainforest.data.schema import family, read_levels
from rainforest.errors import OptionError
from rainforest.runtime.arrays import Array

_QUOTED = r"""(?:'(?:[^']|'')*+'|"(?:[^"]|"")*+"|`[^`]*+`)"""
_VALUE = rf"""(?:{_QUOTED}|[^\s,()\[\]'"`=<>!&|]++(?:\ \d\d:[\d:.+Z-]++)?)"""
CONDITION = re.compile(
    rf"""\s*+ (?P<column> {_QUOTED} | [^=<>!]*?[^=<>!\s] )
    (?: \s*+ (?P<relation> <= | >= | == | != | <> | = | < | > ) \s*+ (?P<value> {_VALUE} )
      | \s++ (?P<not_in> not\s++ )? in \s*+ [(\[] (?P<values> \s*+ {_VALUE} (?: \s*+ , \s*+ {_VALUE} )*+ ) [\s,]*+ [)\]]
      | \s++ is \s++ (?P<is_not> not\s++ )? (?: null | missing ) )
    (?: \s*+ \Z | \s++ and \s++ (?=\S) )""",
    re.VERBOSE | re.IGNORECASE,
)
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
EXAMPLES = {
    "numbers": "a number",
    "booleans": "true or false",
    "dates or times": "a date or a time with no zone, such as 2024-01-31 or 2024-01-31T09:30",
    "times with a zone": "a time such as 2024-01-31T09:30Z",
    "times of day": "a time such as 09:30",
    "durations": "a duration in s, ms, us or ns, such as 90s",
    "text": "text in quotes",
}


@dataclass(frozen=True)
class Condition:
    text: str
    column: str
    relation: str  # one of ORDERS, "in", "not in", "missing" or "not missing"
    values: tuple[str, ...]  # as they were written

    def test(self, plain: pa.DataType | None) -> Test:
        """For a column of this plain type."""
        if plain is None:
            raise OptionError(f"where {self.text!r} cannot apply: column {self.column!r} holds nested values.")
        try:
            operands = () if pa.types.is_null(plain) else tuple(self._operand(value, plain) for value in self.values)
        except OptionError:
            raise
        except ValueError, LookupError, OverflowError:
            raise OptionError(
                f"where {self.text!r} cannot apply: column {self.column!r} holds {family(plain)}. "
                f"Compare it with {EXAMPLES[family(plain)]}."
            ) from None
        return Test(self.column, plain, self.relation, operands)

    def _operand(self, written: str, plain: pa.DataType) -> bytes | Fraction:
        if written.lower() in ("null", "none"):
            raise OptionError(f'where {self.text!r} compares with nothing. Write "is missing", or put text in quotes.')
        if family(plain) != "text":
            return _key_of(_unquoted(written), plain)
        if self.relation in ORDERS and re.fullmatch(r"[-+]?[\d.]+", written):
            raise ValueError  # as text, 9 would come after 10
        return _unquoted(written).encode(errors="surrogateescape")


@dataclass(frozen=True)
class Test:
    """As in SQL, a missing value passes no comparison."""

    column: str
    type: pa.DataType
    relation: str
    operands: tuple[Any, ...]  # the bytes of text, or else keys, which may lie between two whole ones

    def passed_by(self, array: pa.Array) -> Array:
        if array.null_count == len(array):
            return np.full(len(array), self.relation == "missing")
        if family(self.type) == "text":
            (values, missing), levels = read_levels(array, self.type)
            passed = np.append(self._compare(np.array(levels.to_pylist(), object)), False).take(values, mode="clip")
        else:
            values, missing = read_keys(array, self.type)
            passed = self._compare(values)
        return passed if missing is None else np.where(missing, self.relation == "missing", passed)

    def _compare(self, values: Array) -> Array:
        is_text = values.dtype == object
        if self.relation in ORDERS:
            (bound,) = self.operands
            if not is_text:
                bound = math.ceil(bound) if self.relation in ("<", ">=") else math.floor(bound)
            return ORDERS[self.relation](values, np.array(bound, object) if is_text else bound)
        if is_text:
            found = np.fromiter(map(set(self.operands).__contains__, values), bool, len(values))
        else:
            keys = [int(key) for key in self.operands if key.denominator == 1 and LOWEST_KEY <= key < -LOWEST_KEY]
            found = np.isin(values, np.array(keys, np.int64))
        return ~found if self.relation.startswith("not") else found


def parse_conditions(text: str) -> Iterator[Condition]:
    at = 0
    while at < len(text) or at == 0:
        if (match := CONDITION.match(text, at)) is None:
            raise OptionError(
                f'Cannot understand where {text!r}. Write conditions such as "month <= 10", "city = \'New York\'", '
                '"year in (2023, 2024)" or "tip is not missing", with "and" between them.'
            )
        at, column = match.end(), _unquoted(match["column"])
        if match["relation"]:
            relations = {"=": "in", "==": "in", "!=": "not in", "<>": "not in"}
            yield Condition(text, column, relations.get(match["relation"], match["relation"]), (match["value"],))
        elif match["values"]:
            yield Condition(
                text, column, "not in" if match["not_in"] else "in", (*re.findall(_VALUE, match["values"]),)
            )
        else:
            yield Condition(text, column, "not missing" if match["is_not"] else "missing", ())


def _unquoted(text: str) -> str:
    return text[1:-1].replace(2 * text[0], text[0]) if re.fullmatch(_QUOTED, text) else text


def _key_of(text: str, plain: pa.DataType) -> Fraction:
    if pa.types.is_boolean(plain):
        return Fraction({"false": 0, "0": 0, "true": 1, "1": 1}[text.lower()])
    if family(plain) != "numbers":
        return _nanoseconds(text, plain) / tick_of(plain)
    if math.isnan(number := float(text)):
        raise ValueError
    if pa.types.is_floating(plain):
        with np.errstate(over="ignore"):
            return Fraction(int(to_keys(np.array([number]).astype(numpy_type(plain)))[0]))
    exact = Fraction(text) if 1e-30 < abs(number) < 1e30 else Fraction(min(max(number, -1e30), 1e30))
    return exact + LOWEST_KEY * (plain == pa.uint64())


def _nanoseconds(text: str, plain: pa.DataType) -> Fraction:
    if pa.types.is_duration(plain):
        _, number, unit = re.split(r"^([-\d.]+) ?", text)
        return Fraction(number) * NANOSECONDS[unit]
    time = dt.datetime.fromisoformat(f"1970-01-01T{text}" if pa.types.is_time(plain) else text)
    if time.tzinfo and family(plain) != "times with a zone":
        raise ValueError
    since = time.replace(tzinfo=time.tzinfo or dt.UTC) - dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    beyond_microseconds = "".join(re.findall(r"\.\d{6}(\d+)", text))
    return 1000 * (since // dt.timedelta(microseconds=1) + Fraction(f"0.{beyond_microseconds}0"))
