"""Gradients of a TensorFlow graph, against its derivatives written out in NumPy."""

import itertools
import json

import numpy as np
import pytest

from harness.ctl import ctl
from harness.daemon import Daemon
from harness.introspection import Introspection, arrays, refused, tensor, tensors
from harness.oracle import assert_agree


def node(name, op, *inputs):
    dtype = {"type": "DT_FLOAT"}
    return {"name": name, "op": op, "input": inputs, "attr": {"T" if inputs else "dtype": dtype}}


@pytest.fixture
def dense(tmp_path):
    """Saves the model. Gives an input, a gradient for `y`, and those for the input and weight."""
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
    return x, dy, dz @ w.T, x.T @ dz


def test_constants_are_weights_and_the_marks_are_obeyed(tmp_path, dense):
    x, dy, dx, dw = dense
    with Daemon(tmp_path, "--allow-introspection") as daemon:
        service = Introspection(daemon)
        for weight in ("dense/w", "dense/w:0"):
            wrt = {"x": "write", weight: "write"}
            found = service.gradients("dense", {"x": x}, wrt, output_gradients=tensors({"y": dy}))
            assert_agree(found, {"x": dx, weight: dw})
        with refused("INVALID_ARGUMENT", "node 'barred'", "not differentiable"):
            service.gradients("dense", {"x": x}, {"x": "write"})


def test_every_name_may_end_in_zero(tmp_path, dense):
    x, dy, dx, _ = dense
    config = 'output { name: "y" data_type: TYPE_FP32 dims: [-1, 1, 2] reshape { shape: [-1, 2] } }'
    (tmp_path / "dense/config.pbtxt").write_text(config)
    with Daemon(tmp_path, "--allow-introspection") as daemon:
        service = Introspection(daemon)
        for given, target, output, seeded in itertools.product(
            *[("x", "x:0")] * 2, *[("y", "y:0")] * 2
        ):
            reply = service.call(
                "ComputeGradients",
                model_name="dense",
                inputs=[tensor(x, given)],
                outputs=[output],
                output_gradients=[tensor(dy[:, None], seeded)],
                targets=[{"name": target, "mode": "MODE_ADD", "buffer": tensor(x)}],
            )
            assert [(y.name, y.shape) for y in reply.outputs] == [(output, [4, 1, 2])]
            assert_agree(arrays(reply.gradients), {target: x + dx})


def test_predictctl_takes_names_that_end_in_zero(tmp_path, dense):
    x, dy, dx, _ = dense
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "dy.npy", dy)
    flags = ["--input=x:0=x.npy", "--wrt=x:0", "--output=y:0", "--output-grad=y=dy.npy"]
    ctl("grad", "dense", *flags, "--output-dir=out", cwd=tmp_path)
    assert_agree({"x": np.load(tmp_path / "out/x.npy")}, {"x": dx})
