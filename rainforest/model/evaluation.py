"""How well predictions match a target, added up a batch at a time."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, to_binary
from rainforest.data.keys import from_keys, read_keys
from rainforest.data.schema import Column, plain_type, read_levels, spell
from rainforest.data.target import MAX_CLASSES
from rainforest.errors import DataError, printable
from rainforest.runtime.arrays import Array

MAX_PRINTED_CLASSES = 30


@dataclass(frozen=True)
class Evaluation:
    rows: int
    _: KW_ONLY
    rows_skipped: int = 0  # for want of a target
    rows_unseen: int = 0  # with a category or a missing value that some node never saw

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON can hold them."""
        return dataclasses.asdict(self)

    def __str__(self) -> str:
        return f"Rows           {self.rows:,}" + f" ({self.rows_skipped:,} skipped: no target)" * bool(
            self.rows_skipped
        )


@dataclass(frozen=True)
class RegressionEvaluation(Evaluation):
    rmse: float

    def __str__(self) -> str:
        return f"{super().__str__()}\nRMSE           {self.rmse:.6g}"


@dataclass(frozen=True)
class ClassificationEvaluation(Evaluation):
    classes: list[Any]  # the model's, and any others in the data
    accuracy: float
    null_accuracy: float  # of always answering the commonest class in the data
    confusion: list[list[int]]  # observed x predicted

    def __str__(self) -> str:
        lines = [
            super().__str__(),
            f"Accuracy       {self.accuracy:.4f}",
            f"Null accuracy  {self.null_accuracy:.4f}",
            "",
        ]
        if len(self.classes) > MAX_PRINTED_CLASSES:
            return "\n".join([*lines, "The confusion matrix is too large to print. It is in `confusion` (--json)."])
        names = [printable(str(label).lower() if isinstance(label, bool) else str(label)) for label in self.classes]
        table = [["observed \\ predicted", *names]]
        table += [
            [name, *(f"{count:,}" for count in counts)] for name, counts in zip(names, self.confusion, strict=True)
        ]
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        lines += ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
        return "\n".join(lines)


def measure_errors(observed: pa.Array, predicted: Array) -> tuple[int, float]:
    """A batch's rows, and the root of their summed squared errors."""
    given = plain_type(observed.type)
    errors = np.abs(from_keys(read_keys(observed, given).values, given) - predicted)
    largest = errors.max() or 1.0  # dividing by it keeps the squares in range
    return len(errors), float(largest * np.sqrt(np.square(errors / largest).sum()))


def total_errors(batches: Iterable[tuple[int, float]]) -> RegressionEvaluation:
    rows, length = 0, 0.0
    for batch_rows, batch_length in batches:
        rows, length = rows + batch_rows, math.hypot(length, batch_length)
    return RegressionEvaluation(rows, length / math.sqrt(max(rows, 1)))


def count_outcomes(observed: pa.Array, predicted: Array, target: Column) -> dict[Any, Array]:
    """For each level that a batch observes, how often each class is predicted."""
    positions, levels = read_levels(observed, target.type)
    _check_classes(len(levels), target)
    classes = len(target.levels or ())
    counts = np.bincount(positions.values * classes + predicted, minlength=len(levels) * classes)
    return dict(zip(levels.to_pylist(), counts.reshape(-1, classes), strict=True))


def total_outcomes(batches: Iterable[dict[Any, Array]], target: Column) -> ClassificationEvaluation:
    assert target.levels is not None
    known = target.levels.to_pylist()
    outcomes: dict[Any, Array] = defaultdict(lambda: np.zeros(len(known), np.int64))
    for batch in batches:
        for level, counts in batch.items():
            outcomes[level] += counts
        _check_classes(len(outcomes), target)
    levels = sorted({*known, *outcomes})
    confusion = np.zeros((len(levels), len(levels)), np.int64)
    confusion[:, [levels.index(level) for level in known]] = [outcomes[level] for level in levels]

    labels = Column(target.name, target.type, to_binary(levels) if target.is_text else to_arrow(np.array(levels)))
    values = labels.level_values()
    classes = spell(values) if target.is_text or pa.types.is_temporal(values.type) else values.to_pylist()
    rows = int(confusion.sum())
    accuracy, null_accuracy = (int(count) / max(rows, 1) for count in (confusion.trace(), confusion.sum(axis=1).max()))
    return ClassificationEvaluation(rows, classes, accuracy, null_accuracy, confusion.tolist())


def _check_classes(count: int, target: Column) -> None:
    if count > 2 * MAX_CLASSES:
        raise DataError(f"Target {target.name!r} has over {2 * MAX_CLASSES:,} values here. Is it the model's target?")
