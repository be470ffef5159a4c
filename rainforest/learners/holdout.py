"""Trying a model on the blocks, where they are: on a fold, or on each row with the trees that never saw it."""

import functools
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from rainforest.data.blocks import Block, Stored, join, keys_in
from rainforest.data.codebook import Codebook
from rainforest.data.dataset import Dataset
from rainforest.data.keys import Keys
from rainforest.data.schema import translate
from rainforest.data.survey import sample_rows
from rainforest.errors import DataError
from rainforest.grow.draw import Draw
from rainforest.model.evaluation import Evaluation
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.judge import Judge
from rainforest.model.metrics import Errors
from rainforest.model.pages import Page, Pager, one_page_bytes, pages_bytes
from rainforest.model.tree import Tree, UsedLevels
from rainforest.model.walking import TREES_AT_ONCE, Absence, Inputs, Reached, inputs_of, walk, walking_bytes
from rainforest.options import OUT_OF_BAG_ROWS, Options
from rainforest.runtime.arrays import Array, offsets
from rainforest.runtime.budget import Need
from rainforest.runtime.hashing import draws
from rainforest.runtime.progress import Progress
from rainforest.runtime.store import Store
from rainforest.runtime.team import Team

DONOR_ROWS = 1 << 12  # whose values stand in for a column's own
PERMUTING, SAMPLING = 3, 4  # tell these draws from others of the same seed

Sums = list[Any] | None  # each has `plus`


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
class _Trial:
    judge: Judge
    page_names: list[str]
    book: Codebook
    tested: list[tuple[int, Array | None]]  # each column, and for categories, their positions in the model
    batch_rows: int

    def reach(self, store: Store, inputs: Inputs, absence: Absence | None = None) -> Reached:
        return walk(self.judge.header, map(store.get, self.page_names), inputs, self.judge.to_measure, absence)

    def inputs(self, block: Block) -> Inputs:
        def keys_of(column: int, positions: Array | None) -> Keys:
            keys = keys_in(block, self.book, column)
            return keys if positions is None else translate(keys, positions)

        return inputs_of(block.rows, (keys_of(*own) for own in self.tested), len(self.tested))


class _Count(NamedTuple):
    some: int
    rows: int

    def plus(self, other: "_Count") -> "_Count":
        return _Count(self.some + other.some, self.rows + other.rows)


def evaluate_fold(file: ModelFile, used: UsedLevels | None, dataset: Dataset, fold: int, team: Team) -> Evaluation:
    """`used` has the model's levels, unless it keeps them all."""
    deque((posted := Posted(file.header.shape.tested, team)).along(file.stretches()), maxlen=0)
    trial = _trial(file.header, posted, used, dataset, team)
    sums = _total(partial(_try_fold, trial=trial, fold=fold), dataset, team, Progress(False))
    posted.close()
    if sums is None:
        raise DataError(f"Fold {dataset.folds[fold]} has no rows. Give more rows, or fewer folds.")
    return replace(trial.judge.evaluation(sums[0]), rows_unseen=sums[1].some)


def out_of_bag(
    header: Header, posted: Posted, dataset: Dataset, draw: Draw, options: Options, team: Team, progress: Progress
) -> dict[str, Any]:
    """Accuracy or R2, and what it loses when a column takes its values from other rows. All must be posted."""
    trial, permuting = _trial(header, posted, None, dataset, team), options.permutation_importance
    share = 1 if options.oob_score else OUT_OF_BAG_ROWS / dataset.rows
    with progress.phase("out of bag", dataset.rows):
        donors = trial.inputs(_sample(dataset, draw.seeds[0], team)) if permuting else None
        task = partial(_try_out_of_bag, trial=trial, draw=draw, share=share, donors=donors)
        sums = _total(task, dataset, team, progress)
    if sums is None:
        return {"permutation_importances": {}} if permuting else {}
    score, *permuted = (own.r2 if isinstance(own, Errors) else own.some / own.rows for own in sums)
    losses = sorted(zip(dataset.features, permuted, strict=False), key=lambda own: own[1])
    importances = {"permutation_importances": {column.name: score - own for column, own in losses}} if permuting else {}
    return {"oob_score": score, "oob_rows": sums[0].rows} | importances


def _trial(header: Header, posted: Posted, used: UsedLevels | None, dataset: Dataset, team: Team) -> _Trial:
    judge = Judge(header := header._replace(shape=header.shape._replace(tested=posted.tested)))
    held = min(one_page_bytes(header), pages_bytes(header))
    team.require_memory(Need(2 * held, tables=0, searching=judge.sums_bytes // 4, cause=" to evaluate its trees"))
    tested = [
        (at, used.positions(at) if used and header.features[at].levels is not None else None) for at in posted.tested
    ]
    row_bytes = dataset.sample.row_bytes + walking_bytes(header, judge.to_measure) + judge.row_bytes + TREES_AT_ONCE
    return _Trial(judge, posted.names, dataset.book, tested, max(team.share // 2 // row_bytes, 1))


def _total(task: Callable[[Store, Stored], Sums], dataset: Dataset, team: Team, progress: Progress) -> Sums:
    total = None
    results = team.map(task, dataset.blocks, [block.site for block in dataset.blocks], ahead=2)
    for block, sums in zip(dataset.blocks, results, strict=True):
        total = _add(total, sums)
        progress.advance(block.rows)
    return total


def _add(one: Sums, other: Sums) -> Sums:
    return [own.plus(its) for own, its in zip(one, other, strict=True)] if one and other else one or other


def _try_fold(store: Store, stored: Stored, trial: _Trial, fold: int) -> Sums:
    """Task: the sums of a block's held-out rows, and how many of them met something unseen."""
    block, levels = store.get(f"block-{stored.name}"), trial.judge.header.target.levels

    def measure(batch: Block) -> Sums:
        reached = trial.reach(store, trial.inputs(batch))
        observed = (batch.targets[0], None) if levels is None else (batch.labels[0], levels.to_pylist())
        return [trial.judge.measure(reached, *observed), _Count(int(reached.unseen.sum()), batch.rows)]

    return _in_batches(measure, block, block.folds[0] == fold, trial)


def _try_out_of_bag(
    store: Store, stored: Stored, trial: _Trial, draw: Draw, share: float, donors: Inputs | None
) -> Sums:
    """Task: the sums of a share of a block's rows as they are, and then with each tested column permuted."""
    block = store.get(f"block-{stored.name}")

    def measure(batch: Block) -> Sums:
        def score(inputs: Inputs) -> Errors | _Count | None:
            reached = trial.reach(store, inputs, lambda trees: draw.only(trees).counts(batch))
            judged = reached.voters > 0
            if len(batch.labels):
                judged &= True if draw.tails is None else draw.tails[batch.labels[0], 0] > 0  # else it weighs nothing
            if not judged.any():
                return None
            answers = trial.judge.answers(reached)[judged]
            if len(batch.labels):
                return _Count(int(np.count_nonzero(answers == batch.labels[0, judged])), len(answers))
            return Errors.of(batch.targets[0, judged], answers)

        inputs = trial.inputs(batch)
        if (plain := score(inputs)) is None:
            return None
        return [
            plain,
            *map(score, () if donors is None else _permuted(inputs, donors, batch.numbers[0], draw.seeds[0])),
        ]

    return _in_batches(measure, block, draws(block.numbers[0], draw.seeds[0], SAMPLING) / 2.0**63 <= share, trial)


def _in_batches(measure: Callable[[Block], Sums], block: Block, chosen: Array, trial: _Trial) -> Sums:
    rows, size = np.flatnonzero(chosen).astype(np.uint32), trial.batch_rows
    return functools.reduce(_add, (measure(block.take(rows[at : at + size])) for at in range(0, len(rows), size)), None)


def _permuted(inputs: Inputs, donors: Inputs, numbers: Array, seed: int) -> Iterator[Inputs]:
    """Each column in turn with the values of random donors. To shuffle a batch would not do, if rows are sorted."""
    if len(donors.missing) and not len(inputs.missing):
        inputs = inputs._replace(missing=np.zeros(inputs.keys.shape, bool))
    arrays = [(own, theirs) for own, theirs in zip(inputs, donors, strict=True) if len(own)]
    for column in range(len(inputs.keys)):
        chosen, kept = (
            draws(numbers, seed, PERMUTING, column) % donors.keys.shape[1],
            [own[column].copy() for own, _ in arrays],
        )
        for own, theirs in arrays:
            own[column] = theirs[column].take(chosen) if len(theirs) else False
        yield inputs
        for (own, _), values in zip(arrays, kept, strict=True):
            own[column] = values


def _sample(dataset: Dataset, seed: int, team: Team) -> Block:
    size = max(min(DONOR_ROWS, team.share // 8 // (dataset.sample.row_bytes + 9 * len(dataset.features))), 1)
    rows = sample_rows(offsets([block.rows for block in dataset.blocks]), size, seed)
    return join(list(team.map(_take, zip(dataset.blocks, rows, strict=True), [own.site for own in dataset.blocks])))


def _take(store: Store, order: tuple[Stored, Array]) -> Block:
    return store.get(f"block-{order[0].name}").take(order[1])
