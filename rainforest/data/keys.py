"""Keys: signed integers that sort as a column's values do, and lose nothing.

Every number and time becomes a key on the way in, so the engine compares only integers. A key is in its column's
own precision: 2**53 and 2**53 + 1 stay apart, and so do neighbouring floats.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import nulls_of, numpy_type, values_of
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.jit import kernel

LOWEST_KEY = -(2**63)
HIGHEST_KEY = 2**63 - 1
FLOAT_BITS = {4: (np.int32, 2**31 - 1, 0xFF << 23), 8: (np.int64, HIGHEST_KEY, 0x7FF << 52)}  # a mask, and infinity
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class Keys(NamedTuple):
    values: Array  # arbitrary where missing
    missing: Array | None = None  # None if no value is


def cast(array: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    """The same values in another type. Arrow raises if one does not fit."""
    if array.type == arrow_type:
        return array
    if pa.types.is_dictionary(array.type):
        return cast(array.dictionary_decode(), arrow_type)
    if pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # Arrow's direct cast misses the nearest double
    elif pa.types.is_floating(array.type) and not pa.types.is_floating(arrow_type):
        import pyarrow.compute as pc

        array = pc.if_else(array.is_nan(), pa.nulls(len(array), array.type), array)
    return array.cast(arrow_type)


def read_keys(array: pa.Array, arrow_type: pa.DataType, room: Array | None = None) -> Keys:
    """The keys of an array as a column of `arrow_type`. NaN and null are missing. Those of floats go in `room`."""
    if array.null_count == len(array):
        return Keys(np.zeros(len(array), np.int32), np.ones(len(array), bool))
    has_same_keys = array.type == arrow_type or (pa.types.is_signed_integer(array.type) and arrow_type == pa.int64())
    array = array if has_same_keys else cast(array, arrow_type)
    values, missing = values_of(array), nulls_of(array)
    if values.dtype.kind != "f":
        return Keys(to_keys(values), missing)
    keys, has_nans = _float_keys(values, room)
    if has_nans:
        missing = np.isnan(values) if missing is None else missing | np.isnan(values)
    return Keys(keys, missing)


def to_keys(values: Array) -> Array:
    if values.dtype.kind == "f":
        return _float_keys(values)[0]
    if values.dtype == np.uint64:
        return values.view(np.int64) ^ LOWEST_KEY
    return values.view(np.int8) if values.dtype == np.bool_ else values


def from_keys(keys: Array, arrow_type: pa.DataType) -> Array:
    """The values that these keys stand for. Times come as ticks."""
    dtype = numpy_type(arrow_type)
    if dtype.kind == "f":
        bits = keys.astype(f"i{dtype.itemsize}")
        return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits).view(dtype)
    if dtype == np.uint64:
        return (keys.astype(np.int64) ^ LOWEST_KEY).view(dtype)
    return keys.astype(dtype)


def tick_of(time_type: pa.DataType) -> int:
    """The nanoseconds between two neighbouring keys."""
    return 86_400 * NANOSECONDS["s"] if pa.types.is_date(time_type) else NANOSECONDS[time_type.unit]


def midpoints(left: Array, right: Array, arrow_type: pa.DataType) -> Array:
    """The keys of the values halfway between two others, with left <= midpoint < right."""
    if not pa.types.is_floating(arrow_type):
        return (left >> 1) + (right >> 1) + (left & right & 1)
    low, high = from_keys(left, arrow_type), from_keys(right, arrow_type)
    with np.errstate(invalid="ignore", under="ignore"):
        middle = low / 2 + high / 2
    return to_keys(np.where((low <= middle) & (middle < high), middle, low)).astype(np.int64)


def _float_keys(values: Array, room: Array | None = None) -> tuple[Array, bool]:
    """With whether any value is NaN."""
    whole, sizes, infinity = FLOAT_BITS[values.itemsize]
    bits, keys = np.ascontiguousarray(values).view(whole), allocate(values.shape, whole) if room is None else room
    bits.flags.writeable = False  # as Arrow's are, so that one kernel serves both
    return keys, _mirror_negatives(bits, sizes, infinity, keys)


@kernel
def _mirror_negatives(bits: Array, sizes: int, infinity: int, out: Array) -> bool:
    """Write integers in the order of the floats that have these bits, with one zero. Returns whether any is NaN."""
    has_nans = False
    for at in range(len(bits)):
        size = bits[at] & sizes
        out[at] = ~size if (bits[at] < 0) & (size > 0) else size
        has_nans |= size > infinity
    return has_nans
