"""GraphDefs, and the same graphs as TF.js models."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from numpy.typing import NDArray

from tensorflow_conformance import control_flow_graphs as flow
from tensorflow_conformance.case import Node
from tensorflow_conformance.cases import CASES
from tensorflow_conformance.recorder import graph_of_node

from . import write

# By turns. TF.js's own dtypes are float32, int32 and bool.
QUANTIZATIONS: list[dict[str, Any]] = [
    {"dtype": "uint8", "scale": 0.5, "min": -1.0},
    {"dtype": "uint16", "scale": 0.01, "min": 0.0},
    {"dtype": "float16"},
]


def with_inputs(graph: Any, feeds: Mapping[str, NDArray[Any]], stored: int = 9) -> Any:
    """Declares their shapes, and stores integers that are few enough to be sizes or axes."""
    for node in graph.node:
        array = feeds.get(node.name)
        if (
            array is not None
            and node.name != "x0"
            and array.dtype.kind == "i"
            and array.size < stored
        ):
            node.op = "Const"
            del node.attr["shape"]
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array))
        elif array is not None:
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(array.shape).as_proto())
    return graph


def graphs() -> Iterator[Any]:
    for number, (name, case) in enumerate(CASES.items()):
        if isinstance(case, Node) and case.error is None:
            in_function = number % 8 == 0 and name.endswith("-0")
            yield with_inputs(*graph_of_node(case, in_function))
            if number % 2:  # With sizes that are data, the graph runs in stages.
                yield with_inputs(*graph_of_node(case, in_function), stored=0)
    styles = {"frames": flow.IN_FRAMES, "functional": flow.IN_ONE_STYLE}
    for style, programs in styles.items():
        for program in flow.IN_EVERY_STYLE + programs:
            graph, _ = flow.build(program, style)
            yield with_inputs(graph.as_graph_def(), {"x": flow.X})


def as_tfjs(source: Any, number: int) -> bytes:
    graph = type(source).FromString(source.SerializeToString())
    entries, shard = [], b""
    in_functions = [node for function in graph.library.function for node in function.node_def]
    for node in [*graph.node, *in_functions]:
        if node.op != "Const":
            continue
        stored = node.attr["value"].tensor
        value = tf.make_ndarray(stored)
        if value.dtype.kind not in "bif":
            continue
        value = value.astype({"b": "bool", "i": "int32", "f": "float32"}[value.dtype.kind])
        entry = {"name": node.name, "shape": value.shape, "dtype": value.dtype.name}
        if value.dtype == np.float32 and number % 6 < len(QUANTIZATIONS):
            entry["quantization"] = QUANTIZATIONS[number % 6]
            value = value.astype(QUANTIZATIONS[number % 6]["dtype"])
        entries.append(entry)
        shard += value.tobytes()
        stored.CopyFrom(type(stored)(dtype=stored.dtype, tensor_shape=stored.tensor_shape))
    model = {
        "format": "graph-model",
        "modelTopology": MessageToDict(graph),
        "weightsManifest": [{"paths": ["weights.bin"], "weights": entries}],
    }
    if number % 2:
        model["signature"] = {"outputs": {"y": {"name": "y0:0", "dtype": "DT_FLOAT"}}}
    return json.dumps(model).encode() + b"\0" + shard


if __name__ == "__main__":
    made = list(graphs())
    write("graphdef", (graph.SerializeToString() for graph in made))
    write("tfjs", (as_tfjs(graph, number) for number, graph in enumerate(made)))
