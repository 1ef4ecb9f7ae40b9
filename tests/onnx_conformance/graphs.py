"""Small models, written in ONNX's text syntax, and seeded inputs for them."""

from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray


def parse(text: str, opset: int = 18) -> onnx.ModelProto:
    """A graph, which functions of the domain `local` may follow."""
    imports = f'opset_import: ["" : {opset}, "local" : 1]'
    return onnx.parser.parse_model(f"<ir_version: 10, {imports}> {text}")


def function(text: str, overload: str = "", opset: int = 18) -> str:
    imports = f'opset_import: ["" : {opset}, "local" : 1]'
    return f'<domain: "local", overload: "{overload}", {imports}> {text}\n'


def floats(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def int64(values: Any) -> NDArray[np.int64]:
    return np.array(values, np.int64)
