"""Which rows of the blocks each tree grows from, and with what weights. The blocks themselves stay as they are."""

from dataclasses import dataclass, replace

import numpy as np
from numba import uint64

from rainforest.data.blocks import Block, Stored
from rainforest.grow.routing import Placement
from rainforest.runtime.arithmetic import exps
from rainforest.runtime.arrays import Array, allocate, offsets
from rainforest.runtime.hashing import draws, mix
from rainforest.runtime.jit import kernel
from rainforest.runtime.store import Store

BAGGING = 1  # tells these draws from others of the same seed
MOST_REPEATS = 20  # of a row in a bootstrap; the chance of more is under 1e-19
USUAL_REPEATS = 4


@dataclass(frozen=True)
class Draw:
    """For some trees that grow together."""

    held_out: int | None = None  # a fold
    shared: bool = False  # whether other trees will need the blocks
    class_weights: Array | None = None
    tails: Array | None = None  # for each class, the chances that a row is drawn at least once, twice, ...
    seeds: tuple[int, ...] = (0,)  # one for each tree

    @property
    def repeats(self) -> bool:
        return self.tails is not None and self.tails.shape[1] > 1

    def only(self, trees: slice) -> Draw:
        return replace(self, seeds=self.seeds[trees])

    def counts(self, block: Block) -> Array:
        """Trees x rows: how often each is drawn."""
        counts = np.ones((len(self.seeds), block.rows), np.uint8)
        if self.tails is not None:
            limits = np.zeros((len(self.tails), MOST_REPEATS + 1), np.uint64)
            limits[:, : self.tails.shape[1]] = self.tails * 2.0**63
            _count_draws(block, np.array(self.seeds, np.uint64), limits, counts)
        if self.held_out is not None:
            counts *= block.folds != self.held_out
        return counts

    def weighed(self, block: Block) -> Block:
        """The block as the grower is to see it: if rows have weights, each tree has its own."""
        factors = [block.weights] * len(block.weights)
        if self.class_weights is not None:
            factors.append(self.class_weights.take(block.labels))
        if self.repeats:
            factors.append(self.counts(block))
        weights = block.weights
        if factors and not (len(factors) == len(weights) == len(self.seeds)):
            weights = allocate((len(self.seeds), block.rows), np.float64)
            weights[:] = factors[0]
            for factor in factors[1:]:
                weights *= factor
        return block._replace(weights=weights, folds=block.folds[:0], numbers=block.numbers[:0])

    def roots(self, block: Block) -> Placement:
        if self.tails is None and self.held_out is None and len(self.seeds) == 1:
            return Placement(np.arange(block.rows, dtype=np.uint32), np.array([[0, block.rows]]))
        return place_drawn(self.counts(block))


ALL_ROWS = Draw()


def place_drawn(counts: Array) -> Placement:
    """Each tree's drawn rows in its root."""
    ends = offsets(list(map(np.count_nonzero, counts)))
    _list_drawn(counts, rows := allocate((ends[-1] + 1,), np.uint32))
    return Placement(rows[:-1], np.stack([ends[:-1], ends[1:]], axis=1))


def seeds_of(trees: Array, random_state: int, attempt: int = 0) -> Array:
    return draws(trees, random_state, BAGGING, attempt)


def poisson_tails(rates: Array) -> Array:
    """A bootstrap that needs no count of the rows: each is drawn so often on average, by itself. Rates are up to 1."""
    chances = exps(-rates)[:, None] * np.cumprod(rates[:, None] / np.arange(1, MOST_REPEATS + 1), axis=1)
    return np.cumsum(chances[:, ::-1], axis=1)[:, ::-1].copy()


def count_drawn(store: Store, stored: Stored, draw: Draw, classes: int) -> Array:
    """Task: for each tree, the rows of each class that are drawn from a block; for regression, their one count."""
    block = store.get(stored.block)
    labels = block.labels[0] if classes else np.zeros(block.rows, np.uint16)
    drawn = (draw.only(slice(tree, tree + 1)).counts(block)[0] > 0 for tree in range(len(draw.seeds)))
    return np.array([np.bincount(labels[own], minlength=classes or 1) for own in drawn])


@kernel
def _count_draws(block: Block, seeds: Array, limits: Array, out: Array) -> None:
    """Rows need no numbers if every chance is 0 or 1."""
    for tree in range(len(seeds)):
        for row in range(block.codes.shape[1]):
            own = limits[block.labels[0, row] if len(block.labels) else 0]
            chance = mix(seeds[tree] ^ uint64(block.numbers[0, row] if len(block.numbers) else 0)) >> uint64(1)
            count = 0
            for repeat in range(USUAL_REPEATS):
                count += chance < own[repeat]
            while count >= USUAL_REPEATS and chance < own[count]:
                count += 1
            out[tree, row] = count


@kernel
def _list_drawn(counts: Array, out: Array) -> None:
    listed = uint64(0)
    for own in counts:
        for row in range(len(own)):
            out[listed] = row
            listed += uint64(own[row] > 0)
