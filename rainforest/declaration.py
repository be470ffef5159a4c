"""What an option takes, in words and as a check."""

import math
import numbers
import os
import re
import reprlib
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from rainforest.errors import OptionError, nearest

type Kind = Literal[
    "choice",
    "integer",
    "number",
    "rows",
    "portion",
    "column",
    "columns",
    "folder",
    "flag",
    "size",
    "scheduler",
    "texts",
    "names",
    "delimiter",
    "encoding",
    "label",
    "weights",
    "share",
    "holdout",
]

SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", re.IGNORECASE)
SPELT_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Declaration:
    """What an option takes. Kind `rows` is a count of rows or, as a float, a share of them; `portion` is
    the same of columns, or a choice."""

    kind: Kind
    help: str
    choices: tuple[str, ...] = ()
    least: float = 0
    most: float = math.inf
    decides_model: bool = True

    def describe(self) -> str:
        """The legal values, in words."""
        extent = f"from {self.least}" + (f" to {self.most}" if self.most < math.inf else "")
        return {
            "choice": "one of " + (", " if all(map(str.isidentifier, self.choices)) else " ").join(self.choices),
            "integer": f"a whole number {extent}",
            "number": f"a number {extent}",
            "rows": f"a whole number {extent}, or a share of the rows above 0.0 and up to 1.0",
            "portion": f"{', '.join(self.choices)}, a whole number {extent}, or a share above 0.0 and up to 1.0",
            "share": "a number above 0 and up to 1",
            "holdout": "data, or a share of the rows between 0 and 1",
            "column": "a column name",
            "columns": "a list of column names",
            "folder": "a local folder",
            "flag": "True or False",
            "size": "a size such as 512MiB or 2GB, or a count of bytes",
            "scheduler": "the address of a Dask scheduler, or a Dask Client",
            "label": "a class",
            "weights": "balanced, or weights from 0 up by class, such as {'yes': 5}; on the command line, yes=5,no=1",
            "texts": "a string, or a list of them",
            "names": "a list of names, or one string with commas between them",
            "delimiter": "one ASCII character, tab or space",
            "encoding": "an encoding that Python knows, such as cp1252 or utf-16",
        }[self.kind]

    def check(self, name: str, value: Any) -> Any:
        """The value as plain Python, if it is legal."""
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        is_whole = is_number and isinstance(value, numbers.Integral) and value < 2**62
        match self.kind:
            case "choice" | "portion" if isinstance(value, str) and value in self.choices:
                return str(value)
            case "integer" | "rows" | "portion" if is_whole and self.least <= value <= self.most:
                return int(value)
            case "rows" | "portion" if is_number and not is_whole and 0 < value <= 1:
                return float(value)
            case "share" | "holdout" if is_number and 0 < value <= 1 and (value < 1 or self.kind == "share"):
                return float(value)
            case "holdout" if not isinstance(value, numbers.Number):
                return value
            case "number" if is_number and self.least <= _plain(value) <= min(self.most, sys.float_info.max):
                return float(value)
            case "column" if isinstance(value, str):
                return str(value)
            case "columns" | "texts" if isinstance(value, str):
                return (str(value),)
            case "label" if not isinstance(value, list | tuple | set | dict):
                return _plain(value)
            case "weights" if isinstance(value, str) and value == "balanced":
                return value
            case "weights" if isinstance(value, Mapping) and value and all(map(_is_weight, value.values())):
                return {_plain(label): float(weight) for label, weight in value.items()}
            case "names" if isinstance(value, str):
                return tuple(name.strip() for name in value.split(","))
            case "delimiter" if isinstance(value, str) and _is_delimiter(letter := SPELT_DELIMITERS.get(value, value)):
                return letter
            case "encoding" if isinstance(value, str) and _is_encoding(value):
                return value
            case "columns" | "texts" | "names" if hasattr(value, "__len__") and all(
                isinstance(item, str) for item in value
            ):
                return tuple(map(str, sorted(value) if isinstance(value, set | frozenset) else value))
            case "folder" if isinstance(value, str | os.PathLike) and "://" not in os.fspath(value):
                return os.fspath(value)
            case "flag" if isinstance(_plain(value) if getattr(value, "ndim", 0) == 0 else None, bool):
                return bool(value)
            case "size" if (is_number or isinstance(value, str)) and 1 <= (size := _bytes_in(value)) < 2**62:
                return int(size)
            case "scheduler" if (isinstance(value, str) and value) or hasattr(value, "scheduler_info"):
                return value
        hint = nearest(value, self.choices) if isinstance(value, str) else ""
        raise OptionError(f"{name} must be {self.describe()}, not {reprlib.repr(value)}. {hint}".rstrip())


def checked(name: str, value: Any, kind: Kind, *choices: str, **limits: Any) -> Any:
    """The same check, of an argument that is no option."""
    return Declaration(kind, "", choices, **limits).check(name, value)


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's."""
    is_time = getattr(getattr(value, "dtype", None), "kind", "") == "M"
    return str(value) if is_time else value.item() if hasattr(value, "item") else value


def _is_weight(value: Any) -> bool:
    return isinstance(value, numbers.Real) and (value == 0 or 1e-100 < float(value) < 1e100)


def _is_delimiter(letter: str) -> bool:
    return len(letter) == 1 and letter.isascii() and letter not in '\0\r\n"'


def _is_encoding(name: str) -> bool:
    try:
        "".encode(name)
    except LookupError, ValueError:
        return False
    return True


def _bytes_in(size: Any) -> float:
    """0 if it is no size. A kB is 1000 bytes, and a KiB 1024."""
    if not isinstance(size, str):
        return size
    if not (match := SIZE.fullmatch(size.strip())):
        return 0
    number, prefix, binary = match.groups("")
    return float(number) * (1024 if binary else 1000) ** (" kmgt".index(prefix.lower()))
