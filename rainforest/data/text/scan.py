"""The first read of text files, which counts their rows and tallies their cells."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from rainforest.data.schema import family
from rainforest.data.sources.pieces import one_array
from rainforest.data.sources.wanted import Wanted
from rainforest.data.text.cells import Kind
from rainforest.data.text.file import Span, TextFile
from rainforest.data.text.forms import Form
from rainforest.data.text.reader import COLUMN_BYTES, SPLITTING_GROWTH, blank_rows
from rainforest.data.text.tally import Place, Tally
from rainforest.errors import WorkerError
from rainforest.options import Options
from rainforest.runtime.budget import Need
from rainforest.runtime.hiring import open_team
from rainforest.runtime.jit import announcing_compilation
from rainforest.runtime.progress import Progress
from rainforest.runtime.store import MOST_LOSSES, Lost, Store
from rainforest.runtime.team import Team

SPAN_BYTES = 1 << 20
COLUMN_SPAN_BYTES = 1 << 17  # in a span of a wide file, so that the work for each column is worth starting


@dataclass
class Scan:
    """Of consecutive spans of one file."""

    file: TextFile
    spans: list[Span] = field(default_factory=list)
    tallies: dict[int, Tally] = field(default_factory=dict)

    def add(self, later: Scan) -> None:
        self.spans += later.spans
        for number, tally in later.tallies.items():
            if (own := self.tallies.setdefault(number, tally)) is not tally:
                own.add(tally)


def scan_files(
    files: Sequence[TextFile], options: Options, wanted: Wanted, progress: Progress, take: Callable[[Scan], None]
) -> None:
    """Hand over each file's scan, in order."""
    size, done, losses = sum(own.contents.file.stamp[0] for own in files), 0, 0
    options, columns = replace(options, backend="threads"), max(len(own.dialect.names) for own in files)
    need = Need(Need.share + COLUMN_BYTES * columns)
    if size <= SPAN_BYTES // 4:
        options = replace(options, n_jobs=1, scheduler=None)
    with announcing_compilation(progress.say_once), progress.phase("scan", size):
        while losses <= MOST_LOSSES:
            try:
                with open_team(options, need) as team:
                    scanner = _scan_here if options.scheduler is None else _scan_on_cluster
                    for scan in scanner(files[done:], _Settings.of(options, wanted, team), team, progress):
                        take(scan)
                        done, losses = done + 1, 0
                return
            except Lost:
                losses += 1
                progress.say("Lost a worker. Going on with the others.")
    raise WorkerError("Workers keep being lost. See that they stay up.")


@dataclass(frozen=True)
class _Settings:
    missing: tuple[str, ...]
    as_number: tuple[str, ...]
    doubtful: frozenset[str]  # the columns that may be text whatever their first rows are
    trusting: bool
    most_bytes: int  # in a span

    @classmethod
    def of(cls, options: Options, wanted: Wanted, team: Team) -> _Settings:
        others = (name for name, column in wanted.learned.items() if family(column.type) != "numbers")
        doubtful = {*wanted.stated, *wanted.lenient, *others}
        trusting = not options.missing and options.decimal != ","
        most_bytes = team.share // (4 * SPLITTING_GROWTH)
        return cls(options.missing or (), options.as_number or (), frozenset(doubtful), trusting, most_bytes)

    def trusted(self, file: TextFile) -> frozenset[int]:
        names, floats = file.dialect.names, file.dialect.floats if self.trusting else ()
        return frozenset(number for number in floats if names[number] not in self.doubtful)

    def span_bytes(self, file: TextFile) -> int:
        return max(SPAN_BYTES, min(COLUMN_SPAN_BYTES * len(file.dialect.names), self.most_bytes))

    def prepared(self, name: str) -> Form:
        decorated = name in self.as_number
        return Form(pa.string(), bool(self.missing or decorated), self.missing, decorated)


def _scan_here(files: Sequence[TextFile], settings: _Settings, team: Team, progress: Progress) -> Iterator[Scan]:
    """Where a row ends depends on all the quotes before it, so one thread cuts the spans and deals them out."""
    spans = ((file, *cut) for file in files for cut in file.cut(settings.span_bytes(file), progress.advance))
    parts = team.map(partial(_scan_span, settings=settings), spans, ahead=2)
    part = next(parts, None)
    for scan in map(Scan, files):
        while part is not None and part.file is scan.file:
            scan.add(part)
            part = next(parts, None)
        yield scan


def _scan_on_cluster(files: Sequence[TextFile], settings: _Settings, team: Team, progress: Progress) -> Iterator[Scan]:
    team.require_files([own.contents.file for own in files])
    for scan in team.map(partial(_scan_file, settings=settings), files):
        progress.advance(scan.file.contents.file.stamp[0])
        yield scan


def _scan_file(store: Store, file: TextFile, settings: _Settings) -> Scan:
    scan = Scan(file)
    for span, text in file.cut(settings.span_bytes(file), lambda _: None):
        scan.add(_scan_span(store, (file, span, text), settings))
    return scan


def _scan_span(_: Store, cut: tuple[TextFile, Span, bytes], settings: _Settings) -> Scan:
    """Floats would be most of the work, and converting them will check them. So they are left out."""
    file, span, text = cut
    file.check_encoding(span, text)
    trusted, everything = settings.trusted(file), range(len(file.dialect.names))

    def tally(numbers: Sequence[int]) -> tuple[pa.Table, dict[int, Tally]]:
        table = file.strings(span, text, numbers)
        return table, {
            number: Tally.of(one_array(cells), Place(file, span, number), settings.prepared(file.dialect.names[number]))
            for number, cells in zip(numbers, table.columns, strict=True)
            if len(cells)
        }

    table, tallies = tally([number for number in everything if number not in trusted or number == 0])
    if all(own.has(Kind.BLANK) for own in tallies.values()):
        table, tallies = tally(everything) if trusted else (table, tallies)
        span = span._replace(blank_rows=int(blank_rows(table).sum()))
    for number in trusted:
        tallies.setdefault(number, Tally(Counter([Kind.POINT]))).trusted = True
    return Scan(file, [span._replace(rows=len(table))], tallies)
