"""Learning a forest. Each tree goes into the model's file as it is finished."""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from rainforest.data.dataset import Dataset
from rainforest.grow import whole
from rainforest.grow.assembly import breadth_first
from rainforest.grow.coordinator import Coordinator
from rainforest.grow.draw import Draw
from rainforest.grow.journal import TOP, Journal
from rainforest.learners.out_of_bag import out_of_bag
from rainforest.learners.setup import Setup, set_up, trim_for
from rainforest.learners.trial import Posted
from rainforest.model.file import ModelFile
from rainforest.model.tree import Tree
from rainforest.options import Options
from rainforest.runtime.checkpoint import Checkpoint
from rainforest.runtime.progress import Progress
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Lost, Store
from rainforest.runtime.team import Team

MOST_SHARING_TREES = 8  # of one pass
SHARING_PART, SHARING_ROW_BYTES = 0.3, 32  # of a worker's share, for each tree's draw of a block


class ForestLearner:
    """It keeps its finished trees when a team is lost."""

    def __init__(self, progress: Progress, checkpoint: Checkpoint | None = None) -> None:
        self.stats: Counter[str] = Counter()
        self._progress, self._checkpoint = progress, checkpoint
        self._finished = self._levels = 0
        self._so_far: ModelFile | None = None

    @property
    def reached(self) -> tuple[int, ...]:
        return (self._finished,)

    def recover(self) -> None:
        if self._checkpoint is not None:
            self._checkpoint.verify()

    def learn(self, dataset: Dataset, options: Options, team: Team) -> tuple[ModelFile, dict[str, Any]]:
        """The model, and what there is to report of it. `options` must be settled."""
        setup = set_up(dataset, options, Draw(shared=True), team)
        is_scored = options.leaves_rows_out and options.oob_score is not False
        posted = Posted(range(len(dataset.features)), team) if is_scored else None
        file = self.grow(setup, options, team, posted)
        report: dict[str, Any] = {"rows": setup.dataset.rows, "levels": self._levels, "oob_score": None}
        if posted is not None:
            report |= out_of_bag(file.header, posted, dataset, setup.draw, options, team, self._progress)
            self.stats.update(passes=1)
            if report["oob_score"] is None:
                report["notes"] = ["There is no out-of-bag score, since every tree drew every row."]
        return file, report

    def grow(self, setup: Setup, options: Options, team: Team, posted: Posted | None = None) -> ModelFile:
        losses: list[Lost] = []

        def until_a_loss() -> Iterator[Tree]:
            """That only ends the stretches, so that those so far make a file."""
            stretches = itertools.chain(self._recalled(setup), self._grown(setup, options, team))
            try:
                yield from posted.along(stretches) if posted else stretches
            except Lost as loss:
                losses.append(loss)

        with self._progress.phase("grow", 2 * setup.drawn_rows * len(setup.draw.seeds)):
            file = setup.write(setup.dataset.features, until_a_loss(), options, team)
        if self._so_far is None or file.header.shape.nodes >= self._so_far.header.shape.nodes:
            self._so_far = file
        if losses:
            raise losses[0]
        return file

    def _recalled(self, setup: Setup) -> Iterator[Tree]:
        if self._so_far is not None:
            yield from self._so_far.stretches(range(self._finished))
        with suppress(Lost):
            while self._checkpoint is not None:
                count = self._checkpoint.get(f"tree-{self._finished}")
                self._progress.say_once("Going on from the checkpoint.")
                yield from (self._checkpoint.get(f"tree-{self._finished}-{number}") for number in range(count))
                self._finished += 1
        self._progress.advance(2 * setup.drawn_rows * self._finished)

    def _grown(self, setup: Setup, options: Options, team: Team) -> Iterator[Tree]:
        for tree in self._trees(setup, options, team):
            yield from tree if self._checkpoint is None else self._saved(tree, self._checkpoint)
            self._finished += 1

    def _saved(self, tree: Iterator[Tree], checkpoint: Checkpoint) -> Iterator[Tree]:
        count = 0
        for count, stretch in enumerate(tree, 1):
            checkpoint.put(f"tree-{self._finished}-{count - 1}", stretch)
            yield stretch
        checkpoint.put(f"tree-{self._finished}", count)  # last, so that a tree counts only once it is whole

    def _trees(self, setup: Setup, options: Options, team: Team) -> Iterator[Iterator[Tree]]:
        dataset, job, draw = setup.dataset, setup.job, setup.draw.only(slice(self._finished, None))
        trim, trees = trim_for(options, job), len(draw.seeds)
        if trees and whole.pays(job, dataset, trees, team):
            for tree in whole.grow_trees(job, dataset, draw, trim, team, self.stats):
                yield tree
                self._progress.advance(2 * setup.drawn_rows)
            return
        fitting = team.share * SHARING_PART / SHARING_ROW_BYTES / max(block.rows for block in dataset.blocks)
        sharing = 1 if job.max_leaves else min(max(int(fitting), 1), MOST_SHARING_TREES)  # a cutoff is one tree's own
        for first in range(0, trees, sharing):
            with closing(Scratch(options.scratch)) as scratch:
                journal = Journal(Store(scratch.folder, team.allotment.results))
                own = draw.only(slice(first, first + sharing))
                coordinator = Coordinator(job, dataset, own, team, journal, self._progress)
                for root in coordinator.grow_each():
                    yield trim(breadth_first(journal.piece, TOP, root, job.layout.values, team.store), team.store)
                    journal.forget_parts()
                self.stats, self._levels = self.stats + coordinator.stats, self._levels + coordinator.levels
