"""Running a function over all rows of a source, in parallel and in order, with a few batches in memory."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace

import numpy as np

from rainforest.data.blocks import MAX_BLOCK_ROWS, MIN_BLOCK_ROWS, rows_per_block
from rainforest.data.sources.pieces import Batch, Piece
from rainforest.data.sources.source import Source
from rainforest.errors import spell_bytes
from rainforest.options import Options
from rainforest.runtime.arrays import Array
from rainforest.runtime.budget import LEAST_SHARE, Need
from rainforest.runtime.hiring import open_team
from rainforest.runtime.jit import announcing_compilation
from rainforest.runtime.kits import Kits
from rainforest.runtime.progress import Progress
from rainforest.runtime.scratch import no_scratch
from rainforest.runtime.store import Lost, Store
from rainforest.runtime.team import Team

AHEAD = 2  # results in hand for each worker
MIN_SHARED_ROWS = 1 << 14  # fewer are not worth starting workers for

# Parts of a worker's share. The coordinator's is for the results that it gathers, and for a long row group's reader.
READER, BATCH, RESULTS = 0.35, 0.35, 0.3


@dataclass(frozen=True)
class Costs:
    """The bytes that a function takes."""

    working: float = 0  # for each row of a batch
    result: float = 0  # for each row of its result
    model: int = 0  # whatever the rows
    mapped: int = 0  # by each worker, from the store
    most_rows: int = MAX_BLOCK_ROWS  # in a batch

    def plus(self, other: Costs) -> Costs:
        *sizes, _ = map(operator.add, astuple(self), astuple(other), strict=True)
        return replace(Costs(*sizes), most_rows=min(self.most_rows, other.most_rows))


class Stream:
    """Some columns of a source, and workers to go through them."""

    def __init__(self, source: Source, names: list[str], costs: Costs, team: Team, progress: Progress) -> None:
        self.share, self.store = team.share, team.store
        self.rows = 0  # so far
        self._source, self._names, self._costs, self._team, self._progress = source, names, costs, team, progress

    def map[Result](self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        names, team = self._names, self._team
        rows = rows_per_block(len(names), _row_bytes(self._source, names, self._costs), int(team.share * BATCH))
        most_rows = team.share * RESULTS / AHEAD / max(self._costs.result, 1)
        rows = min(rows, max(int(most_rows), MIN_BLOCK_ROWS), self._costs.most_rows)

        def tasks() -> Iterator[Piece | Batch]:
            for piece in self._source.pieces(rows, int(team.share * READER)):
                # A long row group is read here, and its batches are dealt out.
                yield from piece.read(team.store, names) if piece.rows > min(most_rows, 8 * rows) else [piece]

        def run(store: Store, task: Piece | Batch) -> list[tuple[int, int, list[Result]]]:
            batches = [task] if isinstance(task, Batch) else task.read(store, names)
            return [(batch.rows, batch.dropped, [function(batch)] if batch.rows else []) for batch in batches]

        for results in team.map(run, tasks(), ahead=AHEAD):
            for done, dropped, result in results:
                yield from result
                self.rows += done
                self._progress.advance(done + dropped)
        self._source.check()

    def gather(self, results: Iterator[Array], form: Array) -> Array:
        """The results of `map` as one array. They are like `form`, which has no rows."""
        if self._source.tests:  # how many rows pass shows only at the end
            return np.concatenate([form, *results])
        whole = np.empty((self._source.rows, *form.shape[1:]), form.dtype)
        for part in results:
            whole[self.rows :][: len(part)] = part
        return whole


@contextmanager
def open_stream(
    source: Source,
    names: list[str],
    costs: Costs,
    options: Options,
    progress: Progress,
    phase: str,
    kits: Kits | None = None,
) -> Iterator[Stream]:
    row_bytes = max(_row_bytes(source, names, costs) / BATCH, costs.result * AHEAD / RESULTS)
    share = max(LEAST_SHARE, int(MIN_BLOCK_ROWS * row_bytes))
    reading = max(source.reader_bytes(names) - int(share * READER), 0)
    cause = f" with its model of {spell_bytes(costs.model)}" * (costs.model > LEAST_SHARE)
    need = Need(share, Need.tables + costs.model, reading + costs.mapped, cause=cause)
    progress.say(*source.notes)
    if source.rows <= min(MIN_SHARED_ROWS, costs.most_rows):
        options = replace(options, n_jobs=1)
    with (
        announcing_compilation(progress.say_once),
        open_team(options, need, kits) as team,
        progress.phase(phase, source.rows),
    ):
        try:
            yield Stream(source, names, costs, team, progress)
        except Lost:
            raise no_scratch(team.scratch.parent, OSError("a file of this job was removed")) from None


def _row_bytes(source: Source, names: list[str], costs: Costs) -> float:
    return AHEAD * sum(map(source.width, names)) + costs.working
