"""Small inputs on which training calls every kernel, with every kind of array."""

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, to_text
from rainforest.data.text.rows import Punctuation, whole_rows
from rainforest.data.text.shapes import count_kinds
from rainforest.grow.limits import MIN_SUBTREE_ROWS


def rehearsal_table() -> pa.Table:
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


def rehearse_text() -> None:
    whole_rows(b' "a"\n', Punctuation(",", '"'))
    count_kinds(to_text(["a"]))
