"""Gradients of a TensorFlow graph, against its derivatives written out in NumPy."""

import json

import numpy as np

from harness.daemon import Daemon
from harness.introspection import Introspection, refused, tensors
from harness.oracle import assert_agree


def node(name, op, *inputs):
    dtype = {"type": "DT_FLOAT"}
    return {"name": name, "op": op, "input": inputs, "attr": {"T" if inputs else "dtype": dtype}}


def test_constants_are_weights_and_the_marks_are_obeyed(tmp_path):
    random = np.random.default_rng(0)
    x, w, dy = (random.standard_normal(shape, np.float32) for shape in [(4, 3), (3, 2), (4, 2)])
    nodes = [
        node("x", "Placeholder"),
        node("dense/w", "Const"),
        node("dense/w/read", "Identity", "dense/w"),
        node("z", "MatMul", "x", "dense/w/read"),
        node("held", "StopGradient", "z"),
        node("y", "Mul", "z", "held"),
        node("barred", "PreventGradient", "y"),
    ]
    stored = [{"name": "dense/w", "shape": w.shape, "dtype": "float32"}]
    model = {
        "format": "graph-model",
        "modelTopology": {"node": nodes},
        "weightsManifest": [{"paths": ["weights.bin"], "weights": stored}],
    }
    (tmp_path / "dense").mkdir()
    (tmp_path / "dense/model.json").write_text(json.dumps(model))
    (tmp_path / "dense/weights.bin").write_bytes(w.tobytes())

    dz = dy * (x @ w)
    with Daemon(tmp_path, "--allow-introspection") as daemon:
        service = Introspection(daemon)
        for weight in ("dense/w", "dense/w:0"):
            wrt = {"x": "write", weight: "write"}
            found = service.gradients("dense", {"x": x}, wrt, output_gradients=tensors({"y": dy}))
            assert_agree(found, {"x": dz @ w.T, weight: x.T @ dz})
        with refused("INVALID_ARGUMENT", "node 'barred'", "not differentiable"):
            service.gradients("dense", {"x": x}, {"x": "write"})
