"""ONNX models."""

import contextlib
import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import numpy as np
import onnx

from onnx_conformance import test_control_flow, test_files, test_functions, test_operators
from onnx_conformance.node_cases import all_cases

from . import write

CASES_OF_EACH = 4


def with_inputs(source: onnx.ModelProto, inputs: Mapping[str, Any], stored: int = 9) -> bytes:
    """Declares their shapes, and stores numbers that are few enough to be sizes or scales."""
    model = onnx.ModelProto.FromString(source.SerializeToString())
    graph = model.graph
    for slot, declared in enumerate(list(graph.input)):
        array = inputs.get(declared.name)
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            continue
        if slot > 0 and array.size < stored:
            graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
            graph.input.remove(declared)
        else:
            dtype = declared.type.tensor_type.elem_type
            declared.type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, array.shape))
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    return bytes(model.SerializeToString())


class CaughtError(Exception):
    """Carries a seed out of a test."""


class Catcher:
    """Stands for the tests' server, and ends a test at its first model."""

    def compare(self, model: onnx.ModelProto, *requests: Any, **_: Any) -> NoReturn:
        is_model = isinstance(model, onnx.ModelProto)
        raise CaughtError(with_inputs(model, requests[0] if requests else {}) if is_model else b"")

    run = refusal = serving = compare


def from_tests() -> Iterator[bytes]:
    for module in (test_control_flow, test_functions, test_files):
        for _, test in inspect.getmembers(module, inspect.isfunction):
            if list(inspect.signature(test).parameters) != ["server"]:
                continue
            try:
                with contextlib.suppress(AttributeError):  # It needs more of the server.
                    test(Catcher())
            except CaughtError as caught:
                yield caught.args[0]


def models() -> Iterator[bytes]:
    yield from from_tests()
    yield with_inputs(
        test_files.external(location="weights.data", offset=8, length=48), test_files.X
    )
    yield with_inputs(test_files.sparse([1, 5]), test_files.X)
    for family in test_operators.FAMILIES:
        yield from (with_inputs(case.model, case.inputs) for case in family())
    yield from (with_inputs(case.model, case.inputs) for case in test_operators.LAYERS)
    counts = Counter[frozenset[str]]()
    for standard in all_cases():
        counts[operators := frozenset(standard.operators)] += 1
        if counts[operators] <= CASES_OF_EACH and "expanded" not in standard.name:
            model = onnx.ModelProto.FromString(standard.model)
            # With sizes that are data, the graph runs in stages.
            yield from (with_inputs(model, standard.inputs, stored) for stored in (0, 9))


if __name__ == "__main__":
    write("onnx", models())
