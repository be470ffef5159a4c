"""A model as one SELECT: from the table's columns to comparable ones, from those to scores, and then to answers.

A CASE goes on down the heaviest children, and only the others nest, since SQL parsers allow few levels.
"""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rainforest.data.keys import HIGHEST_KEY
from rainforest.data.schema import BYTES
from rainforest.errors import ExportError, OptionError
from rainforest.model.export import sql_values
from rainforest.model.export.sql_values import identifier, number
from rainforest.model.labels import positive_of
from rainforest.model.link import Link
from rainforest.model.outputs import Outputs
from rainforest.model.tree import LEFT
from rainforest.model.whole import Case, Whole
from rainforest.runtime.arrays import Array

MOST_TERMS = 500  # in one sum; an expression may be about 1,000 deep
SHORT_LIST = 4  # DuckDB turns a longer one into a join, which reorders the rows
OLD_SQLITE_LEVELS, MANY_TESTS = 12, 30_000
FENCE = f"\nLIMIT {10**18} OFFSET 0"  # else SQLite works a score out anew for each use of it


def write(
    whole: Whole, table: str = "data", keep: Sequence[str] = (), proba: bool = False, threshold: float | None = None
) -> tuple[str, list[str]]:
    header, trees, outputs = whole.header, _Trees(whole), Outputs(whole.header, keep, proba)
    if not isinstance(table, str):
        raise OptionError(f"table must be the name of a table, not {table!r}.")
    tested = [header.features[at] for at in header.shape.tested]
    for names in ([own.name for own in header.features], [*outputs.keep, *dict(outputs.fields)]):
        sql_values.check_apart(names)
    own = "_" * max((1 + len(column.name) - len(column.name.lstrip("_")) for column in tested), default=1)
    kept = {name: f"{own}kept_{at}" for at, name in enumerate(outputs.keep)}

    # SQLite takes an unknown name in quotes for text, unless it is qualified.
    stored = {alias: f"source.{identifier(name)}" for name, alias in kept.items()}
    stored |= {identifier(own.name): sql_values.comparable(own, f"source.{identifier(own.name)}") for own in tested}
    source = (
        f"({_select(stored or {'one': '1'}, '.'.join(map(identifier, table.split('.'))) + ' AS source')}) AS inputs"
    )

    if header.node_classes and len(whole.roots) == 1 and not proba and threshold is None:
        (label,) = trees.cases(whole.tree.values.argmax(axis=1), whole.roots, _labels(whole).__getitem__)
        answers = {"prediction": label}
    else:
        scores = {f"{own}score_{at}": trees.score(at) for at in range(len(whole.base))}
        answers = _answers(whole, list(scores), outputs.probabilities, threshold)
        is_reused = len(scores) > 2 or len(answers) > 1 or header.options["learner"] == "rank"
        source = f"({_select({alias: alias for alias in kept.values()} | scores, source)}{FENCE * is_reused}) AS scores"
    answers = {identifier(name): text for name, text in (kept | answers).items()}
    return _select(answers, source) + "\n", list(trees.notes())


class _Trees:
    def __init__(self, whole: Whole) -> None:
        self._whole, self._features, self._deepest, self._written = whole, whole.header.features, 0, 0
        self._levels = functools.cache(lambda feature, long: sql_values.level_literals(self._features[feature], long))
        self._tests = functools.cache(lambda node: [(self._test(node, own), own.child) for own in whole.cases(node)])

    def score(self, output: int) -> str:
        whole = self._whole
        turn, place = divmod(output, whole.header.values_per_node)
        shrink = (
            1.0 if whole.header.link else 0.5 ** (64 * (np.abs(whole.tree.values).max() > 1e300))
        )  # or sums overflow
        terms = [number(whole.base[output])] * (whole.base[output] != 0)
        terms += self.cases(
            whole.tree.values[:, place] * shrink, whole.roots[turn :: whole.turns], functools.cache(number)
        )
        total = _chained(terms, "\n+ ", MOST_TERMS)
        return total if whole.divisor * shrink == 1 else f"({total}) / {number(float(whole.divisor * shrink))}"

    def cases(self, values: Array, roots: Array, spell: Callable[..., str]) -> list[str]:
        """For each root, the value of a row's leaf. A subtree whose leaves agree needs no test."""
        whole, is_leaf = self._whole, self._whole.is_leaf
        low, high = np.where(is_leaf, values, values.max()), np.where(is_leaf, values, values.min())
        for level in whole.levels[:0:-1]:
            np.minimum.at(low, whole.parents[level], low[level])
            np.maximum.at(high, whole.parents[level], high[level])

        def case(node: int, depth: int) -> str:
            self._deepest, indent, whens = max(self._deepest, depth), "\n" + "  " * depth, []
            while low[node] < high[node]:
                whens += [f"{indent}  WHEN {test} THEN {case(child, depth + 1)}" for test, child in self._tests(node)]
                node = whole.heaviest_child(node)
            self._written += len(whens)
            return (
                f"CASE{''.join(whens)}{indent}  ELSE {spell(low[node].item())} END"
                if whens
                else spell(low[node].item())
            )

        return [case(root, 0) for root in roots.tolist()]

    def notes(self) -> Iterator[str]:
        header, nodes = self._whole.header, self._whole.nodes
        for at in header.shape.tested:
            yield from sql_values.conditions(self._features[at], nodes["threshold"][nodes["feature"] == at])
        if header.target.levels is not None:
            yield from sql_values.conditions(header.target, np.zeros(0, np.int64))
        if header.options["missing"]:
            yield f"The model reads {header.options['missing']} in text files as missing. In SQL those must be NULL."
        if len(self._whole.roots) // self._whole.turns >= MOST_TERMS:
            yield f"SQL adds the trees {MOST_TERMS} at a time, so a score may differ in its last digits."
        if self._written > MANY_TESTS:
            yield f"The query has {self._written:,} tests, which DuckDB may take minutes to plan. Consider ONNX."
        if self._deepest > OLD_SQLITE_LEVELS:
            yield f"CASE nests {self._deepest} deep, which SQLite before 3.46 may refuse."

    def _test(self, node: int, case: Case) -> str:
        feature, threshold = self._whole.nodes["feature"][node], self._whole.nodes["threshold"][node : node + 1]
        column = self._features[feature]
        name = identifier(column.name)
        if column.levels is not None:
            named = list({self._levels(feature, long)[at]: None for at in case.categories for long in (False, True)})
            tests = [f"{name} IN ({', '.join(named[at : at + SHORT_LIST])})" for at in range(0, len(named), SHORT_LIST)]
        elif threshold == HIGHEST_KEY:
            tests = [f"{name} IS NOT NULL"] * (case.branch == LEFT)
        else:
            (bound,) = sql_values.literals(column, threshold, is_long=True)
            tests = [f"{name} {'<=' if case.branch == LEFT else '>'} {bound}"]
        return _chained(tests + [f"{name} IS NULL"] * case.takes_missing, " OR ", MOST_TERMS // 5)


def _answers(whole: Whole, scores: list[str], probabilities: list[str], threshold: float | None) -> dict[str, str]:
    link = whole.header.link
    chances = scores if link is None or link.kind == "identity" else _chances(link, scores)
    if link is not None and link.grades:
        return {
            "prediction": _lines([f"{own} * {number(g)}" for own, g in zip(chances, link.grades, strict=True)], "+ ")
        }
    if whole.header.target.levels is None:
        return {"prediction": scores[0]}
    rivals = ["0", *scores] if link is not None and link.kind == "logistic" else scores
    *labels, last = _labels(whole)
    whens = [
        f"WHEN {' AND '.join(f'{rivals[at]} >= {other}' for other in rivals[at + 1 :])} THEN {label}"
        for at, label in enumerate(labels)
    ]
    prediction = f"CASE {_lines(whens)} ELSE {last} END" if whens else last
    if threshold is not None and (positive := positive_of(whole.header.target, whole.header.options)) is not None:
        yes, no = (_labels(whole)[at] for at in (positive, 1 - positive))
        prediction = f"CASE WHEN {chances[positive]} >= {number(threshold)} THEN {yes} ELSE {no} END"
    return {"prediction": prediction} | dict(zip(probabilities, chances, strict=False))


def _chances(link: Link, scores: list[str]) -> list[str]:
    if link.kind == "softmax":
        return [f"1 / ({' + '.join(f'exp({other} - {own})' for other in scores)})" for own in scores]
    after = [f"1 / (1 + exp(-{own}))" for own in scores]
    return [f"({more} - {fewer})" for more, fewer in zip(["1", *after], [*after, "0"], strict=True)]


def _labels(whole: Whole) -> list[str]:
    if (target := whole.header.target).type == BYTES:
        raise ExportError(f"SQL has no common way to write the bytes of {target.name!r}. Train on it as text.")
    return sql_values.level_literals(target)


def _select(columns: dict[str, str], source: str) -> str:
    listed = ",\n".join(text if text == alias else f"{text} AS {alias}" for alias, text in columns.items())
    return f"SELECT\n{listed}\nFROM {source}"


def _chained(terms: list[str], operator: str, most: int) -> str:
    """In groups, if there are more."""
    if len(terms) <= most:
        return operator.join(terms)
    return _chained([f"({operator.join(terms[at : at + most])})" for at in range(0, len(terms), most)], operator, most)


def _lines(parts: list[str], between: str = "") -> str:
    return f"\n{between}".join(parts)
