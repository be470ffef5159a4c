"""The look at all drafts that precedes encoding: a sample of each ordered column, and its values if they are few."""

from dataclasses import dataclass

import numpy as np
from numba import int64, uint64

from rainforest.data.drafts import Draft
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import kernel
from rainforest.runtime.store import Store

FEW_VALUES = 1024
TABLE_BITS = 13
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 / phi: multiplying by it scatters neighbouring numbers


@dataclass(frozen=True)
class Survey:
    """Keys of one column, missing values aside."""

    sample: Array
    distinct: Array | None  # None if there are more than FEW_VALUES


def survey_draft(store: Store, columns: list[int], sampled: tuple[str, Array]) -> list[Survey]:
    """Task: survey some columns of a draft, given the rows of its that the sample has."""
    name, rows = sampled
    draft: Draft = store.get(f"draft-{name}")
    surveys = []
    for keys, missing in map(draft.keys, columns):
        if missing is None:
            surveys.append(Survey(keys[rows], _distinct(keys)))
        else:
            surveys.append(Survey(keys[rows[~missing[rows]]], _distinct(keys[~missing])))
    return surveys


def combine(surveys: tuple[Survey, ...]) -> Survey:
    """One column's survey, sorted, from those of its drafts."""
    sample = np.sort(np.concatenate([survey.sample for survey in surveys])).astype(np.int64)
    parts = [survey.distinct for survey in surveys if survey.distinct is not None]
    distinct = _distinct(np.concatenate(parts)) if len(parts) == len(surveys) else None
    return Survey(sample, None if distinct is None else np.sort(distinct))


def sample_rows(firsts: Array, size: int, seed: int) -> list[Array]:
    """For blocks that start at these row numbers, each one's rows in a sample: one from each of `size` equal runs.

    The choice is a hash of the seed and the run's number, so the cut into blocks does not change it.
    """
    rows = int(firsts[-1])
    runs = np.arange(min(size, rows) + 1)
    starts = runs * rows // max(len(runs) - 1, 1)
    draws = _scramble(_scramble(np.array([seed], np.uint64)) + runs[1:].astype(np.uint64))
    chosen = starts[:-1] + (draws >> np.uint64(1)).astype(np.int64) % np.diff(starts)
    by_block = np.split(chosen, np.searchsorted(chosen, firsts[1:-1]))
    return [(numbers - first).astype(np.uint32) for numbers, first in zip(by_block, firsts[:-1], strict=True)]


def _scramble(numbers: Array) -> Array:
    for _ in range(3):
        numbers = (numbers + np.uint64(1)) * GOLDEN
        numbers ^= numbers >> np.uint64(32)
    return numbers


def _distinct(keys: Array) -> Array | None:
    if len(keys) == 0:
        return np.empty(0, np.int64)
    found = np.empty(FEW_VALUES + 1, np.int64)
    count = _find_distinct(keys, np.full(1 << TABLE_BITS, keys[0], np.int64), found)
    return found[:count] if count <= FEW_VALUES else None


@kernel
def _find_distinct(keys: Array, table: Array, found: Array) -> int:
    """Write distinct keys to `found` until it is full. In the hash table, the first key marks a free slot."""
    found[0] = free = keys[0]
    count = 1
    for row in range(len(keys)):
        key = int64(keys[row])
        slot = (uint64(key) * GOLDEN) >> uint64(64 - TABLE_BITS)
        while table[slot] != key and key != free:
            if table[slot] == free:
                table[slot] = found[count] = key
                count += 1
                if count == len(found):
                    return count
            else:
                slot = (slot + uint64(1)) & uint64(len(table) - 1)
    return count
