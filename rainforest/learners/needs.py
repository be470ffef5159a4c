"""The memory and scratch space that training cannot do without. Some of it shows only once the data has been read."""

import sys
from dataclasses import astuple

from rainforest.data.blocks import MIN_BLOCK_ROWS
from rainforest.data.codebook import LAST_CODE, SEGMENT
from rainforest.data.outline import READER_PART, Outline, loading_bytes
from rainforest.data.roles import Roles
from rainforest.data.sources.source import Source
from rainforest.grow.limits import PARTS_PER_WORKER, category_bytes, most_children, step_bytes
from rainforest.learners.setup import layout_of, rules_of
from rainforest.options import MOST_LEAVES, Options
from rainforest.runtime.budget import Need
from rainforest.splits.histograms import OCTET

CODE_BYTES = 2
USUAL_SEGMENTS = 160
COPIES_OF_CODES = 3  # while the codebook is put together and sent
LEVEL_BYTES = 32  # beside its spelling: its place in a hash table, and later in the tests of the top nodes
BOOKKEEPING = 2048  # bytes of blocks for each that the coordinator keeps about them
LEAF_BYTES = 200  # in the queue that picks the best
BOOSTED_LEAF_BYTES = 1500
PLACEMENT_BYTES = 4
FOREST_BYTES = 8  # a row's number
BOOSTING_BYTES = 12  # a row's slopes and place


def before_reading(source: Source, roles: Roles, options: Options) -> Need:
    row_bytes = loading_bytes(source, roles)
    share = max(Need.share, 4 * MIN_BLOCK_ROWS * row_bytes)
    codes = len(roles.features) * USUAL_SEGMENTS * SEGMENT.itemsize * COPIES_OF_CODES
    return Need(
        share,
        tables=Need.tables + codes,
        reading=max(source.reader_bytes(roles.names) - int(share * READER_PART), 0),
        searching=Need.searching + source.rows * _draft_bytes(roles) // BOOKKEEPING,
        # Full AVC sets are larger than the data, and a forest's workers may each take all of it.
        full_share=sys.maxsize if options.method == "avc" or options.learner == "forest" else Need.full_share,
    )


def after_reading(outline: Outline, options: Options) -> Need:
    """`options` must be settled."""
    census, rules = outline.census, rules_of(options, len(outline.kept))
    levels = list(map(census.levels, outline.categorical))
    segments = sum(len(coding.segments) for coding in outline.codings.values())
    segments += sum(count if count <= LAST_CODE else USUAL_SEGMENTS for count in levels)
    spellings = sum(map(census.vocabulary_bytes, outline.categorical))
    tables = segments * SEGMENT.itemsize * COPIES_OF_CODES + spellings + LEVEL_BYTES * sum(levels)
    weighted = census.weighted or options.class_weight is not None or options.balance == "over" or options.bootstrap
    layout = layout_of(options, len(outline.target.levels or ()), bool(weighted))
    search = category_bytes(levels, outline.rows, layout)
    writing = 5 * spellings  # the copies that Arrow makes of a file's metadata
    bookkeeping = outline.rows * _draft_bytes(outline.roles) // BOOKKEEPING
    leaf_bytes = LEAF_BYTES * min(options.max_leaf_nodes or 0, outline.rows)
    if options.is_boosted:  # the coordinator holds a whole tree
        leaves = min(options.max_leaf_nodes or MOST_LEAVES, 2 ** min(options.max_depth or 64, 64), outline.rows)
        leaf_bytes = leaves * (BOOSTED_LEAF_BYTES + step_bytes(len(outline.kept), levels, layout, rules))
    searching = max(search, writing) + bookkeeping
    share = max(Need.share, 2 * most_children(levels, rules) * step_bytes(len(outline.kept), levels, layout, rules))
    return Need(
        share,
        tables=Need.tables // 2 + tables + leaf_bytes,
        searching=searching,
        cause=" with its max_leaf_nodes" if leaf_bytes > tables else " with its categories" * bool(levels),
    )


def greater(one: Need, other: Need) -> Need:
    return Need(*map(max, astuple(one), astuple(other), strict=True))


def scratch_before_reading(source: Source, roles: Roles) -> tuple[int, int]:
    """The least bytes, which the drafts take, and the most, if every column keeps its keys."""
    block_bytes = _draft_bytes(roles) + CODE_BYTES * len(roles.features)
    least = 0 if source.tests else source.rows * _draft_bytes(roles)
    return least, _growing_bytes(source.rows, block_bytes + 4)


def scratch_after_reading(outline: Outline, options: Options) -> int:
    """The bytes beyond those of the drafts."""
    roles = outline.roles
    keys = [roles.features[column].key_bytes for column, coding in outline.codings.items() if not coding.listed]
    keys += [4 for column in outline.categorical if outline.census.levels(column) > LAST_CODE]
    target = 8 if outline.target.levels is None else 2
    block_bytes = sum(keys) + CODE_BYTES * len(outline.kept) + target + 8 * (roles.weight is not None)
    if options.is_boosted:
        by_row = max(len(outline.kept), OCTET) * (options.method == "ss")
        scores = 8 * len(outline.target.levels or [0])
        held = outline.rows * (block_bytes + BOOSTING_BYTES + scores + by_row)
    else:  # a forest's blocks stay, beside each tree's runs
        held = outline.rows * (block_bytes + FOREST_BYTES) * (options.learner == "forest")
        held += _growing_bytes(outline.rows, block_bytes)
    return held - outline.rows * _draft_bytes(roles)


def _draft_bytes(roles: Roles) -> int:
    return sum(field.key_bytes for field in (*roles.features, roles.target)) + 8 * (roles.weight is not None)


def _growing_bytes(rows: int, block_bytes: int) -> int:
    """The runs stay while each worker has a copy of one part."""
    return int(rows * (block_bytes + (block_bytes + PLACEMENT_BYTES) / PARTS_PER_WORKER))
