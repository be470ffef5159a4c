"""From drafts to blocks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rainforest.data.blocks import Block
from rainforest.data.codebook import (
    LAST_CODE,
    Codebook,
    bin_segments,
    encode,
    list_segments,
    spread_segments,
)
from rainforest.data.drafts import Draft, assign_slots
from rainforest.data.keys import Keys, from_keys
from rainforest.data.schema import Column, translate
from rainforest.data.survey import Survey
from rainforest.runtime.arrays import Array, allocate, offsets
from rainforest.runtime.store import Store


class Coding(NamedTuple):
    """How one column is encoded."""

    segments: Array
    listed: bool
    binned: bool = False


def choose_coding(column: Column, survey: Survey | None, bins: int | None) -> Coding:
    """Categories need no survey. With `bins`, an ordered column gets no more codes than that."""
    if survey is None:
        assert column.levels is not None
        positions = np.arange(max(len(column.levels), 1))
        if len(positions) <= LAST_CODE:
            return Coding(list_segments(positions), listed=True)
        return Coding(spread_segments(positions), listed=False)
    if survey.distinct is not None and len(survey.distinct) <= (bins or LAST_CODE):
        return Coding(list_segments(survey.distinct if len(survey.distinct) else np.zeros(1)), listed=True)
    if bins:
        return Coding(bin_segments(survey.sample, bins, column.type), listed=True, binned=True)
    return Coding(spread_segments(survey.sample), listed=False)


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
    target: Column
    class_segments: Array | None  # None for regression
    weighted: bool


class Order(NamedTuple):
    """One draft to encode."""

    name: str
    tables: dict[int, Array]  # for each categorical column, from the draft's levels to the run's
    sample: Array  # the rows to send back


class Encoded(NamedTuple):
    """What the coordinator learns of a stored block."""

    sample: Block
    class_rows: Array
    target_range: tuple[float, float]


def encode_draft(store: Store, recipe: Recipe, order: Order) -> Encoded:
    """Task: replace a stored draft by its block."""
    draft: Draft = store.get(f"draft-{order.name}")
    rows = len(draft.target)

    def keys_of(column: int) -> Keys:
        return translate(draft.keys(column), order.tables[column]) if column in order.tables else draft.keys(column)

    codes = allocate((len(recipe.sources), rows), np.uint16)
    raw = {}
    for feature, column in enumerate(recipe.sources):
        keys = keys_of(column)
        encode(keys, recipe.book.segments_of(feature), codes[feature])
        if not recipe.book.listed[feature]:
            raw[column] = keys.values
    narrow, wide = (_stack(array, raw, order.tables) for array in (draft.narrow, draft.wide))

    labels, targets = _encode_target(keys_of(len(draft.slots)), recipe)
    weights = draft.weights[None] if recipe.weighted and draft.weights is not None else np.empty((0, rows))
    block = Block(codes, narrow, wide, labels, targets, weights)
    store.put(f"block-{order.name}", block)
    store.drop(f"draft-{order.name}")
    class_rows = np.bincount(labels.ravel(), minlength=len(recipe.target.levels or ()))
    return Encoded(block.take(order.sample), class_rows, (targets.min(), targets.max()) if targets.size else (0, 0))


def _stack(drafted: Array, raw: dict[int, Array], translated: dict[int, Array]) -> Array:
    """The columns of `raw` that are as wide as `drafted`, which itself serves if they are just its own."""
    kept = {column: keys for column, keys in raw.items() if keys.dtype == drafted.dtype}
    if len(kept) == len(drafted) and not kept.keys() & translated.keys():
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
