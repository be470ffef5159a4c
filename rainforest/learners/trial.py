"""Trying a model on the blocks, where they are, and so evaluating it on a fold."""

import functools
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from rainforest.data.blocks import Block, Stored, keys_in
from rainforest.data.codebook import Codebook
from rainforest.data.dataset import Dataset
from rainforest.data.keys import Keys
from rainforest.data.schema import translate
from rainforest.errors import DataError
from rainforest.model.branching import Inputs
from rainforest.model.evaluation import Evaluation
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.inputs import Observed
from rainforest.model.judge import Judge
from rainforest.model.pages import Page, Pager, one_page_bytes, pages_bytes
from rainforest.model.tree import Tree, UsedLevels
from rainforest.model.walking import TREES_AT_ONCE, Absence, Reached, inputs_of, walk, walking_bytes
from rainforest.runtime.arrays import Array
from rainforest.runtime.budget import Need
from rainforest.runtime.progress import Progress
from rainforest.runtime.store import Store
from rainforest.runtime.team import Team

type Measures = list[Any] | None  # each has `plus`


class Posted:
    """A model's pages, in the store of every site."""

    def __init__(self, tested: Sequence[int], team: Team) -> None:
        self.tested, self.names = tuple(tested), list[str]()
        self._team = team

    def along(self, stretches: Iterable[Tree]) -> Iterator[Tree]:
        """The model's stretches, which are posted as they pass."""
        pager = Pager(self.tested)
        for stretch in stretches:
            self._post(pager.add(stretch))
            yield stretch
        self._post(pager.rest())

    def close(self) -> None:
        for name in self.names:
            self._team.everywhere(methodcaller("drop", name))

    def _post(self, pages: list[Page]) -> None:
        for page in pages:
            self.names.append(f"page-{secrets.token_hex(8)}")
            self._team.everywhere(methodcaller("put", self.names[-1], page))


@dataclass(frozen=True)
class Trial:
    judge: Judge
    page_names: list[str]
    book: Codebook
    tested: list[tuple[int, Array | None]]  # each column, and for categories, their positions in the model
    batch_rows: int

    def reach(self, store: Store, inputs: Inputs, absence: Absence | None = None) -> Reached:
        return walk(self.judge.header, map(store.get, self.page_names), inputs, self.judge.to_measure, absence)

    def inputs(self, block: Block) -> Inputs:
        return inputs_in(block, self.book, self.tested)


class Count(NamedTuple):
    some: int
    rows: int

    def plus(self, other: Count) -> Count:
        return Count(self.some + other.some, self.rows + other.rows)


def inputs_in(block: Block, book: Codebook, tested: Sequence[tuple[int, Array | None]]) -> Inputs:
    def keys_of(at: int, _: Array) -> Keys:
        column, positions = tested[at]
        keys = keys_in(block, book, column)
        return keys if positions is None else translate(keys, positions)

    return inputs_of(block.rows, len(tested), keys_of)


def observe_block(block: Block, header: Header) -> Observed:
    if header.link and header.link.grades:
        return Observed(np.take(header.link.grades, block.labels[0]), queries=block.queries[0])
    levels = header.target.levels
    return Observed(block.targets[0]) if levels is None else Observed(block.labels[0], levels.to_pylist())


def evaluate_fold(file: ModelFile, used: UsedLevels | None, dataset: Dataset, fold: int, team: Team) -> Evaluation:
    """`used` has the model's levels, unless it keeps them all."""
    deque((posted := Posted(file.header.shape.tested, team)).along(file.stretches()), maxlen=0)
    trial = make_trial(file.header, posted, used, dataset, team)
    unseen = 0

    def measured() -> Iterator[Any]:
        nonlocal unseen
        for sums, count in filter(None, by_block(partial(_try_fold, trial=trial, fold=fold), dataset, team)):
            unseen += count.some
            yield sums

    evaluation = trial.judge.evaluation(measured(), team.store, team.share // 2)
    posted.close()
    if evaluation is None:
        raise DataError(f"Fold {dataset.folds[fold]} has no rows. Give more rows, or fewer folds.")
    return replace(evaluation, rows_unseen=unseen)


def make_trial(header: Header, posted: Posted, used: UsedLevels | None, dataset: Dataset, team: Team) -> Trial:
    judge = Judge(header := header._replace(shape=header.shape._replace(tested=posted.tested)))
    held = min(one_page_bytes(header), pages_bytes(header))
    team.require_memory(Need(2 * held, tables=0, searching=judge.sums_bytes // 4, cause=" to evaluate its trees"))
    tested = [
        (at, used.positions(at) if used and header.features[at].levels is not None else None) for at in posted.tested
    ]
    row_bytes = dataset.sample.row_bytes + walking_bytes(header, judge.to_measure) + judge.row_bytes + TREES_AT_ONCE
    return Trial(judge, posted.names, dataset.book, tested, max(team.share // 2 // row_bytes, 1))


def by_block(task: Callable[[Store, Stored], Measures], dataset: Dataset, team: Team) -> Iterator[Measures]:
    return team.visit(task, dataset.blocks, ahead=2)


def over_blocks(
    task: Callable[[Store, Stored], Measures], dataset: Dataset, team: Team, progress: Progress
) -> Measures:
    total = None
    for block, sums in zip(dataset.blocks, by_block(task, dataset, team), strict=True):
        total = _add(total, sums)
        progress.advance(block.rows)
    return total


def _add(one: Measures, other: Measures) -> Measures:
    return [own.plus(its) for own, its in zip(one, other, strict=True)] if one and other else one or other


def _try_fold(store: Store, stored: Stored, trial: Trial, fold: int) -> Measures:
    """Task: the sums of a block's held-out rows, and how many of them met something unseen."""
    block = store.get(stored.block)

    def measure(batch: Block) -> Measures:
        reached = trial.reach(store, trial.inputs(batch))
        observed = observe_block(batch, trial.judge.header)
        return [trial.judge.measure(reached, observed), Count(int(reached.unseen.sum()), batch.rows)]

    return in_batches(measure, block, block.folds[0] == fold, trial)


def in_batches(measure: Callable[[Block], Measures], block: Block, chosen: Array, trial: Trial) -> Measures:
    rows, size = np.flatnonzero(chosen).astype(np.uint32), trial.batch_rows
    return functools.reduce(_add, (measure(block.take(rows[at : at + size])) for at in range(0, len(rows), size)), None)
