"""Every node test of the standard gives the right answer, or is refused by name.

To run some: ./dev onnx -k 'node_case and resize'
"""

import re

import pytest

from onnx_conformance.node_cases import Case, all_cases
from onnx_conformance.serving import Server, message_of

# The plain cases that are refused: a pattern for their names, and what the refusal must say.
REFUSED = {
    r"bernoulli(_double|_seed)?": "'Bernoulli'",
    r"bernoulli.*_expanded": "'RandomUniformLike'",
    r"not_\dd": "operator set 1 ",
    r"batchnorm_.*_training_mode|training_dropout(_default)?(_mask)?": "training mode",
    r"bitcast_.*float\d+.*": "reading the bits of",
    r"dequantizepacked_.*": "'DequantizePacked'",
    r"image_decoder_.*": "'ImageDecoder'",
    r"tfidfvectorizer_.*": "'TfIdfVectorizer'",
}

_OTHER_TYPES = re.compile(
    r"element type [a-z]+\w* is not supported|is (a sequence|an optional|a map), and only tensors"
)


def expected_refusal(case: Case) -> str | None:
    return next((text for names, text in REFUSED.items() if re.fullmatch(names, case.name)), None)


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: case.name)
def test_node_case(server: Server, case: Case):
    if not case.is_plain:
        message = server.refusal(case.model)
        named = [name for name in case.operators if f"'{name}' (node" in message]
        assert _OTHER_TYPES.search(message) or ("unsupported operator" in message and named), (
            message
        )
    elif text := expected_refusal(case):
        assert text in message_of(lambda: server.run(case.model, case.inputs))
    else:
        case.check(list(server.run(case.model, case.inputs).values()))
