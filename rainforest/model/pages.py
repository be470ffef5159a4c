"""A model as rows walk it: in pages of consecutive nodes, so that it need not fit in memory, nor any one tree."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rainforest.model.file import GROUP_BYTES, ModelFile
from rainforest.model.header import Header
from rainforest.model.shape import Numbering
from rainforest.model.tree import LEAF, Tree
from rainforest.runtime.arrays import Array, Record, join_records, offsets
from rainforest.runtime.jit import kernel, part
from rainforest.runtime.memory import MIB

PAGE_BYTES = 5 * MIB  # and up to a row group's more
MOST_PAGE_BYTES = 64 * MIB  # where there is room; a tree that spans two is slower to walk
MOST_SWEPT_NODES = 1024  # in a larger tree, rows had better be followed
MOST_CUTS = 0xFFFE  # of an input, so that a rank takes two bytes
RANK_BITS_PER_TREE = 32  # finding so many takes as long as to follow a row down a tree

UNFINISHED = -1  # a tree that goes on in a later page
ORDERED, SUBSETS, BRANCHES, PURE_LEAF, MIXED_LEAF = range(5)

# All that most rows need of a node, four to a line of cache.
STEP = np.dtype(
    [
        ("threshold", np.int64),  # at a leaf, the bits of its mean or of its greatest share
        ("to_child", np.uint32),  # how far on the first is. At a leaf it is 0, so the walk needs no branch
        ("input", np.uint16),  # at a leaf, the class of that share
        ("missing", np.int8),  # a branch, or UNSEEN
        ("kind", np.uint8),
    ]
)
# The start and count of a node's categories or shares. Of a threshold among the cuts, the start is its rank.
DETAIL = np.dtype([("start", np.uint32), ("count", np.uint32), ("heaviest", np.uint32)])
SHARE = np.dtype([("share", np.float64), ("class", np.uint16)])


class Page(NamedTuple):
    steps: Array  # and then a leaf that stands for all later nodes
    details: Array
    categories: Array  # category << 1 | branch
    shares: Array  # the lesser ones of mixed leaves
    roots: Array  # of its trees; the first is below 0 if it lies in an earlier page
    first_tree: int
    end: int = UNFINISHED  # of its last tree
    cuts: Array = np.zeros(0, np.int64)  # each input's thresholds in order, if its trees are to be swept
    cut_starts: Array = np.zeros(0, np.int64)  # by input; empty if they are not

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (self.steps, self.details, self.categories, self.shares))


def pages_bytes(header: Header) -> int:
    shape = header.shape
    lesser_shares = max(shape.leaf_values - shape.leaves, 0)
    cuts = min(shape.nodes - shape.leaves, MOST_SWEPT_NODES // 2 * shape.trees)
    nodes = (STEP.itemsize + DETAIL.itemsize) * shape.nodes
    return nodes + 4 * shape.categories + SHARE.itemsize * lesser_shares + 8 * cuts


def one_page_bytes(header: Header) -> int:
    return PAGE_BYTES + GROUP_BYTES + 4 * max(len(column.levels or ()) for column in header.features)


class Pager:
    """Makes pages of consecutive stretches, for inputs of these features."""

    def __init__(self, tested: Sequence[int], spare_bytes: int = 0) -> None:
        self._page_bytes = min(max(spare_bytes, PAGE_BYTES), MOST_PAGE_BYTES)
        self._inputs = np.zeros(max(tested, default=0) + 1, np.uint16)
        self._inputs[list(tested)] = np.arange(len(tested))
        self._numbering, self._held = Numbering(), list[Page]()

    def add(self, stretch: Tree) -> list[Page]:
        """The page that it fills, if any."""
        self._held.append(_to_page(stretch, self._numbering(stretch), self._inputs))
        return self.rest() if sum(page.nbytes for page in self._held) >= self._page_bytes else []

    def rest(self) -> list[Page]:
        held, self._held = self._held, []
        return [_with_cuts(_joined(held, self._numbering.ends_a_tree))] if held else []


def make_pages(file: ModelFile, spare_bytes: int = 0) -> Iterator[Page]:
    pager = Pager(file.header.shape.tested, spare_bytes)
    for stretch in file.stretches():
        yield from pager.add(stretch)
    yield from pager.rest()


def _to_page(stretch: Tree, places: Array, inputs: Array) -> Page:
    count = len(places)
    steps, details, shares = np.zeros(count, STEP), np.zeros(count, DETAIL), np.empty(stretch.values.size, SHARE)
    used = _write_steps(
        stretch.nodes,
        np.ascontiguousarray(stretch.values),
        stretch.category_starts,
        places,
        inputs,
        steps,
        details,
        shares,
    )
    roots = np.append(-places["node"][0], 1 + np.flatnonzero(places["node"][1:] == 0))
    categories = stretch.categories << 1 | stretch.branches
    return Page(steps, details, categories, shares[:used].copy(), roots, int(places["tree"][0]))


def _joined(pages: list[Page], ends_a_tree: bool) -> Page:
    steps, details, categories, shares, roots, first_trees, *_ = zip(*pages, strict=True)
    befores = (offsets(list(map(len, own))).tolist() for own in (steps, categories, shares))
    all_roots = [roots[0][roots[0] < 0]]
    for page, nodes, named, lesser in zip(pages, *befores, strict=False):
        page.details["start"] += np.where(page.steps["kind"] == MIXED_LEAF, lesser, named).astype(np.uint32)
        all_roots.append(nodes + page.roots[page.roots >= 0])
    steps += (np.array([(0, 0, 0, 0, PURE_LEAF)], STEP),)
    arrays = join_records(steps), join_records(details), np.concatenate(categories), join_records(shares)
    return Page(*arrays, np.concatenate(all_roots), first_trees[0], len(arrays[0]) - 1 if ends_a_tree else UNFINISHED)


def _with_cuts(page: Page) -> Page:
    """Unless it would not pay to sweep its trees."""
    if np.diff(page.roots, append=len(page.steps)).max() > MOST_SWEPT_NODES:
        return page
    ordered = np.flatnonzero(page.steps["kind"] == ORDERED)
    ordered = ordered[np.lexsort((page.steps["threshold"][ordered], page.steps["input"][ordered]))]
    thresholds, inputs = page.steps["threshold"][ordered], page.steps["input"][ordered]
    is_new = np.ones(len(ordered), bool)
    is_new[1:] = (thresholds[1:] != thresholds[:-1]) | (inputs[1:] != inputs[:-1])
    counts = np.bincount(inputs[is_new], minlength=1)
    if counts.max() > MOST_CUTS or np.log2(counts + 1).sum() > RANK_BITS_PER_TREE * len(page.roots):
        return page
    page.details["start"][ordered] = np.cumsum(is_new) - (starts := offsets(counts))[inputs]
    return page._replace(cuts=thresholds[is_new], cut_starts=starts)


@kernel
def _write_steps(
    nodes: Array,
    values: Array,
    starts: Array,
    places: Array,
    inputs: Array,
    steps: Array,
    details: Array,
    shares: Array,
) -> int:
    """Returns how many shares it wrote."""
    used = 0
    for at in range(len(nodes)):
        node, step, detail = nodes[at], steps[at], details[at]
        if node["feature"] == LEAF:
            detail["start"], detail["count"] = used, _write_leaf(values[at], step, shares[used:])
            used += detail["count"]
            continue
        detail["start"], detail["count"], detail["heaviest"] = starts[at], starts[at + 1] - starts[at], node["heaviest"]
        step["threshold"], step["to_child"] = node["threshold"], places[at]["first_child"] - places[at]["node"]
        step["input"], step["missing"] = inputs[node["feature"]], node["missing"]
        step["kind"] = BRANCHES if node["children"] > 2 else SUBSETS if detail["count"] else ORDERED
    return used


@part
def _write_leaf(values: Array, step: Record, shares: Array) -> int:
    greatest = count = 0
    for at in range(len(values)):
        greatest = at if values[at] > values[greatest] else greatest
    for at in range(len(values)):
        shares[count]["share"], shares[count]["class"] = values[at], at
        count += (values[at] != 0) & (at != greatest)
    step["threshold"], step["input"] = np.float64(values[greatest]).view(np.int64), greatest
    step["kind"] = MIXED_LEAF if count else PURE_LEAF
    return count
