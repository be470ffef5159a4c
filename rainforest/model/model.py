"""The model that users hold."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from rainforest.data.buffers import to_arrow, values_of
from rainforest.data.drafts import labelled_rows
from rainforest.data.keys import from_keys, read_keys
from rainforest.data.schema import plain_type, read_levels
from rainforest.data.sources.opening import Listing
from rainforest.data.sources.pieces import Batch
from rainforest.data.streaming import Costs, Stream
from rainforest.data.writing import check_output, predictions_are_csv, write_predictions
from rainforest.declaration import Declaration
from rainforest.errors import DataError, OptionError
from rainforest.model.curves import MOST_SCORES, SCORE_BYTES
from rainforest.model.describe import describe_tree, importances, summarise
from rainforest.model.file import ModelFile, read_model
from rainforest.model.judge import Judge
from rainforest.model.labels import positive_of
from rainforest.model.report import report_page
from rainforest.model.scoring import Scoring
from rainforest.model.shares import LeafShares, shares_bytes
from rainforest.model.table import labels_of, node_table
from rainforest.model.tree import join_stretches
from rainforest.model.walking import Walker, walker_bytes, walking_bytes
from rainforest.runtime.arrays import Array
from rainforest.runtime.output import PathLike, new_file


class Model:
    """A trained tree. `train` and `load` make one.

    `data` is a Parquet or CSV file, a folder, a glob, a list of them, or a table; columns are matched by name. Every
    call that reads data takes `where`, the options for text, and `n_jobs`, `memory`, `scratch` and `progress`.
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
        if labels.type == pa.time64("ns"):  # which Python's times cannot hold
            return values_of(labels).view("timedelta64[ns]")
        return labels.to_numpy(zero_copy_only=False) if pa.types.is_temporal(labels.type) else values_of(labels)

    def predict(self, data: Any, threshold: float | None = None, **options: Any) -> Array:
        """A label or a number for each row. With two classes and a `threshold`, the label is the positive class
        wherever that has at least this probability."""
        classes, threshold = self.classes, self._checked(threshold)

        def answer(leaves: Array) -> Array:
            answers = self._judge(threshold).answers(leaves)
            return answers if classes is None else classes.take(answers)

        return self._look_up(answer, data, options, proba=threshold is not None)

    def predict_proba(self, data: Any, **options: Any) -> Array:
        """Rows x classes: each class's share of the training weight in the row's leaf."""
        return self._look_up(lambda leaves: self._shares.of(leaves).T, data, options, proba=True)

    def apply(self, data: Any, **options: Any) -> Array:
        """Rows x trees: the `node` of the leaf that each row reaches."""
        return self._look_up(lambda leaves: leaves.astype(np.int64)[:, None], data, options)

    def predict_to(
        self,
        data: Any,
        out: PathLike,
        keep: Sequence[str] | None = None,
        proba: bool = False,
        threshold: float | None = None,
        **options: Any,
    ) -> None:
        """Stream the columns `keep`, `prediction` and, with `proba`, `proba_<class>` to a .parquet or .csv file."""
        listing, threshold = Listing(data), self._checked(threshold)
        as_csv = predictions_are_csv(out, listing.paths)
        keep = list(dict.fromkeys(Declaration("columns", "").check("keep", () if keep is None else keep)))
        labels = None if self._target.levels is None else labels_of(self._target)
        fields = {"prediction": pa.float64() if labels is None else labels.type}
        if proba and labels is not None:
            fields |= {f"proba_{name}": pa.float64() for name in self._target.level_names()}
        for name in fields.keys() & keep:
            raise OptionError(f"Cannot keep column {name!r}: the output has its own. Rename it, or do not keep it.")
        self._check_proba(proba)
        job = Scoring(self._file.header, listing, options, keep=keep, verbatim=as_csv)
        kept = job.source.schema(keep)
        schema = pa.schema([*kept, *fields.items()])

        def score(batch: Batch) -> pa.Table:
            leaves = job.leaves(self._walker, batch)
            outcomes = to_arrow(self._judge(threshold).answers(leaves))
            scores = [outcomes if labels is None else labels.take(outcomes)]
            scores += map(to_arrow, self._shares.of(leaves)) if proba else []
            return pa.Table.from_arrays(batch.copy(kept) + scores, schema.names)

        longest = 0 if labels is None else max(map(len, self._target.level_names()))
        with self._stream(
            job, "predict", sum(map(job.source.width, keep)) + longest, proba or threshold is not None
        ) as stream:
            write_predictions(stream.map(score), schema, out, as_csv, stream.share)

    def evaluate(
        self, data: Any, threshold: float | None = None, report: PathLike | None = None, **options: Any
    ) -> Any:
        """Compare predictions with the target column of `data`. Print the result, or read its attributes.

        `report` names an HTML file to write, which also shows the tree.
        """
        listing, threshold, target = Listing(data), self._checked(threshold), self._target
        if report is not None:
            check_output(report, listing.paths, lambda _: False)
        job = Scoring(self._file.header, listing, options, labelled=True)

        def measure(batch: Batch) -> Any:
            given = plain_type(batch.columns[target.name].type)
            if not (labelled := labelled_rows(batch, target.name, given)).any():
                return None
            batch = batch if labelled.all() else batch.where(to_arrow(labelled))
            leaves, judge = job.leaves(self._walker, batch), self._judge(threshold)
            with batch.column(target.name) as observed:
                if target.levels is None:
                    return judge.errors(leaves, from_keys(read_keys(observed, given).values, given))
                positions, levels = read_levels(observed, target.type)
                return judge.outcomes_of(leaves, positions.values, levels.to_pylist())

        total, scores = None, SCORE_BYTES * min(self._shape.leaf_values, MOST_SCORES)
        with self._stream(job, "evaluate", proba=target.levels is not None, more=scores) as stream:
            for sums in filter(None, stream.map(measure)):
                total = sums if total is None else total.plus(sums)
        if stream.rows == 0:
            raise job.source.no_rows()
        if total is None:
            raise DataError(f"No row of {job.source.origin} has a value of {target.name!r}. Give rows that do.")
        result = total.evaluation(target, self._positive)
        result = replace(result, rows_skipped=stream.rows - result.rows, rows_unseen=job.unseen)
        if report is not None:
            with new_file(report) as path:
                path.write_text(report_page(self._file, result), encoding="utf-8")
        return result

    def importances(self) -> dict[str, float]:
        """Each feature's share of the tree's gain, the greatest first."""
        return importances(self._file)

    def nodes(self) -> pa.Table:
        """A row for each node: its place in the tree, its test, and what it predicts."""
        return node_table(join_stretches(list(self._file.stretches())), self._features, self._target)

    def describe(self, max_depth: int | None = None) -> str:
        """The tree as indented rules, down to `max_depth` or else as many levels as fit a few screens."""
        depth = None if max_depth is None else Declaration("integer", "").check("max_depth", max_depth)
        return describe_tree(self._file, depth)

    def save(self, path: PathLike) -> None:
        """Write the model file. An older file at `path` is replaced only by a whole new one."""
        self._file.save(path)

    def _checked(self, threshold: Any) -> float | None:
        if threshold is not None and self._positive is None:
            raise OptionError("threshold is for a model of two classes. Drop it.")
        return None if threshold is None else Declaration("number", "", most=1).check("threshold", threshold)

    def _judge(self, threshold: float | None) -> Judge:
        """With the shares if they have been read."""
        return Judge(self._target, self._walker.outcomes, vars(self).get("_shares"), self._positive, threshold)

    @cached_property
    def _positive(self) -> int | None:
        return positive_of(self._target, self.options)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._file)

    @cached_property
    def _shares(self) -> LeafShares:
        return LeafShares(self._file)

    def _look_up(
        self, answer: Callable[[Array], Array], data: Any, options: dict[str, Any], proba: bool = False
    ) -> Array:
        self._check_proba(proba)
        job = Scoring(self._file.header, Listing(data), options)
        with self._stream(job, "predict", proba=proba) as stream:
            form = answer(np.zeros(0, np.uint32))
            results = stream.map(partial(job.leaves, self._walker))
            if job.source.tests:  # how many rows pass shows only at the end
                return np.concatenate([form, *map(answer, results)])
            result = np.empty((job.source.rows, *form.shape[1:]), form.dtype)
            for leaves in results:
                result[stream.rows :][: len(leaves)] = answer(leaves)
        return result

    def _check_proba(self, asked_for: bool) -> None:
        if asked_for and self._target.levels is None:
            raise OptionError("A regression model has no probabilities. Ask for its predictions alone.")

    @contextmanager
    def _stream(
        self, job: Scoring, phase: str, copied: float = 0, proba: bool = False, more: int = 0
    ) -> Iterator[Stream]:
        """Whose results copy so many bytes a row. The tree is read only once the budget is known to hold it."""
        row_shares = 8 * len(self._target.levels or ()) * proba
        unread = {"_walker": walker_bytes(self._file.header), "_shares": proba * shares_bytes(self._shape)}
        unread = {name: size for name, size in unread.items() if size and name not in vars(self)}
        costs = Costs(walking_bytes(job.tested) + row_shares, 8 + copied + row_shares, sum(unread.values()) + more)
        with job.stream(costs, phase) as stream:
            for name in unread:
                getattr(self, name)
            yield stream


def load(path: PathLike) -> Model:
    """Open a saved model."""
    return Model(read_model(path), stats={})
