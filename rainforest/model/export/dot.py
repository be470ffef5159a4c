"""A model as a graph for Graphviz. Tests are exact. A node shows its value in short, and in full as a tooltip."""

import textwrap
from collections.abc import Iterator

from rainforest.errors import counted, printable
from rainforest.model.describe import is_ensemble, purpose, summarise
from rainforest.model.rules import Wording
from rainforest.model.table import node_table
from rainforest.model.whole import Whole

LINE_LETTERS = 50
PIECE_LETTERS = 2000  # Graphviz refuses a long string, but joins short ones
ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})


def write(whole: Whole, tree: int | None = None, max_depth: int | None = None) -> tuple[str, list[str]]:
    return "".join(f"{line}\n" for line in _lines(whole, tree, max_depth)), []


def _lines(whole: Whole, only_tree: int | None, max_depth: int | None) -> Iterator[str]:
    header = whole.header
    wording, ends = Wording(header, whole.tree.values, most_categories=None), [*whole.roots.tolist(), len(whole.nodes)]
    trees = range(len(whole.roots)) if only_tree is None else range(only_tree, only_tree + 1)
    nodes = node_table(whole.tree.stretch(first := ends[trees.start], ends[trees.stop]), header)
    yield f"digraph model {{\n  label={_quoted(summarise(header))}; labelloc=t; node [shape=box, style=rounded]"
    for tree in trees:
        root, stop = ends[tree : tree + 2]
        title = f"Tree {tree}{purpose(header, tree)}" * is_ensemble(header)
        yield f"  subgraph cluster_{tree} {{\n    label={_quoted(title)}; peripheries=0"
        for node in nodes[root - first : stop - first].drop_columns("value").to_pylist():
            if max_depth is not None and node["depth"] > max_depth:
                break
            is_cut = node["depth"] == max_depth and node["feature"] is not None
            values, name = whole.tree.values[root + node["node"]], f"n{tree}_{node['node']}"
            label = _quoted(wording.outcome(values), counted(node["rows"], "row") + " ..." * is_cut)
            yield f"    {name} [label={label}, tooltip={_quoted(', '.join(map(repr, values.tolist())))}]"
            for child, condition in [] if is_cut else wording.branches(node):
                yield f"    {name} -> n{tree}_{child} [label={_quoted(*_wrapped(condition))}]"
        yield "  }"
    yield "}"


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(printable(text), LINE_LETTERS, drop_whitespace=False, break_on_hyphens=False)


def _quoted(*lines: str) -> str:
    text = "\n".join(map(printable, lines))
    pieces = (text[at : at + PIECE_LETTERS] for at in range(0, max(len(text), 1), PIECE_LETTERS))
    return " + ".join(f'"{piece.translate(ESCAPES)}"' for piece in pieces)
