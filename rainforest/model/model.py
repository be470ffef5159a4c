"""The model that users hold."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, values_of
from rainforest.data.drafts import labelled_rows
from rainforest.data.schema import plain_type
from rainforest.data.source import Batch, Source
from rainforest.data.streaming import Costs, Stream, open_stream
from rainforest.data.writing import write_predictions
from rainforest.errors import DataError, OptionError
from rainforest.model import evaluation
from rainforest.model.describe import describe_tree, summarise
from rainforest.model.file import ModelFile, read_model
from rainforest.model.inputs import check_columns
from rainforest.model.shares import LeafShares, shares_bytes
from rainforest.model.table import labels_of, node_table
from rainforest.model.tree import Tree, join_stretches
from rainforest.model.walking import Walker, walker_bytes, walking_bytes
from rainforest.options import Declaration, Options
from rainforest.runtime.arrays import Array
from rainforest.runtime.output import PathLike


class Model:
    """A trained tree. `train` and `load` make one.

    `data` is a Parquet file, folder, glob or list of them, or a table; columns are matched by name. Every call that
    reads data takes the options `n_jobs`, `memory`, `scratch` and `progress`.
    """

    def __init__(self, file: ModelFile, stats: dict[str, Any]) -> None:
        self._file = file
        self._features, self._target, self.options, self._shape = file.header
        self.stats = stats

    def __repr__(self) -> str:
        return summarise(self._file.header)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self._file, self.stats)

    @property
    def features(self) -> list[str]:
        """The columns that data must have."""
        return [column.name for column in self._features]

    @property
    def target(self) -> str:
        return self._target.name

    @cached_property
    def classes(self) -> Array | None:
        """The labels, sorted; None for regression."""
        if self._target.levels is None:
            return None
        labels = self._target.level_values()
        if self._target.is_text:
            return np.array(labels.to_pylist(), object)
        return labels.to_numpy(zero_copy_only=False) if pa.types.is_temporal(labels.type) else values_of(labels)

    def predict(self, data: Any, **options: Any) -> Array:
        """A label or a number for each row."""
        classes = self.classes

        def answer(leaves: Array) -> Array:
            outcomes = self._walker.outcomes[leaves]
            return outcomes if classes is None else classes.take(outcomes)

        return self._look_up(answer, data, options)

    def predict_proba(self, data: Any, **options: Any) -> Array:
        """Rows x classes: each class's share of the training weight in the row's leaf."""
        return self._look_up(lambda leaves: self._shares.of(leaves).T, data, options, proba=True)

    def apply(self, data: Any, **options: Any) -> Array:
        """Rows x trees: the `node` of the leaf that each row reaches."""
        return self._look_up(lambda leaves: leaves.astype(np.int64)[:, None], data, options)

    def predict_to(
        self, data: Any, out: PathLike, keep: Sequence[str] | None = None, proba: bool = False, **options: Any
    ) -> None:
        """Stream the columns `keep`, `prediction` and, with `proba`, `proba_<class>` to a .parquet or .csv file."""
        source = Source(data)
        keep = list(dict.fromkeys(Declaration("columns", "").check("keep", () if keep is None else keep)))
        labels = None if self._target.levels is None else labels_of(self._target)
        fields = {"prediction": pa.float64() if labels is None else labels.type}
        if proba and labels is not None:
            fields |= {f"proba_{name}": pa.float64() for name in self._target.level_names()}
        for name in fields.keys() & keep:
            raise OptionError(f"Cannot keep column {name!r}: the output has its own. Rename it, or do not keep it.")
        kept = source.schema(keep)
        schema = pa.schema([*kept, *fields.items()])

        def score(batch: Batch) -> pa.Table:
            leaves = self._walker.leaves(batch)
            outcomes = to_arrow(self._walker.outcomes[leaves])
            scores = [outcomes if labels is None else labels.take(outcomes)]
            scores += map(to_arrow, self._shares.of(leaves)) if proba else []
            return pa.Table.from_arrays(batch.copy(kept) + scores, schema.names)

        longest = 0 if labels is None else max(map(len, self._target.level_names()))
        with self._open(source, keep, "predict", options, sum(map(source.width, keep)) + longest, proba) as stream:
            write_predictions(stream.map(score), schema, out, source.paths, stream.share)

    def evaluate(self, data: Any, **options: Any) -> Any:
        """Compare predictions with the target column of `data`. Print the result, or read its attributes."""
        source, target = Source(data), self._target
        check_columns(source, [target])

        def compare(batch: Batch) -> Any:
            labelled = labelled_rows(batch, target.name, plain_type(batch.columns[target.name].type))
            if not labelled.any():
                return None
            batch = batch if labelled.all() else batch.where(to_arrow(labelled))
            predicted = self._walker.outcomes[self._walker.leaves(batch)]
            with batch.column(target.name) as observed:
                if target.levels is None:
                    return evaluation.measure_errors(observed, predicted)
                return evaluation.count_outcomes(observed, predicted, target)

        result: evaluation.Evaluation
        with self._open(source, [target.name], "evaluate", options) as stream:
            batches = filter(None, stream.map(compare))
            if target.levels is None:
                result = evaluation.total_errors(batches, source.rows)
            else:
                result = evaluation.total_outcomes(batches, target, source.rows)
        if result.rows == 0:
            raise DataError(f"No row of {source.origin} has a value of {target.name!r}. Give rows that do.")
        return result

    def nodes(self) -> pa.Table:
        """A row for each node: its place in the tree, its test, and what it predicts."""
        return node_table(self._whole_tree(), self._features, self._target)

    def describe(self, max_depth: int | None = None) -> str:
        """The tree as indented rules, down to `max_depth` or else as many levels as fit a few screens."""
        depth = None if max_depth is None else Declaration("integer", "").check("max_depth", max_depth)
        return describe_tree(self._whole_tree(), self._file.header, depth)

    def save(self, path: PathLike) -> None:
        """Write the model file. An older file at `path` is replaced only by a whole new one."""
        self._file.save(path)

    def _whole_tree(self) -> Tree:
        return join_stretches(list(self._file.stretches()))

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._file)

    @cached_property
    def _shares(self) -> LeafShares:
        return LeafShares(self._file)

    def _look_up(
        self, answer: Callable[[Array], Array], data: Any, options: dict[str, Any], proba: bool = False
    ) -> Array:
        source = Source(data)
        with self._open(source, [], "predict", options, proba=proba) as stream:
            form = answer(np.zeros(0, np.uint32))
            result, filled = np.empty((source.rows, *form.shape[1:]), form.dtype), 0
            for leaves in stream.map(self._walker.leaves):
                result[filled:][: len(leaves)] = answer(leaves)
                filled += len(leaves)
        return result

    @contextmanager
    def _open(
        self,
        source: Source,
        more: list[str],
        phase: str,
        options: dict[str, Any],
        copied: float = 0,
        proba: bool = False,
    ) -> Iterator[Stream]:
        """A stream of the tested columns and `more`, whose results copy so many bytes a row. The tree is read only once
        the budget is known to hold it."""
        if proba and self._target.levels is None:
            raise OptionError("A regression model has no probabilities. Ask for its predictions alone.")
        run = Options.for_reading(options)
        check_columns(source, self._features)
        tested = [self._features[number] for number in self._shape.tested or [0]]
        row_shares = 8 * len(self._target.levels or ()) * proba
        unread = {"_walker": walker_bytes(self._file.header), "_shares": proba * shares_bytes(self._shape)}
        unread = {name: size for name, size in unread.items() if size and name not in vars(self)}
        costs = Costs(walking_bytes(tested) + row_shares, 8 + copied + row_shares, sum(unread.values()))
        with open_stream(source, list(dict.fromkeys([own.name for own in tested] + more)), costs, run, phase) as stream:
            for name in unread:
                getattr(self, name)
            yield stream


def load(path: PathLike) -> Model:
    """Open a saved model."""
    return Model(read_model(path), stats={})
