"""predictd's answers against TensorFlow's."""

import pytest

from tensorflow_conformance.case import Node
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
