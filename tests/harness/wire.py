"""Protobuf by hand, for ONNX models and GraphDefs where neither library is installed."""

from collections.abc import Iterable
from pathlib import Path

_FLOAT = 1  # In both formats.


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def field(number: int, content: int | str | bytes) -> bytes:
    if isinstance(content, int):
        return _varint(number << 3) + _varint(content)
    data = content.encode() if isinstance(content, str) else content
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _fields(number: int, contents: Iterable[int | str | bytes]) -> bytes:
    return b"".join(field(number, content) for content in contents)


def onnx_node(output: str, op: str, *inputs: str, **integers: int) -> bytes:
    is_integer = field(20, 2)
    attributes = (field(1, name) + field(3, value) + is_integer for name, value in integers.items())
    return _fields(1, inputs) + field(2, output) + field(4, op) + _fields(5, attributes)


def save_onnx(folder: Path, nodes: Iterable[bytes]) -> None:
    """The input is `x` and the output `y`, both of any rank."""
    x = field(1, "x") + field(2, field(1, field(1, _FLOAT)))
    graph = _fields(1, nodes) + field(11, x) + field(12, field(1, "y"))
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 17)))


def graphdef_node(name: str, op: str, *inputs: str) -> bytes:
    """It computes in float32."""
    dtype = field(1, "dtype" if op == "Placeholder" else "T") + field(2, field(6, _FLOAT))
    return field(1, name) + field(2, op) + _fields(3, inputs) + field(5, dtype)


def save_graphdef(folder: Path, nodes: Iterable[bytes]) -> None:
    """The input is `x`, of any rank."""
    folder.mkdir(parents=True)
    (folder / "model.graphdef").write_bytes(_fields(1, [graphdef_node("x", "Placeholder"), *nodes]))
