"""docs/compatibility.md gives the true counts of the node tests that pass."""

import ctypes

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from harness.paths import ROOT
from onnx_conformance.node_cases import MISROUNDED, Case, all_cases
from onnx_conformance.serving import runtime_session
from onnx_conformance.test_node_cases import expected_refusal


def _as_value(array: np.ndarray) -> onnxruntime.OrtValue:
    """Arrays go in and out as bytes, since ONNX Runtime knows no NumPy type for bfloat16."""
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(array.copy(), element_type)


def _as_array(value: onnxruntime.OrtValue) -> np.ndarray:
    content = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    dtype = helper.tensor_dtype_to_np_dtype(value.element_type())
    return np.frombuffer(content, dtype).reshape(value.shape())


def outcome_on_runtime(case: Case) -> str:
    inputs = {name: _as_value(array) for name, array in case.inputs.items()}
    try:
        outputs = runtime_session(case.model).run_with_ort_values(None, inputs)
    except Exception:  # Its errors have no narrower base.
        return "refused"
    try:
        case.check([_as_array(value) for value in outputs])
    except AssertionError:
        return "wrong"
    return "passed"


def row(name: str, outcomes: list[str]) -> str:
    passed, refused, wrong = map(outcomes.count, ("passed", "refused", "wrong"))
    return f"| {name} | {passed} ({passed / len(outcomes):.1%}) | {refused} | {wrong} |"


def test_documented_counts():
    """test_node_cases.py holds predictd to its row."""
    plain = [case for case in all_cases() if case.is_plain]
    ours = ["refused" if expected_refusal(case) else "passed" for case in plain]
    assert ours.count("passed") >= 0.9 * len(plain)
    lines = [
        f"onnx {onnx.__version__} has {len(all_cases())} node tests",
        f"{len(plain)} of them",
        row("predictd", ours),
        f"predictd passes {ours.count('passed') - len(MISROUNDED)} ",
        *MISROUNDED,
        row(f"ONNX Runtime {onnxruntime.__version__}", list(map(outcome_on_runtime, plain))),
    ]
    page = (ROOT / "docs/compatibility.md").read_text()
    assert [line for line in lines if line not in page] == []
