"""Which rows are held out together."""

from dataclasses import dataclass

import numpy as np

from rainforest.runtime.arrays import Array
from rainforest.runtime.hashing import draws

MAX_FOLDS = 1000
SHARE_FOLD = 0  # the rows of a share
FOLDING = 2  # tells these draws from others of the same seed


@dataclass(frozen=True)
class Folds:
    """One of: so many at random, one for each value of a column, or a share of the rows as the only fold."""

    count: int = 0
    column: str | None = None
    share: float = 0.0

    def at_random(self, numbers: Array, seed: int) -> Array:
        """The folds of the rows with these numbers. Each run of `count` rows has all folds, so they are of one size.
        Rows that share a number, such as their query's, share a fold."""
        if self.share:
            return draws(numbers, seed, FOLDING) >= self.share * 2.0**63
        runs, places = np.divmod(numbers, self.count)
        return (draws(runs, seed, FOLDING) % self.count + places) % self.count
