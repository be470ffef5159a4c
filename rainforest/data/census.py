"""What the coordinator learns of drafts as they are stored. Censuses of different drafts add up."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from rainforest.data.blocks import Stored
from rainforest.data.vocabulary import count_levels, hashes, sketch
from rainforest.runtime.arrays import Array


@dataclass
class Census:
    """Columns are numbered as in a draft. The counts are of the categorical ones."""

    drafts: list[Stored] = field(default_factory=list)
    rows_read: int = 0  # that passed `where`, usable or not
    lightest: float = np.inf  # of the weights
    heaviest: float = 0.0
    sketches: dict[int, Array] = field(default_factory=dict)
    present: Counter[int] = field(default_factory=Counter)  # rows that are not missing
    draft_levels: Counter[int] = field(default_factory=Counter)  # a level counts once for each draft that has it
    draft_level_bytes: Counter[int] = field(default_factory=Counter)

    def add(self, other: Census) -> None:
        self.drafts += other.drafts
        self.rows_read += other.rows_read
        self.add_weights(other.lightest, other.heaviest)
        for column, sketched in other.sketches.items():
            self._add_sketch(column, sketched)
        self.present += other.present
        self.draft_levels += other.draft_levels
        self.draft_level_bytes += other.draft_level_bytes

    def add_weights(self, lightest: float, heaviest: float) -> None:
        self.lightest, self.heaviest = min(self.lightest, lightest), max(self.heaviest, heaviest)

    def add_levels(self, column: int, levels: pa.Array, present: int) -> None:
        self._add_sketch(column, sketch(hashes(levels)))
        self.present[column] += present
        self.draft_levels[column] += len(levels)
        self.draft_level_bytes[column] += levels.nbytes

    @property
    def weighted(self) -> bool:
        return self.lightest < self.heaviest

    def levels(self, column: int) -> int:
        """About how many a column has."""
        return count_levels(self.sketches[column])

    def vocabulary_bytes(self, column: int) -> int:
        return self.levels(column) * self.draft_level_bytes[column] // max(self.draft_levels[column], 1)

    def _add_sketch(self, column: int, sketched: Array) -> None:
        known = self.sketches.get(column)
        self.sketches[column] = sketched if known is None else sketch(np.union1d(known, sketched))
