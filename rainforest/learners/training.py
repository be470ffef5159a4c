"""Training a model on all the rows."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Unpack

from rainforest.data.folds import Folds
from rainforest.data.opening import Listing
from rainforest.keywords import TrainOptions
from rainforest.learners import summary
from rainforest.learners.boosting import BoostLearner
from rainforest.learners.forest import ForestLearner
from rainforest.learners.rehearsal import kits_for
from rainforest.learners.run import Loaded, Run
from rainforest.learners.settling import settled
from rainforest.learners.tree import TreeLearner
from rainforest.model.model import Model
from rainforest.options import Options
from rainforest.runtime.checkpoint import Checkpoint, open_checkpoint
from rainforest.runtime.jit import source_digest
from rainforest.runtime.scratch import Scratch


def train(data: Any, target: str, **options: Unpack[TrainOptions]) -> Model:
    """Learn to predict the column `target` of `data`: a Parquet or CSV file, a folder, a glob, a list, or a table.

    The options are listed by `rainforest train --help`, with `_` for `-`.
    """
    with trained(Listing(data), target, Options.from_keywords(options)) as model:
        return model


@contextmanager
def trained(data: Listing, target: str, options: Options) -> Iterator[Model]:
    """A new model. Its checkpoint stays until the block succeeds, so that saving it can fail without loss."""
    run = Run(
        data, target, [options], Folds(share=options.validation) if isinstance(options.validation, float) else None
    )
    with ExitStack() as stack:
        scratch, checkpoint = stack.enter_context(closing(Scratch(options.scratch))), None
        if options.checkpoint is not None:
            checkpoint = stack.enter_context(open_checkpoint(options.checkpoint, _facts(run)))
        yield run.finish(Training(run, options, scratch, checkpoint), kits_for([options], train))


def _facts(run: Run) -> dict[str, Any]:
    """What can be compared with a checkpoint before the data is read."""
    return {
        "by another version of rainforest": source_digest(),
        "with other options": (run.roles.target.name, repr(run.options.of_model()), run.options.where),
        "with other data": (run.source.rows, run.roles.names, sum(file.stamp[0] for file in run.source.files)),
    }


class Training:
    """The work of one learner, and the report on it."""

    def __init__(self, run: Run, options: Options, scratch: Scratch, checkpoint: Checkpoint | None = None) -> None:
        self._run, self._options, self._checkpoint = run, options, checkpoint
        self._learner: TreeLearner | ForestLearner | BoostLearner
        if options.is_boosted:
            self._learner = BoostLearner(run.progress, checkpoint, scratch, run.validation)
        elif options.learner == "forest":
            self._learner = ForestLearner(run.progress, checkpoint)
        else:
            self._learner = TreeLearner(run.progress, checkpoint, scratch)

    @property
    def reached(self) -> tuple[int, ...]:
        return self._learner.reached

    def recover(self) -> None:
        self._learner.recover()

    def do(self, loaded: Loaded) -> Model:
        team, _, dataset = loaded
        if self._checkpoint is not None:
            self._checkpoint.require({"with other data, whose values differ": dataset.fingerprint})
        file, report = self._learner.learn(dataset, settled(self._options, dataset.target), team)
        self._run.source.check()
        notes = report.pop("notes", []) + summary.leaks(file, self._options)
        self._run.progress.say(*notes, *summary.out_of_bag(report, dataset.target))
        return Model(file, self._report(loaded, report) | {"notes": self._run.source.notes + notes})

    def _report(self, loaded: Loaded, own: dict[str, Any]) -> dict[str, Any]:
        (team, outline, dataset), counted = loaded, self._learner.stats
        return own | {
            "rows_skipped": outline.census.rows_read - dataset.rows,
            "left_out": outline.left_out,
            "columns": summary.column_kinds(outline),
            "workers": team.size,
            "seconds": self._run.progress.seconds | {"total": self._run.progress.elapsed},
            **{key: counted[key] for key in ("passes", "subtrees", "false_prunings", "avc_bytes")},
            "restarts": self._run.restarts,
            "survival_ratio": counted["alive_values"] / max(counted["values"], 1),
            "spilled_bytes": dataset.spilled_bytes,
        }
