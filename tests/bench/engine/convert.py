"""Converts the benchmark's MXNet graphs to ONNX, in the patterns that exporters commonly emit.

It knows only the operators and attributes that these graphs use; the check that all engines agree
is its test.
"""

from ast import literal_eval
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .subjects import Array

OPSET = 17
IR_VERSION = 8


@dataclass
class Graph:
    weights: dict[str, Array]
    nodes: list[Any] = field(default_factory=list)

    def constant(self, value: object, dtype: type = np.float32) -> str:
        name = f"constant{len(self.weights)}"
        self.weights[name] = np.asarray(value, dtype)
        return name

    def add(self, op: str, *inputs: str, **attributes: object) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name


@dataclass(frozen=True)
class Node:
    inputs: list[str]
    attributes: dict[str, str]

    def get(self, name: str, default: object = None) -> Any:
        return literal_eval(self.attributes[name]) if name in self.attributes else default

    def window(self) -> dict[str, Any]:
        return {
            "kernel_shape": self.get("kernel"),
            "strides": self.get("stride", (1, 1)),
            "pads": self.get("pad", (0, 0)) * 2,
        }


Rule = Callable[[Graph, Node], str]


def batch_norm(graph: Graph, node: Node) -> str:
    return graph.add("BatchNormalization", *node.inputs, epsilon=node.get("eps", 1e-3))


def pooling(graph: Graph, node: Node) -> str:
    op = {"max": "MaxPool", "avg": "AveragePool"}[node.attributes["pool_type"]]
    if node.get("global_pool"):
        return graph.add(f"Global{op}", *node.inputs)
    return graph.add(op, *node.inputs, **node.window())


def fully_connected(graph: Graph, node: Node) -> str:
    data, *weights = node.inputs
    if graph.nodes[-1].op_type != "Flatten":
        data = graph.add("Flatten", data)
    return graph.add("Gemm", data, *weights, transB=1)


def with_scalar(op: str) -> Rule:
    return lambda graph, node: graph.add(op, *node.inputs, graph.constant(node.get("scalar")))


def minimum(graph: Graph, node: Node) -> str:
    """Joins the maximum before it in a Clip, which the peers fuse with a convolution."""
    maximum = graph.nodes.pop()
    assert maximum.op_type == "Max"
    assert list(maximum.output) == node.inputs
    return graph.add("Clip", *maximum.input, graph.constant(node.get("scalar")))


def clip(graph: Graph, node: Node) -> str:
    bounds = [graph.constant(node.get(name)) for name in ("a_min", "a_max")]
    return graph.add("Clip", *node.inputs, *bounds)


def slice_axis(graph: Graph, node: Node) -> str:
    bounds = [graph.constant([node.get(name)], np.int64) for name in ("begin", "end", "axis")]
    return graph.add("Slice", *node.inputs, *bounds)


def lstm(graph: Graph, node: Node) -> str:
    """For as many inputs as units, and states that start at zero."""
    steps, parameters = node.inputs[:2]
    layers, units = node.get("num_layers"), node.get("state_size")
    matrices, biases = np.split(graph.weights[parameters], [layers * 8 * units * units])
    gates = [0, 3, 1, 2]  # MXNet's are input, forget, cell, output; ONNX puts output second.
    matrices = matrices.reshape(layers, 2, 4, -1)[:, :, gates].reshape(layers, 2, 1, -1, units)
    biases = biases.reshape(layers, 2, 4, -1)[:, :, gates].reshape(layers, 1, -1)
    for (matrix, recurrent), bias in zip(matrices, biases, strict=True):
        weights = [graph.constant(value) for value in (matrix, recurrent, bias)]
        steps = graph.add("LSTM", steps, *weights, hidden_size=units)
        steps = graph.add("Squeeze", steps, graph.constant([1], np.int64))
    return steps


RULES: dict[str, Rule] = {
    "Activation": lambda g, n: g.add(n.attributes["act_type"].title(), *n.inputs),
    "BatchNorm": batch_norm,
    "Convolution": lambda g, n: g.add("Conv", *n.inputs, group=n.get("num_group", 1), **n.window()),
    "Flatten": lambda g, n: g.add("Flatten", *n.inputs),
    "FullyConnected": fully_connected,
    "Pooling": pooling,
    "RNN": lstm,
    "SwapAxis": lambda g, n: g.add("Transpose", *n.inputs, perm=[1, 0, 2]),
    "_div_scalar": with_scalar("Div"),
    "_maximum_scalar": with_scalar("Max"),
    "_minimum_scalar": minimum,
    "_minus_scalar": with_scalar("Sub"),
    "_mul_scalar": with_scalar("Mul"),
    "_zeros": lambda g, n: "",  # The LSTM's first states, which ONNX has by default.
    "clip": clip,
    "elemwise_add": lambda g, n: g.add("Add", *n.inputs),
    "slice_axis": slice_axis,
    "softmax": lambda g, n: g.add("Softmax", *n.inputs, axis=n.get("axis")),
}


def convert(symbol: dict[str, Any], weights: dict[str, Array], shape: list[int | str]) -> Any:
    """`shape` is that of the input, "data". A string in it names a dimension that is left open."""
    graph = Graph(dict(weights))
    values: list[str] = []
    for entry in symbol["nodes"]:
        inputs = [values[source[0]] for source in entry["inputs"]]
        node = Node(inputs, entry.get("attrs", entry.get("attr", {})))
        values.append(entry["name"] if entry["op"] == "null" else RULES[entry["op"]](graph, node))
    used = {name for node in graph.nodes for name in node.input}
    floats = onnx.TensorProto.FLOAT
    body = helper.make_graph(
        graph.nodes,
        "model",
        [helper.make_tensor_value_info("data", floats, shape)],
        [helper.make_tensor_value_info(values[head[0]], floats, None) for head in symbol["heads"]],
        [numpy_helper.from_array(x, name) for name, x in graph.weights.items() if name in used],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(body, opset_imports=opsets, ir_version=IR_VERSION)
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)
