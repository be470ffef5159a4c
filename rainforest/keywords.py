"""The options as types, for editors and type checkers. Made by scripts/keywords.py from options.py."""

from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict


class WorkOptions(TypedDict, total=False):
    n_jobs: int | None
    memory: str | int | None
    scratch: str | PathLike[str] | None
    progress: bool | None


class ReadingOptions(WorkOptions, total=False):
    where: Collection[str] | None
    encoding: str | None
    delimiter: str | None
    quote: Literal['"', "'", "none"] | None
    decimal: Literal[".", ","] | None
    header: bool | None
    column_names: Collection[str] | None
    skip_rows: int | None
    missing: Collection[str] | None
    as_text: Collection[str] | None
    as_number: Collection[str] | None


class FittingOptions(ReadingOptions, total=False):
    learner: Literal["tree", "forest", "boost", "rank"] | None
    algorithm: Literal["cart", "id3", "c45"] | None
    task: Literal["auto", "classification", "regression"] | None
    positive_class: Any
    features: Collection[str] | None
    ignore: Collection[str] | None
    categorical: Collection[str] | None
    weight: str | None
    query: str | None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None
    balance: Literal["under", "over"] | None
    criterion: Literal["gini", "entropy", "squared_error"] | None
    split_method: Literal["spies", "sse", "avc", "ss"] | None
    max_bins: int | None
    binning: Literal["quantile", "mcrank"] | None
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: float | None
    min_samples_leaf: float | None
    min_impurity_decrease: float | None
    prune: Literal["auto", "none", "mdl", "pessimistic", "cost_complexity"] | None
    ccp_alpha: float | None
    n_estimators: int | None
    max_features: Literal["sqrt", "log2", "all"] | float | None
    bootstrap: bool | None
    max_samples: float | None
    learning_rate: float | None
    subsample: float | None
    l2_regularization: float | None
    ordinal: bool | None
    random_state: int | None
    backend: Literal["threads", "processes"] | None
    scheduler: Any


class TrainOptions(FittingOptions, total=False):
    checkpoint: str | PathLike[str] | None
    oob_score: bool | None
    permutation_importance: bool | None
    validation: Any
    metric: Literal["log_loss", "accuracy", "auc", "average_precision", "f1", "rmse", "mae", "r2", "ndcg"] | None
    early_stopping_rounds: int | None


class JudgingOptions(FittingOptions, total=False):
    fold_column: str | None
    validation: Any
    metric: Literal["log_loss", "accuracy", "auc", "average_precision", "f1", "rmse", "mae", "r2", "ndcg"] | None
