"""One tree from loaded blocks: which rows it learns from, growing it, and cutting it back."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rainforest.data.dataset import Dataset
from rainforest.errors import DataError
from rainforest.grow import trimming
from rainforest.grow.assembly import breadth_first
from rainforest.grow.coordinator import Coordinator
from rainforest.grow.draw import Draw, count_drawn
from rainforest.grow.job import Job
from rainforest.grow.journal import TOP, Journal
from rainforest.grow.limits import limits_for
from rainforest.grow.worth import Standard
from rainforest.model.file import ModelFile, write_model
from rainforest.model.tree import Tree, UsedLevels
from rainforest.options import Options
from rainforest.runtime.arrays import Array
from rainforest.runtime.progress import Progress
from rainforest.runtime.store import Shelf
from rainforest.runtime.team import Team
from rainforest.splits.branches import MANY_VALUES
from rainforest.splits.criteria import CRITERIA, Rules
from rainforest.splits.subsets import FULL_SEARCH_LEVELS
from rainforest.splits.sums import Layout

NO_DEPTH_LIMIT = 2**62


class Fit:
    """`options` must be settled. The blocks are used up unless `draw` shares them."""

    def __init__(
        self, dataset: Dataset, options: Options, draw: Draw, team: Team, journal: Journal, progress: Progress
    ) -> None:
        self._team, self._journal = team, journal
        self.dataset, draw = _drawn(dataset, options, draw, team)
        self._job = _job(options, self.dataset, draw, team)
        self.coordinator = Coordinator(self._job, self.dataset, draw, team, journal, progress)

    @property
    def was_cut_back(self) -> bool:
        """Whether a tree of one leaf is so for its pruning, or for the discount on many categories."""
        most = max(len(column.levels or ()) for column in self.dataset.features)
        discounted = self._job.standard.prune == "auto" and most > FULL_SEARCH_LEVELS
        return discounted or bool(next(self._grown()).nodes["children"][0])

    def model(self, options: Options) -> tuple[ModelFile, UsedLevels]:
        """Once it has grown. The options may differ from its own by a lower `max_depth` or a higher `ccp_alpha`."""
        store, stretches = self._team.store, (grown := self._grown())
        if options.max_depth is not None and options.max_depth < self._job.max_depth:
            stretches = trimming.to_depth(stretches, options.max_depth)
        if options.max_leaf_nodes is not None:
            stretches = trimming.to_best_leaves(stretches, options.max_leaf_nodes, store)
        if options.prune not in ("none", "cost_complexity") or options.ccp_alpha:
            stretches = trimming.to_worthwhile(
                stretches, replace(self._job.standard, alpha=options.ccp_alpha or 0), store
            )
        if stretches is grown:
            return self._write(UsedLevels(self.dataset.features, self._journal.pieces()), grown, options)
        with Shelf(store, stretches) as shelf:
            return self._write(UsedLevels(self.dataset.features, shelf), shelf, options)

    def _grown(self) -> Iterator[Tree]:
        return breadth_first(self._journal.piece, TOP, self._job.layout.values, self._team.store)

    def _write(self, used: UsedLevels, stretches: Iterable[Tree], options: Options) -> tuple[ModelFile, UsedLevels]:
        kept, spill = self._team.allotment.results, self._team.scratch.parent
        renumbered = map(used.renumber, stretches)
        return write_model(used.features, self.dataset.target, options.of_model(), renumbered, kept, spill), used


def rules_of(options: Options, leaf_rows: int = 1) -> Rules:
    criterion = CRITERIA.index(options.criterion or "gini")
    return Rules(criterion, leaf_rows, options.algorithm != "cart", options.algorithm == "c45")


def _drawn(dataset: Dataset, options: Options, draw: Draw, team: Team) -> tuple[Dataset, Draw]:
    """The rows that are drawn, and the draw with what balances their classes. Held-out rows play no part in that."""

    def count(draw: Draw) -> Array:
        task = partial(count_drawn, draw=draw, classes=len(dataset.class_rows))
        return sum(team.map(task, dataset.blocks, [block.site for block in dataset.blocks]), np.zeros(1, np.int64))

    classes = len(dataset.class_rows) > 0
    counts = count(draw) if draw.held_out is not None else dataset.class_rows if classes else np.array([dataset.rows])
    weights, shares = _balancing(counts, options, dataset) if classes and counts.any() else (None, None)
    draw = replace(draw, class_weights=weights, class_shares=shares, seed=options.random_state)
    if not (counts := counts if shares is None else count(draw)).any():
        raise DataError("No row is left to learn from. Give more rows, fewer folds, or a class_weight above 0.")
    heaviest = dataset.heaviest if weights is None else (dataset.heaviest or 1) * weights.max()
    return replace(
        dataset, rows=int(counts.sum()), class_rows=counts[: len(dataset.class_rows)], heaviest=heaviest
    ), draw


def _balancing(counts: Array, options: Options, dataset: Dataset) -> tuple[Array | None, Array | None]:
    """Each class's weight, and the share of its rows to keep; None where all are 1."""
    present, weights, shares = np.maximum(counts, 1), np.ones(len(counts)), np.ones(len(counts))
    if isinstance(options.class_weight, dict):
        weights = np.array([options.class_weight.get(name, 1.0) for name in dataset.target.level_names()])
    elif options.class_weight == "balanced":
        weights = counts.sum() / (np.count_nonzero(counts) * present)
    if options.balance == "over":
        weights = weights * (counts.max() / present)
    elif options.balance == "under":
        shares = np.minimum(counts[counts > 0].min() / present, 1)
    shares[weights == 0] = 0
    used = weights[(weights > 0) & (counts > 0)]
    weights = np.where((weights > 0) & (counts > 0), weights, used.max(initial=1))
    return weights if len(set(used)) > 1 else None, None if (shares == 1).all() else shares


def _job(options: Options, dataset: Dataset, draw: Draw, team: Team) -> Job:
    def rows(count_or_share: float) -> int:
        return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * dataset.rows)

    regression = options.task == "regression"
    layout = Layout(2 if regression else len(dataset.class_rows), regression, dataset.heaviest is not None)
    form = draw.weighed(dataset.sample.blank(0))
    levels = np.array([0 if column.levels is None else len(column.levels) for column in dataset.features])
    rules = rules_of(options, rows(options.min_samples_leaf or 1))
    class_weights = 1.0 if draw.class_weights is None else draw.class_weights
    return Job(
        dataset.book,
        [column.type for column in dataset.features],
        form,
        layout,
        limits_for(team.share, team.size, dataset.rows, form, layout, levels[levels > 0].tolist(), rules),
        rules,
        options.split_method,
        max_depth=options.max_depth or NO_DEPTH_LIMIT,
        min_split_rows=max(rows(options.min_samples_split), 2 * rules.min_leaf_rows),
        min_gain=options.min_impurity_decrease,
        standard=Standard(
            options.prune, options.ccp_alpha or 0, len(dataset.features), class_weights, len(dataset.sample.weights) > 0
        ),
        max_leaves=None if rules.multiway else options.max_leaf_nodes,  # a split of many branches may be passed over
        averaged=levels < MANY_VALUES * dataset.rows,
    )
