"""Stock clients of both protocols, behind one interface."""

import contextlib
import http.client
import json
import socket
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import grpc
import pytest
import tritonclient.grpc
import tritonclient.http
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from harness.daemon import PATIENCE_SECONDS, Daemon

PROTOCOLS = ("grpc", "http")

_HTTP_STATUS = {
    "INVALID_ARGUMENT": "400",
    "ALREADY_EXISTS": "400",
    "UNAUTHENTICATED": "401",
    "PERMISSION_DENIED": "403",
    "NOT_FOUND": "404",
    "RESOURCE_EXHAUSTED": "413",
    "UNIMPLEMENTED": "501",
    "UNAVAILABLE": "503",
}


class Client:
    """tritonclient's `api` for one protocol, and its `triton` module. `options` go to the first."""

    def __init__(self, daemon: Daemon, protocol: str, **options: Any) -> None:
        self.is_grpc = protocol == "grpc"
        self.triton = tritonclient.grpc if self.is_grpc else tritonclient.http
        address = daemon.grpc_address if self.is_grpc else daemon.http_address
        if not self.is_grpc:
            options["network_timeout"] = PATIENCE_SECONDS
        self.api = self.triton.InferenceServerClient(address, **options)

    def close(self) -> None:
        self.api.close()

    def inputs(self, arrays: Mapping[str, NDArray[Any]], **options: Any) -> list[Any]:
        inputs = []
        for name, array in arrays.items():
            tensor = self.triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            tensor.set_data_from_numpy(array, **options)
            inputs.append(tensor)
        return inputs

    def infer(
        self,
        model: str,
        arrays: Mapping[str, NDArray[Any]],
        outputs: Sequence[str] = (),
        class_count: int = 0,
        **options: Any,
    ) -> dict[str, NDArray[Any]]:
        wanted = [self.triton.InferRequestedOutput(x, class_count=class_count) for x in outputs]
        return outputs_of(self.api.infer(model, self.inputs(arrays), outputs=wanted, **options))

    def json(self, method: str, *arguments: Any, **options: Any) -> Any:
        """A call's reply as plain data. Over gRPC, 64-bit integers come as strings."""
        if self.is_grpc:
            options["as_json"] = True
        return getattr(self.api, method)(*arguments, **options)

    @contextlib.contextmanager
    def refused(self, code: str, *parts: str) -> Iterator[None]:
        """Expects gRPC's status `code`, or its counterpart in HTTP, with `parts` in the message."""
        with pytest.raises(InferenceServerException) as caught:
            yield
        message = caught.value.message()
        expected = f"StatusCode.{code}" if self.is_grpc else _HTTP_STATUS[code]
        assert caught.value.status() == expected, message
        for part in parts:
            assert part in message


def outputs_of(result: Any) -> dict[str, NDArray[Any]]:
    reply = result.get_response()
    is_json = isinstance(reply, dict)
    names = [x["name"] for x in reply["outputs"]] if is_json else [x.name for x in reply.outputs]
    return {name: result.as_numpy(name) for name in names}


def own_channel(daemon: Daemon) -> grpc.Channel:
    """One that shares its connection with no other."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_retries", 0)]
    return grpc.insecure_channel(daemon.grpc_address, options)


def connect(address: str) -> socket.socket:
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), timeout=PATIENCE_SECONDS)


def post(
    daemon: Daemon, path: str, body: Any, headers: Mapping[str, str] | None = None
) -> tuple[int, Any]:
    """Sends a dict as JSON, and anything else as it is. A reply that is JSON comes back parsed."""
    connection = http.client.HTTPConnection(daemon.http_address, timeout=PATIENCE_SECONDS)
    with contextlib.closing(connection):
        sent = json.dumps(body) if isinstance(body, dict) else body
        connection.request("POST", path, sent, dict(headers or {}))
        response = connection.getresponse()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.load(response) if is_json else response.read()


def read_response(connection: socket.socket) -> tuple[int, Any]:
    """The status and JSON of the next response on a bare connection."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)
