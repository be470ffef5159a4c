"""Options as they stand once the target is known. These are what a model records."""

from dataclasses import replace

from rainforest.data.schema import Column
from rainforest.errors import OptionError
from rainforest.model.labels import find_class
from rainforest.options import DEFAULT_TREES, Options

OWN_PRUNING = {"cart": "auto", "id3": "none", "c45": "pessimistic"}


def settled(options: Options, target: Column) -> Options:
    leaf_rows = options.min_samples_leaf or (2 if options.algorithm == "c45" else 1)
    options = replace(options, prune=_pruning(options), min_samples_leaf=leaf_rows)
    if options.learner == "forest":
        options = _of_a_forest(options, target)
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
    criterion = options.criterion or ("gini" if options.algorithm == "cart" else "entropy")
    return replace(options, task="classification", criterion=criterion, positive_class=positive, class_weight=weights)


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
