"""predictd.v1 through a stock gRPC client, which learns the protocol by reflection."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from numpy.typing import NDArray
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

from harness.daemon import PATIENCE_SECONDS, Daemon

SERVICE = "predictd.v1.Introspection"

Arrays = dict[str, NDArray[Any]]


def tensor(array: NDArray[Any], name: str = "") -> dict[str, Any]:
    datatype = np_to_triton_dtype(array.dtype)
    return {"name": name, "datatype": datatype, "shape": array.shape, "contents": array.tobytes()}


def tensors(named: Mapping[str, NDArray[Any]]) -> list[dict[str, Any]]:
    return [tensor(array, name) for name, array in named.items()]


def arrays(messages: Iterable[Any]) -> Arrays:
    return {
        m.name: np.frombuffer(m.contents, triton_to_np_dtype(m.datatype)).reshape(m.shape)
        for m in messages
    }


@contextmanager
def refused(code: str, *words: str) -> Iterator[None]:
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code, caught.value
    assert all(word in caught.value.details() for word in words), caught.value.details()


class Introspection:
    def __init__(self, daemon: Daemon) -> None:
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        self.channel = grpc.insecure_channel(daemon.grpc_address, options)
        self.database = ProtoReflectionDescriptorDatabase(self.channel)
        self.methods = DescriptorPool(self.database).FindServiceByName(SERVICE).methods_by_name

    def _prepare(
        self, method: str, timeout: float = PATIENCE_SECONDS, token: str = "", **fields: Any
    ) -> tuple[Any, ...]:
        request = GetMessageClass(self.methods[method].input_type)
        reply = GetMessageClass(self.methods[method].output_type)
        stub = self.channel.unary_unary(
            f"/{SERVICE}/{method}", request.SerializeToString, reply.FromString
        )
        metadata = [("authorization", f"Bearer {token}")] if token else []
        return stub, request(**fields), timeout, metadata

    def call(self, method: str, **fields: Any) -> Any:
        """Takes the request's fields, and `timeout` and `token`."""
        stub, *arguments = self._prepare(method, **fields)
        return stub(*arguments)

    def start(self, method: str, **fields: Any) -> Any:
        """As `call`, but gives a future."""
        stub, *arguments = self._prepare(method, **fields)
        return stub.future(*arguments)

    def op(
        self,
        name: str,
        *unnamed: NDArray[Any],
        attributes: Mapping[str, Any] | None = None,
        **named: NDArray[Any],
    ) -> Arrays:
        inputs = [*map(tensor, unnamed), *tensors(named)]
        spelled = {key: str(value) for key, value in (attributes or {}).items()}
        return arrays(self.call("CallOperator", op=name, attributes=spelled, inputs=inputs).outputs)

    def gradients(
        self,
        model: str,
        inputs: Mapping[str, NDArray[Any]],
        wrt: Mapping[str, str],
        buffers: Mapping[str, NDArray[Any]] | None = None,
        **fields: Any,
    ) -> Arrays:
        """`wrt` has "null", "write" or "add" for each name."""
        targets = [
            {"name": name, "mode": f"MODE_{mode.upper()}"}
            | ({"buffer": tensor(buffers[name])} if buffers and name in buffers else {})
            for name, mode in wrt.items()
        ]
        reply = self.call(
            "ComputeGradients", model_name=model, inputs=tensors(inputs), targets=targets, **fields
        )
        return arrays(reply.gradients)
