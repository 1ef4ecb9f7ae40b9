"""Gradients against TensorFlow's, and against what the reference says of each operator."""

from typing import Any

import grpc
import numpy as np
import pytest

from harness.introspection import Introspection, tensors
from tensorflow_conformance.case import floats
from tensorflow_conformance.cases import CASES
from tensorflow_conformance.serving import Recording, assert_close

# TensorFlow estimates a warp's gradient by the inverse warp, and gives BlockLSTMV2 that of
# BlockLSTM, whose gates have another order. For these, the named input is moved a little instead.
_INEXACT_IN_TENSORFLOW = {
    "ImageProjectiveTransformV2": "x0",
    "ImageProjectiveTransformV3": "x0",
    "BlockLSTMV2": "x1",
}


@pytest.fixture(scope="module")
def introspection(recording: Recording) -> Introspection:
    return Introspection(recording.daemon)


def _has_float_inputs(case: Any) -> bool:
    return any(isinstance(x, np.ndarray) and x.dtype.char in "fF" for x in case.inputs)


@pytest.mark.parametrize(
    "name",
    [name for name, case in CASES.items() if name.endswith("-0") and _has_float_inputs(case)],
)
def test_gradient(
    recording: Recording, introspection: Introspection, rows: dict[str, Any], name: str
) -> None:
    """Where TensorFlow has no gradient, predictd's need only be finite."""
    output = CASES[name].differentiated
    inputs, y = recording.arrays(name, "x"), recording.arrays(name, "y")[output]
    support = rows.get(CASES[name].name, {"gradient": "yes"})["gradient"]
    if y.dtype != np.float32:
        return
    dy = recording.arrays(name, "dy").get("dy", np.ones_like(y))

    def gradients() -> dict[str, np.ndarray]:
        wrt = {key: "write" for key, x in inputs.items() if x.dtype == np.float32}
        options = {"outputs": [output], "output_gradients": tensors({output: dy})}
        with recording.loaded(name):
            return introspection.gradients(name, inputs, wrt, **options)

    if support == "no":
        with pytest.raises(grpc.RpcError, match=r"not differentiable|runs in stages"):
            gradients()
        return
    found = {f"gradient of {key}": array for key, array in gradients().items()}
    assert all(np.isfinite(array).all() for array in found.values())
    assert any(array.any() for array in found.values()) == (support == "yes")
    if key := _INEXACT_IN_TENSORFLOW.get(CASES[name].name):
        step = floats(*inputs[key].shape, low=-0.01, high=0.01)
        with recording.loaded(name):
            ahead, behind = (
                recording.daemon.infer(name, inputs | {key: inputs[key] + move})[output]
                for move in (step, -step)
            )
        change = np.vdot(found[f"gradient of {key}"], 2 * step)
        assert change == pytest.approx(np.vdot(dy, ahead - behind), rel=1e-2)
        return
    assert_close(found, recording.arrays(name, "gradient of"), 10 * CASES[name].tolerance)
