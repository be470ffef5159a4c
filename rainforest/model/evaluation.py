"""How well predictions match a target, as users see it."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from rainforest.errors import printable
from rainforest.model import charts
from rainforest.model.markup import panel, section, table, text

MAX_PRINTED_CLASSES = 30

TITLES = {
    "accuracy": "Accuracy",
    "null_accuracy": "Null accuracy",
    "auc": "AUC",
    "average_precision": "Average precision",
    "f1": "F1",
    "log_loss": "Log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "ndcg": "NDCG@10",
}


@dataclass(frozen=True)
class Evaluation:
    rows: int
    _: KW_ONLY
    rows_skipped: int = 0  # for want of a target
    rows_unseen: int = 0  # with a category or a missing value that some node never saw

    @property
    def scores(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in TITLES if hasattr(self, name)}

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON can hold them."""
        return json_ready(dataclasses.asdict(self))

    def __str__(self) -> str:
        skipped = f" ({self.rows_skipped:,} more skipped: no target)" if self.rows_skipped else ""
        lines = [("Rows", f"{self.rows:,}{skipped}")]
        lines += [(TITLES[name], spell_score(name, score)) for name, score in self.scores.items()]
        return "\n".join(f"{title:19}{own}" for title, own in lines)

    def _repr_html_(self) -> str:
        return panel(self.headline(), self.sections())

    def headline(self) -> str:
        """The scores, as HTML."""
        scores = {"Rows": f"{self.rows:,}"} | {
            TITLES[name]: spell_score(name, own) for name, own in self.scores.items()
        }
        return f"<dl>{''.join(f'<div><dt>{title}</dt><dd>{own}</dd></div>' for title, own in scores.items())}</dl>"

    def sections(self) -> list[str]:
        """Charts and tables, as HTML."""
        return []


@dataclass(frozen=True)
class RegressionEvaluation(Evaluation):
    rmse: float
    mae: float
    r2: float
    residuals: list[list[float]] = field(repr=False)  # of observed less predicted: bins of [from, to, rows]

    def sections(self) -> list[str]:
        return [section("Residuals", charts.histogram(self.residuals, "observed less predicted"))]


@dataclass(frozen=True)
class RankingEvaluation(Evaluation):
    ndcg: float | None
    queries: int
    queries_skipped: int  # for want of a relevant row

    def __str__(self) -> str:
        skipped = f" ({self.queries_skipped:,} more skipped: no relevant row)" if self.queries_skipped else ""
        return f"{super().__str__()}\n{'Queries':19}{self.queries:,}{skipped}"


@dataclass(frozen=True)
class ClassificationEvaluation(Evaluation):
    classes: list[Any]  # the model's, and any others in the data
    positive_class: Any  # None unless the model has two
    accuracy: float
    null_accuracy: float  # of always answering the commonest class in the data
    auc: float | None  # these three are of the positive class, or else means over the classes
    average_precision: float | None
    f1: float
    log_loss: float
    confusion: list[list[int]]  # observed x predicted
    per_class: dict[str, dict[str, float]]
    roc: dict[str, list[list[float]]] = field(repr=False)

    def __str__(self) -> str:
        lines = [super().__str__()]
        if self.positive_class is not None:
            lines.append(
                f"{'Positive class':19}{printable([*self.per_class][self.classes.index(self.positive_class)])}"
            )
        if len(self.classes) > MAX_PRINTED_CLASSES:
            return "\n".join([*lines, "", "There are too many classes to print. See confusion and per_class (--json)."])
        return "\n".join([*lines, "", aligned(self.confusion_table()), "", aligned(self.class_table())])

    def sections(self) -> list[str]:
        sections = [section("ROC", charts.roc({text(name): own for name, own in self.roc.items()}))] if self.roc else []
        if len(self.classes) <= MAX_PRINTED_CLASSES:
            shades = [[own / (sum(row) or 1) for own in row] for row in self.confusion]
            sections.append(
                section("Confusion matrix", table(self.confusion_table(), shades) + table(self.class_table()))
            )
        return sections

    def confusion_table(self) -> list[list[str]]:
        rows = zip(self.per_class, self.confusion, strict=True)
        return [
            ["observed \\ predicted", *self.per_class],
            *([name, *(f"{own:,}" for own in row)] for name, row in rows),
        ]

    def class_table(self) -> list[list[str]]:
        rows = ([name, *(f"{own:.4f}" for own in scores.values())] for name, scores in self.per_class.items())
        return [["class", "precision", "recall", "F1", "predicted rate", "observed rate"], *rows]


def json_ready(value: Any) -> Any:
    """With null for any number that has overflowed."""
    if isinstance(value, dict):
        return {key: json_ready(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(json_ready, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def spell_score(name: str, score: float | None) -> str:
    return "undefined" if score is None else f"{score:.6g}" if name in ("rmse", "mae") else f"{score:.4f}"


def aligned(cells: Sequence[Sequence[str]]) -> str:
    """The first column to the left, and the others to the right."""
    rows = [list(map(printable, row)) for row in cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]).rstrip() for row in rows
    )
