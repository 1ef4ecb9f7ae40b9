from collections.abc import Iterator
from typing import Any

import pytest

from harness.ctl import ctl, parse_json
from tensorflow_conformance.cases import MODULES
from tensorflow_conformance.serving import Recording, record

# The reader handles these itself, and the tests of files cover them.
_WIRING = {
    "RandomUniform",
    "RandomStandardNormal",
    "TruncatedNormal",
    "RandomUniformInt",
    "Multinomial",
    "Const",
    "Placeholder",
    "PlaceholderWithDefault",
    "Identity",
    "IdentityN",
    "NoOp",
    "Print",
}


@pytest.fixture(scope="package")
def recording(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Recording]:
    with record(tmp_path_factory.mktemp("tensorflow"), *MODULES) as recorded:
        yield recorded


@pytest.fixture(scope="package")
def rows() -> dict[str, Any]:
    """The reference's entry for each name of a plain operator."""
    listed = parse_json(ctl("--json", "ops", "--format", "tensorflow"))
    return {
        name: row
        for row in listed
        if row["category"] not in ("Control flow", "Lists") and row["name"] not in _WIRING
        for name in (row["name"], *row["aliases"])
    }
