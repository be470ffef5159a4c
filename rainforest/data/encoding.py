"""From drafts to blocks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rainforest.data.binning import mcrank_edges, quantile_edges
from rainforest.data.blocks import Block, Stored
from rainforest.data.codebook import (
    LAST_CODE,
    Codebook,
    encode,
    list_segments,
    spread_segments,
)
from rainforest.data.drafts import Draft, assign_slots
from rainforest.data.folds import Folds
from rainforest.data.keys import LOWEST_KEY, Keys, from_keys
from rainforest.data.schema import Column, translate
from rainforest.data.survey import Survey
from rainforest.data.vocabulary import Vocabulary
from rainforest.runtime.arrays import Array, allocate, offsets
from rainforest.runtime.hashing import fingerprint
from rainforest.runtime.store import Store


class Coding(NamedTuple):
    """How one column is encoded."""

    segments: Array
    listed: bool
    binned: bool = False


def listed_levels(levels: int) -> Coding:
    """The coding of positions among so many categories. Past the last code, several share one."""
    positions = np.arange(max(levels, 1))
    if len(positions) <= LAST_CODE:
        return Coding(list_segments(positions), listed=True)
    return Coding(spread_segments(positions), listed=False)


def choose_coding(
    arrow_type: pa.DataType, survey: Survey, bins: int | None = None, binning: str | None = None
) -> Coding:
    """The coding of an ordered column. With `bins`, it gets no more codes than that."""
    if survey.distinct is not None and len(survey.distinct) <= (bins or LAST_CODE):
        return Coding(list_segments(survey.distinct if len(survey.distinct) else np.zeros(1)), listed=True)
    if bins:
        edges = (mcrank_edges if binning == "mcrank" else quantile_edges)(survey.sorted_sample(), bins, arrow_type)
        return Coding(list_segments(np.append(LOWEST_KEY, edges)), listed=True, binned=True)
    return Coding(spread_segments(survey.sorted_sample()), listed=False)


def make_codebook(features: list[Column], codings: list[Coding], narrow: Array) -> Codebook:
    listed = np.array([coding.listed for coding in codings], bool)
    return Codebook(
        np.concatenate([coding.segments for coding in codings], dtype=codings[0].segments.dtype),
        offsets([len(coding.segments) for coding in codings]),
        listed,
        np.array([coding.binned for coding in codings], bool),
        np.array([column.levels is not None for column in features], bool),
        assign_slots(narrow & ~listed, ~narrow & ~listed),
    )


@dataclass(frozen=True)
class Recipe:
    """What turns any draft of a run into a block."""

    sources: Array  # each feature's column in the drafts
    book: Codebook
    vocabularies: dict[int, Vocabulary]  # by column in the drafts
    target: Column
    class_segments: Array | None  # None for regression
    weighted: bool
    fingerprinted: bool
    folds: Folds | None
    numbered: bool  # whether rows keep their numbers
    seed: int


class Order(NamedTuple):
    """One draft to encode."""

    draft: Stored
    first_row: int
    sample: Array  # the rows to send back


class Encoded(NamedTuple):
    """What the coordinator learns of some stored blocks."""

    class_rows: Array
    target_range: tuple[float, float]
    spilled_bytes: int
    fingerprints: Array  # uint64, of each array of a block

    def plus(self, other: Encoded) -> Encoded:
        ends = (*self.target_range, *other.target_range)
        return Encoded(
            self.class_rows + other.class_rows,
            (min(ends), max(ends)),
            self.spilled_bytes + other.spilled_bytes,
            self.fingerprints + other.fingerprints,
        )


def encode_draft(store: Store, order: Order, recipe: Recipe) -> tuple[Block, Encoded]:
    """Task: replace a stored draft by its block. Returns its rows in the sample too."""
    block = _to_block(store.get(order.draft.key("draft")), order.first_row, recipe)
    spilled_bytes = store.put(order.draft.block, block)
    encoded = Encoded(
        np.bincount(block.labels.ravel(), minlength=len(recipe.target.levels or ())),
        (float(block.targets.min()), float(block.targets.max())) if block.targets.size else (0.0, 0.0),
        spilled_bytes,
        np.array([fingerprint(array, order.first_row) for array in block if recipe.fingerprinted], np.uint64),
    )
    sample = block.take(order.sample)
    store.drop(order.draft.key("draft"))  # last, so that the task can run again if its worker is killed
    return sample, encoded


def _to_block(draft: Draft, first_row: int, recipe: Recipe) -> Block:
    def keys_of(column: int) -> Keys:
        if column not in recipe.vocabularies:
            return draft.keys(column)
        return translate(draft.keys(column), recipe.vocabularies[column].find(draft.levels[column]))

    rows = len(draft.target)
    codes = allocate((len(recipe.sources), rows), np.uint16)
    raw = {}
    for feature, column in enumerate(recipe.sources):
        keys = keys_of(column)
        encode(keys, recipe.book.segments_of(feature), codes[feature])
        if not recipe.book.listed[feature]:
            raw[column] = keys.values
            if recipe.fingerprinted and keys.missing is not None:
                keys.values[keys.missing] = 0
    narrow, wide = (_stack(array, raw, {*recipe.vocabularies, *draft.tiny}) for array in (draft.narrow, draft.wide))
    labels, targets = _encode_target(keys_of(len(draft.slots)), recipe)
    weights = draft.weights[None] if recipe.weighted and draft.weights is not None else np.empty((0, rows))
    folds, numbers = np.empty((0, rows), np.uint16), np.empty((0, rows), np.int64)
    queries = numbers if draft.queries is None else draft.queries[None]
    if recipe.folds is not None:
        if recipe.folds.column is not None:
            own = keys_of(len(draft.slots) - 1).values
        else:
            together = first_row + np.arange(rows) if draft.queries is None else draft.queries
            own = recipe.folds.at_random(together, recipe.seed)
        folds = own.astype(np.uint16)[None]
    if recipe.numbered:
        numbers = first_row + np.arange(rows)[None]
    return Block(codes, narrow, wide, labels, targets, weights, folds, numbers, queries)


def _stack(drafted: Array, raw: dict[int, Array], converted: set[int]) -> Array:
    """The columns of `raw` that are as wide as `drafted`, which itself serves if they are just its own."""
    kept = {column: keys for column, keys in raw.items() if keys.dtype == drafted.dtype}
    if len(kept) == len(drafted) and not kept.keys() & converted:
        return drafted
    stacked = allocate((len(kept), drafted.shape[1]), drafted.dtype)
    for row, keys in enumerate(kept.values()):
        stacked[row] = keys
    return stacked


def _encode_target(keys: Keys, recipe: Recipe) -> tuple[Array, Array]:
    rows = len(keys.values)
    if recipe.class_segments is None:
        return np.empty((0, rows), np.uint16), from_keys(keys.values, recipe.target.type).astype(np.float64)[None]
    labels = allocate((1, rows), np.uint16)
    encode(keys, recipe.class_segments, labels[0])
    labels -= 1  # codes start at 1
    return labels, np.empty((0, rows))
