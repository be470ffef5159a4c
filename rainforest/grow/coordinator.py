"""Grows a tree on a team of workers, in two phases; or a few trees, which share the passes of the first.

Large nodes grow a level at a time over all the blocks. Then the rows are parted by node, and each part is finished by
one worker. All that is learned goes into a journal, from which a later coordinator can go on.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from rainforest.data.dataset import Dataset
from rainforest.grow.draw import Draw
from rainforest.grow.finisher import finish_part, piece_name
from rainforest.grow.frontier import Frontier, concatenate, roots_of
from rainforest.grow.grower import Grower
from rainforest.grow.job import Job
from rainforest.grow.journal import TOP, Journal, Top
from rainforest.grow.records import Records
from rainforest.grow.spies import Forecaster
from rainforest.grow.stage import Stage
from rainforest.runtime.progress import Progress
from rainforest.runtime.team import Team


class Coordinator:
    """Grows a draw's trees on one data set, which uses up its blocks unless they are shared."""

    def __init__(
        self, job: Job, dataset: Dataset, draw: Draw, team: Team, journal: Journal, progress: Progress
    ) -> None:
        self.by_level: list[dict[str, int]] = []
        self._dataset, self._team, self._journal, self._progress = dataset, team, journal, progress
        self._draw = draw
        self._stage = Stage(job, dataset.blocks, team, draw)
        sample = dataset.sample
        forecast = Forecaster(job, draw.weighed(sample), draw.roots(sample)) if job.method == "spies" else None
        self._grower = Grower(job, self._stage, Records(len(draw.seeds)), forecast)

    @property
    def stats(self) -> Counter[str]:
        return self._stage.stats + self._grower.stats

    @property
    def levels(self) -> int:
        return max((level["depth"] + 1 for level in self.by_level), default=0)

    def grow_each(self) -> Iterator[int]:
        """Leave each whole tree in turn in the journal, and give its root's place in the top piece.

        Progress advances by its rows, once for each phase.
        """
        grower, journal = self._grower, self._journal
        top = journal.top() or self._roots()
        grower.records = top.records
        top = self._grow_large_nodes(top)
        journal.save_top(top, surely=True)
        for tree in range(len(self._draw.seeds)):
            self._finish([nodes[nodes.scales["tree"] == tree] for nodes in top.waiting], top.records)
            heirs = [(entry.first_piece, entry.roots) for entry in journal.entries]
            journal.save_piece(TOP, top.records.to_piece(grower.job, heirs))
            yield tree
        if self._draw.shared:
            self._stage.clear()

    def _roots(self) -> Top:
        roots = roots_of(self._dataset, self._grower.job.layout, self._draw.seeds)
        return Top(Records(len(roots)), [self._grower.weigh_roots(roots, self._draw.tails is not None)])

    def _grow_large_nodes(self, top: Top) -> Top:
        limits = self._grower.job.limits
        expected_levels = (self._dataset.rows // (limits.bundle_rows + 1) + 1).bit_length()
        for split, waiting in self._stage.levels(self._grower, concatenate(top.waiting), limits.part_rows):
            top = top._replace(waiting=waiting)
            self._journal.save_top(top)
            if len(split):
                self._count_level(split)
                self._progress.advance(split.rows.sum() / expected_levels * (len(self.by_level) <= expected_levels))
        return top

    def _count_level(self, nodes: Frontier) -> None:
        totals = {key: self._stage.stats[key] for key in ("passes", "avc_bytes")}
        own = {key: total - sum(level[key] for level in self.by_level) for key, total in totals.items()}
        self.by_level.append(
            {"depth": int(nodes.depths.max()), "nodes": len(nodes), "rows": int(nodes.rows.sum())} | own
        )

    def _finish(self, waiting: list[Frontier], records: Records) -> None:
        parts = self._stage.part(waiting, records.history)
        for finished in self._team.map(partial(finish_part, job=self._grower.job), parts):
            for number in finished.pieces:
                self._journal.save_piece(number, self._team.take(finished.site, piece_name(number)))
            self._journal.save_part(finished.roots, finished.pieces)
            self._grower.stats += finished.stats
            self._progress.advance(finished.rows)
