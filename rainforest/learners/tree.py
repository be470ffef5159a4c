"""Training one tree."""

import math
from dataclasses import replace
from typing import Any

from rainforest.data.dataset import Dataset, load_dataset
from rainforest.data.roles import assign_roles
from rainforest.data.source import Source
from rainforest.grow.coordinator import Coordinator
from rainforest.grow.job import Job
from rainforest.model.model import Model
from rainforest.options import Options
from rainforest.runtime.jit import announcing_compilation
from rainforest.runtime.progress import Progress
from rainforest.runtime.team import open_team
from rainforest.splits.criteria import CRITERIA, Rules
from rainforest.splits.sums import Layout

NO_DEPTH_LIMIT = 2**62


def train(data: Any, target: str, **options: Any) -> Model:
    """Learn to predict the column `target` of `data`: a Parquet file, folder, glob or list of them, or a table.

    The options are listed by `rainforest train --help`, with `_` for `-`.
    """
    return train_tree(Source(data), target, Options.from_keywords(options))


def train_tree(source: Source, target: str, options: Options) -> Model:
    progress = Progress(options.progress)
    roles = assign_roles(source, target, options)
    with announcing_compilation(progress.say), open_team(options.n_jobs, options.backend, options.scratch) as team:
        dataset = load_dataset(source, roles, options, team, progress)
        for name, why in dataset.left_out.items():
            progress.say(f"Left out {name!r}: {why}.")
        options, spilled_bytes = _settled(options, dataset), team.store.bytes_on_disk()
        coordinator = Coordinator(_job(options, dataset), dataset, team, progress)
        tree = coordinator.grow()
    stats = {
        "rows": dataset.rows,
        "rows_skipped": source.rows - dataset.rows,
        "left_out": dataset.left_out,
        "workers": team.size,
        "seconds": progress.seconds | {"total": progress.elapsed},
        **coordinator.stats(),
        "spilled_bytes": spilled_bytes,
    }
    features, tree = tree.without_unused_levels(dataset.features)
    return Model(features, dataset.target, tree, options.of_model(), stats)


def _settled(options: Options, dataset: Dataset) -> Options:
    if dataset.target.levels is None:
        return replace(options, task="regression", criterion="squared_error")
    return replace(options, task="classification", criterion=options.criterion or "gini")


def _job(options: Options, dataset: Dataset) -> Job:
    def rows(count_or_share: float) -> int:
        return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * dataset.rows)

    regression = options.task == "regression"
    layout = Layout(2 if regression else len(dataset.class_rows), regression, dataset.heaviest is not None)
    leaf_rows = rows(options.min_samples_leaf)
    return Job(
        dataset.book,
        layout,
        Rules(CRITERIA.index(options.criterion), leaf_rows),
        options.split_method,
        max_depth=options.max_depth or NO_DEPTH_LIMIT,
        min_split_rows=max(rows(options.min_samples_split), 2 * leaf_rows),
        min_gain=options.min_impurity_decrease,
    )
