"""The model that users hold."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, values_of
from rainforest.data.drafts import labelled_rows
from rainforest.data.schema import Column, plain_type
from rainforest.data.source import Batch, Source
from rainforest.data.streaming import map_batches
from rainforest.data.writing import write_predictions
from rainforest.errors import DataError, OptionError
from rainforest.model import evaluation
from rainforest.model.describe import describe_tree, summarise
from rainforest.model.file import read_model, write_model
from rainforest.model.inputs import check_columns
from rainforest.model.table import answers, node_table
from rainforest.model.tree import Tree
from rainforest.model.walking import Walker
from rainforest.options import Declaration, Options
from rainforest.runtime.arrays import Array
from rainforest.runtime.jit import announcing_compilation
from rainforest.runtime.output import PathLike
from rainforest.runtime.progress import Progress

Result = TypeVar("Result")


class Model:
    """A trained tree. `train` and `load` make one.

    `data` is a Parquet file, folder, glob or list of them, or a table; columns are matched by name. Every call that
    reads data takes the options `n_jobs` and `progress`.
    """

    def __init__(
        self, features: list[Column], target: Column, tree: Tree, options: dict[str, Any], stats: dict[str, Any]
    ) -> None:
        self._features, self._target, self._tree = features, target, tree
        self.options = options
        self.stats = stats

    def __repr__(self) -> str:
        return summarise(self._tree, self._features, self._target)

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
        return self._look_up(self._outcomes if self.classes is None else self.classes[self._outcomes], data, options)

    def predict_proba(self, data: Any, **options: Any) -> Array:
        """Rows x classes: each class's share of the training weight in the row's leaf."""
        self._require_classes()
        return self._look_up(self._tree.values, data, options)

    def apply(self, data: Any, **options: Any) -> Array:
        """Rows x trees: the `node` of the leaf that each row reaches."""
        return self._look_up(np.arange(len(self._tree.nodes))[:, None], data, options)

    def predict_to(
        self, data: Any, out: PathLike, keep: Sequence[str] | None = None, proba: bool = False, **options: Any
    ) -> None:
        """Stream the columns `keep`, `prediction` and, with `proba`, `proba_<class>` to a .parquet or .csv file."""
        source = Source(data)
        keep = list(dict.fromkeys(Declaration("columns", "").check("keep", () if keep is None else keep)))
        by_node = {"prediction": answers(self._tree, self._target)}
        if proba:
            self._require_classes()
            names = self._target.level_names()
            by_node |= {f"proba_{name}": to_arrow(self._tree.values[:, at]) for at, name in enumerate(names)}
        for name in by_node.keys() & keep:
            raise OptionError(f"Cannot keep column {name!r}: the output has its own. Rename it, or do not keep it.")
        kept = source.schema(keep)
        schema = pa.schema([*kept, *((name, array.type) for name, array in by_node.items())])

        def score(batch: Batch) -> pa.Table:
            leaves = to_arrow(self._walker.leaves(batch))
            scores = [array.take(leaves) for array in by_node.values()]
            return pa.Table.from_arrays(batch.copy(kept) + scores, schema=schema)

        write_predictions(self._stream(score, source, keep, "predict", options), schema, out, source.paths)

    def evaluate(self, data: Any, **options: Any) -> Any:
        """Compare predictions with the target column of `data`. Print the result, or read its attributes."""
        source, target = Source(data), self._target
        check_columns(source, [target])

        def compare(batch: Batch) -> Any:
            labelled = labelled_rows(batch, target.name, plain_type(batch.columns[target.name].type))
            if not labelled.any():
                return None
            batch = batch if labelled.all() else batch.where(to_arrow(labelled))
            predicted = self._outcomes[self._walker.leaves(batch)]
            with batch.column(target.name) as observed:
                if target.levels is None:
                    return evaluation.measure_errors(observed, predicted)
                return evaluation.count_outcomes(observed, predicted, target)

        batches = filter(None, self._stream(compare, source, [target.name], "evaluate", options))
        result: evaluation.Evaluation
        if target.levels is None:
            result = evaluation.total_errors(batches, source.rows)
        else:
            result = evaluation.total_outcomes(batches, target, source.rows)
        if result.rows == 0:
            raise DataError(f"No row of {source.origin} has a value of {target.name!r}. Give rows that do.")
        return result

    def nodes(self) -> pa.Table:
        """A row for each node: its place in the tree, its test, and what it predicts."""
        return node_table(self._tree, self._features, self._target)

    def describe(self, max_depth: int | None = None) -> str:
        """The tree as indented rules, down to `max_depth` or else as many levels as fit a few screens."""
        depth = None if max_depth is None else Declaration("integer", "").check("max_depth", max_depth)
        return describe_tree(self._tree, self._features, self._target, depth)

    def save(self, path: PathLike) -> None:
        """Write the model file. An older file at `path` is replaced only by a whole new one."""
        write_model(path, self._features, self._target, self._tree, self.options)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._tree, self._features)

    @cached_property
    def _outcomes(self) -> Array:
        """Each node's mean, or the position of its class."""
        return self._tree.values[:, 0] if self._target.levels is None else self._tree.values.argmax(axis=1)

    def _require_classes(self) -> None:
        if self._target.levels is None:
            raise OptionError("A regression model has no probabilities. Ask for its predictions alone.")

    def _look_up(self, by_node: Array, data: Any, options: dict[str, Any]) -> Array:
        source = Source(data)
        result, filled = np.empty((source.rows, *by_node.shape[1:]), by_node.dtype), 0
        for leaves in self._stream(self._walker.leaves, source, [], "predict", options):
            by_node.take(leaves, axis=0, out=result[filled : filled + len(leaves)], mode="clip")
            filled += len(leaves)
        return result

    def _stream(
        self, function: Callable[[Batch], Result], source: Source, more: list[str], phase: str, options: dict[str, Any]
    ) -> Iterator[Result]:
        """The function's results for batches of the tested columns and `more`. Checks come before the first."""
        run = Options.for_reading(options)
        check_columns(source, self._features)
        names = list(dict.fromkeys([column.name for column in self._walker.columns or self._features[:1]] + more))

        def results(progress: Progress) -> Iterator[Result]:
            with announcing_compilation(progress.say):
                yield from map_batches(function, source, names, run.n_jobs, progress, phase)

        return results(Progress(run.progress))


def load(path: PathLike) -> Model:
    """Open a saved model."""
    return Model(*read_model(path), stats={})
