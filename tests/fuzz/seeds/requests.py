"""Requests to the models of stage.h, and configs for the example."""

import gzip
import io
import json
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf.json_format import ParseDict
from numpy.typing import NDArray
from PIL import Image
from tritonclient.grpc.service_pb2 import ModelInferRequest
from tritonclient.utils import np_to_triton_dtype

from conformance.cases import OPERATORS, draw_cases
from harness.paths import ROOT
from harness.wire import field

from . import write

Json = dict[str, Any]

DIGIT = np.load(ROOT / "examples" / "seven.npy")
DTYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
REGION = {"shared_memory_region": "region", "shared_memory_offset": 8}
JSON_CONFIG = {
    "max_batch_size": 4,
    "input": [{"name": "data", "data_type": "TYPE_FP32", "dims": [1, 8, 8]}],
    "dynamic_batching": {"preferred_batch_size": [2, 4], "max_queue_delay_microseconds": 10},
}
CONFIGS = [
    """name: "digits"
max_batch_size: 4
input [{ name: "data", data_type: TYPE_FP32, dims: [64], reshape { shape: [1, 8, 8] } }]
output [{ name: "softmax_output", dims: [10], label_filename: "labels.txt" }]
dynamic_batching { preferred_batch_size: [2, 4], priority_levels: 2, default_priority_level: 1 }
instance_group [{ count: 1, kind: KIND_CPU }]
version_policy { specific { versions: [1, 3] } }""",
    """model_warmup [{ name: "w", batch_size: 1, count: 2, inputs { key: "data",
value { data_type: TYPE_FP32, dims: [2, 1, 8, 8], random_data: true } } }]
parameters { key: "precision", value { string_value: "fp16" } }""",
    """max_batch_size: 2
parameters { key: "image_size", value { string_value: "8,8" } }
parameters { key: "image_resize", value { string_value: "9" } }
parameters { key: "image_channels", value { string_value: "grey" } }
parameters { key: "image_mean", value { string_value: "0.5" } }
parameters { key: "image_scale", value { string_value: "1/255" } }""",
]
SHAPES = [
    {"inputs": [{"data_name": "data", "data_shape": [0, 1, 8, 8]}], "input_type": "image/jpeg"},
    [{"name": "data", "shape": [2, 1, 8, 8]}],
]


def pictures() -> Iterator[bytes]:
    picture = Image.open(ROOT / "examples" / "seven.png").resize((12, 9))
    exif = Image.Exif()
    exif[0x0112] = 6  # Turned a quarter.
    kinds = {"PNG": ["1", "L", "P", "RGBA", "I;16"], "JPEG": ["L", "RGB", "CMYK"]}
    for kind, modes in kinds.items():
        for mode in modes:
            file = io.BytesIO()
            picture.convert("L").convert(mode).save(file, kind, exif=exif, progressive=mode == "L")
            yield file.getvalue()


def described(name: str, array: NDArray[Any], **more: Any) -> Json:
    return {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape, **more}


def inferences() -> Iterator[tuple[str, Json, bytes]]:
    """Each is a model, a request as REST spells it, and its input's bytes if they are apart."""
    for dtype in DTYPES:
        x = np.arange(6).astype(dtype).reshape(2, 3)
        model = np_to_triton_dtype(x.dtype)
        yield model, {"inputs": [described("x", x, data=x.tolist())]}, b""
        yield model, {"id": "é", "inputs": [described("x", x)]}, x.tobytes()
        shared = REGION | {"shared_memory_byte_size": x.nbytes}
        output = {"name": "y", "parameters": shared}
        yield model, {"inputs": [described("x", x, parameters=shared)], "outputs": [output]}, b""
        output = {"name": "y", "parameters": {"classification": 2, "binary_data": False}}
        yield model, {"inputs": [described("x", x)], "outputs": [output]}, x.tobytes()
    settings = {"priority": 1, "timeout": 1_000_000, "binary_data_output": True}
    yield "digits", {"inputs": [described("data", DIGIT)], "parameters": settings}, DIGIT.tobytes()
    outputs = [{"name": "softmax_output", "parameters": {"classification": 3}}]
    yield "digits", {"inputs": [described("data", DIGIT)], "outputs": outputs}, DIGIT.tobytes()
    for file in pictures():
        picture = {"name": "data", "datatype": "BYTES", "shape": [1]}
        yield "picture", {"inputs": [picture]}, struct.pack("<I", len(file)) + file


def rest() -> Iterator[bytes]:
    for model, request, raw in inferences():
        head = f"POST /v2/models/{model}/versions/1/infer\n"
        if raw:
            request["inputs"][0]["parameters"] = {"binary_data_size": len(raw)}
        body = json.dumps(request).encode()
        if raw:
            # With room for the JSON to grow.
            body = body.ljust(len(body) + 24)
            head += f"inference-header-content-length: {len(body)}\n"
        yield f"{head}\n".encode() + body + raw
    small = json.dumps({"inputs": [described("x", DIGIT[0, 0, 0], data=[0.5] * 8)]}).encode()
    for coding, packed in {
        "gzip": gzip.compress(small, mtime=0),
        "deflate": zlib.compress(small),
    }.items():
        yield f"POST /v2/models/FP32/infer\ncontent-encoding: {coding}\n\n".encode() + packed
    for model, bare in [("digits", DIGIT.tobytes()), *(("picture", file) for file in pictures())]:
        yield (
            f"POST /v2/models/{model}/infer\ninference-header-content-length: 0\n\n".encode() + bare
        )
    load = json.dumps({"parameters": {"config": json.dumps(JSON_CONFIG)}})
    yield f"POST /v2/repository/models/digits/load\n\n{load}".encode()
    yield b'POST /v2/repository/models/digits/unload\n\n{"parameters": {"unload_dependents": true}}'
    yield b'POST /v2/repository/index\n\n{"ready": true}'
    for path in ("", "/config", "/stats", "/ready", "/versions/1"):
        yield f"GET /v2/models/d%69gits{path}\n\n".encode()


def _tagged(parameters: Json) -> Json:
    kinds = {bool: "bool_param", int: "int64_param", str: "string_param"}
    return {key: {kinds[type(value)]: value} for key, value in parameters.items()}


def _infer_request(model: str, request: Json, raw: bytes) -> bytes:
    for holder in [request, *request["inputs"], *request.get("outputs", [])]:
        holder["parameters"] = _tagged(holder.get("parameters", {}))
    first = request["inputs"][0]
    if "data" in first:
        kind = re.sub(r"(8|16|32)$", "", model.lower()) if "INT" in model else model.lower()
        values = np.ravel(first.pop("data")).tolist()
        first["contents"] = {f"{kind.replace('fp16', 'fp32')}_contents": values}
    message = ParseDict(json.loads(json.dumps(request)), ModelInferRequest(model_name=model))
    message.raw_input_contents.extend([raw] if raw else [])
    return bytes(message.SerializeToString(deterministic=True))


def _tensor(array: NDArray[Any], name: str = "") -> bytes:
    sizes = b"".join(field(3, size) for size in array.shape)
    return (
        field(1, name)
        + field(2, np_to_triton_dtype(array.dtype))
        + sizes
        + field(4, array.tobytes())
    )


def grpc() -> Iterator[bytes]:
    """The outer field's number is that of the call in grpc.cc."""
    requests = [_infer_request(*inference) for inference in inferences()]
    yield from (field(1, request) for request in requests)
    yield field(1, gzip.compress(requests[0], mtime=0))
    digits = field(1, "digits") + field(2, "1")
    yield from (field(call, digits) for call in (2, 3, 4, 5, 10, 11))
    config = field(1, "config") + field(2, field(3, json.dumps(JSON_CONFIG)))
    yield field(6, field(2, "digits") + field(3, config))
    yield field(7, digits + field(3, field(1, "data") + b"".join(field(2, n) for n in DIGIT.shape)))
    target = field(1, "data") + field(2, 1) + field(3, _tensor(DIGIT))
    yield field(8, digits + field(3, _tensor(DIGIT, "data")) + field(6, 7) + field(7, target))
    for op in OPERATORS:
        case = draw_cases(op)[0]
        attributes = (field(1, key) + field(2, str(x)) for key, x in case.attributes.items())
        arrays = [*case.inputs, *case.weights, *case.states]
        call = field(1, op) + b"".join(field(2, attribute) for attribute in attributes)
        if sum(array.size for array in arrays) < 100:
            yield field(9, call + b"".join(field(3, _tensor(array)) for array in arrays))


def configs() -> Iterator[bytes]:
    labels = "\n".join(f"n{digit} digit {digit}" for digit in range(10))
    for config in ["", *CONFIGS]:
        for shapes in ["", *map(json.dumps, SHAPES)]:
            yield "\0".join([config, shapes, labels]).encode()


if __name__ == "__main__":
    write("rest", rest())
    write("grpc", grpc())
    write("config", configs())
