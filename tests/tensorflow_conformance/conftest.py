from collections.abc import Iterator

import pytest

from tensorflow_conformance.cases import MODULES
from tensorflow_conformance.serving import Recording, record


@pytest.fixture(scope="package")
def recording(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Recording]:
    with record(tmp_path_factory.mktemp("tensorflow"), *MODULES) as recorded:
        yield recorded
