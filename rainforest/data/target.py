"""Whether a target holds classes or numbers."""

import numpy as np

from rainforest.data.buffers import to_arrow
from rainforest.data.keys import from_keys
from rainforest.data.schema import Column, family
from rainforest.data.survey import FEW_VALUES, Survey
from rainforest.errors import DataError
from rainforest.runtime.arrays import Array

MAX_CLASSES = FEW_VALUES
MAX_AMBIGUOUS_VALUES = 100


def settle_target(column: Column, survey: Survey | None, task: str, origin: str) -> Column:
    """The target, with levels if it holds classes."""
    distinct = survey.distinct if survey else None
    subject = f"Target {column.name!r} of {origin}"
    holds = "categories" if column.levels is not None else family(column.type)
    if task == "auto":
        task = _guess_task(column, distinct, subject) if holds == "numbers" else "classification"
    if task == "regression":
        if holds not in ("numbers", "booleans"):
            raise DataError(f"{subject} holds {holds}, but regression needs numbers. Convert it, or classify.")
        return column
    levels = column.levels if distinct is None else to_arrow(distinct)
    if levels is None or len(levels) > MAX_CLASSES:
        raise too_many_classes(column.name, origin)
    return Column(column.name, column.type, levels)


def too_many_classes(name: str, origin: str) -> DataError:
    return DataError(
        f"Target {name!r} of {origin} has more than {MAX_CLASSES:,} values, the limit for classes. "
        "Group them, or use task regression on numbers."
    )


def _guess_task(column: Column, distinct: Array | None, subject: str) -> str:
    if distinct is None or len(distinct) > MAX_AMBIGUOUS_VALUES:
        return "regression"
    values = from_keys(distinct, column.type)
    whole = values.dtype.kind != "f" or (values == np.floor(values)).all()
    if whole and len(distinct) > 2:
        raise DataError(
            f"{subject} has {len(distinct)} whole numbers, which could be classes or amounts. "
            "Set task (--task) to classification or regression."
        )
    return "classification" if whole or len(distinct) == 2 else "regression"
