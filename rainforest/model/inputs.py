"""New data in a model's terms. It may store a column in another type than the training data did."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import numpy_type, to_arrow
from rainforest.data.drafts import labelled_rows, read_queries
from rainforest.data.keys import HIGHEST_KEY, Keys, from_keys, read_keys, tick_of, to_keys
from rainforest.data.schema import Column, family, plain_type, read_levels, translate
from rainforest.data.sources.pieces import Batch
from rainforest.data.sources.source import Source
from rainforest.data.vocabulary import Vocabulary
from rainforest.errors import DataError, nearest
from rainforest.model.branching import Inputs
from rainforest.model.header import Header
from rainforest.model.walking import inputs_of
from rainforest.runtime.arrays import Array


class InputReader:
    """Reads only the columns that a model tests."""

    def __init__(self, header: Header) -> None:
        self._columns = [header.features[number] for number in header.shape.tested]
        self.vocabularies = [None if own.levels is None else Vocabulary.of(own.levels) for own in self._columns]

    def __call__(self, batch: Batch) -> Inputs:
        def keys_of(at: int, room: Array) -> Keys:
            with batch.column(self._columns[at].name) as array:
                return comparable_keys(array, self._columns[at], self.vocabularies[at], room)

        return inputs_of(batch.rows, len(self._columns), keys_of)


class Observed(NamedTuple):
    """The target in some rows."""

    values: Array  # numbers, or positions among the levels
    levels: list[Any] | None = None
    queries: Array | None = None


def only_labelled(batch: Batch, target: Column) -> Batch:
    labelled = labelled_rows(batch, target.name, plain_type(batch.columns[target.name].type))
    return batch if labelled.all() else batch.where(to_arrow(labelled))


def observe(batch: Batch, target: Column, query: Column | None) -> Observed:
    with batch.column(target.name) as array:
        if target.levels is not None:
            positions, levels = read_levels(array, target.type)
            return Observed(positions.values, levels.to_pylist())
        given = plain_type(array.type)
        numbers = from_keys(read_keys(array, given).values, given).astype(np.float64)
    return Observed(numbers, queries=read_queries(batch, query) if query else None)


def reader_bytes(header: Header) -> int:
    return 16 * sum(len(column.levels or ()) for column in header.features)


def check_columns(source: Source, columns: list[Column]) -> None:
    """Refuse data that lacks one of these columns, or holds another kind of value in it."""
    names, needed = set(source.names), {column.name for column in columns}
    for column in columns:
        if column.name not in names:
            hint = source.unnamed or nearest(column.name, [name for name in source.names if name not in needed])
            raise DataError(
                f"There is no column {column.name!r} in {source.origin}, and the model needs it. "
                f"Add or rename it. {hint}".rstrip()
            )
        learned = family(column.type)
        for holds, origin in source.families(column.name, learned).items():
            if learned not in (holds, "nothing"):
                raise DataError(
                    f"Column {column.name!r} of {origin} holds {holds}, but the model learned it as {learned}. "
                    "Convert the column."
                )


def comparable_keys(array: pa.Array, column: Column, vocabulary: Vocabulary | None, room: Array | None = None) -> Keys:
    """Keys that compare with the column's thresholds just as the array's values do; for categories, positions."""
    if vocabulary is not None:
        positions, levels = read_levels(array, column.type)
        return translate(positions, vocabulary.find(levels))
    given = array.type if array.type == column.type else plain_type(array.type)
    keys = read_keys(array, given, room)
    if given == column.type or pa.types.is_null(given):
        return keys
    values = from_keys(keys.values, given)
    if family(column.type) == "numbers":
        return Keys(to_keys(_round_up(values, numpy_type(column.type))), keys.missing)
    return Keys(_convert_ticks(values.astype(np.int64), tick_of(given), tick_of(column.type)), keys.missing)


def _round_up(values: Array, dtype: np.dtype) -> Array:
    """The least values of `dtype` that are no less, or else its greatest: x <= t just when x, rounded up, is."""
    if dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore", under="ignore"):
            nearest = values.astype(dtype)
            return np.where(nearest < values, np.nextafter(nearest, dtype.type(np.inf)), nearest)
    limits = np.iinfo(dtype)
    if values.dtype.kind != "f":
        return np.clip(values, 0, HIGHEST_KEY).astype(dtype)  # the range that int64 and uint64 share
    with np.errstate(invalid="ignore"):
        whole = np.ceil(values.astype(np.float64))
        return np.where(whole >= limits.max, dtype.type(limits.max), np.maximum(whole, limits.min).astype(dtype))


def _convert_ticks(ticks: Array, given: int, wanted: int) -> Array:
    if given <= wanted:
        whole, rest = np.divmod(ticks, wanted // given)
        return whole + (rest > 0)
    factor = given // wanted
    return np.clip(ticks, -(HIGHEST_KEY // factor), HIGHEST_KEY // factor) * factor
