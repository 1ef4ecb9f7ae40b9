"""Gradients of ONNX models, against their derivatives written out in NumPy."""

import numpy as np
from onnx import numpy_helper

from harness.introspection import Introspection, refused, tensors
from onnx_conformance.graphs import floats, parse
from onnx_conformance.serving import Server, assert_close


def test_inputs_and_initialisers_get_gradients(server: Server):
    model = parse("""
        dense (float[N, 3] x) => (float[N, 2] y, int64[N, 1] best, float[5] other) {
          wide = Cast <to = 1> (w)
          t = Transpose (wide)
          z = Gemm (x, t, b)
          y = Tanh (z)
          best = ArgMax <axis = 1> (y)
          other = Neg (spare)
        }""")
    x, w, b, dy = floats(4, 3), floats(2, 3).astype(np.float16), floats(2), floats(4, 2)
    weights = {"w": w, "b": b, "spare": floats(5)}
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    dz = dy * (1 - np.tanh(x @ w.T + b) ** 2)
    expected = {"x": dz @ w, "w": (dz.T @ x).astype(w.dtype), "b": dz.sum(0)}
    expected["spare"] = np.zeros(5, np.float32)
    with server.serving(model) as name:
        service, wrt = Introspection(server.daemon), dict.fromkeys(expected, "write")
        found = service.gradients(name, {"x": x}, wrt, output_gradients=tensors({"y": dy}))
        assert_close(found, expected, 1e-3)
        assert list(service.gradients(name, {"x": x}, wrt)) == list(wrt)
        with refused("INVALID_ARGUMENT", "'best'", "not differentiable"):
            service.gradients(name, {"x": x}, wrt, outputs=["best"])


def test_a_model_that_runs_in_stages_names_the_node_in_the_way(server: Server):
    model = parse("""
        positive (float[N] x) => (float[?] y) <float zero = {0}> {
          mask = Greater (x, zero)
          y = Compress (x, mask)
        }""")
    with server.serving(model) as name, refused("FAILED_PRECONDITION", "stages", "Compress"):
        Introspection(server.daemon).gradients(name, {"x": floats(4)}, {"x": "write"})
