"""From what rows reach to a model's answers, and to how good those are."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rainforest.model.curves import MOST_SCORES, SCORE_BYTES
from rainforest.model.evaluation import Evaluation
from rainforest.model.header import Header
from rainforest.model.inputs import Observed
from rainforest.model.labels import positive_of
from rainforest.model.metrics import Errors, Groups, Outcomes
from rainforest.model.ranking import Ranked, evaluate_rankings
from rainforest.model.walking import Asked, Reached
from rainforest.runtime.arrays import Array
from rainforest.runtime.store import Store

type Sums = Errors | Outcomes | Ranked  # each has `plus`


class Judge:
    def __init__(self, header: Header, threshold: float | None = None) -> None:
        self.header, self.threshold = header, threshold
        self._positive = positive_of(header.target, header.options)
        self._has_classes = header.target.levels is not None
        self._is_one_tree = header.node_classes is not None and header.shape.trees == 1  # whose leaves then tell all

    @property
    def needs_means(self) -> bool:
        """To answer."""
        return self.threshold is not None or not self._is_one_tree

    @property
    def row_bytes(self) -> int:
        """To measure a row, beside walking it."""
        return 60 + self.header.means_per_row * (0 if self._is_one_tree else 72)

    @property
    def sums_bytes(self) -> int:
        shape = self.header.shape
        return SCORE_BYTES * (
            min(shape.leaf_values, MOST_SCORES) if self._is_one_tree else MOST_SCORES * self._has_classes
        )

    @property
    def to_measure(self) -> Asked:
        return Asked(means=True, leaves=self._is_one_tree)

    def answers(self, reached: Reached) -> Array:
        """Means, or positions among the classes."""
        if not self._has_classes:
            return reached.means[:, 0]
        if self.threshold is not None and self._positive is not None:
            return np.where(reached.means[:, self._positive] >= self.threshold, self._positive, 1 - self._positive)
        return reached.classes if self._is_one_tree else reached.means.argmax(axis=1)

    def measure(self, reached: Reached, seen: Observed) -> Sums:
        observed, levels, queries = seen
        answers, rows = self.answers(reached), len(observed)
        if queries is not None:
            return Ranked.of(queries, answers, observed, self.header.target.name)
        if levels is None:
            return Errors.of(observed, answers)
        chosen, sizes = np.arange(rows), np.ones(rows, np.int64)
        if self._is_one_tree:  # one row stands for all of its leaf and level
            groups, chosen = np.divmod(np.sort((reached.leaves[:, 0] * len(levels) + observed) * rows + chosen), rows)
            firsts = np.flatnonzero(np.diff(groups, prepend=-1))
            chosen, sizes = chosen[firsts], np.diff(firsts, append=rows)
        alike = Groups(sizes, observed[chosen].astype(np.int64), answers[chosen], reached.means[chosen].T)
        return Outcomes.of(levels, alike, self.header.target)

    def evaluation(self, parts: Iterable[Any], store: Store, room: int) -> Evaluation | None:
        """From what has been measured of some rows, if any. It may take `room` bytes, and the store."""
        if (query := self.header.options["query"]) is not None:
            return evaluate_rankings(parts, query, store, room)
        total = None
        for sums in parts:
            total = sums if total is None else total.plus(sums)
        return total and total.evaluation(self.header.target, self._positive)
