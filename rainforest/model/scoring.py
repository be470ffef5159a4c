"""One call that sends data down a model: the data, opened in the model's terms, and what was new in it."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rainforest.data.opening import Listing, open_source
from rainforest.data.roles import check_weights, query_column
from rainforest.data.sources.source import Source
from rainforest.data.sources.wanted import Wanted
from rainforest.data.streaming import Costs, Stream, open_stream
from rainforest.errors import DataError, counted
from rainforest.model.header import Header
from rainforest.model.inputs import check_columns
from rainforest.model.walking import Reached
from rainforest.options import READING_OPTIONS, Options
from rainforest.runtime.kits import Kits
from rainforest.runtime.progress import Progress


class Scoring:
    def __init__(
        self,
        header: Header,
        data: Listing,
        keywords: Mapping[str, Any],
        labelled: bool = False,
        keep: Sequence[str] = (),
        verbatim: bool = False,
        weight: str | None = None,
    ) -> None:
        """Besides the features it reads the target and any query if `labelled`; `keep`, from text `verbatim` or else
        typed; and `weight`, if the data has it."""
        remembered = {name: value for name, value in header.options.items() if name in READING_OPTIONS}
        given = {name: value for name, value in keywords.items() if value is not None}
        self._options = Options.from_keywords(remembered | given, READING_OPTIONS)
        self.progress = Progress(self._options.progress)
        needed = [*header.features, *[header.target] * labelled]
        learned = {column.name: column for column in needed}
        queries = [header.options["query"]] * (labelled and header.options["query"] is not None)
        weights = [] if weight is None else [weight]
        wanted = Wanted(
            named={*learned, *keep, *queries, *weights},
            rest=False,
            learned=learned,
            features={column.name for column in header.features},
            stated=dict.fromkeys(keep if verbatim else (), "text"),
            lenient={*keep, *queries},
            inherited=remembered.keys() - given.keys(),
        )
        self.source = open_source(data, wanted, self._options, self.progress)
        for name in keep:
            self.source.require(name, "keep")
        check_columns(self.source, needed)
        _check_positions(self.source, header)
        self.query = query_column(self.source, *queries) if queries else None
        self.weight = weight if weight in self.source.names else None
        if self.weight is not None:
            check_weights(self.source, self.weight)
        tested = [header.features[number] for number in header.shape.inputs]
        read = (*tested, *needed[len(header.features) :])
        self.names = list(
            dict.fromkeys([*(column.name for column in read), *keep, *queries, *(weights if self.weight else ())])
        )
        self.unseen = self._walked = 0
        self._counting = threading.Lock()

    def count_unseen(self, reached: Reached) -> Reached:
        with self._counting:
            self.unseen += int(reached.unseen.sum())
            self._walked += len(reached.unseen)
        return reached

    @contextmanager
    def stream(self, costs: Costs, phase: str, kits: Kits) -> Iterator[Stream]:
        with open_stream(self.source, self.names, costs, self._options, self.progress, phase, kits) as stream:
            yield stream
        if self.unseen:
            self.progress.say(unseen_remark(self.unseen, self._walked))


def unseen_remark(unseen: int, rows: int) -> str:
    return (
        f"{counted(unseen, 'row')} of {rows:,} had a category or a missing value that a node never saw, and followed "
        "its heavier child."
    )


def _check_positions(source: Source, header: Header) -> None:
    """Columns with no names shift if one is left out, and only one that the model ignored would be missed."""
    if source.unnamed and (absent := set(header.options.get("ignore") or ()) - set(source.names)):
        raise DataError(
            f"{source.origin} has no header, and lacks the {min(absent)!r} of the training data, so its columns may "
            "have shifted. Keep them all, or name them with column_names (--column-names)."
        )
