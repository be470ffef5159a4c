"""The sums behind an evaluation. Those of different batches add up."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, to_binary
from rainforest.data.schema import Column, spell
from rainforest.data.target import MAX_CLASSES
from rainforest.errors import DataError
from rainforest.model.curves import Scores
from rainforest.model.evaluation import ClassificationEvaluation, RegressionEvaluation
from rainforest.model.link import LEAST_CHANCE
from rainforest.runtime.arrays import Array

LOSS_UNIT = 2.0**-38  # whole units add up the same in any order
ROC_POINTS, MOST_ROC_CURVES = 200, 10
RESIDUAL_SHIFT, RESIDUAL_BINS, RESIDUAL_TAIL = 48, 40, 0.005  # sizes are counted by the top 16 bits of their floats


@dataclass
class Errors:
    """Of regression. Roots are kept in place of sums of squares, which may not be floats."""

    rows: int
    mean: float  # of the observed values
    spread: float  # the root of their summed squared distances from it
    length: float  # the root of the summed squared errors
    mean_error: float
    sizes: Array  # the errors of each sign and size

    @classmethod
    def of(cls, observed: Array, predicted: Array) -> Errors:
        with np.errstate(over="ignore"):
            residuals = np.nan_to_num(observed - predicted)
        mean, errors = _mean(observed), np.abs(residuals)
        sizes = np.bincount(
            (residuals.view(np.uint64) >> np.uint64(RESIDUAL_SHIFT)).astype(np.int64), minlength=1 << 16
        )
        return cls(len(errors), mean, _length(observed / 2 - mean / 2) * 2, _length(errors), _mean(errors), sizes)

    def plus(self, other: Errors) -> Errors:
        rows = self.rows + other.rows
        own, its = self.rows / rows, other.rows / rows
        return Errors(
            rows,
            self.mean if self.mean == other.mean else own * self.mean + its * other.mean,
            math.hypot(self.spread, other.spread, (self.mean - other.mean) * math.sqrt(own * other.rows)),
            math.hypot(self.length, other.length),
            own * self.mean_error + its * other.mean_error,
            self.sizes + other.sizes,
        )

    @property
    def r2(self) -> float:
        ratio = self.length / self.spread if self.spread else float(self.length > 0)
        return 1 - ratio * ratio

    def evaluation(self, target: Column, positive: int | None) -> RegressionEvaluation:
        rmse = self.length / math.sqrt(self.rows)
        return RegressionEvaluation(self.rows, rmse, self.mean_error, self.r2, self._histogram())

    def _histogram(self) -> list[list[float]]:
        """Without the farthest tails. The errors of one size are taken to be spread evenly."""
        sizes = np.flatnonzero(self.sizes).astype(np.uint64)
        ends = np.stack([sizes, sizes + np.uint64(1)], axis=1) << np.uint64(RESIDUAL_SHIFT)
        ends = np.sort(np.clip(ends.view(np.float64), -1e300, 1e300), axis=1)
        order = np.argsort(ends[:, 0])
        places, before = ends[order].ravel(), np.cumsum(np.r_[0, self.sizes[sizes[order]]]).repeat(2)[1:-1]
        reach = np.abs(np.interp(np.array([RESIDUAL_TAIL, 1 - RESIDUAL_TAIL]) * self.rows, before, places)).max()
        edges = np.linspace(-1, 1, RESIDUAL_BINS + 2) * (reach if reach > 1e-300 else 1)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.column_stack([edges[:-1], edges[1:], np.rint(np.diff(np.interp(edges, places, before)))]).tolist()


@dataclass
class Outcomes:
    """Of classification."""

    predicted: dict[Any, Array]  # for each level that is observed, how often each class is predicted
    loss: int
    scores: Scores

    @classmethod
    def of(cls, levels: list[Any], groups: Groups, target: Column) -> Outcomes:
        """`levels` are those that the groups observe, which the model may not know."""
        _check_classes(len(levels), target)
        known = {level: position for position, level in enumerate(_levels(target))}
        observed = np.array([known.get(level, -1) for level in levels]).take(groups.observed)
        chances = np.where(observed >= 0, groups.shares[observed, np.arange(len(observed))], 0)
        losses = np.rint(-np.log(chances.clip(LEAST_CHANCE, 1)) / LOSS_UNIT).astype(np.int64)
        counts = np.bincount(groups.observed * len(known) + groups.predicted, groups.rows, len(levels) * len(known))
        by_level = dict(zip(levels, counts.astype(np.int64).reshape(len(levels), -1), strict=True))
        return cls(by_level, int(losses @ groups.rows), Scores.of(groups.shares, observed, groups.rows))

    def plus(self, other: Outcomes) -> Outcomes:
        both = {level: counts + self.predicted.get(level, 0) for level, counts in other.predicted.items()}
        return Outcomes(self.predicted | both, self.loss + other.loss, self.scores.plus(other.scores))

    def evaluation(self, target: Column, positive: int | None) -> ClassificationEvaluation:
        known = _levels(target)
        levels = sorted({*known, *self.predicted})
        _check_classes(len(levels), target)
        places = {level: place for place, level in enumerate(levels)}
        own = [places[level] for level in known]
        confusion = np.zeros((len(levels), len(levels)), np.int64)
        confusion[np.ix_([places[level] for level in self.predicted], own)] = list(self.predicted.values())
        observed, predicted, right, rows = (
            confusion.sum(1),
            confusion.sum(0),
            confusion.diagonal(),
            int(confusion.sum()),
        )

        values = Column(target.name, target.type, to_binary(levels) if target.is_text else to_arrow(np.array(levels)))
        names, labels = values.level_names(), _labels(values)
        f1 = 2 * right / np.maximum(observed + predicted, 1)
        rates = right / np.maximum(predicted, 1), right / np.maximum(observed, 1), f1, predicted / rows, observed / rows
        titles = "precision", "recall", "f1", "predicted_rate", "observed_rate"
        judged = range(len(known)) if positive is None else [positive]
        curves = {names[own[at]]: self.scores.curve(at, observed[own[at]], rows) for at in judged}
        drawn = {
            name: curve for name, curve in curves.items() if curve.auc is not None and len(curves) <= MOST_ROC_CURVES
        }
        return ClassificationEvaluation(
            rows,
            labels,
            None if positive is None else labels[own[positive]],
            int(right.sum()) / rows,
            int(observed.max()) / rows,
            mean_of([curve.auc for curve in curves.values()]),
            mean_of([curve.average_precision for curve in curves.values()]),
            float(f1[observed + predicted > 0].mean() if positive is None else f1[own[positive]]),
            self.loss * LOSS_UNIT / rows,
            confusion.tolist(),
            {
                name: dict(zip(titles, row, strict=True))
                for name, row in zip(names, np.transpose(rates).tolist(), strict=True)
            },
            {name: curve.roc(ROC_POINTS) for name, curve in drawn.items()},
        )


@dataclass(frozen=True)
class Groups:
    """Of rows that observe the same level and get the same answer."""

    rows: Array
    observed: Array
    predicted: Array
    shares: Array  # classes x groups


def mean_of(scores: list[float | None]) -> float | None:
    """Of those that are defined."""
    defined = [score for score in scores if score is not None]
    return sum(score / len(defined) for score in defined) if len({*defined}) > 1 else next(iter(defined), None)


def _levels(target: Column) -> list[Any]:
    return [] if target.levels is None else target.levels.to_pylist()


def _labels(column: Column) -> list[Any]:
    values = column.level_values()
    return spell(values) if column.is_text or pa.types.is_temporal(values.type) else values.to_pylist()


def _mean(values: Array) -> float:
    """Exact for a constant."""
    return float(values[0] + 2 * np.sum((values / 2 - values[0] / 2) / len(values)))


def _length(values: Array) -> float:
    largest = float(np.abs(values).max()) or 1.0
    return largest * math.sqrt(np.square(values / largest).sum())


def _check_classes(count: int, target: Column) -> None:
    if count > 2 * MAX_CLASSES:
        raise DataError(f"Target {target.name!r} has over {2 * MAX_CLASSES:,} values here. Is it the model's target?")
