"""Scoring a forest on its own rows, each by the trees that did not draw it; and permutation importance."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rainforest.data.blocks import Block, Stored, join
from rainforest.data.dataset import Dataset
from rainforest.data.survey import sample_rows
from rainforest.grow.draw import Draw
from rainforest.learners.trial import Count, Measures, Posted, Trial, in_batches, make_trial, over_blocks
from rainforest.model.branching import Inputs
from rainforest.model.header import Header
from rainforest.model.metrics import Errors
from rainforest.model.walking import Reached
from rainforest.options import OUT_OF_BAG_ROWS, Options
from rainforest.runtime.arrays import Array, offsets
from rainforest.runtime.hashing import draws
from rainforest.runtime.progress import Progress
from rainforest.runtime.store import Store
from rainforest.runtime.team import Team

DONOR_ROWS = 1 << 12  # whose values stand in for a column's own
PERMUTING, SAMPLING = 3, 4  # tell these draws from others of the same seed


def out_of_bag(
    header: Header, posted: Posted, dataset: Dataset, draw: Draw, options: Options, team: Team, progress: Progress
) -> dict[str, Any]:
    """Accuracy or R2, and what it loses when a column takes its values from other rows. All must be posted."""
    trial, permuting = make_trial(header, posted, None, dataset, team), options.permutation_importance
    share = 1 if options.oob_score else OUT_OF_BAG_ROWS / dataset.rows
    with progress.phase("out of bag", dataset.rows):
        donors = trial.inputs(_sample(dataset, draw.seeds[0], team)) if permuting else None
        task = partial(_try_block, trial=trial, draw=draw, share=share, donors=donors)
        sums = over_blocks(task, dataset, team, progress)
    if sums is None:
        return {"permutation_importances": {}} if permuting else {}
    score, *permuted = (own.r2 if isinstance(own, Errors) else own.some / own.rows for own in sums)
    losses = sorted(zip(dataset.features, permuted, strict=False), key=lambda own: own[1])
    importances = {"permutation_importances": {column.name: score - own for column, own in losses}} if permuting else {}
    return {"oob_score": score, "oob_rows": sums[0].rows} | importances


def _try_block(store: Store, stored: Stored, trial: Trial, draw: Draw, share: float, donors: Inputs | None) -> Measures:
    """Task: the sums of a share of a block's rows as they are, and then with each column permuted."""
    block, seed = store.get(stored.block), draw.seeds[0]

    def measure(batch: Block) -> Measures:
        def score(inputs: Inputs) -> Errors | Count | None:
            return _score(trial, trial.reach(store, inputs, lambda trees: draw.only(trees).counts(batch)), batch, draw)

        if (plain := score(inputs := trial.inputs(batch))) is None:
            return None
        permuted = () if donors is None else _permuted(inputs, donors, batch.numbers[0], seed)
        return [plain, *map(score, permuted)]

    return in_batches(measure, block, draws(block.numbers[0], seed, SAMPLING) / 2.0**63 <= share, trial)


def _score(trial: Trial, reached: Reached, batch: Block, draw: Draw) -> Errors | Count | None:
    judged, answers = reached.voters > 0, trial.judge.answers(reached)
    if len(batch.labels) and draw.tails is not None:
        judged &= draw.tails[batch.labels[0], 0] > 0  # else its class weighs nothing
    if not judged.any():
        return None
    if len(batch.labels):
        return Count(int(np.count_nonzero(judged & (answers == batch.labels[0]))), int(np.count_nonzero(judged)))
    return replace(Errors.of(batch.targets[0, judged], answers[judged]), sizes=np.zeros(0))  # no histogram


def _permuted(inputs: Inputs, donors: Inputs, numbers: Array, seed: int) -> Iterator[Inputs]:
    """Each column in turn with the values of random donors. To shuffle a batch would not do, if rows are sorted."""
    if len(donors.missing) and not len(inputs.missing):
        inputs = inputs._replace(missing=np.zeros(inputs.keys.shape, bool))
    for column in range(len(inputs.keys)):
        chosen = draws(numbers, seed, PERMUTING, column) % donors.keys.shape[1]
        own = slice(column, column + 1)  # of an array that may have no columns
        keys, missing = inputs.keys[own].copy(), inputs.missing[own].copy()
        inputs.keys[own] = donors.keys[column, chosen]
        inputs.missing[own] = donors.missing[column, chosen] if len(donors.missing) else False
        yield inputs
        inputs.keys[own], inputs.missing[own] = keys, missing


def _sample(dataset: Dataset, seed: int, team: Team) -> Block:
    size = max(min(DONOR_ROWS, team.share // 8 // (dataset.sample.row_bytes + 9 * len(dataset.features))), 1)
    rows = sample_rows(offsets([block.rows for block in dataset.blocks]), size, seed)
    return join(list(team.map(_take, zip(dataset.blocks, rows, strict=True), [own.site for own in dataset.blocks])))


def _take(store: Store, order: tuple[Stored, Array]) -> Block:
    return store.get(order[0].block).take(order[1])
