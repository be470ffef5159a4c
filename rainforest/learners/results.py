"""What cross-validation and grid search give back."""

import math
import statistics
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rainforest.errors import DataError
from rainforest.model.evaluation import TITLES, Evaluation, aligned, json_ready, spell_score
from rainforest.model.markup import panel, table
from rainforest.model.metrics import mean_of
from rainforest.model.model import Model
from rainforest.options import LOSSES

COUNTS = ("rows", "rows_skipped", "rows_unseen", "confusion", "queries", "queries_skipped")


class Tabular(ABC):
    """It shows as a table, in a terminal and in a notebook."""

    @abstractmethod
    def _cells(self) -> list[list[str]]: ...

    def __str__(self) -> str:
        return aligned(self._cells())

    def _repr_html_(self) -> str:
        return panel(table(self._cells()))


@dataclass(frozen=True)
class CrossValidation(Tabular):
    """It has the attributes of an evaluation: scores as means over the folds, and counts as sums."""

    folds: dict[str, Evaluation]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "folds" or name not in self._summary:
            raise AttributeError(name)
        return self._summary[name]

    @cached_property
    def _summary(self) -> dict[str, Any]:
        by_fold = [own.to_dict() for own in self.folds.values()]
        columns = {key: [own[key] for own in by_fold] for key in by_fold[0] if key not in ("roc", "residuals")}
        summary = {key: np.sum(own, axis=0).tolist() if key in COUNTS else own[0] for key, own in columns.items()}
        summary |= {key: mean_of([own.scores[key] for own in self.folds.values()]) for key in TITLES if key in columns}
        if "per_class" in columns:
            summary["per_class"] = {
                name: _class_means([own[name] for own in columns["per_class"]]) for name in summary["per_class"]
            }
            if (positive := summary["positive_class"]) is not None:
                summary["f1"] = [*summary["per_class"].values()][summary["classes"].index(positive)]["f1"]
        return summary

    @property
    def deviations(self) -> dict[str, float | None]:
        """The standard deviation of each score over the folds."""
        scores = [own.scores for own in self.folds.values()]
        return {name: _deviation([own[name] for own in scores]) for name in scores[0]}

    def to_dict(self) -> dict[str, Any]:
        folds = [{"fold": name, "rows": own.rows} | own.scores for name, own in self.folds.items()]
        return json_ready(self._summary | {"deviations": self.deviations, "folds": folds})

    def _cells(self) -> list[list[str]]:
        names = list(deviations := self.deviations)
        rows = [
            [fold, f"{own.rows:,}", *map(spell_score, names, own.scores.values(), strict=True)]
            for fold, own in self.folds.items()
        ]
        if len(rows) > 1:
            rows.append(["mean", "", *(spell_score(name, self._summary[name]) for name in names)])
            rows.append(["deviation", "", *map(spell_score, names, deviations.values(), strict=True)])
        return [["Fold", "Rows", *(TITLES[name] for name in names)], *rows]


@dataclass(frozen=True)
class Tuning(Tabular):
    metric: str
    results: list[tuple[dict[str, Any], CrossValidation]]  # for each combination, in the grid's order
    model: Model | None = None

    @cached_property
    def best(self) -> int:
        """Its place in `results`. Of equal ones, the first."""
        scores = [getattr(result, self.metric) for _, result in self.results]
        if None in scores:
            lack = "a relevant row. Give more" if self.metric == "ndcg" else "both classes. Choose another metric"
            raise DataError(f"{self.metric} is undefined, since no fold has {lack}.")
        return scores.index((min if self.metric in LOSSES else max)(scores))

    @property
    def best_options(self) -> dict[str, Any]:
        return self.results[self.best][0]

    @property
    def best_score(self) -> float:
        return getattr(self.results[self.best][1], self.metric)

    def to_dict(self) -> dict[str, Any]:
        results = [{"options": options} | result.to_dict() for options, result in self.results]
        return {
            "metric": self.metric,
            "best_options": self.best_options,
            "best_score": json_ready(self.best_score),
            "results": results,
        }

    def _cells(self) -> list[list[str]]:
        others = [name for name in self.results[0][1].deviations if name not in (self.metric, "null_accuracy")]
        rows = [
            [
                *map(str, options.values()),
                *(
                    spell_score(self.metric, own)
                    for own in (getattr(result, self.metric), result.deviations[self.metric])
                ),
                *(spell_score(name, getattr(result, name)) for name in others),
                "best" if number == self.best else "",
            ]
            for number, (options, result) in enumerate(self.results)
        ]
        return [[*self.best_options, TITLES[self.metric], "deviation", *(TITLES[own] for own in others), ""], *rows]


def _deviation(scores: list[float | None]) -> float | None:
    defined = [score for score in scores if score is not None and math.isfinite(score)]
    return statistics.stdev(defined) if len(defined) > 1 else None


def _class_means(folds: list[dict[str, float]]) -> dict[str, float]:
    """A fold does not count towards a score that it would give as 0 out of 0."""
    bases = {"precision": ["predicted_rate"], "recall": ["observed_rate"], "f1": ["predicted_rate", "observed_rate"]}
    return {
        key: mean_of([own[key] for own in folds if key not in bases or any(own[base] for base in bases[key])]) or 0.0
        for key in folds[0]
    }
