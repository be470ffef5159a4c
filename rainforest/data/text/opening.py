"""From text files to shards. A column has one type in all of them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from rainforest.data.sources.files import File, for_each_file
from rainforest.data.sources.pieces import Opened
from rainforest.data.sources.wanted import Wanted, check_names
from rainforest.data.text.cells import Kind
from rainforest.data.text.contents import Contents
from rainforest.data.text.dialect import Dialect, find_dialect
from rainforest.data.text.file import Span, TextFile
from rainforest.data.text.forms import Form
from rainforest.data.text.reader import TextReader
from rainforest.data.text.scan import Scan, scan_files
from rainforest.data.text.tally import Tally
from rainforest.data.text.verdict import Case, Custom
from rainforest.errors import counted
from rainforest.options import Options
from rainforest.runtime.progress import Progress

MOST_NOTES = 5
FEW_COLUMNS = 3  # with so few, a row may well be missing them all


class Texts(NamedTuple):
    opened: dict[File, Opened | None]  # None for a blank file
    notes: list[str]  # on how they are read
    unnamed: str  # a remark, if columns lack names


def open_texts(files: Sequence[File], options: Options, wanted: Wanted, progress: Progress) -> Texts:
    opened: dict[File, Opened | None] = dict.fromkeys(files)
    if not (texts := open_heads(files, options, wanted)):
        return Texts(opened, [], "")
    totals = _Totals()
    scan_files(texts, options, wanted, progress, totals.add)
    totals.drop_padding(texts)
    blank = totals.settle_blank_rows(wanted)
    custom = Custom.of(totals.tallies.values(), options.decimal, texts)
    cases = [
        Case(name, tally, custom, wanted.learned.get(name), wanted.stated.get(name), name in wanted.lenient)
        for name, tally in totals.tallies.items()
        if wanted.includes(name)
    ]
    forms = dict.fromkeys(totals.tallies, Form(pa.null())) | {case.name: case.decide() for case in cases}

    widths = {name: tally.width + 8 for name, tally in totals.tallies.items() if forms[name].type == pa.string()}
    by_header: dict[tuple[str, ...], tuple[dict[str, tuple[int, Form]], dict[str, pa.DataType]]] = {}
    for text, spans in zip(texts, totals.spans, strict=True):
        if (header := text.dialect.names) not in by_header:
            columns = {name: (at, forms[name]) for at, name in enumerate(_column_names(text.dialect)) if name in forms}
            by_header[header] = columns, {name: form.type for name, (_, form) in columns.items()}
        columns, types = by_header[header]
        reader = TextReader(text, columns, spans)
        opened[text.contents.file] = Opened(reader, types, widths, reader.reader_bytes([]))

    unnamed = [_on_names(text) for text in texts if not (text.dialect.headed or options.column_names)][:1]
    titles = [_on_titles(text) for text in texts if text.dialect.title_lines][:1]
    blanks = [f"Skipped {counted(blank, 'empty row')}."] if blank else []
    remedy = "".join(f"{own} Use those, or give column_names (--column-names)." for own in unnamed)
    return Texts(opened, [*titles, *unnamed, *blanks, *_on_surprises(cases)], remedy)


def open_heads(files: Sequence[File], options: Options, wanted: Wanted) -> list[TextFile]:
    def open_head(file: File, like: Dialect | None) -> TextFile | None:
        contents = Contents(file, options.encoding or "utf-8")
        if (dialect := find_dialect(contents, options, wanted.named, like)) is None:
            return None
        if dialect is not like:
            check_names(_column_names(dialect), contents.origin)
        return TextFile(contents, dialect)

    for at, file in enumerate(files):
        if first := open_head(file, None):
            return [first, *filter(None, for_each_file(partial(open_head, like=first.dialect), files[at + 1 :]))]
    return []


def _column_names(dialect: Dialect) -> list[str]:
    """pandas and R write their row names first, with no name above them."""
    index = next((at for at, name in enumerate(dialect.names) if name), 0)
    names = [
        own or (f"__index_level_{at}__" if at < index else f"column_{at + 1}") for at, own in enumerate(dialect.names)
    ]
    taken = set(dialect.names)
    return [name + "_" * (not given and name in taken) for name, given in zip(names, dialect.names, strict=True)]


class _Totals:
    def __init__(self) -> None:
        self.spans: list[list[Span]] = []  # of each file
        self.tallies: dict[str, Tally] = defaultdict(Tally)

    def add(self, scan: Scan) -> None:
        self.spans.append(scan.spans)
        for number, name in enumerate(_column_names(scan.file.dialect)):
            tally = scan.tallies.get(number) or Tally()
            if len(families := tally.families()) == 1:
                tally.pure_files = dict.fromkeys(families, scan.file.origin)
            self.tallies[name].add(tally)

    def drop_padding(self, texts: Sequence[TextFile]) -> None:
        """Spreadsheets save columns that have neither a name nor a value."""
        named = {name for header in {text.dialect.names for text in texts} for name in header}
        self.tallies = {name: own for name, own in self.tallies.items() if name in named or {*own.cells} - {Kind.BLANK}}

    def settle_blank_rows(self, wanted: Wanted) -> int:
        """How many rows of nothing but delimiters are dropped. They are data unless a column is blank nowhere else,
        and that is no feature of a model."""
        blank = sum(span.blank_rows for spans in self.spans for span in spans)
        filled = (name for name, own in self.tallies.items() if own.cells[Kind.BLANK] == blank)
        if len(self.tallies) > FEW_COLUMNS and any(name not in wanted.features for name in filled):
            return blank
        self.spans = [[span._replace(blank_rows=0) for span in spans] for spans in self.spans]
        return 0


def _on_surprises(cases: list[Case]) -> list[str]:
    found = [(case, *surprise) for case in cases if (surprise := case.surprise())]
    notes = [
        f"Read {case.name!r} as text, {why.format(case.tally.example(kinds))}."
        for case, why, kinds in found[:MOST_NOTES]
    ]
    if more := found[MOST_NOTES:]:
        notes.append(f"Read {counted(len(more), 'more column')} as text for such reasons, from {more[0][0].name!r} on.")
    return notes


def _on_titles(text: TextFile) -> str:
    return f"Skipped {counted(text.dialect.title_lines, 'title row')} at the top of {text.origin}."


def _on_names(text: TextFile) -> str:
    count = sum(map(bool, text.dialect.names))
    return f"{text.origin} has no header, so its columns are 'column_1' to 'column_{count}'."
