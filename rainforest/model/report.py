"""An evaluation as one HTML page, which needs no script and no other file."""

import html
from collections.abc import Iterable, Sequence

from rainforest.errors import counted, printable
from rainforest.model import charts
from rainforest.model.describe import importances, is_ensemble, summarise
from rainforest.model.evaluation import (
    MAX_PRINTED_CLASSES,
    TITLES,
    ClassificationEvaluation,
    Evaluation,
    RegressionEvaluation,
    spell_score,
)
from rainforest.model.file import ModelFile
from rainforest.model.rules import Rule, list_rules

MOST_RULES, OPEN_LEVELS, MOST_COLUMNS = 2000, 3, 15

STYLE = """
:root { color-scheme: light dark; --line: #8884; --faint: #888; --accent: #2f855a }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; margin: 0 } h2 { font-size: 1.05em; margin: 0 0 .5em }
main { display: flex; flex-wrap: wrap; gap: 1.8em 3em } section { max-width: 100%; overflow-x: auto }
section.wide { flex: 1 1 36em } p, small, dt { color: var(--faint) }
dl { display: flex; flex-wrap: wrap; gap: .5em 2.5em; margin: 1.2em 0 1.8em } dd { margin: 0; font-size: 1.5em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums } table + table { margin-top: 1.2em }
th, td { padding: .2em .6em; text-align: right; border-bottom: 1px solid var(--line) } th { font-weight: 500 }
th:first-child { text-align: left; padding-left: 0; overflow-wrap: anywhere }
.bar { display: block; height: .8em; background: var(--accent) }
details > :not(summary) { margin-left: .3em; padding-left: 1.1em; border-left: 1px solid var(--line) }
summary { cursor: pointer } .leaf { text-indent: 1.05em } b { font-weight: 600 }
svg text { fill: currentColor; font-size: 12px } svg .axis { stroke: var(--line); fill: none }
"""


def report_page(file: ModelFile, result: Evaluation) -> str:
    scores = [("Rows", f"{result.rows:,}"), *((TITLES[n], spell_score(n, own)) for n, own in result.scores.items())]
    sections = []
    if isinstance(result, ClassificationEvaluation):
        if result.roc:
            sections.append(_section("ROC", charts.roc({_text(name): own for name, own in result.roc.items()})))
        if len(result.classes) <= MAX_PRINTED_CLASSES:
            sections.append(_section("Confusion matrix", _confusion(result) + _table(result.class_table())))
    if isinstance(result, RegressionEvaluation):
        sections.append(_section("Residuals", charts.histogram(result.residuals, "observed less predicted")))
    sections.append(_section("Share of the gain", _importances(file)))
    sections.append(_section("First tree" if is_ensemble(file.header) else "Tree", _tree(file), wide=True))
    target = _text(file.header.target.name)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Predicting {target}</title><style>{STYLE}</style>
<h1>Predicting {target}</h1><p>{_text(summarise(file.header))}</p>
<dl>{"".join(f"<div><dt>{title}</dt><dd>{text}</dd></div>" for title, text in scores)}</dl>
<main>{"".join(sections)}</main></html>
"""


def _text(users_text: str) -> str:
    return html.escape(printable(users_text))


def _section(title: str, body: str, wide: bool = False) -> str:
    return f"""<section{' class="wide"' if wide else ""}><h2>{title}</h2>{body}</section>\n"""


def _table(rows: Sequence[Sequence[str]], shades: Sequence[Sequence[float]] = ()) -> str:
    def cell(row: int, column: int, text: str) -> str:
        if row == 0 or column == 0:
            return f"<th>{_text(text)}"
        shade = f' style="background: rgb(47 133 90 / {0.6 * shades[row - 1][column - 1]:.2f})"' if shades else ""
        return f"<td{shade}>{_text(text)}"

    lines = ("<tr>" + "".join(cell(row, *own) for own in enumerate(cells)) for row, cells in enumerate(rows))
    return f"<table>{''.join(lines)}</table>"


def _confusion(result: ClassificationEvaluation) -> str:
    return _table(result.confusion_table(), [[own / (sum(row) or 1) for own in row] for row in result.confusion])


def _importances(file: ModelFile) -> str:
    shares = [own for own in importances(file.header).items() if own[1] > 0]
    rows = (
        f'<tr><th>{_text(name)}<td>{share:.1%}<td><span class="bar" style="width: {140 * share / shares[0][1]:.0f}px">'
        "</span>"
        for name, share in shares[:MOST_COLUMNS]
    )
    more = f"<p>And {counted(len(shares) - MOST_COLUMNS, 'more column')}.</p>" if len(shares) > MOST_COLUMNS else ""
    return f"<table>{''.join(rows)}</table>{more}" if shares else "<p>The tree gains nothing.</p>"


def _tree(file: ModelFile) -> str:
    rules = list(list_rules(file, 0, None, MOST_RULES))
    hidden = file.header.shape.nodes - len(rules)
    return "".join(_nested(rules)) + (f"<p>{counted(hidden, 'more node')} not shown.</p>" if hidden else "")


def _nested(rules: list[Rule]) -> Iterable[str]:
    for rule, next_depth in zip(rules, [*(own.depth for own in rules[1:]), 0], strict=True):
        size = counted(rule.rows, "row") + (", and more nodes" if rule.goes_on else "")
        line = f"<b>{_text(rule.condition)}</b>: {_text(rule.outcome)} <small>({size})</small>"
        if next_depth > rule.depth:
            yield f"<details{' open' if rule.depth < OPEN_LEVELS else ''}><summary>{line}</summary>\n"
        else:
            yield f'<div class="leaf">{line}</div>{"</details>" * (rule.depth - next_depth)}\n'
