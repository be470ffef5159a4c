"""Growing whole trees side by side, one on each worker, when every site has room for all the rows."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from operator import methodcaller
from typing import NamedTuple

from rainforest.data.blocks import Block, Stored
from rainforest.data.dataset import Dataset
from rainforest.grow.assembly import breadth_first
from rainforest.grow.draw import Draw
from rainforest.grow.finisher import Finisher, first_piece, piece_name
from rainforest.grow.frontier import Frontier, roots_of
from rainforest.grow.grower import Grower
from rainforest.grow.job import Job
from rainforest.grow.limits import MIN_SUBTREE_ROWS, ROW_BYTES, ROWS_PART
from rainforest.grow.passes import OwnRows
from rainforest.grow.records import Records
from rainforest.grow.sheet import sheet_of, sheet_width
from rainforest.grow.trimming import Trim
from rainforest.model.tree import Tree
from rainforest.runtime.arrays import allocate_scattered
from rainforest.runtime.store import Store
from rainforest.runtime.team import Team

SHEET = "sheet"
DRAW_BYTES = 10  # for each row: its weight and its count


class _Order(NamedTuple):
    number: int
    draw: Draw
    root: Frontier


class _Grown(NamedTuple):
    site: str
    names: list[str]  # of its stretches
    stats: Counter[str]


def pays(job: Job, dataset: Dataset, trees: int, team: Team) -> bool:
    rows = sum(block.rows for block in dataset.blocks)
    sheet_bytes = rows * (dataset.sample.row_bytes + 2 * sheet_width(len(job.types)))
    own_bytes = rows * (ROW_BYTES + DRAW_BYTES) + sheet_bytes * (sheet_bytes > team.room)
    keeps_all_busy = trees >= team.size or rows <= MIN_SUBTREE_ROWS
    return keeps_all_busy and own_bytes <= team.share * ROWS_PART and rows <= job.limits.category_rows


def grow_trees(
    job: Job, dataset: Dataset, draw: Draw, trim: Trim, team: Team, stats: Counter[str]
) -> Iterator[Iterator[Tree]]:
    """The stretches of each of the draw's trees, in order. It adds to `stats`."""
    list(team.map(partial(_make_sheet, blocks=dataset.blocks, form=dataset.sample.blank(0)), team.sites, team.sites))
    stats.update(passes=1)
    draws = (draw.only(slice(number, number + 1)) for number in range(len(draw.seeds)))
    orders = (_Order(number, own, roots_of(dataset, job.layout, own.seeds)) for number, own in enumerate(draws))
    for grown in team.map(partial(_grow_tree, job=job, trim=trim), orders, ahead=2):
        stats.update(grown.stats, subtrees=1)
        yield (team.take(grown.site, name) for name in grown.names)
    team.everywhere(methodcaller("drop", SHEET))


def _make_sheet(store: Store, _: str, blocks: list[Stored], form: Block) -> None:
    """Task: join all the blocks, wherever they are."""
    rows, start = sum(stored.rows for stored in blocks), 0
    whole = Block(*(allocate_scattered((len(array), rows), array.dtype) for array in form))
    for stored in blocks:
        for out, array in zip(whole, store.fetch(stored.site, stored.block), strict=True):
            out[:, start : start + stored.rows] = array
        start += stored.rows
    store.put(SHEET, sheet_of(whole))


def _grow_tree(store: Store, order: _Order, job: Job, trim: Trim) -> _Grown:
    """Task: leave a finished tree in the store."""
    sheet, first = store.get(SHEET), first_piece(order.number)
    sheet, placement = sheet._replace(block=order.draw.weighed(sheet.block)), order.draw.roots(sheet.block)
    root = Grower(job, OwnRows(job, sheet.block, placement), Records(1)).weigh_roots(order.root, are_drawn=True)
    finisher = Finisher(store, job, first + 1)
    finisher.in_memory(first, root, placement, sheet.block, sheet)
    del sheet, placement
    names: list[str] = []
    grown = breadth_first(lambda number: store.get(piece_name(number)), first, 0, job.layout.values, store)
    for stretch in trim(grown, store):
        names.append(f"tree-{order.number}-{len(names)}")
        store.put(names[-1], stretch)
    for number in range(first, next(finisher.numbers)):
        store.drop(piece_name(number))
    return _Grown(store.site, names, finisher.stats)
