"""What training tells its user: what it understood of the data, and what may come as a surprise in the tree."""

from collections import Counter

from rainforest.data.outline import Outline
from rainforest.data.roles import Field
from rainforest.data.schema import family
from rainforest.errors import counted
from rainforest.learners.fitting import Fit
from rainforest.model.describe import importances
from rainforest.model.file import ModelFile
from rainforest.options import Options

MOST_LISTED = 5
LEAK_SHARE = 0.9  # of the gain

KINDS = {"numbers": "numeric", "booleans": "boolean", "nothing": "empty"}
STOPPING_OPTIONS = ("min_samples_split", "min_samples_leaf", "min_impurity_decrease")


def column_kinds(outline: Outline) -> dict[str, str]:
    def kind(feature: Field) -> str:
        return "categorical" if feature.categorical else KINDS.get(family(feature.type), "time")

    return {own.name: kind(own) for own in map(outline.roles.features.__getitem__, outline.kept)}


def understood(outline: Outline) -> list[str]:
    target, skipped = outline.target, outline.census.rows_read - outline.rows
    task = (
        "regression" if target.levels is None else f"classification, {counted(len(target.levels), 'class', 'classes')}"
    )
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


def surprises(model: ModelFile, options: Options, fit: Fit) -> list[str]:
    """`options` are as the user gave them."""
    features, target, _, shape = model.header
    if shape.nodes == 1:
        return [f"The tree is one leaf: {_why_one_leaf(target.name, options, fit)}."]
    name, share = next(iter(importances(model).items()))
    if len(features) == 1 or options.max_depth == 1 or options.max_leaf_nodes == 2 or share < LEAK_SHARE:
        return []
    return [
        f"Column {name!r} gives nearly all the gain ({share:.0%}). If it is a leak, known only once "
        f"{target.name!r} is, leave it out with ignore (--ignore)."
    ]


def _why_one_leaf(target: str, options: Options, fit: Fit) -> str:
    if not fit.dataset.target_varies:
        return f"all rows{' that class_weight keeps' if options.class_weight else ''} have the same value of {target!r}"
    if fit.was_cut_back and options.max_leaf_nodes and options.algorithm != "cart":
        return "its first split has more branches than max_leaf_nodes, or was not worth keeping"
    if fit.was_cut_back:
        return "no split was worth keeping. For the whole tree, set prune (--prune) to none"
    if limits := [name for name in STOPPING_OPTIONS if getattr(options, name) != getattr(Options, name)]:
        return f"no split satisfies {' and '.join(limits)}"
    return "no column has any gain" if options.algorithm == "c45" else "every column is constant"


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_LISTED:,} more" * (len(names) > MOST_LISTED)
    return ", ".join(repr(name[:60]) for name in names[:MOST_LISTED]) + more
