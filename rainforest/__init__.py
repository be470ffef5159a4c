"""Exact decision trees, forests and boosting from data on disk, within a memory budget.

model = rainforest.train("trips/", target="tipped", max_depth=12)
print(model.evaluate("holdout.parquet"))
"""

import importlib
from typing import TYPE_CHECKING, Any

from rainforest.errors import DataError, ExportWarning, OptionError, RainforestError

if TYPE_CHECKING:
    from rainforest.data.quest import generate
    from rainforest.data.sharding import shard
    from rainforest.learners.results import CrossValidation, Tuning
    from rainforest.learners.training import train
    from rainforest.learners.tuning import cross_validate, tune
    from rainforest.model.evaluation import Evaluation
    from rainforest.model.explanation import Explanation
    from rainforest.model.model import Model, load

__all__ = [
    "CrossValidation",
    "DataError",
    "Evaluation",
    "Explanation",
    "ExportWarning",
    "Model",
    "OptionError",
    "RainforestError",
    "Tuning",
    "cross_validate",
    "generate",
    "load",
    "shard",
    "train",
    "tune",
]

# These load on first use, so that `rainforest --help` need not wait for numba.
_HOMES = {
    "CrossValidation": "learners.results",
    "Evaluation": "model.evaluation",
    "Explanation": "model.explanation",
    "Model": "model.model",
    "Tuning": "learners.results",
    "cross_validate": "learners.tuning",
    "generate": "data.quest",
    "load": "model.model",
    "shard": "data.sharding",
    "train": "learners.training",
    "tune": "learners.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rainforest' has no attribute {name!r}")
    return getattr(importlib.import_module(f"rainforest.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
