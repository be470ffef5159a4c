"""A model in words."""

import numpy as np

from rainforest.errors import counted, printable
from rainforest.model.evaluation import aligned
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.rules import list_rules

MAX_LINES, MAX_COLUMNS = 130, 15
NOUNS = {"tree": "tree", "forest": "forest", "boost": "boosted model"}


def summarise(header: Header) -> str:
    shape, task = header.shape, "Regression" if header.target.levels is None else "Classification"
    kind = "Ranking model" if header.options["learner"] == "rank" else f"{task} {NOUNS[header.options['learner']]}"
    size = f"{counted(shape.leaves, 'leaf', 'leaves')}, depth {shape.depth}"
    if is_ensemble(header):
        size = f"{counted(shape.trees, 'tree')}, {size}"
    origin = f"{counted(header.rows, 'row')} and {counted(len(header.features), 'column')}"
    return f"{kind} for {printable(header.target.name)}: {size}, from {origin}"


def is_ensemble(header: Header) -> bool:
    return header.options["learner"] != "tree"


def describe_model(file: ModelFile, tree: int, max_depth: int | None) -> str:
    """One tree down to `max_depth`, or else as many whole levels as fit a few screens."""
    rules = [
        printable(f"{'|  ' * depth}{condition}: {outcome} ({counted(rows, 'row')}){' ...' if goes_on else ''}")
        for depth, condition, outcome, rows, goes_on in list_rules(file, tree, max_depth, MAX_LINES)
    ]
    lines = [summarise(file.header), ""]
    if is_ensemble(file.header):
        shares = [[name, f"{share:.1%}"] for name, share in importances(file.header).items()][:MAX_COLUMNS]
        lines += [aligned([["Column", "Share of the gain"], *shares]), "", f"Tree {tree}{_purpose(file.header, tree)}:"]
    hidden = file.header.shape.nodes - len(rules)
    remedy = "Raise max_depth (--max-depth)" + ", or choose another tree (--tree)," * (file.header.shape.trees > 1)
    more = ["", f"{counted(hidden, 'more node')} not shown. {remedy} for more."] if hidden else []
    return "\n".join([*lines, *rules, *more])


def _purpose(header: Header, tree: int) -> str:
    """What the numbers of a boosted tree are."""
    if (link := header.link) is None:
        return ""
    names = [f"grade {grade:g}" for grade in link.grades] or (header.target.levels and header.target.level_names())
    output = tree % len(link.base)
    if not names:
        score = "prediction"
    elif link.kind == "softmax":
        score = f"score of {names[output]}"
    else:
        score = f"log odds of {names[output + 1]}" + " or more" * (len(link.base) > 1)
    return printable(f", which adds to the {score}, from {link.base[output]:.6g} at first")


def importances(header: Header) -> dict[str, float]:
    """Each feature's share of the gain, the greatest first. All are 0 if nothing is gained."""
    features, gains = header.features, np.zeros(len(header.features))
    gains[list(header.shape.tested)] = header.shape.gains
    shares = gains / (gains.sum() or 1)
    return {features[at].name: float(shares[at]) for at in np.argsort(-shares, kind="stable")}
