"""What workers do while a tree grows. A task's result depends only on the blocks and its arguments."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rainforest.data.blocks import Block, join
from rainforest.grow.frontier import Frontier
from rainforest.grow.grower import Grower
from rainforest.grow.job import Job
from rainforest.grow.passes import Answer, OwnRows, Plan, sweep_blocks
from rainforest.grow.records import Records
from rainforest.grow.routing import Placement, Routes, all_in_root, catch_up
from rainforest.runtime.arrays import Array, offsets
from rainforest.runtime.store import Store
from rainforest.splits.partial import tally

SUBTREE_PASS_BYTES = 32 << 20


class Bundle(NamedTuple):
    """Small nodes that one worker finishes together."""

    roots: Frontier
    blocks: Sequence[str]
    bounds: Array  # blocks x (roots + 1): where each root's rows start in each sorted block, and where they stop


def count_share(store: Store, job: Job, plan: Plan, names: Sequence[str]) -> Answer:
    """One worker's part of a pass: the sum over its blocks."""
    answer = sweep_blocks(job, plan, _placed(store, job, plan.history, names))
    if not plan.speculative:
        answer.entries = [tally(np.concatenate(answer.entries), job.layout)]
    return answer


def sort_block(store: Store, job: Job, history: Sequence[Routes], nodes: Array, name: str) -> Array:
    """Replace a block by one of just these nodes' rows, node by node. Returns where each starts, and the end."""
    ((block, placement),) = _placed(store, job, history, [name])
    ranges = placement.ranges[nodes]
    store.put(f"sorted-{name}", block.take(np.concatenate([placement.rows[start:stop] for start, stop in ranges])))
    store.drop(f"block-{name}")
    store.drop(f"placement-{name}")
    return offsets(ranges[:, 1] - ranges[:, 0])


def finish_bundle(store: Store, job: Job, bundle: Bundle) -> tuple[Records, Counter[str]]:
    """Gather a bundle's rows into a private block, and grow its subtrees to the end."""
    roots, bounds = bundle.roots, bundle.bounds
    sorted_blocks: Iterator[Block] = (store.get(f"sorted-{name}") for name in bundle.blocks)
    block = join([part.slice(at[0], at[-1]) for part, at in zip(sorted_blocks, bounds, strict=True)])
    sizes = np.diff(bounds)
    root_of_row = np.repeat(
        np.tile(np.arange(len(roots), dtype=np.min_scalar_type(len(roots))), len(sizes)), sizes.ravel()
    )
    ends = offsets(sizes.sum(axis=0))
    placement = Placement(np.argsort(root_of_row, kind="stable").astype(np.uint32), np.stack([ends[:-1], ends[1:]], 1))

    grower = Grower(job, OwnRows(job, block, placement), len(roots), SUBTREE_PASS_BYTES)
    frontier = replace(roots, ids=np.arange(len(roots)))
    while len(frontier):
        frontier = grower.step(frontier)
    return grower.records, grower.stats


def _placed(
    store: Store, job: Job, history: Sequence[Routes], names: Sequence[str]
) -> Iterator[tuple[Block, Placement]]:
    for name in names:
        block: Block = store.get(f"block-{name}")
        placement: Placement = store.get(f"placement-{name}") or all_in_root(block)
        if placement.routed < len(history):
            placement = catch_up(placement, block, job.book, history)
            store.put(f"placement-{name}", placement)
        yield block, placement
