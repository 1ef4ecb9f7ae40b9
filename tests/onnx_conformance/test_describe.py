"""predictctl describe and plot, on ONNX models."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from harness.plots import describe, plot

WEIGHTS = {"w": (4, 3, 3, 3), "scale": (4,), "shift": (4,), "mean": (4,), "var": (4,), "m": (5, 4)}
# No node has a name, as in many exported files.
TRUNK = [
    helper.make_node("Conv", ["x", "w"], ["conv"], strides=[2, 2]),
    helper.make_node("BatchNormalization", ["conv", "scale", "shift", "mean", "var"], ["norm"]),
    helper.make_node("GlobalAveragePool", ["norm"], ["pool"]),
    helper.make_node("Flatten", ["pool"], ["flat"]),
    helper.make_node("Transpose", ["m"], ["turned"]),
    helper.make_node("MatMul", ["flat", "turned"], ["scores"]),
]


def save(folder: Path, *head: onnx.NodeProto, output_type: int = TensorProto.FLOAT) -> Path:
    nodes = [*TRUNK, *head]
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 3, 9, 9])],
        [helper.make_tensor_value_info(nodes[-1].output[0], output_type, None)],
        [numpy_helper.from_array(np.ones(x, np.float32), name) for name, x in WEIGHTS.items()],
    )
    sets = [helper.make_opsetid("", 18), helper.make_opsetid("mine", 1)]
    onnx.save(helper.make_model(graph, opset_imports=sets), folder / "net.onnx")
    return folder / "net.onnx"


def test_shapes_are_those_of_onnx_and_counts_are_true(tmp_path: Path) -> None:
    path = save(tmp_path)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    expected = {
        value.name: [size.dim_value or 2 for size in value.type.tensor_type.shape.dim]
        for value in [*graph.value_info, *graph.output]
        if value.name != "turned"
    }
    found = describe(path, "--shape=2,3,9,9", "--profile")
    layers = found["layers"]
    assert {x["outputs"][0]["name"]: x["outputs"][0]["shape"] for x in layers} == expected
    assert [layer["parameters"] for layer in layers] == [108, 8, 0, 0, 20]
    assert (found["parameters"], found["other_weights"]) == (136, 8)
    assert (layers[0]["flops"], layers[-1]["flops"]) == (2 * 4 * 16 * 2 * 27, 2 * 5 * 2 * 4)
    assert [layer["fused"] for layer in layers] == [False, True, False, False, False]
    assert min(layers[0]["seconds"], layers[-1]["seconds"]) > 0

    picture = plot(path)
    assert len(picture.nodes) == len(layers) + 2
    assert "1x4x4x4" in [lines[0].strip() for lines in picture.edges]
    assert len(plot(path, "--weights").nodes) == len(TRUNK) + len(WEIGHTS) + 2


def test_shapes_reach_an_unknown_operator(tmp_path: Path) -> None:
    unknown = helper.make_node("Magic", ["scores"], ["odd"], "trick", domain="mine")
    path = save(tmp_path, unknown, helper.make_node("Relu", ["odd"], ["y"]))
    found = describe(path)
    assert [row["layers"] for row in found["unsupported"]] == [["trick"]]
    assert [x["outputs"][0]["shape"] for x in found["layers"][-3:]] == [[1, 5], None, None]
    assert any("(unsupported)" in lines for lines in plot(path).nodes)


def test_a_model_that_runs_in_stages_is_described_up_to_there_and_profiled(tmp_path: Path) -> None:
    head = [
        helper.make_node("NonZero", ["scores"], ["places"], "find"),
        helper.make_node("Add", ["places", "places"], ["y"], "double"),
    ]
    found = describe(save(tmp_path, *head, output_type=TensorProto.INT64), "--profile")
    scores, find, double = found["layers"][-3:]
    assert (scores["outputs"][0]["shape"], find["flops"], double["flops"]) == ([1, 5], None, None)
    assert "depends on the data" in " ".join(found["notes"])
    assert min(find["seconds"], double["seconds"]) > 0
