"""A model with all its nodes in memory, to explain it or to export it."""

from typing import NamedTuple

import numpy as np

from rainforest.model.file import ModelFile
from rainforest.model.shape import Numbering
from rainforest.model.tree import LEAF, join_stretches
from rainforest.runtime.arrays import Array


class Case(NamedTuple):
    """The rows that go to one child."""

    child: int
    branch: int
    categories: list[int]
    takes_missing: bool


class Whole:
    """Nodes are numbered through all the trees."""

    def __init__(self, file: ModelFile) -> None:
        self.header, self.tree = file.header, join_stretches(list(file.stretches()))
        self.nodes, places = self.tree.nodes, Numbering()(self.tree)
        self.is_leaf, self.missing_branches = self.nodes["feature"] == LEAF, self.tree.missing_branches()
        self.roots, self.tree_of = np.flatnonzero(places["node"] == 0), places["tree"]
        self.first_children = self.roots[self.tree_of] + places["first_child"]
        self.parents = np.full(len(self.nodes), -1)
        self.parents[places["node"] > 0] = np.arange(len(self.nodes)).repeat(self.nodes["children"])
        self.levels: list[Array] = np.split(  # the nodes at each depth
            np.argsort(places["depth"], kind="stable"), np.cumsum(np.bincount(places["depth"]))[:-1]
        )

    @property
    def base(self) -> tuple[float, ...]:
        """A score is its base plus the values that its trees add, over the divisor."""
        return (0.0,) * self.header.values_per_node if self.header.link is None else self.header.link.base

    @property
    def divisor(self) -> int:
        return len(self.roots) if self.header.link is None else 1

    @property
    def turns(self) -> int:
        """Tree t adds to the scores from t % turns on."""
        return 1 if self.header.link is None else len(self.header.link.base)

    def heaviest_child(self, node: int) -> int:
        return int(self.first_children[node] + self.nodes[node]["heaviest"])

    def cases(self, node: int) -> list[Case]:
        """For each child but the heaviest, which takes all other rows."""
        own, named = self.nodes[node], slice(*self.tree.category_starts[node : node + 2])
        categories, branches = self.tree.categories[named], self.tree.branches[named]
        first, missing, children = (
            int(self.first_children[node]),
            int(self.missing_branches[node]),
            int(own["children"]),
        )
        return [
            Case(
                first + at,
                at,
                categories[branches == at if children == 2 else slice(at, at + 1)].tolist(),
                at == missing,
            )
            for at in range(children)
            if at != own["heaviest"]
        ]
