"""Judging each round of boosting on rows that it does not learn from. They are read once, and kept by the workers with
their scores so far."""

import math
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from rainforest.boost.losses import Mean
from rainforest.boost.scores import Scores, class_shares
from rainforest.data.blocks import Stored, rows_per_block
from rainforest.data.codebook import Codebook
from rainforest.data.dataset import Dataset
from rainforest.data.drafts import read_weights
from rainforest.data.folds import SHARE_FOLD
from rainforest.data.opening import Listing
from rainforest.data.outline import READER_PART
from rainforest.data.roles import Roles
from rainforest.data.schema import Column
from rainforest.data.sources.pieces import Piece
from rainforest.errors import DataError
from rainforest.grow.draw import Draw
from rainforest.learners.trial import inputs_in, observe_block
from rainforest.model.branching import Inputs
from rainforest.model.header import Header
from rainforest.model.inputs import InputReader, Observed, observe, only_labelled
from rainforest.model.judge import Judge
from rainforest.model.link import GREATEST_ERROR
from rainforest.model.pages import Page, Pager
from rainforest.model.scoring import Scoring
from rainforest.model.shape import Shape
from rainforest.model.tree import Tree
from rainforest.model.walking import add_leaves, walking_bytes
from rainforest.options import LOSSES, Options
from rainforest.runtime.arrays import Array
from rainforest.runtime.store import Store
from rainforest.runtime.team import Team

GREATEST_SIZE = 1e100  # of a target or a weight, so that their products are floats


class Exam(NamedTuple):
    """Some rows."""

    inputs: Inputs
    observed: Observed
    positions: Array  # their numbers; or their classes, as the model numbers them, or -1
    weights: Array | None


type Made = tuple[Stored, bool]  # an exam, and whether any of its rows can tell rounds apart


def open_validation(data: Any, roles: Roles, options: Options) -> Scoring:
    """Other data than the training rows. It is opened before those are read, so that a mistake shows at once."""
    features = [Column(own.name, own.type) for own in roles.features]
    header = Header(features, Column(roles.target.name, roles.target.type), options.of_model(), 0)
    return Scoring(_testing_all(header), Listing(data), options.for_other_data(), labelled=True, weight=options.weight)


class Validation:
    def __init__(
        self, header: Header, metric: str, dataset: Dataset, draw: Draw, other: Scoring | None, team: Team
    ) -> None:
        """The rows are those of the `other` data, or else those that the draw holds out."""
        self._judge, self._metric, self._team, self._trees = Judge(header := _testing_all(header)), metric, team, 0
        row_bytes = 3 * walking_bytes(header, self._judge.to_measure) + self._judge.row_bytes
        rows = rows_per_block(len(header.features), row_bytes, int(team.share * (1 - READER_PART)))
        setting = _Setting(header, rows, _emphasis(draw))
        if other is None:
            task = partial(_hold_out, setting=setting, book=dataset.book)
            made = team.visit(task, dataset.blocks)
        else:
            team.require_files(other.source.files)
            task = partial(_read, setting=setting, names=other.names, query=other.query, weight=other.weight)
            made = team.map(task, other.source.pieces(rows, int(team.share * READER_PART)))
        exams = dict(own for some in made for own in some)
        self._exams, self.rows = list(exams), sum(stored.rows for stored in exams)
        if other is not None:
            other.source.check()
        if not self.rows:
            where = "The share has none" if other is None else f"No row of {other.source.origin} has a target"
            raise DataError(f"There are no rows for validation. {where}. Give more.")
        if other is not None and not any(exams.values()):
            raise DataError(
                f"No row of {other.source.origin} has both a weight above 0 and a value of {header.target.name!r} "
                "that training has. Give other data for validation."
            )

    def score(self, trees: list[Tree]) -> float:
        """Once these are added to the model."""
        pager, team, exams = Pager(self._judge.header.shape.tested), self._team, self._exams
        pages = [page for tree in trees for page in pager.add(tree)] + pager.rest()
        self._trees += len(trees)
        task = partial(_mark, judge=self._judge, metric=self._metric, pages=pages, trees=self._trees)
        parts = team.visit(task, exams, ahead=2)
        if self._metric in LOSSES:
            loss = reduce(Mean.plus, parts).value
            return math.sqrt(loss) if self._metric == "rmse" else loss
        if (score := getattr(self._judge.evaluation(parts, team.store, team.share // 4), self._metric)) is None:
            lack = "no relevant row" if self._metric == "ndcg" else "only one class"
            raise DataError(f"{self._metric} is undefined, since the validation rows have {lack}. Give more of them.")
        return score


@dataclass(frozen=True)
class _Setting:
    header: Header
    rows: int  # in an exam
    class_weights: Array | None

    def store(self, store: Store, parts: Iterable[tuple[Inputs, Observed, Array | None]]) -> list[Made]:
        link, levels, exams = self.header.link, self.header.target.levels, []
        known = {} if levels is None else {level: place for place, level in enumerate(levels.to_pylist())}
        assert link is not None
        for inputs, observed, weights in parts:
            positions = observed.values
            if observed.levels is not None:
                positions = np.array([known.get(level, -1) for level in observed.levels]).take(positions)
            if self.class_weights is not None:
                weights = np.append(self.class_weights, 1)[positions] * (1 if weights is None else weights)
            if weights is not None and weights.max() > GREATEST_SIZE:
                raise DataError(f"A weight in the validation data passes {GREATEST_SIZE}, the limit. Rescale them.")
            tells = (positions >= 0 if levels is not None else True) & (True if weights is None else weights > 0)
            stored = Stored(store.site, secrets.token_hex(8), len(positions))
            store.put(stored.key("exam"), Exam(inputs, observed, positions, weights))
            store.put(stored.key("marks"), Scores(0, link.start(len(positions))))
            exams.append((stored, bool(np.any(tells))))
        return exams


def _testing_all(header: Header) -> Header:
    return header._replace(shape=Shape(tested=tuple(range(len(header.features)))))


def _emphasis(draw: Draw) -> Array | None:
    """How much each class counts in training."""
    factors = [own for own in (draw.class_weights, class_shares(draw)) if own is not None]
    return reduce(np.multiply, factors) if factors else None


def _hold_out(store: Store, stored: Stored, setting: _Setting, book: Codebook) -> list[Made]:
    """Task."""
    block, tested = store.get(stored.block), [(column, None) for column in setting.header.shape.tested]
    rows = np.flatnonzero(block.folds[0] == SHARE_FOLD).astype(np.uint32)

    def parts() -> Iterator[tuple[Inputs, Observed, Array | None]]:
        for own in (block.take(rows[at : at + setting.rows]) for at in range(0, len(rows), setting.rows)):
            inputs = inputs_in(own, book, tested)
            yield inputs, observe_block(own, setting.header), next(iter(own.weights), None)

    return setting.store(store, parts())


def _read(
    store: Store, piece: Piece, setting: _Setting, names: list[str], query: Column | None, weight: str | None
) -> list[Made]:
    """Task."""
    target, reader = setting.header.target, InputReader(setting.header)
    batches = (only_labelled(batch, target) for batch in piece.read(store, names) if batch.rows)
    parts = (
        (reader(batch), observe(batch, target, query), None if weight is None else read_weights(batch, weight).copy())
        for batch in batches
        if batch.rows
    )
    return setting.store(store, parts)


def _mark(store: Store, stored: Stored, judge: Judge, metric: str, pages: list[Page], trees: int) -> Any:
    """Task: add a round's trees to an exam's scores, unless an earlier try did. Returns its sums for the metric."""
    exam, (done, scores), link = (
        store.get(stored.key("exam")),
        store.borrow(stored.key("marks")),
        judge.header.link,
    )
    assert link is not None
    no_leaves = np.empty((stored.rows, 0), np.int64)
    reached = add_leaves(pages if done < trees else [], exam.inputs, scores, no_leaves, outputs=len(link.base))
    store.put(stored.key("marks"), Scores(trees, scores), borrowed=True)
    if metric == "mae":
        return Mean.of(np.minimum(np.abs(exam.positions - scores[:, 0]), GREATEST_ERROR), exam.weights)
    if metric in LOSSES:
        return Mean.of(link.losses(scores, exam.positions), exam.weights)
    return judge.measure(reached._replace(means=link.means(scores)), exam.observed)
