"""HTML for reports and notebooks. It needs no script and no other file, and its style stays within it."""

import html
from collections.abc import Sequence
from typing import Any

from rainforest.errors import printable

STYLE = """
.rainforest { --line: #8884; --faint: #888; --accent: #2f855a; font: 15px/1.45 system-ui, sans-serif }
.rainforest h2 { font-size: 1.05em; margin: 0 0 .5em }
.rainforest .sections { display: flex; flex-wrap: wrap; gap: 1.8em 3em }
.rainforest section { max-width: 100%; overflow-x: auto }
.rainforest section.wide { flex: 1 1 36em }
.rainforest :is(p, small, dt) { color: var(--faint) }
.rainforest dl { display: flex; flex-wrap: wrap; gap: .5em 2.5em; margin: 1.2em 0 1.8em }
.rainforest dl :is(dt, dd) { float: none; width: auto; margin: 0; padding: 0 }
.rainforest dd { font-size: 1.5em }
.rainforest table { border-collapse: collapse; font-variant-numeric: tabular-nums }
.rainforest table + table { margin-top: 1.2em }
.rainforest :is(th, td) { padding: .2em .6em; text-align: right; border-bottom: 1px solid var(--line) }
.rainforest th { font-weight: 500 }
.rainforest th:first-child { text-align: left; padding-left: 0; overflow-wrap: anywhere }
.rainforest .bar { display: block; height: .8em; background: var(--accent) }
.rainforest details > :not(summary) { margin-left: .3em; padding-left: 1.1em; border-left: 1px solid var(--line) }
.rainforest summary { cursor: pointer; display: list-item }
.rainforest .leaf { text-indent: 1.05em }
.rainforest b { font-weight: 600 }
.rainforest svg text { fill: currentColor; font-size: 12px }
.rainforest svg .axis { stroke: var(--line); fill: none }
"""


class Text(str):
    """Text that a notebook shows as HTML."""

    html = ""

    def _repr_html_(self) -> str:
        return self.html

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))


def panel(top: str, sections: Sequence[str] = ()) -> str:
    """The last two classes keep a notebook from taking users' dollar signs for mathematics."""
    body = f'{top}<div class="sections">{"".join(sections)}</div>'
    return f'<div class="rainforest tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>{body}</div>'


def text(users_text: str) -> str:
    return html.escape(printable(users_text))


def section(title: str, body: str, wide: bool = False) -> str:
    return f"""<section{' class="wide"' if wide else ""}><h2>{title}</h2>{body}</section>\n"""


def table(rows: Sequence[Sequence[str]], shades: Sequence[Sequence[float]] = ()) -> str:
    def cell(row: int, column: int, words: str) -> str:
        if row == 0 or column == 0:
            return f"<th>{text(words)}"
        shade = f' style="background: rgb(47 133 90 / {0.6 * shades[row - 1][column - 1]:.2f})"' if shades else ""
        return f"<td{shade}>{text(words)}"

    lines = ("<tr>" + "".join(cell(row, *own) for own in enumerate(cells)) for row, cells in enumerate(rows))
    return f"<table>{''.join(lines)}</table>"
