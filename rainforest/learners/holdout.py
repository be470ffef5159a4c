"""Evaluating a tree on a fold of the blocks, where they are."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rainforest.data.blocks import Block, Stored, keys_in
from rainforest.data.codebook import Codebook
from rainforest.data.dataset import Dataset
from rainforest.data.keys import Keys
from rainforest.data.schema import translate
from rainforest.errors import DataError
from rainforest.model.curves import MOST_SCORES, SCORE_BYTES
from rainforest.model.evaluation import Evaluation
from rainforest.model.file import ModelFile
from rainforest.model.judge import Judge
from rainforest.model.labels import positive_of
from rainforest.model.shares import LeafShares, shares_bytes
from rainforest.model.tree import UsedLevels
from rainforest.model.walking import Walker, walker_bytes, walking_bytes
from rainforest.runtime.arrays import Array
from rainforest.runtime.budget import Need
from rainforest.runtime.store import Store
from rainforest.runtime.team import Team


@dataclass(frozen=True)
class _Test:
    walker: Walker
    judge: Judge
    book: Codebook
    tested: list[tuple[int, Array | None]]  # each column, and for categories, their positions in the model
    fold: int
    batch_rows: int

    def __call__(self, store: Store, stored: Stored) -> tuple[Any, int] | None:
        """Task: the sums of a block's held-out rows, and how many of them met something unseen."""
        block = store.get(f"block-{stored.name}")
        rows = np.flatnonzero(block.folds[0] == self.fold).astype(np.uint32)
        batches = (block.take(rows[at : at + self.batch_rows]) for at in range(0, len(rows), self.batch_rows))
        return functools.reduce(_add, map(self._measure, batches), None)

    def _measure(self, block: Block) -> tuple[Any, int]:
        def keys_of(at: int) -> Keys:
            column, positions = self.tested[at]
            keys = keys_in(block, self.book, column)
            return keys if positions is None else translate(keys, positions)

        leaves, unseen = self.walker.walk(block.rows, keys_of)
        if (levels := self.judge.target.levels) is None:
            return self.judge.errors(leaves, block.targets[0]), unseen
        return self.judge.outcomes_of(leaves, block.labels[0], levels.to_pylist()), unseen


def evaluate_fold(file: ModelFile, used: UsedLevels, dataset: Dataset, fold: int, team: Team) -> Evaluation:
    features, target, options, shape = file.header
    size = walker_bytes(file.header) + shares_bytes(shape) + SCORE_BYTES * min(shape.leaf_values, MOST_SCORES)
    team.require_memory(Need(share=2 * size, tables=0, searching=0, cause=" to evaluate its trees"))
    walker, positive = Walker(file), positive_of(target, options)
    judge = Judge(target, walker.outcomes, None if target.levels is None else LeafShares(file), positive)
    tested = [(at, None if features[at].levels is None else used.positions(at)) for at in shape.tested]
    row_bytes = dataset.sample.row_bytes + walking_bytes(features) + 60 * len(target.levels or "x")
    test = _Test(walker, judge, dataset.book, tested, fold, max(team.share // 2 // row_bytes, 1))
    total = functools.reduce(_add, team.map(test, dataset.blocks, [block.site for block in dataset.blocks], 2), None)
    if total is None:
        raise DataError(f"Fold {dataset.folds[fold]} has no rows. Give more rows, or fewer folds.")
    return replace(total[0].evaluation(target, positive), rows_unseen=total[1])


def _add(one: tuple[Any, int] | None, other: tuple[Any, int] | None) -> tuple[Any, int] | None:
    return (one[0].plus(other[0]), one[1] + other[1]) if one and other else one or other
