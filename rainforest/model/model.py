"""The model that users hold."""

import copy
import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, Unpack, overload

import numpy as np
import pyarrow as pa

from rainforest.data.opening import Listing
from rainforest.data.overwriting import check_output
from rainforest.data.sources.pieces import Batch
from rainforest.data.streaming import Costs, Stream
from rainforest.data.writing import predictions_are_csv, write_predictions
from rainforest.declaration import checked
from rainforest.errors import DataError, ExportWarning, OptionError
from rainforest.keywords import ReadingOptions
from rainforest.model.describe import describe_model, importances, summarise
from rainforest.model.explanation import Explainer, Explanation, explaining_costs
from rainforest.model.export import ExportOptions, export
from rainforest.model.few_rows import FewRows
from rainforest.model.file import ModelFile, read_model, read_stream
from rainforest.model.inputs import InputReader, observe, only_labelled, reader_bytes
from rainforest.model.judge import Judge
from rainforest.model.labels import label_array
from rainforest.model.outputs import Outputs, check_proba
from rainforest.model.pages import Page, make_pages, one_page_bytes, pages_bytes
from rainforest.model.report import report_page
from rainforest.model.scoring import Scoring, unseen_remark
from rainforest.model.table import node_table
from rainforest.model.tree import join_stretches
from rainforest.model.walking import NO_ROWS, Asked, Reached, walk, walking_bytes
from rainforest.runtime.arrays import Array
from rainforest.runtime.output import PathLike, new_file
from rainforest.runtime.progress import Progress
from rainforest.runtime.store import Shelf

CACHED_KEYS, LEAST_CACHED_ROWS = 1 << 20, 1 << 14


class Model:
    """A trained tree, forest or boosted model. `train` and `load` make one.

    `data` is a Parquet or CSV file, a folder, a glob, a list of them, or a table; columns are matched by name. Every
    call that reads data takes `where`, the options for text, and `n_jobs`, `memory`, `scratch` and `progress`.
    """

    def __init__(self, file: ModelFile, stats: dict[str, Any]) -> None:
        self._file = file
        self._features, self._target, _, _, self._shape, self._link = file.header
        self._pages: list[Page] | None = None  # once they have been read, if they fit in memory
        self.stats = stats

    def __repr__(self) -> str:
        return summarise(self._file.header)

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, (self._file.contents.open().read(), self.stats)

    @property
    def options(self) -> dict[str, Any]:
        """Those that decided it."""
        return copy.deepcopy(self._file.header.options)

    @property
    def features(self) -> list[str]:
        """The columns that data must have."""
        return [column.name for column in self._features]

    @property
    def target(self) -> str:
        return self._target.name

    @property
    def base_scores(self) -> Array | None:
        """Of a boosted model, what each output's trees add to."""
        return None if self._link is None else np.array(self._link.base)

    @cached_property
    def classes(self) -> Array | None:
        """The labels, sorted; None for regression and ranking."""
        if self._target.levels is None:
            return None
        labels = label_array(self._target)
        labels.flags.writeable = False  # `predict` answers from it
        return labels

    def predict(self, data: Any, threshold: float | None = None, **options: Unpack[ReadingOptions]) -> Array:
        """A label, a number or a ranking score for each row. With two classes and a `threshold`, the label is the
        positive class wherever that has at least this probability."""
        classes, judge = self.classes, self._judge(threshold)

        def answer(reached: Reached) -> Array:
            answers = judge.answers(reached)
            return answers if classes is None else classes.take(answers)

        return self._look_up(answer, data, options, Asked(means=judge.needs_means))

    def predict_proba(self, data: Any, **options: Unpack[ReadingOptions]) -> Array:
        """Rows x classes, in the order of `classes`."""
        check_proba(self._file.header)
        return self._look_up(attrgetter("means"), data, options, Asked(means=True))

    def apply(self, data: Any, **options: Unpack[ReadingOptions]) -> Array:
        """Rows x trees: the `node` of the leaf that each row reaches."""
        return self._look_up(attrgetter("leaves"), data, options, Asked(leaves=True))

    def explain(self, data: Any, **options: Unpack[ReadingOptions]) -> Explanation:
        """SHAP values: what each column adds to each row's prediction, with the base value and their unit."""
        header = self._file.header
        job = Scoring(header, Listing(data), options)
        with self._stream(job, "explain", Asked(), Costs(), explains=True) as (stream, _):
            explainer, reader = self._explainer, self._reader
            results = stream.map(lambda batch: explainer(reader(batch)).transpose(2, 0, 1))
            form = np.empty((0, len(header.features), len(explainer.base)))
            return explainer.explanation(stream.gather(results, form))

    def predict_to(
        self,
        data: Any,
        out: PathLike,
        keep: Sequence[str] | None = None,
        proba: bool = False,
        explain: bool = False,
        threshold: float | None = None,
        **options: Unpack[ReadingOptions],
    ) -> None:
        """Stream the columns `keep` and `prediction` to a .parquet or .csv file. `proba` adds `proba_<class>`, and
        `explain` adds `base_value` and `shap_<column>`."""
        listing, judge = Listing(data), self._judge(threshold)
        as_csv, outputs = predictions_are_csv(out, listing.paths), Outputs(self._file.header, keep, proba, explain)
        job = Scoring(self._file.header, listing, options, keep=outputs.keep, verbatim=as_csv)
        kept = job.source.schema(outputs.keep)
        schema = pa.schema([*kept, *outputs.fields])

        def score(batch: Batch) -> pa.Table:
            reached = reach(batch)
            columns = batch.copy(kept) + outputs.predictions(judge.answers(reached), reached.means)
            if explainer is not None:
                columns += outputs.explanations(explainer.base, explainer(self._reader(batch)))
            return pa.Table.from_arrays(columns, schema.names)

        costs = Costs(result=sum(map(job.source.width, outputs.keep)) + outputs.row_bytes)
        if explain:
            job.progress.say(outputs.remark)
        with self._stream(job, "predict", Asked(means=proba or judge.needs_means), costs, explain) as (stream, reach):
            explainer = self._explainer if explain else None
            write_predictions(stream.map(score), schema, out, as_csv, stream.share)

    def evaluate(
        self,
        data: Any,
        threshold: float | None = None,
        report: PathLike | None = None,
        **options: Unpack[ReadingOptions],
    ) -> Any:
        """Compare predictions with the target column of `data`. Print the result, or read its attributes.

        `report` names an HTML file to write, which also shows the tree.
        """
        listing, judge, target = Listing(data), self._judge(threshold), self._target
        if report is not None:
            check_output(report, listing.paths)
        job = Scoring(self._file.header, listing, options, labelled=True)

        def measure(batch: Batch) -> Any:
            batch = only_labelled(batch, target)
            return judge.measure(reach(batch), observe(batch, target, job.query)) if batch.rows else None

        costs = Costs(working=judge.row_bytes, result=8 if job.query is None else 24, model=judge.sums_bytes)
        with self._stream(job, "evaluate", judge.to_measure, costs) as (stream, reach):
            result = judge.evaluation(filter(None, stream.map(measure)), stream.store, stream.share // 2)
        if stream.rows == 0:
            raise job.source.no_rows()
        if result is None:
            raise DataError(f"No row of {job.source.origin} has a value of {target.name!r}. Give rows that do.")
        result = replace(result, rows_skipped=stream.rows - result.rows, rows_unseen=job.unseen)
        if report is not None:
            with new_file(report) as path:
                path.write_text(report_page(self._file, result), encoding="utf-8")
        return result

    def importances(self) -> dict[str, float]:
        """Each feature's share of the gain, the greatest first."""
        return importances(self._file.header)

    def nodes(self) -> pa.Table:
        """A row for each node: its tree and its place there, its test, and what it predicts."""
        return node_table(join_stretches(list(self._file.stretches())), self._file.header)

    def describe(self, max_depth: int | None = None, tree: int = 0) -> str:
        """A tree as indented rules, down to `max_depth` or else as many levels as fit a few screens."""
        return describe_model(self._file, *self._part(tree, max_depth))

    @overload
    def export(self, format: Literal["onnx"], *, threshold: float | None = None) -> bytes: ...

    @overload
    def export(self, format: Literal["sql", "dot", "json"], **options: Unpack[ExportOptions]) -> str: ...

    def export(self, format: str, **options: Any) -> str | bytes:
        """The model as "sql", "dot" or "json" text, or as "onnx" bytes. What the format cannot hold exactly is
        refused, or stated in a warning."""
        self._part(options.get("tree") or 0, options.get("max_depth"))
        options["threshold"] = self._judge(options.get("threshold")).threshold
        contents, notes = export(self._file, format, options)
        for note in notes:
            warnings.warn(note, ExportWarning, stacklevel=2)
        return contents

    def save(self, path: PathLike) -> None:
        """Write the model file. An older file at `path` is replaced only by a whole new one."""
        self._file.save(path)

    def _part(self, tree: Any, max_depth: Any) -> tuple[int, int | None]:
        depth = None if max_depth is None else checked("max_depth", max_depth, "integer")
        if (tree := checked("tree", tree, "integer")) >= self._shape.trees:
            raise OptionError(f"There is no tree {tree}. The model has {self._shape.trees:,}, which count from 0.")
        return tree, depth

    def _judge(self, threshold: Any) -> Judge:
        if threshold is not None and not self._target.has_two_levels:
            raise OptionError("threshold is for a model of two classes. Drop it.")
        return Judge(
            self._file.header, None if threshold is None else checked("threshold", threshold, "number", most=1)
        )

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._file)

    @cached_property
    def _reader(self) -> InputReader:
        return InputReader(self._file.header)

    @cached_property
    def _few_rows(self) -> FewRows:
        return FewRows(self._file.header, self._reader)

    def _look_up(self, answer: Callable[[Reached], Array], data: Any, options: ReadingOptions, asked: Asked) -> Array:
        header = self._file.header
        if self._pages is not None and _are_plain(options) and (inputs := self._few_rows.inputs(data)) is not None:
            reached = walk(header, self._pages, inputs, asked)
            if options.get("progress") is not False and reached.unseen.any():
                Progress(True).say(unseen_remark(int(reached.unseen.sum()), len(reached.unseen)))
            return answer(reached)
        job, form = Scoring(header, Listing(data), options), answer(walk(header, (), NO_ROWS, asked))
        with self._stream(job, "predict", asked, Costs(result=8 * math.prod(form.shape[1:]))) as (stream, reach):
            return stream.gather(stream.map(lambda batch: answer(reach(batch))), form)

    @contextmanager
    def _stream(
        self, job: Scoring, phase: str, asked: Asked, own: Costs, explains: bool = False
    ) -> Iterator[tuple[Stream, Callable[[Batch], Reached]]]:
        """With a function that walks a batch. Pages that the budget cannot hold are mapped from scratch, in turn."""
        header = self._file.header
        size, page = pages_bytes(header) * (self._pages is None), one_page_bytes(header)
        held = size * (size <= page) + reader_bytes(header) * ("_reader" not in vars(self))
        costs = own.plus(Costs(walking_bytes(header, asked), 0, held, page * (size > page)))
        if not job.source.files and pages_bytes(header) <= page:
            # A batch costs little to start, so let it stay in cache.
            costs = costs.plus(Costs(most_rows=max(CACHED_KEYS // len(job.names), LEAST_CACHED_ROWS)))
        kits = {}
        if explains:
            costs = costs.plus(explaining_costs(header, is_ready="_explainer" in vars(self)))
            kits["explaining"] = lambda: self._explainer.rehearse()
        with job.stream(costs, phase, kits) as stream, ExitStack() as stack:
            if self._pages is None and size <= max(page, stream.store.room):
                self._pages = list(make_pages(self._file, stream.store.room - size))
            pages = self._pages or stack.enter_context(Shelf(stream.store, make_pages(self._file)))
            reader = self._reader
            yield stream, lambda batch: job.count_unseen(walk(header, pages, reader(batch), asked))


def _are_plain(options: Mapping[str, Any]) -> bool:
    """Whether they are sure to be legal, and to mean nothing for a few rows."""
    return all(
        (name, type(value)) in (("progress", bool), ("n_jobs", int)) and (name, value) != ("n_jobs", 0)
        for name, value in options.items()
    )


def load(path: PathLike) -> Model:
    """Open a saved model."""
    return Model(read_model(path), stats={})


def unpickle(contents: bytes, stats: dict[str, Any]) -> Model:
    """Pickles name this function and hold a model file, so they keep opening for as long as it stays here."""
    return Model(read_stream(io.BytesIO(contents), "The pickle"), stats)
