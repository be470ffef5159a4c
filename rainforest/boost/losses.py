"""Where the scores start, and how the loss of each row would change with one of them.

A row's *slope* is how fast its loss falls as the score rises, and its *curvature* how fast that slope falls. Both are
times its weight, and are made whole numbers so that they add up the same in any order.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from rainforest.boost.units import Units
from rainforest.data.blocks import Block
from rainforest.model.link import KINDS, LEAST_CHANCE, Link
from rainforest.runtime.arithmetic import LOG2_E, exact_sum, exp, logs
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel, part
from rainforest.splits.words import CURVATURE, SLOPE, write_words

IDENTITY, LOGISTIC, SOFTMAX = range(len(KINDS))
TILE_ROWS = 1024


class Mean(NamedTuple):
    """A weighted one, with no rounding."""

    total: Fraction = Fraction()
    weight: Fraction = Fraction()

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> Mean:
        if weights is None:
            return cls(exact_sum(values), Fraction(len(values)))
        return cls(exact_sum(values * weights), exact_sum(weights))

    def plus(self, other: Mean) -> Mean:
        return Mean(self.total + other.total, self.weight + other.weight)

    @property
    def value(self) -> float:
        return float(self.total / (self.weight or 1))


class Loss(NamedTuple):
    """Of one output, as the kernel needs it."""

    kind: int
    output: int
    steepness: float  # for softmax, K / (K - 1), since all K scores move at once (Friedman 2001)
    units: Units

    @classmethod
    def of(cls, link: Link, output: int, units: Units) -> Loss:
        return cls(KINDS.index(link.kind), output, link.classes / max(link.classes - 1, 1), units)


def link_for(class_weights: Array, ordinal: bool, grades: tuple[float, ...]) -> Link:
    """With the scores that fit classes of these total weights best."""
    if len(class_weights) == 2 or (ordinal and len(class_weights) > 2):
        before, after = np.cumsum(class_weights)[:-1], np.cumsum(class_weights[::-1])[::-1][1:]
        kind, odds = "logistic", np.maximum(after, LEAST_CHANCE * before) / np.maximum(before, LEAST_CHANCE * after)
    else:
        kind, odds = "softmax", np.maximum(class_weights / np.cumsum(class_weights)[-1], LEAST_CHANCE)
    return Link(kind, tuple((logs(odds) / LOG2_E).tolist()), grades)


def find_slopes(loss: Loss, block: Block, scores: Array, norms: Array, weights: Array) -> tuple[Array, float]:
    """A word for each row; and for squared error, the sum of the slopes' sizes. `weights` may be empty, and `norms`
    has the log of softmax's divisor."""
    words = allocate((block.rows,), np.int64)
    return words, _write_slopes(loss, block, scores, norms, weights, np.empty((2, TILE_ROWS)), words)


@kernel
def _write_slopes(
    loss: Loss, block: Block, scores: Array, norms: Array, weights: Array, tile: Array, out: Array
) -> float:
    """A tile at a time, in loops that are short enough for the processor to overlap their turns."""
    mass = 0.0
    for first in range(0, len(scores), TILE_ROWS):
        own = scores[first : first + TILE_ROWS]
        slopes, curvatures = tile[SLOPE, : len(own)], tile[CURVATURE, : len(own)]
        if loss.kind == IDENTITY:
            _of_errors(block.targets[0, first:], own, slopes, curvatures)
        elif loss.kind == LOGISTIC:
            _of_log_odds(loss, block.labels[0, first:], own, slopes, curvatures)
        else:
            _of_softmax(loss, block.labels[0, first:], own, norms[first:], slopes, curvatures)
        own_weights = weights[first : first + TILE_ROWS]
        for at in range(len(own_weights)):
            slopes[at], curvatures[at] = slopes[at] * own_weights[at], curvatures[at] * own_weights[at]
        for at in range(len(own)):
            slopes[at] = np.rint(slopes[at] * loss.units.slope)
            curvatures[at] = max(np.rint(curvatures[at] * loss.units.curvature), 1.0)
        write_words(slopes, curvatures, out[first:])
        for at in range(len(own) if loss.kind == IDENTITY else 0):
            mass += abs(slopes[at])
    return mass


@part
def _of_errors(targets: Array, scores: Array, slopes: Array, curvatures: Array) -> None:
    for at in range(len(scores)):
        slopes[at], curvatures[at] = targets[at] - scores[at], 1.0


@part
def _of_log_odds(loss: Loss, labels: Array, scores: Array, slopes: Array, curvatures: Array) -> None:
    for at in range(len(scores)):
        slopes[at] = exp(-scores[at])
    for at in range(len(scores)):
        chance = 1 / (1 + slopes[at])
        slopes[at], curvatures[at] = (labels[at] > loss.output) - chance, chance * (1 - chance)


@part
def _of_softmax(loss: Loss, labels: Array, scores: Array, norms: Array, slopes: Array, curvatures: Array) -> None:
    for at in range(len(scores)):
        chance = exp(scores[at] - norms[at])
        slopes[at], curvatures[at] = (labels[at] == loss.output) - chance, loss.steepness * chance * (1 - chance)


@kernel
def add_odds(scores: Array, greatest: Array, out: Array) -> None:
    for row in range(len(out)):
        out[row] += exp(scores[row] - greatest[row])
