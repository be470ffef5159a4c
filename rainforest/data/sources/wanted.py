"""What a job wants of its data. Other columns are neither converted nor judged."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from rainforest.data.schema import Column
from rainforest.errors import DataError

MAX_COLUMNS = 50_000
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")  # as pandas stores one, and reads one back


@dataclass(frozen=True)
class Wanted:
    named: Collection[str] = ()
    rest: bool = True  # whether it wants the columns that it does not name, too
    ignored: Collection[str] = ()
    # For values that are stored as text:
    learned: Mapping[str, Column] = field(default_factory=dict)  # as a model knows them
    features: Collection[str] = ()  # among those
    stated: Mapping[str, str] = field(default_factory=dict)  # a family
    lenient: Collection[str] = ()  # text if in doubt
    inherited: Collection[str] = ()  # the options that come from a model, not from the caller

    def includes(self, name: str) -> bool:
        return name in self.named or (self.rest and name not in self.ignored)


def check_width(columns: int, origin: str) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(f"There are {columns:,} columns in {origin}, and the limit is {MAX_COLUMNS:,}. Keep fewer.")


def check_names(names: Sequence[str], origin: str) -> None:
    check_width(len(names), origin)
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise DataError(f"{count} columns of {origin} are named {name!r}. Give each a name of its own.")
