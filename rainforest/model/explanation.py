"""What each column adds to a prediction: SHAP values, their base and their unit."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rainforest.data.streaming import Costs
from rainforest.model.branching import Inputs
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.pages import Pager, pages_bytes
from rainforest.model.shapley import Trees, add_shapley_values, make_trail
from rainforest.model.tree import NODE
from rainforest.model.whole import Whole
from rainforest.runtime.arrays import Array, batches
from rainforest.runtime.memory import MIB, breathe

TRAIL_BYTES, LEAST_TILE_ROWS, MOST_TILE_ROWS = 1 * MIB, 8, 128  # so that a trail stays in a core's own cache
NODES_AT_ONCE = 1 << 16
BATCH_ROWS = 1024  # already enough work to share


@dataclass(frozen=True, eq=False)
class Explanation:
    """For each row, `base_value` plus the sum of its `values` is what the model says, in this `unit`."""

    values: Array = field(repr=False)  # rows x features, and x outputs if there are any
    base_value: Array | float
    unit: str
    features: list[str]
    outputs: list[str] | None  # classes or grades

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)


def outputs_of(header: Header) -> list[str] | None:
    if header.link and (grades := header.link.grades):
        return [f"{grade:g}" for grade in grades[-len(header.link.base) :]]
    return None if header.target.levels is None else header.target.level_names()


def unit_of(header: Header) -> str:
    if header.link is None or header.link.kind == "identity":
        return "target" if header.target.levels is None else "probability"
    return "log odds" if header.link.kind == "logistic" else "softmax score"


def explaining_costs(header: Header, is_ready: bool) -> Costs:
    """Reading the nodes takes about three times what is kept of them."""
    result = 8 * (len(header.features) + 1) * len(outputs_of(header) or [0])
    held = 2 * header.shape.nodes * (NODE.itemsize + 8 * header.values_per_node + 24) + 2 * pages_bytes(header)
    trail = max(TRAIL_BYTES, LEAST_TILE_ROWS * _trail_bytes(header))
    return Costs(2 * result, result, held * (not is_ready), trail, BATCH_ROWS)


class Explainer:
    def __init__(self, file: ModelFile) -> None:
        whole, header = Whole(file), file.header
        self._header, self._is_mirrored = header, header.target.has_two_levels  # one class tells the other
        values = whole.tree.values[:, -1 if self._is_mirrored else 0 :] / whole.divisor
        shares, reach = _shares(whole)
        self._scores = values.shape[1] * whole.turns
        base = np.array(whole.base[-self._scores :]).reshape(whole.turns, -1)
        np.add.at(base, whole.tree_of % whole.turns, values * (reach * whole.is_leaf)[:, None])
        self.base = np.append((header.link is None) - base, base) if self._is_mirrored else base.ravel()

        pager, (points, weights) = Pager(header.shape.tested), np.polynomial.legendre.leggauss(_points(header))
        (page,) = pager.add(whole.tree) or pager.rest()
        children = whole.nodes["children"].copy()
        self._trees = Trees(page, children, shares, values, whole.turns, (points + 1) / 2, weights / 2)
        self._groups = batches(np.diff(whole.roots, append=len(children)), NODES_AT_ONCE)

    def __call__(self, inputs: Inputs) -> Array:
        """Features x outputs x rows."""
        header, trees, (columns, rows) = self._header, self._trees, inputs.keys.shape
        tile_rows = min(max(TRAIL_BYTES // _trail_bytes(header), LEAST_TILE_ROWS), MOST_TILE_ROWS, max(rows, 1))
        trail = make_trail(header.shape.depth, columns, trees.values.shape[1], len(trees.points), tile_rows)
        out, tested = np.zeros((len(header.features), len(self.base), rows)), list(header.shape.tested)
        for first in range(0, rows, tile_rows):
            tile = np.zeros((columns, self._scores, tile_rows))
            for group in self._groups:
                breathe()
                add_shapley_values(trees, (group.start, group.stop), inputs, first, trail, tile)
            out[tested, -self._scores :, first : first + tile_rows] = tile[: len(tested), :, : rows - first]
        if self._is_mirrored:
            out[:, 0] -= out[:, 1]
        return out

    def rehearse(self) -> None:
        self(Inputs(np.zeros((len(self._header.shape.tested) + 1, 1), np.int64), np.zeros((0, 1), bool)))

    def explanation(self, values: Array) -> Explanation:
        """Of rows x features x outputs."""
        outputs, names = outputs_of(self._header), [column.name for column in self._header.features]
        values, base = (values[..., 0], float(self.base[0])) if outputs is None else (values, self.base.copy())
        return Explanation(values, base, unit_of(self._header), names, outputs)


def _shares(whole: Whole) -> tuple[Array, Array]:
    """Each node's of its parent, and of its root. A boosted node's weight is a curvature, so there rows count."""
    sizes, parents = whole.nodes["weight" if whole.header.link is None else "rows"], whole.parents
    shares = np.where(parents < 0, 1, sizes / np.bincount(parents + 1, sizes)[parents + 1])
    reach = shares.copy()
    for level in whole.levels[1:]:
        reach[level] *= reach[parents[level]]
    return shares, reach


def _points(header: Header) -> int:
    return max(-(-min(header.shape.depth, len(header.shape.tested)) // 2), 1)


def _trail_bytes(header: Header) -> int:
    """For each row of a tile."""
    return (header.shape.depth + 1) * (8 * _points(header) * (1 + header.values_per_node) + 5)
