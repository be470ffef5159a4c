"""A model as an ONNX graph.

ONNX's tree operator answers in 32 bits, so it is asked only which leaves a row reaches. Their values are then added in
double precision, in the model's own order. A set of categories is a chain of tests that lead to one child.
"""

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from onnx import TensorProto, helper, numpy_helper

from rainforest.errors import ExportError
from rainforest.model.export.graph import ML, Graph
from rainforest.model.export.onnx_inputs import FIRST_CODE, MISSING_CODE, Input, values_of_levels
from rainforest.model.labels import positive_of
from rainforest.model.link import Link
from rainforest.model.tree import LEFT, RIGHT
from rainforest.model.whole import Whole

OPSETS, IR_VERSION = {"": 18, ML: 4}, 9
OUTPUTS = ("prediction", "probabilities")
MOST_BYTES, TEST_BYTES = 2**31, 80  # which also keeps the numbers of leaves exact in 32 bits


class Test(NamedTuple):
    """Ids count within a tree."""

    treeids: int
    nodeids: int
    modes: str = "LEAF"
    featureids: int = 0
    values: float = 0
    truenodeids: int = 0
    falsenodeids: int = 0
    missing_value_tracks_true: int = 0


def write(whole: Whole, threshold: float | None = None) -> tuple[bytes, list[str]]:
    header, nodes, names = whole.header, whole.nodes, [column.name for column in whole.header.features]
    size = (2 * len(nodes) + header.shape.categories) * TEST_BYTES + 8 * header.shape.leaves * header.values_per_node
    if size > MOST_BYTES:
        raise ExportError("The model may pass 2 GB, the limit of ONNX. Train it with fewer or smaller trees.")
    graph, inputs = Graph.beside(names), []
    for at, column in enumerate(header.features):
        name = column.name if column.name not in ("", *OUTPUTS) else next(graph.names)
        inputs.append(Input(column, name, nodes["threshold"][nodes["feature"] == at]))

    means = _scores(graph, whole, _leaves(graph, whole, inputs))
    means = graph("Div", means, float(whole.divisor)) if header.link is None else _linked(graph, header.link, means)
    declared = [own.declaration for own in inputs], _outputs(graph, whole, means, threshold)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "rainforest", *declared, graph.constants),
        opset_imports=[helper.make_opsetid(*own) for own in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="rainforest",
    )
    if header.target.levels is not None:
        helper.set_model_props(model, {"classes": json.dumps(header.target.level_names())})
    return model.SerializeToString(), list(_notes(whole, inputs))


def _leaves(graph: Graph, whole: Whole, inputs: list[Input]) -> str:
    """Rows x trees, as places among all the leaves."""
    tested = whole.header.shape.inputs
    matrix = graph("Concat", *(graph("Unsqueeze", inputs[at].doubles(graph), [1]) for at in tested), axis=1)
    places = {feature: place for place, feature in enumerate(tested)}
    columns = zip(*_tests(whole, inputs, places), strict=True)
    tests: dict[str, Any] = {f"nodes_{name}": own for name, own in zip(Test._fields, columns, strict=True)}
    tests["nodes_values_as_tensor"] = numpy_helper.from_array(np.array(tests.pop("nodes_values"), float))
    leaves = np.flatnonzero(whole.is_leaf)
    trees = whole.tree_of[leaves]
    targets = {"treeids": trees, "ids": trees, "nodeids": leaves - whole.roots[trees]}
    tests |= {f"target_{name}": own.tolist() for name, own in targets.items()}
    tests["target_weights_as_tensor"] = numpy_helper.from_array(np.arange(len(leaves), dtype=float))
    reached = graph("TreeEnsembleRegressor", matrix, domain=ML, n_targets=len(whole.roots), **tests)
    return graph("Cast", reached, to=TensorProto.INT64)


def _tests(whole: Whole, inputs: list[Input], places: dict[int, int]) -> Iterator[Test]:
    for tree, (root, stop) in enumerate(itertools.pairwise([*whole.roots.tolist(), len(whole.nodes)])):
        spare_ids = itertools.count(stop - root)
        for node, feature in enumerate(whole.nodes["feature"][root:stop].tolist(), root):
            own, first = node - root, int(whole.first_children[node]) - root
            if whole.is_leaf[node]:
                yield Test(tree, own)
            elif whole.header.features[feature].levels is None:
                bound, missing = inputs[feature].bound(whole.nodes["threshold"][node]), whole.missing_branches[node]
                yield Test(
                    tree, own, "BRANCH_LEQ", places[feature], bound, first + LEFT, first + RIGHT, int(missing == LEFT)
                )
            else:
                chain = [
                    (code, case.child - root)
                    for case in whole.cases(node)
                    for code in [FIRST_CODE + at for at in case.categories] + [MISSING_CODE] * case.takes_missing
                ]
                ids = [own, *itertools.islice(spare_ids, len(chain) - 1), whole.heaviest_child(node) - root]
                for (code, child), (this, otherwise) in zip(chain, itertools.pairwise(ids), strict=True):
                    yield Test(tree, this, "BRANCH_EQ", places[feature], code, child, otherwise)


def _scores(graph: Graph, whole: Whole, leaves: str) -> str:
    """Rows x outputs, a round of trees at a time."""
    values, one_round = graph.constant(whole.tree.values[whole.is_leaf]), Graph(graph.names)
    before, reached = next(graph.names), next(graph.names)
    after = one_round("Add", before, one_round("Flatten", one_round("Gather", values, reached)))
    doubles, places = (
        partial(helper.make_tensor_value_info, elem_type=own, shape=[None, None])
        for own in (TensorProto.DOUBLE, TensorProto.INT64)
    )
    body = helper.make_graph(one_round.nodes, "round", [doubles(before), places(reached)], [doubles(after)])
    rounds = graph(
        "Transpose", graph("Reshape", leaves, [0, len(whole.roots) // whole.turns, whole.turns]), perm=[1, 0, 2]
    )
    start = graph("Expand", [whole.base], graph("Concat", graph("Shape", leaves, end=1), [1], axis=0))
    return graph("Scan", start, rounds, body=body, num_scan_inputs=1)


def _linked(graph: Graph, link: Link, scores: str) -> str:
    """As `Link.means`."""
    if link.kind == "identity":
        return scores
    if link.kind == "softmax":
        chances = graph("Softmax", scores)
    else:
        after = graph("Div", 1.0, graph("Add", 1.0, graph("Exp", graph("Neg", scores))))
        chances = graph("Sub", graph("Pad", after, [0, 1, 0, 0], 1.0), graph("Pad", after, [0, 0, 0, 1], 0.0))
    return graph("MatMul", chances, np.array(link.grades)[:, None]) if link.grades else chances


def _outputs(graph: Graph, whole: Whole, means: str, threshold: float | None) -> list[Any]:
    prediction, probabilities = OUTPUTS
    if whole.header.target.levels is None:
        return [
            helper.make_tensor_value_info(graph("Squeeze", means, [1], name=prediction), TensorProto.DOUBLE, ["rows"])
        ]
    labels = values_of_levels(whole.header.target)
    if threshold is not None and (positive := positive_of(whole.header.target, whole.header.options)) is not None:
        is_positive = graph("GreaterOrEqual", graph("Gather", means, positive, axis=1), threshold)
        answers = graph("Where", is_positive, positive, 1 - positive)
    else:
        answers = graph("ArgMax", means, axis=1, keepdims=0)
    graph("Gather", labels, answers, name=prediction)
    graph("Identity", means, name=probabilities)
    return [
        helper.make_tensor_value_info(prediction, helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"]),
        helper.make_tensor_value_info(probabilities, TensorProto.DOUBLE, ["rows", len(labels)]),
    ]


def _notes(whole: Whole, inputs: list[Input]) -> Iterator[str]:
    header, by_convention = whole.header, defaultdict(list)
    for column, own in zip(header.features, inputs, strict=True):
        by_convention[own.convention].append(repr(column.name))
    for convention, names in by_convention.items():
        if convention:
            yield f"In ONNX, {'each of ' * (len(names) > 1)}{', '.join(names)} {convention}."
    if pa.types.is_temporal(header.target.type):
        yield f"In ONNX, the prediction counts {getattr(header.target.type, 'unit', 'days')}."
    if header.options["missing"]:
        yield f"The model reads {header.options['missing']} in text files as missing. ONNX does not."
