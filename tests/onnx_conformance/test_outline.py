"""Describing, plotting and differentiating an ONNX file."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from harness.ctl import ctl, parse_json
from onnx_conformance.graphs import floats, parse


def network(last: str) -> onnx.ModelProto:
    model = parse(f"""
        network (float[1, 3, 8, 8] x) => (float[1, 5] y) <int64[2] flat = {{-1, 36}}> {{
          [conv] a = Conv <strides = [2, 2]> (x, filters)
          [norm] b = BatchNormalization (a, scale, shift, mean, variance)
          [flatten] c = Reshape (b, flat)
          [dense] d = Gemm <transB = 1> (c, matrix)
          [last] y = {last}
        }}""")
    weights = {"filters": floats(4, 3, 3, 3), "matrix": floats(5, 36)}
    weights |= {name: abs(floats(4)) for name in ("scale", "shift", "mean", "variance")}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def test_layers_have_their_shapes_settings_and_parameters(tmp_path: Path):
    onnx.save(network("Relu (d)"), tmp_path / "net.onnx")
    layers = parse_json(ctl("describe", tmp_path / "net.onnx", "--json"))["layers"]
    assert [
        (x["name"], x["summary"], x["parameters"], x["outputs"][0]["shape"]) for x in layers
    ] == [
        ("conv", "3x3, stride 2, 4 filters", 108, [1, 4, 3, 3]),
        ("norm", "", 8, [1, 4, 3, 3]),
        ("flatten", "", 0, [1, 36]),
        ("dense", "5 units", 180, [1, 5]),
        ("last", "", 0, [1, 5]),
    ]


def test_outline_needs_neither_the_weights_nor_known_operators(tmp_path: Path):
    path = tmp_path / "net.onnx"
    model = network("com.example.Mystery (d)")
    onnx.save(model, path, save_as_external_data=True, location="net.data", size_threshold=0)
    (tmp_path / "net.data").unlink()
    described = parse_json(ctl("describe", path, "--json"))
    assert [layer["parameters"] for layer in described["layers"]] == [108, 8, 0, 180, 0]
    assert [entry["layers"] for entry in described["unsupported"]] == [["last"]]
    assert "com.example.Mystery" in ctl("plot", path, "--format", "dot").stdout


def test_weights_and_inputs_are_differentiated_by_name(tmp_path: Path):
    model = parse("g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {3, -4}> {y = Mul (x, w)}")
    onnx.save(model, tmp_path / "scaled.onnx")
    x = floats(3, 2)
    np.save(tmp_path / "input.npy", x)
    ctl(
        *("grad", tmp_path / "scaled.onnx", "--input", f"x={tmp_path / 'input.npy'}"),
        *("--wrt", "w=write", "--wrt", "x=write", "--output-dir", tmp_path / "out"),
    )
    np.testing.assert_allclose(np.load(tmp_path / "out/w.npy"), x.sum(0), rtol=1e-6)
    np.testing.assert_array_equal(np.load(tmp_path / "out/x.npy"), [[3, -4]] * 3)
