"""From a boosted model's scores to its predictions, and to their loss.

A row has a score for each *output*: a base, plus the leaves that it reaches. Tree t adds to output t % outputs.
"""

from typing import NamedTuple

import numpy as np

from rainforest.runtime.arithmetic import LOG2_E, exps, logs
from rainforest.runtime.arrays import Array

# What an output's score is: the number itself; the log odds that a row's class comes after the output's; or the log
# of its class's probability, but for a constant.
KINDS = ("identity", "logistic", "softmax")
LEAST_CHANCE = float(np.finfo(float).eps)  # in the log loss, as in scikit-learn
GREATEST_ERROR = 1e150


class Link(NamedTuple):
    kind: str
    base: tuple[float, ...]  # by output
    grades: tuple[float, ...] = ()  # for ranking, the relevance of each class

    @property
    def classes(self) -> int:
        return {"identity": 0, "logistic": len(self.base) + 1, "softmax": len(self.base)}[self.kind]

    def start(self, rows: int) -> Array:
        """Rows x outputs, before any tree."""
        return np.tile(self.base, (rows, 1))

    def means(self, scores: Array) -> Array:
        """Rows x classes of probabilities; or rows x 1, a number or the expected relevance."""
        if self.kind == "identity":
            return scores
        chances = self._chances(scores)
        return np.cumsum(chances * self.grades, axis=1)[:, -1:] if self.grades else chances

    def losses(self, scores: Array, observed: Array) -> Array:
        """Each row's squared error; or its log loss, if it has this position among the classes, or -1 for none."""
        if self.kind == "identity":
            return np.minimum(np.abs(observed - scores[:, 0]), GREATEST_ERROR) ** 2
        if self.kind == "softmax":
            chances = np.take_along_axis(self._chances(scores), observed[:, None].astype(np.int64), axis=1)
        else:
            chances = 1 / (1 + exps(np.where(observed[:, None] > np.arange(len(self.base)), -scores, scores)))
        bits = -logs(np.maximum(chances * (observed[:, None] >= 0), LEAST_CHANCE))
        return np.cumsum(bits, axis=1)[:, -1] / (LOG2_E * bits.shape[1])

    def _chances(self, scores: Array) -> Array:
        """These functions add with `cumsum`, whose order is the same on every processor."""
        if self.kind == "softmax":
            odds = exps(scores - scores.max(axis=1, keepdims=True))
            return odds / np.cumsum(odds, axis=1)[:, -1:]
        after = 1 / (1 + exps(-scores))
        return np.hstack([1 - after[:, :1], after[:, :-1] - after[:, 1:], after[:, -1:]])
