"""Arrow to NumPy and back, by their buffers.

pyarrow's own conversions turn integers with nulls into floats, and import pandas, which takes longer than a small job.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from rainforest.runtime.arrays import Array, offsets


def numpy_type(arrow_type: pa.DataType) -> np.dtype:
    """The NumPy type of a fixed-width Arrow type. Times are their counts of ticks."""
    if pa.types.is_boolean(arrow_type):
        return np.dtype(bool)
    kind = "f" if pa.types.is_floating(arrow_type) else "u" if pa.types.is_unsigned_integer(arrow_type) else "i"
    return np.dtype(f"{kind}{arrow_type.byte_width}")


def values_of(array: pa.Array) -> Array:
    """A view of a fixed-width array's values. Those under nulls are arbitrary."""
    dtype = numpy_type(array.type)
    if len(array) == 0:
        return np.empty(0, dtype)
    if dtype == np.bool_:
        return _unpack(array.buffers()[1], array)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def nulls_of(array: pa.Array) -> Array | None:
    """Which values are null; None if none is."""
    return ~_unpack(array.buffers()[0], array) if array.null_count else None


def to_arrow(values: Array, arrow_type: pa.DataType | None = None, nulls: Array | None = None) -> pa.Array:
    """A NumPy array of numbers or booleans as an Arrow array."""
    data = _pack(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if nulls is None else _pack(~nulls)
    return pa.Array.from_buffers(arrow_type or pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def to_binary(texts: Sequence[bytes]) -> pa.Array:
    ends = pa.py_buffer(offsets([len(text) for text in texts]))
    return pa.Array.from_buffers(pa.large_binary(), len(texts), [None, ends, pa.py_buffer(b"".join(texts))])


def to_text(texts: Sequence[str]) -> pa.Array:
    return to_binary([text.encode() for text in texts]).cast(pa.string())


def to_lists(starts: Array, items: pa.Array, nulls: Array | None = None) -> pa.Array:
    """List i holds items[starts[i]:starts[i + 1]]."""
    mask = None if nulls is None else to_arrow(nulls)
    return pa.ListArray.from_arrays(to_arrow(starts.astype(np.int32)), items, mask=mask)


def _unpack(bitmap: pa.Buffer, array: pa.Array) -> Array:
    first_byte, first_bit = divmod(array.offset, 8)
    packed = np.frombuffer(bitmap, np.uint8, offset=first_byte)
    return np.unpackbits(packed, count=first_bit + len(array), bitorder="little")[first_bit:].view(bool)


def _pack(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))
