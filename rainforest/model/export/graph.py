"""An ONNX graph under construction."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

ML = "ai.onnx.ml"


class Graph:
    """Each call adds to it, and returns the name of the result."""

    def __init__(self, names: Iterator[str]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.names = names

    @classmethod
    def beside(cls, taken: list[str]) -> Graph:
        return cls(name for name in (f"step_{number}" for number in itertools.count()) if name not in taken)

    def __call__(self, kind: str, *inputs: Any, name: str | None = None, **attributes: Any) -> str:
        """An input is a name, or else a constant."""
        named, name = [own if isinstance(own, str) else self.constant(own) for own in inputs], name or next(self.names)
        self.nodes.append(helper.make_node(kind, named, [name], **attributes))
        return name

    def constant(self, values: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values), next(self.names)))
        return self.constants[-1].name
