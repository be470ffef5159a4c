"""What a worker keeps beside each block while it boosts, and the tasks that keep it up to date.

All of it is in the store, so it spills as blocks do, and the trees so far can rebuild it. A task that runs twice, after
its worker was killed, adds no tree twice.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from rainforest.boost.losses import SOFTMAX, Loss, Mean, add_odds, find_slopes
from rainforest.boost.steps import Steps
from rainforest.boost.units import tally_sizes
from rainforest.data.blocks import Block, Stored
from rainforest.grow.draw import Draw, place_drawn
from rainforest.grow.held import each_block
from rainforest.grow.job import Job
from rainforest.model.link import Link
from rainforest.runtime.arithmetic import LOG2_E, exact_sum, logs
from rainforest.runtime.arrays import Array
from rainforest.runtime.store import Store
from rainforest.splits.words import CURVATURE, SLOPE, unpacked

KEPT = ("lesson", "bands", "lists", "norms", "slopes", "placement", "undrawn")


class Lesson(NamedTuple):
    weights: Array  # empty if all are 1; 0 for a row that is held out
    watched: Array  # the rows on which the loss and the sizes of slopes are measured


class Scores(NamedTuple):
    """Of one output."""

    trees: int  # of the whole model, that it is up to date with
    values: Array


@dataclass(frozen=True)
class Turn:
    """One pass: add the last tree to the scores, and find the slopes for the next."""

    job: Job
    link: Link
    loss: Loss
    draw: Draw  # of the next tree
    is_binned: bool
    trees: int = 0  # so far
    grown: Steps | None = None  # for the rows that the last tree grew from, on from where they are
    finished: Steps | None = None  # for the other rows, or else for all


class Findings(NamedTuple):
    loss: Mean  # if a round has ended
    mass: float  # of the slopes of squared error
    sizes: Array
    chance_gain: Mean  # what a split at random gains, if there are categories to discount

    def plus(self, other: Findings) -> Findings:
        mass, sizes = self.mass + other.mass, self.sizes + other.sizes
        return Findings(self.loss.plus(other.loss), mass, sizes, self.chance_gain.plus(other.chance_gain))


def weights_in(block: Block, draw: Draw) -> Array | None:
    """Each row's, with its class's; 0 if it is held out."""
    factors = list(draw.weighed(block).weights)
    if draw.held_out is not None:
        factors.append(block.folds[0] != draw.held_out)
    return reduce(np.multiply, factors).astype(np.float64, copy=False) if factors else None


def class_shares(draw: Draw) -> Array | None:
    """How often the rows of each class are drawn, against the most; None if all are alike."""
    return None if draw.tails is None or np.ptp(draw.tails) == 0 else draw.tails[:, 0] / draw.tails.max()


def weigh_targets(store: Store, blocks: list[Stored], draw: Draw, classes: int) -> Array:
    """Task: the exact weight of each class; or for numbers, the sum of the targets and of the weights."""

    def totals(block: Block) -> Array:
        weights = weights_in(block, draw)
        if not classes:
            return np.array(Mean.of(block.targets[0], weights), object)
        counts = np.bincount(block.labels[0], minlength=classes)
        if weights is None:
            return counts.astype(object)
        by_class = np.split(weights[np.argsort(block.labels[0], kind="stable")], np.cumsum(counts)[:-1])
        return np.array(list(map(exact_sum, by_class)))

    return reduce(np.add, (totals(block) for _, block in each_block(store, blocks)))


def mean_log_weight(store: Store, blocks: list[Stored], draw: Draw) -> Mean:
    """Task: the mean of the weights' logarithms, to base 2."""
    weights = (weights_in(block, draw) for _, block in each_block(store, blocks))
    return reduce(Mean.plus, (Mean.of(logs(own[own > 0]), None) for own in weights if own is not None), Mean())


def set_out(store: Store, blocks: list[Stored], link: Link, draw: Draw, sampled: dict[str, Array]) -> None:
    """Task: start the scores. `sampled` has the rows to watch, by block."""
    for stored, block in each_block(store, blocks):
        weights, watched = weights_in(block, draw), sampled.get(stored.name, np.zeros(0, np.uint32))
        watched = watched if weights is None else watched[weights[watched] > 0]
        store.put(stored.key("lesson"), Lesson(np.empty(0) if weights is None else weights, watched))
        for output, base in enumerate(link.base):
            store.put(stored.key(f"scores-{output}"), Scores(0, np.full(block.rows, base)))


def take_turn(store: Store, blocks: list[Stored], turn: Turn) -> Findings:
    """Task."""
    return reduce(
        Findings.plus, (_take_turn(store, stored, block, turn) for stored, block in each_block(store, blocks))
    )


def clear(store: Store, blocks: list[Stored], outputs: int) -> None:
    """Task."""
    for stored in blocks:
        for kind in (*KEPT, *(f"scores-{output}" for output in range(outputs))):
            store.drop(stored.key(kind))


def _take_turn(store: Store, stored: Stored, block: Block, turn: Turn) -> Findings:
    def scores_of(output: int) -> Array:
        return store.get(stored.key(f"scores-{output}")).values

    if turn.trees:
        _add_last_tree(store, stored, block, turn)
    lesson, outputs = store.get(stored.key("lesson")), range(len(turn.link.base))
    loss, norms, chance_gain = Mean(), np.empty(0), Mean()
    if turn.loss.output == 0:
        watched_scores = np.stack([scores_of(output)[lesson.watched] for output in outputs], axis=1)
        loss = _watched_loss(block, lesson, watched_scores, turn)
    if turn.loss.kind == SOFTMAX and turn.loss.output == 0:  # all a round's trees start from the same probabilities
        greatest, odds = reduce(np.maximum, map(scores_of, outputs)), np.zeros(block.rows)
        for output in outputs:
            add_odds(scores_of(output), greatest, odds)
        store.put(stored.key("norms"), greatest + logs(odds) / LOG2_E, borrowed=True)
    if turn.loss.kind == SOFTMAX:
        norms = store.get(stored.key("norms"))

    slopes, mass = find_slopes(turn.loss, block, scores_of(turn.loss.output), norms, lesson.weights)
    store.put(stored.key("slopes"), slopes if turn.is_binned else unpacked(slopes), borrowed=True)
    watched = unpacked(slopes[lesson.watched])
    if turn.job.discounts:
        chance_gain = Mean(exact_sum(watched[SLOPE] ** 2), exact_sum(watched[CURVATURE]))

    if turn.is_binned and turn.draw.tails is not None:
        drawn = turn.draw.counts(block)
        store.put(stored.key("placement"), place_drawn(drawn), borrowed=True)
        store.put(stored.key("undrawn"), place_drawn(Draw(turn.draw.held_out).counts(block) - drawn), borrowed=True)
    else:
        store.put(stored.key("placement"), turn.draw.roots(block), borrowed=True)
    return Findings(loss, mass, tally_sizes(watched), chance_gain)


def _add_last_tree(store: Store, stored: Stored, block: Block, turn: Turn) -> None:
    scores = store.borrow(own := stored.key(f"scores-{(turn.trees - 1) % len(turn.link.base)}"))
    if scores.trees == turn.trees:
        return
    if turn.grown is not None:
        turn.grown.take(store.borrow(stored.key("placement")), block, turn.job.book, scores.values)
    if turn.finished is not None:
        rest = store.borrow(stored.key("undrawn")) if turn.grown else replace(turn.draw, tails=None).roots(block)
        turn.finished.take(rest, block, turn.job.book, scores.values)
    store.put(own, Scores(turn.trees, scores.values), borrowed=True)


def _watched_loss(block: Block, lesson: Lesson, scores: Array, turn: Turn) -> Mean:
    observed = (block.labels if len(block.labels) else block.targets)[0, lesson.watched]
    weights = lesson.weights[lesson.watched] if len(lesson.weights) else None
    if (shares := class_shares(turn.draw)) is not None:
        weights = shares[observed] * (1 if weights is None else weights)
    return Mean.of(turn.link.losses(scores, observed), weights)
