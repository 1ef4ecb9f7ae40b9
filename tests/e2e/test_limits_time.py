"""Runs that would take many minutes, and clients that are slow to send or that never read."""

import contextlib
import json
import time

import mxnet as mx
import numpy as np
import pytest
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from harness import Daemon, small_models
from harness.calls import Call
from harness.clients import Client, connect, own_channel, read_response
from harness.daemon import PATIENCE_SECONDS
from harness.usage import cap_memory, cpu_seconds

SERVICE = "/inference.GRPCInferenceService"
REPLY_FLOATS = 2**22  # More than the kernel's buffers and gRPC's windows take.
ONE = {"data": np.ones((1, 1), np.float32)}
LONG_TIMEOUT = ("--transfer-timeout-secs", str(10 * PATIENCE_SECONDS))


def separate_boxes():
    """None suppresses another, so each is compared with all before it."""
    left = np.arange(1_000_000, dtype=np.float32)
    zero = np.zeros_like(left)
    return np.stack([zero, zero + 1, left, zero, left + 0.5, zero + 1], axis=1)[None]


LONG_INPUTS = {
    "boxes": separate_boxes,
    "window": lambda: np.zeros((1, 1, 2_000_000, 1), np.float32),
    "layers": lambda: small_models.rows(10_000)["data"],
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    data = mx.sym.var("data")
    for name, symbol in {
        "boxes": mx.sym.contrib.box_nms(data),
        "window": mx.sym.Pooling(data, kernel=(1_000_000, 1), pool_type="avg"),
        "negate": mx.sym.negative(data, name="y"),
        "spread": mx.sym.tile(data, (1, REPLY_FLOATS), name="y"),
    }.items():
        small_models.save(root / name, symbol, {"unused": np.zeros(1)})
    small_models.deep(root / "layers", 1000, mix_rows=True)
    return root


def http_head(model, length, json_length, extra=""):
    head = f"POST /v2/models/{model}/infer HTTP/1.1\r\nContent-Length: {length}\r\n{extra}"
    return f"{head}Inference-Header-Content-Length: {json_length}\r\n\r\n".encode()


def http_request(model, array):
    tensor = {"name": "data", "datatype": "FP32", "shape": array.shape}
    tensor["parameters"] = {"binary_data_size": array.nbytes}
    text = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
    return http_head(model, len(text) + array.nbytes, len(text)) + text + array.tobytes()


def await_work(daemon):
    """Longer than it takes to receive and plan any of these requests."""
    start = cpu_seconds(daemon)
    daemon.wait_for(lambda: cpu_seconds(daemon) > start + 0.5, "the run to be under way")


@pytest.mark.parametrize(
    ("model", "ending"),
    [("boxes", "hang up"), ("boxes", "deadline"), ("window", "cancel"), ("layers", "cancel")],
)
def test_a_long_run_ends_with_its_request(repository, model, ending):
    inputs = {"data": LONG_INPUTS[model]()}
    with Daemon(repository / model, "--threads", "2") as daemon:
        if ending == "hang up":
            with connect(daemon.http_address) as connection:
                connection.sendall(http_request(model, inputs["data"]))
                await_work(daemon)
        elif ending == "deadline":
            assert "DEADLINE" in Call(daemon, model, inputs, client_timeout=1).outcome()
        else:
            call = Call(daemon, model, inputs)
            await_work(daemon)
            call.cancel()
        daemon.wait_for(lambda: daemon.metrics().total("predictd_requests_total"), "the run's end")
        assert daemon.metrics().total("predictd_requests_total", status="OK") == 0


def test_a_stalled_upload_gives_its_room_to_one_that_waits(repository):
    with (
        Daemon(repository / "negate", "--max-receiving-bytes", "1MiB", *LONG_TIMEOUT) as daemon,
        connect(daemon.http_address) as stalled,
        contextlib.closing(Client(daemon, "http")) as client,
    ):
        stalled.sendall(http_head("negate", 2**20, 0, "Expect: 100-continue\r\n"))
        assert b"100 Continue" in stalled.recv(100)
        large = np.ones(2**17, np.float32)
        np.testing.assert_array_equal(client.infer("negate", {"data": large})["y_output"], -large)

        stalled.sendall(b"\0")
        status, reply = read_response(stalled)
        assert status == 503
        assert "slow to arrive" in reply["error"]
        assert "--max-receiving-bytes" in reply["error"]
        assert daemon.metrics().total("predictd_refusals_total", reason="overloaded") == 1


@contextlib.contextmanager
def unread_replies(daemon, way, count):
    """Asks for large replies, and takes none."""
    with contextlib.ExitStack() as stack:
        if way == "http":
            for _ in range(count):
                connection = stack.enter_context(connect(daemon.http_address))
                connection.sendall(http_request("spread", ONE["data"]))
        else:
            tensor = {"name": "data", "datatype": "FP32", "shape": [1, 1]}
            request = service_pb2.ModelInferRequest(
                model_name="spread", inputs=[tensor], raw_input_contents=[bytes(4)]
            ).SerializeToString()
            channel = stack.enter_context(own_channel(daemon))
            if way == "stream":
                method = channel.stream_stream(f"{SERVICE}/ModelStreamInfer")
                stack.callback(method(iter([request] * count)).cancel)
            else:
                for _ in range(count):
                    method = channel.stream_stream(f"{SERVICE}/ModelInfer")
                    stack.callback(method(iter([request])).cancel)
        yield


def test_clients_that_never_read_hold_little_and_not_for_long(repository):
    ways = ("http", "grpc", "stream")
    flood = 24  # With the three ways, over 1 GiB of replies.
    flags = ["--threads", "1", "--max-batch-rows", "1", "--max-sending-bytes", "56MiB"]
    with (
        Daemon(repository / "spread", *flags, *LONG_TIMEOUT) as daemon,
        contextlib.ExitStack() as stack,
    ):

        def answered(**labels):
            return daemon.metrics().total("predictd_requests_total", **labels)

        def is_served():
            """This reply fits only once each way has given up its room."""
            try:
                return daemon.infer("spread", {"data": np.ones((3, 1), np.float32)})
            except InferenceServerException as error:
                refusals.add((error.status(), "(--max-sending-bytes)" in error.message()))
                time.sleep(0.3)
                return False

        cap_memory(daemon, 3 * 2**28)
        for way in ways:
            stack.enter_context(unread_replies(daemon, way, 1))
        daemon.wait_for(lambda: answered(status="OK") == len(ways), "each way to hold a reply")
        for way in ways:
            stack.enter_context(unread_replies(daemon, way, flood))
        daemon.wait_for(lambda: answered() == len(ways) * (1 + flood), "the flood to be answered")
        refused = daemon.metrics().total("predictd_refusals_total", reason="overloaded")
        assert refused == answered() - answered(status="OK") > 0

        assert daemon.infer("spread", {"data": np.ones((0, 1), np.float32)})
        refusals = set()
        daemon.wait_for(is_served, "the unread replies to be dropped")
        assert refusals <= {("StatusCode.UNAVAILABLE", True)}
