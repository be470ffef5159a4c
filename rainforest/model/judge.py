"""From the leaves that rows reach to a tree's answers, and to how good those are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rainforest.data.schema import Column
from rainforest.model.metrics import Errors, Groups, Outcomes
from rainforest.model.shares import LeafShares
from rainforest.runtime.arrays import Array


@dataclass(frozen=True)
class Judge:
    target: Column
    outcomes: Array  # each node's mean, or its heaviest class
    shares: LeafShares | None
    positive: int | None
    threshold: float | None = None

    def answers(self, leaves: Array) -> Array:
        """Means, or positions among the classes."""
        if self.threshold is None or self.shares is None or self.positive is None:
            return self.outcomes[leaves]
        return np.where(self.shares.of(leaves)[self.positive] >= self.threshold, self.positive, 1 - self.positive)

    def errors(self, leaves: Array, observed: Array) -> Errors:
        return Errors.of(observed.astype(np.float64), self.answers(leaves))

    def outcomes_of(self, leaves: Array, observed: Array, levels: list[Any]) -> Outcomes:
        """`observed` has positions among `levels`."""
        assert self.shares is not None
        pairs, rows = np.unique(leaves.astype(np.int64) * len(levels) + observed, return_counts=True)
        reached, seen = np.divmod(pairs, len(levels))
        reached = reached.astype(np.uint32)
        return Outcomes.of(levels, Groups(rows, seen, self.answers(reached), self.shares.of(reached)), self.target)
