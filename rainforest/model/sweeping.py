"""Which leaf of a small tree each row of a tile reaches. Each node in turn tests all the rows, and moves its own.

A key is first replaced by its *rank* among the page's thresholds. That takes two bytes, so one instruction tests many.
"""

from numba import uint16, uint64

from rainforest.model.branching import TILE_ROWS, Inputs, branch_of
from rainforest.model.pages import ORDERED, Page
from rainforest.model.tree import UNSEEN
from rainforest.runtime.arrays import Array
from rainforest.runtime.intrinsics import WORD_BITS, lowest_bit, unequal_bits
from rainforest.runtime.jit import part

MISSING_RANK = 0  # any other is 1 + the thresholds below the key
NOWHERE = 0xFFFF  # the node of a row that the last tile lacks


@part
def rank_keys(page: Page, inputs: Inputs, first: int, rows: int, ranks: Array) -> None:
    for column in range(len(page.cut_starts) - 1):
        cuts, own = page.cuts[page.cut_starts[column] : page.cut_starts[column + 1]], ranks[column]
        if len(cuts):
            _search_all(cuts, inputs.keys[column, first : first + rows], own)
            for at in range(rows if len(inputs.missing) else 0):
                own[at] = MISSING_RANK if inputs.missing[column, uint64(first + at)] else own[at]


@part
def _search_all(cuts: Array, keys: Array, ranks: Array) -> None:
    """A bit at a time for all keys in step, so that none waits for its last read. The compiler would make a branch of
    any choice, so there are only shifts."""
    bits = 1
    while len(cuts) >> bits:
        bits += 1
    # Either half has 2**(bits - 1) - 1 cuts; they may overlap.
    middle = (1 << bits - 1) - 1
    pivot, upper_start = cuts[middle], len(cuts) - middle
    for at in range(len(keys)):
        ranks[at] = upper_start * (pivot < keys[at])
    for bit in range(bits - 2, -1, -1):
        pivots = cuts[(1 << bit) - 1 :]
        for at in range(len(keys)):
            ranks[at] += uint16(pivots[ranks[at]] < keys[at]) << bit
    for at in range(len(keys)):
        ranks[at] += 1


@part
def sweep(
    page: Page, inputs: Inputs, ranks: Array, root: int, size: int, first: int, nodes: Array, unseen: Array
) -> None:
    """Leave each row's leaf in `nodes`, counted from the root. `unseen` is of these rows alone."""
    for at in range(TILE_ROWS):
        nodes[at] = 0 if at < len(unseen) else NOWHERE
    for node in range(size):
        step, detail = page.steps[uint64(root + node)], page.details[uint64(root + node)]
        if step["to_child"] == 0:
            continue
        if step["kind"] != ORDERED:
            _move_one_by_one(page, inputs, root, node, first, nodes, unseen)
            continue
        own, is_new = ranks[step["input"]], step["missing"] == UNSEEN
        for at in range(len(unseen) if is_new and len(inputs.missing) else 0):
            unseen[at] |= (own[at] == MISSING_RANK) & (nodes[at] == uint16(node))
        missing_branch = uint16(detail["heaviest"] if is_new else step["missing"])
        _move_all(own, detail["start"], missing_branch, uint16(node), uint16(node + step["to_child"]), nodes)


@part
def _move_all(ranks: Array, last_left: int, missing_branch: int, node: int, left: int, nodes: Array) -> None:
    # Less one and without a sign, the missing rank is the greatest.
    limit = uint16(last_left - missing_branch)
    for at in range(TILE_ROWS):
        child, old = uint16(left + (uint16(ranks[at] - missing_branch) > limit)), nodes[at]
        nodes[at] = child if old == node else old


@part
def _move_one_by_one(page: Page, inputs: Inputs, root: int, node: int, first: int, nodes: Array, unseen: Array) -> None:
    step = page.steps[root + node]
    for start in range(0, TILE_ROWS, WORD_BITS):
        members = ~unequal_bits(nodes, start, node)
        while members:
            at, members = start + lowest_bit(members), members & (members - uint64(1))
            branch, is_new = branch_of(page, inputs, root + node, step, first + at)
            nodes[at], unseen[at] = node + step["to_child"] + branch, unseen[at] | is_new
