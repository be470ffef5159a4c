"""Training one tree."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from rainforest.data.dataset import Dataset, encode_dataset
from rainforest.data.outline import Outline, outline_dataset
from rainforest.data.roles import assign_roles, wanted_for_training
from rainforest.data.sources.opening import Listing, open_source
from rainforest.errors import WorkerError
from rainforest.grow.assembly import breadth_first
from rainforest.grow.coordinator import Coordinator
from rainforest.grow.job import Job
from rainforest.grow.journal import TOP, Journal
from rainforest.grow.limits import limits_for
from rainforest.learners import needs, summary
from rainforest.learners.rehearsal import rehearsal_table, rehearse_text
from rainforest.model.file import ModelFile, write_model
from rainforest.model.model import Model
from rainforest.model.tree import UsedLevels
from rainforest.options import Options
from rainforest.runtime.checkpoint import Checkpoint, open_checkpoint
from rainforest.runtime.hashing import fingerprint
from rainforest.runtime.hiring import open_team
from rainforest.runtime.jit import announcing_compilation, source_digest
from rainforest.runtime.progress import Progress
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Lost, Store
from rainforest.runtime.team import Outgrown, Team
from rainforest.splits.criteria import CRITERIA, Rules
from rainforest.splits.sums import Layout

NO_DEPTH_LIMIT = 2**62
MOST_LOSSES = 5  # in a row, with nothing learned between


def train(data: Any, target: str, **options: Any) -> Model:
    """Learn to predict the column `target` of `data`: a Parquet or CSV file, a folder, a glob, a list, or a table.

    The options are listed by `rainforest train --help`, with `_` for `-`.
    """
    with trained(Listing(data), target, Options.from_keywords(options)) as model:
        return model


@contextmanager
def trained(data: Listing, target: str, options: Options) -> Iterator[Model]:
    """A new model. Its checkpoint stays until the block succeeds, so that saving it can fail without loss."""
    with ExitStack() as stack:
        run = _Run(data, target, options, stack.enter_context(closing(Scratch(options.scratch))))
        if options.checkpoint is not None:
            run.checkpoint = stack.enter_context(open_checkpoint(options.checkpoint, run.facts()))
        with announcing_compilation(run.progress.say_once):
            model = run.train()
        yield model


class _Run:
    """One call of `train`, which may take more than one team. Blocks are only a cache, so each loads them anew."""

    def __init__(self, data: Listing, target: str, options: Options, scratch: Scratch) -> None:
        self.progress = Progress(options.progress)
        self.checkpoint: Checkpoint | None = None
        self._options, self._scratch = options, scratch
        self._source = open_source(data, wanted_for_training(target, options), options, self.progress)
        self._roles = assign_roles(self._source, target, options)
        self._journal: Journal | None = None
        self._stats: Counter[str] = Counter()
        self._losses, self._furthest = 0, (0, 0)

    def facts(self) -> dict[str, Any]:
        """What can be compared with a checkpoint before the data is read."""
        return {
            "by another version of rainforest": source_digest(),
            "with other options": (self._roles.target.name, self._options.of_model(), self._options.where),
            "with other data": (
                self._source.rows,
                self._roles.names,
                sum(file.stamp[0] for file in self._source.files),
            ),
        }

    def train(self) -> Model:
        need = needs.before_reading(self._source, self._roles, self._options.split_method)
        while True:
            try:
                with open_team(self._options, need, rehearse) as team:
                    return self._train_on(team)
            except Outgrown as outgrown:
                need = needs.greater(need, outgrown.need)
                self.progress.say("The data needs more of the budget for its categories. Reading it again.")
            except Lost:
                self._recover()

    def _recover(self) -> None:
        reached = (0, 0) if self._journal is None else self._journal.progress
        self._losses = 1 if reached > self._furthest else self._losses + 1
        self._furthest = max(reached, self._furthest)
        if self._losses > MOST_LOSSES:
            raise WorkerError(
                "Workers, or their scratch files, keep being lost. See that they stay up and can reach each other."
            ) from None
        if self.checkpoint is not None:
            self.checkpoint.verify()
        elif self._journal is not None and not self._journal.is_whole():
            self._scratch.close()
            self._journal = None
        self._stats["restarts"] += 1
        self.progress.say("Lost a worker's blocks. Reading the data again, to go on with the tree so far.")

    def _train_on(self, team: Team) -> Model:
        outline, dataset = self._load(team)
        options = _settled(self._options, dataset)
        if self.checkpoint is not None:
            self.checkpoint.require({"with other data, whose values differ": dataset.fingerprint})
        if self._journal is None:
            self._journal = Journal(self.checkpoint or Store(self._scratch.folder, team.allotment.results))
            if self._journal.top() is not None:
                self.progress.say("Going on from the checkpoint.")
        job = _job(options, dataset, team)
        coordinator = Coordinator(job, dataset, team, self._journal, self.progress)
        try:
            coordinator.grow()
        finally:
            self._stats += coordinator.stats
        self._source.check()
        with self.progress.phase("write", 1):
            file = _write(self._journal, dataset, options, job.layout, team)
        surprises = summary.surprises(file, options, dataset.target_varies)
        self.progress.say(*surprises)
        described = {"notes": self._source.notes + surprises, "left_out": outline.left_out}
        return Model(file, self._report(outline, dataset, team, coordinator.by_level) | described)

    def _load(self, team: Team) -> tuple[Outline, Dataset]:
        source, roles, options = self._source, self._roles, self._options
        team.require_files(source.files)
        team.require_space(*needs.scratch_before_reading(source, roles))
        outline = outline_dataset(source, roles, options, team, self.progress)
        team.require_memory(needs.after_reading(outline))
        team.require_space(*[needs.scratch_after_reading(outline)] * 2)
        if self._journal is None:
            self.progress.say(*summary.understood(outline), *source.notes)
        return outline, encode_dataset(outline, options, team, self.progress)

    def _report(self, outline: Outline, dataset: Dataset, team: Team, by_level: list[Any]) -> dict[str, Any]:
        counted = self._stats
        return {
            "rows": dataset.rows,
            "rows_skipped": outline.census.rows_read - dataset.rows,
            "columns": summary.column_kinds(outline),
            "workers": team.size,
            "seconds": self.progress.seconds | {"total": self.progress.elapsed},
            "levels": max((level["depth"] + 1 for level in by_level), default=0),
            **{key: counted[key] for key in ("passes", "subtrees", "false_prunings", "avc_bytes", "restarts")},
            "survival_ratio": counted["alive_values"] / max(counted["values"], 1),
            "spilled_bytes": dataset.spilled_bytes,
            "by_level": by_level,
        }


def rehearse() -> None:
    """A small job that calls every kernel."""
    table = rehearsal_table()
    train(table, "y", max_depth=4, n_jobs=1, progress=False).predict_proba(table, n_jobs=1, progress=False)
    fingerprint(np.zeros((1, 1)), 0)
    rehearse_text()


def _settled(options: Options, dataset: Dataset) -> Options:
    if dataset.target.levels is None:
        return replace(options, task="regression", criterion="squared_error")
    return replace(options, task="classification", criterion=options.criterion or "gini")


def _job(options: Options, dataset: Dataset, team: Team) -> Job:
    def rows(count_or_share: float) -> int:
        return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * dataset.rows)

    regression = options.task == "regression"
    layout = Layout(2 if regression else len(dataset.class_rows), regression, dataset.heaviest is not None)
    form = dataset.sample.blank(0)
    levels = [len(column.levels) for column in dataset.features if column.levels is not None]
    leaf_rows = rows(options.min_samples_leaf)
    return Job(
        dataset.book,
        [column.type for column in dataset.features],
        form,
        layout,
        limits_for(team.share, team.size, dataset.rows, form, layout, levels),
        Rules(CRITERIA.index(options.criterion), leaf_rows),
        options.split_method,
        max_depth=options.max_depth or NO_DEPTH_LIMIT,
        min_split_rows=max(rows(options.min_samples_split), 2 * leaf_rows),
        min_gain=options.min_impurity_decrease,
    )


def _write(journal: Journal, dataset: Dataset, options: Options, layout: Layout, team: Team) -> ModelFile:
    used = UsedLevels(dataset.features, journal.pieces())
    stretches = map(used.renumber, breadth_first(journal.piece, TOP, layout.values, team.store))
    kept = team.allotment.results
    return write_model(used.features, dataset.target, options.of_model(), stretches, kept, team.scratch.parent)
