"""What a cell of text looks like."""

import re
from enum import Enum

MISSING_MARKS = (
    *("?", "-", ".", "\\N", "#N/A", "<NA>", "NA", "na", "N/A", "n/a"),
    *("NaN", "nan", "NAN", "-nan", "NaT", "NULL", "null", "Null", "None"),
)
DECORATION = "[$€£¥%' \u00a0\u202f]"  # around or within an amount
SPACES = " \t"
SPACE, TAB = SPACES.encode()
LONG_CELL = 19  # the digits of 2**63

_LEAD, _EXPONENT, _GAP = r"[-+]?[1-9]\d{0,2}", r"(?:[eE][-+]?\d+)", "[' \u00a0\u202f]"
_SPACED = rf"\d{{1,3}}(?:{_GAP}\d{{3}})+(?:[.,]\d+)?"
_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?"
_FINE_CLOCK, _ZONE = r"\d\d:\d\d:\d\d\.\d{7,9}", r"(?:Z| UTC|[-+]\d\d(?::?\d\d)?)"


class Kind(Enum):
    """A family, in the words of `schema.family`, and a pattern. The first that matches holds."""

    BLANK = "nothing", ""
    MARK = "nothing", "|".join(map(re.escape, MISSING_MARKS))
    ZERO_LED = "numbers", r"0\d+"
    WHOLE = "numbers", r"\d+"
    NEGATIVE = "numbers", r"-\d+"
    PLUS = "numbers", r"\+\d+"
    UNSIGNED = "numbers", "(?!)(?#whole, and from 2**63)"  # these two depend on the value
    TOO_LONG = "numbers", "(?!)(?#whole, and beyond 64 bits)"
    REAL = "numbers", rf"[-+]?(?:\d+{_EXPONENT}|(?i:inf|infinity))"
    POINT_THREE = "numbers", rf"{_LEAD}\.\d{{3}}"  # a fraction, or thousands
    COMMA_THREE = "numbers", rf"{_LEAD},\d{{3}}"
    POINT = "numbers", rf"[-+]?(?:\d+\.\d*|\.\d+){_EXPONENT}?"
    COMMA = "numbers", rf"[-+]?\d*,\d+{_EXPONENT}?"
    COMMAS = "numbers", rf"{_LEAD}(?:,\d{{3}})+"
    POINTS = "numbers", rf"{_LEAD}(?:\.\d{{3}})+"
    COMMAS_AND_POINT = "numbers", rf"{_LEAD}(?:,\d{{3}})+\.\d+"
    POINTS_AND_COMMA = "numbers", rf"{_LEAD}(?:\.\d{{3}})+,\d+"
    BOOLEAN = "booleans", "(?i:true|false)"
    DATE = "dates or times", _DATE
    TIME = "dates or times", rf"{_DATE}[ T]{_CLOCK}"
    FINE_TIME = "dates or times", rf"{_DATE}[ T]{_FINE_CLOCK}"
    ZONED = "times with a zone", rf"{_DATE}[ T]{_CLOCK}{_ZONE}"
    FINE_ZONED = "times with a zone", rf"{_DATE}[ T]{_FINE_CLOCK}{_ZONE}"
    CLOCK = "times of day", rf"{_CLOCK}|\d:\d\d(?::\d\d)?"
    FINE_CLOCK = "times of day", _FINE_CLOCK
    LOCAL_DATE = "text", r"(?:\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|\d{4}[/.]\d\d?[/.]\d\d?)(?: [\d:.]+)?"
    AMOUNT = "text", rf"[-+]?(?:[$€£¥] ?-?[\d.,]+|[\d.,]+{_GAP}?[$€£¥%]|{_SPACED}(?:{_GAP}?[$€£¥])?)"
    WORD = "text", "(?s:.+)"

    def __init__(self, family: str, pattern: str) -> None:
        self.family, self.pattern = family, pattern

    __hash__ = object.__hash__  # Enum's own is slow


_KINDS = re.compile("|".join(f"(?P<{kind.name}>{kind.pattern})" for kind in Kind), re.ASCII)


def kind_of(cell: str) -> Kind:
    """Of a cell with no spaces around it."""
    kind = Kind[_KINDS.fullmatch(cell).lastgroup]  # type: ignore[union-attr, misc]
    if len(cell) < LONG_CELL or kind not in (Kind.WHOLE, Kind.NEGATIVE, Kind.PLUS):
        return kind
    value = int(cell[:22])
    return kind if -(2**63) <= value < 2**63 else Kind.UNSIGNED if 0 < value < 2**64 else Kind.TOO_LONG
