"""Imports point down only, and kernels stand alone."""

import importlib
import pkgutil
import re
from pathlib import Path
from types import ModuleType

from numba.core.dispatcher import Dispatcher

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


def test_no_compiled_function_calls_a_kernel():
    """The cache keeps none of the code that numba would link them by."""
    names = (
        own.name for own in pkgutil.walk_packages(rainforest.__path__, "rainforest.") if "__main__" not in own.name
    )
    compiled = {
        own for name in names for own in vars(importlib.import_module(name)).values() if isinstance(own, Dispatcher)
    }
    kernels = [own for own in compiled if not own.targetoptions.get("forceinline")]
    assert 0 < len(kernels) < len(compiled)
    for function in (own.py_func for own in compiled):
        used = [function.__globals__.get(name) for name in function.__code__.co_names]
        used += [
            vars(own).get(name) for own in used if isinstance(own, ModuleType) for name in function.__code__.co_names
        ]
        assert not any(own is kernel for own in used for kernel in kernels), function
