"""How a request is put to a server. The load generator sends the same bytes."""

import http.client
from contextlib import closing
from typing import Any, Protocol

import grpc
import numpy as np
from engine.subjects import Array
from tritonclient.grpc import service_pb2

HOST = "127.0.0.1"
PATIENCE_SECONDS = 60
SERVICE = "/inference.GRPCInferenceService"


class Wire(Protocol):
    name: str
    path: str

    def body(self, model: str, data: Array) -> bytes: ...

    def ask(self, port: int, body: bytes) -> Array:
        """The answer's numbers, flat. Raises ConnectionError for anything else."""


def open_channel(port: int) -> Any:
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(f"{HOST}:{port}", options)


def post(port: int, path: str, body: bytes = b"") -> bytes:
    with closing(http.client.HTTPConnection(HOST, port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("POST", path, body, {"content-type": "application/octet-stream"})
        response = connection.getresponse()
        if response.status != http.client.OK:
            raise ConnectionError(response.read().decode())
        return response.read()


def load_models(port: int, names: list[str]) -> None:
    with open_channel(port) as channel:
        load = channel.unary_unary(f"{SERVICE}/RepositoryModelLoad")
        for name in names:
            request = service_pb2.RepositoryModelLoadRequest(model_name=name)
            load(request.SerializeToString(), timeout=PATIENCE_SECONDS)


class Grpc:
    name = "grpc"
    path = f"{SERVICE}/ModelInfer"

    def body(self, model: str, data: Array) -> bytes:
        request = service_pb2.ModelInferRequest(model_name=model)
        request.inputs.add(name="data", datatype="FP32", shape=data.shape)
        request.raw_input_contents.append(data.tobytes())
        return bytes(request.SerializeToString())

    def ask(self, port: int, body: bytes) -> Array:
        with open_channel(port) as channel:
            try:
                reply = channel.unary_unary(self.path)(body, timeout=PATIENCE_SECONDS)
            except grpc.RpcError as error:
                raise ConnectionError(error.details()) from None
        raw = service_pb2.ModelInferResponse.FromString(reply).raw_output_contents[0]
        return np.frombuffer(raw, np.float32)


class BareHttp:
    """Multi Model Server's, with no encoding at all."""

    name = "http"
    path = "/predictions/model"

    def body(self, model: str, data: Array) -> bytes:
        return data.tobytes()

    def ask(self, port: int, body: bytes) -> Array:
        return np.frombuffer(post(port, self.path, body), np.float32)
