"""The look at all drafts that precedes encoding: a sample of each ordered column, and its values if they are few."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numba import int64, uint64

from rainforest.data.blocks import Stored
from rainforest.data.drafts import Draft
from rainforest.runtime.arrays import Array, allocate
from rainforest.runtime.hashing import GOLDEN, draws
from rainforest.runtime.jit import kernel
from rainforest.runtime.store import Store

FEW_VALUES = 1024
TABLE_BITS = 13
HEAD_ROWS = 256


@dataclass(frozen=True)
class Survey:
    """Keys of one column, missing values aside."""

    sample: Array  # in the order of the rows
    distinct: Array | None  # None if there are more than FEW_VALUES

    def sorted_sample(self) -> Array:
        return np.sort(self.sample).astype(np.int64, copy=False)


def survey_draft(store: Store, sampled: tuple[Stored, Array], columns: list[int]) -> list[Survey]:
    """Task: survey some columns of a draft, given the rows of its that the sample has."""
    stored, rows = sampled
    draft: Draft = store.get(stored.key("draft"))
    surveys = []
    for keys, missing in map(draft.keys, columns):
        if missing is None:
            surveys.append(Survey(keys[rows], few_values(keys)))
        else:
            surveys.append(Survey(keys[rows[~missing[rows]]], few_values(keys[~missing])))
    return surveys


def combine(by_draft: Iterable[list[Survey]], sample_size: int) -> Iterator[Survey]:
    """Each column's survey, from those of the drafts. Its distinct keys are sorted."""
    samples: dict[int, Array] = {}
    filled: Counter[int] = Counter()
    distinct: dict[int, Array | None] = defaultdict(lambda: np.empty(0, np.int64))
    for surveys in by_draft:
        for column, survey in enumerate(surveys):
            if column not in samples:
                samples[column] = allocate((sample_size,), survey.sample.dtype)
            samples[column][filled[column] : filled[column] + len(survey.sample)] = survey.sample
            filled[column] += len(survey.sample)
            known, new = distinct[column], survey.distinct
            distinct[column] = None if known is None or new is None else few_values(np.concatenate([known, new]))
    for column, values in distinct.items():
        yield Survey(samples.pop(column)[: filled[column]], None if values is None else np.sort(values))


def sample_rows(firsts: Array, size: int, seed: int) -> list[Array]:
    """For blocks that start at these row numbers, each one's rows in a sample: one from each of `size` equal runs.

    The choice is a hash of the seed and the run's number, so the cut into blocks does not change it.
    """
    rows = int(firsts[-1])
    runs = np.arange(min(size, rows) + 1)
    starts = runs * rows // max(len(runs) - 1, 1)
    chosen = starts[:-1] + draws(runs[1:], seed) % np.diff(starts)
    by_block = np.split(chosen, np.searchsorted(chosen, firsts[1:-1]))
    return [(numbers - first).astype(np.uint32) for numbers, first in zip(by_block, firsts[:-1], strict=True)]


def few_values(keys: Array) -> Array | None:
    """The distinct keys; None if there are more than FEW_VALUES."""
    if len(keys) == 0:
        return np.empty(0, np.int64)
    if _ends(keys[:HEAD_ROWS]) and (ends := _ends(keys)):
        return np.array(ends, np.int64)
    found = np.empty(FEW_VALUES + 1, np.int64)
    count = _find_few_values(keys, np.full(1 << TABLE_BITS, keys[0], np.int64), found)
    return found[:count].copy() if count <= FEW_VALUES else None


def _ends(keys: Array) -> list[int]:
    """The least and the greatest, if no key can lie between them, as in a column of flags."""
    low, high = int(keys.min()), int(keys.max())
    return list(range(low, high + 1)) if high - low <= 1 else []


@kernel
def _find_few_values(keys: Array, table: Array, found: Array) -> int:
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
