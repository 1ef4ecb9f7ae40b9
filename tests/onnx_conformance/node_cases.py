"""The standard's node tests, which the onnx package generates."""

import functools
import os
import pickle
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

from harness.paths import INSTALLED

_PLAIN_TYPES = {
    TensorProto.DataType.Value(name)
    for name in (
        *("BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"),
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    )
}

# NumPy's float32 transform left 1.9e-7 where these results have a 0, which is above their own
# tolerance. The standard's reference implementation makes them again, in float64.
MISROUNDED = ("test_dft_inverse", "test_dft_inverse_opset19")


@dataclass
class Case:
    name: str
    model: bytes
    inputs: dict[str, Any]
    outputs: list[Any]
    rtol: float
    atol: float
    operators: set[str]  # With their domains, unless that is the default.
    # Whether it is in the default domain, and takes and gives only numeric and bool tensors.
    is_plain: bool

    def check(self, outputs: Sequence[Any]) -> None:
        """The standard's own comparison."""
        Runner.assert_similar_outputs(self.outputs, outputs, self.rtol, self.atol)


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _array(value: Any) -> Any:
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _convert(test: Any) -> Case:
    graph = test.model.graph
    ((inputs, outputs),) = test.data_sets
    if test.name in MISROUNDED:
        wide = dict(
            zip([x.name for x in graph.input], [inputs[0].astype(float), *inputs[1:]], strict=True)
        )
        outputs = [y.astype(np.float32) for y in ReferenceEvaluator(test.model).run(None, wide)]
    nodes = list(_nodes(graph))
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return Case(
        name=test.name.removeprefix("test_"),
        model=test.model.SerializeToString(),
        inputs={value.name: _array(x) for value, x in zip(graph.input, inputs, strict=True)},
        outputs=[_array(x) for x in outputs],
        rtol=test.rtol,
        atol=test.atol,
        operators={f"{node.domain}.{node.op_type}".removeprefix(".") for node in nodes},
        is_plain=types <= _PLAIN_TYPES and not any(node.domain for node in nodes),
    )


@functools.cache
def all_cases() -> list[Case]:
    """Generating them takes seconds, so they are kept in the build folder."""
    kept = INSTALLED / f"onnx-{onnx.__version__}-node-cases.pickle"
    if kept.is_file() and kept.stat().st_mtime > os.stat(__file__).st_mtime:
        return list(pickle.loads(kept.read_bytes()))
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = sorted(map(_convert, collect_testcases()), key=lambda case: case.name)
    partial = kept.with_suffix(f".{os.getpid()}")
    partial.write_bytes(pickle.dumps(cases))
    partial.replace(kept)
    return cases
