"""Running a function over all rows of a source, in parallel and in order, with a few batches in memory."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from rainforest.data.blocks import rows_per_block
from rainforest.data.source import Batch, Piece, Source
from rainforest.runtime.progress import Progress
from rainforest.runtime.team import open_team

Result = TypeVar("Result")

MAX_BATCHES_PER_TASK = 8  # a larger row group is read here, and its batches are dealt out


def map_batches(
    function: Callable[[Batch], Result], source: Source, names: list[str], n_jobs: int, progress: Progress, phase: str
) -> Iterator[Result]:
    pieces = source.pieces(rows_per_block(len(names)))

    def tasks() -> Iterator[Iterator[Batch]]:
        for piece in pieces:
            if _is_huge(piece):
                yield from (iter([batch]) for batch in piece.read(names))
            else:
                yield piece.read(names)

    def run(batches: Iterator[Batch]) -> list[tuple[int, Result]]:
        return [(batch.rows, function(batch)) for batch in batches]

    alone = len(pieces) <= 1 and not any(map(_is_huge, pieces))
    with progress.phase(phase, source.rows), open_team(1 if alone else n_jobs) as team:
        for results in team.map(run, tasks()):
            for rows, result in results:
                yield result
                progress.advance(rows)


def _is_huge(piece: Piece) -> bool:
    return piece.rows > MAX_BATCHES_PER_TASK * piece.batch_rows
