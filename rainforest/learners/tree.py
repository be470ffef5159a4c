"""Training one tree."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from rainforest.data.sources.opening import Listing
from rainforest.grow.draw import Draw
from rainforest.grow.journal import Journal
from rainforest.learners import summary
from rainforest.learners.fitting import Fit
from rainforest.learners.rehearsal import rehearsal_table, rehearse_text
from rainforest.learners.run import Loaded, Run
from rainforest.learners.settling import settled
from rainforest.model.model import Model
from rainforest.options import Options
from rainforest.runtime.checkpoint import Checkpoint, open_checkpoint
from rainforest.runtime.hashing import fingerprint
from rainforest.runtime.jit import source_digest
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Store


def train(data: Any, target: str, **options: Any) -> Model:
    """Learn to predict the column `target` of `data`: a Parquet or CSV file, a folder, a glob, a list, or a table.

    The options are listed by `rainforest train --help`, with `_` for `-`.
    """
    with trained(Listing(data), target, Options.from_keywords(options)) as model:
        return model


@contextmanager
def trained(data: Listing, target: str, options: Options) -> Iterator[Model]:
    """A new model. Its checkpoint stays until the block succeeds, so that saving it can fail without loss."""
    run = Run(data, target, [options])
    with ExitStack() as stack:
        scratch, checkpoint = stack.enter_context(closing(Scratch(options.scratch))), None
        if options.checkpoint is not None:
            checkpoint = stack.enter_context(open_checkpoint(options.checkpoint, _facts(run)))
        yield run.finish(Training(run, options, scratch, checkpoint), rehearse)


def _facts(run: Run) -> dict[str, Any]:
    """What can be compared with a checkpoint before the data is read."""
    return {
        "by another version of rainforest": source_digest(),
        "with other options": (run.roles.target.name, repr(run.options.of_model()), run.options.where),
        "with other data": (run.source.rows, run.roles.names, sum(file.stamp[0] for file in run.source.files)),
    }


class Training:
    """The work of growing a tree on all the rows."""

    def __init__(self, run: Run, options: Options, scratch: Scratch, checkpoint: Checkpoint | None = None) -> None:
        self._run, self._options, self._scratch, self._checkpoint = run, options, scratch, checkpoint
        self._journal: Journal | None = None
        self._stats: Counter[str] = Counter()

    @property
    def reached(self) -> tuple[int, ...]:
        return (0, 0) if self._journal is None else self._journal.progress

    def recover(self) -> None:
        if self._checkpoint is not None:
            self._checkpoint.verify()
        elif self._journal is not None and not self._journal.is_whole():
            self._scratch.close()
            self._journal = None

    def do(self, loaded: Loaded) -> Model:
        (team, _, dataset), progress = loaded, self._run.progress
        options = settled(self._options, dataset.target)
        if self._checkpoint is not None:
            self._checkpoint.require({"with other data, whose values differ": dataset.fingerprint})
        if self._journal is None:
            self._journal = Journal(self._checkpoint or Store(self._scratch.folder, team.allotment.results))
            if self._journal.top() is not None:
                progress.say("Going on from the checkpoint.")
        fit = Fit(dataset, options, Draw(), team, self._journal, progress)
        try:
            fit.coordinator.grow()
        finally:
            self._stats += fit.coordinator.stats
        self._run.source.check()
        with progress.phase("write", 1):
            file, _ = fit.model(options)
        surprises = summary.surprises(file, self._options, fit)
        progress.say(*surprises)
        return Model(file, self._report(loaded, fit) | {"notes": self._run.source.notes + surprises})

    def _report(self, loaded: Loaded, fit: Fit) -> dict[str, Any]:
        (team, outline, dataset), counted, by_level = loaded, self._stats, fit.coordinator.by_level
        return {
            "rows": fit.dataset.rows,
            "rows_skipped": outline.census.rows_read - dataset.rows,
            "left_out": outline.left_out,
            "columns": summary.column_kinds(outline),
            "workers": team.size,
            "seconds": self._run.progress.seconds | {"total": self._run.progress.elapsed},
            "levels": max((level["depth"] + 1 for level in by_level), default=0),
            **{key: counted[key] for key in ("passes", "subtrees", "false_prunings", "avc_bytes")},
            "restarts": self._run.restarts,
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
