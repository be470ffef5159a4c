"""Options as they stand once the target is known. These are what a model records."""

from dataclasses import replace

from rainforest.data.buffers import values_of
from rainforest.data.schema import Column, family
from rainforest.errors import DataError, OptionError
from rainforest.model.labels import find_class
from rainforest.model.ranking import MOST_GRADE, check_grades
from rainforest.options import (
    CLASS_METRICS,
    DEFAULT_LEAVES,
    DEFAULT_PATIENCE,
    DEFAULT_RATE,
    DEFAULT_TREES,
    NUMBER_METRICS,
    Options,
)

OWN_PRUNING = {"cart": "auto", "id3": "none", "c45": "pessimistic"}


def settled(options: Options, target: Column) -> Options:
    leaf_rows = options.min_samples_leaf or (None if options.is_boosted else 2 if options.algorithm == "c45" else 1)
    options = replace(options, split_method=options.method, prune=_pruning(options), min_samples_leaf=leaf_rows)
    if options.learner == "forest":
        options = _of_a_forest(options, target)
    if options.is_boosted:
        options = _of_boosting(options, target)
    if options.learner == "rank":
        _check_grades(target)
        return options
    if target.levels is None:
        for_classes = [
            name for name in ("class_weight", "balance", "positive_class") if getattr(options, name) is not None
        ]
        for name in for_classes + ["prune pessimistic"] * (options.prune == "pessimistic"):
            raise OptionError(
                f"{name} is for classes, but {target.name!r} is learned by regression. Drop it, or set task."
            )
        return replace(options, task="regression", criterion="squared_error")

    names, positive, weights = target.level_names(), options.positive_class, options.class_weight
    if positive is not None:
        if len(names) != 2:
            raise OptionError(f"positive_class is for two classes, but {target.name!r} has {len(names):,}. Drop it.")
        positive = names[find_class(target, positive, "positive_class")]
    if isinstance(weights, dict):
        by_position = {find_class(target, label, "class_weight"): weight for label, weight in weights.items()}
        weights = {names[position]: by_position[position] for position in sorted(by_position)}
    criterion = (
        None if options.is_boosted else options.criterion or ("gini" if options.algorithm == "cart" else "entropy")
    )
    return replace(options, task="classification", criterion=criterion, positive_class=positive, class_weight=weights)


def choose_metric(metric: str | None, options: Options, target: Column) -> str:
    own = ("ndcg",) if options.learner == "rank" else NUMBER_METRICS if target.levels is None else CLASS_METRICS
    if metric not in (None, *own):
        raise OptionError(f"metric {metric} does not suit this learner and target. Choose from {', '.join(own)}.")
    return metric or own[0]


def _of_boosting(options: Options, target: Column) -> Options:
    is_judged = options.validation is not None
    return replace(
        options,
        n_estimators=options.n_estimators or DEFAULT_TREES,
        learning_rate=options.learning_rate or DEFAULT_RATE,
        max_leaf_nodes=options.max_leaf_nodes or (None if options.max_depth else DEFAULT_LEAVES[options.learner]),
        metric=choose_metric(options.metric, options, target) if is_judged else None,
        early_stopping_rounds=options.early_stopping_rounds or (DEFAULT_PATIENCE if is_judged else None),
    )


def _check_grades(target: Column) -> None:
    if (holds := family(target.type)) not in ("numbers", "booleans"):
        raise DataError(f"Target {target.name!r} holds {holds}. For rank, give grades from 0 to {MOST_GRADE}.")
    check_grades(values_of(target.level_values()), target.name)


def _of_a_forest(options: Options, target: Column) -> Options:
    return replace(
        options,
        n_estimators=options.n_estimators or DEFAULT_TREES,
        max_features=options.max_features or ("all" if target.levels is None else "sqrt"),
        bootstrap=options.bootstrap is not False,
    )


def _pruning(options: Options) -> str:
    if options.prune != "auto":
        return options.prune
    if options.ccp_alpha is not None:
        return "cost_complexity"
    is_bounded = options.max_leaf_nodes and options.algorithm == "cart" and options.learner == "tree"
    return "none" if is_bounded else OWN_PRUNING[options.algorithm]
