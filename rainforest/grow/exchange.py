"""Parting the rows by node, so that each part can be finished by one worker: RainForest's partitions.

A worker rewrites a few of its blocks as one *run*, in which each part's rows are one stretch of bytes, laid out as a
block of their own. The worker that gets a part reads its stretch of every run, wherever that is.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rainforest.data.blocks import Block, Stored
from rainforest.grow.frontier import Frontier
from rainforest.grow.routing import Placement
from rainforest.runtime.arrays import Array, allocate, offsets
from rainforest.runtime.jit import kernel
from rainforest.runtime.memory import breathe
from rainforest.runtime.store import Store, Stretch

ALIGNMENT = 8


class Part(NamedTuple):
    """Some nodes, and where their rows are."""

    roots: Frontier
    stretches: list[Stretch]
    sizes: Array  # stretches x roots: the rows of each, which lie in that order


def write_run(placed: Sequence[tuple[Block, Placement]], nodes: Array, cuts: Array) -> tuple[Array, Array]:
    """The run of these nodes' rows, where part p has nodes[cuts[p]:cuts[p + 1]]; and the rows of each node."""
    form = placed[0][0]
    ranges = np.array([placement.ranges[nodes] for _, placement in placed])
    counts = ranges[..., 1] - ranges[..., 0]  # blocks x nodes
    sizes = counts.sum(axis=0)
    before = offsets(sizes)
    part_of_node = np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
    part_rows = np.diff(before[cuts])
    starts = offsets(_stretch_bytes(part_rows, form))
    first_rows = before[:-1] - before[cuts[part_of_node]] + np.cumsum(counts, axis=0) - counts

    run = allocate((starts[-1],), np.uint8)
    strides = part_rows[part_of_node]
    for (block, placement), own_ranges, own_first_rows in zip(placed, ranges, first_rows, strict=True):
        for at, row_offset in _arrays(form):
            whole = np.dtype(f"i{block[at].itemsize}")  # so that floats need no kernel of their own
            origins = (starts[part_of_node] + strides * row_offset) // whole.itemsize + own_first_rows
            _scatter(block[at].view(whole), placement.rows, own_ranges, origins, strides, run.view(whole))
    return run, sizes.astype(np.int32)


def parts_of(nodes: Frontier, cuts: Array, runs: Sequence[Stored], sizes: Array, form: Block) -> Iterator[Part]:
    """`sizes` is runs x nodes."""
    at = np.zeros(len(runs), np.int64)
    for start, stop in itertools.pairwise(cuts):
        own = sizes[:, start:stop]
        ends = at + _stretch_bytes(own.sum(axis=1), form)
        held = np.flatnonzero(ends > at).tolist()
        stretches = [Stretch(runs[run].site, runs[run].name, int(at[run]), int(ends[run])) for run in held]
        yield Part(nodes[start:stop], stretches, own[held])
        at = ends


def gather(store: Store, form: Block, stretches: Sequence[Stretch], rows: Array) -> Block:
    """One block of these stretches, which have so many rows each."""
    block, arrays = form.blank(int(rows.sum())), _arrays(form)
    ends = offsets(rows).tolist()
    for stretch, start, stop in zip(store.read(stretches), ends, ends[1:], strict=False):
        for at, row_offset in arrays:
            out = block[at][:, start:stop]
            out[...] = np.ndarray(out.shape, out.dtype, stretch, row_offset * (stop - start))
    breathe()
    return block


def place_roots(sizes: Array) -> Placement:
    """Where the roots' rows are in a block that was gathered from stretches of these sizes."""
    roots = np.arange(sizes.shape[1], dtype=np.min_scalar_type(sizes.shape[1]))
    root_of_row = np.repeat(np.tile(roots, len(sizes)), sizes.ravel())
    ends = offsets(sizes.sum(axis=0))
    return Placement(np.argsort(root_of_row, kind="stable").astype(np.uint32), np.stack([ends[:-1], ends[1:]], 1))


def _arrays(form: Block) -> list[tuple[int, int]]:
    """The arrays that a block has, widest items first so that all are aligned, and a row's bytes before each."""
    order = sorted((at for at in range(len(form)) if len(form[at])), key=lambda at: -form[at].itemsize)
    return list(zip(order, offsets([len(form[at]) * form[at].itemsize for at in order]).tolist(), strict=False))


def _stretch_bytes(rows: Array, form: Block) -> Array:
    return -(-rows * form.row_bytes // ALIGNMENT) * ALIGNMENT


@kernel
def _scatter(array: Array, rows: Array, ranges: Array, origins: Array, strides: Array, out: Array) -> None:
    """Write each node's rows of column c from origins[node] + c * strides[node] on."""
    for column in range(len(array)):
        values = array[column]
        for node in range(len(ranges)):
            own = rows[ranges[node, 0] : ranges[node, 1]]
            written = out[origins[node] + column * strides[node] :]
            for at in range(len(own)):
                written[at] = values[own[at]]
