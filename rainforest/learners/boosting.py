"""Learning a boosted model, a round at a time, until the validation rows say that it is no longer getting better."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rainforest.boost.booster import Booster
from rainforest.data.dataset import Dataset
from rainforest.data.folds import SHARE_FOLD
from rainforest.data.schema import Column
from rainforest.errors import DataError, counted
from rainforest.grow.draw import Draw
from rainforest.learners.setup import Setup, set_up
from rainforest.learners.validation import GREATEST_SIZE, Validation
from rainforest.model.evaluation import TITLES, spell_score
from rainforest.model.file import ModelFile, write_model
from rainforest.model.header import Header
from rainforest.model.scoring import Scoring
from rainforest.model.tree import Tree, UsedLevels
from rainforest.options import LOSSES, Options
from rainforest.runtime.checkpoint import Checkpoint
from rainforest.runtime.progress import Progress
from rainforest.runtime.scratch import Scratch
from rainforest.runtime.store import Keeper, Lost, Store
from rainforest.runtime.team import Team


class BoostLearner:
    """It keeps each round's trees, in a checkpoint or a store of its own. After a loss, those rebuild the scores."""

    def __init__(
        self, progress: Progress, checkpoint: Checkpoint | None, scratch: Scratch, validation: Scoring | None = None
    ) -> None:
        self.stats: Counter[str] = Counter()
        self._progress, self._checkpoint, self._scratch, self._other = progress, checkpoint, scratch, validation
        self._rounds: Keeper | None = checkpoint
        self._finished = 0

    @property
    def reached(self) -> tuple[int, ...]:
        return (self._finished,)

    def recover(self) -> None:
        if self._checkpoint is not None:
            self._checkpoint.verify()

    def learn(self, dataset: Dataset, options: Options, team: Team) -> tuple[ModelFile, dict[str, Any]]:
        """The model, and what there is to report of it. `options` must be settled."""
        held_out = SHARE_FOLD if isinstance(options.validation, float) else None
        file, _, report = self.fit(set_up(dataset, options, Draw(held_out, shared=True), team), options, team)
        return file, report

    def fit(self, setup: Setup, options: Options, team: Team) -> tuple[ModelFile, UsedLevels, dict[str, Any]]:
        dataset, draw = setup.dataset, setup.draw
        _check_sizes(dataset, options)
        rounds = self._rounds = self._rounds or Store(self._scratch.folder, team.allotment.results)
        with self._progress.phase("boost", options.n_estimators or 1):
            booster = Booster(setup.job, dataset, draw, options, team)
            target = Column(dataset.target.name, dataset.target.type) if options.learner == "rank" else dataset.target
            header = Header(dataset.features, target, options.of_model(), dataset.rows, link=booster.link)
            history = History(options, is_regression=booster.link.kind == "identity")
            validation = history.metric and Validation(header, history.metric, dataset, draw, self._other, team)
            while not history.is_over:
                trees = self._add_round(booster, rounds, len(history.rounds))
                history.add(booster.loss, validation.score(trees) if validation else None)
                self._progress.advance(1, history.news(len(history.rounds)))
            booster.close()
        self.stats += booster.stats

        def kept() -> Iterator[Tree]:
            return (tree for number in range(history.best) for tree in rounds.get(f"round-{number}"))

        with self._progress.phase("write", 1):
            used = UsedLevels(dataset.features, kept())
            header, stretches = header._replace(features=used.features), map(used.renumber, kept())
            file = write_model(header, stretches, team.allotment.results, team.scratch.parent)
        self._progress.say(history.summary())
        report: dict[str, Any] = {
            "rows": dataset.rows,
            "levels": booster.stats["levels"],
            "best_iteration": history.best,
        }
        report |= {"validation_rows": validation.rows if validation else 0, "history": history.rounds}
        return file, used, report

    def _add_round(self, booster: Booster, rounds: Keeper, number: int) -> list[Tree]:
        known = None
        with suppress(Lost):
            known = rounds.get(f"round-{number}")
        if known and number >= self._finished:
            self._progress.say_once("Going on from the checkpoint.")
        trees = booster.add_round(known)
        if known is None:
            rounds.put(f"round-{number}", trees)
        self._finished = max(self._finished, number + 1)
        return trees


class History:
    """The losses of each round, and which round was best."""

    def __init__(self, options: Options, is_regression: bool) -> None:
        self.rounds: list[dict[str, float]] = []
        self.best = 0  # counting from 1
        self.metric = "rmse" if options.metric == "r2" else options.metric  # which has the same best round
        self._loss = "rmse" if is_regression else "log_loss"
        self._most_rounds, self._patience = options.n_estimators, options.early_stopping_rounds
        self._least = math.inf

    @property
    def is_over(self) -> bool:
        return len(self.rounds) == self._most_rounds or len(self.rounds) - self.best == self._patience

    def add(self, loss: float, score: float | None) -> None:
        record = {
            "round": len(self.rounds) + 1,
            f"training_{self._loss}": math.sqrt(loss) if self._loss == "rmse" else loss,
        }
        self.rounds.append(record if score is None else record | {f"validation_{self.metric}": score})
        badness = -len(self.rounds) if score is None else score if self.metric in LOSSES else -score
        if badness < self._least:
            self._least, self.best = badness, len(self.rounds)

    def news(self, number: int) -> str:
        scores = [(key.split("_", 1), score) for key, score in self.rounds[number - 1].items() if key != "round"]
        told = (f"{TITLES[name]} {spell_score(name, score)} in {rows}" for (rows, name), score in scores)
        return f"Round {number:,}: {', '.join(told)}"

    def summary(self) -> str:
        if self.metric is None:
            return f"{self.news(self.best)}."
        advice = " It may do better yet with more n_estimators." * (len(self.rounds) - self.best != self._patience)
        rounds = counted(len(self.rounds), "round")
        return f"{self.news(self.best)}; the best of {rounds}, so the model ends there.{advice}"


def _check_sizes(dataset: Dataset, options: Options) -> None:
    if max(map(abs, dataset.target_range)) > GREATEST_SIZE:
        raise DataError(f"Target {dataset.target.name!r} passes {GREATEST_SIZE}, the limit for boosting. Rescale it.")
    if not 1 / GREATEST_SIZE <= (dataset.heaviest or 1) <= GREATEST_SIZE:
        raise DataError(
            f"For boosting, the greatest weight in {options.weight or 'class_weight'!r} must be from "
            f"{1 / GREATEST_SIZE} to {GREATEST_SIZE}. Rescale them."
        )
