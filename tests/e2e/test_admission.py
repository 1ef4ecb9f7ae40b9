"""Floods, clients that stall, priorities and timeouts, and the closing of the ports."""

import collections
import contextlib
import json
import queue
import re
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import mxnet as mx
import numpy as np
import pytest
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException

from harness import BUILD, Daemon, small_models
from harness.clients import PROTOCOLS, Client, connect, own_channel, post, read_response
from harness.daemon import PATIENCE_SECONDS
from harness.oracle import assert_agree
from harness.small_models import FEATURES, rows
from harness.usage import assert_peak_memory_under
from harness.wire import field

INFER = "/inference.GRPCInferenceService/ModelInfer"
STREAM = "/inference.GRPCInferenceService/ModelStreamInfer"
WIDE = 4_000_000  # Floats in 16 MB.

HELD = """
max_batch_size: 4
dynamic_batching {
  max_queue_delay_microseconds: 600000000
  priority_levels: 2
  default_priority_level: 2
}
"""


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def oracle(repository):
    return small_models.classifier(repository / "quick" / "1")


@pytest.fixture
def serve(repository, oracle):
    return lambda *flags: Daemon(repository, "--threads", "1", *flags)


def message(model, shape=(1, FEATURES), **fields):
    tensor = {"name": "data", "datatype": "FP32", "shape": shape}
    raw = [bytes(4 * shape[0] * shape[1])]
    request = service_pb2.ModelInferRequest(
        model_name=model, inputs=[tensor], raw_input_contents=raw, **fields
    )
    return request.SerializeToString()


def head(model, length):
    return f"POST /v2/models/{model}/infer HTTP/1.1\r\nContent-Length: {length}\r\n\r\n".encode()


@contextlib.contextmanager
def silent_calls(daemon, method, count):
    """Calls that are open and send nothing."""
    nothing = queue.Queue()
    with own_channel(daemon) as channel:
        try:
            yield [channel.stream_stream(method)(iter(nothing.get, None)) for _ in range(count)]
        finally:
            for _ in range(count):
                nothing.put(None)


def queued(daemon):
    return daemon.metrics().total("predictd_queue_requests")


@pytest.fixture
def wide_daemon(tmp_path):
    """Its model takes 16 MB a row, and so long over it that the queue fills."""
    x = mx.sym.var("data")
    for _ in range(8):
        x = mx.sym.softmax(x)
    small_models.save(tmp_path / "wide", mx.sym.max(x, axis=1), {"unused": np.zeros(1)})
    with Daemon(tmp_path, "--threads", "1") as running:
        yield running


def watch_health_until(daemon, is_over):
    while not is_over():
        assert daemon.client.is_server_ready(client_timeout=PATIENCE_SECONDS)
        assert daemon.get("/v2/health/ready")[0] == 200
        time.sleep(0.05)


def test_a_grpc_flood_stays_within_memory(wide_daemon):
    command = [BUILD / "bin" / "grpc_flood", wide_daemon.grpc_address, "50", "10"]
    options = {"input": message("wide", (1, WIDE)), "timeout": 5 * PATIENCE_SECONDS}
    with ThreadPoolExecutor(1) as pool:
        flood = pool.submit(subprocess.check_output, command, **options)
        watch_health_until(wide_daemon, flood.done)
    statuses = collections.Counter(flood.result().decode().splitlines())
    assert statuses.total() == 500
    assert statuses.pop("0 ") > 0
    assert all(re.match(r"14 .*\(--[a-z-]+\)", refusal) for refusal in statuses), statuses
    assert_peak_memory_under(wide_daemon, 600e6)
    assert wide_daemon.metrics().total("predictd_refusals_total") == statuses.total() > 0


def test_an_http_flood_stays_within_memory(wide_daemon):
    tensor = {"name": "data", "datatype": "FP32", "shape": [1, WIDE]}
    header = json.dumps({"inputs": [{**tensor, "parameters": {"binary_data_size": 4 * WIDE}}]})
    body = header.encode() + bytes(4 * WIDE)
    headers = {"Inference-Header-Content-Length": str(len(header))}
    # HTTP/1.1 needs a connection for each request that is open.
    with ThreadPoolExecutor(500) as pool:
        calls = [
            pool.submit(post, wide_daemon, "/v2/models/wide/infer", body, headers)
            for _ in range(500)
        ]
        watch_health_until(wide_daemon, lambda: all(call.done() for call in calls))
    assert {call.result()[0] for call in calls} == {200, 503}
    assert_peak_memory_under(wide_daemon, 600e6)


def test_a_burst_of_small_requests_is_not_refused_after_a_large_one(serve):
    with serve("--max-receiving-bytes", "32MiB") as daemon, own_channel(daemon) as channel:
        infer = channel.unary_unary(INFER)
        infer(message("quick", (100_000, FEATURES)))
        calls = [infer.future(message("quick")) for _ in range(400)]
        assert {call.code().name for call in calls} == {"OK"}


@pytest.mark.parametrize("way", ["http", "grpc", "stream"])
def test_clients_that_send_at_one_moment_are_not_refused(tmp_path, way):
    first_column = mx.sym.slice_axis(mx.sym.var("data"), axis=1, begin=0, end=1)
    small_models.save(tmp_path / "wide", first_column, {"unused": np.zeros(1)})
    clients = 8  # Together they send more than --max-receiving-bytes.
    together = threading.Barrier(clients)
    request = message("wide", (1, WIDE))

    def ask(_):
        with own_channel(daemon) as channel, contextlib.closing(Client(daemon, "http")) as client:
            together.wait()
            for _ in range(5):
                if way == "http":
                    client.infer("wide", {"data": np.zeros((1, WIDE), np.float32)})
                elif way == "grpc":
                    channel.unary_unary(INFER)(request)
                else:
                    list(channel.stream_stream(STREAM)(iter([request])))

    with Daemon(tmp_path) as daemon, ThreadPoolExecutor(clients) as pool:
        list(pool.map(ask, range(clients)))
        assert daemon.metrics().total("predictd_requests_total", status="OK") == 5 * clients


def test_empty_fields_are_counted_before_they_take_memory(serve):
    many = 4_000_000
    with serve("--allow-compression") as daemon, own_channel(daemon) as channel:
        infer = channel.unary_unary(INFER)
        inputs = b"\x2a\x00" * many
        pictures = field(5, field(5, b"\x42\x00" * many))
        unknown = b"\x7a\x00" * many
        for body, compression in [
            (inputs, None),
            (inputs, grpc.Compression.Gzip),
            (pictures, None),
            (unknown, None),
        ]:
            call = infer.future(body, compression=compression)
            assert call.code().name == "RESOURCE_EXHAUSTED"
            assert "fields" in call.details()
        in_a_group = infer.future(b"\x7b" + unknown + b"\x7c")
        assert in_a_group.code().name == "INVALID_ARGUMENT"
        assert_peak_memory_under(daemon, 200e6)


def test_the_numbers_of_a_list_may_be_a_field_each(serve):
    count = 20_000
    tensor = service_pb2.ModelInferRequest.InferInputTensor(
        name="data", datatype="FP32", shape=[count, FEATURES]
    )
    zeros = field(5, (b"\x35" + bytes(4)) * count * FEATURES)
    body = field(1, b"quick") + field(5, tensor.SerializeToString() + zeros)
    with serve() as daemon, own_channel(daemon) as channel:
        infer = channel.unary_unary(INFER)
        assert infer(body) == infer(message("quick", (count, FEATURES)))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_what_a_queue_does_not_count_is_bounded(serve, protocol):
    with serve() as daemon, contextlib.closing(Client(daemon, protocol)) as client:
        client.infer("quick", rows(1), request_id="x" * 2**19)
        with client.refused("RESOURCE_EXHAUSTED", "id, names, shapes and parameters"):
            client.infer("quick", rows(1), request_id="x" * 2**20)
        with client.refused("RESOURCE_EXHAUSTED", "id, names, shapes and parameters"):
            client.infer("quick", rows(1), parameters={"note": "x" * 2**20})


def test_the_parameters_in_json_are_counted_together(serve):
    output = {"name": "scores_output", "parameters": dict.fromkeys(map(str, range(3000)), 0)}
    with serve() as daemon:
        status, reply = post(daemon, "/v2/models/quick/infer", {"outputs": [output, output]})
        assert (status, reply["error"]) == (400, "expected at most 4096 parameters")


@pytest.fixture
def serve_held(tmp_path):
    """Its model, `held`, keeps requests in the queue until they have four rows together."""
    small_models.classifier(tmp_path / "held" / "1")
    (tmp_path / "held" / "config.pbtxt").write_text(HELD)

    @contextlib.contextmanager
    def start(*flags):
        with Daemon(tmp_path, *flags) as daemon:
            # Plans the shapes, so that no later request waits anywhere but in the queue.
            for count in (1, 3, 4):
                with contextlib.suppress(InferenceServerException):
                    daemon.infer("held", rows(count), timeout=1000)
            daemon.infer("held", rows(4))
            yield daemon

    return start


def test_a_full_queue_refuses_before_the_body_is_sent(serve_held):
    with serve_held("--max-queue-requests", "1") as daemon, own_channel(daemon) as channel:
        infer = channel.unary_unary(INFER)
        waiting = infer.future(message("held"))
        daemon.wait_for(lambda: queued(daemon) == 1, "the queue to fill")
        with connect(daemon.http_address) as connection:
            connection.sendall(head("held", 1000))
            status, reply = read_response(connection)
            assert status == 503
            assert "--max-queue-requests" in reply["error"]

        # gRPC looks at the queues once one has refused a request.
        assert infer.future(message("held")).code().name == "UNAVAILABLE"
        with silent_calls(daemon, INFER, 1) as (call,):
            assert call.code().name == "UNAVAILABLE"
            assert "--max-queue-requests" in call.details()
        waiting.cancel()


def test_an_http_request_whose_client_has_gone_does_not_run(serve_held):
    tensor = {"name": "data", "datatype": "FP32", "shape": [1, FEATURES], "data": [0] * FEATURES}
    body = json.dumps({"inputs": [tensor]}).encode()
    with serve_held() as daemon:
        with connect(daemon.http_address) as connection:
            connection.sendall(head("held", len(body)) + body)
            daemon.wait_for(lambda: queued(daemon) == 1, "the request to queue")
        daemon.wait_for(
            lambda: daemon.metrics().total("predictd_requests_total", status="CANCELLED"), "its end"
        )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_priority_and_timeout_reach_the_queue(serve_held, protocol):
    with (
        serve_held() as daemon,
        own_channel(daemon) as channel,
        contextlib.closing(Client(daemon, protocol)) as client,
    ):
        with client.refused("UNAVAILABLE", "timeout"):
            client.infer("held", rows(1), timeout=1000)

        earlier = channel.unary_unary(INFER).future(message("held", (3, FEATURES)))
        daemon.wait_for(lambda: queued(daemon) == 1, "the first to queue")
        client.infer("held", rows(4), priority=1)
        assert queued(daemon) == 1
        # Without a priority it has to go behind the first, and so pushes that out.
        client.infer("held", rows(4))
        assert earlier.code().name == "OK"


def assert_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(4096):
            pass


def test_slow_and_idle_clients_time_out(serve):
    flags = ["--transfer-timeout-secs", "1", "--idle-timeout-secs", "1"]
    with serve(*flags) as daemon, contextlib.ExitStack() as stack:
        (upload,) = stack.enter_context(silent_calls(daemon, INFER, 1))
        (stream,) = stack.enter_context(silent_calls(daemon, STREAM, 1))
        connections = []
        for address, sent in [
            (daemon.http_address, b""),
            (daemon.http_address, b"GET /v2/health/live HTTP/1.1\r\n\r\n"),
            (daemon.http_address, b"GET /v2/hea"),
            (daemon.http_address, head("quick", 100) + b"{"),
            (daemon.metrics_address, b"GET /met"),
            (daemon.grpc_address, b""),
        ]:
            connections.append(stack.enter_context(connect(address)))
            connections[-1].sendall(sent)
        idle = stack.enter_context(own_channel(daemon))
        grpc.channel_ready_future(idle).result(PATIENCE_SECONDS)
        states = queue.Queue()
        idle.subscribe(states.put)

        for connection in connections:
            assert_closed(connection)
        assert upload.code().name == "DEADLINE_EXCEEDED"
        assert "--transfer-timeout-secs" in upload.details()
        assert stream.code().name == "UNAVAILABLE"
        assert "--idle-timeout-secs" in stream.details()
        while states.get(timeout=PATIENCE_SECONDS) != grpc.ChannelConnectivity.IDLE:
            pass
        idle.unsubscribe(states.put)


def test_stalled_uploads_do_not_shut_others_out(serve, oracle):
    with serve("--transfer-timeout-secs", "600") as daemon, silent_calls(daemon, INFER, 12):
        for _ in range(3):
            assert_agree(daemon.infer("quick", rows(1)), oracle.infer(rows(1)))


def test_streams_are_bounded(serve):
    with serve("--max-grpc-streams", "1") as daemon, own_channel(daemon) as channel:
        requests = queue.Queue()
        requests.put(message("quick"))
        first = channel.stream_stream(STREAM)(iter(requests.get, None))
        next(first)
        second = channel.stream_stream(STREAM)(iter([]))
        assert second.code().name == "UNAVAILABLE"
        assert "--max-grpc-streams" in second.details()
        requests.put(None)
        assert first.code().name == "OK"


def test_no_call_is_cancelled_as_the_port_closes(serve):
    codes = collections.defaultdict(list)
    has_exited = threading.Event()

    def call_until_exit(channel):
        while not has_exited.is_set():
            codes[channel.unary_unary(INFER).future(message("quick")).code().name].append(channel)

    with serve() as daemon, contextlib.ExitStack() as stack:
        channels = [stack.enter_context(own_channel(daemon)) for _ in range(8)]
        pool = stack.enter_context(ThreadPoolExecutor(16))
        stack.callback(has_exited.set)
        callers = [pool.submit(call_until_exit, channel) for channel in channels * 2]
        daemon.wait_for(lambda: len(codes["OK"]) > 200, "traffic")
        assert daemon.stop(signal.SIGTERM) == 0
    for caller in callers:
        caller.result()
    assert set(codes) == {"OK", "UNAVAILABLE"}


def test_replies_that_nobody_takes_do_not_hold_up_the_exit(serve):
    count = 500_000  # The reply takes more than the kernel's buffers and gRPC's windows.
    body = bytes(4 * count * FEATURES)
    bare = head("quick", len(body)).replace(
        b"\r\n", b"\r\nInference-Header-Content-Length: 0\r\n", 1
    )
    flags = ["--transfer-timeout-secs", "5", "--exit-timeout-secs", "100"]
    with serve(*flags) as daemon, connect(daemon.http_address) as connection:
        connection.sendall(bare + body)
        with own_channel(daemon) as channel:
            call = channel.stream_stream(STREAM)(iter([message("quick", (count, FEATURES))]))
            daemon.wait_for(
                lambda: daemon.metrics().total("predictd_requests_total", status="OK") == 2,
                "both runs",
            )
            assert daemon.stop() == 0
            call.cancel()
        assert "still in flight" not in daemon.log
