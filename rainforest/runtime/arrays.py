"""Small helpers for NumPy arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from rainforest.runtime.memory import SHED_STEP, breathe

type Array = npt.NDArray[Any]
Record = Any  # an item of a structured array, whose fields kernels read and write by name

CACHE_LINE = 64


def allocate(shape: tuple[int, ...], dtype: npt.DTypeLike) -> Array:
    """Like `np.empty`, from Arrow's pool. That reuses freed memory, where the system's allocator gives arrays of a
    block's size back at once and must fault each page in again."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size >= SHED_STEP:
        breathe()
    return np.ndarray(shape, dtype, pa.allocate_buffer(size))


def allocate_scattered(shape: tuple[int, ...], dtype: npt.DTypeLike) -> Array:
    """For an array that is read in no order. NumPy asks the system for huge pages, which make that much quicker."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


def joined(parts: list[Array]) -> Array:
    """The parts as one array. This empties the list, to let go of them."""
    whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
    parts.clear()
    return whole


def join_records(parts: Sequence[Array]) -> Array:
    """NumPy itself would copy them field by field."""
    whole = allocate((sum(map(len, parts)),), parts[0].dtype)
    np.concatenate([part.view(np.uint8) for part in parts], out=whole.view(np.uint8))
    return whole


def offsets(sizes: Any) -> Array:
    """Where runs of these sizes start when laid end to end, and last where they all stop."""
    result = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=result[1:])
    return result


def runs(starts: Array, stops: Array) -> Array:
    """The ranges start..stop, one after another."""
    sizes = stops - starts
    at = offsets(sizes)
    return np.arange(at[-1]) + np.repeat(starts - at[:-1], sizes)


def batches(costs: Any, budget: float) -> list[slice]:
    """Cut a sequence into slices whose costs fit the budget. An item that is too costly stands alone."""
    spent = offsets(costs)
    cuts = [0]
    while cuts[-1] < len(costs):
        fitting = int(np.searchsorted(spent, spent[cuts[-1]] + budget, "right")) - 1
        cuts.append(max(fitting, cuts[-1] + 1))
    return list(map(slice, cuts, cuts[1:], strict=False))
