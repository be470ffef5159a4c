"""The nodes that wait to be counted, side by side in arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rainforest.data.codebook import MISSING_CODE
from rainforest.data.dataset import Dataset
from rainforest.grow.job import Job
from rainforest.grow.worth import Family
from rainforest.model.tree import LEFT, RIGHT, UNSEEN
from rainforest.runtime.arrays import Array, offsets, runs
from rainforest.runtime.hashing import scramble
from rainforest.splits.column_draws import places_in_draw
from rainforest.splits.grid import FIRST, LAST, NO_CODES, is_open
from rainforest.splits.scales import HIGH, LOW, Review, first_scales, review
from rainforest.splits.search import Splits
from rainforest.splits.subsets import write_discounts
from rainforest.splits.sums import LANES, ROWS, WEIGHT, Layout


@dataclass(frozen=True)
class Frontier:
    """Until a pass measures a node, its extent is its parent's, and of its sums only the rows and which lanes are
    empty can be relied on. For unweighted classes there is nothing to measure."""

    ids: Array
    siblings: Array  # ids
    parents: Array  # positions in the frontier that they were split in
    depths: Array
    sums: Array
    extents: Array
    scales: Array
    spans: Array  # nodes x columns x 2: the codes that its rows can have
    errors: Array  # in the units of a gain. Regression: squared. Boosting: the discount for a category
    misses: Array  # the splits in a row, just above it, that were worth nothing
    bottlenecks: Array  # the least gain on its path
    hopeless: Array  # whether pruning is sure to make it a leaf
    paths: Array  # hashes, which draw its columns
    rounds: Array  # of columns, that have had no legal split

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Any) -> Frontier:
        return Frontier(*(array[which] for array in vars(self).values()))

    @property
    def rows(self) -> Array:
        return self.sums[:, ROWS]

    @property
    def weights(self) -> Array:
        """In the user's units."""
        return self.sums[:, WEIGHT] / self.scales["weight"]

    def may_split(self, job: Job) -> Array:
        """Which nodes no stopping rule makes a leaf."""
        if job.layout.regression:
            impure = self.extents[:, LOW] < self.extents[:, HIGH]
        else:
            impure = np.count_nonzero(self.sums[:, LANES:], axis=1) > 1
        promising = ~self.hopeless & (self.bottlenecks >= job.cutoff)
        return impure & promising & (self.depths < job.max_depth) & (self.rows >= job.min_split_rows)

    def loads(self, job: Job) -> Array:
        """For each node, half the children that it may have, and at least 1."""
        if not job.rules.multiway:
            return np.ones(len(self), np.int64)
        spans = self.spans[:, job.book.categorical]
        levels = (spans[..., LAST] - spans[..., FIRST] + 2).max(axis=1, initial=0)
        return np.maximum(np.minimum(levels, self.rows * self.may_split(job)) // 2, 1).astype(np.int64)

    def discounts(self, job: Job) -> Array:
        discounts = np.zeros(len(self))
        if job.discounts:
            write_discounts(job.rules.criterion, self.sums, self.errors, discounts)
        return discounts

    def spans_to_count(self, which: Array) -> Array:
        """`which` marks nodes x 1, or nodes x columns."""
        return np.where(which[..., None], self.spans, np.array(NO_CODES, np.int32))

    def drawn(self, job: Job) -> tuple[Frontier, Array]:
        """The nodes in their next round that has an open column, and for nodes x columns, which are in it."""
        rounds = places_in_draw(self.paths, len(job.types)) // job.round_columns
        to_come = is_open(self.spans) & (rounds >= self.rounds[:, None])
        own = np.where(to_come, rounds, len(job.types)).min(axis=1)
        return replace(self, rounds=own), rounds == own[:, None]

    def seeded(self, seeds: Sequence[int]) -> Frontier:
        """Roots, whose trees draw their columns by these."""
        return replace(self, paths=scramble(~np.array(seeds, np.uint64)))

    def reviewed(self, layout: Layout) -> Review:
        return review(layout, self.scales, self.sums, self.extents)

    def rescaled(self, layout: Layout) -> Frontier:
        """The same nodes with scales that suit them. Their sums stay in the old ones until they are measured."""
        return replace(self, scales=self.reviewed(layout).scales) if layout.is_measured else self


def concatenate(frontiers: Sequence[Frontier]) -> Frontier:
    if len(frontiers) == 1:
        return frontiers[0]
    return Frontier(*map(np.concatenate, zip(*(vars(frontier).values() for frontier in frontiers), strict=True)))


def roots_of(dataset: Dataset, layout: Layout, seeds: Sequence[int]) -> Frontier:
    """One for each tree, as if it had all the rows."""
    trees = len(seeds)
    sums = np.zeros((trees, LANES + layout.lanes))
    sums[:, [ROWS, WEIGHT]] = dataset.rows
    sums[:, LANES : LANES + len(dataset.class_rows)] = dataset.class_rows
    extents = np.array([dataset.target_range] * trees)
    spans = np.full((trees, len(dataset.features), 2), MISSING_CODE + 1, np.int32)
    spans[..., LAST] = dataset.book.segments["last"][dataset.book.first[1:] - 1]
    ids, zero, scales = np.arange(trees), np.zeros(trees, np.int64), first_scales(dataset.heaviest, trees)
    prospects = np.zeros(trees), zero, np.full(trees, np.inf), np.zeros(trees, bool)
    roots = Frontier(ids, zero, zero, zero, sums, extents, scales, spans, *prospects, zero, zero)
    return roots.seeded(seeds).rescaled(layout)


def children_of(
    job: Job, nodes: Frontier, parents: Array, splits: Splits, gains: Array, first_id: int
) -> tuple[Frontier, Array]:
    """The children of the nodes at these positions, numbered from `first_id`; and what each split is worth. This
    also writes each test's heaviest child."""
    tests, sizes = splits.tests, splits.tests["children"]
    children = nodes[parents.repeat(sizes)]
    _share_out(splits, children.sums)
    _narrow(job, tests, children.spans)
    born, firsts = np.arange(len(children)), offsets(sizes)[:-1]
    branches = born - firsts.repeat(sizes)
    tests["heaviest"] = np.lexsort((-children.sums[:, WEIGHT], firsts.repeat(sizes)))[firsts] - firsts

    errors = nodes.errors[parents]
    explained = np.minimum(tests["gain"] + tests["discount"], errors) / np.where(errors > 0, errors, 1)
    subsets = (tests["stop_category"] - tests["first_category"]) * (sizes == 2)
    family = Family(nodes.sums[parents], children.sums, sizes, gains, explained, subsets)
    worths = job.standard.worth(family, job.layout.regression)
    misses = (children.misses + 1) * (worths <= 0).repeat(sizes)
    reaches = children.extents[:, HIGH] / 2 - children.extents[:, LOW] / 2
    shares = children.weights / children.scales["root_weight"]
    hopeless = job.standard.is_hopeless(children.sums, job.rules.criterion, shares, reaches)
    children = replace(
        children,
        ids=first_id + born,
        siblings=first_id + (born ^ 1),
        parents=parents.repeat(sizes),
        depths=children.depths + 1,
        misses=misses,
        bottlenecks=np.minimum(children.bottlenecks, gains.repeat(sizes)),
        hopeless=hopeless | (misses >= job.standard.patience),
        paths=scramble(children.paths + branches.astype(np.uint64)),
        rounds=np.zeros_like(born),
    )
    return children.rescaled(job.layout), worths


def _share_out(splits: Splits, sums: Array) -> None:
    """Turn copies of the parents' sums into their children's."""
    tests, firsts = splits.tests, offsets(splits.tests["children"])[:-1]
    two_way = tests["children"] == 2
    sums[firsts[two_way] + LEFT] = splits.lefts[two_way]
    sums[firsts[two_way] + RIGHT] -= splits.lefts[two_way]
    if not two_way.all():
        tests, firsts = tests[~two_way], firsts[~two_way]
        counts, saw_missing = tests["stop_category"] - tests["first_category"], tests["missing"] != UNSEEN
        named = splits.category_sums[runs(tests["first_category"], tests["stop_category"])]
        sums[(firsts + counts)[saw_missing]] -= np.add.reduceat(named, offsets(counts)[:-1])[saw_missing]
        sums[runs(firsts, firsts + counts)] = named


def _narrow(job: Job, tests: Array, spans: Array) -> None:
    """Turn copies of the parents' spans into their children's."""
    sizes = tests["children"]
    spans[np.repeat(sizes > 2, sizes), tests["column"].repeat(sizes * (sizes > 2))] = NO_CODES
    by_threshold = ~job.book.categorical[tests["column"]]
    firsts, tests = offsets(tests["children"])[:-1][by_threshold], tests[by_threshold]
    for branch, end, code, tighter in ((LEFT, LAST, "left_code", np.minimum), (RIGHT, FIRST, "right_code", np.maximum)):
        at = firsts + branch, tests["column"], end
        spans[at] = tighter(spans[at], tests[code])
