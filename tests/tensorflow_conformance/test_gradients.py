"""Gradients against TensorFlow's, and against what the reference says of each operator."""

from typing import Any

import numpy as np
import pytest
from harness.introspection import Introspection, refused, tensors

from tensorflow_conformance.cases import CASES
from tensorflow_conformance.serving import Recording, assert_close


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
    inputs, y = recording.arrays(name, "x"), recording.arrays(name, "y")["y0"]
    support = rows.get(CASES[name].name, {"gradient": "yes"})["gradient"]
    if y.dtype != np.float32:
        return
    dy = recording.arrays(name, "dy").get("dy", np.ones_like(y))

    def gradients() -> dict[str, np.ndarray]:
        wrt = {key: "write" for key, x in inputs.items() if x.dtype == np.float32}
        options = {"outputs": ["y0"], "output_gradients": tensors({"y0": dy})}
        with recording.loaded(name):
            return introspection.gradients(name, inputs, wrt, **options)

    if support == "no":
        with refused("UNIMPLEMENTED", "gradient"):
            gradients()
        return
    found = {f"gradient of {key}": array for key, array in gradients().items()}
    assert all(np.isfinite(array).all() for array in found.values())
    assert any(array.any() for array in found.values()) == (support == "yes")
    assert_close(found, recording.arrays(name, "gradient of"), 10 * CASES[name].tolerance)
