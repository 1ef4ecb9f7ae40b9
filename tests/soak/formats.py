"""The files of small models. Protobuf is written by hand, as neither ONNX's package nor
TensorFlow's imports beside MXNet."""

import io
import json
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np
from numpy.typing import NDArray

from harness import tfjs

Array = NDArray[Any]
Weights = Mapping[str, Array]
Files = dict[str, bytes]

_FLOAT = 1  # In ONNX's and in TensorFlow's list of types.


def _varint(value: int) -> bytes:
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)


def _field(number: int, *values: int | str | bytes) -> bytes:
    encoded = []
    for value in values:
        if isinstance(value, int):
            encoded += [_varint(number << 3), _varint(value)]
        else:
            raw = value.encode() if isinstance(value, str) else value
            encoded += [_varint(number << 3 | 2), _varint(len(raw)), raw]
    return b"".join(encoded)


def _raw(weight: Array) -> bytes:
    return weight.astype(np.float32).tobytes()


def _read_all(folder: str) -> Files:
    return {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}


def mxnet_files(symbol: mx.sym.Symbol, weights: Weights) -> Files:
    states = symbol.list_auxiliary_states()
    stored = {
        f"{'aux' if name in states else 'arg'}:{name}": mx.nd.array(weight, dtype=np.float32)
        for name, weight in weights.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        symbol.save(f"{folder}/model-symbol.json")
        mx.nd.save(f"{folder}/model-0000.params", stored)
        return _read_all(folder)


def archived(files: Files) -> Files:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return {"model.tar.gz": packed.getvalue()}


def onnx_node(output: str, op: str, *inputs: str, **attributes: int | list[int]) -> bytes:
    node = _field(1, *inputs) + _field(2, output) + _field(4, op)
    for name, value in attributes.items():
        if isinstance(value, int):
            node += _field(5, _field(1, name) + _field(3, value) + _field(20, 2))
        else:
            node += _field(5, _field(1, name) + _field(8, *value) + _field(20, 7))
    return node


def _onnx_value(name: str, shape: Sequence[int | str]) -> bytes:
    sizes = [_field(1 if isinstance(size, int) else 2, size) for size in shape]
    return _field(1, name) + _field(2, _field(1, _field(1, _FLOAT) + _field(2, _field(1, *sizes))))


def onnx_files(
    nodes: Sequence[bytes],
    weights: Weights,
    x: Sequence[int | str],
    y: Sequence[int | str],
    data_file: str = "",
) -> Files:
    """The graph takes `x` and gives `y`, of those shapes. `data_file` takes its weights."""
    graph = _field(1, *nodes) + _field(2, "graph")
    external = b""
    for name, weight in weights.items():
        tensor = _field(1, *weight.shape) + _field(2, _FLOAT) + _field(8, name)
        raw = _raw(weight)
        if data_file:
            where = {"location": data_file, "offset": len(external), "length": len(raw)}
            entries = [_field(1, key) + _field(2, str(value)) for key, value in where.items()]
            tensor += _field(13, *entries) + _field(14, 1)
            external += raw
        else:
            tensor += _field(9, raw)
        graph += _field(5, tensor)
    graph += _field(11, _onnx_value("x", x)) + _field(12, _onnx_value("y", y))
    files = {"model.onnx": _field(1, 8) + _field(7, graph) + _field(8, _field(2, 17))}
    return {**files, data_file: external} if data_file else files


def _graph_def_node(name: str, op: str, inputs: Sequence[str], **attributes: bytes) -> bytes:
    entries = [_field(1, key) + _field(2, value) for key, value in attributes.items()]
    return _field(1, name) + _field(2, op) + _field(3, *inputs) + _field(5, *entries)


def _graph_def_shape(shape: Sequence[int]) -> bytes:
    return _field(2, *(_field(1, size) for size in shape))


def graph_def_node(name: str, op: str, *inputs: str, **attributes: str | list[int]) -> bytes:
    values = {
        key: _field(2, value) if isinstance(value, str) else _field(1, _field(3, *value))
        for key, value in attributes.items()
    }
    return _graph_def_node(name, op, inputs, T=_field(6, _FLOAT), **values)


def graph_def_files(nodes: Sequence[bytes], weights: Weights, x: Sequence[int]) -> Files:
    dtype = _field(6, _FLOAT)
    leaves = [
        _graph_def_node("x", "Placeholder", [], dtype=dtype, shape=_field(7, _graph_def_shape(x)))
    ]
    for name, weight in weights.items():
        shape = _graph_def_shape(weight.shape)
        tensor = _field(1, _FLOAT) + _field(2, shape) + _field(4, _raw(weight))
        leaves.append(_graph_def_node(name, "Const", [], dtype=dtype, value=_field(8, tensor)))
    return {"model.graphdef": _field(1, *leaves, *nodes) + _field(4, _field(1, 2129))}


def tfjs_files(nodes: list[tfjs.Json], functions: list[tfjs.Json]) -> Files:
    """The weights lie across two shards."""
    with tempfile.TemporaryDirectory() as folder:
        tfjs.save(Path(folder), nodes, functions)
        whole = _read_all(folder)
    raw, model = whole["weights.bin"], json.loads(whole["model.json"])
    shards = {"shard1of2.bin": raw[: len(raw) // 2], "shard2of2.bin": raw[len(raw) // 2 :]}
    model["weightsManifest"][0]["paths"] = list(shards)
    return {"model.json": json.dumps(model).encode(), **shards}
