"""A model in words."""

import numpy as np

from rainforest.errors import counted, printable
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.rules import list_rules

MAX_LINES = 130


def summarise(header: Header) -> str:
    features, target, _, shape = header
    kind = "Regression tree" if target.levels is None else "Classification tree"
    size = f"{counted(shape.leaves, 'leaf', 'leaves')}, depth {shape.depth}"
    origin = f"{counted(shape.rows, 'row')} and {counted(len(features), 'column')}"
    return f"{kind} for {printable(target.name)}: {size}, from {origin}"


def describe_tree(file: ModelFile, max_depth: int | None) -> str:
    """Down to `max_depth`, or else as many whole levels as fit a few screens."""
    rules = [
        printable(f"{'|  ' * depth}{condition}: {outcome} ({counted(rows, 'row')}){' ...' if goes_on else ''}")
        for depth, condition, outcome, rows, goes_on in list_rules(file, max_depth, MAX_LINES)
    ]
    hidden = file.header.shape.nodes - len(rules)
    more = ["", f"{counted(hidden, 'more node')} not shown. Raise max_depth (--max-depth) for more."] if hidden else []
    return "\n".join([summarise(file.header), "", *rules, *more])


def importances(file: ModelFile) -> dict[str, float]:
    """Each feature's share of the gain, the greatest first. All are 0 if nothing is gained."""
    features = file.header.features
    gains = np.zeros(len(features))
    for stretch in file.stretches():
        inner = stretch.nodes[stretch.inner]
        gains += np.bincount(inner["feature"], np.minimum(inner["gain"], 1e290), len(features))  # one may be infinite
    shares = gains / (gains.sum() or 1)
    return {features[at].name: float(shares[at]) for at in np.argsort(-shares, kind="stable")}
