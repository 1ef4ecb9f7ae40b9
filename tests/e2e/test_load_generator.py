"""The server benchmark's load generator counts what the daemon does. The tests judge no time."""

import subprocess

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from harness import Daemon, small_models
from harness.daemon import PATIENCE_SECONDS
from harness.paths import BUILD

INFER = "/inference.GRPCInferenceService/ModelInfer"


@pytest.fixture
def daemon(tmp_path):
    small_models.classifier(tmp_path / "models" / "small")
    with Daemon(tmp_path / "models") as daemon:
        yield daemon


def generate(folder, protocol, address, path, body):
    (folder / "body").write_bytes(body)
    command = [BUILD / "tests/bin/load_generator", protocol, address.rpartition(":")[2], path, "4"]
    return subprocess.run(
        [*command, folder / "body"],
        input="0.1\n0.1\n",
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def request_for(model, rows):
    request = service_pb2.ModelInferRequest(model_name=model)
    request.inputs.add(name="data", datatype="FP32", shape=[rows, small_models.FEATURES])
    request.raw_input_contents.append(np.ones((rows, small_models.FEATURES), "f4").tobytes())
    return request.SerializeToString()


def assert_counts_agree(result, daemon):
    assert result.returncode == 0, result.stderr
    counts = [int(line.split()[0]) for line in result.stdout.splitlines()]
    assert len(counts) == 2
    assert sum(counts) == daemon.metrics().total("predictd_requests_total", status="OK") >= 8


@pytest.mark.parametrize("rows", [1, 20_000], ids=["one frame", "beyond the windows"])
def test_grpc_answers_are_counted(daemon, tmp_path, rows):
    body = request_for("small", rows)
    assert_counts_agree(generate(tmp_path, "grpc", daemon.grpc_address, INFER, body), daemon)


def test_http_answers_are_counted(daemon, tmp_path):
    tensor = f'"name": "data", "datatype": "FP32", "shape": [1, 8], "data": {[1] * 8}'
    body = f'{{"inputs": [{{{tensor}}}]}}'.encode()
    result = generate(tmp_path, "http", daemon.http_address, "/v2/models/small/infer", body)
    assert_counts_agree(result, daemon)


def test_a_refusal_is_never_counted(daemon, tmp_path):
    for protocol, address, path in [
        ("grpc", daemon.grpc_address, INFER),
        ("http", daemon.http_address, "/v2/models/absent/infer"),
    ]:
        result = generate(tmp_path, protocol, address, path, request_for("absent", 1))
        assert (result.returncode, result.stdout) == (1, "")
        assert "failed" in result.stderr
