"""The bins of `ss`. Each function takes a column's sorted keys, and gives the first key of each bin but the first."""

import math

import numpy as np
import pyarrow as pa

from rainforest.data.keys import from_keys, midpoints
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel

FIRST_LENGTH, MOST_DOUBLINGS = 1e-8, 1050


def quantile_edges(keys: Array, bins: int, arrow_type: pa.DataType) -> Array:
    """Of about equal population."""
    ends = np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(keys))
    if len(ends) > bins:
        # A value that fills more than a bin counts as one bin, which leaves the others for the rest.
        counts = np.diff(ends, prepend=0)
        while counts.max() > (full := -(-counts.sum() // bins)):
            counts = np.minimum(counts, full)
        filled = np.cumsum(counts)
        ends = ends[np.unique(np.searchsorted(filled, -(-filled[-1] * np.arange(1, bins + 1) // bins)))]
    return _edges(keys, ends[:-1], arrow_type)


def mcrank_edges(keys: Array, bins: int, arrow_type: pa.DataType) -> Array:
    """Of equal length, and only where there are values (Li, Burges and Wu 2007). A bin opens at the least value that
    is not yet covered, and the length is the shortest, among doublings of a tiny one, with which the bins suffice."""
    values, starts = np.nan_to_num(from_keys(keys, arrow_type)).astype(np.float64), np.empty(bins + 1, np.int64)
    low, high = -MOST_DOUBLINGS, MOST_DOUBLINGS
    while low < high:
        middle = (low + high) // 2
        fits = _open_bins(values, math.ldexp(FIRST_LENGTH, middle), starts) <= bins
        low, high = (low, middle) if fits else (middle + 1, high)
    return _edges(keys, starts[1 : min(_open_bins(values, math.ldexp(FIRST_LENGTH, low), starts), bins)], arrow_type)


@kernel
def _open_bins(values: Array, length: float, starts: Array) -> int:
    """Write the position at which each bin opens, until there is no more room. Returns how many it wrote."""
    opened = 0
    for at in range(len(values)):
        if opened == 0 or values[at] - values[starts[opened - 1]] > length:
            starts[opened] = at
            opened += 1
            if opened == len(starts):
                break
    return opened


def _edges(keys: Array, starts: Array, arrow_type: pa.DataType) -> Array:
    return midpoints(keys[starts - 1], keys[starts], arrow_type) + 1
