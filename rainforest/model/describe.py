"""A model in words."""

from collections.abc import Iterable

import numpy as np

from rainforest.errors import counted, printable
from rainforest.model.evaluation import aligned
from rainforest.model.file import ModelFile
from rainforest.model.header import Header
from rainforest.model.markup import Text, panel, section, text
from rainforest.model.rules import Rule, list_rules

MAX_LINES, MAX_COLUMNS, OPEN_LEVELS = 130, 15, 3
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


def describe_model(file: ModelFile, tree: int, max_depth: int | None) -> Text:
    """One tree down to `max_depth`, or else as many whole levels as fit a few screens."""
    listed = list(list_rules(file, tree, max_depth, MAX_LINES))
    rules = [
        printable(f"{'|  ' * depth}{condition}: {outcome} ({counted(rows, 'row')}){' ...' if goes_on else ''}")
        for depth, condition, outcome, rows, goes_on in listed
    ]
    lines = [summarise(file.header), ""]
    if is_ensemble(file.header):
        shares = [[name, f"{share:.1%}"] for name, share in importances(file.header).items()][:MAX_COLUMNS]
        lines += [aligned([["Column", "Share of the gain"], *shares]), "", f"Tree {tree}{purpose(file.header, tree)}:"]
    hidden = file.header.shape.nodes - len(rules)
    remedy = "Raise max_depth (--max-depth)" + ", or choose another tree (--tree)," * (file.header.shape.trees > 1)
    more = ["", f"{counted(hidden, 'more node')} not shown. {remedy} for more."] if hidden else []
    description = Text("\n".join([*lines, *rules, *more]))
    description.html = panel(f"<p>{text(lines[0])}</p>", model_sections(file.header, tree, listed))
    return description


def model_sections(header: Header, tree: int, rules: list[Rule]) -> list[str]:
    """As HTML: the importances, and some rules of one tree, which fold."""
    hidden = header.shape.nodes - len(rules)
    folded = "".join(_nested(rules)) + (f"<p>{counted(hidden, 'more node')} not shown.</p>" if hidden else "")
    title = f"Tree {tree}{purpose(header, tree)}" if is_ensemble(header) else "Tree"
    return [section("Share of the gain", _bars(header)), section(text(title), folded, wide=True)]


def _bars(header: Header) -> str:
    shares = [own for own in importances(header).items() if own[1] > 0]
    rows = (
        f'<tr><th>{text(name)}<td>{share:.1%}<td><span class="bar" style="width: {140 * share / shares[0][1]:.0f}px">'
        "</span>"
        for name, share in shares[:MAX_COLUMNS]
    )
    more = f"<p>And {counted(len(shares) - MAX_COLUMNS, 'more column')}.</p>" if len(shares) > MAX_COLUMNS else ""
    return f"<table>{''.join(rows)}</table>{more}" if shares else "<p>The tree gains nothing.</p>"


def _nested(rules: list[Rule]) -> Iterable[str]:
    for rule, next_depth in zip(rules, [*(own.depth for own in rules[1:]), 0], strict=True):
        size = counted(rule.rows, "row") + (", and more nodes" if rule.goes_on else "")
        line = f"<b>{text(rule.condition)}</b>: {text(rule.outcome)} <small>({size})</small>"
        if next_depth > rule.depth:
            yield f"<details{' open' if rule.depth < OPEN_LEVELS else ''}><summary>{line}</summary>\n"
        else:
            yield f'<div class="leaf">{line}</div>{"</details>" * (rule.depth - next_depth)}\n'


def purpose(header: Header, tree: int) -> str:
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
