from collections.abc import Iterator

import pytest

from onnx_conformance.serving import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with Server(tmp_path_factory.mktemp("repository"), "--allow-introspection") as shared:
        yield shared
