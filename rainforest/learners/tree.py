"""Learning one tree: growing it, and cutting it back."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from rainforest.data.dataset import Dataset
from rainforest.grow.assembly import breadth_first
from rainforest.grow.coordinator import Coordinator
from rainforest.grow.draw import Draw
from rainforest.grow.journal import TOP, Journal
from rainforest.learners.setup import Setup, set_up, trim_for
from rainforest.learners.summary import why_one_leaf
from rainforest.model.file import ModelFile
from rainforest.model.tree import Tree, UsedLevels
from rainforest.options import Options
from rainforest.runtime.checkpoint import Checkpoint
from rainforest.runtime.progress import Progress
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Shelf, Store
from rainforest.runtime.team import Team


class Fit:
    """The blocks are used up unless the draw shares them."""

    def __init__(self, setup: Setup, team: Team, journal: Journal, progress: Progress) -> None:
        self._setup, self._team, self._journal, self._progress = setup, team, journal, progress
        self.coordinator = Coordinator(setup.job, setup.dataset, setup.draw, team, journal, progress)

    def grow(self) -> None:
        with self._progress.phase("grow", 2 * self._setup.dataset.rows):
            list(self.coordinator.grow_each())

    @property
    def was_cut_back(self) -> bool:
        """Whether a tree of one leaf is so for its pruning, or for the discount on many categories."""
        return self._setup.job.discounts or bool(next(self._grown()).nodes["children"][0])

    def model(self, options: Options) -> tuple[ModelFile, UsedLevels]:
        """Once it has grown. The options may differ from its own by a lower `max_depth` or a higher `ccp_alpha`."""
        setup, store, grown = self._setup, self._team.store, self._grown()

        def write(stretches: Any, pieces: Any) -> tuple[ModelFile, UsedLevels]:
            used = UsedLevels(setup.dataset.features, pieces)
            return setup.write(used.features, map(used.renumber, stretches), options, self._team), used

        if (stretches := trim_for(options, setup.job)(grown, store)) is grown:
            return write(grown, self._journal.pieces())
        with Shelf(store, stretches) as shelf:
            return write(shelf, shelf)

    def _grown(self) -> Iterator[Tree]:
        return breadth_first(self._journal.piece, TOP, 0, self._setup.job.layout.values, self._team.store)


class TreeLearner:
    """It keeps its journal when a team is lost."""

    def __init__(self, progress: Progress, checkpoint: Checkpoint | None, scratch: Scratch) -> None:
        self.stats: Counter[str] = Counter()
        self._progress, self._checkpoint, self._scratch = progress, checkpoint, scratch
        self._journal: Journal | None = None

    @property
    def reached(self) -> tuple[int, ...]:
        return (0, 0) if self._journal is None else self._journal.progress

    def recover(self) -> None:
        if self._checkpoint is not None:
            self._checkpoint.verify()
        elif self._journal is not None and not self._journal.is_whole():
            self._scratch.close()
            self._journal = None

    def learn(self, dataset: Dataset, options: Options, team: Team) -> tuple[ModelFile, dict[str, Any]]:
        """The model, and what there is to report of it. `options` must be settled."""
        if self._journal is None:
            self._journal = Journal(self._checkpoint or Store(self._scratch.folder, team.allotment.results))
            if self._journal.top() is not None:
                self._progress.say("Going on from the checkpoint.")
        setup = set_up(dataset, options, Draw(), team)
        fit = Fit(setup, team, self._journal, self._progress)
        try:
            fit.grow()
        finally:
            self.stats += fit.coordinator.stats
        with self._progress.phase("write", 1):
            file, _ = fit.model(options)
        notes = [why_one_leaf(setup.dataset, options, fit.was_cut_back)] if file.header.shape.nodes == 1 else []
        by_level = fit.coordinator.by_level
        return file, {
            "rows": setup.dataset.rows,
            "levels": fit.coordinator.levels,
            "by_level": by_level,
            "notes": notes,
        }
