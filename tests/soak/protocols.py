"""Questions as gRPC and REST requests, and their replies as entries in the ledger.

No call has a timeout of its own, which a pause would trip: the ledger notices what is lost.
"""

import http.client
import json
from typing import Any

import grpc
import numpy as np
from tritonclient.grpc import service_pb2

from .ledger import INVALID, Answer, Ledger, Question

_JSON_LENGTH = "Inference-Header-Content-Length"
_STATUS_OF_HTTP = {400: INVALID, 404: "NOT_FOUND", 503: "UNAVAILABLE"}


def open_channel(address: str) -> grpc.Channel:
    """With a connection of its own, which ends when it is closed."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    # A request that was sent again behind our back would hide one that was lost.
    return grpc.insecure_channel(address, [*options, ("grpc.enable_retries", 0)])


def grpc_request(question: Question) -> Any:
    request = service_pb2.ModelInferRequest(model_name=question.model.name, id=question.id)
    request.inputs.add(name="x", datatype="FP32", shape=question.x.shape)
    request.raw_input_contents.append(question.x.tobytes())
    return request


def record_grpc_reply(ledger: Ledger, question: Question, reply: Any) -> None:
    (output,), (raw,) = reply.outputs, reply.raw_output_contents
    assert output.datatype == "FP32", output
    y = np.frombuffer(raw, np.float32).reshape(output.shape)
    ledger.answered(question, Answer(reply.id, reply.model_name, int(reply.model_version), y))


def record_call(ledger: Ledger, question: Question, call: Any) -> None:
    """Waits for a unary call."""
    if call.code() == grpc.StatusCode.OK:
        record_grpc_reply(ledger, question, call.result())
    else:
        ledger.failed(question, call.code().name, call.details())


def record_streamed(ledger: Ledger, question: Question, reply: Any) -> None:
    """`reply` is the stream's next, and so must be for this question."""
    message = reply.error_message
    if not message:
        record_grpc_reply(ledger, question, reply.infer_response)
        return
    assert reply.infer_response.id == question.id, f"{question} got {reply}"
    # A stream's errors have no code. These are the ones that name the model, and not its input.
    is_absent = message.startswith(("there is no model", f"model '{question.model.name}'"))
    ledger.failed(question, "NOT_FOUND" if is_absent else INVALID, message)


def http_request(question: Question, as_json: bool) -> bytes:
    x = question.x
    tensor: dict[str, Any] = {"name": "x", "datatype": "FP32", "shape": x.shape}
    request = {"id": question.id, "inputs": [tensor]}
    head = f"POST /v2/models/{question.model.name}/infer HTTP/1.1\r\nHost: localhost\r\n"
    if as_json:
        tensor["data"] = x.ravel().tolist()
        body = json.dumps(request).encode()
    else:
        tensor["parameters"] = {"binary_data_size": x.nbytes}
        body = json.dumps({**request, "parameters": {"binary_data_output": True}}).encode()
        head += f"{_JSON_LENGTH}: {len(body)}\r\n"
        body += x.tobytes()
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def record_response(ledger: Ledger, question: Question, response: http.client.HTTPResponse) -> None:
    response.begin()
    body = response.read()
    if response.status != 200:
        status = _STATUS_OF_HTTP.get(response.status, str(response.status))
        ledger.failed(question, status, body.decode())
        return
    length = int(response.headers.get(_JSON_LENGTH, len(body)))
    reply = json.loads(body[:length])
    (output,) = reply["outputs"]
    assert output["datatype"] == "FP32", output
    y = np.array(output["data"]) if "data" in output else np.frombuffer(body[length:], np.float32)
    version = int(reply["model_version"])
    ledger.answered(
        question, Answer(reply["id"], reply["model_name"], version, y.reshape(output["shape"]))
    )
