"""predictd's answers against TensorFlow's."""

from collections.abc import Iterator

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from harness.properties import properties
from tensorflow_conformance import network_cases
from tensorflow_conformance.case import Case, Node
from tensorflow_conformance.cases import CASES
from tensorflow_conformance.serving import Recording

FIRST_OF_EACH = [n for n, case in CASES.items() if isinstance(case, Node) and n.endswith("-0")]


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_tensorflow(recording: Recording, name: str) -> None:
    recording.check(name, CASES[name])


@pytest.mark.parametrize("name", FIRST_OF_EACH)
def test_knows_every_attribute_and_the_names_of_the_outputs(
    recording: Recording, name: str
) -> None:
    recording.check(f"{name}-called", CASES[name])


def _spoiled(array: np.ndarray) -> Iterator[np.ndarray]:
    for axis in range(array.ndim):
        yield np.ones((*array.shape[:axis], 0, *array.shape[axis + 1 :]), array.dtype)
    yield np.ones([size + 1 for size in array.shape], array.dtype)
    if array.dtype.kind == "i":
        yield np.full_like(array, np.iinfo(array.dtype).min)
        yield np.full_like(array, np.iinfo(array.dtype).max)
        yield np.full_like(array, np.iinfo(array.dtype).max // 2**11)


def _feeds_sizes(case: Case) -> bool:
    fed = [x for x in case.inputs if isinstance(x, np.ndarray)]
    return case.error is None and any(x.dtype.kind == "i" and x.size <= 4 for x in fed)


@pytest.mark.parametrize("name", [n for n in CASES if n in FIRST_OF_EACH or _feeds_sizes(CASES[n])])
def test_odd_sizes_and_indices_are_answered_or_refused(recording: Recording, name: str) -> None:
    inputs = recording.arrays(name, "x")
    with recording.loaded(name):
        for key, array in inputs.items():
            for spoiled in _spoiled(array):
                code = "OK"
                try:
                    recording.daemon.infer(name, inputs | {key: spoiled})
                except InferenceServerException as error:
                    code = error.status().removeprefix("StatusCode.")
                assert code in ("OK", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"), (key, spoiled)


@pytest.mark.parametrize("name", [f"{case.name}-0" for case in network_cases.CASES])
def test_networks_are_batched(recording: Recording, name: str) -> None:
    with recording.loaded(name):
        recording.daemon.infer(name, recording.arrays(name, "x"))
        found = properties(recording.daemon, name)
    assert found["batching"] == "on", found
