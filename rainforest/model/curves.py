"""ROC and precision-recall curves, of each class against the rest, in bounded memory.

A curve needs only the count of rows, and of the class's own among them, at each distinct score. Where there are too
many scores, their last bits are dropped until there are not; that does not depend on the order of the rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rainforest.runtime.arrays import Array

MOST_SCORES = 1 << 17  # of all classes together
SCORE_BYTES = 150  # while they are merged
SCORE_BITS = 53  # a key is the class, and then the top bits of a float from 0 to 1
SPARE_BITS = np.uint64(62 - SCORE_BITS)


class Curve(NamedTuple):
    """The rows of the class, and the others, that score at least so much, from the top score down."""

    hits: Array
    misses: Array

    @property
    def auc(self) -> float | None:
        if not (self.hits[-1] and self.misses[-1]):
            return None
        return float(np.trapezoid(self.hits / self.hits[-1], self.misses / self.misses[-1]))

    @property
    def average_precision(self) -> float | None:
        precisions = self.hits[1:] / np.maximum(self.hits[1:] + self.misses[1:], 1)
        return float(np.diff(self.hits) @ precisions / self.hits[-1]) if self.hits[-1] else None

    def roc(self, most_points: int) -> list[list[float]]:
        """Pairs of the false and the true positive rate."""
        points = np.stack([self.misses / self.misses[-1], self.hits / self.hits[-1]], axis=1)
        along = np.floor(points.sum(axis=1) / 2 * (most_points - 1))
        return points[np.unique(along, return_index=True)[1]].tolist()


@dataclass
class Scores:
    """The scores above 0, sorted by key."""

    keys: Array
    rows: Array
    hits: Array
    dropped_bits: int = 0

    @classmethod
    def of(cls, scores: Array, observed: Array, counts: Array) -> Scores:
        """From classes x groups of rows, and the class and the size of each group."""
        classes, groups = np.nonzero(scores)
        keys = (
            classes.astype(np.uint64) << np.uint64(SCORE_BITS) | scores[classes, groups].view(np.uint64) >> SPARE_BITS
        )
        return cls(keys, counts[groups], counts[groups] * (observed[groups] == classes))._merged()

    def plus(self, other: Scores) -> Scores:
        columns = (np.concatenate([getattr(own, name) for own in (self, other)]) for name in ("keys", "rows", "hits"))
        return Scores(next(columns), next(columns), next(columns), max(self.dropped_bits, other.dropped_bits))._merged()

    def curve(self, position: int, class_rows: int, all_rows: int) -> Curve:
        start, stop = np.searchsorted(self.keys, np.array([position, position + 1], np.uint64) << np.uint64(SCORE_BITS))
        hits, rows = (np.cumsum(counts[start:stop][::-1]) for counts in (self.hits, self.rows))
        return Curve(np.r_[0, hits, class_rows], np.r_[0, rows - hits, all_rows - class_rows])

    def _merged(self) -> Scores:
        order, dropped = np.argsort(self.keys, kind="stable"), self.dropped_bits
        while True:
            keys = self.keys[order] >> np.uint64(dropped) << np.uint64(dropped)
            firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
            if len(firsts) <= MOST_SCORES:
                rows, hits = (np.add.reduceat(counts[order], firsts) for counts in (self.rows, self.hits))
                return Scores(keys[firsts], rows, hits, dropped)
            dropped += 1
