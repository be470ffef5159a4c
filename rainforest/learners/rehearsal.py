"""Small jobs that call every kernel of a kit, with every kind of array."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from rainforest.data.blocks import Block
from rainforest.data.buffers import to_arrow, to_text
from rainforest.data.keys import read_keys
from rainforest.data.text.rows import Punctuation, whole_rows
from rainforest.data.text.shapes import count_kinds
from rainforest.grow.limits import MIN_SUBTREE_ROWS
from rainforest.model.model import Model
from rainforest.options import Options
from rainforest.runtime.hashing import fingerprint
from rainforest.runtime.kits import BASIC, Kits
from rainforest.splits import sparse
from rainforest.splits.column_draws import places_in_draw
from rainforest.splits.subsets import write_discounts

type Train = Callable[..., Model]

FEW_ROWS = 500


def kits_for(settings: Sequence[Options], train: Train) -> Kits:
    rehearsals = {BASIC: _rehearse_tree}
    if any(map(_may_grow_twigs, settings)):
        rehearsals["twigs"] = _rehearse_forest
    if any(own.is_boosted for own in settings):
        rehearsals["boosting"] = _rehearse_boosting
    return {name: partial(own, partial(train, n_jobs=1, progress=False)) for name, own in rehearsals.items()}


def _may_grow_twigs(options: Options) -> bool:
    is_unpruned = options.prune in ("none", "cost_complexity") or options.ccp_alpha == 0
    return options.learner == "forest" or (options.learner == "tree" and is_unpruned)


def _rehearse_tree(train: Train) -> None:
    train(table := _table(), "y", max_depth=4).predict_proba(table, n_jobs=1, progress=False)
    train(table[:FEW_ROWS], "y", algorithm="c45", max_depth=1)
    train(table[:FEW_ROWS], "y", balance="under", binning="mcrank", split_method="ss")
    write_discounts(0, np.zeros((0, 0)), np.zeros(0), np.zeros(0))
    places_in_draw(np.zeros(1, np.uint64), 1)
    fingerprint(np.zeros((1, 1)), 0)
    for dtype in (np.uint16, np.int32, np.int64, np.float64):
        Block(*[np.zeros((1, 1), dtype)] * len(Block._fields)).take(np.zeros(1, np.uint32))
    read_keys(to_arrow(np.zeros(1, np.float32)), pa.float32(), np.empty(1, np.int64))
    whole_rows(b' "a"\n', Punctuation(",", '"'))
    count_kinds(to_text(["a"]))


def _rehearse_forest(train: Train) -> None:
    train(_table()[:FEW_ROWS], "y", learner="forest", n_estimators=1)


def _rehearse_boosting(train: Train) -> None:
    table = _table()[:FEW_ROWS]
    train(table, "grade", learner="rank", query="few", validation=table, subsample=0.5, n_estimators=1)
    one_hot = {f"x{number}": own for number, own in enumerate(np.eye(2 * sparse.ROW_COST))}
    train(one_hot, "x0", learner="boost", n_estimators=1)


def _table() -> pa.Table:
    rows = 3 * MIN_SUBTREE_ROWS  # so that there are both phases
    generator = np.random.default_rng(0)
    wide, narrow, noise = generator.random((3, rows))
    columns = {
        "wide": to_arrow(wide),
        "narrow": to_arrow(narrow.astype(np.float32)),
        "few": to_arrow(generator.integers(0, 3, rows)),
        "text": to_text(["a", "b"]).take(to_arrow(generator.integers(0, 2, rows))),
        "grade": to_arrow(generator.integers(0, 3, rows)),
        "y": to_arrow((wide > 0.8) ^ (noise > 0.9)),
    }
    return pa.Table.from_arrays(list(columns.values()), list(columns))
