"""How a text file is laid out, judged from its head."""

import codecs
import re
from collections.abc import Collection
from typing import NamedTuple

from rainforest.data.sources.wanted import check_width
from rainforest.data.text.cells import SPACES, kind_of
from rainforest.data.text.contents import Contents
from rainforest.data.text.reading import Reading
from rainforest.data.text.rows import MAX_ROW_BYTES, Punctuation, Row, slow_rows
from rainforest.errors import DataError
from rainforest.options import Options

DELIMITERS = ",;\t| \x01"  # the last is Hive's
ONE_COLUMN = "\x1f"  # a delimiter that does not occur
HEAD_BYTES, HEAD_LINES, FEWEST_LINES = 1 << 16, 300, 20
BLANKS = DELIMITERS.encode() + b"\r\n"


class Dialect(NamedTuple):
    marks: Punctuation
    names: tuple[str, ...]  # empty where the header is
    preamble: bytes  # all that comes before the first row of data
    headed: bool
    title_lines: int
    floats: frozenset[int]  # the columns whose first rows are all plain numbers, many with a decimal point
    quotes_text: bool  # whether all text is quoted and numbers are not, so that a bare NA is missing, as in R


def find_dialect(contents: Contents, options: Options, sought: Collection[str], like: Dialect | None) -> Dialect | None:
    """None for a blank file. `sought` has names that the header is likely to hold, and `like` is another shard's."""
    skipped = options.skip_rows or 0
    head, whole = _read_head(contents, skipped)
    if like is not None and like.headed and like.preamble.endswith(b"\n") and head.startswith(like.preamble):
        return like
    above, lines = _lines_of(head, whole, skipped, contents)
    if not lines:
        return None
    spelling = {name.strip(SPACES): name for name in (*sought, *(like.names if like and like.headed else ())) if name}
    if not (readings := _readings(lines, options, spelling.keys(), contents)):
        return None
    reading = max(readings, key=Reading.merit)
    header = _header(reading, options, like, contents)
    titles = reading.titles(header)
    names = reading.numbered_names() if header is None else header.cells
    if options.column_names is not None and len(names := list(options.column_names)) != reading.width:
        raise DataError(f"{contents.origin} has {reading.width} columns, but column_names {len(names)}. Name each one.")
    start = max((row.stop for row in (*titles, header) if row is not None), default=0)
    return Dialect(
        reading.marks,
        tuple(spelling.get(name, name) for name in names),
        above + b"".join(lines[:start]),
        header is not None,
        len(titles),
        reading.floats(reading.top),
        _quotes_text(b"".join(lines[start:]).decode(), reading.marks),
    )


def _read_head(contents: Contents, skipped: int) -> tuple[bytes, bool]:
    """Its first lines, and whether they are all."""
    with contents.open() as (stream, _):
        head = more = stream.read(HEAD_BYTES)
        while more and len(head.splitlines()) <= skipped + FEWEST_LINES and len(head) <= 2 * MAX_ROW_BYTES:
            head += (more := stream.read(len(head)))
        return head, not stream.read(1)


def _lines_of(head: bytes, whole: bool, skipped: int, contents: Contents) -> tuple[bytes, list[bytes]]:
    """What comes before the lines to look at, and those lines."""
    if b"\0" in head[:1024] or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise contents.misread()
    mark = codecs.BOM_UTF8 * head.startswith(codecs.BOM_UTF8)
    lines = head[len(mark) :].splitlines(keepends=True)[: None if whole else -1]
    first = next((at for at in range(skipped, len(lines)) if lines[at].strip(BLANKS)), None)
    if first is None and not whole:
        raise DataError(f"{contents.origin} has no row of under {MAX_ROW_BYTES >> 20} MiB at its head. Is it a table?")
    examined = [] if first is None else lines[skipped : first + HEAD_LINES]
    for number, line in enumerate(examined, skipped + 1):
        if line != line.decode(errors="ignore").encode():
            raise contents.misread(number)
    return mark + b"".join(lines[:skipped]), examined


def _readings(lines: list[bytes], options: Options, sought: Collection[str], contents: Contents) -> list[Reading]:
    quote, text = "" if options.quote == "none" else options.quote or '"', b"".join(lines)
    readings = []
    for delimiter in options.delimiter or [own for own in DELIMITERS if own.encode() in text] + [ONE_COLUMN]:
        if rows := list(slow_rows(text, marks := Punctuation(delimiter, quote))):
            readings.append(Reading(marks, rows, sought, options.skip_rows is None, options.skip_rows or 0))
            if min(len(row.cells) for row in rows[-2:]) == len(rows[0].cells):
                check_width(len(rows[0].cells), contents.origin)
    return readings


def _header(reading: Reading, options: Options, like: Dialect | None, contents: Contents) -> Row | None:
    if options.header is False:
        return None
    if like is not None:
        usually: bool | None = like.headed and len(reading.rows) > 1
    else:
        usually = None if options.column_names else not any(re.fullmatch(r"column_\d+", own) for own in reading.sought)
    headed = reading.has_sought or reading.top_is_header(usually)
    if not headed and (misfit := reading.misfit_header(contents)):
        return misfit
    if headed is None and options.header is None:
        raise DataError(
            f"The first row of {contents.origin} could be names or data. Say which: header (--header, --no-header)."
        )
    return reading.fitted(reading.top, contents) if headed or options.header else None


def _quotes_text(rows: str, marks: Punctuation) -> bool:
    if marks.quote != '"' or '"' not in rows:
        return False
    bare = {cell.strip(SPACES) for cell in re.split(f"[{re.escape(marks.delimiter)}\r\n]", re.sub('"[^"]*"', "", rows))}
    return bare != {""} and all(kind_of(cell).family != "text" for cell in bare)
