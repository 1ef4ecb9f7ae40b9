"""Models of a single node, with the request that goes with each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


@dataclass
class OneNode:
    label: str
    model: onnx.ModelProto
    inputs: dict[str, NDArray[Any]]


def _weight(value: Any, name: str) -> onnx.TensorProto:
    array = np.asarray(value.array if isinstance(value, Stored) else value)
    is_plain_float = not isinstance(value, Stored) and array.dtype == np.float64
    return numpy_helper.from_array(array.astype(np.float32) if is_plain_float else array, name)


@dataclass
class Stored:
    """An array that is a weight."""

    array: NDArray[Any]


def node(op: str, opset: int, *arguments: Any, outputs: int = 1, **attributes: Any) -> OneNode:
    """An array is an input, and None is absent. Numbers and lists are float32 or int64 weights."""
    named = {f"x{slot}": value for slot, value in enumerate(arguments) if value is not None}
    inputs = {name: value for name, value in named.items() if isinstance(value, np.ndarray)}
    results = [f"y{slot}" for slot in range(outputs)]
    slots = [f"x{slot}" if f"x{slot}" in named else "" for slot in range(len(arguments))]
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for name, x in inputs.items()
    ]
    graph = helper.make_graph(
        [helper.make_node(op, slots, results, **attributes)],
        op,
        declared,
        [helper.make_empty_tensor_value_info(name) for name in results],
        [_weight(value, name) for name, value in named.items() if name not in inputs],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])
    model = onnx.shape_inference.infer_shapes(model)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
        # Inference gives up on a node that is wrong.
        output.type.tensor_type.elem_type = (
            output.type.tensor_type.elem_type or onnx.TensorProto.FLOAT
        )
    settings = "".join(f"-{name}={value}" for name, value in attributes.items())
    return OneNode(f"{op}-{opset}{settings}".replace(" ", ""), model, inputs)
