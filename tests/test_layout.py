"""Imports point down only."""

import re
from pathlib import Path

import rainforest

LAYERS = [
    "errors",
    "declaration",
    "options",
    "keywords",
    "runtime",
    "data",
    "model",
    "splits",
    "grow",
    "boost",
    "learners",
    "sklearn",
    "cli",
    "__init__",
    "__main__",
]


def test_no_layer_imports_a_higher_one():
    package = Path(rainforest.__file__).parent
    for path in package.rglob("*.py"):
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        for imported in re.findall(r"from rainforest\.(\w+)", path.read_text()):
            assert LAYERS.index(imported) <= LAYERS.index(layer), f"{path} imports {imported}"
