"""What training tells its user: what it understood of the data, and what may come as a surprise in the model."""

from collections import Counter
from typing import Any

from rainforest.data.dataset import Dataset
from rainforest.data.outline import Outline
from rainforest.data.roles import Field
from rainforest.data.schema import Column, family
from rainforest.errors import counted
from rainforest.learners.settling import settled
from rainforest.model.describe import importances
from rainforest.model.file import ModelFile
from rainforest.options import Options

MOST_LISTED = 5
LEAK_SHARE = 0.9  # of the gain

KINDS = {"numbers": "numeric", "booleans": "boolean", "nothing": "empty"}
SPLIT_LIMITS = ("min_samples_split", "min_samples_leaf", "min_impurity_decrease")


def column_kinds(outline: Outline) -> dict[str, str]:
    def kind(feature: Field) -> str:
        return "categorical" if feature.categorical else KINDS.get(family(feature.type), "time")

    return {own.name: kind(own) for own in map(outline.roles.features.__getitem__, outline.kept)}


def understood(outline: Outline, options: Options) -> list[str]:
    target, skipped = outline.target, outline.census.rows_read - outline.rows
    task = (
        "regression" if target.levels is None else f"classification, {counted(len(target.levels), 'class', 'classes')}"
    )
    if options.learner == "rank":
        task = f"ranking by {options.query!r}, {counted(len(target.level_names()), 'grade')}"
    if target.levels is not None:
        task += f" ({_listed(target.level_names())})"
    reason = "no target" + " or no weight" * (outline.roles.weight is not None)
    kinds = Counter(column_kinds(outline).values())
    lines = [
        f"Rows: {outline.rows:,}" + f" ({skipped:,} more skipped: {reason})" * (skipped > 0),
        f"Target {target.name!r}: {task}",
        f"Columns: {', '.join(f'{count:,} {kind}' for kind, count in kinds.most_common())}",
    ]
    by_reason: dict[str, list[str]] = {}
    for name, why in outline.left_out.items():
        by_reason.setdefault(why, []).append(name)
    return lines + [f"Left out {_listed(names)}: {why}." for why, names in by_reason.items()]


def leaks(model: ModelFile, options: Options) -> list[str]:
    features, target = model.header.features, model.header.target
    if len(features) == 1 or options.max_depth == 1 or options.max_leaf_nodes == 2:
        return []
    name, share = next(iter(importances(model.header).items()))
    return [
        f"Column {name!r} gives nearly all the gain ({share:.0%}). If it is a leak, known only once "
        f"{target.name!r} is, leave it out with ignore (--ignore)."
    ] * (share >= LEAK_SHARE)


def out_of_bag(report: dict[str, Any], target: Column) -> list[str]:
    if report.get("oob_score") is None:
        return []
    score = "R2" if target.levels is None else "accuracy"
    lines = [f"Out-of-bag {score}: {report['oob_score']:.4f}, on {counted(report['oob_rows'], 'row')}."]
    if losses := list(report.get("permutation_importances", {}).items())[:MOST_LISTED]:
        lines.append(f"It falls most on permuting {', '.join(f'{name[:60]!r} ({own:.4f})' for name, own in losses)}.")
    return lines


def why_one_leaf(dataset: Dataset, options: Options, was_cut_back: bool) -> str:
    defaults = settled(Options(algorithm=options.algorithm), dataset.target)
    limits = [name for name in SPLIT_LIMITS if getattr(options, name) != getattr(defaults, name)]
    if not dataset.target_varies:
        kept = " that class_weight keeps" if options.class_weight else ""
        why = f"all rows{kept} have the same value of {dataset.target.name!r}"
    elif was_cut_back and options.max_leaf_nodes and options.algorithm != "cart":
        why = "its first split has more branches than max_leaf_nodes, or was not worth keeping"
    elif was_cut_back:
        why = "no split was worth keeping. For the whole tree, set prune (--prune) to none"
    elif limits:
        why = f"no split satisfies {' and '.join(limits)}"
    else:
        why = "no column has any gain" if options.algorithm == "c45" else "every column is constant"
    return f"The tree is one leaf: {why}."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" * (len(names) > MOST_LISTED)
    return ", ".join(repr(name[:60]) for name in names[:MOST_LISTED]) + more
