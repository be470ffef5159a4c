"""Drafts: the rows of a block as keys, before the codes are known. Making them is the one read of the shards."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rainforest.data.blocks import Stored
from rainforest.data.buffers import nulls_of, to_arrow, values_of
from rainforest.data.census import Census
from rainforest.data.keys import Keys, cast, read_keys
from rainforest.data.roles import Field, Roles
from rainforest.data.schema import Column, merge_levels, read_levels, translate
from rainforest.data.sources.pieces import Batch, Piece
from rainforest.data.vocabulary import hashes, spelling
from rainforest.errors import DataError
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.store import Store

MAX_LEVEL_BYTES = 1 << 20


class Draft(NamedTuple):
    """Columns are numbered as the features are, with the target last. A category's key is a position in the
    draft's own levels."""

    narrow: Array  # int32 keys of features, columns x rows
    wide: Array  # int64 keys of features
    tiny: dict[int, Array]  # the features that are in neither. They have few values, so no block keeps their keys
    target: Array
    slots: Array  # each feature's row in `narrow`, or ~row in `wide`
    missing: dict[int, Array]
    levels: dict[int, pa.Array]
    weights: Array | None
    queries: Array | None

    def keys(self, column: int) -> Keys:
        if column == len(self.slots):
            return Keys(self.target)
        if column in self.tiny:
            return Keys(self.tiny[column].astype(np.int32), self.missing.get(column))
        slot = self.slots[column]
        return Keys(self.narrow[slot] if slot >= 0 else self.wide[~slot], self.missing.get(column))


def assign_slots(narrow: Array, wide: Array) -> Array:
    """Number the narrow columns 0, 1, ... and the wide ones ~0, ~1, ..."""
    return np.where(narrow, np.cumsum(narrow) - 1, ~(np.cumsum(wide) - 1))


def read_piece(
    store: Store, numbered: tuple[int, Piece], roles: Roles, check: Callable[[Draft, Census], None]
) -> Census:
    """Task: store the usable rows of a piece as drafts. `check` may refuse each, long before all are read."""
    number, piece = numbered
    census = Census()
    usable = (_usable_rows(batch, roles, census) for batch in piece.read(store, roles.names))
    for batches in _gathered(usable, piece.batch_rows):
        stored = Stored(store.site, f"{number}-{len(census.drafts)}", sum(batch.rows for batch in batches))
        check(draft := _to_draft(batches, roles, census), census)
        store.put(stored.key("draft"), draft)
        del draft
        census.drafts.append(stored)
        batches.clear()
    return census


def levels_of(store: Store, draft: Stored, columns: list[int]) -> list[pa.Array]:
    """Task: the levels that a draft has in these columns."""
    levels = store.get(draft.key("draft")).levels
    return [pa.concat_arrays([levels[column]]) for column in columns]  # copies, which let go of the draft


def read_weights(batch: Batch, name: str) -> Array:
    with batch.column(name) as array:
        array = array.cast(pa.float64(), safe=False) if pa.types.is_integer(array.type) else cast(array, pa.float64())
    weights = values_of(array)
    if array.null_count or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError(
            f"Weight column {name!r} of {batch.origin} has a negative, missing or infinite value. "
            "Give each row a weight of 0 or more."
        )
    return weights


def read_queries(batch: Batch, query: Column) -> Array:
    """A hash of each row's query."""
    with batch.column(query.name) as array:
        positions, levels = read_levels(array, query.type)
    if positions.missing is not None and positions.missing.any():
        raise DataError(
            f"Query column {query.name!r} of {batch.origin} has missing values. "
            "Fill them, or leave those rows out with where."
        )
    return hashes(levels).view(np.int64).take(positions.values)


def labelled_rows(batch: Batch, name: str, arrow_type: pa.DataType) -> Array:
    """Which rows have a target. An infinite one is refused."""
    with batch.column(name) as array:
        if not pa.types.is_floating(arrow_type):
            if array.null_count == 0 and not pa.types.is_dictionary(array.type):
                return np.ones(batch.rows, bool)
            return ~values_of(array.is_null())
        array = cast(array, arrow_type)
    values, nulls = values_of(array), nulls_of(array)
    labelled = ~np.isnan(values) if nulls is None else ~(np.isnan(values) | nulls)
    if (np.isinf(values) & labelled).any():
        raise DataError(f"Target {name!r} of {batch.origin} has an infinite value. Make it null, or drop the row.")
    return labelled


def _usable_rows(batch: Batch, roles: Roles, census: Census) -> Batch:
    census.rows_read += batch.rows
    usable = labelled_rows(batch, roles.target.name, roles.target.type)
    if roles.weight is not None:
        usable &= read_weights(batch, roles.weight) > 0
    return batch if usable.all() else batch.where(to_arrow(usable))


def _gathered(batches: Iterator[Batch], rows: int) -> Iterator[list[Batch]]:
    """Consecutive batches, up to `rows` rows at a time."""
    group: list[Batch] = []
    held = 0
    for batch in batches:
        if held + batch.rows > rows:
            yield group
            group, held = [], 0
        if batch.rows:
            group.append(batch)
            held += batch.rows
    if group:
        yield group


def _to_draft(batches: list[Batch], roles: Roles, census: Census) -> Draft:
    rows = sum(batch.rows for batch in batches)
    tiny = {at: allocate((rows,), field.tiny) for at, field in enumerate(roles.features) if field.tiny is not None}
    narrow = np.array([field.narrow and field.tiny is None for field in roles.features])
    wide = np.array([not field.narrow for field in roles.features])
    weights = None if roles.weight is None else np.concatenate([read_weights(b, roles.weight) for b in batches])
    draft = Draft(
        allocate((narrow.sum(), rows), np.int32),
        allocate((wide.sum(), rows), np.int64),
        tiny,
        allocate((rows,), np.int32 if roles.target.narrow else np.int64),
        assign_slots(narrow, wide),
        {},
        {},
        weights,
        None if roles.query is None else np.concatenate([read_queries(batch, roles.query) for batch in batches]),
    )
    for column, field in enumerate([*roles.features, roles.target]):
        parts, found = _read_column(batches, field)
        out = tiny[column] if column in tiny else draft.keys(column).values
        np.concatenate([keys.values for keys in parts], out=out)
        if any(keys.missing is not None for keys in parts):
            masks = [np.zeros(len(keys.values), bool) if keys.missing is None else keys.missing for keys in parts]
            draft.missing[column] = np.concatenate(masks)
        if found is not None:
            draft.levels[column] = found
            census.add_levels(column, found, rows - int(np.count_nonzero(draft.missing.get(column, 0))))
    if weights is not None:
        census.add_weights(float(weights.min()), float(weights.max()))
    return draft


def _read_column(batches: list[Batch], field: Field) -> tuple[list[Keys], pa.Array | None]:
    """The keys in each batch and, if they are positions, the levels."""
    parts, found = [], []
    for batch in batches:
        with batch.column(field.name) as array:
            if field.categorical:
                positions, levels = read_levels(array, field.type)
                _check_lengths(levels, field.name, batch.origin)
                parts.append(positions)
                found.append(levels)
            else:
                parts.append(read_keys(array, field.type))
    if len(found) <= 1:
        return parts, found[0] if found else None
    levels, tables = merge_levels(found)
    return list(map(translate, parts, tables, strict=True)), levels


def _check_lengths(levels: pa.Array, name: str, origin: str) -> None:
    if levels.nbytes > MAX_LEVEL_BYTES and np.diff(spelling(levels).starts).max() > MAX_LEVEL_BYTES:
        raise DataError(
            f"Column {name!r} of {origin} has a value of over {MAX_LEVEL_BYTES >> 20} MiB, the limit for a category. "
            "Shorten it, or leave the column out with ignore (--ignore)."
        )
