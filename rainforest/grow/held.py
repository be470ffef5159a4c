"""The blocks that a worker holds in its store, each with the placement of its rows."""

from collections.abc import Iterator, Sequence

from rainforest.data.blocks import Block, Stored
from rainforest.grow.draw import ALL_ROWS, Draw
from rainforest.grow.job import Job
from rainforest.grow.routing import Placement, Routes, catch_up
from rainforest.runtime.memory import breathe
from rainforest.runtime.store import Lost, Store


def put_block(store: Store, name: str, block: Block) -> Stored:
    stored = Stored(store.site, name, block.rows)
    drop_blocks(store, [stored], ALL_ROWS)  # a killed worker may have left a placement of this name
    store.put(stored.block, block)
    return stored


def each_block(store: Store, blocks: Sequence[Stored]) -> Iterator[tuple[Stored, Block]]:
    for stored in blocks:
        breathe()
        yield stored, store.get(stored.block)


def to_count(store: Store, stored: Stored, job: Job, draw: Draw, history: Sequence[Routes]) -> tuple[Block, Placement]:
    """A block with the targets and weights that the trees grow from."""
    block, placement = place(store, stored, job, draw, history)
    if not job.layout.boosted:
        return draw.weighed(block), placement
    slopes = store.get(stored.key("slopes"))
    return block._replace(targets=slopes[:1], weights=slopes[1:]), placement


def place(
    store: Store, stored: Stored, job: Job, draw: Draw, history: Sequence[Routes], keep: bool = True
) -> tuple[Block, Placement]:
    """A block, and which nodes its rows are now in."""
    block, name = store.get(stored.block), stored.key("placement")
    try:
        placement = store.borrow(name)
    except Lost:
        placement = draw.roots(block)
    if placement.routed < len(history):
        placement = catch_up(placement, block, job.book, history)
        if keep:
            store.put(name, placement, borrowed=True)
    return block, placement


def drop_blocks(store: Store, stored: Sequence[Stored], draw: Draw) -> None:
    """Blocks with their placements, or runs."""
    for own in stored:
        store.drop(own.name)
        store.drop(own.key("placement"))
        if not draw.shared:
            store.drop(own.block)
