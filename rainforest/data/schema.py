"""Columns as a model knows them, whichever of many Arrow types the files use."""

import json
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import nulls_of, to_arrow, values_of
from rainforest.data.keys import Keys, cast, from_keys, read_keys
from rainforest.runtime.arrays import Array

TEXT = pa.large_string()
BYTES = pa.large_binary()
VIEWS = (pa.string_view(), pa.binary_view())  # which Arrow cannot filter
INDEX_KEY = b"rainforest.index"


def storage_type(stored: pa.DataType) -> pa.DataType:
    """Without an extension's name, run-end encoding or a dictionary of views, which few of Arrow's functions take."""
    if isinstance(stored, pa.BaseExtensionType):
        return storage_type(stored.storage_type)
    if pa.types.is_dictionary(stored) and stored.value_type in VIEWS:
        return pa.dictionary(stored.index_type, plain_type(stored.value_type))
    return stored.value_type if pa.types.is_run_end_encoded(stored) else stored


def storage_of(array: pa.Array) -> pa.Array:
    if isinstance(array, pa.RunEndEncodedArray):
        import pyarrow.compute as pc

        return pc.run_end_decode(array)
    if isinstance(array, pa.DictionaryArray) and array.type.value_type in VIEWS:
        return array.cast(storage_type(array.type))
    return storage_of(array.storage) if isinstance(array, pa.ExtensionArray) else array


def with_index(schema: pa.Schema, names: list[str]) -> pa.Schema:
    return schema.with_metadata({INDEX_KEY: json.dumps({"index_columns": names})}) if names else schema


def index_columns(schema: pa.Schema) -> list[str]:
    """Those that pandas has stored for an index, here or in the data that `shard` copied."""
    with suppress(LookupError, TypeError, ValueError):
        stored = (schema.metadata or {}).get(b"pandas") or schema.metadata[INDEX_KEY]
        return [own for own in json.loads(stored)["index_columns"] if isinstance(own, str)]
    return []


def plain_type(stored: pa.DataType) -> pa.DataType | None:
    """The type in which values stored as `stored` are learned; None for lists, structs and the like."""
    types = pa.types
    if types.is_dictionary(stored):
        return plain_type(stored.value_type)
    if types.is_integer(stored) or (types.is_decimal(stored) and stored.scale == 0 and stored.precision <= 18):
        return stored if stored == pa.uint64() else pa.int64()
    if types.is_floating(stored) or types.is_decimal(stored):
        return pa.float32() if stored.bit_width <= 32 and types.is_floating(stored) else pa.float64()
    if stored in (pa.string(), pa.large_string(), pa.string_view()):
        return TEXT
    if stored in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(stored):
        return BYTES
    if types.is_timestamp(stored):
        return pa.timestamp(stored.unit, stored.tz and "UTC")
    if types.is_date(stored):
        return pa.date32()
    if types.is_time(stored) or types.is_duration(stored) or types.is_boolean(stored) or types.is_null(stored):
        return stored
    return None


def family(plain: pa.DataType | None) -> str:
    """What a column holds, in words. Only values of one family can be compared."""
    if plain is None:
        return "nested values"
    if pa.types.is_timestamp(plain):
        return "times with a zone" if plain.tz else "dates or times"
    tests = {
        "text": plain in (TEXT, BYTES),
        "booleans": pa.types.is_boolean(plain),
        "dates or times": pa.types.is_date(plain),
        "times of day": pa.types.is_time(plain),
        "durations": pa.types.is_duration(plain),
        "nothing": pa.types.is_null(plain),
    }
    return next((name for name, holds in tests.items() if holds), "numbers")


@dataclass(frozen=True)
class Column:
    """A feature or a target. A category or class is known by its position in `levels`."""

    name: str
    type: pa.DataType
    levels: pa.Array | None = None  # sorted: the bytes of text, or else keys. None if the values are ordered

    @property
    def has_two_levels(self) -> bool:
        return len(self.levels or ()) == 2

    @property
    def is_text(self) -> bool:
        return family(self.type) == "text"

    def values(self, keys: Array) -> pa.Array:
        """The values of these keys, in the column's type."""
        return to_arrow(from_keys(keys, self.type), self.type)

    def level_values(self) -> pa.Array:
        assert self.levels is not None
        return self.levels.cast(self.type) if self.is_text else self.values(values_of(self.levels))

    def level_names(self) -> list[str]:
        return spell(self.level_values())


def spell(values: pa.Array) -> list[str]:
    """Values as text that tells any two apart."""
    if values.type == BYTES:
        return [value.decode(errors="backslashreplace") for value in values.to_pylist()]
    if pa.types.is_integer(values.type):  # Arrow's first cast imports much
        return list(map(str, values.to_pylist()))
    if pa.types.is_duration(values.type):
        return [f"{ticks} {values.type.unit}" for ticks in values_of(values).tolist()]
    if pa.types.is_timestamp(values.type):
        times = values_of(values).view(f"datetime64[{values.type.unit}]")
        return np.datetime_as_string(times, "auto", "UTC" if values.type.tz else "naive", "unsafe").tolist()
    return values.cast(TEXT).to_pylist()


def read_levels(array: pa.Array, arrow_type: pa.DataType) -> tuple[Keys, pa.Array]:
    """The levels that occur in an array, in no order, and each row's position among them."""
    if family(arrow_type) != "text":
        keys = read_keys(array, arrow_type)
        array = to_arrow(keys.values.astype(np.int64), nulls=keys.missing)
    elif not pa.types.is_dictionary(array.type) or array.dictionary.null_count:
        array = cast(array, BYTES)
    array = array.dictionary_encode()
    positions, missing = values_of(array.indices), nulls_of(array.indices)
    occurs = np.zeros(len(array.dictionary), bool)  # a stored dictionary may hold levels of other rows
    occurs[positions if missing is None else positions[~missing]] = True
    levels = cast(array.dictionary, BYTES if family(arrow_type) == "text" else pa.int64()).filter(to_arrow(occurs))
    return translate(Keys(positions, missing), np.cumsum(occurs, dtype=np.int32) - 1), levels


def translate(positions: Keys, table: Array) -> Keys:
    """Look each position up in a table of new ones."""
    if len(table) == 0:
        return Keys(np.zeros(len(positions.values), np.int32), positions.missing)
    return Keys(table.astype(np.int32, copy=False).take(positions.values, mode="clip"), positions.missing)


def merge_levels(parts: list[pa.Array]) -> tuple[pa.Array, list[Array]]:
    """All levels, and for each part the positions of its levels among them."""
    encoded = pa.concat_arrays(parts).dictionary_encode()
    ends = np.cumsum([len(part) for part in parts])
    return encoded.dictionary, np.split(values_of(encoded.indices), ends[:-1])
