"""Which rows of the blocks a tree grows from, and with what weights. The blocks themselves stay as they are."""

from dataclasses import dataclass

import numpy as np

from rainforest.data.blocks import Block, Stored
from rainforest.grow.routing import Placement
from rainforest.runtime.arrays import Array
from rainforest.runtime.hashing import draws
from rainforest.runtime.store import Store

UNDERSAMPLING = 1  # tells these draws from others of the same seed


@dataclass(frozen=True)
class Draw:
    held_out: int | None = None  # a fold
    class_weights: Array | None = None
    class_shares: Array | None = None  # of each class's rows, to keep
    seed: int = 0
    shared: bool = False  # whether other trees will need the blocks

    def weighed(self, block: Block) -> Block:
        """The block as the grower is to see it."""
        weights = block.weights
        if self.class_weights is not None:
            weights = self.class_weights.take(block.labels) * (weights if len(weights) else 1)
        return block._replace(weights=weights, folds=block.folds[:0], numbers=block.numbers[:0])

    def root(self, block: Block) -> Placement:
        kept = np.ones(block.rows, bool) if self.held_out is None else block.folds[0] != self.held_out
        if self.class_shares is not None:
            chances = draws(block.numbers[0], self.seed, UNDERSAMPLING) / 2.0**63 if len(block.numbers) else 0.5
            kept &= chances < self.class_shares.take(block.labels[0])
        rows = np.arange(block.rows, dtype=np.uint32) if kept.all() else np.flatnonzero(kept).astype(np.uint32)
        return Placement(rows, np.array([[0, len(rows)]]))


ALL_ROWS = Draw()


def count_drawn(store: Store, stored: Stored, draw: Draw, classes: int) -> Array:
    """Task: the rows of each class that are drawn from a block; for regression, their one count."""
    rows = draw.root(block := store.get(f"block-{stored.name}")).rows
    return np.bincount(block.labels[0].take(rows), minlength=classes) if classes else np.array([len(rows)])
