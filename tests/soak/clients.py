"""The ways in which clients use the daemon, well and badly."""

import contextlib
import http.client
import queue
import socket
import struct
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from harness import Daemon

from . import protocols
from .ledger import Ledger, Model, Question, Role

_HOT_SHAPES = 3
_MAX_BURST = 8
_MAX_JSON_ELEMENTS = 2000  # Python is slow to write more.
_PAGES = ["/", "/v2/health/ready", "/v2/models/stats"]


class Client:
    """Belongs to one thread. Each public method but `ask` is one session, on new connections.

    `may_go` blocks until it is time for more, and is false at the end.
    """

    def __init__(
        self,
        daemon: Daemon,
        ledger: Ledger,
        models: Sequence[Model],
        random: np.random.Generator,
        may_go: Callable[[], bool],
    ) -> None:
        self._daemon = daemon
        self._ledger = ledger
        self._models = models
        self._random = random
        self._may_go = may_go

    def _choose(self, models: Sequence[Model]) -> Model:
        shares = np.array([model.network.share for model in models])
        return models[self._random.choice(len(models), p=shares / shares.sum())]

    def _burst(self, models: Sequence[Model]) -> list[Question]:
        """Requests to one model that differ only in their rows, so that they may be joined."""
        random, model = self._random, self._choose(models)
        is_hot = random.random() < 0.5
        sizes = np.random.default_rng(random.integers(_HOT_SHAPES)) if is_hot else random
        inner = model.network.shape(sizes)[1:]
        questions = []
        for _ in range(random.integers(1, _MAX_BURST + 1)):
            is_valid = random.random() > 0.02
            rows = model.network.shape(sizes)[0]
            shape = (rows, *inner) if is_valid else (rows, 5)
            x = random.standard_normal(shape, np.float32)
            questions.append(self._ledger.open(model, x, is_valid))
        return questions

    def _bursts(self) -> Iterator[list[Question]]:
        for _ in range(self._random.integers(1, 100)):
            if not self._may_go():
                return
            yield self._burst(self._models)

    def _doomed_burst(self) -> list[Question]:
        return self._burst([model for model in self._models if model.role is not Role.OVERWRITTEN])

    def _moment(self) -> float:
        """About as long as a request takes, so that it is cut off at any of its steps."""
        return float(10 ** self._random.uniform(-4, -1.5))

    @contextlib.contextmanager
    def _stub(self) -> Iterator[Any]:
        with protocols.open_channel(self._daemon.grpc_address) as channel:
            yield GRPCInferenceServiceStub(channel)

    def _connect(self) -> socket.socket:
        host, port = self._daemon.http_address.split(":")
        return socket.create_connection((host, int(port)))

    def _send(self, stub: Any, questions: Sequence[Question], **options: float) -> list[Any]:
        return [stub.ModelInfer.future(protocols.grpc_request(one), **options) for one in questions]

    def _post(self, connection: socket.socket, question: Question) -> bool:
        """Whether the connection stays open."""
        as_json = question.x.size <= _MAX_JSON_ELEMENTS and self._random.random() < 0.5
        connection.sendall(protocols.http_request(question, as_json))
        response = http.client.HTTPResponse(connection)
        protocols.record_response(self._ledger, question, response)
        self._ledger.note("REST in JSON" if as_json else "REST in binary")
        return not response.will_close

    def ask(self, model: Model) -> None:
        x = self._random.standard_normal(model.network.shape(self._random), np.float32)
        with self._connect() as connection:
            self._post(connection, self._ledger.open(model, x))

    def unary(self) -> None:
        with self._stub() as stub:
            for questions in self._bursts():
                for question, call in zip(questions, self._send(stub, questions), strict=True):
                    protocols.record_call(self._ledger, question, call)
                    self._ledger.note("gRPC unary")

    def stream(self) -> None:
        requests = queue.SimpleQueue[Any]()
        with self._stub() as stub:
            replies = stub.ModelStreamInfer(iter(requests.get, None), wait_for_ready=True)
            for questions in self._bursts():
                for question in questions:
                    requests.put(protocols.grpc_request(question))
                for question in questions:
                    protocols.record_streamed(self._ledger, question, next(replies))
                    self._ledger.note("gRPC streamed")
            requests.put(None)
            assert not list(replies), "a stream had more replies than requests"

    def rest(self) -> None:
        connection = self._connect()
        try:
            for questions in self._bursts():
                for question in questions:
                    if not self._post(connection, question):
                        connection.close()
                        connection = self._connect()
        finally:
            connection.close()

    def _record_cut_short(self, question: Question, call: Any, how: str) -> None:
        """A reply that came in time is checked like any other."""
        if call.code() in (grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED):
            self._ledger.abandoned(question)
            self._ledger.note(how)
        else:
            protocols.record_call(self._ledger, question, call)

    def cancel(self) -> None:
        """Cancels some calls of a burst. The rest, which may share their run, must be answered."""
        with self._stub() as stub:
            questions = self._doomed_burst()
            calls = self._send(stub, questions)
            time.sleep(self._moment())
            for call in calls[::2]:
                call.cancel()
            for question, call in zip(questions[::2], calls[::2], strict=True):
                self._record_cut_short(question, call, "cancelled")
            for question, call in zip(questions[1::2], calls[1::2], strict=True):
                protocols.record_call(self._ledger, question, call)

    def miss_deadlines(self) -> None:
        with self._stub() as stub:
            questions = self._doomed_burst()
            calls = self._send(stub, questions, timeout=self._moment())
            for question, call in zip(questions, calls, strict=True):
                self._record_cut_short(question, call, "past their deadline")

    def drop_stream(self) -> None:
        """Closes the connection under a stream that has replies to come."""
        questions = self._doomed_burst()
        requests = queue.SimpleQueue[Any]()
        with self._stub() as stub:
            replies = stub.ModelStreamInfer(iter(requests.get, None), wait_for_ready=True)
            for question in questions:
                requests.put(protocols.grpc_request(question))
            protocols.record_streamed(self._ledger, questions[0], next(replies))
        requests.put(None)
        for question in questions[1:]:
            self._ledger.abandoned(question)
            self._ledger.note("on a dropped gRPC connection")

    def drop_http(self) -> None:
        """Closes or resets connections: within a request, or before its reply has been read."""
        random = self._random
        for question in self._doomed_burst():
            request = protocols.http_request(question, as_json=False)
            with self._connect() as connection:
                if random.random() < 0.5:
                    linger = struct.pack("ii", 1, 0)
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                is_whole = random.random() < 0.6
                connection.sendall(
                    request if is_whole else request[: random.integers(len(request))]
                )
                time.sleep(self._moment() / 10)
            self._ledger.abandoned(question)
            self._ledger.note("on a dropped HTTP connection")

    def misbehave(self) -> None:
        for session in (self.cancel, self.miss_deadlines, self.drop_stream, self.drop_http):
            if self._may_go():
                session()

    def watch(self) -> None:
        """As Prometheus, probes and an open status page do, while models come and go."""
        daemon = self._daemon
        pages = [(daemon.metrics_address, "/metrics"), *((daemon.http_address, x) for x in _PAGES)]
        for address, path in pages:
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                body = response.read()
                assert response.status == 200, f"{path} answered {response.status}: {body!r}"
            time.sleep(0.25)
