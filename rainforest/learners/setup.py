"""From options and loaded blocks to what the grower needs: the rows that each tree draws, and the rules of growth."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rainforest.data.dataset import Dataset
from rainforest.data.schema import Column
from rainforest.errors import DataError, OptionError
from rainforest.grow.draw import MOST_REPEATS, Draw, count_drawn, poisson_tails, seeds_of
from rainforest.grow.job import Job
from rainforest.grow.limits import limits_for
from rainforest.grow.trimming import Trim
from rainforest.grow.worth import Standard
from rainforest.model.file import ModelFile, write_model
from rainforest.model.header import Header
from rainforest.model.tree import Tree
from rainforest.options import DEFAULT_LEAF_ROWS, MOST_LEAVES, Options
from rainforest.runtime.arrays import Array
from rainforest.runtime.team import Team
from rainforest.splits.branches import MANY_VALUES
from rainforest.splits.criteria import CRITERIA, NEWTON, Rules
from rainforest.splits.subsets import FULL_SEARCH_LEVELS
from rainforest.splits.sums import Layout

NO_DEPTH_LIMIT = 2**62
SURELY_SOME_ROWS = 100  # a draw that expects so many is empty once in 1e43


class Setup(NamedTuple):
    dataset: Dataset  # which counts the rows to learn from
    draw: Draw
    job: Job
    drawn_rows: float  # that a tree can expect

    def write(self, features: list[Column], stretches: Iterable[Tree], options: Options, team: Team) -> ModelFile:
        header = Header(features, self.dataset.target, options.of_model(), self.dataset.rows)
        return write_model(header, stretches, team.allotment.results, team.scratch.parent)


def set_up(dataset: Dataset, options: Options, draw: Draw, team: Team) -> Setup:
    """`options` must be settled. The rows that `draw` holds out play no part in the balancing of classes."""
    classes = len(dataset.class_rows)
    counts = dataset.class_rows if classes else np.array([dataset.rows])
    if draw.held_out is not None:
        counts = _count(dataset, draw, team)[0]
    weights, shares = _balancing(counts, options, dataset) if classes and counts.any() else (None, np.ones(len(counts)))
    seeds = seeds_of(np.arange((options.learner == "forest" and options.n_estimators) or 1), options.random_state)
    rates = _rates(shares, counts, options)
    if options.bootstrap and options.class_weight is not None and weights is not None:
        weights, rates = _drawn_by_weight(weights, rates, counts)
    tails = poisson_tails(rates) if options.bootstrap else None if (rates == 1).all() else rates[:, None]
    draw = replace(draw, class_weights=weights, tails=tails, seeds=tuple(seeds.tolist()))
    counts = counts * (shares > 0)
    if options.learner == "tree" and draw.tails is not None:
        counts = _count(dataset, draw, team)[0]
    if not counts.any():
        raise DataError("No row is left to learn from. Give more rows, fewer folds, or a class_weight above 0.")
    drawn_rows = float(counts.sum() if draw.tails is None else counts @ draw.tails[:, 0])
    if options.learner == "forest" and drawn_rows < SURELY_SOME_ROWS:
        draw = _redrawn(dataset, draw, options.random_state, team)
    heaviest = dataset.heaviest
    if weights is not None or draw.repeats:
        heaviest = (heaviest or 1) * (1 if weights is None else weights.max()) * (MOST_REPEATS if draw.repeats else 1)
    dataset = replace(dataset, rows=int(counts.sum()), class_rows=counts[:classes], heaviest=heaviest)
    return Setup(dataset, draw, _job(options, dataset, draw, team), drawn_rows)


def trim_for(options: Options, job: Job) -> Trim:
    """The options may differ from the job's by a lower `max_depth` or a higher `ccp_alpha`."""
    is_shallower = options.max_depth is not None and options.max_depth < job.max_depth
    standard = replace(job.standard, alpha=options.ccp_alpha or 0)
    return Trim(
        options.max_depth if is_shallower else None, options.max_leaf_nodes, standard if standard.prunes else None
    )


def layout_of(options: Options, classes: int, weighted: bool) -> Layout:
    return Layout(2, True, True, boosted=True) if options.is_boosted else Layout(classes or 2, not classes, weighted)


def rules_of(options: Options, columns: int, leaf_rows: int = 1) -> Rules:
    by_column = options.algorithm == "c45" or _round_columns(options.max_features, columns) < columns
    criterion = NEWTON if options.is_boosted else CRITERIA.index(options.criterion or "gini")
    return Rules(criterion, leaf_rows, options.algorithm != "cart", by_column)


def _round_columns(max_features: str | float | None, columns: int) -> int:
    if isinstance(max_features, int | float):
        count = max_features if isinstance(max_features, int) else int(max_features * columns)
    else:
        count = {"sqrt": math.isqrt(columns), "log2": columns.bit_length() - 1}.get(max_features or "all", columns)
    return min(max(count, 1), columns)


def _count(dataset: Dataset, draw: Draw, team: Team) -> Array:
    """Trees x classes."""
    task = partial(count_drawn, draw=draw, classes=len(dataset.class_rows))
    return sum(team.visit(task, dataset.blocks), np.zeros(1, np.int64))


def _rates(shares: Array, counts: Array, options: Options) -> Array:
    """How often a row of each class is drawn, if the class keeps such a share of its rows."""
    rows, wanted = max(round(float(np.cumsum(counts * shares)[-1])), 1), options.max_samples or options.subsample or 1.0
    if isinstance(wanted, int) and wanted > rows:
        raise OptionError(f"max_samples is {wanted:,}, but there are {rows:,} rows to draw from. Lower it.")
    return shares * max(wanted / rows if isinstance(wanted, int) else wanted, 1 / rows)


def _drawn_by_weight(weights: Array, rates: Array, counts: Array) -> tuple[Array, Array]:
    """A class that weighs less than the mean row is drawn less often instead, since pure leaves ignore weights."""
    mean = np.cumsum(counts * rates * weights)[-1] / np.cumsum(counts * rates)[-1]
    return np.maximum(weights, mean), rates * np.minimum(weights / mean, 1)


def _redrawn(dataset: Dataset, draw: Draw, random_state: int, team: Team) -> Draw:
    """With another seed for each tree that would have no rows."""
    seeds, empty, attempt = np.array(draw.seeds), np.arange(len(draw.seeds)), 0
    while len(empty):
        seeds[empty] = seeds_of(empty, random_state, attempt)
        counts = _count(dataset, replace(draw, seeds=tuple(seeds[empty].tolist())), team)
        empty, attempt = empty[~counts.any(axis=1)], attempt + 1
    return replace(draw, seeds=tuple(seeds.tolist()))


def _balancing(counts: Array, options: Options, dataset: Dataset) -> tuple[Array | None, Array]:
    """Each class's weight, unless all are the same; and the share of its rows to keep."""
    present, weights, shares = np.maximum(counts, 1), np.ones(len(counts)), np.ones(len(counts))
    if isinstance(options.class_weight, dict):
        weights = np.array([options.class_weight.get(name, 1.0) for name in dataset.target.level_names()])
    elif options.class_weight == "balanced":
        weights = counts.sum() / (np.count_nonzero(counts) * present)
    if options.balance == "over":
        weights = weights * (counts.max() / present)
    elif options.balance == "under":
        shares = np.minimum(counts[(counts > 0) & (weights > 0)].min(initial=counts.max()) / present, 1)
    shares[weights == 0] = 0
    used = weights[(weights > 0) & (counts > 0)]
    weights = np.where((weights > 0) & (counts > 0), weights, used.max(initial=1))
    return weights if len(set(used)) > 1 else None, shares


def _job(options: Options, dataset: Dataset, draw: Draw, team: Team) -> Job:
    def rows(count_or_share: float) -> int:
        return count_or_share if isinstance(count_or_share, int) else math.ceil(count_or_share * dataset.rows)

    layout = layout_of(options, len(dataset.class_rows), dataset.heaviest is not None)
    form = draw.only(slice(1)).weighed(dataset.sample.blank(0))
    levels = np.array([0 if column.levels is None else len(column.levels) for column in dataset.features])
    rules = rules_of(
        options,
        len(levels),
        rows(options.min_samples_leaf or min(DEFAULT_LEAF_ROWS[options.learner], dataset.rows // 20) or 1),
    )
    class_weights = 1.0 if draw.class_weights is None else draw.class_weights
    prune = "none" if options.learner != "tree" and options.prune == "auto" else options.prune
    max_leaves = options.max_leaf_nodes or (MOST_LEAVES if options.is_boosted else None)
    return Job(
        dataset.book,
        [column.type for column in dataset.features],
        form,
        layout,
        limits_for(team.share, team.size, dataset.rows, form, layout, levels[levels > 0].tolist(), rules),
        rules,
        options.method,
        max_depth=options.max_depth or NO_DEPTH_LIMIT,
        min_split_rows=max(rows(options.min_samples_split), 2 * rules.min_leaf_rows),
        min_gain=options.min_impurity_decrease,
        standard=Standard(
            prune, options.ccp_alpha or 0, len(dataset.features), class_weights, len(dataset.sample.weights) > 0
        ),
        max_leaves=None if rules.multiway else max_leaves,  # a split of many branches may be passed over
        averaged=levels < MANY_VALUES * dataset.rows,
        most_levels=int(levels.max()),
        discounts=options.prune == "auto" and bool(levels.max() > FULL_SEARCH_LEVELS),
        round_columns=_round_columns(options.max_features, len(levels)),
    )
